"""The left side of a formula: its values, and the columns that it only puts on another scale."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from mle_vs_bayes.annotation import Untransformed
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.inputs.columns.select import namesakes
from mle_vs_bayes.inputs.formulas.expressions import Expression, require_finite


def refuse_on_both_sides(outcome: Expression, others: Iterable[str], table: pd.DataFrame) -> None:
    """Refuse a response that is among the `others`, the columns on the right side."""
    on_right = {column for name in others for column in namesakes(name, table.columns)}
    if outcome.is_name and on_right.intersection(namesakes(outcome.label, table.columns)):
        raise InputError(f"{outcome.label!r} is on both sides of the formula.")


def work_out_response(expression: Expression, frame: pd.DataFrame) -> pd.Series:
    """Return the left side of a formula for each row of a complete table."""
    if not expression.variables:
        raise InputError(f"The left side of the formula, {expression.label}, names no column.")
    if expression.is_name:
        return frame[expression.label]
    values = expression({name: frame[name].to_numpy() for name in expression.variables})
    require_finite(values, expression.label, frame.index)
    return pd.Series(values, index=frame.index, name=expression.label)


def untransformed(expression: Expression, frame: pd.DataFrame) -> Iterator[Untransformed]:
    """Yield each column in which the left side rises, or falls, at every row."""
    if expression.is_name:
        return
    columns = {name: frame[name].to_numpy(dtype=float) for name in expression.variables}
    for name, x in columns.items():
        unit = np.where(x != 0, np.abs(x), np.abs(x[x != 0]).min(initial=1.0))
        # A complex step is exact to rounding. A real one shows a kink or a vertical tangent.
        exact = np.imag(expression(columns | {name: x + 1e-12j * unit})) / (1e-12 * unit)
        above, below = (expression(columns | {name: x + step * unit}) for step in (1e-6, -1e-6))
        with np.errstate(all="ignore"):
            rounding = 1e-9 * np.abs(above) / unit
            smooth = np.abs((above - below) / (2e-6 * unit) - exact) < 0.01 * abs(exact) + rounding
        if smooth.all() and (np.all(exact > 0) or np.all(exact < 0)):
            yield Untransformed(expression.label, x, np.log(np.abs(exact)))
