"""Checks on censored times: the shape of the survival curve, and proportional hazards.

Follow-up is cut into stretches, and each row's event in each is set against its cumulative hazard.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.model.families import family
from mle_vs_bayes.fit.predictive.covariates import Covariate
from mle_vs_bayes.fit.predictive.residual_checks import groups_of, worst_of
from mle_vs_bayes.fit.predictive.residuals import Checked
from mle_vs_bayes.fit.predictive.score_tests import Cells
from mle_vs_bayes.fit.predictive.survival import Lifetimes
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.results.fit_checks import FitCheck

# The events that a stretch needs, and the most stretches. The shape takes three to test.
LEAST_EVENTS, MOST_STRETCHES = 7, 8
# A gap from Kaplan and Meier's curve matters if it is this share of the curve's whole fall.
LARGE_GAP = 0.05
# That curve is too rough to compare once fewer rows than this are still followed.
LEAST_AT_RISK, MOST_TIMES = 5, 200


def survival_checks(
    times: Lifetimes, fit: Checked, covariates: Sequence[Covariate], rows: Array, level: float
) -> list[FitCheck | None]:
    """Let the log hazard bend with time, and each predictor's effect on it drift.

    The bend is a cubic in log time, over up to eight stretches with equal numbers of events. The
    gap is measured while five rows or more are still followed.
    """
    y, seen, observed = times.observed.y[rows], times.seen[rows], times.observed
    if len(edges := _edges(y, seen)) < 3:
        return []

    def hazards(point: Values, until: Array = edges[-1:]) -> Array:
        scipy, *own = times.distribution([a[rows, None] for a in observed.arguments(point)])
        return -np.diff(scipy.logsf(np.minimum(until[:, None], edges), *own)).ravel()

    def gap(groups: Iterable[Array]) -> tuple[float, bool]:
        gaps = [_gap(times, arguments, rows[group]) for group in groups if group.any()]
        return max(size for size, _ in gaps), any(size >= LARGE_GAP * f > 0 for size, f in gaps)

    stretch, count = np.searchsorted(edges, y) - 1, len(edges) - 1
    events = (seen[:, None] & (stretch[:, None] == np.arange(count))).ravel()
    expected, arguments = hazards(fit.point(), y), observed.arguments(fit.point())
    # The slopes are those of whole stretches, since a score must not look ahead to the event.
    logs = [fit.slope(lambda point: np.log(hazards(point)), axis) for axis in fit.axes.T]
    cells = Cells(events, expected, np.nan_to_num(expected * logs, posinf=0, neginf=0).T)
    when = np.array([np.log(y[seen & (stretch == i)]).mean() for i in range(count)])
    powers = np.vander((when - when.mean()) / when.std(), min(count, 4), increasing=True)
    curve = expected[:, None] * np.tile(powers, (len(y), 1))
    found: list[FitCheck | None] = []
    if np.isfinite(p := cells.test(curve)[0]):
        size, large = gap([np.ones(len(y), dtype=bool)])
        found.append(FitCheck("survival curve", size, p, large and p < level))
    results, order = [], np.tile(np.arange(count) - (count - 1) / 2, len(y))[:, None]
    proportional = family(observed.uncensored) in ("Weibull", "Exponential")
    for covariate in (c for c in covariates if c.name and proportional):
        effects = expected[:, None] * covariate.columns.repeat(count, axis=0)
        if np.isfinite(p := cells.test(effects * order, beside=np.hstack([effects, curve]))[0]):
            size, large = gap(groups_of(covariate, np.arange(len(y))).values())
            check = FitCheck("proportional hazards", size, p, large)
            results.append(replace(check, against=covariate.name))
    return [*found, worst_of(results, level)]


def _edges(y: Array, seen: Array) -> Array:
    """Share out the events, and cut between distinct times, since they may have been rounded."""
    count = min(seen.sum() // LEAST_EVENTS, MOST_STRETCHES)
    if count < 2:
        return np.zeros(0)
    distinct = np.unique(y[seen])
    last = np.quantile(y[seen], np.arange(1, count) / count, method="lower")
    places = np.unique(np.searchsorted(distinct, last[last < distinct[-1]]))
    return np.array([0, *(distinct[places] + distinct[places + 1]) / 2, y.max()])


def _gap(times: Lifetimes, arguments: list[Array], rows: Array) -> tuple[float, float]:
    """Return the largest gap between the two curves, and how far Kaplan and Meier's falls."""
    steps, followed = times.kaplan_meier(rows), np.sort(times.observed.y[rows])
    between = (steps.quantiles[:-1] + steps.quantiles[1:]) / 2
    between = between[between < followed[-min(LEAST_AT_RISK, len(rows))]]
    at = between[:: len(between) // MOST_TIMES + 1]
    fitted = times.survival(arguments, times.representatives(rows, arguments), at)
    return float(np.abs(steps.evaluate(at) - fitted).max(initial=0)), 1 - steps.probabilities[-1]
