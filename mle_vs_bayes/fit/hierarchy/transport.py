"""Coordinates in which the effects are close to standard normal, whatever the parameters are.

Given the parameters, each effect is taken as the product of two normal curves: its own distribution
and its data. Where the first is the sharper this is the non-centred form, and where the second is
it is the centred one, so neither has a funnel (Papaspiliopoulos, Roberts and Sköld, 2007). The most
numerous effects, such as the inner level of a nesting, also follow those that share their rows. A
poor guess costs only speed, since the density that is sampled includes the map's Jacobian.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mle_vs_bayes.fit.hierarchy.integrals.terms import Integrand
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.sparse.cholesky import Factor


class Transport(NamedTuple):
    """Functions of the parameters' coordinates, as matrices with a column for each effect.

    Row 0 has the value at `centre`, and the others its slopes. The data's pull is their mean times
    the root of their precision, which stays finite as that vanishes. `log_sharpness` is that
    precision with the other effects held. Each of `followers` shares rows with one of `leaders`,
    and `overlaps` are the cosines between them. The fields may be tensors.
    """

    centre: Any
    own_log_precision: Any
    own_mean: Any
    data_log_precision: Any
    data_pull: Any
    log_sharpness: Any
    overlaps: Any
    followers: Any
    leaders: Any

    def apply(
        self, along: Callable[[Any], Any], follow: Callable[[Any], Any], z: Any, module: Any
    ) -> tuple[Any, Any]:
        """Return the effects and their log precisions.

        `along` evaluates one of the matrices, and `follow` multiplies by that of the overlaps.
        """
        own = module.exp(along(self.own_log_precision))
        root = module.exp(along(self.data_log_precision) / 2)
        precision = own + root**2
        mean = (own * along(self.own_mean) + root * along(self.data_pull)) / precision
        v = mean + z / module.sqrt(precision)
        explained = follow(module.exp(along(self.log_sharpness) / 2) * v)
        return v - root * explained / precision, module.log(precision)

    def carry(self, x: Array, z: Array) -> tuple[Array, Array]:
        """Turn rows of `x` and `z` into effects, with the log Jacobian of that map."""
        offsets = np.insert(x - self.centre, 0, 1.0, axis=1)
        ties = sparse.csr_array((self.overlaps, (self.leaders, self.followers)), (z.shape[1],) * 2)
        v, log_precisions = self.apply(offsets.dot, lambda rows: rows @ ties, z, np)
        return v, -log_precisions.sum(axis=1) / 2


def fit_transport(
    integrand: Integrand,
    unconditional: Callable[[Array], tuple[Array, Factor] | None],
    theta: Callable[[Array], Array],
    centre: Array,
    factor: Array,
    spreads: Array,
) -> Transport:
    """Match the effects' moments at `centre`, and their changes along each coordinate.

    `factor` is a root of the coordinates' covariance. Only the `spreads` among them change the
    data's precision: a coefficient's effect on it does not last once the effects can absorb that.
    """
    plan, colours = integrand.plan, integrand.colours
    follows = colours == np.argmax(np.bincount(colours))
    before = unconditional(theta(centre))
    if before is None or np.any(before[1].plan.rows != before[1].plan.columns):
        follows[:] = False  # Effects that are tied before any data, as in a random walk.
    ends = np.concatenate([[plan.rows, plan.columns], [plan.columns, plan.rows]], axis=1)
    followers, leaders = np.unique(ends[:, follows[ends[0]] & ~follows[ends[1]]], axis=1)
    shared = plan.locate(followers, leaders)

    def parts(x: Array, fixed: Array | None = None) -> tuple[Array, Array]:
        own, mode = unconditional(theta(x)), integrand.mode(theta(x))
        if own is None or mode is None:
            return np.full((5, plan.size), np.nan), np.zeros(len(shared))
        prior = 1 / own[1].inverse[own[1].plan.diagonal]
        matrix = integrand.expansion(theta(x), mode.v)[2]
        held, ties = matrix[plan.diagonal], matrix[shared]
        precision = np.where(follows, held, 1 / mode.factor.inverse[plan.diagonal])
        data, sharpness = (np.maximum(p - prior, 0) + 1e-3 * prior for p in (precision, held))
        if fixed is not None:
            data, sharpness = np.exp(fixed[[2, 4]])
        pull = mode.v * (data + prior) - own[0] * prior
        pull += np.bincount(followers, ties * mode.v[leaders], plan.size)
        values = [np.log(prior), own[0], np.log(data), pull / np.sqrt(data), np.log(sharpness)]
        return np.array(values), ties / np.sqrt(sharpness[followers] * sharpness[leaders])

    middle, overlaps = map(np.nan_to_num, parts(centre))
    widths, changes = 1 / np.linalg.norm(np.linalg.inv(factor), axis=0), []
    for step, is_spread in zip(np.diag(widths / 2), spreads, strict=True):
        fixed = None if is_spread else middle
        changes.append(parts(centre + step, fixed)[0] - parts(centre - step, fixed)[0])
    slopes = np.moveaxis(np.nan_to_num(changes), 0, 1) / widths[:, None]
    matrices = np.concatenate([middle[:, None], slopes], axis=1)
    return Transport(*[centre, *matrices, overlaps, *np.array([followers, leaders], dtype="int64")])
