"""The model, its columns, levels and rows in the reader's words. The files keep their names."""

import math
import re
from collections.abc import Iterable, Sequence

from mle_vs_bayes.render.page.escaping import name, plain
from mle_vs_bayes.render.page.numbers import exact
from mle_vs_bayes.render.page.phrases import names, series
from mle_vs_bayes.results.comparison import Description, Meaning

_FACTORS = re.compile(r":(?![^\[]*\])(?![^(]*\))")
_LEVEL = re.compile(r"(?:C\(([^,()]+)(?:,.*)?\)|(.+?))\[(?:T\.)?(.+)\]")
_OTHER_CODING = re.compile(r"contr\.(?!treatment|SAS)|\b(S|Sum|Diff|Helmert|Poly)\b")
_ELEMENT = re.compile(r"(.+?)\[(.+)\]")
_SCALE = re.compile(r"(From lowest to highest, )(.+?) is (.+)\.")
_GROUP_TERM = re.compile(r"(sd|cor)\((.+) \| (.+)\)")


def shown(about: Description, text: str) -> str:
    """Return text such as ``P(low = 1)`` with the user's words in place of each whole name."""
    known = rf"(?<![\w.])(?<!= )({_any_of(about.names)})(?![\w.(])"
    return re.sub(known, lambda found: about.names[found[1]], _with_levels(about, text))


def retold(about: Description, note: str) -> str:
    """Like `shown`, for a sentence, whose ordinary words may also be the names of columns."""
    if scale := _SCALE.fullmatch(note):
        levels = ", ".join(level_words(about, scale[2], level) for level in scale[3].split(", "))
        return f"{scale[1]}{shown(about, scale[2])} is {levels}."
    known = _any_of(about.names)
    beside_a_value = rf"(?<![\w.])({known})(?= = )|(?:(?<=Where )|(?<=that ))({known})(?= is )"
    return re.sub(beside_a_value, lambda found: about.names[found[0]], _with_levels(about, note))


def level_words(about: Description, column: str, level: object) -> str:
    """Return what is shown for one of a column's values."""
    own, words = exact(level, 6) if isinstance(level, float) else str(level), _levels(about, column)
    return words.get(f"{level:.10g}" if isinstance(level, float) else own, own)


def compared(about: Description, meaning: Meaning) -> list[str]:
    """Return what is shown for a row's level, and for the one that it is compared with."""
    return [level_words(about, meaning.predictor, v) for v in (meaning.level, meaning.reference)]


def _levels(about: Description, column: str) -> dict[str, str]:
    """An option may have spelt the column in another case than its file does."""
    alike = (words for own, words in about.levels.items() if own.casefold() == column.casefold())
    return about.levels.get(column) or next(alike, {})


def _with_levels(about: Description, text: str) -> str:
    """Replace each level that follows its column, as in ``arm = A`` or ``arm is 'A'``."""

    def in_words(found: re.Match[str]) -> str:
        return found[1] + found[3] + level_words(about, found[2], found[4])

    for column, words in about.levels.items():
        before = rf"(?<![\w.])(((?i:{re.escape(column)}))(?: = | is ))('?)"
        text = re.sub(rf"{before}({_any_of(words)})(?=\3(?:[,:)]|\.?$|\. | in ))", in_words, text)
    return text


def _any_of(texts: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)"


def element_words(about: Description, row: str) -> str:
    """Return a row such as ``sd[A]`` or ``subject[308, days]`` in the user's words."""
    if not (found := _ELEMENT.fullmatch(row)):
        return row
    words = {**about.names, **_levels(about, found[1])}
    parts = [found[2]] if found[2] in words else re.split(r"(, |\|)", found[2])
    return f"{about.names.get(found[1], found[1])}[{''.join(words.get(p, p) for p in parts)}]"


def rows_in_words(about: Description, rows: Sequence[str]) -> list[str]:
    """Return what the first page calls each row, unless it could then not tell two apart."""
    words = [row_words(about, row) for row in rows]
    return words if len(set(words)) == len(set(rows)) else list(rows)


def title(about: Description) -> str:
    """Return any title that was given, and else the model with its variables."""
    return plain(model_words(about, most=2)) if about.title == about.model else about.title


def model_words(about: Description, most: int = 3) -> str:
    """Return the kind of model and, for a regression, its response and `most` predictors."""
    kind = about.model
    if about.groups and kind:
        kind = f"Mixed-effects {kind[0].lower()}{kind[1:]}"
    response = name(shown(about, about.response.removeprefix("a higher ")))
    if not (kind.endswith("regression") and about.response):
        return kind
    on = names([shown(about, x) for x in about.predictors], most)
    if about.log_base:
        base = "" if about.log_base == 1 else exact(math.exp(about.log_base), 3)
        response = f"log{base}({response})"
    return f"{kind} of {response}{on and f' on {on}'}"


def log_scale(about: Description) -> str:
    """Return what follows a coefficient's name where readers might take its value for a ratio."""
    return (" (log odds)" if about.link == "logit" else " (log scale)") * bool(about.ratio)


def factors(row: str) -> list[str]:
    """Split an interaction's row into those that it multiplies."""
    return _FACTORS.split(row)


def predictors_in(about: Description, term: str) -> set[str]:
    """Return the predictors that a term such as ``C(dose):log(age)`` is made from."""
    return set(re.findall(rf"(?<![\w.])({_any_of(about.predictors)})(?![\w.(])", term))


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
    return element_words(about, row)


def baseline_words(about: Description, partners: Sequence[str]) -> str:
    """Say where a coefficient holds, if it differs with the values of its `partners`."""
    zeros = {x: coded_as_zero(about, x) for x in partners}
    if not all(zeros.values()):
        return f" at the baseline of {names([shown(about, x) for x in partners])}"
    values = [
        f"{name(shown(about, x))} is {level_words(about, x, zero)}" for x, zero in zeros.items()
    ]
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
        return f"{shown(about, meaning.predictor)}: {' vs '.join(compared(about, meaning))}"
    if (found := _LEVEL.fullmatch(row)) and (x := found[1] or found[2]) in about.predictors:
        return f"{shown(about, x)}: {level_words(about, x, found[3])}"
    return shown(about, row)
