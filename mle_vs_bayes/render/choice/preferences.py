"""Which model each criterion prefers, and whether by a clear margin."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from mle_vs_bayes.render.page.evidence import MODERATE
from mle_vs_bayes.results.choice import Candidate, ChoiceFindings

AIC, BIC, LOO, EVIDENCE = "AIC", "BIC", "LOO", "the evidence"
# By convention, gaps in AIC or BIC under 2 are small, and so are those in LOO under 4 (Sivula and
# others, 2025), whose standard error is then too low.
SMALL_IC_GAP, SMALL_LOO_GAP = 2.0, 4.0
TIE = 0.005
LOO_NOISE = 0.3  # A gap in LOO this small may be the draws' own error.

# Each criterion as a log score, for which higher is better.
SCORES: dict[str, Callable[[Candidate], float]] = {
    AIC: lambda model: -model.aic / 2,
    BIC: lambda model: -model.bic / 2,
    LOO: lambda model: model.loo.elpd,
    EVIDENCE: lambda model: model.log_evidence,
}


@dataclass(frozen=True)
class Gap:
    """How far a model is behind the best, in the criterion's own units, with the error of that."""

    criterion: str
    best: Candidate
    model: Candidate

    @property
    def size(self) -> float:
        score = SCORES[self.criterion]
        return (score(self.best) - score(self.model)) * (2 if self.criterion in (AIC, BIC) else 1)

    @property
    def error(self) -> float:
        if self.criterion == EVIDENCE:
            return math.hypot(self.best.log_evidence_mcse, self.model.log_evidence_mcse)
        sampling = self.model.loo.diff_ses.get(self.best.name, math.nan)
        if self.criterion == LOO:
            return sampling
        if self.criterion == BIC or self.best.grouped or self.model.grouped:
            return 0.0
        # A result that was saved without AIC's own has LOO's, which estimates half as much.
        fallback = math.nan if self.best.given_priors or self.model.given_priors else 2 * sampling
        error = self.model.aic_diff_ses.get(self.best.name, fallback)
        return error if math.isfinite(error) else 0.0

    @property
    def beyond_error(self) -> bool:
        return self.size > max(2 * self.error, TIE)

    @property
    def unreliable(self) -> bool:
        """Weights that fail their check tend to flatter a model, so the lead may be their doing."""
        return self.criterion == LOO and self.best.loo.high_k > 0

    @property
    def clear(self) -> bool:
        least = {LOO: SMALL_LOO_GAP, EVIDENCE: math.log(MODERATE)}.get(self.criterion, SMALL_IC_GAP)
        return self.beyond_error and self.size >= least and not self.unreliable


def gaps(findings: ChoiceFindings, criterion: str) -> list[Gap]:
    """Return the gap of each model that has this criterion, or nothing unless two have."""
    score = SCORES[criterion]
    scored = [model for model in findings.models if math.isfinite(score(model))]
    if len(scored) < 2:
        return []
    return [Gap(criterion, max(scored, key=score), model) for model in scored]


def repeats(findings: ChoiceFindings) -> dict[str, Candidate]:
    """Return by name each model that repeats an earlier one, with that one, unless all do."""

    def same(one: Candidate, other: Candidate) -> bool:
        aic, bic, evidence = (Gap(criterion, one, other) for criterion in (AIC, BIC, EVIDENCE))
        tied = abs(aic.size) <= TIE and abs(bic.size) <= TIE
        return tied and abs(evidence.size) <= TIE + 4 * evidence.error

    models = findings.models
    firsts = {m.name: next((one for one in models if same(one, m)), m) for m in models}
    found = {name: first for name, first in firsts.items() if first.name != name}
    return found if len(models) - len(found) > 1 else {}


def preferences(findings: ChoiceFindings) -> dict[str, Gap]:
    """Return, for each criterion that applies, the gap to the best model's closest rival."""
    repeated = repeats(findings)
    distinct = replace(findings, models=tuple(m for m in findings.models if m.name not in repeated))
    rivals = {c: [gap for gap in gaps(distinct, c) if gap.model is not gap.best] for c in SCORES}
    return {c: min(g, key=lambda gap: (gap.clear, gap.size)) for c, g in rivals.items() if g}


def with_a_vote(chosen: Mapping[str, Gap]) -> dict[str, Gap]:
    """Leave out the evidence if it has no value for a model that another criterion prefers, and
    LOO if it is unreliable or another seed could turn it round."""
    blind = any(math.isnan(gap.best.log_evidence) for gap in chosen.values())
    noisy = LOO in chosen and len(chosen) > 1 and chosen[LOO].size < LOO_NOISE
    silent = {EVIDENCE: blind, LOO: noisy}
    return {c: gap for c, gap in chosen.items() if not (silent.get(c) or gap.unreliable)}


def disputed(findings: ChoiceFindings, chosen: Mapping[str, Gap]) -> dict[str, Gap]:
    """Return each criterion's gap to a model that another prefers, or else to its closest rival."""
    backed = [gap.best for gap in chosen.values() if gap.size > TIE]

    def to_quote(closest: Gap) -> Gap:
        rivals = [gap for model in backed if (gap := replace(closest, model=model)).size > TIE]
        return min(rivals, key=lambda gap: gap.size, default=closest)

    return {criterion: to_quote(gap) for criterion, gap in chosen.items()}
