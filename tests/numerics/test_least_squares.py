import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mle_vs_bayes.numerics.least_squares import factorise


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.lists(st.integers(-14, 14), min_size=3, max_size=3))
def test_the_solution_scales_with_each_column(seed, powers):
    rng = np.random.default_rng(seed)
    matrix, response, units = (
        rng.normal(size=(12, 3)),
        rng.normal(size=12),
        10.0 ** np.array(powers),
    )
    expected, (squares,), *_ = np.linalg.lstsq(matrix, response)
    design = factorise(matrix * units)
    coefficients, found = design.solve(response)
    assert coefficients * units == pytest.approx(expected, rel=1e-9)
    assert found == pytest.approx(squares)
    covariance_factor = design.covariance_factor * units[:, None]
    assert covariance_factor @ covariance_factor.T == pytest.approx(
        np.linalg.inv(matrix.T @ matrix)
    )


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-17, reason="no extended precision here")
def test_huge_residuals_do_not_cost_the_digits_of_a_polynomial():
    matrix = np.vander(np.arange(21.0), 6, increasing=True)
    # A sixth difference is orthogonal to every polynomial of degree five.
    residual = 1e6 * np.convolve(np.arange(15) % 4, [1, -6, 15, -20, 15, -6, 1])
    coefficients, _ = factorise(matrix).solve(matrix.sum(axis=1) + residual)
    assert coefficients == pytest.approx(np.ones(6), rel=1e-7)


def test_only_the_combinations_that_the_data_fix_are_estimable():
    celsius = np.array([3.1, 7.7, 12.0, 20.3, 25.9])
    design = factorise(np.column_stack([np.ones(5), celsius, 1.8 * celsius + 32, celsius**2]))
    assert design.rank == 3
    weights = np.vstack([np.eye(4), [0, 1, 1.8, 0]])
    assert design.estimable(weights).tolist() == [False, False, False, True, True]
