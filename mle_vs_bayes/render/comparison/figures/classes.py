"""A classifier's probabilities: from plugging in the MLE, against the posterior predictive."""

import numpy as np
from scipy.special import logit

from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.canvas import HEIGHT, house_style, new_axes, to_panel
from mle_vs_bayes.render.page.document import Figure
from mle_vs_bayes.render.page.numbers import exact
from mle_vs_bayes.render.page.theme import Mark
from mle_vs_bayes.results.comparison import ClassView

ROW = Mark("A fitted row", theme.MUTED, marker="o")
AGREEMENT = Mark("The fits agree", theme.PRIOR, width=1, dashes=(3.5, 2))

_EXTREME = 1e-6
# By the longest range of log-odds on which their labels fit.
_TICKS = {
    9: [0.001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.999],
    21: [0.0001, 0.01, 0.5, 0.99, 0.9999, 0.999999],
    30: [0.0001, 0.5, 0.9999],
}
_MOST_POINTS = 600


@house_style()
def class_figure(view: ClassView) -> Figure:
    """Return the probability that each fit gives to each row's own class."""
    x, y = (logit(np.clip(p, _EXTREME, 1 - _EXTREME)) for p in (view.plug_in, view.predictive))
    limits = np.nanmin([*x, *y, -0.5]) - 0.6, np.nanmax([*x, *y, 3]) + 0.6
    ax = new_axes(height=HEIGHT + 0.4, left=0.9, right=0.3, top=0.1)
    ax.plot(limits, limits, **AGREEMENT.stroke())
    every = -(-len(x) // _MOST_POINTS)
    ax.plot(x[::every], y[::every], **ROW.point(markersize=4, alpha=0.6, markeredgewidth=0))
    ticks = next(ticks for span, ticks in _TICKS.items() if limits[1] - limits[0] <= span)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(logit(ticks), [exact(tick) for tick in ticks])
    ax.set(xlim=limits, ylim=limits)
    ax.set_xlabel("Plugging in the MLE", color=theme.LIKELIHOOD_TEXT)
    ax.set_ylabel("Posterior predictive", color=theme.POSTERIOR)
    bolder = int(np.sum(np.array(view.plug_in) > view.predictive))
    caption = (
        "The probability that each fit gives to a row's own class, on a log-odds scale that stops "
        "one in a million short of 0 and 1. Plugging in the MLE treats the estimates as the truth; "
        "the posterior predictive averages over the doubt about them, which matters most on few "
        f"rows. Below the line the plug-in probability is the higher, as it is for {bolder:,} of "
        f"these {len(x):,} rows. Both fits have seen these rows, so this is no test of accuracy."
    )
    panel = to_panel(ax, "classes", "Posterior predictive against plug-in class probabilities")
    return Figure("class-probabilities", [panel], [ROW, AGREEMENT], caption)
