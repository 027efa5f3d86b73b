"""The right side of a regression formula, checked before formulaic is allowed to run it."""

import ast
import re
from collections.abc import Collection
from dataclasses import dataclass

from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.algos.tokenize import tokenize

from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.inputs.formulas.expressions import FUNCTIONS, function_name
from mle_vs_bayes.inputs.formulas.quoting import STAND_IN, Names

TRANSFORMS = ("I", "C", "center", "scale", "poly", "bs", "cr", "offset", *FUNCTIONS)
CONTRASTS = ("contr.treatment", "contr.sum", "Treatment")

_HARMLESS = (
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.Constant, ast.List, ast.Name, ast.keyword),
    *(ast.operator, ast.unaryop, ast.cmpop, ast.Load, ast.Expression),
)


@dataclass(frozen=True)
class Terms:
    """Terms written in stand-ins.

    `columns` gives the column behind each stand-in that is used, and `categorical` the stand-ins
    that the formula wraps in ``C()``.
    """

    formula: SimpleFormula
    names: Names
    columns: dict[str, str]
    categorical: frozenset[str]


def parse_terms(text: str, columns: Collection[str], others: Collection[str]) -> Terms:
    """Parse terms such as ``x + I(x**2) + soil``. A lone dot stands for the columns `others`."""
    names = Names()
    hidden = names.hide(text, columns, TRANSFORMS)
    hidden = re.sub(
        r"(?<![\w.'\"])\.(?![\w.'\"])",
        lambda _: f"({' + '.join(map(names.stand_in, others)) or 1})",
        hidden,
    )
    # A column may be both a number and a category, so it gets a second stand-in inside C().
    categorical = {}
    for stand_in in dict.fromkeys(re.findall(rf"\bC\(\s*({STAND_IN.pattern})\s*[,)]", hidden)):
        categorical[stand_in] = names.add(names.by_stand_in[stand_in])
        hidden = re.sub(rf"\bC\(\s*{stand_in}(?=\s*[,)])", f"C({categorical[stand_in]}", hidden)

    if "|" in hidden:
        raise InputError(
            "Random effects such as (1 | group) are not supported in a formula. Add the group as "
            "a category, or write the hierarchy in a model file of your own."
        )
    try:
        _refuse_silent_powers([str(token) for token in tokenize(hidden)], names)
        formula = Formula(hidden, _ordering="none")
    except (FormulaicError, SyntaxError, RecursionError):
        raise InputError(
            f"Cannot read the terms {text!r}. Join them with +, put arithmetic inside I(), as in "
            "I(2 * x), and put an unusual column name in backticks."
        ) from None
    assert isinstance(formula, SimpleFormula)

    factors = [factor for term in formula for factor in term.factors]
    for factor in factors:
        if factor.eval_method.value == "python":
            _refuse_code(ast.parse(factor.expr, mode="eval"), names)
        elif factor.expr != "1" and factor.expr not in names.by_stand_in:
            raise InputError(
                f"{names.reveal(factor.expr)} cannot be a term. Put arithmetic inside I(), as in "
                "I(2 * x), and an unusual column name in backticks."
            )
    used = {key: names.by_stand_in[key] for f in factors for key in STAND_IN.findall(f.expr)}
    return Terms(formula, names, used, frozenset(categorical.values()))


def _refuse_silent_powers(tokens: list[str], names: Names) -> None:
    """In a formula, x**2 and x*x cross x with itself, which is just x."""
    for i, token in enumerate(tokens[1:-1], start=1):
        base, after = tokens[i - 1], tokens[i + 1]
        if base == ")" and i >= 3 and tokens[i - 3] == "(":
            base = tokens[i - 2]
        power = token.startswith("**") and base != ")"
        if power or (token in ("*", ":") and base == after):
            name, exponent = names.reveal(base), names.reveal(after) if power else "2"
            raise InputError(
                f"In a formula, {name}{token}{names.reveal(after)} would mean just {name}. "
                f"For a power, write I({name}**{exponent})."
            )


def _refuse_code(node: ast.AST, names: Names) -> None:
    """Allow only arithmetic and the listed functions, since formulaic runs a term as Python."""
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Call):
        name = function_name(node.func)
        if name not in (*TRANSFORMS, *CONTRASTS):
            name = names.reveal(name)
            hint = "For a category, write C(). " if name in ("factor", "as.factor") else ""
            raise InputError(
                f"There is no function {name!r}. {hint}{list_choices(name, TRANSFORMS)}"
            )
        children.remove(node.func)
    elif isinstance(node, ast.Attribute) and ast.unparse(node) in CONTRASTS:
        return
    elif not isinstance(node, _HARMLESS) or (
        isinstance(node, ast.Name) and node.id not in (*names.by_stand_in, "pi")
    ):
        raise InputError(f"A formula cannot contain {names.reveal(ast.unparse(node))!r}.")
    for child in children:
        _refuse_code(child, names)
