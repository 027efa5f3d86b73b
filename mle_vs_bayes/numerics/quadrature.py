"""Rules for integrating a function that is roughly a standard normal density."""

from functools import cache
from itertools import product

import numpy as np
from scipy import special

from mle_vs_bayes.numerics.log_density import Array

# Nodes along each axis, from coarse to fine.
NODES = (5, 9, 13, 19, 31, 51, 91, 171, 341, 701)
MOST_HERMITE_NODES = 19


@cache
def rule(nodes: int, dimensions: int) -> tuple[Array, Array]:
    """Return points, one to a row, and the logs of their weights.

    Gauss-Hermite is best for a function close to normal. Any other is better served by equal steps
    in asinh(x), which converge geometrically whatever the tails (Trefethen and Weideman, 2014).
    """
    if nodes <= MOST_HERMITE_NODES:
        x, weights = special.roots_hermitenorm(nodes)
        logs = np.log(weights) + x**2 / 2
    else:
        t, step = np.linspace(-1, 1, nodes, retstep=True)
        reach = np.arcsinh(nodes**1.5 / 40)
        x, logs = 2 * np.sinh(reach * t), np.log(2 * reach * step * np.cosh(reach * t))
    cells = np.array(list(product(range(nodes), repeat=dimensions)))
    cells = cells[np.linalg.norm(x[cells], axis=1) <= 1.05 * x.max()]  # Corners hold no mass.
    return x[cells], logs[cells].sum(axis=1)
