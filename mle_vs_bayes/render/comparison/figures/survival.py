"""Each fit's survival curve over Kaplan and Meier's."""

from collections.abc import Sequence

from mle_vs_bayes.render.comparison.figures.curves import OTHERS, draw_fits
from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.canvas import house_style, new_axes, set_x, set_y, to_panel
from mle_vs_bayes.render.page.document import Figure
from mle_vs_bayes.render.page.numbers import percent
from mle_vs_bayes.render.page.phrases import sentences
from mle_vs_bayes.render.page.theme import Mark
from mle_vs_bayes.results.comparison import CurveView

STEPS = Mark("Data (Kaplan–Meier)", theme.INK, width=1.2)
CENSORED = Mark("Censored", theme.INK, marker="|")


@house_style()
def survival_figure(
    views: Sequence[CurveView], ci_prob: float, *, with_posterior: bool, grouped: bool = False
) -> Figure:
    """Return a panel for each group of rows."""
    panels, marks = [], [STEPS]
    for i, view in enumerate(views, 1):
        ax = new_axes(view.title, view.x_label)
        ax.step(view.points.x, view.points.y, where="post", **STEPS.stroke(), zorder=3)
        if view.censored and view.censored.x:
            ax.plot(view.censored.x, view.censored.y, **CENSORED.point(markersize=6), zorder=3)
            marks.append(CENSORED)
        marks += draw_fits(ax, view.x, view.mle, view.posterior if with_posterior else None)
        for other in views:
            if other is not view and other.mle:
                ax.plot(other.x, other.mle.centre, **OTHERS.stroke(), zorder=1.5)
                marks.append(OTHERS)
        set_x(ax, 0, 1.02 * view.x[-1])
        set_y(ax, -0.03, 1.03, view.y_label)
        panels.append(to_panel(ax, f"data-{i}", f"{view.title}. Survival against {view.x_label}"))
    caption = sentences(
        "The share of rows that have not yet had the event. The steps assume no model, so a fit "
        "that strays from them has the wrong shape.",
        f"Each fit is averaged over the panel's own rows{', in their own groups' * grouped}, with "
        f"{percent(ci_prob)} intervals at each time.",
        views[0].note,
    )
    return Figure("data", panels, list(dict.fromkeys(marks)), caption)
