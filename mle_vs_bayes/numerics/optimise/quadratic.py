"""The quadratic (Laplace) approximation at a maximum, and a test of whether it holds."""

from dataclasses import dataclass

import numpy as np

from mle_vs_bayes.numerics.log_density import (
    SMALL_EIGENVALUE,
    ZERO_EIGENVALUE,
    Array,
    Curvature,
    LogDensity,
    curvature_at,
)

# The gradient is probed this many standard errors out, or further if rounding error demands it,
MIN_PROBE, PROBE_ROUNDINGS = 1e-3, 100
# and must match the Hessian's prediction to this relative error, as it cannot at a kink.
GRADIENT_RTOL = 0.3


@dataclass(frozen=True)
class QuadraticApproximation:
    """A maximum `x`, with its log density `value` and its Hessian.

    Attributes
    ----------
    factor
        A square root of the covariance, with a column for each direction of positive curvature.
    identified_factor
        `factor` without its ridges: the columns of nearly no curvature that are not quadratic.
    noise
        The rounding error in `value`.
    regular
        Whether the Hessian is negative definite, and predicts the gradient in every direction.
    """

    x: Array
    value: float
    curvature: Curvature
    factor: Array
    identified_factor: Array
    noise: float
    regular: bool

    @property
    def log_volume(self) -> float:
        """Half the log determinant of the covariance, as in Laplace's method, if `regular`."""
        return float(np.log(self.curvature.scales).sum() - np.log(self.curvature.values).sum() / 2)


def quadratic_approximation(logp: LogDensity, x: Array) -> QuadraticApproximation:
    """Find the Hessian at a maximum, and test it against the gradient a short way out."""
    value, gradient = logp.evaluate(x)
    curvature = curvature_at(logp, x, gradient)
    factor = curvature.covariance_factor()
    noise = logp.noise(x)
    # Finite differences have probed each coordinate, so one step along all the axes may settle it.
    at_once = logp.is_costly and is_parabolic(logp, x, factor.T, noise)
    parabolic = np.array([at_once or is_parabolic(logp, x, a, noise) for a in factor.T], dtype=bool)
    regular = int(parabolic.sum()) == x.size
    ridge = ~parabolic & (curvature.values[curvature.values > ZERO_EIGENVALUE] < SMALL_EIGENVALUE)
    return QuadraticApproximation(x, value, curvature, factor, factor[:, ~ridge], noise, regular)


def is_parabolic(logp: LogDensity, x: Array, axes: Array, noise: float) -> bool:
    """Does the gradient change on both sides as if `axes`, or each row of it, were one SE long?"""
    if np.any(np.abs(axes) > logp.max_step):
        return False  # A log this uncertain is on an asymptote, or too near one to tell from here.
    distance = float(np.clip(PROBE_ROUNDINGS * noise, MIN_PROBE, 1))
    for step in (distance, -distance):
        value, gradient = logp.evaluate(x + step * np.atleast_2d(axes).sum(axis=0))
        if not (np.isfinite(value) and np.all(np.abs(axes @ gradient / step + 1) < GRADIENT_RTOL)):
            return False
    return True
