"""Linear algebra for a linear mixed model, y = X b + Z u + noise, whose noise has variance 1.

The marginal covariance is never formed. Woodbury's identity turns each solve with it into a sparse
one with Z'Z plus the precision of u, as in Henderson's mixed model equations.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse
from scipy.linalg import solve_banded
from scipy.optimize import minimize_scalar

from mle_vs_bayes.numerics.log_density import EPS, Array
from mle_vs_bayes.numerics.sparse.cholesky import Elimination, Factor
from mle_vs_bayes.numerics.sparse.patterns import Sparse

# Of columns with length 1, a combination whose squared length is under this counts as 0.
RIDGE_PENALTY = 1e-8
# A direction of the coefficients lies in a stratum if no more of its variation is outside.
MAX_SHARE_OUTSIDE = 0.01
# In logs: where an extra variance is sought, what stands for none, and how far others may move.
LOG_VARIANCES, NO_VARIANCE, LOG_FACTORS = (-4.0, 12.0), -25.0, (-9.0, 6.0)
# The deviance is flat near its minimum, so a log variance is needed only to this error.
LOG_VARIANCE_XTOL = 0.1
# New effects that lower the deviance by less than this are not worth refitting the others for.
MIN_DEVIANCE_TO_REFIT = 1
# A design from finite differences has about 8 digits, so a smaller singular value counts as 0.
RANK_TOLERANCE = 1e-6


def factor_of(matrix: Sparse) -> Factor:
    """Factorise a positive definite matrix. Raises `LinAlgError` if it is not one."""
    lower = sparse.tril(matrix, format="coo")
    plan = Elimination(matrix.shape[0], lower.row.astype("int64"), lower.col.astype("int64"))
    if (factor := plan.factor(plan.assemble(lower.data))) is None:
        raise np.linalg.LinAlgError("The matrix is not positive definite")
    return factor


def solve_all(factor: Factor, columns: Array) -> Array:
    """Solve for each column as a right-hand side."""
    return np.reshape([factor.solve(column) for column in columns.T], columns.shape[::-1]).T


def orthonormal_map(X: Array) -> Array:
    """Return T such that X @ T is orthonormal and spans X, which may come from differences."""
    norms = np.linalg.norm(X, axis=0)
    norms[norms == 0] = 1
    _, singular, rotation = np.linalg.svd(np.linalg.qr(X / norms, mode="r"), full_matrices=False)
    kept = singular > RANK_TOLERANCE
    return (rotation[kept] / norms).T / singular[kept]


@dataclass(frozen=True)
class Covariance:
    """The covariance of noise plus Z @ u, where u has this `precision`."""

    Z: Sparse
    precision: Sparse

    def solve(self, columns: Array) -> Array:
        """Multiply by the inverse of the covariance."""
        return columns - self.Z @ solve_all(self._conditional, self.Z.T @ columns)

    def estimator(self, X: Array) -> Array:
        """Return the weights that generalised least squares gives the rows, by coefficient."""
        weighted = self.solve(X)
        return weighted @ np.linalg.pinv(X.T @ weighted)

    def between(self, columns: Array) -> Array:
        """Return the covariance of the sums that these columns weight."""
        loads = self.Z.T @ columns
        return columns.T @ columns + loads.T @ solve_all(self._own, loads)

    @cached_property
    def _own(self) -> Factor:
        return factor_of(self.precision)

    @cached_property
    def _conditional(self) -> Factor:
        return factor_of(self.Z.T @ self.Z + self.precision)


class ExtraComponent:
    """The restricted likelihood (REML) of a `response`, given one more variance component."""

    def __init__(self, response: Array, X: Array, own: Covariance, extra: Sparse) -> None:
        self._to_basis = orthonormal_map(X)
        both = np.column_stack([X @ self._to_basis, response])
        # A variance of 1 then about doubles that of each effect's estimate.
        Z = sparse.hstack([own.Z, extra / np.sqrt(extra.power(2).sum() / extra.shape[1])])
        self._dof = len(response) - self._to_basis.shape[1]
        self._squares, self._loads = both.T @ both, Z.T @ both
        self._sizes = np.array([own.Z.shape[1], extra.shape[1]])
        unit = sparse.eye_array(extra.shape[1], Z.shape[1], k=own.Z.shape[1])
        lower = [
            sparse.tril(part, format="coo") for part in (Z.T @ Z, own.precision, unit.T @ unit)
        ]
        rows, columns = np.hstack([part.coords for part in lower]).astype("int64")
        self._plan, self._entries = Elimination(Z.shape[1], rows, columns), [p.data for p in lower]

    def test(self, *, known_noise: bool) -> tuple[float, Array, Array]:
        """Return the likelihood-ratio statistic, and b's covariance without and with the component.

        The ratio lets the noise have any variance. With `known_noise`, the covariances do not.
        """

        def deviance(own: float, new: float) -> float:
            return self._fit(own, new)[0]

        def argmin(function: Callable[[float], float], bounds: tuple[float, float]) -> float:
            return minimize_scalar(function, bounds=bounds, options={"xatol": LOG_VARIANCE_XTOL}).x

        before, after, new = 0.0, 0.0, argmin(partial(deviance, 0), LOG_VARIANCES)
        # The own effects have taken up part of what the new ones explain, and can give it back.
        if self._sizes[0] and deviance(0, NO_VARIANCE) - deviance(0, new) > MIN_DEVIANCE_TO_REFIT:
            before = argmin(partial(deviance, new=NO_VARIANCE), LOG_FACTORS)
            for _ in range(2):
                after = argmin(partial(deviance, new=new), LOG_FACTORS)
                new = argmin(partial(deviance, after), LOG_VARIANCES)
        null_deviance, noise, without = self._fit(before, NO_VARIANCE)
        full_deviance, less_noise, added = self._fit(after, new)
        without, added = noise * without, less_noise * added
        if known_noise:
            without = self._fit(0, NO_VARIANCE)[2]
            added = self._fit(*np.add([after, new], np.log(less_noise)))[2]
        return (
            (null_deviance - full_deviance, without, added)
            if null_deviance > full_deviance
            else (0.0, without, without)
        )

    def _fit(self, own: float, new: float) -> tuple[float, float, Array]:
        """Return the REML deviance, the noise's variance, and b's covariance in units of that.

        `own` is the log of a factor on the own effects' variances, and `new` that of the others'.
        """
        shares = np.exp([0, -own, -new])
        entries = [part * share for part, share in zip(self._entries, shares, strict=True)]
        factor = self._plan.factor(self._plan.assemble(np.concatenate(entries)))
        assert factor is not None, "It is cross-products plus a precision."
        squares = self._squares - self._loads.T @ solve_all(factor, self._loads)
        inverse = np.linalg.inv(squares[:-1, :-1])
        variance = (squares[-1, -1] - squares[-1, :-1] @ inverse @ squares[-1, :-1]) / self._dof
        log_det = factor.log_det + self._sizes @ [own, new] - np.linalg.slogdet(inverse)[1]
        variance = max(variance, EPS)
        covariance = self._to_basis @ inverse @ self._to_basis.T
        return float(self._dof * np.log(variance) + log_det), variance, covariance


def autocorrelated(columns: Array, correlation: float) -> Array:
    """Multiply by the correlations of a first-order autoregression, whose inverse is banded."""
    bands = np.outer([-correlation, 1 + correlation**2, -correlation], np.ones(len(columns)))
    bands[1, [0, -1]] = 1
    return solve_banded((1, 1), bands, columns) * (1 - correlation**2)


class Span:
    """The space that some sparse columns span. They need not be independent."""

    def __init__(self, blocks: Sequence[Sparse]) -> None:
        columns = sparse.hstack(blocks, format="csc")
        norms = np.sqrt(columns.power(2).sum(axis=0))
        self._columns = columns[:, norms > 0] / norms[norms > 0]
        ridge = RIDGE_PENALTY * sparse.eye_array(self._columns.shape[1])
        self._factor = factor_of(self._columns.T @ self._columns + ridge)

    @property
    def rank(self) -> int:
        """The trace of the ridge regression's hat matrix, rounded."""
        return round(np.sum(1 - RIDGE_PENALTY * self._factor.inverse[self._factor.plan.diagonal]))

    def project(self, columns: Array) -> Array:
        return self._columns @ solve_all(self._factor, self._columns.T @ columns)


def error_strata(
    basis: Array, estimator: Array, covariance: Covariance, components: Sequence[Sparse]
) -> Iterator[tuple[int, int, Array]]:
    """Split the rows' space into strata (Nelder, 1965): each component's in turn, then the rest.

    Yields, for all the strata so far, their dimension and how many of the orthonormal `basis`'s
    directions lie in them; and the part of the `estimator`'s covariance that is from the last.
    """
    before = np.zeros_like(estimator)
    for count in range(1, len(components) + 1):
        span = Span(components[:count])
        inside, rest = span.project(estimator), basis - span.project(basis)
        contained = int(np.sum(np.linalg.eigvalsh(rest.T @ rest) < MAX_SHARE_OUTSIDE))
        yield span.rank, contained, covariance.between(inside - before)
        before = inside
    yield len(basis), basis.shape[1], covariance.between(estimator - before)
