"""A study's report, and the folder that holds it with the two tables."""

from pathlib import Path

from mle_vs_bayes.defaults import STUDY_FILES
from mle_vs_bayes.render.page import provenance
from mle_vs_bayes.render.page.document import Block, Document, Paragraph, sections
from mle_vs_bayes.render.page.exports import report_files
from mle_vs_bayes.render.page.folder import check_writable, write_files
from mle_vs_bayes.render.page.formats import to_csv
from mle_vs_bayes.render.study import explanations, tables
from mle_vs_bayes.render.study.figures.coverage import conditional_figure, coverage_figure
from mle_vs_bayes.render.study.figures.estimates import estimate_figure
from mle_vs_bayes.render.study.figures.ladder import ladder_figure
from mle_vs_bayes.render.study.verdict import verdict_block
from mle_vs_bayes.render.study.view import View
from mle_vs_bayes.results.study_tables import summary_table


def save(view: View, out: Path) -> None:
    """Write the report and both tables to a folder, replacing an earlier study's."""
    check_writable(out, STUDY_FILES, kind="study")
    summary = summary_table(view.replicates, view.design.axis)
    files = report_files(document(view), summary, tables.main_table(view))
    files["replicates.csv"] = to_csv(view.replicates)
    write_files(out, files, kind="study")


def document(view: View) -> Document:
    """Return the whole report, with its figures drawn."""
    about, table = view.design.description, tables.main_table(view)
    view = view.without_latent  # Group effects appear in the main table alone.
    where = f" at {view.place(view.design.points[0])}" if view.design.axis == "n" else ""
    model = f"The model{where}. It both simulates the data and is fitted to them."
    parts: dict[str, list[Block | None]] = {
        "": [verdict_block(view), coverage_figure(view), table],
        "Hits and misses": [
            ladder_figure(view),
            *explanations.methods(view),
            conditional_figure(view),
        ],
        "The two estimates": [estimate_figure(view)],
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
        title=f"{about.title}: repeated sampling",
        lede=explanations.lede(view),
        sections=sections(parts),
        footer=provenance.footer(about),
    )
