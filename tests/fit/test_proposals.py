"""Proposals for funnels, ridges and generalised mixed models, against integration on a grid."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import mle_vs_bayes as mvb
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.pipeline import prepare
from mle_vs_bayes.fit.sampling.convergence import mean_error
from mle_vs_bayes.numerics.differences import by_differences
from mle_vs_bayes.numerics.montecarlo.adaptation import fit_proposal
from mle_vs_bayes.numerics.montecarlo.funnel import Funnel, fit_in_funnel
from mle_vs_bayes.numerics.quadrature import NODES, rule
from mle_vs_bayes.results.settings import Settings

GROUP = np.arange(60) % 5
SD = "sd(Intercept | g)"


def sampled(name, y, priors):
    model = mvb.build(name, pd.DataFrame({"y": y, "g": GROUP}), formula="y ~ 1 + (1 | g)")
    with fitting():
        pipeline = prepare(model, Settings()).with_priors(priors)
        draws = pipeline.sample(pipeline.maximise(intervals=False))
    report = draws.sampling
    assert (report.status, report.method, report.attempts) == ("ok", "metropolis", 1)
    names = [quantity.name for quantity in pipeline.likelihood.quantities]
    return dict(zip(names, np.moveaxis(draws.quantities, 2, 0), strict=True))


def assert_ends(draws, grid, weights):
    """Each of three quantiles has the share below it that it should."""
    for share in (0.025, 0.5, 0.975):
        below = draws < np.interp(share, weights.cumsum() - weights / 2, grid)
        assert below.mean() == pytest.approx(share, abs=4 * mean_error(below * 1.0))


@pytest.mark.parametrize("name", ["logistic", "poisson", "negative-binomial"])
def test_five_groups_have_the_posterior_of_a_grid(name):
    rng, eta = np.random.default_rng(1), np.linspace(-9, 9, 1801)
    mean = np.exp(0.3 + rng.normal(size=5)[GROUP] * 0.7)
    priors = {"Intercept": "Normal(0, 2)", SD: "HalfNormal(1.5)"}
    alphas, alpha_prior = np.ones(1), np.ones(1)
    if name == "logistic":
        y = rng.binomial(1, mean / (1 + mean))
        rows = stats.bernoulli.logpmf(y[:, None, None], special.expit(eta))
    elif name == "poisson":
        y = rng.poisson(mean)
        rows = stats.poisson.logpmf(y[:, None, None], np.exp(eta))
    else:
        y = rng.negative_binomial(2, 2 / (2 + 4 * mean))
        alphas, priors["alpha"] = np.exp(np.linspace(-1, 2.5, 50)), "LogNormal(0.7, 0.5)"
        alpha_prior = stats.norm.pdf(np.log(alphas), 0.7, 0.5)
        size = alphas[:, None]
        rows = stats.nbinom.logpmf(y[:, None, None], size, size / (size + np.exp(eta)))
    groups = np.exp([rows[g == GROUP].sum(axis=0) for g in range(5)])
    intercepts, sds = np.linspace(-4, 5, 181), np.arange(0.01, 6, 0.02)
    weights = np.array(
        [(groups @ stats.norm.pdf(eta[:, None], intercepts, sd)).prod(axis=0) for sd in sds]
    )
    weights *= np.einsum(
        "s,a,i->sai", stats.norm.pdf(sds, 0, 1.5), alpha_prior, stats.norm.pdf(intercepts, 0, 2)
    )
    weights /= weights.sum()
    draws = sampled(name, y, priors)
    assert_ends(draws["Intercept"], intercepts, weights.sum(axis=(0, 1)))
    assert_ends(draws[SD], sds, weights.sum(axis=(1, 2)))
    if "alpha" in draws:
        assert_ends(draws["alpha"], alphas, weights.sum(axis=(0, 2)))


def test_a_funnel_is_divided_out_of_a_proposal():
    def target(x):
        widths = np.sqrt(0.01 + np.exp(2 * x[:, :1]))
        return stats.norm.logpdf(x[:, 0], 0, 1.5) + stats.norm.logpdf(x[:, 1:], 3, widths).sum(1)

    def evaluate(x):
        values = target(x + 1e-5 * np.vstack([0 * x, np.eye(5), -np.eye(5)]))
        return values[0], (values[1:6] - values[6:]) / 2e-5

    logs, rng = np.arange(5) == 0, np.random.default_rng(0)
    start = np.where(logs, 0.0, 3), np.diag(np.where(logs, 1.5, 1))
    funnel = Funnel.of(by_differences(evaluate, np.where(logs, 4, np.inf)), *start, logs)
    with np.errstate(all="ignore"):
        proposal, share = fit_in_funnel(funnel, target, *start, rng)
        assert share > 1.5 * fit_proposal(target, *start, rng)[1]
        x = proposal.draw(20_000, rng)
        weights = np.exp(target(x) - proposal.logpdf(x))
    assert weights.mean() == pytest.approx(1, abs=4 * weights.std() / np.sqrt(len(x)))


@pytest.mark.parametrize("nodes", NODES[:4])
def test_a_rule_in_two_dimensions_keeps_a_normal_densitys_mass(nodes):
    points, log_weights = rule(nodes, nodes)
    total = special.logsumexp(log_weights + stats.norm.logpdf(points).sum(axis=1))
    assert total == pytest.approx(0, abs=1e-8)


def test_groups_and_a_slope_that_fit_exactly_leave_the_posterior_improper():
    x = np.random.default_rng(0).poisson(5, 60)
    data = pd.DataFrame({"y": x + 7 * GROUP**2, "x": x, "g": GROUP})
    result = mvb.compare(mvb.build("linear", data, formula="y ~ x + (1 | g)"))
    assert result.findings.posterior.sampling.status == "improper"
    assert result.summary()["mle"][["x", "sigma"]].tolist() == pytest.approx([1, 0], abs=1e-4)


def test_metropolis_steps_follow_the_curved_ridge_that_nuts_diverges_on():
    with fitting():
        pipeline = prepare(mvb.build("curve"), Settings())
        mle = pipeline.maximise(intervals=False)
        runs = [pipeline.with_data({}, seed=seed).sample(mle) for seed in range(6)]
    assert {run.sampling.status for run in runs} == {"ok"}
    limits = np.array([run.quantities[..., 0] for run in runs])
    # By quadrature over all four parameters, the limit's interval is 265.2 to 459.1.
    assert [np.mean(limits < 265.2), np.mean(limits > 459.1)] == pytest.approx(
        [0.025] * 2, abs=0.006
    )
