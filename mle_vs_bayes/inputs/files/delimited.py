"""From the bytes of a CSV or TSV file to a grid of text cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, zip_longest

import chardet
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.inputs.columns.numerals import ANY_NUMBER
from mle_vs_bayes.inputs.limits import check_shape

# In order of preference: a comma is the likeliest of them to be part of a cell.
SEPARATORS = ("\t", ";", "|", ",")
SAMPLE_LINES = 200

# No table is saved in these, but plain text such as +AGE- would pass for them.
_LOOK_LIKE_ASCII = ("utf-7", "hz")


def decode(raw: bytes, encoding: str | None) -> tuple[str, str]:
    """Return a file's text, with one kind of line end, and the name of its encoding."""
    if encoding is None:
        found = chardet.detect(raw, max_bytes=len(raw) + 1, exclude_encodings=_LOOK_LIKE_ASCII)
        encoding = found["encoding"]
    if encoding is None:
        raise InputError(
            "This is not a CSV, TSV, Excel or Parquet file. If it is text, give its --encoding."
        )
    try:
        text = raw.decode(encoding)
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Try utf-8 or cp1252.") from None
    except UnicodeError:
        raise InputError(
            f"The text is not valid {encoding}. Give its --encoding, such as cp1252, or save it "
            "as UTF-8."
        ) from None
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.removeprefix("\ufeff"), encoding


def find_separator(text: str) -> str | None:
    """Return the separator that splits the most lines alike, or None for a single column.

    `csv.Sniffer` gives up on a title above the header, and splits a column of decimal commas.
    """
    lines = [line for line in islice(_lines(text), SAMPLE_LINES) if line.strip()]

    def agreement(separator: str) -> int:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(widths.values(), default=0)

    try:
        best = max(SEPARATORS, key=agreement)
    except csv.Error:
        raise InputError("The first lines are not rows of a table: a cell is too long.") from None
    split = [line for line in lines if best in line]
    inside_numbers = best not in lines[0] and all(
        re.fullmatch(ANY_NUMBER, s.strip()) for s in split
    )
    only_in_titles = agreement(best) < min(2, len(lines))
    return None if inside_numbers or only_in_titles else best


def split_cells(text: str, separator: str | None) -> pd.DataFrame:
    """Return the cells of a text, indexed by line number. Short lines are padded."""
    total = text.count("\n") + (not text.endswith("\n"))
    check_shape(rows=total)
    # A single column is split on a character that text never holds, so that quotes still count.
    separator = separator or "\x1f"
    records = _records(text, separator)
    head = dict(islice(records, SAMPLE_LINES))
    if len(head) < SAMPLE_LINES:
        return _grid(head)
    last = max(head)
    rest = _regular_rest(text, separator, skip=last - 1, lines=total, width=len(head[last]))
    if rest is None:
        return _grid(head | dict(records))
    return pd.concat([_grid(head).iloc[:-1], rest]).astype("str")


def _lines(text: str) -> Iterator[str]:
    return (match[0] for match in re.finditer(r".*\n|.+", text))


def _records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(_lines(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for record in reader:
            yield line, record
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f'Line {line} has a quotation mark (") that is never closed, or text after a closing '
            "one. Correct it, or give the right --separator."
        ) from None


def _grid(records: dict[int, list[str]]) -> pd.DataFrame:
    check_shape(columns=max(map(len, records.values()), default=0))
    columns = dict(enumerate(zip_longest(*records.values(), fillvalue="")))
    return pd.DataFrame(columns, index=list(records), dtype="str")


def _regular_rest(
    text: str, separator: str, *, skip: int, lines: int, width: int
) -> pd.DataFrame | None:
    """Split the lines after the first `skip` at Arrow's speed, if each is one row of `width`."""
    # Arrow does not see a quotation mark that follows a space.
    spaced = separator == " " or ('"' in text and f'{separator} "' in text)
    if spaced or not separator.isascii() or not width:
        return None
    names = [str(i) for i in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text.encode()),
            pyarrow.csv.ReadOptions(column_names=names, skip_rows=skip, block_size=1 << 24),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    # Fewer rows than lines means that a quotation mark ran on past the end of its line.
    if table.num_rows != lines - skip:
        return None
    return table.to_pandas().set_axis(range(width), axis=1).set_axis(range(skip + 1, lines + 1))
