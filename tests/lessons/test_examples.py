"""The lines that end each lesson run as written, and give the lesson's numbers."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import mle_vs_bayes as mvb
from mle_vs_bayes.cli import main
from mle_vs_bayes.lessons import coin
from mle_vs_bayes.lessons.site import material
from mle_vs_bayes.lessons.texts import read_texts

from .reading import assert_shows

# These take ten seconds each, so their commands are followed only as far as the built model.
SLOW_MODELS = ("classifier", "curve", "errors-in-variables", "meta-analysis")


def blocks(language):
    return {
        name: code
        for name, text in read_texts().items()
        for code in re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
    }


COMMANDS = [shlex.split(line) for code in blocks("sh").values() for line in code.splitlines()]


def run_python(name):
    variables = {}
    exec(blocks("python")[name], variables)
    return variables


def test_every_lesson_ends_with_lines_that_are_tested_here():
    for name, text in read_texts().items():
        assert name == "index.md" or "```" in text.rpartition("\n## ")[2]
    assert [name[0] for name in blocks("python")] == ["3", "4", "5", "6", "7", "8", "9"]


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_a_command_runs(words, tmp_path, monkeypatch):
    class Built(Exception):
        pass

    def stop(*_, **__):
        raise Built

    monkeypatch.chdir(tmp_path)
    assert words[0] == "mle-vs-bayes"
    if words[2] in SLOW_MODELS:
        monkeypatch.setattr(mvb, "compare", stop)
        assert isinstance(CliRunner().invoke(main, words[1:]).exception, Built)
        return
    result = CliRunner().invoke(main, words[1:], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    (summary,) = tmp_path.glob("reports/*/summary.csv")
    row = pd.read_csv(summary).iloc[0]
    options = dict(zip(words[3::2], words[4::2], strict=True))
    if words[2] == "urn":
        assert row["post_mean"] == pytest.approx(0.1 + 0.8 * 0.045 / 0.14)
        return
    # The lessons' quadrature and the report's sampler must describe one posterior.
    prior = options.get("--prior", "p=Beta(1, 1)").removeprefix("p=")
    posterior = coin.posterior(int(options["--heads"]), int(options["--flips"]), prior)
    error = row["post_sd"] / row["ess_bulk"] ** 0.5
    assert row["post_mean"] == pytest.approx(posterior.mean, abs=4 * error)
    assert row["map"] == pytest.approx(posterior.mode, abs=1e-5)


def test_the_unchecked_search_is_wrong_and_the_checked_one_right(capsys):
    variables = run_python("3-maximum.md")
    assert abs(variables["unchecked"].posterior["mu"].item()) < 1000
    printed = capsys.readouterr().out
    assert "1.977902" in printed
    assert float(printed.rpartition("Checked:")[2]) == pytest.approx(51000)


def test_the_map_is_the_ridge_line(capsys):
    run_python("4-squares.md")
    slopes = capsys.readouterr().out.rpartition("slope")[2].split()
    assert [float(slope) for slope in slopes] == pytest.approx([1.4, 7 / 9], abs=1e-5)


def test_flat_on_the_log_odds_keeps_the_mle_and_moves_the_mean(capsys):
    result = run_python("5-flat.md")["result"]
    mle, mean = map(float, re.findall(r"of p: (\S+)", capsys.readouterr().out))
    error = (0.2 * 0.8 / 11 / result.summary()["ess_bulk"].item()) ** 0.5
    assert mle == pytest.approx(0.2)
    assert mean == pytest.approx(0.2, abs=4 * error)


def test_a_study_finds_the_coverage_that_the_lesson_sums():
    summary = run_python("6-intervals.md")["study"].summary().loc["p"]
    error = (0.95 * 0.05 / summary.loc["credible", "replicates"]) ** 0.5
    assert summary.loc["credible", "coverage"] == pytest.approx(0.95, abs=4 * error)
    assert summary.loc["profile", "coverage"] == pytest.approx(0.947, abs=4 * error)


def test_separation_is_named(capsys):
    run_python("7-agreement.md")
    assert re.search(r"ci_lb +0\.735.*mle_status +infinite", capsys.readouterr().out, re.DOTALL)


def test_a_report_tests_the_coin_as_the_lesson_does():
    result, facts = run_python("8-testing.md")["result"], material("testing").facts
    row, above = result.tests().loc["p"], float(facts["above"])
    error = (above * (1 - above) / result.summary()["ess_bulk"].item()) ** 0.5
    assert_shows(facts["approximate"], row["p_value"])
    assert row["prob_above"] == pytest.approx(above, abs=4 * error)
    rounding = 0.001
    assert row["log_bf10"] == pytest.approx(
        np.log(float(facts["factor"])), abs=4 * row["log_bf10_mcse"] + rounding
    )


def test_more_draws_raise_the_effective_number_and_leave_the_sd(capsys):
    run_python("9-sampling.md")
    rows = [line.split()[1:] for line in capsys.readouterr().out.splitlines() if line[:2] == "p "]
    _, sds, effective, _ = np.array(rows, dtype=float).T
    assert 7 < effective[1] / effective[0] < 14
    assert sds == pytest.approx((7 * 5 / 12**2 / 13) ** 0.5, rel=4 / (2 * effective[0]) ** 0.5)
