"""The words, table, figure and files for the checks on a model."""

import json
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from mle_vs_bayes.render.comparison.exports import save
from mle_vs_bayes.render.comparison.misfit import misfit_blocks, misfit_clause, misfit_paragraph
from mle_vs_bayes.render.comparison.verdict import verdict
from mle_vs_bayes.render.page.escaping import plain
from mle_vs_bayes.results import storage
from mle_vs_bayes.results.fit_checks import FitCheck, FitChecks, Outlier, ResidualView, Scatter

from . import cases

NAME = cases.AWKWARD_NAMES[0]
SCATTER = Scatter(NAME, (0, 1, 1), (3, -1, 0.5), (0, 1), (3, 0), (0,), ("a", NAME))
VIEW = ResidualView(NAME, 3, (SCATTER,), (-1, 0, 1), (-1, 0.5, 3))
WIDE = FitCheck("dispersion", 13.2, 1e-9, True, "days", "Poisson", True, factor=13.2**0.5)
FAR = FitCheck("outliers", 1400, 0, True, "height", "Normal", factor=146, count=1)
FAR = replace(FAR, outliers=(Outlier("line 101", 9999),))


def of(*checks):
    return FitChecks(checks, (VIEW,), level=0.01, effects=(VIEW,))


@pytest.mark.parametrize(
    ("check", "phrases"),
    [
        (WIDE, ["13 times the variance", "3.6 times too narrow", "negative-binomial"]),
        (replace(WIDE, family="Binomial"), ["pm.BetaBinomial"]),
        (replace(WIDE, statistic=0.25, factor=0.5), ["2.0 times too wide"]),
        (FAR, ["9999 (line 101) lies far above", "146 times", "robust"]),
        (replace(WIDE, kind="zeros", count=40, expected=12.2), ["40 zeros", "ZeroInflatedPoisson"]),
        (replace(WIDE, kind="zeros", count=0, expected=12.2), ["about 12", "pm.Truncated"]),
        (FitCheck("pattern", 0.83, 0, True, "y", against="year"), ["along year", "83%"]),
        (
            FitCheck("spread", 3.6, 0, True, "y", against="spray", groups=("F", "E")),
            ["3.6 times as spread out where spray is F as where it is E"],
        ),
        (
            FitCheck(
                "slopes", 3, 0, True, "y", factor=3, against="t", groups=("id",), coefficient="t"
            ),
            ["standard error of t about 3.0 times", "too narrow", "(t | id)"],
        ),
        (
            FitCheck("clustering", 0.5, 0, True, "y", factor=0.5, groups=("id",), coefficient="t"),
            ["same id", "too wide", "(1 | id)"],
        ),
        (
            FitCheck("autocorrelation", 0.76, 0, True, "y", factor=2.6, coefficient="year"),
            ["correlation of 0.76", "2.6 times", "autoregressive"],
        ),
    ],
)
def test_a_flagged_check_gives_its_numbers_and_a_remedy(check, phrases):
    assert misfit_clause(of(check))
    assert [p for p in phrases if p not in plain(misfit_paragraph(of(check)))] == []


def test_a_gross_outlier_comes_before_the_dispersion_that_it_causes():
    assert "line 101" in misfit_clause(of(WIDE, FAR))
    assert "varies more" in misfit_clause(of(WIDE, replace(FAR, factor=1.1)))


def test_checks_that_pass_are_no_endorsement_and_none_make_no_section():
    fit = of(replace(WIDE, flagged=False))
    assert misfit_clause(fit) == misfit_paragraph(fit) == ""
    assert "does not show that the model is right" in next(misfit_blocks(fit)).text
    assert "No check was run" in next(misfit_blocks(FitChecks())).text


def test_the_verdict_says_what_was_not_checked():
    findings, _ = cases.coin()
    whole = FitChecks(unchecked={"": "there are too few observations"})
    part = replace(of(replace(WIDE, flagged=False)), several=True, unchecked={"k": "it is odd"})
    for fit, said in ((whole, "not checked: there are too few"), (part, "against k: it is odd")):
        assert said in verdict(replace(findings, fit_checks=fit))[-1]
        assert said in plain(next(misfit_blocks(fit)).text)


def test_the_checks_are_saved_and_come_back(tmp_path):
    findings, idata = cases.coin()
    fit = of(replace(WIDE, variable=NAME), replace(FAR, flagged=False, count=0, outliers=()))
    save(replace(findings, fit_checks=fit), idata, tmp_path)
    table = pd.read_csv(tmp_path / "fit_checks.csv", index_col="check")
    pd.testing.assert_frame_equal(table, fit.table())
    pd.testing.assert_frame_equal(storage.read(tmp_path)[0].fit_checks.table(), table)
    summary = json.loads((tmp_path / "summary.json").read_text("utf-8"))
    assert summary["fit_checks"] == table.reset_index().to_dict("records")
    assert "too narrow" in summary["verdict"][-1]
    assert "dispersion & yes" in (tmp_path / "fit_checks.tex").read_text("utf-8")
    assert "<img src=x>" not in (tmp_path / "report.html").read_text("utf-8")


def test_a_result_from_before_the_checks_has_none():
    findings, _ = storage.read(Path(__file__).parent / "format-1.nc")
    assert findings.fit_checks.table().empty


@pytest.mark.parametrize(
    ("response", "groups", "advised"),
    [
        ("y", ("high", "low"), True),
        ("y", ("low", "high"), False),
        ("log2(y)", ("high", "low"), False),
    ],
)
def test_a_log_is_advised_only_where_it_could_help(response, groups, advised):
    check = FitCheck("spread", 2, 0, True, response, groups=groups, family="Normal")
    assert ("model its log" in misfit_paragraph(FitChecks(checks=(check,)))) is advised
