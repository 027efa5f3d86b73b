"""The null space of a design matrix, along which collinear columns leave the likelihood flat."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space

from mle_vs_bayes.numerics.log_density import Array, Evaluate
from mle_vs_bayes.numerics.sparse.mixed_model import orthonormal_map

# A gradient with less than this share in the null space is estimable, to a design's precision.
NULL_SPACE_SHARE = 1e-5


@dataclass(frozen=True)
class Ridges:
    """Orthonormal rows that span the null space of a design, once its columns have length 1."""

    null: Array
    norms: Array

    @classmethod
    def of(cls, X: Array, coefficients: Array) -> "Ridges":
        """Find them among the columns that are marked as `coefficients`."""
        norms = np.linalg.norm(X, axis=0)
        norms[norms == 0] = 1
        spanned = orthonormal_map((X / norms)[:, coefficients])
        return cls(null_space(spanned.T).T @ np.eye(len(norms))[coefficients], norms)

    def __len__(self) -> int:
        return len(self.null)

    def not_estimable(self, gradients: Array) -> Array:
        """Mark the quantities, by their gradients, that change along a ridge: the non-estimable."""
        scaled = gradients / self.norms
        along = np.linalg.norm(scaled @ self.null.T, axis=-1)
        return along > NULL_SPACE_SHARE * np.linalg.norm(scaled, axis=-1)

    def penalised(self, evaluate: Evaluate, origin: Array) -> Evaluate:
        """Add a quadratic penalty along each ridge. Estimable quantities keep their profiles."""
        across = self.null * self.norms

        def penalised(x: Array) -> tuple[float, Array]:
            (value, gradient), offsets = evaluate(x), across @ (x - origin)
            return value - offsets @ offsets / 2, gradient - offsets @ across

        return penalised if len(self) else evaluate
