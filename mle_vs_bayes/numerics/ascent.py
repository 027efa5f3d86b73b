"""Climb to a local maximum, and find out whether it is one."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import fmin_l_bfgs_b, minimize

from mle_vs_bayes.numerics.log_density import (
    EPS,
    LOGIT_RUNAWAY,
    NULL,
    WEAK,
    Array,
    Curvature,
    LogDensity,
    curvature_at,
)

# Gains are in log-likelihood units, so these mean the same for every model and unit.
NEGLIGIBLE_GAIN = 1e-11
STALLED_GAIN = 1e-7
# In whitened coordinates, a slope that leaves 5e-10 to gain.
SETTLED_SLOPE = 3e-5
MOST_STEPS = 300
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
    logp: LogDensity, start: Array, *, enough: float = np.inf, steps: int = MOST_STEPS
) -> OptimizeResult:
    """Climb by damped Newton steps, and by the simplex method if they stall at a kink or edge."""
    x, converged = newton(logp, start, enough=enough, steps=steps)
    if converged or not np.isfinite(logp.value(x)):
        return OptimizeResult(x, logp.value(x), converged)
    if collapsed := _collapsed(logp, x):
        return OptimizeResult(x, logp.value(x), False, collapsed)
    if x.size <= MOST_SIMPLEX_COORDINATES and not _stepped(logp, x):
        x, converged = _simplex(logp, x)
    stepped = _stepped(logp, x)
    return OptimizeResult(x, logp.value(x), converged and not stepped, artefact=stepped)


def newton(
    logp: LogDensity, x: Array, *, enough: float = np.inf, steps: int = MOST_STEPS
) -> tuple[Array, bool]:
    """Take Levenberg-Marquardt steps on the diagonally scaled Hessian until nothing is gained."""
    damping = 1e-3
    for _ in range(steps):
        value, gradient = logp.evaluate(x)
        if not np.isfinite(value) or x.size == 0 or value >= enough:
            return x, bool(np.isfinite(value))
        tolerance = NEGLIGIBLE_GAIN + 8 * EPS * abs(value)
        local = _LocalModel.at(logp, x, gradient)
        step, promised = local.step(0.0)
        if tolerance < promised < 1e-3:
            # Rounding can be far larger than the value suggests, and is not a gain.
            tolerance = max(tolerance, min(2 * logp.noise(x), 1e-3))
        if promised < tolerance:
            escape = _escape(logp, x, local, value + tolerance)
            if escape is None:
                return (x + step if logp.value(x + step) >= value - tolerance else x), True
            x = escape
            continue
        expected, gain = promised, logp.value(x + step) - value
        if not gain > promised / 4:
            damping = max(damping / 100, NULL)
            while True:
                damping *= 4
                step, expected = local.step(damping)
                gain = logp.value(x + step) - value
                if gain > expected / 10:
                    break
                if not expected > tolerance / 100:
                    noise = logp.noise(x)
                    return x, promised < STALLED_GAIN + 10 * noise and noise < 0.1
        x = _extend(logp, x, step) if gain > 1.1 * expected else x + step
    return x, False


def quasi_newton(logp: LogDensity, x: Array, factor: Array) -> tuple[Array, float, bool]:
    """Climb by L-BFGS, whitened by a `factor` of the inverse curvature nearby."""
    value, gradient = logp.evaluate(x)
    # Logs and logits that have run out to a limit are left there for Newton's method to judge.
    idle = logp.saturated(x) & (np.abs(gradient) < 1e-5)
    idle &= np.abs(factor).max(axis=1, initial=0) > 100
    factor = np.where(idle[:, None], 0, factor)
    distance = float(np.linalg.norm(gradient @ factor))
    if distance < SETTLED_SLOPE or not np.isfinite(value):
        return x, value, bool(np.isfinite(value))

    def point(z: Array) -> Array:
        # L-BFGS-B's first step has length 1, which these units make Newton's step.
        return x + np.clip(factor @ z * distance, -logp.max_step, logp.max_step)

    def loss(z: Array) -> tuple[float, Array]:
        height, slope = logp.evaluate(point(z)) if z.any() else (value, gradient)
        return value - height, -slope @ factor * distance

    enough = SETTLED_SLOPE * distance / np.sqrt(factor.shape[1])
    z, drop, end = fmin_l_bfgs_b(loss, np.zeros(factor.shape[1]), factr=0, pgtol=enough, maxfun=40)
    if not drop <= 0:
        return x, value, False
    return point(z), value - drop, bool(np.linalg.norm(end["grad"]) <= SETTLED_SLOPE * distance)


@dataclass(frozen=True)
class _LocalModel:
    """The slope and curvature at a point, and the least and greatest step in each coordinate."""

    curvature: Curvature
    gradient: Array
    limits: tuple[Array, Array]

    @classmethod
    def at(cls, logp: LogDensity, x: Array, gradient: Array) -> "_LocalModel":
        # A log or logit with nothing left to gain goes no further out, where rounding takes over.
        spent = logp.saturated(x) & (np.abs(gradient) < 1e-3)
        if spent.any():
            spent &= np.abs(gradient) < NEGLIGIBLE_GAIN + 10 * logp.noise(x)
        lower = np.where(spent & (x < 0), 0, -logp.max_step)
        upper = np.where(spent & (x > 0), 0, logp.max_step)
        return cls(curvature_at(logp, x, gradient), np.where(spent, 0, gradient), (lower, upper))

    def step(self, damping: float) -> tuple[Array, float]:
        """Return a step that is uphill even where the surface is convex, and its promised gain."""
        slopes = self.curvature.axes.T @ self.gradient
        bends = np.abs(self.curvature.values)
        slopes[(bends < NULL) & (np.abs(slopes) < 1e-9)] = 0
        lengths = slopes / np.maximum(bends + damping, NULL)
        step = np.clip(self.curvature.axes @ lengths, *self.limits)
        return step, float(lengths @ (slopes - bends * lengths / 2))


def _extend(logp: LogDensity, x: Array, step: Array) -> Array:
    """Double a step that gained more than promised, for as long as that clearly pays."""
    value = logp.value(x + step)
    for _ in range(10):
        if np.any(np.abs(2 * step) > logp.max_step):
            break
        further = logp.value(x + 2 * step)
        if not further > value + 1e-5:
            break
        step, value = 2 * step, further
    return x + step


def _escape(logp: LogDensity, x: Array, local: _LocalModel, to_beat: float) -> Array | None:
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
    best = max(trials, key=logp.value)
    return best if logp.value(best) > to_beat else None


def _collapsed(logp: LogDensity, x: Array) -> tuple[int, ...]:
    """Find the logs and logits that rose in a straight line until floating point gave out."""
    collapsed = logp.saturated(x) & (logp.noise(x) > 0.1 or np.abs(x) > LOGIT_RUNAWAY)
    for index in np.flatnonzero(collapsed):
        back = -np.sign(x[index]) * (np.arange(x.size) == index)
        near, middle, far = (logp.value(x + distance * back) for distance in (6, 9, 12))
        collapsed[index] = near - middle > 0.1 and abs(near - 2 * middle + far) < (near - far) / 10
    return tuple(map(int, np.flatnonzero(collapsed)))


def _stepped(logp: LogDensity, x: Array) -> bool:
    """Has cancellation, as in 1 - exp(-1e-15), turned the surface into a staircase here?

    On a stair the value stays exactly the same over a move that the slope says must change it.
    """
    value, gradient = logp.evaluate(x)
    for index in np.flatnonzero(gradient):
        move = (np.arange(x.size) == index) * (1e-7 + 100 * EPS * abs(value)) / gradient[index]
        real = 1e3 * EPS < abs(move[index] / x[index]) < 1e-2
        if real and logp.value(x + move) == value == logp.value(x + move / 2):
            return True
    return False


def _simplex(logp: LogDensity, x: Array) -> tuple[Array, bool]:
    """Restart Nelder-Mead in fresh directions until two runs in a row gain nothing."""
    rng = np.random.default_rng(0)
    idle = 0
    for _ in range(12):
        value, gradient = logp.evaluate(x)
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
                "xatol": 1e-9,
                "fatol": NEGLIGIBLE_GAIN,
                "maxfev": 300 * x.size,
            },
        )
        x = x + frame @ found.x
        idle = idle + 1 if -found.fun < value + STALLED_GAIN else 0
        if idle == 2:
            return x, logp.noise(x) < 0.1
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
