"""An observed variable's distribution, row by row, as functions of the model's parameters."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.distributions.moments.means import mean as mean_of
from pymc.exceptions import UndefinedMomentException

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.fit.backend.caching import once_per_model
from mle_vs_bayes.fit.backend.functions import Function, Tensor, Values, function
from mle_vs_bayes.fit.backend.graphs import inputs_of, substitute
from mle_vs_bayes.fit.backend.numpy_mode import ONCE
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.families import facts, family, parameters, spreads, uncensored
from mle_vs_bayes.numerics.log_density import Array

# From a variable and a value of it to the graphs that are wanted.
type Outputs = Callable[[Tensor, Tensor], list[Tensor]]


@dataclass(frozen=True)
class Moments:
    """The fitted moments of counts or amounts. `trials` is infinite where they have no limit."""

    mean: Array
    sd: Array
    skew: Array
    kurtosis: Array
    trials: Array


class Observed:
    """One observed variable, flattened.

    Attributes
    ----------
    rv
        Its distribution given every other variable, without any weights.
    weights
        What each row's log density is multiplied by.
    """

    def __init__(self, factors: FactoredModel, name: str) -> None:
        self.factors, self.name, self.shape = factors, name, factors.observed_values[name].shape
        self.y = factors.observed_values[name].astype(float).ravel()
        weights = annotation_of(factors.model).weights
        self.weights = weights.values if weights else np.ones(self.y.size)
        self.rv = _conditional(factors, name)
        self.family, self.discrete = family(self.rv), not self.rv.dtype.startswith("float")
        self.facts = facts(self.rv)
        self.uncensored = uncensored(self.rv)

    @property
    def has_a_location(self) -> bool:
        """Is each value a number, and not a vector or a label?"""
        scalar = getattr(self.rv.owner.op, "ndim_supp", None) == 0
        return scalar and not self.facts.categorical

    @property
    def has_noise(self) -> bool:
        """Is it continuous, with a free scale as well as a free location?"""
        free = [p for p in parameters(self.uncensored) if inputs_of([p], self.factors.values)]
        return not self.discrete and len(free) > 1

    def centre(self, point: Values) -> Array:
        if self.facts.has_moments:
            scipy, *arguments = self._scipy(point)
            return scipy.mean(*arguments)
        return self._evaluate(_centre, self.uncensored, point)[0]

    def scale(self, point: Values) -> Array:
        """The SD where SciPy has it, or else that of a normal with the same central density."""
        if self.facts.has_moments:
            scipy, *arguments = self._scipy(point)
            return scipy.std(*arguments)
        if self.family == "MvNormal":
            return np.sqrt(self._evaluate(_variances, self.rv, point)[0])
        centre = np.round(self.centre(point)) if self.discrete else self.centre(point)
        return np.exp(-self.log_density(point, centre)) / np.sqrt(2 * np.pi)

    def log_density(self, point: Values, y: Array) -> Array:
        return self._evaluate(_log_density, self.uncensored, point, y)[0]

    def moments(self, point: Values, rows: Array) -> Moments | None:
        if not self.facts.has_moments:
            return None
        scipy, *arguments = self._scipy(point)
        arguments = [argument[rows] for argument in np.broadcast_arrays(*arguments)]
        mean, variance, skew, kurtosis = scipy.stats(*arguments, moments="mvsk")
        return Moments(mean, np.sqrt(variance), skew, kurtosis, scipy.support(*arguments)[1])

    def arguments(self, point: Values) -> list[Array]:
        """The parameters of each row's distribution, apart from any censoring."""
        return self._evaluate(_parameters, self.uncensored, point)

    def _scipy(self, point: Values) -> tuple[Any, ...]:
        assert self.facts.scipy is not None
        return self.facts.scipy(*self.arguments(point))

    def tails(self, point: Values) -> list[Array]:
        """The logs of P(Y < y), P(Y >= y), P(Y <= y) and P(Y > y)."""
        below = self.y - 1 if self.discrete else np.nextafter(self.y, -np.inf)
        return [t for y in (below, self.y) for t in self._evaluate(_log_tails, self.rv, point, y)]

    def _evaluate(self, outputs: Outputs, rv: Tensor, point: Values, y: Any = None) -> list[Array]:
        factors, y = self.factors, (self.y if y is None else y).reshape(self.shape)
        evaluate = _compiled(factors, outputs, rv, self.shape)
        results = evaluate(*factors.arrays(point), y, data=factors.data)
        return [np.broadcast_to(r, self.shape).astype(float).ravel() for r in results]


@once_per_model
def _conditional(factors: FactoredModel, name: str) -> Tensor:
    """This comes before deriving a density, for which PyMC may copy the other variables."""
    given, weights = {**factors.values, **factors.observed}, annotation_of(factors.model).weights
    others = {factors.model[n]: value for n, value in given.items() if n != name}
    rv, shape = substitute(factors.model[name], others), factors.observed_values[name].shape
    return weights.distribution.dist(*parameters(rv), shape=shape) if weights else rv


@once_per_model
def _compiled(
    factors: FactoredModel, outputs: Outputs, rv: Tensor, shape: tuple[int, ...]
) -> Function:
    value = pt.tensor(dtype="float64", shape=shape)
    return function([*factors.values.values(), value], outputs(rv, value), mode=ONCE)


def _parameters(rv: Tensor, _: Tensor) -> list[Tensor]:
    return parameters(rv)


def _variances(rv: Tensor, _: Tensor) -> list[Tensor]:
    return spreads(rv)


def _log_density(rv: Tensor, value: Tensor) -> list[Tensor]:
    """Each element of a vector gets the vector's."""
    density = pm.logp(rv, value, warn_rvs=False)
    return [density if density.ndim >= value.ndim else density[..., None]]


def _log_tails(rv: Tensor, value: Tensor) -> list[Tensor]:
    return [side(rv, value, warn_rvs=False) for side in (pm.logcdf, pm.logccdf)]


def _centre(rv: Tensor, _: Tensor) -> list[Tensor]:
    """PyMC's support point for a count is rounded, and so is not smooth in the parameters."""
    if not rv.dtype.startswith("float"):
        with suppress(NotImplementedError, UndefinedMomentException):
            return [mean_of(rv)]
    return [support_point(rv)]
