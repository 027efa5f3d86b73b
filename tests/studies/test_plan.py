"""Truths, simulated data and refusals: everything that comes before a fit."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import mle_vs_bayes as mvb
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.pipeline import Pipeline
from mle_vs_bayes.fit.sampling.draws import Draws
from mle_vs_bayes.fit.sampling.sampler import Sampler
from mle_vs_bayes.results.comparison import SamplerReport
from mle_vs_bayes.results.settings import Settings
from mle_vs_bayes.studies.options import Options
from mle_vs_bayes.studies.plan import make_plan

Y = np.array([1.0, 3.0, 5.0, 7.0, 9.0, 11.0])
GROUP = np.array([0, 0, 1, 1, 2, 2])


def model_with(observe, mu=lambda: pm.Normal("mu", 0, 10)):
    with pm.Model() as model:
        observe(mu(), pm.HalfNormal("sigma", 5))
    return model


def normal(y=Y, **options):
    return model_with(lambda mu, sigma: pm.Normal("y", mu, sigma, observed=y), **options)


def grouped():
    return model_with(
        lambda mu, sigma: pm.Normal("y", pm.Normal("a", mu, sigma, shape=3)[GROUP], 1, observed=Y)
    )


def with_potential(role):
    def observe(mu, sigma):
        pm.Normal("y", mu, sigma, observed=Y)
        pm.Potential("extra", -(mu**2))

    return mvb.annotate(model_with(observe), potentials={"extra": role})


def density_only():
    def logp(value, mu, sigma):
        return pm.logp(pm.Normal.dist(mu, sigma), value)

    return model_with(lambda mu, sigma: pm.CustomDist("y", mu, sigma, logp=logp, observed=Y))


def shares():
    with pm.Model() as model:
        pm.Categorical("y", pm.Dirichlet("w", np.ones(3)), observed=GROUP)
    return model


def coin(heads=6):
    return mvb.build("coin", heads=heads, flips=10)


def simulated(model, count, priors=None, **options):
    (experiment,) = make_plan(model, Settings(priors=priors or {}), Options(**options)).experiments
    with fitting():
        return [experiment.simulate(i, experiment.job.truths[0]) for i in range(count)]


def test_a_truth_left_out_is_the_mle():
    design = make_plan(normal(), Settings(), Options(truth={"mu": -2})).design
    assert design.fixed == pytest.approx({"mu": -2, "sigma": Y.std()})
    assert design.from_mle == ("sigma",)


def test_a_regression_is_simulated_at_its_own_predictors():
    x = np.arange(6.0)
    model = mvb.build("linear", {"x": x, "y": Y + x % 2}, formula="y ~ x")
    sets = simulated(model, 200, truth={"Intercept": 1, "x": -3, "sigma": 0.5})
    noise = np.array([one.data["y"] for one in sets]) - (1 - 3 * x)
    assert stats.kstest(noise.ravel(), stats.norm(0, 0.5).cdf).pvalue > 0.001
    assert list(sets[0].quantities) == [1, -3, 0.5]


def test_truths_from_a_swapped_prior_calibrate_its_exact_posterior():
    sets = simulated(coin(), 1000, {"p": "Beta(2, 8)"}, truth="prior")
    p, k = np.array([(one.quantities[0], one.data["heads"]) for one in sets]).T
    assert stats.kstest(p, stats.beta(2, 8).cdf).pvalue > 0.001
    assert stats.kstest(stats.beta.cdf(p, 2 + k, 18 - k), "uniform").pvalue > 0.001


def test_a_prior_cut_to_the_range_is_drawn_from_as_cut():
    sets = simulated(normal(), 300, {"sigma": "Normal(1, 2)"}, truth={"mu": 4, "sigma": "prior"})
    mu, sigma = np.array([one.quantities for one in sets]).T
    assert set(mu) == {4}
    assert stats.kstest(sigma, stats.truncnorm(-0.5, np.inf, 1, 2).cdf).pvalue > 0.001


def test_a_fixed_truth_may_lie_outside_a_swapped_prior():
    (one,) = simulated(coin(), 1, {"p": "Uniform(0.4, 0.6)"}, truth={"p": 1})
    assert one.data["heads"] == 10


def test_group_effects_are_drawn_anew_around_their_fixed_parents():
    effects = np.array(
        [s.quantities[2:] for s in simulated(grouped(), 200, truth={"mu": 5, "sigma": 2})]
    )
    assert stats.kstest(effects.ravel(), stats.norm(5, 2).cdf).pvalue > 0.001


def test_censored_data_are_simulated_censored():
    model = model_with(
        lambda mu, sigma: pm.Censored(
            "y", pm.Normal.dist(mu, sigma), upper=7, observed=np.minimum(Y, 7)
        )
    )
    y = np.array([one.data["y"] for one in simulated(model, 100, truth={"mu": 6, "sigma": 1})])
    assert y.max() == 7
    assert stats.binomtest((y == 7).sum(), y.size, stats.norm.sf(1)).pvalue > 0.001


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (coin, {"truth": {"p": 1.5}}, "outside its range: it must be a number from 0 to 1"),
        (coin, {"sweep": {"p": [0.5, -0.1]}}, "The true p, -0.1, is outside"),
        (coin, {"truth": {"P": 0.5}}, "Did you mean 'p'"),
        (coin, {"truth": {"p": np.nan}}, "finite number"),
        (coin, {"truth": {"p": [0.1, 0.2]}}, "does not fit"),
        (coin, {"truth": "mle"}, "truth is 'prior' or values by name"),
        (coin, {"replicates": 0}, "replicates must be"),
        (coin, {"sizes": [10, 2.5]}, "whole number"),
        (coin, {"sizes": []}, "takes a list"),
        (coin, {"sizes": [5], "sweep": {"p": [0.1]}}, "not both"),
        (coin, {"truth": {"p": 0.1}, "sweep": {"p": [0.1]}}, "is swept"),
        (coin, {"truth": {"p": 0.1}, "workers": 0}, "workers must be"),
        (coin, {"truth": {"p": 0.1}, "client": 3}, "client is a Dask Client"),
        (lambda: coin(10), {}, r"no ordinary MLE \(boundary\)"),
        (lambda: mvb.build("urn"), {"truth": {"share": 0.6}}, "one of: 0.5, 0.75"),
        (lambda: mvb.build("urn"), {"truth": {"urn": 0.5}}, "whole number from 0 to 1"),
        (normal, {"truth": {"mu": 0, "sigma": 0}}, "range in which 'y' has a density"),
        (shares, {"truth": {"w": [0.5, 0.4, 0.4]}}, "sum to 1"),
        (lambda: normal(np.ones(6)), {}, "sigma has no ordinary MLE"),
        (lambda: normal(mu=lambda: pm.Flat("mu")), {"truth": "prior"}, "improper prior Flat"),
        (lambda: with_potential("prior"), {"truth": "prior"}, "Potential 'extra' is part of it"),
        (lambda: with_potential("likelihood"), {}, "no way to draw them"),
        (density_only, {"truth": {"mu": 0, "sigma": 1}}, "cannot be simulated"),
        (lambda: lambda n: normal(np.zeros(n)), {"sizes": [4]}, "no data to estimate mu"),
        (lambda: lambda n: normal(np.zeros(n)), {}, "goes with sizes"),
    ],
)
def test_bad_input_is_refused_before_any_work(model, options, message, tmp_path):
    with pytest.raises(mvb.InputError, match=message):
        mvb.study(model(), checkpoint=tmp_path / "saved", **options)
    assert not (tmp_path / "saved").exists()


def test_the_fingerprint_follows_all_that_decides_a_replicate():
    def mark(model, truth=None, replicates=5, **settings):
        truth = truth or {"mu": 1, "sigma": 2}
        return make_plan(
            model, Settings(**settings), Options(truth=truth, replicates=replicates)
        ).fingerprint

    def with_predictor(x):
        return model_with(lambda mu, sigma: pm.Normal("y", mu * pm.Data("x", x), sigma, observed=Y))

    assert mark(normal()) == mark(normal(), replicates=50)
    marks = [
        mark(normal()),
        mark(normal(Y + 1e-9)),
        mark(normal(mu=lambda: pm.Normal("mu", 0, 11))),
        mark(normal(mu=lambda: pm.Laplace("mu", 0, 10))),
        mark(with_predictor(Y)),
        mark(with_predictor(Y[::-1])),
        mark(normal(), truth={"mu": 1, "sigma": 2.5}),
        mark(normal(), truth="prior"),
        mark(normal(), priors={"mu": "Normal(0, 1)"}),
        mark(normal(), var_names=["mu"]),
        mark(normal(), seed=2),
        mark(normal(), draws=600),
        mark(normal(), chains=4),
        mark(normal(), ci_prob=0.9),
    ]
    assert len(set(marks)) == len(marks)


def test_a_sampler_that_fails_or_raises_costs_one_interval_and_is_counted(monkeypatch):
    troubles = iter(
        [mvb.InputError("No start was found."), SamplerReport("failed", problem="Diverged.")]
    )

    def sample(*_, **__):
        if isinstance(trouble := next(troubles), Exception):
            raise trouble
        return Draws(trouble)

    monkeypatch.setattr(Sampler, "sample", sample)
    study = mvb.study(mvb.build("urn"), truth={"share": 0.5}, replicates=2, workers=1)
    credible = study.replicates.query("method == 'credible'")
    assert list(credible["problem"]) == ["No start was found.", "Diverged."]
    assert list(credible["status"]) == ["failed", "failed"]
    assert list(study.summary().loc["share", "no_interval"]) == [2, 0, 2]
    assert study.verdict()[0].startswith("Too many fits failed")
    assert "the sampler failed its checks in 2" in study.verdict()[-1]


def test_a_failed_search_is_not_blamed_on_the_sampler(monkeypatch):
    def maximise(*_, **__):
        raise np.linalg.LinAlgError("Singular.")

    monkeypatch.setattr(Pipeline, "maximise", maximise)
    study = mvb.study(mvb.build("urn"), truth={"share": 0.5}, replicates=2, workers=1)
    assert list(study.replicates["status"][:3]) == ["failed", "failed", "unsampled"]
    assert "the search of the likelihood failed in 2" in study.verdict()[-1]
    assert "sampler" not in study.verdict()[-1]
