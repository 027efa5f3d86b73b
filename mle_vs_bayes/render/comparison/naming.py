"""Columns and rows in the reader's words, where the files keep the formula's syntax."""

import re
from collections.abc import Sequence

from mle_vs_bayes.render.page.escaping import name
from mle_vs_bayes.render.page.phrases import names, series
from mle_vs_bayes.results.comparison import Description

_FACTORS = re.compile(r":(?![^\[]*\])(?![^(]*\))")
_LEVEL = re.compile(r"(?:C\(([^,()]+)(?:,.*)?\)|(.+?))\[(?:T\.)?(.+)\]")
_OTHER_CODING = re.compile(r"contr\.(?!treatment|SAS)|\b(S|Sum|Diff|Helmert|Poly)\b")
_GROUP_TERM = re.compile(r"(sd|cor)\((.+) \| (.+)\)")


def shown(about: Description, text: str) -> str:
    """Return text such as ``P(low = 1)`` with the user's words in place of each whole name."""
    if not about.names:
        return text
    known = "|".join(map(re.escape, sorted(about.names, key=len, reverse=True)))
    return re.sub(rf"(?<![\w.])(?<!= )(?:{known})(?![\w.(])", lambda m: about.names[m[0]], text)


def factors(row: str) -> list[str]:
    """Split an interaction's row into those that it multiplies."""
    return _FACTORS.split(row)


def row_words(about: Description, row: str) -> str:
    """Return what the first page calls a row."""
    meaning = about.meanings.get(row)
    if row in about.names and not (meaning and meaning.predictor == row):
        return about.names[row]
    if meaning and meaning.phrase:
        return meaning.phrase.removeprefix("the ")
    if meaning and meaning.ratio:
        return f"{_factor(about, row if meaning.level else meaning.predictor)} ({meaning.ratio})"
    if row in about.coefficients:
        return " × ".join(_factor(about, f) for f in ([row] if meaning else factors(row)))
    likelihoods = [t.text for t in about.terms if t.role == "likelihood"]
    if about.model and row == "sigma" and likelihoods == ["Normal(mu=expected, sigma=sigma)"]:
        return "residual SD"
    if found := _GROUP_TERM.fullmatch(row):
        kind, terms, group = found.groups()
        terms = " and ".join(_factor(about, term) for term in terms.split(", "))
        effects = "" if terms == "Intercept" else f" of {terms}"
        return f"{'SD' if kind == 'sd' else 'correlation'}{effects} across {shown(about, group)}"
    return row


def baseline_words(about: Description, partners: Sequence[str]) -> str:
    """Say where a coefficient holds, if it differs with the values of its `partners`."""
    zeros = {x: coded_as_zero(about, x) for x in partners}
    if not all(zeros.values()):
        return f" at the baseline of {names([shown(about, x) for x in partners])}"
    values = [f"{name(shown(about, x))} is {zero}" for x, zero in zeros.items()]
    return f" when {series(values)}" if partners else ""


def coded_as_zero(about: Description, predictor: str) -> str:
    """Return the value at which a predictor's columns are 0, or nothing if that is not known.

    A bare number is 0 at 0, even if its only values are 1 and 2.
    """
    for row, meaning in about.meanings.items():
        if meaning.predictor == predictor and row in about.coefficients:
            if row.strip("`") == predictor:
                return "0"
            if row.endswith("]") and not _OTHER_CODING.search(row):
                return meaning.reference
    return ""


def _factor(about: Description, row: str) -> str:
    if (meaning := about.meanings.get(row)) and meaning.level:
        return f"{shown(about, meaning.predictor)}: {meaning.level} vs {meaning.reference}"
    if (found := _LEVEL.fullmatch(row)) and (found[1] or found[2]) in about.predictors:
        return f"{shown(about, found[1] or found[2])}: {found[3]}"
    return shown(about, row)
