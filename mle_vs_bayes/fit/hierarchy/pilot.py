"""A cheap first ascent of a marginal likelihood, whose Hessian costs many integrals."""

from dataclasses import replace

import numpy as np

from mle_vs_bayes.numerics.differences import by_differences
from mle_vs_bayes.numerics.log_density import Array, LogDensity, curvature_at
from mle_vs_bayes.numerics.optimise.bfgs import Bfgs
from mle_vs_bayes.numerics.optimise.fold import QUARTER_TURN, Fold
from mle_vs_bayes.numerics.optimise.newton import GRADIENT_TOLERANCE, NEGLIGIBLE_GAIN, newton

# BFGS begins afresh from a measured Hessian up to this many times, since that changes on the way.
MOST_RUNS = 2
# In standard errors at the start. A longer step along an asymptote ends where all is rounding.
LONGEST_STEP = 30
# A coordinate that ends within the first of a fold is tried at the second, as good as on it.
NEAR_FOLD, AT_LIMIT = 0.01, 1e-6


def ascent(
    logp: LogDensity, x: Array, fold: Fold | None, tolerance: float = GRADIENT_TOLERANCE
) -> tuple[Array, bool]:
    """Seek a maximum in folded coordinates, where a limit is soon reached. Say if it converged."""
    fold = fold or Fold(0 * x, 0 * x, np.zeros(x.size, dtype=bool))
    folded, u = fold.density(logp), fold.fold(x)
    factor = _whitening(folded, u, fold)
    longest = np.minimum(LONGEST_STEP * np.linalg.norm(factor, axis=1), folded.max_step / 4)
    longest = np.where(fold.logit, QUARTER_TURN / 3, np.where(fold.is_scale, np.inf, longest))
    for _ in range(MOST_RUNS):
        u, value, converged = Bfgs(factor @ factor.T, longest).ascend(folded, u, tolerance)
        if converged:
            break
        factor = _whitening(folded, u, fold)
    for index in np.flatnonzero(fold.distances(u) < NEAR_FOLD):
        axis = np.arange(u.size) == index
        limit = fold.at_least(np.where(axis, fold.nearest(u), u), AT_LIMIT * axis)
        u = limit if folded.value(limit) > value - NEGLIGIBLE_GAIN else u
    return fold.unfold(u)[0], converged


def normal_start(logp: LogDensity, x: Array) -> Array:
    """Improve a start for a linear mixed model, in the steps that cost it least."""
    return _log_sd_step(logp, _common_scale_fitted(logp, x))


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


def _whitening(logp: LogDensity, x: Array, fold: Fold | None = None) -> Array:
    """Return steps of about a standard error, but short enough in a spread to stay in its range."""
    rough = replace(logp, neg_hvp=logp.rough_hvp or logp.neg_hvp)
    curvature = curvature_at(rough, x, logp.evaluate(x)[1])
    axes = curvature.axes / np.sqrt(np.maximum(np.abs(curvature.values), 1e-3))
    longest = np.where(logp.is_transformed, 1.0, np.inf)
    if fold:
        longest = np.where(fold.logit, 0.5, np.where(fold.is_scale, np.abs(x) + 0.1, longest))
    return axes / np.max(np.abs(axes) / longest[:, None], axis=0, initial=1)
