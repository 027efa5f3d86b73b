"""A result as a folder of files."""

import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr
from arviz_stats import summary

from mle_vs_bayes.render.comparison import focus
from mle_vs_bayes.render.comparison.hierarchy import effects_table
from mle_vs_bayes.render.comparison.hypotheses.section import hypothesis_table
from mle_vs_bayes.render.comparison.misfit import checks_table
from mle_vs_bayes.render.comparison.parameters import parameters
from mle_vs_bayes.render.comparison.report import report
from mle_vs_bayes.render.comparison.tables import prior_sets_table, ratio_table, summary_table
from mle_vs_bayes.render.comparison.verdict import verdict
from mle_vs_bayes.render.page.exports import report_files, result_files
from mle_vs_bayes.render.page.folder import check_writable, write_files
from mle_vs_bayes.render.page.formats import to_csv, to_latex
from mle_vs_bayes.render.page.word import to_docx
from mle_vs_bayes.results.comparison import Effects, Findings, terms_table
from mle_vs_bayes.results.hierarchy import Hierarchy
from mle_vs_bayes.results.hypotheses import tests_table

# ArviZ takes milliseconds over each row, so a larger latent variable is left to effects.csv.
MOST_EFFECTS = 100


def save(
    findings: Findings, idata: xr.DataTree, out: Path, predictions: pd.DataFrame | None = None
) -> None:
    """Write the report and every export to a folder, replacing an earlier result there.

    Raises
    ------
    InputError
        If the folder cannot be written to, or someone else's file is in the way.
    """
    check_writable(out)
    rows, influence = parameters(findings), findings.influence()
    document = report(findings, idata)
    files = {
        "report.docx": to_docx(document),
        **report_files(document, findings.summary(), summary_table(findings, rows)),
        **result_files(findings, idata, _summary(findings)),
        "influence.csv": to_csv(influence),
        "influence.tex": to_latex(influence.drop(columns="mle_reason"), "What the prior did."),
        "fit_checks.csv": to_csv(findings.fit_checks.table()),
    }
    if "posterior" in idata:
        arviz = _arviz_summary(findings, idata)
        files["arviz_summary.csv"] = to_csv(arviz)
        files["arviz_summary.tex"] = to_latex(arviz, "ArviZ's summary of the draws.")
    if findings.fit_checks.checks:
        files["fit_checks.tex"] = checks_table(findings.fit_checks).latex()
    if findings.hierarchy:
        files["effects.csv"] = to_csv(findings.hierarchy.effects())
        files["effects.tex"] = effects_table(findings, findings.hierarchy).latex()
    if findings.tests:
        files["tests.csv"] = to_csv(tests_table(findings.tests))
        files["tests.tex"] = hypothesis_table(findings).latex()
    if not (ratios := findings.ratios()).empty:
        files["ratios.csv"] = to_csv(ratios)
        files["ratios.tex"] = ratio_table(findings, [p for p in rows if p.coefficient]).latex()
    if findings.alternatives:
        files["prior_sets.csv"] = to_csv(findings.prior_sets())
        files["prior_sets.tex"] = prior_sets_table(findings, rows).latex()
    if predictions is not None:
        files |= prediction_files(predictions)
    for stem, effects in _effects(findings).items():
        files[f"{stem}.csv"] = to_csv(effects.table(readings=True))
        files[f"{stem}.tex"] = focus.effects_table(findings, effects).latex()
    if findings.focus and findings.focus.asked and findings.focus.terms:
        files["terms.csv"] = to_csv(terms_table(findings.focus.terms))
        files["terms.tex"] = focus.terms_table(findings, findings.focus.terms).latex()
    write_files(out, files)


def prediction_files(predictions: pd.DataFrame) -> dict[str, str]:
    """Return predictions as CSV and as LaTeX, by the names of their files."""
    latex = to_latex(predictions, "Predictions from both fits.")
    return {"predictions.csv": to_csv(predictions), "predictions.tex": latex}


def _effects(findings: Findings) -> dict[str, Effects]:
    if not (own := findings.focus):
        return {}
    named = {"means": own.means, "contrasts": own.contrasts, "contrast_ratios": own.ratios}
    return {stem: effects for stem, effects in named.items() if effects}


def _focus(findings: Findings) -> dict[str, Any]:
    if not (own := findings.focus):
        return {}
    found: dict[str, Any] = {"name": own.name, "by": own.by, "row": own.row}
    for stem, effects in _effects(findings).items():
        pairs = zip(effects.rows, effects.table(readings=True).to_dict("records"), strict=True)
        found[stem] = [{"labels": row.labels, **numbers} for row, numbers in pairs]
    return {"focus": found | {"terms": terms_table(own.terms).reset_index().to_dict("records")}}


def _summary(findings: Findings) -> dict[str, Any]:
    about, mle = findings.description, findings.mle
    table = findings.summary()
    table = table.join(findings.influence().drop(columns=table.columns, errors="ignore"))
    return {
        "title": about.title,
        "verdict": verdict(findings),
        "ci_prob": mle.ci_prob,
        "log_likelihood": mle.log_likelihood,
        "residual_dof": mle.residual_dof,
        "dof": {e.name: e.dof for e in mle.estimates if e.dof > 0},
        "rows_used": about.rows_used,
        "rows_dropped": about.rows_dropped,
        "parameters": table.reset_index().to_dict("records"),
        "fit_checks": findings.fit_checks.table().reset_index().to_dict("records"),
        "unchecked": findings.fit_checks.unchecked,
        "tests": tests_table(findings.tests).reset_index().to_dict("records"),
        **(_groups(findings.hierarchy) if findings.hierarchy else {}),
        **_focus(findings),
        "sampling": asdict(findings.posterior.sampling),
    }


def _groups(hierarchy: Hierarchy) -> dict[str, Any]:
    return {
        "latent": hierarchy.latent,
        "integration": asdict(hierarchy.integration),
        "reml": hierarchy.reml,
        **({"satterthwaite_dof": hierarchy.dof} if hierarchy.dof else {}),
        "effects": hierarchy.effects().reset_index().to_dict("records"),
    }


def _arviz_summary(findings: Findings, idata: xr.DataTree) -> pd.DataFrame:
    draws, hierarchy = idata["posterior"].to_dataset(), findings.hierarchy or Hierarchy()
    latent = {*hierarchy.latent, *(group.variable for group in hierarchy.groups)}
    many = [name for name in latent if name in draws and draws[name][0, 0].size > MOST_EFFECTS]
    with warnings.catch_warnings():
        # R-hat of a constant is 0/0, and NaN is the right answer.
        warnings.filterwarnings("ignore", category=RuntimeWarning, module="arviz_stats")
        table = summary(draws.drop_vars(many), ci_prob=findings.mle.ci_prob, round_to="none")
    return pd.DataFrame(table).rename_axis("parameter")
