"""From the bytes of a spreadsheet to a grid of cells."""

import io
import re

import pandas as pd
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.inputs.columns.numerals import ANY_NUMBER
from mle_vs_bayes.inputs.columns.select import fold
from mle_vs_bayes.inputs.limits import check_shape

SAMPLE_ROWS = 200


def sheet_cells(
    raw: bytes, sheet: str | int | None
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """Return a sheet's cells as text and those stored as numbers, by row number, and any note."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        name = _only_table(book) if sheet is None else _named(book, sheet)
        try:
            found = book.get_sheet_by_name(name, load_merged_cells=True)
            merged = found.merged_cell_ranges or []
        except MergedCellsNotSupported:
            found, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
        check_shape(rows=found.height, columns=found.width)
        rows = found.to_python(skip_empty_area=False) if found.height else []
    except CalamineError as error:
        raise InputError(
            f"Cannot open this as a workbook ({error}). If it is a zip archive, unpack it. "
            "Otherwise save it again as xlsx or CSV, without a password."
        ) from None
    cells = pd.DataFrame(rows, index=range(1, len(rows) + 1), dtype=object).rename_axis("row")
    # A merged cell holds for each of its rows. Across columns it is a heading, and stays one.
    for (top, left), (bottom, _) in merged:
        if top < len(cells) and left < cells.shape[1]:
            cells.iloc[top : bottom + 1, left] = cells.iat[top, left]
    text = cells.map(lambda c: str(c).removesuffix(".0") if type(c) is float else str(c))
    numbers = cells.map(lambda c: c if type(c) in (int, float) else None)
    notes = [f"The data are from the sheet {name!r}."] if len(book.sheet_names) > 1 else []
    return text.astype("str"), numbers.astype(float), notes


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
        sheet.name: book.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python(
            nrows=SAMPLE_ROWS
        )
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
