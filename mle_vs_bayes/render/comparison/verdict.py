"""The answer in a few plain sentences, computed from the result."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import ndtri

from mle_vs_bayes.render.comparison import accounts
from mle_vs_bayes.render.comparison.headline import MAIN, headline, judged, usable_sets
from mle_vs_bayes.render.comparison.hierarchy import approximation_sentences, zero_sd_sentence
from mle_vs_bayes.render.comparison.hypotheses.verdict import verdict_paragraphs
from mle_vs_bayes.render.comparison.misfit import (
    misfit_clause,
    misfit_paragraph,
    unchecked_sentences,
)
from mle_vs_bayes.render.comparison.parameters import (
    Parameter,
    most_disputed,
    parameters,
    ranked,
    trusted,
)
from mle_vs_bayes.render.page.document import Verdict
from mle_vs_bayes.render.page.escaping import name, plain
from mle_vs_bayes.render.page.numbers import exact, fixed, percent, probability
from mle_vs_bayes.render.page.phrases import capitalised, count, names, sentences, series
from mle_vs_bayes.results.comparison import Findings, holds_zero

MOST_ACCOUNTS = 2
MOST_SETS_QUOTED = 4
FEW_ROWS_PER_PARAMETER = 10


def verdict(findings: Findings) -> list[str]:
    """Return the answer as plain text: a headline, then short paragraphs."""
    return [plain(paragraph) for paragraph in verdict_block(findings).paragraphs]


def verdict_block(findings: Findings) -> Verdict:
    """Return the answer as a block of a page."""
    rows, level = judged(parameters(findings)), percent(findings.mle.ci_prob)
    first, *rest = (_comparison if trusted(findings) else _likelihood_alone)(findings, rows, level)
    closing = sentences(
        unchecked_sentences(findings.fit_checks),
        _assumed(findings),
        *findings.mle.notes,
        accounts.rows_left_out(findings.description),
    )
    misfit = misfit_clause(findings.fit_checks)
    if misfit and trusted(findings):
        first = f"{capitalised(misfit)}. Within that model, {first[0].lower()}{first[1:]}"
    paragraphs = [
        first,
        misfit_paragraph(findings.fit_checks),
        approximation_sentences(findings),
        *rest,
        _interaction(findings),
        *verdict_paragraphs(findings),
        _prior_sets(findings),
        closing,
    ]
    return Verdict([text for text in paragraphs if text], warning=not trusted(findings))


def _comparison(findings: Findings, rows: Sequence[Parameter], level: str) -> Iterator[str]:
    order = ranked(rows)
    disputed = sorted(filter(accounts.disputes_zero, order), key=lambda p: p.intercept)
    also = (
        f"They also disagree about {names([p.name for p in disputed[1:]])}." if disputed[1:] else ""
    )
    under = " under the main priors" if findings.alternatives else ""
    yield sentences(*(accounts.zero(p, under) for p in disputed[:1]), also, headline(findings))

    affected = [p for p in order if p.marginal.influence != "data dominate"]
    # One account of each kind tells more than two of the same kind.
    kinds = {(p.marginal.influence, p.estimate.status): p for p in reversed(affected)}
    told = [*disputed[:1], *(p for p in ranked(list(kinds.values())) if p not in disputed[:1])]
    told = told[:MOST_ACCOUNTS]
    # What was asked is seldom the intercept or the noise alone.
    named = [p for p in rows if not p.intercept] or rows
    asked = (
        [p for p in rows if p.coefficient] or [p for p in named if not p.marginal.prior] or named
    )
    asked = [p for p in asked if not p.partners] or asked
    if findings.alternatives:
        asked = most_disputed(findings, named, 1)
    asked = [p for p in rows if findings.focus and p.name == findings.focus.name] or asked
    if not any(p is q for p in asked for q in told):
        told.append(asked[0])
    priors = MAIN if findings.alternatives else "the prior"
    thin = next((p for p in told if _parts_from_flat(findings, p)), None)
    for p in told:
        tell = accounts.account if p in affected else accounts.both_fits
        parts = [tell(p, level, priors), accounts.as_ratio(p, findings.description.ratio)]
        if p is told[-1] and not affected:
            parts.append(_small_shifts(findings, rows))
        if p is thin:
            parts.append(
                "With so little information, a flat prior is one reference and not a neutral one: "
                "flat on another scale would give another interval."
            )
        yield sentences(*parts)
    if findings.posterior.flat_method == "none" and any(
        p.marginal.influence == "unknown" for p in rows
    ):
        yield (
            "The posterior under flat priors could not be found, so what the priors did was not "
            "measured. Each fit stands by itself."
        )
    yield zero_sd_sentence(findings)
    yield _classification(findings)
    yield _default_prior(affected)
    yield _shape(rows, told)
    yield _wild_means(rows, findings.mle.ci_prob)


def _interaction(findings: Findings) -> str:
    """Keep the reader from taking a coefficient for the effect."""
    if not findings.description.interactions:
        return ""
    where = "give --focus and --by, or use contrasts() in Python"
    if findings.focus and findings.focus.contrasts:
        where = f"see the contrasts of {name(findings.focus.name)}"
    return f"With an interaction, no one coefficient is a predictor's effect. For that, {where}."


def _small_shifts(findings: Findings, rows: Sequence[Parameter]) -> str:
    """Say how little the priors did, by whichever measure the result holds."""
    if ends := [p.marginal.end_shift for p in rows if math.isfinite(p.marginal.end_shift)]:
        interval = "neither end of the" if len(rows) == 1 else "no end of any"
        joint = findings.posterior.joint_shift
        return sentences(
            f"Replacing the priors by flat ones moves {interval} credible interval by as much as "
            f"{math.floor(100 * max(ends)) + 1}% of its width.",
            f"Those small pulls add up, though: some combination of the parameters moves by "
            f"{fixed(joint, 1)} standard errors."
            if joint >= 0.5 and len(rows) > 1
            else "",
        )
    shifts = [abs(p.prior_shift) for p in rows if math.isfinite(p.prior_shift)]
    if not shifts:
        return ""
    if len(rows) == 1 and shifts[0] >= 0.01:
        return f"The prior moves the peak by {fixed(shifts[0])} standard errors."
    limit = fixed((math.floor(100 * max(shifts)) + 1) / 100)
    peaks = "the peak" if len(rows) == 1 else "each peak"
    return f"The prior moves {peaks} by less than {limit} standard errors."


def _parts_from_flat(findings: Findings, p: Parameter) -> bool:
    """Have flat priors a say of their own, which takes them away from the confidence interval?"""
    e, m = p.estimate, p.marginal
    rows = len(judged(parameters(findings)))
    few = findings.description.rows_used <= FEW_ROWS_PER_PARAMETER * rows
    gap = max(abs(m.flat_lower - e.lower), abs(m.flat_upper - e.upper))
    return gap > (0.035 if few else 0.25) * (m.flat_upper - m.flat_lower) > 0


def _default_prior(affected: Sequence[Parameter]) -> str:
    """Own up to a default that matters, unless a prior of the user's may be the cause."""
    parameters = [p for p in affected if p.marginal.prior and p.marginal.influence != "unknown"]
    if not parameters or not all(p.marginal.default_prior for p in parameters):
        return ""
    return accounts.default_prior(parameters[0])


def _classification(findings: Findings) -> str:
    view = findings.classes
    if view is None or not np.isfinite([*view.plug_in, *view.predictive]).all():
        return ""
    plug_in, predictive = np.array(view.plug_in), np.array(view.predictive)
    total = max(findings.description.rows_used, len(plug_in))
    some = f"a random {len(plug_in):,} of " if len(plug_in) < total else ""
    return (
        f"Classifying {some}the {count(total, 'row')} that it was fitted to, the model gives a "
        f"row's own class a probability of {probability(plug_in.mean())} on average at the MLE, "
        f"and {probability(predictive.mean())} under the posterior, which allows for doubt about "
        f"the parameters. That probability is above a half for {np.sum(plug_in > 0.5):,} and "
        f"{np.sum(predictive > 0.5):,} of them. New rows will usually fare worse."
    )


def _assumed(findings: Findings) -> str:
    bounds = findings.description.bounds
    ranges = [
        f"{name(row)} from {exact(low)} to {exact(high)}" for row, (low, high) in bounds.items()
    ]
    if not ranges:
        return ""
    stated = series(ranges) if len(ranges) <= 3 else f"the stated ranges of {names(list(bounds))}"
    held = [e.name for e in findings.mle.estimates if e.value in bounds.get(e.name, ())]
    return sentences(
        f"Both fits keep to {stated}. That is an assumption, and not something the data say.",
        f"It is what stops the MLE of {names(held)}." if held else "",
    )


def _shape(rows: Sequence[Parameter], quoted: Sequence[Parameter]) -> str:
    """Keep the reader from blaming the prior's pull for a gap that skew has made."""

    def skewed(among: Sequence[Parameter], least: float) -> list[Parameter]:
        # A gap within the simulation's own noise is no gap.
        return [
            p
            for p in among
            if abs(p.shape_shift) >= least
            and not p.heavy_tailed
            and not abs(p.marginal.mean - p.marginal.mode) < 3 * p.marginal.mcse
        ]

    candidates = skewed(quoted, 0.25) or skewed(rows, 0.5)
    if not candidates:
        return ""
    p = max(candidates, key=lambda p: abs(p.shape_shift))
    m = p.marginal
    blame = "not from the prior moving the peak"
    if m.influence != "data dominate":
        blame = "and the prior may have a share in that too"
    alone = bool(m.density.x)  # Only a model's one parameter has an exact density.
    lopsided = abs(m.upper + m.lower - 2 * m.mean) > 0.05 * (m.upper - m.lower)
    causes = ["skew"] if lopsided or alone else []
    if not alone:
        causes.append("averaging over the other parameters instead of maximising")
    return (
        f"The posterior mean of {p.subject} lies {fixed(abs(p.shape_shift), 1)} standard errors "
        f"{'above' if p.shape_shift > 0 else 'below'} the posterior's peak at {p.value(m.mode)}. "
        f"That gap comes from {' and from '.join(causes)}, {blame}."
    )


def _wild_means(rows: Sequence[Parameter], ci_prob: float) -> str:
    """Disown an SD that is four times what the interval suggests, or that a prior's tail sets."""
    reach = ndtri((1 + ci_prob) / 2)
    wild = [
        p.name
        for p in rows
        if p.keeps_a_long_tail
        or (p.heavy_tailed and reach * p.marginal.sd > 2 * (p.marginal.upper - p.marginal.lower))
    ]
    if not wild:
        return ""
    return (
        f"A few far draws rule the posterior mean and SD of {names(wild)}. They may not exist, "
        "as for a ratio or under a Cauchy prior, so quote the credible interval."
    )


def _likelihood_alone(findings: Findings, rows: Sequence[Parameter], level: str) -> list[str]:
    sampling = findings.posterior.sampling
    headline = (
        "The posterior is improper, so there is no Bayesian fit and no conclusion about the prior."
        if sampling.status == "improper"
        else "The sampler failed its checks: do not use the posterior's numbers. "
        "No conclusion is drawn about the prior."
    )
    lead = min(ranked(rows), key=lambda p: p.estimate.status in ("unsupported", "failed"))
    likelihood = accounts.likelihood(lead, level)
    return [
        headline,
        sampling.problem,
        f"The likelihood's results are not affected. {likelihood}",
        zero_sd_sentence(findings),
    ]


def _prior_sets(findings: Findings) -> str:
    """Report the parameter on which the sets of priors disagree most, and any that cross zero."""
    if not findings.alternatives:
        return ""
    sound = {label: s for label, s in usable_sets(findings).items() if s.sampling.status == "ok"}
    unsound = [name(s.name) for s in findings.alternatives if s.sampling.status != "ok"]
    warning = f"There is no usable posterior under {series(unsound)}." if unsound else ""
    if not sound:
        return warning
    rows = judged(parameters(findings, next(iter(sound.values()))))
    (p,) = most_disputed(findings, [p for p in rows if not p.intercept] or rows, 1)
    long_tails = any(parameters(findings, s)[p.position].heavy_tailed for s in sound.values())
    kind = "median" if long_tails else "mean"
    centres = {label: getattr(s.marginals[p.position], kind) for label, s in sound.items()}
    means = sorted((centre, label) for label, centre in centres.items() if label != MAIN)
    quoted = [f"{p.precision.number(mean)} under {label}" for mean, label in means]
    text = f"is {series(quoted)}"
    if len(quoted) > MOST_SETS_QUOTED:
        text = f"runs from {quoted[0]} to {quoted[-1]}"
    main = f", against {p.precision.number(centres[MAIN])} under {MAIN}" if MAIN in sound else ""
    crossings = []
    for row in sorted(rows, key=lambda p: p.intercept):
        sides: dict[bool, list[str]] = {True: [], False: []}
        for label, posterior in sound.items():
            m = posterior.marginals[row.position]
            sides[holds_zero(m.lower, m.upper)].append(label)
        if all(sides.values()) and not row.estimate.discrete:
            crossings.append(
                f"The credible interval for {row.subject} includes 0 under {series(sides[True])}, "
                f"and excludes it under {series(sides[False])}."
            )
    return sentences(
        f"The posterior {kind} of {p.subject} {text}{main}." if quoted else "",
        *crossings[:MOST_ACCOUNTS],
        warning,
    )
