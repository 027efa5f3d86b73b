"""The maximum-likelihood fit: search, check, and estimate every row."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mle_vs_bayes.fit import reasons
from mle_vs_bayes.fit.cutoffs import Cutoff
from mle_vs_bayes.fit.estimates import Estimator
from mle_vs_bayes.fit.exact import ExactRows
from mle_vs_bayes.fit.likelihood import Likelihood
from mle_vs_bayes.fit.rows import Row
from mle_vs_bayes.fit.search import Maximum, Search, Searcher
from mle_vs_bayes.results import Estimate, MaximumLikelihood

MOST_RESTARTS = 4


@dataclass(frozen=True)
class MaximumFit:
    """The result for users, and the peaks behind it, which are None if none could be sought."""

    result: MaximumLikelihood
    search: Search | None
    cutoff: Cutoff


class Maximiser:
    """Fits a likelihood to the observations it holds, as often as they are refilled."""

    def __init__(
        self, likelihood: Likelihood, start: Mapping[str, Any] | None, *, find_map: bool = True
    ) -> None:
        self.likelihood = likelihood
        self.start = likelihood.starting_point(start)
        self._searcher = Searcher(likelihood, self.start, find_map=find_map)
        self._exact = ExactRows(likelihood, likelihood.gaussian) if likelihood.gaussian else None

    def fit(
        self, *, ci_prob: float, seed: int, intervals: bool = True, curves: bool = True
    ) -> MaximumFit:
        """Find the maximum; `curves` also traces each profile far enough to draw it."""
        likelihood = self.likelihood
        cutoff = Cutoff(ci_prob, likelihood.anatomy.observations, None)
        if likelihood.obstacle:
            rows = [
                Estimate(
                    r.name,
                    "unsupported",
                    reason=likelihood.obstacle,
                    discrete=likelihood.anatomy.is_discrete(r.inputs),
                )
                for r in likelihood.rows
            ]
            result = MaximumLikelihood(tuple(rows), np.nan, ci_prob, cutoff.observations)
            return MaximumFit(result, None, cutoff)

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
        noise = [r.name for r in likelihood.rows if gaussian and r.variable == gaussian.noise]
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
        return MaximumFit(result, search, cutoff)

    def _residual_dof(self, best: Maximum) -> int | None:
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
            exact.get(position) or self._beyond_the_data(row) or estimator.estimate(position)
            for position, row in enumerate(self.likelihood.rows)
        ]

    def _beyond_the_data(self, row: Row) -> Estimate | None:
        """Diagnose a row that depends on a parameter which the likelihood never sees."""
        anatomy = self.likelihood.anatomy
        unseen = set(row.inputs) - set(anatomy.in_likelihood)
        if row in self.likelihood.fixed_rows:
            return Estimate(row.name, "unsupported", reason=reasons.CONSTANT)
        if not unseen:
            return None
        discrete = anatomy.is_discrete(row.inputs)
        if unseen.intersection(anatomy.hyperparameters):
            return Estimate(
                row.name, "unsupported", reason=reasons.HYPERPARAMETER, discrete=discrete
            )
        reason = reasons.UNUSED if unseen == set(row.inputs) else reasons.PLATEAU
        lower, upper = self.likelihood.whole_range(row)
        return Estimate(
            row.name, "unidentified", lower=lower, upper=upper, reason=reason, discrete=discrete
        )

    def _notes(self, search: Search, cutoff: Cutoff) -> list[str]:
        likelihood, best = self.likelihood, search.best
        anatomy, notes = likelihood.anatomy, []
        latent = [name for name in anatomy.latent if name in anatomy.in_likelihood]
        if (latent and anatomy.hyperparameters) or (
            anatomy.non_centred and not best.summit.regular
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
        if search.mirrors:
            notes.append(
                f"Another peak is just as high, at {self._place(search.mirrors[0])}. "
                "The estimates and intervals describe the peak reached from the start."
            )
        rivals = [rival for rival in search.rivals if np.array_equal(rival.state, best.state)]
        for rival in rivals[:6]:
            drop = best.peak.value - rival.peak.value
            close = 2 * drop < cutoff.deviance
            if close or rival.summit.regular:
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

    def _place(self, maximum: Maximum) -> str:
        values = self.likelihood.row_values(maximum.peak.x, maximum.state)
        seen = set(self.likelihood.anatomy.in_likelihood)
        pairs = zip(self.likelihood.rows, values, strict=True)
        parts = [f"{row.name} = {value:.4g}" for row, value in pairs if set(row.inputs) <= seen]
        return ", ".join(parts[:5]) + (" and so on" if len(parts) > 5 else "")
