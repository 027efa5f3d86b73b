"""The maximum-likelihood fit: search, check, and estimate every row."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from mle_vs_bayes.fit import reasons
from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.likelihood.base import Likelihood, Solution
from mle_vs_bayes.fit.likelihood.cutoffs import Cutoff
from mle_vs_bayes.fit.likelihood.strata import Strata, strata_of
from mle_vs_bayes.fit.mle.multistart import MultiStart
from mle_vs_bayes.fit.mle.optima import LocalMaximum, Optima
from mle_vs_bayes.fit.mle.profiled import Estimator, at_a_limit
from mle_vs_bayes.fit.model.quantities import Quantity
from mle_vs_bayes.fit.model.unconstrained import NO_STATE
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.optimise.quadratic import QuadraticApproximation
from mle_vs_bayes.progress import counted
from mle_vs_bayes.results.comparison import Estimate, MaximumLikelihood, Status
from mle_vs_bayes.results.hierarchy import Hierarchy, Integration

# A search whose profiles run above its peak this many times is not converging.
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
    strata
        What gives each coefficient a cutoff of its own, in place of the common `cutoff`.
    ends
        The points at which the coefficients' intervals end.
    """

    result: MaximumLikelihood
    cutoff: Cutoff
    points: tuple[Values, ...] = ()
    quadratic: QuadraticApproximation | None = None
    state: Array = field(default_factory=lambda: NO_STATE)
    regular: bool = False
    unique: bool = True
    hierarchy: Hierarchy | None = None
    strata: Strata | None = None
    ends: tuple[Array, ...] = ()

    def cutoff_of(self, likelihood: Likelihood, position: int) -> Cutoff:
        """Return the cutoff that a row's interval uses."""
        return _own_cutoff(likelihood, self.strata, position, self.cutoff)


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
    if reason := likelihood.obstacle:
        return _no_maximum(likelihood, "unsupported", reason, ci_prob)
    if reason := likelihood.failure(start):
        return _no_maximum(likelihood, "failed", reason, ci_prob)

    multistart = MultiStart(likelihood, start)
    optima = multistart.search(seed)
    while likelihood.refine(optima.best.x):
        optima = multistart.climb_again(optima)
    refined, restarts = False, 0
    while restarts < MOST_RESTARTS:
        cutoff = likelihood.cutoff(ci_prob, optima.best.x)
        folded = cache(partial(at_a_limit, likelihood, anchor=optima.anchor))
        estimator = Estimator(likelihood, optima, cutoff, intervals, curves and intervals, folded)
        bounded = intervals and optima.best.peak.converged and not optima.best.unbounded
        strata = strata_of(likelihood, optima.best.quadratic) if bounded else None
        rows, estimates, visited = _estimates(estimator, strata), [], estimator.visited
        while not visited.higher and (estimate := next(rows, None)):
            estimates.append(estimate)
        if visited.higher:  # A profile ran above the peak: climb on from there.
            if likelihood.refine_at_ends(visited.higher):  # It may have been an integral's error.
                optima = multistart.climb_again(optima)
                continue
            again = multistart.search(seed, also=visited.higher[0])
            if again.best.peak.value > optima.best.peak.value:
                if reason := likelihood.failure_at(again.best.x):
                    return _no_maximum(likelihood, "failed", reason, ci_prob)
                optima, restarts = again, restarts + 1
                continue
        estimates.extend(rows)
        if refined or not (refined := likelihood.refine_at_ends(visited.ends + visited.lost)):
            break
        optima = multistart.climb_again(optima)
    else:
        names = (quantity.name for quantity in likelihood.quantities)
        estimates = [Estimate(name, "failed", reason=reasons.NOT_CONVERGED) for name in names]
    if not intervals:
        estimates = [replace(e, lower=np.nan, upper=np.nan) for e in estimates]

    best = optima.best
    estimates, hierarchy = likelihood.qualify(estimates, best.x, unbounded=best.unbounded)
    points = [likelihood.space.constrain(m.x, m.state) for m in (best, *optima.local_maxima[:3])]
    noise = [q.name for q in likelihood.quantities if q.variable == likelihood.noise]
    supremum = np.inf if best.unbounded else best.peak.value
    result = MaximumLikelihood(
        estimates=tuple(estimates),
        log_likelihood=supremum if best.peak.converged else np.nan,
        ci_prob=ci_prob,
        observations=factors.observations,
        residual_dof=None if cutoff.dof is None else int(cutoff.dof),
        noise_parameter=noise[0] if noise and cutoff.dof is not None else None,
        notes=tuple(_notes(likelihood, optima, cutoff)),
    )
    return MLEFit(
        result,
        cutoff,
        points=tuple({**point, **likelihood.conditional_modes(point)} for point in points),
        quadratic=replace(best.quadratic, x=best.x) if best.peak.converged else None,
        state=best.state,
        regular=not best.unbounded and best.quadratic.regular and not likelihood.ridges,
        unique=not optima.equivalent_maxima,
        hierarchy=hierarchy,
        strata=strata,
        ends=tuple(visited.ends),
    )


def _no_maximum(likelihood: Likelihood, status: Status, reason: str, ci_prob: float) -> MLEFit:
    factors = likelihood.factors
    estimates = [
        _latent(likelihood, q)
        or Estimate(q.name, status, reason=reason, discrete=factors.is_discrete(q.inputs))
        for q in likelihood.quantities
    ]
    hierarchy = likelihood.describe_hierarchy(Integration(finding=reason))
    result = MaximumLikelihood(tuple(estimates), np.nan, ci_prob, factors.observations)
    return MLEFit(result, likelihood.cutoff(ci_prob, None), hierarchy=hierarchy)


def _estimates(estimator: Estimator, strata: Strata | None) -> Iterator[Estimate]:
    likelihood, best, exact = estimator.likelihood, estimator.optima.best, {}
    if best.peak.converged:
        peak = Solution(best.peak.x, best.limits)
        exact = likelihood.closed_forms(peak, estimator.cutoff, curves=estimator.curves)
    return (
        exact.get(i)
        or _latent(likelihood, quantity)
        or _beyond_the_data(likelihood, quantity)
        or _collinear(likelihood, i, best.peak.x)
        or _profiled(estimator, i, _own_cutoff(likelihood, strata, i, estimator.cutoff))
        for i, quantity in enumerate(counted(likelihood.quantities))
    )


def _own_cutoff(
    likelihood: Likelihood, strata: Strata | None, position: int, common: Cutoff
) -> Cutoff:
    inputs = set(likelihood.quantities[position].inputs)
    if strata is None or not inputs or not inputs <= likelihood.space.slices.keys():
        return common
    return strata.cutoff_of(common.ci_prob, likelihood.target(position))


def _profiled(estimator: Estimator, position: int, cutoff: Cutoff) -> Estimate:
    if cutoff == estimator.cutoff or cutoff.dof is None:
        return estimator.estimate(position)
    if cutoff.dof == 0:
        return _unidentified(estimator.likelihood, position, reasons.SATURATED)
    estimate = replace(estimator, cutoff=cutoff).estimate(position)
    return replace(estimate, dof=cutoff.dof)


def _collinear(likelihood: Likelihood, position: int, x: Array) -> Estimate | None:
    ridges = likelihood.ridges
    if ridges and ridges.not_estimable(likelihood.target(position).evaluate(x)[1]):
        return _unidentified(likelihood, position, reasons.COLLINEAR)
    return None


def _unidentified(likelihood: Likelihood, position: int, reason: str) -> Estimate:
    quantity = likelihood.quantities[position]
    ends = likelihood.space.bounds(quantity.variable, quantity.index) or (-np.inf, np.inf)
    return Estimate(quantity.name, "unidentified", lower=ends[0], upper=ends[1], reason=reason)


def _latent(likelihood: Likelihood, quantity: Quantity) -> Estimate | None:
    if set(quantity.inputs).isdisjoint(likelihood.latent):
        return None
    discrete = likelihood.factors.is_discrete(quantity.inputs)
    return Estimate(quantity.name, "latent", reason=reasons.LATENT, discrete=discrete)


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
    structure, space, best = likelihood.structure, likelihood.space, optima.best
    if structure.centred_unpooled or (
        structure.non_centred_unpooled and not best.quadratic.regular
    ):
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
