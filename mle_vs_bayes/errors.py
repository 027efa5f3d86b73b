"""The errors that bad input raises. Statistical trouble is part of a result instead."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

MOST_CHOICES_LISTED = 40

# Control codes steer a terminal, direction marks reorder the text around them, and XML forbids the
# rest. Each is the inside of a character class.
DIRECTION_MARKS = "\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"
CONTROLS = f"\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff{DIRECTION_MARKS}"


class InputError(ValueError):
    """Something in the user's data, model or options must change; the message says what."""

    def __init__(self, message: str = "") -> None:
        super().__init__("\n".join(map(_spelt_out, str(message).split("\n"))))


def _spelt_out(text: str) -> str:
    return re.sub(f"[{CONTROLS}]", lambda control: ascii(control[0])[1:-1], text)


def list_choices(name: str, choices: Iterable[str]) -> str:
    """Return the sentences that follow "no such name": the nearest choice, then all of them."""
    names = list(choices)
    by_folded_name = {choice.casefold(): choice for choice in names}
    nearest = get_close_matches(name.casefold(), by_folded_name, n=1)
    hint = f"Did you mean {by_folded_name[nearest[0]]!r}? " if nearest else ""
    listed = _spelt_out(", ".join(names[:MOST_CHOICES_LISTED]))
    rest = len(names) - MOST_CHOICES_LISTED
    return f"{hint}Choose from: {listed}{f' and {rest} more' if rest > 0 else ''}."


def cause_of(error: Exception) -> str:
    """Return the first line of a library's message, to go inside one of ours."""
    return str(error).strip().partition("\n")[0].rstrip(". ") or type(error).__name__
