"""Posterior draws for one parameter, and ArviZ's plots of them on axes of our own."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.canvas import Window
from mle_vs_bayes.render.page.theme import Mark
from mle_vs_bayes.results.comparison import Curve, Marginal

GRID = 160
# ArviZ's own bandwidth shows Monte Carlo noise as bumps, which readers take for features. A wider
# one must adapt, or it would level off a density that climbs to a bound, as after 10 heads in 10.
_KDE = {"bw": "silverman", "bw_fct": 1.6, "adaptive": True, "grid_len": GRID}
DENSITY_ONLY = dict.fromkeys(
    ("title", "credible_interval", "point_estimate", "point_estimate_text", "remove_axis"), False
)


def draws_of(idata: xr.DataTree, name: str) -> np.ndarray:
    """Return a parameter's draws, by chain and draw."""
    return idata["parameters/value"].sel(parameter=name).transpose("chain", "draw").to_numpy()


def collection(data: xr.Dataset, ax: Axes, **aesthetics: Any) -> Any:
    """Return an ArviZ PlotCollection that draws on existing axes, and so stays out of pyplot."""
    from arviz_plots import PlotCollection  # Slow to import, and text needs none of it.

    viz = xr.DataTree(xr.Dataset({"plot": np.array(ax, dtype=object)}))
    return PlotCollection(data, viz, backend="matplotlib", **aesthetics)


def posterior_mark(marginal: Marginal) -> Mark:
    return theme.EXACT_POSTERIOR if marginal.density.x else theme.POSTERIOR_CURVE


def draw_density(
    ax: Axes,
    draws: np.ndarray,
    window: Window,
    mark: Mark,
    *,
    row: Window | None = None,
    exact: Curve | None = None,
) -> float:
    """Draw a density over a window, from draws unless it is `exact`, and return its highest value.

    With `row`, the curve is rescaled to stand on ``row[0]`` and peak at ``row[1]``. Nothing is
    drawn, and the result is 0, if the draws have no spread.
    """
    line: Line2D | None
    if exact and exact.x:
        (line,) = ax.plot(exact.x, exact.y)
    elif not (line := _smooth(ax, draws, window)):
        return 0
    x, density = np.array(line.get_data())
    # A density that soars at a bound, as Beta(0.5, 0.5) does, must not flatten all the rest.
    top = density[(x >= window[0]) & (x <= window[1])].max(initial=0)
    top = min(top, 3 * np.interp(np.quantile(draws, [0.25, 0.5, 0.75]), x, density).max()) or 1
    base = row[0] if row else 0
    y = base + np.minimum(density / top, 1) * (row[1] - base) if row else density
    line.set(data=(x, y), **mark.stroke())
    if mark.fill:
        ax.fill_between(x, base, y, **mark.area())
    return float(top)


def _smooth(ax: Axes, draws: np.ndarray, window: Window) -> Line2D | None:
    """Draw ArviZ's density estimate, if the draws have any spread."""
    from arviz_plots import plot_dist

    # A heavy tail would otherwise take up the whole of the estimate's grid.
    inside = draws[(draws >= window[0]) & (draws <= window[1])]
    if len(np.unique(inside)) < 10:
        return None
    # In standard units the estimate is the same, and safe from overflow.
    origin, unit = inside.min(), np.ptp(inside)
    standard = (inside - origin) / unit
    # The estimate is reflected at its limits. Draws crowd up to a hard bound and thin out in a
    # tail, so going on by the spread of the outermost few keeps the first and frees the second.
    first, last = np.quantile(standard, [0.002, 0.998])
    limits = np.clip([-first, 2 - last], *((np.array(window) - origin) / unit))
    data = xr.Dataset({"value": ("draw", standard)})
    plot_dist(
        data,
        sample_dims=["draw"],
        kind="kde",
        plot_collection=collection(data, ax),
        visuals=DENSITY_ONLY,
        stats={"dist": _KDE | {"custom_lims": (min(limits[0], 0), max(limits[1], 1))}},
    )
    line = ax.lines[-1]
    grid, density = np.array(line.get_data())
    x = origin + unit * grid
    line.set_data(x, density * inside.size / draws.size / np.trapezoid(density, x))
    return line
