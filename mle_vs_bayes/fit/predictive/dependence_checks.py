"""Checks on rows that the model takes as independent: `slopes`, `clustering`, `autocorrelation`.

Each asks what allowing for the dependence would do to the coefficients' standard errors.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np
import pandas as pd
from scipy import sparse, special

from mle_vs_bayes.fit.hierarchy.groupings import Grouping
from mle_vs_bayes.fit.predictive.covariates import Covariate
from mle_vs_bayes.fit.predictive.residual_checks import Projection, worst_of
from mle_vs_bayes.fit.predictive.residuals import Residuals
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.sparse.mixed_model import (
    Covariance,
    ExtraComponent,
    Span,
    autocorrelated,
)
from mle_vs_bayes.numerics.sparse.patterns import TooDenseError
from mle_vs_bayes.results.fit_checks import FitCheck, Kind

# The change in a standard error, either way, that is large enough to matter.
MATERIAL = 1.25
# A column with fewer labels, such as sex, is a predictor that was left out and not a grouping.
LEAST_CLUSTERS = 5
LEAST_SERIES = 12  # In a shorter one, the autocorrelation is far from normal.
# Each grouping that is tried costs a mixed model, and each run of like rows a column.
MOST_TRIED, MOST_RUNS = 20, 50
# Twice a normal's kurtosis: past it, a few rare events rule Pearson's residuals.
MOST_KURTOSIS = 6
# Numbers that explain this share of the residuals by their trend are no labels at all.
MEASUREMENT = 0.25
# Rows are sorted by the response if this share of its steps go the same way.
SORTED = 0.9


@dataclass(frozen=True)
class Dependence:
    """The checks of one variable's residuals, on the rows of `fit`.

    `unused` has the codes of the other columns, for every row of the variable.
    """

    residuals: Residuals
    fit: Projection
    covariates: Sequence[Covariate]
    unused: pd.DataFrame
    level: float

    def slopes(self, groupings: Sequence[Grouping]) -> FitCheck | None:
        """Let each predictor's slope vary between each grouping's groups, unless it does."""
        results = []
        for grouping, covariate, values in islice(self._slopes_to_try(groupings), MOST_TRIED):
            groups = pd.factorize(index := grouping.index[self._positions])[0]
            within = values - (np.bincount(groups, values) / np.bincount(groups))[groups]
            within[index < 0] = 0
            if np.std(within) > 1e-6 * np.std(values):
                check = self._with_effects("slopes", groups, within)
                results.append(replace(check, against=covariate.name, groups=(grouping.name,)))
        return worst_of(results, self.level)

    def clustering(self) -> FitCheck | None:
        """Give an effect to each label of a column that the model leaves out.

        A trend in whole numbers is taken out first, unless the groups are of equal size, or few and
        in unbroken runs.
        """
        results: list[FitCheck] = []
        y = self.residuals.observed[self.fit.rows]
        errors = self.fit.remainder(self.residuals.quantile[self.fit.rows])
        for name, column in self._columns():
            codes = np.asarray(column)
            # Each row that has no label is a group by itself.
            groups = pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]
            sizes = np.bincount(groups)
            repeated = np.sum(sizes > 1) >= LEAST_CLUSTERS and len(sizes) < self.fit.dof
            labels = repeated and column.dtype != float and not _are_classes_of(y, groups)
            if not labels or len(results) == MOST_TRIED:
                continue
            # Whole numbers may be a measurement, such as age, whose trend is no clustering.
            by_design = np.ptp(sizes) == 0 or len(sizes) == _runs(groups).max() + 1 < 10
            powers = 1 if by_design or column.dtype == "category" else 2 if len(sizes) < 10 else 4
            trend = np.vander((codes - codes.mean()) / codes.std(), powers)[:, :-1]
            if powers == 4 and np.corrcoef(codes, errors)[0, 1] ** 2 > MEASUREMENT:
                continue
            with suppress(TooDenseError):  # No model with this grouping could be fitted either.
                check = self._with_effects("clustering", groups, 1.0, trend)
                results.append(replace(check, groups=(name,)))
        return worst_of(results, self.level)

    def autocorrelation(self, around: Projection) -> FitCheck | None:
        """Correlate each residual with the next, apart from whatever the rows are sorted by.

        The factor is that of a first-order autoregression. A column that rises evenly, like a time,
        is not taken for a sorting.
        """
        residuals, fit = self.residuals, around.plus(self._sorting())
        if fit.dof < LEAST_SERIES or not residuals.coefficients or self._sorted_by_response():
            return None
        score, correlation = (
            _lag_one(fit.remainder(values[fit.rows]))
            for values in (self._near_normal, residuals.standardised)
        )
        expected = -np.sum(fit.basis[1:] * fit.basis[:-1]) / fit.dof
        p = float(special.ndtr((expected - score) * np.sqrt(fit.dof + 2)))
        own = self._covariance
        weights = own.estimator(residuals.basis[fit.rows]) @ self._coefficients.T
        # What differs between the groups is already in their SD.
        within = weights - Span([own.Z]).project(weights) if own.Z.count_nonzero() else weights
        added = np.sum(within * (autocorrelated(within, correlation) - within), axis=0)
        check = self._judged("autocorrelation", p, 1 + added / np.diag(own.between(weights)))
        flagged = check.flagged and p < self.level and correlation > 0
        deviance = float(-fit.dof * np.log1p(-(score**2)))
        return replace(
            check,
            statistic=correlation,
            flagged=flagged,
            deviance=deviance,
            count=fit.basis.shape[1] - self.fit.basis.shape[1],
        )

    def _with_effects(
        self, kind: Kind, groups: Array, values: Array | float, trend: Array | None = None
    ) -> FitCheck:
        """Test independent effects for these groups, each of which multiplies `values`."""
        residuals, rows = self.residuals, self.fit.rows
        weight = residuals.link_weight[rows]
        extra = sparse.csr_array((weight * values, (np.arange(len(rows)), groups)))
        X = residuals.basis[rows]
        wider = X if trend is None else np.hstack([X, weight[:, None] * trend])

        def test(errors: Array) -> tuple[float, Array, Array]:
            response = (errors + residuals.shift)[rows]
            model = ExtraComponent(response, wider, self._covariance, extra)
            return model.test(known_noise=not residuals.scale_slopes)

        ratio, *covariances = test(tested := self._near_normal)
        p = float(special.chdtrc(1, ratio) / 2) if ratio > 0 else 1.0
        if residuals.moments and tested is residuals.quantile and p < self.level:
            _, *covariances = test(residuals.standardised)
        sums = np.pad(self._coefficients, [(0, 0), (0, wider.shape[1] - X.shape[1])])
        before, after = (np.sum(sums @ covariance * sums, axis=1) for covariance in covariances)
        return replace(self._judged(kind, p, after / before), deviance=float(ratio))

    def _judged(self, kind: Kind, p: float, variance_ratios: Array) -> FitCheck:
        """Name the error that is most too small or, if none is, the one that is most too large."""
        factors = np.sqrt(variance_ratios)
        # Other slopes move the noise's SD, and with it every error: that is not what is asked.
        too_large = kind != "slopes" and factors.max() < MATERIAL < 1 / factors.min()
        i = np.argmin(factors) if too_large else np.argmax(factors)
        factor, name = float(factors[i]), list(self.residuals.coefficients)[i]
        large = bool(too_large or factor >= MATERIAL)
        return FitCheck(kind, factor, p, large, factor=factor, coefficient=name)

    def _slopes_to_try(
        self, groupings: Sequence[Grouping]
    ) -> Iterator[tuple[Grouping, Covariate, Array]]:
        """A slope can be told from the noise only in groups with more rows than its levels."""
        rows = self.fit.rows
        for grouping in groupings if self.residuals.coefficients else ():
            size = len(rows) / len(np.unique(grouping.index))
            for covariate in (
                c for c in self.covariates if c.name and size > max(len(c.levels), 2)
            ):
                values, codes = covariate.values, np.unique(covariate.values)[1:]
                for column in [values == code for code in codes] if covariate.levels else [values]:
                    if not grouping.has_slope(column, self.residuals.rows):
                        yield grouping, covariate, column[rows].astype(float)

    def _columns(self) -> Iterator[tuple[str, pd.Series]]:
        if self.residuals.coefficients:
            yield from ((str(n), cells.iloc[self._positions]) for n, cells in self.unused.items())

    def _sorting(self) -> Array:
        """Return columns for the long runs of like rows, and for trends in the other columns."""
        count, columns = len(self.fit.rows), []
        keys = [self._predictors] if len(self._predictors) else []
        for _, column in self._columns():
            codes = np.asarray(column, dtype=float)
            if column.nunique() < LEAST_CLUSTERS or column.dtype == float:
                keys.append(codes)
            if column.dtype != "category" and _is_monotone(codes) and np.ptp(codes):
                columns.append((codes - codes.mean())[:, None] / codes.std())
        for runs in map(_runs, keys):
            if 0 < runs[-1] < min(MOST_RUNS, count / 4):
                columns.append(runs[:, None] == np.arange(runs[-1] + 1))
        weight = self.residuals.link_weight[self.fit.rows, None]
        return weight * np.hstack([np.zeros((count, 0)), *columns])

    def _sorted_by_response(self) -> bool:
        """Does it only rise, or only fall, between like rows? Along a time it may well do so."""
        steps = np.diff(self._predictors, axis=1)
        if np.any(np.ptp(steps, axis=1) < 0.2 * np.abs(steps).min(axis=1)):
            return False
        signs = np.sign(np.diff(self.residuals.observed[self.fit.rows]))
        others = [np.diff(np.asarray(column)) != 0 for _, column in self._columns()]
        # The response's own column is among the others.
        changes = np.vstack([steps != 0, *(c for c in others if np.any(c != (signs != 0)))])
        # The response starts afresh wherever a column that seldom changes does.
        alike = ~changes[changes.mean(axis=1) < 0.5].any(axis=0)
        return any(
            abs(s.sum()) >= (2 * SORTED - 1) * np.abs(s).sum() > 0 for s in (signs, signs[alike])
        )

    @cached_property
    def _near_normal(self) -> Array:
        """Pearson's residuals tell the most, unless a few rare events would rule them."""
        pearson = self.residuals.standardised
        squares = pearson[self.fit.rows] ** 2
        heavy = np.mean(squares**2) > MOST_KURTOSIS * np.mean(squares) ** 2
        return self.residuals.quantile if heavy else pearson

    @cached_property
    def _predictors(self) -> Array:
        values = [
            covariate.values[self.fit.rows] for covariate in self.covariates if covariate.name
        ]
        return np.reshape(values, (-1, len(self.fit.rows))).astype(float)

    @cached_property
    def _positions(self) -> Array:
        return self.residuals.rows[self.fit.rows]

    @cached_property
    def _coefficients(self) -> Array:
        return np.array(list(self.residuals.coefficients.values()))

    @cached_property
    def _covariance(self) -> Covariance:
        return replace(self.residuals.covariance, Z=self.residuals.covariance.Z[self.fit.rows])


def _lag_one(errors: Array) -> float:
    return float(errors[1:] @ errors[:-1] / (errors @ errors))


def _runs(keys: Array) -> Array:
    """Number the stretches of rows in which one key, or each of several, stays the same."""
    return np.cumsum([0, *(np.diff(np.atleast_2d(keys), axis=1) != 0).any(axis=0)])


def _is_monotone(values: Array) -> bool:
    steps = np.diff(values)
    return bool(np.all(steps >= 0) or np.all(steps <= 0))


def _are_classes_of(y: Array, groups: Array) -> bool:
    """Are the groups only the response again, cut into classes such as grades?"""
    ranges = pd.Series(y).groupby(groups).agg(["min", "max"]).sort_values(["min", "max"]).to_numpy()
    covered = np.ptp(ranges, axis=1).sum() / np.ptp(y)
    return bool(np.all(ranges[1:, 0] > ranges[:-1, 1]) and not 0 < covered < 0.4)
