"""Ordered categories under a cumulative logit, and whether their odds are proportional."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from scipy import special

from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.model.families import integer_range
from mle_vs_bayes.fit.model.observed import Observed
from mle_vs_bayes.fit.predictive.covariates import Covariate
from mle_vs_bayes.fit.predictive.residual_checks import worst_of
from mle_vs_bayes.fit.predictive.residuals import Residuals
from mle_vs_bayes.fit.predictive.score_tests import Cells
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.results.fit_checks import FitCheck

# An odds ratio that differs by this factor between two cuts of the scale is large enough to matter.
ODDS_FACTOR = 1.5
# A cut tells nothing unless each side of it has this many rows.
LEAST_BEYOND = 5
# Past this log-odds, a chance that was found by subtraction has few digits left.
FAR = 15


class Ratings(Observed):
    """Categories that have a location: the log-odds of being above the lowest."""

    categories: int

    @classmethod
    def of(cls, observed: Observed, point: Values) -> Self | None:
        """Return it if the rows differ only in that location, however the model is written."""
        model, scalar = observed.factors.model, len(observed.shape) == 1
        ends = scalar and observed.facts.categorical and integer_range(model[observed.name], model)
        if not ends or ends[1] < 2:
            return None
        ratings = cls(observed.factors, observed.name)
        ratings.categories = int(ends[1]) + 1
        logits = _cumulative_logits(ratings.chances(point))
        logits = logits[np.all(np.abs(logits) < FAR, axis=1)]
        if not (logits.size and np.ptp(logits[:, 0]) > 0):
            return None
        return ratings if np.ptp(np.diff(logits), axis=0).max() < 1e-6 else None

    @property
    def has_a_location(self) -> bool:
        return True

    def chances(self, point: Values) -> Array:
        logs = [self.log_density(point, np.full(self.y.size, k)) for k in range(self.categories)]
        return np.exp(logs).T

    def centre(self, point: Values) -> Array:
        lowest = self.log_density(point, 0 * self.y)
        return np.log(-np.expm1(lowest)) - lowest

    def scale(self, point: Values) -> Array:
        """A row's information about its location is a third of 1 less the cubes of its chances."""
        return np.sqrt(3 / (1 - np.sum(self.chances(point) ** 3, axis=1)))


def proportional_odds(
    ratings: Ratings,
    point: Values,
    residuals: Residuals,
    covariates: Sequence[Covariate],
    level: float,
) -> FitCheck | None:
    """Let each predictor's coefficients change from cut to cut, along a line or a parabola."""
    chances, y = ratings.chances(point)[residuals.rows], residuals.observed
    below = np.cumsum(np.bincount(y.astype(int), minlength=ratings.categories))[:-1]
    (telling,) = np.nonzero(np.minimum(below, len(y) - below) >= LEAST_BEYOND)
    if len(telling) < 2:
        return None
    at_most = special.expit(_cumulative_logits(chances))

    def slopes(by_row: Array, by_cut: Array) -> Array:
        """How each chance moves, as the logits do by the product of a column of each."""
        moves = np.diff((at_most * (1 - at_most))[..., None] * by_cut, axis=1, prepend=0, append=0)
        return (moves[:, :, None] * by_row[:, None, :, None]).reshape(chances.size, -1)

    cuts, same = np.eye(len(below)), np.ones((len(below), 1))
    locations = residuals.basis * residuals.scale[:, None]
    fitted = np.hstack([slopes(np.ones((len(y), 1)), cuts), slopes(locations, same)])
    cells = Cells((y[:, None] == np.arange(ratings.categories)).ravel(), chances.ravel(), fitted)
    places = np.arange(len(below)).clip(telling[0], telling[-1])
    trends = np.vander(places - places.mean(), min(len(telling), 3))[:, :-1]
    results = []
    for covariate in (c for c in covariates if c.name):
        columns = covariate.columns
        p, steps = cells.test(slopes(columns, trends), beside=slopes(columns, same))
        changes = steps.reshape(columns.shape[1], -1) @ trends.T
        changes = np.vstack([0 * changes[:1], changes])
        factor = float(np.exp(np.ptp(changes[:, None] - changes, axis=2).max()))
        check = FitCheck("proportional odds", factor, p, factor >= ODDS_FACTOR)
        results += [replace(check, against=covariate.name)] * np.isfinite(p).item()
    return worst_of(results, level)


def _cumulative_logits(chances: Array) -> Array:
    above = chances[:, ::-1].cumsum(axis=1)[:, -2::-1]
    return np.log(chances.cumsum(axis=1)[:, :-1]) - np.log(above)
