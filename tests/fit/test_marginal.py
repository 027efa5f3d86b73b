"""The marginal likelihood, against closed forms, dense normals and brute-force integration."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import optimize, special, stats

import mle_vs_bayes as mvb
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.hierarchy.summary import hierarchy_of
from mle_vs_bayes.fit.mle import fit
from mle_vs_bayes.fit.mle.profiled import at_a_limit
from mle_vs_bayes.fit.pipeline import likelihood_of, prepare
from mle_vs_bayes.results.settings import Settings

BOTH_FORMS = pytest.mark.parametrize("centred", [True, False])
# Cushny and Peebles (1905): hours of extra sleep for ten patients under two drugs.
SLEEP = np.array(
    [
        [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0],
        [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4],
    ]
)
# Rubin (1981): coaching effects and their standard errors in eight schools.
SCHOOLS = np.array([[28.0, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]])


@pytest.fixture(autouse=True)
def _as_the_fits_run():
    with fitting():
        yield


def effects(name, size, centred, mean=0.0):
    sd = pm.HalfNormal(f"sd_{name}", 5)
    if centred:
        return pm.Normal(name, mean, sd, shape=size)
    return pm.Deterministic(name, mean + sd * pm.Normal(f"z_{name}", shape=size))


def paired(centred, y=SLEEP):
    with pm.Model(model=None) as model:
        a, b = pm.Normal("a", 0, 10), pm.Normal("b", 0, 10)
        pm.Deterministic("ratio", pt.exp(b))
        mean = effects("u", 10, centred, a) + b * np.array([[0.0], [1]])
        pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=y)
    return model


def agrees(model, point, oracle, method, tolerance=1e-8):
    """Check the value against an oracle, and the gradient against differences of the value."""
    likelihood = likelihood_of(model, Settings())
    x = likelihood.space.unconstrain({name: np.asarray(v, float) for name, v in point.items()})
    theta = likelihood.theta(x)
    if method == "quadrature":
        likelihood.integral.settle([theta], 1e-8)
    evaluate = likelihood.over_x(likelihood.integral).evaluate
    value, gradient = evaluate(x)
    assert likelihood.integral.check(theta).method == method
    assert value == pytest.approx(oracle, abs=tolerance)
    step = 1e-5 * np.cos(np.arange(x.size))
    slope = (evaluate(x + step)[0] - evaluate(x - step)[0]) / 2
    assert gradient @ step == pytest.approx(slope, rel=1e-4, abs=1e-10)
    return likelihood, theta


def random_term(kind, rng, n, centred, point):
    """Add one kind of effect to the model; return its part of the mean and of the covariance."""
    size, sd = int(rng.integers(3, 50)), rng.uniform(0.3, 2)
    group, x = rng.integers(size, size=n), rng.normal(size=n)
    Z, point[f"sd_{kind}"] = np.eye(size)[group], sd
    if kind in ("intercept", "crossed"):
        return effects(kind, size, centred)[group], sd**2 * Z @ Z.T
    if kind == "nested":
        upper, point["sd_upper"] = np.arange(size) % 2, 0.7
        lower = effects(kind, size, centred, effects("upper", 2, centred)[upper])
        return lower[group], sd**2 * Z @ Z.T + 0.49 * np.equal.outer(upper[group], upper[group])
    if kind == "slopes":
        del point["sd_slopes"]
        point["packed"] = packed = [sd, rng.normal(), 0.6]
        root, *_ = pm.LKJCholeskyCov("packed", n=2, eta=2, sd_dist=pm.HalfNormal.dist(2))
        if centred:
            u = pm.MvNormal(kind, np.zeros(2), chol=root, shape=(size, 2))
        else:
            u = (root @ pm.Normal(kind, shape=(2, size))).T
        rows = np.c_[np.ones(n), x] @ [[sd, 0], packed[1:]]
        return u[group, 0] + u[group, 1] * x, Z @ Z.T * (rows @ rows.T)
    scale = pm.HalfNormal(f"sd_{kind}", 2)
    inner, outer = (scale, 1) if centred else (1, scale)
    if kind == "zero_sum":
        u = pm.ZeroSumNormal(kind, inner, shape=size)
        return outer * u[group], sd**2 * (Z @ Z.T - 1 / size)
    if centred:
        u = pm.GaussianRandomWalk(kind, 0, scale, init_dist=pm.Normal.dist(0, scale), shape=size)
    else:
        u = pt.cumsum(scale * pm.Normal(kind, shape=size))
    return u[group], sd**2 * (1 + np.minimum.outer(group, group))


@pytest.mark.parametrize("seed", range(10))
def test_random_designs_agree_with_a_dense_normal(seed):
    rng, kinds = np.random.default_rng(seed), ["intercept", "nested", "slopes", "zero_sum", "walk"]
    n, centred = int(rng.integers(60, 150)), seed % 2 == 0
    X, y, weights = rng.normal(size=(n, 2)), 1000 + 3 * rng.normal(size=n), rng.uniform(1, 2, n)
    point = {"a": 1000.0, "b": rng.normal(size=2), "sigma": 1.5}
    with pm.Model() as model:
        chosen = [kinds[seed % 5], *["crossed"] * (seed % 3 == 0)]
        means, covariances = zip(
            *(random_term(k, rng, n, centred, point) for k in chosen), strict=True
        )
        mean = pm.Normal("a", 0, 1000) + X @ pm.Normal("b", shape=2) + sum(means)
        sigma = pm.HalfNormal("sigma", 2)
        noise = (lambda s: (s**2 + weights) ** 0.5) if seed % 4 == 1 else (lambda s: s * weights)
        pm.Normal("y", mean, noise(sigma), observed=y)
    covariance = sum(covariances) + np.diag(noise(1.5) ** 2)
    oracle = stats.multivariate_normal.logpdf(y, 1000 + X @ point["b"], covariance)
    agrees(model, point, oracle, "exact")


@pytest.mark.parametrize("seed", range(5))
def test_independent_blocks_agree_with_brute_force(seed):
    rng, grid = np.random.default_rng(seed), np.linspace(-9, 9, 241)[:, None, None]
    group, x = np.r_[np.arange(6), rng.integers(6, size=14)], rng.normal(size=20)
    y, point = rng.poisson(1.5, 20), {"b": 0.3, "sd_u": rng.uniform(0.5, 1)}
    eta, weights = 0.3 + point["sd_u"] * grid, stats.norm.pdf(grid[..., 0]) * 0.075
    with pm.Model() as model:
        b = pm.Normal("b")
        if seed == 4:
            u = pm.StudentT("u", nu=4, mu=b, sigma=pm.HalfNormal("sd_u"), shape=6)[group]
            grid = np.linspace(-200, 9, 4181)[:, None, None]
            eta, weights = 0.3 + point["sd_u"] * grid, stats.t.pdf(grid[..., 0], 4) * 0.05
        else:
            u = effects("u", 6, seed % 2, b)[group]
        if seed in (2, 3):
            u, point["sd_w"] = u + effects("w", 6, seed % 2)[group] * x, 0.4
            eta, weights = eta + 0.4 * grid[:, 0] * x, weights * weights.T
        pm.Poisson("y", pt.exp(u), observed=y)
    logs = (y * eta - np.exp(eta) - special.gammaln(y + 1)) @ np.eye(6)[group]
    oracle = np.log(np.tensordot(weights, np.exp(logs))).sum()
    agrees(model, point, oracle, "quadrature", 1e-6)


def slopes_model(group, x, y, likelihood):
    with pm.Model() as model:
        sd, cor = pm.HalfNormal("sd", 3, shape=2), pm.Uniform("cor", -1, 1)
        z = pm.Normal("z", shape=(2, group.max() + 1))
        u, w = sd[0] * z[0], sd[1] * (cor * z[0] + pt.sqrt(1 - cor**2) * z[1])
        likelihood(pm.Normal("a") + u[group] + w[group] * x, y)
    return model


def test_yes_or_no_with_correlated_slopes_agrees_with_brute_force():
    rng, group = np.random.default_rng(0), np.arange(48) % 8
    x, y = rng.normal(size=48), rng.integers(2, size=48)
    model = slopes_model(group, x, y, lambda eta, y: pm.Bernoulli("y", logit_p=eta, observed=y))
    cells = np.stack(np.meshgrid(*[np.arange(-9, 9, 0.15)] * 2), axis=-1).reshape(-1, 2)
    weights = stats.multivariate_normal.pdf(cells, cov=[[1.44, -0.48], [-0.48, 0.64]]) * 0.15**2
    logs = special.log_expit((2 * y - 1) * (0.3 + cells @ [np.ones(48), x])) @ np.eye(8)[group]
    oracle = np.log(weights @ np.exp(logs)).sum()
    agrees(model, {"a": 0.3, "sd": [1.2, 0.8], "cor": -0.5}, oracle, "quadrature", 1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_a_block_of_two_that_the_data_see_one_way_is_a_single_integral(seed):
    rng, group = np.random.default_rng(seed), np.arange(60) % 12
    x, (first, second), cor = rng.normal(size=12), rng.uniform(1, 8, 2), rng.uniform(-1, 1)
    if seed % 2:  # The predictor varies within groups, but the effects are in proportion.
        x, cor = rng.uniform(size=60), 1 - 1e-14
    x, y = np.resize(x, 60), (rng.logistic(size=60) < 3 * rng.normal(size=12)[group]) * 1
    model = slopes_model(group, x, y, lambda eta, y: pm.Bernoulli("y", logit_p=eta, observed=y))
    z, sds = (
        np.arange(-9, 9, 0.002),
        np.sqrt(first**2 + second * x * (2 * cor * first + second * x)),
    )
    logs = special.log_expit((2 * y - 1) * (0.3 + z[:, None] * sds)) @ np.eye(12)[group]
    oracle = np.log(0.002 * stats.norm.pdf(z) @ np.exp(logs)).sum()
    agrees(model, {"a": 0.3, "sd": [first, second], "cor": cor}, oracle, "quadrature", 1e-6)


@pytest.mark.parametrize("slope", [0.6, 0.0])
def test_a_correlation_of_one_has_the_intervals_of_the_general_search(slope, monkeypatch):
    rng, group = np.random.default_rng(4), np.arange(60) % 10
    x, u = rng.normal(size=60), rng.normal(size=10)[group]
    y = rng.normal(u * (1 + slope * x))
    model = slopes_model(
        group, x, y, lambda mean, y: pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=y)
    )
    pipeline, folds = prepare(model, Settings(var_names=["sd", "cor", "sigma"])), []
    monkeypatch.setattr(fit, "at_a_limit", lambda *a, **k: folds.append(at_a_limit(*a, **k)))
    general = pipeline.maximise(curves=False).result
    monkeypatch.undo()
    folded = pipeline.maximise().result
    assert folds[0] is not None
    assert abs(folded.summary().mle["cor"]) == 1
    pd.testing.assert_frame_equal(folded.summary(), general.summary(), rtol=2e-5)

    def loss(free, cor):
        a, first, second, sigma = free[0], *np.abs(free[1:])
        rows = np.c_[first + second * cor * x, second * np.sqrt(1 - cor**2) * x]
        covariance = rows @ rows.T * np.equal.outer(group, group) + sigma**2 * np.eye(60)
        return -stats.multivariate_normal.logpdf(y - a, cov=covariance)

    curve = folded.estimates[2].likelihood
    for cor, height in list(zip(curve.x, curve.y, strict=True))[5::30]:
        best = optimize.minimize(loss, [0, 1, 0.5, 1], args=(cor,)).fun
        assert height == pytest.approx(np.exp(-best - folded.log_likelihood), abs=0.02)


@pytest.mark.parametrize(("centred", "spread"), [(True, 1.0), (False, 0.0)])
def test_a_nested_or_crossed_group_alone_is_its_generalised_least_squares_fit(centred, spread):
    rng = np.random.default_rng(3)
    inner, across = rng.integers(12, size=90), rng.integers(5, size=90)
    groups = {"outer": inner // 3, "inner": inner, "across": across}
    y = rng.normal(2 * rng.normal(size=4)[inner // 3] + rng.normal(size=12)[inner])
    fitted = np.linalg.lstsq(np.c_[np.eye(5)[across], np.eye(12)[inner]], y)[0][:5]
    y += (2 * spread * rng.normal(size=5) - 0.9 * (fitted - fitted.mean()))[across]
    with pm.Model() as model:
        outer = effects("outer", 4, centred)[np.arange(12) // 3]
        own = effects("inner", 12, True, outer) if centred else outer + effects("inner", 12, False)
        mean = own[inner] + effects("across", 5, centred)[across]
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=y)
    pipeline = prepare(model, Settings())
    mle = pipeline.maximise(intervals=False)
    found, at = hierarchy_of(pipeline.likelihood, mle, {}).effects(), mle.result.summary().mle
    assert (at["sd_across"] == 0) == (spread == 0)
    covariance = at["sigma"] ** 2 * np.eye(90)
    covariance += sum(at[f"sd_{n}"] ** 2 * np.equal.outer(g, g) for n, g in groups.items())
    for name, group in groups.items():
        for level in np.unique(group):
            # A column that is fitted freely takes up its own variance, whatever that is.
            weights = np.linalg.solve(covariance, group == level)
            alone = weights @ y / (weights @ (group == level))
            if centred and name == "inner":  # It includes the outer effect.
                rest = y - alone * (group == level)
                shared = at["sd_outer"] ** 2 * (groups["outer"] == level // 3)
                alone += shared @ np.linalg.solve(covariance, rest)
            assert found.unpooled[f"{name}[{level}]"] == pytest.approx(alone, abs=1e-4)


def test_crossed_counts_get_laplaces_approximation_and_a_true_account_of_its_error():
    rng = np.random.default_rng(0)
    row, column = np.divmod(np.arange(12), 3)
    y, Z = rng.poisson(2, 12), np.c_[0.8 * np.eye(4)[row], 0.5 * np.eye(3)[column]]
    with pm.Model() as model:
        eta = pm.Normal("b") + effects("u", 4, True)[row] + effects("w", 3, False)[column]
        pm.Poisson("y", pt.exp(eta), observed=y)
    v = np.zeros(7)
    for _ in range(30):
        rate = np.exp(0.5 + Z @ v)
        precision = np.eye(7) + Z.T * rate @ Z
        v += np.linalg.solve(precision, Z.T @ (y - rate) - v)
    laplace = stats.poisson.logpmf(y, rate).sum() - (v @ v + np.linalg.slogdet(precision)[1]) / 2
    likelihood, theta = agrees(model, {"b": 0.5, "sd_u": 0.8, "sd_w": 0.5}, laplace, "laplace")
    draws = special.ndtri(stats.qmc.Sobol(7, seed=1).random(2**16))
    logs = stats.poisson.logpmf(y, np.exp(0.5 + draws @ Z.T)).sum(axis=1)
    check = likelihood.integral.check(theta)
    truth = special.logsumexp(logs) - 16 * np.log(2)
    assert check.error == pytest.approx(truth - laplace, abs=4 * check.error_mcse + 0.01)
    statuses = mvb.fit_mle(model, intervals=False).summary().mle_status
    assert statuses["b"] == "approximate"
    assert "ok" not in set(statuses)


@BOTH_FORMS
def test_pairs_get_the_paired_t_interval_and_their_shrunken_effects(centred):
    names = ["a", "b", "ratio", "sigma", "sd_u", "u"]
    pipeline = prepare(paired(centred), Settings(var_names=names))
    mle = pipeline.maximise(curves=centred)
    table, test = mle.result.summary(), stats.ttest_rel(SLEEP[1], SLEEP[0])
    ends = np.array(test.confidence_interval())
    assert table.loc["b", ["ci_lb", "ci_ub"]].tolist() == pytest.approx(ends)
    assert table.loc["ratio", ["ci_lb", "ci_ub"]].tolist() == pytest.approx(np.exp(ends))
    assert table.mle[["sigma", "sd_u"]].tolist() == pytest.approx([0.825106, 1.601093])
    assert table.mle_status.tolist() == ["ok"] * 5 + ["latent"] * 10
    hierarchy = hierarchy_of(pipeline.likelihood, mle, {})
    assert (hierarchy.group_sds, mle.result.estimates[1].dof) == (("sd_u",), 9)
    assert hierarchy.reml["sigma"] == pytest.approx(np.std(SLEEP[1] - SLEEP[0], ddof=1) / 2**0.5)
    alone, noise, spread = SLEEP.mean(axis=0) - 0.79, 0.825106**2 / 2, 1.601093**2
    shown, share = hierarchy.effects(), spread / (spread + noise)
    assert (shown.index[0], hierarchy.groups[0].source) == ("u[0]", "u" if centred else "z_u")
    np.testing.assert_allclose(shown.unpooled, alone, atol=1e-5)
    np.testing.assert_allclose(shown.cond_mode, 0.75 + share * (alone - 0.75), atol=1e-5)
    np.testing.assert_allclose(shown.cond_sd, np.sqrt(share * noise), atol=1e-5)


def test_other_data_give_the_fit_of_a_model_made_for_them():
    other = SLEEP**2
    pipeline = prepare(paired(True), Settings())
    pipeline.maximise(intervals=False)
    found = pipeline.with_data({"y": other}).maximise(curves=False).result.summary()
    ends = stats.ttest_rel(other[1], other[0]).confidence_interval()
    assert found.loc["b", ["ci_lb", "ci_ub"]].tolist() == pytest.approx(list(ends), abs=1e-5)


@BOTH_FORMS
def test_the_eight_schools_have_a_spread_of_exactly_zero(centred):
    with pm.Model() as model:
        theta = effects("u", 8, centred, pm.Normal("mu", 0, 5))
        pm.Normal("y", theta, SCHOOLS[1], observed=SCHOOLS[0])
    fit = mvb.fit_mle(model)
    sd = fit.summary().loc["sd_u"]
    assert (sd.mle_status, sd.mle, sd.ci_lb) == ("boundary", 0, 0)
    assert (sd.ci_ub, fit.log_likelihood) == pytest.approx((13.01753, -29.674244))


@BOTH_FORMS
def test_matched_pairs_have_the_conditional_odds_ratio(centred):
    y = np.repeat([[1, 1], [0, 1], [1, 0], [0, 0]], [20, 12, 4, 20], axis=0).T
    with pm.Model() as model:
        a, b = pm.Normal("a", 0, 10), pm.Normal("b", 0, 10)
        pm.Bernoulli("y", logit_p=effects("u", 56, centred, a) + b * np.c_[[0.0, 1]], observed=y)
    pipeline = prepare(model, Settings())
    mle = pipeline.maximise(intervals=False)
    table = mle.result.summary().loc[["a", "b", "sd_u"]]
    assert table.mle.tolist() == pytest.approx([-np.log(3) / 2, np.log(3), 2.50886], 1e-5)
    assert set(table.mle_status) == {"ok"}
    assert mle.result.log_likelihood == pytest.approx(-70.22635)
    # Two events, or none, put a pair's own effect at infinity.
    unpooled = hierarchy_of(pipeline.likelihood, mle, {}).effects().unpooled
    assert np.array_equal(unpooled.notna(), y.sum(axis=0) == 1)


def test_beta_chances_give_the_beta_binomial():
    counts = [2, 9, 4, 14, 1, 7, 11, 3]
    with pm.Model() as model:
        p = pm.Beta("p", pm.HalfNormal("a", 10), pm.HalfNormal("b", 10), shape=8)
        pm.Binomial("y", 20, p, observed=counts)
    fit = mvb.fit_mle(model, intervals=False)
    a, b = fit.summary().mle[["a", "b"]]
    assert (a, b) == pytest.approx((1.63378, 3.49273), 1e-5)
    assert fit.log_likelihood == pytest.approx(stats.betabinom.logpmf(counts, 20, a, b).sum())


def shrunken(kind):
    rng = np.random.default_rng(0)
    X = np.eye(5)[np.arange(50) % 5] if kind == "dummies" else rng.normal(size=(50, 5))
    with pm.Model() as model:
        sigma, tau = pm.HalfNormal("sigma"), pm.HalfCauchy("tau", 1)
        if "horseshoe" in kind:
            tau = tau * pm.HalfCauchy("local", 1, shape=5)
        if kind == "scalars":
            mean = pt.stack([pm.Normal(f"b{i}", 0, tau) for i in range(2)])[np.arange(50) % 2]
        elif kind in ("one", "noise"):
            mean = pm.Normal("b", 0, tau if kind == "one" else sigma)
        elif kind.startswith("scaled"):
            mean = X @ (tau * pm.Normal("b", shape=5))
        else:
            mean = X @ pm.Normal("b", 0, tau, shape=5)
        pm.Normal("y", mean, sigma, observed=rng.normal(size=50))
    return model


@pytest.mark.parametrize(
    ("kind", "latent"),
    [
        *((k, ()) for k in ("ridge", "scaled", "horseshoe", "scaled horseshoe", "one", "noise")),
        ("dummies", ("b",)),
        ("scalars", ("b0", "b1")),
    ],
)
def test_what_is_taken_as_latent(kind, latent):
    assert likelihood_of(shrunken(kind), Settings()).latent == latent


def test_latent_can_be_stated():
    assert likelihood_of(shrunken("ridge"), Settings(latent=["b"])).latent == ("b",)
    assert likelihood_of(paired(False), Settings(latent=["u"])).latent == ("z_u",)
    table = mvb.fit_mle(paired(True), latent=[], intervals=False).summary()
    assert table.mle["sigma"] == pytest.approx(0.825106 / 2**0.5)
    assert table.mle_status["sd_u"] == "unsupported"
    for latent, message in [(["U"], "Did you mean 'u'"), (3, "list of variables")]:
        with pytest.raises(mvb.InputError, match=message):
            mvb.fit_mle(paired(True), latent=latent)


def test_effects_that_cannot_be_integrated_out_leave_the_rows_unsupported():
    with pm.Model() as model:
        pm.Poisson("y", pt.exp(pt.cumsum(effects("u", 40, True) ** 3)), observed=np.arange(40) % 3)
    assert mvb.fit_mle(model).summary().mle_status.tolist() == ["unsupported"] + ["latent"] * 40


@pytest.mark.parametrize(("size", "latent"), [(100_001, None), (200_000, None), (1001, [])])
def test_too_many_effects_are_refused(size, latent):
    with pm.Model() as model:
        pm.Normal("y", effects("u", size, True), observed=np.zeros(size))
    with pytest.raises(mvb.InputError, match="the limit is"):
        mvb.fit_mle(model, latent=latent)


def test_groups_with_one_outcome_each_give_no_estimate():
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=effects("u", 6, True, pm.Normal("a")), observed=[[0, 1] * 3] * 4)
    assert set(mvb.fit_mle(model).summary().mle_status) == {"failed", "latent"}
