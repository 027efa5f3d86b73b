"""The two estimates: their spread over replicates, or their errors along a sweep."""

from dataclasses import replace

import numpy as np

from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.canvas import house_style, new_axes, padded, set_x, set_y, to_panel
from mle_vs_bayes.render.page.document import Figure, Panel
from mle_vs_bayes.render.page.phrases import sentences
from mle_vs_bayes.render.page.theme import Mark
from mle_vs_bayes.render.study.figures.marks import (
    INTERVAL_MARKS,
    TRUTH,
    draw_curve,
    set_sweep_axis,
)
from mle_vs_bayes.render.study.view import ESTIMATES, View
from mle_vs_bayes.results.study_tables import is_drawn

MOST_HISTOGRAMS = 6
MOST_SWEPT = 3

_MLE = Mark("MLE", theme.LIKELIHOOD, width=1.8)
_MEAN = Mark("Posterior mean", theme.POSTERIOR, width=0.8, fill=0.2)
_GAP = Mark(
    "Mean distance between the estimates", theme.PRIOR, width=1.3, dashes=(3.5, 2), marker="D"
)


@house_style()
def estimate_figure(view: View) -> Figure:
    """Return the figure that shows how far the estimates fall from the truth."""
    if not view.design.axis:
        shown = view.featured(MOST_HISTOGRAMS)
        panels = [_histogram(view, p, f"estimates-{i + 1}") for i, p in enumerate(shown)]
        caption = (
            "Where the two estimates fell over the replicates. An outermost bar also holds any "
            "beyond it; infinite and missing estimates are not drawn."
        )
        return Figure("estimates", panels, [_MLE, _MEAN, TRUTH], caption)
    shown = view.featured(MOST_SWEPT)
    panels = [panel for i, p in enumerate(shown) for panel in _errors(view, p, f"errors-{i + 1}")]
    caption = sentences(
        "Bias is the mean of estimate minus truth, here ± two Monte Carlo standard errors. RMSE is "
        "the root of its mean square. Mean width is that of the intervals with two finite ends.",
        "The distance between the estimates comes from the prior, from the posterior's shape and "
        "from Monte Carlo error.",
    )
    key = [
        replace(INTERVAL_MARKS["profile"], label="MLE and profile interval"),
        replace(INTERVAL_MARKS["credible"], label="Posterior mean and credible interval"),
        replace(INTERVAL_MARKS["wald"], label="Wald interval"),
        _GAP,
    ]
    return Figure("errors", panels, key, caption)


def _histogram(view: View, parameter: str, stem: str) -> Panel:
    rows = view.replicates[view.replicates["parameter"] == parameter]
    shifted = is_drawn(rows)
    values = rows["estimate"] - rows["truth"] if shifted else rows["estimate"]
    truth = 0.0 if shifted else float(rows["truth"].max())
    finite = values[np.isfinite(values) & (rows["method"] != "wald")]
    window = padded([truth, *finite.quantile([0.005, 0.995])])
    edges = np.linspace(*window, 1 + int(np.clip(np.sqrt(view.design.replicates), 10, 36)))
    xlabel = "Estimate − truth" if shifted else "Estimate"
    ax = new_axes(parameter, xlabel, y_axis=False, height=2.1, left=0.15)
    for method, mark in (("credible", _MEAN), ("profile", _MLE)):
        heights = np.histogram(finite[rows["method"] == method].clip(*window), edges)[0]
        if mark.fill:
            ax.stairs(heights, edges, fill=True, **mark.area())
        ax.stairs(np.where(heights.any(), heights, np.nan), edges, **mark.stroke())
    ax.axvline(truth, **TRUTH.stroke())
    ax.set_ylim(bottom=0)
    set_x(ax, *window)
    return to_panel(ax, stem, f"Histograms of the MLE and the posterior mean of {parameter}.")


def _errors(view: View, parameter: str, stem: str) -> list[Panel]:
    cells = {method: view.of(method, parameter) for method in INTERVAL_MARKS}
    x = cells["profile"][view.design.axis]
    bias, rmse, width = (new_axes(parameter) for _ in range(3))
    bias.axhline(0, color=theme.MUTED, linewidth=0.7)
    for method in ESTIMATES:
        mark = INTERVAL_MARKS[method]
        mean, error = cells[method]["bias"], 2 * cells[method]["bias_mcse"]
        draw_curve(bias, x, mean, mark, (mean - error, mean + error))
        draw_curve(rmse, x, cells[method]["rmse"], mark)
    draw_curve(rmse, x, view.distances(parameter), _GAP)
    for method, mark in INTERVAL_MARKS.items():
        draw_curve(width, x, cells[method]["mean_width"], mark)
    panels = []
    for i, (title, ax) in enumerate({"Bias": bias, "RMSE": rmse, "Mean width": width}.items(), 1):
        lower, upper = padded([0, *ax.dataLim.intervaly])
        set_sweep_axis(ax, view.design)
        set_y(ax, lower if ax is bias else 0, upper, title)
        panels.append(to_panel(ax, f"{stem}-{i}", f"{title} for {parameter} along the sweep."))
    return panels
