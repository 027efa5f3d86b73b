"""Finding a table's columns and taking numbers from them."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from numbers import Real

import numpy as np
import pandas as pd

from mle_vs_bayes.errors import CONTROLS, InputError, list_choices
from mle_vs_bayes.inputs.columns import numerals, usage
from mle_vs_bayes.inputs.columns.origin import line_numbers, origin_of

LARGEST_NUMBER = 1e150  # Its square is still a float.
LARGEST_COUNT = 2_000_000_000  # pm.Data keeps integers in 32 bits.


def clean_name(name: str) -> str:
    """Return a column's name on one line, without stray spaces or control characters."""
    visible = re.sub(f"[{CONTROLS}\ufeff]", " ", unicodedata.normalize("NFC", name))
    return " ".join(visible.split())


def fold(name: str) -> str:
    """Return a name without what people do not see as a difference: case and stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def namesakes(name: str, names: Collection[str]) -> list[str]:
    """Return this name if it is among the `names`, or else those that are it in another case."""
    if name in names:
        return [name]
    return [other for other in names if fold(str(name)) in (fold(other), fold(f"# {other}"))]


def positions(table: pd.DataFrame, name: str) -> np.ndarray:
    """Return the positions of a name's `namesakes` among a table's columns."""
    return np.unique(table.columns.get_indexer_for(namesakes(name, table.columns)))


def find_column(table: pd.DataFrame, name: str) -> pd.Series:
    """Return the column of this name, in whatever letter case, under the name that was asked."""
    found = positions(table, name)
    if not len(found):
        choices = list_choices(str(name), table.columns)
        raise InputError(f"There is no column {name!r}. {choices}{_layout_hint(table)}")
    if len(found) > 1:
        places = " and ".join(str(i + 1) for i in found)
        raise InputError(f"Columns {places} are each named {name!r}. Rename all but one.")
    usage.record(name)
    return table.iloc[:, found[0]].rename(name)


def _layout_hint(table: pd.DataFrame) -> str:
    options = {"line": "--header-row, --separator or --encoding", "row": "--header-row or --sheet"}
    if (origin := origin_of(table.index)).text is None:
        return ""
    return f" If those are not the file's column names, give {options[origin]}."


def variables(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table without the row names that R or pandas wrote as its first columns."""
    if "column 2" in table.columns[:2]:
        return table  # It has no header.
    while table.shape[1] > 1 and _names_rows(table.iloc[:, 0]):
        table = table.iloc[:, 1:]
    return table


def _names_rows(column: pd.Series) -> bool:
    if column.name in ("index", "level_0"):  # An index of prices is a variable like any other.
        return column.dtype.kind == "i" and column.is_unique and column.min() < len(column)
    return bool(re.fullmatch(r"column 1|Unnamed: 0(\.[0-9]+)*|rownames", str(column.name)))


def choose_column(table: pd.DataFrame, name: str | None) -> pd.Series:
    """Return the named column or, without a name, the table's only one."""
    if name is not None:
        return find_column(table, name)
    filled = variables(table).dropna(axis=1, how="all")
    if filled.shape[1] != 1:
        raise InputError(f"Say which column to use with --column. {list_choices('', table)}")
    usage.record(filled.columns[0])
    return filled.iloc[:, 0]


def first(column: pd.Series, where: pd.Series | np.ndarray) -> str:
    """Describe the first cell where a condition holds, as in ``'abc' on line 7``."""
    position = int(np.argmax(np.asarray(where)))
    value = column.iloc[position]
    shown = f"{value:.15g}" if isinstance(value, float | np.number) else repr(str(value)[:60])
    return f"{shown} {place(column.index, position)}"


def place(index: pd.Index, position: int) -> str:
    """Say where a row is, as its owner would look for it."""
    index = line_numbers(index)
    return f"{'on line' if index.name == 'line' else 'in row'} {index[position]}"


def is_numeric(column: pd.Series) -> bool:
    """Say whether a column holds real numbers or true and false."""
    return column.dtype.kind in "biuf"


def numbers(column: pd.Series) -> pd.Series:
    """Return a column as floats, NaN where missing, or raise with the cell that prevents it."""
    if is_numeric(column):
        values = column.to_numpy(dtype=float, na_value=np.nan)
    else:
        found = numerals.interpretations(column.astype("str"))
        if fault(column) or not numerals.agree(found):
            raise InputError(why_not_numbers(column))
        values = next(iter(found.values()))
    result = pd.Series(values, index=column.index, name=column.name)
    if (huge := np.abs(values) > LARGEST_NUMBER).any():
        raise InputError(
            f"Column {column.name!r} has {first(result, huge)}, which is too large to fit. "
            "Correct it, or empty the cell to leave the row out."
        )
    return result


def fault(column: pd.Series) -> str:
    """Return what the file's reader had against taking a column of text for numbers, if any."""
    faults = origin_of(column.index).faults
    return next((faults[name] for name in namesakes(str(column.name), faults)), "")


def hidden_numbers(column: pd.Series) -> str:
    """Return a sentence to add to a message, if a column's labels stand for numbers."""
    labelled = namesakes(str(column.name), origin_of(column.index).labelled)
    advice = f" To use the numbers behind its Stata labels, give --as-numbers {column.name}."
    return advice if labelled and column.dtype == "category" else ""


def why_not_numbers(column: pd.Series) -> str:
    """Explain why a column of text was not read as numbers, and what would settle it."""
    if known := fault(column):
        return known
    cells = column.astype("str")
    stated = numerals.stated(cells)
    subject = f"Column {column.name!r}"
    stray = stated.notna() & ~numerals.is_number(stated)
    if stray.any():
        message = f"{subject} should hold numbers, but has {first(cells, stray)}."
        if advice := hidden_numbers(column):
            return message + advice
        if stray.sum() > stated.count() / 2:
            return f"{message} Write plain numbers, with any unit in the column's name."
        position = int(np.argmax(stray))
        skip = f", or --skip-row {line_numbers(cells.index)[position]} if that row is not data"
        return (
            f"{message} Correct it, or give --missing {cells.iloc[position]!r} if it marks a "
            f"missing value{'' if origin_of(cells.index).text is None else skip}."
        )
    found = numerals.interpretations(cells)
    if len(found) == len(numerals.MARKS):
        differ = np.abs(found["."] - found[","]) > 0
        point, comma = (found[mark][np.argmax(differ)] for mark in numerals.MARKS)
        return (
            f"{subject} has {first(cells, differ)}, which could mean {point:.15g} or {comma:.15g}. "
            "Give --decimal point for the first reading, or --decimal comma for the second."
        )
    comma, point = (first(cells, numerals.misfits(cells, mark)) for mark in numerals.MARKS)
    return f"{subject} mixes decimal marks: it has {point} and {comma}. Use one mark throughout."


def counts(column: pd.Series, *, hint: str = "") -> np.ndarray:
    """Return a complete column of numbers as counts, or raise with the cell that is not one.

    `hint` says what to do with fractions.
    """
    wrong = (column < 0) | (column > LARGEST_COUNT) | (column != np.round(column))
    if wrong.any():
        raise InputError(
            f"Column {column.name!r} should hold counts (0, 1, 2, ... {LARGEST_COUNT:,}), "
            f"but has {first(column, wrong)}. {hint if (column % 1).any() else ''}".rstrip()
        )
    return column.to_numpy(dtype=np.int64)


def amounts(column: pd.Series, *, hint: str = "") -> np.ndarray:
    """Return a complete column of numbers that are above 0. `hint` says what to do with zeros."""
    if (negative := column < 0).any():
        raise InputError(
            f"{column.name} must be above 0, but is {first(column, negative)}. Correct it, or give "
            "it to --missing if it marks a missing value."
        )
    if (zero := column == 0).any():
        more = f" and in {zero.sum() - 1:,} more" * bool(zero.sum() > 1)
        problem = f"{column.name} must be above 0, but is {first(column, zero)}{more}."
        raise InputError(f"{problem} {hint}".rstrip())
    return column.to_numpy(dtype=float)


def count(value: object, option: str) -> int:
    """Return the value of an option that must be a count."""
    number = float(value) if isinstance(value, Real) else np.nan
    if not (0 <= number <= LARGEST_COUNT and number.is_integer()):
        raise InputError(
            f"--{option} must be a count (0, 1, 2, ... {LARGEST_COUNT:,}), not {value!r}."
        )
    return int(number)


def complete_rows(columns: Mapping[str, pd.Series]) -> pd.DataFrame:
    """Join columns of one table, keeping the rows that have a value in all of them."""
    frame = pd.DataFrame(columns, copy=False)
    present = frame.notna()
    kept = present.all(axis=1).to_numpy()
    if not kept.any():
        empty = [columns[key].name for key in columns if not present[key].any()]
        if empty:
            raise InputError(f"Column {empty[0]!r} has no values.")
        names = ", ".join(dict.fromkeys(str(column.name) for column in columns.values()))
        raise InputError(f"No row has a value in all of these columns: {names}.")
    return frame if kept.all() else frame[kept]


def without_missing(column: pd.Series) -> pd.Series:
    """Return the values that a column has, of which there must be at least one."""
    return complete_rows({"only": column})["only"].rename(column.name)


def require_complete(column: pd.Series) -> pd.Series:
    """Return a column of new rows, which cannot be predicted if a value is missing."""
    if (missing := column.isna()).any():
        where = place(column.index, int(np.argmax(missing)))
        raise InputError(f"Column {column.name!r} has no value {where}, so it cannot be predicted.")
    return column
