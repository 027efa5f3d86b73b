"""The search for a size, on z tests in closed form, whose right answers are known."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from mle_vs_bayes.results.comparison import Description
from mle_vs_bayes.results.settings import Settings
from mle_vs_bayes.results.study import METHODS, StudyDesign
from mle_vs_bayes.studies.search import search
from mle_vs_bayes.studies.sizes import Span

Z = stats.norm.ppf(0.975)


def searched(draw, *, power=0.8, seed=0, prior=(0, np.inf), floor=0.0, wald=True):
    """Unit noise. The credible interval has a normal `prior`, and `floor` is a lasting variance."""
    spent = {}

    def at(n, count):
        truth = draw(np.random.default_rng([seed, n, 1]), count)
        variance = 1 / n + floor
        mle = truth + np.random.default_rng([seed, n]).normal(size=count) * variance**0.5
        precision = 1 / variance + prior[1] ** -2
        mean = (mle / variance + prior[0] * prior[1] ** -2) / precision
        estimate = np.concatenate([mle, mle, mean])
        reach = Z * np.repeat([variance if wald else np.nan, variance, 1 / precision], count) ** 0.5
        ends = {"lower": estimate - reach, "upper": estimate + reach}
        columns = {"n": n, "parameter": "mu", "method": np.repeat(METHODS, count), **ends}
        found = {
            "truth": np.tile(truth, 3),
            "estimate": estimate,
            "excludes": abs(estimate) > reach,
        }
        return pd.DataFrame(columns | found)

    def run(counts):
        spent.update(counts)
        return pd.concat([at(n, count) for n, count in counts.items()], ignore_index=True)

    design = StudyDesign(
        Description(""), Settings(), 1000, ("mu",), size=20, null={"mu": 0}, power=power
    )
    return {one.method: one for one in search(run, design, Span(20, 2))}, spent


def fixed(effect):
    return lambda _, count: np.full(count, effect)


def solve(power_at, power=0.8):
    return optimize.brentq(lambda n: power_at(n) - power, 1, 1e7)


def two_sided(shift, sd=1):
    return stats.norm.cdf((shift - Z) / sd) + stats.norm.cdf((-shift - Z) / sd)


@pytest.mark.parametrize(("effect", "power"), [(0.7, 0.8), (0.25, 0.9), (0.02, 0.8), (0.1, 0.5)])
def test_the_interval_holds_the_exact_size_and_the_replicates_are_spent_near_it(effect, power):
    exact = np.ceil(solve(lambda n: two_sided(effect * n**0.5), power))
    runs = [searched(fixed(effect), power=power, seed=seed) for seed in range(20)]
    found = [run[0]["profile"] for run in runs]
    assert sum(one.n_lb <= exact <= one.n_ub for one in found) >= 17
    assert np.mean([one.n for one in found]) == pytest.approx(exact, rel=0.03)
    spent = pd.concat([pd.Series(run[1]) for run in runs])
    assert spent.sum() / len(runs) < 1300
    assert spent[abs(np.log(spent.index / exact)) < 0.5].sum() > 0.85 * spent.sum()


def test_the_size_for_an_assurance():
    exact = solve(lambda n: two_sided(0.3 * n**0.5, (1 + 0.15**2 * n) ** 0.5))
    found = [
        searched(lambda rng, k: rng.normal(0.3, 0.15, k), seed=s)[0]["profile"] for s in range(20)
    ]
    assert sum(one.n_lb <= exact <= one.n_ub < np.inf for one in found) >= 17


@pytest.mark.parametrize("prior", [(0.2, 0.11), (0, 0.03)])
def test_a_prior_gives_the_credible_interval_a_size_of_its_own(prior):
    def power_at(n):
        precision, centre = n + prior[1] ** -2, 0.2 * n + prior[0] * prior[1] ** -2
        return stats.norm.cdf((centre - Z * precision**0.5) / n**0.5)

    found, _ = searched(fixed(0.2), prior=prior)
    assert found["credible"].n == pytest.approx(solve(power_at), rel=0.15)
    assert found["profile"].n == pytest.approx(197, rel=0.1)


@pytest.mark.parametrize(
    ("draw", "options", "status", "most"),
    [
        (fixed(0), {}, "at the null", 50),
        (lambda rng, k: 0.5 * (rng.random(k) < 0.5), {}, "at the null", 100),
        (fixed(1e-4), {}, "too large", 50),
        (lambda rng, k: rng.normal(0, 0.05, k), {"power": 0.99}, "too large", 100),
        (fixed(0.2), {"floor": 0.05}, "too large", 300),
    ],
)
def test_a_power_that_cannot_be_reached_is_known_quickly(draw, options, status, most):
    found, spent = searched(draw, **options)
    assert {(one.n, one.status) for one in found.values()} == {(np.inf, status)}
    assert sum(spent.values()) <= most


def test_an_interval_that_never_exists_is_given_up():
    found, spent = searched(fixed(0.3), wald=False)
    assert (found["wald"].status, found["profile"].status) == ("no interval", "ok")
    assert max(spent) < 1000


def test_a_huge_effect_needs_only_the_smallest_size():
    found = searched(fixed(20))[0]["profile"]
    assert (found.n, found.status) == (2, "smallest")
