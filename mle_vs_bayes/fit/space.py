"""The unconstrained vector that optimisers and samplers move in, and its map to the parameters."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from mle_vs_bayes.fit.anatomy import Anatomy, total
from mle_vs_bayes.fit.families import integer_range
from mle_vs_bayes.fit.graphs import Tensor, Values, function, over_draws, substitute
from mle_vs_bayes.fit.numpy_mode import ONCE
from mle_vs_bayes.numerics.surface import Array

MOST_STATES = 500
# The longest step in a log or logit, and a value at which either has reached its limit.
LOG_STRIDE = 8.0
LOG_LIMIT = 800.0


class Space:
    """Continuous parameters as one real vector `x`, and discrete ones as an integer `state`.

    Parameters that are in neither are held at their starting values.
    """

    def __init__(self, anatomy: Anatomy, transforms: Mapping[str, Transform | None]) -> None:
        self.anatomy, self.transforms = anatomy, transforms
        values, start = anatomy.values, anatomy.start
        self.discrete = [name for name in transforms if anatomy.is_discrete([name])]
        self.continuous = [name for name in transforms if name not in self.discrete]
        forward = [self._transformed("forward", name, values[name]) for name in self.continuous]
        self._forward = function(list(values.values()), forward, mode=ONCE)
        shapes = [block.shape for block in self._forward(*anatomy.arrays(start))]
        self.slices = _slices(self.continuous, shapes)
        self._state_slices = _slices(self.discrete, [start[name].shape for name in self.discrete])
        self.size = sum(int(np.prod(shape)) for shape in shapes)
        self.x, self.state = pt.dvector("x"), pt.lvector("state")

        self.stride = np.full(self.size, np.inf)
        self._bound = {value: pt.constant(start[name]) for name, value in values.items()}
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
                self.stride[self.slices[name]] = _strides(transform, shape).ravel()
        self.log_jacobian = total(jacobians)

    def _transformed(self, method: str, name: str, value: Tensor) -> Tensor:
        transform = self.transforms[name]
        if transform is None:
            return value
        inputs = self.anatomy.model[name].owner.inputs
        return self.anatomy.express(getattr(transform, method)(value, *inputs))

    def bind(self, tensor: Tensor) -> Tensor:
        """Rewrite a function of the parameters as a function of `x` and `state`."""
        return substitute(tensor, self._bound)

    def pack(self, point: Values) -> Array:
        """Return `x` for values of the parameters; NaN or infinite where they are out of range."""
        blocks = self._forward(*self.anatomy.arrays({**self.anatomy.start, **point}))
        return np.concatenate([np.zeros(0), *(block.ravel() for block in blocks)])

    def pack_inside(self, point: Values) -> Array:
        """Like `pack`, with the model's own start for whatever is on a bound or out of range."""
        x = self.pack(point)
        return np.where(np.isfinite(x), x, self._own_start)

    @cached_property
    def _own_start(self) -> Array:
        return np.nan_to_num(self.pack({}), posinf=0, neginf=0)

    def unpack(self, x: Array, state: Array) -> dict[str, np.ndarray]:
        """Return every parameter on its own scale. Infinite logs and logits give the limits."""
        arrays = self._backward(self.within_limits(x), state)
        return dict(zip(self.anatomy.values, arrays, strict=True))

    def unpack_draws(self, x: Array, states: Array) -> dict[str, np.ndarray]:
        arrays = self._backward_draws({"x": x, "state": states})
        return dict(zip(self.anatomy.values, arrays, strict=True))

    def within_limits(self, x: Array) -> Array:
        return np.where(np.isfinite(self.stride), np.clip(x, -LOG_LIMIT, LOG_LIMIT), x)

    def coordinate(self, name: str, index: int) -> int | None:
        """Return the coordinate of `x` that alone decides an element, if one does."""
        if name not in self.slices or not is_elementwise(self.transforms[name]):
            return None
        return self.slices[name].start + index

    def bounds(self, name: str, index: int) -> tuple[float, float] | None:
        """Return the range of an element, or None if it is tied to other elements."""
        if self.coordinate(name, index) is None:
            return None
        state = self.state_of(self.anatomy.start)
        ends = (self.unpack(np.full(self.size, end), state)[name] for end in (-np.inf, np.inf))
        lower, upper = sorted(float(end.flat[index]) for end in ends)
        return lower, upper

    @cached_property
    def states(self) -> Array | None:
        """Every combination of the discrete parameters, or None if there are too many."""
        choices: list[range] = []
        for name in self.discrete:
            ends = integer_range(self.anatomy.model[name], self.anatomy.model)
            if ends is None:
                return None
            lower, upper = (np.broadcast_to(e, self.anatomy.start[name].shape) for e in ends)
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
        return over_draws(list(self._bound.values()), {"x": self.x, "state": self.state})


def is_elementwise(transform: Transform | None) -> bool:
    """Does each element depend on its own coordinate alone, and monotonically?"""
    return transform is None or transform.name in ("log", "logodds", "interval", "log_exp_m1")


def _strides(transform: Transform, shape: tuple[int, ...]) -> Array:
    strides = np.full(shape, np.inf if transform.name in ("zerosum", "sumto1") else LOG_STRIDE)
    if transform.name == "ordered":
        strides[..., 0] = np.inf  # The first element keeps its units; the gaps are logs.
    return strides


def _slices(names: Sequence[str], shapes: Sequence[tuple[int, ...]]) -> dict[str, slice]:
    ends = np.cumsum([0, *(int(np.prod(shape)) for shape in shapes)])
    return {name: slice(int(ends[i]), int(ends[i + 1])) for i, name in enumerate(names)}


def _block(vector: Tensor, part: slice, shape: tuple[int, ...]) -> Tensor:
    if not shape:
        return vector[part.start]
    return pt.specify_shape(vector[part] if len(shape) == 1 else vector[part].reshape(shape), shape)
