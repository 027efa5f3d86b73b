"""The answer in a few plain sentences: the focus from both fits, then what the prior did."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from mle_vs_bayes.render.comparison.claims import (
    CLOSE,
    NO_ESTIMATE,
    Claim,
    claims,
    contrast_claims,
    declared_ratio,
    row_claim,
)
from mle_vs_bayes.render.comparison.discrete import discrete_answer
from mle_vs_bayes.render.comparison.hierarchy import approximation_sentences
from mle_vs_bayes.render.comparison.hypotheses.remarks import in_brief
from mle_vs_bayes.render.comparison.hypotheses.tested import tested
from mle_vs_bayes.render.comparison.misfit import misfit_paragraph, unchecked_sentences
from mle_vs_bayes.render.comparison.parameters import (
    judged,
    parameters,
    trusted,
)
from mle_vs_bayes.render.comparison.prior_effect import prior_effect
from mle_vs_bayes.render.page.document import Verdict
from mle_vs_bayes.render.page.escaping import name, renamed
from mle_vs_bayes.render.page.evidence import bayes_factor_equals, grade, p_equals
from mle_vs_bayes.render.page.naming import level_words, predictors_in, shown
from mle_vs_bayes.render.page.numbers import exact, percent, probability, rough_percent, significant
from mle_vs_bayes.render.page.phrases import capitalised, count, names, sentences, series
from mle_vs_bayes.results.comparison import Description, Findings, Focus, Meaning, TermTest

MOST_CLAIMS = 3
MOST_TESTS = 2

_UNUSABLE = {
    "improper": "The posterior is improper, so there is no Bayesian fit and no conclusion about "
    "the prior.",
    "failed": "The sampler failed its checks: do not use the posterior's numbers. No conclusion is "
    "drawn about the prior.",
}


def verdict(findings: Findings) -> list[str]:
    """Return the answer as plain text: a headline, then short paragraphs."""
    return verdict_block(findings).as_text()


def verdict_block(findings: Findings) -> Verdict:
    """Return the answer as a block of a page."""
    about, sampling = findings.description, findings.posterior.sampling
    rows = parameters(findings)
    every = claims(findings, rows)
    told = _told(findings, every)
    first, *rest = [_answer(findings, told[0]), *_others(findings, told, every)]
    lead: Claim | None = told[0]
    if classified := _classification(findings):
        first, rest, told, lead = classified, [], [], None
        every = [row_claim(about, p) for p in judged(rows)]
    if trusted(findings):
        certainty = _certainty(findings, lead, alone=len(every) == 1) if lead else ""
        gloss = sentences(_as_a_fall(lead), _as_chances(findings, lead)) if lead else ""
        rest = [sentences(gloss, certainty, _both_sides(findings, lead) if lead else "", *rest)]
        rest.append(prior_effect(findings, lead, every, judged(rows)))
    else:
        rest = [sampling.problem, f"The likelihood's results are not affected. {first}", *rest]
        first = _UNUSABLE[sampling.status]
    tests, misfit = tested(findings), misfit_paragraph(findings.fit_checks)
    nulls = {c.row.name: c.tested(findings)[1] for c in told if len(every) == len(tests) == 1}
    words = {
        level: level_words(about, check.against, level)
        for check in findings.fit_checks.flagged
        for level in check.groups
    }
    words |= about.names | {p.name: p.shown for p in rows if p.coefficient}
    paragraphs = [
        first,
        *rest,
        sentences(*(in_brief(t, nulls.get(t.row.name, "")) for t in tests[:MOST_TESTS])),
        f"The table of tests has {len(tests) - MOST_TESTS:,} more." * (len(tests) > MOST_TESTS),
        misfit and f"Caution: the model fails a check. {renamed(misfit, words)}",
        approximation_sentences(findings),
        sentences(
            _assumed(findings), *findings.mle.notes, unchecked_sentences(findings.fit_checks)
        ),
    ]
    return Verdict(
        [text for text in paragraphs if text], warning=bool(misfit) or not trusted(findings)
    )


def _told(findings: Findings, every: Sequence[Claim]) -> list[Claim]:
    """Of a factor's levels, lead with the one that differs most, and keep only that of many."""
    largest = max(every, key=_size)
    if len(every) > MOST_CLAIMS:
        return [largest]
    return sorted(every, key=lambda claim: _compares_levels(findings) and claim is not largest)


def _compares_levels(findings: Findings) -> bool:
    return bool(findings.focus and not (findings.focus.is_row or findings.focus.by))


def _size(claim: Claim) -> float:
    """Less than 0 for an estimate that is missing or infinite."""
    value = claim.row.estimate.value
    # Among ratios, a half is as far from no difference as a doubling.
    size = abs(math.log(max(value, 1e-300)) if claim.null == 1 else value - claim.null)
    return size if math.isfinite(size) else -1


def _one_of_many(findings: Findings, every: Sequence[Claim]) -> str:
    finite = sum(math.isfinite(claim.row.estimate.value) for claim in every)
    if finite == len(every):
        return f"This comparison is the largest of {len(every):,}; the table has the rest."
    if finite:
        return (
            f"Of {len(every):,} comparisons, this is the largest of the {finite:,} with a finite "
            "estimate; the table has the rest."
        )
    hint = " The reference level may be the cause: choose another with --reference."
    return (
        f"Nor has any of the other {len(every) - 1:,} comparisons a finite estimate."
        + hint * bool(findings.focus and not findings.focus.contrasts)
    )


def _answer(findings: Findings, claim: Claim, *, brief: bool = False) -> str:
    """The estimate from the data alone, with both intervals."""
    p, e, m = claim.row, claim.row.estimate, claim.row.marginal
    level, sound = percent(findings.mle.ci_prob), trusted(findings)
    if e.discrete and e.status == "ok":
        return discrete_answer(p, with_posterior=sound)
    confidence = f"{level} confidence interval {claim.interval(e.lower, e.upper, e.value)}"
    if math.isnan(e.lower) and math.isnan(e.upper):
        confidence = "no confidence interval was found"
    if e.status in NO_ESTIMATE:
        way = "larger" if claim.scale(e.value) > claim.scale(0) else "lower"
        bounded = e.status == "infinite" and any(map(math.isfinite, (e.lower, e.upper)))
        lack = NO_ESTIMATE[e.status].format(p.subject, way)
        credible = f"{level} credible interval {claim.interval(m.lower, m.upper, claim.centre)}"
        ends = f" ({confidence})" * bounded
        if sound:
            ends = f"; {confidence}" * bounded
            return f"{lack}. With the prior, {claim.says(claim.centre)} ({credible}{ends})."
        return f"{lack}{ends}."
    if sound and claim.apart and not brief:
        credible = f"credible interval {claim.interval(m.lower, m.upper, claim.centre)}"
        return (
            f"From the data alone, {claim.says(e.value)} ({confidence}). With the prior, the "
            f"estimate is {claim.amount(claim.centre)} ({credible})."
        )
    credible = f"; credible interval {claim.interval(m.lower, m.upper, e.value)}" * sound
    both = f"{confidence}{credible}"
    if brief:
        both = both.removeprefix(f"{level} ").replace(" interval ", " ")
    edge = ", at the edge of its range" * (e.status == "boundary")
    return f"{capitalised(claim.says(e.value))}{edge} ({both})."


def _as_a_fall(claim: Claim) -> str:
    """A reader may miss that "0.79 times as high" is lower."""
    if claim.kind != "ratio" or claim.apart or claim.row.estimate.status in NO_ESTIMATE:
        return ""
    fall = 100 * (1 - claim.scale(claim.row.estimate.value))
    return f"That is {significant(fall, 2)}% lower." if 0 < fall < 99 else ""


def _as_chances(findings: Findings, claim: Claim) -> str:
    """A reader may take odds for chances. The figure of the data may have those of two levels."""
    about = findings.description
    if not (claim.kind == "ratio" and claim.subject.startswith("the odds of ")):
        return ""
    if claim.row.estimate.status in NO_ESTIMATE:
        return ""
    meaning, (view, *others) = (
        about.meanings.get(claim.row.name, Meaning()),
        findings.curves or [None],
    )
    if view and view.mle and view.x_label == meaning.predictor and not others:
        fitted = dict(zip(view.categories, view.mle.centre, strict=False))
        chances = [fitted.get(level, math.nan) for level in (meaning.level, meaning.reference)]
        if all(0 < chance < 1 for chance in chances):
            average = "average " * bool(about.predictors[1:] or about.groups)
            return (
                f"Odds are not chances: from the data alone, the {average}chance is about "
                f"{' against '.join(map(rough_percent, chances))}."
            )
    return "Odds are not chances: the ratio of the chances is nearer 1."


def _others(findings: Findings, told: Sequence[Claim], every: Sequence[Claim]) -> Iterator[str]:
    """The other comparisons, a lone difference as a ratio, and the predictor as a whole."""
    about, focus, more = findings.description, findings.focus, list(told[1:])
    if focus and focus.ratios and len(every) == 1 and every[0].kind == "difference":
        more = contrast_claims(about, focus.ratios)
    if focus and len(every) == 1 and not about.interactions:
        more += declared_ratio(findings, focus.row)
    if len(told) > 1 and _compares_levels(findings) and all(_size(c) >= 0 for c in told):
        yield f"This comparison is the largest of {len(told)}."
    for claim in more:
        yield _answer(findings, claim.after(told[0]), brief=True)
    if len(told) < len(every):
        yield _one_of_many(findings, every)
    # A summing-up would be too sure of itself beside a model that fails a check.
    several = len(every) > 1 and not findings.fit_checks.flagged
    if several and all(c.row.estimate.lower < c.row.estimate.upper for c in every):
        holding = sum(c.row.estimate.lower < c.null < c.row.estimate.upper for c in every)
        some = {0: "none" if every[2:] else "neither", len(every): "each"}.get(holding, holding)
        verb = "include" if 1 < holding < len(every) else "includes"
        yield f"Of the {len(every):,} confidence intervals, {some} {verb} “no difference”."
    if focus and focus.by and several:
        yield _interaction(findings, focus, focus.by)
    if focus and not (focus.is_row or focus.by):
        unclear = all(c.row.estimate.lower < c.null < c.row.estimate.upper for c in every)
        yield _as_a_whole(findings, focus, several=several, unclear=unclear)
        if partners := about.interactions.get(focus.row, ()):  # It was averaged away.
            x, others = name(shown(about, focus.name)), names([shown(about, c) for c in partners])
            yield f"The model lets the effect of {x} differ with {others}; see the figure."
            if len(partners) == 1 and not findings.fit_checks.flagged:
                yield _interaction(findings, focus, *partners)


def _both_sides(findings: Findings, claim: Claim) -> str:
    """Give the two effects that an interaction compares."""
    row, *levels = claim.baseline or [""]
    own = next((e for e in findings.mle.estimates if e.name == row), None)
    if not own or {own.status, claim.row.estimate.status} - {"ok", "approximate"}:
        return ""
    values = own.value, own.value + claim.row.estimate.value
    one, other = (claim.digits.number(claim.scale(value)) for value in values)
    return f"The two values compared are {one} for {levels[0]} and {other} for {levels[1]}."


def _as_a_whole(findings: Findings, focus: Focus, *, several: bool, unclear: bool) -> str:
    """Give one test of several levels."""
    about = findings.description
    x = name(shown(about, focus.name))
    if not (several and (term := _term(about, focus, focus.name))):
        return ""
    said = f"Comparing all values of {x} at once, {_tests(findings, term, 'a difference')}"
    if unclear and not focus.contrasts and term.p.value < 1 - findings.mle.ci_prob:
        said += (
            ". So they seem to differ, though none clearly does from the reference level; "
            f"--focus {name(focus.name)} compares every pair"
        )
    return f"{said}."


def _interaction(findings: Findings, focus: Focus, by: str) -> str:
    """That one interval excludes the null and another does not is no test of their difference."""
    about = findings.description
    if not (term := _term(about, focus, focus.name, by)):
        return ""
    both = names([shown(about, focus.name), shown(about, by)])
    # The contrasts are on the response's scale, where effects can differ with no such term.
    scale = " on the model's own scale" * bool(about.link != "identity" or about.log_base)
    return f"For the interaction of {both}{scale}, {_tests(findings, term, 'an interaction')}."


def _term(about: Description, focus: Focus, *columns: str) -> TermTest | None:
    """Find the test of the one term that has just these columns, however they are transformed."""
    own = [term for term in focus.terms if predictors_in(about, term.name) == set(columns)]
    return own[0] if len(own) == 1 and math.isfinite(own[0].p.value) else None


def _tests(findings: Findings, term: TermTest, effect: str) -> str:
    said = p_equals(term.p.value, 1 - findings.mle.ci_prob)
    if not math.isfinite(log_bf := term.log_bf10):
        return said
    favoured = effect if log_bf > 0 else f"no {effect.split()[1]}"
    return f"{said} and {bayes_factor_equals(log_bf)}, {grade(log_bf)} evidence for {favoured}"


def _certainty(findings: Findings, claim: Claim, *, alone: bool) -> str:
    """Say whether the intervals hold the null, and why if only one does."""
    e, m, (null, words) = claim.row.estimate, claim.row.marginal, claim.tested(findings)
    ends = e.lower, e.upper
    unknown = any(map(math.isnan, ends)) or all(map(math.isinf, ends))
    if e.discrete or e.status == "unidentified" or null in ends or unknown:
        return ""
    confidence, credible = e.lower < null < e.upper, m.lower < null < m.upper
    asked = not math.isnan(claim.null) or any(t.parameter == e.name for t in findings.tests)
    if not (asked or (claim.scale is float and (confidence or credible))):
        return ""
    close = bool(min(abs(null - m.lower), abs(null - m.upper)) < CLOSE * (m.upper - m.lower))
    if confidence and credible:
        unsettled = ", so the direction is not settled" * (null in (0, claim.null))
        return f"Both intervals include {words}{unsettled}." * alone
    if not (confidence or credible):
        if (e.lower > null) != (m.lower > null):
            return f"The fits disagree: their intervals lie on opposite sides of {words}."
        but = _despite_misfit(findings, claim, null) or ", the credible one only just" * close
        return f"Both intervals exclude {words}{but}." * alone
    cause = {
        "prior": ", and the prior is the cause",
        "shape": ", as it would under flat priors",
        "kept": f", perhaps because of the prior of {names(m.others_kept)}",
        "near": ", but that is too close to call",
        "noise": ", but that is too close to call",
    }.get(m.zero if null == 0 else "", "")
    if close and not cause:
        cause = ", but that is too close to call"
    one, other = ("includes", "excludes") if confidence else ("excludes", "includes")
    return (
        f"The fits disagree: the confidence interval {one} {words} and the credible interval "
        f"{other} it{cause}."
    )


def _despite_misfit(findings: Findings, claim: Claim, null: float) -> str:
    """Say whether a finding would survive too much variance, scaling as quasi-likelihood does."""
    if not (flagged := findings.fit_checks.flagged):
        return ""
    e = claim.row.estimate
    wider = [c.factor for c in flagged if c.kind == "dispersion" and c.factor > 1]
    if not (wider and claim.row.coefficient and e.status == "ok" and not findings.hierarchy):
        return ", but that rests on a model that fails a check"
    if e.value + wider[0] * (e.lower - e.value) < null < e.value + wider[0] * (e.upper - e.value):
        return ", but they are too narrow. Corrected, they would include it, so this may be chance"
    return ". They are too narrow, but would still exclude it if corrected"


def _classification(findings: Findings) -> str:
    """A classifier is about its classes, unless the user asks about a row."""
    view, focus = findings.classes, findings.focus
    if view is None or (focus and focus.asked) or not (view.plug_in and view.predictive):
        return ""
    alone, with_prior = float(np.mean(view.plug_in)), float(np.mean(view.predictive))
    some = "a sample of " * (len(view.plug_in) < findings.description.rows_used)
    return (
        f"In {some}{count(len(view.plug_in), 'fitted row')}, the model gives a row's own class an "
        f"average probability of {probability(alone)} from the data alone, and "
        f"{probability(with_prior)} with the prior. New rows will usually fare worse."
    ) * math.isfinite(alone + with_prior)


def _assumed(findings: Findings) -> str:
    bounds = findings.description.bounds
    ranges = [f"{name(row)} from {exact(a)} to {exact(b)}" for row, (a, b) in bounds.items()]
    stated = series(ranges) if len(ranges) <= 3 else f"the stated ranges of {names(list(bounds))}"
    return f"Both fits keep to {stated}. That is an assumption, and not a finding." * bool(ranges)
