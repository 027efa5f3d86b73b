import re
from dataclasses import replace
from math import inf, log

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mle_vs_bayes.render.comparison.claims import Claim
from mle_vs_bayes.render.comparison.verdict import verdict
from mle_vs_bayes.results.comparison import (
    Band,
    Curve,
    CurveView,
    Effect,
    Effects,
    Focus,
    Meaning,
    TermTest,
)
from mle_vs_bayes.results.hypotheses import PValue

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


def regression(mles, about, focus=None, **scales):
    """A result on the named coefficients, of which the first is the focus."""
    findings, _ = cases.normal_means(list(mles), list(mles.values()), **scales)
    marginals = tuple(replace(m, median=m.mean) for m in findings.posterior.marginals)
    about = {"coefficients": tuple(mles), "response": "y", **about}
    return replace(
        findings,
        description=replace(findings.description, **about),
        posterior=replace(findings.posterior, marginals=marginals),
        focus=focus or Focus(next(iter(mles)), is_row=True, row=next(iter(mles))),
    )


def test_the_coin_quotes_both_fits_and_then_the_prior():
    assert verdict(cases.coin()[0]) == [
        "The estimate of p is 0.60 (95% confidence interval 0.30 to 0.85; credible interval 0.32 "
        "to 0.81).",
        "The prior makes little difference.",
    ]


ARM = Meaning(predictor="arm", level="drug", reference="placebo")
DOSE = Meaning(predictor="dose")


# Each row is −0.5 ± 0.196, whose exponential is 0.607 (0.499 to 0.738).
@pytest.mark.parametrize(
    ("meaning", "about", "opening"),
    [
        (
            ARM,
            {},
            "On average, y is 0.50 lower where arm is drug than where it is placebo (95% "
            "confidence interval 0.30 to 0.70; credible interval 0.30 to 0.70).",
        ),
        (
            ARM,
            {"ratio": "odds ratio", "response": "a higher rating", "predictors": ("arm", "age")},
            "The odds of a higher rating are 0.607 times as high where arm is drug as where it is "
            "placebo, adjusted for age (95% confidence interval 0.499 to 0.738;",
        ),
        (DOSE, {"ratio": "rate ratio"}, "The rate of y is 0.607 times as high for each extra unit"),
        (DOSE, {"ratio": "hazard ratio"}, "The hazard is 0.607 times"),
        (DOSE, {"ratio": "time ratio"}, "The median of y is 0.607 times"),
        (DOSE, {"ratio": "mean ratio"}, "On average, y is 0.607 times"),
        (DOSE, {"log_base": log(10)}, "The geometric mean of y is 0.316 times"),
        (replace(DOSE, step=10), {}, "On average, y is 0.50 lower for each rise of 10 in dose"),
        (replace(DOSE, step=-1), {}, "On average, y is 0.50 higher for each extra unit"),
        (replace(DOSE, of_logarithm=True), {}, "On average, y is 0.347 lower for each doubling"),
        (
            ARM,
            {"response": "the chance of death"},
            "The chance of death is 50 percentage points lower where arm is drug than where it is "
            "placebo (95% confidence interval 30 to 70;",
        ),
        (
            DOSE,
            {"names": {"y": "pain", "dose": "mg"}},
            "On average, pain is 0.50 lower for each extra unit of mg",
        ),
        (
            ARM,
            {"levels": {"arm": {"drug": "aspirin"}, "sex": {"placebo": "other"}}},
            "On average, y is 0.50 lower where arm is aspirin than where it is placebo",
        ),
        (Meaning("the pooled effect"), {}, "The pooled effect is −0.50 (95%"),
        (Meaning(), {"ratio": "odds ratio"}, "The odds ratio for b is 0.607 (95%"),
    ],
)
def test_the_first_sentence_is_made_from_what_the_model_declares(meaning, about, opening):
    findings = regression({"b": -0.5}, {"meanings": {"b": meaning}, **about}, se=0.1)
    assert verdict(findings)[0].startswith(opening)


def test_a_row_that_is_itself_a_ratio_is_set_against_1():
    about = {"meanings": {"hr": replace(ARM, ratio="hazard ratio")}, "coefficients": ()}
    first, certainty, _ = verdict(regression({"hr": 1.1}, about, se=0.1))
    assert first.startswith("The hazard is 1.10 times as high where arm is drug as where")
    assert certainty.startswith("Both intervals include “no difference”")


@given(
    mle=st.floats(-50, 50).filter(lambda x: abs(x) > 1e-3),
    se=st.floats(0.01, 20),
    step=st.sampled_from([1, -1]),
)
@settings(max_examples=60, derandomize=True, deadline=None)
def test_the_words_give_back_the_signed_numbers(mle, se, step):
    about = {"meanings": {"b": replace(DOSE, step=step)}}
    first, certainty, *_ = verdict(regression({"b": mle}, about, se=se, prior_sd=1e4))
    number, sign = r"([\d.e−]+)(?: (lower|higher))?", {"lower": -1, "higher": 1}
    found = re.search(rf"is {number} for.*confidence interval {number} to {number};", first)
    ways = [found[2], found[4] or found[6] or found[2], found[6] or found[2]]
    sizes = [float(found[i].replace("−", "-")) for i in (1, 3, 5)]
    value, *ends = (sign[way] * size for way, size in zip(ways, sizes, strict=True))
    expected = [step * mle + z * se for z in (0, -1.96, 1.96)]
    assert [value, *sorted(ends)] == pytest.approx(expected, abs=0.07 * se)
    assert ("Both intervals exclude" in certainty) == (abs(mle) > 1.96 * se)


def test_an_end_is_never_rounded_to_the_null():
    about = {"meanings": {"b": ARM}, "ratio": "odds ratio"}
    assert "interval 1.004 to " in verdict(regression({"b": 0.984}, about, se=0.5))[0]


def test_odds_are_told_apart_from_chances():
    findings = regression({"b": 1.5}, {"meanings": {"b": ARM}, "ratio": "odds ratio"}, se=0.4)
    assert "the ratio of the chances is nearer 1" in verdict(findings)[1]
    band = Band((0.9971, 0.327), (), ())
    view = CurveView("arm", "P(y)", (0, 1), Curve(), band, None, categories=("drug", "placebo"))
    assert "chance is about 99.71% against 33%" in verdict(replace(findings, curves=(view,)))[1]


@pytest.mark.parametrize(
    ("log_time", "hazard", "said"),
    [(0.7, 0.5, "Longer times mean a lower risk"), (-0.7, 2.0, "Shorter times mean a higher risk")],
)
def test_a_hazard_ratio_says_why_it_points_the_other_way(log_time, hazard, said):
    meanings = {"b": ARM, "hr": replace(ARM, ratio="hazard ratio")}
    about = {"meanings": meanings, "ratio": "time ratio", "coefficients": ("b",)}
    second = verdict(regression({"b": log_time, "hr": hazard}, about, se=0.1))[1]
    assert f"{said} of the event at any moment: that risk, the hazard, is {hazard}" in second


def test_an_interaction_is_a_difference_of_differences():
    about = {"meanings": {"arm[T.drug]": ARM, "dose": DOSE}, "predictors": ("arm", "dose")}
    first = verdict(regression({"arm[T.drug]:dose": 3.0}, about))[0]
    assert first.startswith("The change in y per unit of dose is 3.0 higher where arm is drug")
    assert "adjusted" not in first


def test_of_many_levels_the_largest_is_told_and_called_that():
    meanings = {f"g[{k}]": Meaning(predictor="g", level=k, reference="a") for k in "bcde"}
    mles = dict(zip(meanings, [1.0, -6.0, 3.0, 0.5], strict=True))
    first, rest, _ = verdict(regression(mles, {"meanings": meanings}, Focus("g", row="g[b]")))
    assert "6.0 lower where g is c than where it is a" in first
    assert "This comparison is the largest of 4;" in rest
    assert "Of the 4 confidence intervals, 2 include" in rest


def test_a_later_claim_repeats_only_what_has_changed():
    first = Claim(
        None, "y is", "difference", (" where g is b", " than where it is a", ", adjusted")
    )

    def rest(*where, kind="difference"):
        return "".join(replace(first, where=where, kind=kind).after(first).where)

    assert rest(" where g is c", *first.where[1:]) == " where g is c"
    assert rest(" where g is b", " than where it is c") == " where g is b than where it is c"
    assert rest(" where g is b", " as where it is a", kind="ratio") == ""


def test_a_nuisance_parameter_is_left_to_the_table():
    findings = regression({"b": 1.0, "sigma": 90.0}, {"coefficients": ("b",)})
    assert findings.posterior.marginals[1].influence == "prior matters"
    assert "sigma" not in " ".join(verdict(findings))
    assert verdict(findings)[-1] == "The prior makes little difference."


def test_a_boundary_keeps_its_one_sided_bound():
    said = text(cases.EVERY_KIND["boundary"]())
    assert "is 1, at the edge of its range (95% confidence interval 0.825 to 1.000" in said
    assert (
        "The prior, Beta(1, 1), decides the answer: with it the estimate is 0.917" in said
    )  # 11 / 12


def test_an_infinite_mle_is_bounded_only_if_its_interval_has_an_end():
    case = cases.without_mle("infinite")
    assert "no finite estimate for slope, since the larger" in text(case)
    assert "0.74 to ∞" in text(case)
    assert "confidence" not in text(altered(case, {"lower": -inf}))


@pytest.mark.parametrize("status", ["unsupported", "failed"])
def test_without_an_mle_the_posterior_is_given_and_the_prior_is_not_judged(status):
    said = text(cases.without_mle(status))
    assert "With the prior, the estimate of slope is 3.0" in said
    assert "could not be measured" in said
    assert "decides" not in said


def test_a_conflict_gives_the_other_estimate_and_blames_neither_side():
    first, said, *_ = verdict(cases.EVERY_KIND["conflict"]()[0])
    assert "With the prior, the estimate is 0.262 (credible" in first  # 11 / 42
    assert said.startswith("Prior and data conflict.")
    assert "Check both" in said


@pytest.mark.parametrize(("case", "word"), [(cases.failed, "failed"), (cases.improper, "improper")])
def test_an_unusable_posterior_is_the_first_line_and_is_never_quoted(case, word):
    findings, _ = case()
    headline, *rest = verdict(findings)
    assert word in headline
    assert "no conclusion" in headline.lower()
    assert findings.posterior.sampling.problem in rest
    assert not any(w in " ".join(rest) for w in ("credible", "posterior mean", "prior makes"))


def test_the_urn_is_told_in_probabilities():
    said = text(cases.urn())
    assert "9 times" in said
    assert "from 0.050 under the prior to 0.321" in said
    assert "interval" not in said


def test_sets_of_priors_are_quoted_only_where_usable():
    assert verdict(cases.prior_sets()[0])[1] == (
        "The prior used for that interval makes little difference, but others would: the estimate "
        "runs from 0.52 under the sceptical prior to 0.80 under the enthusiastic prior. There is "
        "no usable posterior under the flat prior."
    )


def test_the_sets_under_which_an_interval_holds_zero_are_named():
    findings, _ = cases.normal_means(["b"], [2.2])
    sceptic = cases.normal_means(["b"], [2.2], prior_sd=1)[0].posterior
    said = " ".join(verdict(replace(findings, alternatives=(replace(sceptic, name="sceptic"),))))
    assert "includes 0 only under the sceptic prior." in said


def test_a_rival_peak_is_mentioned():
    findings, _ = cases.with_views()
    assert "A rival." in verdict(replace(findings, mle=replace(findings.mle, notes=("A rival.",))))


def test_a_default_that_matters_is_owned_up_to():
    case = cases.coin(influence="prior matters")
    said = text(altered(case, end_shift=0.2, flat_lower=0.3, flat_upper=0.9, default_prior=True))
    assert "The default prior matters" in said
    assert "under flat priors the credible interval would be 0.30 to 0.90" in said
    assert '--prior "p=' in said


@pytest.mark.parametrize(("shift", "influence"), [(0.07, "data dominate"), (0.09, "prior matters")])
def test_a_shift_within_its_error_of_the_threshold_is_borderline(shift, influence):
    case = altered(cases.coin(), end_shift=shift, influence=influence)
    assert "borderline" in text(altered(case, end_shift_mcse=0.01))
    assert "borderline" not in text(altered(case, end_shift_mcse=0.001))


def test_a_stated_range_is_called_an_assumption():
    findings, _ = cases.coin()
    about = replace(findings.description, bounds={"p": (0.5, inf)})
    assert "p from 0.5 to ∞. That is an assumption" in text((replace(findings, description=about),))


def test_a_prior_that_moves_the_estimate_gives_each_fit_its_own():
    moved = text(cases.coin(6, 10, 1, 5, influence="prior matters"))
    assert re.search(
        r"From the data alone, .* 0\.60 .*With the prior, the estimate is 0\.44", moved
    )
    assert "From the data alone" not in text(cases.coin(6, 10, 2, 2, influence="prior matters"))


@pytest.mark.parametrize(
    ("mles", "lead", "said"),
    [
        ([1, 3, 2], "L1", "Of the 3 confidence intervals"),
        ([1, inf, 4, 2], "L2", "the largest of the 3 with a finite estimate"),
        ([inf] * 4, "", "choose another with --reference"),
    ],
)
def test_the_level_that_differs_most_leads_and_an_infinite_one_is_not_called_largest(
    mles, lead, said
):
    rows = [f"g[T.L{i}]" for i in range(len(mles))]
    meanings = {r: Meaning(predictor="g", level=r[4:6], reference="base") for r in rows}
    finite = {row: min(value, 9) for row, value in zip(rows, mles, strict=True)}
    findings = regression(finite, {"meanings": meanings}, Focus("g", row=rows[0]))
    estimates = tuple(
        replace(e, status="infinite", value=inf, upper=inf) if value == inf else e
        for e, value in zip(findings.mle.estimates, mles, strict=True)
    )
    headline, *rest = verdict(replace(findings, mle=replace(findings.mle, estimates=estimates)))
    assert lead in headline
    assert said in " ".join(rest)


def by_dose(values, scale="difference", by="dose", terms=()):
    """A result whose focus has these contrasts."""
    labels = [(f"{arm} {'/' if scale == 'ratio' else '-'} a", "1")[: 1 + bool(by)] for arm in "bc"]
    findings = regression(dict(zip("bc", values, strict=True)), {"predictors": ("arm", "dose")})
    fits = zip(labels, findings.mle.estimates, findings.posterior.marginals, strict=True)
    index = ("contrast", by)[: 1 + bool(by)]
    effects = Effects("arm", by, scale, "y", index, tuple(Effect(*fit) for fit in fits))
    return replace(findings, focus=Focus("arm", by=by, row="b", contrasts=effects, terms=terms))


def test_a_fifth_is_a_larger_ratio_than_a_doubling():
    assert "where arm is c as where it is a" in verdict(by_dose([2.0, 0.2], "ratio", by=None))[0]


def test_effects_by_another_predictor_come_with_the_test_of_their_interaction():
    terms = (
        TermTest("arm", 1, PValue(0.001), 5.0),
        TermTest("C(dose, contr.sum):arm", 1, PValue(0.4), log(0.2)),
    )
    said = "interaction of arm and dose, p = 0.40 and BF₁₀ = 0.20, moderate evidence for no inter"
    assert said in verdict(by_dose([1.0, 3.0], terms=terms))[1]
    assert "interaction" not in verdict(by_dose([1.0, 3.0], terms=terms[:1]))[1]


@pytest.mark.parametrize(("lower", "hedged"), [(0.05, True), (-0.05, True), (0.5, False)])
def test_a_flat_interval_that_ends_within_its_error_of_the_null_is_hedged(lower, hedged):
    case = regression({"x": 3.0}, {}), None
    case = altered(case, influence="prior matters", end_shift=0.2, flat_lower=lower, flat_upper=5)
    assert ("too near" in text(case)) is hedged
