"""Every criterion for each of several fitted models."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.fit.backend.graphs import stabilised
from mle_vs_bayes.fit.evidence import notes
from mle_vs_bayes.fit.evidence.choice.loo import cross_validate, standard_error
from mle_vs_bayes.fit.evidence.choice.nesting import count_parameters
from mle_vs_bayes.fit.evidence.fitted import Fitted
from mle_vs_bayes.fit.evidence.notes import noted
from mle_vs_bayes.fit.model.description import describe_model
from mle_vs_bayes.fit.pipeline import Pipeline
from mle_vs_bayes.fit.predictive.checks import check_fit
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.results.choice import Candidate

NO_MAXIMUM = "There is no AIC or BIC, since no finite maximum of the likelihood was found."
NO_POSTERIOR = "There is no usable posterior, so no LOO."
POTENTIAL = (
    "A Potential does not say which observations it is about, so there is no LOO, and the other "
    "criteria hold only if it is of the same data and keeps every constant. BIC counts each of its "
    "elements as one observation."
)
TOO_FEW = "There is no LOO, since the model has only one observation to leave out."
JOINT = (
    "There is no LOO, since PyMC gives several observations one joint density, as in a time "
    "series, and none of them can be left out alone."
)


@dataclass(frozen=True)
class Scored:
    """A model's criteria, with any `pointwise` log-likelihood at the MLE, and pointwise `elpd`."""

    candidate: Candidate
    pointwise: Array | None = None
    elpd: Array | None = None


def score(name: str, fitted: Fitted, log_jacobian: Array | float, observations: int) -> Scored:
    """Return a model's criteria but the evidence."""
    candidate = _by_likelihood(name, fitted, log_jacobian, observations)
    factors, sampling = fitted.pipeline.likelihood.factors, fitted.draws.sampling
    terms = factors.terms_at(factors.start)
    obstacles = {
        POTENTIAL: factors.has_likelihood_potential,
        TOO_FEW: observations == 1,
        JOINT: factors.frequencies is None and sum(term.size for term in terms) < observations,
    }
    note = notes.first(obstacles)
    independent = not (note or candidate.grouped) and np.isfinite(candidate.log_likelihood)
    pointwise = _pointwise_at_mle(fitted) + log_jacobian if independent else None
    if sampling.status != "ok":
        note = f"{NO_POSTERIOR} {sampling.problem}"
    if note:
        return Scored(noted(candidate, note), pointwise)
    loo = cross_validate(fitted, log_jacobian)
    return Scored(replace(candidate, loo=loo.summary), pointwise, loo.elpd)


def _pointwise_at_mle(fitted: Fitted) -> Array:
    """Return each observation's log-likelihood at the MLE."""
    factors = fitted.pipeline.likelihood.factors
    graphs = [stabilised(term) for term in factors.likelihood_terms.values()]
    logs = np.concatenate([np.ravel(t) for t in factors.evaluate(graphs, fitted.mle.points[0])])
    counts = factors.frequencies
    return logs if counts is None else (logs / counts.clip(min=1)).repeat(counts)


def with_differences(scored: Mapping[str, Scored]) -> list[Candidate]:
    """Add the standard errors of the gaps in AIC and LOO between the models."""

    def errors(name: str, pointwise: Mapping[str, Array | None]) -> dict[str, float]:
        own = pointwise[name]
        return {
            other: standard_error(own - theirs, ddof=0)
            for other, theirs in pointwise.items()
            if own is not None and theirs is not None
        }

    aics = {name: None if s.pointwise is None else -2 * s.pointwise for name, s in scored.items()}
    elpds = {name: s.elpd for name, s in scored.items()}
    return [
        replace(
            s.candidate,
            aic_diff_ses=errors(name, aics),
            loo=replace(s.candidate.loo, diff_ses=errors(name, elpds)),
        )
        for name, s in scored.items()
    ]


def _by_likelihood(
    name: str, fitted: Fitted, log_jacobian: Array | float, observations: int
) -> Candidate:
    pipeline, mle = fitted.pipeline, fitted.mle
    likelihood, seed = pipeline.likelihood, pipeline.settings.seed
    about = annotation_of(likelihood.factors.model)
    candidate = Candidate(
        name,
        describe_model(pipeline.priors, command="", seed=seed),
        count_parameters(fitted),
        observations,
        log_likelihood=np.nan,
        transformed=about.transformed[0].response if np.any(log_jacobian) else "",
        default_priors=_has_priors_from_data(pipeline),
        infinite=tuple(e.name for e in mle.result.estimates if e.status == "infinite"),
        grouped=bool(likelihood.latent),
        fit_checks=replace(check_fit(likelihood, mle, seed), views=()),
    )
    if fitted.incomparable:
        return noted(candidate, f"{fitted.incomparable} So there is no AIC or BIC.")
    if not np.isfinite(maximum := mle.result.log_likelihood):
        return noted(candidate, NO_MAXIMUM)
    if mle.hierarchy and notes.caveat(mle):
        candidate = noted(candidate, mle.hierarchy.integration.finding)
    return replace(candidate, log_likelihood=maximum + float(np.sum(log_jacobian)))


def _has_priors_from_data(pipeline: Pipeline) -> bool:
    """Does a model of the user's own keep a prior that `modelling` scaled to the data?"""
    factors = pipeline.likelihood.factors
    about = annotation_of(factors.model)
    replaced = len(pipeline.priors.replaced)
    parameters = sum(factors.start[name].size for name in pipeline.likelihood.parameters)
    return about.priors_from_data and not about.default_priors and replaced < parameters
