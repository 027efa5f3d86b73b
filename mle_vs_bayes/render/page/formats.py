"""Tables and records as CSV, JSON and LaTeX."""

import json
import math
from typing import Any

import pandas as pd

from mle_vs_bayes.render.page import escaping
from mle_vs_bayes.render.page.document import Column, Table
from mle_vs_bayes.render.page.numbers import significant

MOST_LATEX_ROWS = 1000


def to_csv(table: pd.DataFrame) -> str:
    """Return a table as unrounded CSV that a spreadsheet opens safely. A named index is kept."""
    if any(table.index.names):
        table = table.reset_index(allow_duplicates=True)
    cells = table.astype(object).map(escaping.spreadsheet).rename(columns=escaping.spreadsheet)
    text = cells.to_csv(index=False, lineterminator="\r\n").replace("\r\n", "\n")
    # Without a byte-order mark, Excel reads UTF-8 as the local code page.
    return text if text.isascii() else f"\ufeff{text}"


def to_latex(table: pd.DataFrame, caption: str) -> str:
    """Return a table that has no layout of its own on a page, to four significant figures."""
    if any(table.index.names):
        table = table.reset_index(allow_duplicates=True)
    columns = [Column(str(name), cells.dtype.kind in "iuf") for name, cells in table.items()]
    rows = [
        [significant(cell, 4) if isinstance(cell, float) else str(cell) for cell in row]
        for row in table.head(MOST_LATEX_ROWS).itertuples(index=False)
    ]
    rest = f"These are the first {len(rows):,} of {len(table):,} rows; the CSV file has all."
    return Table(caption, columns, rows, [rest] * (len(rows) < len(table))).latex()


def to_json(value: Any) -> str:
    """Return strict JSON: NaN is null, and infinities are "Infinity" and "-Infinity"."""
    return json.dumps(_strict(value), indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def _strict(value: Any) -> Any:
    match value:
        case dict():
            return {_strict(key): _strict(item) for key, item in value.items()}
        case str():
            return escaping.inert(value)
        case list() | tuple():
            return [_strict(item) for item in value]
        case float() if not math.isfinite(value):
            return None if math.isnan(value) else json.dumps(value)
    return value.item() if hasattr(value, "item") else value
