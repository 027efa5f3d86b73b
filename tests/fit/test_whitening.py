"""NUTS in the coordinates of an approximating linear mixed model."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import mle_vs_bayes as mvb
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.hierarchy import joint_sampler, whitening
from mle_vs_bayes.fit.hierarchy.whitening import Coefficients, Whitening
from mle_vs_bayes.fit.pipeline import prepare
from mle_vs_bayes.fit.sampling.convergence import mean_error
from mle_vs_bayes.results.settings import Settings


def whitenings(density):
    return [key for key in density.compiled if isinstance(key, bytes)]


@pytest.fixture
def by_nuts(monkeypatch):
    monkeypatch.setattr(joint_sampler, "SHARE_TO_BEAT_NUTS", 2)


def test_a_funnel_with_separated_groups_has_the_posterior_of_a_grid(by_nuts):
    counts = np.array([0, 0, 3, 9, 12])
    with pm.Model() as model:
        u = pm.Normal("u", 0, pm.HalfNormal("tau", 3), shape=5)
        pm.Binomial("y", 12, logit_p=pm.Normal("mu", 1, 3) + u, observed=counts)
    with fitting():
        pipeline = prepare(model, Settings(draws=1000, chains=4))
        draws = pipeline.sample(pipeline.maximise(intervals=False))
    mu, tau = np.meshgrid(np.linspace(-11, 11, 89), np.arange(0.25, 15, 0.1))
    eta = np.linspace(-60, 60, 1201)
    spread = stats.norm.pdf(eta, mu[..., None], tau[..., None])
    rows = stats.binom.pmf(counts, 12, special.expit(eta)[:, None])
    weights = (spread @ rows).prod(axis=-1) * stats.norm.pdf(mu, 1, 3) * stats.norm.pdf(tau, 0, 3)
    first = spread @ (rows[:, 0] * eta) / (spread @ rows[:, 0]) - mu
    own = draws.parameters
    assert (draws.sampling.status, draws.sampling.method) == ("ok", "nuts")
    assert whitenings(pipeline.density)
    assert draws.sampling.target_accept >= 0.95
    for found, exact in (
        (own["mu"], mu),
        (own["mu"] ** 2, mu**2),
        (own["tau"], tau),
        (own["u"][:, 0], first),
    ):
        error = mean_error(found.reshape(4, -1))
        assert found.mean() == pytest.approx(np.average(exact, weights=weights), abs=4 * error)
    # The record is the density given the effects, with log(tau)'s Jacobian and no other.
    given = stats.binom.logpmf(counts, 12, special.expit(own["mu"][:, None] + own["u"])).sum(axis=1)
    priors = stats.norm.logpdf(own["mu"], 1, 3) + stats.halfnorm.logpdf(own["tau"], 0, 3)
    assert draws.logp == pytest.approx(given + priors + np.log(own["tau"]))


@pytest.mark.parametrize("groups", ["(1 + x | a)", "(1 | a) + (1 | b)", "(1 + x | a) + (1 | b)"])
def test_large_counts_are_standard_normal_at_any_sds_and_correlation(groups, monkeypatch):
    monkeypatch.setattr(whitening, "LEAST_PRIOR", 0)
    rng, a, b = np.random.default_rng(0), np.arange(60) % 5, np.arange(60) % 4
    x = rng.normal(2, 1, 60)
    eta = 7 + 0.2 * x + rng.normal(size=5)[a] / 2 + rng.normal(size=5)[a] * x / 5
    data = pd.DataFrame({"y": rng.poisson(np.exp(eta)), "x": x, "a": a, "b": b})
    if "x" not in groups:
        data["y"] = rng.poisson(np.exp(7 + rng.normal(size=5)[a] / 2 + rng.normal(size=4)[b] / 3))
    with fitting():
        pipeline = prepare(mvb.build("poisson", data, formula=f"y ~ x + {groups}"), Settings())
        density, mle = pipeline.density, pipeline.maximise(intervals=False)
        around = density.precondition(pipeline.sampler.starts(mle))[0]
        sampler = joint_sampler.JointSampler(density, around, rng)
        near, others = sampler._approximation(), density.space.is_transformed
        found = Coefficients.of(near, around, ~others)
        graph = Whitening(near.normal, found, density.space.x, density.theta_graph)
        carry = graph.map.given(data=graph.data(near.normal, found))
        size = others.size + near.noise.count
        standardised = np.flatnonzero(np.append(~others, np.ones(near.noise.count)))
        for shift in rng.normal(0.5, 1, (4, others.size)):
            start = np.append((around.centre + shift) * others, np.zeros(near.noise.count))
            moves = np.vstack([np.zeros(size), np.eye(size)[standardised]])
            xs, vs, log_jacobians = carry.many(start + moves)
            moved = np.hstack([xs[:, ~others], vs])
            assert log_jacobians == pytest.approx(np.linalg.slogdet(moved[1:] - moved[0])[1])
            z = rng.normal(size=(50, standardised.size))
            xs, vs, _ = carry.many(start + z @ moves[1:])
            thetas, log_priors = density.parts.many(xs)
            logps = near.logp(np.hstack([thetas, vs])) + log_priors
            assert np.std(logps + np.sum(z**2, axis=1) / 2) < 0.3


def test_a_weakly_identified_slope_on_an_uncentred_predictor_is_sampled():
    rng, g = np.random.default_rng(1), np.arange(54) % 9
    x = rng.normal(30, 5, 54)
    y = rng.negative_binomial(8, 8 / (8 + np.exp(1 + 0.05 * x + rng.normal(size=9)[g])))
    model = mvb.build("negative-binomial", {"y": y, "x": x, "g": g}, formula="y ~ x + (1 + x | g)")
    assert mvb.compare(model).findings.posterior.sampling.status == "ok"


def test_data_sets_of_one_design_share_a_graph(by_nuts):
    rng, g = np.random.default_rng(0), np.arange(24) % 6
    with pm.Model() as model:
        u = pm.Normal("u", 0, pm.HalfNormal("tau"), shape=6)
        pm.Poisson("y", pm.math.exp(pm.Normal("mu") + u[g]), observed=rng.poisson(1 + 2 * g))
    with fitting():
        pipeline = prepare(model, Settings(draws=500, chains=4))
        for level in (3, 30):
            y = rng.poisson(level * (1 + g / 5))
            other = pipeline.with_data({"y": y})
            own = other.sample(other.maximise(intervals=False)).parameters
            assert np.mean(own["mu"] + own["u"].mean(axis=1)) == pytest.approx(
                np.log(y.mean()), abs=0.15
            )
    assert len(whitenings(pipeline.density)) == 1


def test_the_upper_tail_of_an_sd_is_reached_where_most_groups_are_separated():
    counts = np.array([4, 4, 4, 4, 4, 4, 4, 3, 2, 2])
    with pm.Model() as model:
        u = pm.Normal("u", 0, pm.Exponential("tau", 0.5), shape=10)
        pm.Binomial("y", 4, logit_p=pm.Normal("mu", 0, 2) + u, observed=counts)
    mu, tau = np.meshgrid(np.linspace(-5, 9, 57), np.arange(0.025, 16, 0.05))
    z = np.linspace(-6, 6, 241)
    chances = special.expit(mu[..., None] + tau[..., None] * z)
    groups = [stats.binom.pmf(count, 4, chances) @ stats.norm.pdf(z) for count in counts]
    weights = np.prod(groups, axis=0) * stats.norm.pdf(mu, 0, 2) * np.exp(-tau / 2)
    with fitting():
        pipeline = prepare(model, Settings(draws=1000, chains=4))
        mle = pipeline.maximise(intervals=False)
        runs = [pipeline.with_data({}, seed=seed).sample(mle) for seed in range(6)]
    far = np.array([run.parameters["tau"] for run in runs]) > 4.5
    assert {run.sampling.method for run in runs} == {"nuts"}
    assert far.mean() == pytest.approx(
        np.average(tau > 4.5, weights=weights), abs=4 * mean_error(far * 1.0)
    )
