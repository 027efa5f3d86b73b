"""An observed variable beside what each fit predicts for it."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from mle_vs_bayes.render.comparison.figures.draws import draw_density
from mle_vs_bayes.render.comparison.figures.overlay import draw_bars
from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.canvas import (
    Window,
    house_style,
    new_axes,
    padded,
    set_x,
    set_y,
    to_panel,
)
from mle_vs_bayes.render.page.document import Figure, Panel
from mle_vs_bayes.render.page.phrases import sentences
from mle_vs_bayes.render.page.theme import Mark
from mle_vs_bayes.results.comparison import DistributionView

HISTOGRAM = Mark("Data", theme.PRIOR, fill=0.25)
OBSERVED = Mark("Observed", theme.INK, width=1.2, dashes=(1, 1.6))
PLUG_IN = Mark("Predicted from the MLE", theme.LIKELIHOOD, width=2)
PREDICTIVE = Mark("Posterior predictive", theme.POSTERIOR, width=1.2)
PLUG_IN_BARS = Mark(PLUG_IN.label, theme.LIKELIHOOD, fill=1)
PREDICTIVE_BARS = Mark(PREDICTIVE.label, theme.POSTERIOR, fill=1)

_MOST_PANELS = 6
_MOST_BARS = 45
_FEWEST_FOR_HISTOGRAM = 12
_POINT_MASS = 0.1


@house_style()
def distribution_figure(
    views: Sequence[DistributionView], *, with_posterior: bool, grouped: bool = False
) -> Figure:
    """Return one panel for each observed variable."""
    panels: list[Panel] = []
    marks = []
    for view in views[:_MOST_PANELS]:
        ax = new_axes(xlabel=view.label, top=0.12)
        observed, plug_in, predictive = (
            np.array(values)[np.isfinite(values)]
            for values in (view.observed, view.plug_in, view.predictive if with_posterior else ())
        )
        within = _window(observed, plug_in, predictive)
        whole = all(np.all(values % 1 == 0) for values in (observed, plug_in, predictive))
        as_bars = view.discrete and whole and within[1] - within[0] <= _MOST_BARS
        draw = _counts if as_bars else _densities
        marks += draw(ax, observed, plug_in, predictive, within)
        alt = f"Observed and predicted values of {view.label}"
        panels.append(to_panel(ax, f"predicted-{len(panels) + 1}", alt))
    caption = sentences(
        "The data beside new data simulated from the fitted model"
        f"{', with the group effects drawn anew' * grouped}.",
        "The plug-in prediction treats the MLE as the truth.",
        "The posterior predictive averages over the posterior, so it also carries the doubt about "
        "the parameters."
        if with_posterior
        else "",
    )
    return Figure("predicted", panels, list(dict.fromkeys(marks)), caption)


def _window(observed: np.ndarray, *simulated: np.ndarray) -> Window:
    ends = [
        np.quantile(values, [0.004, 0.996], method="nearest") for values in simulated if values.size
    ]
    points = np.concatenate([observed, *ends])
    return (points.min(), points.max()) if points.size else (0, 1)


def _counts(
    ax: Axes, observed: np.ndarray, plug_in: np.ndarray, predictive: np.ndarray, within: Window
) -> list[Mark]:
    values = np.arange(within[0], within[1] + 1)
    series = [(plug_in, PLUG_IN_BARS, -0.3, 0.3), (predictive, PREDICTIVE_BARS, 0, 0.3)]
    marks, top = [], 0.0
    if observed.size == 1:
        ax.axvline(observed[0], **OBSERVED.stroke())
        marks.append(OBSERVED)
    else:
        series.insert(0, (observed, HISTOGRAM, -0.44, 0.88))
    for sample, mark, offset, width in series:
        if sample.size:
            shares = np.array([np.mean(sample == value) for value in values])
            draw_bars(ax, values + offset, width, shares, mark)
            marks.append(mark)
            top = max(top, shares.max())
    set_x(ax, values[0] - 0.7, values[-1] + 0.7, whole=True)
    set_y(ax, 0, 1.08 * top or 1, "Probability")
    return marks


def _densities(
    ax: Axes, observed: np.ndarray, plug_in: np.ndarray, predictive: np.ndarray, within: Window
) -> list[Mark]:
    within = padded(within)
    tops: dict[Mark, float] = {}
    edges = np.histogram_bin_edges(observed, min(30, round(2 * observed.size ** (1 / 3)) + 1))
    binned = observed.size >= _FEWEST_FOR_HISTOGRAM and np.ptp(observed) > 0
    if binned:
        heights = np.histogram(observed, edges, density=True)[0]
        ax.stairs(heights, edges, fill=True, **HISTOGRAM.area())
        tops[HISTOGRAM] = heights.max()
    else:
        height = 1 if observed.size == 1 else 0.25
        ax.vlines(observed, 0, height, transform=ax.get_xaxis_transform(), **OBSERVED.stroke())
        tops[OBSERVED] = 0
    for sample, mark in ((plug_in, PLUG_IN), (predictive, PREDICTIVE)):
        if binned and _has_point_mass(sample):
            tops[mark] = _draw_steps(ax, sample, edges, mark)
        elif top := draw_density(ax, sample, within, mark):
            tops[mark] = top
    set_x(ax, *within)
    set_y(ax, 0, 1.08 * max(tops.values()) or 1, "Density")
    return list(tops)


def _has_point_mass(sample: np.ndarray) -> bool:
    """Smoothing would make a spike of it, whose height says nothing beside the data's bars."""
    return int(np.unique(sample, return_counts=True)[1].max(initial=0)) > _POINT_MASS * sample.size


def _draw_steps(ax: Axes, sample: np.ndarray, edges: np.ndarray, mark: Mark) -> float:
    """Draw a histogram's outline on the data's bins, and on up to as many again each side."""
    width = edges[1] - edges[0]
    beyond = width * np.arange(1, edges.size)
    edges = np.concatenate([edges[0] - beyond[::-1], edges, edges[-1] + beyond])
    # A bin holds its left edge, but a mass at the data's largest value belongs with theirs.
    edges[-beyond.size - 1] = np.nextafter(edges[-beyond.size - 1], np.inf)
    heights = np.histogram(sample, edges)[0] / (sample.size * width)
    ax.stairs(heights, edges, baseline=None, **mark.stroke())
    return float(heights.max())
