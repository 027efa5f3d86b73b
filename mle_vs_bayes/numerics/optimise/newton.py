"""Newton and quasi-Newton steps, for a surface that is smooth."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import fmin_l_bfgs_b

from mle_vs_bayes.numerics.log_density import (
    EPS,
    NOISY,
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
# A direction whose scaled curvature is below this runs along a ridge.
RIDGE = 1e-2
MOST_STEPS = 300
MOST_STALLS = 5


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
                # The slopes can still add digits where rounding hides the gain.
                sound = gain >= -tolerance or -gain < min(2 * logp.noise(x), NOISY)
                return (x + step if sound else x), True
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


def quasi_newton(
    logp: LogDensity, x: Array, factor: Array, settled: float = SETTLED_SLOPE
) -> tuple[Array, float, bool]:
    """Climb by L-BFGS, whitened by a `factor` of the inverse curvature nearby."""
    value, gradient = logp.evaluate(x)
    # Logs and logits that have run out to a limit are left there for Newton's method to judge.
    idle = logp.saturated(x) & (np.abs(gradient) < 1e-5)
    idle &= np.abs(factor).max(axis=1, initial=0) > 100
    factor = np.where(idle[:, None], 0, factor)
    distance = float(np.linalg.norm(gradient @ factor))
    if distance < settled or not np.isfinite(value):
        return x, value, bool(np.isfinite(value))

    def point(z: Array) -> Array:
        # L-BFGS-B's first step has length 1, which these units make Newton's step.
        return x + np.clip(factor @ z * distance, -logp.max_step, logp.max_step)

    def loss(z: Array) -> tuple[float, Array]:
        height, slope = logp.evaluate(point(z)) if z.any() else (value, gradient)
        return value - height, -slope @ factor * distance

    enough = settled * distance / np.sqrt(factor.shape[1])
    z, drop, end = fmin_l_bfgs_b(loss, np.zeros(factor.shape[1]), factr=0, pgtol=enough, maxfun=40)
    if not drop <= 0:
        return x, value, False
    return point(z), value - drop, bool(np.linalg.norm(end["grad"]) <= settled * distance)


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
