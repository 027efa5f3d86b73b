"""Fonts for figures that Matplotlib, not a browser, has to draw."""

from contextlib import suppress
from functools import cache

from matplotlib.font_manager import fontManager
from matplotlib.ft2font import FT2Font

_BUNDLED = "DejaVu Sans"


@cache
def families_for(text: str) -> list[str]:
    """Return installed families that between them can draw a bold title; empty if none can."""
    missing = {ord(character) for character in text}
    families = []
    # Matplotlib logs a complaint about a family that has no bold face, so those come last.
    fonts = sorted(fontManager.ttflist, key=lambda f: (f.name != _BUNDLED, f.weight != 700, f.name))
    for font in fonts:
        # The last-resort font has a placeholder for every character.
        if font.style != "normal" or font.name in families or "Last Resort" in font.name:
            continue
        with suppress(OSError, RuntimeError):  # The font cache may be stale.
            face = FT2Font(font.fname)
            if found := {code for code in missing if face.get_char_index(code)}:
                missing -= found
                families.append(font.name)
        if not missing:
            return families or [_BUNDLED]
    return []


def has_bold(family: str) -> bool:
    return any(font.name == family and font.weight == 700 for font in fontManager.ttflist)
