"""The main figure: for each parameter, prior, likelihood and posterior together."""

import io
import math

import xarray as xr
from matplotlib import figure as mpl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mle_vs_bayes.render.comparison.figures.draws import draws_of
from mle_vs_bayes.render.comparison.figures.overlay import draw_overlay
from mle_vs_bayes.render.comparison.headline import judged
from mle_vs_bayes.render.comparison.parameters import (
    Parameter,
    featured,
    parameters,
    selection,
    trusted,
)
from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.canvas import HEIGHT, WIDTH, house_style, label, new_axes, to_panel
from mle_vs_bayes.render.page.document import Figure
from mle_vs_bayes.render.page.fonts import families_for
from mle_vs_bayes.render.page.numbers import percent
from mle_vs_bayes.render.page.phrases import sentences
from mle_vs_bayes.render.page.theme import Mark
from mle_vs_bayes.results.comparison import Findings

MOST_PANELS = 6
_LEFT, _RIGHT, _BOTTOM = 0.5, 0.62, 0.28


class _NotebookFigure(mpl.Figure):
    """A figure that a notebook shows even if pyplot was never used there."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


@house_style()
def main_figure(findings: Findings, idata: xr.DataTree) -> mpl.Figure:
    """Return the main figure, with a panel for each of the (at most six) most affected parameters.

    A posterior that failed its checks is left out. A name that no installed font can draw is
    replaced by its row's number in the table.
    """
    everything = judged(parameters(findings))
    shown = featured(_drawable(findings, everything) or everything, MOST_PANELS)
    figure, marks = _NotebookFigure(), []
    axes = [figure.add_axes((0, 0, 1, 1)) for _ in shown]
    for ax, p in zip(axes, shown, strict=True):
        marks += _draw(ax, p, findings, idata)
        if families := families_for(label(p.name)):
            ax.title.set_fontfamily(families)
        else:
            ax.set_title(f"Parameter {p.position + 1}")
    _lay_out(figure, axes, _key(marks))
    return figure


@house_style()
def parameter_figure(findings: Findings, idata: xr.DataTree) -> Figure | None:
    """Return the main figure as panels for a page, if there is anything to draw."""
    rows = judged(parameters(findings))
    shown = featured(_drawable(findings, rows), MOST_PANELS)
    if not shown:
        return None
    panels, marks = [], []
    for p in shown:
        ax = new_axes(left=_LEFT, right=_RIGHT, bottom=_BOTTOM)
        marks += _draw(ax, p, findings, idata)
        alt = f"{p.name}: MLE {p.mle()}"
        if trusted(findings):
            alt += f", posterior mean {p.precision.number(p.marginal.mean)}"
        panels.append(to_panel(ax, f"parameter-{p.position + 1}", alt))
    return Figure("parameters", panels, _key(marks), _caption(findings, shown, rows, marks))


def _lay_out(figure: mpl.Figure, axes: list[Axes], key: list[Mark]) -> None:
    """Set the panels in a grid above the key. Lengths are in inches."""
    columns = 2 if len(axes) == 4 else min(len(axes), 3)
    key_columns = max(columns, 2)
    width = max(columns, 1.6) * WIDTH
    height = math.ceil(len(axes) / columns) * HEIGHT + 0.2 * math.ceil(len(key) / key_columns) + 0.2
    figure.set_size_inches(width, height)
    cell = width / columns
    size = (cell - _LEFT - _RIGHT) / width, (HEIGHT - _BOTTOM - 0.3) / height
    for i, ax in enumerate(axes):
        x, y = i % columns * cell + _LEFT, height - (i // columns + 1) * HEIGHT + _BOTTOM
        ax.set_position((x / width, y / height, *size))
    if key:
        handles = [_handle(mark) for mark in key]
        figure.legend(handles=handles, loc="lower center", ncols=key_columns, frameon=False)


def _drawable(findings: Findings, rows: list[Parameter]) -> list[Parameter]:
    return [p for p in rows if trusted(findings) or p.estimate.likelihood.x]


def _draw(ax: Axes, p: Parameter, findings: Findings, idata: xr.DataTree) -> list[Mark]:
    ax.set_title(label(p.name))
    return draw_overlay(ax, p, draws_of(idata, p.name) if trusted(findings) else None)


def _caption(
    findings: Findings, shown: list[Parameter], rows: list[Parameter], marks: list[Mark]
) -> str:
    refitted = ", with the other parameters refitted at each value" if len(rows) > 1 else ""
    return sentences(
        selection(shown, rows),
        f"The likelihood (left axis) says how well each value fits the data, relative to the "
        f"best{refitted}. It is not a probability distribution over the parameter.",
        "The prior and the posterior (right axis) are."
        if trusted(findings)
        else "There is no usable posterior to draw.",
        f"Beneath the curves are the {percent(findings.mle.ci_prob)} intervals."
        if theme.MLE in marks or theme.MEAN in marks
        else "",
        "The MAP is the peak over all parameters at once, so it can miss the peak of a curve."
        if theme.MAP in marks and len(rows) > 1
        else "",
    )


def _key(marks: list[Mark]) -> list[Mark]:
    """Return each mark once: curves and bars first, then the estimates."""
    return sorted(dict.fromkeys(marks), key=lambda mark: bool(mark.marker))


def _handle(mark: Mark) -> Artist:
    if mark.fill:
        return Patch(label=mark.label, **mark.area())
    return Line2D([], [], label=mark.label, **mark.point(**mark.stroke()))
