"""Each group effect at the MLE: from its own data alone, and pooled."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mle_vs_bayes.fit.graph.functions import Tensor, Values, function
from mle_vs_bayes.fit.likelihood.marginal.likelihood import MarginalLikelihood
from mle_vs_bayes.fit.likelihood.marginal.terms import Integrand, Terms
from mle_vs_bayes.fit.model.factors import MOST_PARAMETERS, FactoredModel
from mle_vs_bayes.fit.model.latent import hyperparameters_of, scaled_forms
from mle_vs_bayes.fit.model.quantities import quantities_of
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.sparse_cholesky import Factor
from mle_vs_bayes.numerics.sparsity import TooDenseError, dependence, joined

MOST_SOLVES = 500
UNPOOLED_STEPS = 40
LARGEST_BLOCK = 8


@dataclass(frozen=True)
class Effect:
    """A variable as `effects()` shows it: a function of the model's values."""

    variable: str
    names: list[str]
    shape: tuple[int, ...]
    value: Tensor


def shown_effects(factors: FactoredModel, latent: tuple[str, ...]) -> list[Effect]:
    """Show a non-centred variable once it is scaled, so that both forms of a model read alike."""
    terms = [*factors.likelihood_terms.values(), *(factors.prior_terms[name] for name in latent)]
    scaled, found = list(scaled_forms(factors, terms)), []
    for name in latent:
        value, shape = factors.values[name], factors.start[name].shape
        rows = [quantity.name for quantity in quantities_of(factors, name)]
        products = [product for source, product in scaled if source == name]
        options: list[tuple[str, Tensor]] = [("", product) for product in products]
        if products:
            named = [(d.name, factors.rvs_to_values(d)) for d in factors.model.deterministics]
            options = [
                (n, t) for n, t in named if name in dict(scaled_forms(factors, [t]))
            ] + options
        for label, tensor in options:
            own = factors.evaluate([tensor], factors.start)[0].shape
            if label and np.prod(own) == np.prod(shape):
                names = [quantity.name for quantity in quantities_of(factors, label)]
                found.append(Effect(label, names, own, tensor))
                break
            if own == shape:
                found.append(Effect(f"scaled {name}", [f"scaled {r}" for r in rows], own, tensor))
                break
        else:
            found.append(Effect(name, rows, shape, value))
    return list({effect.variable: effect for effect in found}.values())


def at_maximum(
    likelihood: MarginalLikelihood, effects: list[Effect], point: Values
) -> dict[str, Array]:
    """Return the columns that do not need the posterior, for all the effects end to end."""
    assert likelihood.integral is not None
    joint, data = likelihood.joint, likelihood.data
    theta = joint.pack(point)
    if (found := likelihood.integral.conditional(theta)) is None:
        return {}
    compiled = function([joint.theta, joint.v], joint.vector([effect.value for effect in effects]))

    def values(v: Array, theta: Array = theta) -> Array:
        return compiled(theta, v, data=data)

    mode, factor = found
    columns = {"cond_mode": values(mode), "centre": values(_centre(likelihood, theta))}
    try:
        columns["cond_sd"] = _spread(values, mode, factor, joint.families)
        columns["unpooled"] = _unpooled(likelihood, values, point)
    except TooDenseError:
        pass
    return columns


def _centre(likelihood: MarginalLikelihood, theta: Array) -> Array:
    """Return the coordinates at the peak of the effects' own distribution."""
    if all(form.start is None for form in likelihood.joint.forms.values()):
        return np.zeros(likelihood.joint.size)
    found = likelihood.unconditional(theta)
    return found[0] if found else np.full(likelihood.joint.size, np.nan)


def _spread(
    values: Callable[[Array], Array], mode: Array, factor: Factor, families: Array
) -> Array:
    """Carry the coordinates' conditional covariance over to the effects."""
    centre, uneven = values(mode), np.random.default_rng(0).uniform(1, 2, mode.size)
    pattern, colours = dependence(
        lambda moved: values(mode + uneven * moved) != centre, families, MOST_PARAMETERS
    )
    steps = 1e-4 * (colours == np.arange(colours.max() + 1)[:, None])
    changes = np.array([values(mode + step) - values(mode - step) for step in steps]) / 2e-4
    rows, columns = pattern.tocoo().coords
    slopes, every = changes[colours[columns], rows], np.arange(len(centre))
    row, first, second = joined(every, every, pattern.indptr)
    i, j = columns[first], columns[second]
    places = factor.plan.locate(i, j)
    covariances = np.where(places < 0, np.nan, factor.inverse[places])
    for column in np.unique(j[places < 0])[:MOST_SOLVES]:
        covariances[j == column] = factor.solve(np.arange(mode.size) == column)[i[j == column]]
    return np.sqrt(np.bincount(row, slopes[first] * slopes[second] * covariances, len(centre)))


def _unpooled(
    likelihood: MarginalLikelihood, values: Callable[[Array, Array], Array], point: Values
) -> Array:
    """Fit each block of effects to its own data, with the rest of the model at the MLE.

    The hyperparameters only choose the coordinates here, so they take values that are clear of 0.
    """
    joint, factors, trial = likelihood.joint, likelihood.factors, likelihood.trials[1]
    hyper = {n for name in likelihood.latent for n in hyperparameters_of(factors, name)}
    spreads = joint.pack({n: np.full(factors.start[n].shape, n in hyper) for n in joint.outer})
    theta = np.where(spreads > 0, trial, joint.pack(point))
    terms = Terms(joint, joint.data_terms)
    integrand = Integrand(terms, likelihood.data, trial)
    sizes = np.bincount(integrand.block)
    if sizes.min() > LARGEST_BLOCK:
        raise TooDenseError
    # From two starts, since what the data do not settle stays where it began or runs away.
    starts = integrand.start, integrand.start + 0.05 * np.cos(np.arange(joint.size))
    (one, settled), (other, _) = (integrand.climb_alone(theta, v, UNPOOLED_STEPS) for v in starts)
    apart = np.bincount(integrand.block, np.abs(one - other) > 1e-5 * (1e-3 + np.abs(one)))
    known = (settled & (apart == 0) & (sizes <= LARGEST_BLOCK))[integrand.block]
    found = values(one, theta)
    return np.where(found == values(one + np.where(known, 0, 0.37), theta), found, np.nan)
