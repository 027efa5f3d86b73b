"""What a lesson shows: controls, and for each of their positions a picture and some numbers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.render.page.numbers import exact
from mle_vs_bayes.render.page.theme import Mark

type Shape = Literal["line", "points", "segments", "boxes", "squares", "labels"]


@dataclass(frozen=True)
class Control:
    """A slider or a menu. `options` maps the text shown to the value that it stands for."""

    name: str
    label: str
    options: Mapping[str, Any]
    start: int
    kind: Literal["slider", "menu"]


def slider[T](
    name: str, label: str, values: Sequence[T], start: T, show: Callable[[Any], str] = exact
) -> Control:
    return Control(name, label, {show(v): v for v in values}, values.index(start), "slider")


def menu(name: str, label: str, options: Mapping[str, Any]) -> Control:
    return Control(name, label, options, 0, "menu")


@dataclass(frozen=True)
class Axis:
    """An axis. Without `limits` it follows the data and reaches zero, unless `zero` is off.

    `names` replaces its ticks, and `top` sets it above the panel as a table's heading.
    """

    title: str
    limits: tuple[float, float] | None = None
    names: Mapping[float, str] = field(default_factory=dict)
    zero: bool = True
    log: bool = False
    top: bool = False
    format: str = ""


@dataclass(frozen=True)
class Layer:
    """Shapes of one kind. Those marked `right` are measured on their panel's right-hand axis."""

    shape: Shape
    mark: Mark
    columns: Mapping[str, Array]
    right: bool = False


def draw(shape: Shape, mark: Mark, *, right: bool = False, **columns: ArrayLike) -> Layer:
    """Return a layer. Its columns broadcast: x and y, and as needed x2, y2, shade and text.

    A line breaks at NaN. Squares stand on the segment from y to y2.
    """
    arrays = np.broadcast_arrays(*(np.atleast_1d(column) for column in columns.values()))
    return Layer(shape, mark, dict(zip(columns, arrays, strict=True)), right)


@dataclass(frozen=True)
class Panel:
    title: str
    x: Axis
    y: Axis
    layers: Sequence[Layer]
    right: Axis | None = None
    shape: Literal["plain", "tall", "wide"] = "plain"
    type_size: float = 11


@dataclass(frozen=True)
class Scene:
    """One position of the controls. Only `values` and the layers' columns may differ with it."""

    panels: Sequence[Panel]
    values: Mapping[str, str]


@dataclass(frozen=True)
class Exhibit:
    """A figure with controls, and its scene for each position, the last control moving fastest."""

    name: str
    controls: Sequence[Control]
    scenes: Sequence[Scene]

    @property
    def strides(self) -> list[int]:
        """How many scenes one step of each control moves on."""
        sizes = [len(control.options) for control in self.controls]
        return [int(np.prod(sizes[i + 1 :])) for i in range(len(sizes))]

    def at(self, **shown: str) -> Scene:
        """Return the scene in which some controls show these texts and the rest are unmoved."""
        positions = [
            list(c.options).index(shown[c.name]) if c.name in shown else c.start
            for c in self.controls
        ]
        return self.scenes[int(np.dot(self.strides, positions))]

    @property
    def opening(self) -> Scene:
        return self.at()

    @property
    def keys(self) -> list[list[Mark]]:
        """For each panel, the named marks that no earlier panel has explained."""
        keys: list[list[Mark]] = []
        for panel in self.opening.panels:
            marks = dict.fromkeys(layer.mark for layer in panel.layers)
            keys.append([m for m in marks if m.label and not any(m in key for key in keys)])
        return keys


def exhibit(name: str, scene: Callable[..., Scene], *controls: Control) -> Exhibit:
    """Call `scene` with every combination of the controls' values."""
    positions = product(*(control.options.values() for control in controls))
    return Exhibit(name, controls, [scene(*position) for position in positions])


@dataclass(frozen=True)
class Material:
    """What a lesson's text can call on: its exhibits, and the numbers that it may quote."""

    exhibits: Sequence[Exhibit] = ()
    facts: Mapping[str, str] = field(default_factory=dict)
