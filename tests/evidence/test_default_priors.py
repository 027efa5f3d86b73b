"""Default Bayes factors against other formulas for them, and their invariances."""

from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

import mle_vs_bayes as mvb
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.numerics.zellner_siow import log_bayes_factor
from mle_vs_bayes.render.page.evidence import bayes_factor_equals
from mle_vs_bayes.results.choice import Loo
from mle_vs_bayes.results.hypotheses import HypothesisTest

SAVED = Path(__file__).parents[1] / "render"
with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    sweep = import_module("default_bayes_factors")


def simulated(seed, n=36):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "f": np.resize([*"abc"], n)})
    data["z"] = rng.normal(size=n) + data["x"] / 2
    data["g"], data["arm"] = np.arange(n) // 4, np.arange(n) % 2
    mean = 0.4 * data["x"] + 0.4 * (data["f"] == "b") + rng.normal(0, 0.5, n)[data["g"]]
    data["y"], data["count"] = mean + rng.normal(size=n), rng.poisson(np.exp(1 + mean))
    data["event"] = rng.binomial(1, special.expit(mean))
    return data


DATA = simulated(1)


def fit(formula, data=DATA, kind="linear", priors=None, **options):
    if data is DATA and not (priors or options):
        return fit_once(formula, kind)
    model = mvb.build(kind, data, formula=formula, **options)
    return sampled(model, priors) if priors else sweep.maximised(model)


def sampled(model, priors=None):
    fitted = sweep.maximised(model, priors)
    with fitting():
        return replace(fitted, draws=fitted.pipeline.sample(fitted.mle))


def assert_within_error(found, expected):
    value, error = (
        (found.log_bf10, found.log_bf10_mcse)
        if isinstance(found, HypothesisTest)
        else (found.log_evidence, found.log_evidence_mcse)
    )
    assert 0 < error < 0.03
    assert value == pytest.approx(expected, abs=4 * error + 0.005)


@cache
def fit_once(formula, kind):
    return sweep.maximised(mvb.build(kind, DATA, formula=formula))


def evidence(*fits):
    return [model.log_evidence for model in sweep.by_choice(*fits)]


def by_noncentral_t(t, dof, width):
    """Jeffreys's t test: the density of t, averaged over a Cauchy on its noncentrality."""

    def density(shift):
        return stats.nct.pdf(t, dof, shift) * stats.cauchy.pdf(shift, 0, width)

    return np.log(integrate.quad(density, t - 15, t + 15, points=[0, t])[0] / stats.t.pdf(t, dof))


def test_two_groups_get_the_cauchy_on_cohens_d():
    t = stats.ttest_ind(*(part["y"] for _, part in DATA.groupby("arm"))).statistic
    test = sweep.by_null(fit("y ~ arm"), "arm")
    assert test.log_bf10 == pytest.approx(by_noncentral_t(t, 34, np.sqrt(9 / 2)), abs=1e-6)
    assert test.prior_width == pytest.approx(np.sqrt(smf.ols("y ~ arm", DATA).fit().scale / 2))


def test_one_mean_gets_the_one_sample_test_however_it_is_written():
    expected = by_noncentral_t(stats.ttest_1samp(DATA["y"], 0.6).statistic, 35, np.sqrt(36 / 2))
    normal = sweep.maximised(mvb.build("normal", DATA, column="y"))
    found = [sweep.by_null(normal, "mu", 0.6), sweep.by_null(fit("y ~ 1"), "Intercept", 0.6)]
    assert [test.log_bf10 for test in found] == pytest.approx([expected] * 2, abs=1e-6)


def test_a_slope_among_others_both_ways():
    expected = by_noncentral_t(smf.ols("y ~ x + z", DATA).fit().tvalues["x"], 33, np.sqrt(36 / 8))
    small, large = fit("y ~ z"), fit("y ~ x + z")
    assert sweep.by_null(large, "x").log_bf10 == pytest.approx(expected, abs=1e-6)
    assert evidence(large, small) == pytest.approx([0, -expected], abs=1e-6)


@pytest.mark.parametrize(("tested", "dof", "f"), [(2, 27, 4.8), (40, 300, 0.7), (5, 9, 300.0)])
def test_several_coefficients_against_the_f_density(tested, dof, f):
    """Given g, F is 1 + g times as large as under the null."""
    size = dof + tested + 1
    g = stats.invgamma(0.5, scale=size / 16)

    def density(log_g):
        stretched = stats.f.pdf(f, tested, dof, scale=1 + np.exp(log_g))
        return stretched * g.pdf(np.exp(log_g)) * np.exp(log_g)

    area = integrate.quad(density, -10, 40, points=range(-4, 12), epsabs=0)[0]
    found = log_bayes_factor(
        size * np.log1p(f * tested / dof), tested, (size / 8) ** 0.5, size, dof
    )
    assert found == pytest.approx(np.log(area / stats.f.pdf(f, tested, dof)), abs=1e-6)


def test_a_log_odds_ratio_is_near_the_full_integral_and_counts_trials():
    arms = pd.DataFrame({"died": [30, 48], "n": 100, "arm": [0, 1]})
    test = sweep.by_null(fit("died ~ arm", arms, "logistic", trials="n"), "arm")
    a, b = np.linspace(-2, 1, 301)[:, None], np.linspace(-2, 3, 501)
    chances = special.expit([a - b / 2, a + b / 2])
    curve = (stats.binom.pmf(30, 100, chances[0]) * stats.binom.pmf(48, 100, chances[1])).sum(0)
    exact = np.trapezoid(curve * stats.cauchy.pdf(b, 0, test.prior_width), b) / curve[200]
    assert test.log_bf10 == pytest.approx(np.log(exact), abs=0.03)
    rows = pd.DataFrame({"died": np.repeat([1, 0, 1, 0], [30, 70, 48, 52])})
    long = fit("died ~ arm", rows.assign(arm=np.repeat([0, 1], 100)), "logistic")
    assert sweep.by_null(long, "arm").log_bf10 == pytest.approx(test.log_bf10, abs=1e-5)


@pytest.mark.parametrize("events", [1, 6])
def test_an_arm_without_events_is_near_the_full_integral(events):
    arms = pd.DataFrame({"died": [events, 0], "n": 200, "arm": [0, 1]})
    small, large = (fit(f"died ~ {terms}", arms, "logistic", trials="n") for terms in ("1", "arm"))
    test, share = sweep.by_null(large, "arm"), events / 400
    assert test.prior_width == pytest.approx((2 * share * (1 - share)) ** -0.5, rel=1e-3)
    a, b = (
        np.linspace(-40, 0, 801)[:, None],
        stats.cauchy(0, test.prior_width).ppf(np.arange(0.5, 1001) / 1001),
    )
    a = a - np.maximum(b, 0)
    curve = (
        special.expit(a) ** events
        * special.expit(-a) ** (200 - events)
        * special.expit(-a - b) ** 200
    )
    curve = curve.sum(axis=0)
    assert test.log_bf10 == pytest.approx(np.log(curve.mean() / curve[500]), abs=0.05)
    assert evidence(small, large)[1] == pytest.approx(test.log_bf10, abs=1e-3)


def test_a_term_that_compares_groups_counts_the_groups():
    means = np.array([10, 11.2, 12.1, 12.2, 13.6, 13.9])
    cages = pd.DataFrame({"y": np.add.outer(means, [-0.3, 0.1, 0.4, -0.2]).ravel()})
    cages = cages.assign(cage=np.arange(24) // 4, diet=np.arange(24) // 12)
    expected = by_noncentral_t(stats.ttest_ind(means[3:], means[:3]).statistic, 4, np.sqrt(6 / 8))
    small, large = (fit(f"y ~ {terms} + (1 | cage)", cages) for terms in ("1", "diet"))
    assert sweep.by_null(large, "diet").log_bf10 == pytest.approx(expected, abs=1e-4)
    assert evidence(small, large) == pytest.approx([0, expected], abs=1e-4)


def test_a_meta_analysis_of_equally_precise_studies_is_a_one_sample_test():
    studies = pd.DataFrame({"effect": [0.9, 0.1, 0.6, -0.2, 0.8, 0.5], "se": 0.1})
    meta = sweep.maximised(mvb.build("meta-analysis", studies))
    t = stats.ttest_1samp(studies["effect"], 0).statistic
    expected = by_noncentral_t(t, 5, np.sqrt(6 / 2))
    assert sweep.by_null(meta, "mu").log_bf10 == pytest.approx(expected, abs=1e-4)
    spread = sweep.by_null(meta, "tau")
    assert np.isnan(spread.log_bf10)
    assert "--prior 'tau=HalfNormal(SD)'" in spread.note


@pytest.mark.parametrize(
    ("kind", "model", "examples"),
    [
        ("linear", "y ~ {}", 3),
        ("logistic", "event ~ {}", 2),
        ("poisson", "count ~ {}", 2),
        ("linear", "y ~ {} + (1 | g)", 2),
    ],
)
def test_no_bayes_factor_depends_on_how_the_model_is_written(kind, model, examples):
    mean, plain = (fit(model.format(terms), kind=kind) for terms in ("x", "f + x"))
    factor, slope = evidence(mean, plain)[1], sweep.by_null(plain, "x").log_bf10

    @settings(max_examples=examples, derandomize=True, deadline=None, database=None)
    @given(
        shift=st.floats(100, 3000),
        power=st.integers(-5, 5).filter(bool),
        levels=st.permutations("abc").filter(lambda order: order[0] != "a"),
        terms=st.sampled_from(["x + 0 + f", "f + x", "x + C(f, contr.sum)"]),
    )
    def check(shift, power, levels, terms):
        data = DATA.assign(
            x=-(DATA["x"] + shift) * 10.0**power,
            y=(DATA["y"] - shift) / 10.0**power,
            f=DATA["f"].map(dict(zip("abc", levels, strict=True))),
        )
        small, large = (fit(model.format(one), data, kind) for one in ("x", terms))
        assert evidence(small, large)[1] == pytest.approx(factor, abs=0.01)
        assert sweep.by_null(large, "x").log_bf10 == pytest.approx(slope, abs=0.01)

    check()


def test_models_that_are_not_nested_meet_at_what_they_share():
    mean, one, other = fit("y ~ 1"), fit("y ~ x"), fit("y ~ f")
    assert evidence(one, other)[1] == pytest.approx(np.diff(evidence(mean, one, other))[1])
    assert evidence(other, fit("y ~ 0 + f"), fit("y ~ C(f, contr.sum)")) == [0, 0, 0]


def test_the_order_of_the_models_changes_no_bayes_factor():
    fits = [fit(f"y ~ {terms}") for terms in ("1", "x", "z", "x + z")]
    forward, backward = np.array(evidence(*fits)), np.array(evidence(*fits[::-1]))[::-1]
    assert backward - backward[0] == pytest.approx(forward)


def cauchy_points(scale, count=2001):
    """Equally likely values, of which the middle one is 0."""
    return stats.cauchy(0, scale).ppf(np.arange(0.5, count) / count)


@pytest.mark.parametrize("family", ["robust", "gamma"])
def test_any_family_with_a_scale_to_estimate_allows_for_a_small_sample(family):
    """With little noise, or many degrees of freedom, each is a linear model."""
    data = DATA[:9].assign(y=DATA["y"] + 2 * DATA["x"])
    if family == "robust":
        fitted = fit("y ~ x + z + f", data, "robust", nu=10_000)
    else:
        amounts = data.assign(y=np.exp(data["y"] / 100))
        fitted = sweep.maximised(bmb.Model("y ~ x + z + f", amounts, family="gamma", link="log"))
    t = smf.ols("y ~ x + z + f", data).fit().tvalues["x"]
    test = sweep.by_null(fitted, "x")
    assert test.log_bf10 == pytest.approx(by_noncentral_t(t, 4, np.sqrt(9 / 8)), abs=0.02)
    # A Normal prior on the noncentrality stretches the t distribution.
    stretched = stats.t.pdf(t, 4, scale=np.geomspace(1, 100, 2000)).max()
    assert test.default.largest == pytest.approx(np.log(stretched / stats.t.pdf(t, 4)), abs=0.02)


def test_a_prior_that_pins_the_spread_between_studies_is_integrated_over():
    studies = pd.DataFrame({"effect": [-0.89, -1.59, -1.35, -1.44], "se": [0.57, 0.44, 0.64, 0.14]})
    test = sweep.by_null(
        sampled(mvb.build("meta-analysis", studies), {"tau": "HalfNormal(0.1)"}), "mu"
    )
    mu, tau = cauchy_points(test.prior_width)[:, None], np.linspace(0, 1.5, 601)
    logs = sum(stats.norm.logpdf(y, mu, np.hypot(se, tau)) for y, se in studies.to_numpy())
    curve = np.trapezoid(np.exp(logs) * stats.halfnorm.pdf(tau, 0, 0.1), axis=1)
    assert_within_error(test, np.log(curve.mean() / curve[1000]))
    assert test.log_bf10 < test.default.largest


def test_a_prior_that_was_given_for_another_coefficient_is_used():
    """Held at 0.5, z is an offset, and no longer competes with x."""
    priors = {"z": "Normal(0.5, 0.0001)"}
    small, large = fit("y ~ z", priors=priors), fit("y ~ x + z", priors=priors)
    test = sweep.by_null(large, "x")
    residuals = DATA["y"].to_numpy() - DATA["z"].to_numpy() / 2
    residuals = residuals - np.outer(cauchy_points(test.prior_width), DATA["x"])
    curve = residuals.var(axis=1) ** (-35 / 2)
    for found in test, sweep.by_choice(small, large)[1]:
        assert_within_error(found, np.log(curve.mean() / curve[1000]))
    assert test.default.without_given == pytest.approx(
        sweep.by_null(fit("y ~ x + z"), "x").log_bf10
    )


def test_a_shifted_column_is_shared_though_the_intercept_has_a_prior():
    vague = {"Intercept": "Normal(0, 1000)"}
    small, large = fit("y ~ x", priors=vague), fit("y ~ I(3*x + 40) + f", priors=vague)
    # The Cauchy's two directions are integrated as a normal whose variance is g times theirs.
    full, reduced = (smf.ols(formula, DATA).fit() for formula in ("y ~ x + f", "y ~ x"))
    g = stats.invgamma(0.5, scale=36 / 16).ppf(np.arange(0.5, 2000) / 2000)[:, None]
    noise = np.geomspace(0.1, 10, 400)
    spread, gain = 1 + g * full.scale / noise, reduced.ssr - full.ssr
    base = noise**-17 * np.exp(-full.ssr / noise / 2)
    free, fixed = ((base * np.exp(-gain / noise / s / 2) / s).mean() for s in (spread, 1))
    assert_within_error(sweep.by_choice(small, large)[1], np.log(free / fixed))


def test_a_shift_changes_only_what_the_intercepts_prior_says():
    priors = {"Intercept": "Normal(0, 0.3)", "sigma": "LogNormal(0, 1)"}
    plain, shifted = fit("y ~ x", priors=priors), fit("y ~ I(x - 4)", priors=priors)

    def by_quadrature(x):
        a, sigma = np.linspace(-2, 3, 501)[:, None], np.linspace(0.4, 3, 261)
        y = DATA["y"].to_numpy() - a
        squares = np.sum(y**2, axis=1, keepdims=True) - (y @ x)[:, None] ** 2 / (x @ x)
        heights = sigma**-35 * np.exp(-squares / (2 * sigma**2)) / np.sqrt(x @ x)
        return np.log(np.sum(heights * stats.norm.pdf(a, 0, 0.3) * stats.lognorm.pdf(sigma, 1)))

    x = DATA["x"].to_numpy()
    assert_within_error(sweep.by_choice(plain, shifted)[1], by_quadrature(x - 4) - by_quadrature(x))


def test_an_arm_without_events_and_a_prior_for_the_other():
    arms, priors = (
        pd.DataFrame({"died": [5, 0], "n": 50, "arm": [0, 1]}),
        {"Intercept": "Normal(-2, 1)"},
    )
    small, large = (fit(f"died ~ {t}", arms, "logistic", priors, trials="n") for t in ("1", "arm"))
    test = sweep.by_null(large, "arm")
    a, b = np.linspace(-8, 2, 401)[:, None], cauchy_points(test.prior_width)
    curve = stats.binom.pmf(5, 50, special.expit(a)) * special.expit(-a - b) ** 50
    curve = (curve * stats.norm.pdf(a, -2, 1)).sum(axis=0)
    for found in test, sweep.by_choice(small, large)[1]:
        assert_within_error(found, np.log(curve.mean() / curve[1000]))


@pytest.mark.parametrize(
    ("bounds", "prior"), [((-np.inf, 0), "Normal(0, 1)"), ((0, np.inf), "HalfNormal(1)")]
)
def test_the_prior_that_a_note_suggests_suits_the_range(bounds, prior):
    model = mvb.build("linear", DATA, formula="y ~ x")
    with fitting():
        pipeline = sweep.prepare(model, sweep.Settings(bounds={"x": bounds}))
        pipeline.with_priors({"x": prior})
        mle = pipeline.maximise(intervals=False)
    fitted = replace(fit("y ~ x"), pipeline=pipeline, mle=mle)
    assert f"x={prior.replace('1', 'SD')}" in sweep.by_null(fitted, "x").note


def test_a_given_prior_that_decides_a_bayes_factor_is_named_and_leaves_aic_alone():
    data, priors = (
        DATA.assign(x=DATA["x"] + 10, y=DATA["y"] + DATA["x"]),
        {"Intercept": "Normal(0.3, 0.1)"},
    )
    models = {t: mvb.build("linear", data, formula=f"y ~ {t}") for t in ("1", "x")}
    large = mvb.compare(models["x"], priors=priors, null={"x": 0})
    full, reduced = (smf.ols(f"y ~ {terms}", data).fit() for terms in ("x", "1"))
    alone = bayes_factor_equals(by_noncentral_t(full.tvalues["x"], 34, np.sqrt(36 / 8)))
    verdict = " ".join(large.verdict())
    assert f"other parameters decide this: without them it would be {alone}," in verdict
    assert "an average over the prior" not in verdict
    heights = [stats.norm.logpdf(one.resid, 0, one.resid.std(ddof=0)) for one in (full, reduced)]
    error = 2 * np.sqrt(36) * np.std(heights[0] - heights[1])
    choice = mvb.choose({**models, "x": large}, priors=priors)
    assert f"its standard error of about {error:.1f}. BIC" in " ".join(choice.verdict())


def test_the_uniform_prior_on_a_correlation_is_named():
    data = DATA.assign(y=DATA["y"] + (DATA["g"] - 4) * (1 + DATA["x"]) / 2)
    fits = (
        sampled(mvb.build("linear", data, formula=f"y ~ x + (x {bar} g)")) for bar in ("||", "|")
    )
    saved = mvb.load(SAVED / "format-2-choice.nc").findings
    verdict = " ".join(mvb.Choice(replace(saved, models=tuple(sweep.by_choice(*fits)))).verdict())
    assert "the default Uniform(lower=-1, upper=1) on cor(Intercept, x | g)" in verdict


def test_a_prior_that_was_given_for_the_tested_coefficient_gives_one_answer_both_ways():
    data, priors = DATA.assign(x=DATA["x"] + 1990), {"x": "Normal(0, 0.5)"}
    large = mvb.compare(mvb.build("linear", data, formula="y ~ x"), priors=priors, null={"x": 0})
    choice = mvb.choose({"mean": mvb.build("linear", data, formula="y ~ 1"), "line": large})
    # With a flat intercept and a known SD s, the estimate is normal around the slope.
    ols, s = smf.ols("y ~ x", DATA).fit(), np.linspace(0.3, 4, 400)
    se = s * np.sqrt(ols.normalized_cov_params.loc["x", "x"])
    weights = s**-34 * np.exp(-ols.ssr / (2 * s**2))
    free, fixed = (weights @ stats.norm.pdf(ols.params["x"], 0, np.hypot(se, t)) for t in (0.5, 0))
    found = [large.tests().loc["x", "log_bf10"], choice.summary().loc["line", "log_evidence"]]
    assert found == pytest.approx([np.log(free / fixed)] * 2, abs=0.1)
    assert "under the prior Normal(0, 0.5)" in " ".join(large.verdict())


def test_a_parameter_with_no_default_for_testing_is_named():
    fits = fit("count ~ x", kind="poisson"), fit("count ~ x", kind="negative-binomial")
    usable = [replace(f, draws=replace(f.draws, sampling=sweep.SamplerReport("ok"))) for f in fits]
    for model in sweep.by_choice(*usable):
        assert np.isnan(model.log_evidence)
        assert "a prior for 'alpha'" in model.note
    assert "Intercept=Normal(0, SD)" in sweep.by_null(fits[0], "Intercept").note


def test_bambis_defaults_are_told_from_the_priors_that_it_was_given():
    expected = sweep.by_null(fit("y ~ x + z"), "x").log_bf10
    model = bmb.Model("y ~ x + z", DATA)
    small, large = sweep.maximised(bmb.Model("y ~ z", DATA)), sweep.maximised(model)
    assert sweep.by_null(large, "x").log_bf10 == pytest.approx(expected)
    assert evidence(small, large) == pytest.approx([0, expected], abs=1e-5)
    model.set_priors({"z": bmb.Prior("Normal", mu=0, sigma=100)})
    changed = sampled(model)
    test = sweep.by_null(changed, "x")
    x, y = (smf.ols(f"{column} ~ z", DATA).fit().resid.to_numpy() for column in "xy")
    curve = (y - np.outer(cauchy_points(test.prior_width), x)).var(axis=1) ** (-34 / 2)
    assert_within_error(test, np.log(curve.mean() / curve[1000]))
    assert test.default.given_priors
    assert sweep.by_null(replace(changed, draws=small.draws), "z").default is None


@pytest.mark.parametrize("formulas", [("y ~ 1",), ("y ~ 1", "sigma ~ 1")])
def test_a_bambi_model_with_no_predictor_gets_the_one_sample_test(formulas):
    model = bmb.Model(bmb.Formula(*formulas), DATA)
    result = mvb.compare(model, null={"Intercept": 0.6}, draws=300, chains=2)
    expected = by_noncentral_t(stats.ttest_1samp(DATA["y"], 0.6).statistic, 35, np.sqrt(36 / 2))
    assert result.tests().loc["Intercept", "log_bf10"] == pytest.approx(expected, abs=1e-4)


def test_choose_quotes_the_comparison_that_is_in_dispute():
    saved = mvb.load(SAVED / "format-2-choice.nc").findings
    base = replace(saved.models[0], observations=100, loo=Loo(), p=type(saved.models[0].p)())
    rows = [("small", 2, -100.0, 0.0), ("middle", 3, -99.5, -0.2), ("large", 5, -95.5, -2.0)]
    models = tuple(
        replace(base, name=name, n_parameters=k, log_likelihood=height, log_evidence=log)
        for name, k, height, log in rows
    )
    verdict = " ".join(mvb.Choice(replace(saved, models=models)).verdict())
    assert "BIC puts small ahead of large by 4.8" in verdict
    assert "The Bayes factor is 7.4 in favour of small over large" in verdict
    assert "By the evidence, small is not clearly ahead of middle" in verdict


def test_a_model_that_is_written_twice_is_set_against_the_others():
    saved = mvb.load(SAVED / "format-2-choice.nc").findings
    base = replace(saved.models[0], p=type(saved.models[0].p)(), log_evidence_mcse=0.0)
    rows = [("mean", 2, -110.0, 0.0), ("coded", 4, -100.0, 3.0), ("recoded", 4, -100.0, 3.0)]
    errors = {name: 1.0 for name, *_ in rows}
    models = tuple(
        replace(
            base,
            name=name,
            n_parameters=k,
            log_likelihood=height,
            log_evidence=log,
            loo=Loo(height + i / 25, diff_ses=errors),
        )
        for i, (name, k, height, log) in enumerate(rows)
    )
    headline, *rest = mvb.Choice(replace(saved, models=models)).verdict()
    assert headline.startswith("AIC, BIC, LOO and the evidence prefer coded. Each margin is clear.")
    assert "the same for coded and recoded" in headline
    assert "The Bayes factor is 20 in favour of coded over mean" in " ".join(rest)


@pytest.mark.parametrize("name", ["format-2.nc", "format-2-choice.nc"])
def test_an_old_result_is_not_said_to_use_the_prior_for_testing(name, tmp_path):
    mvb.load(SAVED / name).save(tmp_path)
    page = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert "Zellner" not in page
    assert "set your own before you quote it" in page
