"""Arithmetic written by the user, parsed into a tree and worked out on arrays or tensors."""

import ast
import operator
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.inputs.columns.select import LARGEST_NUMBER, place
from mle_vs_bayes.inputs.formulas.quoting import STAND_IN, Names

# NumPy and PyTensor both have these, under the same names.
FUNCTIONS = (
    *("exp", "expm1", "log", "log1p", "log2", "log10", "sqrt"),
    *("sin", "cos", "tan", "arctan", "tanh", "abs"),
)
# For arithmetic on parameters: each on arrays, and on tensors.
LINKS = {
    "invlogit": (lambda x: 1 / (1 + np.exp(-x)), pt.sigmoid),
    "logit": (lambda x: np.log(x / (1 - x)), pt.special.logit),
}
# These learn something from the fitted rows, such as their mean, and apply it to new ones.
FITTED = ("center", "scale", "poly", "bs", "cr")

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: lambda value: value,
}


@dataclass(frozen=True)
class Expression:
    """A parsed expression. `label` is its text without backticks."""

    label: str
    tree: ast.expr
    names: Mapping[str, str]

    @property
    def variables(self) -> list[str]:
        """The names that need a value, in order of appearance."""
        return list(self.names.values())

    @property
    def is_name(self) -> bool:
        """Whether the expression is one name and nothing else."""
        return isinstance(self.tree, ast.Name) and bool(self.variables)

    def __call__(self, values: Mapping[str, Any], library: ModuleType = np) -> Any:
        """Work the expression out with the functions of `library`, NumPy or `pytensor.tensor`."""

        def work_out(node: ast.expr) -> Any:
            match node:
                case ast.Constant(value=int() | float() as number):
                    return np.float64(number)
                case ast.Name(id="pi"):
                    return np.float64(np.pi)
                case ast.Name(id=stand_in) if stand_in in self.names:
                    return values[self.names[stand_in]]
                case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                    return _OPERATORS[type(op)](work_out(operand))
                case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                    return _OPERATORS[type(op)](work_out(left), work_out(right))
                case ast.Call(function, arguments) if function_name(function) in FUNCTIONS:
                    require_one_argument(node)
                    return getattr(library, function_name(function))(work_out(arguments[0]))
                case ast.Call(ast.Name(id=link), [argument], []) if link in LINKS:
                    return LINKS[link][library is not np](work_out(argument))
                case ast.Call(ast.Name(id="I"), [argument], []):
                    return work_out(argument)
            raise InputError(self._refusal(node))

        with np.errstate(all="ignore"):
            return work_out(self.tree)

    def _refusal(self, node: ast.expr) -> str:
        reveal = Names(dict(self.names)).reveal
        if isinstance(node, ast.Call):
            name = reveal(function_name(node.func))
            if name == "cbind":
                return (
                    "For cbind(k, n - k), use the model logistic with the successes on the left, "
                    "as in k ~ x, and name the column of trials with --trials n."
                )
            if name in FITTED:
                return (
                    f"{name}() is only for a regression's predictors. Here, write the arithmetic "
                    "with its numbers, as in (y - 20) / 6."
                )
            return f"There is no function {name!r}. {list_choices(name, [*FUNCTIONS, *LINKS])}"
        part = reveal(ast.unparse(node))
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
            return f"This is plain arithmetic, which cannot have a group term such as ({part})."
        return (
            f"A formula cannot contain {part!r}. It may use numbers, names, pi, + - * / ** and "
            f"these functions of one argument: {', '.join([*FUNCTIONS, *LINKS])}."
        )


def function_name(node: ast.expr) -> str:
    """Return the name of a called function, which may be written with NumPy's prefix."""
    return ast.unparse(node).removeprefix("np.")


def require_one_argument(call: ast.Call) -> None:
    """Refuse a second argument, which NumPy would take for a place to write the result."""
    if len(call.args) != 1 or call.keywords:
        name = function_name(call.func)
        hint = " For another base, write log2(x), log10(x) or I(log(x) / log(3))." * (name == "log")
        raise InputError(f"{name}() takes one argument.{hint}")


def parse_expression(
    text: str, columns: Collection[str], parameters: Collection[str] = ()
) -> Expression:
    """Parse arithmetic in columns and parameters. Nothing in it is ever run as Python."""
    names = Names()
    hidden = names.hide(text, columns, [*FUNCTIONS, *LINKS, *parameters, "I", "pi"])
    try:
        tree = ast.parse(" ".join(hidden.split()), mode="eval").body
        used = {key: names.by_stand_in[key] for key in STAND_IN.findall(hidden)}
        expression = Expression(names.reveal(hidden), tree, used)
        expression(dict.fromkeys(expression.variables, np.float64(1)))
    except (SyntaxError, RecursionError, OverflowError, KeyError):
        raise InputError(
            f"Cannot read {text!r} as arithmetic. Check its brackets, write every * out, and put "
            "an unusual column name in backticks."
        ) from None
    return expression


def require_finite(values: np.ndarray, label: str, index: pd.Index) -> np.ndarray:
    """Return what a formula gave for each row, or raise with the row where it gave no number."""
    if not (usable := np.abs(values) <= LARGEST_NUMBER).all():
        position = int(np.argmin(usable))
        outcome = "undefined" if np.isnan(values[position]) else "infinite or too large"
        raise InputError(
            f"{label} is {outcome} {place(index, position)}. Look for the log of a number that is "
            "not positive, the root of a negative one, a division by zero or an overflow."
        )
    return values
