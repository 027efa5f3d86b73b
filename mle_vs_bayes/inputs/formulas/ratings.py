"""From a table and a formula to ordered categories and their predictors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.inputs.columns import categories, select
from mle_vs_bayes.inputs.formulas.design import ModelMatrices, read_design

MOST_CATEGORIES = 30  # Each has a threshold to profile, and a chance in every prediction.


def read_ratings(
    table: pd.DataFrame, formula: str | None, levels: Sequence[str] | None = None
) -> tuple[ModelMatrices, tuple[str, ...], np.ndarray]:
    """Return the design, the categories that occur from lowest to highest, and each row's place.

    The order is that of `levels`, or else of numbers or an ordered Categorical.
    """
    design = read_design(table, formula, response=lambda cells: cells, offsets=True, groups=True)
    if design.terms[0] != "Intercept":
        raise InputError("The thresholds take the intercept's place, so leave it in the formula.")
    column = design.response
    order = _own_order(column) if levels is None else _given_order(levels)
    places = categories.level_positions(column, order)
    if (unknown := places < 0).any():
        raise InputError(
            f"Column {column.name!r} has {select.first(column, unknown)}, which is not among "
            f"--levels {','.join(order)}. Add it, or give it to --missing if it is off the scale."
        )
    used, y = np.unique(places, return_inverse=True)
    if not 2 < len(used) <= MOST_CATEGORIES:
        instead = "For two, use logistic." if len(used) < 3 else "For a measurement, use linear."
        raise InputError(
            f"An ordinal response has 3 to {MOST_CATEGORIES} categories, and the complete rows of "
            f"{column.name!r} have {len(used):,}. {instead}"
        )
    empty = [f"No row has {column.name} = {v}, so it is left out." for v in order.delete(used)]
    return replace(design, notes=[*design.notes, *empty]), tuple(order[used]), y


def _given_order(levels: Sequence[str]) -> pd.Index:
    listed = levels.split(",") if isinstance(levels, str) else levels
    order = pd.Index([str(level).strip() for level in listed])
    if order.has_duplicates:
        raise InputError(f"--levels has {order[order.duplicated()][0]!r} twice.")
    return order


def _own_order(column: pd.Series) -> pd.Index:
    if column.dtype == "category" and column.cat.ordered:
        return column.cat.categories.astype("str")
    values = pd.Series(np.asarray(column), name=column.name)
    if select.is_numeric(values):
        return categories.codes(values).cat.categories.sort_values().astype("str")
    labels = values.astype("str").unique()
    shown = ", ".join(map(repr, labels[:8])) + ", ..." * (len(labels) > 8)
    raise InputError(
        f"Column {column.name!r} holds labels, whose order is not known: {shown}. List them from "
        "lowest to highest, as in --levels mild,moderate,severe."
    )
