"""Each group effect at the MLE: from its own data alone, and pooled."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mle_vs_bayes.fit.backend.functions import Tensor, Values, function
from mle_vs_bayes.fit.hierarchy.integrals.terms import Integrand, Terms
from mle_vs_bayes.fit.hierarchy.latent import scaled_forms
from mle_vs_bayes.fit.hierarchy.likelihood import MarginalLikelihood
from mle_vs_bayes.fit.model.factors import MOST_PARAMETERS, FactoredModel
from mle_vs_bayes.fit.model.quantities import quantities_of
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.sparse.cholesky import Factor
from mle_vs_bayes.numerics.sparse.patterns import Sparse, SparseJacobian, TooDenseError, joined

# A covariance outside the sparse inverse costs a solve, and only this many are made.
MOST_SOLVES = 500
# A block whose own data settle it converges in far fewer Newton steps than this.
UNPOOLED_STEPS = 40
# More effects than this in one block are crossed or chained, and have no estimate of their own.
LARGEST_BLOCK = 8
# The share of an effect's conditional precision that must come from data, and not from rounding.
LEAST_INFORMATION = 1e-11


@dataclass(frozen=True)
class Effect:
    """A variable as `effects()` shows it: a function of the model's values."""

    variable: str
    names: list[str]
    shape: tuple[int, ...]
    value: Tensor
    source: str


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
                found.append(Effect(label, names, own, tensor, name))
                break
            if own == shape:
                found.append(
                    Effect(f"scaled {name}", [f"scaled {r}" for r in rows], own, tensor, name)
                )
                break
        else:
            found.append(Effect(name, rows, shape, value, name))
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
    columns = {"cond_mode": values(mode), "centre": values(likelihood.centre(theta))}
    with suppress(TooDenseError):
        slopes = _slopes(values, mode, joint.families)
        columns["cond_sd"] = _spread(slopes, factor)
        columns["unpooled"] = _unpooled(likelihood, values, point)
        if likelihood.integral.exact:
            # An SD of 0 leaves its effects' coordinates no data, so it is moved just clear.
            for near in (theta, _with_ordinary_spreads(likelihood, point, 1e-4)):
                if (unknown := np.isnan(columns["unpooled"])).any():
                    freed = _freed(likelihood, partial(values, theta=near), near)
                    columns["unpooled"] = np.where(unknown, freed, columns["unpooled"])
    return columns


def _slopes(values: Callable[[Array], Array], mode: Array, families: Array) -> Sparse:
    """Return the derivative of each effect by each coordinate."""
    return SparseJacobian.of(values, mode, families, MOST_PARAMETERS)(values, mode)


def _covariances(factor: Factor, i: Array, j: Array) -> Array:
    places = factor.plan.locate(i, j)
    found, every = np.where(places < 0, np.nan, factor.inverse[places]), np.arange(factor.plan.size)
    for column in np.unique(j[places < 0])[:MOST_SOLVES]:
        found[j == column] = factor.solve(every == column)[i[j == column]]
    return found


def _spread(slopes: Sparse, factor: Factor) -> Array:
    """Carry the coordinates' conditional covariance over to the effects."""
    every = np.arange(slopes.shape[0])
    row, first, second = joined(every, every, slopes.indptr)
    covariances = _covariances(factor, slopes.indices[first], slopes.indices[second])
    return np.sqrt(
        np.bincount(row, slopes.data[first] * slopes.data[second] * covariances, len(every))
    )


def _with_ordinary_spreads(likelihood: MarginalLikelihood, point: Values, share: float) -> Array:
    """Return `theta` with the hyperparameters moved a share of the way to values clear of 0."""
    joint, factors = likelihood.joint, likelihood.factors
    hyper = likelihood.hyperparameters
    moved = share * joint.pack(
        {n: np.full(factors.start[n].shape, n in hyper) for n in joint.outer}
    )
    return (1 - moved) * joint.pack(point) + moved * likelihood.integrator.trials[1]


def _freed(likelihood: MarginalLikelihood, values: Callable[[Array], Array], theta: Array) -> Array:
    """Give each effect as if its group alone had no distribution, where the integral is exact.

    The effects that it is nested in or crossed with keep theirs. A group's standard normal
    coordinates, with conditional mean m and covariance S, then peak at u = inv(I - S) m, and every
    coordinate moves by its covariance with them times u.
    """
    assert likelihood.integral is not None
    joint, found = likelihood.joint, likelihood.integral.conditional(theta)
    if found is None:
        raise TooDenseError
    (mode, factor), families = found, joint.families
    slopes = _slopes(values, mode, families)
    rows, columns = slopes.tocoo().coords
    # A centred effect also moves with those above it, which come before it.
    last = np.zeros(slopes.shape[0], dtype=int)
    np.maximum.at(last, rows, columns)
    own = families[columns] == families[last][rows]
    ties = sparse.csr_array((own[own], (last[rows[own]], columns[own])), (mode.size,) * 2)
    group = connected_components(ties, directed=False)[1]
    standard = np.array([form.is_standard_normal for form in joint.forms.values()])
    sizes = np.where(standard[families], np.bincount(group)[group], 0)
    effects = np.full(len(last), np.nan)
    for size in np.intersect1d(sizes, 1 + np.arange(LARGEST_BLOCK)):
        (chosen,) = np.nonzero(sizes == size)
        members = chosen[np.argsort(group[chosen], kind="stable")].reshape(-1, size)
        pairs = np.broadcast_arrays(members[:, :, None], members[:, None])
        S = _covariances(factor, *map(np.ravel, pairs)).reshape(-1, size, size)
        informed = np.nan_to_num(np.eye(size) - S)
        settled = np.linalg.eigvalsh(informed)[:, 0] > LEAST_INFORMATION
        u = np.full(members.shape, np.nan)
        u[settled] = np.linalg.solve(informed[settled], mode[members[settled], None])[..., 0]
        here = sizes[last[rows]] == size
        which = np.searchsorted(group[members[:, 0]], group[last[rows[here]]])
        ends = np.repeat(columns[here], size), members[which].ravel()
        moves = np.sum(_covariances(factor, *ends).reshape(-1, size) * u[which], axis=1)
        changes = np.bincount(rows[here], slopes.data[here] * moves, len(last))
        effects[rows[here]] = changes[rows[here]]
    return values(mode) + effects


def _unpooled(
    likelihood: MarginalLikelihood, values: Callable[[Array, Array], Array], point: Values
) -> Array:
    """Fit each block of effects to its own data, with the rest of the model at the MLE.

    The hyperparameters only choose the coordinates here, so they take values that are clear of 0.
    """
    joint, trial = likelihood.joint, likelihood.integrator.trials[1]
    theta = _with_ordinary_spreads(likelihood, point, 1.0)
    terms = Terms(joint, joint.data_terms)
    integrand = Integrand(terms, likelihood.data, trial)
    sizes = np.bincount(integrand.block)
    if sizes.min() > LARGEST_BLOCK:
        return np.full_like(values(integrand.start, theta), np.nan)
    # From two starts, since what the data do not settle stays where it began or runs away.
    starts = integrand.start, integrand.start + 0.05 * np.cos(np.arange(joint.size))
    (one, settled), (other, _) = (
        integrand.maximise_blocks(theta, v, UNPOOLED_STEPS) for v in starts
    )
    apart = np.bincount(integrand.block, np.abs(one - other) > 1e-5 * (1e-3 + np.abs(one)))
    known = (settled & (apart == 0) & (sizes <= LARGEST_BLOCK))[integrand.block]
    found = values(one, theta)
    return np.where(found == values(one + np.where(known, 0, 0.37), theta), found, np.nan)
