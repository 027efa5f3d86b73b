"""Linear algebra for a linear mixed model whose noise has variance 1."""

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
RIDGE = 1e-8
# A direction of the coefficients lies in a stratum if no more of its variation is outside.
OUTSIDE = 0.01
# In logs: where an extra variance is sought, what stands for none, and how far others may move.
LOG_VARIANCES, NO_VARIANCE, LOG_FACTORS = (-4.0, 12.0), -25.0, (-9.0, 6.0)


def factor_of(matrix: Sparse) -> Factor:
    """Factorise a positive definite matrix. Raises `LinAlgError` if it is not one."""
    lower = sparse.tril(matrix, format="coo")
    plan = Elimination(matrix.shape[0], lower.row.astype("int64"), lower.col.astype("int64"))
    if (factor := plan.factor(plan.assemble(lower.data))) is None:
        raise np.linalg.LinAlgError("The matrix is not positive definite")
    return factor


def solve_all(factor: Factor, columns: Array) -> Array:
    return np.reshape([factor.solve(column) for column in columns.T], columns.shape[::-1]).T


def orthonormal_map(X: Array) -> Array:
    """Return T such that X @ T is orthonormal and spans X, which may come from differences."""
    norms = np.linalg.norm(X, axis=0)
    norms[norms == 0] = 1
    _, singular, rotation = np.linalg.svd(np.linalg.qr(X / norms, mode="r"), full_matrices=False)
    kept = singular > 1e-6
    return (rotation[kept] / norms).T / singular[kept]


@dataclass(frozen=True)
class Covariance:
    """The covariance of noise plus Z @ u, where u has this `precision`."""

    Z: Sparse
    precision: Sparse

    def solve(self, columns: Array) -> Array:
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
    """The restricted likelihood of a `response`, given one more set of independent effects."""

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
        """Return the likelihood ratio, and the covariance without the new effects and with them.

        The ratio lets the noise have any variance. With `known_noise`, the covariances do not.
        """

        def deviance(own: float, new: float) -> float:
            return self._fit(own, new)[0]

        def best(function: Callable[[float], float], bounds: tuple[float, float]) -> float:
            return minimize_scalar(function, bounds=bounds, options={"xatol": 0.1}).x

        before, after, new = 0.0, 0.0, best(partial(deviance, 0), LOG_VARIANCES)
        # The own effects have taken up part of what the new ones explain, and can give it back.
        if self._sizes[0] and deviance(0, NO_VARIANCE) - deviance(0, new) > 1:
            before = best(partial(deviance, new=NO_VARIANCE), LOG_FACTORS)
            for _ in range(2):
                after = best(partial(deviance, new=new), LOG_FACTORS)
                new = best(partial(deviance, after), LOG_VARIANCES)
        high, noise, without = self._fit(before, NO_VARIANCE)
        low, less_noise, added = self._fit(after, new)
        without, added = noise * without, less_noise * added
        if known_noise:
            without = self._fit(0, NO_VARIANCE)[2]
            added = self._fit(*np.add([after, new], np.log(less_noise)))[2]
        return (high - low, without, added) if high > low else (0.0, without, without)

    def _fit(self, own: float, new: float) -> tuple[float, float, Array]:
        """Return the deviance, the noise's variance, and the covariance in units of that.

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
        ridge = RIDGE * sparse.eye_array(self._columns.shape[1])
        self._factor = factor_of(self._columns.T @ self._columns + ridge)

    @property
    def rank(self) -> int:
        return round(np.sum(1 - RIDGE * self._factor.inverse[self._factor.plan.diagonal]))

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
        spent = int(np.sum(np.linalg.eigvalsh(rest.T @ rest) < OUTSIDE))
        yield span.rank, spent, covariance.between(inside - before)
        before = inside
    yield len(basis), basis.shape[1], covariance.between(estimator - before)
