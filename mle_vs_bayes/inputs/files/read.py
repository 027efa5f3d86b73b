"""Reading a table from a file or from memory."""

import contextlib
import os
import stat
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.inputs.columns.select import clean_name
from mle_vs_bayes.inputs.files import cells, delimited
from mle_vs_bayes.inputs.files.layout import find_table
from mle_vs_bayes.inputs.files.options import STANDARD_INPUT, ReadOptions
from mle_vs_bayes.inputs.files.totals import find_totals
from mle_vs_bayes.inputs.files.workbooks import sheet_cells
from mle_vs_bayes.inputs.limits import MOST_BYTES, check_shape

type Source = pd.DataFrame | Mapping[str, Any] | str | os.PathLike[str]

# A file's first bytes say what it is; its name may not, and standard input has none.
_PARQUET = b"PAR1"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(source: Source, reading: ReadOptions | None = None) -> pd.DataFrame:
    """Return a table with tidy names and labels, and its columns of numbers converted.

    Parameters
    ----------
    source
        A DataFrame, a dict of columns, or the path of a CSV, TSV, Excel or Parquet file; ``"-"``
        is standard input.
    reading
        Options for what a file leaves open.

    Returns
    -------
    pd.DataFrame
        A DataFrame keeps its index. A file's rows are indexed by their line or row number, so that
        a message can point to them.
    """
    return read_with_notes(source, reading or ReadOptions())[0]


def read_with_notes(source: Source, reading: ReadOptions) -> tuple[pd.DataFrame, list[str]]:
    """Return a table as `read_table` does, and sentences about what was decided in reading it."""
    if not isinstance(source, str | os.PathLike):
        return _from_memory(source, reading), []
    name = os.fspath(source)
    try:
        return _from_bytes(_read_bytes(name), reading)
    except InputError as error:
        raise InputError(
            f"{'Standard input' if name == STANDARD_INPUT else name}: {error}"
        ) from None


def _read_bytes(name: str) -> bytes:
    too_large = InputError(f"It is larger than the limit of {MOST_BYTES / 1024**3:g} GiB.")
    try:
        if name == STANDARD_INPUT:
            raw = sys.stdin.buffer.read(MOST_BYTES + 1)
        else:
            with Path(name).expanduser().open("rb") as file:
                status = os.fstat(file.fileno())
                if status.st_size > MOST_BYTES:
                    raise too_large
                raw = file.read(-1 if stat.S_ISREG(status.st_mode) else MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read this file: {error.strerror}.") from None
    if len(raw) > MOST_BYTES:
        raise too_large
    return raw


def _from_bytes(raw: bytes, reading: ReadOptions) -> tuple[pd.DataFrame, list[str]]:
    if raw.startswith(_WORKBOOKS):
        grid, notes = sheet_cells(raw, reading.sheet, reading.decimal_mark)
        return _from_grid(grid.rename_axis("row"), reading, None, notes)
    if reading.sheet is not None:
        raise InputError("It is not a workbook, so it has no --sheet.")
    if raw.startswith(_PARQUET) and raw.endswith(_PARQUET):
        return _from_memory(_parquet(raw), reading), []

    text, encoding = delimited.decode(raw, reading.encoding)
    if not text or text.isspace():
        raise InputError("There is nothing in it.")
    notes = []
    if reading.encoding is None and not encoding.lower().startswith(("utf", "ascii")):
        notes.append(f"The text is read as {encoding}. If names look wrong, give --encoding.")
    separator = reading.delimiter or delimited.find_separator(text)
    grid = delimited.split_cells(text, separator).rename_axis("line")
    return _from_grid(grid, reading, separator, notes)


def _from_grid(
    grid: pd.DataFrame, reading: ReadOptions, separator: str | None, notes: list[str]
) -> tuple[pd.DataFrame, list[str]]:
    text, layout_notes = find_table(grid, reading)
    text = _mark_missing(text, reading.missing)
    table, number_notes = cells.convert(text, reading.decimal_mark, separator)
    totals, totals_notes = find_totals(text, table, reading.totals)
    if totals:
        # A label such as Total may have been all that kept a column from being numbers.
        table, number_notes = cells.convert(text.drop(totals), reading.decimal_mark, separator)
    notes = [*notes, *layout_notes, *totals_notes, *number_notes]
    return _mark_missing(table, reading.missing), notes


def _parquet(raw: bytes) -> pd.DataFrame:
    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(raw))
        check_shape(rows=file.metadata.num_rows, columns=file.metadata.num_columns)
        frame = file.read().to_pandas()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read it as Parquet: {error}") from None
    frame = frame.reset_index(drop=frame.index.names == [None], allow_duplicates=True)
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="row"))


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
    columns = {i: _plain_column(column).array for i, (_, column) in enumerate(frame.items())}
    table = pd.DataFrame(columns, index=frame.index, copy=False)
    table.columns = [clean_name(str(name)) for name in frame.columns]
    return _mark_missing(table, reading.missing)


def _plain_column(column: pd.Series) -> pd.Series:
    """Give a column of Python objects the type of what it holds, and tidy any text."""
    if not (column.dtype == object or column.dtype in ("str", "string")):
        return column
    match pd.api.types.infer_dtype(column):
        case "integer" | "floating" | "mixed-integer-float" | "integer-na" | "decimal":
            return column.where(column.notna(), np.nan).astype(float)
        case "boolean":
            return column.astype("boolean")
    return cells.tidy(column.astype("str"))


def _mark_missing(table: pd.DataFrame, missing: Sequence[str]) -> pd.DataFrame:
    """Empty the cells that hold one of these words, or the number that one of them spells."""
    if not missing:
        return table
    words, codes = [str(word) for word in missing], []
    for word in words:
        with contextlib.suppress(ValueError):
            codes.append(float(word))
    marked = [
        c.isin(codes if c.dtype.kind in "iuf" else words).to_numpy() for _, c in table.items()
    ]
    return table.mask(np.column_stack(marked))
