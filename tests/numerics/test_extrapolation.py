import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import special, stats

from mle_vs_bayes.numerics.log_density import LogDensity
from mle_vs_bayes.numerics.optimise.ascent import maximise
from mle_vs_bayes.numerics.optimise.extrapolation import extrapolated

from .densities import LOG, PLAIN, normal_sample, seeded

# Underdispersed, so the negative binomial's maximum is the Poisson limit.
COUNTS = np.array([4, 5, 5, 6, 4, 5, 7, 5, 3, 6.0])


def negative_binomial(sign=1):
    """In the log mean and `sign` times log alpha, with log-gammas that cancel as alpha grows."""

    def evaluate(x):
        y, mean, alpha = COUNTS, np.exp(x[0]), np.exp(sign * x[1])
        ways = special.gammaln(y + alpha) - special.gammaln(alpha) - special.gammaln(y + 1)
        value = ways - alpha * np.log1p(mean / alpha) + y * np.log(mean / (mean + alpha))
        by_mean = alpha * (y - mean) / (mean + alpha)
        digammas = special.digamma(y + alpha) - special.digamma(alpha)
        by_alpha = alpha * (digammas - np.log1p(mean / alpha)) - by_mean
        return value.sum(), np.array([by_mean.sum(), sign * by_alpha.sum()])

    return LogDensity(evaluate, None, np.array([PLAIN, LOG]))


def without_cancellation(log_mean, log_alpha):
    mean, h = np.exp(log_mean), np.exp(-log_alpha)
    rising = sum(np.log1p(h * np.arange(y)).sum() for y in COUNTS)
    rest = COUNTS * log_mean - special.gammaln(COUNTS + 1) - (COUNTS + 1 / h) * np.log1p(h * mean)
    return rising + rest.sum()


@pytest.mark.parametrize("sign", [1, -1])
def test_a_negative_binomial_extrapolates_to_the_poisson(sign):
    noisy, x = negative_binomial(sign), np.array([np.log(5), sign * 28.0])
    limit = stats.poisson.logpmf(COUNTS, 5).sum()
    smooth, far = extrapolated(noisy, x)
    assert abs(noisy.value(x) - limit) > 1e-3
    assert smooth.value(far) == pytest.approx(limit, abs=1e-7)
    assert np.exp(maximise(smooth, far + np.array([0.5, 0])).x[0]) == pytest.approx(COUNTS.mean())


@seeded
@given(st.floats(1.3, 1.9), st.floats(8, 40))
@example(1.6, 12.5)
@example(1.6, 14.0)
def test_the_value_and_gradient_are_accurate_all_along_the_asymptote(log_mean, log_alpha):
    smooth, _ = extrapolated(negative_binomial(), np.array([np.log(5), 28.0]))
    x = np.array([log_mean, log_alpha])
    value, gradient = smooth.evaluate(x)
    changes = [
        without_cancellation(*(x + move)) - without_cancellation(*(x - move))
        for move in 1e-4 * np.eye(2)
    ]
    assert value == pytest.approx(without_cancellation(*x), abs=1e-7)
    assert gradient == pytest.approx(np.array(changes) / 2e-4, abs=1e-6)


def test_nothing_changes_where_the_values_are_accurate():
    noisy, inside = negative_binomial(), np.array([1.5, 3.0])
    smooth, _ = extrapolated(noisy, np.array([np.log(5), 28.0]))
    assert smooth.value(inside) == noisy.value(inside)
    assert extrapolated(noisy, inside) is None
    assert extrapolated(normal_sample(COUNTS, known_variance=4), np.array([5, -25.0])) is None


def test_only_the_chosen_coordinates_are_extrapolated():
    x = np.array([np.log(5), 28.0])
    assert extrapolated(negative_binomial(), x, np.array([False, True])) is not None
    assert extrapolated(negative_binomial(), x, np.array([True, False])) is None
