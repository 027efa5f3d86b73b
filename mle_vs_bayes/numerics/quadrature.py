"""Rules for integrating a function that is roughly a standard normal density."""

from functools import cache
from itertools import product

import numpy as np
from scipy import special

from mle_vs_bayes.numerics.log_density import Array

# Nodes along each axis, from coarse to fine.
NODES = (5, 9, 13, 19, 31, 51, 91, 171, 341, 701)
# A function that needs more nodes than this is not close to normal.
MAX_HERMITE_NODES = 19
# A product rule's corners hold no mass, so it is cut to a ball just wider than its axes,
BALL_RADIUS = 1.05
# but never to one that leaves out more than a billionth of a normal density.
LEAST_RADIUS = 6.5


@cache
def rule(nodes: int, dimensions: int) -> tuple[Array, Array]:
    """Return points, one to a row, and the logs of their weights.

    Gauss-Hermite is best for a function close to normal. Any other is better served by the
    trapezoidal rule in asinh(x), which converges geometrically whatever the tails (Trefethen and
    Weideman, 2014).
    """
    if nodes <= MAX_HERMITE_NODES:
        x, weights = special.roots_hermitenorm(nodes)
        log_weights = np.log(weights) + x**2 / 2
    else:
        t, step = np.linspace(-1, 1, nodes, retstep=True)
        # More nodes both widen the range and shorten the step.
        half_range = np.arcsinh(nodes**1.5 / 40)
        x, log_weights = (
            2 * np.sinh(half_range * t),
            np.log(2 * half_range * step * np.cosh(half_range * t)),
        )
    cells = np.array(list(product(range(nodes), repeat=dimensions)))
    cells = cells[np.linalg.norm(x[cells], axis=1) <= max(BALL_RADIUS * x.max(), LEAST_RADIUS)]
    return x[cells], log_weights[cells].sum(axis=1)
