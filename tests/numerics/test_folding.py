import numpy as np
import pytest
from hypothesis import given
from scipy import optimize, special

from mle_vs_bayes.numerics.differences import by_differences
from mle_vs_bayes.numerics.log_density import curvature_at
from mle_vs_bayes.numerics.optimise.ascent import maximise
from mle_vs_bayes.numerics.optimise.fold import Fold
from mle_vs_bayes.numerics.profile.folding import folded_peak
from mle_vs_bayes.numerics.profile.targets import Coordinate, Derived

from .densities import CUTOFF, LOG, PLAIN, SEEDS, linear, logp, normal_sample, seeded

# Less spread than the known variance of 1 accounts for, so the extra SD's estimate is 0.
Y = np.array([1.2, 0.3, 1.5, 0.9, 2.1])


def folded(density, logit=(False, False)):
    anchor = np.zeros(2)
    return folded_peak(density, maximise(density, anchor).x, np.array(logit), anchor)


def diagnosed(peak, target):
    return peak.diagnose(target, CUTOFF, root_deviance=0, step_size=0.7)


def deviance(y, mean, variance):
    return y.size * (np.log(variance) + np.mean((y - mean) ** 2) / variance - y.var())


@seeded
@given(SEEDS)
def test_unfolding_inverts_folding_and_has_the_derivative_it_claims(seed):
    rng = np.random.default_rng(seed)
    fold = Fold(rng.normal(size=5), np.array([0, 1, -2, 2, -1.0]), np.arange(5) > 2)
    x = rng.normal(size=5)
    u = fold.fold(x) * np.where(fold.power, rng.choice([-1, 1], 5), 1)
    again, derivative = fold.unfold(u)
    assert again == pytest.approx(x)
    change = fold.unfold(u + 1e-7)[0] - fold.unfold(u - 1e-7)[0]
    assert derivative == pytest.approx(change / 2e-7, rel=1e-5)


@seeded
@given(SEEDS)
def test_an_sd_estimated_at_zero_gets_the_interval_of_root_finding(seed):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=rng.integers(3, 30))
    y *= rng.uniform(0.1, 0.9) / y.std()
    upper = optimize.brentq(lambda t: deviance(y, y.mean(), 1 + np.exp(2 * t)) - CUTOFF, -9, 9)
    found = diagnosed(folded(normal_sample(y, known_variance=1)), Coordinate(1))
    assert (found.shape, found.at) == ("limit", -np.inf)
    assert found.ends == pytest.approx((-np.inf, upper), abs=1e-6)
    at, deviances = np.array([(point.at, point.deviance) for point in found.points]).T
    assert deviances == pytest.approx(deviance(y, y.mean(), 1 + np.exp(2 * at)), abs=0.02)


def test_the_sd_leaves_zero_along_the_means_profile():
    def profile(mean):
        return deviance(Y, mean, max(1, np.mean((Y - mean) ** 2)))

    ends = [optimize.brentq(lambda m: profile(m) - CUTOFF, Y.mean(), far) for far in (-9, 9)]
    assert np.mean((Y - ends[0]) ** 2) > 1
    found = diagnosed(folded(normal_sample(Y, known_variance=1)), Coordinate(0))
    assert (found.shape, found.se) == ("peak", pytest.approx(Y.size**-0.5))
    assert found.ends == pytest.approx(ends)


@pytest.mark.parametrize("sign", [1, -1], ids=["at 0", "at 1"])
@pytest.mark.parametrize("weight", [10.0, 2.0, 1.0])
def test_a_proportion_at_either_bound_may_have_an_interval_up_to_the_other(sign, weight):
    def p(x):
        return special.expit(sign * x[1])

    density = logp(
        lambda x: -(x[0] ** 2) / 2 - weight * p(x),
        lambda x: np.array([-x[0], -weight * sign * p(x) * (1 - p(x))]),
        lambda x: np.diag([-1, -weight * p(x) * (1 - p(x)) * (1 - 2 * p(x))]),
        [PLAIN, LOG],
    )
    found = diagnosed(folded(density, logit=(False, True)), Coordinate(1))
    end = special.logit(min(CUTOFF / (2 * weight), 1))
    assert (found.shape, found.at) == ("limit", -sign * np.inf)
    assert found.ends == pytest.approx(sorted([-sign * np.inf, sign * end]))


def test_a_derived_quantity_is_diagnosed_only_if_it_ignores_the_folded_coordinates():
    peak = folded(normal_sample(Y, known_variance=1))
    twice_the_mean = diagnosed(peak, Derived(linear(np.array([2.0, 0]))))
    assert twice_the_mean.ends == pytest.approx(2 * np.array(diagnosed(peak, Coordinate(0)).ends))
    assert diagnosed(peak, Derived(linear(np.ones(2)))) is None


def test_an_interior_maximum_is_not_folded():
    assert folded(normal_sample(3 * Y, known_variance=1)) is None


@pytest.mark.parametrize("effect", [1.0, 1e-3])
@pytest.mark.parametrize("end", [-1, 1])
def test_a_correlation_at_its_limit_is_folded_as_a_sine_however_little_it_matters(effect, end):
    def evaluate(x):
        share = special.expit(-end * x[1])
        # As under numerical integration, the gradient has an error that outweighs its slope.
        slope = end * effect * share * (1 - share) * 1.6
        return -5 - x[0] ** 2 / 2 - effect * share, np.array([-x[0], slope])

    logit = np.array([False, True])
    density = by_differences(evaluate, np.where(logit, 4, np.inf))
    always = Fold(np.zeros(2), 2.0 * logit, logit)
    peak = folded_peak(density, np.array([0, 28.0 * end]), logit, np.zeros(2), always)
    assert list(peak.at_limit) == [False, True]
    assert peak.fold.power[1] == -2 * end


def test_rounding_in_one_gradient_is_not_magnified_along_an_asymptote():
    def evaluate(x):
        rounding = 1e-13 * np.sin(1e3 * x[1])
        return -(x[0] ** 2) / 2 - np.exp(x[1]), np.array([rounding - x[0], -np.exp(x[1])])

    x = np.array([0.0, -300])
    curvature = curvature_at(by_differences(evaluate, np.full(2, np.inf)), x, evaluate(x)[1])
    assert curvature.values == pytest.approx([1, 1])
