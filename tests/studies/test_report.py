"""The summary, the verdict and the saved folder."""

import io
from collections import Counter
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console
from scipy import stats

from mle_vs_bayes.render.study.tables import main_table
from mle_vs_bayes.render.study.terminal import show
from mle_vs_bayes.render.study.view import View, share
from mle_vs_bayes.results.comparison import Description, Term
from mle_vs_bayes.results.power_curves import error_bars

from . import cases

CUT_LABELS = """() => [...document.querySelectorAll('.panel text')].filter(text => {
    const box = text.getBoundingClientRect(), panel = text.ownerSVGElement.getBoundingClientRect();
    return Math.max(panel.left - box.left, box.right - panel.right, box.bottom - panel.bottom) > 2;
}).map(text => text.textContent)"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    @cache
    def save(kind):
        out = tmp_path_factory.mktemp(kind)
        getattr(cases, kind)().save(out)
        return out

    return save


def test_the_summary_has_the_coins_exact_figures():
    summary = cases.fixed().summary()
    assert summary.index.names == ["parameter", "method"]
    assert list(summary.index) == [("p", "wald"), ("p", "profile"), ("p", "credible")]
    exact = np.array([0.639, 0.984, 0.925])
    np.testing.assert_allclose(summary["coverage"], exact, atol=0.0011)
    np.testing.assert_allclose(summary["coverage_mcse"], np.sqrt(exact * (1 - exact) / 1000), 0.01)
    sd, pull = np.sqrt(0.05 * 0.95 / 20), (1 - 2 * 0.05) / 22
    np.testing.assert_allclose(summary["bias"], [0, 0, pull], atol=1e-4)
    np.testing.assert_allclose(summary["rmse"], [sd, sd, np.hypot(sd * 20 / 22, pull)], 0.005)


def test_a_size_sweep_shows_the_bias_of_sigma():
    sigma = cases.sized().summary().loc[("sigma", "profile")]
    exact = stats.chi.mean(sigma.index - 1) / np.sqrt(sigma.index) - 1
    assert (abs(sigma["bias"] - exact) < 4 * sigma["bias_mcse"]).all()


def test_no_replicate_is_dropped_quietly():
    summary = cases.troubled().summary().loc[cases.AWKWARD]
    assert summary[["coverage", "no_interval", "unbounded", "no_estimate", "not_ok"]].T.to_dict(
        "list"
    ) == {
        "wald": [0.25, 50, 0, 50, 50],
        "profile": [0.5, 50, 25, 50, 75],
        "credible": [0.5, 50, 0, 50, 50],
    }
    hits = summary["coverage"] * summary["replicates"]
    assert set(hits + summary[["too_low", "too_high", "no_interval"]].sum(axis=1)) == {100}
    assert list(summary.loc["profile", ["mean_width", "bias"]]) == [4, 1]


@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(st.integers(1, 5000), st.floats(0, 1))
def test_error_bars_are_the_exact_binomial_interval(count, part):
    hits = round(part * count)
    exact = stats.binomtest(hits, count).proportion_ci(0.99)
    np.testing.assert_allclose(np.ravel(error_bars([hits], [count], 0.01)), exact, atol=1e-9)
    assert (share(hits / count) in ("0%", "100%")) == (hits in (0, count))


@pytest.mark.parametrize(
    ("kind", "said", "unsaid"),
    [
        ("fixed", "Wald 63.9%, profile 98.4%, credible 92.5%", "is built to cover"),
        ("fixed", "In 35.8% of replicates there was no ordinary MLE", "the MLE of p is too"),
        ("fixed", "posterior mean of p is too high by 0.041", "could go unseen"),
        ("prior", "credible interval is within Monte Carlo error of 95%", "each fixed truth"),
        ("sized", "At n = 5 the MLE of sigma is too low", "profile interval clearly"),
        ("swept", "Wald interval clearly falls short at", "sample size"),
        ("troubled", "Too many fits failed", "credible interval falls short"),
        ("troubled", "never a profile interval for tau", "times the MLE's"),
        ("fixed", "The prior is Beta(1, 1) for p.", "Laplace"),
        ("grouped", "The priors are Beta(1, 1) for p and Normal(0, p) for a.", "a[0]"),
        ("grouped", "intervals of p are Laplace approximations", "no ordinary MLE"),
        ("grouped", "How often the 95% intervals for p held the truth", "falls short"),
        ("single", "could go unseen", "falls short"),
        ("hopeless", "No replicate gave an interval", "covers"),
    ],
)
def test_the_verdict_says_what_the_numbers_support(kind, said, unsaid):
    verdict = " ".join(getattr(cases, kind)().verdict())
    assert said in verdict
    assert unsaid not in verdict


def test_the_folder_holds_every_replicate(saved):
    study, out = cases.fixed(), saved("fixed")
    table = pd.read_csv(out / "replicates.csv")
    pd.testing.assert_frame_equal(table.iloc[:, :-1], study.replicates.iloc[:, :-1])
    summary = pd.read_csv(out / "summary.csv", index_col=[0, 1])
    np.testing.assert_allclose(summary, study.summary())
    misses = (~study.replicates.query("method == 'wald'")["covered"][:60]).sum()
    assert f"Wald: {misses} of 60 missed" in (out / "report.html").read_text(encoding="utf-8")


def test_an_approximate_mle_is_an_estimate_and_a_group_effect_is_no_miss(saved):
    summary, counts = cases.grouped().summary(), ["no_interval", "no_estimate"]
    # For 20 fair flips, both intervals hold 0.5 when there are 6 to 14 heads.
    exact = stats.binom.pmf(range(6, 15), cases.FLIPS, 0.5).sum()
    np.testing.assert_allclose(summary.loc["p", "coverage"], exact, atol=0.0025)
    assert list(summary.loc[("p", "wald"), counts]) == [1, 1]
    np.testing.assert_array_equal(summary.loc["a[0]", "coverage"], [np.nan, np.nan, 0])
    assert not summary.loc["a[0]", [*counts, "not_ok"]].any(axis=None)
    report = (saved("grouped") / "report.md").read_text(encoding="utf-8")
    table, _, rest = report.partition("Hits and misses")
    assert "Group effects have no MLE" in table
    assert r"a\[0\]" in table
    assert r"a\[0\]" not in rest


def test_a_study_of_group_effects_alone_judges_their_credible_intervals():
    verdict = " ".join(cases.grouped(("a[0]",)).verdict())
    assert "held the truth: credible 0%" in verdict
    assert "miss" not in verdict
    assert "could go unseen" not in verdict


def test_a_long_list_of_priors_is_cut_short():
    about = Description("Many", terms=tuple(Term(f"b{i}", "Flat", "prior") for i in range(9)))
    priors = cases.made([cases.flips(0.5, 1)], about=about, fixed={"p": 0.5}).verdict()[1]
    assert priors.endswith("Flat for b5 and 3 more in the report's last table.")


def test_frozen_priors_are_explained(saved):
    assert "frozen at those values" in (saved("sized") / "report.md").read_text(encoding="utf-8")
    assert "frozen" not in (saved("fixed") / "report.md").read_text(encoding="utf-8")


def test_a_name_stays_text_everywhere(saved):
    study, out = cases.troubled(), saved("troubled")
    assert "<b>" not in (out / "report.html").read_text(encoding="utf-8") + study._repr_html_()
    assert pd.read_csv(out / "replicates.csv")["parameter"][0] == f"'{cases.AWKWARD}"
    console = Console(file=io.StringIO(), width=80)
    show(View(study.design, study.replicates), console)
    assert "=<b>dose</b>" in console.file.getvalue()


@pytest.mark.parametrize("kind", ["single", "hopeless"])
def test_a_study_with_next_to_nothing_still_has_a_report(saved, kind):
    assert "nan" not in (saved(kind) / "report.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("kind", ["fixed", "prior", "swept", "sized", "troubled"])
def test_a_report_fits_a_phone(browser, saved, kind):
    with browser.new_context(viewport={"width": 390, "height": 800}) as context:
        page = context.new_page()
        page.goto((saved(kind) / "report.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.evaluate(CUT_LABELS) == []


@pytest.mark.parametrize("width", [20, 44, 61, 80, 120])
def test_no_number_is_cut_in_a_terminal_of_any_width(width):
    study = cases.sized()
    large = study.replicates.select_dtypes(float) * 123_456.789
    view = View(study.design, study.replicates.assign(**large))
    show(view, console := Console(file=io.StringIO(), width=width))
    text = console.file.getvalue()
    assert max(map(len, text.splitlines())) <= width
    cells = Counter(cell.replace("−", "-") for row in main_table(view).rows for cell in row[2:])
    assert max(map(len, cells)) > 5
    assert cells <= Counter(text.split())
