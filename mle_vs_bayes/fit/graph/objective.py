"""A scalar graph as a surface: its value, gradient and curvature, each compiled once."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError, pushforward
from pytensor.graph.utils import MethodNotDefined

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.graph.functions import HoistedData, LazyJit, Tensor, has_loops, stabilised
from mle_vs_bayes.numerics.log_density import Array, LogDensity

NO_DERIVATIVE = (NullTypeGradError, NotImplementedError, MethodNotDefined)
# On small data, about as many NumPy calls as one compilation costs.
NUMPY_CALLS = 10_000


class Objective:
    """A scalar function of a vector `x`, and of `settings` that are fixed during a climb."""

    def __init__(
        self,
        output: Tensor,
        x: Tensor,
        settings: Sequence[Tensor],
        *,
        max_step: Array,
        numpy_calls: int = NUMPY_CALLS,
    ) -> None:
        self.inputs = [x, *settings]
        self.hoisted = HoistedData(stabilised(output), self.inputs)
        self._max_step = max_step
        try:
            self._gradient = _gradient(self.hoisted.output, x)
        except NO_DERIVATIVE as error:
            raise InputError(
                "The model has a step with no gradient, and both fits need gradients. Write it "
                f"with PyTensor operations, or give the custom Op a gradient: {error}"
            ) from error
        self._numpy_calls = min(numpy_calls, 50) if has_loops(self._gradient) else numpy_calls
        self.value_and_gradient = LazyJit(
            self.inputs, [self.hoisted.output, self._gradient], numpy_calls=self._numpy_calls
        )

    def logp(self, *settings: Array) -> LogDensity:
        """Fix the settings."""
        compiled = self.value_and_gradient

        def evaluate(x: Array) -> tuple[float, Array]:
            value, gradient = compiled(x, *settings)
            if np.isfinite(value + gradient.sum()):
                return float(value), gradient
            return -np.inf, np.zeros(x.size)

        def neg_hvp(x: Array, direction: Array) -> Array:
            if self._hessian_times is not None:
                bent = -self._hessian_times(x, *settings, direction)
                if np.isfinite(bent.sum()):
                    return bent
            size = np.max(np.abs(direction) / (np.abs(x) + 1e-3))
            step = 1e-5 / size if size else 1.0
            before, after = evaluate(x - step * direction), evaluate(x + step * direction)
            return (before[1] - after[1]) / (2 * step)

        return LogDensity(evaluate, neg_hvp, self._max_step)

    @cached_property
    def _hessian_times(self) -> Callable[..., Any] | None:
        """None where an Op has no second derivative; differences of the gradient then serve."""
        x = self.inputs[0]
        direction = x.type()
        try:
            product = _gradient(pt.sum(self._gradient * direction), x)
        except NO_DERIVATIVE:
            return None
        return LazyJit([*self.inputs, direction], product, numpy_calls=self._numpy_calls)


def _gradient(output: Tensor, x: Tensor) -> Tensor:
    return pt.grad(output, x, disconnected_inputs="ignore")


def jacobian(
    output: Tensor, x: Tensor, settings: Sequence[Tensor] = (), *, numpy_calls: int = NUMPY_CALLS
) -> Callable[..., Array]:
    """Return a function giving the derivative of each element of a vector by each of `x`."""
    direction = x.type()
    tangent = pushforward(output, x, direction, disconnected_outputs="ignore")
    along = LazyJit([x, *settings, direction], tangent, numpy_calls=numpy_calls)

    def evaluate(point: Array, *fixed: Array) -> Array:
        return np.array([along(point, *fixed, axis) for axis in np.eye(point.size)]).T

    return evaluate
