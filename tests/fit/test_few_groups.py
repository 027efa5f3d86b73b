"""The cutoff for few groups, against t-tests, the analysis of variance and dense algebra."""

from pathlib import Path

import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

import mle_vs_bayes as mvb
from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.evidence.choice.nesting import nested_test
from mle_vs_bayes.fit.evidence.fitted import Fitted
from mle_vs_bayes.fit.evidence.hypotheses.nulls import read_nulls
from mle_vs_bayes.fit.evidence.hypotheses.p_values import likelihood_test
from mle_vs_bayes.fit.pipeline import prepare
from mle_vs_bayes.fit.predictive.predictions import Predictions
from mle_vs_bayes.results.settings import Settings

MEANS = np.array([10, 11.2, 12.1, 12.2, 13.6, 13.9])
CAGES = pd.DataFrame(
    {
        "y": np.add.outer(MEANS, [-0.3, 0.1, 0.4, -0.2]).ravel(),
        "cage": np.arange(24) // 4,
        "diet": np.arange(24) // 12,
    }
)


class Fit:
    """The likelihood's side alone, which needs no draws."""

    def __init__(self, model, data=None, formula=None, **options):
        model = model if data is None else mvb.build(model, data, formula=formula)
        with fitting():
            self.pipeline = prepare(model, Settings(**options))
            self.mle = self.pipeline.maximise(curves=False)
        self.rows = {e.name: e for e in self.mle.result.estimates}

    def ends(self, row):
        return [self.rows[row].lower, self.rows[row].upper]

    @fitting()
    def p(self, row, value=0.0):
        (null,) = read_nulls(self.pipeline.likelihood, {row: value})
        return likelihood_test(self.pipeline.likelihood, self.mle, null).p.value

    @fitting()
    def against(self, small, nested=None):
        return nested_test(*(Fitted(f.pipeline, f.mle, None) for f in (small, self)), nested).value

    @fitting()
    def predict(self, **rows):
        likelihood = self.pipeline.likelihood
        predictor = annotation_of(likelihood.factors.model).predictor
        return Predictions(likelihood, predictor, self.mle, {}, 0).table(pd.DataFrame(rows))


def cutoff(size, dof):
    return size * np.log1p(stats.t.ppf(0.975, dof) ** 2 / dof)


@pytest.mark.parametrize(
    ("effect", "se", "ends"),
    [
        ([0, 0.06, 0.377, 0.151, 0.141], [0.091, 0.104, 0.123, 0.023, 0.115], [0.029, 0.246]),
        (
            [0.48, -0.15, -0.08, 0.42, 0.17, 0.15],
            [0.03, 0.32, 0.33, 0.28, 0.27, 0.31],
            [-0.101, 0.54],
        ),
    ],
)
def test_a_dominant_study_leaves_the_others_their_say(effect, se, ends):
    fit = Fit(mvb.build("meta-analysis", {"effect": effect, "se": se}))
    assert fit.ends("mu") == pytest.approx(ends, abs=5e-4)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(2, 9), st.sampled_from([0, 0.2, 2]), st.integers(0, 999))
def test_studies_have_the_cutoff_for_their_number_at_any_spread(k, tau, seed):
    rng = np.random.default_rng(seed)
    se = np.exp(rng.normal(-1.5, 0.8, k))
    y = rng.normal(0, np.hypot(se, tau))
    fit = Fit(mvb.build("meta-analysis", {"effect": y, "se": se}))
    taus = np.geomspace(1e-5, 1e3, 20_000)[:, None]
    for end in fit.ends("mu"):
        best = stats.norm.logpdf(y, end, np.hypot(se, taus)).sum(axis=1).max()
        deviance = 2 * (fit.mle.result.log_likelihood - best)
        assert deviance == pytest.approx(cutoff(k, k - 1), abs=1e-3)
    assert fit.p("mu", fit.ends("mu")[0]) == pytest.approx(0.05, abs=1e-4)


def test_every_route_gives_the_t_test_of_the_cage_means():
    test = stats.ttest_ind(MEANS[3:], MEANS[:3])
    derived = {"second": "Intercept + diet", "size": "diet / sigma"}
    fit = Fit("linear", CAGES, "y ~ diet + (1 | cage)", derived=derived)
    assert fit.ends("diet") == pytest.approx(list(test.confidence_interval()), abs=1e-6)
    none = Fit("linear", CAGES, "y ~ 1 + (1 | cage)")
    assert [fit.p("diet"), fit.p("size"), fit.against(none)] == pytest.approx(
        [test.pvalue] * 3, 1e-4
    )
    predicted = fit.predict(diet=[1])[["ci_lb", "ci_ub"]]
    assert predicted.iloc[0].tolist() == pytest.approx(fit.ends("second"))

    data = CAGES.astype({"cage": str})
    large, small = (Fit(bambi.Model(f"y ~ {x} + (1 | cage)", data)) for x in ("diet", "1"))
    assert [large.p("diet"), large.against(small, True)] == pytest.approx([test.pvalue] * 2, 1e-4)


@pytest.mark.parametrize(
    "form", ["log-normal", "potential", "scalars", "censored", "truncated", "far ends", "vectors"]
)
def test_other_ways_to_write_the_cages_agree(form):
    with pm.Model() as model:
        a, b = pm.Normal("a", 10, 9), pm.Normal("b", 0, 9)
        tau, sigma = pm.HalfNormal("tau", 3), pm.HalfNormal("sigma", 3)
        if form == "scalars":
            u = pm.math.stack([pm.Normal(f"u{i}", a, tau) for i in range(6)])
        else:
            u = pm.Normal("u", a, tau, shape=6)
        mean, y = u[CAGES["cage"].to_numpy()] + b * CAGES["diet"].to_numpy(), CAGES["y"].to_numpy()
        if form == "potential":
            pm.Potential("y", pm.logp(pm.Normal.dist(mean, sigma), y).sum())
        elif form == "scalars":
            pm.Normal("y", mean, sigma, observed=y)
        elif form == "censored":
            pm.Censored("y", pm.Normal.dist(mean, sigma), None, 30, observed=y)
        elif form == "truncated":
            pm.TruncatedNormal("y", mean, sigma, lower=0, upper=30, observed=y)
        elif form == "far ends":
            pm.TruncatedNormal("y", mean, sigma, lower=-100, upper=300, observed=y)
        elif form == "vectors":
            pm.MvNormal("y", mean.reshape((6, 4)), sigma**2 * np.eye(4), observed=y.reshape(6, 4))
        else:
            pm.LogNormal("y", mean, sigma, observed=np.exp(y))
    fit = Fit(model, potentials={"y": "likelihood"} if form == "potential" else None)
    expected = stats.ttest_ind(MEANS[3:], MEANS[:3]).confidence_interval()
    assert fit.ends("b") == pytest.approx(list(expected), abs=5e-3)
    assert np.isnan(fit.rows["sigma"].dof)


def test_a_split_plot_has_the_tests_of_its_strata():
    rng, (block, variety, dose) = np.random.default_rng(1), np.indices((4, 3, 2)).reshape(3, -1)
    y = rng.normal(0, 9, 4)[block] + rng.normal(0, 3, (4, 3))[block, variety] + rng.normal(size=24)
    data = pd.DataFrame({"y": y, "block": block, "variety": variety, "dose": dose})
    formula = "y ~ {} + (1 | block/variety)"
    fit = Fit("linear", data, formula.format("C(variety) + dose"))
    plots = data.groupby(["block", "variety"], as_index=False)["y"].mean()
    between = smf.ols("y ~ C(block) + C(variety)", plots).fit()
    within = smf.ols("y ~ C(block) * C(variety) + dose", data).fit()
    for row, theirs in (("C(variety)[T.2]", between), ("dose", within)):
        assert fit.ends(row) == pytest.approx(theirs.conf_int().loc[row].tolist(), abs=1e-5)
    expected = between.wald_test_terms(scalar=True).table.loc["C(variety)", "pvalue"]
    small = Fit("linear", data, formula.format("dose"))
    assert fit.against(small) == pytest.approx(expected, rel=1e-4)
    recoded = Fit("linear", data, formula.format("0 + C(variety) + dose"))
    assert recoded.against(small) == pytest.approx(expected, rel=1e-4)
    assert 3 < fit.rows["Intercept"].dof < 6


def growth(groups=8):
    rng, (g, t) = np.random.default_rng(2), np.indices((groups, 5)).reshape(2, -1)
    y = rng.normal(0, 3, groups)[g] + rng.normal(1, 1, groups)[g] * t + rng.normal(0, 0.5, g.size)
    return pd.DataFrame({"y": y, "t": t, "g": g, "k": rng.poisson(np.exp(1 + y / 8))})


@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (2020, 1), (1.7e9, 86_400)])
def test_a_varying_slope_has_the_t_interval_of_the_groups_slopes(origin, unit):
    data = growth()
    slopes = np.polyfit(range(5), data["y"].to_numpy().reshape(-1, 5).T, 1)[0]
    fit = Fit("linear", data.assign(t=origin + unit * data["t"]), "y ~ t + (t | g)")
    expected = stats.ttest_1samp(slopes, 0).confidence_interval()
    assert np.multiply(fit.ends("t"), unit) == pytest.approx(list(expected), rel=1e-4)
    assert fit.rows["t"].se * unit == pytest.approx(slopes.std() / 8**0.5, rel=1e-3)
    assert all(e.status == "ok" and e.se > 0 for e in fit.rows.values())
    assert ("sd(Intercept | g)" in fit.rows) == (origin == 0)
    known = fit.predict(t=[origin], g=[0])["mle"].item()
    assert known == pytest.approx(
        Fit("linear", data, "y ~ t + (t | g)").predict(t=[0], g=[0]).mle.item(), 1e-4
    )


@pytest.mark.parametrize("seed", range(8))
def test_a_slope_that_varies_on_a_predictor_of_the_groups_still_compares_them(seed):
    rng, g = np.random.default_rng(seed), np.arange(120) // 6
    x, (u, w) = np.linspace(-1, 1, 20) ** 3 + rng.normal(0, 0.01, 20), rng.normal(size=(2, 20))
    data = pd.DataFrame({"x": x[g], "g": g, "y": rng.normal((u + w * x)[g])})
    rows = Fit("linear", data, "y ~ x + (1 + x | g)").rows
    assert [rows[name].dof for name in ("Intercept", "x")] == pytest.approx([18, 18])


def test_a_new_groups_mean_has_the_t_interval_of_the_groups_lines():
    data = growth(4).assign(y=lambda d: d["y"] + d["g"] * (3 + d["t"]))
    lines = np.polyfit(range(5), data["y"].to_numpy().reshape(-1, 5).T, 1)
    times = [0, 0.5, 1.7, 3, 4]
    found = Fit("linear", data, "y ~ t + (t | g)").predict(t=times)
    expected = stats.ttest_1samp(np.vander(times, 2) @ lines, 0, axis=1).confidence_interval()
    np.testing.assert_allclose(found["ci_ub"] - found["ci_lb"], np.ptp(expected, axis=0), rtol=0.02)


def test_counts_on_timestamps_have_the_fit_on_days():
    data = growth()
    days, seconds = (
        Fit("poisson", data.assign(t=t), "k ~ t + (1 | g)").rows["t"]
        for t in (data["t"], 1.7e9 + 86_400 * data["t"])
    )
    found = np.multiply([seconds.se, seconds.lower, seconds.upper], 86_400)
    assert found == pytest.approx([days.se, days.lower, days.upper], rel=1e-3)


def test_counts_have_the_clusters_cutoff_between_them_and_chi_square_within():
    data = growth(6).assign(arm=lambda d: d["g"] % 2)
    fit = Fit("poisson", data, "k ~ arm + t + (1 | g)")
    z, k = np.linspace(-8, 8, 401)[:, None], data["k"].to_numpy()

    def deviance(column, value, other):
        def loss(free):
            eta = free[0] + value * data[column].values + free[1] * data[other].values + free[2] * z
            by_group = stats.poisson.logpmf(k, np.exp(eta)).reshape(-1, 6, 5).sum(axis=2)
            return -special.logsumexp(by_group + stats.norm.logpdf(z), axis=0, b=0.04).sum()

        return 2 * (fit.mle.result.log_likelihood + optimize.minimize(loss, [1, 0, 0.5]).fun)

    assert deviance("arm", fit.rows["arm"].upper, "t") == pytest.approx(cutoff(6, 4), abs=1e-3)
    assert deviance("t", fit.rows["t"].lower, "arm") == pytest.approx(3.84146, abs=1e-3)
    assert fit.against(Fit("poisson", data, "k ~ t + (1 | g)")) == pytest.approx(fit.p("arm"), 1e-4)


def test_a_known_group_allows_for_a_spread_that_is_estimated_as_zero():
    rng = np.random.default_rng(5)
    y = rng.normal(size=(6, 5))
    y -= 0.3 * y.mean(axis=1, keepdims=True)
    fit = Fit("linear", pd.DataFrame({"y": y.ravel(), "g": np.arange(30) // 5}), "y ~ (1 | g)")
    assert (fit.rows["sd(Intercept | g)"].value, fit.rows["Intercept"].dof) == (0, 5)
    top = int(np.argmax(y.mean(axis=1)))
    tau, sigma = np.meshgrid(np.linspace(0, 2, 400), np.linspace(0.3, 2, 400))
    between, within = sigma**2 + 5 * tau**2, sigma**2
    squares = 30 * y.mean(axis=1).var(), 30 * y.var(axis=1).mean()
    loss = 6 * np.log(between) + squares[0] / between + 24 * np.log(within) + squares[1] / within
    kept = 1 - within / between
    centre = y.mean() + kept * (y[top].mean() - y.mean())
    variance = kept * within / 5 + (1 - kept) ** 2 * between / 30
    left = cutoff(6, 5) - loss + loss.min()
    expected = np.max((centre + np.sqrt(left.clip(0) * variance))[left > 0])
    found = fit.predict(g=[top]).iloc[0]
    assert found["ci_ub"] - y.mean() == pytest.approx(expected - y.mean(), rel=0.02)
    assert found["ci_ub"] - y.mean() > 1.2 * (fit.rows["Intercept"].upper - y.mean())


def test_a_spread_that_is_only_just_zero_leaves_a_slope_its_error():
    data = pd.read_csv(Path(__file__).with_name("spread_only_just_zero.csv"))  # Simulated.
    slope = Fit("linear", data, "y ~ x + (1 | g)").rows["x"]
    assert slope.status == "ok"
    assert slope.se == pytest.approx(smf.ols("y ~ x", data).fit().bse["x"] * (30 / 32) ** 0.5, 1e-4)


def test_a_spread_that_is_only_just_above_zero_has_its_error():
    y = np.array([-1.0, 1, -1, 1]) * np.hypot(1, 0.2)
    tau = Fit(mvb.build("meta-analysis", {"effect": y, "se": [1.0] * 4})).rows["tau"]
    assert (tau.status, tau.value) == ("ok", pytest.approx(0.2, rel=1e-3))
    assert tau.se == pytest.approx(1.04 / (0.2 * 8**0.5), rel=0.01)


def test_empty_cells_leave_the_t_interval_of_what_can_be_estimated():
    rng, (block, cell) = np.random.default_rng(0), np.indices((4, 5)).reshape(2, -1)
    y = rng.normal(0, 3, 4)[block] + rng.normal(size=20)
    source, rate = np.array(list("abbcc"))[cell], np.array([0, 1, 2, 1, 2])[cell]
    data = pd.DataFrame({"y": y, "block": block, "cell": cell, "source": source, "rate": rate})
    gap = "`source[T.c]` + `source[T.c]:C(rate)[T.1]` - `source[T.b]` - `source[T.b]:C(rate)[T.1]`"
    fit = Fit("linear", data, "y ~ source * C(rate) + (1 | block)", derived={"gap": gap})
    theirs = smf.ols("y ~ C(cell, Treatment(1)) + C(block)", data).fit()
    assert fit.ends("gap") == pytest.approx(theirs.conf_int().iloc[3].tolist(), abs=1e-5)
    assert fit.rows["source[T.b]"].status == "unidentified"
    assert fit.ends("source[T.b]") == [-np.inf, np.inf]
    expected = theirs.wald_test_terms(scalar=True).table["pvalue"].iloc[1]
    assert fit.against(Fit("linear", data, "y ~ (1 | block)")) == pytest.approx(expected, 1e-4)
    assert fit.predict(source=["a", "a"], rate=[0, 1])["ci_lb"].isna().tolist() == [False, True]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ t + C(g) + (1 | g)", "already give each of the 8 groups of g a level"),
        ("y ~ t:C(g) + (0 + t | g)", "a slope on t"),
        ("y ~ t + (g | g)", "both sides"),
        ("y ~ arm + (arm | g)", "one value in each group"),
        ("y ~ stamp + (1 | g)", r"I\(stamp - 1700000000\)"),
    ],
)
def test_a_design_that_cannot_be_fitted_is_refused_with_its_cause(formula, message):
    data = growth().assign(arm=lambda d: d["g"] % 2, stamp=lambda d: 1.7e9 + d["t"])
    with pytest.raises(mvb.InputError, match=message):
        mvb.build("linear", data, formula=formula)


def test_groups_that_are_also_fixed_leave_the_other_coefficients_their_t_interval():
    data = growth().astype({"g": str})
    fit = Fit(bambi.Model("y ~ t + g + (1 | g)", data))
    expected = smf.ols("y ~ t + g", data).fit().conf_int().loc["t"].tolist()
    assert fit.ends("t") == pytest.approx(expected, abs=1e-4)
    assert (fit.rows["g[1]"].status, fit.ends("g[1]")) == ("unidentified", [-np.inf, np.inf])


@pytest.mark.parametrize("groups", [1, 2])
def test_a_mean_in_units_of_the_noise_has_the_t_test(groups):
    y = np.random.default_rng(0).normal(0.7, 1, (groups, 6))
    with pm.Model() as model:
        delta, sigma = pm.Cauchy("delta", 0, 0.7), pm.HalfNormal("sigma", 3)
        mean = delta * sigma if groups == 1 else pm.Normal("mu") + delta * sigma * np.c_[[0, 1]]
        pm.Normal("y", mean, sigma, observed=y)
    test = stats.ttest_1samp(y[0], 0) if groups == 1 else stats.ttest_ind(*y)
    assert Fit(model).p("delta") == pytest.approx(test.pvalue, rel=1e-5)


def test_a_hierarchy_in_large_units_has_the_fit_in_small_ones():
    data = CAGES.astype({"cage": str})
    small, large = (
        Fit(
            bambi.Model(
                "y ~ diet + (1 | cage)", data.assign(y=unit * data["y"]), family="wald", link="log"
            )
        )
        for unit in (1, 150)
    )
    assert large.rows["diet"].se == pytest.approx(small.rows["diet"].se, rel=1e-4)


def test_two_sds_keep_the_chi_square_cutoff():
    with pm.Model() as model:
        sds = pm.HalfNormal("sigma", 3, shape=(2, 1))
        pm.Normal("y", pm.Normal("mu"), sds, observed=np.random.default_rng(0).normal(size=(2, 6)))
    assert Fit(model).mle.strata is None


@pytest.mark.parametrize("name", ["poisson", "linear"])
def test_one_missing_row_barely_changes_a_comparison_within_three_groups(name):
    rng, rows = np.random.default_rng(0), np.arange(54)
    data = pd.DataFrame({"x": rows % 2, "g": rows % 3}).iloc[1:]
    data["y"] = rng.poisson(np.exp(3 + 0.2 * data["x"] + 0.5 * data["g"]))
    mixed, fixed = (
        mvb.fit_mle(mvb.build(name, data, formula=f"y ~ x + {term}")).summary().loc["x"]
        for term in ("(1 | g)", "C(g)")
    )
    assert mixed.ci_ub - mixed.ci_lb == pytest.approx(fixed.ci_ub - fixed.ci_lb, rel=0.01)
