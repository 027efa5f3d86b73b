"""The report: one page with the answer, its methods, and the evidence folded away beneath."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import xarray as xr

from mle_vs_bayes.render.comparison import explanations, tables
from mle_vs_bayes.render.comparison.figures.intervals import interval_figure
from mle_vs_bayes.render.comparison.figures.main import MOST_PANELS, parameter_figure
from mle_vs_bayes.render.comparison.focus import MOST_ROWS as MOST_EFFECTS
from mle_vs_bayes.render.comparison.focus import (
    effect_rows,
    effects_table,
    focus_blocks,
    leading_effects,
)
from mle_vs_bayes.render.comparison.hierarchy import hierarchy_blocks
from mle_vs_bayes.render.comparison.hypotheses.section import hypothesis_blocks
from mle_vs_bayes.render.comparison.misfit import misfit_blocks
from mle_vs_bayes.render.comparison.movable_prior import prior_control
from mle_vs_bayes.render.comparison.overview import methods, overview
from mle_vs_bayes.render.comparison.parameters import (
    Parameter,
    featured,
    focus_rows,
    judged,
    most_disputed,
    parameters,
    ranked,
    selection,
    trusted,
)
from mle_vs_bayes.render.comparison.plots import Figures
from mle_vs_bayes.render.comparison.verdict import verdict_block
from mle_vs_bayes.render.page import provenance
from mle_vs_bayes.render.page.document import Block, Document, Figure, Paragraph, Table, sections
from mle_vs_bayes.render.page.naming import shown, title
from mle_vs_bayes.render.page.numbers import Precision, percent
from mle_vs_bayes.render.page.phrases import count, paragraphs, sentences
from mle_vs_bayes.render.page.templating import fill
from mle_vs_bayes.results.comparison import Findings

MOST_ROWS = 16
ROWS_IF_MORE = 6
MOST_VALUES_TABLED = 25
MOST_DRAWN = 3

_GLOSS = (
    "A confidence interval rests on the model and the data. A credible interval also rests on the "
    "prior, which is what was assumed beforehand. The reading says how much that moved it."
)

type Rows = Sequence[Parameter]


def report(findings: Findings, idata: xr.DataTree) -> Document:
    """Return the whole report, with its figures drawn."""
    about, every = findings.description, parameters(findings)
    rows, figures = judged(every), Figures(findings, idata)
    own, integral = (
        focus_rows(findings, rows),
        findings.hierarchy and findings.hierarchy.integration,
    )
    drawn = [] if leading_effects(findings) else _largest(own)
    x = shown(about, findings.focus.name) if findings.focus else ""
    groups = list(hierarchy_blocks(findings))
    # With no predictor to draw along, as in a meta-analysis, the groups are the data.
    pooling = (
        groups.pop(0) if groups and isinstance(groups[0], Figure) and not findings.curves else None
    )
    first = {
        "": _answer(findings, figures, rows, drawn, pooling),
        "Methods": [Paragraph(methods(findings)), *provenance.source(about)],
    }
    rest: dict[str, Iterable[Block | None]] = {
        f"More on the effect of {x}": focus_blocks(findings),
        "Is there an effect?": hypothesis_blocks(findings),
        "Checks on the model": misfit_blocks(findings.fit_checks),
        "What the prior did": _influence(findings, figures, rows),
        "The groups": [*groups, pooling and figures.predicted()],
        "Every parameter": _appendix(findings, figures, every, drawn),
        "Two kinds of interval": _intervals(findings, rows),
        "Checks on the posterior": _diagnostics(findings, figures, every),
        "The model and the data": _model(findings),
    }
    opened = {
        f"More on the effect of {x}": findings.focus and findings.focus.asked,
        "Checks on the model": findings.fit_checks.flagged,
        "What the prior did": any(p.marginal.influence == "conflict" for p in rows),
        "The groups": integral and not integral.accurate,
        "Checks on the posterior": not trusted(findings),
    }
    folded = [
        replace(s, fold="open" if opened.get(s.heading) else "closed") for s in sections(rest)
    ]
    return Document(
        title(about), overview(about), sections(first) + folded, provenance.footer(about)
    )


def notebook_html(findings: Findings) -> str:
    """Return the verdict and the table as HTML for a notebook's cell."""
    table = _first_table(findings, judged(parameters(findings)), rest="is in summary()")
    table = replace(table, caption=sentences(overview(findings.description), table.caption))
    return fill("notebook.html", verdict=verdict_block(findings), table=table)


def _largest(rows: Rows) -> Rows:
    largest = sorted(rows, key=lambda p: -abs(p.estimate.value))[:MOST_DRAWN]
    return sorted(largest, key=lambda p: p.position)


def _few(rows: Rows) -> tuple[Rows, str]:
    """Return the rows that a table has room for, and the sentence that says so."""
    listed = rows if len(rows) <= MOST_ROWS else ranked(rows)[:ROWS_IF_MORE]
    return listed, selection(listed, rows)


def _worst(rows: Rows, key: Callable[[Parameter], float]) -> tuple[Rows, str]:
    """Like `_few`, for a check on which a low `key` is bad."""
    if len(rows) <= MOST_ROWS:
        return rows, ""
    return sorted(rows, key=key)[:ROWS_IF_MORE], f"The {ROWS_IF_MORE} parameters that fare worst."


def _first_table(findings: Findings, rows: Rows, *, rest: str) -> Table:
    listed, choice = rows, ""
    if len(rows) > MOST_ROWS:
        kept = [*focus_rows(findings, rows)[:MOST_ROWS], *ranked(rows)[:ROWS_IF_MORE]]
        listed = [p for p in rows if any(p is q for q in kept)]
        choice = f"Shown are {len(listed)} of the {len(rows):,} parameters."
    if effects := len(findings.mle.estimates) - len(rows):
        choice = sentences(choice, f"Left out here: {count(effects, 'row')} for group effects.")
    return tables.answer_table(findings, listed, choice and f"{choice} The full table {rest}.")


def _answer(
    findings: Findings, figures: Figures, rows: Rows, drawn: Rows, pooling: Block | None
) -> Iterator[Block | None]:
    yield verdict_block(findings)
    contrasts = leading_effects(findings)
    answers = [effects_table(findings, contrasts, MOST_EFFECTS)] if contrasts else []
    about, row = findings.description, findings.focus and findings.focus.row
    # Beside the contrasts, the coefficients of an interaction or a spline would only mislead.
    if not contrasts or (row in about.meanings and row not in about.interactions):
        answers.append(_first_table(findings, rows, rest="is under “Every parameter”"))
    yield replace(answers[0], notes=[*[_GLOSS] * trusted(findings), *answers[0].notes])
    yield from answers[1:]
    main = parameter_figure(findings, figures.idata, drawn)
    if contrasts and trusted(findings):
        null = float(contrasts.scale == "ratio")
        main = interval_figure(effect_rows(about, contrasts), findings.mle.ci_prob, null=null)
    data = [figures.data(), pooling or figures.predicted(), figures.class_probabilities()]
    # A regression is best understood from its points; for other models the curves say more.
    yield from [*data, main] if findings.curves else [main, *data]
    for p in featured([p for p in rows if p.estimate.discrete], 3):
        if 0 < len(p.estimate.likelihood.x) <= MOST_VALUES_TABLED:
            yield tables.discrete_table(p, findings.mle)
    if findings.alternatives:
        disputed = most_disputed(findings, focus_rows(findings, rows), MOST_DRAWN)
        yield tables.prior_sets_table(findings, disputed, "prior_sets.csv has every parameter.")
        yield replace(figures, named=disputed).prior_sets()
    yield prior_control(findings)


def _intervals(findings: Findings, rows: Rows) -> Iterator[Block]:
    # A parameter with an ordinary MLE makes the best example.
    choices = [*focus_rows(findings, rows), *rows]
    example = min(choices, key=lambda p: (p.estimate.discrete, p.estimate.status != "ok"))
    e = example.estimate
    if has_interval := e.lower < e.upper or bool(e.likelihood.x):
        yield explanations.confidence(example, findings.mle)
    if trusted(findings):
        yield explanations.credible(example, findings.mle.ci_prob)
    if has_interval and not e.discrete:
        yield explanations.cutoff(findings.mle, findings.hierarchy)


def _influence(findings: Findings, figures: Figures, rows: Rows) -> Iterator[Block]:
    if not trusted(findings) or all(p.estimate.discrete for p in rows):
        return
    listed, choice = _few(rows)
    yield explanations.flat_priors(findings.posterior, rows)
    if any(p.marginal.end_shift >= 0 for p in listed):
        yield tables.flat_table(listed, percent(findings.mle.ci_prob), choice)
    yield explanations.gap()
    yield tables.gap_table(listed, choice)
    yield explanations.power_scaling(findings.posterior, rows)
    if measured := [p for p in rows if p.marginal.prior_sensitivity >= 0]:
        yield tables.sensitivity_table(*_worst(measured, lambda p: -p.marginal.prior_sensitivity))
    if any(p.marginal.prior_sensitivity >= explanations.SENSITIVE for p in rows):
        yield from filter(None, [figures.sensitivity()])


def _diagnostics(findings: Findings, figures: Figures, rows: Rows) -> Iterator[Block]:
    sampling = findings.posterior.sampling
    if sampling.has_draws:
        yield explanations.sampler(sampling)
    # Chains that passed their checks all look alike, so the worst is enough.
    worst = [min(rows, key=lambda p: p.effective_draws)] if trusted(findings) else []
    if traces := replace(figures, named=worst).traces():
        yield tables.diagnostics_table(*_worst(rows, lambda p: p.effective_draws))
        yield traces


def _model(findings: Findings) -> Iterator[Block]:
    about = findings.description
    yield from map(Paragraph, paragraphs(about.intro))
    if about.terms:
        latent = findings.hierarchy.latent if findings.hierarchy else ()
        caption = "The model. The maximum-likelihood fit uses only the terms taken as likelihood."
        yield provenance.terms_table(about, caption, latent)
    if about.priors_from_data:
        yield Paragraph(
            "The default priors take their scale from the data, so that the answer does not "
            "depend on the units. They are meant to be weak, and do not stand for real knowledge."
        )
    if math.isfinite(peak := findings.mle.log_likelihood):
        yield Paragraph(f"The log-likelihood at its maximum is {Precision(place=-3).number(peak)}.")
    yield from provenance.command(about)


def _appendix(
    findings: Findings, figures: Figures, rows: Rows, drawn: Rows
) -> Iterator[Block | None]:
    yield tables.summary_table(findings, rows, "Each row is under the name that options use.")
    rest = [p for p in judged(rows) if all(p is not q for q in drawn)]
    if figure := parameter_figure(findings, figures.idata, rest, most=MOST_PANELS - len(drawn)):
        yield replace(figure, stem="other-parameters" if drawn else figure.stem)
    yield figures.pair()
