from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from scipy import optimize

from mle_vs_bayes.numerics.optimise.quadratic import quadratic_approximation
from mle_vs_bayes.numerics.profile import tracing
from mle_vs_bayes.numerics.profile.diagnosis import diagnose
from mle_vs_bayes.numerics.profile.targets import Coordinate, Derived

from .densities import (
    CUTOFF,
    PLAIN,
    SEEDS,
    diagnosis,
    linear,
    logp,
    normal_sample,
    poisson,
    profile_of,
    quadratic,
    random_normal,
    seeded,
)

Y = np.array([1.2, -0.3, 2.5, 0.9, 3.1])


def scalar(value, slope, second):
    return logp(
        lambda x: value(x[0]),
        lambda x: np.array([slope(x[0])], dtype=float),
        lambda x: np.array([[second(x[0])]], dtype=float),
        [PLAIN],
    )


@seeded
@given(SEEDS)
def test_a_normal_log_density_gives_walds_interval_for_any_contrast(seed):
    mean, covariance = random_normal(seed)
    weights = np.random.default_rng(seed).normal(size=3) / np.sqrt(np.diag(covariance))
    found = diagnosis(quadratic(mean, np.linalg.inv(covariance)), Derived(linear(weights)), mean)
    se = np.sqrt(weights @ covariance @ weights)
    assert (found.shape, found.se) == ("peak", pytest.approx(se))
    assert (np.array(found.ends) - weights @ mean) / se == pytest.approx(
        [-(CUTOFF**0.5), CUTOFF**0.5]
    )


@pytest.mark.parametrize("sign", [-1, 1])
def test_every_traced_point_is_on_a_normal_means_profile(sign):
    profile = profile_of(normal_sample(Y), Coordinate(0), np.zeros(2))
    side = profile.trace(sign, root_deviance=3.5, step_size=0.5)
    at, deviances, roots = np.array([(p.at, p.deviance, p.root_deviance) for p in side.points]).T
    assert side.ending == "reached"
    assert deviances == pytest.approx(Y.size * np.log1p((at - Y.mean()) ** 2 / Y.var()), abs=1e-5)
    assert np.all(sign * np.diff(at) > 0)
    assert np.diff(roots) == pytest.approx(0.5, abs=0.2)
    assert roots[-2] < 3.5 <= roots[-1]

    one_sd_out = profile.point_at(side, Y.mean() + sign * Y.std())
    assert one_sd_out.deviance == pytest.approx(Y.size * np.log(2))
    assert profile.point_at(side, Y.mean() - sign) is None
    assert profile.crossing(side, 100.0) is None


@seeded
@given(SEEDS)
def test_a_log_sds_interval_matches_root_finding(seed):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=rng.integers(2, 30)) * 10 ** rng.uniform(-2, 2)
    offsets = [
        optimize.brentq(lambda d: y.size * (2 * d + np.expm1(-2 * d)) - CUTOFF, 0, far)
        for far in (-5, 5)
    ]
    found = diagnosis(normal_sample(y), Coordinate(1), np.zeros(2))
    assert found.ends - np.log(y.std()) == pytest.approx(offsets, abs=1e-6)
    assert found.se == pytest.approx((2 * y.size) ** -0.5)


def test_a_uniforms_upper_bound_is_on_the_edge_of_the_support():
    five_up_to_2 = scalar(
        lambda b: -5 * np.log(b) if b >= 2 else -np.inf, lambda b: -5 / b, lambda b: 5 / b**2
    )
    found = diagnosis(five_up_to_2, Coordinate(0), np.array([3.0]))
    assert (found.shape, found.at) == ("edge", pytest.approx(2))
    assert found.ends == pytest.approx((2, 2 * np.exp(CUTOFF / 10)))


@pytest.mark.parametrize(("points", "shape"), [([-1, 0, 1], "peak"), ([-1, 1], "plateau")])
def test_a_median_has_no_standard_error_and_is_unique_only_for_an_odd_count(points, shape):
    y = np.array(points)
    laplace = scalar(lambda m: -np.abs(y - m).sum(), lambda m: np.sign(y - m).sum(), lambda _: 0)
    end = optimize.brentq(lambda m: 2 * (np.abs(y - m).sum() - 2) - CUTOFF, 0, 9)
    found = diagnosis(laplace, Coordinate(0), np.array([0.3]))
    assert (found.shape, np.isnan(found.se)) == (shape, True)
    assert found.ends == pytest.approx((-end, end))


def test_a_profile_that_is_flat_on_a_half_line_is_a_plateau_and_not_a_limit():
    hinge = scalar(lambda t: -(min(t, 0) ** 2) / 2, lambda t: -min(t, 0), lambda t: -float(t < 0))
    found = diagnosis(hinge, Coordinate(0), np.array([1.0]))
    assert (found.shape, found.ends) == ("plateau", pytest.approx((-(CUTOFF**0.5), np.inf)))


def test_a_weak_angles_interval_is_one_turn():
    cosine = scalar(lambda a: np.cos(a) / 2, lambda a: -np.sin(a) / 2, lambda a: -np.cos(a) / 2)
    assert diagnosis(cosine, Coordinate(0), np.array([0.2])).ends == pytest.approx((-np.pi, np.pi))


def test_a_higher_maximum_is_reported():
    tilted = scalar(
        lambda t: t / 4 - (t**2 - 1) ** 2,
        lambda t: 1 / 4 - 4 * t * (t**2 - 1),
        lambda t: 4 - 12 * t**2,
    )
    lesser = profile_of(tilted, Coordinate(0), np.array([-1.0]))
    found = diagnose(lesser, CUTOFF, root_deviance=0, step_size=0.3)
    assert tilted.value(found.higher) > lesser.quadratic.value
    # Once the other maximum is known, the trace passes over it to the outermost crossing.
    known = diagnose(replace(lesser, own_deviance=1.1), CUTOFF, root_deviance=0, step_size=0.3)
    end = optimize.brentq(lambda t: 2 * (lesser.quadratic.value - tilted.value([t])) - CUTOFF, 1, 3)
    assert (known.higher, known.ends[1]) == (None, pytest.approx(end))


def test_among_many_coordinates_one_limit_leaves_the_others_intervals_alone():
    counts = np.arange(14.0)
    cells = poisson(np.eye(14), counts)
    peak = quadratic_approximation(cells, np.log(np.maximum(counts, 1e-20)))
    empty, five = (
        diagnose(
            tracing.Profile(cells, peak, Coordinate(index), np.zeros(14), np.ones(14)),
            CUTOFF,
            root_deviance=0,
            step_size=0.7,
        )
        for index in (0, 5)
    )
    ends = [optimize.brentq(lambda d: 10 * (np.expm1(d) - d) - CUTOFF, 0, far) for far in (-5, 5)]
    assert (empty.shape, empty.ends) == ("limit", pytest.approx((-np.inf, np.log(CUTOFF / 2))))
    assert (five.shape, five.se) == ("peak", pytest.approx(5**-0.5))
    assert five.ends - np.log(5) == pytest.approx(ends)
