"""Default priors follow the data's units exactly, and are wide beside the estimates."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mle_vs_bayes import modelling

quick = settings(derandomize=True, deadline=None, max_examples=25, database=None)
units = st.floats(1e-12, 1e12)


def design(formula, **columns):
    return modelling.read_design(pd.DataFrame(columns), formula)


def scales(formula="y ~ x", **columns):
    return modelling.linear_scales(design(formula, **columns))


@quick
@given(seed=st.integers(0, 999), x_unit=units, y_unit=units)
def test_scales_follow_the_units(seed, x_unit, y_unit):
    x, y = np.random.default_rng(seed).normal(3, 1, (2, 8))
    expected = scales(x=x, y=y) * [y_unit, y_unit / x_unit]
    np.testing.assert_allclose(scales(x=x * x_unit, y=y * y_unit), expected, rtol=1e-12)
    plain, scaled = (
        modelling.log_scales(design("y ~ x", x=x * unit, y=y), np.arange(8)) for unit in (1, x_unit)
    )
    np.testing.assert_allclose(scaled, plain / [1, x_unit], rtol=1e-12)


@quick
@given(
    seed=st.integers(0, 999),
    offsets=st.tuples(st.floats(-3e3, 3e3), st.floats(-1e5, 1e5)),
    terms=st.sampled_from(["x", "x + I(x**2)", "x * g", "0 + g + x", "0 + x"]),
)
def test_least_squares_lies_well_within_the_priors(seed, offsets, terms):
    x, noise = np.random.default_rng(seed).normal(size=(2, 8))
    y = 2 * x**2 + noise + offsets[1]
    matrices = design(f"y ~ {terms}", x=x + offsets[0], g=list("aaaaabbb"), y=y)
    in_prior_sds = np.linalg.lstsq(matrices.X * modelling.linear_scales(matrices), y)[0]
    assert (np.abs(in_prior_sds) <= 0.4 + 1e-6).all()


def test_the_manuals_formula_for_a_line():
    x, y = np.array([1.0, 2, 4, 9]), np.array([3.0, 1, 4, 8])
    shared = 1 + x.mean() ** 2 / np.mean(x**2)
    assert scales(x=x, y=y)[1] == pytest.approx(2.5 * y.std() / x.std() * np.sqrt(shared))


@pytest.mark.parametrize("rows", [3, 50, 20_000])
def test_exactly_collinear_columns_get_ordinary_priors(rows):
    x, y = np.random.default_rng(0).normal(size=(2, rows))
    columns = {"x": x, "inches": x / 2.54 + 1, "fixed": 7.0, "zero": 0.0, "y": y}
    matrices = design("y ~ .", **columns)
    for found in (modelling.linear_scales(matrices), modelling.logit_scales(matrices, y > 0)):
        assert ((found > 0.05) & (found < 300)).all()


def test_a_rare_category_gets_no_wider_a_prior_than_a_common_one():
    rare, common = (
        modelling.logit_scales(design("y ~ x", x=np.arange(1000) < k, y=0.0), np.zeros(1000))[1]
        for k in (5, 500)
    )
    assert 10 <= rare <= common < 13


def test_the_priors_reach_a_small_class_that_lies_far_out():
    X = np.random.default_rng(0).normal(size=(1000, 1))
    codes = (np.arange(1000) < 10).astype(int)
    X[:10] = 50 * X[:10] + 100
    mean, sd = modelling.class_scales(X, codes)
    assert mean > 2 * X[:10].mean()
    assert sd > 2 * X[:10].std()


@pytest.mark.parametrize(("values", "expected"), [([0.1] * 3, 0.1), ([-4], 4), ([0, 0], 1)])
def test_data_without_spread_still_give_a_scale(values, expected):
    assert modelling.noise_scale(values) == pytest.approx(2.5 * expected)


def test_a_poor_start_does_not_narrow_the_prior_of_a_curve():
    table = pd.DataFrame({"x": [0.5, 0.8, 1.0], "y": [100, 160, 200]})

    def curve_scales(formula, **start):
        return modelling.curve_scales(modelling.read_curve(table, formula, start))

    assert curve_scales("y ~ a * x", a=1e-3)["a"] > 2 * 200
    assert curve_scales("y ~ a * exp(b * x)", a=0, b=0)["b"] > 0
    assert max(curve_scales("y ~ a * b * x", a=10, b=30).values()) < 200
