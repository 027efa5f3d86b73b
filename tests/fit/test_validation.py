"""Models that are not what they seem are repaired, or refused with their cause."""

import numpy as np
import pymc as pm
import pytensor
import pytest

import mle_vs_bayes as mvb
from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.model.description import describe_model
from mle_vs_bayes.fit.model.surgery import private_copy
from mle_vs_bayes.fit.pipeline import prepare
from mle_vs_bayes.results.settings import Settings

X = np.arange(1.0, 7)
Y = np.array([2.25, 3.75, 4.25, 5.75, 6.0, 5.5])
SHAPES = r"shape \(6, 1\), but its parameters have the shape \(6,\)"


def squares(value, mean):
    return -((value - mean) ** 2) / 2


def minibatch(b):
    x, y = pm.Minibatch(X, Y, batch_size=3)
    pm.Normal("y", b * x, observed=y, total_size=6)


def built(write):
    with pm.Model() as model:
        write(pm.Gamma("b", 2, 2))
    return model


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (minibatch, "Minibatch"),
        (lambda b: pm.Normal("y", b, observed=Y, total_size=60), "total_size"),
        (lambda b: pm.Normal("y", b * pm.Minibatch(X, batch_size=6), observed=Y), "random draw"),
        (lambda b: pm.Weibull("y", b, pm.HalfNormal.dist(), observed=Y), "random draw"),
        (lambda b: pm.Normal("y", pm.Normal("m", b + pm.Normal.dist()), observed=Y), "'m' depends"),
        (lambda b: pm.Potential("y", b * pm.Normal.dist()), "random draw"),
        (lambda b: pm.Normal("y", b * X, observed=Y[:, None]), SHAPES),
        (lambda b: pm.Normal("y", b * pm.Data("x", X), observed=pm.Data("d", Y[:, None])), SHAPES),
        (lambda b: pm.CustomDist("y", b * X, logp=squares, observed=Y[:, None]), SHAPES),
        (lambda b: pm.Weibull("y", 1, b * pm.Data("x", X), observed=Y[:, None]), SHAPES),
        (lambda b: pm.Normal("y", b * pm.Data("x", X), observed=Y[:4]), r"\(4,\).*\(6,\)"),
        (lambda b: pm.Normal("y", (b * X)[pm.Data("i", [0, 9])], observed=[1, 2]), "index 9"),
        (lambda b: pm.Poisson("y", b, observed=pm.Data("d", [1, 1.8])), "whole numbers.*1.8"),
        (lambda b: pm.Binomial("y", pm.Data("n", 3.5), b / 9, observed=2), "trials.*3.5"),
        (lambda b: pm.Beta("y", b, b, observed=[0.2, 0, 0.7]), r"observation y\[1\] is 0"),
        (lambda b: pm.Beta("y", b, b, observed=[0.2, 1]), r"observation y\[1\] is 1"),
        (lambda b: pm.LogNormal("y", b, observed=[-2, 1]), r"y\[0\] is -2.*above 0"),
        (lambda b: pm.Dirichlet("y", b * X[:2], observed=[[0, 1.0]]), r"y\[0, 0\] is 0"),
    ],
)
def test_a_model_is_refused_with_its_cause(write, message):
    with pytest.raises(mvb.InputError, match=message):
        mvb.fit_mle(built(write))


@pytest.mark.parametrize(
    "write",
    [
        lambda b: pm.Exponential("y", b, observed=[0, 1.0]),
        lambda b: pm.HurdleGamma("y", 0.5, b, 1, observed=[0, 1.0]),
        lambda b: pm.Poisson("y", b, observed=pm.Data("d", [1.0, 2.0])),
        lambda b: pm.Categorical("y", logit_p=b * X, observed=[[0], [3]]),
        lambda b: pm.NormalMixture("y", [0.5, 0.5], b * X[:2], 1, observed=Y),
        lambda b: pm.Censored("y", pm.Normal.dist(b), None, 6, observed=Y),
        lambda b: pm.GaussianRandomWalk("y", b, init_dist=pm.Normal.dist(), observed=Y),
        lambda b: pm.CustomDist("y", b * X[:2], logp=lambda v, c: squares(v, c.sum()), observed=Y),
        lambda b: pm.Potential("y", pm.logp(pm.StudentT.dist(3, mu=b, shape=6), Y)),
    ],
)
def test_a_model_that_only_looks_odd_is_let_in(write):
    with fitting():
        assert "y" in private_copy(built(write)).named_vars


def test_single_precision_gives_the_double_precision_answer():
    def line():
        with pm.Model(coords={"term": ["a", "b"]}) as model:
            beta, sd = pm.Normal("beta", dims="term"), pm.HalfStudentT("sd", 3, initval=2)
            mean = pm.Deterministic("mean", (pm.Data("X", np.c_[X**0, X]) * beta).sum(axis=1))
            pm.Normal("y", mean, sd, observed=pm.Data("response", Y))
        return mvb.fit_mle(model).summary().drop(columns="mle_status").to_numpy()

    with pytensor.config.change_flags(floatX="float32"):
        single = line()
    assert single == pytest.approx(line(), rel=1e-12)


def test_any_name_that_pymc_accepts_will_do():
    with pm.Model() as model:
        mean = pm.Normal("1_a") + pm.Normal("1|g") * X
        pm.Normal("2 y", mean, pm.HalfNormal("float"), observed=Y)
    found = mvb.fit_mle(model, intervals=False).summary()["mle"]
    assert found[["1|g", "1_a"]].tolist() == pytest.approx(np.polyfit(X, Y, 1))


def test_data_that_are_set_after_building_are_the_data_described():
    model = mvb.build("normal")
    assert annotation_of(model).recipe
    pm.set_data({"response": Y}, model=model)
    with fitting():
        pipeline = prepare(model, Settings())
        assert pipeline.maximise(intervals=False).result.estimates[0].value == pytest.approx(
            Y.mean()
        )
    description = describe_model(pipeline.priors, command="", seed=0)
    assert (description.rows_used, description.source, annotation_of(model).recipe) == (6, "", ())
    assert "replaced" in description.notes[0]
