"""A page's figure as one Matplotlib figure: its panels in a grid, above its key."""

import io
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib import figure as mpl
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Text
from matplotlib.transforms import Bbox
from PIL import Image

from mle_vs_bayes.render.page.canvas import WIDTH, drawing_on, house_style, without_font_warnings
from mle_vs_bayes.render.page.document import Figure
from mle_vs_bayes.render.page.fonts import families_for, has_bold
from mle_vs_bayes.render.page.theme import Mark

_MOST_COLUMNS = 3
_DPI = 200
_MARGIN = 0.08  # Inches, like every length here.


class Sheet(mpl.Figure):
    """A figure that a notebook shows even if pyplot was never used there."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        # Many journals refuse the Type 3 fonts that Matplotlib would embed.
        with matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


@house_style()
def on_one_sheet(draw: Callable[[], Figure | None], stand_ins: Mapping[str, str]) -> Sheet | None:
    """Return what `draw` draws. A text that no installed font has gives way to its stand-in."""
    sheet = Sheet()
    FigureCanvasAgg(sheet)
    with drawing_on(sheet) as panels:
        figure = draw()
    if figure is None:
        return None
    for text in sheet.findobj(Text):
        _choose_font(text, stand_ins)
    with without_font_warnings():  # Saving will say so, if it comes to that.
        _lay_out(sheet, panels, figure)
    return sheet


@house_style()
@without_font_warnings()
def picture(figure: Figure) -> tuple[bytes, float]:
    """Return a figure that is already drawn as one PNG with its key, and its width in inches."""
    images = [_pixels(panel.drawing) for panel in figure.panels]
    columns = _columns(figure)
    rows = [images[first : first + columns] for first in range(0, len(images), columns)]
    if figure.key:
        sheet = Sheet()
        FigureCanvasAgg(sheet)
        width, height = _add_key(sheet, figure.key, max(columns, 2) * WIDTH)
        sheet.set_size_inches(width, height + 2 * _MARGIN)
        rows.append([_pixels(sheet)])
    widths = [sum(image.width for image in row) for row in rows]
    heights = [max(image.height for image in row) for row in rows]
    whole = Image.new("RGB", (max(widths), sum(heights)), "white")
    for i, row in enumerate(rows):
        for j, image in enumerate(row):
            whole.paste(image, ((whole.width - widths[i]) // 2 + j * image.width, sum(heights[:i])))
    whole.save(buffer := io.BytesIO(), "png", compress_level=1, dpi=(_DPI, _DPI))
    return buffer.getvalue(), whole.width / _DPI


def _pixels(drawing: mpl.Figure) -> Image.Image:
    for text in drawing.findobj(Text):
        _choose_font(text, {})
    # The margins suit a browser's narrower type, so long labels may need more room.
    width, height = drawing.get_size_inches()
    box = Bbox([[-2 * _MARGIN, 0], [width + 2 * _MARGIN, height]])
    drawing.savefig(buffer := io.BytesIO(), format="rgba", dpi=_DPI, bbox_inches=box)
    across = int(box.width * _DPI + 1e-8)
    return Image.frombuffer("RGBA", (across, buffer.tell() // (4 * across)), buffer.getvalue())


def _columns(figure: Figure) -> int:
    count = len(figure.panels)
    return 2 if count == 4 or figure.paired else min(count, _MOST_COLUMNS)


def _choose_font(text: Text, stand_ins: Mapping[str, str]) -> None:
    words = text.get_text()
    if words.isascii():
        return
    if families := families_for(words):
        text.set_fontfamily(families)
        if not all(map(has_bold, families)):
            text.set_fontweight("normal")
    else:
        text.set_text(stand_ins.get(words, words))


def _lay_out(sheet: Sheet, heights: Mapping[mpl.SubFigure, float], figure: Figure) -> None:
    panels, key = list(heights), figure.key
    columns = _columns(figure)
    rows = [panels[first : first + columns] for first in range(0, len(panels), columns)]
    key_width, key_height = _add_key(sheet, key, columns * WIDTH) if key else (0, 0)
    height = sum(max(map(heights.__getitem__, row)) for row in rows) + key_height + 3 * _MARGIN

    def place(cell: float) -> None:
        width = max(columns * cell, key_width) + 2 * _MARGIN
        sheet.set_size_inches(width, height)
        top = height - _MARGIN
        for row in rows:
            for i, panel in enumerate(row):
                left = (width - columns * cell) / 2 + i * cell + (cell - WIDTH) / 2
                corners = [[left, top - heights[panel]], [left + WIDTH, top]]
                panel.bbox_relative.set_points(corners / sheet.get_size_inches())
            top -= max(map(heights.__getitem__, row))

    # The margins suit a browser's narrower type, so long labels may need more room.
    place(WIDTH)
    boxes = [(p.bbox, ax.get_tightbbox(bbox_extra_artists=[])) for p in panels for ax in p.axes]
    over = max(max(own.x0 - used.x0, used.x1 - own.x1) for own, used in boxes if used)
    place(WIDTH + 2 * max(over / sheet.dpi, 0) + _MARGIN)


def _add_key(sheet: Sheet, key: Sequence[Mark], room: float) -> tuple[float, float]:
    """Add the key in as few rows as there is room for, and return its width and height."""
    handles = [_handle(mark) for mark in key]
    for rows in range(1, len(key) + 1):
        columns = math.ceil(len(key) / rows)
        legend = sheet.legend(handles=handles, loc="lower center", ncols=columns, frameon=False)
        for text in legend.get_texts():
            _choose_font(text, {})
        width, height = (side / sheet.dpi for side in legend.get_window_extent().size)
        if width <= room or columns == 1:
            break
        legend.remove()
    return width, height


def _handle(mark: Mark) -> Artist:
    if mark.fill:
        return Patch(label=mark.label, **mark.area())
    return Line2D([], [], label=mark.label, **mark.point(**mark.stroke()))
