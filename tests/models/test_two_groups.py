"""Two means and two chances, against SciPy's tests and closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mle_vs_bayes as mvb
from mle_vs_bayes.annotation import annotation_of

from .first import ENDS, compared, sample

ANOREXIA = sample("anorexia")
CONTROL, THERAPY = (y for _, y in ANOREXIA.groupby("Treat")["Postwt"])
COLUMNS = {"column": "Postwt", "group": "Treat"}


def test_the_default_is_welchs_test_with_a_bayes_factor():
    result = compared("two-groups", ANOREXIA, **COLUMNS)
    assert list(result.summary().loc["difference", ENDS]) == pytest.approx([4.7146, 14.0582], 1e-4)
    test = result.tests().loc["difference"]
    assert test["p_value"] == pytest.approx(0.0003888, rel=1e-3)
    assert result.contrasts("Treat")["p_value"].item() == pytest.approx(test["p_value"])
    assert result.terms().loc["Treat", "log_bf10"] == pytest.approx(test["log_bf10"])
    assert test["log_bf10"] > 3
    assert "Where Treat is FT: n = 17, mean 90.49, SD 8.48." in result.findings.description.notes
    assert len(result.findings.curves[0].points.x) == len(ANOREXIA)


@pytest.mark.parametrize(
    ("sizes", "sd", "equal"), [((3, 40), 9, 0), ((2, 2), 1, 0), ((9, 5), 3, 1)]
)
def test_the_interval_is_scipys_at_any_sizes(sizes, sd, equal):
    rng = np.random.default_rng(sizes)
    a, b = rng.normal(1e4, sd, sizes[0]), rng.normal(1e4, 1, sizes[1])
    table = {"y": [*a, *b], "g": np.repeat(["a", "b"], sizes)}
    model = mvb.build("two-groups", table, column="y", group="g", equal_sd=bool(equal))
    theirs = stats.ttest_ind(b, a, equal_var=equal).confidence_interval()
    assert list(mvb.fit_mle(model).summary().loc["difference", ENDS]) == pytest.approx(theirs, 1e-4)


def test_pairs_are_matched_by_name_and_incomplete_ones_are_counted():
    long = ANOREXIA.reset_index().melt(["index", "Treat"]).iloc[:-2].sample(frac=1, random_state=0)
    model = mvb.build("two-groups", long, column="value", group="variable", pairs="index")
    theirs = stats.ttest_rel(ANOREXIA["Prewt"][:-2], ANOREXIA["Postwt"][:-2]).confidence_interval()
    assert list(mvb.fit_mle(model).summary().loc["difference", ENDS]) == pytest.approx(theirs)
    assert "2 incomplete pairs are left out." in annotation_of(model).notes


def test_two_proportions_have_three_contrasts_and_fishers_test():
    result = compared("proportions", events=[27, 52], trials=[295, 307])
    a, b, cells = 27 / 295, 52 / 307, [[27, 268], [52, 255]]
    expected = [b - a, b / a, b * (1 - a) / (a * (1 - b)), a, b]
    assert list(result.summary()["mle"]) == pytest.approx(expected)
    (test,) = result.findings.tests
    g = stats.chi2_contingency(cells, correction=False, lambda_="log-likelihood")
    assert (test.p.value, test.p.exact) == pytest.approx((g.pvalue, stats.fisher_exact(cells)[1]))
    assert "Fisher's exact test" in " ".join(result.verdict())
    assert not result.findings.fit_checks.unchecked

    rows = {"y": np.repeat([1, 0, 1, 0], np.ravel(cells)), "x": np.repeat([0, 1], [295, 307])}
    logistic = compared("logistic", rows, formula="y ~ x", null={"x": 0})
    assert test.log_bf10 == pytest.approx(logistic.findings.tests[0].log_bf10, abs=1e-4)
    odds_ratio = result.summary().loc["odds_ratio", ENDS]
    assert list(odds_ratio) == pytest.approx(list(logistic.ratios().loc["x", ENDS]), rel=1e-4)
    from_rows = mvb.fit_mle(mvb.build("proportions", rows, column="y", group="x")).summary()
    np.testing.assert_allclose(from_rows[ENDS], result.summary()[ENDS], rtol=1e-4)


def test_arms_with_no_events_get_intervals_that_have_width():
    def fitted(events):
        return mvb.fit_mle(mvb.build("proportions", events=events, trials=[20, 30])).summary()

    a, b = 1 - np.exp(-stats.chi2.ppf(0.95, 1) / 2 / np.array([20, 30]))
    neither, one = fitted([0, 0]), fitted([0, 5])
    assert list(neither.loc["difference", ENDS]) == pytest.approx([-a, b], rel=1e-3)
    assert list(neither.loc["ratio", ENDS]) == [0, np.inf]
    assert 1 < one.loc["ratio", "ci_lb"] < one.loc["ratio", "ci_ub"] == np.inf


@pytest.mark.parametrize(
    ("name", "table", "options", "message"),
    [
        ("two-groups", {"y": [1, 2, 3], "g": [*"abc"]}, {}, 'linear with --formula "y ~ C'),
        ("two-groups", {"y": [1, 2, 3], "g": [*"aab"]}, {}, "--equal-sd"),
        ("two-groups", {"y": [1, 2, 3], "g": [*"aab"], "id": 1}, {"pairs": "id"}, "second time"),
        ("proportions", {"y": [1, 0, 1], "g": [*"abc"]}, {}, "logistic"),
    ],
)
def test_other_than_two_groups_get_a_remedy(name, table, options, message):
    with pytest.raises(mvb.InputError, match=message):
        mvb.build(name, pd.DataFrame(table), column="y", group="g", **options)


@pytest.mark.parametrize(
    ("events", "trials", "message"),
    [([1, 2], None, "two numbers"), ([5, 2], [4, 9], "5 events in 4"), ([1.5, 2], [4, 9], "count")],
)
def test_impossible_counts_are_refused(events, trials, message):
    with pytest.raises(mvb.InputError, match=message):
        mvb.build("proportions", events=events, trials=trials)


@pytest.mark.parametrize(
    ("name", "model"),
    [("t-test", "two-groups"), ("Welch", "two-groups"), ("chi_square", "proportions")],
)
def test_a_tests_name_leads_to_its_model(name, model):
    with pytest.raises(mvb.InputError, match=f"mle-vs-bayes report {model} data.csv --column"):
        mvb.build(name)
