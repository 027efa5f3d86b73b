"""On ordinary data, flat priors in place of the default ones would change next to nothing."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import mle_vs_bayes as mvb

from . import oracle

WEAK = 0.08
# A prior holds an estimate in its central 98%, and so is in no conflict, within this log density.
CONFLICT = stats.norm.ppf(0.99) ** 2 / 2
FORMULAS = {
    "plain": "a + b + c",
    "collinear": "a + twin",
    "years": "year + I(year**2)",
    "cubic": "year + I(year**2) + I(year**3)",
    "trend by group": "year * half",
    "skewed": "income + a",
    "groups": "group + a",
    "cell means": "0 + group",
    "no intercept": "0 + a + twin",
}


def predictors(rng, n):
    a, b, c, noise = rng.normal(size=(4, n))
    return pd.DataFrame(
        {
            "a": a * 1e-4,
            "b": 5e3 * b + 1e6,
            "c": c,
            "twin": a + 0.1 * noise,
            "year": rng.integers(1980, 2021, n),
            "income": 3e4 * np.exp(b),
            "half": rng.permutation(np.resize(["x", "y"], n)),
            "group": rng.permutation(np.resize(list("pqqqrrrrss"), n)),
        }
    )


def signal(table, terms, rng):
    """Return a linear predictor of SD 1, as likely along the design's thin directions as others."""
    X = mvb.build("linear", table.assign(y=0.0), formula=f"y ~ {terms}")["X"].get_value()
    eta = np.linalg.qr(X).Q @ rng.normal(size=X.shape[1])
    return (eta - eta.mean() * (not terms.startswith("0 + a"))) / eta.std()


def simulated(name, design, seed):
    """Return a model of simulated data, and the oracle's account of its likelihood."""
    rng = np.random.default_rng([seed, *f"{name} {design}".encode()])
    continuous, terms = name in ("linear", "robust"), FORMULAS[design]
    n = rng.choice([20, 40, 200] if continuous else [100, 200])
    table = predictors(rng, n)
    eta, options, level = signal(table, terms, rng), {}, design != "no intercept"
    if continuous:
        noise = rng.normal(size=n) if name == "linear" else rng.standard_t(3, n)
        y = rng.choice([0, 1, 100]) * eta + noise + level * rng.choice([0, 1e4])
    elif name == "logistic":
        # Groups have a weaker effect, since a strong one would separate them.
        strong = 0.5 if "group" in terms else 4
        size, slope, base = [(1, 0.5, 0), (1, strong, 0), (10**6, 0.7, -14)][seed % 3]
        table["n"] = size if level else 1
        y = rng.binomial(table["n"], special.expit(slope * eta + level * base))
        options = {"trials": "n"} if size > 1 else {}
    else:
        slope, mean, exposure = [(0.3, 0.6, 1), (1.5, 20, 1), (0.7, 2, 1e6)][seed % 3]
        table["n"], terms = exposure if level else 1, f"{terms} + offset(log(n))"
        mixing = 1 if name == "poisson" else 5 * rng.gamma(2, 1 / 2, n)
        y = rng.poisson(mixing * (mean if level else 1) * np.exp(slope * eta))
    model = mvb.build(name, table.assign(y=y), formula=f"y ~ {terms}", **options)
    return model, flat_posterior(name, model, rng)


def flat_posterior(name, model, rng):
    data = {variable.name: variable.get_value() for variable in model.data_vars}
    X, y, offset = data["X"], data["response"], data.get("offset", 0)
    if name == "linear":
        return oracle.linear(X, y, rng)
    if name == "logistic":
        return oracle.glm(X, y, rng, trials=data.get("trials", 1))
    if name == "poisson":
        return oracle.glm(X, y, rng, offset=offset)
    if name == "robust":
        *beta, sigma = oracle.linear(X, y, rng)[0]
        return oracle.with_scale(X, y, rng, student, (X @ beta, sigma))

    def counts(y, eta, alpha):
        return stats.nbinom.logpmf(y, alpha, special.expit(np.log(alpha) - eta - offset))

    return oracle.with_scale(X, y, rng, counts, (np.log(y + 0.5) - offset, 1))


def student(y, centre, scale):
    return stats.t.logpdf(y, 4, centre, scale)


def assert_weak(model, estimate, draws, log_weights):
    assert oracle.end_shift(model, draws, log_weights) < WEAK
    one_at_a_time = np.r_[[0 * estimate], np.diag(estimate)]
    peak, *at_estimates = oracle.log_prior(model, one_at_a_time)
    assert peak - min(at_estimates) < CONFLICT


@pytest.mark.parametrize("design", FORMULAS)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["linear", "logistic", "poisson"])
def test_a_regressions_priors_are_weak(name, design, seed, request):
    if (name, design, seed) == ("logistic", "cubic", 1):
        reason = "Near separation the priors matter: here the fitted log-odds have an SD of 13."
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    model, posterior = simulated(name, design, seed)
    assert_weak(model, *posterior)


@pytest.mark.parametrize(("seed", "design"), list(enumerate(["collinear", "years", "groups"])))
@pytest.mark.parametrize("name", ["robust", "negative-binomial"])
def test_the_remedies_priors_are_weak(name, design, seed):
    model, posterior = simulated(name, design, seed)
    assert_weak(model, *posterior)


@pytest.mark.parametrize("cases", [(5, 4, 1, 2), (1, 0, 2, 3)])
def test_a_few_cases_in_a_million(cases):
    table = {"cases": cases, "people": [500_000] * 4, "treated": [0, 0, 1, 1]}
    model = mvb.build("logistic", table, formula="cases ~ treated", trials="people")
    assert_weak(model, *flat_posterior("logistic", model, np.random.default_rng(0)))


@pytest.mark.parametrize("mean", [0, 3, 1e6])
def test_a_dozen_measurements_are_enough(mean):
    rng = np.random.default_rng(0)
    y = rng.normal(mean, 1, 12)
    assert_weak(mvb.build("normal", {"y": y}), *oracle.linear(np.ones((12, 1)), y, rng))


def test_a_curve_may_be_a_parabola_in_calendar_years():
    rng, year = np.random.default_rng(0), np.arange(1980.0, 2021)
    table = {"year": year, "y": (year - 2000) ** 2 + rng.normal(0, 20, year.size)}
    formula, start = "y ~ a + b*year + c*year**2", dict.fromkeys("abc", 1)
    model = mvb.build("curve", table, formula=formula, start=start)
    assert_weak(model, *oracle.linear(np.vander(year, 3, increasing=True), table["y"], rng))
