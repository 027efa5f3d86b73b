"""What residuals can be set against, and what their rows are called."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor import TensorConstant
from pytensor.tensor.sharedvar import TensorSharedVariable
from scipy import special
from scipy.sparse import csc_array, issparse

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.fit.backend.functions import Tensor, constant, value_of
from mle_vs_bayes.fit.backend.graphs import inputs_of, substitute
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.families import parameters
from mle_vs_bayes.fit.model.observed import Observed
from mle_vs_bayes.fit.predictive.residuals import Residuals
from mle_vs_bayes.numerics.log_density import Array

MOST_PREDICTORS = 40  # Each costs a regression in every check, and dilutes its power.


@dataclass(frozen=True)
class Covariate:
    """A value for each residual; with `levels`, an index into them. The fit's has no `name`."""

    name: str
    values: Array
    levels: tuple[str, ...] = ()

    @property
    def columns(self) -> Array:
        """An indicator for each level but the first, or else the values in units of two SDs."""
        values = self.values[:, None]
        if self.levels or len(np.unique(values)) == 2:
            return (values == np.unique(values)[1:]).astype(float)
        return (values - values.mean()) / (2 * values.std())


def covariates_of(observed: Observed, residuals: Residuals) -> list[Covariate]:
    """Return the predictors that vary, and the fitted value unless it follows from just one."""
    found: list[Covariate] = []
    about, fitted = annotation_of(observed.factors.model), _on_link_scale(residuals)
    table = about.design.covariates(about.predictor.rows) if about.predictor else about.covariates
    # A variable whose fit is the same in every row may itself be one of the predictors.
    if table is not None and observed.shape == (len(table),) and _varies(residuals.centre):
        columns: Iterator[Covariate] = (_from_column(str(n), cells) for n, cells in table.items())
    else:
        columns = _from_graph(observed)
    for column in columns:
        values = column.values[residuals.rows]
        if _varies(values) and len(found) < MOST_PREDICTORS:
            found.append(Covariate(column.name, values, column.levels))
    follows = len(found) == 1 and not residuals.shift.any()
    return found if follows or not _varies(fitted) else [*found, Covariate("", fitted)]


def place_of(factors: FactoredModel, rv: Tensor, position: int) -> str:
    """Name an observation as its owner would look for it."""
    shape = factors.observed_values[rv.name].shape
    about, name = annotation_of(factors.model), rv.name
    if f"{name.removesuffix('_observed')}_unobserved" in factors.imputed:
        # PyMC has split off the missing values, so positions count only the others.
        name = name.removesuffix("_observed")
        unseen = pt.full(factors.start[f"{name}_unobserved"].shape, -1)
        marks = {rv: pt.arange(shape[0]), factors.model[f"{name}_unobserved"]: unseen}
        whole = constant(
            substitute(factors.model[name], {v: m.astype(v.dtype) for v, m in marks.items()})
        )
        shape, position = whole.shape, int(np.argmax(whole == position))
    where = np.unravel_index(position, shape)
    index = about.predictor.rows.index if about.predictor else about.row_labels
    if index is not None and len(index) == shape[0]:
        place = f"{'line' if index.name == 'line' else 'row'} {index[where[0]]}"
        columns = about.labels.get(name, [""])[0].split(", ")  # As the classifier's features are.
        return f"{columns[where[1]]}, {place}" if shape[1:] == (len(columns),) else place
    return f"{name}[{', '.join(map(str, where))}]"


def _from_column(name: str, cells: pd.Series) -> Covariate:
    if pd.api.types.is_numeric_dtype(cells) and cells.dtype != bool:
        return Covariate(name, cells.to_numpy(dtype=float))
    codes, levels = pd.factorize(cells, sort=True)
    return Covariate(name, codes, tuple(map(str, levels)))


def _from_graph(observed: Observed) -> Iterator[Covariate]:
    """Find the arrays with a value for each row that meet the parameters on their way to it."""
    factors, shape, inputs = observed.factors, observed.shape, parameters(observed.uncensored)
    moving = [tensor for tensor in inputs if inputs_of([tensor], factors.values)]
    arrays = {}
    for leaf in graph_inputs(moving):
        if isinstance(leaf, TensorConstant | TensorSharedVariable):
            data = leaf.data if isinstance(leaf, TensorConstant) else value_of(leaf, factors.data)
            data = csc_array(data)[:, :MOST_PREDICTORS].toarray() if issparse(data) else data
            if data.shape[: len(shape)] == shape and data.ndim <= len(shape) + 1:
                arrays[leaf] = data.reshape(observed.y.size, -1).astype(float)
    unnamed = [c for leaf, data in arrays.items() if not leaf.name for c in data.T if _varies(c)]
    for leaf, data in arrays.items():
        for i, column in enumerate(data.T if leaf.name else ()):
            yield Covariate(leaf.name if data.shape[1] == 1 else f"{leaf.name}[:, {i}]", column)
    # A bare array has no name, so its range is all that can tell it from another.
    for i, column in enumerate(unnamed, 1):
        which = f"predictor {i} ({column.min():,.5g} to {column.max():,.5g})"
        yield Covariate("the predictor" if len(arrays) == len(unnamed) == 1 else which, column)


def _on_link_scale(residuals: Residuals) -> Array:
    centre, counts = residuals.centre, residuals.moments
    if counts is None:
        return centre
    return np.where(
        np.isfinite(counts.trials), special.logit(centre / counts.trials), np.log(centre)
    )


def _varies(values: Array) -> bool:
    return bool(np.isfinite(values).all() and np.ptp(values) > 1e-10 * np.abs(values).max())
