"""Importance weights: their effective size, their tail, and quantiles with their errors."""

from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats
from scipy import special

from mle_vs_bayes.numerics.log_density import Array

# Independent batches, whose spread gives the Monte Carlo error.
BATCHES = 8
# Vehtari et al. (2024), Pareto smoothed importance sampling.
RELIABLE_PARETO_K = 0.7


def effective_size(log_weights: Array, log_ratios: Array | None = None) -> Array:
    """Return Kish's effective sample size, along the first axis.

    Given `log_ratios`, the log of the target over another proposal at the same points, estimate
    the size that as many points from that proposal would have.
    """
    log_ratios = log_weights if log_ratios is None else log_ratios
    total, squares = special.logsumexp([log_weights, log_weights + log_ratios], axis=1)
    return np.nan_to_num(np.exp(2 * total - squares))


def effective_share(log_weights: Array, log_ratios: Array | None = None) -> float:
    """The same, as a share of the points."""
    return float(effective_size(log_weights, log_ratios)) / log_weights.size


def pareto_k(weights: Array) -> float:
    """Return the tail index of weights by chain and draw. A tail that is all tied has a bound."""
    try:
        return float(array_stats.pareto_khat(weights, tail="right"))
    except ValueError:
        return 0.0


@dataclass(frozen=True)
class Weighted:
    """Values by point and quantity, with weights. The points are in `BATCHES` runs."""

    values: Array
    log_weights: Array

    def quantiles(self, shares: Array) -> tuple[Array, Array]:
        """Return the quantiles by share and quantity, and the same for each batch."""

        def of(part: Array) -> Array:
            weights = np.exp(self.log_weights[part] - self.log_weights[part].max())
            values = np.nan_to_num(self.values[part])
            return np.quantile(values, shares, axis=0, weights=weights, method="inverted_cdf")

        every = np.arange(len(self.values))
        return of(every), np.array([of(part) for part in np.array_split(every, BATCHES)])


def batch_error(estimates: Array) -> Array:
    """Return the Monte Carlo error of an estimate, from the same estimate in each batch."""
    return estimates.std(axis=0, ddof=1) / np.sqrt(BATCHES)
