"""Frequency tables give what their cases would, and are never taken as one case to a row."""

import pandas as pd
import pytest
from scipy import stats

import mle_vs_bayes as mvb

TABLE = ",arm,better,Freq\n1,01,no,30\n2,01,yes,12\n3,02,no,18\n4,02,yes,25\n"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "table.csv").write_text(TABLE)
    return tmp_path / "table.csv"


def test_a_frequency_table_gives_what_its_cases_do(path):
    result = mvb.compare(mvb.build("logistic", path, formula="better ~ C(arm)", frequency="freq"))
    odds_ratio = stats.contingency.odds_ratio([[30, 12], [18, 25]], kind="sample").statistic
    assert f"{odds_ratio:.1f} times as high where arm is 02" in result.verdict()[0]
    assert result.findings.description.rows_used == 85
    assert not result.fit_checks()["flagged"].any()


def test_unread_frequencies_get_a_question(path):
    with pytest.raises(mvb.InputError, match="Give --frequency Freq"):
        mvb.build("proportions", path, column="better", group="arm")
    mvb.build("proportions", path, column="better", group="arm", frequency="none")
    mvb.build("poisson", path, formula="Freq ~ better")


def test_a_count_beside_measurements_is_no_frequency():
    data = pd.DataFrame({"y": [1.5, 2.5, 2, 7, 4], "x": range(5), "count": [3, 1, 4, 1, 5]})
    assert mvb.fit_mle(mvb.build("linear", data, formula="y ~ x")).summary().shape[0] == 3


@pytest.mark.parametrize(("cell", "message"), [("2.5", "whole numbers"), ("1e12", "limit")])
def test_frequencies_must_be_cases_that_can_be_held(path, cell, message):
    path.write_text(TABLE.replace("25", cell))
    with pytest.raises(mvb.InputError, match=message):
        mvb.build("logistic", path, formula="better ~ arm", frequency="Freq")
