"""A regression in one file, with its own names and an extra column, gets the whole report."""

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import integrate, stats

import mle_vs_bayes as mvb
from mle_vs_bayes.annotation import Term, annotation_of
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.evidence.choice.nesting import nested_test
from mle_vs_bayes.fit.evidence.choice.special_cases import is_special_case
from mle_vs_bayes.fit.evidence.fitted import Fitted
from mle_vs_bayes.fit.pipeline import prepare
from mle_vs_bayes.results.settings import Settings

RATES = '''"""Claims per year at risk."""

import pymc as pm

import mle_vs_bayes as mvb
from mle_vs_bayes import modelling

EXAMPLE = {"formula": "claims ~ age + area", "exposure": "years"}
NAMES = {"X": "features", "beta": "weights", "expected": "mean", "exposure": "at_risk"}


def build(data, *, formula: str, exposure: str):
    design = modelling.read_design(data, formula, extras={"exposure": exposure}, groups=True)
    counts = modelling.counts(design.response)
    with pm.Model() as model:
        weights = pm.Normal("weights", 0, modelling.log_scales(design, counts))
        log_rate = pm.Data("features", design.X) @ weights
        if design.groups:
            log_rate += modelling.group_effects(design, link=True)
        time = pm.Data("at_risk", design.extras["exposure"].to_numpy())
        mean = pm.Deterministic("mean", pm.math.exp(log_rate + pm.math.log(time)))
        pm.Poisson("events", mean, observed=counts)
    design.annotate(
        model, observed=counts, outcome="events", link="log", ratio="rate ratio", names=NAMES
    )
    return mvb.annotate(model, default_priors=True)
'''
CENSORED = """
import numpy as np
import pymc as pm

from mle_vs_bayes import modelling


def build(data, *, formula: str, status: str):
    design = modelling.read_design(data, formula, extras={"status": (status, modelling.outcomes)})
    y, (seen, _) = design.response.to_numpy(), modelling.events(design.extras["status"], "yes")
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 10, shape=len(design.terms))
        expected = pm.Deterministic("expected", pm.Data("X", design.X) @ beta)
        noise = pm.Normal.dist(expected, pm.HalfNormal("spread", 10))
        pm.Censored("y", noise, upper=pm.math.where(pm.Data("status", seen), np.inf, y), observed=y)
    return design.annotate(model, observed=y, names={"sigma": "spread"})
"""

RNG, ROWS = np.random.default_rng(3), 90
DATA = pd.DataFrame({"age": RNG.normal(size=ROWS), "area": np.resize([*"abc"], ROWS)})
DATA["years"], DATA["km"] = RNG.uniform(0.5, 6, (2, ROWS))
DATA["g"] = np.arange(ROWS) // 9
DATA["claims"] = RNG.poisson(
    DATA["years"] * np.exp(0.15 * DATA["age"] + 0.3 * (DATA["area"] == "b"))
)
DATA["y"] = DATA["age"] + RNG.normal(size=10)[DATA["g"]] + RNG.normal(size=ROWS)
DATA["died"], DATA["left"] = RNG.choice(["yes", "no"], (2, ROWS), p=[0.7, 0.3])


def glm(formula):
    return smf.glm(formula, DATA, family=sm.families.Poisson(), exposure=DATA["years"]).fit()


def written(text, folder):
    (folder / "mine.py").write_text(text)
    return folder / "mine.py"


@pytest.fixture(scope="module")
def rates(tmp_path_factory):
    path = written(RATES, tmp_path_factory.mktemp("rates"))
    incomplete = DATA.iloc[:1].assign(years=np.nan)
    pd.concat([DATA, incomplete]).to_csv(path.with_suffix(".csv"), index=False)
    return path


@pytest.fixture(scope="module")
def result(rates):
    return mvb.compare(mvb.build(rates), null={"age": 0})


def maximised(model):
    with fitting():
        pipeline = prepare(model, Settings())
        return Fitted(pipeline, pipeline.maximise(intervals=False), None)


def nested(small, large):
    with fitting():
        return is_special_case(maximised(small), maximised(large))


def test_the_design_is_declared_under_the_files_own_names(rates):
    about = annotation_of(mvb.build(rates))
    design = about.design
    assert (design.response, design.matrices) == ("events", {"weights": "features"})
    assert (design.link, design.extras) == ("log", {"exposure": "at_risk"})
    assert design.predictors == ("age", "area", "years")
    assert design.terms == (
        Term("1", ("Intercept",), intercept=True),
        Term("age", ("age",)),
        Term("area", ("area[T.b]", "area[T.c]")),
    )
    assert (about.rows_used, about.rows_dropped) == (ROWS, 1)


def test_its_ratios_are_statsmodels_and_reach_the_report(result, tmp_path):
    ratios = result.ratios()["mle"]
    assert ratios.to_dict() == pytest.approx(
        np.exp(glm("claims ~ age + area").params).drop("Intercept").to_dict()
    )
    result.save(tmp_path)
    assert "rate ratio" in (tmp_path / "report.md").read_text("utf-8").lower()


def test_new_rows_bring_their_own_exposure(result):
    new = pd.DataFrame({"age": [-1, 2, 2], "area": [*"abb"], "years": [1, 3, 30]})
    theirs = glm("claims ~ age + area").get_prediction(new, exposure=new["years"]).summary_frame()
    found = result.predict(new)
    np.testing.assert_allclose(
        found[["mle", "ci_lb", "ci_ub"]], theirs.drop(columns="mean_se"), rtol=1e-4
    )
    np.testing.assert_array_equal(found["plug_in_ub"], stats.poisson.ppf(0.975, theirs["mean"]))
    assert found["post_mean"][2] == pytest.approx(10 * found["post_mean"][1])
    with pytest.raises(mvb.InputError, match="years"):
        result.predict(new.drop(columns="years"))


def test_it_is_checked(result):
    theirs, checks = glm("claims ~ age + area"), result.fit_checks()
    pearson = theirs.pearson_chi2 / theirs.df_resid
    assert checks.loc["dispersion", "statistic"] == pytest.approx(pearson, rel=1e-4)
    assert {"zeros", "outliers", "pattern", "clustering"} <= set(checks.index)


def zellner_siow(deviance, dof):
    """The test-based Bayes factor of Held, Sabanés Bové and Gravestock (2015), with r = √2/4."""

    def integrand(g):
        given_g = (1 + g) ** (-dof / 2) * np.exp(g / (1 + g) * deviance / 2)
        return given_g * stats.invgamma.pdf(g, 0.5, scale=ROWS / 16)

    return np.log(integrate.quad(integrand, 0, np.inf)[0])


def test_a_slope_gets_the_default_bayes_factor(result):
    deviance = 2 * (glm("claims ~ age + area").llf - glm("claims ~ area").llf)
    found = result.tests().loc["age"]
    assert found["p_value"] == pytest.approx(stats.chi2(1).sf(deviance), rel=1e-4)
    assert found["log_bf10"] == pytest.approx(zellner_siow(deviance, 1), abs=1e-3)


def test_choose_knows_that_its_formulas_are_nested(rates, result):
    small = mvb.build(rates, formula="claims ~ age")
    found = mvb.choose({"small": small, "large": result}).summary().loc["large"]
    deviance = 2 * (glm("claims ~ age + area").llf - glm("claims ~ age").llf)
    assert found["p_value"] == pytest.approx(stats.chi2(2).sf(deviance), rel=1e-4)
    assert found["log_evidence"] == pytest.approx(zellner_siow(deviance, 2), abs=1e-3)


@pytest.mark.parametrize(
    ("small", "expected"),
    [
        ({"formula": "claims ~ area"}, True),
        ({"formula": "claims ~ km"}, False),
        ({"formula": "claims ~ area", "exposure": "km"}, None),
    ],
)
def test_nesting_needs_the_same_extra_column(rates, small, expected):
    large = mvb.build(rates, DATA, formula="claims ~ age + area + (1 | g)", exposure="years")
    assert nested(mvb.build(rates, DATA, **{"exposure": "years", **small}), large) is expected


def test_a_term_may_stand_in_for_an_extra_column_on_the_callers_word(rates):
    small = maximised(mvb.build(rates, DATA, formula="claims ~ age", exposure="years"))
    large = maximised(mvb.build("poisson", DATA, formula="claims ~ age + log(years)"))
    free = smf.poisson("claims ~ age + np.log(years)", DATA).fit(disp=False)
    expected = stats.chi2(1).sf(2 * (free.llf - glm("claims ~ age").llf))
    with fitting():
        assert np.isnan(nested_test(small, large, None).value)
        assert nested_test(small, large, True).value == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("status", "expected"), [("died", True), ("left", None)])
def test_a_censoring_column_decides_nesting_and_is_no_predictor(tmp_path, status, expected):
    path = written(CENSORED, tmp_path)
    large = mvb.build(path, DATA, formula="y ~ age + km", status="died")
    assert annotation_of(large).design.predictors == ("age", "km")
    assert annotation_of(large).design.noise == ("spread",)
    assert nested(mvb.build(path, DATA, formula="y ~ age", status=status), large) is expected


@pytest.mark.parametrize(("nu", "expected"), [(4, True), (5, False)])
def test_robust_regressions_are_nested_only_with_the_same_tails(nu, expected):
    small = mvb.build("robust", DATA, formula="y ~ age", nu=nu)
    assert nested(small, mvb.build("robust", DATA, formula="y ~ age + km")) is expected


@pytest.mark.parametrize(
    ("small", "large", "expected"),
    [
        (["y ~ age"], ["y ~ age + (1|g)"], True),
        (["y ~ (1|g)"], ["y ~ age + (1|area)"], False),
        (["y ~ km"], ["y ~ age + area"], False),
        (["y ~ age"], ["y ~ age", "sigma ~ km"], None),
    ],
)
def test_bambi_models_know_whether_they_are_nested(small, large, expected):
    assert nested(*(bmb.Model(bmb.Formula(*f), DATA) for f in (small, large))) is expected


def test_a_bambi_model_with_an_offset_is_tested_against_a_built_in_one():
    small = bmb.Model("claims ~ age + offset(np.log(years))", DATA, family="poisson")
    large = mvb.build("poisson", DATA, formula="claims ~ age + area + offset(log(years))")
    deviance = 2 * (glm("claims ~ age + area").llf - glm("claims ~ age").llf)
    with fitting():
        found = nested_test(maximised(small), maximised(large), None)
    assert found.value == pytest.approx(stats.chi2(2).sf(deviance), rel=1e-4)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"beta": "weights", ', "", "no variable 'beta'"),
        ('"exposure": "at_risk"', '"exposed": "at_risk"', "'exposed', which is no role"),
        ('"exposure"].to_numpy()', '"exposure"].to_numpy() / 12', "as they are"),
    ],
)
def test_a_wrong_declaration_is_refused(tmp_path, old, new, message):
    path = written(RATES.replace(old, new), tmp_path)
    with pytest.raises(mvb.InputError, match=message):
        mvb.build(path, DATA, formula="claims ~ age", exposure="years")
