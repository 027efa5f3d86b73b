"""What a lesson shows: controls, and for each of their positions a picture and some numbers."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Literal

from mle_vs_bayes.lessons.cuts import with_cuts_marked
from mle_vs_bayes.lessons.drawing import Panel
from mle_vs_bayes.render.page.numbers import exact
from mle_vs_bayes.render.page.theme import Mark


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


def menu(name: str, label: str, options: Mapping[str, Any] | Sequence[str]) -> Control:
    values = options if isinstance(options, Mapping) else {text: text for text in options}
    return Control(name, label, values, 0, "menu")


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
        return [math.prod(sizes[i + 1 :]) for i in range(len(sizes))]

    def at(self, **shown: str) -> Scene:
        """Return the scene in which some controls show these texts and the rest are unmoved."""
        positions = [
            list(c.options).index(shown[c.name]) if c.name in shown else c.start
            for c in self.controls
        ]
        return self.scenes[int(math.sumprod(self.strides, positions))]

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
    scenes = [scene(*position) for position in positions]
    panels = [with_cuts_marked(each) for each in zip(*(s.panels for s in scenes), strict=True)]
    marked = [Scene([each[i] for each in panels], s.values) for i, s in enumerate(scenes)]
    return Exhibit(name, controls, marked)


@dataclass(frozen=True)
class Material:
    """What a lesson's text can call on: its exhibits, and the numbers that it may quote."""

    exhibits: Sequence[Exhibit] = ()
    facts: Mapping[str, str] = field(default_factory=dict)
