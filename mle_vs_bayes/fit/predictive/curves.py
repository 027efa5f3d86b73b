"""The data with both fits, for a model that can predict new rows."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.fit.model.families import family
from mle_vs_bayes.fit.predictive.averages import Averages, Cells
from mle_vs_bayes.fit.predictive.grid import Grid, is_number, predictors_of, text
from mle_vs_bayes.fit.predictive.points import floats, thinned
from mle_vs_bayes.fit.predictive.predictions import INVERSE_LINKS, Predictions
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.results.comparison import Band, ClassView, Curve, CurveView, Focus

# What a figure can show: points along a curve, data points, panels, and groups side by side.
GRID, MOST_POINTS, MOST_PANELS, MOST_GROUPS = 80, 600, 6, 20
MOST_CLASSIFIED = 450  # Each of these costs a prediction with its intervals.
# A curve of averages has fewer points and draws, and a budget of rows for all its points.
AVERAGED_GRID, MOST_DRAWS, BUDGET, LEAST_ROWS, MOST_ROWS = 30, 1000, 6000, 20, 2000
FEW_DRAWS = 300  # Where each class has a curve.
# The step for a slope, in standard errors with the other parameters held.
STEP = 1e-4
LINKS: dict[str, Any] = {"identity": np.asarray, "log": np.log, "logit": special.logit}


def default_views(predictions: Predictions, focus: Focus) -> tuple[CurveView, ...]:
    """Draw along the focus, or else the first number, by a predictor that it interacts with."""
    predictor, design = predictions.predictor, predictions.design
    rows, columns = predictor.rows, predictors_of(predictor, design)
    if not columns:
        few = rows.shape[1] == 1 and rows.iloc[:, 0].nunique() <= MOST_GROUPS
        return _views(predictions, _groups(rows), own_groups=True) if few else ()
    in_terms = [c for c in columns if any(c in term.columns for term in design.terms)] or columns
    x, by = next((c for c in in_terms if is_number(rows[c])), in_terms[0]), None
    if not focus.is_row:
        x, by = focus.name, focus.by
    elif predictor.classes and not design.response:
        return _class_curves(predictions, thinned(len(rows), MOST_POINTS))
    else:
        own = [c for term in design.terms if focus.name in term.rows for c in term.columns]
        x = max(own, key=lambda c: is_number(rows[c]), default=x)
    partners = [c for term in design.terms if x in term.columns for c in term.columns if c != x]
    choices = sorted(partners, key=lambda c: is_number(rows[c]))
    if is_number(rows[x]) and not focus.asked:
        choices += [c for c in in_terms if not is_number(rows[c]) and rows[c].nunique() <= 4]
    by = by or next(iter(() if predictor.classes else choices), None)
    with suppress(ValueError):  # The formula has no value for some of the rows that this makes.
        return curve_views(predictions, x, by)
    return ()


def curve_views(predictions: Predictions, x: str, by: str | None) -> tuple[CurveView, ...]:
    """Draw along `x`, in a panel for each value of `by`, averaged over any other predictors."""
    predictor = predictions.predictor
    grid = Grid.of(predictor, predictions.design, x, by)
    column = predictor.rows[grid.x]
    if not is_number(column):
        return _views(predictions, grid)
    points = GRID if _is_whole(predictions, grid) else AVERAGED_GRID
    along = np.linspace(column.min(), column.max(), points).tolist()
    try:
        return _views(predictions, replace(grid, values={**grid.values, grid.x: along}), line=True)
    except ValueError:  # The model may treat these numbers as categories.
        if column.nunique() > MOST_GROUPS:
            raise
        levels = np.unique(column).tolist()
        return _views(predictions, replace(grid, values={**grid.values, grid.x: levels}))


def class_view(predictions: Predictions) -> ClassView | None:
    predictor = predictions.predictor
    if not predictor.classes or predictions.design.response:
        return None
    # Each class gets its share of the rows, since a rare one is the hardest to classify.
    count = len(predictor.rows)
    by_class = np.lexsort([np.random.default_rng(0).random(count), predictor.observed])
    places = np.linspace(0, count - 1, min(count, MOST_CLASSIFIED)).round().astype(int)
    shown = np.sort(by_class[places])
    actual = predictor.observed[shown].astype(int)
    table = predictions.table(predictor.rows.iloc[shown])
    own = table.iloc[np.arange(len(shown)) * len(predictor.classes) + actual]
    return ClassView(
        predictor.classes, tuple(actual.tolist()), floats(own["mle"]), floats(own["post_mean"])
    )


def _groups(rows: pd.DataFrame) -> Grid:
    ((name, labels),) = rows.items()
    return Grid(str(name), None, {str(name): pd.factorize(labels, sort=True)[1].tolist()})


def _is_whole(predictions: Predictions, grid: Grid) -> bool:
    """Does `x` alone fix the expected response, so that a new observation can be drawn too?"""
    alone = predictions.design.covariates(predictions.predictor.rows).shape[1] <= 1
    curved = predictions.groups and predictions.link != "identity"
    return alone and not (curved or grid.by or predictions.predictor.classes)


def _views(
    predictions: Predictions, grid: Grid, *, line: bool = False, own_groups: bool = False
) -> tuple[CurveView, ...]:
    predictor, rows, xs = predictions.predictor, predictions.predictor.rows, grid.values[grid.x]
    notes, panel_of = [], np.zeros(len(rows), dtype=int)
    if grid.by:
        values, column = grid.values[grid.by], rows[grid.by]
        if is_number(column):
            panel_of = np.abs(np.subtract.outer(column.to_numpy(), values)).argmin(axis=1)
            notes.append(f"Each row is drawn in the panel nearest to its value of {grid.by}.")
        else:
            panel_of = pd.factorize(column, sort=True)[0]
    classes = list(enumerate(predictor.classes))[len(predictor.classes) == 2 :] or [(0, "")]
    panels = [(p, *outcome) for p in range(len(grid.panels)) for outcome in classes]
    if len(panels) > MOST_PANELS:
        notes.append(f"The first {MOST_PANELS} of {len(panels):,} panels are drawn.")
    if grid.by:
        grid = replace(grid, values={**grid.values, grid.by: values[:MOST_PANELS]})

    contrast = None
    if whole := own_groups or _is_whole(predictions, grid):
        table = predictions.table(grid.cells, new_groups=not own_groups)
        if predictor.contrast:
            label, name = predictor.contrast
            contrast = label, floats(predictions.at_mle(name, grid.cells))
    else:
        table = _averaged(predictions, grid)
    # Beside a category's chance, the share of its rows says more than their 0s and 1s.
    shares = not line and bool(predictor.classes or np.isin(predictor.observed, (0, 1)).all())
    notes = [*_notes(predictions, grid, whole=whole, own_groups=own_groups, shares=shares), *notes]
    places = rows[grid.x].to_numpy(float) if line else pd.factorize(rows[grid.x], sort=True)[0]
    if len(predictor.classes) > 2 and not (line or grid.by):
        return _by_level(predictions, grid, table, notes)
    observed = predictor.observed
    if (exposures := _exposures(predictions, grid)) is not None:
        observed = observed * exposures.mean() / exposures
        notes.append("Each row's count is scaled to the average exposure, as the fits are.")
    shown, outcomes, views = thinned(len(rows), MOST_POINTS), len(predictor.classes) or 1, []
    for p, k, label in panels[:MOST_PANELS]:
        own, heights = shown[panel_of[shown] == p], observed
        heights = heights == k if label else heights
        points = Curve(floats(places[own]), floats(heights[own]))
        if shares:
            means = pd.Series(heights[panel_of == p]).groupby(places[panel_of == p]).mean()
            points = Curve(floats(means.index), floats(means))
        titles = [f"{grid.by} = {_short(value)}" for value in grid.panels[p]]
        views.append(
            CurveView(
                grid.x,
                f"P({predictor.response} = {label})" if label else predictor.response,
                floats(xs if line else range(len(xs))),
                points,
                *_bands(table.iloc[p * outcomes + k :: len(grid.panels) * outcomes]),
                categories=() if line else tuple(map(text, xs)),
                contrast=contrast,
                title=", ".join(filter(None, [*titles, label])),
                note=" ".join(notes),
            )
        )
    return tuple(views)


def _exposures(predictions: Predictions, grid: Grid) -> Array | None:
    """Return each row's, unless there is none or the figure runs along it."""
    design, predictor = predictions.design, predictions.predictor
    in_terms = {column for term in design.terms for column in term.columns}
    if design.ratio != "rate ratio" or not isinstance(design.offset, str) or grid.x not in in_terms:
        return None
    offset = predictor.encode(predictor.rows).get(design.offset)
    return None if offset is None else np.exp(offset)


def _by_level(
    predictions: Predictions, grid: Grid, table: pd.DataFrame, notes: list[str]
) -> tuple[CurveView, ...]:
    """Draw the classes side by side, in a panel for each level of the predictor."""
    predictor, levels = predictions.predictor, grid.values[grid.x]
    count, places = len(predictor.classes), floats(range(len(predictor.classes)))
    if len(levels) > MOST_PANELS:
        notes = [*notes, f"The first {MOST_PANELS} of {len(levels):,} panels are drawn."]
    views = []
    for i, level in enumerate(levels[:MOST_PANELS]):
        own = predictor.observed[(predictor.rows[grid.x] == level).to_numpy()].astype(int)
        points = Curve(places, floats(np.bincount(own, minlength=count) / len(own)))
        bands, title = (
            _bands(table.iloc[i * count : (i + 1) * count]),
            f"{grid.x} = {_short(level)}",
        )
        view = CurveView(predictor.response, "Chance", places, points, *bands, predictor.classes)
        views.append(replace(view, title=title, note=" ".join(notes)))
    return tuple(views)


def _short(value: Any) -> str:
    return text(float(f"{value:.5g}") if isinstance(value, float) else value)


def _averaged(predictions: Predictions, grid: Grid) -> pd.DataFrame:
    """Return the means by cell and class. A profile for each point of a curve would be too slow."""
    averages, draws, level = (
        Averages(predictions),
        predictions.draws,
        predictions.mle.cutoff.ci_prob,
    )
    size = len(grid.cells) * (len(predictions.predictor.classes) or 1)
    most = BUDGET // (size * averages.nodes)
    cells = averages.cells(grid, int(np.clip(most, LEAST_ROWS, MOST_ROWS)))
    table = pd.DataFrame(
        np.nan, range(size), ["mle", "ci_lb", "ci_ub", "post_mean", "cri_lb", "cri_ub"]
    )
    integrated = not predictions.groups or predictions.groups.integrated
    if predictions.mle.quadratic and integrated and not predictions.modes:
        table[["mle", "ci_lb", "ci_ub"]] = _by_delta_method(averages, cells)
    if draws:
        step = -(
            -len(next(iter(draws.values())))
            // (MOST_DRAWS if size == len(grid.cells) else FEW_DRAWS)
        )
        means = averages.over({n: v[::step] for n, v in draws.items()}, cells).reshape(-1, size)
        ends = np.quantile(means, [(1 - level) / 2, (1 + level) / 2], axis=0)
        table[["post_mean", "cri_lb", "cri_ub"]] = np.transpose([means.mean(axis=0), *ends])
    return table


def _by_delta_method(averages: Averages, cells: Cells) -> Array:
    predictions, mle = averages.predictions, averages.predictions.mle
    assert mle.quadratic is not None
    space, peak = predictions.space, mle.quadratic
    steps = STEP * np.minimum(peak.curvature.scales, space.max_step)
    x = peak.x + np.vstack([np.zeros(peak.x.size), np.diag(steps), -np.diag(steps)])
    points = space.constrain_draws(x, np.tile(mle.state, (len(x), 1)))
    values = LINKS[predictions.link](averages.over(points, cells).reshape(len(x), -1))
    above, below = np.split(values[1:], 2)
    gradients = np.nan_to_num((above - below).T / (2 * steps), posinf=0, neginf=0)
    centre, error = predictions.with_errors(values[0], gradients)
    reach = predictions.wald(gradients) * error
    return INVERSE_LINKS[predictions.link](np.transpose([centre, centre - reach, centre + reach]))


def _class_curves(predictions: Predictions, shown: np.ndarray) -> tuple[CurveView, ...]:
    """Each class's probability along the first feature, with the others typical of that class."""
    predictor = predictions.predictor
    rows, first = predictor.rows.astype(float), predictor.rows.columns[0]
    low, high = rows[first].min(), rows[first].max()
    margin = (high - low) / 4
    # A feature that is never negative may be a size or a count.
    sweep = np.linspace(max(low - margin, 0 if low >= 0 else -np.inf), high + margin, GRID)

    def table(index: int) -> pd.DataFrame:
        typical = rows[predictor.observed == index].mean().to_dict()
        return predictions.table(pd.DataFrame({**typical, first: sweep}))

    drawn, notes = list(enumerate(predictor.classes)), []
    if len(drawn) > MOST_PANELS:
        notes.append(f"The first {MOST_PANELS} of the {len(drawn)} classes are drawn.")
    if rows.shape[1] > 1:
        notes.append("In each panel the other features are held at that class's means.")
    return tuple(
        CurveView(
            str(first),
            f"P({predictor.response} = {label})",
            floats(sweep),
            Curve(floats(rows[first].iloc[shown]), floats(predictor.observed[shown] == index)),
            *_bands(table(index).xs(label, level="class")),
            title=label,
            note=" ".join(notes),
        )
        for index, label in (drawn[1:] if len(drawn) == 2 else drawn[:MOST_PANELS])
    )


def _bands(table: Any) -> tuple[Band | None, Band | None, Band | None, Band | None]:
    def band(centre: str, interval: str) -> Band | None:
        if f"{interval}_lb" not in table or table[centre].isna().all():
            return None
        return Band(*(floats(table[c]) for c in (centre, f"{interval}_lb", f"{interval}_ub")))

    return (
        band("mle", "ci"),
        band("post_mean", "cri"),
        band("mle", "plug_in"),
        band("post_mean", "predictive"),
    )


def _notes(
    predictions: Predictions, grid: Grid, *, whole: bool, own_groups: bool, shares: bool
) -> list[str]:
    """Say which average the fits are, and how the rows were thinned."""
    rows, groups = predictions.predictor.rows, predictions.groups
    others = [str(c) for c in predictions.design.covariates(rows) if c not in grid.values]
    words = annotation_of(predictions.likelihood.factors.model).rename
    others = [words.get(column, column) for column in others]
    listed = " and ".join(others) if len(others) <= 2 else "the other predictors"
    notes = {
        f"The fits are averaged over the fitted rows' values of {listed}.": others,
        "The fits include the effects of each row's own groups.": own_groups,
        "The expected value is the average over the population of groups.": groups
        and not own_groups,
        "The new observation is from a new group, whose effects are unknown.": (
            groups and whole and predictions.predictor.outcome and not own_groups
        ),
        "A censored value is drawn where it was cut off, and its true value lies beyond.": any(
            family(rv) == "Censored" for rv in predictions.likelihood.factors.model.observed_RVs
        ),
        f"A random {MOST_POINTS} of the {len(rows):,} rows are drawn.": len(rows) > MOST_POINTS
        and not shares,
        "The data are drawn as the share of the rows.": shares,
    }
    return [note for note, holds in notes.items() if holds]
