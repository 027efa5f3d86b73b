"""A prior with fixed parameters, truncated by Gauss-Legendre quadrature of its density.

`pm.Truncated` needs a CDF, which many families lack, and its rejection sampler gives up on a far
tail. This needs the density alone, and draws by inverting the numerical CDF.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from scipy.special import logsumexp

from mle_vs_bayes.fit.backend.batches import vectorize_over_draws
from mle_vs_bayes.fit.backend.functions import Tensor, constant
from mle_vs_bayes.fit.model.families import CUT
from mle_vs_bayes.numerics.log_density import Array

# Cells widen geometrically from each end and from the centre, so any peak spans many of them.
_DISTANCES = np.logspace(-20, 20, 401)[:, None]
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)
MOST_INTEGERS = 10_000  # An infinite discrete support is summed this far from its lower end.
MIN_CDF_DIFFERENCE = 1e-4  # A smaller one loses digits to cancellation, so quadrature is used.


def truncated(dist: Tensor, indices: Array, lower: Array, upper: Array) -> Tensor | None:
    """Return some elements of a distribution, each within its ends; None if one has no mass there.

    The result has the shape of `indices`, which count in C order.
    """
    centre, chosen = constant(support_point(dist)), indices.ravel()
    lower, upper = (np.reshape(end, indices.shape).astype(float) for end in (lower, upper))

    def of_chosen(method: Callable[..., Tensor], value: Tensor) -> Tensor:
        whole = pt.as_tensor(centre.ravel())[chosen].set(value.ravel()).reshape(centre.shape)
        return method(dist, whole, warn_rvs=False).ravel()[chosen].reshape(value.shape)

    def evaluate(method: Callable[..., Tensor], rows: Array) -> Array:
        value = pt.tensor(dtype=dist.dtype, shape=chosen.shape)
        found = vectorize_over_draws([of_chosen(method, value)], {"value": value})({"value": rows})
        return np.nan_to_num(found[0], nan=-np.inf, neginf=-np.inf, posinf=-np.inf)

    discrete = not dist.dtype.startswith("float")
    if discrete:
        edges = lower.ravel() + np.arange(min(np.max(upper - lower), MOST_INTEGERS) + 2)[:, None]
        log_cells = np.where(edges <= upper.ravel(), evaluate(pm.logp, edges), -np.inf)[:-1]
    else:
        edges = _edges(lower.ravel(), centre.ravel()[chosen], upper.ravel())
        half = np.diff(edges, axis=0) / 2
        nodes = edges[:-1] + half * (1 + _NODES[:, None, None])
        logps = evaluate(pm.logp, nodes.reshape(-1, chosen.size)).reshape(nodes.shape)
        log_cells = logsumexp(logps + np.log(half * _WEIGHTS[:, None, None]), axis=0)
    log_mass = logsumexp(log_cells, axis=0)
    if not np.isfinite(log_mass).all():
        return None
    cdf = np.vstack([np.zeros(chosen.size), np.cumsum(np.exp(log_cells - log_mass), axis=0)])
    if not discrete:
        # Prefer the CDF, since quadrature misses the mass of a singularity at an end.
        with suppress(NotImplementedError):
            ends = np.array([lower.ravel(), upper.ravel()])
            below, above = np.where(np.isinf(ends), ends > 0, np.exp(evaluate(pm.logcdf, ends)))
            log_mass = np.where(above - below > MIN_CDF_DIFFERENCE, np.log(above - below), log_mass)

    def quantiles(levels: Array) -> Array:
        columns = zip(levels.reshape(-1, chosen.size).T, cdf.T, edges.T, strict=True)
        values = np.array([np.interp(*column) for column in columns]).T.reshape(levels.shape)
        return (np.floor(values) if discrete else values).astype(dist.dtype)

    def logp(value: Tensor, *_: Tensor) -> Tensor:
        density = of_chosen(pm.logp, value) - log_mass.reshape(indices.shape)
        return pt.switch((lower <= value) & (value <= upper), density, -np.inf)

    def random(*_: Array, rng: np.random.Generator, size: Any) -> Array:
        return quantiles(np.asarray(rng.random(indices.shape if size is None else size)))

    return pm.CustomDist.dist(
        lower,
        upper,
        logp=logp,
        random=random,
        support_point=lambda *_: pt.as_tensor(quantiles(np.full(indices.shape, 0.5))),
        dtype=dist.dtype,
        class_name=CUT,
        shape=indices.shape,
    )


def _edges(lower: Array, centre: Array, upper: Array) -> Array:
    knots = [lower + _DISTANCES, centre - _DISTANCES, centre + _DISTANCES, upper - _DISTANCES]
    limit = np.abs(centre) + _DISTANCES[-1]
    inside = np.clip(np.vstack([*knots, lower, centre, upper]), lower, upper)
    return np.sort(np.clip(inside, -limit, limit), axis=0)
