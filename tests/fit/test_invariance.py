"""The MLE and its interval move only as the mathematics says, and fast paths match the general."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import mle_vs_bayes as mvb
from mle_vs_bayes.fit.backend.linearity import is_linear
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.pipeline import likelihood_of
from mle_vs_bayes.results.settings import Settings

NUMBERS = ["mle", "ci_lb", "ci_ub"]
few = settings(max_examples=4, deadline=None, derandomize=True, phases=[Phase.generate])
seeds = st.integers(0, 10_000)


def gumbel(y):
    with pm.Model() as model:
        pm.Gumbel("y", pm.Normal("mu", 0, 1), pm.HalfNormal("beta", 1), observed=y)
    return mvb.fit_mle(model).summary()


@few
@given(seeds, st.sampled_from([-9, -3, 5, 12]), st.sampled_from([-1e4, 0.0, 30.0, 1e6]))
def test_rescaling_shifting_and_reordering_the_data(seed, power, offset):
    rng = np.random.default_rng(seed)
    y, scale = rng.gumbel(size=12), 10.0**power
    plain, moved = gumbel(y), gumbel(rng.permutation(y + offset) * scale)
    assert (moved["mle_status"] == "ok").all()
    restored = moved[NUMBERS].to_numpy() / scale - [[offset], [0]]
    assert restored == pytest.approx(plain[NUMBERS].to_numpy(), abs=1e-5)
    assert moved["mle_se"].to_numpy() / scale == pytest.approx(plain["mle_se"].to_numpy(), rel=1e-5)


@few
@given(seeds)
def test_reparameterising(seed):
    y = np.random.default_rng(seed).gamma(3, 2, 15)
    with pm.Model() as by_rate:
        alpha, beta = pm.HalfNormal("alpha", 3), pm.HalfNormal("beta", 3)
        pm.Deterministic("mean", alpha / beta)
        pm.Gamma("y", alpha, beta, observed=y)
    with pm.Model() as by_mean:
        alpha = pm.Deterministic("alpha", pt.exp(pm.Normal("log_alpha", 0, 1)))
        beta = pm.Deterministic("beta", alpha / pm.Uniform("mean", 0, 1000))
        pm.Gamma("y", alpha, beta, observed=y)
    first, second = (
        mvb.fit_mle(model, var_names=["alpha", "beta", "mean"]).summary()[[*NUMBERS, "mle_se"]]
        for model in (by_rate, by_mean)
    )
    assert first.to_numpy() == pytest.approx(second.to_numpy(), rel=1e-5)
    assert first.loc["mean", "mle"] == pytest.approx(y.mean())


def regression(seed, disguise):
    rng = np.random.default_rng(seed)
    x, offset, weights = rng.normal(size=(9, 2)), rng.normal(size=9), rng.uniform(1, 3, 9)
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 1, shape=2)
        pm.Deterministic("contrast", beta[0] - 2 * beta[1] + 1)
        mean = x @ disguise(beta) + offset
        pm.Normal("y", mean, pm.HalfNormal("sigma", 1) * weights, observed=rng.normal(size=9))
    return model


@few
@given(seeds)
def test_the_closed_forms_match_the_general_search(seed):
    models = [regression(seed, f) for f in (lambda b: b, lambda b: pt.clip(b, -1e9, 1e9))]
    with fitting():
        assert [likelihood_of(model, Settings()).reduced for model in models] == [True, False]
    fast, general = (mvb.fit_mle(m, var_names=["beta", "contrast", "sigma"]) for m in models)
    assert fast.log_likelihood == pytest.approx(general.log_likelihood)
    for ours, theirs in zip(fast.estimates, general.estimates, strict=True):
        assert (ours.value, ours.se, ours.lower, ours.upper) == pytest.approx(
            (theirs.value, theirs.se, theirs.lower, theirs.upper), rel=1e-5, abs=1e-6
        )
        traced = np.interp(ours.likelihood.x, theirs.likelihood.x, theirs.likelihood.y)
        assert traced == pytest.approx(ours.likelihood.y, abs=0.01)


@few
@given(seeds)
def test_the_qr_factor_gives_pymcs_own_log_likelihood(seed):
    model, rng = regression(seed, lambda b: b), np.random.default_rng(seed)
    point = {"beta": rng.normal(size=2), "sigma_log__": rng.normal()}
    with fitting():
        logp = likelihood_of(model, Settings()).logp(np.zeros(0, dtype="int64"))
        found = logp.value(np.append(point["beta"], point["sigma_log__"]))
    assert found == pytest.approx(model.compile_fn(model.observedlogp, mode="FAST_COMPILE")(point))


def test_only_linear_graphs_are_called_linear():
    b, x = pt.dvector("b"), np.arange(6.0).reshape(3, 2)
    linear = [x @ b + 1, (x * b).sum(axis=1) / 2, b[[0, 0, 1]] - b[1], pt.switch(x[0] > 0, b, 0)]
    bent = [b * b, 1 / b, pt.abs(b), pt.floor(b), pt.switch(b > 0, b, 0), b.astype("int64"), b @ b]
    assert not is_linear(pt.cumprod(b), [b])
    assert all(is_linear(graph, [b]) for graph in linear)
    assert not any(is_linear(graph, [b]) for graph in bent)
