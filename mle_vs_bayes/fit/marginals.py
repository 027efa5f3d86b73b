"""Summaries of each row's posterior."""

from collections.abc import Sequence

import numpy as np

from mle_vs_bayes.fit.density import Density
from mle_vs_bayes.fit.likelihood import Likelihood
from mle_vs_bayes.fit.rows import Row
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
        mean, sd = draws.mean(), draws.std(ddof=1)
        lower, upper = np.quantile(draws, tails)
        if likelihood.anatomy.is_discrete(row.inputs):
            values, weights = draws.ravel(), np.ones(draws.size)
            if sample.exact:
                values, weights = sample.exact[0][:, position], sample.exact[1]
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
                ess_bulk=float(checks.ess_bulk[position]),
                ess_tail=float(checks.ess_tail[position]),
                r_hat=float(checks.r_hat[position]),
                probabilities=bars,
            )
        )
    return marginals


def exact_density(density: Density, sample: Sample, row: Row) -> Curve:
    """Return prior times likelihood, normalised, where the row is the model's only parameter.

    Smoothed draws would hide that under a flat prior it has exactly the likelihood's shape.
    """
    space = density.space
    alone = space.size == 1 and not space.discrete and space.coordinate(row.variable, 0) == 0
    if sample.x is None or not alone:
        return Curve()
    even = np.linspace(sample.x.min(), sample.x.max(), 150)
    outward = np.ptp(sample.x) * np.geomspace(0.01, 1, 20)
    bulk = np.quantile(sample.x, np.linspace(0.01, 0.99, 50))
    x = np.unique([*even, *bulk, *(even[0] - outward), *(even[-1] + outward)])[:, None]
    with_jacobian, own = (
        np.array([density.surface(density.states[0], jacobian=j).value(point) for point in x])
        for j in (True, False)
    )
    top = with_jacobian.max()
    heights = np.exp(own - top) / np.trapezoid(np.exp(with_jacobian - top), x[:, 0])
    values = space.unpack_draws(x, np.zeros((len(x), 0)))[row.variable].ravel()
    values, first = np.unique(values, return_index=True)
    return Curve(tuple(values.tolist()), tuple(heights[first].tolist()))


def tally(values: Array, weights: Array | Sequence[float]) -> Curve:
    """Return the probability of each distinct value."""
    distinct, which = np.unique(values, return_inverse=True)
    totals = np.bincount(which, weights)
    return Curve(tuple(distinct.tolist()), tuple((totals / totals.sum()).tolist()))
