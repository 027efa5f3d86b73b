"""An observed variable's residuals at the MLE, and the directions in which the fit took them up.

A quantile residual (Dunn and Smyth, 1996) is the normal score of an observation's place in its
fitted distribution, drawn at random within the step where that distribution has one.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.distributions.moments.means import mean as mean_of
from pymc.exceptions import UndefinedMomentException
from scipy import special, stats

from mle_vs_bayes.fit.graph.functions import Tensor, function, substitute
from mle_vs_bayes.fit.graph.numpy_mode import ONCE
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.fit.model.distributions import family, parameters
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.simulation import Simulator
from mle_vs_bayes.numerics.log_density import Array

# SciPy's forms of these, which take `_parameters` in their order.
COUNTS = {
    "Bernoulli": stats.binom,
    "BetaBinomial": stats.betabinom,
    "Binomial": stats.binom,
    "Geometric": stats.geom,
    "NegativeBinomial": stats.nbinom,
    "Poisson": stats.poisson,
}
# A count with a smaller SD is fitted exactly, by an MLE at its limit, and can show nothing.
LEAST_COUNT_SD = 1e-4
STEP = 0.01  # For derivatives, in standard errors.
SIMULATED_VALUES = 20_000_000


@dataclass(frozen=True)
class Counts:
    """The fitted moments of counts. `trials` is infinite where they have no upper limit."""

    mean: Array
    sd: Array
    skew: Array
    kurtosis: Array
    trials: Array


@dataclass(frozen=True)
class Residuals:
    """One observed variable at the MLE, flattened.

    Attributes
    ----------
    rows
        The positions of the values that can be checked, to which the other arrays belong.
    centre, scale
        The middle and the width of each fitted distribution.
    quantile, lower, upper
        The quantile residual, and the range that it was drawn from.
    basis
        Orthonormal columns that span what the fit can take out of the residuals.
    scale_slopes
        For each way of moving the parameters that changes only the width, the change in its log.
    """

    family: str
    discrete: bool
    rows: Array
    observed: Array
    centre: Array
    scale: Array
    quantile: Array
    lower: Array
    upper: Array
    basis: Array
    scale_slopes: tuple[Array, ...]
    simulated: bool
    zero_chance: Array | None
    counts: Counts | None

    @property
    def standardised(self) -> Array:
        """Pearson's residuals for counts, which owe nothing to a random draw."""
        return (self.observed - self.centre) / self.scale if self.counts else self.quantile

    @property
    def dof(self) -> int:
        return len(self.rows) - self.basis.shape[1]

    @property
    def binary(self) -> bool:
        return self.counts is not None and bool(np.all(self.counts.trials == 1))


def residuals_of(
    likelihood: Likelihood, mle: MLEFit, rv: Tensor, rng: np.random.Generator
) -> Residuals:
    """Use the variable's own CDF, or else its sampler."""
    assert mle.quadratic is not None
    fitted, x = _Fitted(likelihood, mle, rv), mle.quadratic.x
    y = likelihood.factors.observed_values[rv.name].astype(float).ravel()
    centre, scale = fitted.centre(x), fitted.scale(x)
    least = LEAST_COUNT_SD if fitted.scipy else 0
    rows = np.flatnonzero(np.isfinite(centre + scale) & (scale > least))

    axes = [
        axis / max(1, np.max(np.abs(axis) / (1 + np.abs(x)))) for axis in mle.quadratic.factor.T
    ]
    slopes = np.zeros((len(axes), len(rows)))
    for slope, axis in zip(slopes, axes, strict=True):
        slope[:] = np.nan_to_num((_slope(fitted.centre, x, axis) / scale)[rows], posinf=0, neginf=0)
    sizes, directions = np.linalg.eigh(slopes @ slopes.T)
    moves = sizes > 1e-9 * sizes.max(initial=1e-3)
    widening = (
        (_slope(fitted.scale, x, np.transpose(axes) @ direction) / scale)[rows]
        for direction in directions.T[~moves]
    )

    try:
        tails, simulated = fitted.tails(x, y), False
    except (NotImplementedError, TypeError):  # Some of PyMC's take only one value at a time.
        tails, simulated = _simulated_tails(likelihood, mle, rv, y, rng), True
    # Where a tail underflows, the density tells how far out the value is.
    log_chance = fitted.log_density(x, y) + (0 if fitted.discrete else np.log(scale))
    far = -special.ndtri_exp(np.minimum(log_chance, -30))
    quantile, lower, upper = (score[rows] for score in _normal_scores(tails, far, rng))
    return Residuals(
        family=family(rv),
        discrete=fitted.discrete,
        rows=rows,
        observed=y[rows],
        centre=centre[rows],
        scale=scale[rows],
        quantile=quantile,
        lower=lower,
        upper=upper,
        basis=slopes.T @ (directions[:, moves] / np.sqrt(sizes[moves])),
        scale_slopes=tuple(s for s in widening if not np.abs(s).max(initial=0) < 1e-5),
        simulated=simulated,
        zero_chance=np.exp(fitted.log_density(x, 0 * y))[rows] if fitted.discrete else None,
        counts=fitted.counts(x, rows) if fitted.scipy else None,
    )


def uncensored(rv: Tensor) -> Tensor:
    """The limits of censoring are often taken from the observations, so they predict nothing."""
    return rv.owner.inputs[0] if family(rv) == "Censored" else rv


class _Fitted:
    """An observed variable's distribution, as functions of the likelihood's `x`."""

    def __init__(self, likelihood: Likelihood, mle: MLEFit, rv: Tensor) -> None:
        self._likelihood, self._state, self._rv = likelihood, mle.state, rv
        self._shape = likelihood.factors.observed_values[rv.name].shape
        self.discrete = not rv.dtype.startswith("float")
        self.scipy = COUNTS.get(family(rv))
        whole = uncensored(rv)
        self._location = self._compile(_parameters if self.scipy else _centre, whole)
        self._density = self._compile(_log_density, whole)

    def centre(self, x: Array) -> Array:
        values = self._location(x)
        return self.scipy.mean(*values) if self.scipy else values[0]

    def scale(self, x: Array) -> Array:
        """The SD of a count, or else that of a normal with the same density at its centre."""
        if self.scipy:
            return self.scipy.std(*self._location(x))
        centre = np.round(self.centre(x)) if self.discrete else self.centre(x)
        return np.exp(-self.log_density(x, centre)) / np.sqrt(2 * np.pi)

    def log_density(self, x: Array, y: Array) -> Array:
        return self._density(x, y)[0]

    def counts(self, x: Array, rows: Array) -> Counts:
        assert self.scipy is not None
        values = [value[rows] for value in self._location(x)]
        mean, variance, skew, kurtosis = self.scipy.stats(*values, moments="mvsk")
        return Counts(mean, np.sqrt(variance), skew, kurtosis, self.scipy.support(*values)[1])

    def tails(self, x: Array, y: Array) -> list[Array]:
        """The logs of P(Y < y), P(Y >= y), P(Y <= y) and P(Y > y)."""
        evaluate = self._compile(_log_tails, self._rv)
        return [*evaluate(x, y - 1 if self.discrete else np.nextafter(y, -np.inf)), *evaluate(x, y)]

    def _compile(self, outputs: Callable[..., list[Tensor]], rv: Tensor) -> Callable[..., Any]:
        factors, space = self._likelihood.factors, self._likelihood.space
        shared, key = self._likelihood.compiled, (outputs, self._rv.name)
        if key not in shared:
            value = pt.tensor(dtype="float64", shape=self._shape)
            graphs = space.bind(outputs(_given_the_rest(factors, rv), value))
            shared[key] = function([space.x, space.state, value], graphs, mode=ONCE)
        compiled, unused = shared[key], np.zeros(self._shape)

        def evaluate(x: Array, y: Array = unused) -> list[Array]:
            results = compiled(x, self._state, y.reshape(self._shape), data=factors.data)
            return [np.broadcast_to(r, self._shape).astype(float).ravel() for r in results]

        return evaluate


def _given_the_rest(factors: FactoredModel, rv: Tensor) -> Tensor:
    """Do this before deriving a density, for which PyMC may copy the other random variables."""
    given = {**factors.values, **factors.observed}
    return substitute(rv, {factors.model[n]: v for n, v in given.items() if n != rv.name})


def _parameters(rv: Tensor, _: Tensor) -> list[Tensor]:
    """A Bernoulli is taken as one trial, since SciPy works out its own skew row by row."""
    return [pt.ones(()), *parameters(rv)] if family(rv) == "Bernoulli" else parameters(rv)


def _log_density(rv: Tensor, value: Tensor) -> list[Tensor]:
    return [pm.logp(rv, value, warn_rvs=False)]


def _log_tails(rv: Tensor, value: Tensor) -> list[Tensor]:
    return [side(rv, value, warn_rvs=False) for side in (pm.logcdf, pm.logccdf)]


def _centre(rv: Tensor, _: Tensor) -> list[Tensor]:
    """PyMC's starting point for a count is rounded, which would hide how it moves."""
    if not rv.dtype.startswith("float"):
        with suppress(NotImplementedError, UndefinedMomentException):
            return [mean_of(rv)]
    return [support_point(rv)]


def _slope(evaluate: Callable[[Array], Array], x: Array, axis: Array) -> Array:
    return (evaluate(x + STEP * axis) - evaluate(x - STEP * axis)) / (2 * STEP)


def _simulated_tails(
    likelihood: Likelihood, mle: MLEFit, rv: Tensor, y: Array, rng: np.random.Generator
) -> list[Array]:
    """Rank each observation among simulated ones, as one more of them."""
    factors = likelihood.factors
    simulate = Simulator(factors, [_given_the_rest(factors, rv)], list(factors.values))
    simulate.seed(int(rng.integers(2**31)))
    count = int(np.clip(SIMULATED_VALUES / y.size, 20, 200))
    below, up_to = np.zeros(y.size), np.ones(y.size)
    for _ in range(count):
        draw = simulate(mle.points[0])[0].ravel()
        below += draw < y
        up_to += draw <= y
    shares = below / (count + 1), up_to / (count + 1)
    return [np.log(side) for share in shares for side in (share, 1 - share)]


def _normal_scores(tails: list[Array], far: Array, rng: np.random.Generator) -> Iterator[Array]:
    """Yield the scores of a random point of each step, of its foot and of its top."""
    below, from_, up_to, above = tails
    high = below > np.log(0.5)
    # Working in the nearer tail keeps the digits.
    foot, top = np.where(high, from_, below), np.where(high, above, up_to)
    lost = ~(np.maximum(foot, top) > -np.inf)
    share = rng.random(len(high))
    within = np.logaddexp(np.log1p(-share) + foot, np.log(share) + top)
    for tail in (within, foot, top):
        yield np.where(high, -1, 1) * np.where(lost, -far, special.ndtri_exp(np.minimum(tail, 0)))
