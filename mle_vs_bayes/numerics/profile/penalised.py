"""Profile a derived quantity by a quadratic penalty, where holding it exactly would be singular.

Any maximum of logp - ((target - aim) / width)**2 / 2 lies on the target's profile, at about `aim`.
A correlation that is derived from others cannot be held at 1, where its gradient vanishes, but it
can be aimed past 1.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from mle_vs_bayes.numerics.differences import by_differences
from mle_vs_bayes.numerics.log_density import Array, LogDensity
from mle_vs_bayes.numerics.profile.diagnosis import BRACKET_MARGIN, ProfileDiagnosis, end_value
from mle_vs_bayes.numerics.profile.nuisance import Point, ProfileDeviance
from mle_vs_bayes.numerics.profile.tracing import Side

# The penalty's width, as a share of a step. A stiffer one is harder to maximise.
WIDTH = 0.25
# Steps grow at most fourfold, so a profile that is level after this many is level for good.
MAX_STEPS = 24
# A target that follows less than this share of a step has stalled. A step this many times shorter
# has a stiffer penalty, and a stall under this share of the first is the end of the target's range.
STALLED, STIFFER, SHORTEST = 1e-4, 20, 5e-3
# The error of a crossing, as a share of its step.
CROSSING_XTOL = 1e-6


@dataclass(frozen=True)
class PenalisedProfile:
    """`ascend` maximises a density from a start, given the gradient and width of its penalty."""

    profile: ProfileDeviance
    ascend: Callable[[LogDensity, Array, Array, float], Array | None]

    def diagnose(
        self, cutoff: float | None, root_deviance: float, step_size: float
    ) -> ProfileDiagnosis:
        """As `diagnosis.diagnose`."""
        profile, top = self.profile, self.profile.top
        root_deviance = max(root_deviance, np.sqrt(cutoff or 1.0) + BRACKET_MARGIN)
        traces = [self._trace(sign, root_deviance, step_size) for sign in (-1, 1)]
        left, right = sides = [side for side, _ in traces]
        ends = [self._end(*trace, cutoff) if cutoff else np.nan for trace in traces]
        found = ProfileDiagnosis(
            "peak",
            top.at,
            profile.standard_error,
            (end_value(ends[0]), end_value(ends[1])),
            (*reversed(left.points[1:]), *right.points),
            next((side.points[-1].x for side in sides if side.ending == "higher"), None),
            tuple(end.x for end in ends if isinstance(end, Point)),
        )
        level = [s for s in sides if s.ending == "open" and s.max_deviance < 10 * profile.tolerance]
        if len(level) == 2:
            return ProfileDiagnosis("plateau", ends=found.ends, points=found.points)
        return (
            ProfileDiagnosis("limit", level[0].limit, np.nan, found.ends, found.points)
            if level
            else found
        )

    def _trace(self, sign: int, root_deviance: float, step_size: float) -> tuple[Side, list[float]]:
        """Also return the step that led to each point."""
        profile, points, steps = self.profile, [self.profile.top], [0.0]
        span = abs(profile.target.evaluate(profile.anchor)[0] - profile.top.at)
        span = min(span, abs(profile.top.at) or span)  # A log-normal's mean may be vast there.
        error = profile.standard_error
        step = sign * step_size * (error if error > 1e-4 * span else span / 4 or 1.0)
        shortest = SHORTEST * abs(step)
        for _ in range(MAX_STEPS):
            last = points[-1]
            if (point := self._aimed(last, step, 1.0)) is None:
                return Side(tuple(points), "failed"), steps
            if (move := sign * (point.at - last.at)) < STALLED * abs(step):
                if abs(step) <= shortest:
                    return Side(tuple(points), "open", last.at), steps
                step = sign * max(abs(step) / STIFFER, shortest)
                continue
            points, steps = [*points, point], [*steps, step]
            if point.deviance < -profile.tolerance - profile.own_deviance:
                return Side(tuple(points), "higher"), steps
            if point.root_deviance >= root_deviance:
                return Side(tuple(points), "reached"), steps
            rise = max(point.root_deviance - last.root_deviance, 1e-9)
            step = sign * max(move * np.clip(step_size / rise, 0.5, 4), shortest)
        return Side(tuple(points), "open", sign * np.inf), steps

    def _end(self, side: Side, steps: list[float], cutoff: float) -> Point | float:
        if side.points[-1].deviance < cutoff:
            return side.limit
        inside = max(i for i, point in enumerate(side.points) if point.deviance < cutoff)
        inner, found = side.points[inside], {0.0: side.points[inside], 1.0: side.points[inside + 1]}

        def excess(share: float) -> float:
            if share not in found:
                start = found[min(found, key=lambda known: abs(known - share))].x
                point = self._aimed(Point(start, inner.at, 0.0), steps[inside + 1], share)
                if point is None:
                    raise ValueError
                found[share] = point
            return found[share].root_deviance - np.sqrt(cutoff)

        try:
            share = brentq(excess, 0.0, 1.0, xtol=CROSSING_XTOL)
        except ValueError:
            return np.nan
        # Where the profile bends faster than the penalty, the maximum jumps across the crossing.
        return found[share] if abs(excess(share)) < 1e-2 else np.nan

    def _aimed(self, start: Point, step: float, share: float) -> Point | None:
        logp, target = self.profile.logp, self.profile.target
        aim, width = start.at + share * step, WIDTH * abs(step)

        def evaluate(x: Array) -> tuple[float, Array]:
            (value, gradient), (at, normal) = logp.evaluate(x), target.evaluate(x)
            miss = (at - aim) / width
            return value - miss**2 / 2, gradient - miss * normal / width

        penalised = by_differences(evaluate, logp.max_step)
        if (x := self.ascend(penalised, start.x, target.evaluate(start.x)[1], width)) is None:
            return None
        return Point(x, target.evaluate(x)[0], 2 * (self.profile.quadratic.value - logp.value(x)))
