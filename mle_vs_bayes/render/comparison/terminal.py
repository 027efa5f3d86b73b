"""The verdict and the table, for a terminal."""

from functools import partial
from io import StringIO

from rich import box
from rich.console import Console
from rich.table import Table

from mle_vs_bayes.render.comparison.headline import judged
from mle_vs_bayes.render.comparison.parameters import featured, parameters
from mle_vs_bayes.render.comparison.tables import (
    likelihood_cells,
    posterior_cells,
    ratio_table,
    reading,
    summary_table,
)
from mle_vs_bayes.render.comparison.verdict import verdict
from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.console import printable
from mle_vs_bayes.render.page.numbers import percent
from mle_vs_bayes.render.page.phrases import capitalised
from mle_vs_bayes.results.comparison import Findings

MOST_ROWS = 15
_WIDEST_TEXT = 100
_plain_table = partial(
    Table, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True
)
_POSTERIOR = "#4a8fe0"  # The page's blue is too dark for a black background.


def show(findings: Findings, console: Console) -> None:
    """Print the verdict and the table, to fit 80 columns."""
    text = partial(printable, console)
    status = findings.posterior.sampling.status
    width = min(console.width, _WIDEST_TEXT)
    headline, *paragraphs = verdict(findings)
    console.print(text(headline, "bold" if status == "ok" else "bold red"), width=width)
    for paragraph in paragraphs:
        console.print()
        console.print(text(paragraph), width=width)

    rows = parameters(findings)
    shown = featured(judged(rows), MOST_ROWS)
    table = _plain_table()
    table.add_column("Parameter", overflow="fold", max_width=24)
    table.add_column("Fit", no_wrap=True, vertical="bottom")
    for heading in ("Peak", "Mean", "SE or SD", f"{percent(findings.mle.ci_prob)} interval"):
        table.add_column(heading, justify="right", overflow="fold", vertical="bottom")
    # In a narrow terminal, the headline alone gives the readings.
    if status == "ok" and width == _WIDEST_TEXT:
        table.add_column("Reading", no_wrap=True, vertical="bottom")
    for p in shown:
        mle, se, interval = likelihood_cells(p)
        fit = text("likelihood", theme.LIKELIHOOD)
        table.add_row(text(p.name, "bold"), fit, *map(text, (mle, "", se, interval)))
        if status != "improper":
            fit = text("posterior", _POSTERIOR) if status == "ok" else text("unreliable", "red")
            cells = [*posterior_cells(p), reading(p)][: len(table.columns) - 2]
            table.add_row("", fit, *map(text, cells))
    console.print()
    console.print(table)
    console.print()

    ratios = [p for p in shown if p.coefficient and findings.description.ratio]
    if ratios:
        exponentials = ratio_table(findings, ratios)
        table = _plain_table()
        table.add_column(capitalised(findings.description.ratio), overflow="fold", max_width=24)
        for column in exponentials.columns[1:]:
            table.add_column(column.heading, justify="right", overflow="fold")
        for row in exponentials.rows:
            table.add_row(*map(text, row))
        console.print(table)
        console.print()

    legend = "Likelihood: MLE, standard error, confidence interval."
    if status != "improper":
        legend += " Posterior: MAP, mean, SD, credible interval."
    notes = [legend, *summary_table(findings, shown).notes]
    if len(shown) < len(rows):
        notes.append(f"These are {len(shown)} of {len(rows):,} parameters; the report has all.")
    for note in notes:
        console.print(text(note, "dim"), width=width)


def as_text(findings: Findings) -> str:
    """Return what `show` prints, without colours."""
    console = Console(
        file=(text := StringIO()), width=_WIDEST_TEXT, color_system=None, force_jupyter=False
    )
    show(findings, console)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
