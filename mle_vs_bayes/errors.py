"""The errors that bad input raises. Statistical trouble is part of a result instead."""

from collections.abc import Iterable
from difflib import get_close_matches

MOST_CHOICES_LISTED = 40


class InputError(ValueError):
    """Something in the user's data, model or options must change; the message says what."""


def list_choices(name: str, choices: Iterable[str]) -> str:
    """Return the sentences that follow "no such name": the nearest choice, then all of them."""
    names = list(choices)
    by_folded_name = {choice.casefold(): choice for choice in names}
    nearest = get_close_matches(name.casefold(), by_folded_name, n=1)
    hint = f"Did you mean {by_folded_name[nearest[0]]!r}? " if nearest else ""
    listed = ", ".join(names[:MOST_CHOICES_LISTED])
    rest = len(names) - MOST_CHOICES_LISTED
    return f"{hint}Choose from: {listed}{f' and {rest} more' if rest > 0 else ''}."
