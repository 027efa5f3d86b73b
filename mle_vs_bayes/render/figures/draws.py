"""Posterior draws for one parameter, and ArviZ's plots of them on axes of our own."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from mle_vs_bayes.render.theme import Mark

type Window = tuple[float, float]

# ArviZ's default bandwidth shows Monte Carlo noise as bumps, which readers take for features.
KDE = {"bw_fct": 1.5, "grid_len": 200}
DENSITY_ONLY = dict.fromkeys(
    ("title", "credible_interval", "point_estimate", "point_estimate_text", "remove_axis"), False
)


def draws_of(idata: xr.DataTree, name: str) -> np.ndarray:
    """Return a parameter's draws, by chain and draw."""
    return idata["parameters/value"].sel(parameter=name).transpose("chain", "draw").to_numpy()


def collection(data: xr.Dataset, axes: Axes | xr.DataArray, **aesthetics: Any) -> Any:
    """Return an ArviZ PlotCollection that draws on existing axes, and so stays out of pyplot."""
    from arviz_plots import PlotCollection  # Slow to import, and text needs none of it.

    plot = axes if isinstance(axes, xr.DataArray) else np.array(axes, dtype=object)
    viz = xr.DataTree(xr.Dataset({"plot": plot}))
    return PlotCollection(data, viz, backend="matplotlib", **aesthetics)


def draw_density(
    ax: Axes, draws: np.ndarray, window: Window, mark: Mark, *, row: Window | None = None
) -> float:
    """Draw ArviZ's density estimate over a window, and return its highest value.

    With `row`, the curve is rescaled to stand on ``row[0]`` and peak at ``row[1]``. Nothing is
    drawn, and the result is 0, if the draws have no spread.
    """
    from arviz_plots import plot_dist

    # A heavy tail would otherwise take up the whole of the estimate's grid.
    inside = draws[(draws >= window[0]) & (draws <= window[1])]
    if len(np.unique(inside)) < 10:
        return 0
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
        stats={"dist": KDE | {"custom_lims": (min(limits[0], 0), max(limits[1], 1))}},
    )
    line = ax.lines[-1]
    x = origin + unit * np.asarray(line.get_xdata())
    density = np.asarray(line.get_ydata()) / unit * inside.size / draws.size
    base = row[0] if row else 0
    y = base + density / density.max() * (row[1] - base) if row else density
    line.set(data=(x, y), **mark.stroke())
    if mark.fill:
        ax.fill_between(x, base, y, **mark.area())
    return float(density.max())
