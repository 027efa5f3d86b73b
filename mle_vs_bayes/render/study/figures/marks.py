"""What a study's figures share: each method's mark, and curves along a sweep with their axis."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.canvas import label, new_axes, padded, set_x, ticks, to_panel
from mle_vs_bayes.render.page.document import Panel
from mle_vs_bayes.render.page.theme import Mark
from mle_vs_bayes.render.study.view import share
from mle_vs_bayes.results.study import StudyDesign

type Bars = tuple[pd.Series, pd.Series]

# With more points than this, markers and bars would hide the curve.
MOST_MARKED = 15

# Both confidence intervals have the likelihood's colour. The profile's line is the wider, so that
# it still shows where the posterior's lies on top.
INTERVAL_MARKS = {
    "wald": Mark("Wald", theme.LIKELIHOOD_TEXT, width=1.2, dashes=(2.5, 1.5), marker="D"),
    "profile": Mark("Profile", theme.LIKELIHOOD, width=2.8, marker="o"),
    "credible": Mark("Credible", theme.POSTERIOR, width=1.2, marker="s"),
}
TRUTH = Mark("Truth", theme.INK, width=0.8)


def draw_curve(
    ax: Axes,
    x: pd.Series,
    y: pd.Series,
    mark: Mark,
    bars: Bars | None = None,
    *,
    joined: bool = True,
) -> None:
    """Draw a curve, with its Monte Carlo error as bars or, for many points, as a band."""
    if joined:
        ax.plot(x, y, **mark.stroke())
    if len(x) <= MOST_MARKED or not joined:
        ax.plot(x, y, **mark.point(markersize=6 if mark.marker == "o" else 3.4))
        if bars:
            ax.vlines(x, *bars, colors=mark.colour, linewidths=0.8)
    elif bars:
        ax.fill_between(x, *bars, facecolor=mark.colour, alpha=0.18, linewidth=0)


def percent_ticks(lower: float, upper: float, most: int = 5) -> dict[float, str]:
    """Return round shares in a range, labelled as percentages."""
    return {at / 100: f"{text}%" for at, text in ticks(100 * lower, 100 * upper, most).items()}


def shares_panel(
    title: str,
    shares: pd.DataFrame,
    axis: tuple[str, float, float, dict[float, str]],
    level: tuple[float, Mark],
    stem: str,
) -> Panel:
    """Draw each method's `share` between its `floor` and `ceiling`, beside a line at some level."""
    name, lower, upper, marks = axis
    ax = new_axes(title, name, height=1.6, left=0.7, right=0.6)
    ax.axvline(level[0], **level[1].stroke())
    said = []
    for row, (method, mark) in enumerate(INTERVAL_MARKS.items()):
        text = "none"
        if method in shares.index:
            cell = shares.loc[method]
            ax.plot([cell["floor"], cell["ceiling"]], [row, row], color=mark.colour, linewidth=1.6)
            ax.plot([cell["share"]], [row], **mark.point())
            text = share(cell["share"])
        ax.text(1.22, row, text, transform=ax.get_yaxis_transform(), ha="right", va="center")
        said.append(f"{mark.label} {text}")
    ax.set_yticks(range(3), [mark.label for mark in INTERVAL_MARKS.values()], color=theme.INK)
    ax.set_xticks(list(marks), list(marks.values()))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.set(xlim=(lower, upper), ylim=(2.6, -0.6))
    return to_panel(ax, stem, f"{name} for {title}: {', '.join(said)}.")


def set_sweep_axis(ax: Axes, design: StudyDesign) -> None:
    """Lay out the true values evenly, and a search's sizes; and other sizes on a log scale."""
    first, last = design.points[0], design.points[-1]
    if design.swept:
        set_x(ax, *padded([first, last]))
        ax.set_xlabel(f"True {label(design.swept, 30)}")
        return
    ax.set_xlabel(f"Sample size n ({design.counted.noun})")
    if design.power:
        set_x(ax, 0, 1.08 * last, whole=True)
        return
    # A size gets a tick only if there is room for its label after the one before.
    room = np.log(last / first) * (len(f"{last:,}") + 1.5) / 38
    marked = [first]
    for size in design.points[1:]:
        marked += [size] if np.log(size / marked[-1]) >= room else []
    ax.set_xscale("log")
    ax.minorticks_off()
    ax.set_xticks(marked, [f"{size:,}" for size in marked])
    ax.set_xlim(*np.exp(padded(np.log([first, last]), 0.06)))
