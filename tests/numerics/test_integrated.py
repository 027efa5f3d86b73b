from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from scipy import special

from mle_vs_bayes.numerics.montecarlo.integrated import Scale, Sections

from .densities import PLAIN, SEEDS, logp, normal_sample, quadratic, random_normal, seeded

Y = np.array([1.2, -0.3, 2.5, 0.9, 3.1, 1.7])
REAL_LINE = Scale(-np.inf, np.inf)


def sections(density, scale, draws, count=128):
    return Sections(density, 0, scale, draws, count, 0)


def assert_close(estimate, exact):
    assert 0 < estimate.mcse < 0.02
    assert estimate.value == pytest.approx(exact, abs=4 * estimate.mcse)


@pytest.mark.parametrize("ends", [(-np.inf, np.inf), (2, np.inf), (-np.inf, 3), (2, 3)])
def test_a_scale_maps_its_range_onto_the_line_in_order(ends):
    scale, t = Scale(*ends), np.array([-np.inf, -5, 0, 2, np.inf])
    values = scale.backward(t)
    assert (values[0], values[-1]) == ends
    assert scale.forward(values) == pytest.approx(t)


@settings(seeded, max_examples=4)
@given(SEEDS)
def test_a_normals_marginal_is_as_accurate_far_out_as_at_its_peak(seed):
    mean, covariance = random_normal(seed)
    sd, precision = np.sqrt(covariance[0, 0]), np.linalg.inv(covariance)
    draws = (
        mean + np.random.default_rng(seed).normal(size=(400, 3)) @ np.linalg.cholesky(covariance).T
    )
    integrals, null = sections(quadratic(mean, precision), REAL_LINE, draws), mean[0] + 12 * sd
    curve, z = integrals.trace(null, sd), np.linspace(-5, 12, 35)
    assert curve(mean[0] + z * sd) - curve(mean[0]) == pytest.approx(-(z**2) / 2, abs=0.01)
    at_peak = np.log(2 * np.pi) - np.linalg.slogdet(precision[1:, 1:])[1] / 2
    assert_close(integrals.integral_at(null, 1024), at_peak - 12**2 / 2)


@pytest.mark.parametrize("count", [128, 2048])
def test_integrating_out_a_log_sd_leaves_students_t(count):
    def exact(mean):
        squares = Y.size * (Y.var() + (mean - Y.mean()) ** 2)
        return special.gammaln(Y.size / 2) - np.log(2) - Y.size / 2 * np.log(squares / 2)

    rng = np.random.default_rng(0)
    sds = np.sqrt(Y.size * Y.var() / rng.chisquare(Y.size - 1, 400))
    draws = np.column_stack([rng.normal(Y.mean(), sds / Y.size**0.5), np.log(sds)])
    integrals = sections(normal_sample(Y), REAL_LINE, draws, count)
    curve, means = integrals.trace(-4.0, 0.5), np.linspace(-8, 10, 37)
    # The sections share their points, so at the nodes the Monte Carlo error cancels in a ratio.
    assert np.ptp(curve.logs - exact(curve.nodes)) < 1e-4
    # Between them, the spline is refined only until its error is about the Monte Carlo error.
    assert curve(means) == pytest.approx(exact(means), abs=0.005 + 4 * curve.mcse)
    assert_close(integrals.integral_at(-4.0, 1024), exact(-4.0))


@pytest.mark.parametrize("events", [3, 0])
def test_a_proportion_alone_is_traced_to_its_bound_and_integrates_to_a_beta_function(events):
    binomial = logp(
        lambda p: special.xlogy(events, p[0]) + (10 - events) * np.log1p(-p[0]),
        lambda p: events / p - (10 - events) / (1 - p),
        lambda p: np.diag(-events / p**2 - (10 - events) / (1 - p) ** 2),
        [PLAIN],
    )
    draws = np.random.default_rng(0).beta(events + 1, 11 - events, (400, 1))
    integrals = sections(binomial, Scale(0, 1), draws)
    curve = integrals.trace(-np.inf, 0.7)
    area = np.trapezoid(np.exp(curve(curve.grid())), curve.grid())
    assert area == pytest.approx(special.beta(events + 1, 11 - events), rel=2e-3)
    at_zero = np.exp(integrals.integral_at(-np.inf, 128).value)
    assert at_zero == pytest.approx(float(events == 0), abs=1e-5)


def test_a_density_that_ends_before_it_has_fallen_is_not_traced():
    normal = quadratic(np.zeros(1), np.eye(1))
    cut = replace(normal, evaluate=lambda x: normal.evaluate(x) if x[0] < 1 else (-np.inf, 0 * x))
    draws = np.random.default_rng(0).normal(size=(400, 1))
    assert sections(normal, REAL_LINE, draws).trace(0.0, 1.0) is not None
    assert sections(cut, REAL_LINE, draws).trace(0.0, 1.0) is None
