"""A study's verdict and table, for a terminal."""

from rich.console import Console

from mle_vs_bayes.render.page.console import plain_table, print_lines, print_verdict
from mle_vs_bayes.render.study.explanations import lede
from mle_vs_bayes.render.study.naming import in_words
from mle_vs_bayes.render.study.tables import leading_table
from mle_vs_bayes.render.study.verdict import verdict_block
from mle_vs_bayes.render.study.view import View


def show(view: View, console: Console) -> None:
    """Print the verdict and the table."""
    view = in_words(view)
    print_lines(console, lede(view), "", style="dim")
    print_verdict(console, verdict_block(view))
    source = leading_table(view)
    console.print(plain_table(console, source, keys=2), "")
    print_lines(console, source.caption, *source.notes, style="dim")
