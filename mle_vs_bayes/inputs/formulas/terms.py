"""The right side of a regression formula, checked before formulaic is allowed to run it."""

import ast
import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import Factor, Term

from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.inputs.columns.select import fold
from mle_vs_bayes.inputs.formulas.bars import Bar, split_bars
from mle_vs_bayes.inputs.formulas.expressions import (
    FITTED,
    FUNCTIONS,
    function_name,
    require_one_argument,
)
from mle_vs_bayes.inputs.formulas.quoting import STAND_IN, Names
from mle_vs_bayes.inputs.limits import MOST_TERMS

TRANSFORMS = ("I", "C", *FITTED, "offset", *FUNCTIONS)
CONTRASTS = ("contr.treatment", "contr.sum", "Treatment")

_UNNAMED = re.compile("column [0-9]+")
_HARMLESS = (
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.Constant, ast.List, ast.Name, ast.keyword),
    *(ast.operator, ast.unaryop, ast.cmpop, ast.Load, ast.Expression),
)


@dataclass(frozen=True)
class Terms:
    """Terms written in stand-ins.

    `columns` gives the column behind each stand-in that is used, and `categorical` the stand-ins
    that the formula wraps in ``C()``. `bars` are the group terms, each with what varies in it.
    """

    formula: SimpleFormula
    names: Names
    columns: dict[str, str]
    categorical: frozenset[str]
    bars: tuple[tuple[Bar, "Terms"], ...] = ()


def parse_terms(text: str, columns: Collection[str], others: Collection[str]) -> Terms:
    """Parse terms such as ``x + I(x**2) + (1 | farm)``.

    A lone dot stands for the columns `others`, less those that the formula groups by.
    """
    names = Names(columns=dict.fromkeys(columns))
    hidden = names.hide(text, columns, TRANSFORMS)
    # A column may be both a number and a category, so it gets a second stand-in inside C().
    categorical = {}
    for stand_in in dict.fromkeys(re.findall(rf"\bC\(\s*({STAND_IN.pattern})\s*[,)]", hidden)):
        categorical[stand_in] = names.add(names.by_stand_in[stand_in])
        hidden = re.sub(rf"\bC\(\s*{stand_in}(?=\s*[,)])", f"C({categorical[stand_in]}", hidden)

    fixed, bars = split_bars(hidden, names)
    grouped = {fold(column) for bar in bars for column in bar.columns}
    rest = [column for column in others if fold(column) not in grouped]

    def dot(_: re.Match[str]) -> str:
        if len(rest) - len(names.by_stand_in) > MOST_TERMS:  # It would take long even to parse.
            raise InputError(
                f"The dot stands for {len(rest):,} columns. The limit is {MOST_TERMS:,}."
            )
        if (bare := [*filter(_UNNAMED.fullmatch, rest)]) and not all(
            map(_UNNAMED.fullmatch, columns)
        ):
            raise InputError(
                f"The dot takes in {bare[0]}, which has no name. List the terms instead."
            )
        return f"({' + '.join(map(names.stand_in, rest)) or 1})"

    def parse(part: str) -> Terms:
        part = re.sub(r"(?<![\w.'\"])\.(?![\w.'\"])", dot, part)
        formula, used = _checked(part, text, names)
        return Terms(formula, names, used, frozenset(categorical.values()))

    terms, varying = parse(fixed), tuple((bar, parse(bar.terms)) for bar in bars)
    used = terms.columns | {k: c for _, part in varying for k, c in part.columns.items()}
    return replace(terms, columns=used, bars=varying)


def _checked(hidden: str, text: str, names: Names) -> tuple[SimpleFormula, dict[str, str]]:
    """Return the terms of `hidden`, which is part of the user's `text`, and their columns."""
    try:
        tokens = [str(token) for token in tokenize(hidden)]
        _refuse_loose_bars(tokens)
        _refuse_silent_powers(tokens, names)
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
    _refuse_lost_offsets(hidden, formula)
    terms = [Term([_as_meant(factor, names) for factor in term.factors]) for term in formula]
    return SimpleFormula(terms, _ordering="degree"), used


def _refuse_lost_offsets(text: str, formula: SimpleFormula) -> None:
    """An offset has no coefficient, so it cannot be subtracted, crossed or put in a function."""
    sizes = [len(t.factors) for t in formula for f in t.factors if f.expr.startswith("offset(")]
    if sizes != [1] * len(re.findall(r"\boffset\s*\(", text)):
        raise InputError(
            "An offset() must be a term of its own, added once with +. Put any arithmetic inside "
            "it, as in offset(-z) or offset(2 * z)."
        )


def _is_logical(node: ast.AST) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr)


def _as_meant(factor: Factor, names: Names) -> Factor:
    """Multiply by 1 wherever Python would otherwise change a factor's meaning.

    NumPy adds true and true to make true. And of two identical calls such as ``center(x)`` in one
    factor, formulaic keeps the fitted mean for only one, so they must be made to differ.
    """
    if factor.eval_method.value != "python":
        return factor

    def times_one(node: ast.expr) -> ast.expr:
        return ast.BinOp(ast.Constant(1), ast.Mult(), node)

    def counted(node: ast.expr) -> ast.expr:
        return times_one(node) if isinstance(node, ast.Compare) or _is_logical(node) else node

    tree, calls = ast.parse(factor.expr, mode="eval"), set()
    before = ast.unparse(tree)
    for node in reversed(list(ast.walk(tree))):
        if isinstance(node, ast.BinOp) and not _is_logical(node):
            node.left, node.right = counted(node.left), counted(node.right)
        elif isinstance(node, ast.UnaryOp):
            node.operand = counted(node.operand)
        elif isinstance(node, ast.Call) and function_name(node.func) in (*FUNCTIONS, *FITTED):
            node.args = [counted(argument) for argument in node.args]
            while node.args and function_name(node.func) in FITTED and ast.unparse(node) in calls:
                node.args[0] = times_one(node.args[0])
            calls.add(ast.unparse(node))
    if (run := ast.unparse(tree)) == before:
        return factor
    names.as_written[run] = factor.expr
    return Factor(run, eval_method="python")


def _refuse_loose_bars(tokens: list[str]) -> None:
    """Inside a function, which is one token, a bar means "or"."""
    if any("|" in token and "(" not in token for token in tokens):
        raise InputError(
            "A | belongs in a group term, which has brackets of its own and is added with +, as "
            "in y ~ x + (1 | group) or y ~ x + (1 + x | group)."
        )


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
            raise InputError(f"There is no function {name!r}. {list_choices(name, TRANSFORMS)}")
        if name in (*FUNCTIONS, "I", "offset"):
            require_one_argument(node)
        # formulaic pastes such a call between double quotes, and runs the result.
        if name in ("C", *FITTED) and re.search(r'["\\]', ast.unparse(node)):
            raise InputError(f"A label in {name}() cannot have a quotation mark or a backslash.")
        children.remove(node.func)
    elif isinstance(node, ast.Constant) and "`" in repr(node.value):
        # formulaic would rewrite the term between backticks, after it has been checked here.
        raise InputError("A label in a formula cannot have a backtick.")
    elif isinstance(node, ast.Compare) and (node.ops[1:] or any(map(_is_logical, children))):
        # Python would work out a == 1 & b == 1 as a == (1 & b) == 1.
        raise InputError(
            f"In {names.reveal(ast.unparse(node))}, put each comparison in brackets of its own, "
            "joined by & or |, as in I((a == 1) & (b > 2))."
        )
    elif isinstance(node, ast.Attribute) and ast.unparse(node) in CONTRASTS:
        return
    elif not isinstance(node, _HARMLESS) or (
        isinstance(node, ast.Name) and node.id not in (*names.by_stand_in, "pi")
    ):
        raise InputError(f"A formula cannot contain {names.reveal(ast.unparse(node))!r}.")
    for child in children:
        _refuse_code(child, names)
