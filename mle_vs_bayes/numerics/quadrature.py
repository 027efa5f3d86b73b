"""Rules for integrating a function that is roughly a standard normal density."""

from collections.abc import Callable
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
# A wall is where a log density falls from the first of these depths to the second,
WALL_DEPTHS = (14.0, 30.0)
# within this distance. A standard normal density takes 2.5.
THICKEST_WALL = 2.0
# Depths are sought this far out, in asinh(x), and to a billionth of that.
WALL_REACH, BISECTIONS = 12.0, 30


@cache
def rule(*nodes: int) -> tuple[Array, Array]:
    """Return points, one to a row, and the logs of their weights, with `nodes` along each axis."""
    axes = [_along_an_axis(count) for count in nodes]
    points, log_weights = (np.array([*product(*parts)]) for parts in zip(*axes, strict=True))
    kept = np.linalg.norm(points, axis=1) <= max(BALL_RADIUS * points.max(), LEAST_RADIUS)
    return points[kept], log_weights[kept].sum(axis=1)


def _along_an_axis(nodes: int) -> tuple[Array, Array]:
    """Gauss-Hermite is best for a function close to normal.

    Any other is better served by the trapezoidal rule in asinh(x), which converges geometrically
    whatever the tails (Trefethen and Weideman, 2014).
    """
    if nodes <= MAX_HERMITE_NODES:
        x, weights = special.roots_hermitenorm(nodes)
        return x, np.log(weights) + x**2 / 2
    t, step = np.linspace(-1, 1, nodes, retstep=True)
    # More nodes both widen the range and shorten the step.
    half_range = np.arcsinh(nodes**1.5 / 40)
    return 2 * np.sinh(half_range * t), np.log(2 * half_range * step * np.cosh(half_range * t))


def rule_between_walls(logp: Callable[[Array], Array], nodes: int) -> tuple[Array, Array]:
    """Return points and log weights for densities that peak at 0, with a column for each.

    A yes-or-no outcome under a large SD cuts its group's density off at a wall, which no rule
    that is centred on the peak can resolve. Such a density gets the trapezoidal rule in
    asinh(u + c) + asinh(u - c), whose points crowd at a wall on each side, at u = -c and c.
    """
    left_outer, left, right, right_outer = _at_depths(logp)
    thickness = np.minimum(left - left_outer, right_outer - right)
    walled = thickness < THICKEST_WALL
    thickness = np.maximum(thickness, 1e-9 * (right - left))
    middle, c = (left + right) / 2, (right - left) / (2 * thickness)
    ends = (np.array([left_outer, right_outer]) - middle) / thickness
    first, last = (np.arcsinh(ends + c) + np.arcsinh(ends - c)) / 2
    t, step = np.linspace(first, last, nodes, retstep=True)
    u = np.tanh(t) * np.hypot(np.cosh(t), c)
    weights = 2 * step * thickness / (1 / np.hypot(1, u + c) + 1 / np.hypot(1, u - c))
    x, log_weights = rule(nodes)
    return (
        np.where(walled, middle + thickness * u, x),
        np.where(walled, np.log(weights), log_weights[:, None]),
    )


def _at_depths(logp: Callable[[Array], Array]) -> Array:
    """Find the points, from left to right, at which each density has fallen by `WALL_DEPTHS`."""
    floors = logp(np.zeros((1, 1))) - np.array([*WALL_DEPTHS[::-1], *WALL_DEPTHS])[:, None]
    t, step = np.zeros_like(floors), WALL_REACH * np.array([[-1], [-1], [1], [1]])
    for _ in range(BISECTIONS):
        step = step / 2
        t += step * (logp(np.sinh(t + step)) > floors)
    return np.sinh(t + step)
