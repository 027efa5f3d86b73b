import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mle_vs_bayes.numerics.log_density import LOGIT_FAR
from mle_vs_bayes.numerics.optimise.ascent import maximise
from mle_vs_bayes.numerics.optimise.collapse import collapsed_coordinates, retreat, step_back

from .densities import normal_sample, seeded

Y = np.array([1.2, 0.3, 1.5, 0.9, 2.1])


@seeded
@given(st.integers(1, 50), st.floats(-100, 100))
def test_equal_observations_collapse_the_sd_and_not_the_mean(count, value):
    peak = maximise(normal_sample(np.full(count, value)), np.zeros(2))
    assert (peak.converged, peak.collapsed) == (False, (1,))
    assert peak.x[0] == pytest.approx(value)


@pytest.mark.parametrize("units", [1e-6, 1e-20, 1e-60])
def test_a_tiny_sd_is_not_a_collapse(units):
    peak = maximise(normal_sample(Y * units), np.zeros(2))
    assert (peak.converged, peak.collapsed) == (True, ())
    assert peak.x[1] == pytest.approx(np.log(Y.std() * units))


@pytest.mark.parametrize("log_sd", [-35.0, -150.0])
def test_an_asymptote_is_not_a_collapse(log_sd):
    bounded = normal_sample(np.ones(5), known_variance=1)
    assert collapsed_coordinates(bounded, np.array([1, log_sd]), converged=False) == ()


def test_a_straight_rise_is_a_collapse_only_once_floating_point_has_stopped_it():
    unbounded = normal_sample(np.zeros(5))
    assert collapsed_coordinates(unbounded, np.array([0, -5.0]), converged=False) == ()
    assert collapsed_coordinates(unbounded, np.array([0, -150.0]), converged=False) == (1,)


@pytest.mark.parametrize("sign", [-1, 1])
def test_a_step_back_is_towards_zero_and_stays_on_the_profile(sign):
    found = step_back(normal_sample(Y), np.array([0, sign * 5.0]), np.array([0, sign]), 2.0)
    assert found == pytest.approx([Y.mean(), sign * 3])


def test_a_retreat_ends_where_rounding_is_negligible():
    # At 1e6 the mean's last bit is 1e-10, which an SD of exp(-20) turns into an error of 0.01.
    density = normal_sample(np.full(5, 1e6))
    found = retreat(density, np.array([1e6, -150]), np.array([0, -1]))
    assert -LOGIT_FAR < found[1] < -5
    assert density.value(found) - density.value(np.nextafter(found, [0, found[1]])) < 1e-8


def test_a_retreat_carries_on_through_zero():
    # At 1e13 the mean's last bit is 0.002, so rounding matters until the SD is above 1.
    found = retreat(normal_sample(np.full(5, 1e13)), np.array([1e13, -5.0]), np.array([0, -1]))
    assert found[1] > 2
