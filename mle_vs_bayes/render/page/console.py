"""Text for a terminal."""

from rich.console import Console
from rich.text import Text

from mle_vs_bayes.render.page.escaping import plain

# Numbers copied from a terminal should paste into a program.
_ASCII = str.maketrans({"−": "-", "–": "-", "∞": "inf"})


def printable(console: Console, content: str, style: str = "") -> Text:
    """Return text that is never read as markup; characters the console lacks become escapes."""
    encoded = plain(content).translate(_ASCII).encode(console.encoding, "backslashreplace")
    return Text(encoded.decode(console.encoding), style=style)
