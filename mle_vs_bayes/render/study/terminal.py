"""A study's verdict and table, for a terminal."""

from functools import partial

from rich import box
from rich.console import Console
from rich.table import Table

from mle_vs_bayes.render.page.console import printable
from mle_vs_bayes.render.study.explanations import lede
from mle_vs_bayes.render.study.tables import main_table
from mle_vs_bayes.render.study.verdict import verdict_block
from mle_vs_bayes.render.study.view import View

_WIDEST_TEXT = 100


def show(view: View, console: Console) -> None:
    """Print the verdict and the table."""
    text, width = partial(printable, console), min(console.width, _WIDEST_TEXT)
    verdict, source = verdict_block(view), main_table(view)
    headline, *paragraphs = verdict.paragraphs
    console.print(text(lede(view), "dim"), width=width)
    console.print()
    console.print(text(headline, "bold red" if verdict.warning else "bold"), width=width)
    for paragraph in paragraphs:
        console.print()
        console.print(text(paragraph), width=width)

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for column in source.columns:
        table.add_column(
            text(column.heading), justify="right" if column.numeric else "left", overflow="fold"
        )
    table.columns[0].min_width = len(source.columns[0].heading)
    for row in source.rows:
        table.add_row(*map(text, row))
    console.print()
    console.print(table)
    console.print()
    for note in (source.caption, *source.notes):
        console.print(text(note, "dim"), width=width)
