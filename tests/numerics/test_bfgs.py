import numpy as np
import pytest
from hypothesis import given

from mle_vs_bayes.numerics.optimise.bfgs import Bfgs
from mle_vs_bayes.numerics.optimise.fold import Fold

from .densities import LOG, SEEDS, logp, poisson, quadratic, random_normal, seeded


@seeded
@given(SEEDS)
def test_it_finds_the_peak_of_a_parabola_in_any_units(seed):
    centre, covariance = random_normal(seed)
    sds = np.sqrt(np.diag(covariance))
    optimiser = Bfgs(np.diag(sds**2), 30 * sds)
    density = quadratic(centre, np.linalg.inv(covariance))
    x, value, converged = optimiser.ascend(density, centre + 5 * sds, 1e-7)
    assert converged
    assert (x - centre) / sds == pytest.approx(0, abs=1e-5)
    assert value == pytest.approx(0, abs=1e-10)


def test_a_coefficient_on_an_asymptote_does_not_hold_back_the_others():
    density = poisson(np.eye(2), np.array([0.0, 7.0]))
    x, _, converged = Bfgs(np.eye(2), np.full(2, 3.0)).ascend(density, np.zeros(2), 1e-5)
    assert converged
    assert np.exp(x) == pytest.approx([0, 7], abs=1e-4)


@pytest.mark.parametrize("variance", [0.25, 0.0, -0.25])
def test_an_sd_that_starts_at_zero_leaves_it_only_for_a_higher_peak(variance):
    """By symmetry there is no gradient at 0, whether it is a peak or a trough."""
    density = logp(
        lambda x: -10 * (np.exp(2 * x[0]) - variance) ** 2,
        lambda x: -40 * (np.exp(2 * x) - variance) * np.exp(2 * x),
        None,
        [LOG],
    )
    fold = Fold(np.zeros(1), np.ones(1), np.zeros(1, dtype=bool))
    optimiser = Bfgs(np.eye(1) / 10, np.ones(1))
    u, *_ = fold.ascend(optimiser, fold.density(density), np.array([1e-9]), 1e-6)
    assert u**2 == pytest.approx(max(variance, 0), abs=1e-5)
