"""Trace a profile likelihood outward from its maximum, and find where it crosses a cutoff.

This is predictor-corrector continuation, with steps sized to add equal amounts of root deviance, as
in Bates and Watts (1988, chapter 6). `predictor` proposes a step, `nuisance` corrects it back onto
the profile, and `asymptotes` recognises a profile that will never reach the cutoff.

Steps are taken in the log density's own coordinates and the target is read off afterwards, so the
trace never asks for a value outside the target's range and does not depend on its scale.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.optimize import brentq

from mle_vs_bayes.numerics.log_density import EPS, Array
from mle_vs_bayes.numerics.profile import asymptotes, predictor
from mle_vs_bayes.numerics.profile.nuisance import (
    NEGLIGIBLE_DEVIANCE,
    ZERO_DEVIANCE,
    Point,
    ProfileDeviance,
)

# Budgets for one side, or one crossing. Along a kink, each step can take thousands of evaluations.
MAX_STEPS = 150
MAX_FAILURES = 8
MAX_EVALUATIONS = 10_000
# Rounding that spoils more steps than this, each shorter than the last, will spoil them all.
MAX_ROUNDED_STEPS = 2
# A rejected step is divided by this.
BACKTRACK = 4
# A step that adds this many times the root deviance intended is rejected, as too coarse to draw.
MAX_OVERSHOOT = 2.5
# Bounds on the factor that rescales a step, since the root deviance is only roughly linear.
SHRINK_BOUNDS, GROWTH_BOUNDS = (0.01, 0.5), (0.5, 20)
# A step is lost in rounding once this share of it changes no coordinate.
RESOLVED_SHARE = 1e-3
# The support's boundary is located to this relative error, which is nearly every digit.
BOUNDARY_TOLERANCE = 1e-13
# A change in deviance is believed if it is this many times the rounding error.
SIGNAL_TO_ROUNDING = 1000
# The change that a failed correction is taken to have made, in asking whether rounding caused it.
NOMINAL_CHANGE = 0.01
# A crossing is found to this error in root deviance, or to this share of the step that holds it.
CROSSING_TOLERANCE, CROSSING_XTOL = 1e-7, 1e-10
# One that only describes the profile's shape needs the root deviance to one part in this many.
ROUGH_CROSSING_PARTS, ROUGH_CROSSING_XTOL = 50, 1e-5
# Stands for an infinite root deviance, which Brent's method cannot interpolate.
MAX_ROOT_DEVIANCE = 1e3


@dataclass(frozen=True)
class Side:
    """The profile from the maximum outward, and why the trace stopped.

    Attributes
    ----------
    ending
        ``"reached"``: the deviance got as large as was asked for.
        ``"open"``: it stays below that all the way to `limit`.
        ``"boundary"``: the support ends at `limit`, beyond which the density is zero.
        ``"higher"``: the last point is above the supposed maximum.
        ``"failed"``: none of these could be shown.
    """

    points: tuple[Point, ...]
    ending: Literal["reached", "open", "boundary", "higher", "failed"]
    limit: float = np.nan

    @property
    def max_deviance(self) -> float:
        return max(point.deviance for point in self.points)


@dataclass(frozen=True)
class Profile(ProfileDeviance):
    """A profile deviance that can be traced."""

    def trace(self, sign: int, *, root_deviance: float, step_size: float) -> Side:
        """Trace towards `sign` as far as `root_deviance`, about `step_size` of it a step."""
        profile, exhausted = self._with_budget()
        return profile.trace_until(exhausted, sign, root_deviance, step_size)

    def trace_until(
        self, exhausted: Callable[[], bool], sign: int, root_deviance: float, step_size: float
    ) -> Side:
        """As `trace`, but give up once `exhausted` says so."""
        points = [self.top]
        step, scale = predictor.initial_step(self, self.quadratic.x, sign, step_size)
        at_boundary, rounded_steps, failures = False, 0, 0
        for _ in range(MAX_STEPS):
            if exhausted():
                at_boundary = False  # Any boundary has not been located.
                break

            # Predict.
            last = points[-1]
            if asymptotes.separates_for_ever(self, last, sign):
                return Side(tuple(points), "open", sign * np.inf)
            if sign * self.target.evaluate(last.x)[1] @ step < 0:
                step = predictor.initial_step(self, last.x, sign, step_size)[0]
            step = self.limited_step(step, points)
            if self._has_vanished(step, last, scale, at_boundary):
                break
            if sign * (self.target.evaluate(last.x + step)[0] - last.at) < 0:
                # The target has turned back, as a ratio does at its pole. That is no failure.
                at_boundary, step = False, step / BACKTRACK
                continue

            # Correct, and then reject the step, stop, or accept it.
            trial = self._correct(last, step, at_boundary)
            if self._is_lost_in_rounding(last, step, trial):
                rounded_steps, step = rounded_steps + 1, step / BACKTRACK
                if rounded_steps > MAX_ROUNDED_STEPS and asymptotes.has_levelled(
                    self, points, count=min(2, len(points))
                ):
                    return Side(tuple(points), "open", asymptotes.probable_limit(self, last, sign))
            elif trial is None or np.isinf(trial.deviance):
                # Only the model can rule a point out: an overflow says nothing about it.
                at_boundary = trial is not None and not self.logp.overflows(trial.x)
                failures += not at_boundary
                if failures > MAX_FAILURES:
                    break
                step = step / BACKTRACK
            elif trial.deviance < -self.tolerance - self.own_deviance:
                return Side((*points, trial), "higher")
            elif (rise := trial.root_deviance - last.root_deviance) > MAX_OVERSHOOT * step_size:
                step = step * np.clip(step_size / rise, *SHRINK_BOUNDS)
            else:
                points.append(trial)
                if trial.root_deviance >= root_deviance:
                    return Side(tuple(points), "reached")
                if (limit := self.open_limit(points, sign, scale)) is not None:
                    return Side(tuple(points), "open", limit)
                growth = np.clip(step_size / max(rise, 1e-9), *GROWTH_BOUNDS)
                growth = min(growth, 1) if at_boundary else growth
                step = predictor.secant_step(self, last, trial, step) * growth
        return self._stopped_early(points, sign, scale, at_boundary, failures)

    def crossing(self, side: Side, deviance: float, *, roughly: bool = False) -> Point | None:
        """Find a side's outermost point at this deviance, by Brent's method. None if that fails."""
        tolerance = np.sqrt(deviance) / ROUGH_CROSSING_PARTS if roughly else CROSSING_TOLERANCE
        tolerance += self.quadratic.noise
        inside = max(i for i, point in enumerate(side.points) if point.deviance < deviance)
        if inside + 1 == len(side.points):
            return None
        # Points by their share of the way along the step that brackets the crossing.
        found = {0.0: side.points[inside], 1.0: side.points[inside + 1]}
        profile, exhausted = self._with_budget()

        def excess(share: float) -> float:
            if share not in found:
                # The points found so far give the nuisance parameters an ever nearer start.
                below = max(known for known in found if known < share)
                above = min(known for known in found if known > share)
                first, last = found[below].x, found[above].x
                x = first + (share - below) / (above - below) * (last - first)
                point = None if exhausted() else profile.maximise_nuisance(x)
                if point is None:
                    raise ValueError
                found[share] = point
            residual = min(found[share].root_deviance, MAX_ROOT_DEVIANCE) - np.sqrt(deviance)
            return 0.0 if abs(residual) < tolerance else residual

        xtol = ROUGH_CROSSING_XTOL if roughly else CROSSING_XTOL
        try:
            return found[brentq(excess, 0.0, 1.0, xtol=xtol)]
        except (ValueError, RuntimeError):
            return None

    def point_at(self, side: Side, at: float) -> Point | None:
        """Return the profile at a value of the target that the side has passed."""
        for inner, outer in zip(side.points, side.points[1:], strict=False):
            if (inner.at - at) * (outer.at - at) <= 0:
                line = outer.x - inner.x
                share = brentq(
                    lambda s, x, line: self.target.evaluate(x + s * line)[0] - at,
                    0.0,
                    1.0,
                    args=(inner.x, line),
                )
                return self.maximise_nuisance(inner.x + share * line)
        return None

    def limited_step(self, step: Array, points: list[Point]) -> Array:
        """Shorten a predicted step. Folded coordinates add a limit of their own."""
        return predictor.limited_step(self, step, points)

    def open_limit(self, points: list[Point], sign: int, scale: float) -> float | None:
        """Return the target's limit once the side is known to be open. Folding adds a case."""
        return asymptotes.open_limit(self, points, sign, scale)

    @property
    def budget(self) -> int:
        """The most evaluations for one side, or one crossing."""
        return MAX_EVALUATIONS

    def _with_budget(self) -> tuple["Profile", Callable[[], bool]]:
        """Return a copy that counts its evaluations, and a test of whether they have run out."""
        calls = 0

        def evaluate(x: Array) -> tuple[float, Array]:
            nonlocal calls
            calls += 1
            return self.logp.evaluate(x)

        counted = replace(self.logp, evaluate=evaluate)
        return replace(self, logp=counted), lambda: calls > self.budget

    def _correct(self, last: Point, step: Array, at_boundary: bool) -> Point | None:
        """Take a step and maximise back onto the profile, or return None if that fails."""
        x = last.x + step
        may_be_ridge = not self.quadratic.regular and last.deviance < ZERO_DEVIANCE
        if may_be_ridge and (point := self.on_ridge(x)):
            return point
        trial = self.maximise_with_restart(x, at_boundary=at_boundary)
        leaves_zero = trial and last.deviance < self.tolerance < trial.deviance
        if leaves_zero and self.logp.value(x) == -np.inf and self.logp.overflows(x):
            # The deviance rose only because the nuisance parameters had to avoid an overflow.
            return Point(x, np.nan, np.inf)
        return trial

    def _has_vanished(self, step: Array, last: Point, scale: float, at_boundary: bool) -> bool:
        """Is the step below floating point's resolution, or has it located the boundary?"""
        if np.all(last.x + RESOLVED_SHARE * step == last.x):
            return True
        moved = abs(self.target.evaluate(last.x + step)[0] - last.at)
        return at_boundary and moved < BOUNDARY_TOLERANCE * max(scale, abs(last.at))

    def _is_lost_in_rounding(self, last: Point, step: Array, trial: Point | None) -> bool:
        """Could rounding error, as in log-gammas of 1e12, account for this step's outcome?"""
        trial = trial or Point(last.x + step, np.nan, last.deviance + NOMINAL_CHANGE)
        change = abs(trial.deviance - last.deviance)
        if self.in_trust_region(trial.x) or change <= NEGLIGIBLE_DEVIANCE:
            return False
        noise = self.logp.noise(trial.x)
        if change < asymptotes.LEVEL_TOLERANCES * self.tolerance:
            # Far along a narrow ridge coefficients cancel, which a few samples of noise can miss.
            scales = self.quadratic.curvature.scales
            noise = max(noise, EPS * np.max(abs(trial.x - self.top.x) / scales))
        return noise > max(self.tolerance / 10, change / SIGNAL_TO_ROUNDING)

    def _stopped_early(
        self, points: list[Point], sign: int, scale: float, at_boundary: bool, failures: int
    ) -> Side:
        """Classify a side whose steps vanished, kept failing, or ran out."""
        last = points[-1]
        # At a deviance of 0 and away from any boundary, it is rounding that makes steps fail.
        rounded = failures > MAX_FAILURES and not at_boundary and last.deviance < self.tolerance
        far = asymptotes.is_far_out(self, points, sign, scale) or (rounded and len(points) > 2)
        if far and asymptotes.has_levelled(self, points, min(asymptotes.LEVEL_POINTS, len(points))):
            return Side(tuple(points), "open", asymptotes.probable_limit(self, last, sign))
        if at_boundary:
            return Side(tuple(points), "boundary", last.at)
        return Side(tuple(points), "failed")
