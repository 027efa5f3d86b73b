"""Which model each criterion prefers, in a few plain sentences, and why they part."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise

from mle_vs_bayes.render.choice.names import called, in_full
from mle_vs_bayes.render.choice.preferences import (
    AIC,
    BIC,
    EVIDENCE,
    LOO,
    SCORES,
    SMALL_IC_GAP,
    SMALL_LOO_GAP,
    TIE,
    Gap,
    disputed,
    preferences,
    repeats,
    with_a_vote,
)
from mle_vs_bayes.render.choice.tables import priors_of_the_evidence
from mle_vs_bayes.render.comparison.misfit import misfit_clause
from mle_vs_bayes.render.comparison.overview import rows_left_out
from mle_vs_bayes.render.page.document import Verdict
from mle_vs_bayes.render.page.escaping import name
from mle_vs_bayes.render.page.evidence import factor, grade, method, p_equals
from mle_vs_bayes.render.page.numbers import exact, fixed
from mle_vs_bayes.render.page.phrases import capitalised, count, names, sentences, series
from mle_vs_bayes.results.choice import ChoiceFindings


def verdict_block(findings: ChoiceFindings) -> Verdict:
    chosen = preferences(findings)
    voting = with_a_vote(chosen)
    quoted = chosen | disputed(findings, voting)
    paragraphs = [
        sentences(_headline(findings, voting), *_repeats(findings)),
        sentences(
            *_tests(findings),
            *(_information(findings, quoted[c]) for c in (AIC, BIC) if c in chosen),
        ),
        sentences(_loo(findings, quoted.get(LOO)), _evidence(findings, quoted.get(EVIDENCE))),
        sentences(*_close_seconds(findings, chosen, quoted), *_why_they_part(findings, voting)),
        sentences(*_missing(findings, chosen), *_misfits(findings, voting), *_scale(findings)),
    ]
    return Verdict([text for text in paragraphs if text], warning=not voting)


def _headline(findings: ChoiceFindings, chosen: Mapping[str, Gap]) -> str:
    if not chosen:
        return "No criterion has a usable value for two of the models, so none is preferred."
    backers = defaultdict(list)
    for criterion, gap in chosen.items():
        if gap.size > TIE and (criterion != EVIDENCE or gap.beyond_error):
            backers[in_full(findings, gap.best)].append(criterion)
    if not backers:
        return "No criterion can tell the best of these models apart."
    clauses = [
        f"{series(criteria)} prefer{'s' * (len(criteria) == 1)} {model}"
        for model, criteria in backers.items()
    ]
    text = (
        f"The criteria disagree: {'; '.join(clauses)}."
        if clauses[1:]
        else f"{capitalised(clauses[0])}."
    )
    clear = [criterion for criterion, gap in chosen.items() if gap.clear]
    if len(clear) == sum(map(len, backers.values())):
        return f"{text} {'Each' if clear[1:] else 'The'} margin is clear."
    return (
        f"{text} The margin is clear only for {series(clear)}."
        if clear
        else f"{text} No margin is clear."
    )


def _repeats(findings: ChoiceFindings) -> Iterator[str]:
    repeated = repeats(findings)
    for model in findings.models:
        if first := repeated.get(model.name):
            yield (
                f"AIC, BIC and the evidence are the same for {called(findings, first)} and "
                f"{called(findings, model)}, so the first stands for both."
            )


def _tests(findings: ChoiceFindings) -> Iterator[str]:
    alpha = 1 - findings.ci_prob
    for pair in pairwise(findings.models):
        if math.isfinite((p := pair[1].p).value):
            by_size = sorted(pair, key=lambda model: model.n_parameters)
            small, large = (called(findings, model) for model in by_size)
            outcome = "rejects" if p.value < alpha else "does not reject"
            yield (
                f"A test {outcome} {small} in favour of {large} at the {exact(alpha, 6)} level "
                f"({method(p)}, {p_equals(p.value, alpha)})."
            )
            if by_size[1].fit_checks.flagged:
                yield f"It assumes {large}, which fails a check."


def _information(findings: ChoiceFindings, gap: Gap) -> str:
    best, rival = called(findings, gap.best), called(findings, gap.model)
    if gap.size <= TIE:
        return f"{gap.criterion} is the same for {best} and {rival}."
    small = ""
    if gap.size < SMALL_IC_GAP:
        small = f", under the {SMALL_IC_GAP:g} that is usually taken to matter"
    elif gap.error:
        side = "more" if gap.beyond_error else "less"
        small = f", which is {side} than twice its standard error of about {fixed(gap.error, 1)}"
    size = fixed(gap.size, 1 if abs(gap.size - SMALL_IC_GAP) > 0.05 and gap.size > 0.1 else 2)
    return f"{gap.criterion} puts {best} ahead of {rival} by {size}{small}."


def _loo(findings: ChoiceFindings, gap: Gap | None) -> str:
    if gap is None:
        return ""
    doubts = [
        f"{count(model.loo.high_k, 'observation')} of {called(findings, model)} (Pareto k up to "
        f"{fixed(model.loo.pareto_k)})"
        for model in findings.models
        if model.loo.high_k
    ]
    if gap.unreliable:
        return f"LOO is left out, since it is not reliable for {series(doubts)}."
    decimals = 1 if min(gap.size, gap.error) >= 0.1 else 2
    judgement = "which is beyond its error"
    if not gap.beyond_error:
        judgement = "so it cannot tell them apart"
    elif gap.size < SMALL_LOO_GAP:
        judgement = f"though a gap under {SMALL_LOO_GAP:g} is small and its error unreliable"
    return sentences(
        f"LOO puts {called(findings, gap.best)} ahead of {called(findings, gap.model)} by "
        f"{fixed(gap.size, decimals)} with a standard error of {fixed(gap.error, decimals)}, "
        f"{judgement}.",
        f"LOO is not reliable for {series(doubts)}, which tends to flatter a model."
        if doubts
        else "",
    )


def _evidence(findings: ChoiceFindings, gap: Gap | None) -> str:
    if gap is None:
        return ""
    best, rival = called(findings, gap.best), called(findings, gap.model)
    if not gap.beyond_error:
        within = ", within Monte Carlo error" * bool(gap.error)
        return f"The evidence for {best} and for {rival} is the same{within}."
    sizes_differ = gap.best.n_parameters != gap.model.n_parameters
    defaults = gap.best.default_priors or gap.model.default_priors
    return sentences(
        f"The Bayes factor is {factor(gap.size)} in favour of {best} over {rival}, which by "
        f"convention is {grade(gap.size)} evidence.",
        f"It uses {priors_of_the_evidence(findings)}.",
        "It depends on the width of default priors, which stand for nobody's knowledge"
        f"{' and count against a larger model' * sizes_differ}: set your own before you quote it."
        if defaults
        else "",
    )


def _close_seconds(
    findings: ChoiceFindings, chosen: Mapping[str, Gap], quoted: Mapping[str, Gap]
) -> Iterator[str]:
    """A clear lead over the model in dispute may hide a narrow one over a third."""
    close = defaultdict(list)
    for criterion, gap in chosen.items():
        if quoted[criterion].clear and not gap.clear:
            close[called(findings, gap.best), called(findings, gap.model)].append(criterion)
    for (best, rival), criteria in close.items():
        yield f"By {series(criteria)}, {best} is not clearly ahead of {rival}."


def _why_they_part(findings: ChoiceFindings, chosen: Mapping[str, Gap]) -> Iterator[str]:
    def part(one: str, other: str) -> bool:
        pair = [chosen[c] for c in (one, other) if c in chosen and chosen[c].size > TIE]
        return len(pair) == 2 and pair[0].best is not pair[1].best

    if part(AIC, BIC) or part(LOO, EVIDENCE):
        yield (
            "Predicting well and being probable are different questions. AIC and LOO ask which "
            "model, once fitted, would predict new data best. BIC and the evidence ask which made "
            "these data most probable before it was fitted, so a model pays for all the values "
            "that its parameters might have had."
        )
    if part(BIC, EVIDENCE):
        yield (
            "BIC stands in for the evidence with a large sample and one fixed kind of prior, which "
            "is not the one that the evidence uses."
        )
    if part(AIC, LOO):
        yield (
            "AIC judges predictions from the MLE by counting parameters, and LOO those from the "
            "posterior by leaving out each observation."
        )
    if LOO in chosen and any(model.grouped for model in findings.models):
        yield (
            "With group effects, LOO is about a new observation in a known group. The other "
            "criteria integrate the effects out, and so AIC is about new groups."
        )


def _missing(findings: ChoiceFindings, chosen: Mapping[str, Gap]) -> Iterator[str]:
    for criterion, score in SCORES.items():
        without = [called(findings, m) for m in findings.models if not math.isfinite(score(m))]
        if without and criterion in chosen:
            yield f"{capitalised(criterion)} leaves out {series(without)}."
    if absent := [criterion for criterion in SCORES if criterion not in chosen]:
        yield f"The models could not be compared by {series(absent)}; the table's notes say why."


def _misfits(findings: ChoiceFindings, chosen: Mapping[str, Gap]) -> Iterator[str]:
    """The best of several models can still be a poor one."""
    for model in findings.models:
        if model.infinite:
            yield (
                f"In {called(findings, model)}, the MLE of {names(model.infinite)} is infinite, as "
                "under separation. Its log-likelihood is a limit, and the p-value, AIC and BIC "
                "assume an ordinary maximum."
            )
        preferred = any(gap.best is model for gap in chosen.values())
        if preferred and (clause := misfit_clause(model.fit_checks)):
            yield f"A check of {called(findings, model)} finds that {clause}."
    if all(model.fit_checks.flagged for model in findings.models):
        yield "Every model here fails a check, and the criteria only rank them."


def _scale(findings: ChoiceFindings) -> Iterator[str]:
    if responses := dict.fromkeys(m.transformed for m in findings.models if m.transformed):
        yield (
            f"The numbers for {series([*map(name, responses)])} include the Jacobian of the "
            "transform, so that all the models are compared on one scale."
        )
    used = count(findings.description.rows_used, "row")
    yield rows_left_out(findings.description, f"All the models use the same {used}, and leave out")
