"""A lesson's Markdown as HTML, with its formulas typeset and its numbers and exhibits filled in."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from latex2mathml import exceptions
from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup
from mdit_py_plugins.container import container_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin

from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.lessons.scenes import Material
from mle_vs_bayes.render.page.templating import environment

FACT = re.compile(r"\{\{\s*(\w+)\s*\}\}")
LIVE_VALUE = re.compile(r"\{\{\s*(\w+\.\w+)\s*\}\}")
BLOCKS = ("exhibit", "point", "aside", "right", "wrong", "solution")
# The converter's own errors share no base, and it lets Python's through: when a command runs out
# of arguments, an argument is malformed or a macro expands for ever.
_LATEX_ERRORS: tuple[type[Exception], ...] = (
    *(kind for kind in vars(exceptions).values() if isinstance(kind, type)),
    StopIteration,
    LookupError,
    TypeError,
    ValueError,
    RecursionError,
)
# The converter leaves these to the browser, which does not space them as TeX does.
SPACING = {
    "<mi>log</mi>": '<mo lspace="0.17em" rspace="0.17em">log</mo>',
    "<mo>&#x0002F;</mo>": '<mo lspace="0" rspace="0">/</mo>',
    '<mo stretchy="false">&#x0007C;</mo>': '<mo stretchy="false" lspace="0" rspace="0">|</mo>',
    "<mo>&#x0221E;</mo>": '<mi mathvariant="normal">∞</mi>',
}


@dataclass(frozen=True)
class Prose:
    title: Markup
    question: Markup
    body: Markup


def typeset_file(
    texts: Mapping[str, str], stem: str, material: Material, *, solutions: bool = True
) -> Prose:
    """Convert one of the texts, and name its file if it is at fault."""
    try:
        return typeset(texts[f"{stem}.md"], material, solutions=solutions)
    except InputError as error:
        raise InputError(f"{stem}.md: {error}") from None


def typeset(text: str, material: Material, *, solutions: bool = True) -> Prose:
    """Convert a text that opens with a ``# Title`` and then a question."""
    text = FACT.sub(lambda match: _find("number", match[1], material.facts), text)
    markdown = _markdown()
    tokens = markdown.parse(text)
    if [token.tag for token in tokens[:6]] != ["h1", "", "h1", "p", "", "p"]:
        raise InputError("Begin with a line such as '# Title', and then a paragraph.")

    title, question = (Markup(markdown.renderInline(tokens[i].content)) for i in (1, 4))
    if LIVE_VALUE.search(title + question):
        raise InputError("The title and the first paragraph cannot quote an exhibit's values.")
    exhibits = {exhibit.name: exhibit for exhibit in material.exhibits}
    shown: list[str] = []
    state = {"exhibits": exhibits, "shown": shown, "open": [], "lines": text.split("\n")}
    kept = tokens[6:] if solutions else list(_without_solutions(tokens[6:]))
    body = markdown.renderer.render(kept, markdown.options, state)

    opening: dict[str, str] = {}
    for exhibit in (exhibits[name] for name in shown):
        values = {c.name: list(c.options)[c.start] for c in exhibit.controls}
        values |= exhibit.opening.values
        opening |= {f"{exhibit.name}.{name}": value for name, value in values.items()}
    body = LIVE_VALUE.sub(lambda m: _macro("live")(m[1], _find("value", m[1], opening)), body)
    # Punctuation joins the formula before it, so that it never starts a line.
    body = re.sub(r"</math></span>([,.:;?!])", r"</math>\1</span>", body)
    return Prose(title, question, Markup(body))


def _without_solutions(tokens: Sequence[Token]) -> Iterator[Token]:
    """Empty each solution, so that none can be read in the source of a student's page."""
    level = None
    for token in tokens:
        if level is None or token.level == level:
            yield token
            opens = token.nesting > 0 and token.info.split()[:1] == ["solution"]
            level = token.level if opens else None


@cache
def _markdown() -> MarkdownIt:
    markdown = MarkdownIt("commonmark", {"html": False, "typographer": True})
    markdown.enable(["table", "smartquotes"])
    # Prices stay text: "$5 or $6" is not a formula.
    markdown.use(dollarmath_plugin, allow_space=False, allow_digits=False, renderer=_formula)
    return markdown.use(container_plugin, "block", validate=lambda *_: True, render=_block)


def _block(_: Any, tokens: Sequence[Token], index: int, __: Any, state: dict[str, Any]) -> str:
    """Render the opening or the closing line of a ``::: kind argument`` block."""
    token = tokens[index]
    if token.nesting < 0:
        return state["open"].pop()
    kind, _, words = token.info.strip().partition(" ")
    _find("block", kind, dict.fromkeys(BLOCKS))
    if not words and kind not in ("point", "solution"):
        raise InputError(f"'::: {kind}' needs its own words after it, on the same line.")
    if not _is_closed(token, state["lines"]):
        raise InputError(f"'::: {token.info.strip()}' is not closed. End it with a line ':::'.")
    argument: Any = Markup(_markdown().renderInline(words))
    if kind == "exhibit":
        argument = _find("exhibit", words.strip(), state["exhibits"])
        if argument.name in state["shown"]:
            raise InputError(f"The exhibit {argument.name!r} is shown twice. Keep one.")
        state["shown"].append(argument.name)
    hole = "\0"  # The parser removes this character from every text.
    before, _, after = str(_macro(kind)(argument, hole)).partition(hole)
    state["open"].append(after)
    return before


def _is_closed(block: Token, lines: Sequence[str]) -> bool:
    """Without its last line, a block would silently swallow the rest of the lesson."""
    first, last = block.map or (0, 0)
    fences = [line.strip() for line in lines[first + 1 : last + 1] if block.markup in line]
    return len(fences) == 1 and fences[0].endswith(block.markup)


def _formula(latex: str, options: Mapping[str, Any]) -> str:
    if LIVE_VALUE.search(latex):
        raise InputError(f"An exhibit's value cannot go inside a formula: ${latex}$.")
    fault = InputError(f"This formula cannot be typeset: ${latex.strip()}$.")
    try:
        mathml = convert(latex, display="block" if options["display_mode"] else "inline")
    except _LATEX_ERRORS as error:
        raise fault from error
    if "\\" in mathml:  # It passes unknown commands through.
        raise fault
    for loose, spaced in SPACING.items():
        mathml = mathml.replace(loose, spaced)
    return mathml


def _find[T](kind: str, name: str, choices: Mapping[str, T]) -> T:
    if name not in choices:
        hint = list_choices(name, choices) if choices else "This page has none."
        raise InputError(f"There is no {kind} named {name!r}. {hint}")
    return choices[name]


def _macro(name: str) -> Callable[..., str]:
    return getattr(environment(__package__).get_template("pieces.html").module, name)
