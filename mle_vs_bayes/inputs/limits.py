"""The largest inputs that are accepted. Anything larger is refused before it can fill memory."""

from io import BufferedIOBase
from typing import BinaryIO

from mle_vs_bayes.errors import InputError

MOST_BYTES = 2 * 1024**3
MOST_ROWS = 20_000_000
MOST_COLUMNS = 10_000
MOST_LEVELS = 500
MOST_TERMS = 1000
MOST_DESIGN_CELLS = 250_000_000


def read_limited(file: BinaryIO | BufferedIOBase) -> bytes:
    """Return what a file or stream holds, unless that is too much."""
    chunks, size = [], 0
    while chunk := file.read(1 << 24):
        chunks.append(chunk)
        if (size := size + len(chunk)) > MOST_BYTES:
            raise InputError(f"It is larger than the limit of {MOST_BYTES / 1024**3:g} GiB.")
    return b"".join(chunks)


def check_shape(*, rows: int = 0, columns: int = 0) -> None:
    """Refuse a table with too many rows or columns."""
    if rows > MOST_ROWS:
        raise InputError(f"The table has {rows:,} rows, and the limit is {MOST_ROWS:,}.")
    if columns > MOST_COLUMNS:
        raise InputError(f"The table has {columns:,} columns, and the limit is {MOST_COLUMNS:,}.")
