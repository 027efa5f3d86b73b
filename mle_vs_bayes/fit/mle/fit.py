"""The maximum-likelihood fit: search, check, and estimate every row."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from mle_vs_bayes.fit import reasons
from mle_vs_bayes.fit.graph.functions import Values
from mle_vs_bayes.fit.likelihood.base import NO_STATE, Likelihood, Solution
from mle_vs_bayes.fit.likelihood.cutoffs import Cutoff
from mle_vs_bayes.fit.mle.multistart import LocalMaximum, MultiStart, Optima
from mle_vs_bayes.fit.mle.profiled import Estimator
from mle_vs_bayes.fit.model.quantities import Quantity
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.quadratic import QuadraticApproximation
from mle_vs_bayes.results.comparison import Estimate, MaximumLikelihood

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
    """

    result: MaximumLikelihood
    cutoff: Cutoff
    points: tuple[Values, ...] = ()
    quadratic: QuadraticApproximation | None = None
    state: Array = field(default_factory=lambda: NO_STATE)
    regular: bool = False
    unique: bool = True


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
    factors, cutoff = likelihood.factors, likelihood.cutoff(ci_prob, None)
    if reason := likelihood.obstacle:
        estimates = [
            Estimate(q.name, "unsupported", reason=reason, discrete=factors.is_discrete(q.inputs))
            for q in likelihood.quantities
        ]
        return MLEFit(
            MaximumLikelihood(tuple(estimates), np.nan, ci_prob, cutoff.observations), cutoff
        )

    multistart = MultiStart(likelihood, start)
    optima = multistart.search(seed)
    for _ in range(MOST_RESTARTS):
        cutoff = likelihood.cutoff(ci_prob, optima.best.peak.x)
        estimator = Estimator(likelihood, optima, cutoff, intervals, curves and intervals)
        estimates = _estimates(estimator)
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

    best = optima.best
    noise = [q.name for q in likelihood.quantities if q.variable == likelihood.noise]
    height = np.inf if best.unbounded else best.peak.value
    result = MaximumLikelihood(
        estimates=tuple(estimates),
        log_likelihood=height if best.peak.converged else np.nan,
        ci_prob=ci_prob,
        observations=cutoff.observations,
        residual_dof=cutoff.dof,
        noise_parameter=noise[0] if noise and cutoff.dof is not None else None,
        notes=tuple(_notes(likelihood, optima, cutoff)),
    )
    peaks = (best, *optima.local_maxima[:3])
    return MLEFit(
        result,
        cutoff,
        points=tuple(likelihood.space.constrain(m.peak.x, m.state) for m in peaks),
        quadratic=best.quadratic if best.peak.converged else None,
        state=best.state,
        regular=not best.unbounded and best.quadratic.regular,
        unique=not optima.equivalent_maxima,
    )


def _estimates(estimator: Estimator) -> list[Estimate]:
    likelihood, best, exact = estimator.likelihood, estimator.optima.best, {}
    if best.peak.converged:
        peak = Solution(best.peak.x, best.limits)
        exact = likelihood.closed_forms(peak, estimator.cutoff, curves=estimator.curves)
    return [
        exact.get(i) or _beyond_the_data(likelihood, quantity) or estimator.estimate(i)
        for i, quantity in enumerate(likelihood.quantities)
    ]


def _beyond_the_data(likelihood: Likelihood, quantity: Quantity) -> Estimate | None:
    """Diagnose a row that depends on a parameter which the likelihood never sees."""
    factors = likelihood.factors
    unseen = set(quantity.inputs) - set(factors.in_likelihood)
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
    centred = factors.hyperparameters and set(factors.latent) & set(factors.in_likelihood)
    if centred or (factors.non_centred and not best.quadratic.regular):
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
    seen = set(likelihood.factors.in_likelihood)
    pairs = zip(likelihood.quantities, values, strict=True)
    parts = [f"{q.name} = {value:.4g}" for q, value in pairs if set(q.inputs) <= seen]
    return ", ".join(parts[:5]) + (" and so on" if len(parts) > 5 else "")
