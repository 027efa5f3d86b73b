"""Coordinates in which an `approximating` model's coefficients and effects are standard normal.

Given the other parameters, those are jointly normal, and their precision is factorised inside the
graph that NUTS differentiates. That straightens the funnel of a few groups, and the ridge between
a group's intercept and its slope, at every SD and correlation. The density that is sampled is the
true one with the map's Jacobian, so the approximation costs only speed.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytensor
import pytensor.tensor as pt

from mle_vs_bayes.fit.backend.functions import Data, Tensor
from mle_vs_bayes.fit.backend.graphs import substitute
from mle_vs_bayes.fit.backend.nuts import Nuts
from mle_vs_bayes.fit.backend.repeated import Partial, Repeated
from mle_vs_bayes.fit.hierarchy.approximating import Approximation
from mle_vs_bayes.fit.hierarchy.integrals.normal import NormalIntegral
from mle_vs_bayes.fit.sampling.preconditioner import Preconditioner
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.sparse.cholesky import Elimination

# A flat prior is given this share of the posterior's precision, since the data's may vanish.
LEAST_PRIOR = 0.02
# Each gradient costs the unknowns times the coefficients squared. More would not repay itself.
MOST_PRODUCTS = 50_000


class Coefficients(NamedTuple):
    """The places in `x` of the parameters that move the residuals e, and are not transformed.

    `pulls` is C times their slopes in e. Their `precision` and their prior's `score` are those at
    `centre`, with the effects held.
    """

    places: Array
    centre: Array
    pulls: Array
    precision: Array
    score: Array

    @classmethod
    def of(cls, near: Approximation, around: Preconditioner, free: Array) -> "Coefficients | None":
        def at(x: Array) -> Array:
            theta, log_prior = near.parts(x)
            return np.append(near.normal.residuals(theta), log_prior)

        centre, sds = around.centre, np.linalg.norm(around.factor, axis=1)
        up, down = (np.array([*map(at, centre + side * np.diag(sds))]).T for side in (1, -1))
        slopes, bends = (up - down) / (2 * sds), 2 * at(centre)[-1] - up[-1] - down[-1]
        (places,) = np.nonzero(free & slopes[:-1].any(axis=0) & np.isfinite(bends))
        if not 0 < (near.noise.count + places.size) * places.size**2 <= MOST_PRODUCTS:
            return None
        design, prior = slopes[:-1, places], (np.maximum(bends, LEAST_PRIOR) / sds**2)[places]
        pulls = near.normal.products @ design
        return cls(places, centre, pulls, design.T @ pulls + np.diag(prior), slopes[-1, places])


class Whitening:
    """The map from `whole` to `x` and the effects `v`, for all data sets of one layout.

    `whole` is `x` with its coefficients standardised, followed by the standardised effects.
    `theta` is a function of the tensor `x`.
    """

    def __init__(
        self, normal: NormalIntegral, found: Coefficients, x: Tensor, theta: Tensor
    ) -> None:
        self._slots = [pytensor.shared(np.asarray(n, float)) for n in _numbers(normal, found)]
        centre, pulls, precision, score, products, weights, *centres = self._slots
        self.whole, places, plan = pt.dvector("whole"), found.places, normal.batch_plan
        assert plan is not None
        own, z = self.whole[: found.centre.size], self.whole[found.centre.size :]
        held = own[places].set(centre[places])
        inputs = [substitute(theta, {x: held}), pt.as_tensor(normal.steps), *centres]
        steps = substitute(normal.model.batch, dict(zip(normal.model.inputs, inputs, strict=True)))
        offset, slopes = normal.linearised(steps)

        entries = normal.products.tocoo()
        weighted = pt.zeros(entries.shape[0])[entries.row].inc(products * offset[entries.col])
        sides = slopes[:, None] * pt.concatenate([pulls, weighted[:, None]], 1)[normal.rows]
        sides = pt.zeros((plan.size, places.size + 1))[normal.columns].inc(sides)
        values = weights * slopes[normal.first] * slopes[normal.second]
        pivots, ratios, sides = _eliminated(plan, values, sides)

        # With the effects eliminated, a dense system is left for the coefficients.
        solved = sides / pivots[:, None]
        absorbed = sides[:, :-1].T @ solved
        root = pt.linalg.cholesky(precision - absorbed[:, :-1])
        mean = pt.linalg.solve_triangular(
            root, score - offset @ pulls + absorbed[:, -1], lower=True
        )
        moves = pt.linalg.solve_triangular(root.T, mean + own[places], lower=False)
        v = z / pt.sqrt(pivots) - solved[:, :-1] @ moves - solved[:, -1]
        for stage, ratio in zip(plan.stages[::-1], ratios[::-1], strict=True):
            v = v[stage.pivots[stage.column]].inc(-ratio * v[stage.row])
        self.x, self.v = held[places].inc(moves), v
        self.log_jacobian = -pt.log(pivots).sum() / 2 - pt.log(pt.diagonal(root)).sum()
        self.map = Repeated([self.whole], [self.x, self.v, self.log_jacobian])

    def data(self, normal: NormalIntegral, found: Coefficients) -> Data:
        return {**normal.data, **dict(zip(self._slots, _numbers(normal, found), strict=True))}


def layout(normal: NormalIntegral, found: Coefficients) -> bytes:
    """Return what two data sets must share, to share a `Whitening`."""
    pattern = normal.products.indptr, normal.products.indices, normal.rows, normal.columns
    return b" ".join(part.tobytes() for part in (*pattern, normal.steps, found.places))


def pulled_back(nuts: Nuts, whitened: Partial, places: Array, effects: int) -> Nuts:
    """Express a run's centre and factor, which are for `x`, in the standardised coefficients."""

    def x_of(own: Array) -> Array:
        return whitened(np.append(own, np.zeros(effects)))[0]

    centre, steps = nuts.centre.copy(), np.diag(1e-3 * np.linalg.norm(nuts.factor, axis=1))
    centre[places], steps[places, places] = 0, 1
    for_x = np.array([x_of(centre + step) - x_of(centre - step) for step in steps]).T / 2
    return replace(nuts, centre=centre, factor=steps @ np.linalg.solve(for_x, nuts.factor))


def _numbers(normal: NormalIntegral, found: Coefficients) -> list[Array]:
    return [*found[1:], normal.products.data, normal.weights, *normal.centres]


def _eliminated(
    plan: Elimination, values: Tensor, sides: Tensor
) -> tuple[Tensor, list[Tensor], Tensor]:
    """Follow a plan with tensors. Return D, each stage's part of L, and `sides` over L."""
    stored, ratios = pt.zeros(plan.length)[plan.places].inc(values), []
    for stage in plan.stages:
        ratio = stored[stage.below] / stored[stage.diagonal][stage.column]
        stored = stored[stage.targets].inc(-ratio[stage.first] * stored[stage.below][stage.second])
        sides = sides[stage.row].inc(-ratio[:, None] * sides[stage.pivots[stage.column]])
        ratios.append(ratio)
    return stored[plan.diagonal], ratios, sides
