"""One model, compiled once, and then evaluated or refitted for every position of a slider."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor
from numpy.typing import ArrayLike

from mle_vs_bayes import defaults
from mle_vs_bayes.fit.context import fitting, likelihood_of
from mle_vs_bayes.fit.graph.functions import constant, function, substitute, vectorize_over_draws
from mle_vs_bayes.fit.likelihood.gaussian import NO_STATE
from mle_vs_bayes.fit.mle.fit import MLEFitter
from mle_vs_bayes.fit.model.prior_text import parse_prior
from mle_vs_bayes.numerics.log_density import Array, LogDensity
from mle_vs_bayes.results.comparison import Estimate


class Bench:
    """A model's likelihood with its data left open."""

    @fitting()
    def __init__(self, model: pm.Model) -> None:
        self.likelihood = likelihood_of(model, None, None)
        self.factors = self.likelihood.factors

    def observe(self, **data: ArrayLike) -> None:
        """Replace observed variables, or other `pm.Data` such as a count of flips, by name."""
        observed = self.factors.observed
        for name in data.keys() - observed.keys():
            shared = self.factors.model[name]
            shared.set_value(np.asarray(data[name], dtype=shared.dtype))
        self.likelihood.refill(
            {name: np.asarray(data.get(name, old.get_value())) for name, old in observed.items()}
        )

    def log_likelihood(self, **grids: ArrayLike) -> Array:
        """Evaluate at values of the parameters, which broadcast against each other."""
        own = {name: value.type.shape for name, value in self.factors.values.items()}
        arrays = {name: np.asarray(grids[name]) for name in own}
        shape = np.broadcast_shapes(*(a.shape[: a.ndim - len(own[n])] for n, a in arrays.items()))
        points = {
            name: np.broadcast_to(array, shape + own[name]).reshape(-1, *own[name])
            for name, array in arrays.items()
        }
        return self._log_likelihood(points)[0].reshape(shape)

    def deterministic(self, name: str, **data: Array) -> Callable[..., Array]:
        """Return a Deterministic as a function of named parameters, on new `pm.Data` if given."""
        factors, model = self.factors, self.factors.model
        new_rows = {model[key]: pytensor.shared(rows) for key, rows in data.items()}
        graph = substitute(factors.rvs_to_values(model[name]), new_rows)
        compiled = function(list(factors.values.values()), graph)
        return lambda **point: compiled(*factors.arrays({**factors.start, **point}))

    def surface(self) -> LogDensity:
        """Return the log-likelihood and its derivatives, in the coordinates that searches use."""
        return self.likelihood.logp(NO_STATE)

    @fitting()
    def fit(self, *, intervals: bool = True) -> dict[str, Estimate]:
        """Fit the present data by maximum likelihood, as `fit_mle` does."""
        fit = self._maximiser.fit(
            ci_prob=defaults.CI_PROB, seed=defaults.SEED, intervals=intervals, curves=False
        )
        return {estimate.name: estimate for estimate in fit.result.estimates}

    @cached_property
    def _log_likelihood(self) -> Callable[..., list[Array]]:
        return vectorize_over_draws([self.factors.log_likelihood], self.factors.values)

    @cached_property
    def _maximiser(self) -> MLEFitter:
        return MLEFitter(self.likelihood, None, find_map=False)


def log_prior(text: str, grid: Array) -> Array:
    """Evaluate a prior that is written as `--prior` takes it."""
    return constant(pm.logp(parse_prior(text).dist(), grid))


def relative(log_values: Array) -> Array:
    """Undo the log, and scale the peak to 1."""
    return np.exp(log_values - log_values.max())
