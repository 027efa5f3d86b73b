"""A log density that is partly a graph, and partly a Python function of another graph."""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt

from mle_vs_bayes.fit.backend.functions import Data, Tensor, function
from mle_vs_bayes.fit.backend.graphs import stabilised
from mle_vs_bayes.numerics.log_density import Array, Evaluate


class Composite:
    """The function outer(inner(x)) + extra(x), for any `outer` that knows its own gradient."""

    def __init__(self, inner: Tensor, extra: Tensor, x: Tensor, settings: Sequence[Tensor]) -> None:
        inner, extra, pull = stabilised(inner), stabilised(extra), pt.dvector("pull")
        gradient = pt.grad(extra + pt.sum(inner * pull), x, disconnected_inputs="ignore")
        self._forward = function([x, *settings], inner).taped
        self._backward = function([x, *settings, pull], [extra, gradient]).taped

    def inner(self, x: Array, *settings: Array, data: Data) -> Array:
        return self._forward(x, *settings, data=data)

    def around(self, outer: Evaluate, *settings: Array, data: Data) -> Evaluate:
        def evaluate(x: Array) -> tuple[float, Array]:
            inner = self._forward(x, *settings, data=data)
            if np.isfinite(inner.sum()):
                value, pull = outer(inner)
                extra, gradient = self._backward(x, *settings, pull, data=data)
                if np.isfinite(value + extra + gradient.sum()):
                    return float(value + extra), gradient
            return -np.inf, np.zeros(x.size)

        return evaluate
