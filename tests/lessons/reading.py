"""Reading numbers back from the text that a student sees."""

import re

import numpy as np
import pytest


def numbers(text):
    """Read each number in a text, with half the worth of its last digit."""
    text = text.replace("\xa0×\xa010", "e").translate(str.maketrans("−⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "--0123456789"))
    found = re.findall(r"-?\d+(?:\.\d+)?(?:e-?\d+)?%?", re.sub(r",(?=\d{3})", "", text))
    for word in found:
        scale = 0.01 if word.endswith("%") else 1
        mantissa, _, power = word.rstrip("%").partition("e")
        place = int(power or 0) - len(mantissa.partition(".")[2])
        yield scale * float(word.rstrip("%")), scale * 0.5 * 10.0**place


def assert_shows(text, expected):
    """The text must be the expected numbers, correctly rounded but for a near tie."""
    if isinstance(expected, str):
        assert text.startswith(expected)
        return
    for (shown, half), value in zip(numbers(text), np.atleast_1d(expected), strict=True):
        if text.startswith(("under", "<")):
            assert 0 < value < shown
        elif text.startswith(("over", ">")):
            assert shown < value < 1
        else:
            assert shown == pytest.approx(value, abs=1.1 * half), text
