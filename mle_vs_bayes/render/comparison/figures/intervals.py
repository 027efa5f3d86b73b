"""Confidence and credible intervals side by side, with their ends written out."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from mle_vs_bayes.render.comparison.figures.ranges import draw_interval
from mle_vs_bayes.render.comparison.parameters import Parameter, featured, selection
from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.canvas import house_style, new_axes, padded, to_panel
from mle_vs_bayes.render.page.document import Figure, Panel
from mle_vs_bayes.render.page.numbers import percent
from mle_vs_bayes.render.page.phrases import sentences

_ROWS_PER_PANEL = 4
_MOST_PANELS = 3
_ROW_HEIGHT = 0.62


@house_style()
def interval_figure(
    rows: Sequence[Parameter], ci_prob: float, *, whole: bool = False, null: float | None = None
) -> Figure:
    """Return each parameter's two intervals, on a scale of its own unless all have one `null`."""
    shown = rows if whole else featured(rows, _ROWS_PER_PANEL * _MOST_PANELS)
    per_panel = math.ceil(len(shown) / math.ceil(len(shown) / _ROWS_PER_PANEL))
    panels: list[Panel] = []
    shared = [] if null is None else [null, *(value for p in shown for value in p.estimates)]
    for start in range(0, len(shown), per_panel):
        group = shown[start : start + per_panel]
        ax = new_axes(height=per_panel * _ROW_HEIGHT + 0.1, left=0, right=0, bottom=0, top=0.05)
        ax.set(xlim=(0, 1), ylim=(per_panel, 0))
        ax.set_axis_off()
        for row, p in enumerate(group):
            _draw_row(ax, row, p, shared)
        alt = "; ".join(
            f"{p.shown}: confidence {p.confidence_interval()}, credible {p.credible_interval()}"
            for p in group
        )
        panels.append(to_panel(ax, f"intervals-{len(panels) + 1}", alt))
    caption = sentences(
        f"The {percent(ci_prob)} intervals side by side.",
        "The dotted line is no difference."
        if shared
        else "Each parameter has a scale of its own." * (len(rows) > 1),
        selection(shown, rows),
        "The two kinds answer different questions even where their ends agree.",
    )
    return Figure("intervals", panels, [theme.MLE, *dict.fromkeys(p.mark for p in shown)], caption)


def _draw_row(ax: Axes, row: int, p: Parameter, shared: Sequence[float]) -> None:
    """`shared` is empty, or has the null and then all that a common scale must hold."""
    e, m = p.estimate, p.marginal
    points = np.array([[e.lower, e.value, e.upper], [m.lower, p.centre[1], m.upper]])
    held = shared or points
    lower, upper = padded(held, 0.15 if np.isinf(held).any() else 0.001)
    # The bars leave room on both sides for the longest number.
    margin = (
        0.2
        if shared
        else min(0.4, 0.05 + 0.021 * max(len(p.value(end)) for end in points[:, ::2].flat))
    )
    within = margin, 1 - margin
    scaled = margin + (points - lower) / (upper - lower) * (1 - 2 * margin)
    ax.axhline(row + 0.02, color=theme.RULE, linewidth=0.7)
    ax.text(0.01, row + 0.29, p.label, weight="bold")
    if shared:
        null = margin + (shared[0] - lower) / (upper - lower) * (1 - 2 * margin)
        ax.plot([null, null], [row + 0.36, row + 0.96], ":", color=theme.MUTED, linewidth=0.9)
    fits = [
        (theme.MLE, theme.LIKELIHOOD_TEXT, row + 0.52),
        (p.mark, theme.POSTERIOR, row + 0.79),
    ]
    for values, (left, centre, right), (mark, colour, y) in zip(points, scaled, fits, strict=True):
        style = {"color": colour, "size": 8.5, "va": "center_baseline"}
        if np.isnan(values).all():
            ax.text(0.5, y, f"MLE {e.status}", style, ha="center")
            continue
        draw_interval(ax, y, left, centre, right, within, mark)
        for value, at, gap, side in (
            (values[0], left, -0.025, "right"),
            (values[2], right, 0.025, "left"),
        ):
            if not math.isnan(value):
                backing = {"facecolor": "white", "linewidth": 0, "pad": 1} if shared else None
                ax.text(np.clip(at, *within) + gap, y, p.value(value), style, ha=side, bbox=backing)
