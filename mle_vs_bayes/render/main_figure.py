"""The main figure: for each parameter, prior, likelihood and posterior together."""

import math
from collections.abc import Iterable

import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mle_vs_bayes.render import theme
from mle_vs_bayes.render.document import Plate
from mle_vs_bayes.render.figures.canvas import HEIGHT, WIDTH, house_style, label, new_axes, to_panel
from mle_vs_bayes.render.figures.draws import draws_of
from mle_vs_bayes.render.figures.fonts import families_for
from mle_vs_bayes.render.figures.overlay import draw_overlay
from mle_vs_bayes.render.numbers import percent
from mle_vs_bayes.render.parameters import Parameter, featured, parameters
from mle_vs_bayes.render.phrases import sentences
from mle_vs_bayes.render.theme import Mark
from mle_vs_bayes.results import Findings

MOST_PANELS = 6
_LEFT, _RIGHT, _BOTTOM = 0.5, 0.62, 0.28


@house_style()
def main_figure(findings: Findings, idata: xr.DataTree) -> Figure:
    """Return the main figure, with a panel for each of the (at most six) most affected parameters.

    A posterior that failed its checks is left out. A name that no installed font can draw is
    replaced by its row's number in the table.
    """
    shown = featured(parameters(findings), MOST_PANELS)
    columns = 2 if len(shown) == 4 else min(len(shown), 3)
    rows = math.ceil(len(shown) / columns)
    key_height = 0.7 if columns < 3 else 0.5
    width, height = max(columns, 1.5) * WIDTH, rows * HEIGHT + key_height
    figure = Figure(figsize=(width, height))
    cell = width / columns
    marks = []
    for i, p in enumerate(shown):
        x, y = i % columns * cell + _LEFT, height - (i // columns + 1) * HEIGHT + _BOTTOM
        size = (cell - _LEFT - _RIGHT) / width, (HEIGHT - _BOTTOM - 0.3) / height
        ax = figure.add_axes((x / width, y / height, *size))
        marks += _draw(ax, p, findings, idata)
        if families := families_for(label(p.name)):
            ax.title.set_fontfamily(families)
        else:
            ax.set_title(f"Parameter {p.position + 1}")
    handles = [_handle(mark) for mark in _key(marks)]
    figure.legend(handles=handles, loc="lower center", ncols=max(columns, 2), frameon=False)
    return figure


@house_style()
def main_plate(findings: Findings, idata: xr.DataTree) -> Plate:
    """Return the main figure as panels for a page."""
    rows = parameters(findings)
    shown = featured(rows, MOST_PANELS)
    panels, marks = [], []
    for p in shown:
        ax = new_axes(left=_LEFT, right=_RIGHT, bottom=_BOTTOM)
        marks += _draw(ax, p, findings, idata)
        alt = f"{p.name}: MLE {p.mle()}"
        if findings.posterior.sampling.status == "ok":
            alt += f", posterior mean {p.precision.number(p.marginal.mean)}"
        panels.append(to_panel(ax, f"parameter-{p.position + 1}", alt))
    return Plate("parameters", panels, _key(marks), _caption(findings, shown, marks))


def _draw(ax: Axes, p: Parameter, findings: Findings, idata: xr.DataTree) -> list[Mark]:
    ax.set_title(label(p.name))
    trusted = findings.posterior.sampling.status == "ok"
    return draw_overlay(ax, p, draws_of(idata, p.name) if trusted else None)


def _caption(findings: Findings, shown: list[Parameter], marks: list[Mark]) -> str:
    total = len(findings.mle.estimates)
    trusted = findings.posterior.sampling.status == "ok"
    choice = " that the prior affects most" if trusted else ""
    refitted = ", with the other parameters refitted at each value" if total > 1 else ""
    open_ended = any(math.isinf(p.estimate.upper - p.estimate.lower) for p in shown)
    return sentences(
        f"The {len(shown)} of {total:,} parameters{choice}." if len(shown) < total else "",
        f"The likelihood (left axis) says how well each value fits the data, relative to the "
        f"best{refitted}. It is not a probability distribution over the parameter.",
        "Prior and posterior (right axis) are."
        if trusted
        else "There is no usable posterior to draw.",
        f"Beneath the curves are the {percent(findings.mle.ci_prob)} intervals."
        if theme.MLE in marks or theme.MEAN in marks
        else "",
        "An arrow means that the interval has no end." if open_ended else "",
    )


def _key(marks: Iterable[Mark]) -> list[Mark]:
    """Return each mark once: curves and bars first, then the estimates."""
    return sorted(dict.fromkeys(marks), key=lambda mark: bool(mark.marker))


def _handle(mark: Mark) -> Artist:
    if mark.fill:
        return Patch(label=mark.label, **mark.area())
    return Line2D([], [], label=mark.label, **mark.point(**mark.stroke()))
