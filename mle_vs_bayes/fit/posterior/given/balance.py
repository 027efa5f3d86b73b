"""Test whether draws come from a density, using nothing but its values.

Under the density itself, a Metropolis step of +d is accepted as often as one of -d, and so is any
weighting of the steps by their midpoints. That holds whatever its shape, walls and kinks included.
The two weightings used here show draws that are shifted, and draws that are too wide or narrow.
"""

from collections.abc import Callable

import numpy as np

from mle_vs_bayes.fit.sampling.convergence import mean_error
from mle_vs_bayes.numerics.log_density import Array

# An imbalance counts if it is this many Monte Carlo errors, and as large as a shift of 0.05 SD.
LEAST_ERRORS, LEAST_IMBALANCE = 6.0, 0.03
LEAST_DRAWS = 400

# Given points, and the draws that they were moved from, returns the log density of each.
type LogDensities = Callable[[Array, Array], Array]


def is_balanced(
    x: Array, log_densities: LogDensities, evaluations: int, rng: np.random.Generator
) -> bool:
    """Could `x`, laid out by chain, draw and coordinate, be draws from this density?"""
    chains, draws, size = x.shape
    count = np.clip(evaluations // (2 * size), LEAST_DRAWS, None) // chains
    kept = np.arange(chains * draws).reshape(chains, draws)[:, :: max(1, draws // max(count, 8))]
    rows, flat = kept.ravel(), x.reshape(-1, size)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.corrcoef(flat.T)))
    if not variances.min() > 1e-12:
        return True
    root = flat.std(axis=0)[:, None] * (axes * np.sqrt(variances) @ axes.T)
    points = flat[rows]
    z, here = np.linalg.solve(root, (points - flat.mean(axis=0)).T), log_densities(points, rows)
    for axis in rng.permutation(size)[: max(2, evaluations // (2 * rows.size))]:
        # Given the group effects, a parameter may have far less room than it has in the draws.
        for step in (1, 1 / 4, 1 / 16):
            up, down = (
                np.exp(np.minimum(log_densities(points + move * root[:, axis], rows) - here, 0))
                for move in (step, -step)
            )
            if np.mean(up + down) > 0.4:
                break
        for flow in (up - down, up * (z[axis] + step / 2) - down * (z[axis] - step / 2)):
            error = mean_error(flow.reshape(kept.shape))
            if abs(flow.mean()) > max(LEAST_ERRORS * error, LEAST_IMBALANCE):
                return False
    return True
