"""The small pieces that sentences are built from."""

from collections.abc import Iterable, Sequence

from mle_vs_bayes.render.page.escaping import name

MOST_NAMED = 3


def count(number: int, noun: str) -> str:
    """Return "1 row" or "1,000 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def series(items: Sequence[str]) -> str:
    """Return "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def names(items: Sequence[str], most: int = MOST_NAMED) -> str:
    """Return a series of parameters' names, cut short with "and 7 others" if it is long."""
    shown = items if len(items) <= most + 1 else items[:most]
    rest = [count(len(items) - most, "other")] if len(shown) < len(items) else []
    return series([*map(name, shown), *rest])


def subjects_by_remark(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """Gather (subject, remark) pairs, so that each remark is made once. Empty ones are dropped."""
    subjects: dict[str, list[str]] = {}
    for subject, remark in pairs:
        if remark:
            subjects.setdefault(remark, []).append(subject)
    return subjects


def remarks(pairs: Iterable[tuple[str, str]]) -> list[str]:
    """Return a table's notes from (row, remark) pairs, as in "a and b: remark"."""
    return [f"{names(rows)}: {remark}" for remark, rows in subjects_by_remark(pairs).items()]


def capitalised(text: str) -> str:
    """Return text with a capital first letter and the rest as it is."""
    return text[:1].upper() + text[1:]


def sentences(*parts: str) -> str:
    """Join the sentences that are not empty."""
    return " ".join(filter(None, parts))


def paragraphs(text: str) -> list[str]:
    """Split text, such as a docstring, at its blank lines, and unwrap each part."""
    return [" ".join(part.split()) for part in text.split("\n\n") if part.strip()]
