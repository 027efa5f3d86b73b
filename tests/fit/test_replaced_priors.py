"""A replaced prior is cut only as far as the model needs, and still has a total of 1."""

from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import mle_vs_bayes as mvb
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.model.families import facts
from mle_vs_bayes.fit.model.priors.replacement import with_priors
from mle_vs_bayes.fit.model.priors.text import DISTRIBUTIONS, parse_prior
from mle_vs_bayes.fit.model.simulation import PriorSampler
from mle_vs_bayes.fit.model.unconstrained import UnconstrainedSpace
from mle_vs_bayes.fit.pipeline import likelihood_of
from mle_vs_bayes.results.settings import Settings

CONTINUOUS = """AsymmetricLaplace(1,2,0.4) Beta(2,3) Cauchy(0,1) ChiSquared(3) ExGaussian(0,1,1)
    Exponential(2) Flat() Gamma(2,3) Gumbel(0,1) HalfCauchy(1) HalfFlat() HalfNormal(1)
    HalfStudentT(3,1) InverseGamma(3,1) Kumaraswamy(2,3) Laplace(0.3,1) LogNormal(0,1)
    Logistic(0,1) LogitNormal(0,1) Moyal(0,1) Normal(0.5,1) Pareto(2,0.3) Rice(1,1)
    SkewNormal(alpha=2,mu=0,sigma=1) SkewStudentT(2,3) StudentT(3) Triangular(0,2,0.5)
    TruncatedNormal(0,1,lower=-1,upper=2) Uniform(-1,2) VonMises(2.5,2) Wald(1,1) Weibull(2,1)"""
DISCRETE = """Bernoulli(0.9) BetaBinomial(12,2,3) Binomial(12,0.4) Categorical([0.2,0.3,0.5])
    DiscreteUniform(2,18) DiscreteWeibull(0.8,1.1) Geometric(0.3) HyperGeometric(30,12,14)
    NegativeBinomial(6,2) Poisson(12)"""


@cache
def factors():
    with pm.Model() as model:
        pm.Binomial("heads", 10, pm.Beta("p", 1, 1), observed=2)
        pm.Normal("looked_up", pt.arange(11.0)[pm.DiscreteUniform("k", 0, 10)], observed=3.0)
        pm.Binomial("seen", pm.DiscreteUniform("n", 0, 10), 0.5, observed=1)
        mixed = pm.NormalMixture("mixed", [0.3, 0.7], [-1, 2], 1, shape=2)
        effects = pm.HalfNormal("tau") * pm.Normal("z", shape=2)
        pm.Normal("y", pm.Uniform("m", 0, 1) + mixed + effects, observed=[1.0, 2.0])
        pm.Multinomial("counts", 3, pm.Dirichlet("shares", [1, 1]), observed=[1, 2])
    with fitting():
        return likelihood_of(model, Settings(latent=[])).factors


def swap(**texts):
    with fitting():
        return with_priors(factors(), {name: parse_prior(text) for name, text in texts.items()})


def log_density(priors, name, values):
    own = priors.factors
    points = {n: np.broadcast_to(v, (len(values), *v.shape)) for n, v in own.start.items()}
    with fitting():
        return own.over_draws([own.prior_terms[name]], points | {name: np.array(values)})[0]


def test_the_sweeps_cover_every_name():
    texts = [*CONTINUOUS.split(), *DISCRETE.split(), "Dirichlet"]
    assert sorted(text.partition("(")[0] for text in texts) == DISTRIBUTIONS


@pytest.mark.parametrize("text", CONTINUOUS.split())
def test_every_continuous_prior_on_a_probability_has_an_area_of_one(text):
    priors, middles = swap(p=text), (np.arange(20_000) + 0.5) / 20_000
    assert np.exp(log_density(priors, "p", middles)).mean() == pytest.approx(1, abs=2e-6)
    family = text.partition("(")[0]
    cut = family not in ("Beta", "Kumaraswamy", "LogitNormal")
    assert ("cut to" in priors.texts("p")[0]) == cut
    assert ("renormalised" in priors.texts("p")[0]) == (cut and not facts(family).improper)


@pytest.mark.parametrize("text", DISCRETE.split())
def test_every_discrete_prior_sums_to_one_and_is_cut_only_on_an_index(text):
    priors = swap(k=text, n=text)
    assert np.exp(log_density(priors, "k", np.arange(11))).sum() == pytest.approx(1)
    assert np.exp(log_density(priors, "n", np.arange(300))).sum() == pytest.approx(1)
    assert priors.texts("n") == [text]


def test_a_dirichlet_is_left_whole():
    found = log_density(swap(shares="Dirichlet([2, 3])"), "shares", [[0.3, 0.7]])
    assert found == pytest.approx(stats.beta.logpdf(0.3, 2, 3))


@pytest.mark.parametrize(
    ("text", "at", "expected"),
    [
        ("Normal(0.5, 1)", 0.5, 0.040978),
        ("Normal(-30, 1)", 0.01, stats.truncnorm.logpdf(0.01, 30, 31, -30)),
        ("Normal(0.3, 1e-7)", 0.3, stats.norm.logpdf(0, scale=1e-7)),
        ("Gamma(0.001, 1)", 0.5, stats.gamma.logpdf(0.5, 0.001) - stats.gamma.logcdf(1, 0.001)),
    ],
)
def test_a_cut_prior_is_renormalised_wherever_its_mass_lies(text, at, expected):
    assert log_density(swap(p=text), "p", [at]) == pytest.approx(expected, abs=1e-6)


def test_a_cut_prior_is_drawn_from_with_no_rejection():
    own = swap(p="Normal(-3, 1)", k="Poisson(12)").factors
    with fitting():
        space = UnconstrainedSpace(
            own, {name: own.model.rvs_to_transforms[own.model[name]] for name in own.values}
        )
        draws = list(PriorSampler(space).attempts(own.start, 0, 300))
    assert stats.kstest([d["p"] for d in draws], stats.truncnorm(3, 4, -3).cdf).pvalue > 0.01
    weights = stats.poisson.pmf(np.arange(11), 12)
    mean = weights @ np.arange(11) / weights.sum()
    assert np.mean([d["k"] for d in draws]) == pytest.approx(mean, abs=0.3)


def test_a_prior_is_not_cut_by_the_old_ones_bounds_or_by_its_own_transform():
    priors = swap(m="VonMises(2.5, 2)")
    assert priors.texts("m") == ["VonMises(2.5, 2)"]
    assert log_density(priors, "m", [-3, 3]) == pytest.approx(
        stats.vonmises.logpdf([-3, 3], 2, 2.5)
    )


def test_a_group_sd_keeps_its_sign_in_non_centred_form_too():
    assert log_density(swap(tau="Normal(0, 2)"), "tau", [-1.0, 1.0]) == pytest.approx(
        stats.halfnorm.logpdf([-1, 1], scale=2)
    )


def test_one_element_of_a_mixture_prior_is_replaced():
    priors = swap(**{"mixed[0]": "Normal(0, 1)"})
    found = np.exp(log_density(priors, "mixed[others]", [[0.5]]))
    assert found.item() == pytest.approx(stats.norm.pdf(0.5, [-1, 2]) @ [0.3, 0.7])


def test_a_prior_with_no_mass_in_the_range_is_refused():
    with pytest.raises(mvb.InputError, match="must lie between -11 and 10"):
        swap(k="DiscreteUniform(20, 30)")
