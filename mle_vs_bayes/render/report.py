"""The report: the answer first, then the evidence, section by section."""

from collections.abc import Iterator, Sequence

import xarray as xr

from mle_vs_bayes.render import explanations, tables
from mle_vs_bayes.render.document import Block, Code, Document, Paragraph, Section, Table
from mle_vs_bayes.render.figures.classes import class_plate
from mle_vs_bayes.render.figures.curves import curve_plate
from mle_vs_bayes.render.figures.distributions import distribution_plate
from mle_vs_bayes.render.figures.intervals import interval_plate
from mle_vs_bayes.render.figures.pair import pair_plate
from mle_vs_bayes.render.figures.prior_sets import prior_sets_plate
from mle_vs_bayes.render.figures.sensitivity import sensitivity_plate
from mle_vs_bayes.render.figures.traces import trace_plate
from mle_vs_bayes.render.main_figure import main_plate
from mle_vs_bayes.render.parameters import Parameter, featured, most_disputed, parameters, ranked
from mle_vs_bayes.render.phrases import paragraphs
from mle_vs_bayes.render.templating import fill
from mle_vs_bayes.render.verdict import verdict_block
from mle_vs_bayes.results import Findings

MOST_ROWS = 12
ROWS_IF_MORE = 6
MOST_VALUES_TABLED = 25

type Rows = Sequence[Parameter]


def report(findings: Findings, idata: xr.DataTree) -> Document:
    """Return the whole report, with its figures drawn."""
    about, rows = findings.description, parameters(findings)
    parts = {
        "": _answer(findings, idata, rows),
        "One likelihood, several priors": _prior_sets(findings, idata, rows),
        "Two kinds of interval": _intervals(findings, rows),
        "The data with both fits": _predictions(findings),
        "Two parameters at once": _pair(findings, idata, rows),
        "What the prior did": _influence(findings, idata, rows),
        "Checks on the posterior": _diagnostics(findings, idata, rows),
        "The model and the data": _model(findings),
        "Every parameter": _appendix(findings, rows),
    }
    sections = [Section(heading, list(blocks)) for heading, blocks in parts.items()]
    versions = ", ".join(f"{library} {version}" for library, version in about.versions.items())
    return Document(
        title=about.title,
        lede=next(iter(paragraphs(about.intro)), ""),
        sections=[section for section in sections if section.blocks],
        footer=f"Seed {about.seed}." + (f" Made with {versions}." if versions else ""),
    )


def notebook_html(findings: Findings) -> str:
    """Return the verdict and the table as HTML for a notebook's cell."""
    table = _first_table(findings, parameters(findings))
    return fill("notebook.html", verdict=verdict_block(findings), table=table)


def _few(findings: Findings, rows: Rows) -> tuple[Rows, str]:
    """Return the rows that a table has room for, and the sentence that says so."""
    if len(rows) <= MOST_ROWS:
        return rows, ""
    trusted = findings.posterior.sampling.status == "ok"
    choice = ", those that the prior affects most" if trusted else ""
    return ranked(rows)[:ROWS_IF_MORE], f"{ROWS_IF_MORE} of the {len(rows):,} parameters{choice}."


def _first_table(findings: Findings, rows: Rows) -> Table:
    return tables.summary_table(findings, *_few(findings, rows))


def _answer(findings: Findings, idata: xr.DataTree, rows: Rows) -> Iterator[Block]:
    yield verdict_block(findings)
    yield _first_table(findings, rows)
    yield main_plate(findings, idata)
    for p in featured([p for p in rows if p.estimate.discrete], 3):
        if 0 < len(p.estimate.likelihood.x) <= MOST_VALUES_TABLED:
            yield tables.discrete_table(p, findings.mle)


def _prior_sets(findings: Findings, idata: xr.DataTree, rows: Rows) -> Iterator[Block]:
    if not findings.alternatives:
        return
    shown = most_disputed(findings, rows, ROWS_IF_MORE)
    rest = ""
    if len(shown) < len(rows):
        rest = f"The sets differ most on these {len(shown)} parameters; prior_sets.csv has all."
    yield tables.prior_sets_table(findings, shown, rest)
    yield prior_sets_plate(findings, idata, shown)


def _intervals(findings: Findings, rows: Rows) -> Iterator[Block]:
    trusted = findings.posterior.sampling.status == "ok"
    example = min(ranked(rows), key=lambda p: (p.estimate.status != "ok", p.estimate.discrete))
    has_interval = example.estimate.lower <= example.estimate.upper
    if has_interval:
        yield explanations.confidence(example, findings.mle)
    if trusted:
        yield explanations.credible(example, findings.mle.ci_prob)
    if has_interval and not example.estimate.discrete:
        if trusted:
            yield interval_plate(rows, findings.mle.ci_prob)
        yield explanations.cutoff(findings.mle)


def _predictions(findings: Findings) -> Iterator[Block]:
    trusted = findings.posterior.sampling.status == "ok"
    if findings.curves:
        yield curve_plate(findings.curves, findings.mle.ci_prob, with_posterior=trusted)
    if findings.distributions:
        yield distribution_plate(findings.distributions, with_posterior=trusted)
    if findings.classes and findings.classes.plug_in and findings.classes.predictive and trusted:
        yield class_plate(findings.classes)


def _pair(findings: Findings, idata: xr.DataTree, rows: Rows) -> Iterator[Block]:
    if findings.pair:
        trusted = findings.posterior.sampling.status == "ok"
        yield pair_plate(findings.pair, rows, idata if trusted else None)


def _influence(findings: Findings, idata: xr.DataTree, rows: Rows) -> Iterator[Block]:
    if findings.posterior.sampling.status != "ok" or all(p.estimate.discrete for p in rows):
        return
    yield explanations.gap()
    yield tables.gap_table(*_few(findings, rows))
    yield explanations.power_scaling(findings.posterior, rows)
    if plate := sensitivity_plate(rows, idata):
        yield plate


def _diagnostics(findings: Findings, idata: xr.DataTree, rows: Rows) -> Iterator[Block]:
    sampling = findings.posterior.sampling
    if sampling.status != "improper":
        yield explanations.sampler(sampling)
    yield from map(Paragraph, findings.posterior.notes)
    if sampling.status == "improper" or sampling.method == "exact":
        return
    worst = sorted(rows, key=lambda p: p.marginal.ess_bulk if p.marginal.ess_bulk > 0 else 0)
    if len(rows) <= MOST_ROWS:
        yield tables.diagnostics_table(rows)
    else:
        caption = f"The {ROWS_IF_MORE} parameters with the smallest bulk ESS."
        yield tables.diagnostics_table(worst[:ROWS_IF_MORE], caption)
    yield trace_plate(worst, idata)


def _model(findings: Findings) -> Iterator[Block]:
    about = findings.description
    yield from map(Paragraph, paragraphs(about.intro)[1:])
    if about.terms:
        yield tables.terms_table(findings)
    if about.priors_from_data:
        yield Paragraph(
            "The default priors take their scale from the data, so that the answer does not "
            "depend on the units. They are meant to be weak, and do not stand for real knowledge."
        )
    yield explanations.data_used(findings)
    if about.source:
        yield Paragraph(" ".join(about.source.split()), lead="Source.")
    if about.command:
        yield Paragraph("This command makes the report again:")
        yield Code(about.command)


def _appendix(findings: Findings, rows: Rows) -> Iterator[Block]:
    if len(rows) > MOST_ROWS:
        yield tables.summary_table(findings, rows, f"All {len(rows):,} parameters.")
