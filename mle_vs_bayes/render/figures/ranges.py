"""Which stretch of a parameter's axis to show, and intervals drawn within it."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.axes import Axes

from mle_vs_bayes.render.figures.canvas import padded
from mle_vs_bayes.render.figures.draws import Window
from mle_vs_bayes.render.theme import Mark
from mle_vs_bayes.results import Estimate, Marginal

_TAIL = 0.35  # Of an interval's width, shown beyond each end: out to 3.3 SD for a normal's 95%.


def window(estimate: Estimate, marginals: Sequence[Marginal]) -> Window:
    """Return a range that holds the likelihood's bulk and each posterior's."""
    points = _likelihood_bulk(estimate)
    for m in marginals:
        if math.isfinite(m.upper - m.lower):
            # Each tail is shown in proportion to its own length, which respects skew and bounds.
            middle = min(max(m.mean, m.lower), m.upper)
            points += [
                m.lower - 2 * _TAIL * (middle - m.lower),
                m.upper + 2 * _TAIL * (m.upper - middle),
                m.mode,
            ]
    lower, upper = _span(points)
    # Where prior and likelihood both stop at the same value, so does the parameter's range.
    known = [
        x
        for curve in (estimate.likelihood, *(m.prior_curve for m in marginals))
        for x in curve.x[:1] + curve.x[-1:]
    ]
    ends = [end for m in marginals for end in (m.lower, m.upper)]
    if known:
        first, last = _span([*known, *ends, estimate.lower, estimate.upper, estimate.value])
        lower, upper = max(lower, first), min(upper, last)
    return padded(lower, upper, 0.03)


def _likelihood_bulk(e: Estimate) -> list[float]:
    x, y = np.array(e.likelihood.x), np.array(e.likelihood.y)
    points = [e.lower, e.value, e.upper]
    if not x.size:
        return points
    lower, upper = e.lower, e.upper
    if not (math.isfinite(lower) or math.isfinite(upper)):
        return [*points, *_span(x[y > 0.05].tolist())]
    # Towards an open end, show the curve as far as it takes to level off.
    high = x[y >= 0.9 * np.nanmax(y)]
    if not math.isfinite(upper):
        upper = min(
            x[-1],
            lower + 1.5 * (max(high[0], e.value if math.isfinite(e.value) else lower) - lower),
        )
    if not math.isfinite(lower):
        lower = max(
            x[0],
            upper - 1.5 * (upper - min(high[-1], e.value if math.isfinite(e.value) else upper)),
        )
    tail = _TAIL * (upper - lower)
    visible = x[(y > 0.004) & (x >= lower - tail) & (x <= upper + tail)]
    return [*points, lower, upper, *visible[:1], *visible[-1:]]


def _span(points: Iterable[float]) -> Window:
    finite = [point for point in points if math.isfinite(point)] or [0]
    return min(finite), max(finite)


def draw_interval(
    ax: Axes, y: float, lower: float, centre: float, upper: float, within: Window, mark: Mark
) -> None:
    """Draw an interval with its estimate. An arrow is an open end; an unknown end is left out."""
    ends = np.clip([centre if math.isnan(end) else end for end in (lower, upper)], *within)
    ax.plot(ends, [y, y], **mark.stroke())
    for end, at, arrow in zip((lower, upper), ends, "<>", strict=True):
        if math.isinf(end):
            ax.plot([at], [y], **mark.point(marker=arrow, markersize=6), clip_on=False)
    if math.isfinite(centre):
        ax.plot([centre], [y], **mark.point(), clip_on=False)
