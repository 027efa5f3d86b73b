"""Linear least squares that is accurate for nearly, and honest about exactly, collinear columns."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from mle_vs_bayes.numerics.log_density import EPS, Array


@dataclass(frozen=True)
class QRFactor:
    """A design matrix X and its factors.

    `R` has X'X = root' root, so it can stand in for all the rows. `covariance_factor` has
    spread spread' as the inverse of X'X. `null` spans, in columns scaled to unit length by
    `norms`, the directions in which the fit does not change.
    """

    matrix: Array
    norms: Array
    R: Array
    covariance_factor: Array
    null: Array

    @property
    def rank(self) -> int:
        return len(self.R)

    def estimable(self, weights: Array) -> Array:
        """For each row of `weights`, do the data determine that combination of coefficients?"""
        scaled = weights / self.norms
        return np.linalg.norm(scaled @ self.null, axis=1) <= 1e-7 * np.linalg.norm(scaled, axis=1)

    def solve(self, response: Array) -> tuple[Array, float]:
        """Return the coefficients and the residual sum of squares, which is 0 for an exact fit.

        These are the corrected seminormal equations, with the residual and its projection in
        extended precision, which recovers the digits that large residuals cost plain QR.
        """
        matrix = self.matrix.astype(np.longdouble)
        coefficients = np.zeros(matrix.shape[1])
        residual = response.astype(np.longdouble)
        for _ in range(8):
            pull = self.covariance_factor.T @ np.asarray(residual @ matrix, dtype=float)
            refined = coefficients + self.covariance_factor @ pull
            settled = np.allclose(refined, coefficients, rtol=1e-13, atol=0)
            coefficients, residual = refined, response - matrix @ refined
            if settled or pull @ pull < EPS**2 * (residual @ residual):
                break
        squares = float(residual @ residual)
        size = np.abs(coefficients) @ self.norms + np.linalg.norm(response)
        return coefficients, 0.0 if is_rounding_error(squares, size) else squares


def is_rounding_error(squares: float, size: float) -> bool:
    """Could rounding alone leave this sum of squares, in terms whose norm is `size`?"""
    return bool(np.sqrt(squares) <= 4 * EPS * size)


def factorise(matrix: Array) -> QRFactor:
    """Factorise a design matrix by QR, and find its rank from the singular values of R."""
    norms = np.linalg.norm(matrix, axis=0)
    norms[norms == 0] = 1
    triangle = np.linalg.qr(matrix / norms, mode="r")
    _, singular, rotation = linalg.svd(triangle)
    rank = int(np.sum(singular > 10 * EPS * np.sqrt(max(matrix.shape)) * singular.max(initial=0)))
    kept, singular = rotation[:rank], singular[:rank]
    return QRFactor(
        matrix=matrix,
        norms=norms,
        R=singular[:, None] * kept * norms,
        covariance_factor=(kept / norms).T / singular,
        null=rotation[rank:].T,
    )
