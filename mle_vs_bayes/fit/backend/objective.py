"""A scalar graph as a log density: its value, gradient and curvature, each compiled once."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache, partial

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError, pushforward
from pytensor.graph import Constant, FunctionGraph, vectorize_graph
from pytensor.graph.utils import MethodNotDefined

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.backend.batches import IN_CACHE, chunks
from mle_vs_bayes.fit.backend.caching import per_data
from mle_vs_bayes.fit.backend.functions import (
    CANNOT_BUILD,
    OWN_DATA,
    Data,
    Derivative,
    Function,
    Tensor,
    UndefinedError,
    function,
)
from mle_vs_bayes.fit.backend.graphs import has_loops, stabilised, substitute
from mle_vs_bayes.fit.backend.numpy_mode import ONCE
from mle_vs_bayes.fit.backend.repeated import NUMPY_CALLS, Partial, Repeated
from mle_vs_bayes.numerics.log_density import Array, LogDensity, memoised

# An Op that leaves an output's gradient as None, as PyMC's ODE solver does, gives a TypeError.
NO_DERIVATIVE = (NullTypeGradError, NotImplementedError, MethodNotDefined, TypeError)
# On fewer rows a call is mostly overhead, which a tape or a batch of points spares.
MANY_ROWS = 2000
# So many instructions take about as long as compiling a graph for a batch of points.
BATCH_REPAID = 2e7
# With fewer for each row, a tape has merged so many rows that NumPy never catches up.
MERGED_STEPS_PER_ROW = 15


class Objective:
    """A scalar function of a vector `x`, and of `settings` that are fixed during a climb.

    All that depends on the data alone is hoisted: computed once, and passed in through `slots`.
    The `output` left over is the same for every data set, so Numba's cache finds it again.
    `rows` is the number of observations that one evaluation passes over.
    """

    def __init__(
        self,
        output: Tensor,
        x: Tensor,
        settings: Sequence[Tensor],
        *,
        max_step: Array,
        numpy_calls: int = NUMPY_CALLS,
        rows: int = 1,
    ) -> None:
        output = stabilised(output)
        sources = _fixed_parts(output, [x, *settings])
        compute = function([], sources, mode=ONCE)
        self.hoisted = per_data(
            sources, lambda data: [np.asarray(value, order="C") for value in compute(data=data)]
        )
        self.slots = [source.type(f"held_{i}") for i, source in enumerate(sources)]
        self.output = substitute(output, dict(zip(sources, self.slots, strict=True)))
        self.settings, self._max_step, self._cost = settings, max_step, max_step.size + rows
        self._inputs = [x, *settings, *self.slots]
        try:
            self._gradient = _gradient(self.output, x)
        except NO_DERIVATIVE as error:
            raise InputError(
                "The model has a step with no gradient, and both fits need gradients. Write it "
                f"with PyTensor operations, or give the custom Op a gradient: {error}"
            ) from error
        calls = min(numpy_calls, 50) if has_loops(self._gradient) else numpy_calls
        self.value_and_gradient = Repeated(
            self._inputs, [self.output, self._gradient], numpy_calls=calls, simplified=True
        )
        self._curvature = Linearisation(self.value_and_gradient, self._hessian_times)

    def logp(self, *settings: Array, data: Data) -> LogDensity:
        """Fix the settings and the data."""
        fixed = (*settings, *self.hoisted(data))
        compiled = self.value_and_gradient.given(*fixed)
        linearised = self._curvature.given(compiled, fixed)

        def where_defined(x: Array) -> tuple[float, Array]:
            with suppress(UndefinedError):
                return compiled(x)
            return -np.inf, np.zeros(x.size)

        evaluate = memoised(where_defined, 64)

        def overflows(x: Array) -> bool:
            events: set[str] = set()
            with (
                np.errstate(all="call", call=lambda event, _: events.add(event)),
                suppress(UndefinedError),
            ):
                # The model allows a point at which only the gradient is lost, as to a sigmoid of 1.
                if np.isfinite(self.value_and_gradient.numpy(x, *fixed)[0]):
                    return True
            # An underflow is harmless until its zero is divided by, or its log is taken.
            return "overflow" in events or {"underflow", "divide by zero"} <= events

        @lru_cache(maxsize=1)
        def curvature(key: bytes) -> Derivative:
            return linearised(np.frombuffer(key).copy())

        def neg_hvp(x: Array, direction: Array) -> Array:
            with suppress(UndefinedError):
                product = -curvature(np.asarray(x, dtype=float).tobytes())(direction)
                if np.isfinite(product.sum()):
                    return product
            # Differences of the gradient serve where an Op has no second derivative.
            size = np.max(np.abs(direction) / (np.abs(x) + 1e-3))
            step = 1e-5 / size if size else 1.0
            before, after = evaluate(x - step * direction), evaluate(x + step * direction)
            return (before[1] - after[1]) / (2 * step)

        batched = partial(self._at_many, compiled, fixed)
        return LogDensity(evaluate, neg_hvp, self._max_step, overflows, batched=batched)

    def _at_many(self, compiled: Partial, fixed: Sequence[Array], x: Array) -> Array:
        tape = compiled.tape(np.zeros(x.shape[1]))
        if tape and tape.length < max(
            BATCH_REPAID / max(len(x), 1), MERGED_STEPS_PER_ROW * self._cost
        ):
            return tape.many(x)[0]
        x, found = np.ascontiguousarray(x), np.full(len(x), -np.inf)
        for part in chunks(len(x), self._cost, IN_CACHE):
            if self._cost < MANY_ROWS and self._batched_value:
                with suppress(UndefinedError):  # One point that an Op refuses stops a whole batch.
                    found[part] = self._batched_value(x[part], *fixed)
                    continue
            for i in range(len(x))[part]:
                with suppress(UndefinedError):
                    found[i] = self._value(x[i], *fixed)
        return found

    @cached_property
    def _value(self) -> Function:
        return function(self._inputs, self.output)

    @cached_property
    def _batched_value(self) -> Function | None:
        (x, *fixed), points = self._inputs, pt.dmatrix("points")
        with suppress(*CANNOT_BUILD):
            return function([points, *fixed], vectorize_graph(self.output, {x: points}))
        return None

    def _hessian_times(self, direction: Tensor) -> Tensor:
        x = self._inputs[0]
        try:
            return _gradient(pt.sum(self._gradient * direction), x)
        except NO_DERIVATIVE:
            return pt.full_like(direction, np.nan)


class Linearisation:
    """Differentiates a function's last output by its first input, at any point.

    A tape does that at once. The graph that `derivative` builds from a direction takes tenths of a
    second to simplify, and is for when there is no tape or it gives no number.
    """

    def __init__(self, function: Repeated, derivative: Callable[[Tensor], Tensor]) -> None:
        self._function, self._derivative = function, derivative

    def given(
        self, compiled: Partial, fixed: Sequence[Array], data: Data = OWN_DATA
    ) -> Callable[[Array], Derivative]:
        """Return the derivative at any point, for the function with its last inputs held."""
        symbolic = cache(lambda: self._symbolic.given(*fixed, data=data))

        def at(x: Array) -> Derivative:
            taped = compiled.linearised(x)

            def along(direction: Array) -> Array:
                if taped and np.isfinite((found := taped(direction)).sum()):
                    return found
                return symbolic()(x, direction)

            return along

        return at

    @cached_property
    def _symbolic(self) -> Repeated:
        (x, *fixed), calls = self._function.inputs, self._function.numpy_calls
        direction = x.type()
        output = self._derivative(direction)
        return Repeated([x, direction, *fixed], output, numpy_calls=calls, simplified=True)


def _fixed_parts(output: Tensor, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Find the largest subgraphs that do not depend on `inputs`, other than plain numbers."""
    moving = set(inputs)
    found: dict[Tensor, None] = {}

    def collect(variable: Tensor) -> None:
        if not isinstance(variable.type, pt.TensorType):
            for parent in variable.owner.inputs if variable.owner else ():
                collect(parent)
        elif not (isinstance(variable, Constant) and _is_plain(np.asarray(variable.data))):
            found[variable] = None

    for node in FunctionGraph(outputs=[output], clone=False).toposort():
        if moving.intersection(node.inputs):
            moving.update(node.outputs)
            for variable in node.inputs:
                if variable not in moving:
                    collect(variable)
    return list(found) if output in moving else [output]


def _is_plain(data: np.ndarray) -> bool:
    """Is this part of the formula, like an exponent or a shape, and not something measured?"""
    if data.dtype.kind != "f":
        return data.size <= 8
    return data.size == 1 and (not np.isfinite(data).all() or float(f"{data.item():.3g}") == data)


def _gradient(output: Tensor, x: Tensor) -> Tensor:
    return pt.grad(output, x, disconnected_inputs="ignore")


def jacobian(
    output: Tensor, x: Tensor, settings: Sequence[Tensor] = (), *, numpy_calls: int = NUMPY_CALLS
) -> Callable[..., Array]:
    """Return a function giving the derivative of each element of a vector by each of `x`."""
    values = Repeated([x, *settings], output, numpy_calls=numpy_calls, simplified=True)
    linearisation = Linearisation(
        values, partial(pushforward, output, x, disconnected_outputs="ignore")
    )

    def evaluate(point: Array, *fixed: Array, data: Data) -> Array:
        along = linearisation.given(values.given(*fixed, data=data), fixed, data)(point)
        return np.array([along(axis) for axis in np.eye(point.size)]).T

    return evaluate
