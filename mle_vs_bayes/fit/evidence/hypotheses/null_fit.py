"""The maximum of the likelihood with one row held at its null."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from mle_vs_bayes.fit.evidence.hypotheses.nulls import Null
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.likelihood.working import AT_LIMIT
from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.fit.mle.poles import poles
from mle_vs_bayes.numerics.log_density import Array, restricted
from mle_vs_bayes.numerics.optimise.newton import newton
from mle_vs_bayes.numerics.optimise.quadratic import QuadraticApproximation
from mle_vs_bayes.numerics.profile.constrained import LIMIT_TOLERANCE, Constrained, maximise_at
from mle_vs_bayes.numerics.profile.targets import Coordinate, Target

# Per squared unit of a log, or per squared standard error, a curvature below this is none.
FLAT = 1e-3
# Enough random points, over several orders of magnitude, to find one on each side of a null.
PROBES = 400


@dataclass(frozen=True)
class NullFit:
    likelihood: Likelihood
    mle: MLEFit
    null: Null

    @property
    def peak(self) -> QuadraticApproximation:
        assert self.mle.quadratic is not None
        return self.mle.quadratic

    @cached_property
    def target(self) -> Target:
        return self.likelihood.target(self.null.position, self.mle.state)

    @cached_property
    def ordinary(self) -> Array:
        """The maximum, with the model's own start for any log or logit that has run far off."""
        space = self.likelihood.space
        start = space.unconstrain_inside(self.likelihood.factors.start)
        at_limit = space.is_transformed & (self.peak.curvature.scales > AT_LIMIT)
        return np.where(at_limit, start, self.peak.x)

    def maximum(self) -> Constrained | None:
        """Return the best of several searches, or None if all fail though the null is possible."""
        likelihood, null = self.likelihood, self.null
        states, starts = likelihood.space.states, list(self._starts())
        assert states is not None
        found = [
            maximise_at(
                likelihood.logp(state),
                self.peak,
                likelihood.target(null.position, state),
                self._level,
                start,
            )
            for state in states
            for start in starts
        ]
        if best := max(filter(None, found), key=lambda one: one.value, default=None):
            return best
        self._refuse_if_impossible()
        return None

    @cached_property
    def _level(self) -> float:
        """The null on the target's own scale, which for a parameter is its coordinate's."""
        space, quantity = self.likelihood.space, self.null.quantity
        if not isinstance(self.target, Coordinate):
            return self.null.value
        point = space.constrain(self.ordinary, self.mle.state)
        moved = np.array(point[quantity.variable], dtype=float)
        moved.flat[quantity.index] = self.null.value
        return float(space.unconstrain({**point, quantity.variable: moved})[self.target.index])

    def _starts(self) -> Iterator[Array]:
        """The peaks and, unless there can be only one maximum, two ordinary points."""
        likelihood, space = self.likelihood, self.likelihood.space
        yield self.peak.x
        yield from (space.unconstrain_inside(point) for point in self.mle.points[1:])
        if not self.mle.regular:
            yield np.where(self.ordinary == self.peak.x, self.peak.x, likelihood.moderate)
        if not isinstance(self.target, Coordinate):
            found = poles(likelihood, self.null.position, self.peak, self.mle.state)
            yield from (pole.x for pole in found)
        simple = likelihood.concave and self.mle.regular and isinstance(self.target, Coordinate)
        if not (simple or likelihood.costly):
            yield space.unconstrain_inside(likelihood.factors.start)

    def _refuse_if_impossible(self) -> None:
        """Raise `InputError` unless some possible fits lie on each side of the null."""
        likelihood, null, rng = self.likelihood, self.null, np.random.default_rng(0)
        logp, x = likelihood.logp(self.mle.state), self.ordinary
        reach = np.where(logp.is_transformed, 1.0, np.abs(x) + self.peak.curvature.scales)
        steps = np.geomspace(0.1, 30, PROBES)[:, None] * rng.normal(size=(PROBES, x.size))
        points = x + reach * steps
        values = [likelihood.quantity_values(p, self.mle.state)[null.position] for p in points]
        sides = np.sign(np.subtract(values, null.value))
        if all(any(np.isfinite(logp.value(p)) for p in points[sides == s]) for s in (-1, 1)):
            return
        name = null.quantity.name
        if isinstance(self.target, Coordinate):
            raise null.refusal(f"the data are impossible if {name} has that value.")
        raise null.refusal(
            f"{name} takes that value in no fit that the data allow."
            + (" For a ratio, no effect is 1." if null.value == 0 else "")
        )


def vanishing(fit: NullFit, found: Constrained) -> list[str]:
    """Name the variables that matter at the maximum, and not at all under the null.

    The likelihood ratio is then no chi-square (Davies, 1977), as for the place of a change of 0.
    """
    likelihood, space, peak = fit.likelihood, fit.likelihood.space, fit.peak
    if likelihood.concave:
        return []
    logp = likelihood.logp(fit.mle.state)
    steps = np.where(space.is_transformed, 1.0, np.minimum(peak.curvature.scales, 1e100))

    def along(axis: Array, x: Array) -> list[float]:
        places = x, fit.ordinary + steps / 2, fit.ordinary - steps / 2
        return [logp.value(np.where(axis, place, x)) for place in places]

    def over_states(x: Array) -> list[float]:
        return [likelihood.logp(state).value(x) for state in (() if states is None else states)]

    def drops_out(log_likelihoods: Callable[[Array], list[float]]) -> bool:
        under_null, at_mle = (np.ptp(log_likelihoods(x)) for x in (found.x, peak.x))
        return bool(under_null < 100 * LIMIT_TOLERANCE and at_mle > FLAT)

    axes, states = np.eye(space.size, dtype=bool), space.states
    names = [
        name
        for name, part in space.slices.items()
        if any(drops_out(partial(along, axis)) for axis in axes[part])
    ]
    return names + (space.discrete if space.discrete and drops_out(over_states) else [])


def lost_parameters(fit: NullFit, found: Constrained) -> int:
    """Count the parameters that a null at a bound removes: an SD of 0 takes its correlations."""
    likelihood, target, null = fit.likelihood, fit.target, fit.null
    space, logp = likelihood.space, likelihood.logp(fit.mle.state)
    logs, axes = space.is_transformed, np.eye(space.size, dtype=bool)
    scales = np.where(logs, 1.0, fit.peak.curvature.scales)
    usual = fit.ordinary + scales / 2

    def distance(x: Array) -> float:
        return abs(likelihood.quantity_values(x, fit.mle.state)[null.position] - null.value)

    held = np.array([distance(np.where(a, usual, found.x)) > 1e-3 * distance(usual) for a in axes])
    if isinstance(target, Coordinate):
        held = axes[target.index]
    start = np.where(logs & ~held, fit.ordinary, found.x)
    at_start = logp.value(start)
    held |= logs & [abs(logp.value(start + axis) - at_start) < FLAT / 100 for axis in axes]
    rest, lift = restricted(logp, start, ~held)
    x = lift(newton(rest, start[~held])[0])
    # Another SD that runs to 0 is flat too, but it is still a parameter.
    spreads = logs.copy()
    for name in set(null.quantity.inputs) & set(space.slices):
        spreads[space.slices[name]] = True
    spreads &= ~held & ~(logs & (np.abs(x - start) > AT_LIMIT))
    directions = axes[spreads] * scales
    products = np.reshape([logp.neg_hvp(x, direction) for direction in directions], (-1, x.size))
    curvatures = np.linalg.eigvalsh(directions @ products.T)
    return int(held.sum() + np.sum(np.abs(curvatures) < FLAT))
