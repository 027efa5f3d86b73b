"""The posterior: one set of priors times the likelihood that the MLE also uses."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, Literal, Self

import numpy as np
import pytensor.tensor as pt

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.backend.batches import chunks, vectorize_over_draws
from mle_vs_bayes.fit.backend.caching import ModelCache, per_model
from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.backend.graphs import has_loops, total
from mle_vs_bayes.fit.backend.native import NativeDensity
from mle_vs_bayes.fit.backend.nuts import Nuts, Trace
from mle_vs_bayes.fit.backend.objective import Objective
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.model.priors.point_masses import refuse_point_masses
from mle_vs_bayes.fit.model.priors.replacement import Priors
from mle_vs_bayes.fit.model.start import check_priors, impossible
from mle_vs_bayes.fit.model.unconstrained import UnconstrainedSpace, no_states
from mle_vs_bayes.fit.sampling.attempts import USUAL, Attempt, Remedy
from mle_vs_bayes.fit.sampling.draws import Draws, Request
from mle_vs_bayes.fit.sampling.preconditioner import Preconditioner, find_preconditioner
from mle_vs_bayes.numerics.log_density import Array, LogDensity, LogpMany, log_sum
from mle_vs_bayes.numerics.montecarlo.adaptation import GOOD_SHARE, along_ridge, has_heavy_tail
from mle_vs_bayes.numerics.montecarlo.funnel import Funnel, fit_in_funnel
from mle_vs_bayes.numerics.montecarlo.metropolis import Independent, misses, run_chains
from mle_vs_bayes.numerics.optimise.ascent import OptimizeResult, feasible_near, maximise
from mle_vs_bayes.progress import counted
from mle_vs_bayes.results.comparison import SamplerReport

type Method = Literal["nuts", "metropolis", "compound", "exact", "given"]

# With this many rows for each parameter, a posterior is nearly normal.
ROWS_PER_PARAMETER = 50
# From this many rows, a batch of values costs far less than NUTS's gradients do.
METROPOLIS_ROWS = 1000
# In more dimensions, no proposal comes near a posterior that is far from normal.
FEW_COORDINATES = 12


def posterior_space(priors: Priors, integrated: Sequence[str] = ()) -> UnconstrainedSpace:
    """Return the space of the parameters under the priors' own transforms."""
    factors, model = priors.factors, priors.factors.model
    transforms = {
        name: None if name == priors.untransformed else model.rvs_to_transforms[model[name]]
        for name in factors.values
        if name not in integrated
    }
    return UnconstrainedSpace(factors, transforms)


def by_metropolis(
    many: LogpMany,
    proposal: Independent,
    share: float,
    attempt: Attempt,
    request: Request,
    rng: np.random.Generator,
) -> Trace:
    """Take independence Metropolis steps, the more the lower the proposal's effective `share`."""

    def target(x: Array) -> Array:
        parts = counted([*chunks(len(x), 1, len(x) // 8 + 1)])
        return np.concatenate([many(x[part]) for part in parts])

    thin = attempt.thin * (1 if share >= GOOD_SHARE else int(np.ceil(GOOD_SHARE / share)) + 1)
    chains, draws = request.chains, request.draws
    x, logp = run_chains(target, proposal, chains=chains, draws=draws, thin=thin, rng=rng)
    return np.concatenate(x), {"logp": logp, "diverging": np.zeros_like(logp, bool)}


class LogPosterior(ModelCache):
    """The log posterior of continuous parameters, and the way to draw from it.

    It uses NUTS on machine code, or independence Metropolis where that is cheaper. Subclasses, for
    discrete parameters and for latent variables, override what they do otherwise.

    Attributes
    ----------
    integrated
        The variables that `space` leaves out.
    ladder
        The attempts at sampling, from the quickest to the most careful.
    least_share
        A proposal with a smaller effective share would need more thinning than NUTS costs.
    """

    ladder: Sequence[Attempt] = USUAL
    least_share = 0.06

    def __init__(
        self, likelihood: Likelihood, priors: Priors, space: UnconstrainedSpace | None = None
    ) -> None:
        super().__init__()
        refuse_point_masses(priors)
        self.likelihood, self.priors = likelihood, priors
        self.space = space = space or posterior_space(priors)
        self.integrated = tuple(n for n in priors.factors.values if n not in space.transforms)
        self.jacobian_weight = pt.dscalar("jacobian_weight")
        terms = [t for name, t in priors.factors.prior_terms.items() if name not in self.integrated]
        self.log_prior = space.bind(total(terms)) + self.jacobian_weight * space.log_jacobian

    def with_likelihood(self, likelihood: Likelihood) -> Self:
        """Return a copy for the same likelihood with other data. It shares what is compiled."""
        other = copy(self)
        other.likelihood = likelihood
        return other

    # The density.

    def logp(self, state: Array, *, jacobian: bool) -> LogDensity:
        return self.objective.logp(state, np.asarray(float(jacobian)), data=self.likelihood.data)

    def sum_over_states(self) -> LogDensity:
        """The density that is sampled: with the Jacobian, and discrete parameters summed out."""
        return log_sum([self.logp(state, jacobian=True) for state in self.states])

    @property
    def states(self) -> Array:
        """The discrete states to sum over; just the starting one if there are too many."""
        space = self.space
        return space.state_of(space.factors.start)[None] if space.states is None else space.states

    @property
    def cost(self) -> float:
        """The work of one evaluation, in units of one observation's density."""
        return self.likelihood.cost * len(self.states)

    def recorded_logp(self, x: Array, given_effects: Array) -> Array:
        """Return `Draws.logp` for others' draws, from their log density given their effects."""
        return given_effects

    def log_jacobian(self, x: Array, states: Array) -> Array:
        return self._log_jacobian({"x": x, "state": states})[0]

    # Points.

    def place(self, point: Values) -> Array:
        """Return `x` for values of the likelihood's parameters, or else for the prior's centre."""
        return self.space.unconstrain_inside(self.priors.split_point(point))

    def point(self, x: Array, state: Array) -> Values:
        """Return every parameter on its own scale, with any that is integrated out at its mode."""
        return self.space.constrain(x, state)

    def feasible_start(self, point: Values) -> Array:
        """Return a start near `point` that the priors and the data both allow."""
        start = feasible_near(self.sum_over_states(), self.place(point), np.random.default_rng(0))
        if start is not None:
            return start
        check_priors(self.priors.factors)
        if self.likelihood.factors.impossible_terms(point) and not self.priors.blocks:
            raise impossible(self.likelihood.factors, point)
        swapped = [f"{p.variable} ~ {p.text}" for p in self.priors.blocks.values() if p.text]
        raise InputError(
            "The prior excludes the data: every value that it allows makes the observations "
            f"impossible. Widen it{f' ({"; ".join(swapped)})' if swapped else ''}."
        )

    def maximise(self, logp: LogDensity, x: Array) -> OptimizeResult:
        """Climb one of this posterior's densities from `x`."""
        return maximise(logp, x)

    def quantities(self, draws: Values) -> Array:
        """Evaluate the table's quantities for each draw."""
        return self._quantities(draws, self.likelihood.data)[0]

    # Sampling.

    def precondition(self, starts: Sequence[Array]) -> tuple[Preconditioner, OptimizeResult | None]:
        """Choose the sampler's coordinates. Also return the highest point, if one was sought."""
        return find_preconditioner(self.sum_over_states(), starts, self.maximise)

    def exact(self) -> tuple[Array, Array] | None:
        """Return the rows' values in each state and its probability, if that is all there is."""
        return None

    def remedy(self, around: Preconditioner) -> Remedy:
        """A stretch needs the mode's own widths, and neither remedy suits several modes."""
        return "none" if len(around.modes) > 1 else "stretch" if around.regular else "rewhiten"

    def draw(
        self, attempt: Attempt, around: Preconditioner, request: Request, rng: np.random.Generator
    ) -> Draws:
        """Make one attempt. The draws are not yet checked."""
        method, (x, stats) = self._trace(attempt, around, request, rng)
        return self.as_draws(method, self.space.constrain_draws(x), stats, x=x)

    def _trace(
        self, attempt: Attempt, around: Preconditioner, request: Request, rng: np.random.Generator
    ) -> tuple[Method, Trace]:
        nuts = self.nuts(attempt, around, request, rng)
        fitted = self._proposal(attempt, around, rng) if attempt.metropolis else None
        if fitted is None or fitted[1] < self.least_share:
            return "nuts", self._run(nuts, attempt)
        many = self.sum_over_states().logp_many
        return "metropolis", by_metropolis(many, *fitted, attempt, request, rng)

    def _proposal(
        self, attempt: Attempt, around: Preconditioner, rng: np.random.Generator
    ) -> tuple[Independent, float] | None:
        """Return a proposal and its effective share, or None where NUTS is the better sampler."""
        if len(around.modes) > 1 or not self._suits_metropolis(attempt):
            return None
        many, visited = self.sum_over_states().logp_many, around.visited
        if has_heavy_tail(many, around.centre, around.factor):
            return None
        fitted = fit_in_funnel(self.funnel(around), many, around.centre, around.factor, rng)
        if visited is None or not misses(many, fitted[0], visited):
            return fitted
        chain = along_ridge(many, visited, rng)
        return None if chain is None or misses(many, chain[0], visited) else chain

    def funnel(self, around: Preconditioner) -> Funnel | None:
        """How the coefficients' widths follow the SDs, where that is worth allowing for."""
        return None

    def _suits_metropolis(self, attempt: Attempt) -> bool:
        """It suits a sum over many rows, or a few coordinates with a cliff that NUTS diverges at.

        It would miss the neck of a funnel, and NumPy would run a loop step by step.
        """
        likelihood, size = self.likelihood, self.space.size
        many = likelihood.rows_per_evaluation >= max(METROPOLIS_ROWS, ROWS_PER_PARAMETER * size)
        cliff = attempt.after_divergences and size <= FEW_COORDINATES
        funnel = (
            likelihood.latent
            or self.priors.factors.parents
            or likelihood.structure.non_centred_unpooled
        )
        return (many or cliff) and not (funnel or has_loops(likelihood.graph))

    def _run(self, nuts: Nuts, attempt: Attempt) -> Trace:
        return nuts.native(self.native, self.likelihood.data, attempt.stretch)

    def nuts(
        self,
        attempt: Attempt,
        around: Preconditioner,
        request: Request,
        rng: np.random.Generator,
        effects: int = 0,
    ) -> Nuts:
        return Nuts(
            around.centre,
            around.factor,
            around.chain_starts(self.sum_over_states(), effects),
            request.chains,
            request.draws,
            attempt.tune,
            attempt.thin,
            attempt.target_accept,
            # With several modes, chains take turns so that a seed always sends each to its own.
            cores=request.cores if len(around.modes) == 1 else 1,
            seed=int(rng.integers(2**31)),
        )

    def as_draws(
        self, method: Method, parameters: Values, stats: dict[str, Array], x: Array | None = None
    ) -> Draws:
        """Add the table's quantities to a sampler's output, with its coordinates `x` if any."""
        shape = stats["diverging"].shape
        quantities = self.quantities(parameters).reshape(*shape, -1)
        report = SamplerReport("failed", method, *shape)
        if x is None:
            return Draws(report, parameters, quantities, stats)
        return Draws(
            report, parameters, quantities, stats, None, x, no_states(x), stats["logp"].ravel()
        )

    # What is compiled.

    @per_model
    def objective(self) -> Objective:
        space, likelihood = self.space, self.likelihood
        objective = Objective(
            space.bind(self.priors.rewrite_graph(likelihood.graph)) + self.log_prior,
            space.x,
            [space.state, self.jacobian_weight],
            max_step=space.max_step,
            numpy_calls=likelihood.numpy_calls,
            rows=likelihood.rows_per_evaluation,
        )
        if space.size and len(self.states) > 1:
            objective.value_and_gradient.compile()  # The sampler will call it for each state.
        return objective

    @per_model
    def native(self) -> NativeDensity:
        return NativeDensity(self.objective, self.space.x, self.jacobian_weight, self.space.size)

    @per_model
    def _quantities(self) -> Callable[..., Any]:
        graph = self.priors.rewrite_graph(self.likelihood.quantity_graph)
        return vectorize_over_draws([graph], self.space.factors.values)

    @per_model
    def _log_jacobian(self) -> Callable[..., Any]:
        space = self.space
        return vectorize_over_draws([space.log_jacobian], {"x": space.x, "state": space.state})
