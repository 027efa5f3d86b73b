"""Check a model against its data, at the MLE. docs/fit-checks.md has the methods."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.fit.graph.functions import Tensor
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.fit.model.distributions import family
from mle_vs_bayes.fit.predictive.count_checks import dispersion, zeros
from mle_vs_bayes.fit.predictive.covariates import Covariate, covariates_of, place_of
from mle_vs_bayes.fit.predictive.residual_checks import Regression, outliers, pattern, spread
from mle_vs_bayes.fit.predictive.residuals import Residuals, residuals_of
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.results.fit_checks import FitCheck, FitChecks, Outlier, ResidualView, Scatter

# No variable gets more than four checks, so together they raise under 5% of false alarms.
LEVEL = 0.01
LEAST_ROWS, LEAST_DOF = 3, 2
MOST_VARIABLES, MOST_NAMED, MOST_POINTS, MOST_QUANTILES, MOST_BINS = 12, 3, 500, 150, 12
# Outliers that enlarge the SD this much bend a nonlinear fit too far to check anything else.
DISTORTING = 2.0


def check_fit(likelihood: Likelihood, mle: MLEFit, seed: int) -> FitChecks:
    """Run the checks that apply, which are none where residuals would mislead."""
    factors = likelihood.factors
    if (
        mle.quadratic is None
        or not np.isfinite(mle.result.log_likelihood)
        or _at_an_edge(likelihood, mle)
        # Residuals around fitted group effects are too tight.
        or likelihood.latent
        # A Potential may censor or truncate, and then the variable's own distribution is not it.
        or "likelihood" in factors.roles.values()
    ):
        return FitChecks()
    observed = factors.model.observed_RVs
    suitable = [
        rv
        for rv in observed
        if getattr(rv.owner.op, "ndim_supp", None) == 0
        and family(rv) != "Categorical"
        and factors.observed_values[rv.name].size >= LEAST_ROWS
    ][:MOST_VARIABLES]
    level, rng = LEVEL / max(len(suitable), 1), np.random.default_rng(seed)
    checks, views = [], []
    for rv in suitable:
        try:
            residuals = residuals_of(likelihood, mle, rv, rng)
        except Exception:  # Any Op may refuse in its own way, and that must not cost the fits.
            continue
        if residuals.dof >= LEAST_DOF and np.isfinite(residuals.quantile).all():
            found, view = _check_variable(likelihood, rv, residuals, level)
            checks += found
            views += [view] if found else []
    return FitChecks(tuple(checks), tuple(views), several=len(observed) > 1, level=level)


def _at_an_edge(likelihood: Likelihood, mle: MLEFit) -> bool:
    """Is the maximum where an observation sits at the very end of its fitted distribution?"""
    if mle.quadratic is None or all(e.status != "boundary" for e in mle.result.estimates):
        return False
    # Towards the end of a parameter's own range, the slope dies away instead.
    slope = likelihood.logp(mle.state).evaluate(mle.quadratic.x)[1]
    return bool(np.any(np.abs(slope) * (1 + np.abs(mle.quadratic.x)) > 0.5))


def _check_variable(
    likelihood: Likelihood, rv: Tensor, residuals: Residuals, level: float
) -> tuple[list[FitCheck], ResidualView]:
    """Set flagged outliers aside, and then a flagged curve, so that one fault is told once."""
    factors, normal = likelihood.factors, residuals.family == "Normal"
    covariates = covariates_of(factors, rv, residuals)
    fit = Regression(np.arange(len(residuals.rows)), residuals.basis)
    found = [dispersion(residuals, level), zeros(residuals, level)]
    far, distorted = np.zeros(0, dtype=int), False
    if result := outliers(residuals, fit, level):
        check, far, high = result
        named = tuple(
            Outlier(
                place_of(factors, rv, residuals.rows[i]), float(residuals.observed[i]), bool(up)
            )
            for i, up in zip(far[:MOST_NAMED], high, strict=False)
        )
        factor = check.factor if normal and residuals.scale_slopes else np.nan
        found.append(replace(check, outliers=named, factor=factor))
        fit, distorted = fit.without(far), not normal and check.factor >= DISTORTING
    if not distorted:
        check_of_curve, fit = pattern(residuals, fit, covariates, level) or (None, fit)
        found += [check_of_curve, spread(residuals, fit, covariates, level)]
    label = annotation_of(factors.model).labels.get(rv.name, [rv.name])[0]
    checks = [
        replace(check, variable=label, family=residuals.family, discrete=residuals.discrete)
        for check in found
        if check
    ]
    return checks, _view(label, residuals, _telling(covariates, checks), far)


def _telling(covariates: Sequence[Covariate], checks: Sequence[FitCheck]) -> list[Covariate]:
    """Choose the covariates of the flagged checks, or else the last, which stands for the fit."""
    flagged = {c.against for c in checks if c.flagged and c.kind in ("pattern", "spread")}
    return [c for c in covariates if c.name in flagged] or list(covariates[-1:])


def _view(
    label: str, residuals: Residuals, covariates: Sequence[Covariate], far: Array
) -> ResidualView:
    z, count = residuals.quantile, len(residuals.rows)
    marked = far[: MOST_POINTS // 10]
    chosen = np.random.default_rng(0).choice(count, min(count, MOST_POINTS), replace=False)
    shown = np.concatenate([marked, np.setdiff1d(chosen, marked)])
    scatters = []
    for covariate in covariates or [Covariate("Position in the data", residuals.rows)]:
        x, name = covariate.values, covariate.name
        if not name:
            limited = residuals.counts and np.isfinite(residuals.counts.trials).all()
            name = "Fitted probability" if limited else "Fitted value"
            x = special.expit(x) if limited else residuals.centre
        bin_x, bin_y = _binned(x, z) if covariates else ((), ())
        points = _floats(x[shown]), _floats(z[shown])
        scatters.append(
            Scatter(name, *points, bin_x, bin_y, tuple(range(len(marked))), covariate.levels)
        )
    ranks = np.arange(count)
    if count > MOST_QUANTILES:
        # Ranks evenly spaced in normal score keep both tails whole.
        reach = special.ndtri(0.5 / count)
        ranks = np.unique(count * special.ndtr(np.linspace(reach, -reach, MOST_QUANTILES)) // 1)
    normal, ordered = special.ndtri((ranks + 0.5) / count), np.sort(z)[ranks.astype(int)]
    randomised = bool(np.any(residuals.upper - residuals.lower > 1e-3))
    return ResidualView(
        label, count, tuple(scatters), _floats(normal), _floats(ordered), randomised
    )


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
    return _floats(mean_x), _floats(mean_z)


def _floats(values: Array) -> tuple[float, ...]:
    return tuple(np.asarray(values, dtype=float).tolist())
