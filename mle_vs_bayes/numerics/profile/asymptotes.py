"""Recognise a profile that has levelled off for good, and find the limit that its target tends to.

Throughout, `points` run outward from the maximum towards `sign`, and `scale` is the target's, from
`predictor.initial_step`.
"""

import numpy as np

from mle_vs_bayes.numerics.log_density import LOGIT_FAR
from mle_vs_bayes.numerics.profile.nuisance import NEGLIGIBLE_DEVIANCE, Point, ProfileDeviance
from mle_vs_bayes.numerics.profile.targets import Coordinate

# A profile is level if three points, the fewest that show a bend, lie within this many tolerances.
LEVEL_POINTS, LEVEL_TOLERANCES = 3, 100
# If it is still level this many scales out, or this far out in a log, it is level for good.
FAR_IN_SCALES, FAR_IN_LOGS = 1e6, 30.0
# Where floating point stops the trace sooner, this many scales have to do.
FAR_ENOUGH_IN_SCALES = 100
# A derived target has converged when its moves shrink to this share of the distance it has come,
CONVERGED_SHARE = 1e-10
# or, where the trace was stopped sooner, when its gradient leaves it this share to move.
NEARLY_CONVERGED_SHARE = 1e-4
# A fit that predicts every row perfectly is tried with its coefficients this many times as large.
MAGNIFIED = 1000.0


def has_levelled(profile: ProfileDeviance, points: list[Point], count: int = LEVEL_POINTS) -> bool:
    """Do the last `count` points have nearly the same deviance, with no sign of steepening?"""
    recent = [point.deviance for point in points[-count:]]
    rises = np.diff(recent)
    steepening = len(rises) > 1 and rises[-1] > max(rises[0], NEGLIGIBLE_DEVIANCE)
    level = len(recent) == count and np.ptp(recent) < LEVEL_TOLERANCES * profile.tolerance
    return bool(level and not steepening)


def open_limit(
    profile: ProfileDeviance, points: list[Point], sign: int, scale: float
) -> float | None:
    """Return the target's limit if the profile is level for good, and None if the trace must go on.

    An angle's limit is half a turn from the maximum.
    """
    target, at = profile.target, points[-1].at
    if profile.is_angle:
        opposite = profile.top.at + sign * np.pi
        return opposite if sign * (at - opposite) >= 0 else None
    if not has_levelled(profile, points):
        return None
    if isinstance(target, Coordinate):
        if profile.logp.is_transformed[target.index]:
            furthest = max(sign * points[0].at, sign * profile.anchor[target.index], 0)
            return sign * np.inf if sign * at > furthest + FAR_IN_LOGS else None
    elif len(points) > 4:
        # A derived quantity may converge to a finite value while the coordinates diverge.
        moves = np.abs(np.diff([point.at for point in points[-4:]]))
        span = max(abs(at - points[0].at), abs(target.evaluate(profile.anchor)[0] - at))
        if np.all(np.diff(moves) <= 0) and moves[-1] <= CONVERGED_SHARE * span:
            return at
    return sign * np.inf if abs(at - points[0].at) > FAR_IN_SCALES * scale else None


def is_far_out(profile: ProfileDeviance, points: list[Point], sign: int, scale: float) -> bool:
    """Did a trace that was stopped early get far enough for a level profile to count as open?"""
    target, last = profile.target, points[-1]
    saturated = profile.logp.is_transformed & (np.abs(last.x) > LOGIT_FAR)
    if isinstance(target, Coordinate) and saturated[target.index]:
        return sign * last.at > 0
    return abs(last.at - points[0].at) > FAR_ENOUGH_IN_SCALES * scale


def probable_limit(profile: ProfileDeviance, last: Point, sign: int) -> float:
    """Return the limit of a trace that was stopped early: finite only if the target converged."""
    target = profile.target
    if isinstance(target, Coordinate):
        return sign * np.inf
    travelled = abs(last.at - target.evaluate(profile.anchor)[0])
    further_step = np.minimum(profile.logp.max_step, np.abs(last.x))
    remaining = np.abs(target.evaluate(last.x)[1]) @ further_step
    return last.at if remaining < NEARLY_CONVERGED_SHARE * travelled else sign * np.inf


def separates_for_ever(profile: ProfileDeviance, point: Point, sign: int) -> bool:
    """Does a perfect prediction stay one when it is magnified, taking the target towards `sign`?

    Under complete separation that shows at once what a trace is slow to, on so level a surface.
    """
    if abs(profile.quadratic.value) + point.deviance > profile.tolerance or sign * point.at <= 0:
        return False
    far = np.where(profile.logp.is_transformed, point.x + np.log(MAGNIFIED), MAGNIFIED * point.x)
    in_proportion = np.isclose(profile.target.evaluate(far)[0], MAGNIFIED * point.at, atol=0)
    return bool(in_proportion and abs(profile.logp.value(far)) < profile.tolerance)
