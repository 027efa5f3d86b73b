"""The verdict and the table, for a terminal."""

from functools import partial

from rich.console import Console

from mle_vs_bayes.render.comparison.focus import effects_table, leading_effects
from mle_vs_bayes.render.comparison.hypotheses.section import hypothesis_table
from mle_vs_bayes.render.comparison.overview import overview
from mle_vs_bayes.render.comparison.parameters import featured, judged, parameters
from mle_vs_bayes.render.comparison.tables import (
    likelihood_cells,
    posterior_cells,
    ratio_table,
    reading,
    summary_table,
)
from mle_vs_bayes.render.comparison.verdict import verdict_block
from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.console import (
    WIDEST_TEXT,
    captured,
    plain_table,
    print_lines,
    print_verdict,
    printable,
)
from mle_vs_bayes.render.page.numbers import percent
from mle_vs_bayes.render.page.phrases import capitalised, names, subjects_by_remark
from mle_vs_bayes.results.comparison import Findings

MOST_ROWS = 15
_POSTERIOR = "#4a8fe0"  # The page's blue is too dark for a black background.


def show(findings: Findings, console: Console) -> None:
    """Print the verdict and the table, to fit 80 columns."""
    text = partial(printable, console)
    status = findings.posterior.sampling.status
    print_verdict(console, verdict_block(findings))
    if fitted := overview(findings.description):
        print_lines(console, fitted, "")

    focus = findings.focus
    both = filter(None, [focus.contrasts, focus.ratios] if focus else [])
    for effects in sorted(both, key=lambda effects: effects is not leading_effects(findings)):
        contrasts = effects_table(findings, effects, MOST_ROWS)
        print_lines(console, contrasts.caption, *contrasts.notes)
        # Side by side, the two fits would be too wide to keep an interval on one line.
        first = contrasts.without("posterior")
        if first.columns == contrasts.columns:
            console.print(plain_table(console, first), "")
        else:
            console.print(plain_table(console, first.without(contrasts.columns[-1])), "")
            console.print(plain_table(console, contrasts.without("likelihood")), "")

    rows = parameters(findings)
    shown = featured(judged(rows), MOST_ROWS)
    if ratios := [p for p in shown if p.coefficient and findings.description.ratio]:
        table = plain_table(console, ratio_table(findings, ratios))
        table.columns[0].header = capitalised(findings.description.ratio)
        console.print(table, "")

    table = plain_table(console, keys=2)
    table.add_column("Parameter")
    table.add_column("Fit", vertical="bottom")
    for heading in ("Peak", "Mean", "SE or SD", f"{percent(findings.mle.ci_prob)} interval"):
        table.add_column(heading, justify="right", vertical="bottom")
    # In a narrow terminal, the readings go beneath the table.
    with_readings = status == "ok" and console.width >= WIDEST_TEXT
    if with_readings:
        table.add_column("Reading", vertical="bottom")
    for p in shown:
        alone = likelihood_cells(p)
        fit = text("likelihood", theme.LIKELIHOOD)
        cells = [alone.mle, "", alone.se, alone.interval]
        table.add_row(text(p.name, "bold"), fit, *map(text, cells))
        if findings.posterior.sampling.has_draws:
            fit = text("posterior", _POSTERIOR) if status == "ok" else text("unreliable", "red")
            cells = [*posterior_cells(p), reading(p)] if with_readings else [*posterior_cells(p)]
            table.add_row("", fit, *map(text, cells))
    console.print(table, "")

    if findings.tests:
        console.print(plain_table(console, hypothesis_table(findings), keys=2), "")

    legend = "Likelihood: MLE, standard error, confidence interval."
    if findings.posterior.sampling.has_draws:
        legend += " Posterior: MAP, mean, SD, credible interval."
    notes = [legend, *summary_table(findings, shown).notes, *hypothesis_table(findings).notes]
    if status == "ok" and not with_readings:
        readings = subjects_by_remark((p.name, reading(p)) for p in shown)
        notes += [
            f"{capitalised(kind)}: {names(own, MOST_ROWS)}." for kind, own in readings.items()
        ]
    if len(shown) < len(rows):
        notes.append(f"These are {len(shown)} of {len(rows):,} parameters; the report has all.")
    print_lines(console, *notes, style="dim")


def as_text(findings: Findings) -> str:
    """Return what `show` prints, without colours."""
    return captured(partial(show, findings))
