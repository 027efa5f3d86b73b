"""P-values against statsmodels and closed forms, and against the intervals. Nothing is sampled."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

import mle_vs_bayes as mvb
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.evidence.hypotheses.nulls import read_nulls
from mle_vs_bayes.fit.evidence.hypotheses.p_values import likelihood_test
from mle_vs_bayes.fit.pipeline import prepare
from mle_vs_bayes.results.settings import Settings


def fitted(model, **settings):
    """Return a function that tests one null, and the table of estimates."""
    with fitting():
        pipeline = prepare(model, Settings(**settings))
        mle = pipeline.maximise(curves=False)

    def p(name, value):
        with fitting():
            (null,) = read_nulls(pipeline.likelihood, {name: value})
            return likelihood_test(pipeline.likelihood, mle, null).p

    return p, mle.result.summary()


def table(seed, n=40):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(50, 9, n)})
    signal = 0.4 * data["x"]
    return data.assign(
        y=signal + rng.normal(size=n),
        count=rng.poisson(np.exp(signal)),
        event=rng.binomial(1, 1 / (1 + np.exp(-signal))),
    )


@pytest.mark.parametrize("seed", range(3))
def test_linear_coefficients_get_the_t_test_and_the_noise_its_chi_square(seed):
    data = table(seed)
    p, _ = fitted(mvb.build("linear", data, formula="y ~ x + z"))
    theirs = smf.ols("y ~ x + z", data).fit()
    for name in ("Intercept", "x", "z"):
        assert p(name, 0).value == pytest.approx(theirs.pvalues[name], rel=1e-8)
    assert p("x", 3).value == pytest.approx(theirs.t_test("x = 3").pvalue, rel=1e-8)
    tail = stats.chi2(theirs.df_resid).cdf(theirs.ssr / 1.3**2)
    assert p("sigma", 1.3).value == pytest.approx(2 * min(tail, 1 - tail), rel=1e-7)


@pytest.mark.parametrize(
    ("name", "response", "family"),
    [("poisson", "count", sm.families.Poisson), ("logistic", "event", sm.families.Binomial)],
)
def test_other_families_get_the_likelihood_ratio_test(name, response, family):
    data = table(5, 80)
    p, _ = fitted(mvb.build(name, data, formula=f"{response} ~ x + z"))
    full = smf.glm(f"{response} ~ x + z", data, family=family()).fit()
    for null in (0, -4):
        held = smf.glm(f"{response} ~ z", data, family=family(), offset=null * data["x"]).fit()
        expected = stats.chi2(1).sf(2 * (full.llf - held.llf))
        assert p("x", null).value == pytest.approx(expected, rel=1e-5, abs=0)


def subjects(seed=0):
    rng = np.random.default_rng(seed)
    g, t = np.repeat(np.arange(12), 5), np.tile(np.arange(5.0), 12)
    y = rng.normal(0, 1, 12)[g] + (0.3 + rng.normal(0, 0.3, 12)[g]) * t + rng.normal(0, 0.7, 60)
    return pd.DataFrame({"g": g, "t": t, "y": y})


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (lambda: mvb.build("curve"), ["limit", "rate", "sigma"]),
        (lambda: mvb.build("negative-binomial"), ["Intercept", "alpha"]),
        (
            lambda: mvb.build("linear", subjects(), formula="y ~ t + (1 | g)"),
            ["t", "sigma", "sd(Intercept | g)"],
        ),
    ],
    ids=["curve", "negative-binomial", "groups"],
)
def test_at_an_end_of_the_interval_the_p_value_is_one_minus_its_level(model, rows):
    p, summary = fitted(model(), ci_prob=0.9)
    for row in rows:
        for end in summary.loc[row, ["ci_lb", "ci_ub"]]:
            assert p(row, end).value == pytest.approx(0.1, rel=1e-4)


def test_a_group_sd_of_zero_gets_the_mixture_and_takes_its_correlation_with_it():
    data = subjects()
    p, _ = fitted(mvb.build("linear", data, formula="y ~ t + (1 + t | g)"))
    full, held = (
        smf.mixedlm("y ~ t", data, groups="g", re_formula=terms)
        .fit(reml=False, method="powell")
        .llf
        for terms in ("~t", "~1")
    )
    expected = stats.chi2([1, 2]).sf(2 * (full - held)).mean()
    assert p("sd(t | g)", 0).value == pytest.approx(expected, rel=5e-3)

    p, _ = fitted(mvb.build("linear", data, formula="y ~ t + (1 | g)"))
    deviance = 2 * (held - smf.ols("y ~ t", data).fit().llf)
    assert p("sd(Intercept | g)", 0).value == pytest.approx(stats.chi2(1).sf(deviance) / 2, 5e-3)


def test_a_derived_row_has_the_p_value_of_the_same_null_written_plainly():
    data = table(1)
    with pm.Model() as model:
        a, b = pm.Normal("a"), pm.Normal("b")
        pm.Deterministic("ratio", pm.math.exp(b))
        pm.Deterministic("root", -a / b)
        pm.Normal("y", a + b * data["x"].to_numpy(), pm.HalfNormal("s"), observed=data["y"])
    p, _ = fitted(model, var_names=["ratio", "root"])
    theirs = smf.ols("y ~ x", data).fit()
    assert p("ratio", 1).value == pytest.approx(theirs.pvalues["x"], rel=1e-6)
    assert p("root", 2).value == pytest.approx(theirs.t_test([1, 2]).pvalue, rel=1e-6)
    with pytest.raises(mvb.InputError, match="For a ratio, no effect is 1"):
        p("ratio", 0)


@pytest.mark.parametrize(
    ("null", "message"),
    [
        ({"q": 0.5}, "'q', which is no row"),
        ({"p": 1.5}, "between 0 and 1"),
        ({"p": 0}, "data are impossible"),
        ({"p": "half"}, "finite number"),
        ({"p": np.nan}, "finite number"),
        (["p"], "null takes a value"),
    ],
)
def test_a_bad_null_is_refused_before_any_sampling(null, message):
    stages = []
    with pytest.raises(mvb.InputError, match=message):
        mvb.compare(mvb.build("coin", heads=3, flips=10), null=null, progress=stages.append)
    assert not any("Sampling" in stage for stage in stages)


def broken_stick(bent=True):
    data = table(2)
    x = data["x"].to_numpy()
    with pm.Model() as model:
        mean = pm.Normal("a") + pm.Normal("b") * x
        if bent:
            mean += pm.Normal("change") * pm.math.log1pexp(3 * (x - pm.Uniform("knot", -1, 1)))
        pm.Normal("y", mean, pm.HalfNormal("s"), observed=data["y"] + np.maximum(x, 0))
    return model


def test_there_is_no_p_value_where_another_parameter_drops_out_under_the_null():
    p, _ = fitted(broken_stick(), bounds={"knot": (-1, 1)})
    assert np.isnan(p("change", 0).value)
    assert "does not depend on knot" in p("change", 0).note
    assert 0 < p("change", 1).value < 1


def test_a_ratio_whose_denominator_may_be_zero_has_no_ends_and_fiellers_p_value():
    data = table(3)
    theirs = smf.ols("y ~ x + z", data).fit()
    assert theirs.pvalues["z"] > 0.05 > theirs.pvalues["x"]
    derived = {"loose": "x / z", "firm": "z / x"}
    p, summary = fitted(mvb.build("linear", data, formula="y ~ x + z"), derived=derived)
    assert summary.loc["loose", ["ci_lb", "ci_ub"]].tolist() == [-np.inf, np.inf]
    for value in (-1e5, 1e5):
        assert p("loose", value).value == pytest.approx(theirs.t_test([0, 1, -value]).pvalue, 1e-5)
    for end in summary.loc["firm", ["ci_lb", "ci_ub"]]:
        assert theirs.t_test([0, -end, 1]).pvalue == pytest.approx(0.05, rel=1e-4)
