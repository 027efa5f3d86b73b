"""Priors written as text, such as ``Normal(0, sigma=2)``. The text is parsed, never evaluated."""

import ast
import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm

from mle_vs_bayes.errors import InputError, list_choices

DISTRIBUTIONS = sorted(
    {*pm.distributions.continuous.__all__, *pm.distributions.discrete.__all__, "Dirichlet"}
    - {"Interpolated", "OrderedLogistic", "OrderedProbit", "PolyaGamma"}
)


@dataclass(frozen=True)
class Prior:
    """A parsed prior: PyMC's name for the distribution, and its arguments."""

    text: str
    family: str
    arguments: dict[str, Any]

    def dist(self, **size: Any) -> Any:
        """Return a new, unnamed PyMC variable with this distribution."""
        return getattr(pm, self.family).dist(**self.arguments, **size)


def parse_prior(text: str) -> Prior:
    """Read a distribution's name and its numbers, raising `InputError` for anything else."""
    example = "Write a PyMC distribution with numbers, such as Normal(0, 1) or Beta(2, 2)."
    if not isinstance(text, str):
        raise InputError(f"A prior must be text, not {type(text).__name__}. {example}")
    text = text.strip().replace("−", "-").removeprefix("pm.")
    try:
        call = ast.parse(text if "(" in text else f"{text}()", mode="eval").body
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
    prior = Prior(text, family, by_position | named)
    try:
        prior.dist()
    except (TypeError, ValueError) as error:
        raise InputError(f"The prior {text!r} is incomplete or contradictory. {usage}") from error
    return prior


def _number(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=int() | float() as value):
            return np.float64(value)
        case ast.Name(id="inf"):
            return np.inf
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_number(operand)
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return _number(operand)
        case ast.BinOp(left=ast.expr() as top, op=ast.Div(), right=ast.Constant() as bottom):
            return _number(top) * (1 / float(_number(bottom)))
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return np.array([_number(item) for item in items])
    raise ValueError
