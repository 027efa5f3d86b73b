"""Maxima at the limits of a family or of floating point, and graphs that are not what they seem."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import statsmodels.formula.api as smf
from pytensor.graph import Apply, Op
from scipy import optimize, special, stats

import mle_vs_bayes as mvb
from mle_vs_bayes.fit.backend import linearity
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.likelihood import gaussian
from mle_vs_bayes.fit.mle import multistart
from mle_vs_bayes.fit.pipeline import likelihood_of
from mle_vs_bayes.numerics.optimise.ascent import OptimizeResult
from mle_vs_bayes.numerics.profile import tracing
from mle_vs_bayes.results.settings import Settings

CUTOFF = stats.chi2.ppf(0.95, 1)


def rows(fit):
    return {estimate.name: estimate for estimate in fit.estimates}


def test_a_t_that_becomes_normal_keeps_the_normals_estimates():
    y = np.round(np.random.default_rng(2).uniform(4, 7, 40), 1)
    with pm.Model() as model:
        nu, mu, sigma = pm.Gamma("nu", 2, 0.1), pm.Normal("mu", 0, 10), pm.HalfNormal("sigma", 10)
        pm.StudentT("y", nu=nu, mu=mu, sigma=sigma, observed=y)
    fit = mvb.fit_mle(model)
    nu, mu, sigma = fit.estimates
    assert [e.status for e in fit.estimates] == ["infinite", "ok", "ok"]
    assert (mu.value, sigma.value) == pytest.approx((y.mean(), y.std()), rel=1e-5)
    assert fit.log_likelihood == pytest.approx(stats.norm(y.mean(), y.std()).logpdf(y).sum())
    assert mu.upper - mu.value == pytest.approx(y.std() * np.expm1(CUTOFF / 40) ** 0.5, rel=1e-3)
    assert "separate" not in nu.reason


def test_an_underflow_is_not_the_edge_of_the_range():
    with pm.Model() as model:
        life = pm.Weibull.dist(pm.HalfNormal("shape", 5), pm.HalfNormal("scale", 1000))
        times = np.array([410, 520, 640, 700, 910.0])
        pm.Censored("y", life, None, np.append(times[:4], np.inf), observed=times)
    fit = mvb.fit_mle(model)
    shape, scale = fit.estimates
    assert (shape.status, shape.value, fit.log_likelihood) == ("infinite", np.inf, np.inf)
    assert (scale.value, scale.lower, scale.upper) == pytest.approx((910, 910, 910))


def test_a_truncated_normal_runs_off_to_an_exponential_along_a_curved_ridge():
    y = np.array([0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.4, 2.1, 3.5, 7.9])
    with pm.Model() as model:
        mu, sigma = pm.Normal("mu", 0, 10), pm.HalfNormal("sigma", 10)
        pm.TruncatedNormal("y", mu, sigma, lower=0, observed=y)
    fit = mvb.fit_mle(model)
    assert [(e.status, e.value) for e in fit.estimates] == [
        ("infinite", -np.inf),
        ("infinite", np.inf),
    ]
    assert fit.estimates[0].upper == pytest.approx(-0.3484, abs=1e-4)
    assert fit.log_likelihood == pytest.approx(stats.expon(0, y.mean()).logpdf(y).sum())
    assert not fit.notes


def test_a_perfect_correlation_has_no_bound():
    y = np.array([12.0, 15, 9, 21, 18, 25, 14, 17])
    with pm.Model() as model:
        sd, rho = pm.HalfNormal("sd", 20, shape=2), pm.Uniform("rho", -1, 1)
        cov = pt.outer(sd, sd) * (rho + (1 - rho) * np.eye(2))
        pm.MvNormal("y", pm.Normal("mu", 0, 50, shape=2), cov, observed=np.c_[y, 1.8 * y + 32])
    fit = mvb.fit_mle(model)
    found = rows(fit)
    assert (found["rho"].status, found["rho"].value, fit.log_likelihood) == ("boundary", 1, np.inf)
    # Any two SDs in the ratio 1.8 make the likelihood infinite.
    assert found["sd[0]"].status == "unidentified"


def test_an_angles_interval_stays_on_one_turn():
    y = np.array([0.9, -0.4, 1.3, 0.2, 2.1, 0.6, -0.9, 0.4])
    with pm.Model() as model:
        pm.VonMises("y", pm.Normal("mu", 0, 10), pm.HalfNormal("kappa", 10), observed=y)
    fit = mvb.fit_mle(model)
    mu = fit.estimates[0]
    assert mu.value == pytest.approx(stats.circmean(y, np.pi, -np.pi))
    best = optimize.minimize_scalar(
        lambda k: -stats.vonmises.logpdf(y, k, mu.upper).sum(), bounds=(0, 9)
    )
    assert 2 * (fit.log_likelihood + best.fun) == pytest.approx(CUTOFF, rel=1e-4)
    assert mu.upper - mu.lower < np.pi
    assert not fit.notes


@pytest.mark.parametrize("fooled", ["nothing", "the steps", "the numbers too"])
def test_compound_growth_is_not_linear(fooled, monkeypatch):
    if fooled != "nothing":
        monkeypatch.setattr(linearity, "_has_linear_steps", lambda *_: True)
    if fooled == "the numbers too":
        monkeypatch.setattr(gaussian, "is_linear", lambda *_: True)
    y, years = np.array([105, 111, 115, 122, 127, 135.0]), np.arange(1, 7)
    with pm.Model() as model:
        mean = 100 * pt.cumprod(1 + pm.Normal("r", 0, 0.1) * np.ones(6))
        pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=y)
    (rate,), _ = optimize.curve_fit(lambda t, r: 100 * (1 + r) ** t, years, y, [0.0])
    assert mvb.fit_mle(model, intervals=False).estimates[0].value == pytest.approx(rate, rel=1e-6)


def test_a_claim_of_concavity_is_checked_before_other_starts_are_skipped(monkeypatch):
    monkeypatch.setattr(multistart.Likelihood, "concave", True)
    with pm.Model() as model:
        pm.Cauchy("y", pm.Normal("m", 0, 1), 1, observed=[-20, -19, 1000, 1001, 1002])
    assert mvb.fit_mle(model, intervals=False).estimates[0].value == pytest.approx(1001, rel=1e-4)


def test_a_differential_equation_needs_no_second_derivative():
    times, y = np.arange(1.0, 7), np.array([7.5, 5.4, 4.2, 2.9, 2.3, 1.6])
    decay = pm.ode.DifferentialEquation(lambda x, t, k: -k[0] * x[0], times, n_states=1, n_theta=1)
    with pm.Model() as model:
        mean = decay(y0=[10.0], theta=[pm.HalfNormal("k", 1)])[:, 0]
        pm.Normal("y", mean, pm.HalfNormal("sigma", 1), observed=y)
    (k,), variance = optimize.curve_fit(lambda t, k: 10 * np.exp(-k * t), times, y)
    found = mvb.fit_mle(model, intervals=False).estimates[0]
    assert found.value == pytest.approx(k, rel=1e-5)
    assert found.se == pytest.approx(np.sqrt(variance.item() * 5 / 6), rel=0.02)


class Fragile(Op):
    """The identity, from a library that raises outside a range."""

    def make_node(self, x):
        return Apply(self, [x], [x.type()])

    def perform(self, node, inputs, outputs):
        if np.any(np.abs(inputs[0]) > 3.5):
            raise RuntimeError("out of range")
        outputs[0][0] = inputs[0].copy()

    def pullback(self, inputs, outputs, cotangents):
        return cotangents


@pytest.mark.parametrize("family", [pm.Normal, pm.Logistic])
def test_a_point_at_which_a_library_raises_is_impossible(family):
    with pm.Model() as model:
        centre = Fragile()(pm.Normal("mu", 0, 10))
        family("y", centre, pm.HalfNormal("scale", 1), observed=[1.8, 1.9, 2.0, 2.1, 2.2])
    found = mvb.fit_mle(model).estimates[0]
    assert (found.status, found.value) == ("ok", pytest.approx(2))


def two_states(y):
    with pm.Model() as model:
        pm.Normal("y", 2.0 * pm.Bernoulli("k", 0.5), pm.HalfNormal("sigma", 1), observed=y)
    return model


def test_a_state_whose_climb_fails_is_not_given_likelihood_zero(monkeypatch):
    maximise = multistart.maximise

    def fails_for_the_better_state(logp, start):
        peak = maximise(logp, start)
        return peak if peak.x[0] > 0 else OptimizeResult(start, -1e9, False)

    monkeypatch.setattr(multistart, "maximise", fails_for_the_better_state)
    k = mvb.fit_mle(two_states([1.9, 2.0, 2.2])).estimates[0]
    assert (k.status, np.isnan(k.value)) == ("failed", True)
    assert "k = 1" in k.reason


def test_a_state_with_no_bound_is_named_and_not_drawn_at_zero():
    k = mvb.fit_mle(two_states([2.0, 2.0, 2.0])).estimates[0]
    assert k.likelihood.x == (0,)
    assert "no bound for k = 1" in k.reason
    assert "no standard error" in k.reason


@pytest.mark.parametrize(
    ("observe", "limit"),
    [
        (lambda p: pm.Binomial("y", 20, p, observed=0), "upper limit is 0.139"),
        (lambda p: pm.Bernoulli("y", p, observed=np.ones(20)), "lower limit is 0.861"),
        (lambda p: pm.Poisson("y", 20 * p, observed=0), "upper limit is 0.15:"),
    ],
)
def test_the_most_extreme_count_gets_its_exact_limit(observe, limit):
    with pm.Model() as model:
        observe(pm.Beta("p", 1, 1))
    assert f"exact one-sided 95% {limit}" in mvb.fit_mle(model).estimates[0].reason


def test_a_ratio_that_the_data_allow_up_to_its_pole_has_no_upper_end():
    deaths = np.array([3, 5, 4, 6])
    with pm.Model() as model:
        a, b = pm.Normal("a", 0, 10), pm.Normal("b", 0, 10)
        pm.Deterministic("LD50", -a / b)
        pm.Binomial("y", 10, logit_p=a + b * np.arange(4), observed=deaths)
    fit = mvb.fit_mle(model, var_names=["LD50"])
    # a = b = 0 goes with every ratio, so the profile is nowhere lower than this.
    assert 2 * (fit.log_likelihood - stats.binom.logpmf(deaths, 10, 0.5).sum()) < CUTOFF
    assert rows(fit)["LD50"].upper == np.inf
    assert not rows(fit)["LD50"].lower > -np.inf


def test_an_asymmetric_laplace_runs_off_to_an_exponential_along_a_kink(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    case = import_module("sweep").Case("AsymmetricLaplace", 8, 1e6, limit=True)
    fit, y = mvb.fit_mle(case.model(), var_names=["b"]), case.sample
    assert fit.log_likelihood == pytest.approx(stats.expon.logpdf(y, *stats.expon.fit(y)).sum())
    assert (rows(fit)["b"].status, rows(fit)["b"].value) == ("infinite", np.inf)


def test_a_profile_that_runs_out_of_evaluations_says_so(monkeypatch):
    monkeypatch.setattr(tracing, "MAX_EVALUATIONS", 0)
    with pm.Model() as model:
        pm.Gumbel("y", pm.Normal("mu"), pm.HalfNormal("beta"), observed=[0.3, 1.1, 1.4, 2.9, 0.8])
    for estimate in mvb.fit_mle(model).estimates:
        assert np.isnan([estimate.lower, estimate.upper]).all()
        assert "search for an end" in estimate.reason


def count_logpmf(family, y, eta, dispersion):
    """Sum the factors of each rising factorial, which stays exact down to no overdispersion."""
    steps = np.arange(max(y.max(), 20))

    def rising(start, counts):
        return np.sum(np.log(start[:, None] + steps * dispersion) * (steps < counts[:, None]))

    if family == "beta-binomial":
        p, ones = special.expit(eta), np.ones(y.size)
        ways = np.log(special.comb(20, y)).sum()
        return ways + rising(p, y) + rising(1 - p, 20 - y) - rising(ones, 20 * ones)
    mean = np.exp(eta)
    rest = y * eta - special.gammaln(y + 1) - (y + 1 / dispersion) * np.log1p(dispersion * mean)
    return rising(np.ones(y.size), y) + rest.sum()


@pytest.mark.parametrize("family", ["negative-binomial", "beta-binomial"])
@pytest.mark.parametrize(("count", "centre"), [(30, 5), (200, 200), (600, 30)])
def test_counts_with_no_overdispersion_keep_their_coefficients(family, count, centre):
    rng = np.random.default_rng(count)
    z = rng.normal(size=count)
    good = np.round(40 * special.expit(0.3 * z)).astype(int)
    y = rng.hypergeometric(good, 40 - good, 20)
    with pm.Model() as model:
        eta = pm.Normal("a", 0, 50) + pm.Normal("b", 0, 5) * (centre + z)
        k, p = pm.HalfNormal("k", 50), pm.math.sigmoid(eta)
        if family == "beta-binomial":
            pm.BetaBinomial("y", n=20, alpha=p * k, beta=(1 - p) * k, observed=y)
        else:
            pm.NegativeBinomial("y", mu=pm.math.exp(eta), alpha=k, observed=y)
    fit = mvb.fit_mle(model)
    _, b, k = fit.estimates
    assert [e.status for e in fit.estimates] == ["ok", "ok", "infinite"]

    def best(**held):
        def loss(free):
            at = dict(zip(["level", "slope", "root"], free, strict=True)) | held
            eta = at["level"] + at["slope"] * z
            return -count_logpmf(family, y, eta, at["root"] ** 2 + 1e-30)

        with np.errstate(all="ignore"):  # A line search may overshoot.
            return -optimize.minimize(loss, [1, 0, 0.1], method="BFGS", jac="3-point").fun

    top = best()
    assert fit.log_likelihood == pytest.approx(top, abs=1e-5)
    assert best(slope=b.value) == pytest.approx(top, abs=1e-6)
    ends = best(slope=b.lower), best(slope=b.upper), best(root=k.lower**-0.5)
    assert 2 * (top - np.array(ends)) == pytest.approx(CUTOFF, abs=1e-3)


@pytest.mark.parametrize("more", ["empty", "(1 | group)"])
def test_no_overdispersion_beside_another_limit(more):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(50, 10, 150), "group": np.arange(150) % 3})
    data["empty"] = (np.arange(150) < 6) * (more == "empty")
    data["y"] = rng.binomial(20, data.x / 100) * (1 - data["empty"])
    found = rows(mvb.fit_mle(mvb.build("negative-binomial", data, formula=f"y ~ x + {more}")))
    oracle = smf.poisson("y ~ x", data[data["empty"] == 0]).fit(disp=0)
    assert (found["x"].status, found["alpha"].status) == ("ok", "infinite")
    assert found["x"].value == pytest.approx(oracle.params["x"], rel=1e-5)
    assert found["x"].se == pytest.approx(oracle.bse["x"], rel=1e-3)
    assert found["alpha"].lower > 50
    assert more != "empty" or -5 < found["empty"].upper < -3


@pytest.mark.parametrize("events", [[9, 10, 10, 11], [3, 9, 12, 17]], ids=["even", "dispersed"])
@pytest.mark.parametrize("extreme", [0, 20])
def test_a_sigmoid_that_underflows_is_no_edge(events, extreme):
    with pm.Model() as model:
        eta = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * (np.arange(6) > 3)
        p, k = pm.math.sigmoid(eta), pm.HalfNormal("k", 50)
        y = [*events, extreme, extreme]
        pm.BetaBinomial("y", n=20, alpha=p * k, beta=(1 - p) * k, observed=y)
    b, limit = mvb.fit_mle(model).estimates[1], np.inf if extreme else -np.inf
    assert (b.status, b.value, b.upper if extreme else b.lower) == ("infinite", limit, limit)
    assert 1 < abs(b.lower if extreme else b.upper) < 4


@pytest.mark.parametrize("alpha", [1e-3, 0.7, 40, 9999, 10_001, 1e7, 1e12, 1e200])
def test_the_negative_binomial_density_keeps_its_digits(alpha):
    y, means = np.array([0, 0, 0, 1, 3, 250, 9000]), np.array([0, 1e-9, 5, 1e-9, 2, 1e6, 9100])
    with pm.Model() as model:
        pm.NegativeBinomial("y", mu=means, alpha=pm.HalfNormal("alpha"), observed=y)
    with fitting():
        (ours,) = likelihood_of(model, Settings()).factors.terms_at({"alpha": alpha})
    rising = np.array([np.log1p(np.arange(count) / alpha).sum() for count in y])
    poisson = special.xlogy(y, means) - special.gammaln(y + 1)
    exact = poisson + rising - (y + alpha) * np.log1p(means / alpha)
    assert ours == pytest.approx(exact, rel=1e-9, abs=1e-10)
    if alpha < 100:
        by_scipy = stats.nbinom.logpmf(y, alpha, alpha / (alpha + means))
        assert ours == pytest.approx(by_scipy, rel=1e-6, abs=1e-9)
