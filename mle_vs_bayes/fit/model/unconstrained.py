"""The unconstrained vector that optimisers and samplers move in, and its map to the parameters."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from mle_vs_bayes.fit.graph.functions import (
    Tensor,
    Values,
    function,
    substitute,
    vectorize_over_draws,
)
from mle_vs_bayes.fit.graph.numpy_mode import ONCE
from mle_vs_bayes.fit.model.distributions import integer_range
from mle_vs_bayes.fit.model.factors import FactoredModel, total
from mle_vs_bayes.fit.model.surgery import flat_transform
from mle_vs_bayes.numerics.log_density import Array

MOST_STATES = 500
# The longest step in a log or logit, and a value at which either has reached its limit.
MAX_LOG_STEP = 8.0
LOG_LIMIT = 800.0


class UnconstrainedSpace:
    """Continuous parameters as one real vector `x`, and discrete ones as an integer `state`.

    Parameters that are in neither are held at their starting values.
    """

    def __init__(self, factors: FactoredModel, transforms: Mapping[str, Transform | None]) -> None:
        self.factors, self.transforms = factors, transforms
        values, start = factors.values, factors.start
        self.discrete = [name for name in transforms if factors.is_discrete([name])]
        self.continuous = [name for name in transforms if name not in self.discrete]
        forward = [self._transformed("forward", name, values[name]) for name in self.continuous]
        self._forward = function(list(values.values()), forward, mode=ONCE)
        shapes = [block.shape for block in self._forward(*factors.arrays(start))]
        self.slices = _slices(self.continuous, shapes)
        self._state_slices = _slices(self.discrete, [start[name].shape for name in self.discrete])
        self.size = sum(int(np.prod(shape)) for shape in shapes)
        self.x, self.state = pt.dvector("x"), pt.lvector("state")

        self.max_step = np.full(self.size, np.inf)
        self._bound = factors.at_start
        for name, part in self._state_slices.items():
            block = _block(self.state, part, start[name].shape)
            self._bound[values[name]] = block.astype(values[name].dtype)
        jacobians = []
        for name, shape in zip(self.continuous, shapes, strict=True):
            block = _block(self.x, self.slices[name], shape)
            natural = self.bind(self._transformed("backward", name, block))
            self._bound[values[name]] = pt.specify_shape(natural, start[name].shape).astype(
                values[name].dtype
            )
            if (transform := transforms[name]) is not None:
                jacobians.append(self.bind(self._transformed("log_jac_det", name, block)))
                self.max_step[self.slices[name]] = _max_steps(transform, shape).ravel()
        self.is_transformed = np.isfinite(self.max_step)
        self.log_jacobian = total(jacobians)

    def _transformed(self, method: str, name: str, value: Tensor) -> Tensor:
        transform = self.transforms[name]
        if transform is None:
            return value
        inputs = self.factors.model[name].owner.inputs
        return self.factors.rvs_to_values(getattr(transform, method)(value, *inputs))

    def bind(self, tensor: Tensor) -> Tensor:
        """Rewrite a function of the parameters as a function of `x` and `state`."""
        return substitute(tensor, self._bound)

    def unconstrain(self, point: Values) -> Array:
        """Return `x` for values of the parameters; NaN or infinite where they are out of range."""
        blocks = self._forward(*self.factors.arrays({**self.factors.start, **point}))
        return np.concatenate([np.zeros(0), *(block.ravel() for block in blocks)])

    def unconstrain_inside(self, point: Values) -> Array:
        """Like `unconstrain`, with the model's own start for what is not inside its range."""
        x = self.unconstrain(point)
        return np.where(np.isfinite(x), x, self._own_start)

    @cached_property
    def _own_start(self) -> Array:
        return np.nan_to_num(self.unconstrain({}), posinf=0, neginf=0)

    def constrain(self, x: Array, state: Array) -> dict[str, np.ndarray]:
        """Return every parameter on its own scale. Infinite logs and logits give the limits."""
        arrays = self._backward(self.within_limits(x), state)
        return dict(zip(self.factors.values, arrays, strict=True))

    def constrain_draws(self, x: Array, states: Array) -> dict[str, np.ndarray]:
        arrays = self._backward_draws({"x": x, "state": states})
        return dict(zip(self.factors.values, arrays, strict=True))

    def within_limits(self, x: Array) -> Array:
        return np.where(self.is_transformed, np.clip(x, -LOG_LIMIT, LOG_LIMIT), x)

    def coordinate(self, name: str, index: int) -> int | None:
        """Return the coordinate of `x` that alone decides an element, if one does."""
        if name not in self.slices or not is_elementwise(self.transforms[name]):
            return None
        return self.slices[name].start + index

    def bounds(self, name: str, index: int) -> tuple[float, float] | None:
        """Return the range of an element, or None if it is tied to other elements."""
        if self.coordinate(name, index) is None:
            return None
        state = self.state_of(self.factors.start)
        ends = (self.constrain(np.full(self.size, end), state)[name] for end in (-np.inf, np.inf))
        lower, upper = sorted(float(end.flat[index]) for end in ends)
        return lower, upper

    @cached_property
    def states(self) -> Array | None:
        """Every combination of the discrete parameters, or None if there are too many."""
        choices: list[range] = []
        for name in self.discrete:
            ends = integer_range(self.factors.model[name], self.factors.model)
            if ends is None:
                return None
            lower, upper = (np.broadcast_to(e, self.factors.start[name].shape) for e in ends)
            choices.extend(range(a, b + 1) for a, b in zip(lower.flat, upper.flat, strict=True))
        if np.prod([float(len(choice)) for choice in choices]) > MOST_STATES:
            return None
        return np.array(list(product(*choices)), dtype="int64")

    def state_of(self, point: Values) -> Array:
        blocks = [np.ravel(point[name]) for name in self.discrete]
        return np.concatenate([np.zeros(0), *blocks]).astype("int64")

    @cached_property
    def _backward(self) -> Callable[..., Any]:
        return function([self.x, self.state], list(self._bound.values()), mode=ONCE)

    @cached_property
    def _backward_draws(self) -> Callable[..., Any]:
        return vectorize_over_draws(list(self._bound.values()), {"x": self.x, "state": self.state})


def flat_space(factors: FactoredModel, names: Sequence[str]) -> UnconstrainedSpace:
    """Return the space that some parameters have once their priors are gone."""
    model = factors.model
    return UnconstrainedSpace(factors, {name: flat_transform(model, model[name]) for name in names})


def is_elementwise(transform: Transform | None) -> bool:
    """Does each element depend on its own coordinate alone, and monotonically?"""
    return transform is None or transform.name in ("log", "logodds", "interval", "log_exp_m1")


def _max_steps(transform: Transform, shape: tuple[int, ...]) -> Array:
    steps = np.full(shape, np.inf if transform.name in ("zerosum", "sumto1") else MAX_LOG_STEP)
    if transform.name == "ordered":
        steps[..., 0] = np.inf  # The first element keeps its units; the gaps are logs.
    return steps


def _slices(names: Sequence[str], shapes: Sequence[tuple[int, ...]]) -> dict[str, slice]:
    ends = np.cumsum([0, *(int(np.prod(shape)) for shape in shapes)])
    return {name: slice(int(ends[i]), int(ends[i + 1])) for i, name in enumerate(names)}


def _block(vector: Tensor, part: slice, shape: tuple[int, ...]) -> Tensor:
    if not shape:
        return vector[part.start]
    return pt.specify_shape(vector[part] if len(shape) == 1 else vector[part].reshape(shape), shape)
