"""Each parameter's range in the likelihood, which owes nothing to its prior's bounds.

From each end of the prior's support, the range extends to the boundary of the model's domain, to a
pole, or to where a symmetry repeats the model. It is then intersected with any stated bounds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice
from typing import Any

import numpy as np
from pymc.distributions.transforms import Chain
from pymc.logprob.transforms import Transform

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.backend.caching import once_per_model
from mle_vs_bayes.fit.backend.graphs import inputs_of
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.families import integer_range
from mle_vs_bayes.fit.model.quantities import quantities_of
from mle_vs_bayes.fit.model.ranges import conventions, symmetries
from mle_vs_bayes.fit.model.ranges.bounds import stands_alone, stated_ends
from mle_vs_bayes.fit.model.ranges.probes import Evaluate, Probe
from mle_vs_bayes.fit.model.ranges.rays import TINY_STEP, Ray
from mle_vs_bayes.fit.model.transforms import (
    Ends,
    between,
    fixed_transform,
    is_circular,
    is_elementwise,
    moves,
    ordering,
    overlap,
    support,
)
from mle_vs_bayes.numerics.log_density import Array

# A prior within this share of a period, as Uniform(0, 6.28) is, is taken to span it.
PERIOD_RTOL = 1e-3


@dataclass(frozen=True)
class Range:
    """The lower and upper ends of each element of a variable.

    Attributes
    ----------
    defined
        The model's domain, within the stated bounds. Any prior is truncated to this.
    distinct
        The identified part of that: one sign under a sign symmetry, one period, one side of a
        pole. This is the likelihood's range, and a flat prior's support.
    """

    defined: Ends
    distinct: Ends

    def cut(self, chosen: Array, lower: Any, upper: Any, *, priors: bool = False) -> "Range":
        """Narrow the chosen elements' `distinct` ends, and with `priors` the `defined` ones."""
        ends = np.where(chosen, lower, -np.inf), np.where(chosen, upper, np.inf)
        defined = overlap(self.defined, ends) if priors else self.defined
        return Range(defined, overlap(self.distinct, ends))


class Ranges:
    """The ranges of a model's continuous parameters, each found when it is first asked for."""

    def __init__(self, factors: FactoredModel) -> None:
        self.factors, self.stated = factors, stated_ends(factors)
        self._found: dict[str, Range] = {}
        self._probes: dict[tuple[str, ...], Probe] = {}

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_probes": {}}

    @cached_property
    def supports(self) -> dict[str, Ends]:
        """The priors' supports at the start, except under a joint constraint such as a simplex."""
        factors, model = self.factors, self.factors.model
        found, graphs = {}, {}
        for name in (name for name in factors.values if not factors.is_discrete([name])):
            transform, shape = model.rvs_to_transforms[model[name]], factors.start[name].shape
            if transform is None:
                found[name] = np.full(shape, -np.inf), np.full(shape, np.inf)
            elif is_elementwise(transform) or is_circular(transform) or ordering(transform):
                graphs[name] = support(model[name], transform)
        ends = [factors.rvs_to_values(end) for pair in graphs.values() for end in pair]
        values = iter(factors.evaluate(ends, factors.start) if ends else ())
        found |= {name: (next(values), next(values)) for name in graphs}
        return {name: found[name] for name in factors.values if name in found}

    def of(self, name: str) -> Range:
        """Return the range of one of the variables in `supports`."""
        # In a fixed order, since of two variables that change sign together only one is restricted.
        for other in self.supports:
            if other not in self._found:
                self._found[other] = self._with_stated(other, self._search(other))
            if other == name:
                break
        return self._found[name]

    def integers(self, name: str) -> Ends:
        """Return the integers between which the model is defined, for a discrete variable."""
        model, start, probe = self.factors.model, self.factors.start[name], self._probe(name)
        own = integer_range(model[name], model) or (start, start)
        ends = np.array([np.broadcast_to(end, start.shape).ravel() for end in own], dtype=float)
        for end, index in np.ndindex(ends.shape):
            side = 2 * end - 1
            ray = probe and Ray(probe, name, index, side, float(ends[end, index]))
            ends[end, index] = ray.last_integer() if ray and ray.points else side * np.inf
        return ends[0].reshape(start.shape), ends[1].reshape(start.shape)

    def cuts_prior(self, name: str) -> bool:
        """Does the support of the model's own prior exceed its domain, or its stated bounds?"""
        if name not in self.supports or not stands_alone(self.factors, name):
            return False
        own = self.supports[name]
        return not np.array_equal(overlap(own, self.of(name).defined), own)

    def transform(self, name: str, ends: Ends | None = None) -> Transform | None:
        """Return the transform onto the likelihood's range or `ends`, with any joint constraint."""
        model = self.factors.model
        own = model.rvs_to_transforms[model[name]]
        if name not in self.supports:
            return fixed_transform(model, model[name])
        if ends is None and is_circular(own) and name not in self.stated:
            ends = self.of(name).defined  # Unwrapped, so that an interval can pass through pi.
        lower, upper = ends or self.of(name).distinct
        if order := ordering(own):
            limits = between(lower.min(), upper.max())
            return order if limits is None else Chain([limits, order])
        unchanged = np.array_equal((lower, upper), self.supports[name])
        return (unchanged and fixed_transform(model, model[name])) or between(lower, upper)

    def _search(self, name: str) -> Range:
        own, probe = self.supports[name], self._probe(name)
        if probe is None:
            return Range((np.full_like(own[0], -np.inf), np.full_like(own[1], np.inf)), own)
        candidates = _candidate_bounds(probe, name, own)
        if not candidates and np.isinf(own).all():
            return Range(own, own)
        ends = np.array([own, own]).reshape(2, 2, -1)
        denominators = cache(lambda: probe.denominators(name))
        for end, index in np.ndindex(2, own[0].size):
            ray = Ray(probe, name, index, 2 * end - 1, float(own[end].flat[index]))
            inner = _inner_boundary(
                ray, [value for value, side in candidates if side == ray.side], own
            )
            ends[:, end, index] = _outer_ends(ray, denominators) if inner is None else inner
        (lower, upper), (low, high) = ends.reshape(2, 2, *own[0].shape)
        found = Range((np.array(lower), np.array(upper)), (np.array(low), np.array(high)))
        return (
            found
            if np.array_equal(found.distinct, own)
            else self._fundamental_domain(probe, name, found)
        )

    def _fundamental_domain(self, probe: Probe, name: str, found: Range) -> Range:
        """Restrict a range to one period and to one sign, and a mixture weight's to [0, 1]."""
        lower, upper = self.supports[name]
        probabilities = [n for n, (a, b) in self.supports.items() if a.min() >= 0 and b.max() <= 1]
        if conventions.is_mixture_weight(probe, name) or conventions.is_probability_factor(
            probe, name, probabilities
        ):
            found = found.cut((lower >= 0) & (upper <= 1), 0.0, 1.0, priors=True)
        slack, elements = (
            PERIOD_RTOL * np.nan_to_num(upper - lower, posinf=0),
            np.arange(lower.size),
        )
        centres = np.where(
            np.isfinite(lower + upper), (lower + upper) / 2, self.factors.start[name]
        )
        signed = (lower < 0) & (upper > 0)
        for index, periodicity in self._periodicities[name].items():
            this = elements.reshape(lower.shape) == index
            own = lower.flat[index], upper.flat[index]
            low, high = periodicity.ends(centres.flat[index], own)
            below = np.where(low < lower - slack, low, lower)
            above = np.where(high > upper + slack, high, upper)
            found, signed = found.cut(this, below, above), signed | this
        crosses = ~signed & (found.distinct[0] < 0) & (found.distinct[1] > 0)
        if not crosses.any():
            return found
        sign = np.where(lower >= 0, 0, -np.inf), np.where(lower >= 0, np.inf, 0)
        if symmetries.has_sign_symmetry(probe, name, slice(None), self._signed(name), self._phases):
            # If the other priors are symmetric too, so is the posterior, and one sign serves.
            others = [term for other, term in self.factors.prior_terms.items() if other != name]
            joint = Probe(self.factors, [*probe.terms, *others], self.supports)
            symmetric = symmetries.has_sign_symmetry(joint, name, slice(None), self._signed(name))
            return found.cut(crosses, *sign, priors=symmetric)
        alone = [
            lower.size > 1 and symmetries.has_sign_symmetry(probe, name, int(i)) for i in elements
        ]
        return found.cut(crosses & np.reshape(alone, lower.shape), *sign)

    @cached_property
    def _periodicities(self) -> dict[str, dict[int, symmetries.Periodicity]]:
        probes = {name: self._probe(name) for name in self.supports}
        return {name: symmetries.periodicities(p, name) if p else {} for name, p in probes.items()}

    @cached_property
    def _phases(self) -> dict[str, Array]:
        """The period of each element that is a phase, and 0 for the others of its variable."""
        periods: dict[str, Array] = {}
        for name, periodicities in self._periodicities.items():
            for index in (
                index for index, periodicity in periodicities.items() if periodicity.is_phase
            ):
                blank = np.zeros(self.factors.start[name].shape)
                periods.setdefault(name, blank).flat[index] = periodicities[index].period
        return periods

    def _signed(self, name: str) -> list[str]:
        """Name the other variables that can take either sign, as far as is known yet."""
        model, signed = self.factors.model, []
        for other in self.factors.in_likelihood:
            if other in self.supports:
                known = self._found.get(other)
                lower, upper = known.distinct if known else self.supports[other]
                free = (np.all(lower < 0) and np.all(upper > 0)) or bool(self._periodicities[other])
            else:
                free = getattr(model.rvs_to_transforms[model[other]], "name", "") == "zerosum"
            if free and other != name:
                signed.append(other)
        return signed

    def _probe(self, name: str) -> Probe | None:
        """Probe the likelihood, and the distributions of other parameters that use this one."""
        factors, model = self.factors, self.factors.model
        seen = name in factors.in_likelihood
        children = tuple(
            other
            for other, term in factors.prior_terms.items()
            if other != name
            and other in factors.values
            and inputs_of([term], {name: factors.values[name]})
            # As in Uniform(low, 10), which is a prior on two parameters and bounds neither.
            and not (seen and moves(model, model[other]))
        )
        if not (seen or children):
            return None
        if children not in self._probes:
            terms = [*factors.likelihood_terms.values(), *map(factors.prior_terms.get, children)]
            self._probes[children] = Probe(factors, terms, self.supports)
        return self._probes[children]

    def _with_stated(self, name: str, found: Range) -> Range:
        if name not in self.stated:
            return found
        stated = self.stated[name]
        defined, distinct = (overlap(ends, stated) for ends in (found.defined, found.distinct))
        for index in np.flatnonzero(defined[0] >= defined[1]):
            lower, upper = (end.flat[index] for end in found.defined)
            raise InputError(
                f"The bounds for {quantities_of(self.factors, name)[index].name!r} leave it no "
                f"values: the model is defined only from {lower:g} to {upper:g}."
            )
        empty = distinct[0] >= distinct[1]
        lower, upper = np.where(empty, defined, distinct)
        return Range(defined, (np.array(lower), np.array(upper)))


@once_per_model
def ranges_of(factors: FactoredModel) -> Ranges:
    """Return a model's ranges, which its copies for other data share."""
    return Ranges(factors)


def _candidate_bounds(probe: Probe, name: str, own: Ends) -> list[tuple[float, int]]:
    """List the round numbers, and sides, at which the domain may end inside the prior's support."""
    candidates = []
    for point, _ in islice(probe.points(), 1):
        for value, side in ((0.0, -1), (-1.0, -1), (1.0, 1), (0.0, 1)):
            inside = (own[0] < value) & (value < own[1])
            beyond = np.where(inside, value + side * TINY_STEP, point[name])
            if inside.any() and np.isnan(probe.logp({**point, name: beyond})):
                candidates.append((value, side))
    return candidates


def _inner_boundary(ray: Ray, candidates: list[float], own: Ends) -> float | None:
    """Find the domain's end inside a prior's support, as for a normal prior on a probability."""
    for value in candidates:
        if own[0].flat[ray.index] < value < own[1].flat[ray.index] and ray.stops_at(value):
            far = ray.probe.scattered([3.0, 30.0] * 6)
            beyond = (ray.logp(p, ray.past(value, step)) for p in far for step in (TINY_STEP, 3.0))
            if all(map(np.isnan, beyond)):
                return value
    return None


def _outer_ends(ray: Ray, denominators: Callable[[], Evaluate | None]) -> tuple[float, float]:
    """Follow an element past its prior's edge, to its `defined` and its `distinct` end."""
    if np.isinf(ray.edge) or len(ray.points) < 2 or ray.stops_at(ray.edge):
        return ray.edge, ray.edge
    boundary, towards_zero = ray.boundary(), ray.side * ray.edge <= 0
    past_zero = towards_zero and (boundary is None or 0 < ray.side * boundary < np.inf)
    if past_zero and conventions.is_variance_component(ray):
        return 0.0, 0.0
    end = ray.side * np.inf if boundary is None else boundary
    pole = ray.pole(divisors) if (divisors := denominators()) else end
    if pole is None:  # It moves with the other parameters, so the sign is the one safe bound.
        pole = 0.0 if towards_zero else end
    return end, min(end, pole, key=lambda value: ray.side * value)
