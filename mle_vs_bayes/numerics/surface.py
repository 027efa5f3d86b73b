"""A smooth function of a vector, and its curvature in terms that do not depend on units."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

type Array = np.ndarray

EPS = float(np.finfo(float).eps)
# Scaled curvatures below WEAK are recomputed among themselves, which resolves them down to NULL.
WEAK = 1e-6
NULL = 1e-22


@dataclass(frozen=True)
class Surface:
    """A function to maximise.

    Attributes
    ----------
    evaluate
        The value and gradient at a point. The value is ``-inf`` wherever either is undefined.
    bend
        Minus the Hessian at a point, times a vector.
    stride
        The longest step to take in each coordinate: a few units for a log or a logit, where a
        longer one lands on a plateau, and ``inf`` for a coordinate that has units.
    """

    evaluate: Callable[[Array], tuple[float, Array]]
    bend: Callable[[Array, Array], Array]
    stride: Array

    def value(self, x: Array) -> float:
        return self.evaluate(x)[0]

    def saturated(self, x: Array) -> Array:
        """Mark the logs and logits that are far enough out to be running to a limit."""
        return np.isfinite(self.stride) & (np.abs(x) > 10)

    def noise(self, x: Array) -> float:
        """Measure the rounding error in the value, by moving the last bits of `x`."""
        value, gradient = self.evaluate(x)
        nudged = x * (1 + np.random.default_rng(0).integers(-3, 4, (8, x.size)) * EPS)
        changes = [abs(self.value(near) - value - gradient @ (near - x)) for near in nudged]
        return max(filter(np.isfinite, changes), default=0.0) + 8 * EPS * abs(value)


@dataclass(frozen=True)
class Curvature:
    """Minus the Hessian, diagonalised after scaling each coordinate by its own curvature.

    Column i of `axes` is a direction in the original coordinates, and `values[i]` the curvature
    along it. `scales` is each coordinate's width with the others held fixed.
    """

    axes: Array
    values: Array
    scales: Array

    def covariance_factor(self) -> Array:
        """Return W with W W' the inverse curvature, leaving out directions that do not bend."""
        bent = self.values > NULL
        return self.axes[:, bent] / np.sqrt(self.values[bent])


def curvature_at(surface: Surface, x: Array, gradient: Array) -> Curvature:
    """Diagonalise the curvature at `x` without squaring its condition number."""

    def bend_all(directions: Array) -> Array:
        bent = np.array([surface.bend(x, np.ascontiguousarray(v)) for v in directions.T])
        return np.nan_to_num(bent.reshape(directions.T.shape).T, nan=0, posinf=0, neginf=0)

    hessian = bend_all(np.eye(x.size))
    # On a straight stretch, the slope is the only measure of a coordinate's units.
    sharpness = np.maximum(np.sqrt(np.abs(np.diag(hessian))), 1e-4 * np.abs(gradient))
    scales = 1 / np.where(sharpness > 1e-140, sharpness, 1.0)
    values, rotation = _diagonalise(scales[:, None] * hessian * scales)
    axes = scales[:, None] * rotation
    weak = np.abs(values) < WEAK
    if weak.any():
        values[weak], rotation = _diagonalise(axes[:, weak].T @ bend_all(axes[:, weak]))
        axes[:, weak] = axes[:, weak] @ rotation
    return Curvature(axes, values, scales)


def _diagonalise(matrix: Array) -> tuple[Array, Array]:
    bounded = np.clip(np.nan_to_num(matrix), -1e100, 1e100)
    return np.linalg.eigh((bounded + bounded.T) / 2)


def restricted(surface: Surface, x: Array, free: Array) -> tuple[Surface, Callable[[Array], Array]]:
    """Hold all but the `free` coordinates at `x`; also return the map back to whole points."""

    def lift(part: Array, rest: Array = x) -> Array:
        whole = rest.copy()
        whole[free] = part
        return whole

    def evaluate(part: Array) -> tuple[float, Array]:
        value, gradient = surface.evaluate(lift(part))
        return value, gradient[free]

    def bend(part: Array, direction: Array) -> Array:
        return surface.bend(lift(part), lift(direction, np.zeros_like(x)))[free]

    return Surface(evaluate, bend, surface.stride[free]), lift


def pinned(surface: Surface, x: Array, held: Array) -> Surface:
    """Hold some coordinates at `x` yet keep them in the vector, each on a parabola of its own."""

    def evaluate(point: Array) -> tuple[float, Array]:
        value, gradient = surface.evaluate(np.where(held, x, point))
        offset = np.where(held, point - x, 0.0)
        return value - offset @ offset / 2, np.where(held, -offset, gradient)

    def bend(point: Array, direction: Array) -> Array:
        bent = surface.bend(np.where(held, x, point), np.where(held, 0.0, direction))
        return np.where(held, direction, bent)

    return Surface(evaluate, bend, surface.stride)


def log_sum(surfaces: Sequence[Surface]) -> Surface:
    """Return log(sum(exp(surface))): a log density with a discrete variable summed out."""
    if len(surfaces) == 1:
        return surfaces[0]

    def parts(x: Array) -> tuple[float, Array, Array]:
        values, gradients = map(np.array, zip(*(s.evaluate(x) for s in surfaces), strict=True))
        top = values.max()
        if top == -np.inf:
            return top, np.zeros(len(values)), gradients
        weights = np.exp(values - top)
        return top + np.log(weights.sum()), weights / weights.sum(), gradients

    def evaluate(x: Array) -> tuple[float, Array]:
        value, weights, gradients = parts(x)
        return value, weights @ gradients

    def bend(x: Array, direction: Array) -> Array:
        _, weights, gradients = parts(x)
        spread = gradients - weights @ gradients
        within = (
            w * s.bend(x, direction) for w, s in zip(weights, surfaces, strict=True) if w > EPS
        )
        return sum(within, -(weights * (spread @ direction)) @ spread)

    return Surface(evaluate, bend, surfaces[0].stride)
