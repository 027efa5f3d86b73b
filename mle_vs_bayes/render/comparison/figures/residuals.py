"""The residuals at the MLE: along the fit or a predictor, and against a normal sample's."""

import numpy as np
from matplotlib.axes import Axes

from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.canvas import (
    house_style,
    name_categories,
    new_axes,
    padded,
    set_x,
    set_y,
    to_panel,
)
from mle_vs_bayes.render.page.document import Figure, Panel
from mle_vs_bayes.render.page.phrases import sentences
from mle_vs_bayes.render.page.theme import Mark
from mle_vs_bayes.results.fit_checks import FitChecks, ResidualView, Scatter

RESIDUAL = Mark("Residual", theme.MUTED, marker="o")
EFFECT = Mark("A group", theme.MUTED, marker="o")
EXPECTED = Mark("What the model expects", theme.LIKELIHOOD, width=1.5, dashes=(3, 1.6))
AVERAGE = Mark("Local average", theme.INK, width=1.4, marker="s")
OUTLIER = Mark("Outlier", theme.WARNING, marker="D")

_MOST_VIEWS, _MOST_EFFECTS = 3, 4


@house_style()
def residual_figure(fit: FitChecks) -> Figure:
    """Return the panels of the first few variables, flagged ones first."""
    flagged = {check.variable for check in fit.flagged}
    views = sorted(fit.views, key=lambda view: view.variable not in flagged)[:_MOST_VIEWS]
    panels: list[Panel] = []
    for view in views:
        drawn = [_scatter(view, scatter) for scatter in view.scatters] + [
            _quantiles(view, "The same, in order", "Residual")
        ]
        for ax in drawn:
            alt = f"Residuals of {view.variable}, against: {ax.get_xlabel()}"
            panels.append(to_panel(ax, f"residuals-{len(panels) + 1}", alt))
    scatters = [scatter for view in views for scatter in view.scatters]
    key = [RESIDUAL, EXPECTED]
    key += [AVERAGE] * any(s.bin_x for s in scatters) + [OUTLIER] * any(s.marked for s in scatters)
    caption = sentences(
        "Each residual is an observation's place in its fitted distribution, on the scale of a "
        "standard normal.",
        "They are taken around one random draw of the group effects, given the data, since around "
        "the best-fitting effects they would be too small."
        if any(view.around_effects for view in views)
        else "",
        "Under the model they form a level band, mostly between −2 and 2, and in order they follow "
        "the diagonal.",
        "Where a value has a range of places, as a count does, one is taken at random."
        if any(view.randomised for view in views)
        else "",
        "Only some of the rows are drawn, but the checks and averages use them all."
        if any(len(view.ordered) < view.rows for view in views)
        else "",
    )
    return Figure("residuals", panels, key, caption)


@house_style()
def effects_figure(fit: FitChecks) -> Figure:
    """Return a panel for each of the first few kinds of group effect."""
    panels = [
        to_panel(
            _quantiles(view, view.variable, "Standardised effect"),
            f"effects-{i}",
            f"The group effects {view.variable}, against normal quantiles",
        )
        for i, view in enumerate(fit.effects[:_MOST_EFFECTS], 1)
    ]
    caption = (
        "The group effects in order, each over the SD that the model expects of its estimate. "
        "If the effects are normal, as the model takes them to be, they follow the diagonal. A "
        "point far from it is a group unlike the others."
    )
    return Figure("effects", panels, [EFFECT, EXPECTED], caption)


def _scatter(view: ResidualView, scatter: Scatter) -> Axes:
    ax = new_axes(f"Residuals of {view.variable}", scatter.label)
    x, y, marked = np.array(scatter.x), np.array(scatter.y), list(scatter.marked)
    if names := scatter.categories:
        x = x + np.random.default_rng(0).uniform(-0.15, 0.15, len(x))
        name_categories(ax, names)
        ax.set_xlim(-0.5, len(names) - 0.5)
    else:
        set_x(ax, *padded([*x, *scatter.bin_x]))
    ax.axhline(0, **EXPECTED.stroke())
    ax.plot(np.delete(x, marked), np.delete(y, marked), **RESIDUAL.cloud(len(x)))
    ax.plot(x[marked], y[marked], **OUTLIER.point())
    if not names:
        ax.plot(scatter.bin_x, scatter.bin_y, **AVERAGE.stroke())
    ax.plot(scatter.bin_x, scatter.bin_y, **AVERAGE.point(markersize=3))
    set_y(ax, *padded([-2.2, 2.2, *y, *scatter.bin_y]), "Residual")
    return ax


def _quantiles(view: ResidualView, title: str, label: str) -> Axes:
    ax = new_axes(title, "Normal quantile")
    ends = padded(view.normal)
    ax.plot(ends, ends, **EXPECTED.stroke())
    ax.plot(view.normal, view.ordered, **RESIDUAL.cloud(len(view.normal)))
    set_x(ax, *ends)
    set_y(ax, *padded([-2.2, 2.2, *ends, *view.ordered]), label)
    return ax
