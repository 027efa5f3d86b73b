"""Reading the text that follows a flag."""

import ast
import math
import re
from collections.abc import Callable, Iterable
from typing import Any

from mle_vs_bayes.errors import InputError


def _split_assignment(text: str) -> tuple[str, str]:
    """Split ``NAME=VALUE`` at the last equals sign outside brackets: either side may hold more."""
    depth, cut = 0, text.find("=")
    for position, character in enumerate(text):
        depth = max(0, depth + (character in "([") - (character in ")]"))
        if character == "=" and depth == 0:
            cut = position
    return text[: max(cut, 0)].strip(), text[cut + 1 :].strip()


def assignments(texts: Iterable[str], flag: str, form: str) -> dict[str, str]:
    """Read each ``NAME=VALUE`` of a repeated flag. No name may come twice."""
    found: dict[str, str] = {}
    for text in texts:
        name, value = _split_assignment(text)
        if not name or not value:
            raise InputError(f"{flag} takes {form}, not {text!r}.")
        if name in found:
            raise InputError(f"{flag} gives {name!r} twice. Keep one of them.")
        found[name] = value
    return found


def bounds(texts: Iterable[str]) -> dict[str, tuple[float, float]]:
    """Read each ``NAME=LOW:HIGH``. An end that is left out is infinite."""
    form, found = "NAME=LOW:HIGH, as in K=0:inf", {}
    for name, text in assignments(texts, "--bounds", form).items():
        try:
            lower, upper = (end.strip() for end in text.split(":"))
            found[name] = float(lower or "-inf"), float(upper or "inf")
        except ValueError:
            raise InputError(f"--bounds takes {form}, not {f'{name}={text}'!r}.") from None
    return found


def nulls(texts: Iterable[str]) -> dict[str, float]:
    """Read each ``NAME=VALUE``."""
    given = assignments(texts, "--null", "NAME=VALUE, as in treated=0")
    return {name: converted(text, _fraction, "--null") for name, text in given.items()}


def _fraction(text: str) -> float:
    top, slash, bottom = text.partition("/")
    return float(top) / ((float(bottom) or math.nan) if slash else 1)


def prior_sets(texts: Iterable[str]) -> dict[str, dict[str, str]]:
    """Read each ``LABEL:NAME=DIST``. A bare label is a set that changes no prior."""
    form = 'LABEL:NAME=DIST, as in "sceptical:p=Beta(20, 20)", or a bare LABEL'
    grouped: dict[str, list[str]] = {}
    for text in texts:
        label, colon, prior = (part.strip() for part in text.partition(":"))
        if not label or "=" in label:
            raise InputError(f"--prior-set takes {form}, not {text!r}.")
        grouped.setdefault(label, []).extend([prior] if colon else [])
    return {label: assignments(priors, "--prior-set", form) for label, priors in grouped.items()}


def items(texts: Iterable[str]) -> list[str]:
    """Return the values of a repeated flag, each of which may be a list with commas."""
    return [item.strip() for text in texts for item in re.split(r",(?![^(\[]*[)\]])", text)]


def number_or_text(text: str) -> Any:
    """Read a value whose type the model does not state: a Python literal, or else the text."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def converted(text: str, kind: Callable[[str], Any], flag: str) -> Any:
    """Return the text as a value of this kind."""
    try:
        return kind(text)
    except ValueError:
        expected = "a whole number" if kind is int else "a number, with a point for decimals"
        raise InputError(f"{flag} takes {expected}, not {text!r}.") from None
