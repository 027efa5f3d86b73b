"""From columns of text to numbers, true and false, and tidy labels."""

import numpy as np
import pandas as pd

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.inputs.columns import numerals
from mle_vs_bayes.inputs.columns.select import first

MARK_NAMES = {".": "point", ",": "comma"}

_COLOUR_CODE = r"\x1b\[[0-9;]*m"
_INVISIBLE = "[\\x00-\\x08\\x0e-\\x1f\\x7f\u200b\ufeff]"


def convert(
    table: pd.DataFrame, decimal_mark: str | None, separator: str | None
) -> tuple[pd.DataFrame, list[str]]:
    """Return a table of text with its columns of numbers converted, and notes.

    A column that is spoilt by a word, or that could be read in two ways, stays text: it may never
    be used, and `columns.numbers` explains it if it is.
    """
    texts = [cells for _, cells in table.items()]
    found = [numerals.interpretations(cells) for cells in texts]
    # One program wrote a text file, so its columns share a mark. A sheet's cells need not.
    proven = {mark for options in found if len(options) == 1 for mark in options}
    shared = proven.pop() if len(proven) == 1 and table.index.name == "line" else None

    converted, examples = [], {}
    for cells, options in zip(texts, found, strict=True):
        if decimal_mark and options and decimal_mark not in options:
            _refuse_other_mark(cells, decimal_mark)
        mark = decimal_mark or _mark(cells, options, shared, separator)
        if mark is None or mark not in options:
            converted.append(_labels(cells))
            continue
        converted.append(_whole_if_written_so(cells, options[mark], mark))
        # A comma among numbers, or a point that is no decimal mark, is worth a note.
        if mark not in examples and (marked := _unusual(cells, mark)).any():
            value = options[mark][np.argmax(marked)]
            if not np.isnan(value):
                examples[mark] = f"{first(cells, marked)} is {value:.15g}"
    notes = [f"Numbers are read with a decimal {MARK_NAMES[m]}: {e}." for m, e in examples.items()]
    frame = pd.DataFrame(dict(enumerate(converted)), index=table.index, copy=False)
    return frame.set_axis(table.columns, axis=1), notes


def _unusual(cells: pd.Series, mark: str) -> pd.Series:
    commas = cells.str.contains(",", regex=False)
    return commas if mark == "." else commas | cells.str.contains(".", regex=False)


def _mark(
    cells: pd.Series, options: dict[str, np.ndarray], shared: str | None, separator: str | None
) -> str | None:
    """Return a column's decimal mark, or None if its cells are no numbers or are ambiguous."""
    if not options or numerals.agree(options):
        return next(iter(options), None)
    if shared:
        return shared
    # Every mark here is followed by exactly three digits. Semicolons suggest a decimal comma, and
    # so does 1.200 beside a bare 15: whoever writes trailing zeros would have written 15.000.
    if separator == ";" or cells.str.contains(",").any():
        return None
    padded = cells.str.contains(r"\.[0-9][0-9]0$").any() and cells.str.fullmatch("-?[0-9]+").any()
    return None if padded and separator != "," else "."


def _refuse_other_mark(cells: pd.Series, mark: str) -> None:
    stated = numerals.stated(cells)
    wrong = stated.notna() & ~stated.str.fullmatch(numerals.number_pattern(mark))
    raise InputError(
        f"Column {cells.name!r} has {first(cells, wrong)}, which does not fit "
        f"--decimal {MARK_NAMES[mark]}."
    )


def _whole_if_written_so(cells: pd.Series, values: np.ndarray, mark: str) -> np.ndarray:
    """A model file of the user's may index with a column, which takes integers."""
    whole = (np.abs(values) < 2**53).all() and (values == np.round(values)).all()
    written_whole = whole and not cells.str.contains(mark, regex=False).any()
    return values.astype(np.int64) if written_whole else values


def _labels(cells: pd.Series) -> pd.Series:
    cells = tidy(cells)
    lower = cells.str.lower()
    if not numerals.stated(lower.head(100)).dropna().isin(["true", "false"]).all():
        return cells
    lower = numerals.stated(lower)
    if not lower.dropna().isin(["true", "false"]).all():
        return cells
    truth = lower == "true"
    return truth if lower.notna().all() else truth.astype("boolean").mask(lower.isna())


def tidy(cells: pd.Series) -> pd.Series:
    """Return labels so that those that look the same are the same, and blank ones are missing."""
    cells = cells.str.replace(f"{_COLOUR_CODE}|{_INVISIBLE}", "", regex=True)
    cells = cells.str.replace("[\\s\u00a0]+", " ", regex=True).str.strip()
    if not numerals.is_ascii(cells):
        cells = cells.str.normalize("NFC")
    return cells.mask(cells == "")
