"""Maximise subject to one equality constraint, however far that is from the unconstrained maximum.

This is continuation in the constraint's level: try the whole way, and bisect the step when that
fails. A level on the boundary of the target's range is approached until the maximum stops changing.
"""

from dataclasses import dataclass

import numpy as np

from mle_vs_bayes.numerics.log_density import NOISE_MARGIN, Array, LogDensity
from mle_vs_bayes.numerics.optimise.ascent import feasible_near, maximise
from mle_vs_bayes.numerics.optimise.quadratic import QuadraticApproximation
from mle_vs_bayes.numerics.profile.targets import Coordinate, Target, choose_pivot

# Enough to bisect a step down to rounding error, and nearly as many again.
MAX_TRIES = 100
# The step of a log or logit towards its bound, and how many must be taken before it can be there.
LOG_STEP, MIN_LOG_STEPS = 4.0, 3
# A finite level counts as approached within this share of the distance from the start.
NEAR_SHARE = 1e-3
# The maximum has converged to its limit once a step changes the log density by less than this.
LIMIT_TOLERANCE = 1e-7


@dataclass(frozen=True)
class Constrained:
    """A maximum on a level set. If the level is a `limit`, it could only be approached."""

    x: Array
    value: float
    limit: bool = False


def maximise_at(
    logp: LogDensity,
    peak: QuadraticApproximation,
    target: Target,
    level: float,
    start: Array,
    floor: float = -np.inf,
) -> Constrained | None:
    """Maximise `logp` with `target` equal to `level`, from `start`. None if that fails.

    `peak` is the unconstrained maximum. An infinite `level` is the bound of a log or logit. The
    search gives up once the log density is below `floor`.
    """
    at = first = target.evaluate(start)[0]
    last, goal, steps = Constrained(start, -np.inf), level, 0
    for _ in range(MAX_TRIES):
        goal = at + np.sign(level) * LOG_STEP if np.isinf(goal) else goal
        found = _maximise_on_level(logp, peak, target, goal, last.x)
        if found is None:
            goal = (at + goal) / 2
            continue
        if found.value < floor:
            return None
        if goal == level:
            return found
        steps += 1
        close = steps >= MIN_LOG_STEPS if np.isinf(level) else _is_near(goal, level, first)
        if close and abs(found.value - last.value) < LIMIT_TOLERANCE + NOISE_MARGIN * peak.noise:
            return Constrained(found.x, found.value, limit=True)
        last, at, goal = found, goal, level
    return None


def _is_near(at: float, level: float, first: float) -> bool:
    return abs(at - level) < NEAR_SHARE * abs(first - level)


def _maximise_on_level(
    logp: LogDensity, peak: QuadraticApproximation, target: Target, level: float, x: Array
) -> Constrained | None:
    """Move onto the level set, along the profile's tangent if that is better, and maximise."""
    at, normal = target.evaluate(x)
    scales, moves = peak.curvature.scales, [np.zeros(x.size)]
    if peak.regular and (tangent := peak.factor @ (peak.factor.T @ normal)) @ normal > 0:
        step = tangent * (level - at) / (tangent @ normal)
        moves.append(step / max(1.0, np.max(np.abs(step) / logp.max_step)))
    points = [_onto_level(logp, target, level, x + move, scales) for move in moves]
    if not (points := [point for point in points if np.isfinite(point).all()]):
        return None
    point = max(points, key=logp.value)
    level_set = target.hold(logp, point, scales)
    nuisance = feasible_near(level_set.logp, point[level_set.free], np.random.default_rng(0))
    if nuisance is None:
        return None
    result = maximise(level_set.logp, nuisance)
    return Constrained(level_set.lift(result.x), result.value) if result.converged else None


def _onto_level(logp: LogDensity, target: Target, level: float, x: Array, scales: Array) -> Array:
    """Move one coordinate of `x` so that the target equals `level`. It is NaN if none does."""
    if isinstance(target, Coordinate):
        return np.where(np.arange(x.size) == target.index, level, x)
    pivot = choose_pivot(target.evaluate(x)[1], scales, logp.max_step)
    return target.solve(x.copy(), pivot, level, logp.max_step[pivot])
