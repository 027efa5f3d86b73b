"""The main figure: for each parameter, prior, likelihood and posterior together."""

from collections.abc import Sequence

import xarray as xr

from mle_vs_bayes.render.comparison.figures.draws import draws_of
from mle_vs_bayes.render.comparison.figures.overlay import draw_overlay
from mle_vs_bayes.render.comparison.parameters import Parameter, featured, selection, trusted
from mle_vs_bayes.render.comparison.ratios import ratio_name
from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.canvas import house_style, new_axes, to_panel
from mle_vs_bayes.render.page.document import Figure
from mle_vs_bayes.render.page.labels import two_lines
from mle_vs_bayes.render.page.numbers import percent
from mle_vs_bayes.render.page.phrases import sentences
from mle_vs_bayes.render.page.theme import Mark
from mle_vs_bayes.results.comparison import Findings

MOST_PANELS = 6


@house_style()
def parameter_figure(
    findings: Findings,
    idata: xr.DataTree,
    rows: Sequence[Parameter],
    *,
    whole: bool = False,
    most: int = MOST_PANELS,
) -> Figure | None:
    """Return a panel for each of the `whole` rows, or else of the most affected that can be drawn.

    A posterior that failed its checks is left out.
    """
    drawable = [p for p in rows if trusted(findings) or p.estimate.likelihood.x]
    shown = rows if whole else featured(drawable, most)
    if not shown:
        return None
    panels, marks = [], []
    for p in shown:
        ratio = ratio_name(p, findings.description.ratio) * p.coefficient
        title = p.shown if two_lines(p.shown) else p.label
        ax = new_axes(title, ratio and f"Log {ratio}", right=0.62, bottom=0.45 if ratio else 0.28)
        marks += draw_overlay(ax, p, draws_of(idata, p.name) if trusted(findings) else None)
        alt = f"{p.shown}: MLE {p.mle()}"
        if trusted(findings):
            kind, value = p.centre
            alt += f", posterior {kind} {p.precision.number(value)}"
        panels.append(to_panel(ax, f"parameter-{p.position + 1}", alt))
    return Figure("parameters", panels, _key(marks), _caption(findings, shown, rows, marks))


def _caption(
    findings: Findings, shown: Sequence[Parameter], rows: Sequence[Parameter], marks: list[Mark]
) -> str:
    several = len(findings.mle.estimates) > 1
    refitted = ", with the other parameters refitted at each value" * several
    densities = "The posterior (right axis) is."
    if any(p.marginal.prior_curve.x for p in shown):
        densities = "The prior and the posterior (right axis) are."
    return sentences(
        selection(shown, rows),
        f"The likelihood (left axis) says how well each value fits the data, relative to the "
        f"best{refitted}. It is not a probability distribution over the parameter.",
        densities if trusted(findings) else "There is no usable posterior to draw.",
        f"Beneath the curves are the {percent(findings.mle.ci_prob)} intervals."
        if {theme.MLE, theme.MEAN, theme.MEDIAN} & set(marks)
        else "",
        "The MAP is the peak over all parameters at once, so it can miss the peak of a curve."
        if theme.MAP in marks and several
        else "",
    )


def _key(marks: list[Mark]) -> list[Mark]:
    """Return each mark once: curves and bars first, then the estimates."""
    return sorted(dict.fromkeys(marks), key=lambda mark: bool(mark.marker))
