"""A picture as plain records: a panel, its axes and its layers of shapes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.render.page.theme import Mark

type Shape = Literal["line", "points", "segments", "boxes", "squares", "labels", "arrows"]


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

    A line breaks at NaN. Squares stand on the segment from y to y2, on the `side` −1 or 1 of it.
    Arrows point at an `angle`.
    """
    arrays = np.broadcast_arrays(*(np.atleast_1d(column) for column in columns.values()))
    return Layer(shape, mark, dict(zip(columns, arrays, strict=True)), right)


def vlines(mark: Mark, x: ArrayLike, y: ArrayLike, y2: ArrayLike, *, right: bool = False) -> Layer:
    return draw("segments", mark, x=x, x2=x, y=y, y2=y2, right=right)


@dataclass(frozen=True)
class Panel:
    title: str
    x: Axis
    y: Axis
    layers: Sequence[Layer]
    right: Axis | None = None
    shape: Literal["plain", "tall", "wide"] = "plain"
    type_size: float = 11
