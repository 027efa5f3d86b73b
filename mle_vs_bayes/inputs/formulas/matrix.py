"""Checked terms as a matrix, for the fitted rows and for new ones."""

import math
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from formulaic import ModelSpec
from formulaic.errors import DataMismatchWarning, FormulaicError

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.inputs.formulas.expressions import FUNCTIONS, require_finite
from mle_vs_bayes.inputs.formulas.quoting import STAND_IN
from mle_vs_bayes.inputs.formulas.terms import Terms
from mle_vs_bayes.inputs.limits import MOST_DESIGN_CELLS, MOST_TERMS

_CONTEXT = {name: getattr(np, name) for name in FUNCTIONS} | {"pi": np.pi, "offset": np.positive}

type Cells = Mapping[str, pd.Series]


@dataclass(frozen=True)
class Expansion:
    """How some terms become columns, with what was learnt from the fitted rows."""

    terms: Terms
    spec: ModelSpec

    @property
    def is_offset(self) -> np.ndarray:
        return np.array([name.startswith("offset(") for name in self.spec.column_names], dtype=bool)

    def values(self, cells: Cells, like: pd.DataFrame) -> np.ndarray:
        """Return the columns for new rows."""
        return _materialise(self.terms, self.spec, cells, like)[1]

    def labels(self, reserved: Collection[str] = ()) -> list[str]:
        """Name the columns that are not offsets, each unlike the others and the `reserved`."""
        names = np.array(self.spec.column_names)[~self.is_offset].tolist()
        taken = {*reserved, *(name for name in names if name == "Intercept")}
        labels = []
        for name in names:
            label = self.terms.names.reveal(name)
            while name != "Intercept" and label in taken:
                label += " (term)"
            taken.add(label)
            labels.append(label)
        return labels

    def intercepts(self, values: np.ndarray) -> np.ndarray:
        """Mark the columns of the first term that adds up to 1 in every row."""
        found = np.zeros(values.shape[1], dtype=bool)
        for indices in self.spec.term_indices.values():
            if indices and (values[:, indices].sum(axis=1) == 1).all():
                found[indices] = True
                break
        return found[~self.is_offset]


def expand(terms: Terms, cells: Cells, like: pd.DataFrame) -> tuple[Expansion, np.ndarray]:
    """Return the expansion of some terms, and their columns for the fitted rows."""
    levels = {key: c.cat.categories for key, c in cells.items() if c.dtype == "category"}
    _refuse_too_large(terms, levels, len(like))
    return _materialise(terms, ModelSpec(terms.formula, na_action="ignore"), cells, like)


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
    terms: Terms, spec: ModelSpec, cells: Cells, like: pd.DataFrame
) -> tuple[Expansion, np.ndarray]:
    data = pd.DataFrame(
        {key: column.array for key, column in cells.items()}, index=range(len(like)), copy=False
    )
    try:
        # A value that is not finite is reported afterwards, with its row.
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("error", DataMismatchWarning)
            matrix = spec.get_model_matrix(data, context=_CONTEXT)
    except (FormulaicError, DataMismatchWarning, ValueError, TypeError) as error:
        cause = terms.names.reveal(str(error))
        raise InputError(f"The formula cannot be worked out on these rows. {cause}") from None
    values = np.ascontiguousarray(matrix, dtype=float)
    for name, column in zip(matrix.model_spec.column_names, values.T, strict=True):
        require_finite(column, terms.names.reveal(name), like.index)
    return Expansion(terms, matrix.model_spec), values
