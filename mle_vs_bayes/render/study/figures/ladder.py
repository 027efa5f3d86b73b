"""The ladder: one interval above another, replicate by replicate, with the misses picked out."""

import numpy as np
import pandas as pd

from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.canvas import house_style, label, new_axes, padded, set_x, to_panel
from mle_vs_bayes.render.page.document import Figure, Panel
from mle_vs_bayes.render.page.phrases import capitalised, count, sentences
from mle_vs_bayes.render.page.theme import Mark
from mle_vs_bayes.render.study.figures.marks import TRUTH
from mle_vs_bayes.render.study.view import INTERVALS, View
from mle_vs_bayes.results.study_tables import is_drawn

RUNGS = 60
MOST_PARAMETERS = 2

_CONFIDENCE = Mark("Confidence interval that holds the truth", theme.LIKELIHOOD, width=1)
_CREDIBLE = Mark("Credible interval that holds it", theme.POSTERIOR, width=1)
_MISS = Mark("Interval that misses", theme.INK, width=2.4)
_NONE = Mark("No interval: a miss", theme.INK, marker="D")


@house_style()
def ladder_figure(view: View) -> Figure:
    """Return the first replicates' intervals; in a sweep, at the point of lowest coverage."""
    design, shown = view.design, view.featured(MOST_PARAMETERS)
    table = view.replicates[view.replicates["replicate"] < RUNGS]
    where = ""
    if design.axis:
        cells = view.cells[view.cells["parameter"].isin(shown)]
        point = cells.sort_values(["absent", "coverage"], kind="stable")[design.axis].iloc[0]
        table, where = table[table[design.axis] == point], f" at {view.place(point)}"
    panels: list[Panel] = []
    moving = False
    for parameter in shown:
        rows = table[table["parameter"] == parameter]
        # Where the truth differs between replicates, each rung is shifted to put it at zero.
        shifted = is_drawn(rows)
        moving |= shifted
        values = rows[["lower", "estimate", "upper", "truth"]]
        values = values.sub(rows["truth"], axis=0) if shifted else values
        window, title = _window(values), label(parameter, 24) + " − truth" * shifted
        for method in INTERVALS:
            own = values.assign(covered=rows["covered"])[rows["method"] == method]
            panels.append(_panel(own, method, title, window, f"ladder-{len(panels) + 1}"))
    drawn = table[table["parameter"].isin(shown) & (table["status"] != "latent")]
    lacking = drawn[["lower", "upper"]].isna().any(axis=None)
    first = count(min(RUNGS, design.replicates), "replicate")
    caption = sentences(
        f"The {view.level} intervals of the first {first}{where}, from the top down. "
        "A rung is the same data set in every panel, and one that reaches an edge goes on.",
        "Where the truth varies, each rung is shifted to put it at zero." if moving else "",
    )
    key = [_CONFIDENCE, _CREDIBLE, _MISS, *([_NONE] if lacking else []), TRUTH]
    return Figure("ladder", panels, key, caption)


def _window(values: pd.DataFrame) -> tuple[float, float]:
    """Return a range that holds the truth and all but the wildest ends."""
    finite = values.where(np.isfinite(values))
    ends = finite[["lower", "upper"]].stack().dropna()
    truth = finite["truth"].fillna(0).iloc[0]
    if ends.empty:
        return padded(truth)
    low, high = ends.quantile([0.1, 0.9])
    lower, upper = max(ends.min(), low - (high - low)), min(ends.max(), high + (high - low))
    return padded([lower, upper, truth])


def _panel(
    rungs: pd.DataFrame, method: str, title: str, window: tuple[float, float], stem: str
) -> Panel:
    ax = new_axes(y_axis=False, height=2.9, left=0.15)
    heights, hit = np.arange(len(rungs)), rungs["covered"].to_numpy()
    lower, estimate, upper = (rungs[c].clip(*window) for c in ("lower", "estimate", "upper"))
    exists = (lower.notna() & upper.notna()).to_numpy()
    held = _CREDIBLE if method == "credible" else _CONFIDENCE
    for mark, chosen in ((held, hit), (_MISS, exists & ~hit)):
        # Round ends and a hair's breadth keep an interval of no width in sight.
        left = lower[chosen] - 1e-3 * (window[1] - window[0])
        ax.hlines(
            heights[chosen], left, upper[chosen], mark.colour, lw=mark.width, capstyle="round"
        )
    tally = "no interval"
    if exists.any():
        places = estimate.fillna(window[0])[~exists]
        ax.plot(places, heights[~exists], **_NONE.point(markersize=2.2), clip_on=False)
        tally = f"{(~hit).sum()} of {len(rungs)} missed"
    ax.axvline(rungs["truth"].fillna(0).iloc[0], **TRUTH.stroke())
    heading = f"{capitalised(INTERVALS[method])}: {tally}"
    ax.set(title=heading, xlabel=title, ylim=(len(rungs) + 0.5, -1.5))
    set_x(ax, *window)
    return to_panel(ax, stem, f"Intervals for {title}. {heading}.")
