"""ArviZ's power-scaling figure: the posterior with a weaker and a stronger prior, or likelihood."""

import math
import warnings
from collections.abc import Sequence

import numpy as np
import xarray as xr

from mle_vs_bayes.render.comparison.figures.draws import DENSITY_ONLY, GRID, collection, draws_of
from mle_vs_bayes.render.comparison.parameters import Parameter
from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.canvas import house_style, new_axes, set_x, span, to_panel
from mle_vs_bayes.render.page.document import Figure, Panel
from mle_vs_bayes.render.page.escaping import name
from mle_vs_bayes.render.page.theme import Mark

POWERS = {
    0.8: Mark("Weaker: power 0.8", "#5b9bdc", width=1.5, dashes=(3.5, 2)),
    1: Mark("As fitted", theme.POSTERIOR, width=1.5),
    1.25: Mark("Stronger: power 1.25", theme.INK, width=1.5, dashes=(1, 1.6)),
}
_COMPONENTS = ["prior", "likelihood"]


@house_style()
def sensitivity_figure(
    rows: Sequence[Parameter], idata: xr.DataTree, *, whole: bool = False
) -> Figure | None:
    """Return the figure for the `whole` rows, or else the most sensitive, if any was measured."""
    measured = [
        p
        for p in rows
        if math.isfinite(p.marginal.prior_sensitivity)
        and p.marginal.upper > p.marginal.lower
        and not p.estimate.discrete
    ]
    if "power_scaling" not in idata or not measured:
        return None
    p = max(measured, key=lambda p: p.marginal.prior_sensitivity)
    choice = ", the parameter most sensitive to the prior," if len(rows) > 1 else ""
    caption = (
        f"The posterior of {name(p.name)}{choice} when the prior, or the likelihood, is raised to "
        "a power. Curves that coincide mean no sensitivity. Where the data dominate, only scaling "
        "the likelihood parts them."
    )
    panels = [panel for shown in (measured if whole else [p]) for panel in _panels(shown, idata)]
    return Figure("sensitivity", panels, list(POWERS.values()), caption, paired=True)


def _panels(p: Parameter, idata: xr.DataTree) -> list[Panel]:
    from arviz_plots import plot_dist  # Slow to import.
    from arviz_stats.psense import power_scale_dataset

    m = p.marginal
    draws = draws_of(idata, p.name).ravel()
    # In standard units and without the far tails, for the same reasons as in draw_density.
    unit = m.upper - m.lower
    standard = (draws - m.lower) / unit
    kept = (standard > -0.6) & (standard < 1.6)

    def group(values: np.ndarray, *names: str) -> xr.Dataset:
        return xr.Dataset(
            {n: (("chain", "draw"), values.ravel()[None, kept]) for n in names},
            {"chain": [0], "draw": range(kept.sum())},
        )

    groups = {
        f"log_{c}": group(
            idata[f"power_scaling/log_{c}"].transpose("chain", "draw").to_numpy(), "total"
        )
        for c in _COMPONENTS
    }
    # ArviZ 1.3 fails on a posterior with only one variable.
    groups["posterior"] = group(standard, "value", "spare")
    axes = [new_axes(y_axis=False, height=1.9, left=0.2, right=0.2) for _ in _COMPONENTS]
    tree, alphas = xr.DataTree.from_dict(groups), (min(POWERS), max(POWERS))
    # These are the two steps of plot_psense_dist, which in ArviZ 1.3 cannot omit its legend.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=FutureWarning, module="arviz_")
        for ax, component in zip(axes, _COMPONENTS, strict=True):
            scaled = power_scale_dataset(tree, component, alphas, ["chain", "draw"], None, None)
            shown = scaled[["value"]]
            plot_dist(
                shown,
                sample_dims=["sample"],
                kind="kde",
                plot_collection=collection(shown, ax, aes={"overlay": ["alpha"]}),
                visuals=DENSITY_ONLY,
                # One bandwidth for all the curves, so that they differ only by their weights.
                stats={"dist": {"bw": 0.065, "grid_len": GRID}},
            )
    top = max(np.nan_to_num(line.get_ydata()).max() for ax in axes for line in ax.lines)
    panels = []
    for ax, component in zip(axes, _COMPONENTS, strict=True):
        for line, mark in zip(ax.lines, POWERS.values(), strict=True):
            line.set(xdata=m.lower + unit * np.asarray(line.get_xdata()), **mark.stroke())
        ax.set(title=f"Scaling the {component}", xlabel=p.label, ylim=(0, 1.05 * top))
        set_x(ax, *span(draws[kept]))
        panels.append(to_panel(ax, f"scaled-{component}", f"{p.name} as the {component} is scaled"))
    return panels
