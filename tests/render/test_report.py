import re
from dataclasses import replace

import pytest

from mle_vs_bayes.render.comparison import explanations
from mle_vs_bayes.render.comparison.index import write_index
from mle_vs_bayes.render.comparison.overview import methods
from mle_vs_bayes.render.comparison.parameters import parameters
from mle_vs_bayes.render.comparison.report import notebook_html
from mle_vs_bayes.render.page.escaping import plain

from . import cases


@pytest.fixture
def markdown(saved):
    return lambda kind: (saved(kind) / "report.md").read_text(encoding="utf-8")


def test_the_answer_comes_before_any_section(markdown):
    first_screen = markdown("coin").partition("\n## ")[0]
    assert "Fitted to 10 rows." in first_screen
    assert "The prior makes little difference" in first_screen
    assert "| p | 0.60 | 0.30 to 0.85 | 0.57 | 0.32 to 0.81 | data dominate |" in first_screen
    assert "| p | 0.600 | 0.155 | 0.300 to 0.854 | 0.583 | 0.571 |" in markdown("coin")
    assert "figures/parameter-1.svg" in first_screen


def test_the_gap_is_taken_apart(markdown):
    # In standard errors of 0.1549: 7/12 - 0.6, then 8/14 - 7/12, then 0.1278 / sqrt(1000).
    assert "| p | −0.11 | −0.08 | 0.03 |" in markdown("coin")


def test_the_t_cutoff_explains_the_difference_from_r():
    mle = cases.coin()[0].mle
    assert "chi-square distribution with 1 degree" in explanations.cutoff(mle).text
    said = plain(explanations.cutoff(replace(mle, residual_dof=8, noise_parameter="s")).text)
    assert "t distribution with 8 degrees" in said
    assert "n = 10 where R divides by n\u00a0−\u00a0p = 8" in said


def test_power_scaling_says_when_it_cannot_be_believed(markdown):
    assert "flat or uniform prior changes nothing" in markdown("boundary")
    findings, _ = cases.coin()
    shaky = replace(findings, posterior=replace(findings.posterior, pareto_k=0.9))
    said = explanations.power_scaling(shaky.posterior, parameters(shaky)).text
    assert "unreliable" in said
    assert "threshold" not in said


def test_the_urn_shows_raw_likelihoods(markdown):
    assert "| 0.9 | 0.050 | 0.900 | 1.00 | 0.321 |" in markdown("urn")
    assert "sum to 1 here does not make them probabilities" in markdown("urn")
    assert "no guarantee of coverage" in markdown("urn")


@pytest.mark.parametrize("kind", ["failed", "improper"])
def test_an_unusable_posterior_gets_no_account_of_the_prior(markdown, kind):
    for absent in ("What the prior did", "Credible interval.", "Posterior predictive"):
        assert absent not in markdown(kind)
    assert ("figures/trace-1.svg" in markdown(kind)) == (kind == "failed")


def test_many_parameters_get_a_few_figures_and_a_full_table_later(markdown):
    first_page, _, appendix = markdown("many").partition("## Every parameter")
    assert first_page.partition("\n## ")[0].count("\n| b") == 7  # The focus and the most affected.
    assert markdown("many").count("figures/parameter-") == 6
    assert "figures/parameter-100.svg" in appendix
    assert appendix.partition("\n## ")[0].count("\n| b") == 100


@pytest.mark.parametrize(
    ("kind", "opened"),
    [("coin", []), ("failed", ["Checks on the posterior"]), ("conflict", ["What the prior did"])],
)
def test_a_folded_section_opens_by_itself_if_it_holds_a_problem(saved, kind, opened):
    html = (saved(kind) / "report.html").read_text(encoding="utf-8")
    assert re.findall('<details class="fold" open>\n<summary><h2>(.*?)</h2>', html) == opened
    assert html.index("<h2>Methods</h2>") < html.index("<details")


def test_the_methods_have_what_it_takes_to_repeat_the_fits():
    said = plain(methods(cases.coin()[0]))
    for fact in ("10 rows", "chi-square cutoff", "Beta(2, 2) for p", "4 chains of 250", "seed 7"):
        assert fact in said
    said = plain(methods(cases.failed()[0]))
    assert "failed its checks, and was not used" in said
    assert "Credible" not in said


def test_each_set_of_priors_has_its_row(markdown):
    assert "| sceptical | 0.520 | 0.383 to 0.656 | −0.51 |" in markdown("sets")


def test_a_caveat_about_the_posterior_stands_with_the_table():
    findings, _ = cases.coin()
    noted = replace(findings, posterior=replace(findings.posterior, notes=("A mirror image.",)))
    assert "A mirror image." in notebook_html(noted)


def test_a_contrasting_line_is_given_its_share_of_the_slope(markdown):
    assert "b is 50% as steep" in markdown("views")  # 2 + x against 1 + 2x


def test_the_notebook_gets_an_escaped_fragment():
    html = notebook_html(cases.with_views(*cases.AWKWARD_NAMES)[0])
    assert "The prior makes little difference" in html
    assert "&lt;img src=x&gt;" in html
    assert "<img" not in html


def test_the_index_links_each_report_with_its_headline(tmp_path):
    write_index(tmp_path, {"a #1": cases.coin()[0], "b": cases.failed()[0]})
    html = (tmp_path / "index.html").read_text(encoding="utf-8")
    assert 'href="./a%20%231/report.html"' in html
    assert "The sampler failed" in html
