"""The verdict's first sentence on the prior: who settles the answer, under every set of priors."""

from collections import defaultdict
from collections.abc import Sequence

from mle_vs_bayes.render.comparison.parameters import URGENCY, Parameter, parameters, ranked
from mle_vs_bayes.render.page.escaping import name
from mle_vs_bayes.render.page.phrases import capitalised, count, names, series
from mle_vs_bayes.results.comparison import Findings, Influence, Posterior

MOST_LISTED = 4
MAIN = "the main priors"

_CLAUSES: dict[Influence, tuple[str, str]] = {
    "conflict": ("prior and data conflict", "over"),
    "prior decides": ("the prior decides the answer", "for"),
    "prior matters": ("the prior matters", "for"),
    "data dominate": ("the data dominate", "for"),
    "unknown": ("the fits cannot be compared", "for"),
}


def judged(rows: Sequence[Parameter]) -> list[Parameter]:
    """Leave out the group effects, which get no reading."""
    return [p for p in rows if p.estimate.status != "latent"] or list(rows)


def usable_sets(findings: Findings) -> dict[str, Posterior]:
    """Return the posteriors that passed their checks, by the words that a sentence uses."""
    sets = {name(s.name): s for s in findings.alternatives if s.sampling.status == "ok"}
    # The main priors are often one of the named sets too.
    if any(_means(s) == _means(findings.posterior) for s in sets.values()):
        return sets
    return {MAIN: findings.posterior, **sets}


def headline(findings: Findings) -> str:
    readings = {
        label: judged(parameters(findings, s)) for label, s in usable_sets(findings).items()
    }
    texts = {_readings(rows) for rows in readings.values()}
    if not findings.alternatives:
        return f"{capitalised(texts.pop())}."
    if len(texts) == 1:
        failed = any(s.sampling.status != "ok" for s in findings.alternatives)
        return f"Under every {'usable ' * failed}set of priors, {texts.pop()}."
    sets: dict[tuple[Influence, str], list[str]] = defaultdict(list)
    for label, rows in readings.items():
        kind = ranked(rows)[0].marginal.influence
        worst = [p for p in rows if p.marginal.influence == kind]
        several = len(rows) > 1 and kind != "data dominate"
        sets[kind, f" {_CLAUSES[kind][1]} {_listed(worst)}" if several else ""].append(label)
    clauses = [
        f"{_CLAUSES[kind][0]}{who} under {series(sets[kind, who])}"
        for kind, who in sorted(sets, key=lambda key: list(URGENCY).index(key[0]))
    ]
    text = "; ".join(clauses)
    return f"The answer depends on the prior: {text}." if clauses[1:] else f"{capitalised(text)}."


def _means(posterior: Posterior) -> list[float]:
    return [marginal.mean for marginal in posterior.marginals]


def _readings(rows: Sequence[Parameter]) -> str:
    order = ranked(rows) if len(rows) > MOST_LISTED else rows
    groups = {
        kind: members
        for kind in _CLAUSES
        if (members := [p for p in order if p.marginal.influence == kind])
    }
    if list(groups) == ["data dominate"]:
        anything = (
            " or ".join(p.subject for p in rows) if len(rows) <= 2 else "any one of the estimates"
        )
        return f"the data dominate: the prior makes little difference to {anything}"

    clauses: list[str] = []
    for kind, members in groups.items():
        verb, who = " ".join(_CLAUSES[kind]), _listed(members)
        if kind == "unknown" and all(p.estimate.status == "ok" for p in members):
            verb = "the prior's effect could not be measured for"
        if len(members) == len(rows) > 3:
            who = f"{'any of the' if kind == 'unknown' else 'all'} {len(rows):,} parameters"
        elif len(members) > MOST_LISTED and clauses and kind == list(groups)[-1]:
            who = f"the other {who}"
        clauses.append(f"{verb} {who}")
    return "; ".join(clauses)


def _listed(members: Sequence[Parameter]) -> str:
    if len(members) > MOST_LISTED:
        return count(len(members), "parameter")
    terms = [p.name for p in members if p.coefficient]
    coefficients = [f"the coefficient{'s' * (len(terms) > 1)} of {names(terms)}"] if terms else []
    return series([*(name(p.name) for p in members if not p.coefficient), *coefficients])
