"""The shape of a peak, and whether it is an ordinary one."""

from dataclasses import dataclass

import numpy as np

from mle_vs_bayes.numerics.log_density import NULL, WEAK, Array, Curvature, LogDensity, curvature_at


@dataclass(frozen=True)
class QuadraticApproximation:
    """A peak with its shape. It is `regular` if it falls away as a parabola in every direction.

    `factor` is a square root of the inverse curvature; `firm` is the same without its ridges.
    """

    x: Array
    value: float
    curvature: Curvature
    factor: Array
    firm: Array
    noise: float
    regular: bool

    @property
    def log_volume(self) -> float:
        """The log of the volume under a regular peak of height 1, up to a constant."""
        return float(np.log(self.curvature.scales).sum() - np.log(self.curvature.values).sum() / 2)


def quadratic_approximation(logp: LogDensity, x: Array) -> QuadraticApproximation:
    """Measure the curvature at a peak, and test it against the slope a short way out."""
    value, gradient = logp.evaluate(x)
    curvature = curvature_at(logp, x, gradient)
    factor = curvature.covariance_factor()
    noise = logp.noise(x)
    # Differences have tried each coordinate, so one step along all the axes may settle it.
    at_once = logp.is_costly and is_parabolic(logp, x, factor.T, noise)
    parabolic = np.array([at_once or is_parabolic(logp, x, a, noise) for a in factor.T], dtype=bool)
    regular = int(parabolic.sum()) == x.size
    ridge = ~parabolic & (curvature.values[curvature.values > NULL] < WEAK)
    return QuadraticApproximation(x, value, curvature, factor, factor[:, ~ridge], noise, regular)


def is_parabolic(logp: LogDensity, x: Array, axes: Array, noise: float) -> bool:
    """Does the slope change on both sides as if an axis, or each row, were one SE long?"""
    if np.any(np.abs(axes) > logp.max_step):
        return False  # A log this uncertain is on an asymptote, or too near one to tell from here.
    reach = float(np.clip(100 * noise, 1e-3, 1))
    for step in (reach, -reach):
        height, slope = logp.evaluate(x + step * np.atleast_2d(axes).sum(axis=0))
        if not (np.isfinite(height) and np.all(np.abs(axes @ slope / step + 1) < 0.3)):
            return False
    return True
