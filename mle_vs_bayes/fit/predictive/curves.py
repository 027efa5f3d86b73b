"""The data with both fits, for a model that can predict new rows."""

from typing import Any

import numpy as np
import pandas as pd

from mle_vs_bayes.fit.predictive.points import floats, thinned
from mle_vs_bayes.fit.predictive.predictions import Predictions
from mle_vs_bayes.results.comparison import Band, ClassView, Curve, CurveView

# What a figure can show: points along a curve, data points, panels, and groups side by side.
GRID, MOST_POINTS, MOST_PANELS, MOST_GROUPS = 80, 600, 4, 20
MOST_FITTED_ROWS = 150  # Each of these costs a prediction with its intervals.


def curve_views(predictions: Predictions) -> list[CurveView]:
    """Draw along the one predictor, in a panel for each level of a second; else against the fit."""
    predictor = predictions.predictor
    rows = predictions.design.covariates(predictor.rows)
    shown = thinned(len(rows), MOST_POINTS)
    if rows.shape[1] == 0 and predictor.rows.shape[1] == 1:
        (column,) = predictor.rows
        if predictor.rows[column].nunique() <= MOST_GROUPS:
            return [_by_category(predictions, str(column), shown, own_groups=True)]
    numeric = [c for c in rows if pd.api.types.is_numeric_dtype(rows[c]) and rows[c].dtype != bool]
    categories = [column for column in rows if column not in numeric]
    if predictor.classes:
        return _class_curves(predictions, shown)
    if len(categories) == 1 and not numeric:
        return [_by_category(predictions, categories[0], shown)]
    if len(numeric) == 1 and not categories:
        return [_along(predictions, numeric[0], shown, {})]
    if len(numeric) == len(categories) == 1 and rows[categories[0]].nunique() <= MOST_PANELS:
        groups = rows[categories[0]]
        return [
            _along(
                predictions, numeric[0], shown[groups.iloc[shown] == level], {categories[0]: level}
            )
            for level in groups.unique()
        ]
    return [_against_fitted(predictions)]


def class_view(predictions: Predictions) -> ClassView | None:
    predictor = predictions.predictor
    if not predictor.classes:
        return None
    # Each class gets its share of the rows, since a rare one is the hardest to classify.
    count = len(predictor.rows)
    by_class = np.lexsort([np.random.default_rng(0).random(count), predictor.observed])
    places = np.linspace(0, count - 1, min(count, 3 * MOST_FITTED_ROWS)).round().astype(int)
    shown = np.sort(by_class[places])
    actual = predictor.observed[shown].astype(int)
    table = predictions.table(predictor.rows.iloc[shown])
    own = table.iloc[np.arange(len(shown)) * len(predictor.classes) + actual]
    return ClassView(
        predictor.classes, tuple(actual.tolist()), floats(own["mle"]), floats(own["post_mean"])
    )


def _along(
    predictions: Predictions, column: str, shown: np.ndarray, held: dict[str, Any]
) -> CurveView:
    predictor = predictions.predictor
    values = predictor.rows[column].astype(float)
    grid = pd.DataFrame({column: np.linspace(values.min(), values.max(), GRID), **held})
    try:
        table = predictions.table(grid, new_groups=True)
    except ValueError:  # The formula treats these numbers as categories.
        return _against_fitted(predictions) if held else _by_category(predictions, column, shown)
    contrast = None
    if predictor.contrast:
        label, name = predictor.contrast
        contrast = label, floats(predictions.at_mle(name, grid))
    return CurveView(
        str(column),
        predictor.response,
        floats(grid[column]),
        Curve(floats(values.iloc[shown]), floats(predictor.observed[shown])),
        *_bands(table),
        contrast=contrast,
        title=", ".join(f"{name} = {level}" for name, level in held.items()),
        note=_note(predictions, MOST_POINTS, own_groups=False),
    )


def _by_category(
    predictions: Predictions, column: str, shown: np.ndarray, *, own_groups: bool = False
) -> CurveView:
    predictor = predictions.predictor
    codes, levels = pd.factorize(predictor.rows[column], sort=True)
    return CurveView(
        str(column),
        predictor.response,
        floats(np.arange(len(levels))),
        Curve(floats(codes[shown]), floats(predictor.observed[shown])),
        *_bands(predictions.table(pd.DataFrame({column: levels}), new_groups=not own_groups)),
        categories=tuple(map(str, levels)),
        note=_note(predictions, MOST_POINTS, own_groups=own_groups),
    )


def _against_fitted(predictions: Predictions) -> CurveView:
    predictor = predictions.predictor
    shown = thinned(len(predictor.rows), MOST_FITTED_ROWS)
    table = predictions.table(predictor.rows.iloc[shown])
    by_mle = bool(np.isfinite(table["mle"]).all())
    fitted = table["mle" if by_mle else "post_mean"].to_numpy()
    order = np.argsort(fitted)
    return CurveView(
        f"{predictor.response}, fitted by the {'MLE' if by_mle else 'posterior mean'}",
        predictor.response,
        floats(fitted[order]),
        Curve(floats(fitted), floats(predictor.observed[shown])),
        *_bands(table.iloc[order]),
        note="Rows are placed by their fitted value, and each has its own intervals. "
        + _note(predictions, MOST_FITTED_ROWS, own_groups=True),
    )


def _class_curves(predictions: Predictions, shown: np.ndarray) -> list[CurveView]:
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
    return [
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
    ]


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


def _note(predictions: Predictions, most: int, *, own_groups: bool) -> str:
    """Say which groups the fits are for, and how the rows were thinned."""
    predictor, groups = predictions.predictor, predictions.design.groups
    count, parts = len(predictor.rows), []
    if groups and own_groups:
        parts.append("The fits include the effects of each row's own groups.")
    elif groups:
        parts.append("The expected value is that of a typical group, whose effects are 0.")
        if predictor.outcome:
            parts.append("The new observation is from a new group, whose effects are unknown.")
    if count > most:
        parts.append(f"A random {most:,} of the {count:,} rows are drawn.")
    return " ".join(parts)
