"""Summaries of each row's posterior."""

from collections.abc import Sequence

import numpy as np

from mle_vs_bayes.fit.checks import mean_error
from mle_vs_bayes.fit.likelihood import Likelihood
from mle_vs_bayes.fit.sampling import Sample
from mle_vs_bayes.numerics.surface import Array
from mle_vs_bayes.results import Curve, Marginal


def summarise(likelihood: Likelihood, sample: Sample, ci_prob: float) -> list[Marginal]:
    """Give each row its mean, SD, equal-tailed interval and diagnostics."""
    checks = sample.checks
    if checks is None:
        return [Marginal(row.name) for row in likelihood.rows]
    tails = [(1 - ci_prob) / 2, (1 + ci_prob) / 2]
    marginals = []
    for position, row in enumerate(likelihood.rows):
        draws, bars = sample.rows[:, :, position], Curve()
        mean, sd, error = draws.mean(), draws.std(ddof=1), mean_error(draws)
        lower, upper = np.quantile(draws, tails)
        if likelihood.anatomy.is_discrete(row.inputs):
            values, weights = draws.ravel(), np.ones(draws.size)
            if sample.exact:
                values, weights, error = sample.exact[0][:, position], sample.exact[1], 0.0
            bars = tally(values, weights)
            mean = np.average(values, weights=weights)
            sd = np.sqrt(np.average((values - mean) ** 2, weights=weights))
            lower, upper = np.quantile(values, tails, weights=weights, method="inverted_cdf")
        marginals.append(
            Marginal(
                row.name,
                mean=float(mean),
                sd=float(sd),
                lower=float(lower),
                upper=float(upper),
                mcse=error,
                ess_bulk=float(checks.ess_bulk[position]),
                ess_tail=float(checks.ess_tail[position]),
                r_hat=float(checks.r_hat[position]),
                probabilities=bars,
            )
        )
    return marginals


def tally(values: Array, weights: Array | Sequence[float]) -> Curve:
    """Return the probability of each distinct value."""
    distinct, which = np.unique(values, return_inverse=True)
    totals = np.bincount(which, weights)
    return Curve(tuple(distinct.tolist()), tuple((totals / totals.sum()).tolist()))
