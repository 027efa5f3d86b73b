"""From the bytes of a spreadsheet to a grid of text cells."""

import io
import re

import pandas as pd
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.inputs.columns.numerals import ANY_NUMBER
from mle_vs_bayes.inputs.columns.select import fold
from mle_vs_bayes.inputs.limits import check_shape

SAMPLE_ROWS = 200


def sheet_cells(
    raw: bytes, sheet: str | int | None, decimal_mark: str | None
) -> tuple[pd.DataFrame, list[str]]:
    """Return the cells of a sheet, indexed by row number, and a note if one was chosen."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        name = _only_table(book) if sheet is None else _named(book, sheet)
        found = _sheet(book, name)
        check_shape(rows=found.height, columns=found.width)
        rows = found.to_python(skip_empty_area=False) if found.height else []
    except CalamineError as error:
        raise InputError(
            f"Cannot open this as a workbook ({error}). Save it again as xlsx or CSV, without a "
            "password."
        ) from None
    cells = [[_text(cell, decimal_mark or ".") for cell in row] for row in rows]
    notes = [f"The data are from the sheet {name!r}."] if len(book.sheet_names) > 1 else []
    return pd.DataFrame(cells, index=range(1, len(cells) + 1), dtype="str"), notes


def _sheet(book: CalamineWorkbook, name: str) -> CalamineSheet:
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _named(book: CalamineWorkbook, sheet: str | int) -> str:
    names = book.sheet_names
    by_number = {str(number): name for number, name in enumerate(names, start=1)}
    choices = by_number | {fold(name): name for name in names}
    if fold(str(sheet)) not in choices:
        raise InputError(f"There is no sheet {sheet!r}. {list_choices(str(sheet), names)}")
    return choices[fold(str(sheet))]


def _only_table(book: CalamineWorkbook) -> str:
    """Return the one sheet that can hold the data, passing over empty sheets and notes."""
    if len(book.sheet_names) == 1:
        return book.sheet_names[0]
    heads = {
        sheet.name: _sheet(book, sheet.name).to_python(nrows=SAMPLE_ROWS)
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    }
    filled = [name for name, rows in heads.items() if rows]
    tables = [name for name in filled if sum(map(_has_number, heads[name])) > 1] or filled
    if len(tables) > 1:
        raise InputError(
            f"Several sheets hold data, so name one with --sheet. {list_choices('', tables)}"
        )
    return (tables or book.sheet_names)[0]


def _has_number(row: list) -> bool:
    return any(re.fullmatch(ANY_NUMBER, str(cell)) for cell in row)


def _text(cell: object, decimal_mark: str) -> str:
    """Write a cell as text that is read back as exactly the same value."""
    if not isinstance(cell, float):
        return str(cell)
    text = repr(cell).removesuffix(".0")
    # A fourth decimal keeps a true 1.234 from being taken for thousands.
    return (f"{text}0" if text[-4:-3] == "." and "e" not in text else text).replace(
        ".", decimal_mark
    )
