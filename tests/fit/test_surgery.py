import numpy as np
import pymc as pm
import pytest
from scipy import stats

import mle_vs_bayes as mvb
from mle_vs_bayes.fit.backend.graphs import total
from mle_vs_bayes.fit.backend.numpy_mode import NUMPY
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.model.families import describe
from mle_vs_bayes.fit.model.priors.replacement import with_priors
from mle_vs_bayes.fit.model.priors.text import parse_prior
from mle_vs_bayes.fit.model.unconstrained import UnconstrainedSpace
from mle_vs_bayes.fit.pipeline import likelihood_of
from mle_vs_bayes.results.settings import Settings


@pytest.fixture
def model():
    with pm.Model(coords={"group": ["a", "b", "c"]}) as model:
        mu = pm.Normal("mu", [1, 2, 3], 2, dims="group")
        gain = pm.HalfNormal("gain", 1, initval=0.3)
        p = pm.Uniform("p", 0, 1)
        pm.Deterministic("twice", 2 * p)
        pm.Normal("y", gain * mu, 1, observed=pm.Data("data", [0.5, 1.0, 4.0]))
        pm.Binomial("heads", 10, p, observed=2)
    return model


def swap(model, **priors):
    with fitting():
        base = likelihood_of(model, Settings()).factors
        return with_priors(base, {name: parse_prior(text) for name, text in priors.items()})


def test_the_flat_model_has_the_likelihood_as_its_density_and_keeps_ranges_and_starts(model):
    flat = mvb.flatten(model)
    point = {"mu": np.array([0.1, 0.2, 0.3]), "gain_log__": 0.4, "p_interval__": -0.7}
    density = flat.compile_logp(jacobian=False, mode=NUMPY)(point)
    assert density == pytest.approx(model.compile_fn(model.observedlogp, mode=NUMPY)(point))
    assert flat.initial_point()["gain_log__"] == pytest.approx(np.log(0.3))
    fit = pm.find_MAP(
        model=flat,
        jitter=False,
        return_inferencedata=True,
        progressbar=False,
        compile_kwargs={"mode": NUMPY},
    )
    assert fit.posterior["p"].item() == pytest.approx(0.2, abs=1e-4)


def test_a_potential_must_be_declared_and_a_prior_one_is_dropped():
    with pm.Model() as model:
        mu = pm.Flat("mu")
        pm.Potential("pull", -(mu**2) / 2)
        pm.Normal("y", mu, 1, observed=[4.0])
    with pytest.raises(mvb.InputError, match="'pull' part of the prior or of the likelihood"):
        mvb.fit_mle(model)
    with pytest.raises(mvb.InputError, match="Did you mean 'pull'"):
        mvb.flatten(model, potentials={"pul": "prior"})
    assert not mvb.flatten(model, potentials={"pull": "prior"}).potentials
    for role, mle in (("prior", 4), ("likelihood", 2)):
        assert mvb.fit_mle(model, potentials={"pull": role}).estimates[0].value == pytest.approx(
            mle
        )


def test_a_prior_replaces_exactly_its_own_element(model):
    priors = swap(model, **{"mu[b]": "Exponential(2)"})
    point = priors.split_point({"mu": np.array([0.1, 0.2, 0.3]), "gain": 1.0, "p": 0.5})
    (found,) = priors.factors.evaluate([total(list(priors.factors.prior_terms.values()))], point)
    others = stats.norm.logpdf([0.1, 0.3], [1, 3], 2).sum() + stats.halfnorm.logpdf(1)
    assert found == pytest.approx(others + stats.expon.logpdf(0.2, scale=0.5))
    assert priors.texts("mu") == [
        "Normal(mu=1, sigma=2)",
        "Exponential(2)",
        "Normal(mu=3, sigma=2)",
    ]


def test_a_wider_prior_is_cut_only_where_the_likelihood_needs_it(model):
    factors = swap(model, gain="Normal(0, 1)", p="Normal(0.5, 1)").factors
    transforms = {
        rv.name: t for rv, t in factors.model.rvs_to_transforms.items() if rv.name in factors.values
    }
    with fitting():
        space = UnconstrainedSpace(factors, transforms)
        assert (space.bounds("gain", 0), space.bounds("p", 0)) == ((-np.inf, np.inf), (0, 1))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p", "Betta(2, 2)", "Did you mean 'Beta'"),
        ("gian", "Normal(0, 1)", "Did you mean 'gain'.*mu\\[a\\]"),
        ("twice", "Normal(0, 1)", "not a free parameter"),
        ("p", "Uniform(2, 3)", "must lie between 0 and 1"),
        ("p", "Beta(-1, 2)", "not valid for Beta"),
        ("p", "Beta(2)", "incomplete"),
        ("p", "Beta(2, shape=3)", "arguments of Beta are"),
        ("p", "Poisson(3)", "must be continuous"),
        ("mu", "Normal([0, 1], 1)", "shape"),
        ("mu", "Dirichlet([1, 1, 1])", "shares"),
        ("p", "__import__('os').getcwd()", "cannot be read"),
        ("p", "Beta(len('ab'), 2)", "cannot be read"),
        ("p", "Beta(1/0, 2)", "cannot be read"),
    ],
)
def test_a_bad_prior_is_refused_with_its_cause(model, name, text, message):
    with pytest.raises(mvb.InputError, match=message):
        mvb.compare(model, priors={name: text})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ci_prob": 95}, "between 0 and 1"),
        ({"draws": 3}, "draws must be"),
        ({"chains": 1}, "chains must be"),
        ({"seed": -1}, "seed must be"),
        ({"var_names": ["twise"]}, "Did you mean 'twice'"),
        ({"start": {"q": 1}}, "names no parameter"),
        ({"start": {"p": 2}}, "outside the range"),
        ({"prior_sets": {"p": "Beta(1, 1)"}}, "named sets"),
    ],
)
def test_a_bad_option_is_refused_with_its_cause(model, options, message):
    with pytest.raises(mvb.InputError, match=message):
        mvb.compare(model, **options)


def test_a_start_is_judged_by_itself_and_as_a_whole():
    with pm.Model() as model:
        cuts = pm.Normal("cuts", [-1, 1], 2, transform=pm.distributions.transforms.ordered)
        pm.OrderedLogistic("grade", 0, cuts, observed=[0, 1, 2, 1], compute_p=False)
        pm.Normal("y", pm.Normal("mu", -1, shape=2), observed=[1.0, 2.0])
    start = {"cuts[0]": 2, "cuts[1]": 3, "mu[0]": 1}
    fit = mvb.fit_mle(model, start=start, bounds={"mu": (0, None)}, intervals=False)
    assert list(fit.summary()["mle"]) == pytest.approx([-np.log(3), np.log(3), 1, 2])
    with pytest.raises(mvb.InputError, match="outside the range"):
        mvb.fit_mle(model, start={"cuts[0]": 2})


@pytest.mark.parametrize(
    "text",
    ["LogitNormal(mu=3, sigma=5)", "HyperGeometric(N=9, k=4, n=3)", "Gamma(alpha=2, beta=4)"],
)
def test_a_prior_is_written_out_as_it_would_be_typed(text):
    assert describe(parse_prior(text).dist(), pm.Model(model=None)) == [text]


def test_a_model_built_inside_another_is_fitted_if_it_stands_alone():
    with pm.Model():
        coin = mvb.build("coin", heads=6, flips=10)
        mu = pm.Normal("mu")
        with pm.Model("inner") as dependent:
            pm.Normal("y", mu, pm.HalfNormal("sigma"), observed=[1.0, 2.0])
    assert mvb.fit_mle(coin).estimates[0].value == pytest.approx(0.6)
    with pytest.raises(mvb.InputError, match="the model around it"):
        mvb.fit_mle(dependent)


def test_no_observations_and_too_many_draws_are_refused():
    with pm.Model() as empty:
        pm.Normal("y", pm.Normal("mu"), observed=np.zeros(0))
    with pytest.raises(mvb.InputError, match="nothing to fit"):
        mvb.compare(empty)
    with pm.Model() as wide:
        pm.Normal("y", pm.Normal("mu", shape=20), pm.HalfNormal("sd"), observed=np.eye(20))
    with pytest.raises(mvb.InputError, match="fewer draws"):
        mvb.compare(wide, draws=100_000, chains=32)


def test_models_that_cannot_be_fitted_are_refused():
    with pm.Model() as model:
        rate = pm.HalfNormal("rate", 1)
    with pytest.raises(mvb.InputError, match="no likelihood"):
        mvb.compare(model)
    with model:
        pm.Poisson("counts", rate, observed=[1, -2])
    with pytest.raises(mvb.InputError, match="likelihood of 'counts' is zero"):
        mvb.compare(model)
    with model:
        pm.Normal("many", shape=5000)
    with pytest.raises(mvb.InputError, match="5,001 parameters, and the limit is 1,000"):
        mvb.compare(model)
    with pytest.raises(mvb.InputError, match="Expected a PyMC or Bambi model"):
        mvb.compare("coin")
