"""A cheap first ascent of a marginal likelihood, whose Hessian costs many integrals."""

from dataclasses import dataclass, replace

import numpy as np

from mle_vs_bayes.numerics.differences import by_differences
from mle_vs_bayes.numerics.log_density import (
    SMALL_EIGENVALUE,
    Array,
    LogDensity,
    curvature_at,
    restricted,
)
from mle_vs_bayes.numerics.optimise.bfgs import Bfgs
from mle_vs_bayes.numerics.optimise.fold import QUARTER_TURN, Fold
from mle_vs_bayes.numerics.optimise.newton import GRADIENT_TOLERANCE, newton

# BFGS begins afresh from a measured Hessian up to this many times, since that changes on the way.
MOST_RUNS = 3
# The whitened gradient at which an estimate has more digits than its integral.
TOLERANCE = 1e-6
# In standard errors at the start. A longer step along an asymptote ends where all is rounding.
LONGEST_STEP = 30


@dataclass(frozen=True)
class Ascent:
    """Seeks maxima in folded coordinates, where a limit is soon reached.

    `widths` are the coefficients' standard errors at an ordinary point, which set the longest step.
    """

    fold: Fold
    widths: Array

    @classmethod
    def around(cls, logp: LogDensity, x: Array, fold: Fold | None) -> "Ascent":
        fold = fold or Fold(0 * x, 0 * x, np.zeros(x.size, dtype=bool))
        free, widths = ~logp.is_transformed, np.full(x.size, np.inf)
        coefficients = restricted(logp, x, free)[0]
        widths[free] = np.linalg.norm(_whitening(coefficients, x[free], widths[free]), axis=1)
        return cls(fold, widths)

    def __call__(
        self, logp: LogDensity, x: Array, tolerance: float = TOLERANCE
    ) -> tuple[Array, bool]:
        """Return where it ends, and whether it has converged there."""
        fold = self.fold
        folded, u = fold.density(logp), fold.fold(x)
        longest = np.minimum(LONGEST_STEP * self.widths, folded.max_step / 4)
        longest = np.where(fold.logit, QUARTER_TURN / 3, np.where(fold.is_scale, np.inf, longest))
        for _ in range(MOST_RUNS):
            factor = _whitening(folded, u, np.where(fold.is_scale, np.abs(u) + 0.1, longest))
            u, _, converged = fold.ascend(Bfgs(factor @ factor.T, longest), folded, u, tolerance)
            # Rounding may stop it just short of so fine a tolerance.
            value, gradient = folded.evaluate(u)
            level = np.isfinite(value) and np.linalg.norm(gradient @ factor) < GRADIENT_TOLERANCE
            if converged := bool(converged or level):
                break
        return fold.unfold(u)[0], converged


def moderate_start(logp: LogDensity, x: Array, logits: Array) -> Array:
    """A vague prior's centre is a poor start for a spread, and a hard one to integrate at.

    A twentieth of it keeps the units of a slope's SD, and 0.6 suits a prior that has none.
    """
    spreads = logp.is_transformed & ~logits
    return max((x, np.where(logp.is_transformed, -0.5, x), x - 3 * spreads), key=logp.value)


def lowered_start(logp: LogDensity, x: Array, logits: Array) -> Array:
    """One huge value of a predictor can leave its slope's SD still too large to integrate at."""
    for step in 3 * np.eye(x.size)[logp.is_transformed & ~logits]:
        while logp.value(x - step) > logp.value(x) + 1:
            x = x - step
    return x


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
    factor = _whitening(logp, x, logp.max_step / 8)
    step = factor @ (factor.T @ logp.evaluate(x)[1])
    step = np.where(logp.is_transformed & (step < 0), -np.log1p(-2 * step) / 2, step)
    return max((x, x + np.minimum(step, logp.max_step)), key=logp.value)


def _whitening(logp: LogDensity, x: Array, longest: Array) -> Array:
    """Return steps of about a standard error, or `longest` where that is less."""
    rough = replace(logp, neg_hvp=logp.rough_hvp or logp.neg_hvp)
    curvature = curvature_at(rough, x, logp.evaluate(x)[1])
    axes = curvature.axes / np.sqrt(np.maximum(np.abs(curvature.values), SMALL_EIGENVALUE))
    return axes / np.max(np.abs(axes) / longest[:, None], axis=0, initial=1)
