"""Priors written as text, such as ``Normal(0, sigma=2)``. The text is parsed, never evaluated."""

import ast
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pymc as pm

from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.inputs.formulas.expressions import Expression

DISTRIBUTIONS = sorted(
    {*pm.distributions.continuous.__all__, *pm.distributions.discrete.__all__, "Dirichlet"}
    - {"Interpolated", "OrderedLogistic", "OrderedProbit", "PolyaGamma"}
)


@dataclass(frozen=True)
class Prior:
    """A prior, with PyMC's name for its family. `dist(shape=)` makes a new, unnamed variable."""

    text: str
    family: str
    dist: Callable[..., Any]


def parse_prior(text: str) -> Prior:
    """Read a distribution's name and its numbers, raising `InputError` for anything else."""
    example = (
        "Write a PyMC distribution with numbers, or with arithmetic that gives finite numbers, "
        "such as Beta(2, 2) or Normal(log(0.8), 0.35)."
    )
    text = text.strip().replace("−", "-").removeprefix("pm.")
    code = re.sub(r"\b(np|math)\.", "", text).replace("^", "**")
    try:
        call = ast.parse(code if "(" in code else f"{code}()", mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise ValueError
        positional = [_number(argument) for argument in call.args]
        named = {str(keyword.arg): _number(keyword.value) for keyword in call.keywords}
    except (SyntaxError, ValueError, ArithmeticError, RecursionError, MemoryError):
        raise InputError(f"The prior {text!r} cannot be read. {example}") from None

    family = call.func.id
    if family not in DISTRIBUTIONS:
        raise InputError(
            f"The prior {text!r} names no distribution. {list_choices(family, DISTRIBUTIONS)}"
        )
    parameters = inspect.signature(getattr(pm, family).dist).parameters.values()
    names = [p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    usage = f"The arguments of {family} are: {', '.join(names) or 'none'}."
    by_position = dict(zip(names, positional, strict=False))
    if len(positional) > len(names) or set(named) - set(names) or set(named) & set(by_position):
        raise InputError(f"The prior {text!r} has an argument too many or an unknown one. {usage}")
    prior = Prior(text, family, partial(getattr(pm, family).dist, **by_position, **named))
    try:
        prior.dist()
    except (TypeError, ValueError) as error:
        raise InputError(f"The prior {text!r} is incomplete or contradictory. {usage}") from error
    return prior


def _number(node: ast.expr) -> Any:
    """Work out an argument: arithmetic on numbers, or a list of such."""
    if isinstance(node, ast.List | ast.Tuple):
        return np.array([_number(item) for item in node.elts])
    value = Expression("", node, {"inf": "inf"})({"inf": np.inf})
    if np.isnan(value) or (np.isinf(value) and "inf" not in ast.unparse(node)):
        raise ArithmeticError
    return value
