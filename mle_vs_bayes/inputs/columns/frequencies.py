"""A frequency table, in which each row stands for as many cases as one of its columns says."""

import math
from collections.abc import Collection

import numpy as np
import pandas as pd

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.inputs.columns import select
from mle_vs_bayes.inputs.columns.origin import origin_of, with_origin
from mle_vs_bayes.inputs.limits import check_shape

NONE = "none"
_USUAL_NAMES = ("freq", "frequency", "count", "counts")


def as_cases(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """Repeat each row as often as the column of that `name` says."""
    column = select.require_complete(select.numbers(select.find_column(table, name)))
    if (wrong := (column < 0) | (column % 1 != 0)).any():
        raise InputError(
            f"--frequency needs whole numbers of cases, but {column.name} has "
            f"{select.first(column, wrong)}."
        )
    check_shape(rows=int(column.sum()))
    # The cases have no order and no row names, in which the checks might otherwise find dependence.
    rows = np.random.default_rng(0).permutation(np.arange(len(table)).repeat(column.astype(int)))
    own = select.namesakes(name, table.columns)
    repeated = select.variables(table).drop(columns=own, errors="ignore").iloc[rows]
    cases, facts = pd.RangeIndex(1, len(repeated) + 1), dict(vars(origin_of(table.index)))
    if facts.get("text") is not None:
        facts["text"] = facts["text"].loc[repeated.index].set_axis(cases)
    return with_origin(repeated.set_axis(cases), "case", **facts)


def refuse_unread_frequencies(table: pd.DataFrame, read: Collection[str]) -> None:
    """Taken as one case to a row, a table with a row for each cell shows no effect at all."""
    used = {column for name in read for column in select.namesakes(name, table.columns)}
    for name in table.columns.difference(list(used)):
        named = select.fold(str(name)) in _USUAL_NAMES and select.is_numeric(table[name])
        if not (named and table[name].max() > 1):
            continue
        cells = select.variables(table).drop(columns=name, errors="ignore").astype("str")
        one_row_each = cells.shape[1] > 1 and not cells.duplicated().any()
        if one_row_each and math.prod(cells.nunique().tolist()) <= 2 * len(table):
            raise InputError(
                f"This looks like a frequency table, and the model does not use {name!r}. Give "
                f"--frequency {name} if each row stands for that many cases, or --frequency {NONE} "
                "if it is one case."
            )
