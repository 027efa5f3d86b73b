"""Reading a table from a file or from memory."""

import decimal
import os
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.inputs.columns.categories import LONG_ID
from mle_vs_bayes.inputs.columns.origin import origin_of
from mle_vs_bayes.inputs.columns.select import clean_name
from mle_vs_bayes.inputs.files import cells, delimited, formats
from mle_vs_bayes.inputs.files.layout import find_table
from mle_vs_bayes.inputs.files.options import AS_FOUND, STANDARD_INPUT, ReadOptions, user_path
from mle_vs_bayes.inputs.files.totals import find_totals
from mle_vs_bayes.inputs.files.workbooks import sheet_cells
from mle_vs_bayes.inputs.limits import check_shape, read_limited

type Source = pd.DataFrame | Mapping[str, Any] | str | os.PathLike[str]


class TableRead(NamedTuple):
    """A table, sentences about what was decided in reading it, and the rows left out as totals."""

    table: pd.DataFrame
    notes: Sequence[str] = ()
    summary_rows: Sequence[str] = ()


def read_new_rows(source: Source, reading: ReadOptions, fitted: pd.DataFrame) -> pd.DataFrame:
    """Return rows to predict, none of which is a total, minding how the `fitted` ones were read."""
    marks = origin_of(fitted.index).marks
    return read_table(source, replace(reading, totals="keep"), marks).table


def read_table(
    source: Source, reading: ReadOptions = AS_FOUND, marks: Collection[str] = ()
) -> TableRead:
    """Read a table, with its names and labels tidied and its columns of numbers converted.

    `source` is a DataFrame, a dict of columns, a path, or ``"-"`` for standard input. A DataFrame
    keeps its index. A file's rows are indexed by line or row number, for messages to point to.
    `marks` are the decimal marks of a file that goes with this one.
    """
    if not isinstance(source, str | os.PathLike):
        return TableRead(_from_memory(source, reading))
    name = os.fspath(source)
    try:
        table, notes, totals = _from_bytes(formats.unpacked(_read_bytes(name)), reading, marks)
    except InputError as error:
        subject = "Standard input" if name == STANDARD_INPUT else name
        raise InputError(f"{subject}: {error}") from None
    return TableRead(table, notes, totals)


def _read_bytes(name: str) -> bytes:
    try:
        if name == STANDARD_INPUT:
            return read_limited(sys.stdin.buffer)
        with user_path(name).open("rb") as file:
            return read_limited(file)
    except OSError as error:
        raise InputError(f"Cannot read this file: {error.strerror}.") from None


def _from_bytes(raw: bytes, reading: ReadOptions, marks: Collection[str]) -> TableRead:
    if raw.startswith(formats.WORKBOOKS):
        return _from_grid(*sheet_cells(raw, reading.sheet), reading, None, marks)
    if reading.sheet is not None:
        raise InputError("It is not a workbook, so it has no --sheet.")
    if (frame := formats.typed_table(raw, reading)) is not None:
        return TableRead(_from_memory(frame, reading))

    text, encoding = delimited.decode(raw, reading.encoding)
    if not text or text.isspace():
        raise InputError("There is nothing in it.")
    notes = []
    if reading.encoding is None and not encoding.lower().startswith("utf") and not text.isascii():
        notes.append(f"The text is read as {encoding}. If names look wrong, give --encoding.")
    separator = reading.delimiter or delimited.find_separator(text, reading.decimal_mark)
    grid = delimited.split_cells(text, separator).rename_axis("line")
    return _from_grid(grid, None, notes, reading, separator, marks)


def _from_grid(
    grid: pd.DataFrame,
    stored: pd.DataFrame | None,
    notes: list[str],
    reading: ReadOptions,
    separator: str | None,
    marks: Collection[str],
) -> TableRead:
    body, names, layout_notes = find_table(grid, reading, separator)
    text = _mark_missing(body.set_axis(names, axis=1), reading.missing)

    def convert(rows: pd.DataFrame) -> pd.DataFrame:
        numbers = None if stored is None else stored.loc[rows.index, body.columns]
        numbers = None if numbers is None else numbers.mask(rows.isna().to_numpy())
        table = cells.convert(rows, numbers, reading.decimal_mark, separator, marks)
        return _mark_missing(table, reading.missing)

    table = convert(text)
    if totals := find_totals(text, table, reading.totals):
        # A label such as Total may have been all that kept a column from being numbers.
        table = convert(text.drop(list(totals)))
    number_notes = [
        f"Numbers are read with a decimal {cells.MARK_NAMES[mark]}: {example}."
        for mark, example in origin_of(table.index).marks.items()
    ]
    return TableRead(table, [*notes, *layout_notes, *number_notes], list(totals.values()))


def _from_memory(source: Any, reading: ReadOptions) -> pd.DataFrame:
    try:
        frame = pd.DataFrame(source)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The data must be a DataFrame, a dict of equally long columns, or a path: {error}"
        ) from None
    if frame.empty:
        raise InputError("The table has no rows.")
    check_shape(rows=len(frame), columns=frame.shape[1])
    columns = {}
    for i, (_, column) in enumerate(frame.items()):
        try:
            with decimal.localcontext(decimal.Context(traps=[])):  # So that sNaN is a NaN.
                columns[i] = _plain_column(column).array
        except (ArithmeticError, UnicodeError):  # Binary data, say, which may never be used.
            columns[i] = column.map(ascii, na_action="ignore").array
    table = pd.DataFrame(columns, index=frame.index, copy=False)
    table.columns = [clean_name(str(name)) for name in frame.columns]
    return _mark_missing(table, reading.missing)


def _plain_column(column: pd.Series) -> pd.Series:
    """Give a column of Python objects the type of what it holds, and tidy any text."""
    if column.dtype == "category" and column.cat.categories.dtype in (object, "str", "string"):
        order = cells.tidy(column.cat.categories.to_series().astype("str")).dropna().unique()
        return cells.tidy(column.astype("str")).astype(
            pd.CategoricalDtype(order, column.cat.ordered)
        )
    if column.dtype.kind in "iu" and column.abs().ge(LONG_ID).any():
        return column.convert_dtypes()  # So that a missing value does not make floats of them.
    if not pd.api.types.is_string_dtype(column.dtype):
        return column.astype("float32") if column.dtype == "float16" else column
    match kind := pd.api.types.infer_dtype(column):
        case "integer" | "floating" | "mixed-integer-float" | "integer-na" | "decimal":
            values = column.where(column.notna(), np.nan).astype(float)
            if "float" in kind or not values.abs().ge(LONG_ID).any():
                return values
        case "boolean":
            return column.astype("boolean")
    return cells.tidy(column.astype("str"))


def _mark_missing(table: pd.DataFrame, missing: Sequence[str]) -> pd.DataFrame:
    """Empty the cells that hold one of these words, or the number that one of them spells."""
    if not missing:
        return table
    words = [str(word) for word in missing]
    codes = pd.to_numeric(words, errors="coerce")

    def marks(column: pd.Series) -> np.ndarray:
        values = column.cat.categories if column.dtype == "category" else column
        return column.isin(codes if values.dtype.kind in "iuf" else words).to_numpy()

    return table.mask(np.column_stack([marks(column) for _, column in table.items()]))
