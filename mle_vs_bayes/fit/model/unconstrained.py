"""The unconstrained vector that optimisers and samplers move in, and its map to the parameters."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from mle_vs_bayes.fit.backend.batches import vectorize_over_draws
from mle_vs_bayes.fit.backend.functions import Tensor, Values, function
from mle_vs_bayes.fit.backend.graphs import substitute, total
from mle_vs_bayes.fit.backend.numpy_mode import ONCE
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.families import integer_range
from mle_vs_bayes.fit.model.ranges.supports import ranges_of
from mle_vs_bayes.fit.model.transforms import Box, is_circular, is_elementwise, steps_of
from mle_vs_bayes.numerics.log_density import Array

MOST_STATES = 500  # Each combination of the discrete parameters costs one optimisation.
MAX_LOG_STEP = 8.0  # A factor of 3,000: a longer step in a log or logit risks overflow.
LOG_LIMIT = 800.0  # Stands for an infinite log or logit, since exp(-800) underflows to 0.
# The state of a model with no discrete parameter.
NO_STATE = np.zeros(0, dtype="int64")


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

        self._ends: dict[str, Array] = {}
        self.max_step = np.full(self.size, np.inf)
        self._substitutions = factors.at_start
        for name, part in self._state_slices.items():
            block = _block(self.state, part, start[name].shape)
            self._substitutions[values[name]] = block.astype(values[name].dtype)
        jacobians = []
        for name, shape in zip(self.continuous, shapes, strict=True):
            block = _block(self.x, self.slices[name], shape)
            constrained = self.bind(self._transformed("backward", name, block))
            self._substitutions[values[name]] = pt.specify_shape(
                constrained, start[name].shape
            ).astype(values[name].dtype)
            if (transform := transforms[name]) is not None:
                jacobians.append(self.bind(self._transformed("log_jac_det", name, block)))
                logs = _on_log_scale(transform, shape).ravel()
                self.max_step[self.slices[name]] = np.where(logs, MAX_LOG_STEP, np.inf)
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
        return substitute(tensor, self._substitutions)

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

    @property
    def start(self) -> dict[str, np.ndarray]:
        """The model's own start, with any element that is out of range brought inside."""
        start = self.factors.start
        inside = self.constrain(self._own_start, self.state_of(start))
        x = self.unconstrain({})
        outside = [name for name, part in self.slices.items() if not np.isfinite(x[part]).all()]
        return {**start, **{name: inside[name] for name in outside}}

    def in_prior_support(self, x: Array) -> Array:
        """Mark the coordinates of `x`, or of each of its rows, within their priors' support."""
        lower, upper = self._prior_limits
        return (lower <= x) & (x <= upper)

    @cached_property
    def _prior_limits(self) -> tuple[Array, Array]:
        supports = ranges_of(self.factors).supports
        names = [n for n in self.continuous if n in supports and is_elementwise(self.transforms[n])]
        ends = np.array([self.unconstrain({n: supports[n][i] for n in names}) for i in (0, 1)])
        # A transform with only an upper bound is decreasing.
        decreasing = (ends[0] > self._own_start) | (ends[1] < self._own_start)
        lower, upper = np.where(decreasing, ends[::-1], ends)
        unknown = lower == upper
        return (
            np.where(unknown | np.isnan(lower), -np.inf, lower),
            np.where(unknown | np.isnan(upper), np.inf, upper),
        )

    def constrain(self, x: Array, state: Array = NO_STATE) -> dict[str, np.ndarray]:
        """Return every parameter on its constrained scale. Infinite logs and logits give bounds."""
        arrays = self._backward(self.clip_infinite(x), state)
        return dict(zip(self.factors.values, arrays, strict=True))

    def constrain_draws(self, x: Array, states: Array | None = None) -> dict[str, np.ndarray]:
        """The same for each row of `x`."""
        states = no_states(x) if states is None else states
        arrays = self._backward_draws({"x": x, "state": states})
        return dict(zip(self.factors.values, arrays, strict=True))

    def clip_infinite(self, x: Array) -> Array:
        return np.where(self.is_transformed & np.isinf(x), np.sign(x) * LOG_LIMIT, x)

    def coordinate(self, name: str, index: int) -> int | None:
        """Return the coordinate of `x` that alone decides an element, if one does."""
        if name not in self.slices or not is_elementwise(self.transforms[name]):
            return None
        return self.slices[name].start + index

    def bounds(self, name: str, index: int) -> tuple[float, float] | None:
        """Return the range of an element, or None if it is under a joint constraint."""
        if is_circular(self.transforms.get(name)):
            return -np.pi, np.pi
        if self.coordinate(name, index) is None:
            return None
        if name not in self._ends:
            # The others stay at their starts, since a prior's bound may move with them.
            own = np.zeros(self.size, dtype=bool)
            own[self.slices[name]] = True
            state = self.state_of(self.factors.start)
            points = (np.where(own, end, self._own_start) for end in (-np.inf, np.inf))
            self._ends[name] = np.sort([self.constrain(x, state)[name].ravel() for x in points], 0)
        lower, upper = self._ends[name][:, index].tolist()
        return lower, upper

    @cached_property
    def ranges(self) -> Array:
        """The lower and upper end for each coordinate's element, or NaN where it is tied."""
        parts = ((name, range(part.stop - part.start)) for name, part in self.slices.items())
        ends = [self.bounds(name, i) or (np.nan, np.nan) for name, part in parts for i in part]
        return np.reshape(ends, (-1, 2)).T

    @property
    def is_log(self) -> Array:
        """Mark the transformed coordinates that are no logit."""
        return self.is_transformed & ~self.is_logit

    @property
    def is_logit(self) -> Array:
        return self.is_transformed & np.isfinite(self.ranges).all(axis=0)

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
        return function([self.x, self.state], list(self._substitutions.values()), mode=ONCE)

    @cached_property
    def _backward_draws(self) -> Callable[..., Any]:
        return vectorize_over_draws(
            list(self._substitutions.values()), {"x": self.x, "state": self.state}
        )


def no_states(x: Array) -> Array:
    """Return an empty state for each row of `x`."""
    return np.zeros((len(x), 0), dtype="int64")


def flat_space(factors: FactoredModel, names: Sequence[str]) -> UnconstrainedSpace:
    """Return the space of some parameters under flat priors."""
    return UnconstrainedSpace(factors, {name: ranges_of(factors).transform(name) for name in names})


def _on_log_scale(transform: Transform, shape: tuple[int, ...]) -> Array:
    """Mark the coordinates that are logs or logits. The others keep the parameter's units."""
    logs = np.zeros(shape, dtype=bool)
    for step in steps_of(transform):
        if isinstance(step, Box):
            logs |= step.bounded
        elif step.name == "ordered":
            logs[..., int(not step.positive) :] = True
        elif step.name in ("cholesky-cov-packed", "cholesky-cov"):
            diagonal = np.cumsum(np.arange(1, shape[-1] + 1)) - 1
            logs[..., diagonal[diagonal < shape[-1]]] = True
        elif step.name not in ("zerosum", "sumto1"):
            logs[...] = True
    return logs


def _slices(names: Sequence[str], shapes: Sequence[tuple[int, ...]]) -> dict[str, slice]:
    ends = np.cumsum([0, *(int(np.prod(shape)) for shape in shapes)])
    return {name: slice(int(ends[i]), int(ends[i + 1])) for i, name in enumerate(names)}


def _block(vector: Tensor, part: slice, shape: tuple[int, ...]) -> Tensor:
    if not shape:
        return vector[part.start]
    return pt.specify_shape(vector[part] if len(shape) == 1 else vector[part].reshape(shape), shape)
