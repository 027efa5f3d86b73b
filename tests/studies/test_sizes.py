"""A model at another sample size has the likelihood that it would have if built at that size."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mle_vs_bayes as mvb
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.pipeline import likelihood_of
from mle_vs_bayes.inputs.model_files.catalogue import built_in_names, find_model
from mle_vs_bayes.results.settings import Settings
from mle_vs_bayes.studies.enrolment import Enrolment
from mle_vs_bayes.studies.options import Options
from mle_vs_bayes.studies.plan import make_plan

X = np.array([-1.0, 0.5, 2.0, 3.0])


@settings(derandomize=True, database=None, deadline=None)
@given(st.integers(1, 200), st.integers(1, 1000))
def test_rows_are_used_as_evenly_as_they_can_be(available, size):
    x = np.random.default_rng(available).normal(size=(available, 1))
    enrolment = Enrolment.of(x, np.arange(available))
    rows, turns = enrolment.sample(size)
    assert np.array_equal(np.sort(turns), np.arange(size))
    assert np.ptp(np.bincount(rows, minlength=available)) <= 1
    assert np.array_equal(enrolment.sample(size // 2 + 1)[0], rows[turns <= size // 2])


@settings(derandomize=True, database=None, deadline=None)
@given(st.integers(2, 5), st.integers(3, 40), st.integers(1, 300), st.integers(0, 2))
def test_equal_arms_stay_equal_however_the_file_is_sorted(arms, each, size, layout):
    rng = np.random.default_rng(size)
    arm = np.arange(arms * each) % arms
    arm = [arm, np.sort(arm), rng.permutation(arm)][layout]
    columns = np.column_stack([rng.normal(size=arm.size), np.eye(arms)[arm, 1:]])
    enrolment = Enrolment.of(columns, np.arange(arm.size))
    assert enrolment.block == arms
    assert np.ptp(np.bincount(arm[enrolment.sample(size)[0]], minlength=arms)) <= 1


@settings(derandomize=True, database=None, deadline=None)
@given(st.integers(1, 99), st.integers(20, 100))
def test_a_smaller_sample_keeps_a_factors_shares_and_a_numbers_spread(treated, size):
    rng = np.random.default_rng(treated)
    columns = np.column_stack([rng.permutation(100) < treated, rng.permutation(100)])
    sample = columns[Enrolment.of(columns, np.arange(100)).sample(size)[0]]
    assert abs(sample[:, 0].sum() - size * treated / 100) <= 1
    # A random sample of 20 would be off by 6 and 3, typically.
    assert abs(sample[:, 1].mean() - 49.5) < 5
    assert abs(sample[:, 1].std() - 28.9) < 4


@pytest.mark.parametrize("seed", range(5))
def test_half_of_the_rows_have_about_half_of_the_information(seed):
    X = np.random.default_rng(seed).gamma(4, size=(40, 2)) @ [[1, 1], [0, 1]]
    rows = Enrolment.of(X, np.arange(40)).sample(20)[0]
    half, whole = (np.diag(np.linalg.inv(np.cov(x.T, ddof=0))) ** 0.5 for x in (X[rows], X))
    assert half == pytest.approx(whole, rel=0.15)


def at_size(model, size, truth="prior"):
    (experiment,) = make_plan(model, Settings(), Options(truth=truth, sizes=[size])).experiments
    return experiment


def log_density(likelihood, data, point, terms="likelihood_terms"):
    factors = likelihood.factors.with_data(data)
    return sum(v.sum() for v in factors.evaluate(list(getattr(factors, terms).values()), point))


# A larger sample has more rows but no more groups, and in a meta-analysis each row is a group.
@pytest.mark.parametrize("name", sorted(set(built_in_names()) - {"coin", "urn", "meta-analysis"}))
def test_a_built_in_at_twice_the_size_is_the_model_of_its_table_twice(name):
    file = find_model(name)
    table = pd.read_csv(file.example)
    model = mvb.build(name)
    experiment = at_size(model, 2 * len(table))
    doubled = mvb.build(name, pd.concat([table, table], ignore_index=True), **file.example_options)
    with fitting():
        one = experiment.simulate(0, {})
        resized, rebuilt = experiment.likelihood, likelihood_of(doubled, Settings())
        original = likelihood_of(model, Settings())
        assert log_density(resized, one.data, one.point) == pytest.approx(
            log_density(rebuilt, one.data, one.point)
        )
        assert log_density(resized, {}, one.point, "prior_terms") == pytest.approx(
            log_density(original, {}, one.point, "prior_terms")
        )
        assert (resized.concave, resized.reduced) == (rebuilt.concave, rebuilt.reduced)
    assert [row.name for row in resized.quantities] == [row.name for row in rebuilt.quantities]


@pytest.mark.parametrize(("name", "truth"), [("coin", {"p": 0.75}), ("urn", {"share": 0.75})])
def test_a_single_count_gets_more_trials(name, truth):
    experiment = at_size(mvb.build(name), 1_000_000, truth)
    with fitting():
        (count,) = experiment.simulate(0, experiment.job.truths[0]).data.values()
    assert abs(count - 750_000) < 4 * np.sqrt(1e6 * 0.75 * 0.25)


def hand_written(observe):
    with pm.Model() as model:
        observe(pm.Normal("slope", 0, 5))
    return model


def test_a_censored_regression_keeps_each_rows_predictor_and_limit():
    limits = np.array([9.0, 0.0, 9.0, 1.0])
    model = hand_written(
        lambda slope: pm.Censored(
            "y", pm.Normal.dist(slope * X, 1e-6), upper=limits, observed=np.zeros(4)
        )
    )
    experiment = at_size(model, 8, {"slope": 2})
    with fitting():
        y = experiment.simulate(0, experiment.job.truths[0]).data["y"]
    np.testing.assert_allclose(y, [-2, 0, 4, 1] * 2, atol=1e-4)


@pytest.mark.parametrize(
    "observe",
    [
        lambda slope: pm.MvNormal("y", slope * X, np.eye(4) + 0.5, observed=X),
        lambda slope: pm.Normal("y", slope * pt.cumsum(pm.Normal("x", observed=X)), observed=X),
    ],
)
def test_rows_that_depend_on_each_other_are_refused(observe):
    with pytest.raises(mvb.InputError, match="pass a function that builds the model"):
        at_size(hand_written(observe), 8)


def test_a_function_builds_the_model_for_each_size():
    def model_of_size(n):
        return hand_written(
            lambda slope: pm.MvNormal("y", slope * np.arange(n), np.eye(n), observed=np.zeros(n))
        )

    plan = make_plan(model_of_size, Settings(), Options(truth={"slope": 1}, sizes=[7, 3]))
    assert plan.design.points == (3, 7)
    assert [e.likelihood.factors.observations for e in plan.experiments] == [3, 7]
