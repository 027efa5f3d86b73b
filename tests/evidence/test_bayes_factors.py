"""Bayes factors and tipping points against closed forms and quadrature, and their sentences."""

import json
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import mle_vs_bayes as mvb
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.evidence.hypotheses import bayesian_tests
from mle_vs_bayes.numerics.log_density import LogDensity
from mle_vs_bayes.numerics.montecarlo.evidence import bridge_sample
from mle_vs_bayes.render.comparison.hypotheses import remarks, tested
from mle_vs_bayes.render.page.evidence import bayes_factor_equals, factor, p_number


def one_mean(y, prior=lambda: pm.Normal("mu", 0, 10)):
    with pm.Model() as model:
        pm.Normal("y", prior(), 1, observed=[y])
    return model


def test_sixty_heads_in_a_hundred():
    result = mvb.compare(mvb.build("coin", heads=60, flips=100), null={"p": 0.5})
    row = result.tests().loc["p"]
    assert row["p_value"] == pytest.approx(0.044775, abs=1e-6)
    assert row["prob_above"] == pytest.approx(stats.beta(61, 41).sf(0.5), abs=1e-4)
    assert row["log_bf10"] == pytest.approx(-stats.beta(61, 41).logpdf(0.5), abs=1e-3)
    assert "0.057 by the exact binomial test" in " ".join(result.verdict())


def test_lindleys_paradox_is_explained():
    result = mvb.compare(mvb.build("coin", heads=49_581, flips=98_451), null={"p": 0.5})
    row = result.tests().loc["p"]
    assert row[["p_value", "log_bf10"]].tolist() == pytest.approx([0.023451, -2.9555], rel=2e-4)
    verdict = " ".join(result.verdict())
    for phrase in ("BF₁₀ = 0.052, strong evidence for the null", "Lindley", "default prior Beta"):
        assert phrase in verdict


@pytest.mark.parametrize("y", [2.0, 6.0, 40.0])
def test_the_bayes_factor_is_right_far_into_the_tail(y):
    result = mvb.compare(one_mean(y), null={"mu": 0})
    (test,) = result.findings.tests

    def exact(sd):
        return stats.norm(0, np.hypot(1, sd)).logpdf(y) - stats.norm.logpdf(y)

    assert test.log_bf10 == pytest.approx(exact(10), abs=4 * test.log_bf10_mcse)
    assert test.log_bf10_mcse < 0.001
    assert test.tipping_sd == pytest.approx(((y / 1.959964) ** 2 - 1) ** -0.5, rel=2e-3)
    assert test.sceptics.log_bf10 == pytest.approx(exact(np.array(test.sceptics.sd)), abs=5e-3)
    assert "default prior" not in " ".join(result.verdict())


def test_a_two_arm_trial_from_the_fit_to_the_saved_folder(tmp_path):
    arms = pd.DataFrame({"died": [95, 283], "n": [324, 683], "treated": [1, 0]})
    model = mvb.build("logistic", arms, formula="died ~ treated", trials="n")
    result = mvb.compare(model, null={"treated": 0}, priors={"Intercept": "Normal(0, 10)"})
    assert result.tests().loc["treated", "tipping_sd"] == pytest.approx(0.0866, abs=2e-4)
    result.save(tmp_path)
    page = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert "The odds of *died* are 0.59 times as high where *treated* is 1 as where" in page
    assert "(95% confidence interval 0.44 to 0.78;" in page
    assert "an odds ratio from 0.844 to 1.185" in page
    assert {"bayes-factor-1.svg", "tipping-1.svg"} <= {p.name for p in tmp_path.glob("figures/*")}
    pd.testing.assert_frame_equal(mvb.load(tmp_path).tests(), result.tests())
    saved = pd.read_csv(tmp_path / "tests.csv", index_col="parameter").drop(columns="note")
    pd.testing.assert_frame_equal(saved, result.tests().drop(columns="note"))
    assert json.loads((tmp_path / "summary.json").read_text())["tests"][0]["null"] == 0
    assert "0.087" in (tmp_path / "tests.tex").read_text()
    assert "a Bayes factor under the default Zellner–Siow prior (r = 0.354)" in page
    assert "BF$_1$$_0$ &" in (tmp_path / "tests.tex").read_text(encoding="utf-8")


def test_a_prior_in_the_wrong_place_is_not_lindleys_paradox():
    result = mvb.compare(one_mean(2.5, lambda: pm.Normal("mu", -3, 1)), null={"mu": 0})
    verdict = " ".join(result.verdict())
    assert "rejects the null at the 0.05 level while the Bayes factor supports it" in verdict
    assert "Lindley" not in verdict


def test_a_flat_prior_has_a_tipping_point_and_no_bayes_factor():
    row = mvb.compare(one_mean(3.0, lambda: pm.Flat("mu")), null={"mu": 0}).tests().loc["mu"]
    assert np.isnan(row["log_bf10"])
    assert "the prior of 'mu' is flat" in row["note"]
    assert row["tipping_sd"] == pytest.approx(((3 / 1.959964) ** 2 - 1) ** -0.5, rel=2e-3)


def test_a_prior_on_one_side_does_not_get_credit_for_the_direction():
    result = mvb.compare(one_mean(1.8, lambda: pm.HalfNormal("mu", 1)), null={"mu": 0})
    two_sided = stats.norm(0, np.sqrt(2)).logpdf(1.8) - stats.norm.logpdf(1.8)
    exact = two_sided + np.log(2 * special.ndtr(1.8 / np.sqrt(2)))
    assert result.tests().loc["mu", "log_bf10"] == pytest.approx(exact, abs=2e-3)
    verdict = " ".join(result.verdict())
    assert "the direction is assumed" in verdict
    assert "posterior probability" not in verdict


def test_a_prior_that_a_potential_reshapes_has_no_bayes_factor():
    model = one_mean(2.0)
    pm.Potential("tilt", -(model["mu"] ** 2), model=model)
    row = mvb.compare(model, null={"mu": 0}, potentials={"tilt": "prior"}).tests().loc["mu"]
    assert row[["log_bf10", "tipping_sd"]].isna().all()
    assert "'tilt'" in row["note"]


def test_sampling_the_null_model_gives_the_same_bayes_factor(monkeypatch):
    model, null, priors = mvb.build("linear"), {"speed": 3}, {"speed": "Normal(3, 2)"}
    usual = mvb.compare(model, null=null, priors=priors).tests().loc["speed"]
    monkeypatch.setattr(bayesian_tests, "integrated_likelihood", lambda *_: None)
    other = mvb.compare(model, null=null, priors=priors).tests().loc["speed"]
    error = np.hypot(usual["log_bf10_mcse"], other["log_bf10_mcse"])
    assert other["log_bf10"] == pytest.approx(usual["log_bf10"], abs=4 * error)
    assert np.isnan(other["tipping_sd"])


@pytest.mark.parametrize("family", ["regression", "two_arms", "group_sd"])
def test_a_slice_of_the_sweep_against_quadrature(family, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    found = import_module("evidence").score(family, 3)
    assert abs(found["error"]) < 0.05
    assert abs(found["z"]) < 4
    assert found["tips_alike"]
    assert not abs(found["tipping_error"]) > 0.03


@pytest.mark.parametrize("size", [1, 6, 120])
def test_the_bridges_stated_error_is_honest(size):
    """The logs of gamma variables are skewed, and their density has a known integral."""
    shape = np.linspace(2, 30, size) * (1 + size / 20)
    logp = LogDensity(
        lambda x: (shape @ x - np.exp(x).sum(), shape - np.exp(x)),
        lambda x, direction: np.exp(x) * direction,
        np.full(size, np.inf),
        batched=lambda x: x @ shape - np.exp(x).sum(1),
    )
    scores = []
    for seed in range(12):
        chains = np.log(np.random.default_rng(seed).gamma(shape, size=(4, 500, size)))
        with fitting():
            found = bridge_sample(logp, chains, 1024, seed)
        scores.append((found.value - special.gammaln(shape).sum()) / found.mcse)
    assert 0.4 < np.sqrt(np.mean(np.square(scores))) < 1.7


def test_rounding_never_moves_a_p_value_onto_the_level():
    written = [p_number(p, 0.05) for p in (0.04996, 0.0504, 0.044775, 0.9999, 0.0)]
    assert written == ["0.04996", "0.0504", "0.045", "1.0", "< 1e−300"]
    factors = [factor(np.log(value)) for value in (1.004, 1 / 19.2, 9.97, 6543, 9.7e8)]
    assert [*factors, factor(-3000)] == ["1.00", "19", "10", "6,500", *["over 1,000,000"] * 2]
    assert [bayes_factor_equals(log) for log in (805, np.log(9e5), -805)] == [
        "BF₁₀ > 1,000,000",
        "BF₁₀ = 900,000",
        "BF₁₀ < 1/1,000,000",
    ]


@pytest.mark.parametrize("events", [(6, 0), (0, 0)])
def test_arms_without_events(events):
    arms = pd.DataFrame({"died": events, "n": 200, "treated": [0, 1]})
    model = mvb.build("logistic", arms, formula="died ~ treated", trials="n")
    result = mvb.compare(model, null={"treated": 0})
    log_bf10 = result.tests().loc["treated", "log_bf10"]
    assert log_bf10 > 2 if any(events) else log_bf10 == 0
    (test,) = tested.tested(result.findings)
    assert ("would remain unconvinced" in remarks.at_length(test)) == any(events)


def test_a_group_sd_whose_posterior_peaks_at_its_null():
    priors = {"mu": "Normal(0, 100)", "tau": "HalfNormal(20)"}
    result = mvb.compare(mvb.build("meta-analysis"), priors=priors, null={"tau": 0})
    assert result.summary().loc["tau", "map"] == 0
    assert result.tests().loc["tau", "p_value"] == 1
    assert "posterior probability" not in " ".join(result.verdict())
