"""One model, compiled once, and then evaluated or refitted for every position of a slider."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor
from numpy.typing import ArrayLike

from mle_vs_bayes import defaults
from mle_vs_bayes.fit.gaussian import NO_STATE
from mle_vs_bayes.fit.graphs import constant, function, over_draws, substitute
from mle_vs_bayes.fit.maximum import Maximiser
from mle_vs_bayes.fit.preparation import fitting, likelihood_of
from mle_vs_bayes.inputs.prior_text import parse_prior
from mle_vs_bayes.numerics.surface import Array, Surface
from mle_vs_bayes.results import Estimate


class Bench:
    """A model's likelihood with its data left open."""

    @fitting()
    def __init__(self, model: pm.Model) -> None:
        self.likelihood = likelihood_of(model, None, None)
        self.anatomy = self.likelihood.anatomy

    def observe(self, **data: ArrayLike) -> None:
        """Replace observed variables, or other `pm.Data` such as a count of flips, by name."""
        observed = self.anatomy.observed
        for name in data.keys() - observed.keys():
            shared = self.anatomy.model[name]
            shared.set_value(np.asarray(data[name], dtype=shared.dtype))
        self.likelihood.refill(
            {name: np.asarray(data.get(name, old.get_value())) for name, old in observed.items()}
        )

    def log_likelihood(self, **grids: ArrayLike) -> Array:
        """Evaluate at values of the parameters, which broadcast against each other."""
        own = {name: value.type.shape for name, value in self.anatomy.values.items()}
        arrays = {name: np.asarray(grids[name]) for name in own}
        shape = np.broadcast_shapes(*(a.shape[: a.ndim - len(own[n])] for n, a in arrays.items()))
        points = {
            name: np.broadcast_to(array, shape + own[name]).reshape(-1, *own[name])
            for name, array in arrays.items()
        }
        return self._log_likelihood(points)[0].reshape(shape)

    def deterministic(self, name: str, **data: Array) -> Callable[..., Array]:
        """Return a Deterministic as a function of named parameters, on new `pm.Data` if given."""
        anatomy, model = self.anatomy, self.anatomy.model
        new_rows = {model[key]: pytensor.shared(rows) for key, rows in data.items()}
        graph = substitute(anatomy.express(model[name]), new_rows)
        compiled = function(list(anatomy.values.values()), graph)
        return lambda **point: compiled(*anatomy.arrays({**anatomy.start, **point}))

    def surface(self) -> Surface:
        """Return the log-likelihood and its derivatives, in the coordinates that searches use."""
        return self.likelihood.surface(NO_STATE)

    @fitting()
    def fit(self, *, intervals: bool = True) -> dict[str, Estimate]:
        """Fit the present data by maximum likelihood, as `fit_mle` does."""
        fit = self._maximiser.fit(
            ci_prob=defaults.CI_PROB, seed=defaults.SEED, intervals=intervals, curves=False
        )
        return {estimate.name: estimate for estimate in fit.result.estimates}

    @cached_property
    def _log_likelihood(self) -> Callable[..., list[Array]]:
        return over_draws([self.anatomy.log_likelihood], self.anatomy.values)

    @cached_property
    def _maximiser(self) -> Maximiser:
        return Maximiser(self.likelihood, None, find_map=False)


def log_prior(text: str, grid: Array) -> Array:
    """Evaluate a prior that is written as `--prior` takes it."""
    return constant(pm.logp(parse_prior(text).dist(), grid))


def relative(log_values: Array) -> Array:
    """Undo the log, and scale the peak to 1."""
    return np.exp(log_values - log_values.max())
