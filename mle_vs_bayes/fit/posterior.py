"""The Bayesian fit under one set of priors: draws, MAP, and what the prior did."""

from dataclasses import dataclass, field, replace

import numpy as np

from mle_vs_bayes.fit import influence
from mle_vs_bayes.fit.checks import mean_error
from mle_vs_bayes.fit.density import Density
from mle_vs_bayes.fit.graphs import Values, over_draws
from mle_vs_bayes.fit.marginals import exact_density, summarise
from mle_vs_bayes.fit.maximum import MaximumFit
from mle_vs_bayes.fit.modes import posterior_mode
from mle_vs_bayes.fit.prior_curves import PriorCurves
from mle_vs_bayes.fit.sampling import Sample, Sampler
from mle_vs_bayes.numerics.surface import Array
from mle_vs_bayes.results import Marginal, Posterior

RELIABLE_PARETO_K = 0.7


@dataclass(frozen=True)
class PosteriorFit:
    """The result for users, and the draws behind it.

    `log_prior` has the top-level priors' log densities, and `scaled` the two totals that were
    power-scaled; it is empty if the prior is constant or nothing was scaled.
    """

    result: Posterior
    density: Density
    sample: Sample
    prior_draws: Values = field(default_factory=dict)
    log_prior: Values = field(default_factory=dict)
    scaled: Values = field(default_factory=dict)


def fit_posterior(sampler: Sampler, maximum: MaximumFit, *, draws: int, seed: int) -> PosteriorFit:
    """Sample, then measure each row against the likelihood."""
    density, estimates, ci_prob = sampler.density, maximum.result.estimates, maximum.cutoff.ci_prob
    sample = sampler.sample(maximum, draws=draws, seed=seed)
    marginals = _with_prior_texts(density, summarise(density.likelihood, sample, ci_prob))
    if sample.sampling.status == "improper":
        return PosteriorFit(Posterior("", tuple(marginals), sample.sampling), density, sample)

    log_priors = _log_priors(density, sample)
    modes, unique = _modes(density, sample, maximum)
    priors = PriorCurves(density, seed)
    curves = priors.curves(estimates, marginals)
    top_level = _top_level(density, log_priors)
    scaled = _totals_to_scale(density, sample, log_priors, top_level)
    scaling = influence.power_scaling(sample.rows, **scaled) if scaled else None
    pareto_k = scaling.pareto_k if scaling else np.nan

    for i, estimate in enumerate(estimates):
        marginal = replace(
            marginals[i],
            mode=float(modes[i]) if unique or estimate.status != "unidentified" else np.nan,
            mcse=0.0 if sample.exact else mean_error(sample.rows[:, :, i]),
            prior_curve=curves[i],
            density=exact_density(density, sample, density.likelihood.rows[i]),
            prior_sensitivity=float(scaling.prior[i]) if scaling else np.nan,
            likelihood_sensitivity=float(scaling.likelihood[i]) if scaling else np.nan,
            conflict_p=influence.conflict_p(estimate, priors.rows[:, i], maximum.cutoff),
        )
        if sample.sampling.status == "ok":
            trusted = pareto_k <= RELIABLE_PARETO_K
            marginal = replace(
                marginal,
                influence=influence.classify(estimate, marginal, trust_sensitivity=trusted),
            )
        marginals[i] = marginal

    notes = []
    if np.isnan(modes).all():
        notes.append("No MAP is given: the search found no peak of the joint posterior density.")
    if maximum.search and maximum.search.mirrors:
        notes.append(
            "The chains started at the likelihood's first peak. If they stayed there, the "
            "posterior shown leaves out its mirror image."
        )
    result = Posterior("", tuple(marginals), sample.sampling, pareto_k, tuple(notes))
    if scaled and any(map(influence.is_constant, scaled.values())):
        scaled = {}
    prior_draws = {} if priors.undrawn else priors.parameters
    return PosteriorFit(result, density, sample, prior_draws, top_level, scaled)


def _with_prior_texts(density: Density, marginals: list[Marginal]) -> list[Marginal]:
    priors, rows = density.priors, density.likelihood.rows
    texts = {v: priors.texts(v) for v in {row.variable for row in rows} & set(priors.base.values)}
    return [
        replace(marginal, prior=texts[row.variable][row.index])
        if row.variable in texts
        else marginal
        for row, marginal in zip(rows, marginals, strict=True)
    ]


def _log_priors(density: Density, sample: Sample) -> dict[str, Array]:
    anatomy = density.priors.anatomy
    totals = over_draws([term.sum() for term in anatomy.prior_terms.values()], anatomy.values)
    return dict(zip(anatomy.prior_terms, totals(sample.parameters), strict=True))


def _top_level(density: Density, log_priors: Values) -> dict[str, Array]:
    """Leave out the prior of a hierarchy's groups: it is the model itself, and is not scaled."""
    parents, seen = density.priors.anatomy.latent, set(density.likelihood.anatomy.in_likelihood)
    return {
        name: value for name, value in log_priors.items() if seen.issuperset(parents.get(name, ()))
    }


def _totals_to_scale(
    density: Density, sample: Sample, log_priors: Values, top_level: Values
) -> dict[str, Array]:
    """Return each draw's log prior and log-likelihood, without another pass over the data."""
    if sample.log_density is None or sample.sampling.status != "ok":
        return {}
    jacobian = density.log_jacobian({"x": sample.x, "state": sample.states})[0]
    totals = {
        "log_prior": sum(top_level.values(), np.zeros(len(jacobian))),
        "log_likelihood": sample.log_density - jacobian - sum(log_priors.values()),
    }
    return {key: total.reshape(sample.rows.shape[:2]) for key, total in totals.items()}


def _modes(density: Density, sample: Sample, maximum: MaximumFit) -> tuple[Array, bool]:
    """Climb to the MAP from the best draw in each likely state, and from the MLE."""
    if sample.exact:
        return sample.exact[0][np.argmax(sample.exact[1])], True
    if sample.x is None or sample.states is None or sample.log_density is None:
        return np.full(len(density.likelihood.rows), np.nan), False
    heights = sample.log_density - density.log_jacobian({"x": sample.x, "state": sample.states})[0]
    best_in_state: dict[bytes, int] = {}
    for index in np.argsort(-heights):
        best_in_state.setdefault(sample.states[index].tobytes(), index)
    starts = [(sample.x[i], sample.states[i]) for i in list(best_in_state.values())[:8]]
    if maximum.search and maximum.search.best.summit.regular and not density.priors.anatomy.latent:
        best = maximum.search.best
        starts.append(
            (density.place(density.likelihood.space.unpack(best.peak.x, best.state)), starts[0][1])
        )
    return posterior_mode(density, starts)
