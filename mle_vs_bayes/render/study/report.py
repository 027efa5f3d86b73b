"""A study's report, and the folder that holds it with its tables."""

from pathlib import Path

from mle_vs_bayes.defaults import STUDY_FILES
from mle_vs_bayes.render.page import provenance
from mle_vs_bayes.render.page.document import Block, Document, Paragraph, sections
from mle_vs_bayes.render.page.exports import report_files
from mle_vs_bayes.render.page.folder import check_writable, write_files
from mle_vs_bayes.render.page.formats import to_csv
from mle_vs_bayes.render.page.naming import title
from mle_vs_bayes.render.study import explanations, tables
from mle_vs_bayes.render.study.figures.coverage import conditional_figure, coverage_figure
from mle_vs_bayes.render.study.figures.estimates import estimate_figure
from mle_vs_bayes.render.study.figures.ladder import ladder_figure
from mle_vs_bayes.render.study.figures.power import power_figure
from mle_vs_bayes.render.study.naming import in_words
from mle_vs_bayes.render.study.verdict import coverage_verdict, verdict_block
from mle_vs_bayes.render.study.view import View
from mle_vs_bayes.results.study_tables import sizes_table, summary_table


def save(view: View, out: Path) -> None:
    """Write the report and its tables to a folder, replacing an earlier study's."""
    check_writable(out, STUDY_FILES, kind="study")
    summary = summary_table(view.replicates)
    files = report_files(document(view), summary, tables.leading_table(view))
    files["replicates.csv"] = to_csv(view.replicates)
    if view.design.power:
        files["sizes_needed.csv"] = to_csv(sizes_table(view.design))
    write_files(out, files, kind="study")


def document(view: View) -> Document:
    """Return the whole report, with its figures drawn."""
    about, view = view.design.description, in_words(view)
    table = tables.main_table(view)
    view = view.without_latent  # Group effects appear in the main table alone.
    where = f" at {view.place(view.design.points[0])}" if view.design.axis == "n" else ""
    model = f"The model{where}. It both simulates the data and is fitted to them."
    design, coverage = view.design, list[Block]([coverage_figure(view), table])
    parts: dict[str, list[Block | None]] = {
        "": [verdict_block(view), *(_power(view) if design.null else coverage)],
        "Coverage": [*_coverage_paragraphs(view), *coverage] if design.null else [],
        "Hits and misses": [
            None if design.power else ladder_figure(view),
            *explanations.methods(view),
            conditional_figure(view),
        ],
        "The two estimates": [None if design.power else estimate_figure(view)],
        "Replicates without an ordinary fit": [
            tables.trouble_table(view) or Paragraph("None: every fit passed its checks.")
        ],
        "How the study was run": [
            *explanations.procedure(view),
            provenance.terms_table(about, model),
            *provenance.source(about, "Source."),
            *provenance.command(about, "runs the study"),
        ],
    }
    return Document(
        title=f"{title(about)}: {'planning a study' if design.null else 'repeated sampling'}",
        lede=explanations.lede(view),
        sections=sections(parts),
        footer=provenance.footer(about),
    )


def _power(view: View) -> list[Block | None]:
    searched = tables.power_table(view) if view.design.power else None
    return [power_figure(view), tables.leading_table(view), searched]


def _coverage_paragraphs(view: View) -> list[Paragraph]:
    """An interval that is too narrow has more power, so its coverage is part of the answer."""
    headline, _priors, *rest = coverage_verdict(view).paragraphs
    return [Paragraph(text) for text in (headline, *([] if view.design.power else rest))]
