"""The highest point at which one quantity has a given value, however far that is from the peak."""

from dataclasses import dataclass

import numpy as np

from mle_vs_bayes.numerics.log_density import Array, LogDensity
from mle_vs_bayes.numerics.optimise.ascent import feasible_near, maximise
from mle_vs_bayes.numerics.optimise.quadratic import QuadraticApproximation
from mle_vs_bayes.numerics.profile.targets import Coordinate, Target

MOST_TRIES = 100
# The step of a log or logit towards its bound, and how many must be taken before it can be there.
LOG_STEP, LEAST_LOG_STEPS = 4.0, 3
SETTLED = 1e-7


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
    """Carry `start` to the level, in shorter steps where a long one fails. None if it cannot be.

    An infinite `level` is the bound of a log or logit. The search gives up below `floor`.
    """
    at = first = target.evaluate(start)[0]
    last, goal, steps = Constrained(start, -np.inf), level, 0
    for _ in range(MOST_TRIES):
        goal = at + np.sign(level) * LOG_STEP if np.isinf(goal) else goal
        found = _climb(logp, peak, target, goal, last.x)
        if found is None:
            goal = (at + goal) / 2
            continue
        if found.value < floor:
            return None
        if goal == level:
            return found
        steps += 1
        close = steps >= LEAST_LOG_STEPS if np.isinf(level) else _near(goal, level, first)
        if close and abs(found.value - last.value) < SETTLED + 10 * peak.noise:
            return Constrained(found.x, found.value, limit=True)
        last, at, goal = found, goal, level
    return None


def _near(at: float, level: float, first: float) -> bool:
    return abs(at - level) < 1e-3 * abs(first - level)


def _climb(
    logp: LogDensity, peak: QuadraticApproximation, target: Target, level: float, x: Array
) -> Constrained | None:
    """Step onto the level, along the peak's ridge if that is better, and climb within it."""
    at, normal = target.evaluate(x)
    scales, moves = peak.curvature.scales, [np.zeros(x.size)]
    if peak.regular and (along := peak.factor @ (peak.factor.T @ normal)) @ normal > 0:
        step = along * (level - at) / (along @ normal)
        moves.append(step / max(1.0, np.max(np.abs(step) / logp.max_step)))
    points = [_onto(logp, target, level, x + move, scales) for move in moves]
    if not (points := [point for point in points if np.isfinite(point).all()]):
        return None
    point = max(points, key=logp.value)
    held = target.hold(logp, point, scales)
    part = feasible_near(held.logp, point[held.free], np.random.default_rng(0))
    if part is None:
        return None
    top = maximise(held.logp, part)
    return Constrained(held.lift(top.x), top.value) if top.converged else None


def _onto(logp: LogDensity, target: Target, level: float, x: Array, scales: Array) -> Array:
    if isinstance(target, Coordinate):
        return np.where(np.arange(x.size) == target.index, level, x)
    pivot = int(np.argmax(np.abs(target.evaluate(x)[1]) * np.minimum(scales, logp.max_step)))
    return target.solve(x.copy(), pivot, level, logp.max_step[pivot])
