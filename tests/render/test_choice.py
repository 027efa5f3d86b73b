"""Which criteria get a say in a choice between models."""

import pytest

from mle_vs_bayes.render.choice.figure import gap_figure
from mle_vs_bayes.render.choice.preferences import LOO_NOISE
from mle_vs_bayes.render.choice.tables import criteria_table
from mle_vs_bayes.render.choice.verdict import verdict_block
from mle_vs_bayes.render.page.escaping import plain
from mle_vs_bayes.results.choice import Candidate, ChoiceFindings, Loo
from mle_vs_bayes.results.comparison import Description


def choice(lead, high_k=(0, 0)):
    """AIC and BIC prefer the small model, and LOO the large one by its `lead`."""
    about, errors = Description("Which?"), {"small": 0.5, "large": 0.5}
    loos = [Loo(elpd, 3, 2, 0.9, k, 20, errors) for elpd, k in zip((0, lead), high_k, strict=True)]
    small = Candidate("small", about, 1, 20, -50.0, loo=loos[0])
    return ChoiceFindings(
        about, (small, Candidate("large", about, 3, 20, -50.0, loo=loos[1])), 0.95
    )


def said(findings):
    return [plain(paragraph) for paragraph in verdict_block(findings).paragraphs]


@pytest.mark.parametrize(("share", "votes"), [(0.9, False), (1.1, True)])
def test_a_lead_in_loo_that_another_seed_could_reverse_has_no_say(share, votes):
    headline, *rest = said(choice(share * LOO_NOISE))
    assert ("LOO prefers large" in headline) == ("disagree" in headline) == votes
    assert "LOO puts large ahead" in " ".join(rest)


def test_a_lead_that_rests_on_unreliable_weights_is_neither_quoted_nor_drawn():
    findings = choice(9, high_k=(0, 2))
    headline, *rest = said(findings)
    assert headline.startswith("AIC and BIC prefer small.")
    assert "LOO is left out, since it is not reliable for 2 observations of large" in rest[1]
    assert "LOO puts" not in " ".join(rest)
    assert [panel.stem for panel in gap_figure(findings).panels] == ["gaps-aic", "gaps-bic"]
    assert ["unreliable" in row[-2] for row in criteria_table(findings).rows] == [False, True]


def test_a_lead_over_a_model_that_its_weights_flatter_still_counts():
    headline, *rest = said(choice(9, high_k=(2, 0)))
    assert "LOO prefers large" in headline
    assert "not reliable for 2 observations of small" in " ".join(rest)
