"""What kind of model this is. It is decided once, here, and the likelihood is chosen by it."""

from dataclasses import dataclass

from pytensor.graph.traversal import ancestors

from mle_vs_bayes.fit.backend.dependence import dependents
from mle_vs_bayes.fit.backend.graphs import inputs_of
from mle_vs_bayes.fit.backend.linearity import is_linear, is_product, peel_link
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.families import facts, family, is_standard, parameters
from mle_vs_bayes.fit.model.unconstrained import UnconstrainedSpace, flat_space


@dataclass(frozen=True)
class Structure:
    """The facts about a model's graph that hold for any data.

    Attributes
    ----------
    space
        The parameters of the likelihood: those that the data or the latent variables depend on.
    latent
        The variables that are integrated out of the likelihood.
    normal
        Whether the likelihood is observed Normals alone, with no discrete parameter.
    canonical_link
        The link of a generalised linear model that has its family's canonical one, and so a
        concave log-likelihood. Otherwise empty.
    linear_mixed
        Whether it is a generalised linear mixed model: each predictor is linear in the latent
        variables and in the unbounded parameters.
    centred_unpooled, non_centred_unpooled
        Whether it has group effects, written in that form, that are treated as fixed effects.
    """

    space: UnconstrainedSpace
    latent: tuple[str, ...]
    normal: bool
    canonical_link: str
    linear_mixed: bool
    centred_unpooled: bool
    non_centred_unpooled: bool


def classify(factors: FactoredModel, latent: tuple[str, ...]) -> Structure:
    """Read a model's structure off its graph, given the variables to integrate out."""
    space = flat_space(factors, _parameters(factors, latent))
    plain = not (space.discrete or factors.has_likelihood_potential)
    centred = factors.hyperparameters and set(factors.parents) & set(factors.in_likelihood)
    return Structure(
        space,
        latent,
        normal=plain and all(family(rv) == "Normal" for rv in factors.model.observed_RVs),
        canonical_link=_canonical_link(space) if plain else "",
        linear_mixed=plain and bool(latent) and _has_linear_predictors(space, latent),
        centred_unpooled=not latent and bool(centred),
        non_centred_unpooled=not latent and _scales_standard_effects(factors),
    )


def _parameters(factors: FactoredModel, latent: tuple[str, ...]) -> list[str]:
    if not latent:
        return factors.in_likelihood
    terms = [factors.log_likelihood, *(factors.prior_terms[name] for name in latent)]
    return [
        name
        for name, value in factors.values.items()
        if name not in latent and dependents(terms, [value]).intersection(terms)
    ]


def _canonical_link(space: UnconstrainedSpace) -> str:
    factors, observed = space.factors, space.factors.model.observed_RVs
    for rv in observed:
        if not (canonical := facts(rv).canonical_link):
            return ""
        link, predictor = peel_link(factors.rvs_to_values(parameters(rv)[-1]))
        # With one probability or rate alone, the link is only a reparameterisation.
        direct = link == "identity" and len(observed) == 1 and space.size == 1
        if not ((link == canonical or direct) and is_linear(predictor, factors.values.values())):
            return ""
    return " and ".join(sorted({facts(rv).canonical_link for rv in observed}))


def _has_linear_predictors(space: UnconstrainedSpace, latent: tuple[str, ...]) -> bool:
    factors, arguments = space.factors, space.factors.arguments
    unbounded = [name for name in space.continuous if space.transforms[name] is None]
    inputs = [factors.values[name] for name in (*latent, *unbounded)]
    if all(is_linear(peel_link(argument)[1], inputs) for argument in arguments):
        return True
    # PyMC mixes the mean of a negative binomial or a gamma with its shape, so look beneath that.
    if not all(facts(rv).has_moments for rv in factors.model.observed_RVs):
        return False
    moving = dependents(arguments, inputs)
    links = {inner for link, inner in map(peel_link, ancestors(arguments)) if link != "identity"}
    predictors = [predictor for predictor in links & moving if is_linear(predictor, inputs)]
    only_way = dependents(arguments, inputs, predictors).isdisjoint(arguments)
    return len(predictors) == 1 and only_way


def _scales_standard_effects(factors: FactoredModel) -> bool:
    """Does a parameter scale a vector of standard normal effects, as in ``tau * z``?"""
    standard = {
        name
        for name in factors.in_likelihood
        if factors.start[name].size > 1
        and name not in factors.parents
        and is_standard(factors.model[name])
    }
    for product in filter(is_product, ancestors(factors.arguments)) if standard else ():
        operands = [set(inputs_of([factor], factors.values)) for factor in product.owner.inputs]
        if any(f and f <= standard for f in operands) and any(f - standard for f in operands):
            return True
    return False
