"""Bambi models, with a slice of benchmarks/bambi_models.py."""

from importlib import import_module
from pathlib import Path

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xarray as xr

import mle_vs_bayes as mvb
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.model.adapters.bambi_models import as_pymc
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.pipeline import prepare
from mle_vs_bayes.fit.posterior.given.reading import read_draws
from mle_vs_bayes.results.settings import Settings


@pytest.fixture(scope="module")
def bench():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
        return import_module("bambi_models")


@pytest.fixture(scope="module")
def mixed(bench):
    model = bench.build("gaussian")
    return model, mvb.compare(model, draws=500)


@pytest.mark.parametrize("family", ["poisson", "bernoulli", "cumulative", "weibull"])
def test_the_mle_is_the_one_that_others_find(bench, family):
    fit = mvb.fit_mle(bench.build(family), intervals=False)
    errors = bench.mle_errors(family, fit.summary(), fit.log_likelihood)
    assert all(error < bench.LIMITS[name] for name, error in errors.items()), errors


def test_a_mixed_model_has_bambis_names_and_is_left_as_it_was(bench, mixed):
    model, result = mixed
    assert list(result.summary().index) == ["Intercept", "x", "arm[b]", "1|site_sigma", "sigma"]
    assert list(result.effects().index) == [f"1|site[{site}]" for site in range(20)]
    errors = bench.mle_errors("gaussian", result.summary(), result.findings.mle.log_likelihood)
    assert all(error < bench.LIMITS[name] for name, error in errors.items()), errors
    assert model.backend is None


@pytest.mark.parametrize("terms", [["x", "C(site)"], ["common"]])
def test_coefficients_with_horseshoe_priors_have_their_rows(bench, terms):
    data = pd.DataFrame({"x": bench.X[:, 1], "site": bench.DATA.site % 5}).eval("y = sin(x) + site")
    priors = dict.fromkeys(terms, bmb.Prior("Horseshoe"))
    fit = mvb.fit_mle(bmb.Model("y ~ x + C(site)", data, priors=priors)).summary()
    assert list(fit.index) == ["Intercept", "x", *(f"C(site)[{i}]" for i in range(1, 5)), "sigma"]
    theirs = sm.OLS.from_formula("y ~ x + C(site)", data).fit()
    expected = np.column_stack([theirs.params, theirs.conf_int()])[[0, 5, 1, 2, 3, 4]]
    np.testing.assert_allclose(fit[["mle", "ci_lb", "ci_ub"]][:-1], expected, atol=1e-6)


def test_a_horseshoe_is_sampled_on_the_density_that_bambi_has():
    data = pd.DataFrame({"x": np.arange(9.0), "g": list("abc") * 3}).eval("y = sin(x)")
    model = bmb.Model("y ~ 0 + x + g", data, priors={"common": bmb.Prior("Horseshoe")})
    model.build()
    heights, rng = [], np.random.default_rng(0)
    point = {k: rng.normal(size=v.shape) for k, v in model.backend.model.initial_point().items()}
    ours = {name.replace("_raw", "_scaled__"): value for name, value in point.items()}
    for built, at in ((model.backend.model, point), (as_pymc(model), ours)):
        heights.append(built.compile_logp(mode="FAST_COMPILE")(at))
    assert heights[0] == pytest.approx(heights[1])


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")  # As Bambi works them out.
def test_priors_that_are_nan_are_blamed_and_not_the_data():
    data = pd.DataFrame({"x": np.arange(20.0), "y": np.sin(np.arange(20.0)) ** 2})
    with pytest.raises(mvb.InputError, match=r"priors of sigma, Intercept_centered, x have NaN"):
        mvb.compare(bmb.Model("truncated(y, -0.5) ~ x", data))


def test_bambi_predicts_from_our_draws(bench, mixed):
    model, result = mixed
    draws = result.idata["posterior"].to_dataset().mean(["chain", "draw"])
    expected = bench.X @ [draws["Intercept"], draws["x"], draws["arm"].item()]
    expected += draws["1|site"].to_numpy()[bench.DATA.site]
    predicted = model.predict(result.idata, inplace=False)["posterior/mu"].mean(["chain", "draw"])
    np.testing.assert_allclose(predicted, expected, atol=1e-10)


@pytest.mark.parametrize("rows", [slice(5), slice(None, None, -1)], ids=["fewer", "as many"])
def test_draws_are_taken_back_after_bambi_has_predicted_with_them(bench, mixed, rows):
    model, result = mixed
    idata = model.predict(result.idata, data=bench.DATA[rows], inplace=False)
    with fitting():
        pipeline = prepare(model, Settings(), idata=idata)
        draws = pipeline.sample(result.fitted.mle)
    np.testing.assert_allclose(draws.quantities, result.fitted.draws.quantities)


def test_what_bambi_drops_from_its_draws_is_recovered(mixed):
    model, result = mixed
    ours, dropped = result.idata["posterior"].to_dataset(), ["Intercept_centered", "1|site_offset"]
    with fitting():
        given = read_draws(ours.drop_vars(dropped), FactoredModel(as_pymc(model), {}))
    for name in dropped:
        np.testing.assert_allclose(given.parameters[name].ravel(), ours[name].values.ravel())


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("grade ~ x * arm", {"family": "categorical"}),
        (
            bmb.Formula("height ~ x", "sigma ~ x"),
            {"priors": {"x": bmb.Prior("Laplace", mu=0, b=1)}},
        ),
    ],
    ids=["classes", "two formulas"],
)
def test_the_density_is_bambis_and_the_intercept_is_the_uncentred_models(bench, formula, options):
    model = bmb.Model(formula, bench.DATA, **options)
    model.set_alias({"x": "slope"} if isinstance(formula, str) else {"sigma": {"x": "spread"}})
    plain = bmb.Model(formula, bench.DATA, center_predictors=False, **options)
    model.build()
    plain.build()
    rng = np.random.default_rng(0)
    with fitting():
        ours, inner, uncentred = (
            FactoredModel(m, {}) for m in (as_pymc(model), model.backend.model, plain.backend.model)
        )
        point = [rng.normal(0, 0.1, ours.start[name].shape) for name in ours.values]

        def at(factors, tensors, values):
            return factors.evaluate(tensors, dict(zip(factors.values, values, strict=True)))

        def terms(factors, values):
            tensors = [*factors.likelihood_terms.values(), *factors.prior_terms.values()]
            return [term.sum() for term in at(factors, tensors, values)]

        assert terms(ours, point) == pytest.approx(terms(inner, point))
        ordinary = at(ours, [ours.expression(name) for name in inner.values], point)
        assert terms(uncentred, ordinary)[0] == pytest.approx(terms(ours, point)[0])


def test_the_inner_model_says_that_its_intercept_is_centred(bench):
    model = bmb.Model("height ~ x", bench.DATA)
    model.build()
    fit = mvb.fit_mle(model.backend.model, intervals=False)
    assert fit.summary().loc["Intercept", "mle"] == pytest.approx(bench.DATA.height.mean())
    assert "intercept is centred" in fit.notes[-1]
    draws = {"Intercept": 0.1, "x": 0.1, "sigma": 1.0}
    draws = {name: (("chain", "draw"), np.full((2, 100), value)) for name, value in draws.items()}
    with pytest.raises(mvb.InputError, match="Give the Bambi model itself"):
        mvb.compare(
            model.backend.model, idata=xr.Dataset(draws, attrs={"modeling_interface": "bambi"})
        )
    outer = mvb.fit_mle(model).summary().loc["Intercept", ["ci_lb", "ci_ub"]]
    interval = sm.OLS(bench.DATA.height.to_numpy(), bench.X[:, :2]).fit().conf_int()[0]
    assert list(outer) == pytest.approx(interval, rel=1e-6)


def test_separation_is_seen_through_bambis_clipped_link(bench):
    data = bench.DATA.assign(high=(bench.DATA.x > 10).astype(int)).head(30)
    table = mvb.fit_mle(bmb.Model("high ~ x", data, family="bernoulli"), intervals=False).summary()
    assert list(table["mle"]) == [-np.inf, np.inf]


def test_an_odds_ratio_that_overflows_under_separation_is_infinite():
    data = pd.DataFrame({"g": [*"a" * 15, *"b" * 12, *"c" * 5], "y": [0] * 19 + [1] * 13})
    model = bmb.Model("y ~ g", data, family="bernoulli")
    row = mvb.fit_mle(model, derived={"ratio": "exp(g[b])"}).summary().loc["ratio"]
    assert (row["mle_status"], row["ci_ub"]) == ("infinite", np.inf)
    assert row["ci_lb"] == pytest.approx(10.978, rel=1e-3)
