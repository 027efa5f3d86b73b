"""The prior of some elements of a variable, validated and truncated to the model's domain."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
from pymc.distributions.distribution import support_point
from pymc.logprob.transforms import Transform

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.backend.functions import Tensor, UndefinedError, constant
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.families import (
    describe,
    facts,
    family,
    integer_range,
    parameters,
)
from mle_vs_bayes.fit.model.priors.text import Prior
from mle_vs_bayes.fit.model.priors.truncation import truncated
from mle_vs_bayes.fit.model.quantities import quantities_of
from mle_vs_bayes.fit.model.ranges.bounds import stands_alone
from mle_vs_bayes.fit.model.ranges.supports import ranges_of
from mle_vs_bayes.fit.model.transforms import (
    Ends,
    between,
    is_circular,
    is_tied,
    ordering,
    overlap,
    support,
    within,
)


@dataclass(frozen=True)
class PriorBlock:
    """A free variable of the new model, standing for some elements of one in the old.

    With no `dist`, they keep the distribution that they had. `texts` has one for each element.
    """

    name: str
    variable: str
    indices: tuple[int, ...]
    dist: Tensor = None
    transform: Transform | None = None
    texts: tuple[str, ...] = ()
    start: np.ndarray | None = None

    @property
    def text(self) -> str:
        return self.texts[0] if self.texts else ""


def replaced_block(
    original: FactoredModel, variable: str, indices: tuple[int, ...], name: str, prior: Prior
) -> PriorBlock:
    """Give some elements the prior that was asked for under `name`."""
    rv, start, ranges = original.model[variable], original.start[variable], ranges_of(original)
    whole, old = len(indices) == start.size, original.model.rvs_to_transforms[rv]
    refuse = f"The prior {name}={prior.text} cannot be used:"
    if not whole and is_tied(original.model, rv):
        raise InputError(
            f"{refuse} the elements of {variable!r} are tied to each other, so give one prior for "
            f"all of {variable!r}."
        )
    shape = start.shape if whole else (len(indices),)
    dist = _checked(prior, shape, rv.dtype, refuse)
    simplex = old is not None and old.name == "simplex"
    if simplex and prior.family == "Flat":
        dist = pm.Dirichlet.dist(np.ones(shape))
    elif simplex != (prior.family == "Dirichlet"):
        raise InputError(
            f"{refuse} Dirichlet is the prior for shares that sum to 1, and only them."
        )
    label, texts = variable if whole else f"{variable}[{indices[0]}]", [prior.text] * len(indices)
    if original.is_discrete([variable]):
        own = integer_range(dist, original.model) or (int(prior.family == "Geometric"), np.inf)
        allowed = ranges.integers(variable)
    elif variable in ranges.supports:
        own, found = constant(list(support(dist))), ranges.of(variable)
        allowed = found.distinct if prior.family == "Flat" else found.defined
    else:
        transform = ranges.transform(variable)
        return PriorBlock(label, variable, indices, dist, transform, tuple(texts), start)
    own = np.broadcast_to(own[0], shape), np.broadcast_to(own[1], shape)
    if ordering(old):
        allowed = np.full(shape, allowed[0].min()), np.full(shape, allowed[1].max())
    block = PriorBlock(label, variable, indices, dist, None, tuple(texts))
    return _truncate(original, block, np.arange(len(indices)).reshape(shape), own, allowed, refuse)


def kept_block(original: FactoredModel, variable: str, indices: tuple[int, ...]) -> PriorBlock:
    """Leave some elements their own prior, as far as the model and its stated bounds allow."""
    model, ranges, start = original.model, ranges_of(original), original.start[variable]
    rv, whole = model[variable], len(indices) == start.size
    label = variable if whole else f"{variable}[others]"
    if not ranges.cuts_prior(variable) and (whole or not stands_alone(original, variable)):
        return PriorBlock(label, variable, indices, None, model.rvs_to_transforms[rv])
    chosen = np.reshape(indices, start.shape if whole else -1)
    texts = describe(rv, model, start.shape)
    block = PriorBlock(label, variable, indices, rv, None, tuple(texts[i] for i in indices))
    refuse = f"The prior of {variable!r} cannot be used:"
    if original.is_discrete([variable]):
        ends = integer_range(rv, model)
        if ends is None:
            return PriorBlock(label, variable, indices)
        own = allowed = np.broadcast_to(ends[0], start.shape), np.broadcast_to(ends[1], start.shape)
    else:
        own, allowed = ranges.supports[variable], ranges.of(variable).defined
    return _truncate(original, block, chosen, _pick(own, chosen), allowed, refuse)


def _truncate(
    original: FactoredModel,
    block: PriorBlock,
    elements: np.ndarray,
    own: Ends,
    allowed: Ends,
    refuse: str,
) -> PriorBlock:
    """Truncate `elements` of a block's distribution from their `own` support to `allowed`."""
    model, variable, dist = original.model, block.variable, block.dist
    places = np.reshape(block.indices, elements.shape)
    allowed = _pick(allowed, places)
    lower, upper = ends = overlap(own, allowed)
    discrete, improper = original.is_discrete([variable]), facts(dist).improper
    for i in np.flatnonzero(lower > upper if discrete else lower >= upper):
        raise InputError(
            f"{refuse} it allows only values from {own[0].flat[i]:g} to {own[1].flat[i]:g}, and "
            f"{quantities_of(original, variable)[block.indices[i]].name!r} must lie between "
            f"{allowed[0].flat[i]:g} and {allowed[1].flat[i]:g}."
        )
    is_truncated, start = (lower != own[0]) | (upper != own[1]), None
    if improper and np.isfinite(ends).all():
        dist = pm.Uniform.dist(lower, upper, shape=elements.shape)
    elif improper:
        dist = pm.Flat.dist(shape=elements.shape)
    elif is_truncated.any() or dist is model[variable]:
        dist = truncated(dist, elements, lower, upper)
        if dist is None:
            raise InputError(
                f"{refuse} it gives no probability to values between {lower.min():g} and "
                f"{upper.max():g}, where {variable!r} must lie."
            )
    old = model.rvs_to_transforms[model[variable]]
    if discrete:
        transform = None
    elif ordering(old):
        transform = ranges_of(original).transform(variable, ends)
        start = within(original.start[variable], ends, ordered=True)
    else:
        wraps = is_circular(old) and family(dist) == "VonMises"
        transform = old if wraps else between(lower, upper)
        start = within(original.start[variable].ravel()[places], ends) if improper else None
    ending = "" if improper else " and renormalised"
    texts = tuple(
        f"{text}, cut to [{a:g}, {b:g}]{ending}" if changed else text
        for text, changed, a, b in zip(
            block.texts, is_truncated.flat, lower.flat, upper.flat, strict=True
        )
    )
    return PriorBlock(block.name, variable, block.indices, dist, transform, texts, start)


def _pick(ends: Ends, indices: np.ndarray) -> Ends:
    return np.asarray(ends[0].ravel()[indices]), np.asarray(ends[1].ravel()[indices])


def _checked(prior: Prior, shape: tuple[int, ...], dtype: str, refuse: str) -> Tensor:
    """Build the distribution, making sure that its kind, size and arguments make sense."""
    continuous = dtype.startswith("float")
    if prior.dist().dtype.startswith("float") != continuous:
        raise InputError(f"{refuse} it must be {'continuous' if continuous else 'discrete'}.")
    try:
        dist = prior.dist(shape=shape)
        value, valid = constant(support_point(dist)), _has_density(dist)
    except (ValueError, TypeError, AssertionError, IndexError, UndefinedError) as error:
        raise InputError(f"{refuse} its arguments do not fit the parameter's shape.") from error
    if value.shape != shape:
        raise InputError(f"{refuse} its arguments do not fit the parameter's shape.")
    if not facts(prior.family).improper and not valid:
        raise InputError(
            f"{refuse} its arguments are not valid for {prior.family}. Scales and shapes must be "
            "positive, and a lower bound must be below the upper."
        )
    return dist


def _has_density(dist: Tensor) -> bool:
    if family(dist) == "Mixture":  # Its support point may lie between its components' supports.
        mixing, *parts = parameters(dist)
        weights = constant(mixing)
        on_simplex = (weights >= 0).all() and np.allclose(weights.sum(axis=-1), 1)
        return bool(on_simplex) and all(map(_has_density, parts))
    return bool(np.isfinite(constant(pm.logp(dist, support_point(dist), warn_rvs=False))).all())
