"""A log density that is partly a graph, and partly a Python function of another graph."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pytensor.tensor as pt

from mle_vs_bayes.fit.backend.functions import Data, Tensor
from mle_vs_bayes.fit.backend.graphs import stabilised
from mle_vs_bayes.fit.backend.repeated import Partial, Repeated
from mle_vs_bayes.numerics.differences import by_differences
from mle_vs_bayes.numerics.log_density import Array, Evaluate, LogDensity, LogpMany


class Composite:
    """The function outer(inner(x)) + extra(x), for any `outer` that knows its own gradient."""

    def __init__(self, inner: Tensor, extra: Tensor, x: Tensor, settings: Sequence[Tensor]) -> None:
        inner, extra, cotangent = stabilised(inner), stabilised(extra), pt.dvector("cotangent")
        gradient = pt.grad(extra + pt.sum(inner * cotangent), x, disconnected_inputs="ignore")
        self._forward = Repeated([x, *settings], [inner, extra])
        self._backward = Repeated([x, cotangent, *settings], gradient)

    def parts(self, *settings: Array, data: Data) -> Partial:
        """Return a function that gives inner(x) and extra(x)."""
        return self._forward.given(*settings, data=data)

    def around(
        self, outer: Evaluate, many: LogpMany, max_step: Array, *settings: Array, data: Data
    ) -> LogDensity:
        """Return the whole, given `outer` with its gradient, and its values at `many` points."""
        forward, backward = (
            self.parts(*settings, data=data),
            self._backward.given(*settings, data=data),
        )

        def evaluate(x: Array) -> tuple[float, Array]:
            inner, extra = forward(x)
            if not np.isfinite(inner.sum()):
                return -np.inf, np.zeros(x.size)
            value, cotangent = outer(inner)
            return value + extra, backward(x, cotangent)

        def batched(x: Array) -> Array:
            inner, found = forward.many(x)
            if (possible := np.isfinite(found + inner.sum(axis=1))).any():
                found[possible] += many(inner[possible])
            return np.where(possible, found, -np.inf)

        return replace(by_differences(evaluate, max_step), batched=batched)
