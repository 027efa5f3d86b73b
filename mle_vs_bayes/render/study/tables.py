"""The tables of a study's report."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from mle_vs_bayes.render.page.document import Column, Table
from mle_vs_bayes.render.page.escaping import name
from mle_vs_bayes.render.page.numbers import MISSING, Precision, exact, fixed, percent, significant
from mle_vs_bayes.render.page.phrases import capitalised, sentences, series
from mle_vs_bayes.render.study.explanations import approximation
from mle_vs_bayes.render.study.power import size_range
from mle_vs_bayes.render.study.view import INTERVALS, View, share, share_with_error
from mle_vs_bayes.results.study import METHODS, ORDINARY, SizeNeeded

MOST_PARAMETERS = 8
MOST_SWEEP_ROWS = 24
MOST_TROUBLES = 24

_PROFILE = "The confidence interval of the verdict is the profile one."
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


def leading_table(view: View) -> Table:
    """Return the table that has the answer: sizes after a search, else power, else coverage."""
    if view.design.power:
        return _sizes_table(view)
    return power_table(view) if view.design.null else main_table(view)


def _sizes_table(view: View) -> Table:
    design = view.design
    columns = [Column("Parameter", numeric=False), Column("Interval", numeric=False)]
    columns += map(Column, ("Size", "Monte Carlo range"))
    rows = [
        [one.parameter, capitalised(INTERVALS[one.method]), *_size_and_range(one)]
        for one in design.needed
    ]
    caption = (
        f"The number of {view.counted} at which each {view.level} interval excludes the null "
        f"{percent(design.power or 0)} of the time. {_PROFILE}"
    )
    return Table(caption, columns, rows)


def _size_and_range(needed: SizeNeeded) -> list[str]:
    if needed.status == "too large":
        return [f"> {needed.n_lb:,.0f}", MISSING]
    return [f"{needed.n:,.0f}", size_range(needed)] if np.isfinite(needed.n) else ["none", MISSING]


def power_table(view: View) -> Table:
    """Return how often each interval excluded its null, at each point of any sweep."""
    design, positions = view.design, _positions(view)
    measure = capitalised(view.tested[0].measure.removeprefix("the "))
    measure = measure if len({t.measure for t in view.tested}) == 1 else "Excluded the null"
    point = [Column(f"True {design.swept}" if design.swept else "n")] if design.axis else []
    columns = [
        Column("Parameter", numeric=False),
        *point,
        *[Column("Replicates")] * bool(design.power),
    ]
    labels = [capitalised(INTERVALS[method]) for method in METHODS]
    columns += [Column(label, group=measure) for label in labels]
    if design.looks > 1:
        columns += [Column(f"{label} n", group="Mean size at the stop") for label in labels]
    rows = []
    for row, position in product(design.null, positions):
        cells = [view.of(method, row).iloc[position] for method in METHODS]
        rows.append(
            [
                row,
                *([exact(design.points[position], 6)] if point else []),
                *([f"{cells[0].replicates:,}"] if design.power else []),
                *(share_with_error(cell.power, cell.power_mcse) for cell in cells),
                *(fixed(cell.mean_n, 1) for cell in cells if design.looks > 1),
            ]
        )
    nulls = series([f"{name(row)} = {exact(value)}" for row, value in design.null.items()])
    caption = sentences(
        f"How often each {view.level} interval excluded {nulls}, ± one Monte Carlo standard error.",
        "" if design.power else _PROFILE,
        _thinning(view, positions),
    )
    return Table(caption, columns, rows)


def _positions(view: View) -> Sequence[int]:
    """Choose the points of a sweep that get rows."""
    count = max(1, len(view.design.points))
    spaced = np.unique(np.linspace(0, count - 1, MOST_SWEEP_ROWS // 2).round()).astype(int)
    return spaced.tolist() if count > MOST_SWEEP_ROWS else range(count)


def _thinning(view: View, positions: Sequence[int]) -> str:
    count = len(view.design.points)
    return f"These are {len(positions)} of the {count} points." if len(positions) < count else ""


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
    positions = _positions(view)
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
        _thinning(view, positions),
    )
    return Table(caption, columns, rows, _notes(view))


def _coverage(cell: Any, *, with_error: bool = False) -> str:
    if cell.absent:
        return "none"
    return share_with_error(cell.coverage, cell.coverage_mcse * with_error)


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
    total = view.total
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
