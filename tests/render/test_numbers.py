from math import inf, nan

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mle_vs_bayes.render.page.numbers import (
    Precision,
    exact,
    fixed,
    percent,
    probability,
    significant,
)


def parsed(text):
    return float(text.replace("−", "-").replace("∞", "inf"))


@pytest.mark.parametrize(
    ("lower", "upper", "text"),
    [
        (0.29998, 0.85436, "0.300 to 0.854"),
        (-1.38844, 4.18844, "−1.39 to 4.19"),
        (28701.84, 73298.16, "28702 to 73298"),
        (1234.5208, 1234.5992, "1234.5208 to 1234.5992"),
        (2.216e-7, 3.784e-7, "2.22e−7 to 3.78e−7"),
        (1.8e14, 2.2e14, "1.800e14 to 2.200e14"),
        (0.003, 5000, "0.0030 to 5000"),
        (0.7353, inf, "0.7353 to ∞"),
        (nan, 2.5, "? to 2.5"),
        (nan, nan, "–"),
    ],
)
def test_intervals(lower, upper, text):
    assert Precision.of((lower, upper)).interval(lower, upper) == text


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.floats(-1e6, 1e6), st.floats(1e-4, 1e3), st.integers(-100, 100))
def test_an_interval_keeps_its_width_and_place_at_any_scale(centre, half, power):
    lower, upper = (centre - half) * 10.0**power, (centre + half) * 10.0**power
    shown = Precision.of((lower, upper)).interval(lower, upper).split(" to ")
    assert list(map(parsed, shown)) == pytest.approx(
        [lower, upper], abs=0.0051 * (upper - lower), rel=0
    )


def test_the_narrower_interval_sets_the_digits():
    assert Precision.of((-100, 100), (0.501, 0.503)).number(0.50213) == "0.50213"


def test_rounding_error_is_not_shown_as_a_number():
    assert Precision.of((-1, 1)).number(-3e-17) == "0.00"
    assert Precision.of((2, 2 + 4e-16)).number(2 + 4e-16) == "2"


def test_a_spread_is_never_rounded_to_zero():
    assert Precision.of((-100, 100)).spread(0.04) == "0.040"


def test_other_kinds_of_number():
    assert [significant(x) for x in (0.25082, 16062.378, -3e-9, 0)] == [
        "0.251",
        "16062",
        "−3.00e−9",
        "0",
    ]
    assert [exact(x) for x in (0.1 + 0.2, 100, 1e-7)] == ["0.3", "100", "1e−7"]
    assert [fixed(x, signed=True) for x in (0.126, -0.001, -2, nan)] == [
        "+0.13",
        "0.00",
        "−2.00",
        "–",
    ]
    assert [percent(x) for x in (0.95, 0.975, 0.07)] == ["95%", "97.5%", "7%"]
    assert [probability(x) for x in (0.99999, 1, 0.05, 2e-6)] == [
        "> 0.999",
        "1.000",
        "0.050",
        "2.0e−6",
    ]
