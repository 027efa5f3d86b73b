"""Model choice against statsmodels, ArviZ and closed forms."""

import json
import pickle

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from arviz_stats.base import array_stats
from click.testing import CliRunner
from scipy import stats

import mle_vs_bayes as mvb
from mle_vs_bayes.cli import main
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.evidence.choice import loo
from mle_vs_bayes.fit.evidence.choice.nesting import count_parameters, nested_test
from mle_vs_bayes.fit.evidence.fitted import Fitted
from mle_vs_bayes.fit.evidence.normalisation import unnormalised
from mle_vs_bayes.fit.evidence.observations import common_scale
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.priors.replacement import Priors
from mle_vs_bayes.fit.pipeline import prepare
from mle_vs_bayes.results.settings import Settings

RNG = np.random.default_rng(4)
DATA = pd.DataFrame({"x": RNG.normal(size=48), "z": RNG.normal(size=48), "g": [*"abcdef"] * 8})
DATA["y"] = np.exp(1 + 0.3 * DATA["x"] + RNG.normal(0, 0.3, 48))
DATA["n"] = RNG.negative_binomial(3, 3 / (3 + 2 * DATA["y"]))


@pytest.fixture(scope="module")
def results():
    formulas = {"line": "y ~ x", "more": "y ~ x + z + I(x**2)"}
    return {k: mvb.compare(mvb.build("linear", DATA, formula=f)) for k, f in formulas.items()}


@pytest.fixture(scope="module")
def choice(results):
    return mvb.choose(results)


def test_nested_linear_models_match_statsmodels(choice):
    small, large = (smf.ols(f, DATA).fit() for f in ("y ~ x", "y ~ x + z + I(x**2)"))
    summary = choice.summary()
    assert summary["n_parameters"].tolist() == [3, 5]
    assert summary["log_likelihood"].tolist() == pytest.approx([small.llf, large.llf])
    # As R does, and statsmodels does not, we count sigma.
    assert summary["aic"].tolist() == pytest.approx([small.aic + 2, large.aic + 2])
    assert (summary["bic"] - np.log(48)).tolist() == pytest.approx([small.bic, large.bic])
    assert np.isnan(summary.loc["line", "p_value"])
    assert summary.loc["more", "p_value"] == pytest.approx(large.compare_f_test(small)[1])


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:Estimated shape parameter")
def test_loo_is_arvizs(results, choice):
    theirs = {name: az.loo(result.idata, pointwise=True) for name, result in results.items()}
    ours = choice.summary().join(choice.diagnostics())
    for name, found in theirs.items():
        expected = [found.elpd, found.se, found.p, float(found.pareto_k.max())]
        columns = ["elpd_loo", "elpd_loo_se", "p_loo", "pareto_k"]
        assert ours.loc[name, columns].tolist() == pytest.approx(expected, abs=1e-6)
    dse = az.compare(theirs, round_to="none")["dse"].max()
    assert ours["elpd_diff_se"].max() == pytest.approx(dse)


def test_loo_barely_changes_if_only_the_most_variable_rows_are_smoothed(results, monkeypatch):
    with fitting():
        whole = loo.cross_validate(results["line"].fitted, 0.0).summary
        monkeypatch.setattr(loo, "MOST_CHECKED", 10)
        part = loo.cross_validate(results["line"].fitted, 0.0).summary
    assert (part.elpd, part.p_loo) == pytest.approx((whole.elpd, whole.p_loo), abs=0.01)
    assert (part.checked, whole.checked) == (10, 48)


def test_a_choice_is_saved_loaded_and_pickled(choice, tmp_path):
    choice.save(tmp_path)
    for again in (mvb.load(tmp_path), pickle.loads(pickle.dumps(choice))):
        pd.testing.assert_frame_equal(again.summary(), choice.summary())
        assert again.verdict() == choice.verdict()
    saved = pd.read_csv(tmp_path / "summary.csv", index_col="model")
    pd.testing.assert_frame_equal(saved, choice.summary())
    assert json.loads((tmp_path / "summary.json").read_text())["verdict"] == choice.verdict()
    assert "<svg" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_evidence_of_two_heads_in_ten():
    coin = mvb.build("coin", heads=2, flips=10)
    other = mvb.compare(coin, priors={"p": "Beta(20, 20)"})
    choice = mvb.choose({"uniform": coin, "fair": other}, nested=True)
    summary = choice.summary()
    exact = [np.log(1 / 11), stats.betabinom(10, 20, 20).logpmf(2)]
    assert summary["log_evidence"].tolist() == pytest.approx(exact, abs=1e-3)
    assert summary[["p_value", "elpd_loo"]].isna().all(axis=None)
    assert "no degrees of freedom" in choice.diagnostics().loc["fair", "note"]


def test_a_logged_response_is_the_lognormal_model():
    priors = {"Intercept": "Normal(0, 3)", "x": "Normal(0, 1)", "sigma": "HalfNormal(1)"}
    with pm.Model() as by_hand:
        mean = pm.Normal("Intercept") + pm.Normal("x") * DATA["x"].to_numpy()
        pm.LogNormal("y", mean, pm.HalfNormal("sigma"), observed=DATA["y"])
    logged = mvb.build("linear", DATA, formula="log(y) ~ x")
    choice = mvb.choose({"logged": logged, "by_hand": by_hand}, priors=priors)
    ours, theirs = (row for _, row in choice.summary().iterrows())
    assert ours["log_likelihood"] == pytest.approx(theirs["log_likelihood"], abs=1e-6)
    assert ours["log_evidence"] == pytest.approx(theirs["log_evidence"], abs=0.02)
    assert ours["elpd_loo"] == pytest.approx(theirs["elpd_loo"], abs=0.3)
    assert "Jacobian" in choice.verdict()[-1]


def maximised(name, formula):
    with fitting():
        pipeline = prepare(mvb.build(name, DATA, formula=formula), Settings())
        return Fitted(pipeline, pipeline.maximise(intervals=False), None)


def between(one, other, nested=None):
    fits = maximised(*one), maximised(*other)
    with fitting():
        return nested_test(*fits, nested)


def test_poisson_regressions_get_the_likelihood_ratio_test_in_either_order():
    small, large = (
        smf.glm(f, DATA, family=sm.families.Poisson()).fit() for f in ("n ~ x", "n ~ x + g")
    )
    expected = stats.chi2(5).sf(2 * (large.llf - small.llf))
    assert between(("poisson", "n ~ x + g"), ("poisson", "n ~ x")).value == pytest.approx(expected)


def test_the_poisson_is_on_the_negative_binomials_boundary():
    small = smf.poisson("n ~ x", DATA).fit(disp=False)
    large = smf.negativebinomial("n ~ x", DATA).fit(disp=False)
    expected = stats.chi2(1).sf(2 * (large.llf - small.llf)) / 2
    found = between(("poisson", "n ~ x"), ("negative-binomial", "n ~ x"))
    assert found.value == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("small", "large", "reference"),
    [
        ("y ~ I(x + z)", "y ~ x + z", "F"),
        ("y ~ x", "y ~ z + g", ""),
        ("y ~ x", "log(y) ~ x + z", ""),
        ("y ~ x", "y ~ x + (1 | g)", "mixture"),
    ],
)
def test_built_in_regressions_know_whether_they_are_nested(small, large, reference):
    found = between(("linear", small), ("linear", large))
    assert found.reference == reference
    assert bool(found.note) == np.isnan(found.value) == (not reference)


@pytest.mark.parametrize(("name", "response"), [("linear", "y"), ("poisson", "n")])
def test_collinear_terms_are_counted_once(name, response):
    fits = [maximised(name, f"{response} ~ x + z{more}") for more in ("", " + I(x - z)")]
    with fitting():
        assert count_parameters(fits[0]) == count_parameters(fits[1])


def linear(data=DATA, formula="y ~ x"):
    return mvb.build("linear", data, formula=formula)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: linear(DATA[1:]), "48 and 47 observations"),
        (lambda: linear(DATA[::-1]), "not in the same order"),
        (lambda: linear(formula="z ~ x"), "observed values differ"),
        (lambda: linear(formula="I((y - 3)**2) ~ x"), "observed values differ"),
        (lambda: mvb.build("poisson", DATA, formula="n ~ x"), "not on one scale"),
        (lambda: "linear", "In the model 'other'"),
    ],
)
def test_models_that_cannot_be_compared_are_refused_before_any_fit(other, message):
    stages = []
    with pytest.raises(mvb.InputError, match=message):
        mvb.choose({"line": linear(), "other": other()}, progress=stages.append)
    assert stages == ["Reading the models"]


@pytest.mark.parametrize("count", [1, 9])
def test_two_to_eight_models(count):
    with pytest.raises(mvb.InputError, match="2 to 8"):
        mvb.choose(dict.fromkeys("abcdefghi"[:count], linear()))


def test_the_command_fits_the_common_rows_and_says_so(tmp_path):
    holed = DATA.assign(x=DATA["x"].mask(DATA.index < 2), z=DATA["z"].mask(DATA.index == 5))
    holed.to_csv(tmp_path / "data.csv", index=False)
    words = ["choose", "linear", str(tmp_path / "data.csv"), "--out", str(tmp_path / "out")]
    run = CliRunner().invoke(main, [*words, "--formula", "y ~ x", "--formula", "y ~ z"])
    assert run.exit_code == 0, run.output
    assert "the 45 rows of 48 that are complete" in " ".join(run.output.split())
    saved = mvb.load(tmp_path / "out")
    expected = [smf.ols(f, holed.dropna()).fit().llf for f in ("y ~ x", "y ~ z")]
    assert saved.summary()["log_likelihood"].tolist() == pytest.approx(expected)
    assert saved.findings.description.command.endswith("--formula 'y ~ x' --formula 'y ~ z'")


def test_a_change_from_baseline_is_nested_in_the_regression_on_it():
    found = between(("linear", "I(y - z) ~ x"), ("linear", "y ~ x + z"))
    assert found.value == pytest.approx(smf.ols("y ~ x + z", DATA).fit().t_test("z = 1").pvalue)


def test_saying_so_does_not_nest_formulas_that_are_not():
    assert np.isnan(between(("linear", "y ~ x"), ("linear", "y ~ z + g"), nested=True).value)


def by_hand(observe):
    with pm.Model() as model:
        observe(pm.Normal("a"))
    return model


def test_hand_written_models_are_searched_for_the_place_of_the_null():
    counts, x = np.repeat([0, 1, 2, 3, 4], [16, 10, 10, 6, 3]), DATA["x"].to_numpy()

    def p(small, large):
        models = by_hand(small), by_hand(large)
        with fitting():
            pipelines = [prepare(model, Settings()) for model in models]
            return nested_test(
                *(Fitted(q, q.maximise(intervals=False), None) for q in pipelines), True
            )

    inflated = p(
        lambda a: pm.Poisson("y", np.exp(a), observed=counts),
        lambda a: pm.ZeroInflatedPoisson("y", pm.Beta("psi", 1, 1), np.exp(a), observed=counts),
    )
    assert inflated.value == pytest.approx(stats.chi2(1).sf(inflated.statistic) / 2)
    assert inflated.statistic > 3
    curved = p(
        lambda a: pm.Poisson("y", np.exp(a), observed=DATA["n"]),
        lambda a: pm.Poisson(
            "y", np.exp(a + pm.Normal("b") * np.exp(pm.Normal("k") * x)), observed=DATA["n"]
        ),
    )
    assert np.isnan(curved.value)
    assert "does not depend on k" in curved.note


CAPPED = np.minimum(DATA["y"].to_numpy(), 3.5)


def tobit(a):
    pm.Censored("y", pm.Normal.dist(a), None, 3.5, observed=CAPPED)


def censored_by_a_flag(tail):
    def logp(y, a):
        return pm.math.switch(CAPPED == 3.5, tail(y, a), pm.logp(pm.Normal.dist(a), y))

    return lambda a: pm.CustomDist("y", a, logp=logp, observed=CAPPED)


def exponential(a):
    pm.CustomDist("y", a, logp=lambda y, a: a - np.exp(a) * y, observed=CAPPED)


CENSORED = {
    "PyMC's": tobit,
    "at the value": censored_by_a_flag(lambda y, a: pm.logcdf(pm.Normal.dist(-a), -y)),
    "at a limit": censored_by_a_flag(lambda _, a: pm.logcdf(pm.Normal.dist(-a), -3.5)),
}


def on_one_scale(*models):
    with fitting():
        return common_scale({i: FactoredModel(model, {}) for i, model in enumerate(models)})


@pytest.mark.parametrize("censored", CENSORED.values(), ids=CENSORED)
def test_a_point_mass_is_set_against_a_point_mass_and_not_a_density(censored):
    assert on_one_scale(by_hand(censored), by_hand(tobit)) == {0: 0, 1: 0}
    with pytest.raises(mvb.InputError, match="depend on the units"):
        on_one_scale(by_hand(censored), by_hand(exponential))


def test_a_point_mass_is_seen_beside_a_transformed_response():
    logged = linear(DATA.assign(y=CAPPED), "log(y) ~ x")
    assert on_one_scale(logged, by_hand(exponential))[0] == pytest.approx(-np.log(CAPPED))
    with pytest.raises(mvb.InputError, match="depend on the units"):
        on_one_scale(logged, by_hand(tobit))


def test_bic_counts_the_rows_of_a_series_and_loo_does_not_leave_it_out_whole():
    y = DATA["x"].to_numpy()
    series = by_hand(lambda a: pm.AR("y", [a], init_dist=pm.Normal.dist(), observed=y))
    choice = mvb.choose(
        {"series": series, "noise": by_hand(lambda a: pm.Normal("y", a, observed=y))}
    )
    residuals = np.append(y[0], sm.OLS(y[1:], y[:-1]).fit().resid)
    row = choice.summary().join(choice.diagnostics()).loc["series"]
    assert row["bic"] == pytest.approx(np.log(48) - 2 * stats.norm.logpdf(residuals).sum())
    assert np.isnan(row["elpd_loo"])
    assert "joint density" in row["note"]


NEIGHBOURS = np.eye(3, k=1, dtype=int) + np.eye(3, k=-1, dtype=int)


@pytest.mark.parametrize(
    ("prior", "clause"),
    [
        (lambda: pm.CAR("v", np.zeros(3), NEIGHBOURS, 0.5, 1), "out of the CAR density"),
        (lambda: pm.ICAR("v", NEIGHBOURS), "out of the ICAR density"),
        (lambda: pm.GaussianRandomWalk("v", init_dist=pm.Flat.dist(), shape=3), "is flat"),
    ],
)
def test_densities_that_pymc_does_not_normalise_give_no_evidence(prior, clause):
    with fitting(), pm.Model(model=None) as model:
        pm.Normal("y", prior(), observed=[1.0, 2, 3])
        factors = FactoredModel(model, {})
        (found,) = unnormalised(Priors(factors, factors))
    assert clause in found.clause


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_rows_that_agree_only_in_their_first_draws_are_smoothed_apart():
    logs = -np.random.default_rng(0).exponential([[0.1], [0.6]], (2, 1000))
    logs[:, :100] = 0
    with fitting():
        elpd, _, k = loo._smoothed(logs[[0, 1, 0]], 1.0)
    theirs = array_stats.loo(logs[[0, 1, 0], None])
    assert np.array([elpd, k]) == pytest.approx(np.array(theirs[:2]))
