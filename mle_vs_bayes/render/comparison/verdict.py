"""The answer in a few plain sentences: the focus from both fits, then what the prior did."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from mle_vs_bayes.render.comparison.claims import Claim, claims, contrast_claims, row_claim
from mle_vs_bayes.render.comparison.discrete import discrete_answer
from mle_vs_bayes.render.comparison.hierarchy import approximation_sentences
from mle_vs_bayes.render.comparison.hypotheses.remarks import in_brief
from mle_vs_bayes.render.comparison.hypotheses.tested import tested
from mle_vs_bayes.render.comparison.misfit import misfit_paragraph, unchecked_sentences
from mle_vs_bayes.render.comparison.naming import shown
from mle_vs_bayes.render.comparison.parameters import (
    focus_rows,
    judged,
    parameters,
    ranked,
    trusted,
)
from mle_vs_bayes.render.page.document import Verdict
from mle_vs_bayes.render.page.escaping import name, plain, renamed
from mle_vs_bayes.render.page.evidence import bayes_factor, grade, p_equals
from mle_vs_bayes.render.page.numbers import exact, percent, probability
from mle_vs_bayes.render.page.phrases import capitalised, count, names, sentences, series
from mle_vs_bayes.results.comparison import CLEAR_SHIFT, Findings

MOST_CLAIMS = 3
MOST_TESTS = 2

_NO_ESTIMATE = {
    "infinite": "The data alone give no finite estimate for {}: the {} it is, the better they fit",
    "unidentified": "The data alone cannot pin down {}: many values fit equally well",
    "latent": "There is no estimate of {} from the data alone, since it is a group effect",
    "unsupported": "This tool cannot give a maximum-likelihood estimate of {}",
    "failed": "The search for the maximum-likelihood estimate of {} failed",
}


def verdict(findings: Findings) -> list[str]:
    """Return the answer as plain text: a headline, then short paragraphs."""
    return [plain(paragraph) for paragraph in verdict_block(findings).paragraphs]


def verdict_block(findings: Findings) -> Verdict:
    """Return the answer as a block of a page."""
    about, sampling = findings.description, findings.posterior.sampling
    rows = parameters(findings)
    every = claims(findings, rows)
    told = every if len(every) <= MOST_CLAIMS else [max(every, key=_size)]
    first, *rest = [_answer(findings, told[0]), *_others(findings, told, every)]
    if classified := _classification(findings):
        first, rest, told = classified, [], []
    if not trusted(findings):
        rest = [sampling.problem, f"The likelihood's results are not affected. {first}", *rest]
        first = (
            "The posterior is improper, so there is no Bayesian fit and no conclusion about the prior."
            if sampling.status == "improper"
            else "The sampler failed its checks: do not use the posterior's numbers. "
            "No conclusion is drawn about the prior."
        )
    elif told:
        rest = [
            sentences(_certainty(findings, told, every), *rest),
            _prior(findings, told[0], every),
        ]
    tests, misfit = tested(findings), misfit_paragraph(findings.fit_checks)
    nulls = {c.row.name: _null(findings, c)[1] for c in told if len(every) == len(tests) == 1}
    words = {**about.names, **{p.name: p.shown for p in rows if p.coefficient}}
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
    return Verdict([text for text in paragraphs if text], warning=not trusted(findings))


def _size(claim: Claim) -> float:
    """Zero for an estimate that is missing."""
    return float(np.nan_to_num(abs(claim.row.estimate.value - claim.null)))


def _answer(findings: Findings, claim: Claim, *, brief: bool = False) -> str:
    """The estimate from the data alone, with both intervals."""
    p, e, m = claim.row, claim.row.estimate, claim.row.marginal
    level, sound = percent(findings.mle.ci_prob), trusted(findings)
    if e.discrete and e.status == "ok":
        return discrete_answer(p, with_posterior=sound)
    confidence = f"{level} confidence interval {claim.interval(e.lower, e.upper, e.value)}"
    if math.isnan(e.lower) and math.isnan(e.upper):
        confidence = "no confidence interval was found"
    if e.status in _NO_ESTIMATE:
        way = "larger" if claim.scale(e.value) > claim.scale(0) else "lower"
        bounded = e.status == "infinite" and any(map(math.isfinite, (e.lower, e.upper)))
        lack = _NO_ESTIMATE[e.status].format(p.subject, way)
        credible = f"{level} credible interval {claim.interval(m.lower, m.upper, claim.centre)}"
        ends = f" ({confidence})" * bounded
        if sound:
            ends = f"; {confidence}" * bounded
            return f"{lack}. With the prior, {claim.says(claim.centre)} ({credible}{ends})."
        return f"{lack}{ends}."
    credible = f"; credible interval {claim.interval(m.lower, m.upper, e.value)}" * sound
    both = f"{confidence}{credible}"
    if brief:
        both = both.removeprefix(f"{level} ").replace(" interval ", " ")
    edge = ", at the edge of its range" * (e.status == "boundary")
    return f"{capitalised(claim.says(e.value))}{edge} ({both})."


def _others(findings: Findings, told: Sequence[Claim], every: Sequence[Claim]) -> Iterator[str]:
    """The other comparisons, a lone difference as a ratio, and one test of several levels."""
    about, focus, more = findings.description, findings.focus, list(told[1:])
    if focus and focus.ratios and len(every) == 1 and every[0].kind == "difference":
        more = contrast_claims(about, focus.ratios)
    for claim in more:
        yield _answer(findings, claim.after(told[0]), brief=True)
    if len(told) < len(every):
        yield f"That is the largest of {len(every):,} comparisons; the table has the rest."
    if not focus or focus.is_row:
        return
    x = name(shown(about, focus.name))
    if partners := about.interactions.get(focus.row, ()) * (not focus.by):
        yield f"The effect of {x} may differ with {names([shown(about, c) for c in partners])}; see the figure."
    elif len(every) > 1 and not focus.by:
        for term in (t for t in focus.terms if t.df > 1 and math.isfinite(t.p.value)):
            if len(focus.terms) == 1 or term.name in (focus.name, f"C({focus.name})"):
                weighed = ""
                if math.isfinite(log_bf := term.log_bf10):
                    some = "a" if log_bf > 0 else "no"
                    weighed = f" and BF₁₀ = {bayes_factor(log_bf)}, {grade(log_bf)} evidence for {some} difference"
                yield f"Over all values of {x}, {p_equals(term.p.value, 1 - findings.mle.ci_prob)}{weighed}."


def _null(findings: Findings, claim: Claim) -> tuple[float, str]:
    """Return the row's value that matters, which is any that was tested, and its words."""
    usual = 0 if math.isnan(claim.null) else claim.null
    value = next((t.null for t in findings.tests if t.parameter == claim.row.name), usual)
    return value, "“no difference”" if value == claim.null and claim.where else exact(
        claim.scale(value), 4
    )


def _certainty(findings: Findings, told: Sequence[Claim], every: Sequence[Claim]) -> str:
    """Say whether the intervals hold the null, and why if only one does."""
    claim = told[0]
    e, m, (null, words) = claim.row.estimate, claim.row.marginal, _null(findings, claim)
    if e.discrete or e.status == "unidentified" or math.isnan(e.lower) or math.isnan(e.upper):
        return ""
    confidence, credible = e.lower < null < e.upper, m.lower < null < m.upper
    asked = not math.isnan(claim.null) or any(t.parameter == e.name for t in findings.tests)
    if null in (e.lower, e.upper) or not (
        asked or (claim.scale is float and (confidence or credible))
    ):
        return ""
    if confidence == credible:
        if len(every) > 1:
            holding = sum(c.row.estimate.lower < c.null < c.row.estimate.upper for c in every)
            counted = f"{holding or 'None'} of the {len(every):,} confidence intervals"
            return f"{counted} include{'s' * (holding < 2)} {words}."
        if confidence:
            return f"Both intervals include {words}, so the direction is not settled."
        return f"{'If the model is right, both' if findings.fit_checks.flagged else 'Both'} intervals exclude {words}."
    cause = {
        "prior": ", and the prior is the cause",
        "shape": ", as it would under flat priors",
        "kept": f", perhaps because of the prior of {names(m.others_kept)}",
        "near": ", but that is too close to call",
        "noise": ", but that is too close to call",
    }.get(m.zero if null == 0 else "", "")
    one, other = ("includes", "excludes") if confidence else ("excludes", "includes")
    which = "the first comparison's" if len(told) > 1 else "the"
    return f"The fits disagree: {which} confidence interval {one} {words} and the credible interval {other} it{cause}."


def _prior(findings: Findings, first: Claim, every: Sequence[Claim]) -> str:
    """One sentence on what the priors did to the focus, and how to replace a default that matters."""
    if findings.alternatives:
        return _prior_sets(findings)
    worst = ranked([claim.row for claim in every])[0]
    claim = (
        first
        if first.row.marginal.influence == worst.marginal.influence
        else next(c for c in every if c.row is worst)
    )
    m, rows = claim.row.marginal, [p for p in judged(parameters(findings)) if p.marginal.prior]
    default = bool(rows) and all(p.marginal.default_prior for p in rows)
    prior = "The default prior" if default else "The prior"
    if m.influence == "unknown":
        return "What the prior did could not be measured, so each fit stands by itself."
    if m.borderline and m.influence in ("data dominate", "prior matters"):
        return f"{prior}'s effect is borderline: it moves an end of the interval only a little."
    if m.influence == "data dominate":
        return f"{prior} makes little difference."
    effects = []
    if claim.row.estimate.status not in _NO_ESTIMATE and not claim.row.estimate.discrete:
        says = (
            claim.says(claim.centre)
            if claim is not first
            else f"the estimate is {claim.amount(claim.centre)}"
        )
        effects.append(f"with it {says}")
    if m.moved and not (m.others_kept or m.long_tail) and m.influence != "conflict":
        effects.append(
            f"under flat priors the credible interval would be {claim.interval(m.flat_lower, m.flat_upper)}"
        )
    how = f": {', and '.join(effects)}." if effects else "."
    if m.influence == "conflict":
        return f"Prior and data conflict{how} Check both before quoting either fit."
    own = m.prior and not abs(claim.row.prior_shift) < CLEAR_SHIFT
    remedy = (
        f'To set your own, use --prior "{(claim.row if own else ranked(rows)[0]).name}=…".'
        if default
        else ""
    )
    return sentences(
        f"{prior} {'decides the answer' if m.influence == 'prior decides' else 'matters'}{how}",
        remedy,
    )


def _prior_sets(findings: Findings) -> str:
    """Give the focus under each set of priors, and those under which its interval holds the null."""
    sets = {name(s.name): s for s in findings.alternatives if s.sampling.status == "ok"}
    unsound = [name(s.name) for s in findings.alternatives if s.sampling.status != "ok"]
    # The main priors are often one of the named sets too.
    means = [[m.mean for m in s.marginals] for s in (findings.posterior, *sets.values())]
    sets = sets if means[0] in means[1:] else {"the main priors": findings.posterior, **sets}
    rows = {label: focus_rows(findings, parameters(findings, s)) for label, s in sets.items()}
    worst = ranked([p for own in rows.values() for p in own])[0]
    under = {
        label: row_claim(findings.description, p)
        for label, own in rows.items()
        for p in own
        if p.name == worst.name
    }
    claim = next(iter(under.values()))

    def having(*readings: str) -> list[str]:
        return [label for label, c in under.items() if c.row.marginal.influence in readings]

    low, *_, high = sorted([*under, *under], key=lambda label: under[label].centre)
    ends = [f"{claim.amount(under[label].centre)} under {label}" for label in (low, high)]
    which = f" for {name(worst.shown)}" * any(
        len(own) > 1 or bool(findings.focus and findings.focus.contrasts) for own in rows.values()
    )
    lead = "The choice of prior makes little difference"
    if having("prior matters", "prior decides", "conflict"):
        lead = "The answer depends on the prior"
    elif having("unknown"):
        lead = "What the priors did could not be measured"
    null, words = _null(findings, claim)
    holding = [
        label for label, c in under.items() if c.row.marginal.lower < null < c.row.marginal.upper
    ]
    return sentences(
        f"{lead}: the estimate{which} runs from {ends[0]} to {ends[1]}."
        if low != high
        else f"{lead}.",
        f"The credible interval includes {words} only under {series(holding)}."
        * (0 < len(holding) < len(under)),
        f"Prior and data conflict under {series(having('conflict'))}." * bool(having("conflict")),
        f"There is no usable posterior under {series(unsound)}." * bool(unsound),
    )


def _classification(findings: Findings) -> str:
    """A classifier is about its classes, unless the user asks about a row."""
    view, focus = findings.classes, findings.focus
    if (
        view is None
        or (focus and focus.asked)
        or not np.isfinite([*view.plug_in, *view.predictive]).all()
    ):
        return ""
    rows = len(view.plug_in)
    some = "a random " * (rows < findings.description.rows_used)
    return (
        f"The model gives {some}{count(rows, 'fitted row')} their own class with an average probability of "
        f"{probability(float(np.mean(view.plug_in)))} from the data alone, and "
        f"{probability(float(np.mean(view.predictive)))} with the prior. New rows will usually fare worse."
    )


def _assumed(findings: Findings) -> str:
    bounds = findings.description.bounds
    ranges = [f"{name(row)} from {exact(a)} to {exact(b)}" for row, (a, b) in bounds.items()]
    stated = series(ranges) if len(ranges) <= 3 else f"the stated ranges of {names(list(bounds))}"
    return f"Both fits keep to {stated}. That is an assumption, and not a finding." * bool(ranges)
