"""Bijections between a variable's support and the real line, and the support of a prior."""

import warnings
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.logprob.transforms import Transform
from pytensor.graph.traversal import ancestors

from mle_vs_bayes.fit.backend.functions import Tensor
from mle_vs_bayes.fit.backend.internals import default_transform
from mle_vs_bayes.fit.model.families import facts
from mle_vs_bayes.numerics.log_density import Array

# The lower and the upper end of each element of a variable.
type Ends = tuple[Array, Array]


class FixedTransform(Transform):
    """A transform that keeps the bounds it once read from its distribution's parameters."""

    def __init__(self, inner: Transform, inputs: list[Tensor]) -> None:
        self.inner, self.inputs = inner, inputs
        self.name = inner.name
        self.ndim_supp = inner.ndim_supp

    def forward(self, value: Tensor, *_: Any) -> Tensor:
        return self.inner.forward(value, *self.inputs)

    def backward(self, value: Tensor, *_: Any) -> Tensor:
        return self.inner.backward(value, *self.inputs)

    def log_jac_det(self, value: Tensor, *_: Any) -> Tensor:
        return self.inner.log_jac_det(value, *self.inputs)


class Box(Transform):
    """An interval transform with bounds for each element, of which any may be infinite.

    PyMC's Interval can too, but its gradient is NaN at an infinite end.
    """

    name = "interval"
    ndim_supp = 0

    def __init__(self, lower: Array, upper: Array) -> None:
        below, above = np.isfinite(lower), np.isfinite(upper)
        self.bounded, self._both = below | above, below & above
        self._lower, self._upper = np.where(below, lower, 0), np.where(above, upper, 0)
        self._origin, self._sign = self._lower + self._upper, np.where(below, 1.0, -1.0)

    def forward(self, value: Tensor, *_: Any) -> Tensor:
        logit = pt.log(value - self._lower) - pt.log(self._upper - value)
        return self._choose(logit, pt.log(self._sign * (value - self._origin)), value)

    def backward(self, value: Tensor, *_: Any) -> Tensor:
        between = pt.sigmoid(value) * self._upper + pt.sigmoid(-value) * self._lower
        distance = pt.exp(pt.where(self.bounded & ~self._both, value, 0.0))
        return self._choose(between, self._origin + self._sign * distance, value)

    def log_jac_det(self, value: Tensor, *_: Any) -> Tensor:
        width = np.where(self._both, self._upper - self._lower, 1.0)
        between = np.log(width) - 2 * pt.softplus(-value) - value
        return self._choose(between, value, pt.zeros_like(value))

    def _choose(self, two_ends: Tensor, one_end: Tensor, no_end: Tensor) -> Tensor:
        return pt.where(self._both, two_ends, pt.where(self.bounded, one_end, no_end))


def between(lower: Any, upper: Any) -> Transform | None:
    """Return the simplest transform that has these ends, given for all elements or for each."""
    if np.unique(lower).size > 1 or np.unique(upper).size > 1:
        return Box(*np.broadcast_arrays(lower, upper))
    ends = np.float64(np.min(lower)), np.float64(np.max(upper))
    named = {(-np.inf, np.inf): None, (0, np.inf): transforms.log, (0, 1): transforms.logodds}
    if ends in named:
        return named[ends]
    return transforms.Interval(*(end if np.isfinite(end) else None for end in ends))


def overlap(one: Ends, other: Ends) -> Ends:
    return np.asarray(np.maximum(one[0], other[0])), np.asarray(np.minimum(one[1], other[1]))


def within(values: Array, ends: Ends, *, ordered: bool = False) -> Array:
    """Replace the values that are not inside their ends; `ordered` ones all together, in order."""
    lower, upper = ends
    inside = (lower < values) & (values < upper)
    rank = 1 + np.argsort(np.argsort(values)) if ordered else 1
    others = np.select(
        [np.isfinite(upper - lower), np.isfinite(lower)],
        [lower + (upper - lower) * rank / (rank + 1), lower + np.maximum(np.abs(lower), 1) * rank],
        upper - np.maximum(np.abs(upper), 1) / rank,
    )
    return np.where(inside.all() if ordered else inside, values, others)


def steps_of(transform: Transform | None) -> list[Transform]:
    """List the simple transforms that one is made of, from the parameter's side."""
    if isinstance(transform, FixedTransform):
        return steps_of(transform.inner)
    if isinstance(transform, transforms.Chain):
        return [step for part in transform.transform_list for step in steps_of(part)]
    return [] if transform is None else [transform]


def is_elementwise(transform: Transform | None) -> bool:
    """Does each element depend on its own coordinate alone, and monotonically?"""
    monotone = ("log", "logodds", "interval", "log_exp_m1")
    return all(step.name in monotone for step in steps_of(transform))


def is_circular(transform: Transform | None) -> bool:
    return transform is not None and transform.name == "circular"


def is_tied(model: pm.Model, rv: Tensor) -> bool:
    """Do a variable's elements have a joint distribution, or a constraint among them?"""
    transform = model.rvs_to_transforms[rv]
    separate = is_elementwise(transform) or is_circular(transform)
    return not separate or getattr(rv.owner.op, "ndim_supp", 0) != 0


def ordering(transform: Transform | None) -> Transform | None:
    """Return the bare ordering, if that is the only joint constraint on a variable's elements."""
    joint = [step for step in steps_of(transform) if not is_elementwise(step)]
    if len(joint) == 1 and isinstance(joint[0], transforms.Ordered):
        return transforms.Ordered(ascending=joint[0].ascending)
    return None


def natural_transform(dist: Tensor) -> Transform | None:
    """Return the transform onto a distribution's support, also where PyMC has none for it."""
    known = facts(dist).support
    with warnings.catch_warnings(action="ignore"):  # PyMC warns of a mixture that has none.
        return between(*known) if known else default_transform(dist)


def support(dist: Tensor, transform: Transform | None = None) -> tuple[Tensor, Tensor]:
    """Return the least and greatest value of each element, under a distribution and a transform."""
    lower, upper = (pt.full(dist.shape, end, dtype="float64") for end in (-np.inf, np.inf))
    infinities = lower, upper
    for step in [*steps_of(natural_transform(dist))[:1], *steps_of(transform)[:1]]:
        if is_circular(step):
            ends = [-np.pi, np.pi]
        elif is_elementwise(step):
            inputs = transform.inputs if isinstance(transform, FixedTransform) else None
            ends = [step.backward(end, *(inputs or dist.owner.inputs)) for end in infinities]
        elif getattr(step, "positive", False):
            ends = [0.0, np.inf]
        else:
            continue
        lower, upper = pt.maximum(lower, pt.minimum(*ends)), pt.minimum(upper, pt.maximum(*ends))
    return lower, upper


def moves(model: pm.Model, rv: Tensor) -> bool:
    """Does a variable's support depend on other variables?"""
    transform = model.rvs_to_transforms[rv]
    if transform is None:
        return False
    value = transform.backward(model.rvs_to_values[rv], *rv.owner.inputs)
    return bool(set(ancestors([value])).intersection(model.basic_RVs))


def fixed_transform(model: pm.Model, rv: Tensor) -> Transform | None:
    """Return a variable's transform with its bounds frozen, so that its prior can be replaced."""
    transform = model.rvs_to_transforms[rv]
    if transform is None or is_circular(transform) or moves(model, rv):
        return None
    return FixedTransform(transform, list(rv.owner.inputs))
