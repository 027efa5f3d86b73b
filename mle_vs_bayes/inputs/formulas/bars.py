"""Taking group terms such as ``(1 + x | g)`` out of a formula, since formulaic cannot read them."""

import re
from dataclasses import dataclass

from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.inputs.formulas.quoting import STAND_IN, Names

_QUOTED = r"""'[^']*'|"[^"]*\""""


@dataclass(frozen=True)
class Bar:
    """The terms, still in stand-ins, that vary between the combinations of some `columns`."""

    terms: str
    columns: tuple[str, ...]
    correlated: bool


def split_bars(text: str, names: Names) -> tuple[str, list[Bar]]:
    """Return the other terms, and a bar for each grouping: ``a/b`` has ``a`` and ``a:b``."""
    masked = re.sub(_QUOTED, lambda match: "_" * len(match[0]), text)
    rest, bars, kept, opened = "", [], 0, []
    for position, character in enumerate(masked):
        if character == "(":
            opened.append(position)
        elif character == ")" and opened:
            start, end = opened.pop(), position + 1
            before = re.search(r"(^|\+)\s*$", masked[:start])
            found = re.fullmatch(r"\(([^|]+)(\|\|?)([^|]+)\)", masked[start:end])
            if found and before and not opened and re.match(r"\s*($|[-+])", masked[end:]):
                left, right = (text[start:end][slice(*found.span(i))] for i in (1, 3))
                bars += [Bar(left, group, found[2] == "|") for group in _groupings(right, names)]
                rest, kept = rest + text[kept : before.start()], end
    return (rest + text[kept:]).strip() or "1", bars


def _groupings(text: str, names: Names) -> list[tuple[str, ...]]:
    bare = re.sub(rf"\bC\(\s*({STAND_IN.pattern})\s*\)", r"\1", text)
    try:
        formula = Formula(f"0 + {bare}", _ordering="none")
    except (FormulaicError, SyntaxError, RecursionError):
        formula = None
    if not isinstance(formula, SimpleFormula) or re.search(r"[^\s:/+*()]", STAND_IN.sub("", bare)):
        formula = SimpleFormula([])
    groupings = [[factor.expr for factor in term.factors] for term in formula]
    if not groupings or not all(key in names.by_stand_in for keys in groupings for key in keys):
        raise InputError(
            f"Cannot group by {names.reveal(text).strip()!r}. After the | comes a column, or "
            "a/b for b within a, or a:b for their combinations."
        )
    return [tuple(names.by_stand_in[key] for key in keys) for keys in groupings]
