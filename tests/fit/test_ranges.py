"""A parameter's range in the likelihood is the model's, and not its prior's."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.distributions import transforms
from scipy import optimize, special, stats

import mle_vs_bayes as mvb
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.model.description import command_line, describe_model
from mle_vs_bayes.fit.model.priors.replacement import with_priors
from mle_vs_bayes.fit.model.priors.text import parse_prior
from mle_vs_bayes.fit.model.unconstrained import UnconstrainedSpace, flat_space
from mle_vs_bayes.fit.pipeline import likelihood_of, prepare
from mle_vs_bayes.results.settings import Settings

inf, pi = np.inf, np.pi
LINE, POSITIVE, UNIT = (-inf, inf), (0, inf), (0, 1)
X = np.arange(1.0, 7)
Y = np.array([2.1, 3.9, 4.2, 5.8, 6.1, 5.7])
COUNTS = np.array([9, 8, 6, 6, 3, 2])
Z = stats.norm.ppf(0.975)


def half(name, **options):
    return pm.HalfNormal(name, 2, **options)


def normal(mean, sd=1.0, y=Y):
    return pm.Normal("y", mean, sd, observed=y)


def coin(p):
    return pm.Binomial("y", 20, p, observed=10)


def wave(t, phase):
    return normal(half("A") * pt.sin(pm.Uniform("w", 0.9, 1.1) * t + pm.Uniform("phi", *phase)))


def pairs(cov):
    return pm.MvNormal("y", np.zeros(2), cov=pt.stacklists(cov), observed=Y.reshape(3, 2))


def mixture(w):
    one, other = (pt.exp(pm.logp(pm.Normal.dist(m, 1), Y)) for m in (pm.Normal("m", 2), 6))
    pm.CustomDist("y", w * one + (1 - w) * other, logp=lambda _, f: pt.log(f), observed=Y)


def exchangeable():
    shared, own = half("shared"), half("own")
    pairs([[shared + own, shared], [shared, shared + own]])


def correlated():
    r = pm.Beta("r", 2, 2)
    pairs([[1.0, r], [r, 1.0]])


def two_arms():
    p = pm.Beta("p", 1, 1)
    pm.Binomial("y", 20, pt.stack([p, p * (1 - pm.Beta("efficacy", 1, 1))]), observed=[5, 8])


def nested_bounds():
    low = pm.Uniform("low", 0, 10)
    normal(low + pm.Uniform("high", low, 10) * X)


def two_effects():
    z = pm.Normal("z", shape=(2, 6))
    normal(half("m") + half("sd_a") * z[0] + half("sd_b") * z[1] * X)


def custom(density, *names):
    pm.CustomDist("y", *map(half, names), logp=density, observed=Y)


def by_hand(value, sd):
    return pt.switch(sd > 0, -pt.log(abs(sd)) - (value / sd) ** 2 / 2, -inf)


CASES = {
    "probability": (lambda: coin(pm.Uniform("p", 0.45, 0.55)), {"p": UNIT}),
    "wide prior": (lambda: coin(pm.Normal("p", 0.5, 1)), {"p": UNIT}),
    "no transform": (lambda: coin(pm.LogitNormal("p", 0, 1)), {"p": UNIT}),
    "percentage": (lambda: coin(pm.Uniform("p", 20, 70) / 100), {"p": (0, 100)}),
    "mean and SD": (lambda: normal(half("m"), pm.Uniform("s", 0, 100)), {"m": LINE, "s": POSITIVE}),
    "normal SD": (lambda: normal(0, pm.Normal("s", 0, 1)), {"s": POSITIVE}),
    "log SD": (lambda: normal(0, pt.exp(pm.Uniform("s", -3, 3))), {"s": LINE}),
    "square": (lambda: normal(0, pt.sqrt(pm.Uniform("s", 1, 5) ** 2 + X)), {"s": POSITIVE}),
    "abs": (lambda: normal(abs(pm.Uniform("m", -5, -1))), {"m": (-inf, 0)}),
    "non-centred": (
        lambda: normal(half("m") + pm.Uniform("tau", 0, 9) * pm.Normal("z", shape=6)),
        {"m": LINE, "tau": POSITIVE},
    ),
    "centred": (
        lambda: normal(pm.Normal("a", half("m"), pm.Uniform("tau", 1, 9), shape=6)),
        {"m": LINE, "tau": POSITIVE},
    ),
    "two effects": (two_effects, {"m": LINE, "sd_a": POSITIVE, "sd_b": POSITIVE}),
    "custom variance": (
        lambda: custom(lambda y, m, v: -pt.log(v + X) - (y - m) ** 2 / (v + X), "m", "v"),
        {"m": LINE, "v": POSITIVE},
    ),
    "custom rate": (
        lambda: custom(lambda y, a, b: y * pt.log(a + b * X) - a - b * X, "a", "b"),
        {"a": LINE, "b": LINE},
    ),
    "volatility": (
        lambda: pm.GARCH11("y", half("o"), pm.Beta("a", 1, 3), pm.Beta("b", 1, 3), 1.0, observed=Y),
        {"o": POSITIVE, "a": POSITIVE, "b": POSITIVE},
    ),
    "pole": (lambda: normal(half("V") * X / (half("K") + X)), {"V": LINE, "K": (-1, inf)}),
    "0 / K": (lambda: normal(half("V") * (X - 1) / (half("K") + X - 1)), {"K": (-1, inf)}),
    "pole at 0": (lambda: normal(half("V") * X / (half("K") + X - 1)), {"K": POSITIVE}),
    "moving pole": (
        lambda: normal(X / (half("K") + X + X**2 / half("Ki"))),
        {"K": POSITIVE, "Ki": POSITIVE},
    ),
    "decay": (
        lambda: pm.Poisson("y", half("A") * pt.exp(-half("k") * X), observed=COUNTS),
        {"A": POSITIVE, "k": LINE},
    ),
    "overflow": (lambda: pm.Poisson("y", pt.exp(-half("k") * X), observed=COUNTS), {"k": LINE}),
    "moving wall": (
        lambda: pm.Poisson("y", half("a") + half("b") * X, observed=COUNTS),
        {"a": LINE, "b": LINE},
    ),
    "wave": (
        lambda: wave(X, (0, 2 * pi)),
        {"A": POSITIVE, "w": (0, pi), "phi": (0, 2 * pi)},
    ),
    "uneven wave": (
        lambda: wave(np.sqrt(X), (0, 1)),
        {"A": POSITIVE, "w": POSITIVE, "phi": (0.5 - pi, 0.5 + pi)},
    ),
    "period": (
        lambda: normal(half("A") * pt.sin(2 * pi * X / pm.Uniform("T", 3, 30))),
        {"T": (2, 45)},
    ),
    "weight": (lambda: mixture(pm.Uniform("w", 0.2, 0.8)), {"w": UNIT}),
    "product": (lambda: coin(pm.Beta("p", 2, 2) * pm.Beta("q", 2, 2)), {"p": UNIT, "q": UNIT}),
    "efficacy": (two_arms, {"p": UNIT, "efficacy": (-inf, 1)}),
    "variance": (lambda: normal(0, pt.sqrt(pm.Uniform("v", 1, 9) + X)), {"v": POSITIVE}),
    "components": (exchangeable, {"shared": POSITIVE, "own": POSITIVE}),
    "correlation": (correlated, {"r": (-1, 1)}),
    "autoregression": (
        lambda: pm.AR("y", pm.Beta("r", 2, 2, shape=1), init_dist=pm.Normal.dist(), observed=Y),
        {"r": LINE},
    ),
    "stationary": (lambda: normal(0, (1 - pm.Beta("r", 2, 2) ** 2) ** -0.5), {"r": UNIT}),
    "switch": (
        lambda: coin(pt.switch(pm.Bernoulli("H", 0.5), pm.Uniform("p", 0.4, 0.9), 0.5)),
        {"p": UNIT},
    ),
    "data's edge": (lambda: pm.Uniform("y", 0, pm.Pareto("t", 2, 7), observed=Y), {"t": POSITIVE}),
    "nested bounds": (nested_bounds, {"low": LINE, "high": LINE}),
    "by hand": (lambda: pm.CustomDist("y", half("s"), logp=by_hand, observed=Y), {"s": POSITIVE}),
}


def built(write):
    with pm.Model() as model:
        write()
    return model


def space_under(priors):
    model = priors.factors.model
    own = {name: model.rvs_to_transforms[model[name]] for name in priors.factors.values}
    return UnconstrainedSpace(priors.factors, own)


def row(fit, name):
    return tuple(fit.summary().loc[name, ["mle", "ci_lb", "ci_ub"]])


@pytest.mark.parametrize("case", CASES)
def test_the_likelihood_and_a_flat_prior_have_the_models_range(case):
    write, expected = CASES[case]
    with fitting():
        factors = likelihood_of(built(write), Settings()).factors
        flat = with_priors(factors, dict.fromkeys(expected, parse_prior("Flat()")))
        for space in (flat_space(factors, list(expected)), space_under(flat)):
            for name, ends in expected.items():
                assert space.bounds(name, 0) == pytest.approx(ends, abs=1e-12), name


def test_each_element_has_its_own_range():
    with pm.Model() as model:
        theta = pm.Uniform("theta", 0.2, 0.4, shape=3)
        normal(theta[0], theta[1])
        pm.Binomial("heads", 20, theta[2], observed=10)
    fit = mvb.fit_mle(model)
    assert fit.summary()["mle"].tolist() == pytest.approx([Y.mean(), Y.std(), 0.5])
    with fitting():
        factors = likelihood_of(model, Settings()).factors
        for index, ends in enumerate([LINE, POSITIVE, UNIT]):
            priors = with_priors(factors, {f"theta[{index}]": parse_prior("Flat()")})
            found = [space_under(priors).bounds(*priors.locate("theta", i)) for i in range(3)]
            assert found == [ends if i == index else (0.2, 0.4) for i in range(3)]


def test_the_mle_and_its_interval_carry_on_past_the_priors_bound():
    fit = mvb.fit_mle(built(CASES["probability"][0]))
    assert row(fit, "p") == pytest.approx((0.5, 0.291, 0.709), abs=5e-4)
    for y, prior in ((-3, lambda: pm.Uniform("m", 0, 5)), (1.2, lambda: half("m"))):
        fit = mvb.fit_mle(built(lambda y=y, prior=prior: normal(prior(), y=y)))
        assert row(fit, "m") == pytest.approx((y, y - Z, y + Z), rel=1e-5)


def test_a_positive_slope_in_a_poisson_mean_turns_negative():
    fit = mvb.fit_mle(built(CASES["moving wall"][0]))
    design = np.c_[np.ones(6), X]
    peer = optimize.root(lambda b: design.T @ (COUNTS / (design @ b) - 1), [10, -1])
    assert fit.summary()["mle"].tolist() == pytest.approx(peer.x, rel=1e-6)


def test_a_relabelled_peak_beyond_the_priors_is_no_rival():
    t = np.arange(30.0)
    y = 3 * np.cos(2 * pi * (t - 3) / 12.5) + np.random.default_rng(0).normal(size=30)
    with pm.Model() as model:
        angle = 2 * pi * (t - pm.Uniform("t0", 0, 12)) / pm.Uniform("T", 10, 14)
        normal(pm.HalfNormal("A", 5) * pt.cos(angle), half("sd"), y)
    fit = mvb.fit_mle(model, start={"t0": 15.5, "T": 12.5}, intervals=False)
    assert row(fit, "t0")[0] == pytest.approx(3, abs=0.5)
    assert not any("just as high" in note for note in fit.notes)


def test_an_ordering_is_kept_and_its_priors_bounds_are_not():
    with pm.Model() as model:
        normal(half("m", shape=2, transform=transforms.ordered, initval=[1, 2]), y=[[-3, -1]])
    assert mvb.fit_mle(model).summary()["mle"].tolist() == pytest.approx([-3, -1])


@pytest.mark.parametrize("name", ["shares", "shares[1]", "cuts", "cuts[0]", "effects", "root"])
def test_a_tied_variable_is_flat_within_its_constraint(name):
    with pm.Model() as model:
        shares, effects = pm.Dirichlet("shares", [2, 3, 4]), pm.ZeroSumNormal("effects", shape=3)
        cuts = half("cuts", shape=2, transform=transforms.ordered, initval=[1, 2])
        root, *_ = pm.LKJCholeskyCov("root", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
        pm.Multinomial("n", 9, shares, observed=[2, 3, 4])
        pm.MvNormal("y", cuts + effects[:, None], chol=root, observed=Y.reshape(3, 2))
    variable = name.partition("[")[0]
    with fitting():
        likelihood = likelihood_of(model, Settings())
        priors = with_priors(likelihood.factors, {name: parse_prior("Flat()")})
        space, term = space_under(priors), priors.factors.prior_terms[variable].sum()
        assert np.isfinite(space.unconstrain({})).all()
        xs = np.random.default_rng(0).normal(size=(3, space.size))
        points = [space.constrain(x, space.state_of({})) for x in xs]
        assert np.ptp([priors.factors.evaluate([term], p)[0] for p in points]) < 1e-12
        same = likelihood.space.unconstrain(points[0])[likelihood.space.slices[variable]]
        assert same == pytest.approx(xs[0, space.slices[variable]])


def test_a_transform_that_is_not_a_log_does_not_clip():
    data = 5000 * np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 20)
    with pm.Model() as model:
        root, *_ = pm.LKJCholeskyCov("c", n=2, eta=2, sd_dist=pm.Exponential.dist(1 / 5000))
        pm.MvNormal("y", 0, chol=root, observed=data)
    fit = mvb.fit_mle(model, intervals=False)
    factor = np.linalg.cholesky(data.T @ data / 20)[np.tril_indices(2)]
    assert fit.summary()["mle"].tolist() == pytest.approx(factor, rel=1e-6)
    with pm.Model() as model:
        scale = pm.HalfNormal("scale", 5000, default_transform=transforms.log_exp_m1)
        pm.Exponential("y", scale=scale, observed=1000 * Y)
    assert row(mvb.fit_mle(model), "scale")[0] == pytest.approx(1000 * Y.mean())


def test_flatten_follows():
    flat = mvb.flatten(built(lambda: normal(pm.Uniform("m", 0, 1), pm.Uniform("s", 0, 1))))
    assert sorted(value.name for value in flat.value_vars) == ["m", "s_log__"]


def test_stated_bounds_hold_for_both_fits_and_are_recorded():
    model = built(lambda: normal(pm.Normal("m", 0, 1, shape=2), y=[[-3, -1]]))
    settings = Settings(bounds={"m": (0, None), "m[1]": (-2, 0.5)}, latent=[])
    with fitting():
        pipeline = prepare(model, settings)
        estimates = pipeline.maximise().result.estimates
        factors, space = pipeline.priors.factors, pipeline.density.space
        assert [space.bounds("m", i) for i in (0, 1)] == [POSITIVE, (-2, 0.5)]
        (found,) = factors.evaluate([factors.prior_terms["m"]], {"m": np.array([0.3, 0.3])})
    assert [e.status for e in estimates] == ["boundary", "ok"]
    assert [e.value for e in estimates] == pytest.approx([0, -1])
    assert found == pytest.approx(stats.truncnorm.logpdf(0.3, [0, -2], [inf, 0.5]))
    description = describe_model(pipeline.priors, command="", seed=0)
    assert description.bounds == {"m[0]": POSITIVE, "m[1]": (-2, 0.5)}
    assert command_line("report", ["mine.py"], {}, settings, Settings()).endswith(
        "--bounds m=0:inf --bounds 'm[1]=-2:0.5' --latent none"
    )


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ({"pp": (0, 1)}, "Did you mean 'p'"),
        ({"odds": (0, 1)}, "not a free parameter"),
        ({"p": 1}, "two numbers"),
        ({"p": ("0", "1")}, "two numbers"),
        ({"p": (1, 0)}, "below the upper"),
        ({"p": (np.nan, 1)}, "below the upper"),
        ({"p": (2, 3)}, "defined only from 0 to 1"),
        ({"p": (0.7, 1)}, "allows only values from 0.45 to 0.55"),
        ({"k": (0, 1)}, "discrete"),
        ({"shares": (0, 1)}, "tied"),
        ({"child": (0, 1)}, "depends on other parameters"),
    ],
)
def test_bad_bounds_are_refused_with_their_cause(bounds, message):
    with pm.Model() as model:
        p = pm.Uniform("p", 0.45, 0.55)
        pm.Deterministic("odds", p / (1 - p))
        pm.Bernoulli("k", 0.5), pm.Dirichlet("shares", [1, 1]), pm.Normal("child", p)
        coin(p)
    with pytest.raises(mvb.InputError, match=message):
        mvb.fit_mle(model, bounds=bounds)


@pytest.mark.parametrize(
    ("most", "status", "said"),
    [(10, "boundary", "higher still"), (15, "ok", "beyond 15"), (40, "ok", "")],
)
def test_a_list_of_values_that_cuts_the_likelihood_is_named(most, status, said):
    with pm.Model() as model:
        pm.Binomial("y", pm.DiscreteUniform("n", 6, most), 0.45, observed=6)
    (estimate,) = mvb.fit_mle(model).estimates
    assert (estimate.status, estimate.value) == (status, min(most, 13))  # floor(6 / 0.45)
    assert said in estimate.reason
    assert ("beyond" in estimate.reason) == bool(said)


def test_a_removable_pole_is_no_bound():
    y = np.random.default_rng(0).lognormal(3, 0.5, 30)

    def box_cox(y, power, mu, sd):
        return pm.logp(pm.Normal.dist(mu, sd), (y**power - 1) / power) + (power - 1) * pt.log(y)

    with pm.Model() as model:
        parameters = pm.Uniform("power", 0, 2), pm.Normal("mu", 0, 20), pm.HalfNormal("sd", 10)
        pm.CustomDist("y", *parameters, logp=box_cox, observed=y)
    found = mvb.fit_mle(model, var_names=["power"]).estimates[0]
    _, power, interval = stats.boxcox(y, alpha=0.05)
    assert interval[0] < 0
    assert (found.value, found.lower, found.upper) == pytest.approx((power, *interval), abs=1e-4)


def test_a_sigmoid_that_rounds_to_one_is_no_edge():
    with pm.Model() as model:
        psi = pm.math.sigmoid(pm.Normal("g", 0, 2))
        pm.ZeroInflatedPoisson("y", psi=psi, mu=5, observed=[3, 5, 8, 4, 6])
    found = mvb.fit_mle(model).estimates[0]
    # Five counts with no zero: the likelihood is psi**5.
    lower = special.logit(np.exp(-stats.chi2.ppf(0.95, 1) / 10))
    assert (found.status, found.lower, found.upper) == ("infinite", pytest.approx(lower), np.inf)
