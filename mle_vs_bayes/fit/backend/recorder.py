"""Unroll a small graph into a tape of scalar instructions, which needs no compiling.

A tensor is traced as an array of the cells that will hold its elements. Indexing and reshaping
then happen once, to the cells' numbers, and only arithmetic reaches the tape.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import pytensor.scalar as ps
from cachetools import LRUCache, cached
from numba.extending import get_cython_function_address
from pytensor.compile.ops import DeepCopyOp, ViewOp
from pytensor.graph import Apply, Constant, FunctionGraph
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, math, subtensor
from pytensor.tensor.blas import BatchedDot, Dot22
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.linalg.decomposition.cholesky import Cholesky
from pytensor.tensor.linalg.solvers.psd import CholeskySolve
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from mle_vs_bayes.fit.backend.internals import special_function_name
from mle_vs_bayes.fit.backend.machine_code import Step
from mle_vs_bayes.fit.backend.numpy_mode import Direct
from mle_vs_bayes.fit.backend.tape import Tape
from mle_vs_bayes.numerics.log_density import Array

# A longer tape would take seconds to record, even where specialising then merges most of it.
LONGEST = 2_000_000
# A graph needs another tape for each new set of shapes or indices. It keeps 100 MB of them.
MOST_STEPS_KEPT, LEAST_STEPS_COUNTED = 6_000_000, 10_000

_INCREMENTS = (subtensor.IncSubtensor, subtensor.AdvancedIncSubtensor)
# The Ops that only move elements, and how many inputs hold those. The rest are indices or shapes.
_DATA_MOVEMENT: dict[Any, int | None] = {
    (basic.Join, basic.MakeVector): None,
    _INCREMENTS: 2,
    (subtensor.Subtensor, subtensor.AdvancedSubtensor, basic.Alloc, basic.Split): 1,
    (DimShuffle, Reshape, SpecifyShape, basic.ExtractDiag, CheckAndRaise, DeepCopyOp, ViewOp): 1,
}
_STEPS = {
    ps.Add: Step.ADD,
    ps.Mul: Step.MUL,
    ps.Sub: Step.SUB,
    ps.TrueDiv: Step.DIV,
    ps.Switch: Step.SELECT,
    ps.LT: Step.LESS,
    ps.LE: Step.AT_MOST,
    ps.EQ: Step.EQUAL,
    ps.Maximum: Step.MAX,
    ps.Minimum: Step.MIN,
    ps.Abs: Step.ABS,
    ps.Floor: Step.FLOOR,
    ps.Sqrt: Step.SQRT,
    ps.Pow: Step.POW,
    ps.Exp: Step.EXP,
    ps.Expm1: Step.EXPM1,
    ps.Log: Step.LOG,
    ps.Log1p: Step.LOG1P,
    ps.Sigmoid: Step.SIGMOID,
    ps.Softplus: Step.SOFTPLUS,
    ps.Sin: Step.SIN,
    ps.Cos: Step.COS,
    ps.Tan: Step.TAN,
    ps.Tanh: Step.TANH,
    ps.TriGamma: Step.TRIGAMMA,
}
_LOGICAL = {ps.AND: Step.MUL, ps.Mul: Step.MUL, ps.OR: Step.MAX, ps.Add: Step.MAX}
# The other operations, in terms of those. `do` records a step.
_FORMULAS: dict[type, Callable[..., Any]] = {
    ps.Identity: lambda do, x: x,
    ps.Second: lambda do, like, x: Cells(np.broadcast_arrays(do.cells(like), do.cells(x))[1]),
    ps.Neg: lambda do, x: do(Step.MUL, -1, x),
    ps.Sqr: lambda do, x: do(Step.MUL, x, x),
    ps.Reciprocal: lambda do, x: do(Step.DIV, 1, x),
    ps.GT: lambda do, x, y: do(Step.LESS, y, x),
    ps.GE: lambda do, x, y: do(Step.AT_MOST, y, x),
    ps.NEQ: lambda do, x, y: do(Step.SUB, 1, do(Step.EQUAL, x, y)),
    ps.IsNan: lambda do, x: do(Step.SUB, 1, do(Step.EQUAL, x, x)),
    ps.IsInf: lambda do, x: do(Step.EQUAL, do(Step.ABS, x), np.inf),
    ps.Sign: lambda do, x: do(
        Step.SELECT, do(Step.LESS, 0, x), 1, do(Step.SELECT, do(Step.LESS, x, 0), -1, x)
    ),
    ps.Clip: lambda do, x, low, high: do(
        Step.SELECT, do(Step.LESS, x, low), low, do(Step.MIN, x, high)
    ),
    ps.Log1mexp: lambda do, x: do(
        Step.SELECT,
        do(Step.LESS, x, -np.log(2)),
        do(Step.LOG1P, do(Step.MUL, -1, do(Step.EXP, x))),
        do(Step.LOG, do(Step.MUL, -1, do(Step.EXPM1, x))),
    ),
}


class _NoTapeError(Exception):
    """The graph is too long for a tape, or has a step that a tape cannot hold."""


def tapes_of(graph: FunctionGraph) -> Callable[[Sequence[Array], int], Tape | None]:
    """Return a function that gives the tape for some inputs, or None if none is short enough.

    A tape serves all inputs with the same shapes and indices.
    """
    nodes = graph.toposort()
    needed = _index_variables(nodes)
    fixed = [i for i, variable in enumerate(graph.inputs) if variable in needed]
    if any(graph.inputs[i].dtype.startswith("float") for i in fixed):
        return lambda *_: None

    @cached(LRUCache(MOST_STEPS_KEPT, lambda t: max(t.length if t else 0, LEAST_STEPS_COUNTED)))
    def record(longest: int, shapes: tuple[tuple[int, ...], ...], *indices: bytes) -> Tape | None:
        recorder = _Recorder(longest)
        values: dict[Any, Any] = {
            variable: Cells(recorder.cells(np.ones(shape)))
            for variable, shape in zip(graph.inputs, shapes, strict=True)
        }
        inputs = len(recorder.given)
        for i, raw in zip(fixed, indices, strict=True):
            values[graph.inputs[i]] = np.frombuffer(raw, graph.inputs[i].dtype).reshape(shapes[i])

        def read(variables: Sequence[Any]) -> list[Any]:
            return [v.data if isinstance(v, Constant) else values[v] for v in variables]

        try:
            for node in nodes:
                values.update(
                    zip(node.outputs, recorder.apply(node, read(node.inputs)), strict=True)
                )
        except (_NoTapeError, IndexError, ValueError):  # NumPy reports bad indices or shapes later.
            return None
        return recorder.finish(read(graph.outputs), [v.dtype for v in graph.outputs], inputs)

    def tape(inputs: Sequence[Array], longest: int) -> Tape | None:
        if sum([array.size for array in inputs]) > (longest := min(longest, LONGEST)):
            return None
        return record(
            longest, tuple([a.shape for a in inputs]), *[inputs[i].tobytes() for i in fixed]
        )

    return tape


def _original(node: Apply) -> Any:
    return node.op.original if isinstance(node.op, Direct) else node.op


def _data_inputs(node: Apply) -> int | None:
    """Count the inputs whose elements an Op only moves: 0 if it computes, and None for all."""
    core = node.op.core_op if isinstance(node.op, Blockwise) else _original(node)
    return next((count for kinds, count in _DATA_MOVEMENT.items() if isinstance(core, kinds)), 0)


def _index_variables(nodes: Sequence[Apply]) -> set[Any]:
    """Find the variables whose values decide which cells are read."""
    needed: set[Any] = set()
    for node in reversed(nodes):
        if needed.intersection(node.outputs) and not isinstance(node.op, Shape | Shape_i):
            needed.update(node.inputs)
        elif count := _data_inputs(node):
            needed.update(node.inputs[count:])
    return needed


def _perform(node: Apply, inputs: Sequence[Any]) -> list[Any]:
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    try:
        node.op.perform(node, inputs, storage)
    except Exception as error:  # This evaluates the user's graph, whose Ops may raise anything.
        raise _NoTapeError from error
    return [value for (value,) in storage]


@dataclass(frozen=True)
class Cells:
    """A traced tensor: the number of the cell that will hold each element."""

    at: Array


class _Recorder:
    """Collects instructions. Results count up from 1, given numbers down from -1, and 0 is 0."""

    def __init__(self, longest: int) -> None:
        self._longest = longest
        self.given: list[Array] = []
        self._steps: list[Array] = []
        self._given_count = self._length = 0

    def cells(self, value: Any) -> Array:
        """Return a tensor's cells. A constant gets new ones."""
        if isinstance(value, Cells):
            return value.at
        value = np.asarray(value, dtype=float)
        if not value.any():
            return np.zeros(value.shape, dtype=int)
        self.given.append(value.ravel())
        self._given_count += value.size
        return (value.size - self._given_count - 1 - np.arange(value.size)).reshape(value.shape)

    def __call__(self, step: int, *operands: Any) -> Cells:
        """Record a step for each element."""
        columns = np.broadcast_arrays(*map(self.cells, operands))
        if self._length + columns[0].size > self._longest:
            raise _NoTapeError
        # Gradients are sums of vectors that are mostly zeros.
        needed = (columns[0] != 0) & (columns[1] != 0) if step == Step.ADD else np.True_
        needed = np.broadcast_to(needed, columns[0].shape)
        rows = np.zeros((np.count_nonzero(needed), 4), dtype=int)
        rows[:, 0] = step
        for i, column in enumerate(columns, start=1):
            rows[:, i] = column[needed]
        found = np.array(sum(columns))
        found[needed] = self._length + 1 + np.arange(len(rows))
        self._steps.append(rows)
        self._length += len(rows)
        return Cells(found)

    def finish(self, outputs: Sequence[Any], dtypes: Sequence[str], inputs: int) -> Tape:
        """Number the cells as the interpreter does: the given ones, a zero, then the results."""
        ends = [self.cells(output) for output in outputs]

        def renumbered(cells: Array) -> Array:
            return np.where(cells < 0, -1 - cells, cells + self._given_count)

        rows = np.concatenate([np.zeros((0, 4), dtype=int), *self._steps])
        rows[:, 1:] = renumbered(rows[:, 1:])
        code = np.concatenate([self._length, rows, *map(renumbered, ends)], axis=None).astype(
            "uint32"
        )
        stops = np.cumsum([0, *(end.size for end in ends)]).tolist()
        layout = zip(map(slice, stops, stops[1:]), (end.shape for end in ends), dtypes, strict=True)
        return Tape(code, np.concatenate([*self.given[inputs:], [0.0]]), list(layout))

    def apply(self, node: Apply, inputs: list[Any]) -> list[Any]:
        op, output = _original(node), node.outputs[0]
        if not any(isinstance(value, Cells) for value in inputs):
            return _perform(node, inputs)
        if isinstance(op, Shape | Shape_i):
            return _perform(node, [inputs[0].at])
        if np.dtype(getattr(output, "dtype", object)).kind not in "biuf":
            raise _NoTapeError
        if isinstance(op, Elemwise):
            return [self._elementwise(op.scalar_op, node, inputs)]
        if isinstance(op, CAReduce):
            return [self._reduce(op, output.dtype, inputs[0].at)]
        core = getattr(op, "core_op", op)
        if isinstance(core, math.Dot | Dot22 | BatchedDot):
            left, right = (self.cells(value) for value in inputs)
            products = self(Step.MUL, Cells(left[..., None, :]), Cells(right.mT[..., None, :, :]))
            return [self._pairwise(Step.ADD, products.at)]
        if isinstance(core, SolveTriangular):
            return [self._solve(core, *map(self.cells, inputs))]
        if isinstance(core, CholeskySolve):
            root, right = map(self.cells, inputs)
            root = root if core.lower else root.mT
            forward, back = (SolveTriangular(lower=s, b_ndim=core.b_ndim) for s in (True, False))
            return [self._solve(back, root.mT, self._solve(forward, root, right).at)]
        if isinstance(core, Cholesky):
            matrix = inputs[0].at
            return [
                self._cholesky(matrix) if core.lower else Cells(self._cholesky(matrix.mT).at.mT)
            ]
        if isinstance(op, CumOp):
            return [self._accumulate(op, inputs[0].at)]
        return self._move(node, inputs)

    def _elementwise(self, operation: Any, node: Apply, inputs: list[Any]) -> Any:
        kind, dtype = type(operation), node.outputs[0].dtype
        if dtype == "bool" and kind in _LOGICAL:
            return reduce(partial(self, _LOGICAL[kind]), inputs)
        if kind in (ps.Add, ps.Mul):
            return reduce(partial(self, _STEPS[kind]), inputs)
        if dtype == "bool" and kind is ps.Invert:
            return self(Step.SUB, 1, *inputs)
        if kind is ps.Cast and np.can_cast(node.inputs[0].dtype, dtype):
            return inputs[0]
        if kind is ps.PolyGamma and not isinstance(inputs[0], Cells) and np.all(inputs[0] == 1):
            return self(Step.TRIGAMMA, inputs[1])
        if kind in _FORMULAS:
            return _FORMULAS[kind](self, *inputs)
        if kind in _STEPS:
            return self(_STEPS[kind], *inputs)
        module, _, name = (getattr(operation, "nfunc_spec", None) or [""])[0].rpartition(".")
        found = module == "scipy.special" and special_function_name(name, len(inputs))
        if not found or len(inputs) > 2:
            raise _NoTapeError
        address = get_cython_function_address("scipy.special.cython_special", found)
        step = Step.CALL_2 if len(inputs) == 2 else Step.DIGAMMA if kind is ps.Psi else Step.CALL
        return self(step, inputs[0], inputs[-1], address)

    def _reduce(self, op: CAReduce, dtype: str, cells: Array) -> Cells:
        axes = tuple(range(cells.ndim)) if op.axis is None else op.axis
        rows = np.moveaxis(cells, axes, range(-len(axes), 0))
        kept = rows.shape[: cells.ndim - len(axes)]
        step = (_LOGICAL if dtype == "bool" else _STEPS).get(type(op.scalar_op))
        if step is None:
            raise _NoTapeError
        if not cells.size:
            return Cells(self.cells(np.full(kept, op.scalar_op.identity)))
        if dtype == "bool":  # Any number but 0 is true.
            rows = self(Step.SELECT, Cells(rows), 1, 0).at
        return self._pairwise(step, rows.reshape(*kept, -1))

    def _pairwise(self, step: int, rows: Array) -> Cells:
        """Reduce the last axis pairwise, which keeps the rounding error of a long sum small."""
        while (half := rows.shape[-1] // 2) > 0:
            pairs = self(step, Cells(rows[..., :half]), Cells(rows[..., half : 2 * half]))
            rows = np.concatenate([pairs.at, rows[..., 2 * half :]], axis=-1)
        return Cells(rows[..., 0])

    def _accumulate(self, op: CumOp, cells: Array) -> Cells:
        step, axis = Step.ADD if op.mode == "add" else Step.MUL, op.axis or 0
        rows = list(np.moveaxis(cells.ravel() if op.axis is None else cells, axis, 0))
        for i in range(1, len(rows)):
            rows[i] = self(step, Cells(rows[i - 1]), Cells(rows[i])).at
        return Cells(np.stack(rows, axis=axis))

    def _cholesky(self, matrix: Array) -> Cells:
        """Return the lower factor, which is all NaN unless the matrix is positive definite."""
        factor = np.zeros_like(matrix)
        for j in range(matrix.shape[-1]):
            column = Cells(matrix[..., j:, j])
            for k in range(j):
                known = self(Step.MUL, Cells(factor[..., j:, k]), Cells(factor[..., j, k, None]))
                column = self(Step.SUB, column, known)
            factor[..., j:, j] = self(
                Step.DIV, column, self(Step.SQRT, Cells(column.at[..., :1]))
            ).at
        positive = self(Step.LESS, 0, Cells(factor[..., -1:, -1:]))  # A NaN spreads to the corner.
        return self(Step.SELECT, positive, Cells(factor), np.nan)

    def _solve(self, op: SolveTriangular, matrix: Array, right: Array) -> Cells:
        """Solve by forward or back substitution, as a multivariate normal's density needs."""
        rows = list(np.moveaxis(right[..., None] if op.b_ndim == 1 else right, -2, 0))
        order = list(range(len(rows)))[:: 1 if op.lower else -1]
        for done, i in enumerate(order):
            row = Cells(rows[i])
            for j in order[:done]:
                part = self(Step.MUL, Cells(matrix[..., i, j, None]), Cells(rows[j]))
                row = self(Step.SUB, row, part)
            rows[i] = self(
                Step.DIV, row, 1 if op.unit_diagonal else Cells(matrix[..., i, i, None])
            ).at
        found = np.stack(np.broadcast_arrays(*rows), axis=-2)
        return Cells(found[..., 0] if op.b_ndim == 1 else found)

    def _move(self, node: Apply, inputs: list[Any]) -> list[Any]:
        op, count = _original(node), _data_inputs(node)
        if count == 0:
            raise _NoTapeError
        moved = [self.cells(value) for value in inputs[:count]]
        rest = inputs[len(moved) :]
        # These would cast the cells' numbers to the type of the values.
        if isinstance(op, basic.MakeVector | basic.Join):
            return [
                Cells(np.array(moved) if moved[0].ndim == 0 else np.concatenate(moved, op.axis))
            ]
        if isinstance(op, Blockwise) and node.outputs[0].dtype != "float64":
            raise _NoTapeError
        core = getattr(op, "core_op", op)
        if isinstance(core, _INCREMENTS) and not core.set_instead_of_inc:
            return [self._increment(op, moved[0], moved[1], rest)]
        return [Cells(np.asarray(cells, dtype=int)) for cells in _perform(node, [*moved, *rest])]

    def _increment(self, op: Any, base: Array, added: Array, indices: list[Any]) -> Cells:
        """Scatter-add, with the terms of a repeated index summed pairwise."""
        if isinstance(op, Blockwise) or getattr(op, "ignore_duplicates", False):
            raise _NoTapeError
        places = np.arange(base.size)
        chosen = places.reshape(base.shape)[
            tuple(subtensor.unflatten_index_variables(indices, op.idx_list))
        ]
        targets = np.concatenate([places, chosen], axis=None)
        order = np.argsort(targets, kind="stable")
        cells = np.concatenate([base, np.broadcast_to(added, np.shape(chosen))], axis=None)
        targets, cells = targets[order], cells[order]
        while len(cells) > base.size:
            (odd,) = np.nonzero((np.arange(len(cells)) - np.searchsorted(targets, targets)) % 2)
            cells[odd - 1] = self(Step.ADD, Cells(cells[odd - 1]), Cells(cells[odd])).at
            targets, cells = np.delete(targets, odd), np.delete(cells, odd)
        return Cells(cells.reshape(base.shape))
