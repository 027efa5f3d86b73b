"""The profile likelihood of two parameters."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.interpolate import make_interp_spline

from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.numerics.log_density import Array, restricted
from mle_vs_bayes.numerics.optimise.newton import newton, quasi_newton
from mle_vs_bayes.results.comparison import PairView

# The points along each side of the grid.
PAIR_GRID = 21
# In whitened coordinates, a slope that leaves less to gain than a figure could show.
DRAWN_SLOPE = 0.02
# The cells at which an interpolated grid is checked.
CHECKED = ((10, 10), (5, 7), (7, 15), (13, 5), (15, 13))
# The error allowed there, as a share of an axis or in the log-likelihood, and the most in that.
SPLINE_ERROR, MOST_SPLINE_ERROR = 2e-3, 0.1
# With more, the grid's integrals would cost more than both fits, to draw an ellipse.
MOST_ROWS_INTEGRATED = 500


def pair_view(likelihood: Likelihood, mle: MLEFit) -> PairView | None:
    """Profile the likelihood over the two parameters whose estimates are most correlated."""
    peak, space = mle.quadratic, likelihood.space
    if peak is None or not mle.regular or space.discrete:
        return None
    if likelihood.costly and likelihood.factors.observations > MOST_ROWS_INTEGRATED:
        return None
    coordinates = {
        position: index
        for position, quantity in enumerate(likelihood.quantities)
        if (index := space.coordinate(quantity.variable, quantity.index)) is not None
    }
    if len(coordinates) < 2:
        return None
    logp, factor = likelihood.logp(mle.state), peak.factor
    unit = factor[list(coordinates.values())]
    unit = unit / np.linalg.norm(unit, axis=1, keepdims=True)
    strength = np.triu(np.round(np.abs(unit @ unit.T), 6) + 1, k=1)
    positions = [list(coordinates)[i] for i in np.unravel_index(strength.argmax(), strength.shape)]
    pair = [coordinates[position] for position in positions]

    # Split the whitened directions into two that move the pair and the rest, which do not.
    rotation = np.linalg.qr(factor[pair].T, mode="complete").Q
    plane, rest = factor @ rotation[:, :2], factor @ rotation[:, 2:]
    free = ~np.isin(np.arange(space.size), pair)
    steps = (
        np.sinh(np.linspace(-1.5, 1.5, PAIR_GRID)) / np.sinh(1.5) * min(2.6 * mle.cutoff.wald, 12)
    )

    # How far each cell's maximum lay from the straight guess, which its neighbours then start with.
    bends = np.full((PAIR_GRID, PAIR_GRID, np.count_nonzero(free)), np.nan)

    @cache
    def profiled(i: int, j: int) -> tuple[float, float, float]:
        start = peak.x + plane @ steps[[i, j]]
        held, lift = restricted(logp, start, free)
        guess = start[free] + _between(bends, i, j)
        part, value, converged = quasi_newton(held, guess, rest[free], DRAWN_SLOPE)
        if converged:
            bends[i, j] = part - start[free]
        else:
            value = held.value(newton(held, part)[0])
        first, second = likelihood.quantity_values(lift(part), mle.state)[positions]
        return first, second, value - peak.value

    # Laplace's approximation can be too rough for splines, which need not be more exact than it.
    error = np.nan_to_num(mle.hierarchy.integration.error) if mle.hierarchy else 0.0
    grid = _filled(profiled, steps, float(np.clip(abs(error), SPLINE_ERROR, MOST_SPLINE_ERROR)))
    grid[..., 2] = np.minimum(np.exp(grid[..., 2]), 1.0)
    x, y, relative = (tuple(map(tuple, layer.tolist())) for layer in np.moveaxis(grid, 2, 0))
    names = [likelihood.quantities[position].name for position in positions]
    return PairView((names[0], names[1]), x, y, relative)


def _between(known: Array, i: int, j: int) -> Array:
    """Average a cell's nearest neighbours on the lines already filled, or else give 0."""
    every = 2 if i % 2 or j % 2 else 4
    near = known[np.ix_(*([k - k % every, k + -k % every] for k in (i, j)))]
    return np.nan_to_num(near.mean(axis=(0, 1)))


def _filled(
    profiled: Callable[[int, int], tuple[float, float, float]], steps: Array, error: float
) -> Array:
    """Fill the grid from every fourth or second line, where splines fit it, as on many rows."""

    def lines(every: int) -> Array:
        chosen = range(0, len(steps), every)
        return np.array([[profiled(i, j) for j in chosen] for i in chosen])

    for every in (4, 2):
        if not np.isfinite(coarse := lines(every)).all():
            break
        spread = make_interp_spline(steps[::every], np.eye(len(coarse)), k=5)(steps)
        guess = np.einsum("ia,jb,abk->ijk", spread, spread, coarse)
        tolerance = np.append(SPLINE_ERROR * np.ptp(coarse[..., :2], axis=(0, 1)), error)
        if all(np.all(np.abs(guess[cell] - profiled(*cell)) < tolerance) for cell in CHECKED):
            return guess
    return lines(1)
