import numpy as np
import pytest
from scipy import special, stats

from mle_vs_bayes.numerics.montecarlo.adaptation import fit_proposal
from mle_vs_bayes.numerics.montecarlo.importance import effective_share, effective_size
from mle_vs_bayes.numerics.montecarlo.proposal import Proposal, StudentT, quasi_random


def test_a_mixtures_density_is_scipys():
    rng = np.random.default_rng(0)
    roots, centres, x = rng.normal(size=(2, 3, 5)), rng.normal(size=(2, 3)), rng.normal(size=(9, 3))
    parts = [StudentT.with_root(c, root, 4.0) for c, root in zip(centres, roots, strict=True)]
    one, other = (
        stats.multivariate_t(c, r @ r.T, 4).pdf(x) for c, r in zip(centres, roots, strict=True)
    )
    assert Proposal(parts, np.array([0.3, 0.7])).logpdf(x) == pytest.approx(
        np.log(0.3 * one + 0.7 * other)
    )


def test_kishs_size_is_the_count_of_equal_weights():
    assert effective_size(np.log([2.0, 2, 2])) == pytest.approx(3)
    assert effective_size(np.log([1.0, 3])) == pytest.approx(16 / 10)
    assert effective_share(np.array([0, -np.inf])) == pytest.approx(0.5)


@pytest.mark.parametrize("size", [1, 3, 12])
@pytest.mark.parametrize("offset", [0.0, 6.0])
def test_a_fitted_proposal_integrates_a_skewed_density(size, offset):
    def target(x):
        return stats.loggamma.logpdf(x, 3).sum(axis=1)

    with np.errstate(all="ignore"):
        start, rng = np.full(size, 1 - offset / size), np.random.default_rng(size)
        proposal, _ = fit_proposal(target, start, np.eye(size), rng)
        x, log_proposal = quasi_random(proposal, 8192, 8, 0)
        log_weights = target(x) - log_proposal
    share = effective_share(log_weights)
    error = np.sqrt((1 / share - 1) / len(x))
    assert special.logsumexp(log_weights) - np.log(len(x)) == pytest.approx(0, abs=4 * error)
    assert share > 0.3
