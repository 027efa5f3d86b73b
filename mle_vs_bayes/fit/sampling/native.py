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
from nutpie.compile_pymc import CompiledPyMCModel

from mle_vs_bayes.fit.graph.functions import Tensor, function, substitute
from mle_vs_bayes.fit.sampling.density import LogPosterior
from mle_vs_bayes.fit.sampling.modes import Preconditioner
from mle_vs_bayes.numerics.log_density import Array

# nutpie's calling convention: 0 is success, and a positive code is a point to step back from.
_REALS = types.CPointer(types.double)
_LOG_DENSITY = types.int64(types.uint64, _REALS, _REALS, _REALS, types.voidptr)
_EXPAND = types.int64(types.uint64, types.uint64, _REALS, _REALS, types.voidptr)


class NativeDensity:
    """Compiled once. The geometry and the data travel together in one vector of numbers."""

    def __init__(self, density: LogPosterior) -> None:
        # Slots of known shape go first, so that their places in the vector are constants.
        self._slots = sorted(density.objective.hoisted.slots, key=lambda s: None in s.type.shape)
        self._size, data, x = density.space.size, pt.dvector("data"), density.space.x
        unpacked = _unpack(data, self._slots)
        unpacked[density.jacobian_weight] = pt.constant(np.float64(1))
        value = substitute(density.objective.hoisted.output, unpacked)
        compiled: Any = function([x, data], [value, pt.grad(value, x)], mode="NUMBA")
        self._log_density = _whitened(compiled.vm.jit_fn, self._size)
        self._expand = numba.cfunc(_EXPAND)(_copy)

    def model(
        self, preconditioner: Preconditioner, start: Callable[[int], Array]
    ) -> CompiledPyMCModel:
        """Return what `nutpie.sample` takes, for the data that the density holds now."""
        data = _pack(self._slots)
        return CompiledPyMCModel(
            compiled_logp_func=self._log_density,
            compiled_expand_func=self._expand,
            initial_point_func=start,
            user_data=np.concatenate(
                [preconditioner.centre, preconditioner.factor, data.size, data],
                axis=None,
                dtype=float,
            ),
            n_expanded=self._size,
            shape_info=(["z"], [slice(0, self._size)], [(self._size,)]),
            _n_dim=self._size,
            _shapes={"z": (self._size,)},
            _coords={},
            dims={},
            shared_data={},
            shared_var_keys={},
            logp_func=None,
            expand_func=None,
        )


def _pack(slots: Sequence[Tensor]) -> Array:
    """Lay out each slot as the lengths that its type leaves open, and then its elements."""
    parts = [np.zeros(0)]
    for slot in slots:
        value = slot.get_value(borrow=True)
        lengths = [
            n for n, known in zip(value.shape, slot.type.shape, strict=True) if known is None
        ]
        parts += [np.array(lengths), value]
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


def _whitened(evaluate: Callable[..., Any], size: int) -> Any:
    """Wrap a function of x and the data as one of z, where x = centre + factor @ z."""
    first = size + size * size

    # Plain loops, because Numba takes seconds to compile whole-array assignments.
    def log_density(_: Any, z: Any, slope: Any, height: Any, memory: Any) -> int:
        length = int(numba.carray(memory, first + 1, np.float64)[first])
        numbers = numba.carray(memory, first + 1 + length, np.float64)
        x = np.empty(size)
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
        return 0 if math.isfinite(total) else 1

    return numba.cfunc(_LOG_DENSITY, fastmath={"reassoc"})(log_density)


def _copy(size: Any, _: Any, z: Any, out: Any, memory: Any) -> int:
    for i in range(size):
        out[i] = z[i]
    return 0
