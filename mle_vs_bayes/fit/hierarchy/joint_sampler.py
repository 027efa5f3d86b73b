"""Sample parameters and effects together, so that no approximate integral enters the draws.

Metropolis steps from the `approximating` model are the cheapest way. Next is NUTS, in the
coordinates of that model's `whitening`, or in those of `transport`, which any model has.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pytensor
import pytensor.tensor as pt

from mle_vs_bayes.fit.backend.caching import per_model
from mle_vs_bayes.fit.backend.functions import Tensor
from mle_vs_bayes.fit.backend.graphs import stabilised, substitute, total
from mle_vs_bayes.fit.backend.native import NativeDensity
from mle_vs_bayes.fit.backend.nuts import Nuts, Trace
from mle_vs_bayes.fit.backend.objective import Objective
from mle_vs_bayes.fit.hierarchy.approximating import Approximation
from mle_vs_bayes.fit.hierarchy.integrals.terms import TermwiseIntegral
from mle_vs_bayes.fit.hierarchy.transport import Transport, fit_transport
from mle_vs_bayes.fit.hierarchy.whitening import Coefficients, Whitening, layout, pulled_back
from mle_vs_bayes.fit.sampling.attempts import Attempt
from mle_vs_bayes.fit.sampling.density import Method, by_metropolis
from mle_vs_bayes.fit.sampling.draws import Request
from mle_vs_bayes.fit.sampling.preconditioner import Preconditioner
from mle_vs_bayes.numerics.log_density import Array

if TYPE_CHECKING:
    from mle_vs_bayes.fit.hierarchy.posterior import MarginalPosterior

# The least effective share of a proposal for the parameters and the effects together.
SHARE_TO_BEAT_NUTS = 0.25
# So many uncorrelated effects fix their SDs well enough for a transport, whose steps are cheaper.
MANY_EFFECTS = 60
# Parabolas overstate what a separated group's rows say, and NUTS then diverges. So they get only
# this share of their weight, at first and after divergences.
TRUST, TRUST_AFTER_DIVERGENCES = 0.35, 0.15
# Models that need whitening have walls, at which longer steps mostly diverge.
LEAST_ACCEPTANCE = 0.95

# Turns rows of `x` and `z` into the effects' coordinates, with its log Jacobian.
type Carry = Callable[[Array, Array], tuple[Array, Any]]


def as_they_are(_: Array, v: Array) -> tuple[Array, float]:
    return v, 0.0


@dataclass(frozen=True)
class JointSampler:
    """Draws rows that hold the `marginal` posterior's `x`, and then a `z` for each effect."""

    marginal: "MarginalPosterior"
    around: Preconditioner
    rng: np.random.Generator

    @property
    def compiled(self) -> dict[Any, Any]:
        return self.marginal.compiled

    def trace(self, attempt: Attempt, request: Request) -> tuple[Method, Trace, Carry, float]:
        """Make one attempt. The number is the acceptance that NUTS aimed at."""
        marginal, space, around, rng = self.marginal, self.marginal.space, self.around, self.rng
        if attempt.metropolis and (near := self._approximation()):
            funnel = marginal.funnel(around)
            if fitted := near.proposal(around, space.is_log, funnel, SHARE_TO_BEAT_NUTS, rng):
                trace = by_metropolis(near.logp_many, *fitted, attempt, request, rng)
                return "metropolis", trace, near.carry, np.nan
        effects = marginal.likelihood.joint.size
        nuts = marginal.nuts(attempt, around, request, rng, effects)
        simple = attempt.metropolis and effects > MANY_EFFECTS and not space.is_logit.any()
        trust = TRUST_AFTER_DIVERGENCES if attempt.after_divergences else TRUST
        careful = replace(nuts, target_accept=max(nuts.target_accept, LEAST_ACCEPTANCE))
        if not simple and (whitened := self._whitened(careful, trust)):
            return "nuts", whitened, as_they_are, careful.target_accept
        transport = self.transport()
        data = {**marginal.likelihood.data, **dict(zip(self._slots, transport, strict=True))}
        return "nuts", nuts.native(self._transported, data), transport.carry, nuts.target_accept

    def transport(self) -> Transport:
        marginal, integral = self.marginal, self.marginal.integral
        assert isinstance(integral, TermwiseIntegral)
        return fit_transport(
            integral.integrand,
            marginal.likelihood.unconditional,
            marginal.theta,
            self.around.centre,
            self.around.factor,
            marginal.space.is_transformed,
        )

    def _approximation(self, trust: float = 1.0) -> Approximation | None:
        marginal, model = self.marginal, self.marginal.likelihood.approximating
        if model is None or len(self.around.modes) > 1:
            return None
        centre, data = self.around.centre, marginal.likelihood.data
        return model.around(centre, marginal.integral, marginal.parts, data, self.rng, trust)

    def _whitened(self, nuts: Nuts, trust: float) -> Trace | None:
        """Return draws of `x` and the effects themselves, with the log density of those."""
        space, near = self.marginal.space, self._approximation(trust)
        if not near or not (found := Coefficients.of(near, self.around, ~space.is_transformed)):
            return None
        if (key := layout(near.normal, found)) not in self.compiled:
            new = Whitening(near.normal, found, space.x, self.marginal.theta_graph)
            self.compiled[key] = new, self._density(new.whole, new.x, new.v, new.log_jacobian)
        whitening, density = self.compiled[key]
        data = whitening.data(near.normal, found)
        if density.taped(data) is None:  # Numba would take half a minute over this graph.
            return None
        whitened = whitening.map.given(data=data)
        nuts = pulled_back(nuts, whitened, found.places, near.noise.count)
        if not np.isfinite(nuts.factor).all():  # Rounding left the coefficients no precision.
            return None
        whole, stats = nuts.native(density, data)
        x, v, log_jacobian = whitened.many(whole)
        logp = stats["logp"] - log_jacobian.reshape(nuts.chains, -1)
        return np.hstack([x, v]), {**stats, "logp": logp}

    @per_model
    def _transported(self) -> NativeDensity:
        size, whole, transport = self.marginal.space.size, pt.dvector("whole"), self._slots
        x, z = whole[:size], whole[size:]
        offset = pt.concatenate([pt.ones(1), x - transport.centre])

        def follow(values: Tensor) -> Tensor:
            shares = transport.overlaps * values[transport.leaders]
            return pt.zeros(self.marginal.likelihood.joint.size)[transport.followers].inc(shares)

        v, log_precisions = transport.apply(lambda matrix: offset @ matrix, follow, z, pt)
        return self._density(whole, x, v, -log_precisions.sum() / 2)

    @per_model
    def _slots(self) -> Transport:
        """Shared variables that stand for the transport in the compiled density."""
        numbers = [np.zeros((0,) * ndim) for ndim in (1, 2, 2, 2, 2, 2, 1)]
        return Transport(*map(pytensor.shared, [*numbers, *np.zeros((2, 0), dtype="int64")]))

    def _density(self, whole: Tensor, x: Tensor, v: Tensor, log_jacobian: Tensor) -> NativeDensity:
        """Return the density of `whole`, given its map to `x` and the effects."""
        marginal, joint = self.marginal, self.marginal.likelihood.joint
        terms = stabilised(joint.bind(total([*joint.data_terms, *joint.effect_terms])))
        value = substitute(terms, {joint.theta: marginal.theta_graph, joint.v: v})
        value = substitute(value + marginal.log_prior + log_jacobian, {marginal.space.x: x})
        size, weight = marginal.space.size + joint.size, marginal.jacobian_weight
        objective = Objective(value, whole, [weight], max_step=np.full(size, np.inf))
        return NativeDensity(objective, whole, weight, size)
