"""Weibull regression, against R's survreg, SciPy and simulated faults."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import mle_vs_bayes as mvb
from mle_vs_bayes import modelling
from mle_vs_bayes.fit.backend.functions import constant

from .first import ENDS, checks_of, compared, sample

VETERAN, BETA, SHAPE = sample("veteran"), [2.814746, -0.126810, 0.035315], 0.979787


def weibull(rows):
    return stats.weibull_min(SHAPE, scale=np.exp(BETA[0] + rows[["trt", "karno"]] @ BETA[1:]))


@pytest.fixture(scope="module")
def veteran():
    as_in_r = VETERAN.assign(status=VETERAN["status"] + 1)
    return compared("survival", as_in_r, formula="time ~ trt + karno", status="status", focus="trt")


def test_the_fit_is_survregs(veteran):
    hazard_ratios = np.exp(-SHAPE * np.array(BETA[1:]))
    assert list(veteran.summary()["mle"]) == pytest.approx([*BETA, SHAPE, *hazard_ratios], abs=2e-6)
    assert veteran.findings.mle.log_likelihood == pytest.approx(-725.792129, abs=1e-6)
    assert veteran.ratios().loc["trt", "mle"] == pytest.approx(np.exp(BETA[1]), rel=1e-5)


def test_the_report_names_the_event_and_gives_the_hazard_ratio(veteran, tmp_path):
    veteran.save(tmp_path)
    text = (tmp_path / "report.md").read_text("utf-8")
    assert "The event is status = 2, in 128 of 137 rows; the 9 with 1 are censored." in text
    for words in ("128 events", "the hazard, is 1.13 times", "trt: 2 vs 1 (hazard ratio)"):
        assert words in text
    assert "hazard ratio for *karno* changes over time" in text
    assert mvb.load(tmp_path).findings.curves[0].censored == veteran.findings.curves[0].censored


def test_means_and_predictions_are_medians_of_the_uncensored_time(veteran):
    medians = [stats.gmean(weibull(VETERAN.assign(trt=arm)).median()) for arm in (1, 2)]
    assert list(veteran.means("trt")["mle"]) == pytest.approx(medians, rel=1e-4)
    new = VETERAN[VETERAN["status"] == 0].head(3)
    found = veteran.predict(new[["trt", "karno"]])[["plug_in_lb", "mle", "plug_in_ub"]]
    np.testing.assert_allclose(found.T, weibull(new).ppf([[0.025], [0.5], [0.975]]), rtol=1e-4)


def test_both_fits_are_drawn_over_kaplan_and_meiers_curve(veteran):
    view, arm = veteran.findings.curves[1], VETERAN[VETERAN["trt"] == 2]
    times = np.unique(arm["time"])
    hazards = [arm["status"][arm["time"] == t].sum() / (arm["time"] >= t).sum() for t in times]
    assert view.points.y[1:] == pytest.approx(np.cumprod(1 - np.array(hazards)))
    expected = weibull(arm).sf(np.array(view.x)[:, None]).mean(axis=1)
    assert view.mle.centre == pytest.approx(expected, abs=0.005)
    np.testing.assert_allclose(view.posterior.lower, view.mle.lower, atol=0.025)


def test_with_no_predictor_the_answer_is_the_median():
    model = mvb.build("survival", VETERAN, formula="time ~ 1", status="status")
    times = stats.CensoredData.right_censored(VETERAN["time"], VETERAN["status"] == 0)
    theirs = stats.weibull_min(*stats.weibull_min.fit(times, floc=0)).median()
    assert mvb.fit_mle(model).summary().loc["median", "mle"] == pytest.approx(theirs, rel=1e-4)


def test_an_arm_with_no_events_has_a_bounded_hazard_ratio():
    table = VETERAN.assign(status=VETERAN["status"] * (VETERAN["trt"] == 1))
    model = mvb.build("survival", table, formula="time ~ C(trt)", status="status")
    lower, upper = mvb.fit_mle(model).summary().loc["hazard_ratio[C(trt)[T.2]]", ENDS]
    assert 0 == lower < upper < 0.1


def test_the_density_is_scipys():
    t, ours = np.array([0.1, 3, 900]), modelling.Weibull.dist(1.7, 2.0)
    theirs = stats.weibull_min(1.7, scale=2)
    found = constant([pm.logp(ours, t), pm.logccdf(ours, t)])
    np.testing.assert_allclose(found, [theirs.logpdf(t), theirs.logsf(t)])


@pytest.mark.parametrize(
    ("name", "cells", "event", "expected"),
    [
        ("status", [0, 1], None, [0, 1]),
        ("status", [2.0, 1.0], None, [1, 0]),
        ("status", [1, 1], None, [1, 1]),
        ("status", [1, 2], 1, [1, 0]),
        ("status", [0, 1, 2], "1", [0, 1, 0]),
        ("died", [True, False], None, [1, 0]),
        ("outcome", ["Died", "survived"], None, [1, 0]),
        ("status", [0, 1, 2], None, "--event"),
        ("censored", [0, 1], None, "--event"),
        ("outcome", ["ill", "well"], None, "--event"),
        ("status", [0, 0], None, "No row has the event"),
    ],
)
def test_a_status_is_read_only_where_it_leaves_no_doubt(name, cells, event, expected):
    if isinstance(expected, str):
        with pytest.raises(mvb.InputError, match=expected):
            modelling.statuses(pd.Series(cells, name=name), event)
    else:
        assert list(modelling.statuses(pd.Series(cells, name=name), event)[0]) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "time ~ trt"}, "--status"),
        ({"formula": "Surv(time, status) ~ trt", "status": "status"}, "time alone"),
        ({"formula": "time - 1 ~ trt", "status": "status"}, "half a day"),
    ],
)
def test_what_cannot_be_fitted_gets_a_remedy(options, message):
    with pytest.raises(mvb.InputError, match=message):
        mvb.build("survival", VETERAN, **options)


def censored(time):
    limit = np.random.default_rng(1).uniform(0, 4, len(time))
    x = np.arange(len(time)) % 2
    return pd.DataFrame({"time": np.minimum(time, limit), "died": time < limit, "x": x})


def test_a_study_censors_as_much_as_the_data_do():
    table = censored(np.random.default_rng(0).exponential(2, 4000))
    limits = modelling.follow_up(table["time"].to_numpy(), table["died"].to_numpy())
    np.testing.assert_array_equal(limits > table["time"], table["died"])
    assert stats.kstest(limits, stats.uniform(0, 4).cdf).statistic < 0.02


@pytest.mark.parametrize(
    ("times", "kinds"),
    [
        (stats.weibull_min(1.5), []),
        (stats.weibull_min(np.resize([0.7, 1.8], 600)), ["proportional hazards"]),
        (stats.fisk(4), ["survival curve"]),
    ],
)
def test_the_checks_find_the_wrong_shape_and_crossing_hazards(times, kinds):
    table = censored(times.rvs(600, random_state=0))
    found = checks_of(mvb.build("survival", table, formula="time ~ x", status="died"))
    assert [check.kind for check in found.flagged][-1:] == kinds


def test_censored_times_in_a_model_of_ones_own_get_the_curves_too():
    table = censored(stats.lognorm(0.4).rvs(200, random_state=0))
    with pm.Model() as model:
        limit = np.where(table["died"], np.inf, table["time"])
        times = pm.Exponential.dist(pm.HalfNormal("rate", 5))
        pm.Censored("t", times, upper=limit, observed=table["time"])
    findings = mvb.compare(model, progress=False).findings
    (view,), rate = findings.curves, table["died"].sum() / table["time"].sum()
    assert view.mle.centre == pytest.approx(np.exp(-rate * np.array(view.x)), rel=1e-5)
    assert "survival curve" in [check.kind for check in findings.fit_checks.flagged]


def test_a_status_of_na_is_missing_and_a_median_past_the_data_is_called_that():
    status = np.where(VETERAN["time"] < 30, "dead", "alive")
    data = VETERAN.assign(time=VETERAN["time"].clip(upper=30), status=["NA"] * 7 + [*status[7:]])
    result = compared("survival", data, formula="time ~ trt", status="status")
    assert result.findings.description.rows_used == len(data) - 7
    alive = np.mean(status[7:] == "alive")
    assert f"an estimated {alive:.0%} had not had the event" in " ".join(result.verdict())
    assert "extrapolation" in result.means("trt").attrs["notes"][-1]


@pytest.mark.parametrize("seed", [0, 2])
def test_a_year_with_no_events_is_bounded_on_one_side_beside_a_nearly_exact_fit(seed):
    """Its ridge with the intercept is a million times longer than wide, and ends at a cliff."""
    rng, later = np.random.default_rng(seed), np.arange(80) % 2
    x = rng.normal(8, 1, 80)
    time = np.exp(x - 7 + rng.normal(size=80) * 2e-7)
    data = pd.DataFrame({"time": time, "x": x, "year": 2001 + 3 * later, "died": later})
    result = compared("survival", data, formula="time ~ x + year", status="died")
    table, sampling = result.summary(), result.findings.posterior.sampling
    assert table.loc["year", ["ci_lb", "ci_ub"]].tolist() == pytest.approx([-np.inf, 0], abs=1e-6)
    assert table.loc["x", "ci_lb"] < table.loc["x", "mle"] < table.loc["x", "ci_ub"] < 1 + 1e-6
    assert sampling.status == "ok"
    assert sampling.attempts <= 2


def test_a_time_ratio_that_varies_is_averaged_on_the_log_scale():
    rng, x, arm = np.random.default_rng(0), np.linspace(0, 3, 60), np.arange(60) % 2
    time = rng.weibull(2, 60) * np.exp(x + arm * (x - 1.8))
    data = pd.DataFrame({"time": time, "x": x, "arm": arm, "died": 1})
    result = compared("survival", data, formula="time ~ arm * x", status="died", focus="arm")
    assert "For the interaction of arm and x" in " ".join(result.verdict())
    beta = result.summary()["mle"]
    found = result.findings.focus.ratios.rows[0].estimate.value
    assert found == pytest.approx(np.exp(beta["arm"] + beta["arm:x"] * x.mean()))
