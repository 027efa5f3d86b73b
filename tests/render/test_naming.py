"""The user's words in place of levels, and the methods of a model that has no name."""

from dataclasses import replace
from math import log

import pytest

from mle_vs_bayes.render.comparison.focus import effect_labels
from mle_vs_bayes.render.comparison.overview import methods, overview
from mle_vs_bayes.render.page.escaping import plain
from mle_vs_bayes.render.page.naming import element_words, retold, shown
from mle_vs_bayes.results.comparison import Description, Effect, Effects, Term

from . import cases

ABOUT = Description(
    "",
    names={"event": "Relapse", "arm": "Arm"},
    levels={"arm": {"A": "drug", "A - B": "both"}, "sex": {"1": "Male"}, "sd": {"A": "drug"}},
)


@pytest.mark.parametrize(
    ("write", "text", "expected"),
    [
        (shown, "P(sex = 1)", "P(sex = Male)"),
        (shown, "arm = A, sex = 1.5, dose = 1", "Arm = drug, sex = 1.5, dose = 1"),
        (shown, "arm = A plus", "Arm = A plus"),
        (retold, "The event is that event is 'A'.", "The event is that Relapse is 'A'."),
        (retold, "Where arm is A: n = 1.", "Where Arm is drug: n = 1."),
        (retold, "From lowest to highest, arm is B, A.", "From lowest to highest, Arm is B, drug."),
        (element_words, "sd[A]", "sd[drug]"),
        (element_words, "beta[1]", "beta[1]"),
        (element_words, "sex[1, arm]", "sex[Male, Arm]"),
    ],
)
def test_a_level_is_renamed_only_beside_its_own_column(write, text, expected):
    assert write(ABOUT, text) == expected


@pytest.mark.parametrize(
    ("head", "expected"), [("B - A", "B - drug"), ("C - A - B", "C - both"), ("C - B", "C - B")]
)
def test_a_contrast_has_the_words_for_its_levels(head, expected):
    row = Effect((head, 1.0), None, None)
    effects = Effects("arm", "sex", "difference", "y", ("contrast", "sex"), (row,))
    assert effect_labels(ABOUT, effects, row) == [expected, "Male"]


def test_the_opening_names_the_offset_and_the_base_of_a_log():
    about = replace(ABOUT, model="Linear regression", response="y", log_base=log(2), rows_used=9)
    text = plain(overview(replace(about, formula="log2(y) ~ offset(log(event))")))
    assert text == "Linear regression of log2(y), fitted to 9 rows. Offset: log(Relapse)."


def test_the_methods_describe_a_hand_written_model_by_its_terms():
    findings, _ = cases.pooled()
    terms = (
        Term("mu", "Normal(0, 5)", "prior", 2),
        Term("z", "Normal(0, 1)", "prior", 8),
        Term("y", "Poisson(mu=f(mu, z))", "likelihood", 40),
        Term("extra", "Potential", "likelihood"),
    )
    built_in = replace(findings.description, terms=terms)
    text = plain(methods(replace(findings, description=replace(built_in, hand_written=True))))
    assert "was Poisson(mu=f(mu, z)) for y (40 observations) and a custom term for extra" in text
    assert "variable z (8 values), distributed as Normal(0, 1), was integrated out" in text
    assert "The priors were Normal(0, 5) for mu (2 values)." in text
    assert "Poisson" not in methods(replace(findings, description=built_in))
