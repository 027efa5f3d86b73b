"""Power with its error bars: by method, along a sweep or a search, and look by look."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.canvas import house_style, new_axes, padded, set_x, to_panel
from mle_vs_bayes.render.page.document import Figure, Panel
from mle_vs_bayes.render.page.numbers import percent
from mle_vs_bayes.render.page.phrases import capitalised, sentences
from mle_vs_bayes.render.study.figures.marks import (
    INTERVAL_MARKS,
    draw_curve,
    percent_ticks,
    set_sweep_axis,
    shares_panel,
)
from mle_vs_bayes.render.study.view import FALSE_ALARM, Tested, View
from mle_vs_bayes.results.power_curves import error_bars

MOST_TESTED = 3


@house_style()
def power_figure(view: View) -> Figure:
    """Return how often each method's interval excluded the null."""
    design, shown = view.design, view.tested[:MOST_TESTED]
    risk = 1 - design.settings.ci_prob
    aim = theme.Mark(f"Stated false-alarm rate, {percent(risk)}", theme.INK, width=0.8)
    if design.power:
        aim = theme.Mark(f"Asked for, {percent(design.power)}", theme.INK, width=0.8)
    panels = []
    for i, tested in enumerate(shown, start=1):
        if len(design.points) > 1:
            panels.append(_along_sweep(view, tested, aim, f"power-{i}"))
        if design.looks > 1:
            panels.append(_by_look(view, tested, aim, f"looks-{i}"))
        elif len(design.points) < 2:
            shares = _shares(tested.rows.groupby("method")["excludes"])
            axis = capitalised(tested.measure), *_scale(shares["ceiling"].max())
            panels.append(
                shares_panel(tested.row, shares, axis, (design.power or risk, aim), f"power-{i}")
            )
    caption = sentences(
        f"The share of replicates whose {view.level} interval excluded the null, each with a 95% "
        "bar for its Monte Carlo error.",
        "The curves are fitted near each size needed, which an upright line marks."
        if design.power
        else "",
        capitalised(
            f"{view.at(shown[0].typical_point)}the share that had stopped grows with each look."
        )
        if design.looks > 1
        else "",
    )
    return Figure("power", panels, [*INTERVAL_MARKS.values(), aim], caption)


def _shares(excludes: "pd.api.typing.SeriesGroupBy") -> pd.DataFrame:
    tally = excludes.agg(["sum", "size"]).astype(float)
    floor, ceiling = error_bars(tally["sum"], tally["size"], FALSE_ALARM)
    return tally.assign(share=tally["sum"] / tally["size"], floor=floor, ceiling=ceiling)


def _scale(highest: float) -> tuple[float, float, dict[float, str]]:
    top = 1.0 if highest > 0.4 else max(1.15 * highest, 0.1)
    return -0.03 * top, 1.03 * top, percent_ticks(0, top, 6)


def _curves(
    view: View,
    tested: Tested,
    shares: pd.DataFrame,
    aim: theme.Mark,
    label: str,
    *,
    joined: bool = True,
) -> Axes:
    ax, level = (
        new_axes(tested.row, left=0.62),
        view.design.power or 1 - view.design.settings.ci_prob,
    )
    ax.axhline(level, **aim.stroke())
    for method, mark in INTERVAL_MARKS.items():
        own = shares.loc[method]
        bars = own["floor"], own["ceiling"]
        draw_curve(ax, own.index.to_series(), own["share"], mark, bars, joined=joined)
    lower, upper, marks = _scale(max(shares["ceiling"].max(), level))
    ax.set_yticks(list(marks), list(marks.values()))
    ax.set(ylim=(lower, upper), ylabel=label)
    return ax


def _along_sweep(view: View, tested: Tested, aim: theme.Mark, stem: str) -> Panel:
    design, label = view.design, capitalised(tested.measure.removeprefix("the "))
    shares = _shares(tested.rows.groupby(["method", design.axis])["excludes"])
    ax = _curves(view, tested, shares, aim, label, joined=not design.power)
    for method, needed in tested.needed.items():
        ax.plot(needed.curve.x, needed.curve.y, **INTERVAL_MARKS[method].stroke())
        if np.isfinite(needed.n):
            ax.vlines(needed.n, -1, design.power or 0, INTERVAL_MARKS[method].colour, lw=0.8)
    set_sweep_axis(ax, design)
    return to_panel(ax, stem, f"{label} for {tested.row} along the sweep.")


def _by_look(view: View, tested: Tested, aim: theme.Mark, stem: str) -> Panel:
    rows, looks = tested.at(tested.typical_point), np.arange(1, view.design.looks + 1)
    sizes = (view.size_at(tested.typical_point) * looks / looks.size).round()
    by_then = pd.concat(
        rows.assign(by=size, stopped=rows["excludes"] & (rows["look"] <= look))
        for look, size in zip(looks, sizes, strict=True)
    )
    shares = _shares(by_then.groupby(["method", "by"])["stopped"])
    ax = _curves(view, tested, shares, aim, "Stopped by then")
    set_x(ax, *padded([0, sizes[-1]]), whole=True)
    ax.set_xlabel(f"Size at the look ({view.design.counted.noun})")
    return to_panel(ax, stem, f"The share stopped by each look, for {tested.row}.")
