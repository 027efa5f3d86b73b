"""The tables of a study's report."""

from typing import Any

import numpy as np

from mle_vs_bayes.render.page.document import Column, Table
from mle_vs_bayes.render.page.numbers import MISSING, Precision, exact, fixed, significant
from mle_vs_bayes.render.page.phrases import capitalised, sentences
from mle_vs_bayes.render.study.explanations import approximation
from mle_vs_bayes.render.study.view import INTERVALS, View, share
from mle_vs_bayes.results.study import METHODS, ORDINARY

MOST_PARAMETERS = 8
MOST_SWEEP_ROWS = 24
MOST_TROUBLES = 24

_HAPPENED = {
    "boundary": "The MLE was on a boundary",
    "infinite": "The MLE was infinite",
    "unidentified": "The data did not identify it",
    "unsupported": "It has no MLE",
    "no standard error": "The MLE had no standard error",
    "end not found": "An end of the profile interval was not found",
    "unsimulated": "No data could be drawn",
    "failed": "The search of the likelihood failed",
    "unsampled": "The search of the likelihood failed",
}
_SAMPLER = {"failed": "The sampler failed its checks", "improper": "The posterior was improper"}


def main_table(view: View) -> Table:
    """Return coverage, width, bias and RMSE: by method, or for a sweep by point."""
    return _sweep_table(view) if view.design.axis else _method_table(view)


def _method_table(view: View) -> Table:
    shown = view.featured(MOST_PARAMETERS)
    cells = view.cells[view.cells["parameter"].isin(shown)]
    columns = [Column("Parameter", numeric=False), Column("Interval", numeric=False)]
    columns += map(Column, ("Coverage", "Mean width", "Bias", "RMSE"))
    rows = [
        [
            cell.parameter,
            capitalised(INTERVALS[cell.method]),
            _coverage(cell, with_error=True),
            significant(cell.mean_width),
            _bias(cell),
            significant(cell.rmse),
        ]
        for cell in cells.itertuples()
    ]
    caption = sentences(
        f"How often each {view.level} interval held the truth, ± one Monte Carlo standard error.",
        "Bias and RMSE are the MLE's for the two confidence intervals, and the posterior mean's "
        "for the credible interval.",
        _selection(view, shown),
    )
    return Table(caption, columns, rows, _notes(view))


def _sweep_table(view: View) -> Table:
    design = view.design
    shown = view.featured(int(np.clip(MOST_SWEEP_ROWS // len(design.points), 1, MOST_PARAMETERS)))
    spaced = np.unique(np.linspace(0, len(design.points) - 1, MOST_SWEEP_ROWS // 2).round())
    thinned = len(design.points) > MOST_SWEEP_ROWS
    positions = spaced.astype(int).tolist() if thinned else range(len(design.points))
    columns = [
        Column("Parameter", numeric=False),
        Column(f"True {design.swept}" if design.swept else "n"),
        *(Column(capitalised(INTERVALS[m]), group="Coverage") for m in METHODS),
        *(Column(f"MLE {h}", fit="likelihood") for h in ("bias", "RMSE")),
        *(Column(f"Post. mean {h}", fit="posterior") for h in ("bias", "RMSE")),
    ]
    rows = []
    for parameter in shown:
        for position in positions:
            cells = [view.of(method, parameter).iloc[position] for method in METHODS]
            errors = [text for c in cells[1:] for text in (_bias(c), significant(c.rmse))]
            point = exact(design.points[position], 6)
            rows.append([parameter, point, *map(_coverage, cells), *errors])
    error = fixed(100 * view.cells["coverage_mcse"].max(), 1)
    caption = sentences(
        f"How often each {view.level} interval held the truth, with Monte Carlo standard errors "
        f"of at most {error} points, and the error of each estimate.",
        _selection(view, shown),
        f"These are {len(positions)} of the {len(design.points)} points." if thinned else "",
    )
    return Table(caption, columns, rows, _notes(view))


def _coverage(cell: Any, *, with_error: bool = False) -> str:
    if cell.absent:
        return "none"
    error = f" ± {fixed(100 * cell.coverage_mcse, 1)}" if with_error and cell.coverage_mcse else ""
    return share(cell.coverage) + error


def _bias(cell: Any) -> str:
    """Write a bias to the digits of its RMSE, which is the scale that it matters on."""
    if np.isnan(cell.bias):
        return MISSING
    text = Precision.of((-cell.rmse / 2, cell.rmse / 2)).number(cell.bias)
    return f"+{text}" if cell.bias > 0 and text.strip("0.") else text


def _selection(view: View, shown: list[str]) -> str:
    total = len(view.design.parameters)
    note = f"Shown: {len(shown)} of {total:,} parameters; summary.csv has all."
    return note if len(shown) < total else ""


def _notes(view: View) -> list[str]:
    parts = {
        "An interval that does not exist counts as a miss, and has no width.": "no_interval",
        "Mean width leaves out intervals that have no end.": "unbounded",
        "Bias and RMSE leave out estimates that are infinite or missing.": "no_estimate",
    }
    notes = [text for text, column in parts.items() if view.present[column].any()]
    left_out = sentences(*notes, "summary.csv counts them.") if notes else ""
    latent = "Group effects have no MLE, so they get only credible intervals."
    remarks = [left_out, approximation(view), latent if view.having("latent") else ""]
    return list(filter(None, remarks))


def trouble_table(view: View) -> Table | None:
    """Return the count of each kind of trouble, or None if there were none."""
    table, design = view.replicates, view.design
    troubled = table[~table["status"].isin([*ORDINARY, "latent"])]
    sampled = troubled["method"] == "credible"
    happened = troubled["status"].map(_HAPPENED)
    happened = happened.mask(sampled, troubled["status"].map(_HAPPENED | _SAMPLER))
    # A replicate's status is repeated in the row of each method that it touches.
    keys = [*filter(None, [design.axis]), "replicate", "parameter"]
    distinct = troubled[keys].assign(happened=happened).drop_duplicates()
    counts = distinct.value_counts(["parameter", "happened"])
    if counts.empty:
        return None
    total = design.replicates * max(1, len(design.points))
    rows = [
        [parameter, text, f"{number:,}", share(number / total)]
        for parameter, text, number in counts.head(MOST_TROUBLES).reset_index().to_numpy()
    ]
    columns = [Column("Parameter", numeric=False), Column("What happened", numeric=False)]
    caption = sentences(
        f"Replicates without an ordinary fit, out of {total:,}.",
        f"These are the {MOST_TROUBLES} commonest cases." if len(counts) > MOST_TROUBLES else "",
        "replicates.csv gives the status of each.",
    )
    return Table(caption, [*columns, Column("Replicates"), Column("Share")], rows)
