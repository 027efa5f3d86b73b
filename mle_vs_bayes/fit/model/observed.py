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
from scipy import stats

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.fit.backend.functions import Tensor, Values, function, inputs_of, substitute
from mle_vs_bayes.fit.backend.numpy_mode import ONCE
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.families import family, parameters, spreads
from mle_vs_bayes.numerics.log_density import Array

# SciPy's forms of the families whose moments we use. They take `_parameters` in their order.
_SCIPY = {
    "Bernoulli": stats.binom,
    "BetaBinomial": stats.betabinom,
    "Binomial": stats.binom,
    "Gamma": stats.gamma,
    "Geometric": stats.geom,
    "NegativeBinomial": stats.nbinom,
    "Poisson": stats.poisson,
}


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
        if (Observed, name) not in factors.compiled:
            # This comes before deriving a density, for which PyMC may copy the other variables.
            given = {**factors.values, **factors.observed}
            others = {factors.model[n]: value for n, value in given.items() if n != name}
            rv = substitute(factors.model[name], others)
            rv = weights.distribution.dist(*parameters(rv), shape=self.shape) if weights else rv
            factors.compiled[Observed, name] = rv
        self.rv = factors.compiled[Observed, name]
        self.family, self.discrete = family(self.rv), not self.rv.dtype.startswith("float")
        self.scipy = _SCIPY.get(self.family)
        # The limits of censoring are often taken from the observations, so they predict nothing.
        self.uncensored = self.rv.owner.inputs[0] if self.family == "Censored" else self.rv

    @property
    def has_a_location(self) -> bool:
        """Is each value a number, and not a vector or a label?"""
        scalar = getattr(self.rv.owner.op, "ndim_supp", None) == 0
        return scalar and self.family not in ("Categorical", "Multinomial")

    @property
    def has_noise(self) -> bool:
        """Is it continuous, with a parameter to fit its spread beside one to fit its location?"""
        moving = [p for p in parameters(self.uncensored) if inputs_of([p], self.factors.values)]
        return not self.discrete and len(moving) > 1

    def centre(self, point: Values) -> Array:
        if self.scipy:
            return self.scipy.mean(*self._evaluate(_parameters, self.rv, point))
        return self._evaluate(_centre, self.uncensored, point)[0]

    def scale(self, point: Values) -> Array:
        """The SD where SciPy has it, or else that of a normal as dense at its centre."""
        if self.scipy:
            return self.scipy.std(*self._evaluate(_parameters, self.rv, point))
        if self.family == "MvNormal":
            return np.sqrt(self._evaluate(_variances, self.rv, point)[0])
        centre = np.round(self.centre(point)) if self.discrete else self.centre(point)
        return np.exp(-self.log_density(point, centre)) / np.sqrt(2 * np.pi)

    def log_density(self, point: Values, y: Array) -> Array:
        return self._evaluate(_log_density, self.uncensored, point, y)[0]

    def moments(self, point: Values, rows: Array) -> Moments | None:
        if self.scipy is None:
            return None
        values = [value[rows] for value in self._evaluate(_parameters, self.rv, point)]
        mean, variance, skew, kurtosis = self.scipy.stats(*values, moments="mvsk")
        return Moments(mean, np.sqrt(variance), skew, kurtosis, self.scipy.support(*values)[1])

    def tails(self, point: Values) -> list[Array]:
        """The logs of P(Y < y), P(Y >= y), P(Y <= y) and P(Y > y)."""
        below = self.y - 1 if self.discrete else np.nextafter(self.y, -np.inf)
        return [t for y in (below, self.y) for t in self._evaluate(_log_tails, self.rv, point, y)]

    def _evaluate(
        self, outputs: Callable[..., list[Tensor]], rv: Tensor, point: Values, y: Any = None
    ) -> list[Array]:
        factors, key = self.factors, (outputs, self.name)
        if key not in factors.compiled:
            value = pt.tensor(dtype="float64", shape=self.shape)
            inputs = [*factors.values.values(), value]
            factors.compiled[key] = function(inputs, outputs(rv, value), mode=ONCE)
        y = (self.y if y is None else y).reshape(self.shape)
        results = factors.compiled[key](*factors.arrays(point), y, data=factors.data)
        return [np.broadcast_to(r, self.shape).astype(float).ravel() for r in results]


def _parameters(rv: Tensor, _: Tensor) -> list[Tensor]:
    """A Bernoulli is taken as one trial, since SciPy works out its own skew row by row."""
    first, *rest = own = parameters(rv)
    special = {"Bernoulli": [pt.ones(()), first], "Gamma": [first, pt.zeros(()), *rest]}
    return special.get(family(rv), own)


def _variances(rv: Tensor, _: Tensor) -> list[Tensor]:
    return spreads(rv)


def _log_density(rv: Tensor, value: Tensor) -> list[Tensor]:
    """Each element of a vector gets the vector's."""
    density = pm.logp(rv, value, warn_rvs=False)
    return [density if density.ndim >= value.ndim else density[..., None]]


def _log_tails(rv: Tensor, value: Tensor) -> list[Tensor]:
    return [side(rv, value, warn_rvs=False) for side in (pm.logcdf, pm.logccdf)]


def _centre(rv: Tensor, _: Tensor) -> list[Tensor]:
    """PyMC's starting point for a count is rounded, which would hide how it moves."""
    if not rv.dtype.startswith("float"):
        with suppress(NotImplementedError, UndefinedMomentException):
            return [mean_of(rv)]
    return [support_point(rv)]
