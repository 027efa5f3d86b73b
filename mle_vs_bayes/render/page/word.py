"""A page's unfolded sections as a Word file, with real tables and each figure as one picture."""

import io
from datetime import UTC, datetime
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import docx
import numpy as np
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Inches, Mm, Pt, RGBColor

from mle_vs_bayes.render.page import escaping, theme
from mle_vs_bayes.render.page.document import Document, Figure, Paragraph, Table, Verdict
from mle_vs_bayes.render.page.sheet import picture

TEXT_WIDTH = 6.6  # Inches. It fits both A4 and Letter.
LETTER = 0.074  # Inches, in a table, if a wide font stands in for ours.
FIGURE_SCALE = 0.72
_COLOURS = {"likelihood": theme.LIKELIHOOD_TEXT, "posterior": theme.POSTERIOR}
# The same result always gives the same bytes.
_DATE = datetime(2000, 1, 1, tzinfo=UTC)


def to_docx(document: Document) -> bytes:
    """Return the Word file. A block that only a browser can show is left out."""
    word = _blank(_plain(document.title))
    _write(word.add_paragraph(style="Title"), document.title)
    if document.lede:
        _write(word.add_paragraph(), document.lede)
    tables = figures = 0
    for section in (section for section in document.sections if not section.fold):
        if section.heading:
            _write(word.add_paragraph(style="Heading 1"), section.heading)
        for block in section.blocks:
            match block:
                case Verdict():
                    for i, text in enumerate(block.paragraphs):
                        _write(word.add_paragraph(), text, bold=i == 0)
                case Paragraph():
                    _write(word.add_paragraph(), block.text, lead=block.lead)
                case Table():
                    _table(word, block, tables := tables + 1)
                case Figure():
                    _figure(word, block, figures := figures + 1)
    word.save(saved := io.BytesIO())
    return _undated(saved)


def _blank(title: str) -> Any:
    word: Any = docx.Document()
    about, page = word.core_properties, word.sections[0]
    about.title, about.author, about.comments = title[:255], "", ""
    about.created = about.modified = _DATE
    page.page_width, page.page_height = Mm(210), Mm(297)
    page.left_margin = page.right_margin = (page.page_width - Inches(TEXT_WIDTH)) // 2
    page.top_margin = page.bottom_margin = Mm(16)
    for name, size, after in (
        ("Normal", 10, 4),
        ("Caption", 8, 3),
        ("Title", 18, 6),
        ("Heading 1", 13, 3),
    ):
        style = word.styles[name]
        style.font.size, style.font.color.rgb = Pt(size), RGBColor.from_string(theme.INK[1:])
        style.paragraph_format.space_after, style.paragraph_format.line_spacing = Pt(after), 1
    word.styles["Caption"].font.bold = False
    word.styles["Caption"].paragraph_format.space_before = Pt(5)
    word.styles["Caption"].font.name = "Arial"
    cell = word.styles.add_style("Table Text", word.styles["Normal"].type)
    cell.font.name, cell.font.size = "Arial", Pt(8)
    cell.paragraph_format.space_before = cell.paragraph_format.space_after = Pt(1.5)
    cell.paragraph_format.line_spacing = 1
    return word


def _plain(text: str) -> str:
    return "".join(piece for piece, _ in escaping.runs(text))


def _write(paragraph: Any, text: str, *, lead: str = "", bold: bool = False, fit: str = "") -> None:
    if lead:
        paragraph.add_run(f"{_plain(lead)} ").bold = True
    for piece, is_name in escaping.runs(text):
        run = paragraph.add_run(piece)
        if bold or is_name:
            run.bold, run.italic = bold or None, is_name or None
        if fit:
            run.font.color.rgb = RGBColor.from_string(_COLOURS[fit][1:])


def _table(word: Any, block: Table, number: int) -> None:
    caption = word.add_paragraph(style="Caption")
    caption.paragraph_format.keep_with_next = True
    _write(caption, block.caption, lead=f"Table {number}.")
    headings = [column.heading for column in block.columns]
    grouped = any(column.group for column in block.columns)
    table = word.add_table(grouped + 1 + len(block.rows), len(headings))
    widths = _widths(block)
    for column, width in zip(table.columns, widths, strict=True):
        column.width = width
    lines = [*[[""] * len(headings)] * grouped, headings, *block.rows]
    for i, (row, texts) in enumerate(zip(table.rows, lines, strict=True)):
        for cell, column, text, width in zip(row.cells, block.columns, texts, widths, strict=True):
            cell.width, paragraph = width, cell.paragraphs[0]
            if column.numeric:
                paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT
            elif column is not block.columns[0]:
                paragraph.paragraph_format.left_indent = Pt(5)
            _write(paragraph, text, bold=i <= grouped)
    _finish(word, headers=1 + grouped)
    first = 0
    for column, span in block.groups():
        if column.group:
            paragraph = table.cell(0, first).merge(table.cell(0, first + span - 1)).paragraphs[0]
            paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER
            _write(paragraph, column.group, bold=True, fit=column.fit)
        first += span
    for note in block.notes:
        _write(word.add_paragraph(style="Caption"), note)


def _finish(word: Any, headers: int) -> None:
    """Give the last table its type, its rules and its repeating header, which need Word's XML."""
    table, style = word.element.body.tbl_lst[-1], word.styles["Table Text"].style_id
    margins = "".join(f'<w:{side} w:w="50" w:type="dxa"/>' for side in ("left", "right"))
    table.tblPr.insert_element_before(
        parse_xml(f"<w:tblCellMar {nsdecls('w')}>{margins}</w:tblCellMar>"), "w:tblLook"
    )
    for i, row in enumerate(rows := table.tr_lst):
        if i < headers:
            row.get_or_add_trPr().append(parse_xml(f"<w:tblHeader {nsdecls('w')}/>"))
        sides = ["top"] * (i == 0) + ["bottom"] * (i + 1 in (headers, len(rows)))
        rules = "".join(f'<w:{side} w:val="single" w:sz="6"/>' for side in sides)
        for cell in row.tc_lst:
            cell.p_lst[0].style = style
            if rules:
                cell.tcPr.append(parse_xml(f"<w:tcBorders {nsdecls('w')}>{rules}</w:tcBorders>"))


def _widths(block: Table) -> list[Inches]:
    """Give each column room for its numbers and words unbroken, and the rest to those that wrap."""
    least, full = np.zeros((2, len(block.columns)))
    for i, column in enumerate(block.columns):
        cells = [row[i] for row in block.rows]
        whole = cells if column.numeric else [w[:14] for cell in cells for w in cell.split()]
        least[i] = 0.1 + LETTER * max(map(len, ["", *column.heading.split(), *whole]))
        full[i] = 0.11 + LETTER * max(map(len, [column.heading, *cells]))
    widths = least + np.clip((TEXT_WIDTH - least.sum()) / (full - least).sum(), 0, 1) * (
        full - least
    )
    return [Inches(width) for width in widths * TEXT_WIDTH / widths.sum()]


def _figure(word: Any, block: Figure, number: int) -> None:
    png, width = picture(block)
    paragraph = word.add_paragraph()
    paragraph.paragraph_format.space_before = Pt(6)
    paragraph.alignment, paragraph.paragraph_format.keep_with_next = WD_ALIGN_PARAGRAPH.CENTER, True
    paragraph.add_run().add_picture(io.BytesIO(png), Inches(min(FIGURE_SCALE * width, TEXT_WIDTH)))
    alt = _plain(". ".join(panel.alt for panel in block.panels))
    word.element.body.xpath(".//wp:docPr")[-1].set("descr", alt)
    _write(word.add_paragraph(style="Caption"), block.caption, lead=f"Figure {number}.")


def _undated(saved: io.BytesIO) -> bytes:
    with ZipFile(saved) as source, ZipFile(packed := io.BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(
                ZipInfo(name, _DATE.timetuple()[:6]), source.read(name), ZIP_DEFLATED, 1
            )
    return packed.getvalue()
