"""What a report says of group effects."""

import json
from dataclasses import replace
from math import nan
from xml.etree import ElementTree

import pandas as pd
import pytest

from mle_vs_bayes.render.comparison import explanations
from mle_vs_bayes.render.comparison.exports import save
from mle_vs_bayes.render.comparison.figures.pooling import ALONE, SHRUNK, pooling_figure
from mle_vs_bayes.render.comparison.hierarchy import (
    approximation_sentences,
    hierarchy_blocks,
    zero_sd_sentence,
)
from mle_vs_bayes.render.page.escaping import plain
from mle_vs_bayes.results import storage
from mle_vs_bayes.results.hierarchy import Integration

from . import cases


def texts(panel):
    return set(ElementTree.fromstring(panel.svg).itertext())


def test_the_report_leads_with_parameters_and_keeps_single_groups_for_later(saved):
    first, _, rest = (saved("pooled") / "report.md").read_text("utf-8").partition("\n## ")
    assert "| tau | 0 (boundary)" in first
    assert "| theta" not in first
    assert "figures/pooling-1.svg" in first  # With no predictor, the groups are the data.
    assert "\n## The groups" in rest
    assert "--latent none" in rest
    assert "| tau | 0 | 0.75 |" in rest
    assert "| theta\\[0\\] | latent |" in rest


def test_a_scaled_effect_is_named_as_the_one_whose_distribution_has_parameters():
    findings = cases.pooled()[0]
    groups = tuple(replace(group, source="z") for group in findings.hierarchy.groups)
    hierarchy = replace(findings.hierarchy, latent=("z",), groups=groups)
    blocks = hierarchy_blocks(replace(findings, hierarchy=hierarchy))
    (text,) = (plain(b.text) for b in blocks if getattr(b, "lead", "") == "What is latent.")
    assert text.startswith("theta was taken as latent, because its distribution depends on")
    assert "z holds the effects before they are scaled" in text


def test_the_effects_are_saved_and_come_back(saved):
    out, effects = saved("pooled"), cases.pooled()[0].hierarchy.effects()
    in_csv = pd.read_csv(out / "effects.csv", index_col=0)
    in_json = pd.DataFrame(json.loads((out / "summary.json").read_text("utf-8"))["effects"])
    for table in (in_csv, in_json.set_index("effect"), storage.read(out)[0].hierarchy.effects()):
        pd.testing.assert_frame_equal(table, effects)
    assert (out / "effects.tex").read_text("utf-8").count("theta") == 8


def test_ratios_are_saved_where_there_are_any(tmp_path):
    findings, idata = cases.normal_means(["dose"], [1.0])
    about = replace(findings.description, coefficients=("dose",), ratio="odds ratio")
    save(replace(findings, description=about), idata, tmp_path)
    assert pd.read_csv(tmp_path / "ratios.csv")["mle"].tolist() == pytest.approx([2.718281828])


def test_the_cutoff_is_named_row_by_row():
    findings, _ = cases.pooled()
    said = plain(explanations.cutoff(findings.mle, findings.hierarchy).text)
    for_mu, _, for_tau = said.partition("For tau,")
    assert "t distribution" in for_mu and "with 7 degrees of freedom" in for_mu
    assert "chi-square" not in for_mu and "chi-square" in for_tau
    estimates = tuple(replace(e, dof=float("nan")) for e in findings.mle.estimates)
    without = explanations.cutoff(
        replace(findings.mle, estimates=estimates), findings.hierarchy
    ).text
    assert "t distribution" not in without


def test_an_sd_of_zero_is_no_finding_that_the_groups_are_alike():
    said = plain(zero_sd_sentence(cases.pooled()[0]))
    assert "0 for tau does not mean that the groups are alike" in said
    assert "as large as 4.25" in said
    assert zero_sd_sentence(cases.pooled(group_sds=())[0]) == ""


@pytest.mark.parametrize(("error", "refused"), [(0.4, False), (nan, True)])
def test_nothing_is_concluded_from_an_approximation_whose_check_failed(error, refused):
    integration = Integration("laplace", error=error, finding="What was found.")
    said = approximation_sentences(cases.pooled(integration=integration)[0])
    assert "approximate. What was found." in said
    assert ("no conclusion" in said) == refused
    assert approximation_sentences(cases.pooled()[0]) == ""


def test_a_thousand_groups_are_drawn_by_rank():
    figure = pooling_figure(cases.pooled(1000)[0].hierarchy, 0.95, with_posterior=True)
    (panel,) = figure.panels
    assert "Rank of the group" in texts(panel)
    assert len(panel.svg) < 60_000
    assert "Of 1,000 groups, 150 are drawn" in figure.caption


@pytest.mark.parametrize("transposed", [False, True])
def test_each_term_gets_a_panel_with_the_groups_named(transposed):
    hierarchy = cases.pooled(6)[0].hierarchy
    groups, terms = ["Smith, A", "Smith2", "<b>"], ["Intercept", "days"]
    axes = (terms, groups) if transposed else (groups, terms)
    names = tuple(f"who[{a}, {b}]" for a in axes[0] for b in axes[1])
    group = replace(hierarchy.groups[0], names=names, shape=tuple(map(len, axes)))
    figure = pooling_figure(replace(hierarchy, groups=(group,)), 0.95, with_posterior=False)
    for panel, term in zip(figure.panels, terms, strict=True):
        assert {f"who, {term}", *groups} <= texts(panel)
    assert figure.key[:2] == [ALONE, SHRUNK]
    assert "osterior" not in figure.caption + "".join(mark.label for mark in figure.key)
