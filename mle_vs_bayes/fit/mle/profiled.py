"""From the peaks that the search found to one estimate, status and interval for each row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.fit import reasons
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.likelihood.closed_form import exact_fit
from mle_vs_bayes.fit.likelihood.cutoffs import Cutoff, densify, envelope, relative_likelihood
from mle_vs_bayes.fit.mle.discrete import discrete_estimate, state_text
from mle_vs_bayes.fit.mle.optima import SAME_LOGP, LocalMaximum, Optima
from mle_vs_bayes.fit.mle.poles import poles
from mle_vs_bayes.fit.model.families import facts
from mle_vs_bayes.numerics.log_density import Array, curvature_at
from mle_vs_bayes.numerics.profile.diagnosis import DRAWN_ROOT_DEVIANCE, ProfileDiagnosis, diagnose
from mle_vs_bayes.numerics.profile.folding import FoldedPeak, folded_peak
from mle_vs_bayes.numerics.profile.targets import Coordinate, Target
from mle_vs_bayes.numerics.profile.tracing import Profile
from mle_vs_bayes.results.comparison import Curve, Estimate, Status

# With more rows than this, each profile gets only the points that its interval needs.
MOST_DETAILED_CURVES = 30


@dataclass(frozen=True)
class Visited:
    """What the profiles met: points `higher` than the supposed maximum, the `ends` of intervals,
    and the last points before a search for an end was `lost`."""

    higher: list[Array] = field(default_factory=list)
    ends: list[Array] = field(default_factory=list)
    lost: list[Array] = field(default_factory=list)


@dataclass
class Estimator:
    """Estimates rows by profiling. `folded` gives a peak in folded coordinates, if it has them."""

    likelihood: Likelihood
    optima: Optima
    cutoff: Cutoff
    intervals: bool
    curves: bool
    folded: Callable[[LocalMaximum], FoldedPeak | None]
    visited: Visited = field(default_factory=Visited)

    def estimate(self, position: int) -> Estimate:
        quantity, best = self.likelihood.quantities[position], self.optima.best
        if not best.peak.converged:
            return Estimate(quantity.name, "failed", reason=reasons.NOT_CONVERGED)
        if lost := [m for m in self.optima.unsettled if not m.unbounded]:
            return Estimate(
                quantity.name,
                "failed",
                reason=reasons.unsettled_state(state_text(self.likelihood, lost[0])),
                discrete=self.likelihood.factors.is_discrete(quantity.inputs),
            )
        if set(quantity.inputs) <= set(self.likelihood.space.discrete):
            return discrete_estimate(self.likelihood, self.optima, self.cutoff, position)
        if best.unbounded:
            at_peak, at_limit = (
                float(self.likelihood.quantity_values(x, best.state)[position])
                for x in (best.peak.x, np.where(best.limits != 0, best.limits, best.peak.x))
            )
            if at_limit != at_peak:
                status: Status = "boundary" if np.isfinite(at_limit) else "infinite"
                return Estimate(quantity.name, status, at_limit, reason=reasons.COLLAPSED)
            if drawn_in := self._drawn_into_collapse(position, at_peak):
                return drawn_in
        estimate = self._profiled(position, best, self.cutoff.deviance)
        if best.unbounded and not best.peak.collapsed and estimate.status == "ok":
            return exact_fit(quantity.name, estimate.value, self.cutoff)
        if self.cutoff.symmetric and estimate.status == "ok":
            reach = self.cutoff.wald * estimate.se
            lower, upper = estimate.value - reach, estimate.value + reach
            return replace(estimate, lower=lower, upper=upper, welch=True)
        estimate = self._past_poles(position, self._explained(self._widened(position, estimate)))
        return replace(estimate, reason=estimate.reason + self._exact_limit(position, estimate))

    def _drawn_into_collapse(self, position: int, value: float) -> Estimate | None:
        """Diagnose a row whose peak narrows as others collapse, and so has no width of its own."""
        best, name = self.optima.best, self.likelihood.quantities[position].name
        if best.behind is None:
            return None
        normal = self.likelihood.target(position, best.state).evaluate(best.peak.x)[1]
        (alone, jointly), (alone_before, jointly_before) = (
            (np.linalg.norm(normal * q.curvature.scales), np.linalg.norm(normal @ q.factor))
            for q in (best.quadratic, best.behind)
        )
        if not alone < 0.6 * alone_before:
            return None
        if jointly <= 0.6 * jointly_before:
            value = value if abs(value) > jointly else 0.0
            return Estimate(name, "ok", value, 0.0, value, value, reasons.PINNED)
        return Estimate(name, "unidentified", reason=reasons.UNBOUNDED_RANGE)

    def _exact_limit(self, position: int, estimate: Estimate) -> str:
        """Give the exact limit for counts that are as extreme as can be, such as 0 in 20.

        The best fit makes such data certain, and the likelihood is then their tail probability.
        """
        factors, best, level = self.likelihood.factors, self.optima.best, self.cutoff.ci_prob
        counts = [y.dtype.kind in "iub" for y in factors.observed_values.values()]
        if not (
            self.intervals
            and estimate.status in ("boundary", "infinite")
            and (best.peak.x.size, best.state.size) == (1, 0)
            and sum(counts) == len(factors.likelihood_terms)
            and abs(best.peak.value) < SAME_LOGP
        ):
            return ""
        exact = self._profiled(position, best, -2 * np.log1p(-level))
        upper = estimate.value <= estimate.lower
        end = exact.upper if upper else exact.lower
        return f" {reasons.exact_limit(end, level, upper=upper)}" if np.isfinite(end) else ""

    def _profiled(self, position: int, maximum: LocalMaximum, deviance: float) -> Estimate:
        """Read one row's profile around one peak, and put it on the row's own scale."""
        likelihood, name = self.likelihood, self.likelihood.quantities[position].name
        target = likelihood.target(position, maximum.state)
        drop = 2 * (self.optima.best.peak.value - maximum.peak.value)
        profile = Profile(
            maximum.logp, maximum.quadratic, target, self.optima.anchor, self._anchor_scales, drop
        )
        level = max(min(deviance, 100.0) - drop, 0.01)
        detailed = self.curves and len(likelihood.quantities) <= MOST_DETAILED_CURVES
        cutoff, depth = level if self.intervals else None, DRAWN_ROOT_DEVIANCE * self.curves
        step_size = likelihood.profile_step if detailed else np.sqrt(level) * 1.1
        traced = self.intervals or not maximum.quadratic.regular
        folded = self.folded(maximum) if traced else None
        diagnosis = (
            folded
            and folded.diagnose(
                target, cutoff, root_deviance=depth, step_size=step_size, own_deviance=drop
            )
        ) or diagnose(
            profile,
            cutoff,
            root_deviance=depth,
            step_size=step_size if maximum.quadratic.regular else 0.7,
        )
        if diagnosis.higher is not None:
            self.visited.higher.append(diagnosis.higher)
        self.visited.ends.extend(diagnosis.crossings)
        if self.intervals and diagnosis.points:
            self.visited.lost.extend(
                diagnosis.points[i].x for i in (0, -1) if np.isnan(diagnosis.ends[i])
            )
        if diagnosis.shape == "unknown" and maximum is self.optima.best:
            return Estimate(name, "failed", reason=reasons.NOT_DIAGNOSED)

        value, *ends = self._own_scale(position, maximum, target, [diagnosis.at, *diagnosis.ends])
        se, curve = diagnosis.se, Curve()
        if isinstance(target, Coordinate):
            step = 1e-5 if likelihood.space.is_transformed[target.index] else 0.0
            centre = profile.top.at
            below, above = self._own_scale(
                position, maximum, target, [centre - step, centre + step]
            )
            se *= abs(above - below) / (2 * step) if step else 1.0
            low, high = self._own_scale(position, maximum, target, [-np.inf, np.inf])
            ends = ends[::-1] if high < low else ends
        else:
            value, ends = _rounded_limits(diagnosis, value, ends, target, self.optima.anchor)
        if self.curves and diagnosis.points:
            at, deviances = densify(
                [p.at for p in diagnosis.points],
                [p.deviance for p in diagnosis.points],
                profile.top.at,
            )
            own = np.array(self._own_scale(position, maximum, target, at))
            curve = relative_likelihood(own, deviances + drop)
        estimate = Estimate(name, "ok", value, se, ends[0], ends[1], likelihood=curve)
        doubt = next(filter(None, map(likelihood.doubt_at, diagnosis.crossings)), "")
        if doubt and diagnosis.shape == "peak":
            return replace(estimate, status="approximate", reason=doubt)
        if diagnosis.shape == "plateau":
            return replace(estimate, status="unidentified", reason=reasons.PLATEAU)
        if diagnosis.shape == "edge" and not maximum.logp.saturated(maximum.peak.x).any():
            return replace(estimate, status="boundary", reason=reasons.edge(value))
        if diagnosis.shape in ("limit", "edge"):
            return replace(estimate, status="boundary" if np.isfinite(value) else "infinite")
        return estimate

    def _own_scale(
        self, position: int, maximum: LocalMaximum, target: Target, at: Sequence[float] | Array
    ) -> list[float]:
        if (
            not isinstance(target, Coordinate)
            or not self.likelihood.space.is_transformed[target.index]
        ):
            return [float(value) for value in at]
        chosen = np.arange(maximum.peak.x.size) == target.index
        points = (np.where(chosen, value, maximum.peak.x) for value in at)
        return [float(self.likelihood.quantity_values(x, maximum.state)[position]) for x in points]

    @cached_property
    def _anchor_scales(self) -> Array:
        best, anchor = self.optima.best, self.optima.anchor
        if all(m.quadratic.regular for m in (best, *self._contenders)):
            return best.quadratic.curvature.scales
        return curvature_at(best.logp, anchor, best.logp.evaluate(anchor)[1]).scales

    @cached_property
    def _contenders(self) -> list[LocalMaximum]:
        """The rival peaks that stand above the cutoff, and so belong in the interval."""
        floor = self.optima.best.peak.value - self.cutoff.deviance / 2
        return [rival for rival in self.optima.local_maxima if rival.peak.value > floor]

    def _widened(self, position: int, estimate: Estimate) -> Estimate:
        """Stretch the interval over every rival that the data do not rule out."""
        if not self.intervals or not self._contenders or estimate.status == "failed":
            return estimate
        parts = [
            estimate,
            *(self._profiled(position, rival, self.cutoff.deviance) for rival in self._contenders),
        ]
        return replace(
            estimate,
            lower=-_outermost([-part.lower for part in parts]),
            upper=_outermost([part.upper for part in parts]),
            likelihood=envelope([part.likelihood for part in parts]),
        )

    def _past_poles(self, position: int, estimate: Estimate) -> Estimate:
        """Open the ends towards which a ratio runs off at a fit that the data do not rule out."""
        best, variable = self.optima.best, self.likelihood.quantities[position].variable
        if (
            not self.intervals
            or estimate.status != "ok"
            or variable in self.likelihood.factors.values
        ):
            return estimate
        found = poles(self.likelihood, position, best.quadratic, best.state, self.cutoff.deviance)
        if not (limits := [pole.limit for pole in found]):
            return estimate
        lower, upper = min(*limits, estimate.lower), max(*limits, estimate.upper)
        return replace(estimate, lower=lower, upper=upper, reason=reasons.POLE)

    def _explained(self, estimate: Estimate) -> Estimate:
        """Add the reason for a limit, and a remark on anything unusual about an ordinary MLE."""
        if estimate.status == "unidentified" and self.likelihood.structure.non_centred_unpooled:
            return Estimate(estimate.name, "unsupported", reason=reasons.NON_CENTRED)
        if estimate.status == "infinite":
            reason = reasons.infinite(estimate.value, self._why_infinite(estimate))
            return replace(estimate, reason=reason)
        if estimate.status == "boundary" and not estimate.reason:
            return replace(estimate, reason=reasons.boundary(estimate.value))
        if estimate.status != "ok":
            return estimate
        ends = np.array([estimate.lower, estimate.upper] if self.intervals else [])
        remarks = {
            reasons.NOT_SMOOTH: np.isnan(estimate.se),
            reasons.END_NOT_FOUND: np.isnan(ends).any(),
            reasons.LEVELS_OFF: np.isinf(ends).any(),
        }
        return replace(estimate, reason=" ".join(text for text, holds in remarks.items() if holds))

    def _why_infinite(self, estimate: Estimate) -> str:
        factors, about = self.likelihood.factors, annotation_of(self.likelihood.factors.model)
        # In a regression on classes, only separation can leave no finite peak.
        if self.likelihood.structure.canonical_link == "logit" and self.likelihood.space.size > 1:
            return reasons.SEPARATION
        counts = all(facts(rv).counts for rv in factors.model.observed_RVs)
        term = estimate.name in (*about.design.slopes, "Intercept") and bool(about.design.slopes)
        return reasons.ONLY_ZEROS if counts and term else reasons.LIMITING_MODEL


def at_a_limit(likelihood: Likelihood, maximum: LocalMaximum, anchor: Array) -> FoldedPeak | None:
    """Fold a peak in a limiting model, as with no overdispersion, or as a hierarchy directs."""
    space, always = likelihood.space, likelihood.fold
    if not maximum.peak.converged or maximum.unbounded or space.size < 2:
        return None
    if always is None and (maximum.quadratic.regular or likelihood.costly):
        return None
    return folded_peak(maximum.logp, maximum.peak.x, space.is_logit, anchor, always)


def _outermost(ends: list[float]) -> float:
    """An end that was not found leaves the outermost unknown, unless another has no limit."""
    return np.inf if np.inf in ends else float(np.max(ends))


def _rounded_limits(
    diagnosis: ProfileDiagnosis, value: float, ends: list[float], target: Target, anchor: Array
) -> tuple[float, list[float]]:
    """Turn a limit that was only approached, such as 3e-24 or 9e15, into what it stands for."""
    known = [p.at for p in diagnosis.points] + [target.evaluate(anchor)[0]]
    span = np.ptp([at for at in known if np.isfinite(at)] or [0.0])
    ordinary = [abs(p.at) for p in diagnosis.points if p.deviance > 0.1]

    def rounded(limit: float) -> float:
        if ordinary and abs(limit) > 1e7 * max(ordinary):
            return limit * np.inf
        nearest = float(np.round(limit))
        return nearest + 0.0 if abs(limit - nearest) < 1e-6 * min(span, 1.0) else limit

    approached = [end if end not in known else rounded(end) for end in ends]
    return (value if diagnosis.shape == "peak" else rounded(value)), approached
