"""One model, compiled once, and then evaluated or refitted for every position of a slider."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor
from numpy.typing import ArrayLike

from mle_vs_bayes.annotation import Predictor, annotation_of
from mle_vs_bayes.fit.backend.batches import vectorize_over_draws
from mle_vs_bayes.fit.backend.functions import Tensor, constant, function
from mle_vs_bayes.fit.backend.graphs import substitute
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.priors.text import parse_prior
from mle_vs_bayes.fit.pipeline import Pipeline, prepare
from mle_vs_bayes.inputs.model_files.build import build
from mle_vs_bayes.numerics.log_density import Array, LogDensity
from mle_vs_bayes.results.comparison import Estimate
from mle_vs_bayes.results.settings import Settings


@dataclass(frozen=True)
class Bench:
    """A model's likelihood, for its own data or for others."""

    pipeline: Pipeline

    @classmethod
    @fitting()
    def of(cls, name: str, data: Any = None, **options: Any) -> Self:
        """Build and prepare a built-in model."""
        return cls(prepare(build(name, data, **options), Settings()))

    @property
    def factors(self) -> FactoredModel:
        return self.pipeline.likelihood.factors

    @property
    def predictor(self) -> Predictor:
        """The rows and the response of a regression or a classifier."""
        predictor = annotation_of(self.factors.model).predictor
        assert predictor is not None
        return predictor

    def with_data(self, **data: ArrayLike) -> "Bench":
        """Return a copy with other observations, or other `pm.Data` such as a count of flips."""
        return Bench(self.pipeline.with_data({name: np.asarray(v) for name, v in data.items()}))

    def log_likelihood(self, **grids: ArrayLike) -> Array:
        """Evaluate at values of the parameters, and of any observations, which all broadcast."""
        observed = {name: seen for name, seen in self.factors.observed.items() if name in grids}
        inputs = {**self.factors.values, **observed}
        own = {name: value.type.shape for name, value in inputs.items()}
        arrays = {name: np.asarray(grids[name]) for name in own}
        shape = np.broadcast_shapes(*(a.shape[: a.ndim - len(own[n])] for n, a in arrays.items()))
        points = {
            name: np.broadcast_to(array, shape + own[name]).reshape(-1, *own[name])
            for name, array in arrays.items()
        }
        evaluate = _over_draws(self.factors.log_likelihood, **inputs)
        return evaluate(points, self.factors.data)[0].reshape(shape)

    def deterministic(self, name: str, **data: Array) -> Callable[..., Array]:
        """Return a Deterministic as a function of named parameters, on new `pm.Data` if given."""
        factors, model = self.factors, self.factors.model
        new_rows = {model[key]: pytensor.shared(rows) for key, rows in data.items()}
        graph = substitute(factors.expression(name), new_rows)
        compiled = function(list(factors.values.values()), graph)
        return lambda **point: compiled(
            *factors.arrays({**factors.start, **point}), data=factors.data
        )

    def logp(self) -> LogDensity:
        """Return the log-likelihood and its derivatives, in the coordinates that searches use."""
        return self.pipeline.likelihood.logp()

    @fitting()
    def fit(self, *, intervals: bool = True) -> dict[str, Estimate]:
        """Fit the data by maximum likelihood, as `fit_mle` does."""
        fit = self.pipeline.maximise(intervals=intervals, curves=False)
        return {estimate.name: estimate for estimate in fit.result.estimates}


@cache
def _over_draws(graph: Tensor, **inputs: Tensor) -> Callable[..., list[Array]]:
    return vectorize_over_draws([graph], inputs)


def computing() -> np.errstate:
    """Grids run out to where a likelihood is zero, and its log is then rightly -inf."""
    return np.errstate(divide="ignore", invalid="ignore", under="ignore", over="ignore")


def log_prior(text: str, grid: Array) -> Array:
    """Evaluate a prior that is written as `--prior` takes it."""
    return constant(pm.logp(parse_prior(text).dist(), grid))


def relative(log_values: Array) -> Array:
    """Undo the log, and scale the peak to 1."""
    return np.exp(log_values - log_values.max())
