"""Classify a maximum by the shape of its profile, and find the likelihood-ratio interval.

A maximum with a positive definite Hessian is a peak. Any other is judged by which sides of its
profile stay at a deviance of 0: neither (a peak or a flat top), one (a limit of the range, or the
support's edge), or both (a plateau, on which the target is not identified).
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mle_vs_bayes.numerics.log_density import SMALL_EIGENVALUE, Array
from mle_vs_bayes.numerics.optimise.quadratic import is_parabolic
from mle_vs_bayes.numerics.profile.nuisance import FEW_COORDINATES, Point
from mle_vs_bayes.numerics.profile.targets import Coordinate
from mle_vs_bayes.numerics.profile.tracing import Profile, Side

# Traces run on to a relative likelihood of 0.002, so that figures show the tails.
DRAWN_ROOT_DEVIANCE = 3.5
# A trace goes this far past the cutoff's root, so that its last step brackets the crossing.
BRACKET_MARGIN = 1e-3
# The step, in standard errors, of a trace that is expected to be nearly a parabola.
COARSE_STEP_SIZE = 1.2
# Scaled eigenvalues below this make up the Hessian's null space, to within its rounding,
NULL_EIGENVALUE = 1e-12
# and a target moves along that if more than this share of its gradient lies there.
NULL_SPACE_SHARE = 1e-4
# An open side goes as far as rounding allows, so it is level to within this many tolerances.
OPEN_SIDE_TOLERANCES = 10
# On a true plateau the deviance is 0 to within the optimiser's error and a few rounding errors.
PLATEAU_DEVIANCE, PLATEAU_ROUNDINGS = 1e-9, 4
# A flat top is probed at this share of the way to a deviance of 1, where a parabola is at 0.0025.
FLAT_TOP_SHARE = 0.05
# A side with less than this share of the whole width is only the optimiser's gap from a sheer drop.
SLIVER_SHARE = 1e-3
# A plateau's approach is measured between this deviance and that over this ratio,
APPROACH_DEVIANCE, APPROACH_RATIO = 2.0, 40
# and is probed no further than this share of the way to the limit, where any profile reaches 0.
APPROACH_SHARE = 0.75
# The Hessian is checked this many standard errors out, where skewness does not yet show,
PROBE_DISTANCE, MIN_PROBE_DISTANCE = 0.02, 1e-3
# and the root deviance there must match to this relative error.
PROBE_RTOL = 0.1


@dataclass(frozen=True)
class ProfileDiagnosis:
    """What a profile shows, on the target's scale.

    Attributes
    ----------
    shape
        The maximum is an interior ``"peak"``, lies at the ``"limit"`` of the range, sits on the
        ``"edge"`` of a support that depends on the data, is a ``"plateau"``, or is ``"unknown"``.
    at, se, ends
        The estimate, its Wald standard error, and the likelihood-ratio interval. NaN if unknown.
    points
        The traced profile, from left to right.
    higher
        A point found above the supposed maximum.
    crossings
        For a peak, the points at which the profile crosses the cutoff.
    """

    shape: Literal["peak", "limit", "edge", "plateau", "unknown"]
    at: float = np.nan
    se: float = np.nan
    ends: tuple[float, float] = (np.nan, np.nan)
    points: tuple[Point, ...] = ()
    higher: Array | None = None
    crossings: tuple[Array, ...] = ()


def diagnose(
    profile: Profile, cutoff: float | None, *, root_deviance: float, step_size: float
) -> ProfileDiagnosis:
    """Trace a profile to `root_deviance`, classify it, and find where its deviance is `cutoff`.

    With no cutoff there is no interval, and a regular maximum is not traced at all.
    """
    if profile.quadratic.regular and cutoff is None:
        return ProfileDiagnosis("peak", profile.top.at, profile.standard_error)
    costly = profile.quadratic.x.size > FEW_COORDINATES or profile.logp.is_costly
    if costly and not profile.quadratic.regular:
        diagnosis = _as_if_regular(profile, cutoff or 1.0, root_deviance)
        if diagnosis is not None:
            return diagnosis
    root_deviance = max(root_deviance, np.sqrt(cutoff or 1.0) + BRACKET_MARGIN)
    left, right = (
        profile.trace(sign, root_deviance=root_deviance, step_size=step_size) for sign in (-1, 1)
    )
    higher = next((side.points[-1].x for side in (left, right) if side.ending == "higher"), None)
    lower, upper = (
        interval_end(profile, side, cutoff) if cutoff else np.nan for side in (left, right)
    )
    crossings = tuple(end.x for end in (lower, upper) if isinstance(end, Point))
    ends = end_value(lower), end_value(upper)
    points = (*reversed(left.points[1:]), *right.points)
    points = tuple(point for point in points if point.deviance > -profile.tolerance)
    if profile.quadratic.regular:
        se = profile.standard_error
        return ProfileDiagnosis("peak", profile.top.at, se, ends, points, higher, crossings)

    # An irregular maximum is classified by which sides stay at a deviance of 0.
    level = [side for side in (left, right) if _is_level(profile, side)]
    rising = [side for side in (left, right) if not _is_level(profile, side)]
    if any(side.ending in ("failed", "higher") for side in level):
        return ProfileDiagnosis("unknown", ends=ends, higher=higher)
    if not rising or (not level and _has_flat_top(profile, rising)):
        return ProfileDiagnosis("plateau", ends=ends, points=points, higher=higher)
    if not level:
        se = _verified_standard_error(profile, left, right)
        return ProfileDiagnosis("peak", profile.top.at, se, ends, points, higher, crossings)
    if _levels_before_limit(profile, rising[0], level[0]):
        return ProfileDiagnosis("plateau", ends=ends, points=points, higher=higher)
    shape: Literal["edge", "limit"] = "edge" if level[0].ending == "boundary" else "limit"
    return ProfileDiagnosis(shape, level[0].limit, np.nan, ends, points, higher)


def without_ridges[P: Profile](profile: P) -> P | None:
    """Return the profile as if the Hessian's ridges were not there.

    None if the target moves along a ridge, or is not locally quadratic.
    """
    quadratic, curvature = profile.quadratic, profile.quadratic.curvature
    identified = replace(quadratic, factor=quadratic.identified_factor, regular=True)
    regularised = replace(profile, quadratic=identified)
    error, normal = regularised.standard_error, profile.target.evaluate(quadratic.x)[1]
    tangent = quadratic.identified_factor @ (quadratic.identified_factor.T @ normal) / error
    # A ridge that is only long, as beside a column of years, may hold most of the target's error.
    understated = profile.standard_error > (1 + NULL_SPACE_SHARE) * error
    weakest = SMALL_EIGENVALUE if understated else NULL_EIGENVALUE
    null_space = curvature.axes[:, curvature.values < weakest]
    gradient_size = np.linalg.norm(normal * curvature.scales)
    if np.linalg.norm(normal @ null_space) > NULL_SPACE_SHARE * gradient_size:
        return None
    parabolic = error > 0 and is_parabolic(profile.logp, quadratic.x, tangent, quadratic.noise)
    return regularised if parabolic else None


def _as_if_regular(
    profile: Profile, cutoff: float, root_deviance: float
) -> ProfileDiagnosis | None:
    """Trace cheaply `without_ridges`, and then verify each end. None if either cannot be done."""
    if (regularised := without_ridges(profile)) is None:
        return None
    root_deviance = max(root_deviance, np.sqrt(cutoff) + BRACKET_MARGIN)
    sides = [
        regularised.trace(sign, root_deviance=root_deviance, step_size=COARSE_STEP_SIZE)
        for sign in (-1, 1)
    ]
    ends = []
    for side in sides:
        point = regularised.crossing(side, cutoff)
        verified = point and profile.maximise_with_restart(point.x)
        if not verified or abs(verified.deviance - cutoff) > profile.tolerance:
            return None
        ends.append(verified)
    points = (*reversed(sides[0].points[1:]), *sides[1].points)
    at, crossings = (ends[0].at, ends[1].at), (ends[0].x, ends[1].x)
    return ProfileDiagnosis(
        "peak", profile.top.at, regularised.standard_error, at, points, crossings=crossings
    )


def _is_level(profile: Profile, side: Side) -> bool:
    """Does the deviance stay at 0 along the whole side?"""
    if side.ending != "open":
        return side.max_deviance <= profile.tolerance
    tolerance = OPEN_SIDE_TOLERANCES * profile.tolerance
    level = np.array([point.deviance <= tolerance for point in side.points])
    # An optimiser can only overstate the deviance, so a lone rise between zeros is its error.
    return bool(level[-1] and np.all(level[:-1] | level[1:]))


def end_value(end: Point | float) -> float:
    """Return the target's value at an interval's end, which is a crossing or a limit."""
    return end.at if isinstance(end, Point) else end


def interval_end(profile: Profile, side: Side, cutoff: float) -> Point | float:
    """Return an interval's end: a crossing, the limit of the range, or NaN if the search failed."""
    if side.ending in ("higher", "failed"):
        # What was traced up to the largest deviance still stands.
        worst = int(np.argmax([point.deviance for point in side.points]))
        side = replace(side, points=side.points[: worst + 1])
    if side.points[-1].deviance < cutoff:
        return side.limit
    return profile.crossing(side, cutoff) or np.nan


def _has_zero_deviance(profile: Profile, side: Side, at: float) -> bool:
    """Is the deviance 0 at this value of the target, or is that not on this side at all?"""
    if (at - profile.top.at) * (side.points[-1].at - profile.top.at) <= 0:
        return True
    point = profile.point_at(side, at)
    tolerance = PLATEAU_DEVIANCE + PLATEAU_ROUNDINGS * profile.quadratic.noise
    return point is not None and point.deviance < tolerance


def _has_flat_top(profile: Profile, sides: list[Side]) -> bool:
    """Is the deviance still 0 part of the way to where it has clearly risen?"""
    # A parabola's deviance there, about share**2, must stand clear of the rounding error.
    share, top = max(FLAT_TOP_SHARE, 5 * np.sqrt(profile.quadratic.noise)), profile.top.at
    shoulders = [
        profile.crossing(side, min(1.0, side.max_deviance / 2), roughly=True) for side in sides
    ]
    widths = [0.0 if shoulder is None else shoulder.at - top for shoulder in shoulders]
    return share < 1 and any(
        abs(width) > SLIVER_SHARE * np.ptp(widths)
        and _has_zero_deviance(profile, side, top + share * width)
        for side, width in zip(sides, widths, strict=True)
    )


def _levels_before_limit(profile: Profile, side: Side, level: Side) -> bool:
    """Tell a plateau from an asymptote, whose deviance never quite reaches 0.

    A parabola that has fallen to a fortieth of its deviance reaches 0 within a fifth of the
    distance that took. An exponential or a power is still measurably above 0 at half that distance.
    """
    deviance = min(APPROACH_DEVIANCE, side.max_deviance / 2)
    outer, inner = (profile.crossing(side, deviance / k, roughly=True) for k in (1, APPROACH_RATIO))
    if outer is None or inner is None:
        return False
    onward = (inner.at - outer.at) / 2
    room = APPROACH_SHARE * (level.limit - inner.at)
    if not _has_zero_deviance(profile, side, inner.at + min(onward, room, key=abs)):
        return False
    # At a kink the trace may have lost the ridge, whose direction the level side still shows.
    top, far = profile.top, level.points[-1]
    if far.at == top.at or not isinstance(profile.target, Coordinate):
        return True
    back = top.x + (far.x - top.x) * (inner.at - onward - top.at) / (far.at - top.at)
    again = profile.maximise_nuisance(back)
    return not (again and PLATEAU_DEVIANCE < again.deviance < deviance / APPROACH_RATIO**2)


def _verified_standard_error(profile: Profile, left: Side, right: Side) -> float:
    """Return the standard error if the profile curves as the Hessian says, or NaN as at a kink."""
    error = profile.standard_error
    # Next to 0, the log of an SD has a huge error, and is a parabola over a small part of it.
    target = profile.target
    in_logs = isinstance(target, Coordinate) and profile.logp.is_transformed[target.index]
    distance = PROBE_DISTANCE
    if in_logs:
        distance = np.clip(PROBE_DISTANCE / error, MIN_PROBE_DISTANCE, PROBE_DISTANCE)
    # The deviance there, reach**2, must stand clear of the rounding error.
    distance = max(distance, 10 * np.sqrt(profile.quadratic.noise))
    roots = [
        point.root_deviance
        for sign, side in ((-1, left), (1, right))
        if (point := profile.point_at(side, profile.top.at + sign * distance * error)) is not None
    ]
    # One side may be flatter, where an SD that is only just 0 begins to rise.
    return error if roots and np.isclose(max(roots), distance, rtol=PROBE_RTOL, atol=0) else np.nan
