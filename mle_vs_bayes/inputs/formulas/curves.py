"""From a table, a formula and starting values to the parts of a curve."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from mle_vs_bayes.annotation import Untransformed
from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.inputs.columns import select
from mle_vs_bayes.inputs.formulas.expressions import Expression, parse_expression, require_finite
from mle_vs_bayes.inputs.formulas.quoting import split_formula
from mle_vs_bayes.inputs.formulas.responses import (
    refuse_on_both_sides,
    untransformed,
    work_out_response,
)

STEP = 1e-6


@dataclass(frozen=True)
class Curve:
    """A curve's right side, its parameters' starting values, and the complete rows."""

    expression: Expression
    start: dict[str, float]
    response: pd.Series
    rows: pd.DataFrame
    transformed: tuple[Untransformed, ...] = ()

    @property
    def X(self) -> np.ndarray:
        """The predictors, one per column."""
        return np.ascontiguousarray(self.rows.to_numpy(dtype=float))

    def encode(self, new: pd.DataFrame) -> dict[str, np.ndarray]:
        """Turn new rows into ``X``."""
        found = (select.numbers(select.find_column(new, name)) for name in self.rows)
        return {"X": np.column_stack([select.require_complete(column) for column in found])}

    def tensor(self, X: Any, parameters: Mapping[str, Any]) -> Any:
        """Return the curve as a PyTensor graph."""
        predictors = {name: X[:, i] for i, name in enumerate(self.rows)}
        return self.expression({**predictors, **parameters}, pt)

    def values(self, parameters: Mapping[str, float]) -> np.ndarray:
        """Return the curve at each row."""
        predictors = {name: self.rows[name].to_numpy() for name in self.rows}
        return self.expression(predictors | {k: np.float64(v) for k, v in parameters.items()})

    def sensitivity(self, name: str) -> np.ndarray:
        """Return roughly how fast the curve moves with one parameter, at the start."""
        step = STEP * (abs(self.start[name]) or 1)
        moved = self.values(self.start | {name: self.start[name] + step})
        return (moved - self.values(self.start)) / step


def read_curve(
    table: pd.DataFrame,
    formula: str | None,
    start: Mapping[str, float] | None,
    *,
    reserved: Collection[str] = (),
) -> Curve:
    """Read a formula such as ``rate ~ Vm * conc / (K + conc)``, whose parameters `start` names.

    `reserved` are the model's other variables, whose names no parameter may take.
    """
    left, right = split_formula(formula, table, "y ~ a * exp(-b * x)")
    guesses = _guesses(start or {}, reserved)
    outcome = parse_expression(left, table.columns)
    expression = parse_expression(right, table.columns, guesses)
    _check_names(expression, guesses, table)

    predictors = [name for name in expression.variables if name not in guesses]
    refuse_on_both_sides(outcome, predictors, table)
    needed = dict.fromkeys([*outcome.variables, *predictors])
    frame = select.complete_rows({n: select.numbers(select.find_column(table, n)) for n in needed})
    response, scales = work_out_response(outcome, frame), tuple(untransformed(outcome, frame))
    curve = Curve(expression, guesses, response, frame[predictors], scales)
    require_finite(curve.values(guesses), "At the values of --start, the curve", frame.index)
    return curve


def _guesses(start: Mapping[str, float], reserved: Collection[str]) -> dict[str, float]:
    if not isinstance(start, Mapping):
        raise InputError('start must give a number for each parameter, as in {"a": 1, "b": 0.1}.')
    guesses = {}
    for name, value in start.items():
        if name in (*reserved, "pi") or not re.fullmatch(r"[^\W\d_][\w.]*(?<!__)", name):
            raise InputError(f"A parameter of the curve cannot be called {name!r}. Rename it.")
        try:
            guesses[name] = float(value)
        except (TypeError, ValueError):
            guesses[name] = math.nan
        if not math.isfinite(guesses[name]):
            raise InputError(f"--start {name} must be a finite number, not {value!r}.")
    return guesses


def _check_names(expression: Expression, guesses: Mapping[str, float], table: pd.DataFrame) -> None:
    names = expression.variables
    for name in guesses:
        if name not in names:
            raise InputError(
                f"--start gives {name!r}, which the curve does not use. {list_choices(name, names)}"
            )
    if unknown := [n for n in names if n not in guesses and not select.namesakes(n, table.columns)]:
        starts = " ".join(f"--start {name}=NUMBER" for name in unknown)
        raise InputError(
            f"The curve uses {unknown[0]!r}, which is not a column and has no starting value. Give "
            f"each parameter one, as in {starts}. For a column: "
            f"{list_choices(unknown[0], table.columns)}"
        )
    if not guesses:
        raise InputError("The curve has no parameter. Name each one with --start NAME=NUMBER.")
    if len(guesses) == len(names):
        raise InputError("The curve uses no column. For a constant mean, use the model normal.")
