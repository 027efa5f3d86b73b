"""The teaching text: what each interval means, how it was made, and what the checks found."""

import math
from collections.abc import Mapping, Sequence

from mle_vs_bayes.numerics.montecarlo.importance import RELIABLE_PARETO_K
from mle_vs_bayes.render.comparison.parameters import Parameter
from mle_vs_bayes.render.page.document import Paragraph
from mle_vs_bayes.render.page.escaping import name
from mle_vs_bayes.render.page.numbers import exact, fixed, percent
from mle_vs_bayes.render.page.phrases import count, names, sentences
from mle_vs_bayes.results.comparison import (
    MATERIAL_END_SHIFT,
    MaximumLikelihood,
    Posterior,
    SamplerReport,
)
from mle_vs_bayes.results.hierarchy import Hierarchy

SENSITIVE = 0.05  # ArviZ's threshold for power-scaling sensitivity.


def confidence(p: Parameter, mle: MaximumLikelihood) -> Paragraph:
    """Say what a confidence interval does and does not claim."""
    level = percent(mle.ci_prob)
    if p.estimate.discrete:
        return Paragraph(
            f"The values of {name(p.name)} whose likelihood is above the usual cutoff: "
            f"{p.confidence_interval()}. The theory behind a {level} confidence interval needs a "
            "continuous parameter, so this range has no guaranteed coverage.",
            lead="Likelihood range.",
            fit="likelihood",
        )
    return Paragraph(
        f"If the model is right and the study were repeated many times, about {level} of the "
        f"intervals made this way would contain the true value. For {p.subject}, these data "
        f"give {p.confidence_interval()}. The {level} describes the method; it is not the "
        "probability that this one interval contains the truth.",
        lead="Confidence interval.",
        fit="likelihood",
    )


def credible(p: Parameter, ci_prob: float) -> Paragraph:
    """Say what a credible interval does and does not claim."""
    level, m = percent(ci_prob), p.marginal
    place = f"lies between {p.value(m.lower)} and {p.value(m.upper)}"
    chance = f"{level}, with {percent((1 - ci_prob) / 2)} left on each side"
    if p.estimate.discrete:
        place = f"is {p.value(m.lower)}" if m.lower == m.upper else f"{place}, ends included,"
        chance = f"at least {level}"
    return Paragraph(
        f"Given the model, the prior and these data, the probability that {p.subject} {place} "
        f"is {chance}. That is a statement about the parameter, and it rests on the prior; it "
        f"does not promise to cover a fixed true value in {level} of repeated studies.",
        lead="Credible interval.",
        fit="posterior",
    )


def cutoff(mle: MaximumLikelihood, hierarchy: Hierarchy | None = None) -> Paragraph:
    """Say how the confidence intervals were cut from the profile likelihood."""
    method = (
        "A confidence interval holds the values whose likelihood, with any other parameters "
        "refitted, stays above a cutoff."
    )
    dof, n = mle.residual_dof, mle.observations
    large_sample = (
        "is from the chi-square distribution with 1 degree of freedom. It is a large-sample "
        "approximation, so coverage can differ from the stated level with few "
        f"{'groups' if hierarchy else 'data'} or near a boundary."
    )
    if hierarchy and hierarchy.dof:
        earlier = (
            f"For {names(list(hierarchy.dof))}, an earlier release made a t interval from REML's "
            "standard error and Satterthwaite's degrees of freedom."
        )
        rest = f"For any other row, a{method[1:]} That cutoff {large_sample}"
        return Paragraph(sentences(earlier, rest), lead="The cutoff.")
    if own := {e.name: e.dof for e in mle.estimates if e.dof > 0}:
        others = [e.name for e in mle.estimates if e.name not in own and e.lower < e.upper]
        rest = f"For {names(others)}, it {large_sample}" if others else ""
        why = (
            "What compares groups, or differs between them, is known only as well as the number of "
            "groups allows, however many rows they have. So an interval can be wider than its SE "
            "suggests."
        )
        text = sentences(method, _t_cutoffs(own), why if hierarchy else "", rest)
        return Paragraph(text, lead="The cutoff.")
    if dof is None:
        return Paragraph(sentences(method, "The cutoff here", large_sample), lead="The cutoff.")
    noise = name(mle.noise_parameter) if mle.noise_parameter else "the noise SD"
    text = (
        "This model is normal noise around a mean with one unknown SD, so the cutoff is from the "
        f"t distribution with {count(dof, 'degree')} of freedom, as in R's lm and nls, and {noise} "
        f"gets its chi-square interval. The MLE of {noise} and the standard errors are smaller "
        f"than R's, because maximum likelihood divides the squared residuals by n = {n:,} where R "
        f"divides by n\u00a0−\u00a0p = {dof:,}. The intervals already allow for that."
    )
    return Paragraph(sentences(method, text), lead="The cutoff.")


def _t_cutoffs(dof: Mapping[str, float]) -> str:
    fewest, most = min(dof, key=dof.__getitem__), max(dof, key=dof.__getitem__)
    low, high = (exact(round(dof[row], 1 if dof[row] < 100 else 0)) for row in (fewest, most))
    degrees = f"{low} degree{'s' * (low != '1')} of freedom"
    if high != low:
        degrees = f"between {low} degrees of freedom (for {name(fewest)}) and {high} ({name(most)})"
    return f"For {names(list(dof))}, the cutoff is from the t distribution, with {degrees}."


def flat_priors(posterior: Posterior, rows: Sequence[Parameter]) -> Paragraph:
    """Say how the priors were taken away, and where they could not be."""
    method = {
        "reweighted": "reweighting the draws",
        "importance": "importance sampling",
        "sampled": "sampling again",
    }.get(posterior.flat_method)
    kept = [p.name for p in rows if p.marginal.prior_kept]
    if method:
        text = sentences(
            "The readings rest on a second posterior, with every prior replaced by a flat one over "
            f"the range that the likelihood allows; it was found by {method}. "
            "The end shift is the larger move of an end of the credible interval, as a share of "
            "the flat-prior interval's width. The data dominate if it is under "
            f"{MATERIAL_END_SHIFT} and the priors do not change whether the interval holds 0. "
            "Flat is one reference, and not a neutral one: it depends on the scale that a "
            "parameter is written on.",
            f"There is no end shift for {names(kept)}: a flat prior would leave the posterior "
            "improper, so the model's own was kept."
            if kept
            else "",
            "Small pulls add up: some combination of the parameters moves by "
            f"{fixed(posterior.joint_shift, 1)} standard errors."
            if posterior.joint_shift >= 0.5 and len(rows) > 1
            else "",
        )
    elif posterior.flat_method:
        text = (
            "The posterior under flat priors is improper or could not be sampled, so there is no "
            "end shift, and no parameter can be said to be free of the prior."
        )
    else:
        text = "That was not measured for this result."
    return Paragraph(text, lead="Taking the priors away.")


def gap() -> Paragraph:
    """Say why the gap between the fits has three parts."""
    return Paragraph(
        "The gap between an MLE and a posterior mean is not all the prior's doing. The prior "
        "shift, from the MLE to the MAP, is how far the priors moved the peak. The shape shift, "
        "from the MAP to the mean, comes from skew and from averaging over the other parameters "
        "instead of maximising; flat priors can have one too, and a prior's bound can make one. "
        "Monte Carlo error is the noise of sampling, and shrinks with more draws."
    )


def power_scaling(posterior: Posterior, rows: Sequence[Parameter]) -> Paragraph:
    """Say what power-scaling found and whether it can be believed, or why there is none."""
    method = (
        "Raising the prior to a power a little above or below 1 strengthens or weakens it; "
        "sensitivity measures how much the posterior then changes. It cannot see a prior's bounds."
    )
    k = posterior.pareto_k
    sensitive = [p.name for p in rows if p.marginal.prior_sensitivity >= SENSITIVE]
    if all(math.isnan(p.marginal.prior_sensitivity) for p in rows):
        found = (
            "It does not apply to this fit. Power-scaling a flat or uniform prior changes "
            "nothing, so it cannot tell whether such a prior matters."
            if posterior.sampling.method in ("nuts", "metropolis")
            else "It was not computed for this fit."
        )
    elif k > RELIABLE_PARETO_K:
        found = (
            f"These sensitivities are unreliable: the weights behind them have a Pareto k of "
            f"{fixed(k)}, above the limit of {RELIABLE_PARETO_K}. Refit with other priors instead."
        )
    else:
        found = sentences(
            f"Sensitivity to the prior reaches ArviZ's threshold of {SENSITIVE} for "
            f"{names(sensitive)}."
            if sensitive
            else f"Sensitivity to the prior stays below ArviZ's threshold of {SENSITIVE}.",
            f"The method passes its own check (Pareto k is {fixed(k)}; the limit is "
            f"{RELIABLE_PARETO_K})."
            if math.isfinite(k)
            else "",
        )
    return Paragraph(sentences(method, found), lead="Power-scaling.")


def sampler(sampling: SamplerReport) -> Paragraph:
    """Say how the posterior was computed and whether it passed its checks."""
    if sampling.method == "exact":
        return Paragraph(
            "Every parameter is discrete, so the posterior was computed exactly, by going through "
            "all the values. There is no sampler to check."
        )
    method = {
        "nuts": "NUTS",
        "metropolis": "An independence Metropolis sampler",
        "compound": "A mix of NUTS and Metropolis steps",
        "given": "These draws were given, not made here. Their sampler",
    }[sampling.method]
    retry = ""
    if sampling.attempts > 1 and not sampling.problem:
        retry = f"This was attempt {sampling.attempts}, with more careful settings than the first"
        accept = sampling.target_accept
        retry += f" (target acceptance {exact(accept)})." if math.isfinite(accept) else "."
    run = f"{method} drew {count(sampling.chains, 'chain')} of {count(sampling.draws, 'draw')}"
    if sampling.method != "metropolis":
        found = sampling.divergences
        run += f", with {count(found, 'divergence') if found else 'no divergences'}"
        run += " on record" * (sampling.method == "given")
    return Paragraph(
        sentences(f"{run}.", retry, sampling.problem),
        lead=f"The draws {'passed' if sampling.status == 'ok' else 'failed'} their checks.",
    )
