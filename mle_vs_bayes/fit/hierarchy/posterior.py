"""The posterior of a model with latent variables.

Modes are sought in the marginal posterior, which has no funnel. Where the integral is exact, that
is also what is sampled, and the effects are drawn afterwards (Lai, Domke and Sheldon, 2024).
Otherwise parameters and effects are sampled together, so that no approximate integral enters the
draws: by Metropolis steps from the `approximating` model, or by NUTS in the coordinates of
`transport`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from scipy import sparse

from mle_vs_bayes.fit.backend.batches import chunks, vectorize_over_draws
from mle_vs_bayes.fit.backend.caching import per_model
from mle_vs_bayes.fit.backend.composite import Composite
from mle_vs_bayes.fit.backend.functions import Data, Tensor, Values
from mle_vs_bayes.fit.backend.graphs import flattened, stabilised, substitute, total
from mle_vs_bayes.fit.backend.native import NativeDensity
from mle_vs_bayes.fit.backend.nuts import Nuts, Trace
from mle_vs_bayes.fit.backend.objective import Objective
from mle_vs_bayes.fit.backend.repeated import Partial
from mle_vs_bayes.fit.hierarchy.integrals.base import Integral
from mle_vs_bayes.fit.hierarchy.integrals.terms import TermwiseIntegral
from mle_vs_bayes.fit.hierarchy.likelihood import MarginalLikelihood
from mle_vs_bayes.fit.hierarchy.pilot import Ascent
from mle_vs_bayes.fit.hierarchy.transport import Transport, fit_transport
from mle_vs_bayes.fit.model.unconstrained import NO_STATE, no_states
from mle_vs_bayes.fit.sampling.attempts import Attempt, Remedy
from mle_vs_bayes.fit.sampling.density import LogPosterior, by_metropolis
from mle_vs_bayes.fit.sampling.draws import Draws, Request
from mle_vs_bayes.fit.sampling.preconditioner import Preconditioner
from mle_vs_bayes.numerics.log_density import Array, LogDensity
from mle_vs_bayes.numerics.montecarlo.funnel import Funnel
from mle_vs_bayes.numerics.optimise.ascent import OptimizeResult

# The first two are Metropolis runs, and NUTS through Python is too slow for much thinning.
EXACT_LADDER = (
    Attempt(0.85, 150, 1, metropolis=True),
    Attempt(0.9, 300, 2, metropolis=True),
    Attempt(0.95, 300, 1),
    Attempt(0.95, 300, 4),
)
# Under a transport the coordinates are whitened already, and long tuning would add nothing.
JOINT_LADDER = (
    Attempt(0.9, 150, 1, metropolis=True),
    Attempt(0.97, 300, 2, metropolis=True),
    Attempt(0.995, 400, 3, metropolis=True),
    Attempt(0.995, 500, 10),
)


# The least effective shares of a proposal for the parameters and the effects together.
SHARE_TO_BEAT_NUTS, SHARE_AFTER_DIVERGENCES = 0.25, 0.02
# One heavy weight can spoil a proposal's fit, and another fit costs far less than careful NUTS.
FITS_AFTER_DIVERGENCES = 3

type Carry = Callable[[Array, Array], tuple[Array, Any]]


class MarginalPosterior(LogPosterior):
    """The marginal likelihood times the priors. `space` leaves out the latent variables."""

    likelihood: MarginalLikelihood

    @property
    def integral(self) -> Integral:
        assert self.likelihood.integral is not None
        return self.likelihood.integral

    def logp(self, state: Array, *, jacobian: bool) -> LogDensity:
        integral, settings = self.integral, (state, np.asarray(float(jacobian)))
        return self._composite.around(
            integral.evaluate,
            integral.logp_many,
            self.space.max_step,
            *settings,
            data=self.likelihood.data,
        )

    def recorded_logp(self, x: Array, given_effects: Array) -> Array:
        return self.sum_over_states().logp_many(x) if self.integral.exact else given_effects

    def point(self, x: Array, state: Array) -> Values:
        theta = self.theta(self.space.clip_infinite(x))
        return {**super().point(x, state), **self.likelihood.modes_at(theta)}

    def maximise(self, logp: LogDensity, x: Array) -> OptimizeResult:
        """Come near by quasi-Newton steps, since each Hessian costs many integrals."""
        own, start = self.likelihood.space, self.place(self.likelihood.factors.start)
        for axis in np.eye(x.size, dtype=bool)[logp.saturated(x)]:  # The MLE may be at a limit.
            x = max(x, np.where(axis, start, x), key=logp.value)
        if self.likelihood.structure.linear_mixed and np.isfinite(logp.value(x)):
            alike = self.space.slices == own.slices and np.array_equal(
                self.space.ranges, own.ranges
            )
            x = Ascent.around(logp, x, self.likelihood.fold if alike else None)(logp, x)[0]
        return super().maximise(logp, x)

    def theta(self, x: Array) -> Array:
        """Return the parameters as the integrals take them, at a point or at each row."""
        return self._parts(x)[0] if x.ndim == 1 else self._parts.many(x)[0]

    @property
    def _parts(self) -> Partial:
        return self._composite.parts(NO_STATE, np.asarray(1.0), data=self.likelihood.data)

    # Sampling.

    @property
    def ladder(self) -> Sequence[Attempt]:  # type: ignore[override]
        return EXACT_LADDER if self.integral.exact else JOINT_LADDER

    def remedy(self, around: Preconditioner) -> Remedy:
        """Beside effects, a stretch diverges."""
        return "none" if len(around.modes) > 1 else "rewhiten"

    def draw(
        self, attempt: Attempt, around: Preconditioner, request: Request, rng: np.random.Generator
    ) -> Draws:
        if self.integral.exact:
            method, (x, stats) = self._trace(attempt, around, request, rng)
            rows = {name for quantity in self.likelihood.quantities for name in quantity.inputs}
            wanted = request.effects or not rows.isdisjoint(self.integrated)
            effects, effects_logp = self._effects_given(x, rng) if wanted else {}, np.zeros(len(x))
        else:
            proposed = self._proposed(attempt, around, request, rng) if attempt.metropolis else None
            method = "metropolis" if proposed else "nuts"
            (whole, stats), carry = proposed or self._transported(attempt, around, request, rng)
            x = whole[:, : self.space.size].copy()
            effects, effects_logp = self.effects(x, whole[:, self.space.size :], carry)
        draws = self.as_draws(method, {**self.space.constrain_draws(x), **effects}, stats, x=x)
        return replace(draws, logp=stats["logp"].ravel() - effects_logp)

    def _transported(
        self, attempt: Attempt, around: Preconditioner, request: Request, rng: np.random.Generator
    ) -> tuple[Trace, Carry]:
        joint = self.with_effects(around.centre, around.factor)
        nuts = self._nuts(attempt, around, request, rng, self.likelihood.joint.size)
        return nuts.native(self.native, joint.data), joint.carry

    def _proposed(
        self, attempt: Attempt, around: Preconditioner, request: Request, rng: np.random.Generator
    ) -> tuple[Trace, Carry] | None:
        """Take Metropolis steps from the approximating model, if that comes near enough."""
        model, data = self.likelihood.approximating, self.likelihood.data
        if model is None or len(around.modes) > 1:
            return None
        least = SHARE_AFTER_DIVERGENCES if attempt.after_divergences else SHARE_TO_BEAT_NUTS
        for _ in range(FITS_AFTER_DIVERGENCES if attempt.after_divergences else 1):
            near = model.around(around.centre, self.integral, self._parts, data, rng)
            if near and (fitted := near.proposal(around, self.funnel(around), least, rng)):
                proposal, share = fitted
                trace = by_metropolis(near.logp_many, proposal, share, attempt, request, rng)
                return trace, near.carry
        return None

    def funnel(self, around: Preconditioner) -> Funnel | None:
        if not self.likelihood.structure.linear_mixed:
            return None
        logs = self.space.is_transformed & ~self.space.is_logit
        return Funnel.of(self.sum_over_states(), around.centre, around.factor, logs)

    def _suits_metropolis(self, attempt: Attempt) -> bool:
        return True

    def _run(self, nuts: Nuts, attempt: Attempt) -> Trace:
        return nuts.through_python(self.sum_over_states().evaluate)

    def _effects_given(self, x: Array, rng: np.random.Generator) -> Values:
        """Draw the effects from their normal distribution, given each row of `x` and the data."""
        v = self.integral.draw_many(self.theta(x), rng)
        return self.effects(x, v, lambda _, part: (part, 0.0))[0]

    def with_effects(self, centre: Array, factor: Array) -> "JointPosterior":
        """Return the density for NUTS, given the marginal posterior's centre and widths."""
        integral, unconditional = self.integral, self.likelihood.unconditional
        assert isinstance(integral, TermwiseIntegral)
        found = fit_transport(
            integral.integrand, unconditional, self.theta, centre, factor, self.space.is_transformed
        )
        return JointPosterior(self, found)

    def effects(self, x: Array, z: Array, carry: Carry) -> tuple[Values, Array]:
        """Return draws of the latent variables, which overwrite `z`, and the log density of `z`.

        `carry` turns rows of `x` and `z` into the effects' coordinates, with its log Jacobian.
        """
        latent, start = self.integrated, self.likelihood.factors.start
        ends = np.cumsum([0, *(start[name].size for name in latent)])
        draws = z if ends[-1] == z.shape[1] else np.empty((len(z), ends[-1]))
        logps = np.empty(len(z))
        for part in chunks(*z.shape):
            v, log_jacobian = carry(x[part], z[part])
            rows = {"x": x[part], "state": no_states(v), "v": v}
            *values, density = self._effects(rows, self.likelihood.data)
            draws[part] = np.concatenate([value.reshape(len(v), -1) for value in values], axis=1)
            logps[part] = density + log_jacobian
        return {
            name: draws[:, first:last].reshape(len(z), *start[name].shape)
            for name, first, last in zip(latent, ends, ends[1:], strict=False)
        }, logps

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
