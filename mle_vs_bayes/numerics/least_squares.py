"""Linear least squares by QR, with iterative refinement and a rank from the singular values.

It is accurate for nearly collinear columns, and gives the null space of exactly collinear ones. The
solution is by the corrected seminormal equations (Björck, 1987).
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from mle_vs_bayes.numerics.log_density import EPS, Array

# A combination with less than this share in the null space is estimable: about half the digits.
NULL_SPACE_SHARE = 1e-7
# Each refinement gains the digits that the condition number leaves, so a few reach this error.
MAX_REFINEMENTS, REFINEMENT_RTOL = 8, 1e-13
# A singular value below this share of the largest, times the root of the size, is rounding error.
RANK_TOLERANCE = 10 * EPS


@dataclass(frozen=True)
class QRFactor:
    """A design matrix X and its factors.

    R'R = X'X, so `R` can stand in for all the rows. `covariance_factor` is a W for which W W' is a
    generalised inverse of X'X. The columns of `null` span the null space of X / `norms`.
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
        in_null_space = np.linalg.norm(scaled @ self.null, axis=1)
        return in_null_space <= NULL_SPACE_SHARE * np.linalg.norm(scaled, axis=1)

    def solve(self, response: Array) -> tuple[Array, float]:
        """Return the coefficients and the residual sum of squares, which is 0 for an exact fit.

        The residual and its projection are in extended precision, which recovers the digits that
        large residuals cost plain QR.
        """
        matrix = self.matrix.astype(np.longdouble)
        coefficients = np.zeros(matrix.shape[1])
        residual = response.astype(np.longdouble)
        for _ in range(MAX_REFINEMENTS):
            projection = self.covariance_factor.T @ np.asarray(residual @ matrix, dtype=float)
            refined = coefficients + self.covariance_factor @ projection
            converged = np.allclose(refined, coefficients, rtol=REFINEMENT_RTOL, atol=0)
            coefficients, residual = refined, response - matrix @ refined
            if converged or projection @ projection < EPS**2 * (residual @ residual):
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
    tolerance = RANK_TOLERANCE * np.sqrt(max(matrix.shape)) * singular.max(initial=0)
    rank = int(np.sum(singular > tolerance))
    kept, singular = rotation[:rank], singular[:rank]
    return QRFactor(
        matrix=matrix,
        norms=norms,
        R=singular[:, None] * kept * norms,
        covariance_factor=(kept / norms).T / singular,
        null=rotation[rank:].T,
    )
