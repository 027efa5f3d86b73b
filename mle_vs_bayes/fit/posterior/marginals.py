"""Summaries of each row's posterior."""

import numpy as np
from arviz_stats.base import array_stats

from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.model.quantities import Quantity
from mle_vs_bayes.fit.sampling.convergence import standardised
from mle_vs_bayes.fit.sampling.density import LogPosterior
from mle_vs_bayes.fit.sampling.draws import Draws, tally
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.results.comparison import Curve, Marginal

# ArviZ's default interval, whose ends its tail ESS is for.
ARVIZ_TAIL = 0.89


def summarise(likelihood: Likelihood, sample: Draws, ci_prob: float) -> list[Marginal]:
    """Give each row its mean, SD, equal-tailed interval and diagnostics."""
    diagnostics = sample.diagnostics
    if diagnostics is None:
        return [Marginal(quantity.name) for quantity in likelihood.quantities]
    tails = [(1 - ci_prob) / 2, (1 + ci_prob) / 2]
    marginals = []
    for position, quantity in enumerate(likelihood.quantities):
        draws, pmf = sample.quantities[:, :, position], Curve()
        mean, sd = draws.mean(), draws.std(ddof=1)
        lower, upper = np.quantile(draws, tails)
        if likelihood.factors.is_discrete(quantity.inputs):
            values, weights = draws.ravel(), np.ones(draws.size)
            if sample.exact:
                values, weights = sample.exact[0][:, position], sample.exact[1]
            pmf = tally(values, weights)
            mean = np.average(values, weights=weights)
            sd = np.sqrt(np.average((values - mean) ** 2, weights=weights))
            lower, upper = np.quantile(values, tails, weights=weights, method="inverted_cdf")
        marginals.append(
            Marginal(
                quantity.name,
                mean=float(mean),
                sd=float(sd),
                lower=float(lower),
                upper=float(upper),
                ess_bulk=float(diagnostics.ess_bulk[position]),
                ess_tail=float(diagnostics.ess_tail[position]),
                r_hat=float(diagnostics.r_hat[position]),
                probabilities=pmf,
            )
        )
    return marginals


def tail_ess(draws: Array) -> float:
    """Return ArviZ's default tail ESS. The sampler's check is at 5% and 95%, which is stricter."""
    return float(array_stats.ess(standardised(draws), method="tail", prob=ARVIZ_TAIL))


def exact_density(density: LogPosterior, sample: Draws, quantity: Quantity) -> Curve:
    """Return prior times likelihood, normalised, where the row is the model's only parameter.

    A KDE of the draws would hide that under a flat prior it has exactly the likelihood's shape.
    """
    space = density.space
    alone = space.size == 1 and not space.discrete and space.coordinate(quantity.variable, 0) == 0
    if sample.x is None or not alone:
        return Curve()
    even = np.linspace(sample.x.min(), sample.x.max(), 150)
    tails = np.ptp(sample.x) * np.geomspace(0.01, 1, 20)
    bulk = np.quantile(sample.x, np.linspace(0.01, 0.99, 50))
    x = np.unique([*even, *bulk, *(even[0] - tails), *(even[-1] + tails)])[:, None]
    with_jacobian, own = (
        np.array([density.logp(density.states[0], jacobian=j).value(point) for point in x])
        for j in (True, False)
    )
    shift = with_jacobian.max()
    densities = np.exp(own - shift) / np.trapezoid(np.exp(with_jacobian - shift), x[:, 0])
    values = space.constrain_draws(x)[quantity.variable].ravel()
    values, first = np.unique(values, return_index=True)
    return Curve(tuple(values.tolist()), tuple(densities[first].tolist()))
