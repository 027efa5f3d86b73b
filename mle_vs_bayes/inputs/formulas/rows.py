"""Arithmetic on the rows of the table, whose names may themselves look like arithmetic."""

import re
from collections.abc import Collection

from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.inputs.formulas.expressions import Expression, parse_expression
from mle_vs_bayes.inputs.formulas.quoting import NUMBER, WORD


def parse_rows(text: str, rows: Collection[str]) -> Expression:
    """Parse arithmetic in which a row, such as ``soil[clay]`` or ``a:b``, needs no backticks."""
    squeezed = "".join(text.split())
    odd = [row for row in rows if not row.isidentifier() and "".join(row.split()) in squeezed]
    odd = sorted((row for row in odd if not re.fullmatch(NUMBER, row)), key=len, reverse=True)
    spelt = [r"\s*".join(map(re.escape, "".join(row.split()))) for row in odd]
    pattern = "|".join([r"`[^`]*`", *(rf"(?<![\w.])({row})(?![\w.])" for row in spelt)])

    def quoted(match: re.Match[str]) -> str:
        if match.lastindex is None:
            return match[0]
        row = odd[match.lastindex - 1]
        if _is_arithmetic(row, rows):
            raise InputError(
                f"{row} is a row, and also arithmetic on other rows. Write `{row}` for the row, "
                "or put those others in backticks."
            )
        return f"`{row}`"

    # An element that does not exist would otherwise be taken for bad arithmetic.
    if element := re.search(rf"{WORD}\[[^\]]*\]", re.sub(pattern, " ", text)):
        raise _unknown(element[0], rows)
    expression = parse_expression(re.sub(pattern, quoted, text), ())
    for name in expression.variables:
        if name not in rows:
            raise _unknown(name, rows)
    if not expression.variables:
        raise InputError("It names no row.")
    return expression


def _unknown(name: str, rows: Collection[str]) -> InputError:
    return InputError(f"There is no row {name!r}. {list_choices(name, rows)}")


def _is_arithmetic(row: str, rows: Collection[str]) -> bool:
    try:
        variables = parse_expression(row, ()).variables
    except InputError:
        return False
    # I(x ** 2) only ever means a formula's term.
    return not row.startswith("I(") and bool(variables) and set(variables) <= set(rows)
