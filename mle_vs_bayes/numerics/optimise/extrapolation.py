"""Extrapolate a log density to a limit that rounding error hides.

A beta-binomial with huge shapes, or a t with a huge `nu`, subtracts log-gammas of millions,
and the rounding error then swamps every other parameter's profile. But near its limit such a log
density is a power series in h = 1 / alpha. So beyond the last accurate point it is replaced by the
quadratic in h through that point, 2h and 4h. At h = 0 this is Richardson extrapolation.
"""

from dataclasses import replace

import numpy as np
from numpy.polynomial import Polynomial

from mle_vs_bayes.numerics.differences import by_differences
from mle_vs_bayes.numerics.log_density import Array, LogDensity

# Less rounding error than this disturbs no profile.
NEGLIGIBLE_NOISE = 1e-8
# A gradient is accurate if it is this many times the rounding error.
SIGNAL_TO_ROUNDING = 1e5
# In unit steps of the log. Further back than this is no longer the same asymptote.
MAX_STEPS_BACK = 25
# A step back multiplies the gradient by e if the series starts at h, and by e**2 if at h**2.
MIN_GROWTH, MAX_GROWTH = 2, 10
# This far beyond the last accurate point, under 1e-9 is left to gain.
DISTANCE_TO_LIMIT = 21.0
# Lagrange's basis on the nodes 1, 2 and 4, in h relative to the last accurate point. It multiplies
# differences from the value at node 1, so that node needs no polynomial.
_LAGRANGE_BASIS = {2: Polynomial.fromroots([1, 4]) / -2, 4: Polynomial.fromroots([1, 2]) / 6}


def extrapolated(
    logp: LogDensity, x: Array, among: Array | bool = True
) -> tuple[LogDensity, Array] | None:
    """Extrapolate `logp` along any asymptotes on which rounding spoils its maximum `x`.

    They are sought `among` some coordinates. Returns the new log density and a point at the
    asymptotes' far ends, or None if there are none.
    """
    suspects = logp.saturated(x) & among
    if not suspects.any() or logp.noise(x) < NEGLIGIBLE_NOISE:
        return None
    last_accurate = np.full(x.size, np.nan)
    for index in np.flatnonzero(suspects).tolist():
        last_accurate[index] = _last_accurate(logp, x, index)
    if np.isnan(last_accurate).all():
        return None
    outward = np.sign(x)

    def overflows(point: Array) -> bool:
        return logp.overflows(np.where(outward * (point - last_accurate) > 0, last_accurate, point))

    def evaluate(point: Array) -> tuple[float, Array]:
        beyond = outward * (point - last_accurate) > 0
        base = np.where(beyond, last_accurate, point)
        base_value, base_gradient = logp.evaluate(base)
        value, gradient = base_value, np.where(beyond, 0, base_gradient)
        for index in np.flatnonzero(beyond):
            axis = outward * (np.arange(x.size) == index)
            h = np.exp(axis @ (base - point))
            for node, weight in _LAGRANGE_BASIS.items():
                node_value, node_gradient = logp.evaluate(base - np.log(node) * axis)
                value += weight(h) * (node_value - base_value)
                gradient += np.where(beyond, 0, weight(h) * (node_gradient - base_gradient))
                gradient -= axis * h * weight.deriv()(h) * (node_value - base_value)
        return value, gradient

    far = np.where(np.isnan(last_accurate), x, last_accurate + outward * DISTANCE_TO_LIMIT)
    return replace(by_differences(evaluate, logp.max_step), overflows=overflows), far


def _last_accurate(logp: LogDensity, x: Array, index: int) -> float:
    """Step back along an asymptote to where its gradient is accurate. NaN if it is no asymptote."""
    axis = np.sign(x) * (np.arange(x.size) == index)
    if not abs(logp.evaluate(x)[1] @ axis) < SIGNAL_TO_ROUNDING * logp.noise(x):
        return np.nan
    for distance in range(1, MAX_STEPS_BACK):
        back = x - distance * axis
        slope = logp.evaluate(back)[1] @ axis
        if abs(slope) > SIGNAL_TO_ROUNDING * logp.noise(back):
            steeper = logp.evaluate(back - axis)[1] @ axis
            is_series = 0 < slope < 1 and MIN_GROWTH < steeper / slope < MAX_GROWTH
            return back[index] if is_series else np.nan
    return np.nan
