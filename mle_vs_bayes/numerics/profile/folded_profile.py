"""Trace one profile in folded coordinates, where it reaches the end of a range in a few steps."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.interpolate import PchipInterpolator

from mle_vs_bayes.numerics.log_density import (
    ZERO_EIGENVALUE,
    Array,
    LogDensity,
)
from mle_vs_bayes.numerics.optimise.bfgs import Bfgs
from mle_vs_bayes.numerics.optimise.fold import QUARTER_TURN, Fold
from mle_vs_bayes.numerics.profile.diagnosis import (
    BRACKET_MARGIN,
    SLIVER_SHARE,
    ProfileDiagnosis,
    end_value,
    interval_end,
)
from mle_vs_bayes.numerics.profile.nuisance import NEGLIGIBLE_DEVIANCE, Point
from mle_vs_bayes.numerics.profile.targets import Coordinate
from mle_vs_bayes.numerics.profile.tracing import Profile, Side

# A step in a folded logit is at most this long, so that its range takes five.
MAX_ANGLE_STEP = 0.35
# A profile is taken this near a fold, where it has all but reached its limit.
AT_FOLD = 1e-4
# Whitened gradients that leave a deviance too small to draw, and too small to move an end.
TRACE_TOLERANCE, END_TOLERANCE = 5e-3, 3e-4
# An ordinary side takes under 100. One that takes more is where the integral has lost its accuracy.
MAX_COSTLY_EVALUATIONS = 500
# On an asymptote, a first step is at most this many of the widths that the anchor has.
ASYMPTOTE_WIDTHS = 10
# A standard error of this many such widths is an asymptote's.
ASYMPTOTE_ERROR = 1000
# This many standard errors out, the peak's widths say nothing of the nuisance parameters'.
FAR_OUT = 100
# A step is halved until its own end is within this deviance: an ascent from further is wasted.
MAX_PREDICTED_RISE, MAX_HALVINGS = 30, 8
# A restart refutes an interval's end if it lowers the deviance by this many tolerances.
REFUTING_TOLERANCES = 10
# Points interpolated towards a fold, as shares of the first step: evenly in the log, to 0.001.
FILL_SHARES = 0.7 ** np.arange(1, 20)
# On a curved ridge, the standard error is this many times the range traced, and the deviance this.
FLAT_ERROR, LEVEL_DEVIANCE = 100, 1e-7


@dataclass(frozen=True)
class FoldedProfile(Profile):
    """A profile in folded coordinates. Each ascent begins with what the last one learnt."""

    fold: Fold = field(kw_only=True)
    costly: bool = field(kw_only=True)
    optimisers: dict[bytes, Bfgs] = field(default_factory=dict, kw_only=True)

    def interval(
        self,
        cutoff: float | None,
        root_deviance: float,
        step_size: float,
        at_limit: bool | np.bool_,
    ) -> ProfileDiagnosis | None:
        """Trace around a peak, or on the one side of a limit."""
        found = ProfileDiagnosis("peak", self.top.at, self.standard_error)
        found = ProfileDiagnosis("limit", -np.inf) if at_limit else found
        doubtful = not (at_limit or self.quadratic.regular)
        if cutoff is None and not doubtful:
            return found
        root_deviance = max(root_deviance, np.sqrt(cutoff or 1.0) + BRACKET_MARGIN)
        ends: list[Point | float] = [-np.inf] if at_limit else []
        points = [self.top]
        for sign in (1,) if at_limit else (-1, 1):
            side = self.trace(sign, root_deviance=root_deviance, step_size=step_size)
            if self.costly and side.ending == "higher" and side.max_deviance <= self.tolerance:
                return ProfileDiagnosis("unknown", higher=side.points[-1].x)
            if (end := self._end(side, cutoff) if cutoff else np.nan) is None:
                return None
            ends.append(end)
            points += side.points[1:]
            if isinstance(end, Point) and all(end.at != point.at for point in points):
                points.append(end)
        if doubtful and _is_plateau(points, self.standard_error):
            found = ProfileDiagnosis("plateau")
        return replace(
            found,
            ends=(end_value(ends[0]), end_value(ends[1])),
            points=tuple(sorted(points, key=lambda point: point.at)),
            crossings=tuple(end.x for end in ends if isinstance(end, Point)),
        )

    def unfolded_diagnosis(self, found: ProfileDiagnosis) -> ProfileDiagnosis:
        """Carry a diagnosis back to the logs and logits."""
        unfold = self.fold.unfold
        points = tuple(replace(point, x=unfold(point.x)[0]) for point in found.points)
        crossings = tuple(unfold(x)[0] for x in found.crossings)
        higher = None if found.higher is None else unfold(found.higher)[0]
        found = replace(found, points=points, crossings=crossings, higher=higher)
        if not self.is_folded or found.shape == "unknown":
            return found
        points = tuple(replace(p, at=self._unfolded(p.at)) for p in _interpolated(points))
        lower, upper = map(self._unfolded, found.ends[:: int(np.sign(self._own(self.fold.power)))])
        return replace(
            found,
            at=self._unfolded(found.at),
            se=found.se * abs(self._own(unfold(self.top.x)[1])),
            ends=(lower, upper),
            points=tuple(sorted(points, key=lambda point: point.at)),
        )

    @property
    def is_folded(self) -> bool:
        return isinstance(self.target, Coordinate) and bool(self._own(self.fold.power))

    @property
    def is_angle(self) -> bool:  # type: ignore[override]
        return False

    def trace(self, sign: int, *, root_deviance: float, step_size: float) -> Side:
        self.optimisers.clear()  # The other side's far end says little of this one.
        return super().trace(sign, root_deviance=root_deviance, step_size=step_size)

    def maximise_nuisance(self, x: Array, *, stop_below: float = -np.inf) -> Point | None:
        """Use BFGS alone where it converges: no folded coordinate has an asymptote to fool it."""
        at, normal = self.target.evaluate(x)
        if not (np.isfinite(at) and np.isfinite(self.logp.value(x))):
            return Point(x, at, np.inf)
        level_set = self.target.hold(self.logp, x, self.quadratic.curvature.scales)
        free = level_set.free
        # Far along a ray the widths grow in step, and by the peak's any gradient would seem 0.
        distance, reach = abs(at - self.top.at), FAR_OUT * self.standard_error
        optimiser = self.optimisers.pop(free.tobytes(), None) or self._optimiser(
            normal, free, widened=distance / reach if 0 < reach < distance else 1
        )
        tolerance = TRACE_TOLERANCE if stop_below > 0 and self.quadratic.regular else END_TOLERANCE
        nuisance, value, converged = self.fold.among(free).ascend(
            optimiser, level_set.logp, x[free], tolerance
        )
        found = level_set.lift(nuisance)
        if self.logp.saturated(found).any() or not (converged or self.costly):
            return super().maximise_nuisance(found, stop_below=stop_below)
        if not converged:
            return None
        self.optimisers[free.tobytes()] = optimiser
        return Point(found, at, 2 * (self.quadratic.value - value))

    def ascend_penalised(
        self, logp: LogDensity, x: Array, normal: Array, width: float
    ) -> Array | None:
        optimiser = self._optimiser(normal, np.ones(x.size, dtype=bool), width)
        for _ in range(2):
            x, _, converged = self.fold.ascend(optimiser, logp, x, END_TOLERANCE)
            if converged:
                return x
        return None

    def on_ridge(self, x: Array) -> Point | None:
        return None if self.costly else super().on_ridge(x)

    def maximise_with_restart(self, x: Array, *, at_boundary: bool = False) -> Point | None:
        """A costly density is restarted only at the interval's ends."""
        if self.costly:
            return self.maximise_nuisance(x, stop_below=NEGLIGIBLE_DEVIANCE)
        return super().maximise_with_restart(x, at_boundary=at_boundary)

    def limited_step(self, step: Array, points: list[Point]) -> Array:
        """Also stop a folded target at the end of its range."""
        step = super().limited_step(step, points)
        x = points[-1].x
        if self._on_asymptote.any():  # A nuisance parameter that is far out may stay there.
            held = np.where(self._on_asymptote & (self.target.evaluate(x)[1] == 0), 0, step)
            if self.logp.value(x + held) > self.logp.value(x + step) - self.tolerance:
                step = held
        floor = self.quadratic.value - (points[-1].deviance + MAX_PREDICTED_RISE) / 2
        for _ in range(MAX_HALVINGS if self.costly else 0):
            step = step if self.logp.value(x + step) > floor else step / 2
        if not self.is_folded:
            return step
        move, logit = self._own(step), self._own(self.fold.logit)
        room = self._room(points[-1].at, np.sign(move)) - AT_FOLD / 2
        return step * min(1.0, min(room, MAX_ANGLE_STEP if logit else np.inf) / abs(move))

    def open_limit(self, points: list[Point], sign: int, scale: float) -> float | None:
        if self.is_folded and self._room(points[-1].at, sign) < AT_FOLD:
            return sign * np.inf
        return super().open_limit(points, sign, scale)

    @property
    def budget(self) -> int:
        return MAX_COSTLY_EVALUATIONS if self.costly else super().budget

    def _optimiser(self, normal: Array, free: Array, width: float = 0, widened: float = 1) -> Bfgs:
        """Begin from the covariance given the target, to within `width`."""
        curvature = self.quadratic.curvature
        factor = curvature.axes / np.sqrt(np.maximum(np.abs(curvature.values), ZERO_EIGENVALUE))
        widest = np.where(self.fold.power != 0, 1, np.inf)
        widest = np.where(self._on_asymptote, ASYMPTOTE_WIDTHS * self.anchor_scales, widest)
        factor = factor / np.max(np.abs(factor) / widest[:, None], axis=0, initial=1)
        covariance = factor @ factor.T
        along = covariance @ normal
        covariance -= np.outer(along, along) / (along @ normal + width**2 or 1)
        longest = np.where(self.fold.logit, MAX_ANGLE_STEP, self.logp.max_step)
        return Bfgs(
            covariance[np.ix_(free, free)] * widened**2,
            np.where(self.fold.power, longest, np.minimum(longest, widest))[free],
        )

    def _end(self, side: Side, cutoff: float) -> Point | float | None:
        """Return an interval's end, unless a restart from off any asymptote refutes it."""
        if not (self.costly or side.ending in ("reached", "open")) or side.ending == "higher":
            return None
        point = interval_end(self, side, cutoff)
        if not isinstance(point, Point):
            return point if self.costly or not np.isnan(point) else None
        if not np.any(
            trapped := self.logp.saturated(point.x) & (self.target.evaluate(point.x)[1] == 0)
        ):
            return point
        start = np.where(trapped, self.anchor, point.x)
        again = self.maximise_nuisance(start, stop_below=NEGLIGIBLE_DEVIANCE)
        refuted = again and again.deviance < cutoff - REFUTING_TOLERANCES * self.tolerance
        return None if refuted else point

    @cached_property
    def _on_asymptote(self) -> Array:
        """Mark the coefficients that have run off, as under separation."""
        curvature = self.quadratic.curvature
        errors = np.abs(curvature.axes) / np.sqrt(
            np.maximum(np.abs(curvature.values), ZERO_EIGENVALUE)
        )
        wide = errors.max(axis=1) > ASYMPTOTE_ERROR * self.anchor_scales
        # At a regular peak, so wide an error comes only from collinear columns.
        return (self.fold.power == 0) & wide & (not self.quadratic.regular)

    def _own(self, values: Array) -> float:
        """Pick out the element of a target that is a coordinate."""
        assert isinstance(self.target, Coordinate)
        return float(values[self.target.index])

    def _room(self, at: float, sign: float) -> float:
        """Return the distance to the end of the target's range."""
        upper = QUARTER_TURN if self._own(self.fold.logit) else np.inf
        return at if sign < 0 else upper - at

    def _unfolded(self, at: float) -> float:
        if not np.isfinite(at):
            return at * self._own(self.fold.power)
        return self._own(self.fold.unfold(np.full(self.anchor.size, at))[0])


def _is_plateau(points: Sequence[Point], error: float) -> bool:
    """Does the first point have no curvature to speak of, and others that are as high?"""
    at, deviances = np.array([(point.at, point.deviance) for point in points]).T
    away = np.abs(at - at[0]) > SLIVER_SHARE * np.ptp(at)
    return bool(error > FLAT_ERROR * np.ptp(at) and np.any(deviances[away] < LEVEL_DEVIANCE))


def _interpolated(points: Sequence[Point]) -> list[Point]:
    """Add points between these, since the root deviance is linear in u but not once unfolded."""
    if len(points) < 2:
        return list(points)
    at, top = np.array([point.at for point in points]), min(points, key=lambda p: p.deviance)
    root = PchipInterpolator(at, np.sign(at - top.at) * [point.root_deviance for point in points])
    between = at[:-1, None] + np.diff(at)[:, None] * np.array([0.25, 0.5, 0.75])
    shares = FILL_SHARES if at[0] < AT_FOLD else FILL_SHARES[:0]
    more = np.unique([*between.flat, *(at[0] + (at[1] - at[0]) * shares)])
    return [*points, *(Point(top.x, u, float(root(u)) ** 2) for u in more)]
