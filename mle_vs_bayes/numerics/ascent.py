"""Climb to a local maximum, and find out whether it is one."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from mle_vs_bayes.numerics.surface import (
    EPS,
    NULL,
    WEAK,
    Array,
    Curvature,
    Surface,
    curvature_at,
)

# Gains are in log-likelihood units, so these mean the same for every model and unit.
NEGLIGIBLE_GAIN = 1e-11
STALLED_GAIN = 1e-7
MOST_STEPS = 300
MOST_SIMPLEX_COORDINATES = 8


@dataclass(frozen=True)
class Peak:
    """Where a climb ended.

    `converged` says that nothing is left to gain nearby, which is also true far out on an
    asymptote. `collapsed` lists log or logit coordinates along which the height has no limit.
    An `artefact` is a place where rounding, and not the function, decides the height.
    """

    x: Array
    value: float
    converged: bool
    collapsed: tuple[int, ...] = ()
    artefact: bool = False


def ascend(
    surface: Surface, start: Array, *, enough: float = np.inf, steps: int = MOST_STEPS
) -> Peak:
    """Climb by damped Newton steps, and by the simplex method if they stall at a kink or edge."""
    x, converged = newton(surface, start, enough=enough, steps=steps)
    if converged or not np.isfinite(surface.value(x)):
        return Peak(x, surface.value(x), converged)
    if collapsed := _collapsed(surface, x):
        return Peak(x, surface.value(x), False, collapsed)
    if x.size <= MOST_SIMPLEX_COORDINATES and not _stepped(surface, x):
        x, converged = _simplex(surface, x)
    stepped = _stepped(surface, x)
    return Peak(x, surface.value(x), converged and not stepped, artefact=stepped)


def newton(
    surface: Surface, x: Array, *, enough: float = np.inf, steps: int = MOST_STEPS
) -> tuple[Array, bool]:
    """Take Levenberg-Marquardt steps on the diagonally scaled Hessian until nothing is gained."""
    damping = 1e-3
    for _ in range(steps):
        value, gradient = surface.evaluate(x)
        if not np.isfinite(value) or x.size == 0 or value >= enough:
            return x, bool(np.isfinite(value))
        tolerance = NEGLIGIBLE_GAIN + 8 * EPS * abs(value)
        local = _LocalModel.at(surface, x, gradient)
        step, promised = local.step(0.0)
        if tolerance < promised < 1e-3:
            # Rounding can be far larger than the value suggests, and is not a gain.
            tolerance = max(tolerance, min(2 * surface.noise(x), 1e-3))
        if promised < tolerance:
            escape = _escape(surface, x, local, value + tolerance)
            if escape is None:
                return (x + step if surface.value(x + step) >= value - tolerance else x), True
            x = escape
            continue
        expected, gain = promised, surface.value(x + step) - value
        if not gain > promised / 4:
            damping = max(damping / 100, NULL)
            while True:
                damping *= 4
                step, expected = local.step(damping)
                gain = surface.value(x + step) - value
                if gain > expected / 10:
                    break
                if not expected > tolerance / 100:
                    noise = surface.noise(x)
                    return x, promised < STALLED_GAIN + 10 * noise and noise < 0.1
        x = _extend(surface, x, step) if gain > 1.1 * expected else x + step
    return x, False


@dataclass(frozen=True)
class _LocalModel:
    """The slope and curvature at a point, and the least and greatest step in each coordinate."""

    curvature: Curvature
    gradient: Array
    limits: tuple[Array, Array]

    @classmethod
    def at(cls, surface: Surface, x: Array, gradient: Array) -> "_LocalModel":
        # A log or logit with nothing left to gain goes no further out, where rounding takes over.
        spent = surface.saturated(x) & (np.abs(gradient) < 1e-3)
        if spent.any():
            spent &= np.abs(gradient) < NEGLIGIBLE_GAIN + 10 * surface.noise(x)
        lower = np.where(spent & (x < 0), 0, -surface.stride)
        upper = np.where(spent & (x > 0), 0, surface.stride)
        return cls(curvature_at(surface, x, gradient), np.where(spent, 0, gradient), (lower, upper))

    def step(self, damping: float) -> tuple[Array, float]:
        """Return a step that is uphill even where the surface is convex, and its promised gain."""
        slopes = self.curvature.axes.T @ self.gradient
        bends = np.abs(self.curvature.values)
        slopes[(bends < NULL) & (np.abs(slopes) < 1e-9)] = 0
        lengths = slopes / np.maximum(bends + damping, NULL)
        step = np.clip(self.curvature.axes @ lengths, *self.limits)
        return step, float(lengths @ (slopes - bends * lengths / 2))


def _extend(surface: Surface, x: Array, step: Array) -> Array:
    """Double a step that gained more than promised, for as long as that clearly pays."""
    value = surface.value(x + step)
    for _ in range(10):
        if np.any(np.abs(2 * step) > surface.stride):
            break
        further = surface.value(x + 2 * step)
        if not further > value + 1e-5:
            break
        step, value = 2 * step, further
    return x + step


def _escape(surface: Surface, x: Array, local: _LocalModel, to_beat: float) -> Array | None:
    """Leave a saddle, or the foot of a slope, along the direction that curves upward most."""
    curvature = local.curvature
    most = np.argmin(curvature.values)
    if curvature.values[most] > -WEAK:
        return None
    trials = [
        x + np.clip(sign * length * curvature.axes[:, most], *local.limits)
        for length in np.logspace(0, -10, 11)
        for sign in (1, -1)
    ]
    best = max(trials, key=surface.value)
    return best if surface.value(best) > to_beat else None


def _collapsed(surface: Surface, x: Array) -> tuple[int, ...]:
    """Find the logs and logits that rose in a straight line until floating point gave out."""
    collapsed = surface.saturated(x) & (surface.noise(x) > 0.1 or np.abs(x) > 100)
    for index in np.flatnonzero(collapsed):
        back = -np.sign(x[index]) * (np.arange(x.size) == index)
        near, middle, far = (surface.value(x + distance * back) for distance in (6, 9, 12))
        collapsed[index] = near - middle > 0.1 and abs(near - 2 * middle + far) < (near - far) / 10
    return tuple(map(int, np.flatnonzero(collapsed)))


def _stepped(surface: Surface, x: Array) -> bool:
    """Has cancellation, as in 1 - exp(-1e-15), turned the surface into a staircase here?

    On a stair the value stays exactly the same over a move that the slope says must change it.
    """
    value, gradient = surface.evaluate(x)
    for index in np.flatnonzero(gradient):
        move = (np.arange(x.size) == index) * (1e-7 + 100 * EPS * abs(value)) / gradient[index]
        real = 1e3 * EPS < abs(move[index] / x[index]) < 1e-2
        if real and surface.value(x + move) == value == surface.value(x + move / 2):
            return True
    return False


def _simplex(surface: Surface, x: Array) -> tuple[Array, bool]:
    """Restart Nelder-Mead in fresh directions until two runs in a row gain nothing."""
    rng = np.random.default_rng(0)
    idle = 0
    for _ in range(12):
        value, gradient = surface.evaluate(x)
        widths = np.minimum(curvature_at(surface, x, gradient).scales, surface.stride)
        widths = np.minimum(widths, 1 / np.maximum(np.abs(gradient), 1e-300))
        frame = widths[:, None] * np.linalg.qr(rng.normal(size=(x.size, x.size))).Q
        found = minimize(
            lambda u, origin, frame: -surface.value(origin + frame @ u),
            np.zeros(x.size),
            args=(x, frame),
            method="Nelder-Mead",
            options={
                "initial_simplex": np.vstack([np.zeros(x.size), np.eye(x.size)]),
                "xatol": 1e-9,
                "fatol": NEGLIGIBLE_GAIN,
                "maxfev": 300 * x.size,
            },
        )
        x = x + frame @ found.x
        idle = idle + 1 if -found.fun < value + STALLED_GAIN else 0
        if idle == 2:
            return x, surface.noise(x) < 0.1
    return x, False
