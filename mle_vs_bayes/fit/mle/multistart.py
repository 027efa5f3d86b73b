"""Find the highest point of a likelihood, and its rivals, from several starts."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np
import pymc as pm

from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.backend.graphs import has_loops
from mle_vs_bayes.fit.backend.numpy_mode import NUMPY, ONCE, without_randomness
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.mle.optima import (
    SAME_LOGP,
    LocalMaximum,
    Optima,
    highest,
    ranked_optima,
    unsettled_states,
)
from mle_vs_bayes.fit.model.start import impossible
from mle_vs_bayes.fit.model.surgery import with_flat_priors
from mle_vs_bayes.numerics.log_density import LOGIT_SATURATED, Array, LogDensity, pinned
from mle_vs_bayes.numerics.optimise.ascent import OptimizeResult, feasible_near, maximise
from mle_vs_bayes.numerics.optimise.collapse import outward_direction, retreat, step_back
from mle_vs_bayes.numerics.optimise.extrapolation import extrapolated
from mle_vs_bayes.numerics.optimise.quadratic import quadratic_approximation

# Each extra start is the pick of several candidates, which cost only one evaluation each.
MOST_EXTRA_STARTS, CANDIDATES_PER_START = 12, 16
# Extra starts are rationed so that they cost about this many multiplications a Newton step.
START_BUDGET = 2e7
# Enough Newton steps to show whether a start leads somewhere new.
SHORT_ASCENT_STEPS = 30


class MultiStart:
    """Searches a likelihood from `start`, from `pm.find_MAP`'s answer, and from seeded points."""

    def __init__(self, likelihood: Likelihood, start: Values) -> None:
        self.likelihood, self.start = likelihood, start

    def search(self, seed: int, *, also: Array | None = None) -> Optima:
        """Climb in every state of the discrete parameters; `also` is one more start to try."""
        likelihood = self.likelihood
        states = likelihood.space.states
        assert states is not None
        rng = np.random.default_rng(seed)
        found: list[LocalMaximum] = []
        anchors = []
        for state in states:
            logp = likelihood.logp(state)
            anchor = feasible_near(logp, likelihood.space.unconstrain_inside(self.start), rng)
            if anchor is not None:
                anchors.append(anchor)
                starts = [anchor] if also is None else [anchor, also]
                found += [self._climb(logp, state, x, anchor) for x in starts]
        if not found:
            raise impossible(likelihood.factors, self.start)
        leader = highest(found)
        for other in unsettled_states(found):
            logp = likelihood.logp(other.state)
            if other is not leader and np.isfinite(logp.value(leader.x)):
                found.append(self._climb(logp, other.state, leader.x, anchors[0]))
        logp = likelihood.logp(leader.state)
        for x in self._more_starts(logp, leader, anchors[0], rng):
            # A short climb shows whether a start is worth the long one.
            reached, settled = likelihood.short_ascent(logp, x, SHORT_ASCENT_STEPS)
            if _joins_extrapolated(leader, reached):
                continue
            to_beat = max(m.peak.value for m in found if m.peak.converged or m is leader)
            if settled or (
                logp.value(reached) > to_beat and not _continues_a_collapse(found, reached)
            ):
                found.append(self._climb(logp, leader.state, reached, anchors[0]))
        return ranked_optima(self._without_copies(found), anchors[0])

    def climb_again(self, optima: Optima) -> Optima:
        """Follow each peak to its new place, after the likelihood has been made more accurate."""
        peaks, anchor = (
            (optima.best, *optima.equivalent_maxima, *optima.local_maxima),
            optima.anchor,
        )
        found = [self._climb(self.likelihood.logp(m.state), m.state, m.x, anchor) for m in peaks]
        return ranked_optima(found, anchor)

    def _without_copies(self, found: list[LocalMaximum]) -> list[LocalMaximum]:
        """Leave out a peak beyond the priors' support that only relabels one within it."""
        inside = [self.likelihood.space.in_prior_support(m.peak.x).all() for m in found]
        logps = [m.peak.value for m in compress(found, inside) if m.peak.converged]
        return [
            m
            for m, within in zip(found, inside, strict=True)
            if within or not any(abs(m.peak.value - logp) < SAME_LOGP for logp in logps)
        ]

    def _more_starts(
        self, logp: LogDensity, leader: LocalMaximum, anchor: Array, rng: np.random.Generator
    ) -> Iterator[Array]:
        likelihood, size = self.likelihood, anchor.size
        if size == 0:
            return
        if (own := likelihood.other_starts(leader.x)) is not None:
            yield from own
            return
        if likelihood.suits_find_map and not leader.unbounded:
            found = self.find_map(leader.x if likelihood.self_starting else anchor, leader.state)
            gain = -np.inf if found is None else logp.value(found) - leader.peak.value
            if found is not None and (gain > SAME_LOGP or not likelihood.concave):
                # It can leap to where all is rounding. A climb finds its own way further out.
                furthest = np.maximum(np.abs(leader.x), LOGIT_SATURATED)
                yield np.where(logp.is_transformed, np.clip(found, -furthest, furthest), found)
        if likelihood.concave and leader.peak.converged and self._looks_concave(logp, leader):
            return
        if not (leader.peak.converged and leader.quadratic.regular):
            # A search that runs off to infinity may be heading for a peak at the opposite sign.
            flips = ~logp.is_transformed & likelihood.space.in_prior_support(-anchor)
            yield np.where(flips, -anchor, anchor)
        cost = size**2 * max(likelihood.factors.observations, 1000)
        count = int(np.clip(START_BUDGET / cost, 2, MOST_EXTRA_STARTS))
        pool = self._candidates(count * CANDIDATES_PER_START, anchor, leader.x, rng)
        # Only a climb leaves the priors' support, so that no far-off alias is sought out.
        pool = np.where(likelihood.space.in_prior_support(pool), pool, anchor)
        merits = np.array([likelihood.merit(logp, x) for x in pool])
        ranked = [i for i in np.argsort(-merits) if np.isfinite(merits[i])]
        # The most promising candidates, and a spread of the rest, which may lead somewhere new.
        half = count // 2
        for index in [*ranked[:half], *rng.permutation(ranked[half:])[: count - half]]:
            yield pool[index]

    def _looks_concave(self, logp: LogDensity, leader: LocalMaximum) -> bool:
        """Is the density above its chords, along a few lines on the parameters' own scales?"""
        space, rng = self.likelihood.space, np.random.default_rng(0)
        if self.likelihood.reduced:
            return True  # That form has been checked against the model's own density.
        widths = np.minimum(leader.quadratic.curvature.scales, logp.max_step / 8)
        for reach in (3, 10, 30):
            ends = leader.x + np.outer([reach / 3, reach], widths * rng.normal(size=widths.size))
            one, other = (space.constrain(x, leader.state) for x in ends)
            middle = space.unconstrain({name: (one[name] + other[name]) / 2 for name in one})
            chord = np.mean([logp.value(x) for x in ends])
            if -np.inf < logp.value(middle) < chord - 1e-3:
                return False
        return True

    def _candidates(
        self, count: int, anchor: Array, peak: Array, rng: np.random.Generator
    ) -> Array:
        """Mix the start and the first peak with prior draws, rescalings and observed values."""
        space = self.likelihood.space
        draws, _ = self.likelihood.prior.draws(count, int(rng.integers(2**31)), attempts=count)
        prior = np.array([space.unconstrain(draw) for draw in draws] or [anchor])
        shape = (count, anchor.size)
        logs = space.is_transformed
        base = np.where(rng.random((count, 1)) < 0.5, anchor, np.where(logs, anchor, peak))
        spread = rng.normal(size=shape) * rng.choice([0.3, 1.0, 2.5], (count, 1))
        flipped = np.where(rng.random(shape) < 0.15, -1, 1)
        rescaled = np.where(logs | (base == 0), base + spread, flipped * base * np.exp(spread))
        observed = [y.ravel() for y in self.likelihood.factors.observed_values.values()]
        values = rng.choice(np.concatenate([anchor, *observed]), shape)
        sources = [
            prior[rng.integers(len(prior), size=count)],
            rescaled,
            np.where(logs, peak, values),
        ]
        proposal = np.choose(rng.choice(3, (count, 1), p=[0.45, 0.4, 0.15]), sources)
        changed = rng.random(shape) < rng.choice([0.4, 1.0], (count, 1))
        changed[np.arange(count), rng.integers(anchor.size, size=count)] = True
        return np.where(changed & np.isfinite(proposal), proposal, np.where(logs, base, peak))

    def _climb(self, logp: LogDensity, state: Array, start: Array, anchor: Array) -> LocalMaximum:
        solution = self.likelihood.solve(logp, start)
        start, limits = solution.x, solution.limits
        if solution.final:
            logp = pinned(logp, start, limits != 0) if limits.any() else logp
            return LocalMaximum(logp, OptimizeResult(start, logp.value(start), True), state, limits)
        peak = maximise(logp, start)
        fold = self.likelihood.fold  # A group SD of 0 causes no rounding.
        among = True if fold is None else fold.power == 0
        if not peak.collapsed and (found := extrapolated(logp, peak.x, among)):
            smooth, far = found
            top = maximise(smooth, far)
            computable = np.where(far == peak.x, top.x, peak.x)
            return LocalMaximum(smooth, top, state, limits, computable=computable)
        if not peak.collapsed:
            x = peak.x if self.likelihood.concave else _wrapped(logp, peak.x, anchor)
            return LocalMaximum(logp, replace(peak, x=x), state, limits)
        indices = list(peak.collapsed)
        limits[indices] = np.inf * peak.x[indices]
        outward = outward_direction(peak.x, indices)
        x = retreat(logp, peak.x, outward)
        earlier = step_back(logp, x, outward, 2.0)
        behind = quadratic_approximation(pinned(logp, earlier, limits != 0), earlier)
        logp = pinned(logp, x, limits != 0)
        peak = replace(maximise(logp, x), collapsed=peak.collapsed)
        return LocalMaximum(logp, peak, state, limits, behind)

    def find_map(self, x: Array, state: Array) -> Array | None:
        """Run `pm.find_MAP` on the flat model. Its word is not taken: it gives a start."""
        space = self.likelihood.space
        factors = space.factors
        flat = with_flat_priors(
            factors.model, factors.roles, factors.start | space.constrain(x, state)
        )
        # Each step costs a pass over the data, and Newton's method finishes in far fewer.
        steps = int(np.clip(1e6 / factors.observations, 1, 200))
        # So few steps do not repay simplifying the graph, unless it loops.
        mode = NUMPY if has_loops(factors.log_likelihood) else without_randomness(ONCE)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                fit = pm.find_MAP(
                    model=flat,
                    vars=[flat[name] for name in space.continuous],
                    jitter=False,
                    return_inferencedata=False,
                    progressbar=False,
                    compile_kwargs={"mode": mode},
                    maxiter=steps,
                    maxls=min(20, 2 * steps),
                )
            except Exception:  # It evaluates the user's graph itself, and any Op may refuse.
                return None
        found = space.unconstrain({name: fit[name] for name in space.continuous})
        return found if np.isfinite(found).all() else None


def _wrapped(logp: LogDensity, x: Array, anchor: Array) -> Array:
    """Bring each angle to within half a turn of the start."""
    turns = np.round((x - anchor) / (2 * np.pi))
    angles = [turn != 0 and logp.is_angle(x, index) for index, turn in enumerate(turns)]
    return np.where(angles, x - 2 * np.pi * turns, x)


def _joins_extrapolated(leader: LocalMaximum, x: Array) -> bool:
    """Is `x` on the way to a peak that lies where rounding would stop the climb anyway?"""
    if leader.computable is None:
        return False
    top, logp = leader.peak.x, leader.logp
    heading = logp.saturated(x) & logp.saturated(top) & (x * top > 0)
    return abs(logp.value(np.where(heading, top, x)) - leader.peak.value) < 1e-3


def _continues_a_collapse(found: list[LocalMaximum], x: Array) -> bool:
    """Is `x` further along a collapse that has already been found?"""
    return any(np.all((m.limits * (x - m.peak.x))[m.limits != 0] > 0) for m in found if m.unbounded)
