import numpy as np
import pytest

from mle_vs_bayes.numerics.montecarlo.running import summarised


@pytest.mark.parametrize("ci_prob", [0.01, 0.5, 0.95, 0.9999])
@pytest.mark.parametrize(("count", "step"), [(2, 1), (401, 7), (1000, 1), (1000, 300), (50, 99)])
def test_pieces_give_the_summary_of_the_whole(count, step, ci_prob):
    draws = 1e9 + np.random.default_rng(count).standard_t(3, (count, 5))
    found = summarised((draws[i : i + step] for i in range(0, count, step)), count, ci_prob)
    ends = np.quantile(draws, [(1 - ci_prob) / 2, (1 + ci_prob) / 2], axis=0)
    expected = [draws.mean(axis=0), draws.std(axis=0, ddof=1), *ends]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)
