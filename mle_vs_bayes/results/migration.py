"""Bring a result in an old format up to date, claiming no more than its numbers show."""

from dataclasses import replace

from mle_vs_bayes.results.choice import ChoiceFindings
from mle_vs_bayes.results.comparison import CLEAR_SHIFT, Estimate, Findings, Marginal, Posterior

FORMAT_1 = (
    "This result was saved by an earlier release, which did not refit under flat priors or check "
    "the model, and which kept the likelihood's results within the priors' bounds. Run the "
    "comparison again for the full verdict."
)
FEW_GROUPS = (
    "This result was saved by an earlier release, which did not check a model with groups and "
    "used another rule for its confidence intervals and p-values. With few groups they may be "
    "misleading: fit the model again."
)
FEW_GROUPS_P = (
    "The p-value is from an earlier release, whose rule made no allowance for few groups: fit the "
    "models again."
)


def from_format_2(findings: Findings | ChoiceFindings) -> Findings | ChoiceFindings:
    """Keep every number, and say which of them an earlier rule made."""
    if isinstance(findings, ChoiceFindings):
        models = (
            replace(m, p=replace(m.p, note=f"{m.p.note} {FEW_GROUPS_P}".strip()))
            if m.grouped and m.p.reference == "chi-square"
            else m
            for m in findings.models
        )
        return replace(findings, models=tuple(models))
    notes = (*findings.mle.notes, FEW_GROUPS) if findings.hierarchy else findings.mle.notes
    return replace(
        findings,
        mle=replace(findings.mle, notes=notes),
        posterior=_without_default_conflicts(findings.posterior),
        alternatives=tuple(map(_without_default_conflicts, findings.alternatives)),
    )


def _without_default_conflicts(posterior: Posterior) -> Posterior:
    marginals = (
        replace(m, influence="prior matters")
        if m.default_prior and m.influence == "conflict"
        else m
        for m in posterior.marginals
    )
    return replace(posterior, marginals=tuple(marginals))


def from_format_1(findings: Findings) -> Findings:
    """Withdraw each reading that would need a posterior under flat priors, and say why."""
    alone = sum(term.role == "prior" for term in findings.description.terms) <= 1

    def supported(e: Estimate, m: Marginal) -> bool:
        if e.status != "ok":
            return True
        if e.discrete:  # Other priors can decide a discrete parameter, whatever its own does.
            return alone or m.influence != "data dominate"
        return m.influence != "data dominate" and abs(m.mode - e.value) >= CLEAR_SHIFT * e.se

    def revised(posterior: Posterior) -> Posterior:
        pairs = zip(findings.mle.estimates, posterior.marginals, strict=True)
        marginals = (m if supported(e, m) else replace(m, influence="unknown") for e, m in pairs)
        return replace(posterior, marginals=tuple(marginals))

    return replace(
        findings,
        mle=replace(findings.mle, notes=(*findings.mle.notes, FORMAT_1)),
        posterior=revised(findings.posterior),
        alternatives=tuple(map(revised, findings.alternatives)),
    )
