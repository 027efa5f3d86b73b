"""Functions that are called many times, paying for compilation only where it is earned back.

NumPy starts at once and takes a fraction of a millisecond a call. A small graph also has a tape,
which takes milliseconds to record and microseconds to run. Numba takes seconds to compile a graph,
which only sampling or a long search repays, and only where there is no tape.
"""

import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import Any

import numpy as np
from numba.core.errors import NumbaError
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.tensor.variable import TensorConstant

from mle_vs_bayes.fit.backend.batches import IN_CACHE, chunks, vectorize_over_draws
from mle_vs_bayes.fit.backend.dependence import dependents
from mle_vs_bayes.fit.backend.functions import (
    CANNOT_BUILD,
    OWN_DATA,
    Data,
    Function,
    Tensor,
    UndefinedError,
    function,
    shared_inputs,
)
from mle_vs_bayes.fit.backend.graphs import substitute
from mle_vs_bayes.fit.backend.numpy_mode import ONCE
from mle_vs_bayes.fit.backend.tape import Tape
from mle_vs_bayes.numerics.log_density import Array, LogpMany

# On small data, about as many NumPy calls as one compilation costs.
NUMPY_CALLS = 10_000
# Over a run of Metropolis steps, NumPy beats a tape that is this long in all and for each row.
LONG_TAPE, STEPS_PER_ROW = 5000, 5


class Repeated:
    """A graph that runs from a tape or, with none, on NumPy until Numba would repay itself.

    The switch comes after `numpy_calls`, never after a time, so that results are repeatable. Unless
    the graph must be `simplified` first, its tape is recorded as it stands, which is far quicker.
    """

    def __init__(
        self,
        inputs: Sequence[Tensor],
        outputs: Any,
        *,
        numpy_calls: int = sys.maxsize,
        simplified: bool = False,
    ) -> None:
        self.inputs, self.outputs, self.numpy_calls = inputs, outputs, numpy_calls
        self._simplified, self._calls = simplified, 0

    def given(self, *fixed: Array, data: Data = OWN_DATA) -> "Partial":
        """Hold the last inputs and the data."""
        return Partial(self, fixed, data)

    def without_tape(self, *arrays: Array, data: Data) -> Any:
        self._calls += 1
        if self._calls > self.numpy_calls and self._numba:
            with suppress(UndefinedError):  # Numba raises where NumPy gives NaN.
                return self._numba(*arrays, data=data)
        return self.numpy(*arrays, data=data)

    def compile(self) -> None:
        """Switch now."""
        self._calls = self.numpy_calls

    @cached_property
    def numpy(self) -> Function:
        return function(self.inputs, self.outputs)

    @cached_property
    def recorded(self) -> Function:
        """The form that tapes are recorded from."""
        return self.numpy if self._simplified else function(self.inputs, self.outputs, mode=ONCE)

    @cached_property
    def _numba(self) -> Function | None:
        try:
            return function(self.inputs, self.outputs, mode="NUMBA")
        except (NumbaError, *CANNOT_BUILD):  # An Op has no such form.
            return None


class Partial:
    """A `Repeated` function of its first inputs alone, none of which may be an index."""

    def __init__(self, whole: Repeated, fixed: Sequence[Array], data: Data) -> None:
        self._whole, self._fixed, self._data = whole, fixed, data
        self._several = isinstance(whole.outputs, list)
        self._tapes: dict[tuple[tuple[int, ...], ...], Tape | None] = {}

    def __call__(self, *arrays: Array) -> Any:
        if (tape := self.tape(*arrays)) is None:
            return self._whole.without_tape(*arrays, *self._fixed, data=self._data)
        return tape(arrays) if self._several else tape(arrays)[0]

    def many(self, rows: Array) -> list[Array]:
        """Evaluate a list of outputs with each row as the one input, and stack each output."""
        if tape := self.tape(rows[0]):
            return tape.many(rows)
        return [np.array(column) for column in zip(*map(self, rows), strict=True)]

    def linearised(self, x: Array) -> Callable[[Array], Array] | None:
        """Return the last output's derivative along a direction, or None if there is no tape."""
        return tape.linearised([x]) if (tape := self.tape(x)) else None

    def tape(self, *arrays: Array) -> Tape | None:
        if (shapes := tuple([array.shape for array in arrays])) not in self._tapes:
            inputs = [*arrays, *self._fixed]
            self._tapes[shapes] = self._whole.recorded.tape(inputs, len(arrays), self._data)
        return self._tapes[shapes]

    def __getstate__(self) -> dict[str, object]:
        """A tape holds addresses, which mean nothing to another process."""
        return {**vars(self), "_tapes": {}}


class OverRows:
    """A sum over `rows` of data, as a function of many points `x`.

    A tape merges equal rows. Where few are equal, NumPy passes over them several times as fast,
    and a tape is left the small steps before them, which NumPy would take one point at a time.
    """

    def __init__(self, x: Tensor, output: Tensor, rows: int) -> None:
        self._x, self._output, self._rows = x, output, rows
        self._whole = Repeated([x], [output])

    def given(self, data: Data) -> LogpMany:
        whole = self._whole.given(data=data)
        before = cache(lambda: self._stages[0].given(data=data))

        def many(x: Array) -> Array:
            tape = whole.tape(x[0])
            if tape and tape.length < max(LONG_TAPE, STEPS_PER_ROW * self._rows):
                return tape.many(x)[0]
            points = (x[part] for part in chunks(len(x), self._rows, IN_CACHE))
            parts = (_numbered([some, *before().many(some)]) for some in points)
            return np.concatenate([self._stages[1](part, data)[0] for part in parts])

        return many

    @cached_property
    def _stages(self) -> tuple[Repeated, Callable[..., list[Array]]]:
        outputs = [self._output]
        arrays = {s: s.get_value(borrow=True) for s in shared_inputs(outputs)}
        arrays |= {c: c.data for c in graph_inputs(outputs) if isinstance(c, TensorConstant)}
        wide = dependents(outputs, [v for v, array in arrays.items() if array.size >= self._rows])
        narrow = dependents(outputs, [self._x]) - wide
        nodes = (node for node in toposort(outputs) if wide.intersection(node.outputs))
        slots = {v: v.type() for node in nodes for v in node.inputs if v in narrow}
        rest = substitute(outputs, slots)
        inputs = _numbered([self._x, *slots.values()])  # The rest may still need shapes from x.
        return Repeated([self._x], [*slots]), vectorize_over_draws(rest, inputs)


def _numbered(parts: Iterable[Any]) -> dict[str, Any]:
    return {str(i): part for i, part in enumerate(parts)}
