"""The checks on a model: against statsmodels and SciPy, on planted faults, and on sound data."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
from scipy import special, stats

import mle_vs_bayes as mvb
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.pipeline import prepare
from mle_vs_bayes.fit.predictive.checks import check_fit
from mle_vs_bayes.results.settings import Settings

X = np.linspace(-2, 2, 60)


def checked(model):
    with fitting():
        fit = prepare(model, Settings())
        return check_fit(fit.likelihood, fit.maximise(intervals=False), 0)


def by_kind(model):
    return {check.kind: check for check in checked(model).checks}


def flagged(checks):
    return {kind for kind, check in checks.items() if check.flagged}


def regression(name, y, x=X, **columns):
    options = {"trials": "n"} if "n" in columns else {}
    return mvb.build(name, {"x": x, "y": y, **columns}, formula="y ~ x", **options)


def by_hand(observe):
    with pm.Model() as model:
        observe(pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * X)
    return model


def noise():
    return pm.HalfNormal("sigma", 5)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_linear_model_gets_the_textbook_tests(rng):
    y = X + rng.normal(size=60)
    checks, line = by_kind(regression("linear", y)), sm.OLS(y, np.vander(X, 2)).fit()
    assert list(checks) == ["outliers", "pattern", "spread", "autocorrelation"]
    assert not flagged(checks)
    t, _, p = line.outlier_test().T
    assert checks["outliers"].statistic == pytest.approx(np.abs(t).max())
    assert checks["outliers"].p_value == pytest.approx(p.min())
    cubic = sm.OLS(y, np.vander(X, 4)).fit()
    robust = cubic.get_robustcov_results("HC2").f_test(np.eye(4)[:2]).pvalue
    assert checks["pattern"].statistic == pytest.approx(1 - cubic.ssr / line.ssr)
    assert checks["pattern"].p_value == pytest.approx(max(cubic.compare_f_test(line)[1], robust))
    thirds = line.get_influence().resid_studentized_internal.reshape(3, 20)
    assert checks["spread"].p_value == pytest.approx(stats.levene(*thirds).pvalue)


def test_overdispersion_is_pearsons(rng):
    y, arm = rng.negative_binomial(1, 1 / 44, 60), np.arange(60) % 2
    checks = by_kind(regression("poisson", y, arm))
    glm = sm.GLM(y, np.vander(arm, 2), sm.families.Poisson()).fit()
    assert checks["dispersion"].flagged
    assert checks["dispersion"].statistic == pytest.approx(glm.pearson_chi2 / 58)
    assert checks["dispersion"].factor == pytest.approx(np.sqrt(glm.pearson_chi2 / 58))
    assert "pattern" not in checks


def test_a_known_sd_gets_cochrans_q(rng):
    y = X + rng.normal(0, 1.5, 60)
    check = by_kind(by_hand(lambda mu: pm.Normal("y", mu, 1, observed=y)))["dispersion"]
    assert check.flagged
    assert check.p_value == pytest.approx(
        2 * stats.chi2.sf(sm.OLS(y, np.vander(X, 2)).fit().ssr, 58)
    )


def test_counts_that_vary_too_little_and_binomials_that_vary_too_much(rng):
    steady = by_kind(regression("poisson", rng.binomial(12, 0.85, 60)))["dispersion"]
    assert steady.flagged
    assert steady.statistic < 0.3
    y = rng.binomial(30, rng.beta(3, 3, 60))
    assert "dispersion" in flagged(by_kind(regression("logistic", y, n=np.full(60, 30))))


def test_excess_zeros_are_counted(rng):
    y = rng.poisson(np.exp(1.3 + 0.2 * X)) * (rng.random(60) < 0.7)
    check = by_kind(regression("poisson", y))["zeros"]
    means = sm.GLM(y, np.vander(X, 2), sm.families.Poisson()).fit().mu
    assert check.flagged
    assert (check.count, check.expected) == (np.sum(y == 0), pytest.approx(np.exp(-means).sum()))


@pytest.mark.parametrize(("rows", "wild"), [(5, 1), (100, 1), (100, 12)])
def test_outliers_cannot_hide_behind_the_sd_that_they_inflate(rng, rows, wild):
    y = np.r_[rng.normal(170, 7, rows - wild), [9999] * wild]
    with pm.Model() as model:
        pm.Normal("height", pm.Flat("mu"), noise(), observed=y)
    (check,) = checked(model).flagged
    assert (check.kind, check.flagged, check.count) == ("outliers", True, wild)
    assert check.factor == pytest.approx(y.std() / y[:-wild].std())
    assert check.outliers[0].value == 9999
    assert check.outliers[0].place in [f"height[{i}]" for i in range(rows - wild, rows)]


def test_an_outlier_is_named_as_its_owner_knows_it(rng, tmp_path):
    table = pd.DataFrame({"x": X, "y": X + rng.normal(size=60)}, index=range(101, 161))
    table.loc[103, "x"], table.loc[110, "y"] = np.nan, -50
    table.to_csv(tmp_path / "data.csv", index=False)
    for data, place in ((table, "row 110"), (tmp_path / "data.csv", "line 11")):
        checks = by_kind(mvb.build("linear", data, formula="y ~ x"))
        assert flagged(checks) == {"outliers"}
        ((found,),) = [checks["outliers"].outliers]
        assert (found.place, found.value, found.high) == (place, -50, False)
    table.loc[105, "y"] = np.nan
    table.to_csv(tmp_path / "data.csv", index=False)
    check = by_kind(mvb.build("normal", tmp_path / "data.csv", column="y"))["outliers"]
    assert check.outliers[0].place == "line 11"


@pytest.mark.filterwarnings("ignore:Data in y contains missing values")
def test_an_outlier_keeps_its_place_among_missing_values(rng):
    y = rng.normal(size=60)
    y[[3, 10]], y[40] = np.nan, 50
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), noise(), observed=y)
    assert [outlier.place for outlier in by_kind(model)["outliers"].outliers] == ["y[40]"]


def test_rounded_values_with_ties_have_no_outlier():
    assert not checked(mvb.build("normal", {"y": [5, 5, 5, 5, 5, 5, 6]})).flagged


@pytest.mark.parametrize(
    "observe",
    [
        lambda mu, y: pm.Normal("y", mu, noise(), observed=y),
        lambda mu, y: pm.SkewNormal("y", mu=mu, sigma=0.5, alpha=0, observed=y),
    ],
    ids=["normal", "with no CDF"],
)
def test_a_symmetric_parabola_is_a_pattern(rng, observe):
    y = X**2 + rng.normal(0, 0.4, 60)
    checks = by_kind(by_hand(lambda mu: observe(mu, y)))
    assert checks["pattern"].flagged
    assert checks["pattern"].against == "the predictor"


def test_the_predictor_with_the_curve_is_named(rng):
    x, z = rng.normal(size=(2, 400))
    y = rng.binomial(1, special.expit(x + z**2 - 1))
    checks = by_kind(mvb.build("logistic", {"x": x, "z": z, "y": y}, formula="y ~ x + z"))
    assert list(checks) == ["pattern", "autocorrelation"]
    assert (checks["pattern"].flagged, checks["pattern"].against) == (True, "z")


def test_unequal_spread_is_flagged_unless_the_model_has_it(rng):
    group = np.arange(60) % 2
    y = group + rng.normal(size=60) * (1 + 3 * group)
    check = by_kind(regression("linear", y, np.array(["a", "b"])[group]))["spread"]
    assert (check.flagged, check.against, check.groups) == (True, "x", ("b", "a"))
    assert check.statistic == pytest.approx(y[1::2].std() / y[::2].std())
    welch = by_hand(lambda mu: pm.Normal("y", mu, pm.HalfNormal("s", shape=2)[group], observed=y))
    assert list(by_kind(welch)) == ["outliers", "pattern", "autocorrelation"]


def test_two_ways_of_writing_a_model_get_the_same_checks(rng):
    y = X + rng.normal(size=60)

    def doubled(mu, sd, size):
        return 2 * pm.Normal.dist(mu, sd, size=size)

    custom = by_hand(lambda mu: pm.CustomDist("y", mu, noise(), dist=doubled, observed=y))
    plain = regression("linear", y)
    pd.testing.assert_frame_equal(checked(custom).table(), checked(plain).table(), rtol=1e-4)


def test_each_variable_is_checked_against_its_own_predictors(rng):
    with pm.Model() as model:
        x = pm.Normal("x", 0, 1, observed=rng.normal(size=60))
        pm.Normal("y", pm.Normal("b") * x, 1, observed=rng.normal(size=60))
    first = ["dispersion (x)", "outliers (x)"]
    kinds = "dispersion", "outliers", "pattern", "spread", "autocorrelation"
    second = [f"{kind} (y)" for kind in kinds]
    assert list(checked(model).table().index) == first + second


@pytest.mark.parametrize(
    "build",
    [
        lambda: mvb.build("coin", heads=3, flips=10),
        lambda: regression("linear", 1 + 2 * X),
        lambda: regression("logistic", X > 0),
        lambda: mvb.annotate(
            by_hand(lambda mu: (pm.Normal("y", mu, 1, observed=X**2), pm.Potential("rest", -mu))),
            potentials={"rest": "likelihood"},
        ),
    ],
    ids=["one count", "exact fit", "separation", "potential"],
)
def test_nothing_is_passed_where_nothing_can_be_checked(build):
    fit = checked(build())
    table, (reason,) = fit.table(), fit.unchecked.values()
    assert table.empty
    assert "failed" not in reason
    assert table.dtypes.to_dict() == {"statistic": float, "p_value": float, "flagged": bool}


def test_many_rows_do_not_flag_a_trivial_misfit(rng):
    x = rng.uniform(-1, 1, 100_000)
    y = x + 0.2 * x**2 + (1 + 0.05 * x) * rng.standard_t(12, x.size)
    fit = checked(regression("linear", y, x))
    assert [check.p_value < fit.level for check in fit.checks] == [True, True, True, False]
    assert not fit.flagged
    assert len(fit.views[0].scatters[0].x) <= 500


def test_data_from_the_model_itself_are_seldom_flagged(rng):
    draws = {
        "linear": rng.normal,
        "poisson": lambda eta: rng.poisson(np.exp(eta + 1)),
        "logistic": lambda eta: rng.binomial(10, special.expit(eta)),
    }
    reports = []
    for name, draw in draws.items():
        for rows, replicates in ((5, 10), (5000, 10)):
            x = rng.normal(size=rows)
            trials = {"n": np.full(rows, 10)} if name == "logistic" else {}
            model = regression(name, draw(x / 2), x, **trials)
            with fitting():
                pipeline = prepare(model, Settings())
                for seed in range(replicates):
                    fit = pipeline.with_data({"y": draw(x / 2)})
                    reports.append(check_fit(fit.likelihood, fit.maximise(intervals=False), seed))
    assert all(report.checks for report in reports)
    assert np.mean([bool(report.flagged) for report in reports]) <= 0.05


def test_an_observation_at_the_end_of_its_range_is_no_outlier():
    with pm.Model() as model:
        y = np.random.default_rng(0).uniform(0, 10, 50)
        pm.Uniform("y", 0, pm.HalfNormal("top", 20), observed=y)
    with fitting():
        pipeline = prepare(model, Settings())
        assert not check_fit(pipeline.likelihood, pipeline.maximise(intervals=False), 1).flagged


def test_the_dispersion_of_paired_counts_is_that_within_the_pairs(rng):
    g, x = np.divmod(np.arange(400), 2)
    y = 4 * rng.poisson(np.exp(3 + rng.normal(size=200)[g] + 0.2 * x))
    model = mvb.build("poisson", {"y": y, "x": x, "g": g}, formula="y ~ x + (1 | g)")
    fixed = sm.GLM(y, np.c_[np.eye(200)[g], x], sm.families.Poisson()).fit()
    expected = fixed.pearson_chi2 / fixed.df_resid
    assert by_kind(model)["dispersion"].statistic == pytest.approx(expected, rel=0.1)
