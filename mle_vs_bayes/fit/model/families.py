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

IMPROPER = ("Flat", "HalfFlat")
# PyMC's densities for these do not integrate to 1.
LACKS_CONSTANT = ("CAR", "ICAR")
# The family of a prior that has been cut to a range.
CUT = "Cut"

_PUBLIC_NAMES = {"MultivariateNormal": "MvNormal", "_lkjcholeskycov": "LKJCholeskyCov"}


@dataclass(frozen=True)
class Family:
    """What the graph does not tell. Each function takes the Op's parameters, in their order.

    Attributes
    ----------
    as_typed
        The arguments that users type, where they are not the Op's.
    integer_range
        The least and greatest value.
    canonical_link
        The link on the last parameter that makes a linear model's log-likelihood concave.
    scale
        The position of the scale, in a family that a non-centred effect may have.
    support
        The ends of a continuous family for which PyMC has no transform.
    scipy
        SciPy's distribution and its arguments, where an interval for a new observation is of use.
    """

    as_typed: Callable[..., dict[str, Tensor]] | None = None
    integer_range: Callable[..., tuple[Any, Any]] | None = None
    canonical_link: str = ""
    scale: int | None = None
    support: tuple[float, float] | None = None
    scipy: Callable[..., tuple[Any, ...]] | None = None


_FAMILIES = {
    "Bernoulli": Family(integer_range=lambda p: (0, 1), canonical_link="logit"),
    "BetaBinomial": Family(integer_range=lambda n, alpha, beta: (0, n)),
    "Binomial": Family(integer_range=lambda n, p: (0, n), canonical_link="logit"),
    "Categorical": Family(integer_range=lambda p: (0, p.shape[-1] - 1)),
    CUT: Family(integer_range=lambda lower, upper: (lower, upper)),
    "DiscreteUniform": Family(integer_range=lambda lower, upper: (lower, upper)),
    "Exponential": Family(as_typed=lambda scale: {"scale": scale}),
    "Gamma": Family(as_typed=lambda alpha, scale: {"alpha": alpha, "beta": 1 / scale}),
    "HalfNormal": Family(as_typed=lambda _, sigma: {"sigma": sigma}),
    "HyperGeometric": Family(
        as_typed=lambda good, bad, n: {"N": good + bad, "k": good, "n": n},
        integer_range=lambda good, bad, n: (0, n),
    ),
    "LogitNormal": Family(
        as_typed=lambda mu, sigma: {"mu": mu, "sigma": sigma}, support=(0.0, 1.0)
    ),
    # NumPy cannot draw a count whose mean is much past 1e15.
    "NegativeBinomial": Family(scipy=lambda n, p: (stats.nbinom, n, np.maximum(p, n / (n + 1e15)))),
    "Normal": Family(scale=-1, scipy=lambda mu, sigma: (stats.norm, mu, sigma)),
    "Poisson": Family(canonical_link="log", scipy=lambda mu: (stats.poisson, np.minimum(mu, 1e15))),
    "StudentT": Family(scale=-1, scipy=lambda nu, mu, sigma: (stats.t, nu, mu, sigma)),
    "ZeroSumNormal": Family(scale=0),
}


def family(rv: Tensor) -> str:
    """Return the name of a variable's distribution."""
    name = print_name(rv.owner.op)
    name = type(rv.owner.op).__name__.removesuffix("RV") if name == "Unknown" else name
    return "CustomDist" if name.startswith("CustomDist") else _PUBLIC_NAMES.get(name, name)


def facts(rv: Tensor) -> Family:
    return _FAMILIES.get(family(rv), Family())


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
    scale = facts(rv).scale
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
    if name != "Categorical" and set(ancestors(tensors)).intersection(model.basic_RVs):
        return None
    lower, upper = constant(tensors)
    return (lower.astype(int), upper.astype(int)) if np.isfinite(upper).all() else None


def describe(rv: Tensor, model: pm.Model, shape: tuple[int, ...] | None = None) -> list[str]:
    """Write a distribution as users would type it: for each element if `shape` is given."""
    if isinstance(rv.owner.op, PartialObservedRV):
        rv = rv.owner.inputs[0]
    name = family(rv)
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
                texts = [f"{number:.4g}" for number in np.broadcast_to(value, shape or ()).flat]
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


def array_text(value: np.ndarray) -> str:
    """Write a few numbers to four figures, and more as an ellipsis."""
    if value.size == 1:
        return f"{value.item():.4g}"
    return f"[{', '.join(f'{v:.4g}' for v in value.flat)}]" if value.size <= 6 else "..."
