"""A proposal for a funnel, in which the coefficients spread out as the SDs grow.

With few groups the data fix a group SD poorly, and an intercept's width is in proportion to it. No
mixture of a few ellipses has that shape. So the coefficients' covariance is modelled as variance
components are, a constant plus a matrix times each SD squared, and is divided out first.
"""

from dataclasses import dataclass

import numpy as np

from mle_vs_bayes.numerics.log_density import Array, LogDensity, LogpMany
from mle_vs_bayes.numerics.montecarlo.adaptation import fit_proposal
from mle_vs_bayes.numerics.montecarlo.metropolis import Independent

# An SD's matrix is measured with its log so much higher, by nudging the coefficients so many SDs.
STEP, NUDGE = 1.5, 0.05
# The constant is at least this share of the covariance at the centre, to keep it positive definite.
LEAST_CONSTANT = 0.02
# Each point costs a Cholesky factor of their covariance, so more coefficients are left as they are.
MOST_COEFFICIENTS = 30
# Beyond this many logs from the centre, the covariance is held.
REACH = 8.0


@dataclass(frozen=True)
class Funnel:
    """`components` are the constant and each of the `logs`' matrix, in units of `root`."""

    centre: Array
    coefficients: Array
    logs: Array
    root: Array
    components: Array

    @classmethod
    def of(cls, logp: LogDensity, centre: Array, factor: Array, logs: Array) -> "Funnel | None":
        """Measure it around a mode, whose covariance has the root `factor`."""
        free = ~logp.is_transformed
        if not (0 < free.sum() <= MOST_COEFFICIENTS and logs.any()):
            return None
        steps = np.zeros((free.sum(), centre.size))
        steps[:, free] = np.linalg.qr(factor[free].T).R

        def covariance(x: Array) -> Array:
            slopes = np.array([logp.evaluate(x + NUDGE * step)[1] for step in steps])
            precision = (logp.evaluate(x)[1] - slopes) @ steps.T / NUDGE
            return np.linalg.inv(np.linalg.cholesky(precision + precision.T) / np.sqrt(2))

        # Correlations are put at 0, where no direction is narrow by chance.
        middle = np.where(free | logs, centre, 0)
        try:
            own, *wider = map(covariance, [middle, *(middle + STEP * np.eye(centre.size)[logs])])
        except np.linalg.LinAlgError:
            return None
        units = [np.linalg.solve(own.T, other.T) for other in wider]
        parts = [_floored(u @ u.T - np.eye(len(u)), 0) / np.expm1(2 * STEP) for u in units]
        constant = _floored(np.eye(len(own)) - sum(parts), LEAST_CONSTANT)
        return cls(centre, free, logs, steps[:, free].T @ own.T, np.array([constant, *parts]))

    def widen(self, u: Array) -> tuple[Array, Array]:
        """Turn rows of even width into points of the funnel, with the log Jacobian."""
        roots = self._roots(u)
        return self._placed(u, roots @ self._offsets(u)), _log_det(roots)

    def narrow(self, x: Array) -> tuple[Array, Array]:
        """The inverse of `widen`, with the same log Jacobian."""
        roots = self._roots(x)
        return self._placed(x, np.linalg.solve(roots, self._offsets(x))), _log_det(roots)

    def _roots(self, x: Array) -> Array:
        logs = np.clip((x - self.centre)[:, self.logs], -REACH, REACH)
        weights = np.exp(2 * np.insert(logs, 0, 0, axis=1))
        return np.linalg.cholesky(np.tensordot(weights, self.components, 1))

    def _offsets(self, x: Array) -> Array:
        return np.linalg.solve(self.root, (x - self.centre)[:, self.coefficients].T).T[..., None]

    def _placed(self, x: Array, offsets: Array) -> Array:
        x = x.copy()
        x[:, self.coefficients] = self.centre[self.coefficients] + offsets[..., 0] @ self.root.T
        return x


@dataclass(frozen=True)
class FunnelProposal:
    funnel: Funnel
    even: Independent

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return self.funnel.widen(self.even.draw(size, rng))[0]

    def logpdf(self, x: Array) -> Array:
        u, log_jacobian = self.funnel.narrow(x)
        return self.even.logpdf(u) - log_jacobian


def fit_in_funnel(
    funnel: Funnel | None, target: LogpMany, centre: Array, factor: Array, rng: np.random.Generator
) -> tuple[Independent, float]:
    """Do as `fit_proposal` does, with any funnel divided out."""
    if funnel is None:
        return fit_proposal(target, centre, factor, rng)

    def even(u: Array) -> Array:
        x, log_jacobian = funnel.widen(u)
        return target(x) + log_jacobian

    proposal, share = fit_proposal(even, centre, factor, rng)
    return FunnelProposal(funnel, proposal), share


def _floored(matrix: Array, least: float) -> Array:
    values, axes = np.linalg.eigh(matrix)
    return axes * np.maximum(values, least) @ axes.T


def _log_det(roots: Array) -> Array:
    return np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
