"""The report: the answer first, then the evidence, section by section."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import xarray as xr

from mle_vs_bayes.render.comparison import explanations, tables
from mle_vs_bayes.render.comparison.focus import focus_blocks
from mle_vs_bayes.render.comparison.headline import judged
from mle_vs_bayes.render.comparison.hierarchy import hierarchy_blocks
from mle_vs_bayes.render.comparison.hypotheses.section import hypothesis_blocks
from mle_vs_bayes.render.comparison.misfit import misfit_blocks
from mle_vs_bayes.render.comparison.movable_prior import prior_control
from mle_vs_bayes.render.comparison.parameters import (
    Parameter,
    featured,
    most_disputed,
    parameters,
    ranked,
    selection,
    trusted,
)
from mle_vs_bayes.render.comparison.plots import MOST_DISPUTED, Figures
from mle_vs_bayes.render.comparison.verdict import verdict_block
from mle_vs_bayes.render.page import provenance
from mle_vs_bayes.render.page.document import Block, Document, Paragraph, Table, sections
from mle_vs_bayes.render.page.numbers import percent
from mle_vs_bayes.render.page.phrases import count, paragraphs, sentences
from mle_vs_bayes.render.page.templating import fill
from mle_vs_bayes.results.comparison import Findings

MOST_ROWS = 16
ROWS_IF_MORE = 6
MOST_VALUES_TABLED = 25

type Rows = Sequence[Parameter]


def report(findings: Findings, idata: xr.DataTree) -> Document:
    """Return the whole report, with its figures drawn."""
    about, every = findings.description, parameters(findings)
    rows, figures = judged(every), Figures(findings, idata)
    parts: dict[str, Iterable[Block | None]] = {
        "": _answer(findings, figures, rows),
        f"The effect of {findings.focus and findings.focus.name}": focus_blocks(findings),
        "Is there an effect?": hypothesis_blocks(findings),
        "One likelihood, several priors": _prior_sets(findings, figures, rows),
        "The groups": hierarchy_blocks(findings),
        "Two kinds of interval": _intervals(findings, figures, rows),
        "Checks on the model": misfit_blocks(findings.fit_checks),
        "Two parameters at once": [figures.pair()],
        "What the prior did": _influence(findings, figures, rows),
        "Checks on the posterior": _diagnostics(findings, figures, every),
        "The model and the data": _model(findings),
        "Every parameter": _appendix(findings, every),
    }
    return Document(
        title=about.title,
        lede=next(iter(paragraphs(about.intro)), ""),
        sections=sections(parts),
        footer=provenance.footer(about),
    )


def notebook_html(findings: Findings) -> str:
    """Return the verdict and the table as HTML for a notebook's cell."""
    table = _first_table(findings, judged(parameters(findings)), rest="is in summary()")
    return fill("notebook.html", verdict=verdict_block(findings), table=table)


def _few(rows: Rows) -> tuple[Rows, str]:
    """Return the rows that a table has room for, and the sentence that says so."""
    shown = rows if len(rows) <= MOST_ROWS else ranked(rows)[:ROWS_IF_MORE]
    return shown, selection(shown, rows)


def _worst(rows: Rows, key: Callable[[Parameter], float]) -> tuple[Rows, str]:
    """Like `_few`, for a check on which a low `key` is bad."""
    if len(rows) <= MOST_ROWS:
        return rows, ""
    return sorted(rows, key=key)[:ROWS_IF_MORE], f"The {ROWS_IF_MORE} parameters that fare worst."


def _first_table(findings: Findings, rows: Rows, *, rest: str) -> Table:
    shown, choice = _few(rows)
    if effects := len(findings.mle.estimates) - len(rows):
        choice = sentences(choice, f"Left out here: {count(effects, 'row')} for group effects.")
    return tables.summary_table(findings, shown, choice and f"{choice} The full table {rest}.")


def _answer(findings: Findings, figures: Figures, rows: Rows) -> Iterator[Block]:
    yield verdict_block(findings)
    yield _first_table(findings, rows, rest="comes last")
    about = findings.description
    if terms := [p for p in _few(rows)[0] if about.ratio and p.coefficient]:
        yield tables.ratio_table(findings, terms)
    main = [figures.parameters()]
    data = [figures.data(), figures.predicted(), figures.class_probabilities()]
    # A regression is best understood from its points; for other models the curves say more.
    yield from filter(None, data + main if findings.curves else main + data)
    for p in featured([p for p in rows if p.estimate.discrete], 3):
        if 0 < len(p.estimate.likelihood.x) <= MOST_VALUES_TABLED:
            yield tables.discrete_table(p, findings.mle)
    yield from filter(None, [prior_control(findings)])
    yield from provenance.source(about)


def _prior_sets(findings: Findings, figures: Figures, rows: Rows) -> Iterator[Block]:
    if not findings.alternatives:
        return
    shown = most_disputed(findings, rows, MOST_DISPUTED)
    rest = ""
    if len(shown) < len(rows):
        rest = f"The sets differ most on these {len(shown)} parameters; prior_sets.csv has all."
    yield tables.prior_sets_table(findings, shown, rest)
    yield from filter(None, [figures.prior_sets()])


def _intervals(findings: Findings, figures: Figures, rows: Rows) -> Iterator[Block]:
    # A parameter with an ordinary MLE makes the best example.
    example = min(ranked(rows), key=lambda p: (p.estimate.discrete, p.estimate.status != "ok"))
    has_interval = example.estimate.lower < example.estimate.upper or bool(
        example.estimate.likelihood.x
    )
    if has_interval:
        yield explanations.confidence(example, findings.mle)
    if trusted(findings):
        yield explanations.credible(example, findings.mle.ci_prob)
    if has_interval and not example.estimate.discrete:
        yield from filter(None, [figures.intervals()])
        yield explanations.cutoff(findings.mle, findings.hierarchy)


def _influence(findings: Findings, figures: Figures, rows: Rows) -> Iterator[Block]:
    if not trusted(findings) or all(p.estimate.discrete for p in rows):
        return
    shown, choice = _few(rows)
    yield explanations.flat_priors(findings.posterior, rows)
    if any(p.marginal.end_shift >= 0 for p in shown):
        yield tables.flat_table(shown, percent(findings.mle.ci_prob), choice)
    yield explanations.gap()
    yield tables.gap_table(shown, choice)
    yield explanations.power_scaling(findings.posterior, rows)
    if measured := [p for p in rows if p.marginal.prior_sensitivity >= 0]:
        yield tables.sensitivity_table(*_worst(measured, lambda p: -p.marginal.prior_sensitivity))
    yield from filter(None, [figures.sensitivity()])


def _diagnostics(findings: Findings, figures: Figures, rows: Rows) -> Iterator[Block]:
    sampling = findings.posterior.sampling
    if sampling.status != "improper":
        yield explanations.sampler(sampling)
    if traces := figures.traces():
        yield tables.diagnostics_table(*_worst(rows, lambda p: p.effective_draws))
        yield traces


def _model(findings: Findings) -> Iterator[Block]:
    about = findings.description
    yield from map(Paragraph, paragraphs(about.intro)[1:])
    if about.terms:
        latent = findings.hierarchy.latent if findings.hierarchy else ()
        caption = "The model. The maximum-likelihood fit uses only the terms taken as likelihood."
        yield provenance.terms_table(about, caption, latent)
    if about.priors_from_data:
        yield Paragraph(
            "The default priors take their scale from the data, so that the answer does not "
            "depend on the units. They are meant to be weak, and do not stand for real knowledge."
        )
    yield explanations.data_used(findings)
    yield from provenance.command(about)


def _appendix(findings: Findings, rows: Rows) -> Iterator[Block]:
    if len(rows) > min(MOST_ROWS, len(judged(rows))):
        yield tables.summary_table(findings, rows, f"All {len(rows):,} rows of the summary.")
