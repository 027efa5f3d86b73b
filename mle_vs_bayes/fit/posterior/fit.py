"""The Bayesian fit under one set of priors: draws, MAP, and what the prior did."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import softmax

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.fit import reasons
from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.influence import measures
from mle_vs_bayes.fit.influence.flat import PriorRemoval
from mle_vs_bayes.fit.influence.shifts import Shifts
from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.fit.model.priors.replacement import Priors
from mle_vs_bayes.fit.model.ranges.supports import ranges_of
from mle_vs_bayes.fit.posterior.marginals import exact_density, summarise, tail_ess
from mle_vs_bayes.fit.posterior.prior_curves import PriorCurves
from mle_vs_bayes.fit.sampling.convergence import mean_error
from mle_vs_bayes.fit.sampling.density import LogPosterior
from mle_vs_bayes.fit.sampling.draws import Draws, tally
from mle_vs_bayes.fit.sampling.modes import posterior_mode
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.results.comparison import FlatMethod, Marginal, Posterior

MAP_STARTS = 8  # Each discrete state that is searched for the MAP costs one optimisation.


@dataclass(frozen=True)
class PosteriorFit:
    """The result for users, and the draws behind it.

    `log_prior` has the top-level priors' log densities, and `scaled` the two totals that were
    power-scaled; it is empty if the prior is constant or nothing was scaled.
    """

    result: Posterior
    density: LogPosterior
    sample: Draws
    prior_draws: Values = field(default_factory=dict)
    log_prior: Values = field(default_factory=dict)
    scaled: Values = field(default_factory=dict)


def assess(
    density: LogPosterior,
    mle: MLEFit,
    sample: Draws,
    resample: Callable[[Priors], Draws],
    seed: int,
) -> PosteriorFit:
    """Summarise the draws, and measure each quantity against the likelihood.

    `resample` draws under other priors.
    """
    estimates, ci_prob = mle.result.estimates, mle.cutoff.ci_prob
    marginals = _with_prior_texts(density, summarise(density.likelihood, sample, ci_prob))
    if not sample.sampling.has_draws:
        return PosteriorFit(Posterior("", tuple(marginals), sample.sampling), density, sample)

    log_priors = _log_priors(density, sample)
    modes, unique = _modes(density, sample, mle)
    priors = PriorCurves(density, seed)
    curves = priors.curves(estimates, marginals)
    top_level = _top_level(density, log_priors)
    scaled = _totals_to_scale(density, sample, log_priors, top_level)
    scaling = measures.power_scaling(sample.quantities, **scaled) if scaled else None
    pareto_k = scaling.pareto_k if scaling else np.nan

    for i, estimate in enumerate(estimates):
        marginals[i] = replace(
            marginals[i],
            median=float(np.median(sample.quantities[:, :, i])),
            mode=float(modes[i]) if unique or estimate.status != "unidentified" else np.nan,
            mcse=0.0 if sample.exact else mean_error(sample.quantities[:, :, i]),
            ess_tail=tail_ess(sample.quantities[:, :, i]) if marginals[i].ess_tail > 0 else np.nan,
            prior_curve=curves[i],
            density=exact_density(density, sample, density.likelihood.quantities[i]),
            prior_sensitivity=float(scaling.prior[i]) if scaling else np.nan,
            likelihood_sensitivity=float(scaling.likelihood[i]) if scaling else np.nan,
            conflict_p=measures.conflict_p(
                estimate, priors.quantities[:, i], curves[i], mle.cutoff_of(density.likelihood, i)
            ),
        )
    method: FlatMethod = ""
    if sample.sampling.status == "ok" and mle.points:
        marginals, method = _under_flat_priors(
            PriorRemoval(density, mle, sample, resample, seed), marginals
        )
        stated = ranges_of(density.likelihood.factors).stated
        for i, (q, e) in enumerate(zip(density.likelihood.quantities, estimates, strict=True)):
            ends = [end.flat[q.index] for end in stated.get(q.variable, ())]
            # A stated bound is not the prior's doing, and nor is a routine singular fit.
            held = e.status == "boundary" and (e.value in ends or bool(density.likelihood.latent))
            influence = measures.classify(e, marginals[i], measured_at_bound=held)
            marginals[i] = replace(marginals[i], influence=influence)
    joint = measures.joint_shift(density.likelihood, mle, modes) if mle.regular else np.nan

    remarks = {reasons.NO_MAP: np.isnan(modes).all(), reasons.MIRROR_LEFT_OUT: not mle.unique}
    notes = [text for text, holds in remarks.items() if holds]
    result = Posterior("", tuple(marginals), sample.sampling, pareto_k, tuple(notes), method, joint)
    if scaled and any(map(measures.is_constant, scaled.values())):
        scaled = {}
    prior_draws = {} if priors.undrawn else priors.parameters
    return PosteriorFit(result, density, sample, prior_draws, top_level, scaled)


def _under_flat_priors(
    removal: PriorRemoval, marginals: list[Marginal]
) -> tuple[list[Marginal], FlatMethod]:
    """Add what each marginal would be under flat priors, and say how that was found."""
    likelihood, mle = removal.density.likelihood, removal.mle
    estimates, ci_prob = mle.result.estimates, mle.cutoff.ci_prob
    if likelihood.space.size == 0:
        # Flat priors on discrete parameters leave just the normalised likelihood.
        states = likelihood.space.states
        assert states is not None
        weights = softmax([likelihood.logp(state).value(np.zeros(0)) for state in states])
        values = np.array([likelihood.quantity_values(np.zeros(0), state) for state in states])
        return [
            replace(m, flat_probabilities=tally(v, weights))
            for m, v in zip(marginals, values.T, strict=True)
        ], "reweighted"
    marginals = [
        replace(m, switches=e.discrete and measures.switches(likelihood, mle, i, m))
        for i, (e, m) in enumerate(zip(estimates, marginals, strict=True))
    ]
    flat = removal.flat_posterior(lambda provisional: Shifts(provisional, ci_prob).decisive)
    if flat is None:
        return marginals, "none"
    return list(
        Shifts(flat, ci_prob).measured(likelihood.quantities, estimates, marginals)
    ), flat.method


def _with_prior_texts(density: LogPosterior, marginals: list[Marginal]) -> list[Marginal]:
    priors, quantities = density.priors, density.likelihood.quantities
    texts = {
        v: priors.texts(v) for v in {q.variable for q in quantities} & set(priors.original.values)
    }
    about = annotation_of(priors.original.model)
    chosen = priors.replaced
    ours = about.default_priors or about.priors_from_data
    free = set(priors.original.values) - set(density.likelihood.latent)
    defaults = free if ours else set(about.default_variables)
    return [
        replace(
            m,
            prior=texts[q.variable][q.index],
            default_prior=(ours or q.variable in defaults) and (q.variable, q.index) not in chosen,
        )
        if q.variable in texts
        else replace(m, default_prior=free <= defaults and not chosen)
        for q, m in zip(quantities, marginals, strict=True)
    ]


def _log_priors(density: LogPosterior, sample: Draws) -> dict[str, Array]:
    factors = density.priors.factors
    terms = {n: t.sum() for n, t in factors.prior_terms.items() if n not in density.integrated}
    totals = factors.over_draws(list(terms.values()), sample.parameters)
    return dict(zip(terms, totals, strict=True))


def _top_level(density: LogPosterior, log_priors: Values) -> dict[str, Array]:
    """Leave out the group effects' distribution: it is part of the model, and not power-scaled."""
    parents, seen = density.priors.factors.parents, set(density.likelihood.space.transforms)
    return {
        name: value for name, value in log_priors.items() if seen.issuperset(parents.get(name, ()))
    }


def _totals_to_scale(
    density: LogPosterior, sample: Draws, log_priors: Values, top_level: Values
) -> dict[str, Array]:
    """Return each draw's log prior and log-likelihood, without another pass over the data."""
    if sample.x is None or sample.states is None or sample.sampling.status != "ok":
        return {}
    jacobian = density.log_jacobian(sample.x, sample.states)
    totals = {
        "log_prior": sum(top_level.values(), np.zeros(len(jacobian))),
        "log_likelihood": sample.logp - jacobian - sum(log_priors.values()),
    }
    return {key: total.reshape(sample.quantities.shape[:2]) for key, total in totals.items()}


def _modes(density: LogPosterior, sample: Draws, mle: MLEFit) -> tuple[Array, bool]:
    """Search for the MAP from the best draw in each probable discrete state, and from the MLE."""
    if sample.exact:
        return sample.exact[0][np.argmax(sample.exact[1])], True
    if sample.x is None or sample.states is None or sample.logp is None:
        return np.full(len(density.likelihood.quantities), np.nan), False
    logps = sample.logp - density.log_jacobian(sample.x, sample.states)
    best_in_state: dict[bytes, int] = {}
    for index in np.argsort(-logps):
        best_in_state.setdefault(sample.states[index].tobytes(), index)
    starts = [(sample.x[i], sample.states[i]) for i in list(best_in_state.values())[:MAP_STARTS]]
    if mle.regular and (density.integrated or not density.priors.factors.parents):
        starts.append((density.place(mle.points[0]), starts[0][1]))
    return posterior_mode(density, starts)
