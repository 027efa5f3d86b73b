"""Which stretch of a parameter's axis to show, and intervals drawn within it."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from scipy.interpolate import PchipInterpolator

from mle_vs_bayes.render.page.canvas import Window, padded, span
from mle_vs_bayes.render.page.theme import Mark
from mle_vs_bayes.results.comparison import Curve, Estimate, Marginal

_TAIL = 0.35  # Of an interval's width, shown beyond each end: out to 3.3 SD for a normal's 95%.
_FURTHEST = 5  # In widths of the posterior.


def window(estimate: Estimate, marginals: Sequence[Marginal]) -> Window:
    """Return a range that holds the likelihood's bulk and each posterior's."""
    lower, upper = math.inf, -math.inf
    for m in marginals:
        if math.isfinite(m.upper - m.lower):
            # Each tail is shown in proportion to its own length, which respects skew and bounds.
            middle = min(max(m.mean, m.lower), m.upper)
            tails = (end + 2 * _TAIL * (end - middle) for end in (m.lower, m.upper))
            lower, upper = span([lower, upper, *tails, m.mode])
    bulk = _likelihood_bulk(estimate)
    if lower < upper and estimate.lower < upper and lower < estimate.upper:
        # A likelihood that is all but flat must not squeeze the posterior into a line.
        flat = math.isinf(estimate.lower) and math.isinf(estimate.upper)
        reach = (0.3 if flat else _FURTHEST) * (upper - lower)
        bulk = [np.clip(x, lower - reach, upper + reach) for x in bulk if math.isfinite(x)]
    lower, upper = span([lower, upper, *bulk])
    for m in marginals:
        if m.influence == "conflict":  # Then the prior is half of the story.
            x, y = np.array(m.prior_curve.x), np.array(m.prior_curve.y)
            near = np.clip(x[y > 0.02 * y.max(initial=0)], *padded([lower, upper], 0.5))
            lower, upper = span([lower, upper, *near])
    # Where prior and likelihood both stop at the same value, so does the parameter's range.
    curves = [estimate.likelihood, *(m.prior_curve for m in marginals)]
    known = [x for curve in curves for x, y in zip(curve.x, curve.y, strict=True) if y > 0]
    ends = [end for m in marginals for end in (m.lower, m.upper)]
    if known:
        first, last = span([*known, *ends, estimate.lower, estimate.upper, estimate.value])
        lower, upper = max(lower, first), min(upper, last)
    return padded([lower, upper], 0.03)


def _likelihood_bulk(e: Estimate) -> list[float]:
    x, y = np.array(e.likelihood.x), np.array(e.likelihood.y)
    points = [e.lower, e.value, e.upper]
    if not x.size:
        return points
    lower, upper = e.lower, e.upper
    if not (math.isfinite(lower) or math.isfinite(upper)):
        return [*points, *span(x[y > 0.05])]
    # Towards an open end, show the curve as far as it takes to peak or level off.
    high = x[y >= 0.9 * np.nanmax(y)]
    if not math.isfinite(upper):
        upper = min(x[-1], lower + 1.5 * (span([high[0], e.value])[1] - lower))
    if not math.isfinite(lower):
        lower = max(x[0], upper - 1.5 * (upper - span([high[-1], e.value])[0]))
    tail = _TAIL * (upper - lower)
    visible = x[(y > 0.004) & (x >= lower - tail) & (x <= upper + tail)]
    return [*points, lower, upper, *visible[:1], *visible[-1:]]


def smoothed(likelihood: Curve, within: Window) -> tuple[np.ndarray, np.ndarray]:
    """Return a profile's points with more in between, so that a steep stretch shows no corners."""
    x, first = np.unique(likelihood.x, return_index=True)
    y = np.array(likelihood.y)[first]
    known = np.isfinite(x) & np.isfinite(y)
    x, y = x[known], y[known]
    if len(x) < 3:
        return x, y
    dense = np.union1d(x, np.clip(np.linspace(*within, 150), x[0], x[-1]))
    # A shape-preserving cubic cannot invent a peak.
    return dense, np.exp(PchipInterpolator(x, np.log(np.maximum(y, 1e-12)))(dense))


def draw_interval(
    ax: Axes, y: float, lower: float, centre: float, upper: float, within: Window, mark: Mark
) -> None:
    """Draw an interval with its estimate. An arrow is an end out of sight, or no end at all."""
    ends = np.clip([centre if math.isnan(end) else end for end in (lower, upper)], *within)
    ax.plot(ends, [y, y], **mark.stroke())
    for end, at, arrow in zip((lower, upper), ends, "<>", strict=True):
        if end < within[0] or end > within[1]:
            ax.plot([at], [y], **mark.point(marker=arrow, markersize=6), clip_on=False)
    if within[0] <= centre <= within[1]:
        ax.plot([centre], [y], **mark.point(), clip_on=False)
