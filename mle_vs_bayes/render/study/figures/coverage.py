"""Coverage with its error bars: by method, along a sweep, or by where a drawn truth fell."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.canvas import house_style, new_axes, to_panel
from mle_vs_bayes.render.page.document import Figure, Panel
from mle_vs_bayes.render.page.phrases import sentences
from mle_vs_bayes.render.study.figures.marks import (
    INTERVAL_MARKS,
    draw_curve,
    percent_ticks,
    set_sweep_axis,
    shares_panel,
)
from mle_vs_bayes.render.study.view import FALSE_ALARM, View
from mle_vs_bayes.results.power_curves import error_bars

MOST_PANELS = 6
BINS = 10
LEAST_PER_BIN = 20

_BARS = (
    "The bars are Monte Carlo error, set so that in 95% of studies they all hold the exact "
    "coverage."
)


@house_style()
def coverage_figure(view: View) -> Figure:
    """Return each parameter's coverage under the three methods."""
    shown, level = view.featured(MOST_PANELS), _stated_level(view)
    draw = _along_sweep if view.design.axis else _by_method
    panels = [panel for i, p in enumerate(shown) for panel in draw(view, p, f"coverage-{i + 1}")]
    which = "the swept parameter and those" if view.design.swept in shown else "the parameters"
    selection = f"These are {which} with the lowest coverage."
    caption = sentences(
        "Coverage: the share of replicates in which the interval held the truth.",
        _BARS,
        "All points of the sweep use the same random numbers."
        if view.design.axis and not view.design.power
        else "",
        selection if len(shown) < len(view.design.parameters) else "",
    )
    return Figure("coverage", panels, [*INTERVAL_MARKS.values(), level], caption)


def _stated_level(view: View) -> theme.Mark:
    return theme.Mark(f"Stated level, {view.level}", theme.INK, width=0.8)


def _scale(view: View, floors: pd.Series) -> tuple[float, float, dict[float, str]]:
    """Return the range of a coverage axis, and its ticks as percentages."""
    least = min([view.design.settings.ci_prob - 0.05, *floors])
    marks = percent_ticks(max(least - 0.02, 0), 1)
    pad = 0.04 * (1 - least)
    return min(least, *marks) - pad, 1 + pad, marks


def _by_method(view: View, parameter: str, stem: str) -> list[Panel]:
    cells = view.present[view.present["parameter"] == parameter].set_index("method")
    axis = "Coverage", *_scale(view, view.present["floor"])
    level = view.design.settings.ci_prob, _stated_level(view)
    return [shares_panel(parameter, cells.assign(share=cells["coverage"]), axis, level, stem)]


def _along_sweep(view: View, parameter: str, stem: str) -> list[Panel]:
    """Draw the methods together or, where one parameter has the figure to itself, apart."""
    design = view.design
    cells = view.present[view.present["parameter"] == parameter]
    apart = len(design.parameters) == 1
    panels = []
    for methods in [[method] for method in INTERVAL_MARKS] if apart else [list(INTERVAL_MARKS)]:
        title = INTERVAL_MARKS[methods[0]].label if apart else parameter
        ax = _coverage_axes(view, title, cells["floor"])
        for method in methods:
            own = cells[cells["method"] == method]
            bars = own["floor"], own["ceiling"]
            draw_curve(ax, own[design.axis], own["coverage"], INTERVAL_MARKS[method], bars)
        set_sweep_axis(ax, design)
        alt = f"Coverage for {parameter} along the sweep: {', '.join(methods)}."
        panels.append(to_panel(ax, f"{stem}-{methods[0]}" if apart else stem, alt))
    return panels


def _coverage_axes(view: View, title: str, floors: pd.Series) -> Axes:
    ax = new_axes(title, left=0.62)
    lower, upper, marks = _scale(view, floors)
    ax.axhline(view.design.settings.ci_prob, **_stated_level(view).stroke())
    ax.set_yticks(list(marks), list(marks.values()))
    ax.set(ylim=(lower, upper), ylabel="Coverage")
    return ax


@house_style()
def conditional_figure(view: View) -> Figure | None:
    """Return coverage within each tenth of the drawn truths, if there are enough of them."""
    design = view.design
    shown = [p for p in view.featured(3) if p not in design.discrete]
    if not design.from_prior or design.axis or design.replicates < BINS * LEAST_PER_BIN:
        return None
    panels: list[Panel] = []
    for parameter in shown:
        rows = view.replicates[view.replicates["parameter"] == parameter].dropna(subset="truth")
        rank = rows.groupby("method")["truth"].rank(method="first", pct=True)
        middle = (np.ceil(rank * BINS) - 0.5) * 100 / BINS
        bins = rows.groupby(["method", middle])["covered"].agg(["sum", "size"])
        bins["floor"], bins["ceiling"] = error_bars(bins["sum"], bins["size"], FALSE_ALARM)
        present = [m for m in INTERVAL_MARKS if not view.of(m, parameter)["absent"].all()]
        ax = _coverage_axes(view, parameter, bins.loc[present, "floor"])
        for shift, method in enumerate(present, start=-1):
            own = bins.loc[method]
            bars = own["floor"], own["ceiling"]
            x = own.index.to_series() + 1.8 * shift
            draw_curve(ax, x, own["sum"] / own["size"], INTERVAL_MARKS[method], bars)
        ax.set(xlim=(0, 100), xlabel="Percentile of the truth")
        alt = f"Coverage for {parameter} in each tenth of the true values."
        panels.append(to_panel(ax, f"conditional-{len(panels) + 1}", alt))
    caption = (
        "Coverage within each tenth of the true values, from the lowest to the highest, each with "
        "its own 95% error bar. An interval can be right on average over the prior, and still "
        "miss more often for some truths than for others."
    )
    key = [*INTERVAL_MARKS.values(), _stated_level(view)]
    return Figure("conditional", panels, key, caption) if panels else None
