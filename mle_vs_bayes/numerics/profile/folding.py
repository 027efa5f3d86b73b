"""Fold the coordinates in which a maximum is at the end of a range, to make it a regular one."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mle_vs_bayes.numerics.log_density import (
    LOGIT_SATURATED,
    Array,
    LogDensity,
    curvature_at,
    pinned,
)
from mle_vs_bayes.numerics.optimise.fold import QUARTER_TURN, Fold
from mle_vs_bayes.numerics.optimise.quadratic import (
    QuadraticApproximation,
    is_parabolic,
    quadratic_approximation,
)
from mle_vs_bayes.numerics.profile.corners import diagnose_corner
from mle_vs_bayes.numerics.profile.diagnosis import (
    ProfileDiagnosis,
    diagnose,
    without_ridges,
)
from mle_vs_bayes.numerics.profile.folded_profile import FoldedProfile
from mle_vs_bayes.numerics.profile.nuisance import NEGLIGIBLE_DEVIANCE, ZERO_DEVIANCE, Point
from mle_vs_bayes.numerics.profile.penalised import PenalisedProfile
from mle_vs_bayes.numerics.profile.targets import Coordinate, Derived, Target

# A coordinate is on an asymptote if a unit step outward changes the log density by less than this.
ASYMPTOTE_CHANGE = ZERO_DEVIANCE / 100
# An asymptote is followed inward until the drop is this clear of rounding, and its rate this near
# the expected one, since the rounding of huge log-gammas can pass for a drop.
CLEAR_DROP, CLEAR_RATE = 1e-3, 0.2


@dataclass(frozen=True)
class FoldedPeak:
    """A maximum `x` of `logp`, whose coordinates that are `at_limit` are folded there.

    `flat` marks those that have no effect at it, as a correlation has none with an SD of 0.
    """

    logp: LogDensity
    x: Array
    anchor: Array
    fold: Fold
    at_limit: Array
    flat: Array

    @cached_property
    def quadratic(self) -> QuadraticApproximation:
        """The maximum in folded coordinates."""
        x = np.where(self.flat & self.fold.logit, self.anchor, self.x)
        u = np.where(self.at_limit, 0, self.fold.fold(x))
        return quadratic_approximation(pinned(self._density, u, self.flat), u)

    def has_parabolas(self, axes: Array) -> bool:
        peak = self.quadratic
        return all(is_parabolic(self._density, peak.x, axis, peak.noise) for axis in axes)

    def diagnose(
        self,
        target: Target,
        cutoff: float | None,
        *,
        root_deviance: float,
        step_size: float,
        own_deviance: float = 0.0,
    ) -> ProfileDiagnosis | None:
        """As `diagnosis.diagnose`, in unfolded coordinates. None if only that can decide."""
        # At the anchor alone, a correlation of 0 can hide what the target depends on.
        aside = self.anchor + 0.1 * self.logp.is_transformed
        moved = np.any([target.evaluate(x)[1] for x in (self.anchor, aside)], axis=0)
        if isinstance(target, Coordinate) and self.flat[target.index]:
            level = (Point(self.x, at, 0.0) for at in (-LOGIT_SATURATED, LOGIT_SATURATED))
            return ProfileDiagnosis("plateau", ends=(-np.inf, np.inf), points=tuple(level))
        if isinstance(target, Derived) and np.all(self.at_limit & self.fold.logit):
            row, scales = self.fold.density(target.function), self.quadratic.curvature.scales
            return diagnose_corner(self._density, row, scales, cutoff, root_deviance)
        profile = self._profile(target, moved, own_deviance)
        if not self.quadratic.regular:
            profile = without_ridges(profile) or profile
        if isinstance(target, Derived) and np.any(moved * self.fold.power):
            if not self.logp.is_costly:
                return None
            penalised = PenalisedProfile(profile, profile.ascend_penalised)
            found: ProfileDiagnosis | None = penalised.diagnose(cutoff, root_deviance, step_size)
        elif profile.is_folded or profile.quadratic.regular:
            found = profile.interval(
                cutoff, root_deviance, step_size, np.any(moved & self.at_limit)
            )
        else:
            found = diagnose(profile, cutoff, root_deviance=root_deviance, step_size=step_size)
        return found and profile.unfolded_diagnosis(found)

    def _profile(self, target: Target, moved: Array, own_deviance: float) -> FoldedProfile:
        fold, peak, density = self.fold.holding_sign_of(moved), self.quadratic, self._density
        if np.any(squared := fold.power != self.fold.power):
            # The Hessian carries over by the chain rule, at a point a width clear of 0.
            widths = np.minimum(peak.curvature.scales, 1)
            rates = np.where(squared, 0.5 / np.sqrt(np.maximum(peak.x, widths)), 1)
            axes, scales = rates[:, None] * peak.curvature.axes, rates * peak.curvature.scales
            peak = replace(
                peak,
                x=np.where(squared, np.sqrt(np.abs(peak.x)), peak.x),
                curvature=replace(peak.curvature, axes=axes, scales=scales),
                factor=rates[:, None] * peak.factor,
                identified_factor=rates[:, None] * peak.identified_factor,
            )
            density = self._density_under(fold)
        if isinstance(target, Derived):
            target = Derived(fold.density(target.function))
        anchor, scales = fold.fold(self.anchor), peak.curvature.scales
        if not peak.regular:
            scales = np.where(fold.power != 0, scales, np.minimum(scales, self._anchor_scales))
        return FoldedProfile(
            density,
            peak,
            target,
            anchor,
            scales,
            own_deviance,
            fold=fold,
            costly=self.logp.is_costly,
        )

    @cached_property
    def _density(self) -> LogDensity:
        return self._density_under(self.fold)

    def _density_under(self, fold: Fold) -> LogDensity:
        """A costly density cannot afford the searches that would find its rounding error."""
        folded = fold.density(self.logp)
        return fold.bridged(folded) if self.logp.is_costly else folded

    @cached_property
    def _anchor_scales(self) -> Array:
        """The widths where no coefficient is on an asymptote."""
        x = np.where(self.fold.power != 0, self.x, self.anchor)
        return curvature_at(self.logp, x, self.logp.evaluate(x)[1]).scales


def folded_peak(
    logp: LogDensity, x: Array, logit: Array, anchor: Array, always: Fold | None = None
) -> FoldedPeak | None:
    """Fold the logs and logits that have run out to a limit, if that leaves a regular peak.

    `x` is the maximum, `logit` marks the logits, and `anchor` is a point clear of any asymptote.
    The coordinates of the fold `always` are folded wherever they are.
    """
    origin, power = (
        np.zeros((2, x.size)) if always is None else np.array([always.origin, always.power])
    )
    at_limit, flat = np.zeros((2, x.size), dtype=bool)
    # Coefficients that predict every outcome do so beside any SD, once they are large enough.
    separated = abs(logp.value(x)) < NEGLIGIBLE_DEVIANCE
    for index in np.flatnonzero(logp.is_transformed).tolist():
        if power[index] and (separated or (logit[index] and _has_no_effect(logp, x, index))):
            flat[index] = True
            continue
        # A covariance is linear in a correlation, even where that has too little effect to show it.
        powers = [2] if power[index] and logit[index] else [1, 2]
        if found := _fit_asymptote(logp, x, index, anchor[index], powers):
            (origin[index], power[index]), at_limit[index] = found, True
    if not power.any():
        return None
    reflections = always.reflections if always else ()
    fold = Fold(np.where(logit, 0, origin), power, logit & (power != 0), reflections)
    peak = FoldedPeak(logp, x, anchor, fold, at_limit, flat)
    same = abs(peak.quadratic.value - logp.value(x)) < NEGLIGIBLE_DEVIANCE
    # A coefficient may have run off too, but each folded coordinate must be a parabola, unless its
    # whole range is too short to show one.
    scales = peak.quadratic.curvature.scales
    widths = np.diag(scales)[(power != 0) & ~flat & ~(fold.logit & (scales > QUARTER_TURN))]
    regular = peak.quadratic.regular or (always and peak.has_parabolas(widths))
    return peak if same and regular else None


def _has_no_effect(logp: LogDensity, x: Array, index: int) -> bool:
    moved = (np.where(np.arange(x.size) == index, logit, x) for logit in (-3.0, 3.0))
    return all(abs(logp.value(point) - logp.value(x)) < NEGLIGIBLE_DEVIANCE for point in moved)


def _fit_asymptote(
    logp: LogDensity, x: Array, index: int, anchor: float, powers: list[int]
) -> tuple[float, float] | None:
    """Fit exp(2 (x - origin) / power) to the drop in log density along a coordinate's asymptote.

    Returns the origin and power, which make the drop u**2, or None if there is no asymptote.
    """
    top, axis = logp.value(x), np.arange(x.size) == index
    outward = np.sign(x[index] - anchor) * axis
    if not (outward.any() and abs(logp.value(x + outward) - top) < ASYMPTOTE_CHANGE):
        return None
    fits = []
    for distance in np.arange(1.0, 100.0):
        value, gradient = logp.evaluate(x - distance * outward)
        if (drop := top - value) > ZERO_DEVIANCE:
            # The drop's log has a slope of 2 for an SD and 1 for a variance, but for rounding
            # far out and curvature further in. So the point that is nearest to either is used.
            rate = -gradient[index] / drop
            for power in -outward[index] * np.array(powers):
                origin = x[index] - distance * outward[index] - np.log(drop) * power / 2
                fits.append((abs(rate * power - 2), origin, power))
        if drop > 1 or (drop > CLEAR_DROP and min(fits)[0] < CLEAR_RATE):
            break
    return min(fits)[1:] if fits else None
