"""Checks on hierarchies, and on rows that are not independent: against refits and statsmodels."""

import pickle

import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.sparse
import pytest
import statsmodels.formula.api as smf
from scipy import signal, sparse, special, stats
from statsmodels.tsa.stattools import acf

import mle_vs_bayes as mvb
from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.pipeline import prepare
from mle_vs_bayes.fit.predictive import checks
from mle_vs_bayes.results.settings import Settings


def checked(model, data=None, formula=None, failures=0):
    model = model if data is None else mvb.build(model, data, formula=formula)
    with fitting():
        fit = prepare(model, Settings())
        found = checks.check_fit(fit.likelihood, fit.maximise(intervals=False), 0)
    assert len(found.unchecked) == failures
    return found


def flags(*arguments):
    return {check.kind: check for check in checked(*arguments).flagged}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def panel(rng):
    g, t = np.indices((24, 6)).reshape(2, -1)
    level, noise = rng.normal(0, 1.5, 24)[g], rng.normal(size=g.size)
    table = pd.DataFrame({"id": [f"s{i}" for i in g], "t": t, "arm": g % 2, "y": level + t + noise})
    return table.assign(level=level, fan=table["y"] + rng.normal(size=24)[g] * (t - 2.5))


def error(data, formula, row, **groups):
    fit = smf.mixedlm(formula, data, **groups).fit() if groups else smf.ols(formula, data).fit()
    return fit.bse[row]


def test_counts_that_vary_too_much_within_their_groups(rng, panel):
    mean = np.exp(2 + panel["level"] / 3)
    panel["k"], panel["sound"] = rng.negative_binomial(mean / 4, 1 / 5), rng.poisson(mean)
    assert flags("poisson", panel, "k ~ t + (1 | id)")["dispersion"].statistic == pytest.approx(
        5, 0.3
    )
    assert not flags("poisson", panel, "sound ~ t + (1 | id)")
    panel["sound"] *= rng.random(len(panel)) < 0.8
    assert "zeros" in flags("poisson", panel, "sound ~ t + (1 | id)")


def test_residuals_in_small_groups_have_their_full_spread(rng):
    g = np.arange(1600) // 2
    k = rng.poisson(np.exp(1 + rng.normal(0, 0.8, 800)[g]))
    fit = checked("poisson", {"k": k, "g": g}, "k ~ (1 | g)")
    assert fit.table().loc["dispersion", "statistic"] == pytest.approx(1, abs=0.12)
    (effects,) = fit.effects
    assert (effects.variable, effects.rows) == ("Intercept | g", 800)
    assert np.polyfit(effects.normal, effects.ordered, 1)[0] == pytest.approx(1, abs=0.15)


def test_slopes_that_differ_change_the_error_as_a_refit_does(panel):
    check = flags("linear", panel, "fan ~ t + arm + (1 | id)")["slopes"]
    before, after = (
        error(panel, "fan ~ t + arm", "t", groups="id", re_formula=terms) for terms in ("1", "t")
    )
    assert (check.against, check.groups, check.coefficient) == ("t", ("id",), "t")
    assert check.factor == pytest.approx(after / before, rel=0.05)
    assert "slopes" not in checked("linear", panel, "fan ~ t + arm + (t | id)").table().index
    assert not flags("linear", panel, "y ~ t + arm + (1 | id)")
    theirs = flags(bambi.Model("fan ~ t + arm + (1 | id)", panel))["slopes"]
    assert (theirs.against, theirs.groups) == ("t", ("id",))
    assert theirs.factor == pytest.approx(check.factor, rel=1e-3)


def test_a_slip_of_the_pen_is_found_without_blaming_its_group(panel):
    panel.loc[40, "y"] += 200
    (check,) = checked("linear", panel, "y ~ t + (1 | id)").flagged
    assert [outlier.place for outlier in check.outliers] == ["row 40"]


def test_a_study_far_from_the_others_is_an_outlier():
    studies = {"effect": [0.1, 0.2, 0.15, 0.3, 2.5, 0.05, 0.22], "se": [0.1] * 7}
    check = flags(mvb.build("meta-analysis", studies))["outliers"]
    others = np.delete(studies["effect"], 4)
    assert check.statistic == pytest.approx(
        (2.5 - others.mean()) / others.std(ddof=1) / (7 / 6) ** 0.5, 1e-4
    )


@pytest.mark.parametrize(("formula", "row"), [("y ~ t + arm", "arm"), ("y ~ t", "t")])
@pytest.mark.parametrize("form", ["in order", "shuffled", "numbered", "concatenated", "bambi"])
def test_a_grouping_that_is_left_out_changes_the_error_as_a_refit_does(panel, formula, row, form):
    expected = error(panel, formula, row, groups="id") / error(panel, formula, row)
    data = panel.drop(columns=["level", "fan"])
    data = {
        "shuffled": data.sample(frac=1, random_state=0),
        "numbered": data.assign(id=pd.factorize(data["id"])[0]),
        "concatenated": pd.concat([data[:1].assign(y=np.nan), data.set_axis(data.index % 50)]),
    }.get(form, data)
    found = flags(bambi.Model(formula, data)) if form == "bambi" else flags("linear", data, formula)
    assert list(found) == ["clustering"]
    check = found["clustering"]
    assert (check.groups, check.coefficient) == (("id",), row)
    assert check.factor == pytest.approx(expected, rel=0.02)


def test_a_grouping_above_the_models_own_is_found(rng):
    school, room, _ = np.indices((12, 3, 5)).reshape(3, -1)
    y = (
        rng.normal(0, 2, 12)[school]
        + rng.normal(0, 0.5, (12, 3))[school, room]
        + rng.normal(size=180)
    )
    data = {"y": y, "arm": school % 2, "school": school, "room": 3 * school + room}
    check = flags("linear", data, "y ~ arm + (1 | room)")["clustering"]
    assert (check.groups, check.factor) == (("school",), pytest.approx(3**0.5, rel=0.1))


def test_yes_or_no_in_clusters(rng):
    g = np.arange(400) // 20
    y = rng.binomial(1, special.expit(rng.normal(0, 1.2, 20)[g]))
    assert list(flags("logistic", {"y": y, "arm": g % 2, "clinic": g}, "y ~ arm")) == ["clustering"]


def test_a_drifting_series_is_autocorrelated_and_not_curved(rng):
    y = signal.lfilter([1], [1, -0.85], rng.normal(size=100))
    data = pd.DataFrame({"year": 1900 + np.arange(100), "y": y})
    found, line = flags("linear", data, "y ~ year"), smf.ols("y ~ year", data).fit()
    assert list(found) == ["autocorrelation"]
    correlation = line.resid[1:].to_numpy() @ line.resid[:-1] / line.ssr
    assert found["autocorrelation"].statistic == pytest.approx(correlation)
    x, lags = data["year"] - data["year"].mean(), np.abs(np.subtract.outer(*[range(100)] * 2))
    assert found["autocorrelation"].factor ** 2 == pytest.approx(
        x @ correlation**lags @ x / (x @ x)
    )
    unused_time = flags("linear", data, "y ~ 1")["autocorrelation"]
    assert unused_time.statistic == pytest.approx(acf(y)[1])
    data["y"] = (x / 20) ** 2 + rng.normal(size=100)
    assert list(flags("linear", data, "y ~ year")) == ["pattern"]


@pytest.mark.parametrize("order", [["y"], ["arm", "y"], ["sex"], ["sex", "y"], ["age"], ["dose"]])
def test_sorting_and_other_columns_are_not_dependence(rng, order):
    data = pd.DataFrame({"arm": rng.integers(2, size=200), "age": rng.integers(20, 45, 200)})
    data["sex"], data["dose"] = rng.choice(["f", "m"], 200), rng.integers(6, size=200) / 4
    data["y"] = 2 * (data["sex"] == "f") + data["age"] / 5 + 2 * data["dose"] + rng.normal(size=200)
    data["grade"] = pd.qcut(data["y"], 6, labels=list("ABCDEF"))
    for formula in ("y ~ arm", "y ~ 1"):
        assert not flags("linear", data.sort_values(order, ascending=False), formula)


def test_a_second_measurement_of_the_response_is_no_grouping(rng):
    y = rng.normal(70, 12, 200)
    reported = np.round(y + rng.normal(size=200))
    assert not flags("linear", {"y": y, "reported": reported}, "y ~ 1")


def test_a_pickled_model_holds_no_value_of_an_unused_column(panel):
    unused = annotation_of(mvb.build("linear", panel, formula="y ~ t")).unused
    assert "id" in unused
    assert b"s23" not in pickle.dumps(unused)


def test_a_curve_is_blamed_on_its_predictor(rng):
    data = pd.DataFrame({"age": rng.normal(size=200), "dose": rng.uniform(0, 4, 200)})
    data["y"] = data["age"] / 9 + data["dose"] ** 2 + rng.normal(size=200)
    for arguments in ([bambi.Model("y ~ age + dose", data)], ["linear", data, "y ~ age + dose"]):
        assert flags(*arguments)["pattern"].against == "dose"


def test_costs_with_a_longer_tail_than_the_gammas_are_overdispersed(rng):
    y = np.exp(rng.normal(0, 1.3, 300))
    with pm.Model() as model:
        shape = pm.HalfNormal("shape", 5)
        pm.Gamma("y", shape, shape / pm.HalfNormal("mean", 9), observed=y)
    expected = y.var(ddof=1) / y.mean() ** 2 * stats.gamma.fit(y, floc=0)[0]
    check = flags(model)["dispersion"]
    assert (check.statistic, check.factor**2) == pytest.approx([expected] * 2, rel=1e-4)


def test_a_frequency_table_gives_what_its_rows_would(rng):
    rows = pd.DataFrame({"x": rng.integers(3, size=500)})
    rows["y"] = rng.poisson(np.exp(0.3 * rows["x"]))
    table = rows.value_counts().reset_index(name="w")
    choices = []
    for left, data in (("weighted(y, w)", table), ("y", rows)):
        models = {x: bambi.Model(f"{left} ~ {x}", data, family="poisson") for x in ("1", "x")}
        choices.append(mvb.choose(models, nested=True))
    short, long = (choice.summary() for choice in choices)
    pd.testing.assert_frame_equal(short[["bic", "p_value"]], long[["bic", "p_value"]])
    assert short["elpd_loo"].tolist() == pytest.approx(long["elpd_loo"].tolist(), abs=0.5)
    short, long = (
        c.findings.models[1].fit_checks.table().loc[["dispersion", "zeros"]] for c in choices
    )
    pd.testing.assert_frame_equal(short, long, rtol=1e-4)
    interval = mvb.fit_mle(bambi.Model("weighted(y, w) ~ x", table)).summary().loc["x"]
    expected = smf.ols("y ~ x", rows).fit().conf_int().loc["x"].tolist()
    assert interval[["ci_lb", "ci_ub"]].tolist() == pytest.approx(expected, abs=1e-6)
    halves = bambi.Model("weighted(y, w) ~ x", table.assign(w=table["w"] / 2), family="poisson")
    assert "not whole" in checked(halves, failures=1).unchecked[""]


def test_a_sparse_design_is_checked(rng):
    X = sparse.random(200, 4, 0.3, format="csr", random_state=0)
    with pm.Model() as model:
        slopes = pm.Normal("b", shape=(4, 1))
        mean = pytensor.sparse.structured_dot(pytensor.sparse.as_sparse_variable(X), slopes)
        pm.Normal("y", mean[:, 0], pm.HalfNormal("sigma"), observed=rng.normal(size=200))
    assert "pattern" in checked(model).table().index


def test_a_failure_in_a_check_is_told_and_costs_nothing(monkeypatch):
    monkeypatch.setattr(checks, "spread", None)
    with pytest.warns(RuntimeWarning, match="report this fault"):
        result = mvb.compare(mvb.build("linear"))
    assert result.summary()["mle"].notna().all()
    assert "not checked: the checks themselves failed (TypeError" in result.verdict()[-1]
