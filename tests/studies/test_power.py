"""Power, sizes and looks against closed forms, and what the report says of them."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import mle_vs_bayes as mvb
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.render.study.power import repeated_significance
from mle_vs_bayes.results.settings import Settings
from mle_vs_bayes.results.study import Counted, Outcome
from mle_vs_bayes.studies.experiment import Experiment
from mle_vs_bayes.studies.options import Options
from mle_vs_bayes.studies.plan import make_plan

from . import cases

ARMS = pd.DataFrame({"arm": [0, 1] * 10, "y": np.random.default_rng(0).normal(size=20)})
NULL = {"arm": 0}
# Armitage, McPherson and Rowe (1969), for 2 to 5 looks at 5%.
REPEATED = {2: 0.083, 3: 0.107, 4: 0.126, 5: 0.142}


def truth(effect):
    return {"Intercept": 0, "arm": effect, "sigma": 1}


@pytest.fixture(scope="module")
def model():
    return mvb.build("linear", ARMS, formula="y ~ arm")


def t_test_power(n, effect):
    t, shift = stats.t.ppf(0.975, n - 2), effect * np.sqrt(n) / 2
    return stats.nct.sf(t, n - 2, shift) + stats.nct.sf(t, n - 2, -shift)


def seen(experiment, replicate):
    data = experiment.simulate(replicate, experiment.job.truths[0]).data
    return [next(iter(look.values())) for look in experiment.seen(data, replicate)]


def test_each_method_stops_at_its_first_significant_t_test(model, tmp_path):
    options = {"truth": truth(0.6), "null": NULL, "sizes": [60], "looks": 3}
    study = mvb.study(model, replicates=30, workers=1, **options)
    (experiment,) = make_plan(model, Settings(), Options(**options)).experiments
    with fitting():
        looks = [seen(experiment, replicate) for replicate in range(30)]
    p = np.array([[stats.ttest_ind(y[1::2], y[::2]).pvalue for y in one] for one in looks])
    stops = np.where((p < 0.05).any(axis=1), (p < 0.05).argmax(axis=1), 2)
    estimates = [
        np.diff(one[k].reshape(-1, 2).mean(axis=0))[0] for one, k in zip(looks, stops, strict=True)
    ]
    rows = study.replicates.query("method == 'profile'").set_index("parameter")
    assert set(stops) == {0, 1, 2}
    for row in ("arm", "sigma"):
        assert list(rows.loc[row, "n_used"]) == list(20 * (stops + 1))
    assert list(rows.loc["arm", "estimate"]) == pytest.approx(estimates)
    cell = study.summary().loc["arm", "profile", 60]
    expected = (p < 0.05).any(axis=1).mean(), 20 * (stops.mean() + 1), np.mean(estimates) - 0.6
    assert (cell["power"], cell["mean_n"], cell["bias"]) == pytest.approx(expected)
    said = " ".join(study.verdict())
    assert f"power from {(p[:, -1] < 0.05).mean():.1%}, with one look at the end" in said
    assert "from 5% to about 10.7%" in said
    study.save(tmp_path)
    assert "Stopped by then" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(("looks", "rate"), REPEATED.items())
def test_looks_at_a_true_null_reject_as_published(looks, rate):
    assert repeated_significance(looks, 0.95) == pytest.approx(rate, abs=6e-4)
    coin, count = mvb.build("coin", heads=0, flips=6000), 4000
    plan = make_plan(coin, Settings(), Options(truth={"p": 0.5}, null={"p": 0.5}, looks=looks))
    with fitting():
        heads = np.array([seen(plan.experiments[0], replicate) for replicate in range(count)])
    flips = 6000 * np.arange(1, looks + 1) / looks
    rejected = (abs(heads - flips / 2) > 1.96 * np.sqrt(flips) / 2).any(axis=1)
    assert rejected.mean() == pytest.approx(rate, abs=3 * np.sqrt(rate * (1 - rate) / count))


def test_a_search_finds_the_noncentral_ts_size_and_carries_on(model, tmp_path, monkeypatch):
    options = {"truth": truth(1), "null": NULL, "power": 0.8, "replicates": 240, "workers": 1}
    study = mvb.study(model, checkpoint=tmp_path, **options)
    exact = next(n for n in range(4, 99, 2) if t_test_power(n, 1) >= 0.8)
    needed = study.sizes_needed().loc["arm", "profile"]
    assert needed["n_lb"] <= exact <= needed["n_ub"] < np.inf
    for n, cell in study.summary().loc["arm", "profile"].iterrows():
        hits = round(cell["power"] * cell["replicates"])
        assert stats.binomtest(hits, int(cell["replicates"]), t_test_power(n, 1)).pvalue > 1e-3
    headline, arms, *_ = study.verdict()
    assert headline.startswith(f"80% power takes {needed['n']} rows with the confidence interval")
    assert f"{needed['n'] // 2} with arm = 0 and {needed['n'] // 2} with arm = 1" in arms
    study.save(tmp_path)
    assert pd.read_csv(tmp_path / "sizes_needed.csv")["n"][1] == needed["n"]
    monkeypatch.setattr(Experiment, "run", None)
    again = mvb.study(model, checkpoint=tmp_path, **options)
    pd.testing.assert_frame_equal(again.sizes_needed(), study.sizes_needed())


def test_a_coins_power_is_the_binomials_and_a_failed_fit_counts_against_it():
    k = np.arange(cases.FLIPS + 1)
    drop = special.rel_entr(k, cases.FLIPS / 2) + special.rel_entr(k[::-1], cases.FLIPS / 2)
    exact = stats.binom.pmf(k, cases.FLIPS, 0.75) @ (2 * drop > stats.chi2.ppf(0.95, 1))
    failed = Outcome((0.75,), [(np.nan,) * 4], ["failed"], [(np.nan,) * 3], "failed")
    fields = {"fixed": {"p": 0.75}, "null": {"p": 0.5}, "size": 20, "counted": Counted("trials")}
    study = cases.made([cases.flips(0.75) + [failed] * 250], **fields)
    assert study.summary().loc[("p", "profile"), "power"] == pytest.approx(0.8 * exact, abs=2e-3)
    assert "Of 1,250 replicates, 250 gave no confidence interval" in " ".join(study.verdict())


def test_assurance_draws_one_coefficient_and_tests_a_derived_row(model):
    study = mvb.study(
        model,
        truth=truth("prior"),
        priors={"arm": "Normal(0.5, 1)"},
        derived={"ratio": "exp(arm)"},
        null={"ratio": 1, **NULL},
        replicates=60,
        workers=1,
    )
    rows = study.replicates.query("method == 'profile'").set_index("parameter")
    assert stats.kstest(rows.loc["arm", "truth"], stats.norm(0.5, 1).cdf).pvalue > 0.01
    assert set(rows.loc["Intercept", "truth"]) == {0}
    assert list(rows.loc["ratio", "excludes"]) == list(rows.loc["arm", "excludes"])
    assert np.isnan(study.summary().loc[("sigma", "profile"), "power"])
    said = " ".join(study.verdict())
    assert said.startswith("For ratio, with a sample like yours, assurance is")
    assert "Power takes one truth as known" in said
    assert "default priors" not in said


@pytest.mark.parametrize(
    ("options", "said", "unsaid"),
    [
        ({}, "is your own estimate, which flatters power", "false-alarm"),
        ({"truth": {"arm": 1}}, r"Your data gave residual SD = [\d.]+ and Intercept =", "flatters"),
        ({"truth": {"arm": 0}}, "the false-alarm rate is", "ower"),
        ({"truth": {"arm": 0}, "power": 0.8}, "^No sample size gives 80% power", "takes"),
        ({"truth": truth(1e-3), "power": 0.8}, "out of reach of 100,000 rows", "with the credible"),
        ({"truth": "prior", "looks": 2}, "from the prior, as here.*", "averaged -?0"),
        ({"truth": "prior"}, "came from default priors", "flatters"),
        (
            {"sweep": {"arm": [0, 3]}},
            r"to 100% at arm \(1 vs 0\) = 3 with the confidence",
            "flatters",
        ),
    ],
)
def test_the_verdict_says_what_kind_of_truth_it_had(model, options, said, unsaid, tmp_path):
    study = mvb.study(model, null=NULL, replicates=4, workers=1, **options)
    assert re.search(said, " ".join(study.verdict()))
    assert not re.search(unsaid, " ".join(study.verdict()))
    study.save(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"power": 0.8}, "Say which value an interval should exclude"),
        ({"power": 80, "null": NULL}, "between 0 and 1"),
        ({"power": 0.05, "null": NULL}, "no more than chance"),
        ({"power": 0.8, "null": NULL, "sizes": [10]}, "leave out --sizes"),
        ({"looks": 0, "null": NULL}, "looks must be a whole number"),
        ({"null": {"arms": 0}}, "Did you mean 'arm'"),
        ({"null": NULL, "truth": {"arm": "prior"}}, "give it a prior of its own"),
    ],
)
def test_bad_options_are_refused(model, options, message):
    with pytest.raises(mvb.InputError, match=message):
        mvb.study(model, **options)


def test_a_prior_that_excludes_the_null_by_itself_is_named(model):
    def said(prior):
        options = {"truth": truth(0.2), "null": NULL, "replicates": 20, "workers": 1}
        return " ".join(mvb.study(model, priors={"arm": prior}, **options).verdict())

    assert "own 95% interval for arm (1 vs 0) already excludes 0" in (
        eager := said("Normal(0.25, 0.1)")
    )
    assert "excludes 0 more often, as it also uses your prior" in eager
    assert "already excludes" not in said("Normal(0.25, 1)")


def test_a_null_at_the_edge_of_the_range_gets_no_credible_size():
    coin = mvb.build("coin", heads=0, flips=10)
    study = mvb.study(coin, truth={"p": 0.3}, null={"p": 0}, power=0.8, replicates=20, workers=1)
    headline, reason, *_ = study.verdict()
    assert "credible" not in headline
    assert "its power means nothing" in reason
    assert list(study.sizes_needed().loc[("p", "credible"), ["n", "status"]]) == [0, "prior alone"]


def test_a_size_says_what_it_counts():
    pairs = ARMS.assign(id=np.arange(20) // 2)
    paired = mvb.build("two-groups", pairs, column="y", group="arm", pairs="id")
    options = {"null": {"difference": 0}, "sizes": [30], "replicates": 2}
    assert mvb.study(paired, **options).verdict()[0].startswith("With 30 pairs,")
    headline, arms, *_ = mvb.study(
        mvb.build("proportions", events=[9, 60], trials=[99, 300]), **options
    ).verdict()
    assert headline.startswith("With 30 trials in each group,")
    assert "though yours were not equal" in arms


def test_with_no_data_the_arms_are_equal_and_the_example_is_owned_up_to():
    options = {"truth": {"difference": 1e3, "sd": 1e-3}, "null": {"difference": 0}, "sizes": [46]}
    (experiment,) = make_plan(mvb.build("two-groups"), Settings(), Options(**options)).experiments
    with fitting():
        assert np.sum(seen(experiment, 0)[0] > 1e3) == 23
    said = " ".join(
        mvb.study(mvb.build("two-groups"), null={"difference": 0}, replicates=2).verdict()
    )
    assert "You gave no data" in said
    assert "your own estimate" not in said
