"""The data along one predictor, with both fits."""

from collections.abc import Sequence
from dataclasses import replace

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
    span,
    to_panel,
)
from mle_vs_bayes.render.page.document import Figure, Panel
from mle_vs_bayes.render.page.numbers import percent, significant
from mle_vs_bayes.render.page.phrases import sentences, series
from mle_vs_bayes.render.page.theme import Mark
from mle_vs_bayes.results.comparison import Band, CurveView

DATA = Mark("Data", theme.MUTED, marker="o")
# The two lines often coincide, so the upper one is dashed to let the other show.
MLE_LINE = Mark("At the MLE", theme.LIKELIHOOD, width=2, dashes=(3, 1.6))
MLE_LIMITS = Mark("Its interval", theme.LIKELIHOOD, width=1)
POSTERIOR_BAND = Mark("Posterior mean and interval", theme.POSTERIOR, width=1.5, fill=0.16)
MLE_POINTS = replace(theme.MLE, label="At the MLE, with interval")
POSTERIOR_POINTS = replace(theme.MEAN, label="Posterior mean, with interval")
OTHERS = Mark("The other panels, at the MLE", theme.PRIOR, width=0.7)

_MOST_PANELS = 6
_MOST_POINTS = 600


@house_style()
def curve_figure(
    views: Sequence[CurveView], ci_prob: float, *, with_posterior: bool, grouped: bool = False
) -> Figure:
    """Return the expected response in each view and, as room allows, a new observation."""
    views = views[:_MOST_PANELS]
    expected = [(v, "Expected value", v.mle, v.posterior) for v in views]
    new = [
        (v, "A new observation", v.plug_in, v.predictive)
        for v in views
        if v.plug_in or v.predictive
    ]
    new = new if 2 * len(views) <= _MOST_PANELS else new[:1]
    panels: list[Panel] = []
    marks = [DATA]
    for view, kind, mle, posterior in expected + new:
        title = f"{kind}: {view.title}" if view.title and new else view.title or kind
        ax = new_axes(title, view.x_label)
        contrast = view.contrast if kind == "Expected value" else None
        marks += _draw(ax, view, mle, posterior if with_posterior else None, contrast)
        alike = [v for v in views if (v.x, v.y_label) == (view.x, view.y_label)]
        for other in () if view.categories or new else alike:
            if other is not view and other.mle:
                ax.plot(other.x, other.mle.centre, **OTHERS.stroke(), zorder=1.5)
                marks.append(OTHERS)
        set_y(ax, *_heights(alike), view.y_label)
        alt = f"{title}. {view.y_label} against {view.x_label}"
        panels.append(to_panel(ax, f"data-{len(panels) + 1}", alt))
    has_limits = MLE_LIMITS in marks or MLE_POINTS in marks
    kinds = series(["confidence"] * has_limits + ["credible"] * with_posterior)
    caption = sentences(
        f"The expected value, with {percent(ci_prob)} {kinds} intervals at each point."
        if kinds
        else "The expected value.",
        "For a new observation, the plug-in interval treats the MLE as the truth and allows only "
        f"for noise{' and for doubt about the group effects' * grouped}."
        if new
        else "",
        "The posterior predictive also carries the doubt about the parameters."
        if new and with_posterior
        else "",
        _contrast(views[0]),
        *dict.fromkeys(view.note for view in views),
    )
    return Figure("data", panels, list(dict.fromkeys(marks)), caption)


def _contrast(view: CurveView) -> str:
    """Say how much flatter or steeper the contrasting curve is."""
    if not (view.contrast and view.mle) or view.mle.centre[-1] == view.mle.centre[0]:
        return ""
    title, curve = view.contrast
    ratio = (curve[-1] - curve[0]) / (view.mle.centre[-1] - view.mle.centre[0])
    if not ratio > 0:
        return ""
    return f"{title} is {significant(100 * ratio, 2)}% as steep as the fit at the MLE, end to end."


def _draw(
    ax: Axes,
    view: CurveView,
    mle: Band | None,
    posterior: Band | None,
    contrast: tuple[str, Sequence[float]] | None,
) -> list[Mark]:
    x = np.array(view.x)
    marks = []
    _points(ax, view, jitter=0.1 if view.categories else 0)
    if view.categories:
        for band, mark, offset in ((mle, MLE_POINTS, 0.2), (posterior, POSTERIOR_POINTS, 0.34)):
            if band:
                ax.vlines(x + offset, band.lower, band.upper, **mark.stroke())
                ax.plot(x + offset, band.centre, **mark.point())
                marks.append(mark)
        name_categories(ax, view.categories, shift=0.14)
        ax.set_xlim(-0.4, len(view.categories) - 0.35)
    else:
        marks += draw_fits(ax, view.x, mle, posterior)
        set_x(ax, *padded([*view.x, *view.points.x]))
    if contrast:
        marks.append(Mark(contrast[0], theme.INK, width=1.4, dashes=(1, 1.6)))
        ax.plot(x, contrast[1], **marks[-1].stroke())
    return marks


def draw_fits(ax: Axes, x: Sequence[float], mle: Band | None, posterior: Band | None) -> list[Mark]:
    """Draw each fit as a line with its interval, and return the marks used."""
    marks = []
    if mle:
        ax.plot(x, mle.centre, **MLE_LINE.stroke(), zorder=2.5)
        marks.append(MLE_LINE)
        limits = np.transpose([mle.lower, mle.upper])
        if np.isfinite(limits[1:]).any():  # Every survival curve has limits at time 0.
            ax.plot(x, limits, **MLE_LIMITS.stroke())
            marks.append(MLE_LIMITS)
    if posterior:
        ax.fill_between(x, posterior.lower, posterior.upper, **POSTERIOR_BAND.area())
        ax.plot(x, posterior.centre, **POSTERIOR_BAND.stroke())
        marks.append(POSTERIOR_BAND)
    return marks


def _points(ax: Axes, view: CurveView, *, jitter: float) -> None:
    rng = np.random.default_rng(0)
    x, y = np.array(view.points.x), np.array(view.points.y)
    if len(x) > _MOST_POINTS:
        kept = rng.choice(len(x), _MOST_POINTS, replace=False)
        x, y = x[kept], y[kept]
    x = x + rng.uniform(-jitter, jitter, len(x))
    ax.plot(x, y, **DATA.cloud(len(x)), zorder=3 if len(x) <= theme.FEW_POINTS else 1)


def _heights(views: Sequence[CurveView]) -> tuple[float, float]:
    """Return one y range for some panels: all the data, and the bands unless they run wild."""
    bands = [b for v in views for b in (v.mle, v.posterior, v.plug_in, v.predictive) if b]
    core = np.concatenate([*(v.points.y for v in views), *(b.centre for b in bands)])
    limits = np.concatenate([span(core), *(b.lower + b.upper for b in bands)])
    return padded(np.clip(span(limits), *padded(core, 1.2)))
