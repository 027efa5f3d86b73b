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


def measured(case, **fields):
    findings, idata = altered(case, **fields)
    return replace(findings, posterior=replace(findings.posterior, flat_method="importance")), idata


def test_the_headline_covers_every_set_of_priors():
    headline = verdict(cases.prior_sets()[0])[0]
    assert headline == (
        "The answer depends on the prior: the prior matters under sceptical and enthusiastic; "
        "the data dominate under the main priors."
    )


def test_the_sets_under_which_an_interval_holds_zero_are_named():
    findings, _ = cases.normal_means(["b"], [2.2])
    sceptic = cases.normal_means(["b"], [2.2], prior_sd=1)[0].posterior
    said = " ".join(verdict(replace(findings, alternatives=(replace(sceptic, name="sceptic"),))))
    assert "includes 0 under sceptic, and excludes it under the main priors" in said


def test_an_account_leads_with_the_interval_that_changed_and_owns_up_to_a_default():
    case = cases.coin(influence="prior matters")
    said = verdict(
        measured(case, end_shift=0.2, flat_lower=0.3, flat_upper=0.9, default_prior=True)[0]
    )
    assert said[1].startswith("Under flat priors the 95% credible interval for p would be 0.300 to")
    assert '--prior "p=Beta(2, 2)"' in " ".join(said)


def test_a_regression_is_told_by_its_coefficient_and_its_ratio():
    findings, _ = cases.normal_means(["Intercept", "dose"], [40.0, -0.5], se=0.1, prior_sd=1.5)
    about = replace(findings.description, coefficients=("dose",), ratio="odds ratio")
    findings = replace(findings, description=about)
    marginals = tuple(replace(m, median=m.mean) for m in findings.posterior.marginals)
    findings = replace(findings, posterior=replace(findings.posterior, marginals=marginals))
    said = " ".join(verdict(findings))
    assert "the coefficient of dose at −0.500" in said
    assert "odds ratio is 0.607 (0.499 to 0.738)" in said  # exp(-0.5 ± 0.196)
    assert findings.ratios().loc["dose", "mle"] == pytest.approx(0.6065307)


def test_a_stated_range_is_called_an_assumption():
    findings, _ = cases.coin()
    about = replace(findings.description, bounds={"p": (0.5, inf)})
    assert "p from 0.5 to ∞. That is an assumption" in text((replace(findings, description=about),))


def test_small_pulls_that_add_up_are_mentioned():
    findings, _ = cases.normal_means("ab", [1.0, 1.5])
    marginals = tuple(replace(m, end_shift=0.045) for m in findings.posterior.marginals)
    posterior = replace(findings.posterior, marginals=marginals, joint_shift=0.9)
    said = " ".join(verdict(replace(findings, posterior=posterior)))
    assert "by as much as 5% of its width" in said
    assert "moves by 0.9 standard errors" in said


def test_the_headline_keeps_each_sets_parameters_apart():
    findings, _ = cases.normal_means("ab", [1.0, 2.0])

    def doubting(label, position):
        marginals = list(findings.posterior.marginals)
        marginals[position] = replace(marginals[position], mean=0.1, influence="prior matters")
        return replace(findings.posterior, name=label, marginals=tuple(marginals))

    headline = verdict(replace(findings, alternatives=(doubting("one", 0), doubting("two", 1))))[0]
    assert "matters for a under one; the prior matters for b under two; the data" in headline


def test_a_mean_that_far_draws_rule_is_disowned():
    case = cases.normal_means("r", [1.0])
    assert "far draws" not in text(altered(case, median=1.0))
    assert "far draws rule the posterior mean and SD of r" in text(altered(case, sd=60, median=1.0))
