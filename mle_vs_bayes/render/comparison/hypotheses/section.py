"""The report's section on the tested values, and their table."""

import math
from collections.abc import Iterator

from mle_vs_bayes.render.comparison.hypotheses.meanings import meanings
from mle_vs_bayes.render.comparison.hypotheses.remarks import at_length
from mle_vs_bayes.render.comparison.hypotheses.tested import Tested, tested
from mle_vs_bayes.render.comparison.misfit import misfit_clause
from mle_vs_bayes.render.page.document import Block, Column, Paragraph, Table
from mle_vs_bayes.render.page.evidence import bayes_factor, p_number
from mle_vs_bayes.render.page.numbers import MISSING, fixed, probability, significant
from mle_vs_bayes.render.page.phrases import capitalised, remarks
from mle_vs_bayes.results.comparison import Findings

_PRIOR = "Posterior: with prior"
_COLUMNS = [
    Column("Parameter", numeric=False),
    Column("Null"),
    Column("p-value", fit="likelihood", group="Data alone"),
    Column("P(above)", fit="posterior", group=_PRIOR),
    Column("BF₁₀", fit="posterior", group=_PRIOR),
    Column("Favours", numeric=False, fit="posterior", group=_PRIOR),
    Column("Log BF₁₀", fit="posterior", group=_PRIOR),
    Column("Tipping SD", fit="posterior", group=_PRIOR),
]


def hypothesis_blocks(findings: Findings) -> Iterator[Block]:
    # Matplotlib is slow to import, and the terminal does without it.
    from mle_vs_bayes.render.comparison.figures.sceptics import bayes_factor_figure, tipping_figure

    if not (every := tested(findings)):
        return
    if misfit := misfit_clause(findings.fit_checks):
        yield Paragraph(f"{capitalised(misfit)}, and every number here assumes the model.")
    for t in every:
        yield Paragraph(at_length(t))
    yield hypothesis_table(findings)
    told: dict[str, str] = {}
    for t in every:
        told |= {lead: text for lead, text in meanings(t) if lead not in told}
    for lead, text in told.items():
        yield Paragraph(text, lead, "likelihood" if lead == "The p-value." else "posterior")
    yield from filter(None, [bayes_factor_figure(every), tipping_figure(every)])


def hypothesis_table(findings: Findings) -> Table:
    every = tested(findings)
    notes = remarks((t.row.name, note) for t in every for note in _notes(t))
    caption = (
        "P(above) is the posterior probability of a value above the null. BF₁₀ is the Bayes "
        "factor for other values against the null. Its natural log has any Monte Carlo error "
        "beside it."
    )
    return Table(caption, _COLUMNS, [_cells(t) for t in every], notes, paired=True)


def _notes(t: Tested) -> Iterator[str]:
    if math.isfinite(t.test.log_bf10):
        yield f"BF₁₀ is under {t.prior()}."
    yield t.test.note


def _cells(t: Tested) -> list[str]:
    test, bayes = t.test, [MISSING] * 3
    if math.isfinite(test.log_bf10):
        closed_form = test.default and not test.log_bf10_mcse
        log_bf = fixed(test.log_bf10, 2 if closed_form else 3)
        error = "" if closed_form else f" ± {fixed(max(test.log_bf10_mcse, 0.001), 3)}"
        favoured = "other values" if t.favoured.startswith("a value") else t.favoured
        bayes = [bayes_factor(test.log_bf10), favoured, log_bf + error]
    above = MISSING
    if t.has_direction:
        above = probability(test.prob_above)
        if t.far_out:
            above = f"> {1 - t.least_tail:g}" if t.side == "above" else f"< {t.least_tail:g}"
    tipping = significant(test.tipping_sd, 2)
    return [t.row.name, t.null, p_number(test.p.value, t.alpha), above, *bayes, tipping]
