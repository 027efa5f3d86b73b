import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mle_vs_bayes.numerics.tails import tail_diverges

from .densities import LOG, PLAIN, logp, normal_sample, seeded


@pytest.mark.parametrize(("count", "diverges"), [(1, True), (2, False), (5, False)])
def test_flat_priors_on_a_mean_and_log_sd_need_two_observations(count, diverges):
    # The marginal is sd**(1 - count), where the profile is sd**-count and would never diverge.
    density = normal_sample(np.arange(float(count)))
    assert tail_diverges(density, np.zeros(2), 1, 1, 1.0) == diverges


def test_a_flat_prior_on_a_log_group_sd_diverges_only_towards_zero():
    density = normal_sample(np.array([1.2, -0.3, 2.5, 0.9]), known_variance=1)
    assert [tail_diverges(density, np.zeros(2), 1, sign, 1.0) for sign in (-1, 1)] == [True, False]


@seeded
@given(st.integers(-6, 6), st.sampled_from([-1, 1]))
@pytest.mark.parametrize(("power", "diverges"), [(0.8, True), (1.0, True), (1.2, False)])
def test_a_power_tail_is_judged_alike_in_any_units(power, diverges, digits, sign):
    unit = 10.0**digits
    tail = logp(
        lambda x: -power * np.log1p((x[0] / unit) ** 2) / 2,
        lambda x: -power * x / (unit**2 + x**2),
        lambda x: np.array([power * (x**2 - unit**2) / (unit**2 + x**2) ** 2]),
        [PLAIN],
    )
    assert tail_diverges(tail, np.zeros(1), 0, sign, unit) == diverges


def test_with_no_conditional_maximum_there_is_no_verdict():
    unbounded = logp(
        lambda x: -x[1] + 0 / np.exp(x[1]),
        lambda _: np.array([0, -1.0]),
        lambda _: np.zeros((2, 2)),
        [LOG, LOG],
    )
    assert not tail_diverges(unbounded, np.zeros(2), 0, 1, 1.0)
