"""The answer in a few plain sentences, computed from the result."""

import math
from collections.abc import Sequence

from mle_vs_bayes.render.comparison import accounts
from mle_vs_bayes.render.comparison.parameters import (
    Parameter,
    most_disputed,
    parameters,
    ranked,
    trusted,
)
from mle_vs_bayes.render.page.document import Verdict
from mle_vs_bayes.render.page.escaping import name, plain
from mle_vs_bayes.render.page.numbers import fixed, percent
from mle_vs_bayes.render.page.phrases import capitalised, count, names, sentences, series
from mle_vs_bayes.results.comparison import Findings, Influence

MOST_ACCOUNTS = 2
MOST_SETS_QUOTED = 4

_CLAUSES: dict[Influence, str] = {
    "conflict": "prior and data conflict over {}",
    "prior decides": "the prior decides the answer for {}",
    "prior matters": "the prior matters for {}",
    "data dominate": "the data dominate for {}",
    "unknown": "the fits cannot be compared for {}",
}


def verdict(findings: Findings) -> list[str]:
    """Return the answer as plain text: a headline of one sentence, then short paragraphs."""
    return [plain(paragraph) for paragraph in verdict_block(findings).paragraphs]


def verdict_block(findings: Findings) -> Verdict:
    """Return the answer as a block of a page."""
    rows = parameters(findings)
    level = percent(findings.mle.ci_prob)
    opening = (
        _comparison(rows, level) if trusted(findings) else _likelihood_alone(findings, rows, level)
    )
    if trusted(findings) and findings.alternatives:
        opening[0] = f"Under the main priors, {opening[0][0].lower()}{opening[0][1:]}"
    closing = sentences(*findings.mle.notes, accounts.rows_left_out(findings.description))
    paragraphs = [*opening, _prior_sets(findings), closing]
    return Verdict([text for text in paragraphs if text], warning=not trusted(findings))


def _comparison(rows: Sequence[Parameter], level: str) -> list[str]:
    order = ranked(rows)
    affected = [p for p in order if p.marginal.influence != "data dominate"]
    if not affected:
        lead = order[0]
        return [
            _headline(rows),
            sentences(accounts.both_fits(lead, level), _small_shifts(rows)),
            _shape(rows, [lead]),
        ]
    # One account of each kind tells more than two of the same kind.
    kinds = {(p.marginal.influence, p.estimate.status): p for p in reversed(affected)}
    told = ranked(list(kinds.values()))[:MOST_ACCOUNTS]
    return [_headline(rows), *(accounts.account(p, level) for p in told), _shape(rows, told)]


def _headline(rows: Sequence[Parameter]) -> str:
    order = ranked(rows) if len(rows) > 4 else rows
    groups = {
        kind: members
        for kind in _CLAUSES
        if (members := [p.name for p in order if p.marginal.influence == kind])
    }
    if list(groups) == ["data dominate"]:
        anything = " or ".join(name(p.name) for p in rows) if len(rows) <= 2 else "any estimate"
        return f"The data dominate: the prior makes little difference to {anything}."

    def listed(members: list[str]) -> str:
        if len(members) == len(rows) > 3:
            return f"all {len(rows):,} parameters"
        return names(members) if len(members) <= 4 else count(len(members), "parameter")

    text = "; ".join(_CLAUSES[kind].format(listed(members)) for kind, members in groups.items())
    return f"{capitalised(text)}."


def _small_shifts(rows: Sequence[Parameter]) -> str:
    """Say how little the prior moved the peaks."""
    shifts = [abs(p.prior_shift) for p in rows if math.isfinite(p.prior_shift)]
    if not shifts:
        return ""
    if len(rows) == 1 and shifts[0] >= 0.01:
        return f"The prior moves the peak by {fixed(shifts[0])} standard errors."
    limit = fixed((math.floor(100 * max(shifts)) + 1) / 100)
    peaks = "the peak" if len(rows) == 1 else "each peak"
    return f"The prior moves {peaks} by less than {limit} standard errors."


def _shape(rows: Sequence[Parameter], quoted: Sequence[Parameter]) -> str:
    """Keep the reader from blaming the prior's pull for a gap that skew has made."""

    def skewed(among: Sequence[Parameter], least: float) -> list[Parameter]:
        # A gap within the simulation's own noise is no gap.
        return [
            p
            for p in among
            if abs(p.shape_shift) >= least
            and not abs(p.marginal.mean - p.marginal.mode) < 3 * p.marginal.mcse
        ]

    candidates = skewed(quoted, 0.25) or skewed(rows, 0.5)
    if not candidates:
        return ""
    p = max(candidates, key=lambda p: abs(p.shape_shift))
    cause = "skew" if len(rows) == 1 else "skew and from averaging over the other parameters"
    return (
        f"The posterior mean of {name(p.name)} lies {fixed(abs(p.shape_shift), 1)} standard errors "
        f"{'above' if p.shape_shift > 0 else 'below'} the posterior's peak at "
        f"{p.value(p.marginal.mode)}. That gap comes from {cause}, not from the prior moving the "
        "peak."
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
    ]


def _prior_sets(findings: Findings) -> str:
    """Report the parameter on which the sets of priors disagree most."""
    sound = [s for s in findings.alternatives if s.sampling.status == "ok"]
    unsound = [name(s.name) for s in findings.alternatives if s.sampling.status != "ok"]
    warning = f"There is no usable posterior under {series(unsound)}." if unsound else ""
    if not sound:
        return warning
    (p,) = most_disputed(findings, parameters(findings, sound[0]), 1)
    by_mean = sorted(sound, key=lambda s: s.marginals[p.position].mean)
    quoted = [
        f"{p.precision.number(s.marginals[p.position].mean)} under {name(s.name)}" for s in by_mean
    ]
    means = f"is {series(quoted)}"
    if len(quoted) > MOST_SETS_QUOTED:
        means = f"runs from {quoted[0]} to {quoted[-1]}"
    return sentences(
        f"With the same likelihood under each set of priors, the posterior mean of {name(p.name)} "
        f"{means}.",
        warning,
    )
