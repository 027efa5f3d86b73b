"""Checks on the residuals: outliers, pattern and unequal spread.

Each regresses the residuals on the directions that the fit could move in. For a linear model that
gives the textbook's exact tests, and for any other their first-order forms.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special, stats

from mle_vs_bayes.fit.model.families import facts
from mle_vs_bayes.fit.predictive.covariates import Covariate
from mle_vs_bayes.fit.predictive.residuals import Residuals
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.sparse.mixed_model import autocorrelated
from mle_vs_bayes.results.fit_checks import FitCheck

# What is large enough to matter: outliers that enlarge the residuals' SD by this factor, a curve
# of this root mean square (in residual SDs, or in log rate or log-odds), and this ratio of SDs.
INFLATION, CURVE, SD_RATIO = 1.1, 0.25, 1.5
# Rows this many robust SDs out are set aside together, so that they cannot mask one another; but no
# more than this share of them, and with group effects this number, since each costs a solve.
SUSPECT, MOST_SUSPECTS, MOST_UNDONE = 5, 0.2, 20
# An SD needs this many rows, and a test among more groups than this has little power.
LEAST_GROUP, MOST_GROUPS = 5, 12
# A floor for variances and for one minus a leverage, which an exact fit makes 0.
TINY = 1e-9
# A unit column whose squared remainder is below this is in the span, up to finite differences.
IN_SPAN = 1e-6


@dataclass(frozen=True)
class Projection:
    """Some of the rows, and orthonormal columns that are taken out of their residuals."""

    rows: Array
    basis: Array

    @property
    def dof(self) -> int:
        return len(self.rows) - self.basis.shape[1]

    @property
    def free(self) -> Array:
        """One minus each row's leverage."""
        return np.maximum(1 - np.einsum("ij,ij->i", self.basis, self.basis), TINY)

    def remainder(self, values: Array) -> Array:
        return values - self.basis @ (self.basis.T @ values)

    def beyond(self, columns: Array) -> Array:
        """Return an orthonormal basis for what some columns add."""
        return _orthonormal(self.remainder(_orthonormal(columns)), IN_SPAN)

    def plus(self, columns: Array) -> Self:
        return replace(self, basis=np.hstack([self.basis, self.beyond(columns)]))

    def without(self, positions: Array) -> Self:
        basis = _orthonormal(np.delete(self.basis, positions, axis=0))
        return replace(self, rows=np.delete(self.rows, positions), basis=basis)


def without_swamping(residuals: Residuals) -> Residuals:
    """Undo what outliers did to their groups' effects, lest their neighbours seem outliers too."""
    z, cleaned = residuals.quantile, residuals.quantile.copy()
    far = np.zeros(len(z), dtype=bool)
    for _ in range(MOST_UNDONE if residuals.shift.any() else 0):
        i = np.argmax(np.abs(cleaned) * ~far)
        robust_sd = stats.median_abs_deviation(cleaned, scale="normal")
        if far[i] or abs(cleaned[i]) < SUSPECT * robust_sd:
            break
        influence = residuals.covariance.solve(np.eye(len(z), 1, -i))[:, 0]
        far[i] = True
        cleaned -= ~far * influence * cleaned[i] / influence[i]
    change = cleaned - z
    lower, upper = residuals.lower + change, residuals.upper + change
    return replace(residuals, quantile=cleaned, lower=lower, upper=upper)


def outliers(
    residuals: Residuals, fit: Projection, level: float
) -> tuple[FitCheck, Array, Array] | None:
    """Predict the farthest rows from the rest. Also return the outliers, and which are too high."""
    heavy_tailed = facts(residuals.family).heavy_tailed  # A far value then does the fit no harm.
    if residuals.categorical or residuals.simulated or heavy_tailed or fit.dof < 3:
        return None
    z, basis = residuals.quantile, fit.basis
    errors, free = fit.remainder(z), fit.free

    def miss(predicted: Array, rows: Array | slice = slice(None)) -> Array:
        """No value is an outlier by the luck of its draw, so take the nearest end of its step."""
        return np.clip(predicted, residuals.lower[rows], residuals.upper[rows]) - predicted

    distance = np.where(free > TINY, miss(z - errors) / np.sqrt(free), 0)
    middle, robust_sd = np.median(errors), stats.median_abs_deviation(errors, scale="normal")
    farthest = np.argmax(np.abs(distance), keepdims=True)
    suspects = np.union1d(farthest, np.flatnonzero(np.abs(distance - middle) > SUSPECT * robust_sd))
    rest = fit.without(suspects)
    if len(suspects) > MOST_SUSPECTS * fit.dof or rest.basis.shape[1] < basis.shape[1]:
        suspects, rest = farthest, fit.without(farthest)

    inverse = np.linalg.pinv(np.eye(basis.shape[1]) - basis[suspects].T @ basis[suspects])
    predicted = basis[suspects] @ inverse @ (basis[rest.rows].T @ z[rest.rows])
    prediction_sd = np.sqrt(1 + np.sum(basis[suspects] @ inverse * basis[suspects], axis=1))
    least = _least_sd(residuals)
    t = miss(predicted, suspects) / prediction_sd / max(_sd(z, rest), least)
    p = np.minimum(1, 2 * len(z) * special.stdtr(rest.dof, -np.abs(t)))
    order = np.argsort(-np.abs(t))
    found = order[p[order] < level]
    others = fit.without(suspects[found])
    whole, without = _sd(z, fit), _sd(z, others)
    flagged = bool(found.size and whole >= INFLATION * max(without, least))
    # The MLE of an SD divides by the rows, and is 0 if the others are fitted exactly.
    shares = fit.dof / len(z), others.dof / len(others.rows)
    factor = whole / without * np.sqrt(shares[0] / shares[1]) if without > TINY * whole else np.inf
    check = FitCheck("outliers", float(np.abs(t).max()), float(p.min()), flagged, factor=factor)
    found = found if flagged else found[:0]
    return replace(check, count=len(found)), suspects[found], t[found] > 0


def pattern(
    residuals: Residuals,
    fit: Projection,
    covariates: Sequence[Covariate],
    level: float,
    autocorrelation: float = 0.0,
) -> tuple[FitCheck, Projection] | None:
    """Add a cubic in each covariate. Also return the regression with any curve that is flagged."""
    errors = fit.remainder(residuals.standardised[fit.rows])
    weight, free, total = residuals.link_weight[fit.rows], fit.free, errors @ errors
    results, curves = [], {}
    for covariate in covariates:
        values = covariate.values[fit.rows]
        if covariate.levels or not np.ptp(values) > 0:
            continue
        powers = np.vander((values - values.mean()) / values.std(), 4 if fit.dof >= 10 else 3)
        curve = fit.beyond(weight[:, None] * powers)
        added, dof = curve.shape[1], fit.dof - curve.shape[1]
        # A curve that only shifts every row, or each of two values, is no curve.
        if not added or dof < 2 or not total > 0 or len(np.unique(values)) < 3:
            continue
        effects = curve.T @ errors
        left, explained = errors - curve @ effects, effects @ effects
        variance = max(left @ left / dof, residuals.discrete, TINY * total / dof)
        # The sandwich's variance keeps unequal spread, or one rare event, from passing for a curve.
        squares = left**2 / np.maximum(free - np.sum(curve**2, axis=1), TINY)
        sandwich = (curve.T * squares) @ curve + TINY * variance * np.eye(added)
        wald = min(explained / variance, effects @ np.linalg.solve(sandwich, effects))
        # Residuals that drift make curves by chance, along anything that drifts with them.
        wald *= added / np.sum(curve * autocorrelated(curve, autocorrelation))
        size = explained / len(errors) / variance
        if residuals.moments:
            size = max(size, explained / (weight @ weight))
        p = float(special.fdtrc(added, dof, wald / added))
        check = FitCheck("pattern", float(explained / total), p, bool(size >= CURVE**2))
        results.append(replace(check, against=covariate.name))
        if check.flagged and p < level:
            curves[covariate.name] = curve
    if not (worst := worst_of(results, level)):
        return None
    # A curve in one predictor shows along the fitted value too, and the predictor says more.
    named = worst_of([r if r.against else replace(r, p_value=1.0) for r in results], level)
    if named and named.flagged and named.statistic > worst.statistic / 2:
        worst = named
    if worst.flagged:
        fit = replace(fit, basis=np.hstack([fit.basis, curves[worst.against]]))
    return worst, fit


def spread(
    residuals: Residuals, fit: Projection, covariates: Sequence[Covariate], level: float
) -> FitCheck | None:
    """Compare groups of rows by Brown and Forsythe's test, unless the model gives each its SD."""
    modelled = any(not np.ptp(s) < 0.01 * np.abs(s).max() for s in residuals.scale_slopes)
    if residuals.discrete or modelled:
        return None
    usable = fit.free > 0.1
    errors = (fit.remainder(residuals.quantile[fit.rows]) / np.sqrt(fit.free))[usable]
    results = []
    for covariate in covariates:
        groups = groups_of(covariate, fit.rows[usable])
        samples = {
            label: errors[rows] for label, rows in groups.items() if rows.sum() >= LEAST_GROUP
        }
        sds = {label: sample.std(ddof=1) for label, sample in samples.items()}
        if len(sds) < 2 or not max(sds.values()) > 1e-6:
            continue
        noisy, quiet = max(sds, key=sds.__getitem__), min(sds, key=sds.__getitem__)
        ratio = float(sds[noisy] / sds[quiet])
        p = float(np.nan_to_num(stats.levene(*samples.values()).pvalue, nan=1))
        check = FitCheck("spread", ratio, p, ratio >= SD_RATIO, groups=(noisy, quiet))
        results.append(replace(check, against=covariate.name))
    return worst_of(results, level)


def groups_of(covariate: Covariate, rows: Array) -> dict[str, Array]:
    """Split the rows by level, or into thirds that keep equal values together."""
    values = covariate.values[rows]
    distinct, sizes = np.unique(values, return_counts=True)
    if covariate.levels:
        commonest = distinct[np.argsort(-sizes, kind="stable")[:MOST_GROUPS]]
        return {covariate.levels[code]: values == code for code in commonest}
    if len(distinct) < 2:
        return {}
    ranks = (np.cumsum(sizes) - sizes / 2) / len(values)
    low = values <= distinct[max(int(np.sum(ranks < 1 / 3)) - 1, 0)]
    high = values >= distinct[-max(int(np.sum(ranks > 2 / 3)), 1)]
    return {"low": low, "middling": ~low & ~high, "high": high}


def worst_of(results: Sequence[FitCheck], level: float) -> FitCheck | None:
    """Allow for the search over covariates. Each result is flagged so far if it is large."""
    adjusted = [replace(r, p_value=min(1.0, r.p_value * len(results))) for r in results]
    judged = [replace(r, flagged=r.flagged and r.p_value < level) for r in adjusted]
    return min(
        judged, key=lambda r: (not r.flagged, r.p_value, -r.deviance, -r.statistic), default=None
    )


def _least_sd(residuals: Residuals) -> float:
    """The SD that the model fixes, or else that of rounding: ties must not make it 0."""
    if residuals.discrete or not residuals.scale_slopes:
        return 1.0
    gaps = np.diff(np.unique(residuals.observed))
    rounded = 0 < gaps.size < len(residuals.rows) - 1
    return float(gaps.min() / np.sqrt(12) / residuals.scale.max()) if rounded else TINY


def _sd(z: Array, fit: Projection) -> float:
    return np.linalg.norm(fit.remainder(z[fit.rows])) / np.sqrt(fit.dof)


def _orthonormal(columns: Array, least: float = 0) -> Array:
    """Span the columns, less any direction whose squared length is negligible or under `least`.

    The columns are not rescaled first, as `orthonormal_map` does: a short one is rounding error.
    """
    sizes, directions = np.linalg.eigh(columns.T @ columns)
    kept = sizes > max(least, 1e-12 * sizes.max(initial=0))
    return columns @ (directions[:, kept] / np.sqrt(sizes[kept]))
