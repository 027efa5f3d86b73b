import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

from mle_vs_bayes.numerics.log_density import log_sum
from mle_vs_bayes.numerics.optimise.ascent import maximise
from mle_vs_bayes.numerics.profile.targets import Coordinate, Derived
from mle_vs_bayes.numerics.tails import tail_diverges

from .densities import CUTOFF, diagnosis, logp, poisson, quadratic


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(-12, 12), min_size=2, max_size=2))
def test_rosenbrocks_valley_is_climbed_in_any_units(powers):
    units = 10.0 ** np.array(powers)
    valley = logp(
        lambda x: -optimize.rosen(x / units),
        lambda x: -optimize.rosen_der(x / units) / units,
        lambda x: -optimize.rosen_hess(x / units) / np.outer(units, units),
        [np.inf, np.inf],
    )
    peak = maximise(valley, np.array([-1.2, 1.0]) * units)
    assert peak.converged
    assert peak.x / units == pytest.approx([1, 1], rel=1e-8)


def test_a_saddle_is_not_taken_for_a_peak():
    humps = logp(
        lambda x: -((x[0] ** 2 - 4) ** 2),
        lambda x: -4 * x * (x**2 - 4),
        lambda x: np.array([[16 - 12 * x[0] ** 2]]),
        [np.inf],
    )
    assert abs(maximise(humps, np.zeros(1)).x[0]) == pytest.approx(2)


def test_a_height_without_limit_is_a_collapse():
    spike = logp(
        lambda x: -3 * x[0] + 0 / np.exp(2 * x[0]),
        lambda x: np.array([-3.0]),
        lambda x: np.zeros((1, 1)),
        [8],
    )
    peak = maximise(spike, np.zeros(1))
    assert (peak.converged, peak.collapsed) == (False, (0,))


def test_a_profile_matches_nested_root_finding():
    design, counts = np.vander(np.arange(5.0), 2, increasing=True), np.array([1, 0, 4, 3, 9.0])
    fit = poisson(design, counts)

    def profile(slope):
        intercept = np.log(counts.sum() / np.exp(slope * design[:, 1]).sum())
        return fit.value(np.array([intercept, slope]))

    top = optimize.minimize_scalar(lambda slope: -profile(slope))
    ends = [
        optimize.brentq(lambda s: 2 * (-top.fun - profile(s)) - CUTOFF, top.x, far)
        for far in (-3, 3)
    ]
    found = diagnosis(fit, Coordinate(1), np.zeros(2))
    assert found.shape == "peak"
    assert found.ends == pytest.approx(ends, rel=1e-6)


def test_a_ratio_gets_fiellers_interval():
    ratio = logp(
        lambda x: x[0] / x[1],
        lambda x: np.array([1 / x[1], -x[0] / x[1] ** 2]),
        lambda x: np.array([[0, -1 / x[1] ** 2], [-1 / x[1] ** 2, 2 * x[0] / x[1] ** 3]]),
        [np.inf, np.inf],
    )
    found = diagnosis(quadratic(np.array([2.0, 3.0]), np.eye(2)), Derived(ratio), np.ones(2))
    assert found.ends == pytest.approx(sorted(np.roots([9 - CUTOFF, -12, 4 - CUTOFF])), rel=1e-6)


def test_an_asymptote_is_a_limit_and_a_ridge_is_a_plateau():
    no_events = diagnosis(poisson(np.ones((3, 1)), np.zeros(3)), Coordinate(0), np.zeros(1))
    assert (no_events.shape, no_events.at) == ("limit", -np.inf)
    assert no_events.ends == pytest.approx((-np.inf, np.log(CUTOFF / 6)))

    twins = diagnosis(poisson(np.ones((3, 2)), np.array([1, 2, 4.0])), Coordinate(0), np.zeros(2))
    assert (twins.shape, twins.ends) == ("plateau", (-np.inf, np.inf))


def test_summing_out_a_label_gives_the_mixtures_derivatives():
    mixture = log_sum([quadratic(np.array([centre]), np.eye(1)) for centre in (-1.0, 1.0)])
    x = np.array([0.4])
    assert mixture.evaluate(x)[1] == pytest.approx(np.tanh(x) - x)
    assert mixture.neg_hvp(x, np.ones(1)) == pytest.approx(np.tanh(x) ** 2)


@pytest.mark.parametrize(("power", "diverges"), [(0.4, True), (0.5, True), (0.6, False)])
def test_a_tail_diverges_exactly_when_it_falls_no_faster_than_one_over_x(power, diverges):
    tail = logp(
        lambda x: -power * np.log1p(x[0] ** 2),
        lambda x: -2 * power * x / (1 + x**2),
        lambda x: np.array([2 * power * (x**2 - 1) / (1 + x**2) ** 2]),
        [np.inf],
    )
    assert tail_diverges(tail, np.zeros(1), 0, 1, 1.0) == diverges
