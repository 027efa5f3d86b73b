"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5 and 1 234,5."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

MARKS = (".", ",")
_GROUPING = {".": "[,'’ ]", ",": "[.'’ ]"}

# These mean "missing" only among numbers: among labels, NA may be North America.
NOT_AVAILABLE = r"(?i:n/?a|n\.a\.|<na>|nan|null|\.|#n/a|#nv|#[a-z/0]+[!?])"


def number_pattern(mark: str) -> str:
    """Return the regular expression of a number with this decimal mark, thousands allowed."""
    group, point = _GROUPING[mark], re.escape(mark)
    # Groups of two before the last three are the Indian way: 12,34,567.
    indian = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if mark == "." else ""
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+{indian})"
    digits = f"(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][-+]?[0-9]+)?"
    return f"[-+]?(?:{digits}|(?i:inf|infinity))"


ANY_NUMBER = f"(?:{number_pattern('.')}|{number_pattern(',')})"


def plain(cells: pd.Series) -> pd.Series:
    """Return text with full-width digits, no-break spaces and typographic minus signs as ASCII."""
    if cells.dropna().str.isascii().all():  # Normalising is slow.
        return cells
    # Superscripts are kept apart, or the compatibility form would turn 10² into 102.
    guarded = cells.str.replace("[⁰¹²³⁴-⁹₀-₉]", "^", regex=True)
    return guarded.str.normalize("NFKC").str.replace("[−–]", "-", regex=True)


def stated(cells: pd.Series) -> pd.Series:
    """Return the cells in plain form, with words such as NA made missing."""
    cells = plain(cells)
    return cells.mask(cells.str.fullmatch(NOT_AVAILABLE))


def is_number(cells: pd.Series) -> pd.Series:
    """Say which cells are numbers, with either decimal mark."""
    return plain(cells).str.fullmatch(ANY_NUMBER)


def misfits(cells: pd.Series, mark: str) -> pd.Series:
    """Say which cells are neither missing nor numbers with this decimal mark."""
    return ~(cells.isna() | plain(cells).str.fullmatch(f"{number_pattern(mark)}|{NOT_AVAILABLE}"))


def _cast(cells: pd.Series) -> np.ndarray:
    # Arrow rounds correctly, so a float that was written in full is read back exactly.
    return pc.cast(pa.array(cells), pa.float64()).to_numpy(zero_copy_only=False)


def interpretations(cells: pd.Series) -> dict[str, np.ndarray]:
    """Return a column's values under each decimal mark that makes numbers of all its cells."""
    # The first cells rule out most readings without a pass over the rest.
    head = [cell for cell in cells.array[:20].tolist() if isinstance(cell, str) and cell.isascii()]
    found = {}
    for mark in MARKS:
        pattern = re.compile(f"{number_pattern(mark)}|{NOT_AVAILABLE}")
        if all(map(pattern.fullmatch, head)) and (values := _read(cells, mark)) is not None:
            found[mark] = values
    return found


def _read(cells: pd.Series, mark: str) -> np.ndarray | None:
    if mark == "." or not cells.str.contains(".", regex=False).any():
        with suppress(pa.ArrowInvalid):
            return _cast(cells)
    if misfits(cells, mark).any():
        return None
    bare = stated(cells).str.replace(_GROUPING[mark], "", regex=True)
    return _cast(bare.str.replace(",", "."))


def agree(found: dict[str, np.ndarray]) -> bool:
    """Say whether the interpretations of a column leave exactly one set of values."""
    if len(found) == len(MARKS):
        return np.array_equal(found["."], found[","], equal_nan=True)
    return bool(found)
