"""Hand-written models whose MLE, status and interval are known from algebra or other software."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

import mle_vs_bayes as mvb

CUTOFF = stats.chi2.ppf(0.95, 1)
X = np.arange(1.0, 6)
Y = np.array([2.1, 3.9, 6.2, 7.8, 10.1])


def assert_row(fit, name, status, mle=np.nan, *, se=None, interval=None, rel=1e-4):
    row = fit.summary().loc[name]
    assert row["mle_status"] == status
    assert row["mle"] == pytest.approx(mle, rel=rel, abs=0 if mle else 1e-12, nan_ok=True)
    if se is not None:
        assert row["mle_se"] == pytest.approx(se, rel=rel, abs=0)
    if interval is not None:
        assert (row["ci_lb"], row["ci_ub"]) == pytest.approx(interval, rel=rel, abs=0)
    if status != "ok":
        assert np.isnan(row["mle_se"])
        assert reason(fit, name)


def reason(fit, name):
    return next(estimate.reason for estimate in fit.estimates if estimate.name == name)


def coin(heads, flips, prior=lambda: pm.Beta("p", 2, 2)):
    with pm.Model() as model:
        p = prior()
        pm.Deterministic("odds", p / (1 - p))
        pm.Binomial("heads", flips, p, observed=heads)
    return model


def normal(values):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 1), pm.HalfNormal("sigma", 1), observed=values)
    return model


def line(y, **columns):
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 1) + sum(pm.Normal(name, 0, 1) * x for name, x in columns.items())
        pm.Normal("y", mean, pm.HalfNormal("sigma", 1), observed=y)
    return model


def test_six_heads_in_ten():
    fit = mvb.fit_mle(coin(6, 10), var_names=["p", "odds"])
    assert_row(fit, "p", "ok", 0.6, interval=(0.29998, 0.85436))
    assert_row(fit, "odds", "ok", 1.5, interval=(0.29998 / 0.70002, 0.85436 / 0.14564))
    curve = fit.estimates[0].likelihood
    likelihoods = np.exp(fit.log_likelihood) * np.interp([0.5, 0.6, 0.7], curve.x, curve.y)
    assert likelihoods == pytest.approx([0.20508, 0.25082, 0.20012], rel=2e-3)


def test_neither_the_jacobian_nor_the_logit_scale_leaks_in():
    assert_row(mvb.fit_mle(coin(2, 10, lambda: pm.Uniform("p", 0, 1))), "p", "ok", 0.2, rel=1e-9)
    assert_row(mvb.fit_mle(coin(3, 12)), "p", "ok", 0.25, se=0.125, interval=(0.06887, 0.52769))


@pytest.mark.parametrize("prior", [lambda: pm.Beta("p", 2, 2), lambda: pm.Uniform("p", 0, 1)])
def test_ten_heads_in_ten(prior):
    fit = mvb.fit_mle(coin(10, 10, prior), var_names=["p", "odds"])
    assert_row(fit, "p", "boundary", 1, interval=(0.82525, 1))
    assert fit.estimates[0].value == 1
    assert "prior" not in reason(fit, "p")
    assert_row(fit, "odds", "infinite", np.inf, interval=(4.72235, np.inf))


def test_a_thousand_normal_draws():
    fit = mvb.fit_mle(normal(np.random.RandomState(218).normal(2, 1.5, 1000)))
    assert_row(fit, "mu", "ok", 1.9779017, rel=1e-7)
    assert_row(fit, "sigma", "ok", 1.4603325, rel=1e-7)


def test_salaries_far_from_the_prior():
    fit = mvb.fit_mle(normal([31000, 42000, 48000, 55000, 79000]))
    assert_row(fit, "mu", "ok", 51000, interval=(28701.84, 73298.16), rel=1e-6)
    assert_row(fit, "sigma", "ok", 16062.378, rel=1e-7)
    assert (fit.residual_dof, fit.noise_parameter) == (4, "sigma")


def test_missing_observations_are_not_parameters():
    with pytest.warns(pm.exceptions.ImputationWarning):
        model = normal(np.array([2, 4, np.nan, 6, 8, np.nan]))
    fit = mvb.fit_mle(model)
    assert list(fit.summary().index) == ["mu", "sigma"]
    assert_row(fit, "mu", "ok", 5)
    assert_row(fit, "sigma", "ok", 2.23607)
    assert fit.observations == 4


def test_missing_counts_drop_out_of_a_mixture_too():
    counts = np.ma.masked_less([0, 0, 0, 0, 3, 4, 2, -1, 5, 1, 3, 0], 0)
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):
        pm.ZeroInflatedPoisson("y", pm.Beta("psi", 1, 1), pm.Gamma("mu", 2, 1), observed=counts)
    rate = optimize.brentq(lambda mu: mu / -np.expm1(-mu) - 3, 1, 5)
    assert_row(mvb.fit_mle(model), "mu", "ok", rate)
    flat = mvb.flatten(model)
    density = flat.compile_logp(jacobian=False, mode="FAST_COMPILE")
    at_start = flat.initial_point()
    assert density(at_start | {"y_unobserved": np.array([9])}) == pytest.approx(density(at_start))


def test_a_covariance_matrix_gives_the_sample_correlation():
    data = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 20)
    with pm.Model() as model:
        root, *_ = pm.LKJCholeskyCov("c", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
        pm.MvNormal("y", pm.Normal("mu", 0, 5, shape=2), chol=root, observed=data)
    fit, r = mvb.fit_mle(model, var_names=["c_corr"], intervals=False), np.corrcoef(data.T)[0, 1]
    assert_row(fit, "c_corr[0, 1]", "ok", r, se=(1 - r**2) / np.sqrt(20))
    assert_row(fit, "c_corr[1, 1]", "unsupported")


def test_four_points_on_a_line():
    fit = mvb.fit_mle(line([6, 5, 7, 10], b=np.arange(1, 5)))
    assert_row(fit, "a", "ok", 3.5)
    assert_row(fit, "b", "ok", 1.4, se=0.458258, interval=(-1.38844, 4.18844))
    assert_row(fit, "sigma", "ok", 1.0246951, interval=(0.75451, 9.10745))


def test_a_line_against_years():
    fit = mvb.fit_mle(line([14.1, 14.4, 14.2, 14.6, 14.5, 14.9], b=np.arange(2015, 2021)))
    assert_row(fit, "b", "ok", 0.1342857, rel=1e-6)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e14])
def test_a_line_in_any_units(unit):
    assert_row(mvb.fit_mle(line(Y, b=X * unit)), "b", "ok", 1.99 / unit, se=0.04626 / unit)


def test_collinear_slopes_leave_the_intercept_valid():
    fit = mvb.fit_mle(line(Y, b=X, c=2 * X))
    assert_row(fit, "a", "ok", 0.05, interval=sm.OLS(Y, sm.add_constant(X)).fit().conf_int()[0])
    for slope in "bc":
        assert_row(fit, slope, "unidentified", interval=(-np.inf, np.inf))


def test_points_exactly_on_a_line_or_a_curve():
    fit = mvb.fit_mle(line(0.1 + 0.3 * X, b=X))
    assert_row(fit, "b", "ok", 0.3, rel=1e-12)
    assert_row(fit, "sigma", "boundary", 0)
    with pm.Model() as model:
        mean = pm.Normal("a", 1, 1) * pt.exp(pm.Normal("b", 0, 1) * X)
        pm.Normal("y", mean, pm.HalfNormal("sigma", 1), observed=2 * np.exp(0.3 * X))
    fit = mvb.fit_mle(model)
    assert_row(fit, "b", "ok", 0.3, rel=1e-12)
    assert_row(fit, "sigma", "boundary", 0)


def test_weights_and_a_precision_keep_the_t_and_chi_square_intervals():
    with pm.Model() as model:
        tau = pm.Gamma("tau", 2, 1)
        pm.Normal("y", pm.Normal("b", 0, 1) * X, tau=tau * X, observed=Y)
    fit, peer = mvb.fit_mle(model), sm.WLS(Y, X, weights=X).fit()
    assert_row(fit, "b", "ok", peer.params[0], interval=peer.conf_int()[0], rel=1e-8)
    ends = stats.chi2.ppf([0.025, 0.975], 4) / peer.ssr
    assert_row(fit, "tau", "ok", 5 / peer.ssr, se=5 / peer.ssr * np.sqrt(2 / 5), interval=ends)


@pytest.mark.parametrize("prior", [pm.HalfNormal, pm.Normal])
def test_a_start_with_no_gradient_is_not_returned(prior):
    with pm.Model() as model:
        pm.Normal("y", pt.sqrt(prior("theta", sigma=5)), 1, observed=[2.5, 3, 3.5])
    assert_row(mvb.fit_mle(model, start={"theta": 0}), "theta", "ok", 9, rel=1e-8)


def test_a_change_point_is_enumerated():
    with pm.Model() as model:
        k, rate = pm.DiscreteUniform("k", 1, 7), pm.Exponential("rate", 0.2, shape=2)
        mean = pt.switch(np.arange(1, 9) <= k, rate[0], rate[1])
        pm.Poisson("y", mean, observed=[0, 1, 6, 7, 5, 6, 6, 6])
    fit = mvb.fit_mle(model)
    assert fit.summary()["mle"].tolist() == pytest.approx([2, 0.5, 6])


@pytest.mark.parametrize("intervals", [True, False])
def test_complete_separation(intervals):
    with pm.Model() as model:
        eta = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * np.arange(1, 7)
        pm.Bernoulli("y", logit_p=eta, observed=[0, 0, 0, 1, 1, 1])
    fit = mvb.fit_mle(model, intervals=intervals)
    assert_row(fit, "b", "infinite", np.inf, interval=(0.7353, np.inf) if intervals else None)
    assert_row(fit, "a", "infinite", -np.inf)
    assert "separate the outcomes" in reason(fit, "a")


def test_partial_separation_spares_the_other_parameters():
    with pm.Model() as model:
        eta = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * np.array([0, 1])
        pm.Binomial("y", 10, logit_p=eta, observed=[4, 10])
    fit = mvb.fit_mle(model)
    assert_row(fit, "a", "ok", -0.40547, se=0.6455)
    assert_row(fit, "b", "infinite", np.inf, interval=(1.6416, np.inf))


def test_one_separated_group_among_many_leaves_the_rest_as_single_coins():
    heads = np.array([10, *[6, 2] * 7])
    with pm.Model() as model:
        pm.Binomial("y", 10, logit_p=pm.Normal("a", 0, 5, shape=15), observed=heads)
    fit, logit = mvb.fit_mle(model), lambda p: np.log(p / (1 - p))
    assert_row(fit, "a[0]", "infinite", np.inf, interval=(logit(0.825247), np.inf))
    assert_row(
        fit, "a[13]", "ok", logit(0.6), se=2.4**-0.5, interval=logit(np.array([0.299978, 0.854358]))
    )


def test_a_parameter_that_the_likelihood_never_uses():
    with pm.Model() as model:
        pm.HalfNormal("idle", 1)
        pm.Normal("y", pm.Normal("mu", 0, 10), 1, observed=[1, 2, 3])
    fit = mvb.fit_mle(model)
    assert_row(fit, "mu", "ok", 2, interval=2 + np.array([-1, 1]) * np.sqrt(CUTOFF / 3))
    assert_row(fit, "idle", "unidentified", interval=(0, np.inf))


def test_a_ridge_that_ends_at_a_bound_is_not_a_boundary():
    with pm.Model() as model:
        pm.Binomial("y", 10, pm.Beta("p", 1, 1) * pm.Beta("q", 1, 1), observed=6)
    assert_row(mvb.fit_mle(model), "p", "unidentified", interval=(0.29998, 1))


def test_a_profile_that_levels_off():
    with pm.Model() as model:
        mean = pm.HalfNormal("V", 10) * X / (pm.HalfNormal("K", 10) + X)
        pm.Normal("y", mean, 0.2, observed=[1.1, 1.9, 3.2, 3.8, 4.9])
    assert_row(mvb.fit_mle(model), "K", "ok", 58.598, interval=(11.652, np.inf))


@pytest.mark.parametrize("centred", [True, False])
def test_a_hierarchy_gives_no_estimate_of_its_spread_if_nothing_is_latent(centred):
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 10), pm.HalfNormal("tau", 5)
        if centred:
            a = pm.Normal("a", mu, tau, shape=3)
        else:
            a = pm.Deterministic("a", mu + tau * pm.Normal("z", 0, 1, shape=3))
        pm.Normal(
            "y", a[[0, 0, 1, 1, 2, 2]], pm.HalfNormal("sigma", 5), observed=[1, 3, 5, 7, 9, 11]
        )
    fit = mvb.fit_mle(model, var_names=["tau", "a"], latent=[])
    assert_row(fit, "tau", "unsupported")
    assert_row(fit, "a[1]", "ok", 6, interval=6 + np.array([-1, 1]) * stats.t.ppf(0.975, 3))


def test_each_share_of_a_simplex_is_a_coin():
    with pm.Model(coords={"colour": ["red", "green", "blue"]}) as model:
        pm.Multinomial("y", 10, pm.Dirichlet("p", np.ones(3), dims="colour"), observed=[4, 6, 0])
    fit = mvb.fit_mle(model)
    assert_row(fit, "p[green]", "ok", 0.6, se=0.024**0.5, interval=(0.29998, 0.85436))
    assert_row(fit, "p[blue]", "boundary", 0, interval=(0, 1 - 0.825247))


def test_ordered_means_and_a_matrix_with_several_observed_variables():
    with pm.Model(coords={"site": ["a", "b"], "year": [2020, 2021]}) as model:
        ordered = pm.distributions.transforms.ordered
        mu = pm.Normal("mu", 0, 5, shape=2, transform=ordered, initval=[-1, 1])
        pm.Normal("y", mu, 1, observed=[[0, 9], [2, 11]])
        pm.Poisson("n", pm.HalfNormal("rate", 5, dims=("site", "year")), observed=[[1, 2], [3, 4]])
    fit = mvb.fit_mle(model)
    assert_row(fit, "mu[1]", "ok", 10, interval=10 + np.array([-1, 1]) * np.sqrt(CUTOFF / 2))
    assert_row(fit, "rate[b, 2020]", "ok", 3, se=3**0.5)


def test_a_maximum_at_the_edge_of_what_the_data_allow():
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.HalfNormal("top", 1), observed=[1.2, 3.4, 2.2, 7.7])
    assert_row(mvb.fit_mle(model), "top", "boundary", 7.7, interval=(7.7, 7.7 * np.exp(CUTOFF / 8)))


def test_a_kink_has_an_estimate_but_no_standard_error():
    with pm.Model() as model:
        pm.Laplace("y", pm.Normal("m", 0, 1), 1, observed=[1.2, 3.4, 2.2, 7.7, 5.1])
    fit = mvb.fit_mle(model)
    assert_row(fit, "m", "ok", 3.4, rel=1e-7)
    assert np.isnan(fit.estimates[0].se)


def test_a_distant_higher_peak_is_found_and_its_rival_is_mentioned():
    with pm.Model() as model:
        pm.Cauchy("y", pm.Normal("m", 0, 1), 1, observed=[-20, -19, 1000, 1001, 1002])
    fit = mvb.fit_mle(model)
    assert_row(fit, "m", "ok", 1001)
    assert "lower peak at m = -19.5" in fit.notes[0]


@pytest.mark.parametrize(
    "y", [[-0.9, 2.66, -0.2, 4.78, 10.44, 7.72, 10.54], [0.75, 0.4, 0.37, -0.38, 1.2, 2.11, 0.96]]
)
def test_a_peak_beyond_infinity_is_found_and_the_rounding_on_the_way_is_not_taken_for_one(y):
    x = np.arange(1.0, 8)
    with pm.Model() as model:
        mean = pm.Normal("V", 10, 30) * (1 - pt.exp(-pm.Normal("K", 1, 5) * x))
        pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=y)

    def squares(rate):
        return np.linalg.lstsq(np.expm1(-rate * x)[:, None], y)[1][0]

    best = optimize.minimize_scalar(squares, bounds=(-1, -0.01), options={"xatol": 1e-9})
    level = best.fun * (1 + stats.t.ppf(0.975, 5) ** 2 / 5)
    ends = [
        optimize.brentq(lambda k: squares(k) - level, best.x, far)
        if squares(far) > level
        else far * np.inf
        for far in (-30, 30)
    ]
    assert_row(mvb.fit_mle(model), "K", "ok", best.x, interval=ends)


@pytest.mark.parametrize("sign", [-1, 1])
def test_among_equal_peaks_the_start_decides(sign):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("root", 0, 3) ** 2, 0.1, observed=[3.9, 4.1])
    fit = mvb.fit_mle(model, start={"root": sign})
    assert_row(fit, "root", "ok", 2 * sign)
    assert "just as high" in fit.notes[0]


def test_underdispersed_counts_send_the_dispersion_to_infinity():
    with pm.Model() as model:
        mu, alpha = pm.HalfNormal("mu", 5), pm.HalfNormal("alpha", 5)
        pm.NegativeBinomial("y", mu=mu, alpha=alpha, observed=[3, 4, 3, 5, 4, 4])
    fit = mvb.fit_mle(model)
    assert_row(fit, "alpha", "infinite", np.inf)
    assert_row(fit, "mu", "ok", 23 / 6, se=(23 / 36) ** 0.5)


def test_light_tails_send_the_degrees_of_freedom_to_infinity():
    y = 1e9 + 1e3 * np.array([-1, 0.5, 0.2, -0.3, 1.1, 0.7, -0.9])
    with pm.Model() as model:
        nu, mu, sigma = pm.Gamma("nu", 2, 0.1), pm.Normal("mu", 0, 1), pm.HalfNormal("sigma", 1)
        pm.StudentT("y", nu=nu, mu=mu, sigma=sigma, observed=y)
    fit = mvb.fit_mle(model, intervals=False)
    assert_row(fit, "nu", "infinite", np.inf)
    assert_row(fit, "sigma", "ok", y.std())


def test_a_logistic_regression_on_timestamps_agrees_with_statsmodels():
    seconds = np.arange(40.0)
    y = np.random.default_rng(0).random(40) < np.linspace(0.1, 0.9, 40)
    with pm.Model() as model:
        eta = pm.Normal("a", 0, 1) + pm.Normal("b", 0, 1) * (1.7e9 + seconds)
        pm.Bernoulli("y", logit_p=eta, observed=y)
    peer = sm.Logit(y, sm.add_constant(seconds)).fit(disp=False)
    assert_row(mvb.fit_mle(model), "b", "ok", peer.params[1], se=peer.bse[1], rel=1e-6)


def test_censored_custom_and_potential_likelihoods_agree():
    times, seen = np.array([1.0, 2, 3.5, 5, 5, 4.2]), np.array([1, 1, 1, 0, 0, 1])

    def logp(value, rate):
        return seen * pt.log(rate) - rate * value

    forms = [
        lambda rate: pm.Censored("y", pm.Exponential.dist(rate), None, 5, observed=times),
        lambda rate: pm.CustomDist("y", rate, logp=logp, observed=times),
        lambda rate: pm.Potential("y", logp(times, rate)),
    ]
    mle = 4 / times.sum()
    ends = [
        mle * optimize.brentq(lambda r: 8 * (r - 1 - np.log(r)) - CUTOFF, 1, far)
        for far in (0.01, 9)
    ]
    for form in forms:
        with pm.Model() as model:
            form(pm.HalfNormal("rate", 1))
        fit = mvb.fit_mle(model, potentials={p.name: "likelihood" for p in model.potentials})
        assert_row(fit, "rate", "ok", mle, se=mle / 2, interval=ends, rel=1e-6)


def test_a_large_discrete_space_is_unsupported():
    with pm.Model() as model:
        pm.Binomial("y", pm.Poisson("n", 30), 0.5, observed=[12, 15])
    assert_row(mvb.fit_mle(model), "n", "unsupported")
