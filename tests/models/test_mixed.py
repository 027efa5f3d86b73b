"""Group terms and the meta-analysis, against statsmodels, dense algebra and closed forms."""

import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.formula.api as smf
from scipy import linalg, optimize, special, stats

import mle_vs_bayes as mvb
from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.hierarchy import findings
from mle_vs_bayes.fit.pipeline import prepare
from mle_vs_bayes.fit.predictive.predictions import Predictions
from mle_vs_bayes.results.settings import Settings


def simulated(groups=12, rows=6, seed=3):
    rng, g = np.random.default_rng(seed), np.arange(groups * rows) // rows
    x, h = rng.normal(1, 1, g.size), (g + rng.integers(3, size=g.size)) % 9
    a, b = rng.multivariate_normal([0, 0], [[1, 0.3], [0.3, 0.6]], groups).T
    y = rng.normal(2 + a[g] + (1 + b[g]) * x + rng.normal(size=9)[h], 0.7)
    counts = rng.poisson(np.exp(2.5 + 0.6 * a[g]))
    return pd.DataFrame({"y": y, "x": x, "g": g, "h": h, "k": counts, "row": np.arange(g.size)})


DATA = simulated()


def fitted(name, formula, new, data=DATA):
    """Return the MLE's table and its predictions, with no sampling."""
    model = mvb.build(name, data, formula=formula)
    with fitting():
        pipeline = prepare(model, Settings())
        mle = pipeline.maximise(curves=False)
        predictions = Predictions(pipeline.likelihood, annotation_of(model).predictor, mle, {}, 1)
        table = predictions.table(pd.DataFrame(new))
        if name == "poisson":
            again = pickle.loads(pickle.dumps(predictions)).table(pd.DataFrame(new))
            pd.testing.assert_frame_equal(again, table, rtol=1e-4)
        return mle.result, table


def test_correlated_slopes_match_statsmodels():
    ours = mvb.fit_mle(mvb.build("linear", DATA, formula="y ~ x + (x | g)"), intervals=False)
    theirs = smf.mixedlm("y ~ x", DATA, groups="g", re_formula="~x").fit(reml=False, gtol=1e-8)
    covariance = theirs.cov_re.to_numpy()
    sds = np.sqrt(np.diag(covariance))
    expected = {
        **theirs.fe_params,
        "sd(Intercept | g)": sds[0],
        "sd(x | g)": sds[1],
        "cor(Intercept, x | g)": covariance[0, 1] / sds.prod(),
        "sigma": theirs.scale**0.5,
    }
    assert list(ours.summary().index) == list(expected)
    assert ours.summary()["mle"].to_dict() == pytest.approx(expected, rel=1e-4)
    assert ours.log_likelihood == pytest.approx(theirs.llf, abs=1e-6)


def test_three_terms_have_the_sds_and_correlations_that_their_rows_say():
    model = mvb.build("linear", DATA, formula="y ~ (x + I(x**2) | g)")
    names = ["g_root", "g_sd", "g_cor", "g_partial"]
    root, sd, cor, partial = pm.draw([model[n] for n in names], random_seed=1, mode="FAST_COMPILE")
    correlations = root @ root.T / np.outer(sd, sd)
    np.testing.assert_allclose(np.diag(correlations), 1)
    np.testing.assert_allclose(correlations[np.triu_indices(3, 1)], cor)
    precision = np.linalg.inv(correlations)
    assert partial[2] == pytest.approx(
        -precision[1, 2] / (precision[1, 1] * precision[2, 2]) ** 0.5
    )
    assert annotation_of(model).var_names == ["beta", "g_sd", "g_cor", "sigma"]


def test_group_priors_follow_the_units():
    def draw(data):
        sd = mvb.build("linear", data, formula="y ~ x + (x | g)")["g_sd"]
        return pm.draw(sd, random_seed=1, mode="FAST_COMPILE")

    other = DATA.assign(y=1000 * DATA["y"], x=DATA["x"] / 50)
    np.testing.assert_allclose(draw(other), draw(DATA) * [1000, 50_000])


def test_a_balanced_new_group_has_the_intervals_of_the_analysis_of_variance():
    _, found = fitted("linear", "y ~ (1 | g)", {"g": [99]})
    means, (groups, rows) = DATA.groupby("g")["y"].mean(), (12, 6)
    between, within = rows * means.var(), DATA.groupby("g")["y"].var().mean()
    row = found.iloc[0]
    assert row["new_groups"] == "g"
    t_interval = stats.ttest_1samp(means, 0).confidence_interval()
    assert [row["ci_lb"], row["ci_ub"]] == pytest.approx(t_interval, rel=1e-5)
    # A new observation's interval reaches as far as any two mean squares allow.
    sizes, dofs = (
        np.array([groups, groups * (rows - 1)]),
        np.array([groups - 1, groups * (rows - 1)]),
    )
    fitted_squares = np.array([between, within]) * dofs / sizes
    weights = np.array([(1 + 1 / groups) / rows, 1 - 1 / rows])
    noise = fitted_squares[1] / (weights @ fitted_squares)
    dof = 1 / np.sum([1 - noise, noise] / dofs)
    size = dof * np.sum([1 - noise, noise] * sizes / dofs)
    cutoff = size * np.log1p(stats.t.ppf(0.975, dof) ** 2 / dof)

    def loss(logs):
        return (
            -(cutoff - sizes @ (logs + np.expm1(-logs))) * weights @ (fitted_squares * np.exp(logs))
        )

    reach = np.sqrt(-optimize.minimize(loss, [0, 0]).fun)
    assert row["pi_ub"] - means.mean() == pytest.approx(reach, rel=0.01)
    assert means.mean() - row["pi_lb"] == pytest.approx(reach, rel=0.01)


def test_crossed_predictions_are_those_of_a_dense_normal():
    new = pd.DataFrame({"x": [0.5, 2, -1, 3, 1], "g": [0, 0, 99, 5, 99], "h": [1, 7, 2, 99, 99]})
    fit, found = fitted("linear", "y ~ x + (x | g) + (1 | h)", new)
    a, b, sd0, sd1, cor, sd_h, sigma = fit.summary()["mle"]
    rows, n = pd.concat([DATA, new]), len(DATA)
    X, g, h = np.c_[np.ones(len(rows)), rows["x"]], rows["g"].to_numpy(), rows["h"].to_numpy()
    within = [[sd0**2, cor * sd0 * sd1], [cor * sd0 * sd1, sd1**2]]
    K = (g[:, None] == g) * (X @ within @ X.T) + (h[:, None] == h) * sd_h**2
    weights = linalg.solve(K[:n, :n] + sigma**2 * np.eye(n), K[:n, n:]).T
    mean = X[n:] @ [a, b] + weights @ (DATA["y"] - X[:n] @ [a, b])
    sd = np.sqrt(np.diag(K[n:, n:] - weights @ K[:n, n:]) + sigma**2)
    np.testing.assert_allclose(found["mle"], mean, rtol=1e-7)
    plug_in = found[["plug_in_lb", "plug_in_ub"]].T
    np.testing.assert_allclose(plug_in, stats.norm.interval(0.95, mean, sd), rtol=1e-7)
    assert found["new_groups"].tolist() == ["", "", "g", "h", "g, h"]
    assert (found["pi_lb"] < found[["ci_lb", "plug_in_lb"]].min(axis=1)).all()


def test_a_count_in_a_new_group_carries_the_spread_between_groups():
    fit, found = fitted("poisson", "k ~ (1 | g)", {"g": [99, 0]})
    table, (new, known) = fit.summary(), (found.iloc[0], found.iloc[1])
    (level, sd), se = table["mle"], table["mle_se"].iloc[0]
    ends = table[["ci_lb", "ci_ub"]].iloc[0].tolist()
    assert np.log([new["ci_lb"], new["ci_ub"]]) == pytest.approx(ends, abs=se / 100)
    rates = np.exp(level + sd * special.ndtri((np.arange(4000) + 0.5) / 4000))
    cdf = stats.poisson.cdf(np.arange(400)[:, None], rates).mean(axis=1)
    expected = np.searchsorted(cdf, [0.025, 0.975])
    assert [new["plug_in_lb"], new["plug_in_ub"]] == pytest.approx(expected, abs=1)
    # The group's log rate solves its own score equation, and its error is Booth and Hobert's.
    total, rows = DATA["k"][DATA["g"] == 0].agg(["sum", "size"])

    def mode(level, sd):
        return optimize.brentq(lambda u: total - rows * np.exp(u) - (u - level) / sd**2, -5, 9)

    peak = mode(level, sd)
    variance = 1 / (rows * np.exp(peak) + sd**-2)
    assert known["mle"] == pytest.approx(np.exp(peak), rel=1e-6)
    error = np.log(known["ci_ub"] / known["mle"]) / special.ndtri(0.975)
    from_level = abs(mode(level + se, sd) - peak)
    from_sd = abs(mode(level, sd - table["mle_se"].iloc[1]) - peak)
    widest = stats.t.ppf(0.975, 11) / special.ndtri(0.975)
    assert variance < error**2 < (variance + (from_level + from_sd) ** 2) * widest**2


def test_both_fits_predict_and_a_prior_reaches_a_group_sd():
    model = mvb.build("linear", DATA, formula="y ~ x + (x || g)")
    result = mvb.compare(model, priors={"sd(x | g)": "Gamma(400, 1000)"})
    assert result.summary().loc["sd(x | g)", "post_mean"] == pytest.approx(0.4, abs=0.03)
    assert list(result.effects().index[:2]) == ["g[0, Intercept]", "g[0, x]"]
    new = pd.DataFrame({"x": 2.0, "g": [3, 99]})
    found = result.predict(new)
    draws = result.idata["posterior"].to_dataset().stack(sample=["chain", "draw"])
    typical, sigma = [1, 2] @ draws["beta"].values, draws["sigma"].values
    means = typical + [1, 2] @ draws["g_effect"].values[3], typical
    spreads = sigma, np.sqrt(sigma**2 + [1, 4] @ draws["g_sd"].values ** 2)
    for row, mean, sd in zip(found.itertuples(), means, spreads, strict=True):
        assert [row.cri_lb, row.cri_ub] == pytest.approx(np.quantile(mean, [0.025, 0.975]))
        tails = [stats.norm.cdf(end, mean, sd).mean() for end in row[-2:]]
        assert tails == pytest.approx([0.025, 0.975], abs=4 * (0.025 * 0.975 / 4000) ** 0.5)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(result)).predict(new), found)


def test_the_eight_schools_pool_completely_at_the_mle():
    model = mvb.build("meta-analysis")
    y, se = (model[name].get_value() for name in ("response", "se"))

    def profile(tau):
        sd = np.hypot(se, tau)
        return stats.norm.logpdf(y, np.average(y, weights=sd**-2), sd).sum()

    upper = optimize.brentq(
        lambda t: 2 * (profile(0) - profile(t)) - stats.chi2.ppf(0.95, 1), 1, 50
    )
    fit = mvb.fit_mle(model)
    mu, tau = fit.estimates
    assert (tau.name, tau.status, tau.value, tau.lower) == ("tau", "boundary", 0, 0)
    assert tau.upper == pytest.approx(upper, rel=1e-4)
    assert mu.value == pytest.approx(np.average(y, weights=se**-2.0))
    assert fit.log_likelihood == pytest.approx(profile(0))


def test_studies_get_distinct_names_and_incomplete_ones_are_left_out():
    data = {"d": [1, 2, None, 4, 5], "s": [1, 1, 1, 2, 2], "who": ["a", "b", "c", "b", None]}
    model = mvb.build("meta-analysis", data, effect="d", se="s", label="who")
    assert model.coords["study"] == ("a", "b #2", "b #4", "#5")
    assert annotation_of(model).rows_dropped == 1


@pytest.mark.parametrize(
    ("name", "data", "options", "message"),
    [
        ("linear", DATA, {"formula": "y ~ (1 | row)"}, "only one row.* the noise"),
        ("logistic", DATA.assign(y=DATA["y"] > 3), {"formula": "y ~ (1 | row)"}, "only one row"),
        (
            "robust",
            DATA.assign(y=DATA.groupby("g")["y"].transform("max")),
            {"formula": "y ~ x + (1 | g)"},
            "y never varies within a group of g",
        ),
        ("errors-in-variables", DATA, {"formula": "y ~ x + (1 | g)"}, "takes no group term"),
        ("classifier", DATA, {"formula": "h ~ x + (1 | g)"}, "takes no group term"),
        ("curve", DATA, {"formula": "y ~ a*x + (1 | g)", "start": {"a": 1}}, "a group term"),
        ("meta-analysis", {"effect": [1, 2], "se": [1, 0]}, {}, "must be above 0"),
        ("meta-analysis", {"effect": [1, 2], "se": [1, None]}, {}, "only one"),
    ],
)
def test_refusals_name_the_cause(name, data, options, message):
    with pytest.raises(mvb.InputError, match=message):
        mvb.build(name, data, **options)


def test_counts_may_have_a_group_for_each_row():
    model = mvb.build("poisson", DATA, formula="k ~ (1 | row)")
    assert annotation_of(model).latent == ["row_z"]


def test_a_level_with_no_events_keeps_its_bound_beside_groups_and_exposures():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.arange(32) % 4, "empty": np.arange(32) < 4})
    data["time"] = np.exp(rng.uniform(4, 10, 32))
    data["y"] = rng.poisson(data.time * np.exp(-6 + 0.3 * data.g)) * ~data["empty"]
    model = mvb.build("poisson", data, formula="y ~ empty + offset(log(time)) + (1 | g)")
    fit = mvb.fit_mle(model)
    empty = fit.estimates[1]
    assert (empty.status, empty.lower) == ("infinite", -np.inf)

    z = np.linspace(-8, 8, 801)[:, None]

    def loss(free):
        rate = data.time.values * np.exp(free[0] + empty.upper * data["empty"].values + free[1] * z)
        by_group = stats.poisson.logpmf(data.y.values, rate).reshape(-1, 8, 4).sum(axis=1)
        return -special.logsumexp(by_group + stats.norm.logpdf(z), axis=0, b=0.02).sum()

    best = optimize.minimize(loss, [-5.5, 0.3], method="Nelder-Mead").fun
    assert 2 * (fit.log_likelihood + best) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-3)


def oats():
    """Yates's (1935) split-plot trial, as R's nlme has it."""
    y = (
        "111 130 157 174 117 114 161 141 105 140 118 156 61 91 97 100 70 108 126 149 96 124 121 "
        "144 68 64 112 86 60 102 89 96 89 129 132 124 74 89 81 122 64 103 132 133 70 89 104 117 "
        "62 90 100 116 80 82 94 126 63 70 109 99 53 74 118 113 89 82 86 104 97 99 119 121"
    )
    row = np.arange(72)
    columns = {"n": row % 4 / 5, "v": np.array(list("cab"))[row // 4 % 3], "g": row // 12}
    return pd.DataFrame({"y": np.array(y.split(), float), **columns})


def test_a_derived_correlation_that_the_data_do_not_bound_reaches_both_ends():
    """By brute force, the deviance at -1 and at 1 is under 2 for both."""
    table = mvb.fit_mle(mvb.build("linear", oats(), formula="y ~ n + v + (v | g)")).summary()
    for row in ("cor(Intercept, v[T.c] | g)", "cor(v[T.b], v[T.c] | g)"):
        assert table.loc[row, ["ci_lb", "ci_ub"]].tolist() == pytest.approx([-1, 1], abs=1e-6)


def test_crossed_counts_with_no_overdispersion_get_the_poisson_fit():
    rng, row = np.random.default_rng(2), np.arange(400)
    g, h = row % 7, row // 7 % 4
    data = pd.DataFrame({"y": rng.binomial(40, 0.2 + g / 200 + h / 100), "g": g, "h": h})
    limit, poisson = (
        mvb.fit_mle(mvb.build(name, data, formula="y ~ 1 + (1 | g) + (1 | h)")).summary()
        for name in ("negative-binomial", "poisson")
    )
    assert limit.loc["alpha", "mle"] == np.inf
    columns = ["mle", "ci_lb", "ci_ub"]
    assert limit.loc[poisson.index, columns].values == pytest.approx(poisson[columns], abs=2e-3)


@pytest.mark.parametrize("seed", range(3))
def test_a_slope_on_two_years_keeps_its_error_where_the_group_sd_is_zero(seed):
    rng, row = np.random.default_rng(seed), np.arange(180)
    data = pd.DataFrame({"y": rng.normal(50, 25, 180), "year": 1961 + row // 90, "g": row % 30})
    data["y"] -= 0.5 * data.groupby("g")["y"].transform("mean")
    table = mvb.fit_mle(mvb.build("linear", data, formula="y ~ year + (1 | g)")).summary()
    errors = smf.ols("y ~ year", data).fit().bse * np.sqrt(178 / 180)
    assert table.loc[errors.index, "mle_se"].values == pytest.approx(errors.values, rel=0.02)


def test_a_slope_on_a_column_with_one_huge_value_is_still_integrated_out():
    rng, g = np.random.default_rng(0), np.arange(40) % 4
    x = np.append(rng.exponential(200, 39), 3e5)
    data = pd.DataFrame({"y": rng.poisson(np.exp(2 + g / 2)), "x": x, "g": g})
    fits = [
        mvb.fit_mle(mvb.build("poisson", rows, formula="y ~ x + (1 + x | g)"), intervals=False)
        for rows in (data, data.assign(x=x / 3e5))
    ]
    assert fits[0].log_likelihood == pytest.approx(fits[1].log_likelihood, abs=1e-3)


def test_a_predictor_that_separates_the_outcomes_keeps_its_bound_and_frees_the_group_sd():
    data = pd.DataFrame({"x": np.tile([-2, -1, 1, 2], 10), "g": np.arange(40) // 4})
    data["y"] = data.x > 0
    fit = mvb.fit_mle(mvb.build("logistic", data, formula="y ~ x + (1 | g)"))
    _, slope, spread = fit.estimates[:3]
    assert (slope.status, slope.upper) == ("infinite", np.inf)
    assert (spread.status, spread.lower, spread.upper) == ("unidentified", 0, np.inf)
    # The groups are alike and symmetric, so at that end the intercept and the SD are 0.
    deviance = -2 * special.log_expit(slope.lower * data.x.abs()).sum()
    assert deviance == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-3)


@pytest.mark.parametrize(
    ("size", "thresholds"), [(8, [-1, 9, 4]), (8, [1, 5, 3]), (5, [-1, 9, 1]), (8, [2, 9, 4])]
)
def test_groups_with_thresholds_of_their_own_are_said_to_separate_the_outcomes(size, thresholds):
    data = pd.DataFrame({"x": np.arange(12 * size) % size, "g": np.arange(12 * size) // size})
    data["y"] = data.x > np.array(thresholds)[data.g % 3]
    fit = mvb.fit_mle(mvb.build("logistic", data, formula="y ~ x + (1 | g)"))
    assert {(e.status, e.reason) for e in fit.estimates[:3]} == {("failed", findings.SEPARATED)}


def test_one_group_with_both_outcomes_leaves_a_maximum_at_a_large_sd():
    g = np.arange(240) // 10
    y = np.append(1, g[1:] % 2)
    fit = mvb.fit_mle(
        mvb.build("logistic", {"y": y, "g": g}, formula="y ~ 1 + (1 | g)"), intervals=False
    )
    z, events = np.linspace(-7, 7, 8001), np.bincount(g, y)[:, None]

    def deviance(p):
        chance = stats.binom.pmf(events, 10, special.expit(np.exp(p[1]) * (p[0] + z)))
        mass = np.trapezoid(chance / special.comb(10, events) * stats.norm.pdf(z), z)
        return -2 * np.log(mass).sum()

    best = optimize.minimize(deviance, [0, 3])
    assert fit.log_likelihood == pytest.approx(-best.fun / 2, abs=1e-5)
    assert fit.estimates[1].status == "ok"
    assert fit.estimates[1].value == pytest.approx(np.exp(best.x[1]), rel=1e-3)


def test_an_error_of_quadrature_at_a_huge_sd_is_not_taken_for_a_higher_peak():
    x = [37, -119, -40, 32, 78, -81, -83, 52, 74, -109, 33, 134, 2, 90, 104, -75, -44, -134, -115]
    data = pd.DataFrame({"x": np.array([*x, -20, 66, 52]) / 100})
    data["y"] = [int(digit) for digit in "0001100110110110100011"]
    data["g"] = np.repeat(np.arange(9), [3, 3, 2, 3, 3, 3, 2, 1, 2])
    fit = mvb.fit_mle(mvb.build("logistic", data, formula="y ~ x + (1 | g)"))
    # These are glmer's, with nAGQ = 50. At an infinite SD the log-likelihood is only 0.019 lower.
    assert fit.log_likelihood == pytest.approx(-5.776867, abs=1e-5)
    assert [e.value for e in fit.estimates[:3]] == pytest.approx([-0.1758, 7.277, 2.629], rel=1e-3)
    assert [(e.status, e.upper) for e in fit.estimates[:3]] == [("ok", np.inf)] * 3


def test_reweighted_draws_of_grouped_counts_give_the_flat_posterior_of_a_grid():
    rng, g = np.random.default_rng(1), np.arange(120) // 4
    y = rng.poisson(np.exp(2 + 0.5 * rng.normal(size=30)[g]))
    result = mvb.compare(mvb.build("poisson", {"y": y, "g": g}, formula="y ~ 1 + (1 | g)"))
    assert result.findings.posterior.flat_method == "reweighted"

    means, sds, logs = np.linspace(1, 3, 201), np.linspace(0.15, 1.2, 211), np.linspace(0, 4, 401)
    by_group = stats.poisson.pmf(y.reshape(30, 4, 1), np.exp(logs)).prod(axis=1)
    effects = stats.norm.pdf(logs, means[:, None, None], sds[:, None])
    mass = special.softmax(np.log(effects @ by_group.T).sum(axis=2))
    for row, grid, axis in ((0, means, 1), (1, sds, 0)):
        below = mass.sum(axis=axis).cumsum() - mass.sum(axis=axis) / 2
        exact = np.interp([0.025, 0.975], below, grid)
        found = result.findings.posterior.marginals[row]
        assert [found.flat_lower, found.flat_upper] == pytest.approx(
            exact, abs=0.05 * np.ptp(exact)
        )


@pytest.mark.parametrize("seed", range(3))
def test_either_sd_of_a_slope_model_turns_its_correlation_round_at_zero(seed):
    """Without that, a profile meets a kink there, and may lose an interval's end."""
    data = simulated(seed=seed).eval("y = y > 3\nx = x + 5")
    with fitting():
        fit = prepare(mvb.build("logistic", data, formula="y ~ x + (x | g)"), Settings())
        assert fit.likelihood.fold.reflections == ((2, 4), (3, 4))


def test_a_group_sd_keeps_its_prior_where_the_coefficients_leave_one_group_to_spare():
    rng, g = np.random.default_rng(0), np.arange(80) % 4
    data = {"y": rng.normal(np.array([0, 3, 1, 9])[g]), "g": g, "f": np.array([*"abcc"])[g]}
    result = mvb.compare(mvb.build("linear", data, formula="y ~ f + (1 | g)"))
    kept = [m.name for m in result.findings.posterior.marginals if m.prior_kept]
    assert kept == ["sd(Intercept | g)"]


@pytest.mark.parametrize("seed", range(3))
def test_rows_of_a_category_with_no_events_tell_nothing_about_the_rest(seed):
    rng, g = np.random.default_rng(seed), np.arange(1500) % 15
    x, none = rng.integers(2, size=1500), rng.random(1500) < 0.2
    y = (rng.logistic(size=1500) < x / 2 - 1.5 + rng.normal(0, 0.3, 15)[g]) & ~none
    data = pd.DataFrame({"y": y * 1, "x": x, "none": none * 1, "g": g})
    whole, rest = (
        mvb.fit_mle(mvb.build("logistic", rows, formula=f"y ~ {terms} + (1 | g)")).summary()
        for rows, terms in ((data, "x + none"), (data[~none], "x"))
    )
    assert whole.mle["none"] == whole.ci_lb["none"] == -np.inf
    assert whole.mle["Intercept"] == pytest.approx(rest.mle["Intercept"], abs=2e-4)
    # The intercept's cutoff has degrees of freedom that count all the rows.
    same = ["x", "sd(Intercept | g)"], ["mle", "ci_lb", "ci_ub"]
    pd.testing.assert_frame_equal(whole.loc[same], rest.loc[same], atol=2e-4)


@pytest.mark.parametrize("seed", range(4))
def test_correlated_effects_written_by_hand_have_the_formulas_intervals(seed):
    rng, g = np.random.default_rng(seed), np.arange(72) // 6
    x, u = rng.normal(size=72), rng.normal(size=12)[g]
    data = pd.DataFrame({"x": x, "g": g, "y": rng.normal(u * (0.4 + x / 2), 0.8)})
    with pm.Model() as model:
        a, b, z = pm.Normal("a"), pm.Normal("b"), pm.Normal("z", shape=(2, 12))
        s0, s1, rho = pm.HalfNormal("s0"), pm.HalfNormal("s1"), pm.Uniform("rho", -1, 1)
        slopes = b + s1 * (rho * z[0] + pm.math.sqrt(1 - rho**2) * z[1])
        pm.Normal("y", a + (s0 * z[0])[g] + slopes[g] * x, pm.HalfNormal("sigma"), observed=data.y)
    by_hand, by_formula = (
        mvb.fit_mle(one).summary().query("mle_status != 'latent'")[["mle", "ci_lb", "ci_ub"]]
        for one in (model, mvb.build("linear", data, formula="y ~ x + (1 + x | g)"))
    )
    np.testing.assert_allclose(by_hand, by_formula, atol=1e-4)


def test_a_likelihood_with_no_gradient_is_not_said_to_be_zero():
    with pm.Model() as model:
        alpha, mu = pm.HalfNormal("alpha"), pm.HalfNormal("rate") * np.array([0, 1, 2, 3])
        pm.NegativeBinomial("y", n=alpha, p=alpha / (alpha + mu), observed=[0, 2, 1, 9])
    with pytest.raises(mvb.InputError, match=r"its gradient.*exposure of 0"):
        mvb.fit_mle(model)


@pytest.mark.parametrize("intervals", [True, False])
def test_a_correlated_slope_on_two_kinds_of_group_is_unidentified(intervals):
    """Three parameters describe only the two kinds' variances."""
    rng, g = np.random.default_rng(0), np.arange(108) // 4
    x = (g < 16) * 1
    y = (2 - 0.5 * x) * rng.normal(size=27)[g] + rng.normal(size=108)
    with pm.Model() as model:
        first, second = (pm.Normal(name, shape=27) for name in ("first", "second"))
        rho = pm.Uniform("rho", -1, 1)
        slope = pm.HalfNormal("sd_slope") * (rho * first + pm.math.sqrt(1 - rho**2) * second)
        level = pm.Normal("a") + pm.HalfNormal("sd") * first
        pm.Normal("y", level[g] + x * (pm.Normal("b") + slope[g]), pm.HalfNormal("s"), observed=y)
    statuses = {e.name: e.status for e in mvb.fit_mle(model, intervals=intervals).estimates}
    assert [statuses[name] for name in ("sd", "sd_slope", "rho")] == ["ok", *["unidentified"] * 2]


def test_rows_that_a_slopes_effects_do_not_reach_are_not_one_more_group():
    rng, (g, age) = np.random.default_rng(0), np.divmod(np.arange(120), 4)
    x = (g < 18) * 1
    y = rng.normal(size=30)[g] + age * (1 + 0.5 * x) + rng.normal(size=120) / 2
    with pm.Model() as model:
        b = pm.Normal("b", 0, 5, shape=3)
        u, v = (pm.Normal(name, 0, pm.HalfNormal(f"sd_{name}"), shape=30) for name in "uv")
        pm.Normal("y", b[0] + b[1] * age + (b[2] + v[g]) * x + u[g], pm.HalfNormal("s"), observed=y)
    flagged = mvb.compare(model).findings.fit_checks.flagged
    assert ("slopes", ("v",)) not in [(check.kind, check.groups) for check in flagged]
