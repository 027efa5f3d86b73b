"""Exhibits as Vega-Lite charts, which hold every scene and show the one selected."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import vl_convert

from mle_vs_bayes.lessons.drawing import Axis, Layer
from mle_vs_bayes.lessons.scenes import Exhibit
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.render.page import theme

type Spec = dict[str, Any]

VERSION = "6.4"
CURVE_POINTS = 100
SYMBOLS = {"o": "circle", "s": "square", "D": "diamond", "|": "M0 -2.4V2.4", ">": "triangle-up"}
SIDE = "abs(scale('y', datum.y_) - scale('y', datum.y2_))"
SQUARE = {"width": {"expr": SIDE}, "xOffset": {"expr": f"datum.side_ * {SIDE} / 2"}}
CONFIG = {
    "font": theme.SANS,
    "view": {"stroke": None},
    "aria": False,  # The page names each panel, and the caption reads out its numbers.
    "axis": {
        "grid": False,
        "labelFlush": False,
        "labelColor": theme.MUTED,
        "labelFontSize": 11,
        "tickCount": 5,
        "titleColor": theme.INK,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
    },
    # Room for most labels, so that the plot does not shift as its ticks change.
    "axisY": {"minExtent": 30},
}


def library() -> str:
    """Return Vega, Vega-Lite and vegaEmbed as one script that needs no network."""
    credit = "// Vega, Vega-Lite and Vega-Embed, by the UW Interactive Data Lab (BSD 3-Clause).\n"
    # The stub wrongly makes `snippet` a required argument.
    return credit + vl_convert.javascript_bundle(vl_version=VERSION)  # type: ignore[call-arg]


def chart(exhibit: Exhibit, index: int) -> Spec:
    """Return the chart for one panel of an exhibit. The page gives it a width and a height."""
    panel = exhibit.opening.panels[index]
    sides: dict[bool, list[Spec]] = {False: [], True: []}
    for position, layer in enumerate(panel.layers):
        versions = [scene.panels[index].layers[position] for scene in exhibit.scenes]
        y = panel.right if layer.right and panel.right else panel.y
        sides[layer.right].append(_selected(versions) | {"layer": _marks(layer, panel.x, y)})
    controls = exhibit.controls
    steps = (f"{n} * toNumber({c.name}_at)" for n, c in zip(exhibit.strides, controls, strict=True))
    inputs = [
        {"name": f"{c.name}_at", "value": c.start, "bind": {"element": f"#{exhibit.name}-{c.name}"}}
        for c in controls
    ]
    layers: Spec = {"layer": sides[False]}
    if sides[True]:
        layers = {
            "layer": [{"layer": side} for side in sides.values()],
            "resolve": {"scale": {"y": "independent"}},
        }
    return layers | {
        # Labels change with the scene, so the room for them must be found afresh.
        "autosize": {"type": "fit", "contains": "padding", "resize": True},
        "padding": {"left": 1, "right": 6, "top": 6, "bottom": 4},
        "params": [*inputs, {"name": "scene", "expr": " + ".join(steps)}],
        "config": CONFIG | {"text": {"fontSize": panel.type_size}},
    }


def _selected(versions: Sequence[Layer]) -> Spec:
    """Store each distinct version of a column once, and look up the present scene's."""
    lookups: list[Spec] = []
    row: Spec = {}
    names = list(versions[0].columns)
    for name in names:
        columns = [version.columns[name] for version in versions]
        by_content = {column.tobytes(): column for column in columns}
        order = [list(by_content).index(column.tobytes()) for column in columns]
        distinct = [_plain(column) for column in by_content.values()]
        if len(distinct) == 1:
            row[name] = distinct[0]
        else:
            row |= {f"{name}_versions": distinct, f"{name}_order": order}
            lookup = f"datum.{name}_versions[datum.{name}_order[scene]]"
            lookups.append({"calculate": lookup, "as": name})
    flatten = {"flatten": names, "as": [f"{name}_" for name in names]}
    return {"data": {"values": [row]}, "transform": [*lookups, flatten]}


def _plain(column: Array) -> list[Any]:
    """Keep the digits that a screen can show. JSON has no NaN or infinity."""
    if column.dtype.kind != "f":
        return column.tolist()
    if column.size > CURVE_POINTS:
        # The tails of a curve would otherwise fill the file with digits far below one pixel.
        floor = np.abs(column[np.isfinite(column)]).max(initial=0) / 1e5
        column = np.where(np.abs(column) < floor, 0, column)
    return [float(f"{v:.5g}") if math.isfinite(v) else None for v in column]


def _marks(layer: Layer, x: Axis, y: Axis) -> list[Spec]:
    mark, columns = layer.mark, layer.columns
    encoding = {"x": _channel("x", x), "y": _channel("y", y)}
    encoding |= {end: {"field": f"{end}_"} for end in ("x2", "y2") if end in columns}
    if layer.right:
        colour = theme.LIKELIHOOD_TEXT
        encoding["y"]["axis"] |= {"orient": "right", "titleColor": colour, "labelColor": colour}
    if "text" in columns:
        encoding["text"] = {"field": "text_"}
    if "shade" in columns:
        encoding["fillOpacity"] = {"field": "shade_", "type": "quantitative", "scale": None}

    stroke = {
        "stroke": mark.colour,
        "strokeWidth": 1.25 * mark.width,
        "strokeDash": [1.25 * mark.width * length for length in mark.dashes],
    }
    fill = {"fill": mark.colour, "fillOpacity": mark.fill}
    points = {
        "type": "point",
        "shape": SYMBOLS[mark.marker or "o"],
        "size": 30 if layer.shape == "line" or not mark.marker else 60,
        "fill": mark.colour,
        "stroke": mark.colour,
        "strokeWidth": 2.5 if mark.marker == "|" else 0,
        "opacity": 1 if mark.marker else mark.fill,
    }
    kinds: dict[str, list[Spec]] = {
        "line": [
            *([{"type": "area"} | fill] if mark.fill else []),
            {"type": "line", "order": False, "strokeJoin": "round"} | stroke,
            *([points] if mark.marker else []),
        ],
        "points": [points],
        "arrows": [points | {"angle": {"expr": "datum.angle_"}}],
        "segments": [{"type": "rule"} | stroke],
        "boxes": [{"type": "rect"} | stroke | fill],
        "squares": [{"type": "rect", "align": "center"} | SQUARE | stroke | fill],
        "labels": [{"type": "text", "fill": mark.colour}],
    }
    # Only lines may run off the panel. The rest is not clipped, so a point on an axis stays whole.
    clip = {"clip": layer.shape == "line"}
    return [{"mark": kind | clip, "encoding": encoding} for kind in kinds[layer.shape]]


def _channel(name: str, axis: Axis) -> Spec:
    guide: Spec = {"title": axis.title or None}
    scale: Spec = {"type": "log"} if axis.log else {"zero": axis.zero and not axis.limits}
    if axis.limits:
        scale |= {"domain": list(axis.limits), "nice": False}
    else:  # Its last label may be of any length, so it must not overhang.
        guide["labelFlush"] = name == "x"
    if axis.top:
        guide["orient"] = "top"
    if axis.format:
        guide["format"] = axis.format
    if axis.names:
        cases = "".join(f"datum.value == {at} ? {text!r} : " for at, text in axis.names.items())
        guide |= {"values": list(axis.names), "labelExpr": f"{cases}''"}
        guide |= {"labelOverlap": False, "tickCount": len(axis.names)}
    channel = {"field": f"{name}_", "type": "quantitative", "axis": guide, "scale": scale}
    return channel | {"stack": None}
