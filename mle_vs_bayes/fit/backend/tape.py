"""A tape: scalar instructions for one interpreter that all models share, so nothing is compiled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mle_vs_bayes.fit.backend.machine_code import (
    CONSTANT,
    INPUT,
    forward_mode,
    interpreter,
    lineariser,
    value_numberer,
)
from mle_vs_bayes.numerics.log_density import Array

_NO_ROWS = np.zeros((1, 0))


@dataclass(frozen=True)
class Tape:
    """Instructions, and the `constants` that follow the inputs in the first cells."""

    code: Array
    constants: Array
    outputs: list[tuple[slice, tuple[int, ...], str]]

    def cells(self, inputs: Sequence[Array]) -> Array:
        return np.concatenate([*inputs, self.constants], axis=None, dtype=float)

    @property
    def length(self) -> int:
        return int(self.code[0])

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        found = np.empty((1, self.outputs[-1][0].stop))
        interpreter()(self.code, self.cells(inputs), _NO_ROWS, found)
        return [
            found[0, at].reshape(shape).astype(to, copy=False) for at, shape, to in self.outputs
        ]

    def many(self, rows: Array, others: Sequence[Array] = ()) -> list[Array]:
        """Run it with each row as the first input. The outputs gain a leading axis."""
        found, rows = (
            np.empty((len(rows), self.outputs[-1][0].stop)),
            np.array(rows, float, order="C"),
        )
        interpreter()(self.code, self.cells([np.zeros(rows.shape[1]), *others]), rows, found)
        return [found[:, at].reshape(len(rows), *shape) for at, shape, _ in self.outputs]

    def specialised(self, inputs: Sequence[Array], varying: int) -> "Tape":
        """Return a tape of the first few inputs alone, with the rest held as they are here.

        That is partial evaluation: the checks on data fall away, as do products with a dummy
        column's 0 or 1, and a function of a count is worked out once for each distinct count.
        """
        given, first = self.cells(inputs), sum(np.size(array) for array in inputs[:varying])
        values, rows = (
            np.empty(given.size + self.length),
            np.zeros((given.size + self.length, 4), "int64"),
        )
        ends = np.empty(self.outputs[-1][0].stop, "int64")
        value_numberer()(self.code, given, first, values, rows, ends)
        constants, steps = (
            np.flatnonzero(rows[:, 0] == CONSTANT),
            np.flatnonzero(rows[:, 0] > INPUT),
        )
        kept, numbers = (
            np.concatenate([np.arange(first), constants, steps]),
            np.zeros(len(rows), int),
        )
        numbers[kept] = np.arange(len(kept))
        code = np.column_stack([rows[steps, 0], numbers[rows[steps, 1:]]])
        whole = np.concatenate([len(steps), code, numbers[ends]], axis=None).astype("uint32")
        return Tape(whole, values[constants], self.outputs)

    def linearised(self, inputs: Sequence[Array]) -> Callable[[Array], Array]:
        """Return the last output's forward-mode derivative (JVP) with respect to the first input.

        It is NaN where it needs the derivative of a special function other than digamma.
        """
        given, length = self.cells(inputs), self.length
        partials, tangents = np.zeros(3 * length), np.zeros(given.size + length)
        lineariser()(self.code, given, partials)
        at, shape, _ = self.outputs[-1]

        def jvp(direction: Array) -> Array:
            tangents[: direction.size], found = direction, np.empty(at.stop)
            forward_mode()(self.code, partials, tangents, found)
            return found[at].reshape(shape)

        return jvp
