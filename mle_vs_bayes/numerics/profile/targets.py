"""The quantities that can be profiled, and the log density on a level set of one.

A constraint on a derived quantity is removed by solving it for one coordinate, the pivot, as in the
generalised reduced gradient method (Abadie and Carpentier, 1969).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mle_vs_bayes.numerics.log_density import ROUNDING, Array, LogDensity, restricted

# Newton's method in one coordinate needs a few steps, and more only when `max_step` limits them.
MAX_SOLVE_STEPS = 40
# The shares of a Newton step that the backtracking line search tries.
BACKTRACKING = 0.25 ** np.arange(6)


@dataclass(frozen=True)
class LevelSet:
    """A log density in the `free` coordinates, with a target fixed. `lift` restores the pivot."""

    logp: LogDensity
    free: Array
    lift: Callable[[Array], Array]


@dataclass(frozen=True)
class Coordinate:
    """One coordinate of the log density."""

    index: int

    def evaluate(self, x: Array) -> tuple[float, Array]:
        return float(x[self.index]), (np.arange(x.size) == self.index).astype(float)

    def hold(self, logp: LogDensity, x: Array, scales: Array) -> LevelSet:
        """Restrict `logp` to the points at which this has the same value as at `x`."""
        free = np.arange(x.size) != self.index
        conditional, lift = restricted(logp, x, free)
        return LevelSet(conditional, free, lift)


@dataclass(frozen=True)
class Derived:
    """Any smooth function of the coordinates."""

    function: LogDensity

    def evaluate(self, x: Array) -> tuple[float, Array]:
        return self.function.evaluate(x)

    def hold(self, logp: LogDensity, x: Array, scales: Array) -> LevelSet:
        """Restrict `logp` to the level set through `x`, by solving for the pivot."""
        level, normal = self.evaluate(x)
        pivot = choose_pivot(normal, scales, logp.max_step)
        free = np.arange(x.size) != pivot

        def lift(part: Array) -> Array:
            whole = x.copy()
            whole[free] = part
            return self.solve(whole, pivot, level, logp.max_step[pivot])

        def evaluate(part: Array) -> tuple[float, Array]:
            whole = lift(part)
            if np.isnan(whole[pivot]):
                return -np.inf, np.zeros(part.size)
            value, gradient = logp.evaluate(whole)
            reduced = self._reduced(self.evaluate(whole)[1], gradient, pivot)[free]
            return (value if np.isfinite(reduced).all() else -np.inf), reduced

        def neg_hvp(part: Array, direction: Array) -> Array:
            whole = lift(part)
            normal = self.evaluate(whole)[1]
            tangent = np.insert(direction, pivot, -(normal[free] @ direction) / normal[pivot])
            multiplier = logp.evaluate(whole)[1][pivot] / normal[pivot]
            # The Hessian of the Lagrangian, which includes the level set's own curvature.
            product = logp.neg_hvp(whole, tangent) - multiplier * self.function.neg_hvp(
                whole, tangent
            )
            return self._reduced(normal, product, pivot)[free]

        rough_hvp = logp.rough_hvp and neg_hvp  # It is as costly as the whole.
        held = LogDensity(evaluate, neg_hvp, logp.max_step[free], rough_hvp=rough_hvp)
        return LevelSet(held, free, lift)

    @staticmethod
    def _reduced(normal: Array, vector: Array, pivot: int) -> Array:
        """Eliminate the pivot from a gradient, by the chain rule along the level set."""
        return vector - normal * (vector[pivot] / normal[pivot] if normal[pivot] else 0.0)

    def solve(self, x: Array, pivot: int, level: float, max_step: float) -> Array:
        """Move `x[pivot]` in place onto the level by Newton's method, or to NaN if that fails."""
        value, normal = self.evaluate(x)
        for _ in range(MAX_SOLVE_STEPS):
            residual = value - level
            rounding = ROUNDING * (abs(level) + np.abs(normal) @ np.abs(x))
            if abs(residual) <= rounding:
                return x
            step, origin = np.clip(-residual / normal[pivot], -max_step, max_step), x[pivot]
            for share in BACKTRACKING:
                x[pivot] = origin + share * step
                value, normal = self.evaluate(x)
                if abs(value - level) < abs(residual):
                    break
            else:
                break
        x[pivot] = np.nan
        return x


type Target = Coordinate | Derived


def choose_pivot(normal: Array, scales: Array, max_step: Array) -> int:
    """Return the coordinate whose typical step moves a target with gradient `normal` the most."""
    return int(np.argmax(np.abs(normal) * np.minimum(scales, max_step)))
