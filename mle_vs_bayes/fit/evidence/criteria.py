"""Every criterion for each of several fitted models."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.fit.evidence import notes
from mle_vs_bayes.fit.evidence.fitted import Fitted
from mle_vs_bayes.fit.evidence.loo import PointwiseLoo, cross_validate, standard_error
from mle_vs_bayes.fit.evidence.nesting import count_parameters
from mle_vs_bayes.fit.evidence.normalisation import unnormalised
from mle_vs_bayes.fit.model.description import describe_model
from mle_vs_bayes.fit.predictive.checks import check_fit
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.results.choice import Candidate

NO_MAXIMUM = "There is no AIC or BIC, since no finite maximum of the likelihood was found."
NO_POSTERIOR = "There is no usable posterior, so no LOO and no evidence."
POTENTIAL = (
    "A Potential does not say which observations it is about, so there is no LOO, and the other "
    "criteria hold only if it is of the same data and keeps every constant."
)
TOO_FEW = "There is no LOO, since the model has only one observation to leave out."


def score(name: str, fitted: Fitted, log_jacobian: Array | float) -> tuple[Candidate, Array | None]:
    """Return a model's criteria, and its LOO for each observation if it has one."""
    pipeline, mle, shift = fitted.pipeline, fitted.mle, float(np.sum(log_jacobian))
    likelihood, seed = pipeline.likelihood, pipeline.settings.seed
    factors, about = likelihood.factors, annotation_of(likelihood.factors.model)
    terms = factors.evaluate(list(factors.likelihood_terms.values()), factors.start)
    height, remarks = mle.result.log_likelihood, []
    if notes.rests_on_unchecked_integral(mle):
        height, remarks = np.nan, [f"{notes.UNCHECKED_INTEGRAL} So there is no AIC or BIC."]
    elif not np.isfinite(height):
        height, remarks = np.nan, [NO_MAXIMUM]
    elif notes.caveat(mle) and mle.hierarchy:
        remarks = [mle.hierarchy.integration.finding]
    chosen = {(b.variable, i) for b in pipeline.priors.blocks.values() if b.text for i in b.indices}
    candidate = Candidate(
        name,
        describe_model(pipeline.priors, command="", seed=seed),
        count_parameters(fitted),
        sum(term.size for term in terms),
        height + shift,
        transformed=about.labels["y"][0] if np.any(log_jacobian) else "",
        default_priors=(about.default_priors or about.priors_from_data)
        and len(chosen) < factors.size - sum(factors.start[n].size for n in likelihood.latent),
        infinite=tuple(e.name for e in mle.result.estimates if e.status == "infinite"),
        grouped=bool(likelihood.latent),
        fit_checks=replace(check_fit(likelihood, mle, seed), views=()),
    )
    if fitted.draws.sampling.status != "ok":
        remarks.append(f"{NO_POSTERIOR} {fitted.draws.sampling.problem}")
        return replace(candidate, notes=tuple(remarks)), None

    if clause := next((prior.clause for prior in unnormalised(pipeline.priors)), ""):
        remarks.append(f"There is no evidence: {clause}.")
    elif evidence := fitted.log_evidence:
        value, error = evidence.value + shift, evidence.mcse
        candidate = replace(candidate, log_evidence=value, log_evidence_mcse=error)
    else:
        remarks.append(f"{fitted.obstacle or notes.NO_OVERLAP} So there is no evidence.")
    loo: PointwiseLoo | None = None
    if len(factors.likelihood_terms) > len(factors.observed):
        remarks.append(POTENTIAL)
    elif candidate.observations == 1:
        remarks.append(TOO_FEW)
    else:
        loo = cross_validate(fitted, log_jacobian)
        candidate = replace(candidate, loo=loo.summary)
    return replace(candidate, notes=tuple(remarks)), loo.elpd if loo else None


def with_differences(scored: Mapping[str, tuple[Candidate, Array | None]]) -> list[Candidate]:
    """Add the standard errors of the gaps in LOO between the models."""
    pointwise = {name: elpd for name, (_, elpd) in scored.items() if elpd is not None}

    def errors(own: Array) -> dict[str, float]:
        return {
            n: standard_error(own - e, ddof=0) for n, e in pointwise.items() if e.shape == own.shape
        }

    return [
        model if elpd is None else replace(model, loo=replace(model.loo, diff_ses=errors(elpd)))
        for model, elpd in scored.values()
    ]
