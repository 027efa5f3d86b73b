"""Climb to a local maximum, and find out whether it is one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import fmin_l_bfgs_b, minimize

from mle_vs_bayes.numerics.log_density import (
    EPS,
    LOGIT_FAR,
    LOGIT_ROUNDED,
    LOGIT_RUNAWAY,
    NOISY,
    NULL,
    WEAK,
    Array,
    Curvature,
    LogDensity,
    curvature_at,
    restricted,
)

# Gains are in log-likelihood units, so these mean the same for every model and unit.
NEGLIGIBLE_GAIN = 1e-11
STALLED_GAIN = 1e-7
# In whitened coordinates, a slope that leaves 5e-10 to gain.
SETTLED_SLOPE = 3e-5
# A direction whose scaled curvature is below this runs along a ridge.
RIDGE = 1e-2
MOST_STEPS = 300
MOST_STALLS = 5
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
    collapsed = tuple(i for i in _given_out(logp, x, converged) if _rises_steadily(logp, x, i))
    if collapsed or converged:
        return OptimizeResult(x, value, not collapsed, collapsed)
    if x.size <= MOST_SIMPLEX_COORDINATES and not logp.is_rounding(x):
        x, converged = _simplex(logp, x, precision)
    artefact = logp.is_rounding(x)
    return OptimizeResult(x, logp.value(x), converged and not artefact, artefact=artefact)


def newton(
    logp: LogDensity, x: Array, *, enough: float = np.inf, steps: int = MOST_STEPS
) -> tuple[Array, bool]:
    """Take Levenberg-Marquardt steps on the diagonally scaled Hessian until nothing is gained."""
    damping, stalls = 1e-3, 0
    for _ in range(steps):
        value, gradient = logp.evaluate(x)
        if not np.isfinite(value) or x.size == 0 or value >= enough:
            return x, bool(np.isfinite(value))
        tolerance = NEGLIGIBLE_GAIN + 8 * EPS * abs(value)
        local = _LocalModel.at(logp, x, gradient)
        step, promised = local.step(0.0)
        expected, gain = promised, logp.value(x + step) - value
        if tolerance < promised < 1e-3 and not promised / 2 < gain < 2 * promised:
            # Rounding can be far larger than the value suggests, and is not a gain.
            tolerance = max(tolerance, min(2 * logp.noise(x), 1e-3))
        if promised < tolerance:
            escape = _escape(logp, x, local, value + tolerance)
            if escape is None:
                return (x + step if gain >= -tolerance else x), True
            x = escape
            continue
        if not gain > promised / 4:
            if promised < 1 and (crest := _round_bend(logp, x, local, step, promised)) is not None:
                x = crest
                continue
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
        # At a kink or an edge, step after step gains next to nothing of what it promises.
        stalls = stalls + 1 if gain < min(promised, 10) / 1000 else 0
        if stalls == MOST_STALLS:
            return x + step, False
        x = _extend(logp, x, local, step) if gain > 1.1 * expected else x + step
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
        outward = np.where(spent, 2.0, logp.max_step)
        if spent.any():
            spent &= np.abs(gradient) < NEGLIGIBLE_GAIN + 10 * logp.noise(x)
        outward[spent] = 0
        lower = -np.where(x < 0, outward, logp.max_step)
        upper = np.where(x > 0, outward, logp.max_step)
        return cls(curvature_at(logp, x, gradient), np.where(spent, 0, gradient), (lower, upper))

    def step(self, damping: float) -> tuple[Array, float]:
        """Return a step that is uphill even where the surface is convex, and its promised gain."""
        slopes = self.curvature.axes.T @ self.gradient
        bends = np.abs(self.curvature.values)
        slopes[(bends < NULL) & (np.abs(slopes) < 1e-9)] = 0
        lengths = slopes / np.maximum(bends + damping, NULL)
        step = np.clip(self.curvature.axes @ lengths, *self.limits)
        # A step that was cut short cannot gain more than its slopes allow.
        most = np.abs(self.gradient) @ np.abs(step)
        return step, float(min(lengths @ (slopes - bends * lengths / 2), most))


def _round_bend(
    logp: LogDensity, x: Array, local: _LocalModel, step: Array, promised: float
) -> Array | None:
    """Step along a curved ridge and climb back onto its crest, where straight steps would crawl."""
    axes, bends = local.curvature.axes, local.curvature.values
    across = bends > RIDGE
    if across.all() or not across.any():
        return None
    value = logp.value(x)
    for share in (1, 1 / 4):
        crest, height, _ = quasi_newton(
            logp, x + share * step, axes[:, across] / bends[across] ** 0.5
        )
        if share * promised / 4 < height - value > 2 * logp.noise(crest):
            return crest
    return None


def _extend(logp: LogDensity, x: Array, local: _LocalModel, step: Array) -> Array:
    """Double a step that gained more than promised, for as long as that clearly pays."""
    value = logp.value(x + step)
    for _ in range(10):
        if np.any(np.clip(2 * step, *local.limits) != 2 * step):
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


def _given_out(logp: LogDensity, x: Array, converged: bool) -> Iterator[int]:
    """Find the logs and logits that floating point, and not the function, may have stopped."""
    far = np.abs(x) > LOGIT_ROUNDED
    for index in map(int, np.flatnonzero(logp.is_transformed & (far | (not converged)))):
        value, gradient = logp.evaluate(x)
        outward = np.sign(x) * (np.arange(x.size) == index)
        if far[index] and logp.value(x - outward / 100) == value:
            yield index
        elif not converged or abs(gradient[index]) > 0.01:
            beyond = x + outward / 2
            if (
                abs(x[index]) > LOGIT_RUNAWAY
                or (logp.saturated(x)[index] and logp.is_rounding(x, NOISY))
                or (logp.value(beyond) == -np.inf and logp.overflows(beyond))
            ):
                yield index


def _rises_steadily(logp: LogDensity, x: Array, index: int) -> bool:
    """Was the profile of a log or logit a rising straight line while it could be trusted?"""
    near = retreat(logp, x, [index])
    middle = step_back(logp, near, [index])
    far = step_back(logp, middle, [index])
    last, before = -np.diff([logp.value(point) for point in (near, middle, far)])
    return bool(last > 0.03 and abs(last - before) < last / 10)


def retreat(logp: LogDensity, x: Array, indices: Sequence[int]) -> Array:
    """Draw some logs or logits back in, to where the value can be trusted."""
    x = np.where(np.isin(np.arange(x.size), indices), np.clip(x, -LOGIT_FAR, LOGIT_FAR), x)
    for _ in range(5):
        x = step_back(logp, x, indices, 1.0 if (trusted := logp.noise(x) < NOISY / 100) else 3.0)
        if trusted:
            break
    return x


def step_back(logp: LogDensity, x: Array, indices: Sequence[int], length: float = 1.0) -> Array:
    """Move some logs or logits towards 0, and climb in the other coordinates."""
    free = ~np.isin(np.arange(x.size), indices)
    held, lift = restricted(logp, x - length * np.sign(x), free)
    return lift(newton(held, x[free], steps=20)[0])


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
    """Restart Nelder-Mead in fresh directions until two runs in a row gain nothing."""
    rng = np.random.default_rng(0)
    idle = 0
    for _ in range(12):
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
        if idle == (2 if x.size > 1 and precision <= NEGLIGIBLE_GAIN else 1):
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
