"""Read a profile: is there an ordinary maximum, and where does the interval end?"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.optimise.quadratic import is_parabolic
from mle_vs_bayes.numerics.profile.targets import Coordinate
from mle_vs_bayes.numerics.profile.tracing import FEW_COORDINATES, Point, Profile, Side

# Traces run on to a relative likelihood of 0.002, so that figures show the tails.
DRAWN_ROOT_DEVIANCE = 3.5


@dataclass(frozen=True)
class ProfileDiagnosis:
    """What a profile shows, on the target's scale.

    The maximum is a `peak`, lies at the `limit` of the range, sits on the `edge` of what the data
    allow, is a `plateau`, or is `unknown`. `higher` is a point found above the supposed peak.
    An ordinary peak has the `crossings`, which are the points at its interval's ends.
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
    """Diagnose a profile, trace it to `root_deviance`, and find where it crosses the cutoff."""
    if profile.quadratic.regular and cutoff is None:
        return ProfileDiagnosis("peak", profile.top.at, profile.standard_error)
    costly = profile.quadratic.x.size > FEW_COORDINATES or profile.logp.is_costly
    if costly and not profile.quadratic.regular:
        diagnosis = _as_if_regular(profile, cutoff or 1.0, root_deviance)
        if diagnosis is not None:
            return diagnosis
    root_deviance = max(root_deviance, np.sqrt(cutoff or 1.0) + 1e-3)
    left, right = (
        profile.trace(sign, root_deviance=root_deviance, step_size=step_size) for sign in (-1, 1)
    )
    higher = next((side.points[-1].x for side in (left, right) if side.ending == "higher"), None)
    lower, upper = (_end(profile, side, cutoff) if cutoff else np.nan for side in (left, right))
    crossings = tuple(end.x for end in (lower, upper) if isinstance(end, Point))
    ends = at_end(lower), at_end(upper)
    points = (*reversed(left.points[1:]), *right.points)
    points = tuple(point for point in points if point.deviance > -profile.flat)
    if profile.quadratic.regular:
        se = profile.standard_error
        return ProfileDiagnosis("peak", profile.top.at, se, ends, points, higher, crossings)

    level = [side for side in (left, right) if _is_level(profile, side)]
    falling = [side for side in (left, right) if not _is_level(profile, side)]
    if any(side.ending in ("failed", "higher") for side in level):
        return ProfileDiagnosis("unknown", ends=ends, higher=higher)
    if not falling or (not level and _flat_topped(profile, falling)):
        return ProfileDiagnosis("plateau", ends=ends, points=points, higher=higher)
    if not level:
        se = _confirmed_error(profile, left, right)
        return ProfileDiagnosis("peak", profile.top.at, se, ends, points, higher, crossings)
    if _arrives_early(profile, falling[0], level[0].limit):
        return ProfileDiagnosis("plateau", ends=ends, points=points, higher=higher)
    shape: Literal["edge", "limit"] = "edge" if level[0].ending == "cliff" else "limit"
    return ProfileDiagnosis(shape, level[0].limit, np.nan, ends, points, higher)


def _as_if_regular(
    profile: Profile, cutoff: float, root_deviance: float
) -> ProfileDiagnosis | None:
    """Trace a target that is clear of the irregular directions cheaply, then verify each end."""
    quadratic = profile.quadratic
    hasty = replace(profile, quadratic=replace(quadratic, factor=quadratic.firm, regular=True))
    error, normal = hasty.standard_error, profile.target.evaluate(quadratic.x)[1]
    tangent = quadratic.firm @ (quadratic.firm.T @ normal) / error
    # A direction that has no curvature may leave the height alone and still move the target.
    flat = quadratic.curvature.axes[:, quadratic.curvature.values < 1e-12]
    if np.linalg.norm(normal @ flat) > 1e-4 * np.linalg.norm(normal * quadratic.curvature.scales):
        return None
    if not error > 0 or not is_parabolic(profile.logp, quadratic.x, tangent, quadratic.noise):
        return None
    sides = [
        hasty.trace(sign, root_deviance=max(root_deviance, np.sqrt(cutoff) + 1e-3), step_size=1.2)
        for sign in (-1, 1)
    ]
    ends = []
    for side in sides:
        point = hasty.crossing(side, cutoff)
        verified = point and profile.highest(point.x)
        if not verified or abs(verified.deviance - cutoff) > profile.flat:
            return None
        ends.append(verified)
    points = (*reversed(sides[0].points[1:]), *sides[1].points)
    at, crossings = (ends[0].at, ends[1].at), (ends[0].x, ends[1].x)
    return ProfileDiagnosis("peak", profile.top.at, error, at, points, crossings=crossings)


def _is_level(profile: Profile, side: Side) -> bool:
    if side.ending != "open":
        return side.deepest <= profile.flat
    # An open side was traced as far as rounding allows, so its last points are the least exact.
    # A climb can only fall short, so a lone dip between points at full height is one that did.
    level = np.array([point.deviance <= 10 * profile.flat for point in side.points])
    return bool(level[-1] and np.all(level[:-1] | level[1:]))


def at_end(end: Point | float) -> float:
    return end.at if isinstance(end, Point) else end


def _end(profile: Profile, side: Side, cutoff: float) -> Point | float:
    """Return an interval's end: a crossing, the limit of the range, or NaN if the search failed."""
    if side.ending in ("higher", "failed"):
        # What was traced down to the deepest point still stands.
        deepest = int(np.argmax([point.deviance for point in side.points]))
        side = replace(side, points=side.points[: deepest + 1])
    if side.points[-1].deviance < cutoff:
        return side.limit
    return profile.crossing(side, cutoff) or np.nan


def _no_drop(profile: Profile, side: Side, at: float) -> bool:
    if (at - profile.top.at) * (side.points[-1].at - profile.top.at) <= 0:
        return True
    point = profile.between(side, at)
    return point is not None and point.deviance < 1e-9 + 4 * profile.quadratic.noise


def _flat_topped(profile: Profile, sides: list[Side]) -> bool:
    """Is the profile still at its full height part of the way to where it has clearly dropped?"""
    share, top = max(0.05, 5 * np.sqrt(profile.quadratic.noise)), profile.top.at
    shoulders = [profile.crossing(side, min(1.0, side.deepest / 2), roughly=True) for side in sides]
    widths = [0.0 if shoulder is None else shoulder.at - top for shoulder in shoulders]
    # Beside a sheer drop, the sliver that the climb stopped short by is no plateau.
    return share < 1 and any(
        abs(width) > 1e-3 * np.ptp(widths) and _no_drop(profile, side, top + share * width)
        for side, width in zip(sides, widths, strict=True)
    )


def _arrives_early(profile: Profile, side: Side, limit: float) -> bool:
    """Tell a plateau from an asymptote, which never quite reaches its full height.

    A parabola that has come up to a fortieth of its depth tops out within a fifth of the distance
    that took; an exponential or a power is still measurably short at half that distance.
    """
    root_deviance = min(2.0, side.deepest / 2)
    low, high = (profile.crossing(side, root_deviance / k, roughly=True) for k in (1, 40))
    if low is None or high is None:
        return False
    onward = (high.at - low.at) / 2
    room = 0.75 * (limit - high.at)
    return _no_drop(profile, side, high.at + min(onward, room, key=abs))


def _confirmed_error(profile: Profile, left: Side, right: Side) -> float:
    """Return the standard error if the profile bends as the Hessian says; it cannot at a kink."""
    error = profile.standard_error
    # Next to 0, the log of an SD has a huge error, and is a parabola over a small part of it.
    target = profile.target
    in_logs = isinstance(target, Coordinate) and profile.logp.is_transformed[target.index]
    short = np.clip(0.02 / error, 1e-3, 0.02) if in_logs else 0.02
    reach = max(short, 10 * np.sqrt(profile.quadratic.noise))
    depths = [
        point.root_deviance
        for sign, side in ((-1, left), (1, right))
        if (point := profile.between(side, profile.top.at + sign * reach * error)) is not None
    ]
    # One side may be flatter, where an SD that is only just 0 begins to rise.
    return error if depths and np.isclose(max(depths), reach, rtol=0.1, atol=0) else np.nan
