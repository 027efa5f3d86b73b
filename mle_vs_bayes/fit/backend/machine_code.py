"""The machine code that all models share: an interpreter of tapes, and nutpie's entry points.

Numba compiles it on first use and caches it. It is in one file because the cache watches no other.
"""

import math
from collections.abc import Callable
from enum import IntEnum
from functools import cache
from typing import Any, cast

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic, register_jitable

from mle_vs_bayes.numerics.log_density import Array

# What an instruction does with its three cells. CALL calls the C function whose address is in the
# third, and CALL_2 passes it two numbers. DIGAMMA is a CALL whose score is known.
Step = IntEnum(  # type: ignore[misc]
    "Step",
    "ADD MUL SUB DIV SELECT LESS AT_MOST EQUAL MAX MIN ABS FLOOR SQRT POW EXP EXPM1 LOG LOG1P "
    "SIGMOID SOFTPLUS SIN COS TAN TANH TRIGAMMA DIGAMMA CALL CALL_2",
)

# nutpie's calling convention: 0 is success, and a positive code is a point to step back from.
_REALS = types.CPointer(types.double)
_LOG_DENSITY = types.int64(types.uint64, _REALS, _REALS, _REALS, _REALS)
_EXPAND = types.int64(types.uint64, types.uint64, _REALS, _REALS, types.voidptr)
_CODE, _VECTOR, _MATRIX = types.uint32[::1], types.double[::1], types.double[:, ::1]
# What `value_numberer` gives in place of a cell's step.
UNUSED, CONSTANT, INPUT = -2, -1, 0
# A large odd multiplier, which scatters a key's bits (Knuth's multiplicative hashing).
_MIXER = 0x5851F42D4C957F2D
_OPTIONS = {"error_model": "numpy"}
_inner = register_jitable(no_cfunc_wrapper=True, **_OPTIONS)


@cache
def interpreter() -> Callable[[Array, Array, Array, Array], None]:
    """Return a function that runs a tape on its cells, with each row in place of the first ones.

    It copies the outputs to the rows of a fourth array.
    """
    return _cached(numba.njit, types.void(_CODE, _VECTOR, _MATRIX, _MATRIX), _interpret)


@cache
def value_numberer() -> Callable[[Array, Array, int, Array, Array, Array], None]:
    """Return a function that finds which cells of a tape are constant, repeated or unused."""
    signature = types.void(
        _CODE, _VECTOR, types.int64, _VECTOR, types.int64[:, ::1], types.int64[::1]
    )
    return _cached(numba.njit, signature, _number_values)


@cache
def lineariser() -> Callable[[Array, Array, Array], None]:
    """Return a function that runs a tape, and stores each instruction's partial derivatives."""
    return _cached(numba.njit, types.void(_CODE, _VECTOR, _VECTOR), _linearise)


@cache
def forward_mode() -> Callable[[Array, Array, Array, Array], None]:
    """Return a function that carries a change in the given cells along those slopes."""
    return _cached(numba.njit, types.void(_CODE, _VECTOR, _VECTOR, _VECTOR), _push_forward)


@cache
def taped_density() -> Any:
    """Return nutpie's log density, for data that hold a tape. `whitened` gives their layout."""
    return _cached(numba.cfunc, _LOG_DENSITY, _taped_density)


@cache
def identity() -> Any:
    """Return nutpie's map from a position to the numbers that it records."""
    return _cached(numba.cfunc, _EXPAND, _copy)


def compiled_density(evaluate: Callable[..., Any]) -> Any:
    """Return nutpie's log density, for a Numba function of x and the data."""

    def log_density(size: Any, z: Any, score: Any, logp: Any, memory: Any) -> int:
        x = np.empty(size)
        data = _unwhiten(size, z, memory, x)
        try:
            value, gradient = evaluate(x, data)
        except Exception:  # The user's graph refuses this point. Numba can catch no finer class.
            return 1
        logp[0] = value.item()
        return _pull_back(size, z, gradient, memory, score, logp)

    return numba.cfunc(_LOG_DENSITY)(log_density)


def whitened(centre: Array, factor: Array, stretch: float, data: Array) -> Array:
    """Lay out what a density reads. Its x begins with centre + factor @ stretched(z, stretch)."""
    return np.concatenate([[centre.size, data.size, stretch], centre, factor, data], axis=None)


@_inner
def stretched(z: Any, stretch: float) -> Any:
    """Leave small z alone, and give a tail that falls as a power an exponential one."""
    return z if stretch == 0 else np.sinh(stretch * z) / stretch


def taped(code: Array, cells: Array) -> Array:
    """Lay out a tape whose first cells are x, and whose outputs are a value and its gradient."""
    even = np.append(code, np.zeros(code.size % 2, dtype=code.dtype))
    return np.concatenate([[cells.size], cells, even.view(float)])


def _cached(decorator: Any, signature: Any, function: Callable[..., Any]) -> Any:
    try:
        return decorator(signature, cache=True, **_OPTIONS)(function)
    except (RuntimeError, OSError):  # There is nowhere to keep it.
        return decorator(signature, **_OPTIONS)(function)


@cast(Any, intrinsic)
def _call(_: Any, address: Any, arguments: Any) -> Any:
    """Call a function of `scipy.special.cython_special`, which takes one more argument, unused."""
    signature = types.double(*arguments, types.intc)

    def build(context: Any, builder: Any, _: Any, given: Any) -> Any:
        kind = context.get_function_pointer_type(types.ExternalFunctionPointer(signature, id))
        numbers = [builder.extract_value(given[1], i) for i in range(len(arguments))]
        unused = context.get_constant(types.intc, 0)
        return builder.call(builder.inttoptr(given[0], kind), [*numbers, unused])

    return types.double(address, arguments), build


@_inner
def _trigamma(x: float) -> float:
    """Recur up to where the asymptotic series is exact (Abramowitz and Stegun, 6.4.12)."""
    if not x > 0:
        return math.nan
    total = 0.0
    while x < 20:
        total, x = total + 1 / (x * x), x + 1
    r = 1 / (x * x)
    series = 1 / 6 - r * (1 / 30 - r * (1 / 42 - r * (1 / 30 - r * 5 / 66)))
    return total + r / 2 + (1 + r * series) / x


@_inner
def _rare(step: int, a: float, b: float, c: float) -> float:
    if step == Step.EXP:
        return math.exp(a)
    if step == Step.LOG:
        return math.log(a)
    if step == Step.SIGMOID:
        return 1 / (1 + math.exp(-a))
    if step == Step.SOFTPLUS:
        return (a if a > 0 else 0.0) + math.log1p(math.exp(-abs(a)))
    if step == Step.LESS:
        return 1.0 if a < b else 0.0
    if step == Step.AT_MOST:
        return 1.0 if a <= b else 0.0
    if step == Step.EQUAL:
        return 1.0 if a == b else 0.0
    if step == Step.MAX:
        return a if a >= b or a != a else b
    if step == Step.MIN:
        return a if a <= b or a != a else b
    if step == Step.ABS:
        return abs(a)
    if step == Step.FLOOR:
        return np.floor(a)
    if step == Step.SQRT:
        return math.sqrt(a)
    if step == Step.POW:
        return math.pow(a, b)
    if step == Step.EXPM1:
        return math.expm1(a)
    if step == Step.LOG1P:
        return math.log1p(a)
    if step == Step.SIN:
        return math.sin(a)
    if step == Step.COS:
        return math.cos(a)
    if step == Step.TAN:
        return math.tan(a)
    if step == Step.TANH:
        return math.tanh(a)
    if step == Step.TRIGAMMA:
        return _trigamma(a)
    return _call(int(c), (a, b)) if step == Step.CALL_2 else _call(int(c), (a,))


@_inner
def _slopes(step: int, a: float, b: float, found: float) -> tuple[float, float]:
    """Differentiate any step but SELECT by its first two cells. NaN is a score that is unknown."""
    if step == Step.ADD:
        return 1.0, 1.0
    if step == Step.MUL:
        return b, a
    if step == Step.SUB:
        return 1.0, -1.0
    if step == Step.DIV:
        return 1 / b, -found / b
    if step == Step.LESS or step == Step.AT_MOST or step == Step.EQUAL or step == Step.FLOOR:
        return 0.0, 0.0
    if step == Step.MAX or step == Step.MIN:
        return (1.0, 0.0) if found == a else (0.0, 1.0)
    if step == Step.POW:
        return b * math.pow(a, b - 1), found * math.log(a) if a != 0 else 0.0
    if step == Step.EXP or step == Step.EXPM1:
        return math.exp(a), 0.0
    if step == Step.LOG:
        return 1 / a, 0.0
    if step == Step.LOG1P:
        return 1 / (1 + a), 0.0
    if step == Step.SIGMOID:
        return found / (1 + math.exp(a)), 0.0
    if step == Step.SOFTPLUS:
        return 1 / (1 + math.exp(-a)), 0.0
    if step == Step.ABS:
        return a / found if a != 0 else 0.0, 0.0
    if step == Step.SQRT:
        return 0.5 / found, 0.0
    if step == Step.SIN:
        return math.cos(a), 0.0
    if step == Step.COS:
        return -math.sin(a), 0.0
    if step == Step.TAN:
        return 1 + found * found, 0.0
    if step == Step.TANH:
        return 1 / (math.cosh(a) * math.cosh(a)), 0.0
    return (_trigamma(a), 0.0) if step == Step.DIGAMMA else (math.nan, math.nan)


def _interpret(code: Any, given: Any, rows: Any, outputs: Any) -> None:
    for row in range(len(rows)):
        for i in range(rows.shape[1]):
            given[i] = rows[row, i]
        _copy_outputs(code, _run(code, given), outputs[row])


def _number_values(code: Any, given: Any, inputs: Any, values: Any, rows: Any, ends: Any) -> None:
    """Fold constants, merge equal instructions, and mark the cells that no output needs.

    All the given cells but the first `inputs` are constant. Each cell gets its number in `values`,
    and in `rows`, which begin as zeros, its step and operands. `ends` gets the outputs' cells.
    """
    # A constant is worked out from constants alone: the inputs given may be where all is NaN.
    single, operands = np.zeros(5, np.uint32), np.empty(3)
    single[0], single[3], single[4] = 1, 1, 2
    same, table = np.arange(len(rows)), np.full(2 * len(rows) + 1, -1)
    known, bits = np.full(len(rows), math.nan), values.view(np.int64)
    for i in range(inputs, len(rows)):
        constant = True
        if i >= given.size:
            rows[i, 0] = code[4 * (i - given.size) + 1]
            for column in range(1, 4):
                rows[i, column] = same[code[4 * (i - given.size) + 1 + column]]
                constant &= rows[rows[i, column], 0] == CONSTANT
                operands[column - 1] = known[rows[i, column]]
        if constant:
            single[1] = rows[i, 0]
            known[i] = values[i] = given[i] if i < given.size else _run(single, operands)[3]
            rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3] = CONSTANT, bits[i], 0, 0
        copied = (
            -1 if constant else _identity(rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3], known)
        )
        same[i] = copied if copied >= 0 else _first_equal(rows, i, table)
    used = np.zeros(len(rows), np.bool_)
    for i in range(ends.size):
        ends[i] = same[code[4 * np.int64(code[0]) + 1 + i]]
        used[ends[i]] = True
    for i in range(len(rows) - 1, inputs - 1, -1):
        if not used[i]:
            rows[i, 0] = UNUSED
        elif rows[i, 0] != CONSTANT:
            used[rows[i, 1]] = used[rows[i, 2]] = used[rows[i, 3]] = True


@_inner
def _first_equal(rows: Any, i: int, table: Any) -> int:
    """Look a row up in an open-addressed hash table. Numba takes seconds to compile a dict."""
    key = 0
    for column in range(4):
        key = (key + rows[i, column]) * _MIXER
    slot = (key >> 20) % table.size
    while table[slot] >= 0:
        j, equal = table[slot], True
        for column in range(4):
            equal &= rows[j, column] == rows[i, column]
        if equal:
            return j
        slot = (slot + 1) % table.size
    table[slot] = i
    return i


@_inner
def _identity(step: int, a: int, b: int, c: int, known: Any) -> int:
    """Return the operand that a step only copies, or -1. `known` is NaN but for constants.

    A product with a constant 0 is taken as 0, which is its limit where the other is infinite.
    """
    first, second = known[a], known[b]
    if step == Step.SELECT and (b == c or not math.isnan(first)):
        return b if first != 0 else c
    if step == Step.MUL or step == Step.DIV:
        if first == 0 or second == 1:
            return a
        return b if step == Step.MUL and (first == 1 or second == 0) else -1
    if step == Step.ADD or step == Step.SUB:
        return a if second == 0 else b if step == Step.ADD and first == 0 else -1
    return -1


def _linearise(code: Any, given: Any, slopes: Any) -> None:
    cells = _run(code, given)
    for i in range(np.int64(code[0])):
        step, a, b = code[4 * i + 1], cells[code[4 * i + 2]], cells[code[4 * i + 3]]
        if step == Step.SELECT:
            slopes[3 * i + (1 if a != 0 else 2)] = 1.0
        else:
            slopes[3 * i], slopes[3 * i + 1] = _slopes(step, a, b, cells[given.size + i])


def _push_forward(code: Any, slopes: Any, changes: Any, outputs: Any) -> None:
    """`changes` has room for every cell, and comes with those of the given ones."""
    length = np.int64(code[0])
    for i in range(length):
        total = 0.0
        for j in range(3):
            score, change = slopes[3 * i + j], changes[code[4 * i + 2 + j]]
            # What is fixed, or was not selected, has no effect even if its score is NaN.
            total += score * change if (score != 0) & (change != 0) else 0.0
        changes[changes.size - length + i] = total
    _copy_outputs(code, changes, outputs)


@_inner
def _copy_outputs(code: Any, cells: Any, outputs: Any) -> None:
    """A tape ends with the cells of its outputs."""
    for i in range(outputs.size):
        outputs[i] = cells[code[4 * np.int64(code[0]) + 1 + i]]


@_inner
def _run(code: Any, given: Any) -> Any:
    """Return all the cells. Each instruction reads three and fills the next."""
    length = np.int64(code[0])
    cells = np.empty(given.size + length)
    # Plain loops, because Numba takes seconds to compile whole-array assignments.
    for i in range(given.size):
        cells[i] = given[i]
    for i in range(length):
        step, a, b = code[4 * i + 1], cells[code[4 * i + 2]], cells[code[4 * i + 3]]
        if step == Step.ADD:
            found = a + b
        elif step == Step.MUL:
            found = a * b
        elif step == Step.SUB:
            found = a - b
        elif step == Step.DIV:
            found = a / b
        elif step == Step.SELECT:
            found = b if a != 0 else cells[code[4 * i + 4]]
        else:
            found = _rare(step, a, b, cells[code[4 * i + 4]])
        cells[given.size + i] = found
    return cells


def _taped_density(size: Any, z: Any, score: Any, logp: Any, memory: Any) -> int:
    x = np.empty(size)
    data = _unwhiten(size, z, memory, x)
    given, outputs = np.empty(int(data[0])), np.empty(x.size + 1)
    for i in range(given.size):
        given[i] = x[i] if i < x.size else data[i + 1]
    code = data[given.size + 1 :].view(np.uint32)
    _copy_outputs(code, _run(code, given), outputs)
    logp[0] = outputs[0]
    return _pull_back(size, z, outputs[1:], memory, score, logp)


@register_jitable(no_cfunc_wrapper=True, fastmath={"reassoc"})
def _unwhiten(size: Any, z: Any, memory: Any, x: Any) -> Any:
    """Fill in x, and return the data."""
    mixed = int(memory[0])
    w = np.empty(mixed)
    for i in range(mixed):
        w[i] = stretched(z[i], memory[2])
    for i in range(mixed):
        moved = 0.0
        for j in range(mixed):
            moved += memory[3 + mixed * (i + 1) + j] * w[j]
        x[i] = memory[3 + i] + moved
    for i in range(mixed, size):
        x[i] = z[i]
    first = 3 + mixed * (mixed + 1)
    return numba.carray(memory, first + int(memory[1]))[first:]


@_inner
def _pull_back(size: Any, z: Any, gradient: Any, memory: Any, score: Any, logp: Any) -> int:
    """Fill in the score along z, and say whether the point is possible."""
    mixed, total = int(memory[0]), logp[0]
    for i in range(size):
        total += gradient[i]
        score[i] = 0.0 if i < mixed else gradient[i]
    for i in range(mixed):
        for j in range(mixed):
            score[j] += memory[3 + mixed * (i + 1) + j] * gradient[i]
    stretch = memory[2]
    for i in range(mixed if stretch != 0 else 0):
        jacobian = math.cosh(stretch * z[i])
        score[i] = score[i] * jacobian + stretch * math.tanh(stretch * z[i])
        logp[0] = logp[0] + math.log(jacobian)
    return 0 if math.isfinite(total) else 1


def _copy(size: Any, _: Any, z: Any, out: Any, memory: Any) -> int:
    for i in range(size):
        out[i] = z[i]
    return 0
