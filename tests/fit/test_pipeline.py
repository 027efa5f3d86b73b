import gc
import logging
import pickle
import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats
from threadpoolctl import threadpool_info

import mle_vs_bayes as mvb
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.model.unconstrained import NO_STATE
from mle_vs_bayes.fit.pipeline import prepare
from mle_vs_bayes.fit.sampling.sampler import Sampler
from mle_vs_bayes.results.settings import Settings
from mle_vs_bayes.studies.execution.pickling import PickledJob, run_batch
from mle_vs_bayes.studies.options import Options
from mle_vs_bayes.studies.plan import make_plan


def data(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=12)
    return {"x": x, "w": rng.uniform(1, 2, 12), "y": rng.poisson(np.exp(1 + x / 2)).astype(float)}


def regression(kind, x, w, y):
    with pm.Model(model=None) as model:
        x, w = pm.Data("x", x), pm.Data("w", w)
        a, b = pm.Normal("a", 0, 3), pm.Normal("b", 0, 3)
        pm.Deterministic("first", a + b * x[0])
        mean = a + b * x if kind == "line" else pm.math.exp(a + b * x)
        if kind == "counts":
            pm.Poisson("y", mean * w, observed=y)
        else:
            pm.Normal("y", mean, pm.HalfNormal("sigma", 3) * w, observed=y)
    return model


@pytest.mark.parametrize("kind", ["line", "curve", "counts"])
def test_new_data_give_the_fit_of_a_new_model_and_leave_the_old_one_alone(kind):
    def numbers(pipeline):
        fit = pipeline.maximise(curves=False).result
        return [fit.log_likelihood, *fit.summary().iloc[:, :4].to_numpy().ravel()]

    settings = Settings(var_names=["b", "first"])
    with fitting():
        first = prepare(regression(kind, **data(0)), settings)
        logp, x = first.likelihood.logp(NO_STATE), np.full(first.likelihood.space.size, 0.3)
        before, height = numbers(first), logp.value(x)
        for names in (["y"], ["x"], ["w", "y"]):
            changes = {name: data(1)[name] for name in names}
            fresh = prepare(regression(kind, **data(0) | changes), settings)
            changed = first.with_data(changes)
            assert numbers(changed) == pytest.approx(numbers(fresh), rel=1e-5)
            heights = [p.density.sum_over_states().value(x) for p in (changed, fresh)]
            assert heights[0] == pytest.approx(heights[1])
        assert logp.value(x) == height
        assert numbers(first) == pytest.approx(before, rel=1e-9)


def test_a_bug_in_a_replicate_is_raised_and_not_counted_as_a_miss(monkeypatch):
    monkeypatch.setattr(Sampler, "sample", lambda *_, **__: int("not a number"))
    with pytest.raises(ValueError, match="not a number"):
        mvb.study(mvb.build("urn"), truth={"share": 0.5}, replicates=2, workers=1)


def test_global_settings_are_left_as_they_were_found():
    def state():
        threads = [pool["num_threads"] for pool in threadpool_info()]
        level = logging.getLogger("pytensor").level
        return gc.get_threshold(), threads, np.geterr(), list(warnings.filters), level

    plan = make_plan(mvb.build("urn"), Settings(), Options(truth={"share": 0.5}))
    before = state()
    run_batch(PickledJob.of(plan.experiments[0].job), [(0, 0)])
    mvb.fit_mle(mvb.build("coin"))
    assert state() == before


def test_a_pickled_comparison_is_whole_and_still_predicts():
    result, rows = mvb.compare(mvb.build("linear")), pd.DataFrame({"speed": [10, 21]})
    expected = result.predict(rows)
    again = pickle.loads(pickle.dumps(result))
    pd.testing.assert_frame_equal(again.summary(), result.summary())
    pd.testing.assert_frame_equal(again.predict(rows), expected)
    assert again.idata.equals(result.idata)


def test_long_tails_are_drawn_in_and_keep_their_mass():
    y = np.random.default_rng(0).normal(size=(4, 20))
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu", shape=20), pm.HalfFlat("sd", shape=20), observed=y)
    with fitting():
        pipeline = prepare(model, Settings())
        draws = pipeline.sample(pipeline.maximise(intervals=False))
    assert (draws.sampling.status, draws.sampling.attempts) == ("ok", 2)
    mu, sd = draws.parameters["mu"], draws.parameters["sd"]
    # Under flat priors the sum of squares over the variance is chi-square, with n - 2 degrees.
    squares = 4 * y.var(axis=0)
    for shares in (
        stats.chi2.cdf(squares / sd**2, 2),
        stats.t.cdf(mu, 2, y.mean(0), (squares / 8) ** 0.5),
    ):
        assert [np.mean(shares < 0.025), np.mean(shares > 0.975)] == pytest.approx(
            [0.025] * 2, abs=0.004
        )
    exact = stats.norm.logpdf(y[:, None], mu, sd).sum(axis=(0, 2)) + np.log(sd).sum(axis=1)
    assert draws.logp == pytest.approx(exact)


def test_separation_under_cauchy_priors_is_sampled_to_its_far_tail():
    x = np.arange(12) - 5.5
    with pm.Model() as model:
        eta = pm.Cauchy("a", 0, 10) + pm.Cauchy("b", 0, 2.5) * x
        pm.Bernoulli("y", logit_p=eta, observed=x > 0)
    with fitting():
        pipeline = prepare(model, Settings())
        draws = pipeline.sample(pipeline.maximise(intervals=False))
    assert draws.sampling.status == "ok"
    # Equal steps in each prior's own quantiles carry equal prior mass.
    grid = stats.cauchy.ppf(np.arange(0.5, 1500) / 1500)
    a, b = 10 * grid[:, None], 2.5 * grid
    mass = np.exp(sum(special.log_expit(np.sign(at) * (a + b * at)) for at in x)).sum(axis=0)
    ends = np.quantile(draws.parameters["b"], [0.025, 0.5, 0.975])
    below = np.interp(ends, b, (np.cumsum(mass) - mass / 2) / mass.sum())
    assert below == pytest.approx([0.025, 0.5, 0.975], abs=0.02)
