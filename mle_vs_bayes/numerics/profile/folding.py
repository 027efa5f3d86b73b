"""Turn a maximum at the end of a range into an ordinary peak, by folding the range there.

In a log or logit such a maximum lies at the end of an asymptote, and every climb to it is slow.
With a variance written as u**2, or a share as sin(u)**2, it is a parabola around u = 0.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.interpolate import PchipInterpolator

from mle_vs_bayes.numerics.differences import by_differences
from mle_vs_bayes.numerics.log_density import Array, LogDensity
from mle_vs_bayes.numerics.optimise.newton import newton, quasi_newton
from mle_vs_bayes.numerics.optimise.quadratic import QuadraticApproximation, quadratic_approximation
from mle_vs_bayes.numerics.profile.diagnosis import ProfileDiagnosis, at_end
from mle_vs_bayes.numerics.profile.targets import Coordinate, Derived, Target
from mle_vs_bayes.numerics.profile.tracing import FLAT, Point, Profile, Side

# Closer to a fold than this, a logit has no digits left, and the height is the same.
NEAREST = 1e-7
# Of the quarter turn from one end of a logit's range to the other.
LONGEST_TURN = 0.2


@dataclass(frozen=True)
class Fold:
    """The map x = origin + power * log|u|, with tan(u) for u in a `logit`, where power is not 0."""

    origin: Array
    power: Array
    logit: Array

    def unfold(self, u: Array) -> tuple[Array, Array]:
        """Return x, and its slope by u."""
        odds = np.where(self.logit, np.tan(u), u)
        size = np.clip(np.abs(odds), NEAREST, np.where(self.logit, 1 / NEAREST, np.inf))
        slope = self.power * np.sign(odds) * (1 / size + self.logit * size)
        folded = self.power != 0
        return np.where(folded, self.origin + self.power * np.log(size), u), np.where(
            folded, slope, 1
        )

    def fold(self, x: Array) -> Array:
        odds = np.exp((x - self.origin) / self.power)
        return np.where(self.power != 0, np.where(self.logit, np.arctan(odds), odds), x)

    def density(self, logp: LogDensity) -> LogDensity:
        def evaluate(u: Array) -> tuple[float, Array]:
            x, slope = self.unfold(u)
            value, gradient = logp.evaluate(x)
            return value, gradient * slope

        return by_differences(evaluate, np.where(self.power != 0, np.inf, logp.max_step))


@dataclass(frozen=True)
class FoldedPeak:
    """A maximum that is regular in the coordinates of `fold`. `anchor` is an ordinary point."""

    fold: Fold
    logp: LogDensity
    quadratic: QuadraticApproximation
    anchor: Array

    def diagnose(
        self, target: Target, cutoff: float | None, *, root_deviance: float, step_size: float
    ) -> ProfileDiagnosis | None:
        """As `diagnosis.diagnose`, or None if anything calls for its greater care."""
        power = self.fold.power[target.index] if isinstance(target, Coordinate) else 0
        if isinstance(target, Derived):
            folded = self.fold.density(target.function)
            # What moves with a folded coordinate has a limit of its own to be diagnosed.
            if np.any(folded.evaluate(self.anchor)[1] * self.fold.power):
                return None
            target = Derived(folded)
        peak = self.quadratic
        profile = _OffTheFolds(
            self.logp, peak, target, self.anchor, peak.curvature.scales, fold=self.fold
        )
        found = ProfileDiagnosis("peak", profile.top.at, profile.standard_error)
        if power:
            found = ProfileDiagnosis("limit", -power * np.inf)
        if cutoff is None:
            return found
        depth, ends, points = max(root_deviance, np.sqrt(cutoff) + 1e-3), [], [profile.top]
        for sign in (1,) if power else (-1, 1):
            side = profile.trace(sign, root_deviance=depth, step_size=step_size)
            if (end := profile.end(side, cutoff)) is None:
                return None
            ends.append(at_end(end))
            if isinstance(end, Point):
                found = replace(found, crossings=(*found.crossings, self.fold.unfold(end.x)[0]))
            points += side.points[1:]
        if power:
            ends = sorted([found.at, self._unfolded(target, ends[0])])
            points = [replace(p, at=self._unfolded(target, p.at)) for p in _filled(points)]
        points = [
            replace(p, x=self.fold.unfold(p.x)[0]) for p in sorted(points, key=lambda p: p.at)
        ]
        return replace(found, ends=(ends[0], ends[1]), points=tuple(points))

    def _unfolded(self, target: Target, at: float) -> float:
        if np.isinf(at):
            return float(at * target.evaluate(self.fold.power)[0])
        return target.evaluate(self.fold.unfold(np.full(self.anchor.size, at))[0])[0]


@dataclass(frozen=True)
class _OffTheFolds(Profile):
    """The slope across a fold is 0 even where that is a valley, so no climb starts on one."""

    fold: Fold = field(kw_only=True)

    def maximise_nuisance(self, x: Array, *, enough: float = -np.inf) -> Point | None:
        free = (self.fold.power != 0) & (self.target.evaluate(x)[1] == 0)
        clear = np.minimum(self.anchor_scales, 1) / 4
        return super().maximise_nuisance(
            np.where(free & (np.abs(x) < clear), clear, x), enough=enough
        )

    def shortened(self, step: Array, points: list[Point]) -> Array:
        """A logit's other end is a fold too, and is approached but never passed."""
        step = super().shortened(step, points)
        if not self._is_logit:
            return step
        room = np.pi / 2 - points[-1].at
        return step * min(1.0, min(LONGEST_TURN, 0.8 * room) / self.target.evaluate(step)[0])

    def open_limit(self, points: list[Point], sign: int, width: float) -> float | None:
        if self._is_logit and np.pi / 2 - points[-1].at < 1e-3:
            return np.inf
        return super().open_limit(points, sign, width)

    @property
    def is_angle(self) -> bool:  # type: ignore[override]
        return False

    @property
    def _is_logit(self) -> bool:
        return isinstance(self.target, Coordinate) and bool(self.fold.logit[self.target.index])

    def end(self, side: Side, cutoff: float) -> Point | float | None:
        """Return an interval's end, if a climb from ordinary spreads gets no higher there."""
        if side.ending not in ("falls", "open"):
            return None
        if side.points[-1].deviance < cutoff:
            return side.limit
        if (point := self.crossing(side, cutoff)) is None:
            return None
        level = self.target.hold(self.logp, point.x, self.anchor_scales)
        spreads = self.logp.is_transformed | (self.fold.power != 0)
        part = np.where(spreads, self.anchor, point.x)[level.free]
        part, value, settled = quasi_newton(level.logp, part, self.quadratic.factor[level.free])
        if not settled:
            value = level.logp.value(newton(level.logp, part, steps=20)[0])
        return point if 2 * (self.quadratic.value - value) > cutoff - 10 * self.flat else None


def _filled(points: list[Point]) -> list[Point]:
    """Interpolate a profile from a fold while it is still a parabola, since unfolding bends it."""
    at = [point.at for point in points]
    root = PchipInterpolator(at, [point.root_deviance for point in points])
    more = [Point(points[1].x, u, float(root(u)) ** 2) for u in at[1] * 0.7 ** np.arange(1, 20)]
    return [*points, *more]


def folded_peak(logp: LogDensity, x: Array, logit: Array, anchor: Array) -> FoldedPeak | None:
    """Fold the logs and logits that have run out to a limit, if that leaves a regular peak."""
    origin, power = np.zeros((2, x.size))
    for index in np.flatnonzero(logp.is_transformed).tolist():
        if found := _asymptote(logp, x, index, anchor[index]):
            origin[index], power[index] = found
    if not power.any():
        return None
    fold = Fold(np.where(logit, 0, origin), power, logit & (power != 0))
    folded = fold.density(logp)
    quadratic = quadratic_approximation(folded, np.where(power != 0, 0, x))
    if not (quadratic.regular and abs(quadratic.value - logp.value(x)) < FLAT / 10):
        return None
    return FoldedPeak(fold, folded, quadratic, fold.fold(anchor))


def _asymptote(logp: LogDensity, x: Array, index: int, home: float) -> tuple[float, float] | None:
    """If the drop is about exp(2 (x - origin) / power) along a coordinate, return those two."""
    top, axis = logp.value(x), np.arange(x.size) == index
    outward = np.sign(x[index] - home) * axis
    if not (outward.any() and abs(logp.value(x + outward) - top) < FLAT / 100):
        return None
    for distance in np.arange(1.0, 100.0):
        value, gradient = logp.evaluate(x - distance * outward)
        if (drop := top - value) > FLAT:
            rate = -gradient[index] / drop
            power = np.sign(rate) * (1 if abs(abs(rate) - 2) < 0.1 else 2)
            return x[index] - distance * outward[index] - np.log(drop) * power / 2, power
    return None
