"""The options that settle how a table file is read, where the file alone cannot."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mle_vs_bayes.errors import InputError

STANDARD_INPUT = "-"
SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
DECIMAL_WORDS = {"point": ".", ".": ".", "comma": ",", ",": ","}


def user_path(name: str | Path) -> Path:
    """Expand a leading ~ if it names a home, which in Excel's ``~$book.xlsx`` it does not."""
    return Path(os.path.expanduser(name))  # noqa: PTH111  Path.expanduser would raise.


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table file. Whatever is left unset is worked out from the file.

    Attributes
    ----------
    sheet
        The sheet of a workbook, by name or by number from 1.
    encoding
        The encoding of a text file, such as cp1252.
    separator
        The character between fields, or tab or space.
    decimal
        The decimal mark: point or comma.
    header_row
        The line that holds the column names, counted from 1; 0 if there is none.
    skip_row
        A line to leave out, counted from 1. There may be several.
    missing
        A word or code that means a missing value, such as NA or -999. There may be several.
    totals
        Whether to drop or keep rows that look like totals.
    as_numbers
        A Stata column to take as numbers, whatever their labels. There may be several.
    frequency
        The column that says how many cases each row stands for, or none.
    """

    sheet: str | int | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header_row: int | None = None
    skip_row: Sequence[int] = ()
    missing: Sequence[str] = ()
    totals: Literal["drop", "keep"] | None = None
    as_numbers: Sequence[str] = ()
    frequency: str | None = None

    def __post_init__(self) -> None:
        for name in ("skip_row", "missing", "as_numbers"):
            if isinstance(value := getattr(self, name), str | int | float):
                object.__setattr__(self, name, (value,))
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise InputError(
                f"--separator must be one character, tab or space, not {self.separator!r}."
            )
        if self.decimal not in (None, *DECIMAL_WORDS):
            raise InputError(f"--decimal must be point or comma, not {self.decimal!r}.")
        if self.totals not in (None, "drop", "keep"):
            raise InputError(f"--totals must be drop or keep, not {self.totals!r}.")
        if self.header_row is not None and self.header_row < 0:
            raise InputError("--header-row counts lines from 1, and 0 means that there is none.")

    @property
    def delimiter(self) -> str | None:
        """The separator as a character."""
        return SEPARATOR_WORDS.get(self.separator or "", self.separator)

    @property
    def decimal_mark(self) -> str | None:
        """The decimal mark as a character."""
        return DECIMAL_WORDS.get(self.decimal or "")


AS_FOUND = ReadOptions()  # Everything is worked out from the file.
