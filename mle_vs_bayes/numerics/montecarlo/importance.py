"""Importance sampling from a mixture of Student t's that is fitted to the target.

Its points are quasi-random, so in a few dimensions it is nearly as exact as quadrature.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats
from scipy import linalg, special
from scipy.stats import qmc

from mle_vs_bayes.numerics.log_density import Array

# Independent batches, whose spread gives the Monte Carlo error.
BATCHES = 8
MOST_ROUNDS = 8
PILOT_SIZE = 256
# Vehtari et al. (2024), Pareto smoothed importance sampling.
RELIABLE_PARETO_K = 0.7


@dataclass(frozen=True)
class StudentT:
    """A multivariate t, whose scale matrix is factor @ factor.T with a lower triangular factor."""

    centre: Array
    factor: Array
    nu: float = 6.0

    @classmethod
    def fit(cls, x: Array, weights: Array | None = None) -> "StudentT":
        """Match the moments. Raises `LinAlgError` if the points do not span the space."""
        covariance = np.atleast_2d(np.cov(x.T, aweights=weights))
        return cls(np.average(x, axis=0, weights=weights), np.linalg.cholesky(covariance))

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        uniform = qmc.Sobol(self.centre.size + 1, rng=rng).random(size).clip(1e-12, 1 - 1e-12)
        if self.centre.size == 1:  # One coordinate is then enough, and is spread more evenly.
            return self.centre + special.stdtrit(self.nu, uniform[:, :1]) * self.factor
        radius = np.sqrt(self.nu / special.chdtri(self.nu, uniform[:, -1:]))
        return self.centre + radius * special.ndtri(uniform[:, :-1]) @ self.factor.T

    def standardised(self, x: Array) -> Array:
        return linalg.solve_triangular(self.factor, (x - self.centre).T, lower=True).T

    def logpdf(self, x: Array) -> Array:
        size, nu = self.centre.size, self.nu
        squares = np.sum(self.standardised(x) ** 2, axis=1)
        constant = special.gammaln((nu + size) / 2) - special.gammaln(nu / 2)
        constant -= size / 2 * np.log(nu * np.pi) + np.log(np.diag(self.factor)).sum()
        return constant - (nu + size) / 2 * np.log1p(squares / nu)


def adapt(target: Callable[[Array], Array], guess: StudentT, rng: np.random.Generator) -> StudentT:
    """Move a proposal, by its weighted moments, until it covers the target."""
    size = PILOT_SIZE * 2 ** int(np.log2(guess.centre.size) + 1)
    last = 0.0
    for _ in range(MOST_ROUNDS):
        x, log_proposal = mixture([guess, widened(guess)], size, rng)
        log_weights = target(x) - log_proposal
        share = effective_share(log_weights)
        # In many dimensions no one t does better than a modest share.
        settled, last = share > 0.3 or 0.05 < share < 1.2 * last, share
        # Clipping keeps the few heaviest points from shrinking the proposal onto themselves.
        cap = np.sort(log_weights)[-10 - 5 * guess.centre.size]
        guess = StudentT.fit(x, np.exp(np.minimum(log_weights - cap, 0)))
        if settled:
            break
    return guess


def widened(proposal: StudentT) -> StudentT:
    """Return a defensive partner, whose tails are heavier than those of any usual target."""
    return StudentT(proposal.centre, proposal.factor, nu=1.0)


def mixture(parts: list[StudentT], size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return `size` points, a power of 2, from each part, and the mixture's log density at them."""
    x = np.concatenate([part.draw(size, rng) for part in parts])
    return x, special.logsumexp([part.logpdf(x) for part in parts], axis=0)


def pareto_k(weights: Array) -> float:
    """Return the tail index of weights by chain and draw. A tail that is all tied has a bound."""
    try:
        return float(array_stats.pareto_khat(weights, tail="right"))
    except ValueError:
        return 0.0


def effective_share(log_weights: Array) -> float:
    """Return Kish's effective sample size, as a share of the points."""
    weights = np.exp(log_weights - log_weights.max())
    return float(np.nan_to_num(weights.sum() ** 2 / (weights @ weights) / weights.size))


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
