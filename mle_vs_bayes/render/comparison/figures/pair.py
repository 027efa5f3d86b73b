"""Likelihood contours over the posterior draws, for two parameters."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr
from scipy.interpolate import PchipInterpolator

from mle_vs_bayes.render.comparison.figures.draws import draws_of
from mle_vs_bayes.render.comparison.parameters import Parameter
from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.canvas import (
    HEIGHT,
    house_style,
    new_axes,
    padded,
    set_x,
    set_y,
    to_panel,
)
from mle_vs_bayes.render.page.document import Figure
from mle_vs_bayes.render.page.escaping import name
from mle_vs_bayes.render.page.numbers import exact, fixed
from mle_vs_bayes.render.page.phrases import sentences, series
from mle_vs_bayes.render.page.theme import Mark
from mle_vs_bayes.results.comparison import PairView

CONTOURS = Mark("Likelihood contours", theme.LIKELIHOOD, width=1.5)
DRAWS = Mark("Posterior draws", theme.POSTERIOR, marker="o")
PEAK = replace(theme.MLE, label="MLE", width=0)

_LEVELS = (0.05, 0.2, 0.6)
_MOST_DRAWS = 500
_NEEDLE = 0.99


@house_style()
def pair_figure(view: PairView, rows: Sequence[Parameter], idata: xr.DataTree | None) -> Figure:
    """Return the pair's relative likelihood, over their draws if `idata` is given."""
    ax = new_axes(xlabel=view.names[0], height=HEIGHT + 0.3, top=0.1)
    *coordinates, depth = _refined(view)
    grid, height = np.array(coordinates), np.sqrt(abs(depth))
    # Where the pair is tied closely, its contours are a needle, so the tie is taken out of y.
    slope = _tie(grid, depth)
    shear, y_label = np.array([[1, 0], [-slope, 1]]), view.names[1]
    if slope:
        grid = np.tensordot(shear, grid, 1)
        y_label = "Their combination"
    contours = ax.contour(
        *grid,
        height,
        np.sqrt(-np.log(_LEVELS[::-1])),
        colors=CONTOURS.colour,
        linewidths=[1.8, 1.4, 1.0],
    )
    vertices = np.concatenate([path.vertices for path in contours.get_paths()])
    seen = [vertices if vertices.size else grid.reshape(2, -1).T]
    marks, correlation = [CONTOURS], ""
    if idata is not None:
        draws = np.column_stack([draws_of(idata, n).ravel() for n in view.names])
        if np.all(np.ptp(draws, axis=0) > 0):
            r = np.corrcoef(draws.T)[0, 1]
            correlation = (
                f"In the posterior their correlation is {fixed(r, 2 if abs(r) < 0.99 else 4)}."
            )
        draws = draws @ shear.T
        thinned = draws[:: -(-len(draws) // _MOST_DRAWS)]
        style = {"markersize": 2.4, "alpha": 0.4, "markeredgewidth": 0, "zorder": 1}
        ax.plot(*thinned.T, **DRAWS.point(**style))
        seen.append(np.quantile(draws, [0.01, 0.99], axis=0))
        marks.append(DRAWS)
    by_name = {p.name: p.estimate.value for p in rows}
    peak = np.array([[by_name[n] for n in view.names]]) @ shear.T
    if np.isfinite(peak).all():
        ax.plot(*peak.T, **PEAK.point(markeredgecolor="white", markersize=7), zorder=3)
        marks.append(PEAK)
    x, y = np.concatenate(seen).T
    set_x(ax, *padded(x, 0.08))
    set_y(ax, *padded(y, 0.08), y_label)
    both = series([name(n) for n in view.names])
    refitted = ", with the other parameters refitted" if len(rows) > 2 else ""
    caption = sentences(
        f"The likelihood of {both} together{refitted}. From the inside out, the contours "
        "join values with "
        f"{series([exact(level) for level in _LEVELS[::-1]])} times the highest likelihood; they "
        "do not enclose stated probabilities.",
        "The data let a change in one parameter make up for a change in the other so closely that "
        "the contours would be a line; the vertical axis shows the combination that they do fix, "
        f"{name(view.names[1])} {'−' if slope > 0 else '+'} {exact(abs(slope), 6)} × "
        f"{name(view.names[0])}."
        if slope
        else "A tilt means that the data let a change in one parameter make up for a change in "
        "the other.",
        correlation,
    )
    return Figure("pair", [to_panel(ax, "pair", f"Likelihood contours of {both}")], marks, caption)


def _tie(grid: np.ndarray, depth: np.ndarray) -> float:
    """Return the slope of y on x under the likelihood if they are nearly collinear, else 0."""
    points, weights = grid.reshape(2, -1), np.exp(-depth).ravel()
    if not (np.isfinite(points).all() and weights.sum() > 0):
        return 0.0
    (xx, xy), (_, yy) = np.cov(points, aweights=weights)
    return float(f"{xy / xx:.6g}") if xy**2 > _NEEDLE**2 * xx * yy else 0.0


def _refined(view: PairView) -> np.ndarray:
    """Return x, y and minus the log of the relative likelihood, on a grid fine enough to draw."""
    # The logarithm is nearly quadratic, so it interpolates well on a coarse grid.
    layers = np.array([view.x, view.y, -np.log(np.clip(view.likelihood, 1e-300, 1))])
    if np.isfinite(layers).all():
        for axis in (1, 2):
            size = layers.shape[axis]
            finer = np.linspace(0, size - 1, 3 * size - 2)
            layers = PchipInterpolator(np.arange(size), layers, axis=axis)(finer)
    return layers
