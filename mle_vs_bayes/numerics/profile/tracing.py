"""Trace a profile likelihood: the highest point at each value of one quantity.

Steps are taken in the surface's own coordinates and the quantity is read off afterwards, so the
trace never asks for a value outside the quantity's range and does not depend on its scale.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.optimize import brentq

from mle_vs_bayes.numerics.log_density import LOGIT_FAR, NULL, Array, LogDensity, restricted
from mle_vs_bayes.numerics.optimise.ascent import feasible_near, maximise
from mle_vs_bayes.numerics.optimise.newton import SETTLED_SLOPE, newton, quasi_newton
from mle_vs_bayes.numerics.optimise.quadratic import QuadraticApproximation
from mle_vs_bayes.numerics.profile.targets import Coordinate, Target

# A deviance below this is no drop at all: it is 0.003 standard errors on a parabola.
FLAT = 1e-5
# In whitened coordinates, a slope that leaves a tenth of that to gain.
ROUGH_SLOPE = 1e-3
MOST_STEPS = 150
MOST_FAILURES = 8
# For one side or one crossing. Along a kink, each step can take thousands.
MOST_EVALUATIONS = 10_000
# A slide that needs more than this started too far out, and a shorter step is cheaper.
MOST_NEWTON_STEPS = 60
# Up to this many coordinates, every point of an irregular profile gets the utmost care.
FEW_COORDINATES = 12
# A profile that is still level this many natural widths out has no end.
FAR_WITH_UNITS = 1e6
FAR_IN_LOGS = 30.0


@dataclass(frozen=True)
class Point:
    """A point on the profile: where it is, the quantity's value, and twice the drop to it."""

    x: Array
    at: float
    deviance: float

    @property
    def root_deviance(self) -> float:
        """The drop in standard errors, which is linear in `at` on a parabola."""
        return float(np.sqrt(max(self.deviance, 0)))


@dataclass(frozen=True)
class Side:
    """The profile from the peak outward, and why the trace stopped.

    It `falls` below the depth asked for, stays `open` all the way to `limit`, meets a `cliff` at
    `limit` beyond which the data are impossible, finds a `higher` point, or has `failed`.
    """

    points: tuple[Point, ...]
    ending: Literal["falls", "open", "cliff", "higher", "failed"]
    limit: float = np.nan

    @property
    def deepest(self) -> float:
        return max(point.deviance for point in self.points)


@dataclass(frozen=True)
class Profile:
    """The profile of `target` around `quadratic`. `anchor` is an ordinary point, such as the start.

    Around a lesser peak, `headroom` is the deviance by which the highest one stands above it.
    """

    logp: LogDensity
    quadratic: QuadraticApproximation
    target: Target
    anchor: Array
    anchor_scales: Array
    headroom: float = 0.0

    @cached_property
    def top(self) -> Point:
        return Point(self.quadratic.x, self.target.evaluate(self.quadratic.x)[0], 0.0)

    @property
    def flat(self) -> float:
        return FLAT + 20 * self.quadratic.noise

    @cached_property
    def standard_error(self) -> float:
        normal = self.target.evaluate(self.quadratic.x)[1]
        return float(np.linalg.norm(self.quadratic.factor.T @ normal))

    def maximise_nuisance(self, x: Array, *, enough: float = -np.inf) -> Point | None:
        """Climb from `x` with the target held, until done or the deviance is down to `enough`.

        The deviance is infinite if `x` is impossible, and None is returned if the climb fails.
        """
        at, normal = self.target.evaluate(x)
        if not np.isfinite(at) or not np.isfinite(self.logp.value(x)):
            return Point(x, at, np.inf)
        level = self.target.hold(self.logp, x, self.quadratic.curvature.scales)
        factor = self.quadratic.factor
        across = factor.T @ normal
        if across.any():
            across = across / np.linalg.norm(across)
            factor = factor - np.outer(factor @ across, across)
        # On the way down from a regular peak, a point need only be as exact as `enough` is small.
        settled = ROUGH_SLOPE if enough > 0 and self.quadratic.regular else SETTLED_SLOPE
        part, value, converged = quasi_newton(
            level.logp, x[level.free], factor[level.free], settled
        )
        if not (converged and self._near(level.lift(part))):
            peak = maximise(
                level.logp,
                part,
                enough=self.quadratic.value - enough / 2,
                steps=MOST_NEWTON_STEPS,
                precision=FLAT / 1000,
            )
            if peak.artefact:
                return None
            part, value, converged = peak.x, peak.value, peak.converged
        deviance = 2 * (self.quadratic.value - value)
        return Point(level.lift(part), at, deviance) if converged or deviance < self.flat else None

    def trace(self, sign: int, *, root_deviance: float, step_size: float) -> Side:
        """Follow the profile to one side, about `step_size` standard errors a step."""
        profile, exhausted = self._rationed()
        return profile.trace_until(exhausted, sign, root_deviance, step_size)

    def _rationed(self) -> tuple["Profile", Callable[[], bool]]:
        """Return a copy that counts its evaluations, and a test of whether it has had its share."""
        calls = 0

        def evaluate(x: Array) -> tuple[float, Array]:
            nonlocal calls
            calls += 1
            return self.logp.evaluate(x)

        counted = replace(self.logp, evaluate=evaluate)
        return replace(self, logp=counted), lambda: calls > MOST_EVALUATIONS

    def trace_until(
        self, exhausted: Callable[[], bool], sign: int, root_deviance: float, step_size: float
    ) -> Side:
        points = [self.top]
        step, width = self._step_from(self.quadratic.x, sign, step_size)
        blocked, drowned, failures = False, 0, 0
        for _ in range(MOST_STEPS):
            if exhausted():
                blocked = False  # Any cliff has not been reached.
                break
            last = points[-1]
            if sign * self.target.evaluate(last.x)[1] @ step < 0:
                step = self._step_from(last.x, sign, step_size)[0]
            step = self.shortened(step, points)
            if np.all(last.x + 1e-3 * step == last.x) or self._tiny(step, last, width, blocked):
                break
            if sign * (self.target.evaluate(last.x + step)[0] - last.at) < 0:
                # The target has turned back, as a ratio does at its pole. No climb has failed.
                blocked, step = False, step / 4
                continue
            trial = self._advance(last, step, blocked)
            reached = Point(last.x + step, np.nan, last.deviance + 0.01) if trial is None else trial
            if self._drowned(reached.x, abs(reached.deviance - last.deviance)):
                drowned, step = drowned + 1, step / 4
                if drowned > 2 and self._levelled(points, count=1 if len(points) == 1 else 2):
                    return Side(tuple(points), "open", self._heading(points, sign))
            elif trial is None or np.isinf(trial.deviance):
                # Only the model can rule a point out: an overflow says nothing about it.
                blocked = trial is not None and not self.logp.overflows(trial.x)
                failures += not blocked
                if failures > MOST_FAILURES:
                    break
                step = step / 4
            elif trial.deviance < -self.flat - self.headroom:
                return Side((*points, trial), "higher")
            elif trial.root_deviance - last.root_deviance > 2.5 * step_size:
                step = step * np.clip(
                    step_size / (trial.root_deviance - last.root_deviance), 0.01, 0.5
                )
            else:
                points.append(trial)
                if trial.root_deviance >= root_deviance:
                    return Side(tuple(points), "falls")
                limit = self.open_limit(points, sign, width)
                if limit is not None:
                    return Side(tuple(points), "open", limit)
                growth = np.clip(
                    step_size / max(trial.root_deviance - last.root_deviance, 1e-9), 0.5, 20
                )
                step = self._onward(last, trial, step) * (min(growth, 1) if blocked else growth)
        # At full height and with no wall in the way, it is rounding that makes steps fail.
        lost = failures > MOST_FAILURES and not blocked and points[-1].deviance < self.flat
        far = self._far(points, sign, width) or (lost and len(points) > 2)
        if self._levelled(points, count=min(3, len(points))) and far:
            # Overflow or rounding stopped the trace, long after the profile had stopped moving.
            return Side(tuple(points), "open", self._heading(points, sign))
        return (
            Side(tuple(points), "cliff", points[-1].at)
            if blocked
            else Side(tuple(points), "failed")
        )

    def crossing(self, side: Side, deviance: float, *, roughly: bool = False) -> Point | None:
        """Return the outermost point of a side at the given deviance, or None if that fails."""
        tolerance = (np.sqrt(deviance) / 50 if roughly else 1e-7) + self.quadratic.noise
        inside = max(i for i, point in enumerate(side.points) if point.deviance < deviance)
        if inside + 1 == len(side.points):
            return None
        found = {0.0: side.points[inside], 1.0: side.points[inside + 1]}
        profile, exhausted = self._rationed()

        def excess(share: float) -> float:
            if share not in found:
                x = found[0.0].x + share * (found[1.0].x - found[0.0].x)
                point = None if exhausted() else profile.maximise_nuisance(x)
                if point is None:
                    raise ValueError
                found[share] = point
            miss = min(found[share].root_deviance, 1e3) - np.sqrt(deviance)
            return 0.0 if abs(miss) < tolerance else miss

        try:
            point = found[brentq(excess, 0.0, 1.0, xtol=1e-5 if roughly else 1e-10)]
        except (ValueError, RuntimeError):
            return None
        return point

    def between(self, side: Side, at: float) -> Point | None:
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

    def _step_from(self, x: Array, sign: int, step_size: float) -> tuple[Array, float]:
        """Return a step along which the target moves, and a natural width for the target."""
        quadratic = self.quadratic
        at, normal = self.target.evaluate(x)
        error = float(np.linalg.norm(quadratic.factor.T @ normal))
        if quadratic.regular and error > 0:
            return sign * step_size * quadratic.factor @ (
                quadratic.factor.T @ normal
            ) / error, error
        # On an asymptote the curvature has vanished, so the start gives the better scale.
        scales = np.minimum(quadratic.curvature.scales, np.maximum(self.anchor_scales, abs(x)))
        scales = np.minimum(scales, self.logp.max_step)
        if not normal.any():
            normal = self.target.evaluate(self.anchor)[1]
        pivot = np.argmax(np.abs(normal) * scales)
        step = sign * np.sign(normal) * scales * (np.arange(normal.size) == pivot) / 2
        others = [x + step] if isinstance(self.target, Coordinate) else [x + step, self.anchor]
        distances = [abs(self.target.evaluate(other)[0] - at) for other in others]
        return step, max(filter(np.isfinite, [abs(at), *distances]), default=1.0)

    def shortened(self, step: Array, points: list[Point]) -> Array:
        """Cut a step that could pass over what the profile has to show."""
        last = points[-1]
        # Once the profile is falling, a long step in a log could clear a whole valley.
        falling = len(points) > 1 and last.root_deviance - points[-2].root_deviance > 0.03
        longest = self.logp.max_step / (4 if falling else 1)
        if isinstance(self.target, Coordinate) and not self.logp.is_transformed[self.target.index]:
            index = self.target.index
            home = self.anchor[index] - last.at
            if self.is_angle:
                longest[index] = np.pi / 8
            elif home * step[index] > 0 and abs(home) > 100 * self.anchor_scales[index]:
                # From far out on an asymptote, come back by powers of ten.
                longest[index] = 0.9 * abs(home) if not self.quadratic.regular else np.inf
        return step / max(1.0, float(np.max(np.abs(step) / longest)))

    @cached_property
    def is_angle(self) -> bool:
        target = self.target
        return isinstance(target, Coordinate) and self.logp.is_angle(self.top.x, target.index)

    def _advance(self, last: Point, step: Array, blocked: bool) -> Point | None:
        """Take a step and climb back to the profile, or return None if that fails."""
        x = last.x + step
        if not self.quadratic.regular and last.deviance < FLAT and (level := self._along_ridge(x)):
            return level
        trial = self.highest(x, blocked=blocked)
        falls = trial and last.deviance < self.flat < trial.deviance
        if falls and self.logp.value(x) == -np.inf and self.logp.overflows(x):
            return Point(x, np.nan, np.inf)  # The others moved only to keep clear of the overflow.
        return trial

    def highest(self, x: Array, *, blocked: bool = False) -> Point | None:
        """As `maximise_nuisance`, with a second climb from elsewhere if that is in doubt."""
        trial = self.maximise_nuisance(x, enough=FLAT / 10)
        deviance = np.inf if trial is None else trial.deviance
        doubtful = np.isinf(deviance) or (not self.quadratic.regular and x.size <= FEW_COORDINATES)
        if doubtful and deviance > self.flat and isinstance(self.target, Coordinate) and x.size > 1:
            # The other coordinates may be stranded on a plateau or beyond an edge.
            return self._afresh(x, deviance, blocked) or trial
        return trial

    def _afresh(self, x: Array, to_beat: float, blocked: bool) -> Point | None:
        """Climb from other values of the nuisance parameters, for a deviance below `to_beat`."""
        level = self.target.hold(self.logp, x, self.quadratic.curvature.scales)
        part = self.anchor[level.free]
        if np.isfinite(to_beat):
            if self.logp.is_costly:  # Only what may be stranded is moved.
                adrift = (self._adrift | self.logp.saturated(x))[level.free]
                if not adrift.any():
                    return None
                part = np.where(adrift, part, x[level.free])
            part = newton(level.logp, part, steps=MOST_NEWTON_STEPS)[0]
            if 2 * (self.quadratic.value - level.logp.value(part)) >= to_beat - self.flat:
                return None
        elif not blocked and level.logp.value(part) == -np.inf:
            near = feasible_near(level.logp, x[level.free], np.random.default_rng(0))
            part = part if near is None else near
        again = self.maximise_nuisance(level.lift(part), enough=FLAT / 10)
        return again if again is not None and again.deviance < to_beat - self.flat else None

    @cached_property
    def _adrift(self) -> Array:
        """Mark the coordinates that move along a direction in which the peak is level."""
        curvature = self.quadratic.curvature
        widths = np.abs(curvature.axes) / np.sqrt(np.maximum(np.abs(curvature.values), NULL))
        return widths.max(axis=1) > 10 * np.abs(self.top.x - self.anchor)

    def _along_ridge(self, x: Array) -> Point | None:
        """Try to regain the full height with every scale held, which straightens most ridges."""
        at, normal = self.target.evaluate(x)
        free = ~self.logp.is_transformed & (normal == 0)
        held, lift = restricted(self.logp, x, free)
        part, _ = newton(held, x[free], enough=self.quadratic.value - FLAT / 20, steps=4)
        deviance = 2 * (self.quadratic.value - held.value(part))
        return Point(lift(part), at, deviance) if abs(deviance) <= FLAT / 10 else None

    def _onward(self, last: Point, trial: Point, step: Array) -> Array:
        """Continue along the secant, unless the others jumped and it points somewhere worse."""
        secant = trial.x - last.x
        if self._near(trial.x):
            return secant
        unrelated = self.target.evaluate(trial.x)[1] == 0
        spent = self.logp.saturated(trial.x) & unrelated & (secant * trial.x > 0)
        # A location that has come to rest on a kink must not be carried over it.
        resting = ~self.logp.is_transformed & unrelated
        options = (np.where(spent, 0, secant), np.where(resting, 0, secant), secant, step)
        heights = [self.logp.value(trial.x + option) for option in options]
        return options[int(np.argmax(np.array(heights) >= max(heights) - self.flat))]

    def _tiny(self, step: Array, last: Point, width: float, blocked: bool) -> bool:
        moved = abs(self.target.evaluate(last.x + step)[0] - last.at)
        return blocked and moved < 1e-13 * max(width, abs(last.at))

    def _levelled(self, points: list[Point], count: int = 3) -> bool:
        recent = [point.deviance for point in points[-count:]]
        rises = np.diff(recent)
        steepening = len(rises) > 1 and rises[-1] > max(rises[0], FLAT / 10)
        return bool(len(recent) == count and np.ptp(recent) < 100 * self.flat and not steepening)

    def _drowned(self, x: Array, change: float) -> bool:
        """Is rounding so large here, as in log-gammas of 1e12, that this change means nothing?"""
        if self._near(x) or change <= FLAT / 10:
            return False
        return self.logp.noise(x) > max(self.flat / 10, change / 1000)

    def _near(self, x: Array) -> bool:
        """Can the curvature at the peak still be trusted here?"""
        return self.quadratic.regular and bool(np.all(np.abs(x - self.top.x) < self._reach))

    @cached_property
    def _reach(self) -> Array:
        """Eight standard errors, but no further than a log can move and keep the others' scale."""
        errors = np.linalg.norm(self.quadratic.factor, axis=1)
        return np.minimum(8 * errors, self.logp.max_step / 5)

    def _far(self, points: list[Point], sign: int, width: float) -> bool:
        last = points[-1]
        saturated = self.logp.is_transformed & (np.abs(last.x) > LOGIT_FAR)
        if isinstance(self.target, Coordinate) and saturated[self.target.index]:
            return sign * last.at > 0
        return abs(last.at - points[0].at) > 100 * width

    def _heading(self, points: list[Point], sign: int) -> float:
        """Guess the limit of a trace that had to stop: finite only if the target had settled."""
        if isinstance(self.target, Coordinate):
            return sign * np.inf
        start, last = self.target.evaluate(self.anchor)[0], points[-1]
        logs = np.minimum(self.logp.max_step, np.abs(last.x))
        still_moving = np.abs(self.target.evaluate(last.x)[1]) @ logs
        return last.at if still_moving < 1e-4 * abs(last.at - start) else sign * np.inf

    def open_limit(self, points: list[Point], sign: int, width: float) -> float | None:
        """Return where the target is heading, once it has levelled off or made half a turn."""
        at = points[-1].at
        if self.is_angle:
            opposite = self.top.at + sign * np.pi
            return opposite if sign * (at - opposite) >= 0 else None
        if not self._levelled(points):
            return None
        if isinstance(self.target, Coordinate):
            index = self.target.index
            if self.logp.is_transformed[index]:
                furthest = max(sign * points[0].at, sign * self.anchor[index], 0)
                return sign * np.inf if sign * at > furthest + FAR_IN_LOGS else None
        elif len(points) > 4:
            # A derived quantity may settle at a finite value while the coordinates run on.
            moves = np.abs(np.diff([point.at for point in points[-4:]]))
            span = max(abs(at - points[0].at), abs(self.target.evaluate(self.anchor)[0] - at))
            if np.all(np.diff(moves) <= 0) and moves[-1] <= 1e-10 * span:
                return at
        return sign * np.inf if abs(at - points[0].at) > FAR_WITH_UNITS * width else None
