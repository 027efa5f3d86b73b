"""Users' names, shortened to fit a figure and still told apart."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from os.path import commonprefix
from textwrap import wrap
from unicodedata import east_asian_width

from mle_vs_bayes.render.page.escaping import plain

ROOM = 38  # A panel's width, in Latin characters.


def labels(texts: Iterable[str], room: int = ROOM) -> list[str]:
    """Return texts on one line each, cut to their ends and the places where they differ."""
    whole = list(map(plain, texts))
    places: dict[str, list[int]] = {text: [] for text in whole}
    while True:
        sharing = defaultdict(list)
        for text in places:
            sharing[_cut(text, room, places[text])].append(text)
        if len(sharing) == len(places):
            return [_cut(text, room, places[text]) for text in whole]
        for alike in (alike for alike in sharing.values() if len(alike) > 1):
            for text in alike:
                places[text].append(len(commonprefix(alike)))  # noqa: RUF071  They are no paths.


def two_lines(text: str) -> str:
    """Return a long title whole on two lines, or nothing if it needs one or more than two."""
    lines = wrap(plain(text), ROOM - 2, break_long_words=False, break_on_hyphens=False)
    fits = len(lines) == 2 and labels([text]) != [text] and labels(lines) == lines
    return "\n".join(lines) * fits


def own_words(texts: Sequence[str]) -> list[str]:
    """Return texts without the words that all of them have, unless those tell some apart."""
    shared = set.intersection(*(set(text.split()) for text in texts))
    rest = [" ".join(word for word in text.split() if word not in shared) for text in texts]
    return rest if all(rest) and len(set(rest)) == len(set(texts)) else list(texts)


def _cut(text: str, room: int, places: list[int]) -> str:
    width = sum(2 if east_asian_width(character) in "WF" else 1 for character in text)
    # A place that has been shown in vain comes up again, and then only the whole text will do.
    if width <= room or len(set(places)) < len(places):
        return text
    keep = max(1, (room * len(text) // width - len(places) - 1) // (len(places) + 2))
    starts = [0, *(place - keep // 2 for place in places), len(text) - keep]
    kept = {i for start in starts for i in range(start, start + keep)}
    shown = (c if i in kept else "…" * (i - 1 in kept) for i, c in enumerate(text))
    return "".join(shown)
