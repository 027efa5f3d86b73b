"""A cheap climb for when the curvature nearby is already known."""

import numpy as np

from mle_vs_bayes.numerics.log_density import EPS, Array, LogDensity


def quasi_newton(logp: LogDensity, x: Array, factor: Array) -> tuple[Array, float, bool]:
    """Climb by L-BFGS, given a `factor` of the inverse curvature nearby. It needs no Hessian."""
    value, gradient = logp.evaluate(x)
    if not np.isfinite(value):
        return x, value, False
    # Logs and logits that have run out to a limit are left there for Newton's method to judge.
    idle = logp.saturated(x) & (np.abs(gradient) < 1e-5)
    idle &= np.abs(factor).max(axis=1, initial=0) > 100
    factor = np.where(idle[:, None], 0, factor)
    slope = factor.T @ gradient
    history: list[tuple[Array, Array]] = []
    for _ in range(25):
        if slope @ slope < 1e-9:
            return x, value, True
        move = _two_loop(slope, history)
        for _ in range(8):
            step = np.clip(factor @ move, -logp.max_step, logp.max_step)
            reached, gradient = logp.evaluate(x + step)
            if reached >= value - 8 * EPS * abs(value):
                break
            move = move / 4
        else:
            break
        change = slope - factor.T @ gradient
        if move @ change > 0:
            history.append((move, change))
        x, value, slope = x + step, reached, slope - change
    return x, value, False


def _two_loop(slope: Array, history: list[tuple[Array, Array]]) -> Array:
    """Apply the BFGS inverse curvature to `slope` (Nocedal and Wright, algorithm 7.4)."""
    move, weights = slope, []
    for step, change in reversed(history):
        weights.append(step @ move / (step @ change))
        move = move - weights[-1] * change
    for (step, change), weight in zip(history, reversed(weights), strict=True):
        move = move + (weight - change @ move / (step @ change)) * step
    return move
