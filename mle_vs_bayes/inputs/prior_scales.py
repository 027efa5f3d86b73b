"""How wide the default priors are. Every width follows the data's units, and none is a location.

The factor 2.5 is the one that Bambi uses.
"""

import numpy as np
from numpy.typing import ArrayLike

WIDTH = 2.5


def size(values: ArrayLike) -> np.ndarray:
    """Return each column's root mean square, or 1 where it is all zeros and so has no units."""
    values = np.asarray(values, dtype=float)
    rms = np.sqrt(np.einsum("i...,i...->...", values, values) / len(values))
    return np.where(rms > 0, rms, 1.0)


def spread(values: ArrayLike) -> np.ndarray:
    """Return each column's standard deviation, or its size where it is constant."""
    values = np.asarray(values, dtype=float)
    varies = (values != values[0]).any(axis=0)
    return np.where(varies, size(values - values.mean(axis=0)), size(values))


def location_scale(values: ArrayLike) -> np.ndarray:
    """Return the SD of a prior around 0 that easily reaches the mean of `values`."""
    return WIDTH * size(values)


def noise_scale(values: ArrayLike) -> np.ndarray:
    """Return the scale of a half-normal prior that easily reaches the SD of `values`."""
    return WIDTH * spread(values)


def log_rate_size(counts: np.ndarray, offset: np.ndarray | None) -> float:
    """Return how far from 0 the log of a rate may lie: at least 1, and more if it is far from 1."""
    log_exposure = np.log(len(counts)) if offset is None else np.logaddexp.reduce(offset)
    return float(np.hypot(1, np.log1p(counts.sum(dtype=float)) - log_exposure))


def coefficient_scales(
    X: np.ndarray, intercepts: ArrayLike, *, level: ArrayLike = 1.0, change: ArrayLike = 1.0
) -> np.ndarray:
    """Return the SDs of priors around 0 for the coefficients of ``X @ beta``.

    Parameters
    ----------
    X, intercepts
        The design matrix, and which of its columns act as the intercept.
    level, change
        How far from 0 the linear predictor may lie, and how much it may vary between rows.
    """
    intercepts = np.asarray(intercepts)
    if not intercepts.any():
        return WIDTH * np.asarray(level) / size(X)
    slopes = WIDTH * np.asarray(change) / spread(X)
    # The intercept is the value at x = 0, which each slope carries away from the data's level.
    carried = np.linalg.norm((slopes * X.mean(axis=0))[~intercepts])
    return np.where(intercepts, np.hypot(WIDTH * np.asarray(level), carried), slopes)


def curve_scale(start: float, sensitivity: np.ndarray, response: ArrayLike) -> float:
    """Return the SD of a prior around 0 for one parameter of a curve.

    It reaches the starting value, and also the change that would move the curve by the whole size
    of the response, so a start that is far too small does not make the prior narrow.
    """
    slope = np.abs(sensitivity[np.isfinite(sensitivity)])
    # A parameter that does nothing at the start gives no hint of its units.
    reach = size(response) / size(slope) if slope.any() else abs(start) or 1.0
    return float(WIDTH * np.hypot(start, reach))
