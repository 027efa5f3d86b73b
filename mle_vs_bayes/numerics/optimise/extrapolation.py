"""Continue a density out to a limit that rounding hides.

A negative binomial with a huge `alpha`, or a t with a huge `nu`, subtracts log-gammas of millions,
and the noise then swamps every other parameter's profile. But near its limit such a density is a
polynomial in 1 / alpha, which points further in determine.
"""

from dataclasses import replace

import numpy as np
from numpy.polynomial import Polynomial

from mle_vs_bayes.numerics.differences import by_differences
from mle_vs_bayes.numerics.log_density import Array, LogDensity

# Less rounding error than this disturbs no profile.
HARMLESS = 1e-8
# A slope is trusted if it is this many times the rounding error.
CLEAR = 1e5
MOST_STEPS_BACK = 25
# This far beyond the last trusted point, under 1e-9 is left to gain.
FAR = 21.0
# Lagrange's polynomials through 1, 2 and 4, in exp(-distance beyond the last trusted point).
_WEIGHTS = {2: Polynomial.fromroots([1, 4]) / -2, 4: Polynomial.fromroots([1, 2]) / 6}


def extrapolated(logp: LogDensity, x: Array) -> tuple[LogDensity, Array] | None:
    """Continue a density along any noisy asymptotes on which its peak `x` lies.

    Also return a point at their far ends.
    """
    if not logp.saturated(x).any() or logp.noise(x) < HARMLESS:
        return None
    edges = np.full(x.size, np.nan)
    for index in np.flatnonzero(logp.saturated(x)).tolist():
        edges[index] = _last_trusted(logp, x, index)
    if np.isnan(edges).all():
        return None
    outward = np.sign(x)

    def overflows(point: Array) -> bool:
        return logp.overflows(np.where(outward * (point - edges) > 0, edges, point))

    def evaluate(point: Array) -> tuple[float, Array]:
        beyond = outward * (point - edges) > 0
        base = np.where(beyond, edges, point)
        height, slope = logp.evaluate(base)
        value, gradient = height, np.where(beyond, 0, slope)
        for index in np.flatnonzero(beyond):
            axis = outward * (np.arange(x.size) == index)
            v = np.exp(axis @ (base - point))
            for node, weight in _WEIGHTS.items():
                inner, tilt = logp.evaluate(base - np.log(node) * axis)
                value += weight(v) * (inner - height)
                gradient += np.where(beyond, 0, weight(v) * (tilt - slope))
                gradient -= axis * v * weight.deriv()(v) * (inner - height)
        return value, gradient

    far = np.where(np.isnan(edges), x, edges + outward * FAR)
    return replace(by_differences(evaluate, logp.max_step), overflows=overflows), far


def _last_trusted(logp: LogDensity, x: Array, index: int) -> float:
    """Step back along an asymptote until its slope is clear of rounding. NaN if it is none."""
    axis = np.sign(x) * (np.arange(x.size) == index)
    if not abs(logp.evaluate(x)[1] @ axis) < CLEAR * logp.noise(x):
        return np.nan
    for distance in range(1, MOST_STEPS_BACK):
        back = x - distance * axis
        slope = logp.evaluate(back)[1] @ axis
        if abs(slope) > CLEAR * logp.noise(back):
            steeper = logp.evaluate(back - axis)[1] @ axis
            return back[index] if 0 < slope < 1 and 2 < steeper / slope < 10 else np.nan
    return np.nan
