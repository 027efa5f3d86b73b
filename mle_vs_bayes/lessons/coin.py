"""The coin model, for any counts and any prior. Most lessons return to it."""

from functools import cache

import numpy as np

from mle_vs_bayes.lessons.bench import Bench, log_prior
from mle_vs_bayes.lessons.quadrature import Distribution, midpoints
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.results.comparison import Estimate

# The cells narrow towards 0 and 1 just as a binomial likelihood does.
EDGES = np.sin(np.linspace(0, np.pi / 2, 4001)) ** 2
CELLS = midpoints(EDGES)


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
