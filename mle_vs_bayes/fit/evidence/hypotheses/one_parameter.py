"""The likelihood of one parameter, with the others integrated out under their priors.

It is found at about 15 values, by importance sampling around each one's own mode, and joined by a
spline. Its value at the null is the null model's evidence, however far out that is.

Any prior can then be tried on that parameter by a sum over a grid, with no more sampling.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
import pytensor.tensor as pt

from mle_vs_bayes.fit.backend.batches import vectorize_over_draws
from mle_vs_bayes.fit.backend.graphs import inputs_of
from mle_vs_bayes.fit.evidence import notes
from mle_vs_bayes.fit.evidence.budget import QUOTED, points_for
from mle_vs_bayes.fit.evidence.fitted import Fitted
from mle_vs_bayes.fit.evidence.hypotheses.nulls import Null
from mle_vs_bayes.fit.model.priors.draws import joined_draws
from mle_vs_bayes.fit.model.quantities import Quantity
from mle_vs_bayes.fit.model.transforms import is_tied
from mle_vs_bayes.fit.sampling.density import LogPosterior
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.montecarlo.evidence import LogIntegral
from mle_vs_bayes.numerics.montecarlo.integrated import IntegratedDensity, Scale, Sections

# Enough draws to shape the first proposal.
DRAWS_USED = 400
# The cells of a grid, on each side of the null and across the draws. A sum over them is cheap.
CELLS = 3000
_PLAIN = Scale(-np.inf, np.inf)


@dataclass(frozen=True)
class GridPosterior:
    """A posterior as the log mass in each cell between increasing `values`."""

    values: Array
    log_masses: Array

    @property
    def log_evidence(self) -> float:
        return float(np.logaddexp.reduce(self.log_masses))

    def below_and_above(self, value: float) -> tuple[float, float]:
        """Each is summed by itself, so that a far tail keeps its digits."""
        shares, below = np.exp(self.log_masses - self.log_evidence), self.values[1:] <= value
        return min(float(shares[below].sum()), 1.0), min(float(shares[~below].sum()), 1.0)

    def quantiles(self, shares: Array) -> Array:
        return np.interp(shares, self._below, self.values)

    def cdf(self, values: Array) -> Array:
        return np.interp(values, self.values, self._below)

    @property
    def _below(self) -> Array:
        return np.append(0.0, np.cumsum(np.exp(self.log_masses - self.log_evidence)))


@dataclass(frozen=True)
class IntegratedLikelihood:
    """Its log at the `middles` of a grid's cells, and at the null, which is one of the `values`.

    `width` is about a standard error.
    """

    values: Array
    middles: Array
    logs: Array
    mcse: float
    at_null: LogIntegral
    width: float

    def posterior(self, log_prior: Array) -> GridPosterior:
        """Combine it with a prior's log density at the `middles`."""
        return GridPosterior(self.values, self.logs + log_prior + np.log(np.diff(self.values)))


def integrated_likelihood(
    fitted: Fitted, null: Null, flat: Sequence[Quantity] = (), flat_in_log: Sequence[Quantity] = ()
) -> IntegratedLikelihood | None:
    """Trace it over the likelihood's range and out to the null. None if that fails.

    Other parameters can be made `flat`, or `flat_in_log`, in place of their own priors.
    """
    sections = sections_of(fitted, null, without_its_prior(fitted, null, flat, flat_in_log))
    position = float(sections.scale.forward(null.value))
    curve = sections.trace(position, standard_error(fitted, null, sections.scale))
    at_null = curve and sections.integral_at(position, QUOTED * sections.count)
    if not (curve and at_null):
        return None
    values, unit = grid_for(fitted, null, curve), standard_error(fitted, null)
    middles = (values[1:] + values[:-1]) / 2
    return IntegratedLikelihood(values, middles, curve(middles), curve.mcse, at_null, unit)


def sections_of(fitted: Fitted, null: Null, density: LogPosterior) -> Sections:
    """Return what integrates the other parameters out of a density, at any value of the row."""
    name, element = density.priors.locate(null.quantity.variable, null.quantity.index)
    index, scale = density.space.slices[name].start + element, Scale(null.lower, null.upper)
    logp, seed = density.sum_over_states(), fitted.pipeline.settings.seed
    return Sections(logp, index, scale, _placed(fitted, density), points_for(density), seed)


def standard_error(fitted: Fitted, null: Null, on: Scale = _PLAIN) -> float:
    """The wider of the two fits', since a prior may be far narrower than the likelihood."""
    own = np.quantile(fitted.draws.quantities[..., null.position], [0.025, 0.975])
    estimate = fitted.mle.result.estimates[null.position]
    ends = on.forward(np.array([own, [estimate.lower, estimate.upper]]))
    return float(np.max(np.nan_to_num(np.diff(ends), posinf=0)) / 4)


def grid_for(fitted: Fitted, null: Null, curve: IntegratedDensity) -> Array:
    """Return the edges of cells that resolve the curve, the draws and any prior at the null."""
    own, unit = fitted.draws.quantities[..., null.position].ravel(), standard_error(fitted, null)
    # Cells widen from the null, so that a sceptic's prior of any SD spans many of them.
    distances = np.geomspace(
        1e-7 * min(unit, own.std()), 1e4 * (unit + np.ptp([*own, null.value])), CELLS
    )
    marks = [
        curve.grid(),
        null.value + np.concatenate([-distances, [0], distances]),
        np.linspace(own.min() - np.ptp(own), own.max() + np.ptp(own), CELLS),
        prior_support(fitted, null),
    ]
    values = np.unique(np.clip(np.concatenate(marks), null.lower, null.upper))
    return values[np.isfinite(values)]


def obstacle_to_other_priors(fitted: Fitted, null: Null) -> str:
    """Say why the row's prior can be neither fixed nor replaced, or nothing if it can."""
    likelihood, variable = fitted.pipeline.likelihood, null.quantity.variable
    model = likelihood.factors.model
    if not set(null.quantity.inputs).isdisjoint(likelihood.latent):
        return notes.LATENT
    if variable not in likelihood.factors.values:
        return notes.DERIVED
    if is_tied(model, model[variable]):
        return notes.TIED
    priors = fitted.pipeline.priors
    name, factors = priors.locate(variable, null.quantity.index)[0], priors.factors
    for potential, term in factors.prior_terms.items():
        if potential not in factors.values and name in inputs_of([term], factors.values):
            return notes.RESHAPED.format(potential)
    if fitted.obstacle:
        return f"{fitted.obstacle} So there is no Bayes factor and no tipping point."
    return ""


def own_log_prior(fitted: Fitted, null: Null) -> Callable[[Array], Array] | None:
    """Return the row's own prior as a function, or None if it depends on other parameters."""
    priors = fitted.pipeline.priors
    factors = priors.factors
    name, element = priors.locate(null.quantity.variable, null.quantity.index)
    term, start = factors.prior_terms[name], factors.start[name]
    if inputs_of([term], factors.values) not in ([name], []):
        return None
    evaluate = vectorize_over_draws([term.ravel()[element]], {name: factors.values[name]})
    lower, upper = prior_support(fitted, null)

    def log_prior(values: Array) -> Array:
        points = np.tile(start.ravel(), (len(values), 1))
        points[:, element] = values
        (logs,) = evaluate({name: points.reshape(-1, *start.shape)}, factors.data)
        return np.where((lower < values) & (values < upper) & np.isfinite(logs), logs, -np.inf)

    return log_prior


def prior_support(fitted: Fitted, null: Null) -> tuple[float, float]:
    place = fitted.pipeline.priors.locate(null.quantity.variable, null.quantity.index)
    return fitted.pipeline.density.space.bounds(*place) or (-np.inf, np.inf)


def without_its_prior(
    fitted: Fitted, null: Null, flat: Sequence[Quantity] = (), flat_in_log: Sequence[Quantity] = ()
) -> LogPosterior:
    """Return the density without the row's prior, with the row itself as a coordinate."""
    pipeline, quantity = fitted.pipeline, null.quantity
    improper = {row.name: "Flat()" for row in (quantity, *flat, *flat_in_log)}
    priors = pipeline.with_priors({**pipeline.settings.priors, **improper}).priors
    name = priors.locate(quantity.variable, quantity.index)[0]
    factors = copy(priors.factors)
    factors.prior_terms = {n: term for n, term in factors.prior_terms.items() if n != name}
    factors.prior_terms |= {q.variable: -pt.log(factors.values[q.variable]) for q in flat_in_log}
    return pipeline.under(replace(priors, factors=factors, untransformed=name)).density


def _placed(fitted: Fitted, density: LogPosterior) -> Array:
    """Return some of the draws in another density's coordinates."""
    priors, step = fitted.pipeline.priors, -(-fitted.draws.quantities[..., 0].size // DRAWS_USED)
    some = {name: values[::step] for name, values in fitted.draws.parameters.items()}
    draws = joined_draws(priors, some)
    rows = zip(*draws.values(), strict=True)
    return np.array([density.place(dict(zip(draws, row, strict=True))) for row in rows])
