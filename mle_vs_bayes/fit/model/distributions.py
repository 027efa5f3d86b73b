"""What is known about PyMC's distributions: their names, parameters and integer ranges."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.distribution import PartialObservedRV
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorType

from mle_vs_bayes.fit.graph.functions import Tensor, constant

IMPROPER = ("Flat", "HalfFlat")

_PUBLIC_NAMES = {"MultivariateNormal": "MvNormal", "_lkjcholeskycov": "LKJCholeskyCov"}

# Where an Op's parameters are not the ones that users type, these convert them back.
_AS_TYPED: dict[str, Callable[..., dict[str, Tensor]]] = {
    "HalfNormal": lambda _, sigma: {"sigma": sigma},
    "Exponential": lambda scale: {"scale": scale},
    "Gamma": lambda alpha, scale: {"alpha": alpha, "beta": 1 / scale},
}

_INTEGER_RANGES: dict[str, Callable[..., tuple[Any, Any]]] = {
    "Bernoulli": lambda p: (0, 1),
    "Categorical": lambda p: (0, p.shape[-1] - 1),
    "DiscreteUniform": lambda lower, upper: (lower, upper),
    "Binomial": lambda n, p: (0, n),
    "BetaBinomial": lambda n, alpha, beta: (0, n),
    "HyperGeometric": lambda good, bad, n: (0, n),
}


def family(rv: Tensor) -> str:
    """Return the name of a variable's distribution."""
    op = rv.owner.op
    name = getattr(op, "_print_name", ("Unknown",))[0]
    name = type(op).__name__.removesuffix("RV") if name == "Unknown" else name
    return "CustomDist" if name.startswith("CustomDist") else _PUBLIC_NAMES.get(name, name)


def parameters(rv: Tensor) -> list[Tensor]:
    """Return the inputs of a variable's distribution that are parameters."""
    try:
        return list(rv.owner.op.dist_params(rv.owner))
    except (AttributeError, ValueError):
        return [tensor for tensor in rv.owner.inputs if isinstance(tensor.type, TensorType)]


def is_standard(rv: Tensor) -> bool:
    """Is this, with fixed parameters, a normal or Student t with scale 1?"""
    scale = {"Normal": -1, "StudentT": -1, "ZeroSumNormal": 0}.get(family(rv))
    return scale is not None and bool(np.all(constant(parameters(rv)[scale]) == 1))


def integer_range(rv: Tensor, model: pm.Model) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the least and greatest value of a discrete variable, if they are fixed and finite."""
    name = family(rv)
    if name in _INTEGER_RANGES:
        ends = _INTEGER_RANGES[name](*parameters(rv))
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
                texts = [_array_text(value)] * count
        columns.append([f"{keyword}={text}" for text in texts])
    if not columns:
        return [name] * count
    return [f"{name}({', '.join(row)})" for row in zip(*columns, strict=True)]


def _arguments(rv: Tensor, name: str) -> Mapping[str, Tensor]:
    inputs = parameters(rv)
    if name in _AS_TYPED:
        return _AS_TYPED[name](*inputs)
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


def _array_text(value: np.ndarray) -> str:
    if value.size == 1:
        return f"{value.item():.4g}"
    return f"[{', '.join(f'{v:.4g}' for v in value.flat)}]" if value.size <= 6 else "..."
