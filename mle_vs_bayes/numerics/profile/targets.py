"""The quantities that can be profiled, and the surface on which one of them is held fixed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mle_vs_bayes.numerics.log_density import EPS, Array, LogDensity, restricted


@dataclass(frozen=True)
class LevelSet:
    """A surface with one coordinate spent on holding a quantity fixed."""

    logp: LogDensity
    free: Array
    lift: Callable[[Array], Array]


@dataclass(frozen=True)
class Coordinate:
    """One coordinate of the surface."""

    index: int

    def evaluate(self, x: Array) -> tuple[float, Array]:
        return float(x[self.index]), (np.arange(x.size) == self.index).astype(float)

    def hold(self, logp: LogDensity, x: Array, scales: Array) -> LevelSet:
        """Return the surface over the points at which this has the same value as at `x`."""
        free = np.arange(x.size) != self.index
        held, lift = restricted(logp, x, free)
        return LevelSet(held, free, lift)


@dataclass(frozen=True)
class Derived:
    """Any smooth function of the coordinates."""

    function: LogDensity

    def evaluate(self, x: Array) -> tuple[float, Array]:
        return self.function.evaluate(x)

    def hold(self, logp: LogDensity, x: Array, scales: Array) -> LevelSet:
        """Solve for the coordinate that moves this most cheaply, given all the others."""
        level, normal = self.evaluate(x)
        pivot = int(np.argmax(np.abs(normal) * np.minimum(scales, logp.max_step)))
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
            reduced = self._along(self.evaluate(whole)[1], gradient, pivot)[free]
            return (value if np.isfinite(reduced).all() else -np.inf), reduced

        def neg_hvp(part: Array, direction: Array) -> Array:
            whole = lift(part)
            normal = self.evaluate(whole)[1]
            tangent = np.insert(direction, pivot, -(normal[free] @ direction) / normal[pivot])
            multiplier = logp.evaluate(whole)[1][pivot] / normal[pivot]
            # The Hessian of the Lagrangian, which includes the level set's own curvature.
            bent = logp.neg_hvp(whole, tangent) - multiplier * self.function.neg_hvp(whole, tangent)
            return self._along(normal, bent, pivot)[free]

        return LevelSet(LogDensity(evaluate, neg_hvp, logp.max_step[free]), free, lift)

    @staticmethod
    def _along(normal: Array, vector: Array, pivot: int) -> Array:
        return vector - normal * (vector[pivot] / normal[pivot] if normal[pivot] else 0.0)

    def solve(self, x: Array, pivot: int, level: float, max_step: float) -> Array:
        """Newton's method in the pivot coordinate, which becomes NaN if there is no solution."""
        value, normal = self.evaluate(x)
        for _ in range(40):
            miss = value - level
            rounding = 8 * EPS * (abs(level) + np.abs(normal) @ np.abs(x))
            if abs(miss) <= rounding:
                return x
            step, origin = np.clip(-miss / normal[pivot], -max_step, max_step), x[pivot]
            for shrink in 0.25 ** np.arange(6):
                x[pivot] = origin + shrink * step
                value, normal = self.evaluate(x)
                if abs(value - level) < abs(miss):
                    break
            else:
                break
        x[pivot] = np.nan
        return x


type Target = Coordinate | Derived
