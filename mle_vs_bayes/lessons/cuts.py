"""Arrows that show where a line leaves its panel, so that nothing is cut off in silence."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mle_vs_bayes.lessons.drawing import Axis, Layer, Panel, draw
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.render.page import theme

CUT = theme.Mark("Runs off the picture", theme.INK, marker=">")
# The way that an arrow points, in degrees from up, by axis and then by lower or upper edge.
ANGLES = np.array([[270, 90], [180, 0]])


def with_cuts_marked(versions: Sequence[Panel]) -> list[Panel]:
    """Add a layer of arrows to every version of a panel, if any of them needs one."""
    panels = list(versions)
    for right in (False, True):
        arrows = [_arrows(panel, right) for panel in panels]
        if any(layer.columns["x"].size for layer in arrows):
            pairs = zip(panels, arrows, strict=True)
            panels = [replace(panel, layers=[*panel.layers, layer]) for panel, layer in pairs]
    return panels


def _arrows(panel: Panel, right: bool) -> Layer:
    axes = panel.x, panel.right if right and panel.right else panel.y
    lines = [layer for layer in panel.layers if layer.shape == "line" and layer.right == right]
    found = [crossing for line in lines for crossing in _crossings(line, axes)]
    x, y, angle = np.reshape(found, (-1, 3)).T
    return draw("arrows", CUT, x=x, y=y, angle=angle, right=right)


def _crossings(line: Layer, axes: Sequence[Axis]) -> list[Array]:
    """Return x, y and the outward direction at each place where a line meets the frame."""
    logs = np.array([axis.log for axis in axes])
    points = np.column_stack([line.columns["x"], line.columns["y"]]).astype(float)
    low, high = np.transpose([axis.limits or (-np.inf, np.inf) for axis in axes])
    margin = 1e-9 * (high - low)
    outside = (points < low - margin) | (points > high + margin)
    found = []
    for step in np.flatnonzero(np.diff(outside.any(axis=1))):
        inner, outer = points[step : step + 2][:: -1 if outside[step].any() else 1]
        ends = np.array([inner, outer, outer.clip(low, high)])
        start, stop, edge = np.log(ends, out=ends, where=logs)
        beyond = np.flatnonzero(edge != stop)
        shares = (edge - start)[beyond] / (stop - start)[beyond]
        side, at = beyond[shares.argmin()], start + shares.min() * (stop - start)
        angle = ANGLES[side, int(stop[side] > edge[side])]
        found.append(np.append(np.exp(at, out=at, where=logs), angle))
    return found
