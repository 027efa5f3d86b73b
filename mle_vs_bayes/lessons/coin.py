"""The coin model, for any counts and any prior. Most lessons return to it."""

from functools import cache, lru_cache

import numpy as np

from mle_vs_bayes.lessons.bench import Bench, log_prior
from mle_vs_bayes.lessons.quadrature import Distribution, midpoints
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.results.comparison import Estimate

# The cells narrow towards 0 and 1 just as a binomial likelihood does.
EDGES = np.sin(np.linspace(0, np.pi / 2, 4001)) ** 2
CELLS = midpoints(EDGES)
FLAT = "Beta(1, 1)"


def log_likelihood(heads: int, flips: int, p: Array | float) -> Array:
    return _holding(heads, flips).log_likelihood(p=p)


def relative_likelihood(heads: int, flips: int, p: Array) -> Array:
    peak = log_likelihood(heads, flips, estimate(heads, flips).value)
    return np.exp(log_likelihood(heads, flips, p) - peak)


@cache
def estimate(heads: int, flips: int) -> Estimate:
    """Return the MLE with its profile interval."""
    return _holding(heads, flips).fit()["p"]


@cache
def on_cells(heads: int, flips: int) -> Array:
    """Return the log-likelihood in each cell."""
    return log_likelihood(heads, flips, CELLS)


def chances(flips: int, p: Array | float) -> Array:
    """Return the probability of each count of heads, with a row for each `p`."""
    counts = np.arange(flips + 1)
    return np.exp(_holding(0, flips).log_likelihood(p=np.asarray(p)[..., None], heads=counts))


@lru_cache(maxsize=8)
def p_values(flips: int) -> Array:
    """Return the exact two-sided p-value against a fair coin, for each count of heads."""
    below = chances(flips, 0.5).cumsum()
    return np.minimum(2 * np.minimum(below, below[::-1]), 1)


def least_heads(flips: int, level: float) -> int:
    """Return the fewest heads, above half, whose p-value is at most `level`."""
    return flips + 1 - int(np.sum(p_values(flips)[flips // 2 :] <= level))


def bayes_factor(heads: int, flips: int) -> float:
    """Return the Bayes factor for a flat prior on p, against a fair coin."""
    ratios = np.exp(on_cells(heads, flips) - log_likelihood(heads, flips, 0.5))
    return float(prior(FLAT).masses @ ratios)


def risk_limit(trials: int) -> float:
    """Return the chance that would give no events in so many trials one time in 20."""
    return float(np.interp(-np.log(0.05), -on_cells(0, trials), CELLS))


def as_few(heads: int, flips: int, prior_text: str) -> float:
    """Return the probability that a prior gave to so many heads or fewer."""
    return float(prior(prior_text).masses @ chances(flips, CELLS)[:, : heads + 1].sum(axis=1))


def prior(text: str) -> Distribution:
    return Distribution.of(EDGES, _log_prior(text))


def posterior(heads: int, flips: int, prior_text: str) -> Distribution:
    return Distribution.of(EDGES, _log_prior(prior_text) + on_cells(heads, flips))


@cache
def _log_prior(text: str) -> Array:
    return log_prior(text, CELLS)


def _holding(heads: int, flips: int) -> Bench:
    return _bench().with_data(heads=heads, flips=flips)


@cache
def _bench() -> Bench:
    return Bench.of("coin", heads=6, flips=10)
