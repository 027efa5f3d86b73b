"""Trace the focus's integrated likelihood far enough for a reader to move its prior.

The curve is a spline through 10 to 40 cross-sections, each found by importance sampling. It is
traced when a result is saved or pickled, in 0.1 to 1.5 seconds. The page multiplies it by the new
prior on a grid, and its sliders stop where more than `MOST_UNKNOWN` of the posterior could lie
beyond the last section.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import stats

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.evidence.budget import LEAST_POINTS
from mle_vs_bayes.fit.evidence.fitted import Fitted
from mle_vs_bayes.fit.evidence.hypotheses.nulls import Null, read_nulls
from mle_vs_bayes.fit.evidence.hypotheses.one_parameter import (
    GridPosterior,
    grid_for,
    obstacle_to_other_priors,
    own_log_prior,
    prior_support,
    sections_of,
    standard_error,
    without_its_prior,
)
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.montecarlo.integrated import IntegratedDensity
from mle_vs_bayes.results.comparison import Findings
from mle_vs_bayes.results.movable_prior import MovablePrior

# The whole curve is rationed to this many evaluations of one observation's density, and to this
# many points.
BUDGET, MOST_EVALUATIONS = 3e8, 100_000
# Each section climbs to its mode, which with more coordinates takes longer than the whole fit.
MOST_COORDINATES = 100
# The sections that a curve usually needs, and the fewest that could do.
USUAL_SECTIONS, LEAST_SECTIONS = 30, 12
# The work of a group integral that is not exact: to find its mode, and for each row and node.
MODE_COST, NODE_COST = 40_000, 3
# How far, in logs, the volume around a lower peak of the likelihood might make up for its height.
RIVAL_MARGIN = 15.0
# The sections share their points, so a ratio of two needs fewer than either would alone.
MOST_POINTS = 512
# A parameter's correlation with a derived row, as a share of the strongest.
CLOSELY = 0.6
# In widths of the wider interval: the room beside the intervals, and the furthest null to show.
ROOM, FURTHEST_NULL = 0.75, 6.0
BINS = 400
# The outermost sections of a curve that has levelled off differ by less than this.
LEVEL = 1e-3
# The share of a posterior that may lie where the curve is unknown.
MOST_UNKNOWN = 1e-4
_SHARES = np.array([0.025, 0.16, 0.5, 0.84, 0.975])


def movable_prior(fitted: Fitted, findings: Findings) -> MovablePrior | None:
    """Return None unless the curve can be traced within the budget, and agrees with the draws."""
    row = _row(fitted, findings)
    # Without the row's own prior as a curve, nothing could be held against the draws.
    if not (row and (log_prior := own_log_prior(fitted, row))):
        return None
    own = fitted.draws.quantities[..., row.position].ravel()
    window, null = _window(findings, row)
    if (curve := _traced(fitted, row, window, log_prior)) is None:
        return None

    edges = np.linspace(*window, BINS + 1)
    values = np.union1d(grid_for(fitted, row, curve), edges)
    middles, log_widths = (values[1:] + values[:-1]) / 2, np.log(np.diff(values))
    prior = GridPosterior(values, log_prior(middles) + log_widths)
    posterior = GridPosterior(values, prior.log_masses + curve(middles))
    levels_off = np.abs(curve.logs[[0, -1]] - curve.logs[[1, -2]]) < LEVEL
    known = curve.scale.backward(np.where(levels_off, [-np.inf, np.inf], curve.nodes[[0, -1]]))
    marginal = findings.posterior.marginals[row.position]
    ess = np.fmin(marginal.ess_bulk, marginal.ess_tail)
    if np.ptp(posterior.cdf(known)) < 1 - MOST_UNKNOWN or not _agree(posterior, own, ess):
        return None

    centres, logs = (edges[1:] + edges[:-1]) / 2, curve.logs - curve.logs.max()
    likelihood = np.exp(curve(centres) - curve.logs.max())
    likelihood *= (known[0] < centres) & (centres < known[1])
    return MovablePrior(
        row=row.quantity.name,
        bounds=(row.lower, row.upper),
        nodes=tuple(curve.nodes.tolist()),
        logs=tuple(logs.tolist()),
        slopes=tuple(curve.spline(5)(curve.nodes, 1).tolist()),
        levels_off=(bool(levels_off[0]), bool(levels_off[1])),
        width=standard_error(fitted, row, curve.scale),
        window=window,
        likelihood=tuple((likelihood / likelihood.sum()).tolist()),
        prior=tuple(np.diff(prior.cdf(edges)).tolist()),
        posterior=tuple(np.diff(posterior.cdf(edges)).tolist()),
        prior_interval=_central(prior, row),
        null=null,
        prob_above=float(np.mean(own > null)) if np.isfinite(null) else np.nan,
    )


def _row(fitted: Fitted, findings: Findings) -> Null | None:
    """Return the row to move, at its posterior median, if its prior alone can be swapped."""
    likelihood, mle = fitted.pipeline.likelihood, fitted.mle
    rows = [quantity.name for quantity in likelihood.quantities]
    if not (findings.focus and findings.focus.row in rows) or fitted.obstacle:
        return None
    position = _parameter_behind(fitted, rows.index(findings.focus.row))
    approximate = mle.hierarchy and not mle.hierarchy.integration.accurate
    if approximate or not mle.unique or mle.result.estimates[position].discrete:
        return None
    median = float(np.median(fitted.draws.quantities[..., position]))
    if obstacle_to_other_priors(fitted, Null(position, likelihood.quantities[position], median)):
        return None
    try:
        (row,) = read_nulls(likelihood, {rows[position]: median})
    except InputError:  # The draws lie in a mirror image of the likelihood's range.
        return None
    # A rate that is meant to be positive may be defined a little way past 0, as far as a pole.
    positive = np.isfinite(row.lower) and row.lower < 0 == prior_support(fitted, row)[0]
    return replace(row, lower=0.0) if positive else row


def _parameter_behind(fitted: Fitted, position: int) -> int:
    """A derived row has no prior of its own, so take the last parameter that it follows closely."""
    quantities, draws = fitted.pipeline.likelihood.quantities, fitted.draws.quantities
    own = quantities[position]
    inputs = [i for i, q in enumerate(quantities) if q.variable in own.inputs]
    if position in inputs or not inputs:
        return position
    ranks = stats.rankdata(draws[..., [position, *inputs]].reshape(-1, len(inputs) + 1), axis=0)
    ties = np.nan_to_num(np.abs(np.corrcoef(ranks.T)[0, 1:]))
    # Two groups may be as close as each other, and the draws' noise should not choose.
    return inputs[np.flatnonzero(ties >= CLOSELY * ties.max())[-1]]


def _window(findings: Findings, row: Null) -> tuple[tuple[float, float], float]:
    """Return the values to show, and the one among them that stands for no effect, or NaN."""
    e, m = findings.mle.estimates[row.position], findings.posterior.marginals[row.position]
    marks = [x for x in (e.lower, e.value, e.upper, m.lower, m.upper) if np.isfinite(x)]
    span = e.upper - e.lower
    spread = max(span, m.upper - m.lower) if np.isfinite(span) else float(np.ptp(marks))
    meaning = findings.description.meanings.get(e.name)
    usual = 1.0 if meaning and meaning.ratio else 0.0
    null = next((test.null for test in findings.tests if test.parameter == e.name), usual)
    near = min(marks) - FURTHEST_NULL * spread < null < max(marks) + FURTHEST_NULL * spread
    if near and row.lower < null < row.upper:
        marks.append(null)
    else:
        null = np.nan
    lower, upper = min(marks) - ROOM * spread, max(marks) + ROOM * spread
    # A bound that is nearly in view is brought into it.
    reach = (upper - lower) / 4
    lower = row.lower if lower - reach < row.lower else lower
    upper = row.upper if upper + reach > row.upper else upper
    return (lower, upper), null


def _traced(
    fitted: Fitted, row: Null, window: tuple[float, float], log_prior: Callable[[Array], Array]
) -> IntegratedDensity | None:
    density, budget = fitted.pipeline.density, min(BUDGET / _cost(fitted), MOST_EVALUATIONS)
    if budget < LEAST_SECTIONS * LEAST_POINTS or density.space.size > MOST_COORDINATES:
        return None
    name = density.priors.locate(row.quantity.variable, row.quantity.index)[0]
    ends = [row.lower, row.upper, *prior_support(fitted, row)]
    if np.isinf(ends).all() and density.space.transforms[name] is None:
        # Dividing the prior out spares the making of another density, which is most of the work.
        sections = replace(sections_of(fitted, row, density), without=log_prior)
    else:
        sections = sections_of(fitted, row, density := without_its_prior(fitted, row))
    count = 2 ** int(np.log2(np.clip(budget / USUAL_SECTIONS, LEAST_POINTS, MOST_POINTS)))
    sections = replace(sections, count=count, budget=budget, twins=True)
    inside = np.array([1, -1]) * np.ptp(window) / BINS
    lower, upper = sections.scale.forward(window + inside).tolist()
    if (curve := sections.cover(lower, upper, standard_error(fitted, row, sections.scale))) is None:
        return None
    missed = [p for p in fitted.mle.points[1:] if not sections.passes_through(density.place(p))]
    return _above_rivals(curve, fitted, missed) if missed else curve


def _above_rivals(
    curve: IntegratedDensity, fitted: Fitted, rivals: list[Values]
) -> IntegratedDensity | None:
    """Keep the stretch that is well above the other peaks, whose mass the sections have missed."""
    likelihood = fitted.pipeline.likelihood
    best, *others = (
        likelihood.logp(likelihood.space.state_of(point)).value(
            likelihood.space.unconstrain_inside(point)
        )
        for point in (fitted.mle.points[0], *rivals)
    )
    high = np.flatnonzero(curve.logs - curve.logs.max() > max(others) - best + RIVAL_MARGIN)
    return curve.part(high[0], high[-1]) if high.size else None


def _cost(fitted: Fitted) -> float:
    """The work of one point. An integral that is not exact passes over the rows many times."""
    cost, hierarchy = fitted.pipeline.density.cost, fitted.mle.hierarchy
    if np.isfinite(cost) or hierarchy is None:
        return cost
    passes = hierarchy.integration.nodes + 5
    return MODE_COST + NODE_COST * passes * fitted.mle.result.observations


def _agree(posterior: GridPosterior, draws: Array, ess: float) -> bool:
    """Do the draws' quantiles fall where they should, to within their Monte Carlo error?"""
    errors = np.sqrt(_SHARES * (1 - _SHARES) / ess)
    return bool(np.all(np.abs(posterior.cdf(np.quantile(draws, _SHARES)) - _SHARES) < 5 * errors))


def _central(prior: GridPosterior, row: Null) -> tuple[float, float]:
    """An improper prior's mass follows the grid out to its far ends."""
    lower, upper = prior.quantiles(np.array([0.025, 0.975])).tolist()
    spills = np.isinf(row.upper - row.lower) and upper - lower > np.ptp(prior.values) / 2
    return (row.lower, row.upper) if spills else (lower, upper)
