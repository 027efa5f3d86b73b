"""The posterior of centred hierarchies, against integration on a grid."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import mle_vs_bayes as mvb
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.hierarchy.joint_sampler import JointSampler
from mle_vs_bayes.fit.pipeline import prepare
from mle_vs_bayes.fit.sampling.convergence import mean_error
from mle_vs_bayes.fit.sampling.preconditioner import Preconditioner
from mle_vs_bayes.numerics.montecarlo.adaptation import fit_proposal
from mle_vs_bayes.numerics.montecarlo.metropolis import run_chains
from mle_vs_bayes.numerics.montecarlo.proposal import Proposal, StudentT
from mle_vs_bayes.results.settings import Settings

# Rubin (1981): coaching effects and their standard errors in eight schools.
Y, SE = np.array([[28.0, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]])


def schools():
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=8)
        pm.Normal("y", theta, SE, observed=Y)
    return model


def assert_mean(draws, expected, chains=4):
    assert draws.mean() == pytest.approx(expected, abs=4 * mean_error(draws.reshape(chains, -1)))


def test_the_centred_schools_have_no_funnel():
    result = mvb.compare(schools())
    mu, tau = np.meshgrid(np.linspace(-20, 30, 201), np.arange(0.05, 100, 0.1))
    each = stats.norm.logpdf(Y, mu[..., None], np.hypot(tau[..., None], SE)).sum(axis=-1)
    weights = special.softmax(each + stats.norm.logpdf(mu, 0, 5) + stats.cauchy.logpdf(tau, 0, 5))
    share = tau**2 / (tau**2 + SE[0] ** 2)
    first = mu + share * (Y[0] - mu)
    draws = {name: values.to_numpy() for name, values in result.idata.posterior.items()}
    assert result.findings.posterior.sampling.status == "ok"
    assert_mean(draws["mu"], np.sum(weights * mu))
    assert_mean(np.log(draws["tau"]), np.sum(weights * np.log(tau)))
    assert_mean(draws["theta"][..., 0], np.sum(weights * first))
    assert_mean(draws["theta"][..., 0] ** 2, np.sum(weights * (first**2 + share * SE[0] ** 2)))
    # The MAP is that of the marginal likelihood, which peaks at tau = 0.
    pooled = Y @ SE**-2 / (np.sum(SE**-2) + 1 / 25)
    assert result.summary()["map"][["mu", "tau"]].tolist() == pytest.approx([pooled, 0], abs=1e-5)
    assert result.influence().end_shift["tau"] > 0.2
    effects = result.effects()
    assert effects.unpooled.tolist() == pytest.approx(Y)
    assert effects.post_mean["theta[0]"] == pytest.approx(draws["theta"][..., 0].mean())


def test_centred_counts_are_sampled_with_their_effects():
    counts = np.array([2, 9, 4, 14, 1, 7, 11, 3])
    with pm.Model() as model:
        u = pm.Normal("u", -1, pm.HalfNormal("tau", 2), shape=8)
        pm.Binomial("y", 20, logit_p=u, observed=counts)
    with fitting():
        pipeline = prepare(model, Settings(draws=1000, chains=4))
        draws = pipeline.sample(pipeline.maximise(intervals=False))
    tau, z = np.arange(0.01, 7, 0.02)[:, None], np.linspace(-7, 7, 561)
    each = stats.binom.pmf(counts[:, None, None], 20, special.expit(tau * z - 1)) * stats.norm.pdf(
        z
    )
    weights = each.sum(axis=-1).prod(axis=0) * stats.norm.pdf(tau[:, 0], 0, 2)
    first = np.sum(each[0] * (tau * z - 1), axis=-1) / each[0].sum(axis=-1)
    assert (draws.sampling.status, draws.sampling.divergences) == ("ok", 0)
    assert_mean(draws.parameters["tau"], np.average(tau[:, 0], weights=weights))
    assert_mean(draws.parameters["u"][:, 0], np.average(first, weights=weights))


def test_metropolis_steps_follow_a_skewed_funnel():
    def target(x):
        return 3 * x[:, 0] - np.exp(x[:, 0]) + stats.norm.logpdf(x[:, 1], 0, np.exp(x[:, 0]))

    rng = np.random.default_rng(0)
    proposal, share = fit_proposal(target, np.array([0.7, 0]), np.diag([0.7, 2]), rng)
    (x,), (heights,) = run_chains(target, proposal, chains=1, draws=20_000, thin=2, rng=rng)
    assert share > 0.5
    assert heights == pytest.approx(target(x))
    assert_mean(np.exp(x[:, 0]), 3)
    assert_mean(x[:, 1] ** 2, 12)


def test_metropolis_steps_visit_a_group_sds_tail_towards_zero():
    grid, errors = np.linspace(-16, 4, 4001), []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        groups, noise = rng.integers(4, 12), rng.uniform(0.05, 1)
        between = (1 + noise) * rng.chisquare(groups - 1)

        def marginal(log_sd, groups=groups, noise=noise, between=between):
            variance = np.exp(2 * log_sd.clip(max=20)) + noise
            fit = -(groups - 1) / 2 * np.log(variance) - between / 2 / variance
            return fit + log_sd - variance / 50

        def target(x, marginal=marginal):
            return marginal(x[:, 0]) - np.sum(x[:, 1:] ** 2, axis=1) / 2

        peak = grid[marginal(grid).argmax()]
        curvature = -np.diff(marginal(peak + np.array([-0.01, 0, 0.01])), 2)[0] / 1e-4
        factor = np.diag([curvature**-0.5, 1, 1, 1])
        proposal, _ = fit_proposal(target, np.array([peak, 0, 0, 0]), factor, rng)
        x, _ = run_chains(target, proposal, chains=4, draws=1000, thin=1, rng=rng)
        end = np.interp(0.025, special.softmax(marginal(grid)).cumsum(), grid)
        errors.append(np.mean(x[..., 0] < end) - 0.025)
    assert np.sqrt(np.mean(np.square(errors))) < 2 * np.sqrt(0.025 * 0.975 / 4000)


def test_chains_that_stick_are_thinned_further():
    narrow = Proposal([StudentT(np.zeros(1), np.array([[0.15]]), 1.0)], np.ones(1))
    sizes = []

    def target(x):
        sizes.append(len(x))
        return -(x[:, 0] ** 2) / 2

    x, heights = run_chains(
        target, narrow, chains=4, draws=1000, thin=1, rng=np.random.default_rng(0)
    )
    assert len(sizes) > 1
    assert sum(sizes) == 4 * (25 + 1000 * 2 ** (len(sizes) - 1))
    assert np.unique(x, return_counts=True)[1].max() <= 20
    assert heights == pytest.approx(-(x[..., 0] ** 2) / 2)
    assert_mean(x**2, 1)


def test_a_latent_variable_has_no_prior_to_set():
    with pytest.raises(mvb.InputError, match="it is latent"):
        mvb.compare(schools(), priors={"theta": "Normal(0, 1)"})


def test_a_spike_beside_a_slab_gets_its_share():
    with pm.Model() as model:
        chance = pm.math.switch(pm.Bernoulli("H", 0.5), pm.Beta("p", 1, 1), 0.5)
        pm.Binomial("y", 98_451, chance, observed=49_581)
    with fitting():
        pipeline = prepare(model, Settings(draws=1000, chains=4))
        draws = pipeline.sample(pipeline.maximise(intervals=False))
    assert (draws.sampling.status, draws.sampling.attempts) == ("ok", 1)
    assert_mean(draws.parameters["H"], 1 / (1 + 98_452 * stats.binom.pmf(49_581, 98_451, 0.5)))


def test_nested_effects_get_coordinates_in_which_they_are_uncorrelated():
    rng, outer = np.random.default_rng(0), np.arange(12) // 3
    with pm.Model() as model:
        upper = pm.Normal("upper", 4, pm.HalfNormal("sd_upper"), shape=4)
        lower = pm.Normal("lower", upper[outer], pm.HalfNormal("sd_lower"), shape=12)
        pm.Poisson("y", pm.math.exp(lower), observed=rng.poisson(np.exp(4 + rng.normal(size=12))))
    with fitting():
        density = prepare(model, Settings()).density
        around, x = Preconditioner.scaled(np.zeros(2), np.full(2, 0.3)), np.array([0.3, -0.4])
        transport = JointSampler(density, around, rng).transport()
        v, log_jacobian = transport.carry(np.tile(x, (17, 1)), np.eye(17, 16, k=-1))
        mode, factor = density.likelihood.integral.conditional(density.theta(x))
    steps, covariance = v[1:] - v[0], np.array([factor.solve(axis) for axis in np.eye(16)])
    assert log_jacobian == pytest.approx(np.linalg.slogdet(steps)[1])
    np.testing.assert_allclose(steps @ np.linalg.solve(covariance, steps.T), np.eye(16), atol=0.1)
    np.testing.assert_allclose(np.linalg.solve(steps.T, mode - v[0]), 0, atol=0.3)
