"""What the prior did, against posteriors that are known exactly."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import mle_vs_bayes as mvb
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.influence.flat import PriorRemoval
from mle_vs_bayes.fit.influence.measures import classify
from mle_vs_bayes.fit.influence.shifts import Shifts, _unsure_of_sign
from mle_vs_bayes.fit.pipeline import prepare
from mle_vs_bayes.results.comparison import Estimate, Marginal
from mle_vs_bayes.results.settings import Settings

SWEEP = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "verdict.py"))


def end_shift(own, flat):
    return np.abs(np.subtract(own.interval(0.95), flat.interval(0.95))).max() / np.ptp(
        flat.interval(0.95)
    )


def one_mean(prior, y):
    with pm.Model() as model:
        pm.Normal("y", prior("effect"), 1, observed=y)
    return mvb.compare(model)


@pytest.mark.parametrize(
    ("family", "kinds"),
    [("mean", ("cauchy",)), ("binomial", ("uniform",)), ("normal, 6", ("normal", "half"))],
)
def test_readings_agree_with_quadrature(family, kinds):
    table = pd.DataFrame(SWEEP["problems"](family, kinds, 6, seed=1))
    assert SWEEP["faults"](table).empty
    measured = table[table["exact"] < 0.5]
    assert measured["end_shift"].tolist() == pytest.approx(measured["exact"].tolist(), abs=0.025)


def test_a_prior_that_takes_the_interval_across_zero_is_named_as_the_cause():
    result = one_mean(lambda name: pm.Normal(name, 0, 3.2), 2.0)
    share = 3.2**2 / (1 + 3.2**2)
    exact = end_shift(stats.norm(2 * share, share**0.5), stats.norm(2, 1))
    assert result.influence().loc["effect", "end_shift"] == pytest.approx(exact, abs=0.002)
    assert result.influence().loc["effect", "influence"] == "prior matters"
    assert result.summary().loc["effect", "cri_lb"] < 0
    assert result.verdict()[1].startswith("The fits disagree: the confidence interval excludes 0")
    assert "the prior is the cause" in result.verdict()[1]
    assert "prior matters" in str(result).partition("Reading")[2]


@pytest.mark.parametrize("seed", range(3))
def test_an_end_that_the_prior_moves_onto_zero_is_not_cleared(seed):
    # By quadrature the prior moves a's lower end from 0.0539 to -0.00005, which no run can resolve.
    with pm.Model() as model:
        a, b = pm.Normal("a", 0, 2), pm.Normal("b", 0, 2)
        pm.Binomial("y", 39, logit_p=a + b * np.arange(2), observed=[26, 8])
    result = mvb.compare(model, seed=seed)
    assert result.influence().loc["a", "influence"] == "prior matters"
    assert result.findings.posterior.marginals[0].zero in ("prior", "near")


def test_a_ridge_without_end_is_found():
    # As sigma grows the truncated normal tends to an exponential, whose likelihood stays put.
    y = 2.2 + stats.halfnorm.ppf((np.arange(12) + 0.5) / 12, scale=2)
    with pm.Model() as model:
        mu, sigma = pm.Normal("mu", 0, 5), pm.HalfNormal("sigma", 5)
        pm.TruncatedNormal("y", mu, sigma, lower=0, observed=y)
    assert any(m.prior_kept for m in mvb.compare(model, chains=2).findings.posterior.marginals)


def test_divergences_without_groups_are_not_laid_to_a_hierarchy():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b", 0, pm.LogNormal("scale", -3, 5)), 1, observed=[0.1, -0.1])
    problem = mvb.compare(model, chains=2, draws=100).findings.posterior.sampling.problem
    assert "diverged" in problem
    assert "non-centred" not in problem


def test_an_end_far_out_in_a_long_tail_is_not_near_zero():
    lower = np.array([-14, -15, -14, -16, -90, -15, -13, -14.0])
    assert not _unsure_of_sign(np.array([-20.0]), lower[:, None])
    assert _unsure_of_sign(np.array([0.01]), (lower[:, None] + 14.5) / 100)


def test_a_bound_that_forbids_what_the_data_favour_is_a_conflict():
    result = one_mean(lambda name: pm.Uniform(name, 0, 5), -3.0)
    assert result.summary().loc["effect", "mle"] == pytest.approx(-3)
    assert result.influence().loc["effect", "influence"] == "conflict"
    assert np.isnan(result.influence().loc["effect", "prior_sensitivity"])


def test_skew_that_takes_an_interval_off_zero_is_not_blamed_on_the_prior():
    # The log of the rate has the flat-prior interval of log Gamma(3, 8), which lies below 0.
    with pm.Model() as model:
        pm.Poisson("y", 7.5 * pt.exp(pm.Flat("log_rate")), observed=3)
    result = mvb.compare(model)
    row = result.summary().loc["log_rate"]
    assert row["cri_ub"] < 0 < row["ci_ub"]
    assert result.influence().loc["log_rate", "influence"] == "data dominate"
    assert "as it would under flat priors" in result.verdict()[1]


def test_every_method_finds_the_same_flat_posterior():
    y = np.random.default_rng(0).normal(3, 2, 30)
    with pm.Model() as model:
        mu, sigma = pm.Normal("mu", 0, 4), pm.HalfNormal("sigma", 5)
        pm.Potential("pull", -mu / 10)
        pm.Normal("y", mu, sigma, observed=y)
    # Under flat priors mu is Student t on n - 2 degrees of freedom.
    exact = stats.t(28, y.mean(), y.std() / np.sqrt(28)).interval(0.95)
    with fitting():
        pipeline = prepare(model, Settings(potentials={"pull": "prior"}, chains=4))
        mle = pipeline.maximise()

        def resample(priors):
            return replace(pipeline, priors=priors, compiled={}).sample(mle)

        removal = PriorRemoval(pipeline.density, mle, pipeline.sample(mle), resample, 1)
        for method, error in (
            ("_reweighted", 0.06),
            ("_importance_sampled", 0.01),
            ("_sampled", 0.06),
        ):
            flat = getattr(removal, method)(set())
            assert flat.flat.quantiles(np.array([0.025, 0.975]))[0][:, 0] == pytest.approx(
                exact, abs=error
            )
            assert Shifts(flat, 0.95).end_shifts[0] < 0.15


def test_a_parameter_that_needs_its_prior_keeps_it_and_the_others_are_measured():
    # With two points, a flat prior on sigma leaves infinite mass in its upper tail.
    result = mvb.compare(mvb.build("normal", {"y": [1.0, 3.0]}))
    shifts = result.influence()["end_shift"]
    assert np.isnan(shifts["sigma"])
    assert np.isfinite(shifts["mu"])
    assert "data dominate" not in result.influence().loc["sigma", "influence"]


def test_the_prior_decides_a_switch_between_two_models():
    with pm.Model() as model:
        chance = pt.switch(pm.Bernoulli("H", 0.5), pm.Beta("p", 1, 1), 0.5)
        pm.Binomial("heads", 100, chance, observed=60)
    result = mvb.compare(model)
    assert result.summary().loc["H", "post_mean"] == pytest.approx(0.477, abs=0.04)
    assert result.influence().loc["H", "influence"] == "prior decides"


def test_the_dense_end_of_a_vague_prior_is_no_conflict():
    result = one_mean(lambda name: pm.HalfNormal(name, 300), 0.7)
    assert result.influence().loc["effect", "influence"] == "prior matters"
    assert result.summary().loc["effect", "ci_lb"] == pytest.approx(0.7 - 1.959964)


@pytest.mark.parametrize(
    ("fields", "reading"),
    [
        ({}, "data dominate"),
        ({"lower": -4.0, "upper": 4.0}, "unknown"),
        ({"zero": "kept"}, "unknown"),
        ({"mode": 0.5}, "prior matters"),
    ],
)
def test_a_prior_that_was_kept_is_cleared_only_if_the_fits_are_alike(fields, reading):
    estimate = Estimate("b", "ok", 0.0, 1.0, -2.0, 2.0)
    marginal = Marginal("b", mode=0.0, lower=-2.1, upper=2.1, end_shift=0.0, others_kept=("alpha",))
    assert classify(estimate, replace(marginal, **fields)) == reading


def test_a_kept_prior_that_widens_the_intervals_is_not_cleared():
    """These counts vary less than a Poisson's, so only its prior keeps alpha finite."""
    rng = np.random.default_rng(0)
    x = np.tile([0.0, 1.0], 8)
    data = {"x": x, "y": rng.binomial(80, 0.5 + 0.1 * x)}
    model = mvb.build("negative-binomial", data, formula="y ~ x")
    influence = mvb.compare(model, priors={"alpha": "HalfNormal(100)"}).influence()
    assert 1.16 < influence.loc["x", "width_ratio"] < 1.43
    assert influence.loc["x", "influence"] == "unknown"


@pytest.mark.parametrize("seed", [1, 2])
def test_a_few_heavy_draws_do_not_move_a_share_whose_prior_is_flat(seed):
    y, kind = np.random.default_rng(0).normal(size=(4, 6)), np.arange(12) % 3
    with pm.Model() as model:
        pm.Categorical("kind", pm.Dirichlet("share", np.ones(3)), observed=kind)
        pm.Normal("y", pm.Normal("mu", 0, 15, shape=6), pm.HalfNormal("sd", 6, shape=6), observed=y)
    result = mvb.compare(model, seed=seed)
    assert result.findings.posterior.flat_method != "reweighted"
    assert result.influence()["end_shift"].filter(like="share").max() < 0.04


def test_a_mean_that_a_cauchy_prior_leaves_infinite_is_not_quoted():
    with pm.Model() as model:
        pm.Binomial("y", n=13, logit_p=pm.Cauchy("b", 0, 2.5), observed=13)
    result = mvb.compare(model)
    quoted = result.verdict()[0].partition("the estimate of b is ")[2].split()[0]
    assert float(quoted) == pytest.approx(result.findings.posterior.marginals[0].median, abs=0.5)
    assert "too long for a posterior mean" in " ".join(str(result).split())
