"""A density in whitened coordinates as machine code that nutpie calls with no Python in between.

`nutpie.compile_pymc_model` does the same job for a whole model, but takes seconds to compile each
new one. Here a small model is a tape, and only a large or unusual one is compiled.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt

from mle_vs_bayes.fit.backend import machine_code
from mle_vs_bayes.fit.backend.functions import Data, Tensor, compile_graph
from mle_vs_bayes.fit.backend.graphs import substitute
from mle_vs_bayes.fit.backend.internals import numba_function, nutpie_model
from mle_vs_bayes.fit.backend.objective import Objective
from mle_vs_bayes.numerics.log_density import Array

# Sampling by a longer tape would take longer than Numba does to compile the graph and sample it.
LONGEST_SAMPLED = 500_000


class NativeDensity:
    """An objective of `x`, which has `size` elements, and of the weight of the Jacobian."""

    def __init__(self, objective: Objective, x: Tensor, jacobian_weight: Tensor, size: int) -> None:
        self._objective, self._x, self._weight, self._size = objective, x, jacobian_weight, size
        # Slots of known shape go first, so that their places in the vector are constants.
        self._slots = sorted(objective.slots, key=lambda slot: None in slot.type.shape)

    def model(
        self,
        centre: Array,
        factor: Array,
        start: Callable[[int], Array],
        data: Data,
        stretch: float = 0.0,
    ) -> Any:
        """Return what `nutpie.sample` takes, in the coordinates of `machine_code.whitened`."""
        if (packed := self.taped(data)) is not None:
            density = machine_code.taped_density()
        else:
            held = dict(zip(self._objective.slots, self._objective.hoisted(data), strict=True))
            density, packed = self._compiled, _pack(self._slots, held)
        numbers = machine_code.whitened(centre, factor, stretch, packed)
        return nutpie_model(self._size, density, machine_code.identity(), start, numbers)

    def taped(self, data: Data) -> Array | None:
        """Lay out the tape for these data, or return None if Numba must compile the graph."""
        objective = self._objective
        settings = [
            np.ones(()) if s is self._weight else np.zeros(0, s.dtype) for s in objective.settings
        ]
        inputs = [np.zeros(self._size), *settings, *objective.hoisted(data)]
        tape = objective.value_and_gradient.recorded.tape(inputs, 1, longest=LONGEST_SAMPLED)
        return machine_code.taped(tape.code, tape.cells(inputs[:1])) if tape else None

    @cached_property
    def _compiled(self) -> Any:
        packed = pt.dvector("data")
        unpacked = _unpack(packed, self._slots) | {self._weight: pt.constant(np.float64(1))}
        value = substitute(self._objective.output, unpacked)
        compiled = compile_graph([self._x, packed], [value, pt.grad(value, self._x)], mode="NUMBA")
        return machine_code.compiled_density(numba_function(compiled))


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
