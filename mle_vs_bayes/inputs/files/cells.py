"""From columns of text to numbers, true and false, and tidy labels."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from mle_vs_bayes.errors import DIRECTION_MARKS
from mle_vs_bayes.inputs.columns import numerals
from mle_vs_bayes.inputs.columns.origin import with_origin
from mle_vs_bayes.inputs.columns.select import first, why_not_numbers

MARK_NAMES = {".": "point", ",": "comma"}
# The decimal mark that usually goes with a separator. Tabs go with either.
_USUAL_MARKS = {";": ",", ",": ".", " ": "."}

_COLOUR_CODE = r"\x1b\[[0-9;]*m"
_INVISIBLE = f"[\\x00-\\x08\\x0e-\\x1f\\x7f-\\x9f\u200b\ufeff{DIRECTION_MARKS}]"


def convert(
    table: pd.DataFrame,
    stored: pd.DataFrame | None,
    decimal_mark: str | None,
    separator: str | None,
    known_marks: Collection[str],
) -> pd.DataFrame:
    """Convert the columns of numbers in a table of text, and give it an `Origin`.

    `stored` has the cells that a workbook holds as numbers, which are taken as they are. A column
    that is spoilt by a word, or that could be read in two ways, stays text: it may never be used,
    and `select.numbers` explains it if it is. `known_marks` are those of a file that goes with it.
    """
    typed = table if stored is None else table.mask(stored.notna().to_numpy())
    found = [numerals.interpretations(cells) for _, cells in typed.items()]
    seen = {mark for options in found if len(options) == 1 for mark in options} | set(known_marks)

    converted = []
    examples: dict[str, str] = {}
    faults: dict[str, str] = {}
    for i, options in enumerate(found):
        cells = typed.iloc[:, i]
        if decimal_mark or not options or numerals.agree(options):
            mark = decimal_mark or next(iter(options), "")
        else:
            # Text in a sheet is often what the spreadsheet itself could not read as a number.
            mark = _likely_mark(cells, seen, separator) if stored is None else ""
        if mark not in options:
            if options:
                faults[str(cells.name)] = _misfit(cells, mark) if mark else why_not_numbers(cells)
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
    frame = pd.DataFrame(dict(enumerate(converted)), index=table.index, copy=False)
    frame.columns = table.columns
    return with_origin(frame, str(table.index.name), text=table, faults=faults, marks=examples)


def _likely_mark(cells: pd.Series, seen: set[str], separator: str | None) -> str:
    """Return the decimal mark of numbers such as 1.250 or 1,250, or nothing if it is in doubt.

    Other columns prove nothing, since 1.1 may be a code, a date or a time. The marks `seen` in
    them can only bear out the separator's usual one, or raise a doubt.
    """
    usual = _USUAL_MARKS.get(separator or "")
    # Whoever writes the three decimals of 1.250 would have written 987.000, not a bare 987.
    bare = cells.str.fullmatch("-?[1-9][0-9]+" if separator == "," else "-?[1-9][0-9]*").any()
    if usual and seen == {usual}:
        return "" if bare and cells.str.contains(f"[{usual}][0-9][0-9]0$").any() else usual
    return "" if bare or "," in {usual, *seen} or cells.str.contains(",").any() else "."


def _misfit(cells: pd.Series, mark: str) -> str:
    wrong = first(cells, numerals.misfits(cells, mark))
    return f"Column {cells.name!r} has {wrong}, which does not fit --decimal {MARK_NAMES[mark]}."


def _whole_if_written_so(cells: pd.Series, values: np.ndarray, mark: str) -> np.ndarray:
    """A model file of the user's may index with a column, which takes integers."""
    whole = (np.abs(values) < 2**53).all() and (values == np.round(values)).all()
    written_whole = whole and not cells.str.contains(mark, regex=False).any()
    return values.astype(np.int64) if written_whole else values


def _labels(cells: pd.Series) -> pd.Series:
    cells = tidy(cells)
    spellings = numerals.stated(cells.drop_duplicates().head(100).str.lower())
    if not spellings.dropna().isin(["true", "false"]).all():
        return cells
    lower = numerals.stated(cells.str.lower())
    truth = lower == "true"
    return truth if lower.notna().all() else truth.astype("boolean").mask(lower.isna())


def tidy(cells: pd.Series) -> pd.Series:
    """Return labels so that those that look the same are the same, and blank ones are missing."""
    rows, labels = cells.factorize(use_na_sentinel=False)
    labels = labels.str.replace(f"{_COLOUR_CODE}|{_INVISIBLE}", "", regex=True)
    labels = labels.str.replace("[\\s\u00a0]+", " ", regex=True).str.strip().str.normalize("NFC")
    return pd.Series(labels.where(labels != "").array[rows], index=cells.index, name=cells.name)
