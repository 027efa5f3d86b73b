"""Default priors follow the data's units exactly, and are wide beside the estimates."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mle_vs_bayes.inputs.prior_scales import coefficient_scales, curve_scale, size, spread

quick = settings(derandomize=True, deadline=None, max_examples=40, database=None)
units = st.floats(1e-12, 1e12)
INTERCEPTS = [True, False]


def scales(x, y):
    X = np.column_stack([np.ones_like(x), x])
    return coefficient_scales(X, INTERCEPTS, level=size(y), change=spread(y))


@quick
@given(seed=st.integers(0, 999), x_unit=units, y_unit=units)
def test_scales_follow_the_units(seed, x_unit, y_unit):
    x, y = np.random.default_rng(seed).normal(3, 1, (2, 8))
    expected = scales(x, y) * [y_unit, y_unit / x_unit]
    np.testing.assert_allclose(scales(x * x_unit, y * y_unit), expected, rtol=1e-12)


@quick
@given(seed=st.integers(0, 999), x_offset=st.floats(-1e5, 1e5), y_offset=st.floats(-1e5, 1e5))
def test_a_least_squares_line_lies_within_one_prior_sd(seed, x_offset, y_offset):
    x, noise = np.random.default_rng(seed).normal(size=(2, 8))
    x, y = x + x_offset, 2 * x + noise + y_offset
    assert (np.abs(np.polyfit(x, y, 1)[::-1]) < scales(x, y)).all()


@pytest.mark.parametrize(("values", "expected"), [([0.1] * 3, 0.1), ([-4], 4), ([0, 0], 1)])
def test_data_without_spread_still_give_a_scale(values, expected):
    assert spread(values) == pytest.approx(expected)


def test_a_poor_start_does_not_narrow_the_prior_of_a_curve():
    shape = np.array([0.5, 0.8, 1.0])
    assert curve_scale(1e-3, shape, 200 * shape) > 2 * 200
    assert curve_scale(0.0, np.zeros(3), shape) > 0
