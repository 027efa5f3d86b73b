"""Text that stays text in each format that we write.

Sentences are plain strings. The only markup in them is `name`, which sets a user's name apart
between Unicode's invisible isolates; each format turns those into its own emphasis.
"""

import re
from collections.abc import Mapping

from markupsafe import Markup, escape

from mle_vs_bayes.errors import CONTROLS

_NAME = re.compile("\u2068([^\u2068\u2069]+)\u2069")
_ISOLATES = re.compile("[\u2068\u2069]")
_CONTROLS = re.compile(f"(?:(?!{_ISOLATES.pattern})[{CONTROLS}])+")
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|:(?=\w+:)")
_NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")
_LATEX = str.maketrans(
    {character: rf"\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # Or a preceding \\ would take them.
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "−": "$-$",
        "–": "--",
        "±": r"$\pm$",
        "∞": r"$\infty$",
        "₁": "$_1$",
        "₀": "$_0$",
    }
)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def _one_line(text: str) -> str:
    return _CONTROLS.sub(" ", text).strip()


def inert(text: str) -> str:
    """Return text as it is, but for a space in place of control codes and direction marks."""
    return _CONTROLS.sub(" ", _ISOLATES.sub("", text))


def name(text: str) -> str:
    """Mark a name inside a sentence, to be set in italics where the format has them."""
    return f"\u2068{plain(text)}\u2069"


def renamed(text: str, words: Mapping[str, str]) -> str:
    """Put other words in place of some of a sentence's names."""
    return _NAME.sub(lambda found: name(words.get(found[1], found[1])), text)


def plain(text: str) -> str:
    """Return one line of text with no markup and no control codes."""
    return inert(text).strip()


def html(text: str) -> Markup:
    """Escape text for the content of an HTML element."""
    return Markup(inert(_NAME.sub(r"<var>\1</var>", str(escape(_one_line(text))))))


def runs(text: str) -> list[tuple[str, bool]]:
    """Split one line of text into pieces, and say of each whether it is a name."""
    pieces = _NAME.split(_NOT_XML.sub(" ", _one_line(text)))
    return [(inert(piece), i % 2 == 1) for i, piece in enumerate(pieces) if piece]


def markdown(text: str) -> str:
    """Escape text for a paragraph, heading or table cell of GitHub's Markdown."""
    escaped = _LIST_NUMBER.sub(r"\1\\\2", _MARKDOWN.sub(r"\\\g<0>", _one_line(text)))
    return _ISOLATES.sub("", _NAME.sub(r"*\1*", escaped))


def markdown_code(text: str) -> str:
    """Return a Markdown code block, which is indented so that nothing inside can end it."""
    return "\n".join(f"    {inert(line)}" for line in text.splitlines())


def latex(text: str) -> str:
    """Escape text for LaTeX."""
    return plain(text).translate(_LATEX)


def spreadsheet(cell: object) -> object:
    """Make text inert, with an apostrophe before what a spreadsheet would run as a formula."""
    if not isinstance(cell, str) or _NUMBER.fullmatch(cell):
        return cell
    cell = re.sub("[^\r\n]+", lambda line: inert(line[0]), cell)  # CSV quotes a line break.
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
