"""With a unit, a larger sample has more groups, each like a fitted one and with its own effects."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import mle_vs_bayes as mvb
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.results.settings import Settings
from mle_vs_bayes.studies.options import Options
from mle_vs_bayes.studies.plan import make_plan


def table(subjects=6, seed=0):
    rng, subject = np.random.default_rng(seed), np.arange(4 * subjects) // 4
    columns = {"subject": subject, "arm": subject % 2, "t": np.arange(subject.size) % 4}
    frame = pd.DataFrame(columns).assign(item=lambda f: f.t, half=lambda f: f.t // 2)
    return frame.assign(y=rng.normal(size=subjects)[subject] + rng.normal(size=subject.size))


def grown(model, size, unit="subject", **options):
    plan = make_plan(model, Settings(), Options(truth="prior", sizes=[size], unit=unit, **options))
    return plan.experiments[0]


def fitted(experiment, y):
    with fitting():
        (name,) = experiment.likelihood.factors.observed
        estimates = experiment.pipeline.with_data({name: y}).maximise(curves=False).result.estimates
    return {e.name: [e.value, e.lower, e.upper] for e in estimates}


@pytest.mark.parametrize(
    "groups",
    [
        "(1 | subject)",
        "(1 + t | subject)",
        "(1 | subject) + (1 | item)",
        "(1 | subject/half)",
    ],
)
def test_twice_the_subjects_fit_as_a_table_of_twice_the_subjects_does(groups):
    formula, large = f"y ~ arm + t + {groups}", table(12, seed=3)
    found = fitted(grown(mvb.build("linear", table(), formula=formula), 12), large["y"].to_numpy())
    expected = mvb.fit_mle(mvb.build("linear", large, formula=formula)).summary()
    for row in ("arm", "t", "sigma"):
        assert found[row] == pytest.approx(list(expected.loc[row, ["mle", "ci_lb", "ci_ub"]]), 1e-4)


def centred(f):
    tau, arms = pm.HalfNormal("tau"), f.groupby("subject")["arm"].first().to_numpy()
    mean = pm.Normal("a") + pm.Normal("b") * arms
    return pm.Normal("u", mean, tau, dims="subject")[f["subject"].to_numpy()]


def non_centred(f):
    u = pm.Deterministic("u", pm.HalfNormal("tau") * pm.Normal("z", shape=f["subject"].nunique()))
    return u[pm.Data("who", f["subject"])] + pm.Normal("a") + pm.Normal("b") * f["arm"].values


def transposed(f):
    z = pm.Normal("z", dims=("term", "subject"))
    u = pm.math.dot(pm.HalfNormal("tau", shape=2) * np.eye(2), z).T
    index, fixed = f["subject"].to_numpy(), pm.Normal("a") + pm.Normal("b") * f["arm"].values
    return fixed + u[index, 0] + u[index, 1] * f["t"].to_numpy()


def summed(f):
    u = pm.Normal("u", 0, pm.HalfNormal("tau", shape=2), dims=("subject", "term"))
    Z = np.column_stack([np.ones(len(f)), f["t"]])
    fixed = pm.Normal("a") + pm.Normal("b") * f["arm"].values
    return fixed + (u[f["subject"].to_numpy()] * Z).sum(axis=-1)


def by_hand(mean, frame):
    with pm.Model(coords={"subject": frame["subject"].unique(), "term": ["1", "t"]}) as model:
        pm.Normal("y", mean(frame), pm.HalfNormal("sigma"), observed=frame["y"].to_numpy())
    return model


@pytest.mark.parametrize(
    ("mean", "unit"), [(centred, "subject"), (non_centred, "who"), (transposed, "z"), (summed, "u")]
)
def test_hand_written_effects_grow_in_any_layout(mean, unit):
    large, small = table(12, seed=3), by_hand(mean, table())
    expected = mvb.fit_mle(by_hand(mean, large)).summary().loc["b", ["mle", "ci_lb", "ci_ub"]]
    found = fitted(grown(small, 12, unit), large["y"].to_numpy())
    assert found["b"] == pytest.approx(list(expected), 1e-4)
    assert not any(name.startswith(("u", "z")) for name in found)


def test_a_bambi_model_grows():
    formula, large = "y ~ arm + t + (1 + t | subject)", table(12, seed=3)
    expected = mvb.fit_mle(bmb.Model(formula, large)).summary().loc["arm"]
    found = fitted(grown(bmb.Model(formula, table()), 12), large["y"].to_numpy())
    assert found["arm"] == pytest.approx(list(expected[["mle", "ci_lb", "ci_ub"]]), 1e-4)


def test_a_meta_analysis_gets_more_studies():
    experiment = grown(mvb.build("meta-analysis"), 20, unit="study")
    with fitting():
        assert len(set(experiment.simulate(0, {}).point["z"])) == 20


@pytest.mark.parametrize("size", [4, 10])
def test_arms_known_only_by_group_stay_equal_and_each_look_has_whole_new_subjects(size):
    truth = {"a": 0, "b": 100, "tau": 1, "sigma": 1e-6}
    frame = table().assign(arm=lambda f: f["subject"] // 3)
    options = {"truth": truth, "unit": "subject", "null": {"b": 0}, "looks": 2}
    (experiment,) = make_plan(
        by_hand(centred, frame), Settings(), Options(sizes=[2 * size], **options)
    ).experiments
    with fitting():
        data = experiment.simulate(0, experiment.job.truths[0]).data
    for look, seen in enumerate(experiment.seen(data, 0), start=1):
        levels, rows = np.unique(seen["y"].round(4), return_counts=True)
        assert (len(levels), np.sum(levels > 50), set(rows)) == (look * size, look * size / 2, {4})


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ arm + (1 | subject)", {"power": 0.8}, "Give --unit subject .* or --unit rows"),
        ("y ~ arm + (1 | subject)", {"looks": 2, "unit": "t"}, "no group effects for 't'"),
        ("y ~ arm", {"power": 0.8, "unit": "subject"}, r"add a term such as \(1 \| subject\)"),
        ("y ~ arm + (1 | subject)", {"looks": 4, "unit": "subject"}, "too little to fit"),
    ],
)
def test_what_a_size_counts_is_never_guessed(formula, options, message):
    with pytest.raises(mvb.InputError, match=message):
        mvb.study(mvb.build("linear", table(), formula=formula), null={"arm": 0}, **options)
