"""From columns of text to numbers, true and false, and tidy labels."""

import numpy as np
import pandas as pd

from mle_vs_bayes.errors import DIRECTION_MARKS, InputError
from mle_vs_bayes.inputs.columns import numerals
from mle_vs_bayes.inputs.columns.select import first, why_not_numbers

MARK_NAMES = {".": "point", ",": "comma"}

_COLOUR_CODE = r"\x1b\[[0-9;]*m"
_INVISIBLE = f"[\\x00-\\x08\\x0e-\\x1f\\x7f-\\x9f\u200b\ufeff{DIRECTION_MARKS}]"


def convert(
    table: pd.DataFrame,
    stored: pd.DataFrame | None,
    decimal_mark: str | None,
    separator: str | None,
) -> tuple[pd.DataFrame, list[str]]:
    """Return a table of text with its columns of numbers converted, and notes.

    `stored` has the cells that a workbook holds as numbers, which are taken as they are. A column
    that is spoilt by a word, or that could be read in two ways, stays text: it may never be used,
    and `select.numbers` explains it if it is.
    """
    typed = table if stored is None else table.mask(stored.notna().to_numpy())
    found = [numerals.interpretations(cells) for _, cells in typed.items()]
    # One program wrote a text file, so its columns share a mark. A sheet's cells need not.
    proven = {mark for options in found if len(options) == 1 for mark in options}
    shared = proven.pop() if len(proven) == 1 and stored is None else None

    converted = []
    examples: dict[str, str] = {}
    for i, options in enumerate(found):
        cells = typed.iloc[:, i]
        if decimal_mark and options and decimal_mark not in options:
            _refuse_other_mark(cells, decimal_mark)
        mark = decimal_mark or _mark(cells, options, shared, separator)
        if mark not in options:
            if options and stored is not None and stored.iloc[:, i].count():
                raise InputError(why_not_numbers(cells))  # As text, its numbers would settle it.
            converted.append(_labels(table.iloc[:, i]))
            continue
        values = options[mark]
        # A comma among numbers, or a point that is no decimal mark, is worth a note.
        marked = cells.str.contains("," if mark == "." else "[.,]") & ~np.isnan(values)
        if marked.any():
            examples.setdefault(mark, f"{first(cells, marked)} is {values[np.argmax(marked)]:.15g}")
        if stored is not None:
            values = np.where(cells.isna(), stored.iloc[:, i], values)
        converted.append(_whole_if_written_so(cells, values, mark))
    notes = [f"Numbers are read with a decimal {MARK_NAMES[m]}: {e}." for m, e in examples.items()]
    frame = pd.DataFrame(dict(enumerate(converted)), index=table.index, copy=False)
    return frame.set_axis(table.columns, axis=1), notes


def _mark(
    cells: pd.Series, options: dict[str, np.ndarray], shared: str | None, separator: str | None
) -> str:
    """Return a column's decimal mark, or nothing if its cells are no numbers or are ambiguous."""
    if not options or numerals.agree(options):
        return next(iter(options), "")
    # Every mark here is followed by exactly three digits. Semicolons suggest a decimal comma, and
    # so does 1.234 beside a bare 987: whoever writes three decimals would have written 987.000.
    bare = cells.str.fullmatch("-?[1-9][0-9]+" if separator == "," else "-?[1-9][0-9]*").any()
    return shared or ("" if bare or separator == ";" or cells.str.contains(",").any() else ".")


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
    rows, labels = cells.factorize(use_na_sentinel=False)
    labels = labels.str.replace(f"{_COLOUR_CODE}|{_INVISIBLE}", "", regex=True)
    labels = labels.str.replace("[\\s\u00a0]+", " ", regex=True).str.strip().str.normalize("NFC")
    return pd.Series(labels.where(labels != "").array[rows], index=cells.index, name=cells.name)
