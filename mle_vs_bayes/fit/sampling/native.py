"""A density in whitened coordinates as machine code that nutpie calls with no Python in between.

`nutpie.compile_pymc_model` does the same job for a whole model, but its general wrappers take
seconds to compile in every process, and these take a fraction of one.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from numba import types

from mle_vs_bayes.fit.graph.functions import Data, Tensor, compile_graph, substitute
from mle_vs_bayes.fit.graph.internals import numba_function, nutpie_model
from mle_vs_bayes.fit.graph.objective import Objective
from mle_vs_bayes.numerics.log_density import Array

# nutpie's calling convention: 0 is success, and a positive code is a point to step back from.
_REALS = types.CPointer(types.double)
_LOG_DENSITY = types.int64(types.uint64, _REALS, _REALS, _REALS, types.voidptr)
_EXPAND = types.int64(types.uint64, types.uint64, _REALS, _REALS, types.voidptr)


class NativeDensity:
    """Compiled once. The whitening and the data travel together in one vector of numbers.

    The first `mixed` elements of `x` are whitened, and the `plain` ones after them are not.
    """

    def __init__(
        self, objective: Objective, x: Tensor, jacobian_weight: Tensor, mixed: int, plain: int = 0
    ) -> None:
        self._objective, self._size, packed = objective, mixed + plain, pt.dvector("data")
        # Slots of known shape go first, so that their places in the vector are constants.
        self._slots = sorted(objective.slots, key=lambda slot: None in slot.type.shape)
        unpacked = _unpack(packed, self._slots) | {jacobian_weight: pt.constant(np.float64(1))}
        value = substitute(objective.output, unpacked)
        compiled = compile_graph([x, packed], [value, pt.grad(value, x)], mode="NUMBA")
        self._log_density = _whitened(numba_function(compiled), mixed, self._size)
        self._expand = numba.cfunc(_EXPAND)(_copy)

    def model(self, centre: Array, factor: Array, start: Callable[[int], Array], data: Data) -> Any:
        """Return what `nutpie.sample` takes."""
        values = dict(zip(self._objective.slots, self._objective.hoisted(data), strict=True))
        packed = _pack(self._slots, values)
        numbers = np.concatenate([centre, factor, packed.size, packed], axis=None, dtype=float)
        return nutpie_model(self._size, self._log_density, self._expand, start, numbers)


def _pack(slots: Sequence[Tensor], values: Data) -> Array:
    """Lay out each slot as the lengths that its type leaves open, and then its elements."""
    parts = [np.zeros(0)]
    for slot in slots:
        sizes = zip(values[slot].shape, slot.type.shape, strict=True)
        parts += [np.array([size for size, known in sizes if known is None]), values[slot]]
    return np.concatenate(parts, axis=None, dtype=float)


def _unpack(data: Tensor, slots: Sequence[Tensor]) -> dict[Tensor, Tensor]:
    """Read the slots back, by code that suits any number of rows and so is found in the cache."""
    unpacked, place = {}, 0
    for slot in slots:
        shape = []
        for known in slot.type.shape:
            shape.append(data[place].astype("int64") if known is None else known)
            place = place + int(known is None)
        end = place + math.prod(shape)
        part = data[place:end] if shape else data[place]
        unpacked[slot] = (part.reshape(shape) if len(shape) > 1 else part).astype(slot.dtype)
        place = end
    return unpacked


def _whitened(evaluate: Callable[..., Any], size: int, whole: int) -> Any:
    """Wrap a function of x and the data as one of z, where x = centre + factor @ z."""
    first = size + size * size

    # Plain loops, because Numba takes seconds to compile whole-array assignments.
    def log_density(_: Any, z: Any, slope: Any, height: Any, memory: Any) -> int:
        length = int(numba.carray(memory, first + 1, np.float64)[first])
        numbers = numba.carray(memory, first + 1 + length, np.float64)
        x = np.empty(whole)
        for i in range(size, whole):
            x[i] = z[i]
        for i in range(size):
            moved = 0.0
            for j in range(size):
                moved += numbers[size * (i + 1) + j] * z[j]
            x[i], slope[i] = numbers[i] + moved, 0.0
        try:
            value, gradient = evaluate(x, numbers[first + 1 :])
        except Exception:
            return 1
        height[0] = total = value.item()
        for i in range(size):
            total += gradient[i]
            for j in range(size):
                slope[j] += numbers[size * (i + 1) + j] * gradient[i]
        for i in range(size, whole):
            total += gradient[i]
            slope[i] = gradient[i]
        return 0 if math.isfinite(total) else 1

    return numba.cfunc(_LOG_DENSITY, fastmath={"reassoc"})(log_density)


def _copy(size: Any, _: Any, z: Any, out: Any, memory: Any) -> int:
    for i in range(size):
        out[i] = z[i]
    return 0
