"""The maximum-likelihood fit: search, check, and estimate every row."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mle_vs_bayes.fit.likelihood.compiled import Likelihood
from mle_vs_bayes.fit.mle import reasons
from mle_vs_bayes.fit.mle.closed_form import ClosedForms
from mle_vs_bayes.fit.mle.cutoffs import Cutoff
from mle_vs_bayes.fit.mle.multistart import LocalMaximum, MultiStart, Optima
from mle_vs_bayes.fit.mle.profiled import Estimator
from mle_vs_bayes.fit.model.quantities import Quantity
from mle_vs_bayes.results.comparison import Estimate, MaximumLikelihood

MOST_RESTARTS = 4


@dataclass(frozen=True)
class MLEFit:
    """The result for users, and the peaks behind it, which are None if none could be sought."""

    result: MaximumLikelihood
    search: Optima | None
    cutoff: Cutoff


class MLEFitter:
    """Fits a likelihood to the observations it holds, as often as they are refilled."""

    def __init__(
        self, likelihood: Likelihood, start: Mapping[str, Any] | None, *, find_map: bool = True
    ) -> None:
        self.likelihood = likelihood
        self.start = likelihood.starting_point(start)
        self._searcher = MultiStart(likelihood, self.start, find_map=find_map)
        self._exact = ClosedForms(likelihood, likelihood.gaussian) if likelihood.gaussian else None

    def fit(
        self, *, ci_prob: float, seed: int, intervals: bool = True, curves: bool = True
    ) -> MLEFit:
        """Find the maximum; `curves` also traces each profile far enough to draw it."""
        likelihood = self.likelihood
        cutoff = Cutoff(ci_prob, likelihood.factors.observations, None)
        if likelihood.obstacle:
            quantities = [
                Estimate(
                    r.name,
                    "unsupported",
                    reason=likelihood.obstacle,
                    discrete=likelihood.factors.is_discrete(r.inputs),
                )
                for r in likelihood.quantities
            ]
            result = MaximumLikelihood(tuple(quantities), np.nan, ci_prob, cutoff.observations)
            return MLEFit(result, None, cutoff)

        search = self._searcher.search(seed)
        for _ in range(MOST_RESTARTS):
            cutoff = replace(cutoff, dof=self._residual_dof(search.best))
            estimator = Estimator(likelihood, search, cutoff, intervals, curves and intervals)
            estimates = self._estimates(estimator)
            if not estimator.higher:
                break
            # A profile ran above the peak, so that was not the maximum: climb on from there.
            again = self._searcher.search(seed, also=estimator.higher[0])
            if not again.best.peak.value > search.best.peak.value:
                break
            search = again
        else:
            estimates = [
                Estimate(e.name, "failed", reason=reasons.NOT_CONVERGED) for e in estimates
            ]
        if not intervals:
            estimates = [replace(e, lower=np.nan, upper=np.nan) for e in estimates]

        best, gaussian = search.best, likelihood.gaussian
        noise = [r.name for r in likelihood.quantities if gaussian and r.variable == gaussian.noise]
        height = np.inf if best.unbounded else best.peak.value
        result = MaximumLikelihood(
            estimates=tuple(estimates),
            log_likelihood=height if best.peak.converged else np.nan,
            ci_prob=ci_prob,
            observations=cutoff.observations,
            residual_dof=cutoff.dof,
            noise_parameter=noise[0] if noise and cutoff.dof is not None else None,
            notes=tuple(self._notes(search, cutoff)),
        )
        return MLEFit(result, search, cutoff)

    def _residual_dof(self, best: LocalMaximum) -> int | None:
        """Return n - p if the noise is normal and its SD is free to reach its MLE."""
        gaussian = self.likelihood.gaussian
        if gaussian is None or not gaussian.noise_is_fitted(best.peak.x):
            return None
        return gaussian.response.size - gaussian.rank(best.peak.x)

    def _estimates(self, estimator: Estimator) -> list[Estimate]:
        best, exact = estimator.search.best, {}
        if self._exact and estimator.cutoff.dof is not None and best.peak.converged:
            exact = self._exact.estimates(best, estimator.cutoff, curves=estimator.curves)
        return [
            exact.get(position) or self._beyond_the_data(quantity) or estimator.estimate(position)
            for position, quantity in enumerate(self.likelihood.quantities)
        ]

    def _beyond_the_data(self, quantity: Quantity) -> Estimate | None:
        """Diagnose a row that depends on a parameter which the likelihood never sees."""
        factors = self.likelihood.factors
        unseen = set(quantity.inputs) - set(factors.in_likelihood)
        if quantity in self.likelihood.constants:
            return Estimate(quantity.name, "unsupported", reason=reasons.CONSTANT)
        if not unseen:
            return None
        discrete = factors.is_discrete(quantity.inputs)
        if unseen.intersection(factors.hyperparameters):
            return Estimate(
                quantity.name, "unsupported", reason=reasons.HYPERPARAMETER, discrete=discrete
            )
        reason = reasons.UNUSED if unseen == set(quantity.inputs) else reasons.PLATEAU
        lower, upper = self.likelihood.whole_range(quantity)
        return Estimate(
            quantity.name,
            "unidentified",
            lower=lower,
            upper=upper,
            reason=reason,
            discrete=discrete,
        )

    def _notes(self, search: Optima, cutoff: Cutoff) -> list[str]:
        likelihood, best = self.likelihood, search.best
        factors, notes = likelihood.factors, []
        latent = [name for name in factors.latent if name in factors.in_likelihood]
        if (latent and factors.hyperparameters) or (
            factors.non_centred and not best.quadratic.regular
        ):
            notes.append(
                "The likelihood treats the groups' effects as free unknowns, with no pooling. It "
                "is not the marginal likelihood that a mixed-model fit would maximise."
            )
        if likelihood.space.discrete and likelihood.space.size:
            notes.append(
                f"Standard errors hold {', '.join(likelihood.space.discrete)} at the MLE; the "
                "intervals allow for its other values."
            )
        if search.equivalent_maxima:
            notes.append(
                f"Another peak is just as high, at {self._place(search.equivalent_maxima[0])}. "
                "The estimates and intervals describe the peak reached from the start."
            )
        local_maxima = [
            rival for rival in search.local_maxima if np.array_equal(rival.state, best.state)
        ]
        for rival in local_maxima[:6]:
            drop = best.peak.value - rival.peak.value
            close = 2 * drop < cutoff.deviance
            if close or rival.quadratic.regular:
                effect = "The intervals stretch to cover it." if close else "The data rule it out."
                notes.append(
                    f"The likelihood has a lower peak at {self._place(rival)}, down by {drop:.3g} "
                    f"in log-likelihood. {effect}"
                )
                break
        if search.spikes:
            notes.append(
                "The likelihood is also unbounded where a spread shrinks onto single observations. "
                "Such spikes are set aside, and the estimates are the highest ordinary peak."
            )
        return notes

    def _place(self, maximum: LocalMaximum) -> str:
        values = self.likelihood.quantity_values(maximum.peak.x, maximum.state)
        seen = set(self.likelihood.factors.in_likelihood)
        pairs = zip(self.likelihood.quantities, values, strict=True)
        parts = [
            f"{quantity.name} = {value:.4g}"
            for quantity, value in pairs
            if set(quantity.inputs) <= seen
        ]
        return ", ".join(parts[:5]) + (" and so on" if len(parts) > 5 else "")
