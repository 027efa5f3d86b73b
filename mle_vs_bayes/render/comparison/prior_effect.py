"""The verdict's sentence on what the priors did to the focus."""

from collections.abc import Sequence
from dataclasses import replace

from mle_vs_bayes.render.comparison.claims import CLOSE, NO_ESTIMATE, Claim, row_claim
from mle_vs_bayes.render.comparison.parameters import (
    URGENCY,
    Parameter,
    focus_rows,
    parameters,
    ranked,
)
from mle_vs_bayes.render.comparison.tables import reading
from mle_vs_bayes.render.page.escaping import name
from mle_vs_bayes.render.page.phrases import sentences, series
from mle_vs_bayes.results.comparison import CLEAR_SHIFT, Findings

# As a share of the credible interval's width, a move of the estimate that is not worth quoting.
BARELY = 0.05


def prior_effect(
    findings: Findings, first: Claim | None, every: Sequence[Claim], rows: Sequence[Parameter]
) -> str:
    """Speak for the claim that they affect most. The `first` has just been told."""
    if findings.alternatives:
        return _prior_sets(findings)
    claim = min([first or every[0], *every], key=_urgency)
    e, m = claim.row.estimate, claim.row.marginal
    rows = [p for p in rows if p.marginal.prior]
    default = bool(rows) and all(p.marginal.default_prior for p in rows)
    prior = "The default prior" if default else "The prior"
    if m.influence == "unknown":
        return "What the prior did could not be measured, so each fit stands by itself."
    if reading(claim.row) == "borderline":
        return f"{prior}'s effect is borderline: it moves an end of the interval a little."
    if m.influence == "data dominate":
        return f"{prior} makes little difference."
    effects, conflict = [], m.influence == "conflict"
    flat_ends = m.moved and not (m.others_kept or m.long_tail or conflict)
    # The headline may have given the posterior's estimate, or only the interval may have moved.
    barely = flat_ends and abs(claim.centre - e.value) < BARELY * (m.upper - m.lower)
    if claim is not first or not (e.status in NO_ESTIMATE or e.discrete or claim.apart or barely):
        told = replace(claim, subject="the estimate is", where=()) if claim is first else claim
        instead = f" instead of {claim.amount(e.value)}" * (claim is first)
        effects.append(
            f"with {'the prior' if conflict else 'it'} {told.says(claim.centre)}{instead}"
        )
    if flat_ends:
        flat = claim.interval(m.flat_lower, m.flat_upper)
        null, words = claim.tested(findings)
        flat += f", which ends too near {words} to call" * _flat_ends_near(claim, null)
        effects.append(f"under flat priors the credible interval would be {flat}")
    how = f": {', and '.join(effects)}." if effects else "."
    if conflict:
        return f"Prior and data conflict{how} Check both before quoting either fit."
    # If the focus's own peak has not moved, the cause is likely to be another row's prior.
    own = m.prior and not abs(claim.row.prior_shift) < CLEAR_SHIFT
    if (
        own
        and claim is first
        and [p.name for p in rows if not p.marginal.default_prior] == [e.name]
    ):
        prior += f", {m.prior}{' on the log scale' * (claim.kind == 'ratio' and claim.null == 0)},"
    said = f"{prior} {'decides the answer' if m.influence == 'prior decides' else 'matters'}"
    said += _same_conclusion(findings, claim) + how
    if not default:
        return said
    cause = claim.row if own else ranked(rows)[0]
    return f'{said} To set your own, use --prior "{cause.name}=…".'


def _same_conclusion(findings: Findings, claim: Claim) -> str:
    e, m, (null, words) = claim.row.estimate, claim.row.marginal, claim.tested(findings)
    ends = [(e.lower, e.upper), (m.lower, m.upper), (m.flat_lower, m.flat_upper)]
    same = all(low > null for low, _ in ends) or all(high < null for _, high in ends)
    same = same and not _flat_ends_near(claim, null)
    return f", though not to whether {words} is excluded" * bool(same and null == claim.null)


def _flat_ends_near(claim: Claim, null: float) -> bool:
    m = claim.row.marginal
    margin = min(abs(m.flat_lower - null), abs(m.flat_upper - null))
    return bool(null == claim.null and margin < CLOSE * (m.flat_upper - m.flat_lower))


def _urgency(claim: Claim) -> float:
    if reading(claim.row) == "borderline":
        return URGENCY.index("prior matters") + 0.5
    return URGENCY.index(claim.row.marginal.influence)


def _prior_sets(findings: Findings) -> str:
    """Give the focus's range over the sets of priors, and say which put the null inside."""
    sets = {_called(s.name): s for s in findings.alternatives if s.sampling.status == "ok"}
    unsound = [_called(s.name) for s in findings.alternatives if s.sampling.status != "ok"]
    # The main priors are often one of the named sets too.
    means = [[m.mean for m in s.marginals] for s in (findings.posterior, *sets.values())]
    sets = sets if means[0] in means[1:] else {"the main priors": findings.posterior, **sets}
    rows = {label: parameters(findings, s) for label, s in sets.items()}
    own = [p for each in rows.values() for p in focus_rows(findings, each)]
    worst = ranked(own)[0]
    under = {label: each[worst.position] for label, each in rows.items()}
    told = {label: row_claim(findings.description, p) for label, p in under.items()}
    claim = next(iter(told.values()))

    main = ranked(focus_rows(findings, parameters(findings)))[0].marginal.influence
    lead = {
        "data dominate": "The choice of prior makes little difference",
        "unknown": "What the priors did could not be measured",
    }.get(
        worst.marginal.influence,
        "The prior used for that interval makes little difference, but others would"
        if main == "data dominate"
        else "The answer depends on the prior",
    )
    order = sorted(told, key=lambda label: told[label].centre)
    low, high = (f"{claim.amount(told[s].centre)} under {s}" for s in (order[0], order[-1]))
    several = len(own) > len(sets) or (findings.focus and findings.focus.contrasts)
    which = f" for {name(worst.shown)}{worst.condition}" if several else ""
    null, words = claim.tested(findings)
    holding = [label for label, p in under.items() if p.marginal.lower < null < p.marginal.upper]
    conflicts = [label for label, p in under.items() if p.marginal.influence == "conflict"]
    return sentences(
        lead + f": the estimate{which} runs from {low} to {high}" * (len(sets) > 1) + ".",
        f"The credible interval includes {words} only under {series(holding)}."
        * (0 < len(holding) < len(sets)),
        f"Prior and data conflict under {series(conflicts)}." if conflicts else "",
        f"There is no usable posterior under {series(unsound)}." if unsound else "",
    )


def _called(label: str) -> str:
    return name(label) if "prior" in label.lower() else f"the {name(label)} prior"
