"""Checked terms as a matrix, for the fitted rows and for new ones."""

import ast
import math
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd
from formulaic import Formula, ModelSpec
from formulaic.errors import DataMismatchWarning, FormulaicError

from mle_vs_bayes.annotation import Term
from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.inputs.columns.select import first, hidden_numbers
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
        self._refuse_extrapolation(cells, like)
        return _materialise(self.terms, self.spec, cells, like)[1]

    def _refuse_extrapolation(self, cells: Cells, like: pd.DataFrame) -> None:
        """formulaic refuses a value beyond a B-spline's range too, but does not say which."""
        learnt, reveal = self.spec.transform_state, self.terms.names.reveal
        for text, state in learnt.items():
            match ast.parse(text, mode="eval").body:
                case ast.Call(ast.Name("bs"), [argument, *_]) if "extrapolation" not in text:
                    inner = ast.unparse(argument)
                    spec = ModelSpec(
                        Formula(f"0 + I({inner})"), na_action="ignore", transform_state=learnt
                    )
                    x = pd.Series(_materialise(self.terms, spec, cells, like)[1][:, 0], like.index)
                    lower, upper = state["lower_bound"], state["upper_bound"]
                    if (beyond := ~x.between(lower, upper)).any():
                        raise InputError(
                            f"{reveal(inner)} is {first(x, beyond)}, but {reveal(text)} was fitted "
                            f"from {lower:.15g} to {upper:.15g}. Leave that row out, or to carry "
                            f"the curve on, write {reveal(text)[:-1]}, extrapolation='extend')."
                        )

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

    def declared(self, labels: Sequence[str], intercepts: np.ndarray) -> Iterator[Term]:
        """Yield each term that is not an offset, with its own among the columns' `labels`."""
        columns = np.flatnonzero(~self.is_offset)
        for term, indices in self.spec.term_indices.items():
            if (own := np.isin(columns, indices)).any():
                reveal = self.terms.names.reveal
                yield Term(
                    reveal(str(term)),
                    tuple(compress(labels, own)),
                    bool(intercepts[own].any()),
                    tuple(reveal(factor.expr) for factor in term.factors if factor.expr != "1"),
                    tuple(dict.fromkeys(map(reveal, STAND_IN.findall(str(term))))),
                )


def expand(terms: Terms, cells: Cells, like: pd.DataFrame) -> tuple[Expansion, np.ndarray]:
    """Return the expansion of some terms, and their columns for the fitted rows."""
    levels = {key: c.cat.categories for key, c in cells.items() if c.dtype == "category"}
    _refuse_too_large(terms, levels, len(like))
    _refuse_misused_labels(terms, cells, levels)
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


def _refuse_misused_labels(terms: Terms, cells: Cells, levels: Mapping[str, pd.Index]) -> None:
    """A mistyped label, as in ``I(soil == 'Clay')``, would quietly be false in every row."""
    factors = (f for term in terms.formula for f in term.factors if f.eval_method.value == "python")
    for node in (node for factor in factors for node in ast.walk(ast.parse(factor.expr))):
        match node:
            case ast.Compare(ast.Name(key), _, [ast.Constant(value)]) | ast.Compare(
                ast.Constant(value), _, [ast.Name(key)]
            ):
                subject = f"In {terms.names.reveal(ast.unparse(node))}, {terms.names.reveal(key)}"
                if key in levels and value not in levels[key]:
                    choices = list_choices(str(value), levels[key].astype("str"))
                    raise InputError(
                        f"{subject} is never {value!r} in the rows used. "
                        f"{choices}{hidden_numbers(cells[key])}"
                    )
                if key not in levels and isinstance(value, str):
                    raise InputError(
                        f"{subject} holds numbers, or TRUE and FALSE, so leave out the quotes."
                    )
            case ast.Call(ast.Name("C" | "I")):
                pass
            case ast.BinOp() | ast.UnaryOp() | ast.Call():
                for key in sorted(levels.keys() & map(ast.unparse, ast.iter_child_nodes(node))):
                    part, column = terms.names.reveal(ast.unparse(node)), cells[key]
                    raise InputError(
                        f"{part} needs numbers, but {column.name} holds labels, such as "
                        f"{str(levels[key][0])!r}.{hidden_numbers(column)}"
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
        values = np.ascontiguousarray(matrix, dtype=float)
    except (FormulaicError, DataMismatchWarning, ValueError, TypeError) as error:
        cause = terms.names.reveal(str(error))
        raise InputError(f"The formula cannot be worked out on these rows. {cause}") from None
    for name, column in zip(matrix.model_spec.column_names, values.T, strict=True):
        require_finite(column, terms.names.reveal(name), like.index)
    return Expansion(terms, matrix.model_spec), values
