"""Text for a terminal."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from io import StringIO

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.measure import measure_renderables
from rich.table import Column, Table
from rich.text import Text

from mle_vs_bayes.render.page import document
from mle_vs_bayes.render.page.escaping import plain

WIDEST_TEXT = 100
_NARROWEST_NAME = 12
# Where a name such as ``C(dose_mg)[T.high]:week`` can go on to the next line.
_JOINTS = re.compile(r"(?<=[ :_])|(?=[\[(])")
_GAP = 2
# Numbers copied from a terminal should paste into a program.
_ASCII = str.maketrans({"−": "-", "–": "-", "∞": "inf", "±": "+/-", "₁": "1", "₀": "0"})


def captured(show: Callable[[Console], None]) -> str:
    """Return what a function prints, without colours."""
    console = Console(
        file=(text := StringIO()), width=WIDEST_TEXT, color_system=None, force_jupyter=False
    )
    show(console)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def printable(console: Console, content: str, style: str = "") -> Text:
    """Return text that is never read as markup; characters the console lacks become escapes."""
    encoded = plain(content).translate(_ASCII).encode(console.encoding, "backslashreplace")
    return Text(encoded.decode(console.encoding), style=style)


def print_lines(console: Console, *lines: str, style: str = "") -> None:
    """Print running text, no wider than is easy to read."""
    for line in lines:
        console.print(printable(console, line, style), width=min(console.width, WIDEST_TEXT))


def print_verdict(console: Console, verdict: document.Verdict) -> None:
    """Print the headline in bold and then the paragraphs, each with an empty line below."""
    headline, *paragraphs = verdict.paragraphs
    print_lines(console, headline, "", style="bold red" if verdict.warning else "bold")
    for paragraph in paragraphs:
        print_lines(console, paragraph, "")


class WholeTable(Table):
    """A table that goes on below if it is too wide, where Rich would cut or break its numbers.

    Each part repeats the first `keys` columns.
    """

    keys = 1

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for i, columns in enumerate(self._parts(console, options.max_width)):
            sizes = [_sizes(console, column, options.max_width) for column in columns]
            for most in range(options.max_width, 0, -1):  # The widest columns give way first.
                widths = [max(least, min(full, most)) for least, full in sizes]
                if _total(widths) <= options.max_width:
                    break
            part = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
            for column, width in zip(columns, widths, strict=True):
                part.add_column(
                    column.header,
                    justify=column.justify,
                    vertical=column.vertical,
                    width=width,
                    overflow="fold",
                )
            for row in zip(*(column.cells for column in columns), strict=True):
                part.add_row(*map(_wrapped, row, widths))
            lines = console.render_lines(part, options.update_width(sys.maxsize), pad=False)
            for line in [[], *lines] if i else lines:
                text = Text.assemble(*((piece.text, piece.style or "") for piece in line))
                # With no room for even one column of numbers, they run on as words do.
                fits = _total(widths) <= options.max_width
                yield text if fits else Text(" ".join(text.plain.replace("─", "").split()))

    def _parts(self, console: Console, width: int) -> Iterator[list[Column]]:
        part = keys = self.columns[: self.keys]
        for column in self.columns[self.keys :]:
            if (
                part is not keys
                and _total([_sizes(console, c, width)[0] for c in (*part, column)]) > width
            ):
                yield part
                part = keys
            part = [*part, column]
        yield part


def _sizes(console: Console, column: Column, room: int) -> tuple[int, int]:
    """Return the least width that keeps a column's words whole, and the most that it needs."""
    unlimited = console.options.update_width(sys.maxsize)
    least, full = measure_renderables(console, unlimited, [column.header, *column.cells])
    if column.justify == "left":
        parts = (p for cell in (column.header, *column.cells) for p in _JOINTS.split(str(cell)))
        least = min(max(cell_len(p.rstrip()) for p in parts), max(room // 3, _NARROWEST_NAME))
    return least, full


def _wrapped(cell: RenderableType, width: int) -> RenderableType:
    """Break a cell at its joints, where Rich knows only spaces."""
    if not isinstance(cell, Text):
        return cell
    lines = [""]
    for part in _JOINTS.split(cell.plain):
        if lines[-1] and cell_len(lines[-1] + part.rstrip()) > width:
            lines.append("")
        lines[-1] += part
    return Text("\n".join(line.rstrip() for line in lines), cell.style)


def _total(widths: Sequence[int]) -> int:
    return sum(widths) + _GAP * (len(widths) - 1)


def plain_table(console: Console, source: document.Table | None = None, *, keys: int = 1) -> Table:
    """Return a table with no rule but its header's, empty or with the cells of `source`."""
    table = WholeTable()
    table.keys = keys
    for column in source.columns if source else ():
        heading = printable(console, column.heading)
        table.add_column(heading, justify="right" if column.numeric else "left")
    for row in source.rows if source else ():
        table.add_row(*(printable(console, cell) for cell in row))
    return table
