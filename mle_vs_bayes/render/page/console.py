"""Text for a terminal."""

from collections.abc import Callable
from io import StringIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mle_vs_bayes.render.page import document
from mle_vs_bayes.render.page.escaping import plain

WIDEST_TEXT = 100
# Numbers copied from a terminal should paste into a program.
_ASCII = str.maketrans({"−": "-", "–": "-", "∞": "inf", "±": "+/-"})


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


def plain_table(console: Console, source: document.Table | None = None) -> Table:
    """Return a table with no rule but its header's, empty or with the cells of `source`."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for column in source.columns if source else ():
        heading = printable(console, column.heading)
        table.add_column(heading, justify="right" if column.numeric else "left", overflow="fold")
    for row in source.rows if source else ():
        table.add_row(*(printable(console, cell) for cell in row))
    return table
