"""The maximum-likelihood fit: search, check, and estimate every row."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from mle_vs_bayes.fit import reasons
from mle_vs_bayes.fit.graph.functions import Values
from mle_vs_bayes.fit.likelihood.base import NO_STATE, Likelihood, Solution
from mle_vs_bayes.fit.likelihood.cutoffs import Cutoff
from mle_vs_bayes.fit.likelihood.marginal import findings
from mle_vs_bayes.fit.likelihood.marginal.likelihood import MarginalLikelihood
from mle_vs_bayes.fit.likelihood.marginal.restricted import RestrictedFit, fit_restricted
from mle_vs_bayes.fit.mle.hierarchical import (
    RowCutoff,
    describe_hierarchy,
    qualified,
    row_cutoffs,
)
from mle_vs_bayes.fit.mle.multistart import MultiStart
from mle_vs_bayes.fit.mle.optima import LocalMaximum, Optima
from mle_vs_bayes.fit.mle.profiled import Estimator, at_a_limit
from mle_vs_bayes.fit.model.quantities import Quantity
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.quadratic import QuadraticApproximation
from mle_vs_bayes.results.comparison import Estimate, MaximumLikelihood, Status
from mle_vs_bayes.results.hierarchy import Hierarchy, Integration

MOST_RESTARTS = 4


@dataclass(frozen=True)
class MLEFit:
    """The result for users, and what the other stages need to know of the maximum.

    Attributes
    ----------
    points
        Where the search ended, then a few lower peaks, on the parameters' own scales. There are
        none if no maximum could be sought.
    quadratic, state
        The position and covariance of the first, in the likelihood's space, if it is a maximum.
    regular
        Whether that maximum is finite and falls away as a parabola in every direction.
    unique
        Whether no other peak is as high.
    hierarchy
        How any latent variables were integrated out. In `points` they are at their modes.
    cutoffs
        By position, the cutoffs of the rows that do not use the common one.
    restricted
        The REML fit behind them, if there is one.
    """

    result: MaximumLikelihood
    cutoff: Cutoff
    points: tuple[Values, ...] = ()
    quadratic: QuadraticApproximation | None = None
    state: Array = field(default_factory=lambda: NO_STATE)
    regular: bool = False
    unique: bool = True
    hierarchy: Hierarchy | None = None
    cutoffs: Mapping[int, Cutoff] = field(default_factory=dict)
    restricted: RestrictedFit | None = None


def fit_maximum(
    likelihood: Likelihood,
    start: Values,
    *,
    ci_prob: float,
    seed: int,
    intervals: bool = True,
    curves: bool = True,
) -> MLEFit:
    """Find the maximum; `curves` also traces each profile far enough to draw it."""
    factors = likelihood.factors
    marginal = likelihood if isinstance(likelihood, MarginalLikelihood) else None
    if reason := likelihood.obstacle:
        return _no_maximum(likelihood, "unsupported", reason, ci_prob)
    if marginal and marginal.gives_out(start):
        return _no_maximum(likelihood, "failed", findings.UNSETTLED, ci_prob)

    multistart = MultiStart(likelihood, start)
    optima = multistart.search(seed)
    while marginal and marginal.refine(optima.best.x):
        optima = multistart.search(seed, also=optima.best.x)
    for _ in range(MOST_RESTARTS):
        cutoff = likelihood.cutoff(ci_prob, optima.best.x)
        folded = at_a_limit(likelihood, optima)
        estimator = Estimator(likelihood, optima, cutoff, intervals, curves and intervals, folded)
        restricted, rows = None, {}
        if marginal and intervals and optima.best.peak.converged and not optima.best.unbounded:
            restricted = fit_restricted(marginal, optima.best.peak.x)
        if marginal and restricted:
            rows = dict(row_cutoffs(marginal, optima.best.quadratic, restricted, ci_prob))
        estimates = _estimates(estimator, rows)
        if not estimator.higher:
            break
        # A profile ran above the peak, so that was not the maximum: climb on from there.
        again = multistart.search(seed, also=estimator.higher[0])
        if not again.best.peak.value > optima.best.peak.value:
            break
        optima = again
    else:
        estimates = [Estimate(e.name, "failed", reason=reasons.NOT_CONVERGED) for e in estimates]
    if not intervals:
        estimates = [replace(e, lower=np.nan, upper=np.nan) for e in estimates]

    best, hierarchy = optima.best, None
    points: list[Values] = [
        likelihood.space.constrain(m.x, m.state) for m in (best, *optima.local_maxima[:3])
    ]
    if marginal and marginal.integral:
        integration = marginal.integral.check(marginal.theta(best.x))
        estimates = qualified(estimates, integration, unbounded=best.unbounded)
        hierarchy = describe_hierarchy(marginal, integration, restricted, rows)
        points = [{**point, **marginal.modes(marginal.joint.pack(point))} for point in points]
    noise = [q.name for q in likelihood.quantities if q.variable == likelihood.noise]
    height = np.inf if best.unbounded else best.peak.value
    result = MaximumLikelihood(
        estimates=tuple(estimates),
        log_likelihood=height if best.peak.converged else np.nan,
        ci_prob=ci_prob,
        observations=factors.observations,
        residual_dof=None if cutoff.dof is None else int(cutoff.dof),
        noise_parameter=noise[0] if noise and cutoff.dof is not None else None,
        notes=tuple(_notes(likelihood, optima, cutoff)),
    )
    return MLEFit(
        result,
        cutoff,
        points=tuple(points),
        quadratic=replace(best.quadratic, x=best.x) if best.peak.converged else None,
        state=best.state,
        regular=not best.unbounded and best.quadratic.regular,
        unique=not optima.equivalent_maxima,
        hierarchy=hierarchy,
        cutoffs={position: row.cutoff for position, row in rows.items()},
        restricted=restricted,
    )


def _no_maximum(likelihood: Likelihood, status: Status, reason: str, ci_prob: float) -> MLEFit:
    factors, hierarchy = likelihood.factors, None
    estimates = [
        _latent(likelihood, q)
        or Estimate(q.name, status, reason=reason, discrete=factors.is_discrete(q.inputs))
        for q in likelihood.quantities
    ]
    if isinstance(likelihood, MarginalLikelihood):
        hierarchy = describe_hierarchy(likelihood, Integration(finding=reason))
    result = MaximumLikelihood(tuple(estimates), np.nan, ci_prob, factors.observations)
    return MLEFit(result, likelihood.cutoff(ci_prob, None), hierarchy=hierarchy)


def _estimates(estimator: Estimator, rows: Mapping[int, RowCutoff]) -> list[Estimate]:
    likelihood, best, exact = estimator.likelihood, estimator.optima.best, {}
    if best.peak.converged:
        peak = Solution(best.peak.x, best.limits)
        exact = likelihood.closed_forms(peak, estimator.cutoff, curves=estimator.curves)
    return [
        exact.get(i)
        or _latent(likelihood, quantity)
        or _beyond_the_data(likelihood, quantity)
        or (_with_own_cutoff(estimator, i, rows[i]) if i in rows else estimator.estimate(i))
        for i, quantity in enumerate(likelihood.quantities)
    ]


def _with_own_cutoff(estimator: Estimator, position: int, row: RowCutoff) -> Estimate:
    """Give a coefficient its t interval. The profile is then needed only to be drawn."""
    traced = estimator.curves or row.ends is None
    own = replace(estimator, cutoff=row.cutoff, intervals=traced)
    estimate = own.estimate(position)
    estimator.higher.extend(own.higher)
    if row.ends is None or estimate.status != "ok":
        return estimate
    return replace(estimate, lower=row.ends[0], upper=row.ends[1], reason="")


def _latent(likelihood: Likelihood, quantity: Quantity) -> Estimate | None:
    if set(quantity.inputs).isdisjoint(likelihood.latent):
        return None
    discrete = likelihood.factors.is_discrete(quantity.inputs)
    return Estimate(quantity.name, "latent", reason=findings.LATENT, discrete=discrete)


def _beyond_the_data(likelihood: Likelihood, quantity: Quantity) -> Estimate | None:
    """Diagnose a row that depends on a parameter which the likelihood never sees."""
    factors = likelihood.factors
    unseen = set(quantity.inputs) - set(likelihood.space.transforms)
    if quantity in likelihood.constants:
        return Estimate(quantity.name, "unsupported", reason=reasons.CONSTANT)
    if not unseen:
        return None
    discrete = factors.is_discrete(quantity.inputs)
    if unseen.intersection(factors.hyperparameters):
        return Estimate(
            quantity.name, "unsupported", reason=reasons.HYPERPARAMETER, discrete=discrete
        )
    reason = reasons.UNUSED if unseen == set(quantity.inputs) else reasons.PLATEAU
    lower, upper = likelihood.whole_range(quantity)
    return Estimate(
        quantity.name,
        "unidentified",
        lower=lower,
        upper=upper,
        reason=reason,
        discrete=discrete,
    )


def _notes(likelihood: Likelihood, optima: Optima, cutoff: Cutoff) -> Iterator[str]:
    factors, space, best = likelihood.factors, likelihood.space, optima.best
    centred = factors.hyperparameters and set(factors.parents) & set(factors.in_likelihood)
    if not likelihood.latent and (centred or (factors.non_centred and not best.quadratic.regular)):
        yield reasons.NO_POOLING
    if space.discrete and space.size:
        yield reasons.DISCRETE_HELD.format(", ".join(space.discrete))
    if optima.equivalent_maxima:
        yield reasons.EQUAL_PEAK.format(_place(likelihood, optima.equivalent_maxima[0]))
    for other in [m for m in optima.local_maxima if np.array_equal(m.state, best.state)][:6]:
        drop = best.peak.value - other.peak.value
        if (close := 2 * drop < cutoff.deviance) or other.quadratic.regular:
            yield reasons.lower_peak(_place(likelihood, other), drop, covered=close)
            break
    if optima.spikes:
        yield reasons.SPIKES


def _place(likelihood: Likelihood, maximum: LocalMaximum) -> str:
    values = likelihood.quantity_values(maximum.peak.x, maximum.state)
    seen = set(likelihood.space.transforms)
    pairs = zip(likelihood.quantities, values, strict=True)
    parts = [f"{q.name} = {value:.4g}" for q, value in pairs if set(q.inputs) <= seen]
    return ", ".join(parts[:5]) + (" and so on" if len(parts) > 5 else "")
