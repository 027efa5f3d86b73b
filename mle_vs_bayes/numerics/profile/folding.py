"""Reparametrise a maximum on the boundary of a range, so that it becomes a regular interior one.

In a log or logit such a maximum lies at the end of an asymptote, where optimisers converge slowly.
With a variance written as u**2, or a proportion as sin(u)**2, the log density is even in u, and a
parabola around u = 0 (Box, 1966). The range is then said to be folded at u = 0.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.interpolate import PchipInterpolator

from mle_vs_bayes.numerics.differences import by_differences
from mle_vs_bayes.numerics.log_density import Array, LogDensity
from mle_vs_bayes.numerics.optimise.newton import newton, quasi_newton
from mle_vs_bayes.numerics.optimise.quadratic import QuadraticApproximation, quadratic_approximation
from mle_vs_bayes.numerics.profile.diagnosis import BRACKET_MARGIN, ProfileDiagnosis, end_value
from mle_vs_bayes.numerics.profile.nuisance import NEGLIGIBLE_DEVIANCE, ZERO_DEVIANCE, Point
from mle_vs_bayes.numerics.profile.targets import Coordinate, Derived, Target
from mle_vs_bayes.numerics.profile.tracing import Profile, Side

# Closer to a fold than this, a logit has no digits left, and the log density is the same.
MIN_DISTANCE = 1e-7
# A folded logit runs from 0 to pi / 2. A step is at most this long, so that the range takes eight,
MAX_ANGLE_STEP = 0.2
# and covers at most this share of the way to pi / 2, which is a fold too and must not be passed.
MAX_SHARE_TO_END = 0.8
# This close to pi / 2, the proportion is within 1e-6 of its other bound.
AT_OTHER_END = 1e-3
# A restart refutes an interval's end if it lowers the deviance by this many tolerances,
REFUTING_TOLERANCES = 10
# within this many Newton steps, since it need not converge to do so.
MAX_RESTART_STEPS = 20
# A coordinate is on an asymptote if a unit step outward changes the log density by less than this.
ASYMPTOTE_CHANGE = ZERO_DEVIANCE / 100
# A drop whose log has a slope this close to 2 is quadratic in the parameter, as for an SD.
RATE_TOLERANCE = 0.1
# Points interpolated towards a fold, as shares of the first step: evenly in the log, to 0.001.
FILL_SHARES = 0.7 ** np.arange(1, 20)


@dataclass(frozen=True)
class Fold:
    """The map x = origin + power * log|u|, with tan(u) in place of u for a `logit`.

    Each array has an entry for each coordinate. Where `power` is 0, x is simply u.
    """

    origin: Array
    power: Array
    logit: Array

    def unfold(self, u: Array) -> tuple[Array, Array]:
        """Return x, and its derivative by u."""
        odds = np.where(self.logit, np.tan(u), u)
        size = np.clip(np.abs(odds), MIN_DISTANCE, np.where(self.logit, 1 / MIN_DISTANCE, np.inf))
        slope = self.power * np.sign(odds) * (1 / size + self.logit * size)
        folded = self.power != 0
        x = np.where(folded, self.origin + self.power * np.log(size), u)
        return x, np.where(folded, slope, 1)

    def fold(self, x: Array) -> Array:
        """Return the u that is not negative and unfolds to `x`."""
        odds = np.exp((x - self.origin) / self.power)
        return np.where(self.power != 0, np.where(self.logit, np.arctan(odds), odds), x)

    def density(self, logp: LogDensity) -> LogDensity:
        """Return `logp` as a function of u, with no Jacobian, as befits a likelihood."""

        def evaluate(u: Array) -> tuple[float, Array]:
            x, slope = self.unfold(u)
            value, gradient = logp.evaluate(x)
            return value, gradient * slope

        return by_differences(evaluate, np.where(self.power != 0, np.inf, logp.max_step))


@dataclass(frozen=True)
class FoldedPeak:
    """A maximum that is regular in the coordinates of `fold`. The other fields are in those."""

    fold: Fold
    logp: LogDensity
    quadratic: QuadraticApproximation
    anchor: Array

    def diagnose(
        self, target: Target, cutoff: float | None, *, root_deviance: float, step_size: float
    ) -> ProfileDiagnosis | None:
        """As `diagnosis.diagnose`, in unfolded coordinates. None if only that can decide."""
        power = self.fold.power[target.index] if isinstance(target, Coordinate) else 0
        if isinstance(target, Derived):
            folded = self.fold.density(target.function)
            # What moves with a folded coordinate has a limit of its own to be diagnosed.
            if np.any(folded.evaluate(self.anchor)[1] * self.fold.power):
                return None
            target = Derived(folded)
        peak = self.quadratic
        profile = _FoldedProfile(
            self.logp, peak, target, self.anchor, peak.curvature.scales, fold=self.fold
        )
        found = ProfileDiagnosis("peak", profile.top.at, profile.standard_error)
        if power:
            found = ProfileDiagnosis("limit", -power * np.inf)
        if cutoff is None:
            return found
        root_deviance = max(root_deviance, np.sqrt(cutoff) + BRACKET_MARGIN)
        ends, points = [], [profile.top]
        # The profile of a folded coordinate is even, so it has only one side.
        for sign in (1,) if power else (-1, 1):
            side = profile.trace(sign, root_deviance=root_deviance, step_size=step_size)
            if (end := profile.end(side, cutoff)) is None:
                return None
            ends.append(end_value(end))
            if isinstance(end, Point):
                found = replace(found, crossings=(*found.crossings, self.fold.unfold(end.x)[0]))
            points += side.points[1:]
        if power:
            ends = sorted([found.at, self._unfolded(target, ends[0])])
            points = [replace(p, at=self._unfolded(target, p.at)) for p in _interpolated(points)]
        points = [
            replace(p, x=self.fold.unfold(p.x)[0]) for p in sorted(points, key=lambda p: p.at)
        ]
        return replace(found, ends=(ends[0], ends[1]), points=tuple(points))

    def _unfolded(self, target: Target, at: float) -> float:
        """Map a value of a folded coordinate back to its log or logit."""
        if np.isinf(at):
            return float(at * target.evaluate(self.fold.power)[0])
        return target.evaluate(self.fold.unfold(np.full(self.anchor.size, at))[0])[0]


@dataclass(frozen=True)
class _FoldedProfile(Profile):
    """A profile in folded coordinates."""

    fold: Fold = field(kw_only=True)

    def maximise_nuisance(self, x: Array, *, stop_below: float = -np.inf) -> Point | None:
        """Start off the folds, where the gradient is 0 by symmetry even at a minimum."""
        free = (self.fold.power != 0) & (self.target.evaluate(x)[1] == 0)
        offset = np.minimum(self.anchor_scales, 1) / 4
        return super().maximise_nuisance(
            np.where(free & (np.abs(x) < offset), offset, x), stop_below=stop_below
        )

    def limited_step(self, step: Array, points: list[Point]) -> Array:
        """Also keep a folded logit short of the other end of its range."""
        step = super().limited_step(step, points)
        if not self._is_logit:
            return step
        room = np.pi / 2 - points[-1].at
        longest = min(MAX_ANGLE_STEP, MAX_SHARE_TO_END * room)
        return step * min(1.0, longest / self.target.evaluate(step)[0])

    def open_limit(self, points: list[Point], sign: int, scale: float) -> float | None:
        if self._is_logit and np.pi / 2 - points[-1].at < AT_OTHER_END:
            return np.inf
        return super().open_limit(points, sign, scale)

    @property
    def is_angle(self) -> bool:  # type: ignore[override]
        return False

    @property
    def _is_logit(self) -> bool:
        return isinstance(self.target, Coordinate) and bool(self.fold.logit[self.target.index])

    def end(self, side: Side, cutoff: float) -> Point | float | None:
        """Return an interval's end, unless a restart with the anchor's scales refutes it."""
        if side.ending not in ("reached", "open"):
            return None
        if side.points[-1].deviance < cutoff:
            return side.limit
        if (point := self.crossing(side, cutoff)) is None:
            return None
        level_set = self.target.hold(self.logp, point.x, self.anchor_scales)
        is_scale = self.logp.is_transformed | (self.fold.power != 0)
        nuisance = np.where(is_scale, self.anchor, point.x)[level_set.free]
        nuisance, value, converged = quasi_newton(
            level_set.logp, nuisance, self.quadratic.factor[level_set.free]
        )
        if not converged:
            value = level_set.logp.value(
                newton(level_set.logp, nuisance, steps=MAX_RESTART_STEPS)[0]
            )
        deviance = 2 * (self.quadratic.value - value)
        return point if deviance > cutoff - REFUTING_TOLERANCES * self.tolerance else None


def _interpolated(points: list[Point]) -> list[Point]:
    """Add points near the fold, where the root deviance is linear in u but not once unfolded."""
    at = [point.at for point in points]
    root = PchipInterpolator(at, [point.root_deviance for point in points])
    more = [Point(points[1].x, u, float(root(u)) ** 2) for u in at[1] * FILL_SHARES]
    return [*points, *more]


def folded_peak(logp: LogDensity, x: Array, logit: Array, anchor: Array) -> FoldedPeak | None:
    """Fold the logs and logits that have run out to a limit, if that leaves a regular peak.

    `x` is the maximum, `logit` marks the logits, and `anchor` is a point clear of any asymptote.
    """
    origin, power = np.zeros((2, x.size))
    for index in np.flatnonzero(logp.is_transformed).tolist():
        if found := _fit_asymptote(logp, x, index, anchor[index]):
            origin[index], power[index] = found
    if not power.any():
        return None
    fold = Fold(np.where(logit, 0, origin), power, logit & (power != 0))
    folded = fold.density(logp)
    quadratic = quadratic_approximation(folded, np.where(power != 0, 0, x))
    if not (quadratic.regular and abs(quadratic.value - logp.value(x)) < NEGLIGIBLE_DEVIANCE):
        return None
    return FoldedPeak(fold, folded, quadratic, fold.fold(anchor))


def _fit_asymptote(
    logp: LogDensity, x: Array, index: int, anchor: float
) -> tuple[float, float] | None:
    """Fit exp(2 (x - origin) / power) to the drop in log density along a coordinate's asymptote.

    Returns the origin and power, which make the drop u**2, or None if there is no asymptote.
    """
    top, axis = logp.value(x), np.arange(x.size) == index
    outward = np.sign(x[index] - anchor) * axis
    if not (outward.any() and abs(logp.value(x + outward) - top) < ASYMPTOTE_CHANGE):
        return None
    for distance in np.arange(1.0, 100.0):
        value, gradient = logp.evaluate(x - distance * outward)
        if (drop := top - value) > ZERO_DEVIANCE:
            rate = -gradient[index] / drop
            power = np.sign(rate) * (1 if abs(abs(rate) - 2) < RATE_TOLERANCE else 2)
            return x[index] - distance * outward[index] - np.log(drop) * power / 2, power
    return None
