"""Maximise a smooth log density by damped Newton steps, or by preconditioned L-BFGS.

`newton` damps its steps as Levenberg (1944) and Marquardt (1963) do, and judges each by the ratio
of the actual gain to the predicted one, as a trust-region method does. It takes the absolute values
of the Hessian's eigenvalues, so that every step is uphill (Nocedal and Wright, 2006, section 3.4).
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import fmin_l_bfgs_b

from mle_vs_bayes.numerics.log_density import (
    MAX_NOISE,
    NOISE_MARGIN,
    NOISY,
    ROUNDING,
    SMALL_EIGENVALUE,
    ZERO_EIGENVALUE,
    Array,
    Curvature,
    LogDensity,
    curvature_at,
)

# Gains are in log-likelihood units, so these mean the same for every model and unit.
# Convergence is a predicted gain below the first, or below the second if no step can realise it.
NEGLIGIBLE_GAIN = 1e-11
STALLED_GAIN = 1e-7
# Rounding error may raise the tolerance this far, which is 0.045 standard errors.
MAX_GAIN_TOLERANCE = 1e-3
# In whitened coordinates, a gradient that leaves 5e-10 to gain.
GRADIENT_TOLERANCE = 3e-5
# Budgets. L-BFGS has a small one, because Newton's method takes over where it fails.
MAX_STEPS = 300
MAX_LBFGS_EVALUATIONS = 40

# A full Newton step must realise one part in 4 of its predicted gain, and a damped one 1 in 10.
FULL_STEP_PARTS, DAMPED_STEP_PARTS = 4, 10
# The damping, relative to a unit diagonal. Each search starts well below where the last ended.
INITIAL_DAMPING, DAMPING_DECREASE, DAMPING_INCREASE = 1e-3, 100, 4
# A step that beats its prediction by this ratio may be on an asymptote. It is doubled, up to so
# many times, while each doubling gains this much.
EXPANSION_RATIO, MAX_DOUBLINGS, MIN_DOUBLING_GAIN = 1.1, 10, 1e-5
# At a kink or an edge, step after step realises under one part in so many of its predicted gain.
# Predictions are capped for this test, since far from the maximum they mean little.
MAX_STALLS, STALL_PARTS, STALL_PREDICTION_CAP = 5, 1000, 10

# An eigenvector whose scaled eigenvalue is below this runs along a ridge.
RIDGE_EIGENVALUE = 1e-2
# With more than this left to gain, the point is not yet on the ridge, and damping does better.
MAX_RIDGE_GAIN = 1
# In the Hessian's null space, a gradient below this is rounding, and would give an endless step.
NULL_GRADIENT = 1e-9
# A saturated log or logit with a gradient below this goes outward only by short steps.
ASYMPTOTE_GRADIENT, ASYMPTOTE_STEP = 1e-3, 2.0
# With a gradient below this and a standard error above that, L-BFGS leaves it where it is.
FROZEN_GRADIENT, FROZEN_ERROR = 1e-5, 100


def newton(
    logp: LogDensity, x: Array, *, stop_above: float = np.inf, steps: int = MAX_STEPS
) -> tuple[Array, bool]:
    """Return the last point, and whether it has converged or its value reached `stop_above`."""
    damping, stalls = INITIAL_DAMPING, 0
    for _ in range(steps):
        value, gradient = logp.evaluate(x)
        if not np.isfinite(value) or x.size == 0 or value >= stop_above:
            return x, bool(np.isfinite(value))
        tolerance = NEGLIGIBLE_GAIN + ROUNDING * abs(value)
        model = _QuadraticModel.at(logp, x, gradient)
        step, predicted = model.step(0.0)
        step_predicted, gain = predicted, logp.value(x + step) - value
        if tolerance < predicted < MAX_GAIN_TOLERANCE and not predicted / 2 < gain < 2 * predicted:
            # Rounding can be far larger than the value suggests, and is not a gain.
            tolerance = max(tolerance, min(2 * logp.noise(x), MAX_GAIN_TOLERANCE))

        if predicted < tolerance:  # A stationary point: a maximum, unless it is a saddle.
            escape = _escape_saddle(logp, x, model, value + tolerance)
            if escape is None:
                # The gradient can still add digits where rounding hides the gain.
                harmless = gain >= -tolerance or -gain < min(2 * logp.noise(x), NOISY)
                return (x + step if harmless else x), True
            x = escape
            continue

        if not gain > predicted / FULL_STEP_PARTS:  # Follow a curved ridge, or damp the step.
            if (crest := _follow_ridge(logp, x, model, step, predicted)) is not None:
                x = crest
                continue
            damping = max(damping / DAMPING_DECREASE, ZERO_EIGENVALUE)
            while True:
                damping *= DAMPING_INCREASE
                step, step_predicted = model.step(damping)
                gain = logp.value(x + step) - value
                if gain > step_predicted / DAMPED_STEP_PARTS:
                    break
                if not step_predicted > tolerance / 100:  # Damped to nothing, and still no gain.
                    noise = logp.noise(x)
                    return x, predicted < STALLED_GAIN + NOISE_MARGIN * noise and noise < MAX_NOISE

        stalls = stalls + 1 if gain < min(predicted, STALL_PREDICTION_CAP) / STALL_PARTS else 0
        if stalls == MAX_STALLS:
            return x + step, False
        if gain > EXPANSION_RATIO * step_predicted:
            step = _expand_step(logp, x, model, step)
        x = x + step
    return x, False


def quasi_newton(
    logp: LogDensity, x: Array, factor: Array, tolerance: float = GRADIENT_TOLERANCE
) -> tuple[Array, float, bool]:
    """Maximise by L-BFGS, whitened by a square root `factor` of a nearby covariance.

    Returns the point, its log density, and whether the whitened gradient is within `tolerance`.
    """
    value, gradient = logp.evaluate(x)
    # Logs and logits that have run out to a limit are left there for Newton's method to judge.
    frozen = logp.saturated(x) & (np.abs(gradient) < FROZEN_GRADIENT)
    frozen &= np.abs(factor).max(axis=1, initial=0) > FROZEN_ERROR
    factor = np.where(frozen[:, None], 0, factor)
    distance = float(np.linalg.norm(gradient @ factor))
    if distance < tolerance or not np.isfinite(value):
        return x, value, bool(np.isfinite(value))

    def point(z: Array) -> Array:
        # L-BFGS-B's first step has length 1, which these units make Newton's step.
        return x + np.clip(factor @ z * distance, -logp.max_step, logp.max_step)

    def loss(z: Array) -> tuple[float, Array]:
        new_value, new_gradient = logp.evaluate(point(z)) if z.any() else (value, gradient)
        return value - new_value, -new_gradient @ factor * distance

    pgtol = tolerance * distance / np.sqrt(factor.shape[1])
    z, least_loss, info = fmin_l_bfgs_b(
        loss, np.zeros(factor.shape[1]), factr=0, pgtol=pgtol, maxfun=MAX_LBFGS_EVALUATIONS
    )
    if not least_loss <= 0:
        return x, value, False
    return point(z), value - least_loss, bool(np.linalg.norm(info["grad"]) <= tolerance * distance)


@dataclass(frozen=True)
class _QuadraticModel:
    """The gradient and Hessian at a point, and the bounds on a step in each coordinate."""

    curvature: Curvature
    gradient: Array
    limits: tuple[Array, Array]

    @classmethod
    def at(cls, logp: LogDensity, x: Array, gradient: Array) -> "_QuadraticModel":
        # A log or logit with nothing left to gain goes no further out, where rounding takes over.
        on_asymptote = logp.saturated(x) & (np.abs(gradient) < ASYMPTOTE_GRADIENT)
        outward = np.where(on_asymptote, ASYMPTOTE_STEP, logp.max_step)
        if on_asymptote.any():
            on_asymptote &= np.abs(gradient) < NEGLIGIBLE_GAIN + NOISE_MARGIN * logp.noise(x)
        outward[on_asymptote] = 0
        lower = -np.where(x < 0, outward, logp.max_step)
        upper = np.where(x > 0, outward, logp.max_step)
        return cls(
            curvature_at(logp, x, gradient), np.where(on_asymptote, 0, gradient), (lower, upper)
        )

    def step(self, damping: float) -> tuple[Array, float]:
        """Return a step, uphill even where the function is convex, and its predicted gain."""
        slopes = self.curvature.axes.T @ self.gradient
        eigenvalues = np.abs(self.curvature.values)
        slopes[(eigenvalues < ZERO_EIGENVALUE) & (np.abs(slopes) < NULL_GRADIENT)] = 0
        lengths = slopes / np.maximum(eigenvalues + damping, ZERO_EIGENVALUE)
        step = np.clip(self.curvature.axes @ lengths, *self.limits)
        # A step that was cut short cannot gain more than the gradient allows.
        bound = np.abs(self.gradient) @ np.abs(step)
        return step, float(min(lengths @ (slopes - eigenvalues * lengths / 2), bound))


def _follow_ridge(
    logp: LogDensity, x: Array, model: _QuadraticModel, step: Array, predicted: float
) -> Array | None:
    """Step along a curved ridge and maximise across it, where straight steps would crawl."""
    axes, eigenvalues = model.curvature.axes, model.curvature.values
    across = eigenvalues > RIDGE_EIGENVALUE
    if not predicted < MAX_RIDGE_GAIN or across.all() or not across.any():
        return None
    value = logp.value(x)
    for share in (1, 1 / 4):
        crest, crest_value, _ = quasi_newton(
            logp, x + share * step, axes[:, across] / eigenvalues[across] ** 0.5
        )
        gain = crest_value - value
        if gain > share * predicted / FULL_STEP_PARTS and gain > 2 * logp.noise(crest):
            return crest
    return None


def _expand_step(logp: LogDensity, x: Array, model: _QuadraticModel, step: Array) -> Array:
    """Search along the line by doubling the step, for as long as that clearly gains."""
    value = logp.value(x + step)
    for _ in range(MAX_DOUBLINGS):
        if np.any(np.clip(2 * step, *model.limits) != 2 * step):
            break
        further = logp.value(x + 2 * step)
        if not further > value + MIN_DOUBLING_GAIN:
            break
        step, value = 2 * step, further
    return step


def _escape_saddle(
    logp: LogDensity, x: Array, model: _QuadraticModel, to_beat: float
) -> Array | None:
    """Search along the direction of most negative curvature. None unless that beats `to_beat`."""
    curvature = model.curvature
    lowest = np.argmin(curvature.values)
    if curvature.values[lowest] > -SMALL_EIGENVALUE:
        return None
    trials = [
        x + np.clip(sign * length * curvature.axes[:, lowest], *model.limits)
        for length in np.logspace(0, -10, 11)
        for sign in (1, -1)
    ]
    best = max(trials, key=logp.value)
    return best if logp.value(best) > to_beat else None
