"""What is known about PyMC's distributions: their names, parameters and integer ranges."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import PartialObservedRV
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorType
from scipy import stats

from mle_vs_bayes.fit.backend.functions import Tensor, constant
from mle_vs_bayes.fit.backend.internals import print_name

# The family of a prior that has been cut to a range.
CUT = "Cut"
# NumPy cannot draw a count whose mean is much past this.
LARGEST_MEAN = 1e15

_PUBLIC_NAMES = {"MultivariateNormal": "MvNormal", "_lkjcholeskycov": "LKJCholeskyCov"}


@dataclass(frozen=True)
class Family:
    """What the graph does not tell. Each function takes the Op's parameters, in their order.

    A distribution with no record is still fitted, from its graph alone.

    Attributes
    ----------
    as_typed
        The arguments that users type, where they are not the Op's.
    scipy
        SciPy's distribution and its arguments. They give the checks their moments, and predictions
        their intervals for a new observation.
    integer_range
        The least and greatest value.
    support
        The ends of a continuous family for which PyMC has no transform.
    canonical_link
        The link on the last parameter that makes a linear model's log-likelihood concave.
    location
        In a location-scale family, the position of the location. The scale comes next.
    standard_scale
        The position of the scale, in a family that a non-centred effect is usually written with.
    limit
        The family that this one becomes as one parameter reaches the end of its range.
    trials
        Whether the first parameter is a number of trials.
    counts
        Whether it is for counts with a log link, where a group of zeros has an infinite MLE.
    categorical
        Whether its values stand for classes, and so have no residuals.
    heavy_tailed
        Whether it expects far values, so that none is an outlier.
    lifetime
        Whether it is for positive times, so that censored ones have a survival curve.
    pearson
        Whether its residuals are judged by its variance, which a long tail would rule.
    scaled_noise
        Whether its shape scales the noise in the log, as a normal's SD does in the value.
    improper, normalised
        Whether it is flat over an infinite range, and whether PyMC's density integrates to 1.
    """

    as_typed: Callable[..., dict[str, Tensor]] | None = None
    scipy: Callable[..., tuple[Any, ...]] | None = None
    integer_range: Callable[..., tuple[Any, Any]] | None = None
    support: tuple[float, float] | None = None
    canonical_link: str = ""
    location: int | None = None
    standard_scale: int | None = None
    limit: str = ""
    trials: bool = False
    counts: bool = False
    categorical: bool = False
    heavy_tailed: bool = False
    lifetime: bool = False
    pearson: bool = True
    scaled_noise: bool = False
    improper: bool = False
    normalised: bool = True

    @property
    def has_moments(self) -> bool:
        """Is it for counts or amounts, whose variance follows their mean in a known way?"""
        return self.scipy is not None and self.location is None and self.pearson


FAMILIES = {
    # As one trial, since SciPy's own Bernoulli works out its skew row by row.
    "Bernoulli": Family(
        scipy=lambda p: (stats.binom, 1, p), integer_range=lambda p: (0, 1), canonical_link="logit"
    ),
    "BetaBinomial": Family(
        scipy=lambda n, alpha, beta: (stats.betabinom, n, alpha, beta),
        integer_range=lambda n, alpha, beta: (0, n),
        trials=True,
    ),
    "Binomial": Family(
        scipy=lambda n, p: (stats.binom, n, p),
        integer_range=lambda n, p: (0, n),
        canonical_link="logit",
        trials=True,
    ),
    "CAR": Family(normalised=False),
    "Categorical": Family(integer_range=lambda p: (0, p.shape[-1] - 1), categorical=True),
    "Cauchy": Family(location=0, heavy_tailed=True),
    CUT: Family(integer_range=lambda lower, upper: (lower, upper)),
    "DirichletMultinomial": Family(trials=True),
    "DiscreteUniform": Family(integer_range=lambda lower, upper: (lower, upper)),
    "Exponential": Family(
        as_typed=lambda scale: {"scale": scale},
        scipy=lambda scale: (stats.expon, 0, scale),
        lifetime=True,
        pearson=False,
    ),
    "Flat": Family(improper=True),
    "Gamma": Family(
        as_typed=lambda alpha, scale: {"alpha": alpha, "beta": 1 / scale},
        scipy=lambda alpha, scale: (stats.gamma, alpha, 0, scale),
        lifetime=True,
        scaled_noise=True,
    ),
    "Geometric": Family(scipy=lambda p: (stats.geom, p)),
    "HalfFlat": Family(improper=True),
    "HalfNormal": Family(as_typed=lambda _, sigma: {"sigma": sigma}),
    "HyperGeometric": Family(
        as_typed=lambda good, bad, n: {"N": good + bad, "k": good, "n": n},
        integer_range=lambda good, bad, n: (0, n),
    ),
    "ICAR": Family(normalised=False),
    "Laplace": Family(location=0),
    "Logistic": Family(location=0),
    "LogitNormal": Family(
        as_typed=lambda mu, sigma: {"mu": mu, "sigma": sigma}, support=(0.0, 1.0)
    ),
    "LogNormal": Family(
        scipy=lambda mu, sigma: (stats.lognorm, sigma, 0, np.exp(mu)), lifetime=True, pearson=False
    ),
    "Multinomial": Family(trials=True, categorical=True),
    "MvNormal": Family(location=0),
    "NegativeBinomial": Family(
        scipy=lambda n, p: (stats.nbinom, n, np.maximum(p, n / (n + LARGEST_MEAN))),
        limit="Poisson",
        counts=True,
    ),
    "Normal": Family(scipy=lambda mu, sd: (stats.norm, mu, sd), location=0, standard_scale=-1),
    "OrderedLogit": Family(
        as_typed=lambda eta, cutpoints: {"eta": eta, "cutpoints": cutpoints},
        integer_range=lambda eta, cutpoints: (0, cutpoints.shape[-1]),
        categorical=True,
    ),
    "Poisson": Family(
        scipy=lambda mu: (stats.poisson, np.minimum(mu, LARGEST_MEAN)),
        canonical_link="log",
        counts=True,
    ),
    "StudentT": Family(
        scipy=lambda nu, mu, sigma: (stats.t, nu, mu, sigma),
        location=1,
        standard_scale=-1,
        heavy_tailed=True,
    ),
    "Weibull": Family(
        scipy=lambda alpha, beta: (stats.weibull_min, alpha, 0, beta),
        lifetime=True,
        pearson=False,
        scaled_noise=True,
    ),
    "ZeroSumNormal": Family(standard_scale=0),
}


def family(rv: Tensor) -> str:
    """Return the name of a variable's distribution."""
    name = print_name(rv.owner.op)
    name = type(rv.owner.op).__name__.removesuffix("RV") if name == "Unknown" else name
    return "CustomDist" if name.startswith("CustomDist") else _PUBLIC_NAMES.get(name, name)


def facts(of: Tensor | str) -> Family:
    """Return the record of a variable's family, or of a family by name."""
    return FAMILIES.get(of if isinstance(of, str) else family(of), Family())


def uncensored(rv: Tensor) -> Tensor:
    """The limits of censoring are often taken from the observations, so they predict nothing."""
    return rv.owner.inputs[0] if family(rv) == "Censored" else rv


def parameters(rv: Tensor) -> list[Tensor]:
    """Return the inputs of a variable's distribution that are parameters."""
    try:
        return list(rv.owner.op.dist_params(rv.owner))
    except (AttributeError, ValueError):
        return [tensor for tensor in rv.owner.inputs if isinstance(tensor.type, TensorType)]


def spreads(rv: Tensor) -> list[Tensor]:
    """Return the parameters of a distribution that are its SD, its scale or its variances."""
    arguments = _arguments(rv, family(rv))
    found = [tensor for name, tensor in arguments.items() if name in ("sigma", "b", "s")]
    matrices = [tensor for name, tensor in arguments.items() if name in ("cov", "scale")]
    return found + [pt.diagonal(m, 0, -2, -1) for m in matrices if rv.owner.op.ndim_supp]


def is_standard(rv: Tensor) -> bool:
    """Is this, with fixed parameters, a normal or Student t with scale 1?"""
    scale = facts(rv).standard_scale
    return scale is not None and bool(np.all(constant(parameters(rv)[scale]) == 1))


def integer_range(rv: Tensor, model: pm.Model) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the least and greatest value of a discrete variable, if they are fixed and finite."""
    name = family(rv)
    if known := facts(rv).integer_range:
        ends = known(*parameters(rv))
    elif name.startswith("Truncated"):
        *_, lower, upper = (t for t in rv.owner.inputs if isinstance(t.type, TensorType))
        ends = pm.math.maximum(lower, 0), upper
    else:
        return None
    tensors = [pm.math.constant(end) if isinstance(end, int) else end for end in ends]
    if not facts(rv).categorical and set(ancestors(tensors)).intersection(model.basic_RVs):
        return None
    lower, upper = constant(tensors)
    return (lower.astype(int), upper.astype(int)) if np.isfinite(upper).all() else None


def describe(rv: Tensor, model: pm.Model, shape: tuple[int, ...] | None = None) -> list[str]:
    """Write a distribution as users would type it: for each element if `shape` is given."""
    if isinstance(rv.owner.op, PartialObservedRV):
        rv = rv.owner.inputs[0]
    name = family(rv)
    if (inner := uncensored(rv)) is not rv and rv in model.observed_RVs:
        return [f"Censored({text})" for text in describe(inner, model, shape)]
    arguments = _arguments(rv, name)
    named = {*model.basic_RVs, *model.deterministics, *model.data_vars}
    elementwise = shape is not None and getattr(rv.owner.op, "ndim_supp", 1) == 0
    count = 1 if shape is None else int(np.prod(shape))
    columns = []
    for keyword, tensor in arguments.items():
        if set(ancestors([tensor])).intersection(model.basic_RVs):
            texts = [_formula(tensor, named)] * count
        else:
            value = constant(tensor)
            if elementwise and name != "Categorical" and _broadcasts(value.shape, shape):
                texts = [_rounded(number) for number in np.broadcast_to(value, shape or ()).flat]
            else:
                texts = [array_text(value)] * count
        columns.append([f"{keyword}={text}" for text in texts])
    if not columns:
        return [name] * count
    return [f"{name}({', '.join(row)})" for row in zip(*columns, strict=True)]


def _arguments(rv: Tensor, name: str) -> Mapping[str, Tensor]:
    inputs = parameters(rv)
    if as_typed := facts(rv).as_typed:
        return as_typed(*inputs)
    logp = getattr(getattr(pm, name, None), "logp", None)
    keywords = list(inspect.signature(logp).parameters)[1:] if logp else []
    return dict(zip(keywords, inputs, strict=True)) if len(keywords) == len(inputs) else {}


def _formula(tensor: Tensor, named: set[Tensor]) -> str:
    """Name a parameter that is a variable of the model, or list the variables it is made from."""
    while tensor not in named and tensor.owner and _only_reshapes(tensor.owner.op):
        tensor = tensor.owner.inputs[0]
    if tensor in named:
        return str(tensor.name)
    parts = sorted(v.name for v in ancestors([tensor], blockers=named) if v in named)
    return f"f({', '.join(parts)})"


def _only_reshapes(op: Any) -> bool:
    return type(op).__name__ in ("DimShuffle", "ViewOp", "Alloc", "SpecifyShape")


def _broadcasts(shape: tuple[int, ...], target: Any) -> bool:
    sizes = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (1, full) for size, full in sizes)


def _rounded(number: float) -> str:
    """Write four figures, with a power of ten only from a billion up."""
    return f"{float(f'{number:.4g}'):.9g}"


def array_text(value: np.ndarray) -> str:
    """Write a few numbers to four figures, and more as an ellipsis."""
    if value.size == 1:
        return _rounded(value.item())
    return f"[{', '.join(map(_rounded, value.flat))}]" if value.size <= 6 else "..."
