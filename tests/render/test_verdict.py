from dataclasses import replace
from math import inf

import pytest

from mle_vs_bayes.render.comparison.verdict import verdict

from . import cases


def text(case):
    return " ".join(verdict(case[0]))


def altered(case, estimate=(), **marginal):
    findings, idata = case
    e = replace(findings.mle.estimates[0], **dict(estimate))
    m = replace(findings.posterior.marginals[0], **marginal)
    mle, posterior = (
        replace(findings.mle, estimates=(e,)),
        replace(findings.posterior, marginals=(m,)),
    )
    return replace(findings, mle=mle, posterior=posterior), idata


def test_the_coin_quotes_both_fits_and_the_shift():
    headline, body = verdict(cases.coin()[0])
    assert headline.startswith("The data dominate")
    assert "0.600 (95% confidence interval 0.300 to 0.854)" in body
    assert "0.571 (95% credible interval 0.316 to 0.808)" in body
    assert "0.11 standard errors" in body  # (7/12 - 0.6) / 0.1549


def test_a_bound_on_the_shifts_is_rounded_up():
    # The larger shift is 2.4 / 101 = 0.024 standard errors.
    assert "each peak by less than 0.03 " in text(cases.normal_means("ab", [1.0, 2.4]))


def test_a_boundary_keeps_its_one_sided_bound():
    said = text(cases.EVERY_KIND["boundary"]())
    assert "0.825 to 1.000" in said
    assert "The prior decides where in that range" in said


def test_an_estimate_outside_the_bound_is_not_said_to_lie_within_it():
    said = text(cases.coin(10, 10, 10, 10, "prior decides"))
    assert "outside that range" in said
    assert "where in that range" not in said


def test_an_infinite_mle_is_bounded_only_if_its_interval_has_an_end():
    case = cases.without_mle("infinite")
    assert "no finite estimate of slope: the larger" in text(case)
    assert "0.74 to ∞" in text(case)
    assert "bound" not in text(altered(case, {"lower": -inf}))


def test_an_unidentified_parameter_may_be_constrained_with_others():
    assert "in combination" in text(cases.without_mle("unidentified"))


@pytest.mark.parametrize("status", ["unsupported", "failed"])
def test_without_an_mle_the_posterior_is_given_and_the_prior_is_not_judged(status):
    said = text(cases.without_mle(status))
    assert "cannot be compared" in said
    assert "posterior mean is 3.00" in said
    assert "decides" not in said


def test_a_conflict_gives_the_direction_and_blames_neither_side():
    said = text(cases.EVERY_KIND["conflict"]())
    assert said.startswith("Prior and data conflict over p.")
    assert "down by 6.9 standard errors" in said  # (10/40 - 0.9) / 0.0949
    assert "both the prior and the data" in said


@pytest.mark.parametrize(("case", "word"), [(cases.failed, "failed"), (cases.improper, "improper")])
def test_an_unusable_posterior_is_the_first_line_and_is_never_quoted(case, word):
    findings, _ = case()
    headline, *rest = verdict(findings)
    assert word in headline
    assert "no conclusion" in headline.lower()
    assert findings.posterior.sampling.problem in rest
    assert not any(w in " ".join(rest) for w in ("credible", "posterior mean", "dominate"))


def test_skew_is_reported_apart_from_the_prior_unless_it_is_noise():
    skewed = altered(cases.coin(), mode=0.6, mean=0.45)
    assert "1.0 standard errors below the posterior's peak at 0.600" in text(skewed)
    assert "skew" not in text(altered(skewed, mcse=0.1))


def test_the_urn_is_told_in_probabilities():
    said = text(cases.urn())
    assert "9 times" in said
    assert "from 0.050 under the prior to 0.321" in said
    assert "interval" not in said


def test_sets_of_priors_are_quoted_only_where_usable():
    said = text(cases.prior_sets())
    assert "0.520 under sceptical and 0.800 under enthusiastic" in said
    assert "no usable posterior under flat" in said


def test_rival_peaks_and_dropped_rows_are_mentioned():
    findings, _ = cases.with_views()
    said = " ".join(verdict(replace(findings, mle=replace(findings.mle, notes=("A rival.",)))))
    assert "A rival." in said
    assert "20 rows, and leave out 2 rows" in said


def test_many_parameters_get_a_short_verdict_on_the_most_affected():
    said = text(cases.many())
    assert "matters for 8 parameters" in said
    assert "b[99]" in said
    assert len(said) < 600
