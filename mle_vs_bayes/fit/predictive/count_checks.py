"""Checks on what a model claims without a parameter to fit it: the variance, and the zeros."""

import numpy as np
from scipy import special

from mle_vs_bayes.fit.predictive.residuals import Residuals
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.sparse.mixed_model import Span
from mle_vs_bayes.results.fit_checks import FitCheck

# Beyond these, intervals should be 22% wider or 29% narrower.
OVERDISPERSED, UNDERDISPERSED = 1.5, 0.5
# With fewer degrees of freedom within groups, as where each row has an effect, all are used.
LEAST_DOF_WITHIN = 10
# A coefficient's unit column that keeps less than this length only compares groups.
LEAST_WITHIN = 0.01
# Zeros matter when their odds are off by this factor, and their number by this share of the rows.
ZERO_ODDS, ZERO_SHARE = 1.5, 0.03


def dispersion(residuals: Residuals, level: float) -> FitCheck | None:
    """Compare the variance with the model's, unless a parameter has matched the two."""
    counts, basis, r = residuals.moments, residuals.basis, residuals.standardised
    r = r - basis @ (basis.T @ r)
    # A zero-inflated or truncated count has such a parameter, but it cannot reach every variance.
    # And a gamma's shape is fitted to the logs, where its intervals rest on the variance.
    matched = residuals.scale_slopes and bool(counts) == residuals.discrete
    if residuals.categorical or matched:
        return None
    ratio = _variance_within_groups(residuals, r)
    skew, kurtosis = (counts.skew, counts.kurtosis) if counts else (0 * r, 0 * r)
    # Farrington's (1996) term takes out what the squares share with the fitted means. The weights
    # keep rows with tiny means from ruling the sum. For normal scores this is the chi-square test.
    weight, free = 1 / (1 + skew**2), 1 - np.sum(basis**2, axis=1)
    excess = weight @ (r**2 - skew * r - free)
    each = np.maximum(2 + kurtosis - skew**2, 0)
    variance = (weight**2 * free) @ each
    if not variance > 0:
        return None
    third = (weight**3 * free) @ (2 * each * (each + skew**2))
    # A gamma distribution with the same three moments above, and with the same two below.
    unit = third / variance / 2 if excess > 0 else variance / (weight @ free)
    shape = variance / unit**2
    tail = special.gammaincc if excess > 0 else special.gammainc
    p = min(1, 2 * tail(shape, max(shape + excess / unit, 0)))
    large = ratio >= OVERDISPERSED if excess > 0 else ratio <= UNDERDISPERSED
    factor = np.sqrt(ratio) if counts or residuals.normal else np.nan
    return FitCheck("dispersion", float(ratio), float(p), bool(large and p < level), factor=factor)


def _variance_within_groups(residuals: Residuals, r: Array) -> float:
    """Between groups their SD has matched the variance, which would pull the ratio towards 1."""
    if residuals.covariance.Z.count_nonzero():
        groups, both = Span([residuals.covariance.Z]), np.c_[residuals.basis, r]
        within = both - groups.project(both)
        axes, lengths, _ = np.linalg.svd(within[:, :-1], full_matrices=False)
        basis = axes[:, lengths > LEAST_WITHIN]
        if (dof := len(r) - groups.rank - basis.shape[1]) >= LEAST_DOF_WITHIN:
            return float(np.sum((within[:, -1] - basis @ (basis.T @ within[:, -1])) ** 2) / dof)
    return float(r @ r / residuals.dof)


def zeros(residuals: Residuals, level: float) -> FitCheck | None:
    """Compare the number of zeros with the model's, unless it has a parameter for them."""
    chance, counts, rows = residuals.zero_chance, residuals.moments, len(residuals.rows)
    if chance is None or residuals.categorical or residuals.family.endswith(("Mixture", "Hurdle")):
        return None
    seen, expected = int(np.sum(residuals.observed == 0)), float(chance.sum())
    if max(seen, expected) < 1:
        return None
    variance = chance @ (1 - chance)
    if counts:
        # Fitting the means has already matched the zeros in part (van den Broek, 1995).
        variance -= np.sum((residuals.basis.T @ (chance * counts.mean / counts.sd)) ** 2)
    # The Poisson tail with this variance is exact for rare zeros, and errs on the safe side.
    gap, variance = abs(seen - expected), max(variance, 0)
    p = min(1, 2 * special.gammainc(gap + variance, variance)) if gap >= 1 else 1
    log_odds = abs(special.logit(seen / rows) - special.logit(expected / rows))
    flagged = p < level and log_odds >= np.log(ZERO_ODDS) and gap >= ZERO_SHARE * rows
    ratio = float(np.divide(seen, expected))
    return FitCheck("zeros", ratio, float(p), bool(flagged), count=seen, expected=expected)
