"""Test whether draws come from a density, by detailed balance, which needs only its values.

Under the density itself, a Metropolis step of +d is accepted as often as one of -d, and so is any
weighting of the steps by their midpoints. That holds at boundaries and kinks too.
The two weightings used here show draws that are shifted, and draws that are too wide or narrow.
"""

from collections.abc import Callable

import numpy as np

from mle_vs_bayes.fit.sampling.convergence import mean_error
from mle_vs_bayes.numerics.log_density import Array

# An imbalance counts if it is this many Monte Carlo errors, and as large as a shift of 0.05 SD.
LEAST_ERRORS, LEAST_IMBALANCE = 6.0, 0.03
# Thinning keeps about this many draws at least, in all and of a chain, to estimate those errors.
LEAST_DRAWS, LEAST_PER_CHAIN = 400, 8
LEAST_EIGENVALUE = 1e-12  # Draws whose correlation matrix is singular cannot be whitened.
LEAST_ACCEPTANCE = 0.2  # Steps that are accepted less often are too long to show an imbalance.

# Given points, and the draws that they were moved from, returns the log density of each.
type LogDensities = Callable[[Array, Array], Array]


def is_balanced(
    x: Array, log_densities: LogDensities, evaluations: int, rng: np.random.Generator
) -> bool:
    """Could `x`, laid out by chain, draw and coordinate, be draws from this density?"""
    chains, draws, size = x.shape
    count = np.clip(evaluations // (2 * size), LEAST_DRAWS, None) // chains
    thin = max(1, draws // max(count, LEAST_PER_CHAIN))
    kept = np.arange(chains * draws).reshape(chains, draws)[:, ::thin]
    rows, flat = kept.ravel(), x.reshape(-1, size)
    eigenvalues, eigenvectors = np.linalg.eigh(np.atleast_2d(np.corrcoef(flat.T)))
    if not eigenvalues.min() > LEAST_EIGENVALUE:
        return True
    root = flat.std(axis=0)[:, None] * (eigenvectors * np.sqrt(eigenvalues) @ eigenvectors.T)
    points = flat[rows]
    z, logp = np.linalg.solve(root, (points - flat.mean(axis=0)).T), log_densities(points, rows)
    for axis in rng.permutation(size)[: max(2, evaluations // (2 * rows.size))]:
        # Given the group effects, a parameter's conditional SD may be far below its marginal SD.
        for step in (1, 1 / 4, 1 / 16):
            up, down = (
                np.exp(np.minimum(log_densities(points + move * root[:, axis], rows) - logp, 0))
                for move in (step, -step)
            )
            if np.mean(up + down) > 2 * LEAST_ACCEPTANCE:
                break
        for flux in (up - down, up * (z[axis] + step / 2) - down * (z[axis] - step / 2)):
            error = mean_error(flux.reshape(kept.shape))
            if abs(flux.mean()) > max(LEAST_ERRORS * error, LEAST_IMBALANCE):
                return False
    return True
