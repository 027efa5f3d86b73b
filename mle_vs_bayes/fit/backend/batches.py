"""Evaluate graphs at many points at once, in pieces that fit in memory."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import vectorize_graph

from mle_vs_bayes.fit.backend.functions import (
    CANNOT_BUILD,
    OWN_DATA,
    Data,
    Tensor,
    UndefinedError,
    Values,
    function,
)

# Arrays of about this many numbers are quick to allocate, and of this many stay in the CPU's cache.
IN_MEMORY, IN_CACHE = 1_000_000, 100_000


def chunks(count: int, width: int, numbers: int = IN_MEMORY) -> Iterator[slice]:
    """Split `count` rows, each of `width` numbers, into runs of about so many `numbers`."""
    step = max(1, numbers // max(width, 1))
    return (slice(first, min(first + step, count)) for first in range(0, count, step))


def vectorize_over_draws(
    outputs: Sequence[Tensor], inputs: Mapping[str, Tensor]
) -> Callable[..., list[np.ndarray]]:
    """Return a function that evaluates the outputs for arrays with draws along the first axis."""
    batched = [pt.tensor(dtype=v.dtype, shape=(None, *v.type.shape)) for v in inputs.values()]
    try:
        graphs = vectorize_graph(list(outputs), dict(zip(inputs.values(), batched, strict=True)))
        together = function(batched, graphs)
    except CANNOT_BUILD:  # An Op has no batched form.
        together = None

    def results(arrays: list[np.ndarray], data: Data) -> list[np.ndarray]:
        if together:
            with suppress(UndefinedError):  # Shapes may differ between draws, as in rates[:k].
                return together(*arrays, data=data)
        single = function(list(inputs.values()), list(outputs))
        rows = [single(*map(np.asarray, draw), data=data) for draw in zip(*arrays, strict=True)]
        return [np.stack(column) for column in zip(*rows, strict=True)]

    def evaluate(draws: Values, data: Data = OWN_DATA) -> list[np.ndarray]:
        arrays = [np.asarray(draws[name], dtype=v.dtype) for name, v in inputs.items()]
        return [
            np.broadcast_to(result, (len(arrays[0]), *result.shape[result.ndim - output.ndim :]))
            for result, output in zip(results(arrays, data), outputs, strict=True)
        ]

    return evaluate
