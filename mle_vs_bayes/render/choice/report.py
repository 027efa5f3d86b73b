"""The report of a choice between models, and the folder that holds it with the exports."""

from pathlib import Path
from typing import Any

import xarray as xr

from mle_vs_bayes.render.choice import tables
from mle_vs_bayes.render.choice.figure import gap_figure
from mle_vs_bayes.render.choice.verdict import verdict_block
from mle_vs_bayes.render.page import provenance
from mle_vs_bayes.render.page.document import Block, Document, Paragraph, sections
from mle_vs_bayes.render.page.evidence import prior_for_testing
from mle_vs_bayes.render.page.exports import report_files, result_files
from mle_vs_bayes.render.page.folder import check_writable, write_files
from mle_vs_bayes.render.page.formats import to_csv
from mle_vs_bayes.render.page.phrases import count
from mle_vs_bayes.render.page.templating import fill
from mle_vs_bayes.results.choice import ChoiceFindings

_MEANINGS = [
    Paragraph(
        "If the smaller of two nested models were true, this is the probability that the larger "
        "would gain at least as much likelihood as it did. It is not the probability that the "
        "smaller is true, and a large p-value does not show that it is.",
        "The p-value.",
        "likelihood",
    ),
    Paragraph(
        "Each is minus twice the highest log-likelihood, plus a charge for every parameter: 2 for "
        "AIC, and the log of the number of observations for BIC. AIC estimates how well the MLE "
        "would predict new data. BIC approximates the evidence under one fixed kind of prior. "
        "Other data would change both. Without group effects, a gap in AIC has a standard error, "
        "from how the models' fits differ observation by observation.",
        "AIC and BIC.",
        "likelihood",
    ),
    Paragraph(
        "Each observation is left out in turn, and predicted from the posterior of the rest; LOO "
        "adds up the log densities. It asks how well a model predicts, and not whether it is true. "
        "Widening a prior that is already weak barely changes it.",
        "LOO.",
        "posterior",
    ),
    Paragraph(
        "The probability, or density, that a model gave to these data before seeing them: the "
        "likelihood averaged over the priors. The ratio of two is a Bayes factor. That is not the "
        "odds of the models, but what multiplies the odds that you held before. Widening one "
        "parameter's weak prior tenfold divides the evidence by about ten, though the estimates "
        "barely move.",
        "The evidence.",
        "posterior",
    ),
]
_FOR_TESTING = Paragraph(
    "The default priors for estimating are wide, and that width would decide the evidence. So "
    f"terms that only some models have take {prior_for_testing('one coefficient')} Outside "
    "ordinary linear regression, its Bayes factor is approximated from the likelihood ratio (Held, "
    "Sabanés Bové and Gravestock, 2015), unless you give any prior. A prior that you give for "
    "those terms is used in its place.",
    "The prior for testing.",
    "posterior",
)


def save(findings: ChoiceFindings, out: Path) -> None:
    """Write the report and every export to a folder, replacing an earlier result there."""
    check_writable(out)
    files = {
        **report_files(document(findings), findings.summary(), tables.criteria_table(findings)),
        **result_files(findings, xr.DataTree(), _summary(findings)),
        "diagnostics.csv": to_csv(findings.diagnostics()),
    }
    if table := tables.loo_table(findings):
        files["diagnostics.tex"] = table.latex()
    write_files(out, files)


def document(findings: ChoiceFindings) -> Document:
    about = findings.description
    observations = count(findings.models[0].observations, "observation")
    testing = [_FOR_TESTING] * any(model.zellner_siow_scales for model in findings.models)
    parts: dict[str, list[Block | None]] = {
        "": [verdict_block(findings), tables.criteria_table(findings), gap_figure(findings)],
        "What each criterion asks": [*_MEANINGS, *testing, tables.loo_table(findings)],
        "The models and the data": [
            tables.models_table(findings),
            *provenance.source(about),
            *provenance.command(about),
        ],
    }
    return Document(
        title=about.title,
        lede=f"Here {len(findings.models)} models of the same {observations} are compared, by the "
        "likelihood alone and with their priors.",
        sections=sections(parts),
        footer=provenance.footer(about),
    )


def notebook_html(findings: ChoiceFindings) -> str:
    table = tables.criteria_table(findings)
    return fill("notebook.html", verdict=verdict_block(findings), table=table)


def _summary(findings: ChoiceFindings) -> dict[str, Any]:
    about, table = findings.description, findings.summary().join(findings.diagnostics())
    return {
        "verdict": verdict_block(findings).as_text(),
        "rows_used": about.rows_used,
        "rows_dropped": about.rows_dropped,
        "models": table.reset_index().to_dict("records"),
    }
