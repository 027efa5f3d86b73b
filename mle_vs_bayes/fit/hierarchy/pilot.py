"""A cheap first ascent of a marginal likelihood, whose Hessian costs many integrals."""

from dataclasses import replace

import numpy as np

from mle_vs_bayes.numerics.differences import by_differences
from mle_vs_bayes.numerics.log_density import Array, LogDensity, curvature_at
from mle_vs_bayes.numerics.optimise.newton import newton, quasi_newton


def normal_start(logp: LogDensity, x: Array) -> Array:
    """Improve a start for a linear mixed model, in the steps that cost it least."""
    return _log_sd_step(logp, _common_scale_fitted(logp, x))


def quasi_newton_ascent(logp: LogDensity, x: Array) -> Array:
    """Get near a peak by quasi-Newton steps."""
    for _ in range(2):
        x, _, settled = quasi_newton(logp, x, _whitening(logp, x))
        if settled:
            break
    return x


def _common_scale_fitted(logp: LogDensity, x: Array) -> Array:
    """Fit the coefficients and one factor for all the SDs, which needs no new factorisation."""
    logs = logp.is_transformed
    basis = np.column_stack([np.eye(x.size)[:, ~logs], logs])

    def evaluate(part: Array) -> tuple[float, Array]:
        value, gradient = logp.evaluate(np.where(logs, x, 0) + basis @ part)
        return value, gradient @ basis

    max_step = np.append(logp.max_step[~logs], logp.max_step.min())
    part = newton(by_differences(evaluate, max_step), np.append(x[~logs], 0), steps=12)[0]
    return np.where(logs, x, 0) + basis @ part


def _log_sd_step(logp: LogDensity, x: Array) -> Array:
    """Take Newton's step, but not so far down the log of an SD, where it overshoots.

    The peak of -log(s) - a / s**2 lies at -log(1 - 2 step) / 2 from any start.
    """
    factor = _whitening(logp, x)
    step = factor @ (factor.T @ logp.evaluate(x)[1])
    step = np.where(logp.is_transformed & (step < 0), -np.log1p(-2 * step) / 2, step)
    return max((x, x + np.minimum(step, logp.max_step)), key=logp.value)


def _whitening(logp: LogDensity, x: Array) -> Array:
    """Return steps of about a standard error, which in logs are short enough to stay off 0."""
    rough = replace(logp, neg_hvp=logp.rough_hvp or logp.neg_hvp)
    curvature = curvature_at(rough, x, logp.evaluate(x)[1])
    axes = curvature.axes / np.sqrt(np.maximum(np.abs(curvature.values), 1e-3))
    return axes / np.max(np.abs(axes[logp.is_transformed]), axis=0, initial=1)
