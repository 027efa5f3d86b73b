"""Each parameter's range in the likelihood, which owes nothing to its prior's bounds.

From each end of the prior's support, an element carries on until the model is undefined, meets a
pole, or would only repeat itself. Stated bounds cut what is left.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from pymc.distributions.transforms import Chain
from pymc.logprob.transforms import Transform

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.graph.functions import inputs_of
from mle_vs_bayes.fit.model import conventions
from mle_vs_bayes.fit.model.bounds import stands_alone, stated_ends
from mle_vs_bayes.fit.model.distributions import integer_range
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.probes import HAIR, Evaluate, Probe, Ray
from mle_vs_bayes.fit.model.quantities import quantities_of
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


@dataclass(frozen=True)
class Range:
    """The lower and upper ends of each element of a variable.

    Attributes
    ----------
    defined
        Where the model is defined, within the stated bounds. Any prior is cut to this.
    distinct
        The part of that which means something of its own: one sign where the sign is a label, one
        period, one side of a pole. This is the likelihood's range, and a flat prior's.
    """

    defined: Ends
    distinct: Ends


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
        """The priors' own ends at the start, except where a tie, as in a simplex, sets them."""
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
        # In a fixed order, since of two signs that undo each other only the later is a label.
        for other in self.supports:
            if other not in self._found:
                self._found[other] = self._with_stated(other, self._search(other))
            if other == name:
                break
        return self._found[name]

    def integers(self, name: str) -> Ends:
        """Return the whole numbers between which the model is defined, for a discrete variable."""
        model, start, probe = self.factors.model, self.factors.start[name], self._probe(name)
        own = integer_range(model[name], model) or (start, start)
        ends = np.array([np.broadcast_to(end, start.shape).ravel() for end in own], dtype=float)
        for end, index in np.ndindex(ends.shape):
            side = 2 * end - 1
            ray = probe and Ray(probe, name, index, side, float(ends[end, index]))
            ends[end, index] = ray.last_integer() if ray and ray.points else side * np.inf
        return ends[0].reshape(start.shape), ends[1].reshape(start.shape)

    def stands_alone(self, name: str) -> bool:
        return stands_alone(self.factors, name)

    def cuts_prior(self, name: str) -> bool:
        """Is the model's own prior wider than the model, or than its stated bounds?"""
        if name not in self.supports or not self.stands_alone(name):
            return False
        own = self.supports[name]
        return not np.array_equal(overlap(own, self.of(name).defined), own)

    def transform(self, name: str, ends: Ends | None = None) -> Transform | None:
        """Return the transform onto the likelihood's range or other `ends`, with any tie kept."""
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
            return Range(_whole_line(own), own)
        defined, distinct = (np.array(own).reshape(2, -1) for _ in range(2))
        suspects = self._suspects(probe, name)
        if not suspects and np.isinf(own).all():
            return Range(own, own)
        denominators = cache(lambda: probe.denominators(name))
        for end, index in np.ndindex(defined.shape):
            ray = Ray(probe, name, index, 2 * end - 1, float(defined[end, index]))
            inner = _inner_wall(ray, [value for value, side in suspects if side == ray.side], own)
            if inner is not None:
                defined[end, index] = distinct[end, index] = inner
            elif np.isinf(ray.edge) or len(ray.points) < 2 or ray.stops_at(ray.edge):
                continue
            else:
                wall = ray.wall()
                defined[end, index] = ray.side * np.inf if wall is None else wall
                if _crosses_zero(ray, wall) and conventions.is_variance_component(ray):
                    defined[end, index] = distinct[end, index] = 0.0
                else:
                    distinct[end, index] = _short_of_poles(ray, wall, denominators())
        if not np.array_equal(distinct.ravel(), np.ravel(own)):
            self._drop_repeats(probe, name, defined, distinct)
        shape = own[0].shape
        return Range(*((a[0].reshape(shape), a[1].reshape(shape)) for a in (defined, distinct)))

    def _suspects(self, probe: Probe, name: str) -> list[tuple[float, int]]:
        """List the round numbers, and sides, at which a prior may be wider than the model."""
        lower, upper = self.supports[name]
        suspects = []
        for point, _ in probe.points():
            for value, side in ((0.0, -1), (-1.0, -1), (1.0, 1), (0.0, 1)):
                inside = (lower < value) & (value < upper)
                beyond = np.where(inside, value + side * HAIR, point[name])
                if inside.any() and np.isnan(probe.height({**point, name: beyond})):
                    suspects.append((value, side))
            break
        return suspects

    def _drop_repeats(self, probe: Probe, name: str, defined: Array, ends: Array) -> None:
        """Draw in the ends, where they have been freed, to one period, one sign or 0 and 1."""
        lower, upper = (end.ravel() for end in self.supports[name])
        limits = np.array([np.full(lower.size, -np.inf), np.full(lower.size, np.inf)])
        one_signed = (lower >= 0) | (upper <= 0)
        signs = np.array([np.where(lower >= 0, 0, -np.inf), np.where(lower >= 0, np.inf, 0)])
        crosses = one_signed & (ends[0] < 0) & (ends[1] > 0)
        chances = [n for n, (a, b) in self.supports.items() if a.min() >= 0 and b.max() <= 1]
        if conventions.is_weight(probe, name) or conventions.is_factor(probe, name, chances):
            shares = (lower >= 0) & (upper <= 1)
            limits[:, shares] = [[0], [1]]
            defined[:, shares] = np.clip(defined[:, shares], 0, 1)
        cycles = self._cycles.get(name, [])
        for index, (is_phase, period) in enumerate(cycles):
            centre = (lower[index] + upper[index]) / 2
            centre = centre if np.isfinite(centre) else self.factors.start[name].flat[index]
            if is_phase:
                limits[:, index], crosses[index] = centre + np.array([-0.5, 0.5]) * period, False
            elif np.isfinite(period):  # Past the Nyquist frequency come the aliases.
                limits[:, index] = (np.floor(2 * centre / period) + np.array([0, 1])) * period / 2
            elif is_phase is not None and one_signed[index]:
                limits[:, index] = signs[:, index]
        if crosses.any():
            phases = {
                other: np.reshape([p if phase else 0 for phase, p in cycles], self._shape(other))
                for other, cycles in self._cycles.items()
                if other != name and any(phase for phase, _ in cycles)
            }
            whole = conventions.is_mirrored(probe, name, slice(None), self._signed(name), phases)
            # If the other priors are symmetric too, a prior on both signs would only be folded.
            others = [term for other, term in self.factors.prior_terms.items() if other != name]
            joint = Probe(self.factors, [*probe.terms, *others], self.supports)
            if whole and conventions.is_mirrored(joint, name, slice(None), self._signed(name)):
                defined[:, crosses] = np.clip(defined, *signs)[:, crosses]
            for index in np.flatnonzero(crosses).tolist():
                if whole or (lower.size > 1 and conventions.is_mirrored(probe, name, index)):
                    limits[0, index] = max(limits[0, index], signs[0, index])
                    limits[1, index] = min(limits[1, index], signs[1, index])
        # Never less than the prior allows, which is the user's own choice of label.
        slack = 1e-3 * np.nan_to_num(upper - lower, posinf=0)
        ends[0] = np.maximum(ends[0], np.where(limits[0] < lower - slack, limits[0], lower))
        ends[1] = np.minimum(ends[1], np.where(limits[1] > upper + slack, limits[1], upper))

    @cached_property
    def _cycles(self) -> dict[str, list[tuple[bool | None, float]]]:
        """For each element of a variable in an angle: is it a phase, and what is its period?"""
        found: dict[str, list[tuple[bool | None, float]]] = {}
        for name in self.supports:
            probe = self._probe(name)
            for index, rates in enumerate(conventions.angle_rates(probe, name) if probe else ()):
                assert probe is not None
                period = conventions.period(Ray(probe, name, index, 1, np.inf), rates)
                is_phase = rates.size <= 2 and bool(np.isfinite(period))
                found.setdefault(name, []).append((is_phase if rates.size else None, period))
        return found

    def _shape(self, name: str) -> tuple[int, ...]:
        return self.factors.start[name].shape

    def _signed(self, name: str) -> list[str]:
        """Name the other variables that can take either sign, as far as is known yet."""
        model, signed = self.factors.model, []
        for other in self.factors.in_likelihood:
            if other in self.supports:
                known = self._found.get(other)
                lower, upper = known.distinct if known else self.supports[other]
                free = (np.all(lower < 0) and np.all(upper > 0)) or other in self._cycles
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
        return replace(found, defined=defined, distinct=(np.array(lower), np.array(upper)))


def ranges_of(factors: FactoredModel) -> Ranges:
    """Return a model's ranges, which its copies for other data share."""
    if Ranges not in factors.compiled:
        factors.compiled[Ranges] = Ranges(factors)
    return factors.compiled[Ranges]


def _whole_line(like: Ends) -> Ends:
    return np.full_like(like[0], -np.inf), np.full_like(like[1], np.inf)


def _inner_wall(ray: Ray, suspects: list[float], own: Ends) -> float | None:
    """Find the bound of a prior that is too wide, such as a normal on a probability."""
    for value in suspects:
        if own[0].flat[ray.index] < value < own[1].flat[ray.index] and ray.stops_at(value):
            far = ray.probe.scattered([3.0, 30.0] * 6)
            beyond = (ray.height(p, ray.past(value, share)) for p in far for share in (HAIR, 3.0))
            if all(map(np.isnan, beyond)):
                return value
    return None


def _crosses_zero(ray: Ray, wall: float | None) -> bool:
    """Is there a wall, and 0 on the way to it?"""
    return ray.side * ray.edge <= 0 and (wall is None or 0 < ray.side * wall < np.inf)


def _short_of_poles(ray: Ray, wall: float | None, denominators: Evaluate | None) -> float:
    """Stop at the first pole; or if that moves with the other parameters, keep the sign."""
    end = ray.side * np.inf if wall is None else wall
    pole = ray.pole(denominators) if denominators else end
    if pole is None:
        pole = 0.0 if _crosses_zero(ray, None) else end
    return min(end, pole, key=lambda value: ray.side * value)
