"""The posterior of a model with latent variables.

Modes are sought in the marginal posterior, which has no funnel. Where the integral is exact, that
is also what is sampled, and the effects are drawn afterwards (Lai, Domke and Sheldon, 2024).
Otherwise the `joint_sampler` draws parameters and effects together.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mle_vs_bayes.fit.backend.batches import chunks, vectorize_over_draws
from mle_vs_bayes.fit.backend.caching import per_model
from mle_vs_bayes.fit.backend.composite import Composite
from mle_vs_bayes.fit.backend.functions import Tensor, Values
from mle_vs_bayes.fit.backend.graphs import flattened, substitute, total
from mle_vs_bayes.fit.backend.nuts import Nuts, Trace
from mle_vs_bayes.fit.backend.repeated import Partial
from mle_vs_bayes.fit.hierarchy.integrals.base import Integral
from mle_vs_bayes.fit.hierarchy.joint_sampler import Carry, JointSampler, as_they_are
from mle_vs_bayes.fit.hierarchy.likelihood import MarginalLikelihood
from mle_vs_bayes.fit.hierarchy.pilot import Ascent
from mle_vs_bayes.fit.model.unconstrained import NO_STATE, no_states
from mle_vs_bayes.fit.sampling.attempts import Attempt, Remedy
from mle_vs_bayes.fit.sampling.density import LogPosterior
from mle_vs_bayes.fit.sampling.draws import Draws, Request
from mle_vs_bayes.fit.sampling.preconditioner import Preconditioner
from mle_vs_bayes.numerics.log_density import Array, LogDensity
from mle_vs_bayes.numerics.montecarlo.funnel import Funnel
from mle_vs_bayes.numerics.optimise.ascent import OptimizeResult

# NUTS through Python comes last, and is too slow for much thinning.
EXACT_LADDER = (
    Attempt(0.85, 150, 1, metropolis=True),
    Attempt(0.9, 300, 2, metropolis=True),
    Attempt(0.95, 300, 4, metropolis=True),
    Attempt(0.95, 300, 4),
)
# The coordinates are whitened already, and long tuning would add nothing.
JOINT_LADDER = (
    Attempt(0.9, 150, 1, metropolis=True),
    Attempt(0.98, 300, 2),
    Attempt(0.995, 400, 3),
    Attempt(0.995, 500, 10),
)


class MarginalPosterior(LogPosterior):
    """The marginal likelihood times the priors. `space` leaves out the latent variables."""

    likelihood: MarginalLikelihood
    # A step of NUTS through Python costs as much as dozens of proposals do in a batch.
    least_share = 0.01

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
        return self.parts(x)[0] if x.ndim == 1 else self.parts.many(x)[0]

    @property
    def parts(self) -> Partial:
        """Gives `theta` and the log prior."""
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
        aim = np.nan
        if self.integral.exact:
            method, (x, stats) = self._trace(attempt, around, request, rng)
            rows = {name for quantity in self.likelihood.quantities for name in quantity.inputs}
            wanted = request.effects or not rows.isdisjoint(self.integrated)
            effects, effects_logp = self._effects_given(x, rng) if wanted else {}, np.zeros(len(x))
        else:
            sampler = JointSampler(self, around, rng)
            method, (whole, stats), carry, aim = sampler.trace(attempt, request)
            x = whole[:, : self.space.size].copy()
            effects, effects_logp = self.effects(x, whole[:, self.space.size :], carry)
        draws = self.as_draws(method, {**self.space.constrain_draws(x), **effects}, stats, x=x)
        report = replace(draws.sampling, target_accept=aim)
        return replace(draws, sampling=report, logp=stats["logp"].ravel() - effects_logp)

    def funnel(self, around: Preconditioner) -> Funnel | None:
        if not self.likelihood.structure.linear_mixed:
            return None
        return Funnel.of(self.sum_over_states(), around.centre, around.factor, self.space.is_log)

    def _suits_metropolis(self, attempt: Attempt) -> bool:
        return True

    def _run(self, nuts: Nuts, attempt: Attempt) -> Trace:
        return nuts.through_python(self.sum_over_states().evaluate)

    def _effects_given(self, x: Array, rng: np.random.Generator) -> Values:
        """Draw the effects from their normal distribution, given each row of `x` and the data."""
        v = self.integral.draw_many(self.theta(x), rng)
        return self.effects(x, v, as_they_are)[0]

    def effects(self, x: Array, z: Array, carry: Carry) -> tuple[Values, Array]:
        """Return draws of the latent variables, which overwrite `z`, and the log density of `z`."""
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
    def theta_graph(self) -> Tensor:
        joint = self.likelihood.joint
        values = flattened([joint.factors.values[name] for name in joint.outer])
        return self.space.bind(self.priors.rewrite_graph(values))

    @per_model
    def _composite(self) -> Composite:
        space = self.space
        return Composite(
            self.theta_graph, self.log_prior, space.x, [space.state, self.jacobian_weight]
        )

    @per_model
    def _effects(self) -> Callable[..., list[Array]]:
        space, joint = self.space, self.likelihood.joint
        graphs = [*(joint.factors.values[name] for name in joint.latent), total(joint.effect_terms)]
        graphs = substitute(
            [joint.bind(graph) for graph in graphs], {joint.theta: self.theta_graph}
        )
        return vectorize_over_draws(graphs, {"x": space.x, "state": space.state, "v": joint.v})
