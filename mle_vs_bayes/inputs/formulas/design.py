"""From a table and a formula to the response and design matrix of a regression."""

import math
import re
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from formulaic import ModelMatrix, ModelSpec
from formulaic.errors import DataMismatchWarning, FormulaicError

from mle_vs_bayes.annotation import Predictor, annotate
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.inputs.columns import categories, select
from mle_vs_bayes.inputs.formulas.expressions import (
    FUNCTIONS,
    Expression,
    parse_expression,
    require_finite,
)
from mle_vs_bayes.inputs.formulas.quoting import STAND_IN, split_formula
from mle_vs_bayes.inputs.formulas.terms import Terms, parse_terms
from mle_vs_bayes.inputs.limits import MOST_DESIGN_CELLS, MOST_TERMS

_CONTEXT = {name: getattr(np, name) for name in FUNCTIONS} | {"pi": np.pi, "offset": np.positive}


@dataclass(frozen=True)
class ModelMatrices:
    """The complete rows of a table, as a regression sees them.

    Attributes
    ----------
    response
        The left side of the formula, named as it was written.
    X, terms
        The design matrix and the name of each of its columns.
    intercepts
        Which columns add up to 1 in every row: the intercept, or the levels that replace it.
    offset
        The sum of the ``offset()`` terms, if there are any.
    trials
        The column of trials, if one was named.
    rows, dropped, notes
        The predictor columns, the number of incomplete rows, and remarks for the report.
    encode
        Turns new rows into ``X`` and any ``offset``.
    """

    response: pd.Series
    X: np.ndarray
    terms: list[str]
    intercepts: np.ndarray
    offset: np.ndarray | None
    trials: pd.Series | None
    rows: pd.DataFrame
    dropped: int
    notes: list[str]
    encode: Callable[[pd.DataFrame], dict[str, np.ndarray]]

    def annotate(
        self,
        model: pm.Model,
        *,
        observed: np.ndarray,
        outcome: str | None = None,
        label: str | None = None,
        notes: Sequence[str] = (),
        ratio: str = "",
    ) -> pm.Model:
        """Annotate a regression whose variables are called ``beta``, ``expected`` and ``y``.

        `observed` and `outcome` are those of `Predictor`, and `label` names the response's axis.
        `ratio` is what a coefficient's exponential is called, such as "odds ratio".
        """
        name = str(self.response.name)
        predictor = Predictor(self.rows, label or name, observed, self.encode, "expected", outcome)
        return annotate(
            model,
            labels={"beta": self.terms, "y": [name]},
            notes=(*(notes or [f"The response is {name}."]), *self.notes),
            rows_used=len(self.rows),
            row_labels=self.rows.index,
            rows_dropped=self.dropped,
            priors_from_data=True,
            coefficients=[
                t for t, level in zip(self.terms, self.intercepts, strict=True) if not level
            ],
            ratio=ratio,
            predictor=predictor if self.rows.shape[1] else None,
        )


def read_design(
    table: pd.DataFrame,
    formula: str | None,
    *,
    response: Callable[[pd.Series], pd.Series] = select.numbers,
    trials: str | None = None,
    offsets: bool = False,
    intercept: bool = True,
    reserved: Collection[str] = (),
) -> ModelMatrices:
    """Apply a formula such as ``harvest ~ rain + soil`` to the complete rows of a table.

    Parameters
    ----------
    table, formula
        The data and the formula.
    response
        Reads the response, where it is a bare column.
    trials
        The column that holds each row's number of trials.
    offsets, intercept
        Whether the model can use ``offset()`` terms, and an intercept.
    reserved
        The model's other parameters. A term with one of these names is labelled ``name (term)``.
    """
    left, right = split_formula(formula, table, "y ~ x")
    if response is not select.numbers and (wrapped := re.fullmatch(r"C\((.+)\)", left)):
        left, response = wrapped[1], categories.codes
    outcome = parse_expression(left, table.columns)
    read = response if outcome.is_name else select.numbers
    given = {name: read(select.find_column(table, name)) for name in outcome.variables}
    if trials is not None:
        given[trials] = select.numbers(select.find_column(table, trials))
    taken = {select.fold(name) for name in given}
    columns = select.variables(table).items()
    others = [c for c, cells in columns if select.fold(c) not in taken and cells.count()]
    terms = parse_terms(right if intercept else f"{right} - 1", table.columns, others)
    if outcome.is_name and outcome.label in terms.columns.values():
        raise InputError(f"{outcome.label!r} is on both sides of the formula.")

    predictors = {key: _read_predictor(table, terms, key) for key in terms.columns}
    frame = select.complete_rows(given | predictors)
    notes = []
    for key, name in terms.columns.items():
        predictors[key] = frame[key].rename(name)
        if frame[key].dtype == "category":
            predictors[key] = categories.used_levels(predictors[key], grouped=trials is not None)
            notes += categories.level_notes(predictors[key])
    levels = {key: c.cat.categories for key, c in predictors.items() if c.dtype == "category"}
    _refuse_too_large(terms, levels, len(frame))

    matrix = _materialise(terms, ModelSpec(terms.formula, na_action="ignore"), predictors, frame)
    spec = matrix.model_spec
    is_offset = np.array([name.startswith("offset(") for name in spec.column_names], dtype=bool)
    if is_offset.any() and not offsets:
        raise InputError("This model takes no offset() term.")
    if is_offset.all():
        raise InputError(f"The formula {formula!r} leaves nothing to estimate.")

    def arrays(matrix: ModelMatrix, index: pd.Index) -> dict[str, np.ndarray]:
        values = np.asarray(matrix, dtype=float)
        for name, column in zip(spec.column_names, values.T, strict=True):
            require_finite(column, terms.names.reveal(name), index)
        if not is_offset.any():
            return {"X": np.ascontiguousarray(values)}
        X = np.ascontiguousarray(values[:, ~is_offset])
        return {"X": X, "offset": values[:, is_offset].sum(axis=1)}

    def encode(new: pd.DataFrame) -> dict[str, np.ndarray]:
        cells = {key: _read_new(new, name, levels.get(key)) for key, name in terms.columns.items()}
        return arrays(_materialise(terms, spec, cells, new), new.index)

    fitted = arrays(matrix, frame.index)
    # Where a column is both a number and a category, the category comes last and is kept.
    rows = {
        terms.columns[key]: predictors[key] for key in sorted(predictors, key=levels.__contains__)
    }
    return ModelMatrices(
        response=work_out_response(outcome, frame),
        X=fitted["X"],
        terms=_labels(np.array(spec.column_names)[~is_offset].tolist(), terms, reserved),
        intercepts=_intercepts(matrix)[~is_offset],
        offset=fitted.get("offset"),
        trials=None if trials is None else frame[trials],
        rows=pd.DataFrame({name: rows[name] for name in terms.columns.values()}, index=frame.index),
        dropped=len(table) - len(frame),
        notes=notes,
        encode=encode,
    )


def work_out_response(expression: Expression, frame: pd.DataFrame) -> pd.Series:
    """Return the left side of a formula for each row of a complete table."""
    if not expression.variables:
        raise InputError(f"The left side of the formula, {expression.label}, names no column.")
    if expression.is_name:
        return frame[expression.label]
    values = expression({name: frame[name].to_numpy() for name in expression.variables})
    require_finite(values, expression.label, frame.index)
    return pd.Series(values, index=frame.index, name=expression.label)


def _read_predictor(table: pd.DataFrame, terms: Terms, key: str) -> pd.Series:
    column = select.find_column(table, terms.columns[key])
    if key in terms.categorical:
        return categories.codes(column)
    return categories.numbers_or_categories(column)


def _read_new(table: pd.DataFrame, name: str, levels: pd.Index | None) -> pd.Series:
    column = select.require_complete(select.find_column(table, name))
    if levels is None:
        return select.require_complete(select.numbers(column))
    return categories.known_levels(column, levels)


def _refuse_too_large(terms: Terms, levels: Mapping[str, pd.Index], rows: int) -> None:
    widths = {
        str(term): math.prod(len(levels[k]) - 1 for k in STAND_IN.findall(str(term)) if k in levels)
        for term in terms.formula
    }
    total = sum(widths.values())
    if total > MOST_TERMS:
        widest = max(widths, key=widths.__getitem__)
        share = f", {widths[widest]:,} of them for {terms.names.reveal(widest)}"
        raise InputError(
            f"The formula needs at least {total:,} coefficients{share * (widths[widest] > 1)}. "
            f"The limit is {MOST_TERMS:,}."
        )
    if total * rows > MOST_DESIGN_CELLS:
        raise InputError(
            f"{rows:,} rows by {total:,} coefficients is more than the limit of "
            f"{MOST_DESIGN_CELLS:,} cells. Use fewer rows or terms."
        )


def _materialise(
    terms: Terms, spec: ModelSpec, cells: Mapping[str, pd.Series], like: pd.DataFrame
) -> Any:
    data = pd.DataFrame(
        {key: column.array for key, column in cells.items()}, index=range(len(like)), copy=False
    )
    try:
        # A value that is not finite is reported afterwards, with its row.
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("error", DataMismatchWarning)
            return spec.get_model_matrix(data, context=_CONTEXT)
    except (FormulaicError, DataMismatchWarning, ValueError, TypeError) as error:
        cause = terms.names.reveal(str(error))
        raise InputError(f"The formula cannot be worked out on these rows. {cause}") from None


def _labels(names: Sequence[str], terms: Terms, reserved: Collection[str]) -> list[str]:
    taken = {*reserved, *(name for name in names if name == "Intercept")}
    labels = []
    for name in names:
        label = terms.names.reveal(name)
        while name != "Intercept" and label in taken:
            label += " (term)"
        taken.add(label)
        labels.append(label)
    return labels


def _intercepts(matrix: Any) -> np.ndarray:
    values = np.asarray(matrix, dtype=float)
    found = np.zeros(values.shape[1], dtype=bool)
    for indices in matrix.model_spec.term_indices.values():
        if indices and (values[:, indices].sum(axis=1) == 1).all():
            found[indices] = True
            break
    return found
