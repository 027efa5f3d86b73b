"""Climb to a local maximum, and find out whether it is one."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from mle_vs_bayes.numerics.log_density import (
    Array,
    LogDensity,
    curvature_at,
    restricted,
)
from mle_vs_bayes.numerics.optimise.collapse import collapsed_coordinates
from mle_vs_bayes.numerics.optimise.newton import MOST_STEPS, NEGLIGIBLE_GAIN, STALLED_GAIN, newton

MOST_SIMPLEX_COORDINATES = 8


@dataclass(frozen=True)
class OptimizeResult:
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


def maximise(
    logp: LogDensity,
    start: Array,
    *,
    enough: float = np.inf,
    steps: int = MOST_STEPS,
    precision: float = NEGLIGIBLE_GAIN,
) -> OptimizeResult:
    """Climb by damped Newton steps, and by the simplex method if they stall at a kink or edge.

    The simplex, which is slow, stops within `precision` of the top.
    """
    x, converged = newton(logp, start, enough=enough, steps=steps)
    value = logp.value(x)
    if not np.isfinite(value) or value >= enough:
        return OptimizeResult(x, value, converged)
    collapsed = collapsed_coordinates(logp, x, converged)
    if collapsed or converged:
        return OptimizeResult(x, value, not collapsed, collapsed)
    if x.size <= MOST_SIMPLEX_COORDINATES and not logp.is_rounding(x):
        x, converged = _simplex(logp, x, precision)
    artefact = logp.is_rounding(x)
    return OptimizeResult(x, logp.value(x), converged and not artefact, artefact=artefact)


def _along_kinks(logp: LogDensity, x: Array) -> Array:
    """Hold the coordinates that have met a kink or an edge, and climb in the others."""
    value, gradient = logp.evaluate(x)
    slopes, scales = np.abs(gradient), curvature_at(logp, x, gradient).scales
    # Half of Newton's step in one coordinate gains most of its slope, where the way is smooth.
    lengths = np.min([slopes * scales**2 / 2, 0.1 / slopes, logp.max_step / 8], axis=0)
    gains = [logp.value(x + move) - value for move in np.diag(np.sign(gradient) * lengths)]
    free = gains > slopes * lengths / 4 - NEGLIGIBLE_GAIN
    if free.all():
        return x
    held, lift = restricted(logp, x, free)
    return lift(newton(held, x[free], steps=60)[0])


def _simplex(logp: LogDensity, x: Array, precision: float) -> tuple[Array, bool]:
    """Restart Nelder-Mead in fresh directions until it gains nothing, twice over if in full."""
    rng = np.random.default_rng(0)
    idle, in_full = 0, precision <= NEGLIGIBLE_GAIN
    for _ in range(12 if in_full else 5):
        x = _along_kinks(logp, x)
        (value, gradient), noise = logp.evaluate(x), logp.noise(x)
        widths = np.minimum(curvature_at(logp, x, gradient).scales, logp.max_step)
        widths = np.minimum(widths, 1 / np.maximum(np.abs(gradient), 1e-300))
        frame = widths[:, None] * np.linalg.qr(rng.normal(size=(x.size, x.size))).Q
        found = minimize(
            lambda u, origin, frame: -logp.value(origin + frame @ u),
            np.zeros(x.size),
            args=(x, frame),
            method="Nelder-Mead",
            options={
                "initial_simplex": np.vstack([np.zeros(x.size), np.eye(x.size)]),
                "xatol": 1e-3,
                "fatol": precision + noise,
                "maxfev": 300 * x.size,
            },
        )
        x = x + frame @ found.x
        idle = idle + 1 if -found.fun < value + STALLED_GAIN + 10 * noise else 0
        if idle == (2 if x.size > 1 and in_full else 1):
            return x, True
    return x, False


def feasible_near(logp: LogDensity, start: Array, rng: np.random.Generator) -> Array | None:
    """Return `start`, or a point as near as can be found at which the surface is finite."""
    if np.isfinite(logp.value(start)):
        return start
    logs = logp.is_transformed
    for power in np.linspace(-1, 12, 80) if start.size else ():
        reach = np.where(logs, 2.5 * max(power, 0.2), 10.0**power * np.maximum(np.abs(start), 1e-3))
        for direction in (np.abs(rng.normal(size=start.size)), rng.normal(size=start.size)):
            for x in (start + reach * direction, start - reach * direction):
                if np.isfinite(logp.value(x)):
                    return x
    return None
