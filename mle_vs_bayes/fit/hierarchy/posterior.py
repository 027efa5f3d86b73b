"""The posterior of a model with latent variables.

Modes are sought in the marginal posterior, which has no funnel. Where the integral is exact, that
is also what is sampled, and the effects are drawn afterwards (Lai, Domke and Sheldon, 2024).
Otherwise NUTS samples parameters and effects together, in the coordinates of `transport`, so that
no approximate integral enters the draws.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from scipy import sparse

from mle_vs_bayes.fit.backend.composite import Composite
from mle_vs_bayes.fit.backend.functions import (
    CHUNK,
    Data,
    Tensor,
    Values,
    per_model,
    stabilised,
    substitute,
    vectorize_over_draws,
)
from mle_vs_bayes.fit.backend.native import NativeDensity
from mle_vs_bayes.fit.backend.objective import Objective
from mle_vs_bayes.fit.hierarchy.integrals.normal import NormalIntegral
from mle_vs_bayes.fit.hierarchy.joint import flattened
from mle_vs_bayes.fit.hierarchy.likelihood import MarginalLikelihood
from mle_vs_bayes.fit.hierarchy.transport import Transport, fit_transport
from mle_vs_bayes.fit.likelihood.base import NO_STATE
from mle_vs_bayes.fit.model.factors import total
from mle_vs_bayes.fit.sampling.density import LogPosterior
from mle_vs_bayes.numerics.differences import by_differences
from mle_vs_bayes.numerics.log_density import Array, LogDensity


class MarginalPosterior(LogPosterior):
    """The marginal likelihood times the priors. `space` leaves out the latent variables."""

    likelihood: MarginalLikelihood

    @property
    def integrated(self) -> tuple[str, ...]:
        return self.likelihood.latent

    def logp(self, state: Array, *, jacobian: bool) -> LogDensity:
        integral, weight = self.likelihood.integral, np.asarray(float(jacobian))
        assert integral is not None
        evaluate = self._composite.around(
            integral.evaluate, state, weight, data=self.likelihood.data
        )
        return by_differences(evaluate, self.space.max_step)

    def point(self, x: Array, state: Array) -> Values:
        effects = self.likelihood.modes(self.theta(self.space.within_limits(x)))
        return {**super().point(x, state), **effects}

    def theta(self, x: Array) -> Array:
        return self._composite.inner(x, NO_STATE, np.asarray(1.0), data=self.likelihood.data)

    @property
    def exact(self) -> NormalIntegral | None:
        integral = self.likelihood.integral
        return integral if isinstance(integral, NormalIntegral) else None

    def heights(self, x: Array) -> Array:
        """Return the log density of each row of `x`, with the Jacobian, by the exact integral."""
        assert self.exact is not None
        thetas, heights = self._over_rows(x)
        possible = np.isfinite(heights + thetas.sum(axis=1))
        found = np.full(len(x), -np.inf)
        found[possible] = heights[possible] + [self.exact.value(t) for t in thetas[possible]]
        return np.where(np.isfinite(found), found, -np.inf)

    def draw_effects(self, x: Array, rng: np.random.Generator) -> Values:
        """Draw the effects from their normal distribution, given each row of `x` and the data."""
        assert self.exact is not None
        v = np.empty((len(x), self.likelihood.joint.size))
        for row, theta in zip(v, self._over_rows(x)[0], strict=True):
            found = self.exact.conditional(theta)
            assert found is not None
            row[:] = found[0] + found[1].correlate(rng.standard_normal(row.size))
        return self.effects(x, v, lambda _, part: (part, 0.0))[0]

    def with_effects(self, centre: Array, factor: Array) -> "JointPosterior":
        """Return the density for NUTS, given the marginal posterior's centre and widths."""
        likelihood = self.likelihood
        found = fit_transport(
            likelihood.integrand, likelihood.unconditional, self.theta, centre, factor
        )
        return JointPosterior(self, found)

    def effects(
        self, x: Array, z: Array, carry: Callable[[Array, Array], tuple[Array, Any]]
    ) -> tuple[Values, Array]:
        """Return draws of the latent variables, which overwrite `z`, and the log density of `z`.

        `carry` turns rows of `x` and `z` into the effects' coordinates, with its log Jacobian.
        """
        latent, start = self.integrated, self.likelihood.factors.start
        ends = np.cumsum([0, *(start[name].size for name in latent)])
        draws = z if ends[-1] == z.shape[1] else np.empty((len(z), ends[-1]))
        heights, step = np.empty(len(z)), max(1, CHUNK // z.shape[1])
        for part in (slice(first, first + step) for first in range(0, len(z), step)):
            v, log_jacobian = carry(x[part], z[part])
            rows = {"x": x[part], "state": np.zeros((len(v), 0)), "v": v}
            *values, density = self._effects(rows, self.likelihood.data)
            draws[part] = np.concatenate([value.reshape(len(v), -1) for value in values], axis=1)
            heights[part] = density + log_jacobian
        return {
            name: draws[:, first:last].reshape(len(z), *start[name].shape)
            for name, first, last in zip(latent, ends, ends[1:], strict=False)
        }, heights

    @per_model
    def native(self) -> NativeDensity:
        """The joint density of a vector that holds `x`, and then the effects' new coordinates."""
        space, joint, whole = self.space, self.likelihood.joint, pt.dvector("whole")
        x, z, transport = whole[: space.size], whole[space.size :], self.placeholders
        offset = pt.concatenate([pt.ones(1), x - transport.centre])

        def follow(values: Tensor) -> Tensor:
            shares = transport.overlaps * values[transport.leaders]
            return pt.zeros(joint.size)[transport.followers].inc(shares)

        v, log_precisions = transport.apply(lambda matrix: offset @ matrix, follow, z, pt)
        terms = stabilised(joint.bind(total([*joint.data_terms, *joint.effect_terms])))
        value = substitute(terms, {joint.theta: self._theta, joint.v: v}) + self.log_prior
        value = substitute(value - log_precisions.sum() / 2, {space.x: x})
        size = space.size + joint.size
        objective = Objective(value, whole, [self.jacobian_weight], max_step=np.full(size, np.inf))
        return NativeDensity(objective, whole, self.jacobian_weight, size)

    @per_model
    def placeholders(self) -> Transport:
        """Shared variables that stand for the transport in the compiled density."""
        numbers = [np.zeros((0,) * ndim) for ndim in (1, 2, 2, 2, 2, 2, 1)]
        return Transport(*map(pytensor.shared, [*numbers, *np.zeros((2, 0), dtype="int64")]))

    @per_model
    def _theta(self) -> Tensor:
        joint = self.likelihood.joint
        values = flattened([joint.factors.values[name] for name in joint.outer])
        return self.space.bind(self.priors.rewrite_graph(values))

    def _over_rows(self, x: Array) -> list[Array]:
        rows = {"x": x, "state": np.zeros((len(x), 0))}
        return [np.ascontiguousarray(a) for a in self._theta_and_prior(rows, self.likelihood.data)]

    @per_model
    def _theta_and_prior(self) -> Callable[..., list[Array]]:
        prior = substitute(self.log_prior, {self.jacobian_weight: pt.constant(np.float64(1))})
        inputs = {"x": self.space.x, "state": self.space.state}
        return vectorize_over_draws([self._theta, stabilised(prior)], inputs)

    @per_model
    def _composite(self) -> Composite:
        space = self.space
        return Composite(self._theta, self.log_prior, space.x, [space.state, self.jacobian_weight])

    @per_model
    def _effects(self) -> Callable[..., list[Array]]:
        space, joint = self.space, self.likelihood.joint
        graphs = [*(joint.factors.values[name] for name in joint.latent), total(joint.effect_terms)]
        graphs = substitute([joint.bind(graph) for graph in graphs], {joint.theta: self._theta})
        return vectorize_over_draws(graphs, {"x": space.x, "state": space.state, "v": joint.v})


@dataclass(frozen=True)
class JointPosterior:
    """The parameters and the effects together, under one transport."""

    marginal: MarginalPosterior
    transport: Transport

    @property
    def data(self) -> Data:
        own = dict(zip(self.marginal.placeholders, self.transport, strict=True))
        return {**self.marginal.likelihood.data, **own}

    def carry(self, x: Array, z: Array) -> tuple[Array, Array]:
        offsets = np.insert(x - self.transport.centre, 0, 1.0, axis=1)
        *_, overlaps, followers, leaders = self.transport
        ties = sparse.csr_array((overlaps, (leaders, followers)), shape=(z.shape[1],) * 2)
        v, log_precisions = self.transport.apply(offsets.dot, lambda rows: rows @ ties, z, np)
        return v, -log_precisions.sum(axis=1) / 2
