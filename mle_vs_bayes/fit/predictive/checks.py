"""Check a model against its data, at the MLE. docs/fit-checks.md has the methods."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from traceback import format_exc

import numpy as np
import pandas as pd
from scipy import special

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.errors import cause_of
from mle_vs_bayes.fit.backend.functions import UndefinedError
from mle_vs_bayes.fit.evidence.hypotheses.exact_tests import table_of
from mle_vs_bayes.fit.hierarchy.groupings import groupings_of, standardised_effects
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.fit.model.families import family
from mle_vs_bayes.fit.model.observed import Observed
from mle_vs_bayes.fit.model.simulation import SimulationError
from mle_vs_bayes.fit.predictive.count_checks import dispersion, zeros
from mle_vs_bayes.fit.predictive.covariates import Covariate, covariates_of, place_of
from mle_vs_bayes.fit.predictive.dependence_checks import LEAST_SERIES, Dependence
from mle_vs_bayes.fit.predictive.ordinal_checks import Ratings, proportional_odds
from mle_vs_bayes.fit.predictive.points import floats, thinned
from mle_vs_bayes.fit.predictive.residual_checks import (
    Projection,
    outliers,
    pattern,
    spread,
    without_swamping,
)
from mle_vs_bayes.fit.predictive.residuals import Checked, Residuals, residuals_of
from mle_vs_bayes.fit.predictive.survival import Lifetimes
from mle_vs_bayes.fit.predictive.survival_checks import survival_checks
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.sparse.patterns import TooDenseError
from mle_vs_bayes.results.fit_checks import FitCheck, FitChecks, Outlier, ResidualView, Scatter

# A flag also needs a misfit that is large, so all the checks together raise under 5% of alarms.
LEVEL = 0.01
LEAST_ROWS, LEAST_DOF = 3, 2  # Any fewer residuals have no spread to compare.
# What a report can show: variables, outliers by name, and the points, quantiles and bins of a plot.
MOST_VARIABLES, MOST_NAMED, MOST_POINTS, MOST_QUANTILES, MOST_BINS = 12, 3, 500, 150, 12
# A frequency table is checked as the rows that it stands for.
MOST_REPEATED_ROWS = 5_000_000
# Outliers that enlarge the SD this much bend a nonlinear fit too far to check anything else.
DISTORTING = 2.0

WHOLE_MODEL, POSITION = "", "Position in the data"
TOO_FEW = "there are too few separate values to compare"
NO_CHECK = "no check applies to data of this kind"


def check_fit(likelihood: Likelihood, mle: MLEFit, seed: int) -> FitChecks:
    """Run the checks that apply, and say why of whatever has none."""
    factors, rng = likelihood.factors, np.random.default_rng(seed)
    found, unchecked = FitChecks(several=len(factors.observed) > 1), dict[str, str]()
    with _recording_failure(unchecked, WHOLE_MODEL):
        if reason := _obstacle(likelihood, mle):
            return replace(found, unchecked={WHOLE_MODEL: reason})
        fit, labels = Checked.at(likelihood, mle, rng), annotation_of(factors.model).labels
        suitable: dict[str, Observed] = {}
        for name in factors.observed:
            label, observed = labels.get(name, [name])[0], Observed(factors, name)
            observed = Ratings.of(observed, fit.point()) or observed
            if reason := _unsuitable(observed, len(suitable)):
                unchecked[label] = reason
            else:
                suitable[label] = observed
        found = replace(found, level=LEVEL / max(len(suitable), 1))
        for label, observed in suitable.items():
            with _recording_failure(unchecked, label):
                residuals = residuals_of(fit, observed, rng)
                if residuals.dof < LEAST_DOF or not np.isfinite(residuals.quantile).all():
                    unchecked[label] = TOO_FEW if residuals.dof < LEAST_DOF else NO_CHECK
                    continue
                checks, view = _check_variable(fit, observed, residuals, label, found.level)
                if not checks:
                    unchecked[label] = TOO_FEW if residuals.dof < LEAST_SERIES else NO_CHECK
                    continue
                found = replace(found, checks=(*found.checks, *checks), views=(*found.views, view))
        if not found.checks and (table := table_of(likelihood, fit.x)) and len(table.events) == 2:
            unchecked.clear()  # Two chances fit two shares exactly, and leave nothing to check.
        kinds = standardised_effects(fit.working) if fit.working and found.checks else ()
        found = replace(found, effects=tuple(_normal_quantile_plot(*kind) for kind in kinds))
    return replace(found, unchecked=unchecked)


@contextmanager
def _recording_failure(unchecked: dict[str, str], part: str) -> Iterator[None]:
    """Record a failure for the verdict to tell, since it must not cost the fits."""
    try:
        yield
    except SimulationError:
        unchecked[part] = "its distribution has neither a CDF nor a sampler"
    except (UndefinedError, NotImplementedError, TooDenseError) as error:
        unchecked[part] = f"its distribution cannot be evaluated row by row ({cause_of(error)})"
    except Exception as error:  # A fault of ours: the warning fails our tests, and locates it.
        cause = f"{type(error).__name__}: {cause_of(error)[:200]}"
        unchecked[part] = f"the checks themselves failed ({cause})"
        warnings.warn(f"Please report this fault:\n{format_exc()}", RuntimeWarning, stacklevel=1)


def _obstacle(likelihood: Likelihood, mle: MLEFit) -> str:
    factors = likelihood.factors
    if mle.quadratic is None or not np.isfinite(mle.result.log_likelihood):
        return "the likelihood has no maximum to check it at"
    if factors.has_likelihood_potential:
        return "a Potential in the likelihood may censor or truncate what is observed"
    if annotation_of(factors.model).weights and factors.frequencies is None:
        return "its weights are not whole numbers, so they do not count observations"
    if factors.frequencies is not None and factors.frequencies.sum() > MOST_REPEATED_ROWS:
        return f"its weights stand for more than {MOST_REPEATED_ROWS:,} observations"
    return "its range ends at an observation" if _at_an_edge(likelihood, mle) else ""


def _unsuitable(observed: Observed, before: int) -> str:
    if not observed.has_a_location:
        return "no check applies to these categories or vectors"
    if observed.weights.sum() < LEAST_ROWS:
        return TOO_FEW
    return f"only {MOST_VARIABLES} variables are checked" if before == MOST_VARIABLES else ""


def _at_an_edge(likelihood: Likelihood, mle: MLEFit) -> bool:
    """Is the maximum where an observation sits at the very end of its fitted distribution?"""
    if mle.quadratic is None or all(e.status != "boundary" for e in mle.result.estimates):
        return False
    # Towards the end of a parameter's own range, the slope dies away instead.
    slope = likelihood.logp(mle.state).evaluate(mle.quadratic.x)[1]
    return bool(np.any(np.abs(slope) * (1 + np.abs(mle.quadratic.x)) > 0.5))


def _check_variable(
    checked: Checked, observed: Observed, residuals: Residuals, label: str, level: float
) -> tuple[list[FitCheck], ResidualView]:
    """Set flagged outliers aside, and then a flagged curve, so that one fault is told once.

    Where outliers double the residuals' SD in a hierarchy or a model that is not normal, the whole
    fit is bent, so the checks from `pattern` to `autocorrelation` are left out. `spread` and
    `autocorrelation` are measured around any flagged curve, and `pattern` allows for flagged
    autocorrelation. Of a drift and a grouping, the one that fits better is shown.
    """
    factors = observed.factors
    linear = residuals.normal and not checked.likelihood.latent
    covariates = covariates_of(observed, residuals)
    fit = Projection(np.arange(len(residuals.rows)), residuals.basis)
    found = [dispersion(residuals, level), zeros(residuals, level)]
    if isinstance(observed, Ratings):
        found.append(proportional_odds(observed, checked.point(), residuals, covariates, level))
    elif times := Lifetimes.of(observed):
        found += survival_checks(times, checked, covariates, residuals.rows, level)
    far, distorted = np.zeros(0, dtype=int), False
    if result := outliers(without_swamping(residuals), fit, level):
        check, far, high = result
        rv = factors.model[observed.name]
        named = tuple(
            Outlier(
                place_of(factors, rv, residuals.rows[i]), float(residuals.observed[i]), bool(up)
            )
            for i, up in zip(far[:MOST_NAMED], high, strict=False)
        )
        own_sd = linear and residuals.scale_slopes
        found.append(replace(check, outliers=named, factor=check.factor if own_sd else np.nan))
        # In a hierarchy they have also moved their groups' effects, and the SD of those.
        fit, distorted = fit.without(far), not linear and check.factor >= DISTORTING
    if not distorted:
        found += _shape_and_dependence(checked, observed, residuals, fit, covariates, level)
    if any(check and check.kind == "proportional hazards" for check in found):
        found = [check for check in found if check and check.kind != "spread"]  # The same fault.
    kind, discrete, grouped = family(observed.uncensored), residuals.discrete, residuals.shift.any()
    checks = [
        replace(check, variable=label, family=kind, discrete=discrete, grouped=bool(grouped))
        for check in found
        if check
    ]
    return checks, _view(label, residuals, _to_plot(covariates, checks, residuals.rows), far)


def _shape_and_dependence(
    checked: Checked,
    observed: Observed,
    residuals: Residuals,
    fit: Projection,
    covariates: Sequence[Covariate],
    level: float,
) -> list[FitCheck | None]:
    """A curve, a grouping and a drift can each pass for another, so the likeliest is told."""
    factors = observed.factors
    curve, curved = pattern(residuals, fit, covariates, level) or (None, fit)
    if factors.frequencies is not None or len(observed.shape) != 1:  # Such rows have no order.
        return [curve, spread(residuals, curved, covariates, level)]
    unused = annotation_of(factors.model).unused
    if unused is None or len(unused) != observed.y.size:
        unused = pd.DataFrame()
    rows = Dependence(residuals, fit, covariates, unused, level)
    slopes = rows.slopes(groupings_of(checked.working)) if checked.working else None
    clusters, drift = rows.clustering(), rows.autocorrelation(curved)
    rivals = [rival for rival in (clusters, slopes) if rival and rival.p_value < level]
    if drift and any(rival.deviance > drift.deviance for rival in rivals):
        drift = None
    if drift and drift.flagged:
        clusters = None if clusters and clusters.flagged else clusters
        curve, curved = pattern(residuals, fit, covariates, level, drift.statistic) or (None, fit)
        drift = rows.autocorrelation(curved)
    if slopes and slopes.flagged and curve and curve.flagged and not curve.against:
        curve = None  # Groups that fan out bend the residuals along the fitted value.
    return [curve, spread(residuals, curved, covariates, level), slopes, clusters, drift]


def _to_plot(
    covariates: Sequence[Covariate], checks: Sequence[FitCheck], rows: Array
) -> list[Covariate]:
    """Choose the covariates of the flagged checks, or else the last, which stands for the fit."""
    flagged = {c.against for c in checks if c.flagged and c.kind in ("pattern", "spread")}
    drifts = any(c.flagged and c.kind == "autocorrelation" for c in checks)
    chosen = [c for c in covariates if c.name in flagged] + [Covariate(POSITION, rows)] * drifts
    return chosen or list(covariates[-1:])


def _view(
    label: str, residuals: Residuals, covariates: Sequence[Covariate], far: Array
) -> ResidualView:
    z, count = residuals.quantile, len(residuals.rows)
    marked = far[: MOST_POINTS // 10]
    shown = np.concatenate([marked, np.setdiff1d(thinned(count, MOST_POINTS), marked)])
    scatters = []
    for covariate in covariates or [Covariate(POSITION, residuals.rows)]:
        x, name = covariate.values, covariate.name
        if not name:
            limited = residuals.moments and np.isfinite(residuals.moments.trials).all()
            name = "Fitted probability" if limited else "Fitted value"
            x = special.expit(x) if limited else residuals.centre
        bin_x, bin_y = _binned(x, z) if covariates else ((), ())
        points = floats(x[shown]), floats(z[shown])
        scatters.append(
            Scatter(name, *points, bin_x, bin_y, tuple(range(len(marked))), covariate.levels)
        )
    randomised = bool(np.any(residuals.upper - residuals.lower > 1e-3))
    view = replace(_normal_quantile_plot(label, z), scatters=tuple(scatters), randomised=randomised)
    return replace(view, around_effects=bool(residuals.shift.any()))


def _normal_quantile_plot(label: str, z: Array) -> ResidualView:
    ranks, count = np.arange(len(z)), len(z)
    if count > MOST_QUANTILES:
        # Ranks evenly spaced in normal score keep both tails whole.
        reach = special.ndtri(0.5 / count)
        ranks = np.unique(count * special.ndtr(np.linspace(reach, -reach, MOST_QUANTILES)) // 1)
    normal, ordered = special.ndtri((ranks + 0.5) / count), np.sort(z)[ranks.astype(int)]
    return ResidualView(label, count, normal=floats(normal), ordered=floats(ordered))


def _binned(x: Array, z: Array) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Average within bins of about equal counts, or at each value if there are few."""
    if len(x) < 15:
        return (), ()
    edges = np.unique(x)
    if len(edges) > MOST_BINS:
        edges = np.quantile(
            x, np.linspace(0, 1, min(MOST_BINS, int(len(x) ** 0.5)), endpoint=False)
        )
    bins = np.searchsorted(edges, x, side="right")
    sizes = np.bincount(bins)
    mean_x, mean_z = (np.bincount(bins, values)[sizes > 0] / sizes[sizes > 0] for values in (x, z))
    return floats(mean_x), floats(mean_z)
