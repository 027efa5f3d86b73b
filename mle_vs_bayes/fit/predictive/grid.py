"""The values that a predictor, and perhaps a second, are set to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd

from mle_vs_bayes.annotation import Design, Predictor
from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.inputs.columns import categories, select

# The values of one predictor, or those of several by name.
type At = Sequence[Any] | Mapping[str, Any] | float | None

MOST_CELLS = 2000
QUARTILES = (0.25, 0.5, 0.75)
# A number whose quartiles coincide is taken at each of its values, if it has no more than this.
FEW_VALUES = 6


@dataclass(frozen=True)
class Grid:
    """The `values` of `x` and of any `by`, and the one value of each predictor that is `held`.

    With no values, `x` stays as it is in each row, and the question is its slope.
    """

    x: str
    by: str | None
    values: Mapping[str, Sequence[Any]]
    held: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        predictor: Predictor,
        design: Design,
        x: str,
        by: str | None = None,
        at: At = None,
        *,
        slope: bool = False,
    ) -> Self:
        """Check the names and the values. With `slope`, a number gets none unless `at` has some."""
        rows = predictor.rows
        x, by = (name if name is None else _column(rows, design, name) for name in (x, by))  # type: ignore[assignment]
        if x == by:
            raise InputError(f"by must be another predictor than {x!r}.")
        if at is not None and not isinstance(at, Mapping):
            at = {by if by and is_number(rows[by]) and not is_number(rows[x]) else x: at}
        named = {_column(rows, design, name): values for name, values in (at or {}).items()}
        given = {name: _read(rows[name], values) for name, values in named.items()}
        axes = [name for name in (x, by) if name is not None]
        if slope and is_number(rows[x]) and x not in given:
            axes.remove(x)
        values = {name: given.pop(name, []) or _usual(rows[name]) for name in axes}
        if several := [name for name, held in given.items() if held[1:]]:
            raise InputError(
                f"at can hold {several[0]!r} at one value. For several, give it as by."
            )
        if (count := np.prod([len(v) for v in values.values()])) > MOST_CELLS:
            raise InputError(f"That asks for {count:,} means, and the limit is {MOST_CELLS:,}.")
        return cls(x, by, values, {name: held[0] for name, held in given.items()})

    @property
    def is_slope(self) -> bool:
        return self.x not in self.values

    @property
    def panels(self) -> list[tuple[Any, ...]]:
        """Each value of `by`, or one panel that has none."""
        return [()] if self.by is None else [(value,) for value in self.values[self.by]]

    @property
    def cells(self) -> pd.DataFrame:
        """Every combination, with `x` changing slowest."""
        table = pd.DataFrame(list(product(*self.values.values())), columns=list(self.values))
        for name, value in self.held.items():
            table[name] = value
        return table


def predictors_of(predictor: Predictor, design: Design) -> list[str]:
    """List the columns that predict, with those of the formula's terms first and in their order."""
    columns = list(design.covariates(predictor.rows))
    return list(
        dict.fromkeys([*(c for t in design.terms for c in t.columns if c in columns), *columns])
    )


def is_number(column: pd.Series) -> bool:
    """A column with only two values, such as 0 and 1, is taken as two levels."""
    return column.dtype.kind in "iuf" and column.nunique() != 2


def label(value: Any) -> str | bool | int | float:
    """Return a value as a table's index and a saved result hold it."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | bool | int | float) else str(value)


def text(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _column(rows: pd.DataFrame, design: Design, name: Any) -> str:
    columns = [str(column) for column in design.covariates(rows)]
    if isinstance(name, str) and len(found := select.namesakes(name, columns)) == 1:
        return found[0]
    choices = list_choices(str(name), columns) if columns else "The model has none."
    if isinstance(name, str) and name in rows:
        raise InputError(f"{name!r} only names groups, which are in effects(). {choices}")
    raise InputError(f"There is no predictor {name!r}. {choices}")


def _usual(column: pd.Series) -> list[Any]:
    if not is_number(column):
        return pd.factorize(column, sort=True)[1].tolist()
    quartiles = np.unique(np.quantile(column, QUARTILES))
    if len(quartiles) > 1:
        return quartiles.tolist()
    others = column[column != quartiles[0]]
    if others.nunique() >= FEW_VALUES:
        others = np.quantile(others, QUARTILES)
    return np.union1d(quartiles, others).tolist()


def _read(column: pd.Series, values: Any) -> list[Any]:
    try:
        given = pd.Series(list(values) if pd.api.types.is_list_like(values) else [values])
        given = given.rename(column.name)
        if given.empty or given.hasnans:
            raise InputError(f"{column.name!r} needs one value or more, with none missing.")
        if column.dtype.kind in "iuf":
            return select.numbers(given).drop_duplicates().tolist()
        return categories.known_levels(given, pd.Index(_usual(column))).drop_duplicates().tolist()
    except InputError as error:
        raise InputError(f"In at: {error}") from None
