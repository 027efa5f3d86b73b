"""The numbers behind a model's `Design`, for the data that the model now holds."""

import numpy as np

from mle_vs_bayes.annotation import Columns, annotation_of
from mle_vs_bayes.fit.backend.functions import value_of
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.numerics.log_density import Array


def matrix_of(factors: FactoredModel, columns: Columns) -> Array:
    """Return some columns as a matrix with a row for each observation."""
    if isinstance(columns, tuple):
        return np.hstack([matrix_of(factors, part) for part in columns])
    values = value_of(factors.model[columns], factors.data) if isinstance(columns, str) else columns
    if not np.ndim(values):
        values = np.full(len(next(iter(factors.observed_values.values()))), values)
    return np.asarray(values, dtype=float).reshape(np.shape(values)[0], -1)


def coefficient_matrices(factors: FactoredModel) -> dict[str, Array]:
    """Return, for each variable of coefficients, a column for each of its elements."""
    matrices = {}
    for name, columns in annotation_of(factors.model).design.matrices.items():
        if name in factors.values:
            X = matrix_of(factors, columns)
            # A model of several classes has a linear predictor for each.
            matrices[name] = np.kron(X, np.eye(factors.start[name].size // X.shape[1]))
    return matrices
