"""A figure whose prior the reader can move. Only HTML sets it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class Bar:
    """An interval with its estimate, in percent of the axis. `classes` say what is out of sight."""

    start: float
    at: float
    end: float
    classes: str


@dataclass(frozen=True)
class PriorControl:
    """The figure under the fitted prior, and the `curve`, as JSON, from which a script redraws it.

    Attributes
    ----------
    subject, axis, scale
        What the numbers are of: in a sentence, under the axis, and after the prior's text.
    prior, likelihood, posterior
        The points of each line: bins from 0 to `last_bin`, and heights up to 100.
    ticks, null
        Places in percent of the axis, with their labels.
    texts
        The numbers that the script replaces.
    option, key
        What goes on each side of a prior's text in a shell, and the row's name in Python.
    """

    kind: ClassVar[str] = "prior_control"
    curve: str
    subject: str
    axis: str
    scale: str
    level: str
    last_bin: int
    prior: str
    likelihood: str
    posterior: str
    bars: Mapping[str, Bar]
    ticks: Sequence[tuple[float, str]]
    null: tuple[float, str] | None
    texts: Mapping[str, str]
    option: tuple[str, str]
    key: str
    caption: str
