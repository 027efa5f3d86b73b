"""The verdict and the table of a choice between models, for a terminal."""

from rich.console import Console

from mle_vs_bayes.render.choice.tables import criteria_table
from mle_vs_bayes.render.choice.verdict import verdict_block
from mle_vs_bayes.render.page.console import plain_table, print_lines, print_verdict
from mle_vs_bayes.results.choice import ChoiceFindings


def show(findings: ChoiceFindings, console: Console) -> None:
    """Print the verdict, and each school's criteria in a table that fits 80 columns."""
    print_verdict(console, verdict_block(findings))
    source = criteria_table(findings)
    console.print(plain_table(console, source.without("posterior")), "")
    console.print(plain_table(console, source.without("likelihood")), "")
    print_lines(console, source.caption, *source.notes, style="dim")
