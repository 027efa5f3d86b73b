import numpy as np
import pytest
from hypothesis import given

from mle_vs_bayes.numerics.profile.constrained import maximise_at
from mle_vs_bayes.numerics.profile.targets import Coordinate, Derived

from .densities import (
    PLAIN,
    SEEDS,
    linear,
    logp,
    normal_sample,
    peak_of,
    quadratic,
    random_normal,
    seeded,
)

Y = np.array([1.2, -0.3, 2.5, 0.9, 3.1])
BOWL = quadratic(np.array([3.0, 4.0]), np.eye(2))
# exp(x[1]), which can approach 0 but not reach it.
POSITIVE = logp(
    lambda x: np.exp(x[1]),
    lambda x: np.array([0, np.exp(x[1])]),
    lambda x: np.diag([0, np.exp(x[1])]),
    [PLAIN, PLAIN],
)


def constrained(density, target, level, size=2, **options):
    peak = peak_of(density, np.zeros(size))
    return maximise_at(density, peak, target, level, peak.x, **options)


@seeded
@given(SEEDS)
def test_a_linear_constraint_on_a_normal_gives_the_conditional_mean(seed):
    mean, covariance = random_normal(seed)
    rng, sds = np.random.default_rng(seed), np.sqrt(np.diag(covariance))
    weights, z = rng.normal(size=3) / sds, rng.uniform(-50, 50)
    se = np.sqrt(weights @ covariance @ weights)
    density = quadratic(mean, np.linalg.inv(covariance))
    found = constrained(density, Derived(linear(weights)), weights @ mean + z * se, size=3)
    assert (found.value, found.limit) == (pytest.approx(-(z**2) / 2), False)
    assert (found.x - mean) / sds == pytest.approx(covariance @ weights * z / se / sds, abs=1e-6)


@pytest.mark.parametrize("mean", [0.0, 1e6])
def test_a_fixed_mean_leaves_the_root_mean_square_as_the_sd(mean):
    found = constrained(normal_sample(Y), Coordinate(0), mean)
    assert found.x == pytest.approx([mean, np.log(np.mean((Y - mean) ** 2)) / 2])


@pytest.mark.parametrize("radius", [1.0, 20.0])
def test_the_nearest_point_of_a_circle_is_on_the_ray(radius):
    half_square = quadratic(np.zeros(2), -np.eye(2))
    found = constrained(BOWL, Derived(half_square), radius**2 / 2)
    assert found.x == pytest.approx([0.6 * radius, 0.8 * radius])


@pytest.mark.parametrize(("target", "level"), [(Coordinate(1), -np.inf), (Derived(POSITIVE), 0.0)])
def test_an_sd_of_zero_is_approached_as_a_limit(target, level):
    found = constrained(normal_sample(Y, known_variance=0.5), target, level)
    assert found.limit
    assert found.value == pytest.approx(-Y.size * (np.log(0.5) + Y.var() / 0.5) / 2, abs=1e-6)


def test_a_level_outside_the_targets_range_has_no_maximum():
    assert constrained(BOWL, Derived(POSITIVE), 1.0).x == pytest.approx([3, 0], abs=1e-9)
    assert constrained(BOWL, Derived(POSITIVE), -1.0) is None


def test_the_search_gives_up_below_the_floor():
    assert constrained(BOWL, Coordinate(0), 0.0, floor=-4.6).value == pytest.approx(-4.5)
    assert constrained(BOWL, Coordinate(0), 0.0, floor=-4.4) is None
