"""Ordinal regression, against R's ordinal package, PyMC's density and simulated faults."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import mle_vs_bayes as mvb
from mle_vs_bayes import modelling
from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.fit.backend.functions import constant
from mle_vs_bayes.inputs.model_files.catalogue import find_model

from .first import checks_of, compared

WINE, FORMULA = pd.read_csv(find_model("ordinal").example), "rating ~ temperature + contact"
SLOPES, THRESHOLDS = [2.50310, 1.52780], [-1.34438, 1.25081, 3.46689, 5.00640]
WORDS = ["none", "slight", "some", "much", "extreme"]
LABELLED = WINE.assign(rating=np.take(WORDS, WINE["rating"] - 1))


def chances(eta, thresholds):
    at_most = special.expit(np.subtract.outer(thresholds, eta).T)
    return np.diff(at_most, prepend=0, append=1)


@pytest.fixture(scope="module")
def wine():
    ordered = pd.Categorical(LABELLED["rating"], WORDS, ordered=True)
    return compared("ordinal", WINE.assign(rating=ordered), formula=FORMULA)


def test_the_fit_is_clms(wine):
    assert list(wine.summary()["mle"]) == pytest.approx([*SLOPES, *THRESHOLDS], abs=1e-5)
    assert wine.summary().index[2] == "threshold[none|slight]"
    assert wine.findings.mle.log_likelihood == pytest.approx(-86.491923, abs=1e-6)
    assert wine.verdict()[0].startswith("The odds of a higher rating are 12")


def test_a_saved_result_predicts_each_categorys_chance(wine, tmp_path):
    wine.save(tmp_path)
    found = mvb.load(tmp_path).predict(pd.DataFrame({"temperature": ["warm"], "contact": "no"}))
    assert list(found.index.get_level_values("class")) == WORDS
    assert list(found["mle"]) == pytest.approx(chances(SLOPES[0], THRESHOLDS), abs=1e-5)


def test_the_figure_sets_each_levels_shares_beside_its_means(wine):
    cold = wine.findings.curves[0]
    assert (cold.title, cold.categories) == ("temperature = cold", tuple(WORDS))
    assert cold.points.y == pytest.approx(np.array([5, 16, 13, 2, 0]) / 36)
    expected = chances([0, SLOPES[1]], THRESHOLDS).mean(axis=0)
    assert cold.mle.centre == pytest.approx(expected, abs=1e-5)


def test_with_group_terms_it_is_clmms():
    result = compared("ordinal", WINE, formula=f"{FORMULA} + (1 | judge)")
    *slopes, a, b, c, d, sd = result.summary()["mle"]
    assert [*slopes, sd] == pytest.approx([3.0619, 1.8334, 1.1348], abs=1e-3)
    assert result.findings.mle.log_likelihood == pytest.approx(-81.53246, abs=1e-4)
    population = chances(sd * stats.norm.ppf(np.arange(0.5, 4000) / 4000), [a, b, c, d])
    alone = chances(slopes[1] + sd * stats.norm.ppf(np.arange(0.5, 4000) / 4000), [a, b, c, d])
    expected = (population + alone).mean(axis=0) / 2
    assert result.findings.curves[0].mle.centre == pytest.approx(expected, abs=1e-4)
    found = result.predict(WINE.head(2).assign(judge=[1, 99]))
    assert list(found["new_groups"]) == [""] * 5 + ["judge"] * 5
    assert list(found.loc[1, "mle"]) == pytest.approx(chances(0, [a, b, c, d]))
    assert ((found["ci_lb"] < found["mle"]) & (found["mle"] < found["ci_ub"])).all()


def test_the_density_is_pymcs_and_keeps_its_digits_in_the_tail():
    eta, cuts, y = np.linspace(-3, 4, 6), np.array([-1, 0.2, 2.5]), np.arange(-1, 5)
    ours, theirs = modelling.OrderedLogit.dist(eta, cuts), pm.OrderedLogistic.dist(eta, cuts)
    for function in (pm.logp, pm.logcdf):
        np.testing.assert_allclose(*constant([function(ours, y), function(theirs, y)]), atol=1e-12)
    assert constant(pm.logp(modelling.OrderedLogit.dist(-60.0, cuts), 3)) == pytest.approx(-62.5)
    drawn = np.bincount(constant(modelling.OrderedLogit.dist(0.5, cuts, size=20_000)))
    assert stats.chisquare(drawn, 20_000 * chances(0.5, cuts)).pvalue > 0.01


def test_levels_give_the_order_and_an_unused_one_is_left_out():
    model = mvb.build("ordinal", LABELLED, formula=FORMULA, levels=[*WORDS, "undrinkable"])
    np.testing.assert_array_equal(model["response"].get_value(), WINE["rating"] - 1)
    assert "No row has rating = undrinkable, so it is left out." in annotation_of(model).notes
    tens = mvb.build("ordinal", WINE.assign(rating=WINE["rating"] + 7), formula=FORMULA)
    assert annotation_of(tens).predictor.classes == ("8", "9", "10", "11", "12")


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (LABELLED, {}, "order is not known"),
        (LABELLED.astype({"rating": "category"}), {}, "order is not known"),
        (LABELLED, {"formula": "C(rating) ~ contact"}, "order is not known"),
        (LABELLED, {"levels": WORDS[1:]}, "'none' in row"),
        (LABELLED, {"levels": [*WORDS, "some"]}, "twice"),
        (WINE.assign(rating=WINE["rating"] // 3), {}, "use logistic"),
        (WINE.assign(rating=range(72)), {}, "use linear"),
        (WINE, {"formula": "rating ~ 0 + contact"}, "intercept"),
    ],
)
def test_an_order_is_never_guessed(table, options, message):
    with pytest.raises(mvb.InputError, match=message):
        mvb.build("ordinal", table, **{"formula": FORMULA, **options})


def simulated(spread):
    rng, x = np.random.default_rng(0), np.arange(600) % 2
    latent = x + rng.logistic(size=600) * spread**x
    return pd.DataFrame({"y": np.digitize(latent, [-1, 0.5, 2]), "x": x, "w": rng.random(600)})


@pytest.mark.parametrize("spread", [1, 2])
def test_odds_that_are_not_proportional_are_flagged(spread):
    flagged = checks_of(mvb.build("ordinal", simulated(spread), formula="y ~ w + x")).flagged
    assert [(c.kind, c.against) for c in flagged] == [("proportional odds", "x")] * (spread > 1)


def test_a_model_of_ones_own_gets_that_check():
    table, ordered = simulated(2), pm.distributions.transforms.ordered
    with pm.Model() as model:
        cuts = pm.Normal("cuts", [-1, 0, 1], 5, transform=ordered)
        eta = pm.Normal("b", 0, 5) * pm.Data("x", table["x"].to_numpy(float))
        pm.OrderedLogistic("y", eta, cuts, observed=table["y"])
    ours = checks_of(mvb.build("ordinal", table, formula="y ~ x")).flagged[0]
    assert checks_of(model).flagged[0].statistic == pytest.approx(ours.statistic, rel=1e-3)


def test_a_rating_that_a_predictor_separates_completely_has_no_finite_estimate():
    x, other = np.arange(1.0, 41), np.random.default_rng(0).normal(size=40)
    data = pd.DataFrame({"y": (x - 1) // 10, "x": x, "other": other})
    table = mvb.fit_mle(mvb.build("ordinal", data, formula="y ~ x + other")).summary()
    assert list(table["mle_status"]) == ["infinite", "unidentified", *["infinite"] * 3]
    assert (table["ci_ub"] == np.inf).all()
    assert table.loc["x", "ci_lb"] > 0


def test_complete_separation_keeps_every_prior_and_is_not_sampled_again(monkeypatch):
    monkeypatch.delattr("mle_vs_bayes.fit.influence.flat.PriorRemoval._sampled")
    data = pd.DataFrame({"y": np.arange(30) // 10, "x": np.arange(30)})
    posterior = compared("ordinal", data, formula="y ~ x").findings.posterior
    assert {(m.prior_kept, m.influence) for m in posterior.marginals} == {(True, "prior decides")}
