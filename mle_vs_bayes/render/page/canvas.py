"""Small Matplotlib panels in the house style, and their SVG.

Margins are fixed and ticks are chosen here, because a layout engine would cost more than the
drawing. Nothing goes through pyplot, and the style is in force only inside `house_style`.
"""

import io
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from xml.etree import ElementTree

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.document import Panel
from mle_vs_bayes.render.page.labels import ROOM, labels, own_words, two_lines
from mle_vs_bayes.render.page.numbers import exact

type Window = tuple[float, float]

# In inches. At this size a panel fills a phone's width with text of 12 pixels.
WIDTH, HEIGHT = 3.5, 2.55

_STYLE = {
    "font.size": 9,
    "text.color": theme.INK,
    "text.parse_math": False,  # A dollar sign in a column's name is a dollar sign.
    "axes.edgecolor": theme.MUTED,
    "axes.labelcolor": theme.INK,
    "axes.linewidth": 0.7,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titley": 1,
    "xtick.color": theme.MUTED,
    "ytick.color": theme.MUTED,
    "xtick.labelsize": 8.5,
    "ytick.labelsize": 8.5,
    "xtick.major.size": 3,
    "ytick.major.size": 3,
    "ytick.major.pad": 2,
    "lines.solid_capstyle": "butt",
    "path.simplify_threshold": 0.08,
    "svg.fonttype": "none",  # Real text: the browser then finds a font for any script.
    "svg.hashsalt": "mle-vs-bayes",
}
_SVG, _XLINK = "{http://www.w3.org/2000/svg}", "{http://www.w3.org/1999/xlink}"
_SURPLUS_DIGITS = re.compile(r"(\.\d\d)\d+")
_SHEET: ContextVar[tuple[Figure, dict[SubFigure, float]] | None] = ContextVar("sheet", default=None)


@contextmanager
def house_style() -> Iterator[None]:
    """Draw in the house style, whatever the user's own settings; also works as a decorator."""
    with matplotlib.style.context(["default", _STYLE]):
        yield


@contextmanager
def without_font_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font", UserWarning)
        warnings.filterwarnings("ignore", "Matplotlib currently does not support", UserWarning)
        yield


@contextmanager
def drawing_on(sheet: Figure) -> Iterator[dict[SubFigure, float]]:
    """Make each new panel a part of one figure, with no SVG. Yields them, with their heights."""
    panels: dict[SubFigure, float] = {}
    token = _SHEET.set((sheet, panels))
    try:
        yield panels
    finally:
        _SHEET.reset(token)


def new_axes(
    title: str = "",
    xlabel: str = "",
    *,
    y_axis: bool = True,
    height: float = HEIGHT,
    left: float = 0.5,
    right: float = 0.15,
    bottom: float = 0.45,
    top: float = 0.3,
) -> Axes:
    """Return the axes of a new panel, with these margins in inches. Its texts may be a user's."""
    top += 0.15 * bool(wrapped := two_lines(title))
    box = (left / WIDTH, bottom / height, 1 - (left + right) / WIDTH, 1 - (bottom + top) / height)
    ax = _new_panel(height).add_axes(box, title=wrapped or label(title), xlabel=label(xlabel))
    ax.yaxis.set_visible(y_axis)
    ax.spines["left"].set_visible(y_axis)
    return ax


def _new_panel(height: float) -> Figure | SubFigure:
    if (current := _SHEET.get()) is None:
        return Figure(figsize=(WIDTH, height))
    sheet, panels = current
    panel = sheet.add_subfigure(sheet.add_gridspec()[0])
    panels[panel] = height
    return panel


def label(text: str, room: int = ROOM) -> str:
    """Return a user's text on one line, shortened in the middle. For several, use `labels`."""
    return labels([text], room)[0]


def span(values: ArrayLike) -> Window:
    """Return the least and the greatest of the finite values, or 0 twice if there are none."""
    finite = np.extract(np.isfinite(values), values)
    return (finite.min(), finite.max()) if finite.size else (0, 0)


def padded(values: ArrayLike, share: float = 0.04) -> Window:
    """Widen the values' span by a share of its width, or about its one value if it has no width."""
    lower, upper = span(values)
    size = max(abs(lower), abs(upper))
    pad = share * (upper - lower) if upper - lower > 1e-12 * size else 0.1 * size or 1.0
    return lower - pad, upper + pad


def ticks(lower: float, upper: float, most: int = 5, *, whole: bool = False) -> dict[float, str]:
    """Return round values in a range, with labels that tell them apart."""
    # The locator takes a range much smaller than 1 for no range at all.
    unit = 1 if whole else 10.0 ** math.floor(math.log10(upper - lower))
    locator = MaxNLocator(most, steps=[1, 2, 5, 10], integer=whole)
    values = unit * np.asarray(locator.tick_values(lower / unit, upper / unit))
    step = values[1] - values[0]
    values = values[(values >= lower - 1e-9 * step) & (values <= upper + 1e-9 * step)]
    values[abs(values) < 1e-6 * step] = 0
    return {value: _shortest(value, step) for value in values.tolist()}


def _shortest(value: float, step: float) -> str:
    digits = (
        math.floor(math.log10(max(abs(value), step)) + 1e-9)
        - math.floor(math.log10(step) + 1e-9)
        + 1
    )
    if abs(value) >= 1e6 and digits <= 3:
        return f"{value:.{digits}g}".replace("e+0", "e").replace("e+", "e").replace("-", "−")
    return exact(value, digits)


def set_x(ax: Axes, lower: float, upper: float, *, whole: bool = False) -> None:
    """Set the x range, with as many ticks as their labels leave room for."""
    for most in (6, 4, 3, 2):
        marks = ticks(lower, upper, most, whole=whole)
        if len(marks) * (2 + max(map(len, marks.values()), default=0)) <= 38:
            break
    ax.set_xticks(list(marks), list(marks.values()))
    ax.set_xlim(lower, upper)


def name_categories(ax: Axes, names: Sequence[str], shift: float = 0) -> None:
    """Label the positions 0, 1 and so on along x, or as many as there is room for."""
    named = range(0, len(names), math.ceil(len(names) / 8))
    texts, room = [names[i] for i in named], ROOM // len(named)
    texts = own_words(texts) if max(map(len, texts)) > room else texts
    short = labels(texts, room)
    if len(texts) > 3 and max(map(len, texts)) > room:  # On two lines, each has twice the room.
        short = ["\n" * (i % 2) + text for i, text in enumerate(labels(texts, 2 * room - 2))]
        box, line = ax.get_position(), 0.14 / HEIGHT
        ax.set_position((box.x0, box.y0 + line, box.width, box.height - line))
    ax.set_xticks([i + shift for i in named], short)


def set_y(
    ax: Axes, lower: float, upper: float, title: str, marks: dict[float, str] | None = None
) -> None:
    """Set the y range and title of a panel's only axes, and widen the margin to fit the ticks."""
    marks = marks or ticks(lower, upper)
    ax.set_yticks(list(marks), list(marks.values()))
    ax.set_ylim(lower, upper)
    ax.set_ylabel(label(title, 28))
    box = ax.get_position()
    left = (0.33 + 0.075 * max(2, *map(len, marks.values()))) / WIDTH
    ax.set_position((left, box.y0, box.x1 - left, box.height))


def to_panel(ax: Axes, stem: str, alt: str) -> Panel:
    """Render the figure that holds `ax` as SVG fit both for a file and for inlining in HTML."""
    if _SHEET.get():
        return Panel(stem, alt, "")
    buffer = io.BytesIO()
    figure = ax.get_figure(root=True)
    assert figure is not None
    with without_font_warnings():  # Matplotlib only measures the text; the browser draws it.
        figure.savefig(buffer, format="svg")
    return Panel(stem, alt, _compact(buffer.getvalue(), stem), figure)


def _compact(svg: bytes, stem: str) -> str:
    """Drop dates and surplus digits, and make the ids unique to this panel."""
    root = ElementTree.fromstring(svg)
    for element in list(root.iter()):
        element[:] = [e for e in element if e.tag not in (f"{_SVG}metadata", f"{_SVG}style")]
    ids = {e.attrib["id"] for e in root.iter() if e.tag != f"{_SVG}g" and "id" in e.attrib}
    renamed: dict[str, str] = {}

    def rename(old: str) -> str:
        return renamed.setdefault(old, f"{stem}-{len(renamed)}")

    for element in root.iter():
        element.tag, element.tail = element.tag.removeprefix(_SVG), None
        if element.tag != "text":
            element.text = None
        attributes = element.attrib
        if (old := attributes.pop("id", None)) in ids:
            attributes["id"] = rename(old)
        if target := attributes.pop(f"{_XLINK}href", None):
            attributes["href"] = f"#{rename(target[1:])}"
        if target := attributes.get("clip-path"):
            attributes["clip-path"] = f"url(#{rename(target[5:-1])})"
        for key in attributes.keys() & {"d", "x", "y", "width", "height", "transform"}:
            attributes[key] = " ".join(_SURPLUS_DIGITS.sub(r"\1", attributes[key]).split())
        if element.tag == "text":
            attributes["style"] = re.sub(r"font-family:[^;]*;? ?", "", attributes["style"])
    for group in root.iter("g"):
        # The points of a scatter share one style, which need be written only once.
        if (
            len(group) > 1
            and len({(e.tag, e.get("style")) for e in group}) == 1
            and group[0].tag == "use"
        ):
            group.set("style", group[0].get("style", ""))
            for use in group:
                use.attrib.pop("style", None)
    root.attrib |= {
        "xmlns": _SVG.strip("{}"),
        "font-family": theme.SANS,
        "stroke-linejoin": "round",
    }
    return ElementTree.tostring(root, encoding="unicode") + "\n"
