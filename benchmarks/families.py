"""Every univariate distribution that PyMC and SciPy both have, and how to write it in each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pymc as pm
from scipy import special, stats

type Kind = Literal["location", "scale", "rate", "log scale", "shape", "real", "chance", "count"]
# A SciPy distribution and its arguments: the shapes, then perhaps loc and scale.
type Arguments = tuple[Any, ...]

MOST_COUNT = 20


@dataclass(frozen=True)
class Parameter:
    """A parameter's true value at scale 1, and its kind, which says how it follows the scale."""

    kind: Kind
    truth: float

    def prior(self, name: str) -> Any:
        """The same at every scale, so that the search cannot lean on it."""
        match self.kind:
            case "location" | "log scale" | "real":
                return pm.Normal(name, 0, 10)
            case "chance":
                return pm.Beta(name, 2, 2)
            case "count":
                return pm.DiscreteUniform(name, 0, MOST_COUNT)
        return pm.HalfNormal(name, 10)

    def value(self, scale: float, offset: float = 0.0) -> float:
        """The truth at this scale, moved by an `offset` that has no units and no bounds."""
        match self.kind:
            case "location":
                return scale * (self.truth + np.sinh(offset))
            case "log scale":
                return np.log(scale) + self.truth + offset
            case "real":
                return self.truth + np.sinh(offset)
            case "chance":
                return special.expit(special.logit(self.truth) + offset)
            case "count":
                return round(self.truth + 2 * offset)
        power = {"scale": 1, "rate": -1, "shape": 0}[self.kind]
        return self.truth * scale**power * np.exp(offset)


@dataclass(frozen=True)
class Family:
    """A PyMC distribution with all its parameters free, but for those that are `known`.

    Attributes
    ----------
    scipy
        Gives SciPy's distribution and arguments for PyMC's parameters.
    held
        What SciPy's own `fit` must hold to fit the same model, or None if it cannot.
    limit
        A distribution to draw from that this family only approaches, or that lies beyond it.
    """

    parameters: Mapping[str, Parameter]
    scipy: Callable[..., Arguments]
    held: Mapping[str, float] | None
    limit: Any = None
    known: Mapping[str, float] = field(default_factory=dict)

    @property
    def has_units(self) -> bool:
        kinds = {parameter.kind for parameter in self.parameters.values()}
        return bool(kinds & {"location", "scale", "rate", "log scale"})


LOCATION, SCALE = Parameter("location", 3.0), Parameter("scale", 1.5)
SHAPE, CHANCE = Parameter("shape", 2.5), Parameter("chance", 0.3)
FREE: dict[str, float] = {}
FROM_ZERO = {"floc": 0.0}
STANDARD = {"floc": 0.0, "fscale": 1.0}
LIGHT_TAILS = stats.uniform(4, 3)


def located(dist: Any, location: str, scale: str) -> Family:
    return Family({location: LOCATION, scale: SCALE}, lambda *both: (dist, *both), FREE)


def shaped(dist: Any, shape: str, scale: str) -> Family:
    return Family({shape: SHAPE, scale: SCALE}, lambda a, b: (dist, a, 0, b), FROM_ZERO)


FAMILIES = {
    "AsymmetricLaplace": Family(
        {"kappa": Parameter("shape", 1.5), "mu": LOCATION, "b": Parameter("rate", 1.0)},
        lambda kappa, mu, b: (stats.laplace_asymmetric, kappa, mu, 1 / b),
        FREE,
        limit=stats.expon(3),
    ),
    "Bernoulli": Family({"p": CHANCE}, lambda p: (stats.bernoulli, p), None, stats.bernoulli(0)),
    "Beta": Family({"alpha": SHAPE, "beta": SHAPE}, lambda a, b: (stats.beta, a, b), STANDARD),
    "BetaBinomial": Family(
        {"alpha": SHAPE, "beta": SHAPE},
        lambda a, b: (stats.betabinom, 20, a, b),
        None,
        limit=stats.randint(5, 9),
        known={"n": 20},
    ),
    "Binomial": Family({"p": CHANCE}, lambda p: (stats.binom, 20, p), None, known={"n": 20}),
    "Cauchy": located(stats.cauchy, "alpha", "beta"),
    "ChiSquared": Family({"nu": SHAPE}, lambda nu: (stats.chi2, nu), STANDARD),
    "DiscreteUniform": Family(
        {"lower": Parameter("count", 4), "upper": Parameter("count", 15)},
        lambda lower, upper: (stats.randint, lower, upper + 1),
        None,
    ),
    "ExGaussian": Family(
        {"mu": LOCATION, "sigma": SCALE, "nu": Parameter("scale", 2.0)},
        lambda mu, sigma, nu: (stats.exponnorm, nu / sigma, mu, sigma),
        FREE,
        limit=stats.expon(3),
    ),
    "Exponential": Family(
        {"lam": Parameter("rate", 0.5)}, lambda lam: (stats.expon, 0, 1 / lam), FROM_ZERO
    ),
    "Gamma": Family(
        {"alpha": SHAPE, "beta": Parameter("rate", 0.5)},
        lambda alpha, beta: (stats.gamma, alpha, 0, 1 / beta),
        FROM_ZERO,
        limit=stats.norm(100, 1),
    ),
    "Geometric": Family({"p": CHANCE}, lambda p: (stats.geom, p), None, stats.randint(1, 2)),
    "Gumbel": located(stats.gumbel_r, "mu", "beta"),
    "HalfCauchy": Family({"beta": SCALE}, lambda beta: (stats.halfcauchy, 0, beta), FROM_ZERO),
    "HalfNormal": Family({"sigma": SCALE}, lambda sigma: (stats.halfnorm, 0, sigma), FROM_ZERO),
    "HyperGeometric": Family(
        {"k": Parameter("count", 7)},
        lambda k: (stats.hypergeom, MOST_COUNT, k, 8),
        None,
        known={"N": MOST_COUNT, "n": 8},
    ),
    "InverseGamma": shaped(stats.invgamma, "alpha", "beta"),
    "Laplace": located(stats.laplace, "mu", "b"),
    "Logistic": located(stats.logistic, "mu", "s"),
    "LogitNormal": Family(
        {"mu": Parameter("real", 0.5), "sigma": Parameter("shape", 1.2)},
        lambda mu, sigma: (stats.johnsonsb, -mu / sigma, 1 / sigma),
        STANDARD,
    ),
    "LogNormal": Family(
        {"mu": Parameter("log scale", 0.5), "sigma": Parameter("shape", 0.8)},
        lambda mu, sigma: (stats.lognorm, sigma, 0, np.exp(mu)),
        FROM_ZERO,
    ),
    "Moyal": located(stats.moyal, "mu", "sigma"),
    "NegativeBinomial": Family(
        {"mu": Parameter("scale", 6.0), "alpha": SHAPE},
        lambda mu, alpha: (stats.nbinom, alpha, alpha / (alpha + mu)),
        None,
        limit=stats.binom(10, 0.5),
    ),
    "Normal": located(stats.norm, "mu", "sigma"),
    "Pareto": shaped(stats.pareto, "alpha", "m"),
    "Poisson": Family({"mu": Parameter("scale", 6.0)}, lambda mu: (stats.poisson, mu), None),
    "Rice": Family(
        {"nu": Parameter("scale", 4.0), "sigma": SCALE},
        lambda nu, sigma: (stats.rice, nu / sigma, 0, sigma),
        FROM_ZERO,
        limit=stats.expon(),
    ),
    "SkewNormal": Family(
        {"alpha": Parameter("real", 3.0), "mu": LOCATION, "sigma": SCALE},
        lambda *all_three: (stats.skewnorm, *all_three),
        FREE,
        limit=stats.halfnorm(3),
    ),
    "SkewStudentT": Family(
        {"a": Parameter("shape", 4.0), "b": SHAPE, "mu": LOCATION, "sigma": SCALE},
        lambda *all_four: (stats.jf_skew_t, *all_four),
        FREE,
        limit=LIGHT_TAILS,
    ),
    "StudentT": Family(
        {"nu": Parameter("shape", 4.0), "mu": LOCATION, "sigma": SCALE},
        lambda *all_three: (stats.t, *all_three),
        FREE,
        limit=LIGHT_TAILS,
    ),
    "Triangular": Family(
        {"lower": Parameter("location", 1), "c": LOCATION, "upper": Parameter("location", 8)},
        lambda lower, c, upper: (stats.triang, (c - lower) / (upper - lower), lower, upper - lower),
        FREE,
    ),
    "TruncatedNormal": Family(
        {"mu": Parameter("location", 1.0), "sigma": SCALE},
        lambda mu, sigma: (stats.truncnorm, -mu / sigma, np.inf, mu, sigma),
        None,
        limit=stats.gamma(0.6),
        known={"lower": 0.0},
    ),
    "Uniform": Family(
        {"lower": Parameter("location", 1), "upper": Parameter("location", 8)},
        lambda lower, upper: (stats.uniform, lower, upper - lower),
        FREE,
    ),
    "VonMises": Family(
        {"mu": Parameter("real", 0.5), "kappa": SHAPE},
        lambda mu, kappa: (stats.vonmises, kappa, mu),
        {"fscale": 1.0},
        limit=stats.uniform(-np.pi, 2 * np.pi),
    ),
    "Wald": Family(
        {"mu": SCALE, "lam": Parameter("scale", 4.0)},
        lambda mu, lam: (stats.invgauss, mu / lam, 0, lam),
        FROM_ZERO,
        limit=stats.levy(),
    ),
    "Weibull": shaped(stats.weibull_min, "alpha", "beta"),
}
