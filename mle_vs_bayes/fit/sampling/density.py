"""The posterior density: one set of priors times the likelihood that the MLE also uses."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from typing import Any, Self

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import vectorize_graph

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.backend.functions import (
    LazyJit,
    UndefinedError,
    Values,
    per_model,
    substitute,
    vectorize_over_draws,
)
from mle_vs_bayes.fit.backend.native import NativeDensity
from mle_vs_bayes.fit.backend.objective import Objective
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.model.factors import total
from mle_vs_bayes.fit.model.priors.point_masses import refuse_point_masses
from mle_vs_bayes.fit.model.priors.replacement import Priors
from mle_vs_bayes.fit.model.start import check_priors, impossible
from mle_vs_bayes.fit.model.unconstrained import UnconstrainedSpace
from mle_vs_bayes.numerics.log_density import Array, LogDensity, log_sum
from mle_vs_bayes.numerics.optimise.ascent import feasible_near

# Arrays of about this many numbers stay in the processor's cache.
CACHED = 100_000
# On fewer rows a call is mostly overhead, which a tape or a batch of points spares.
MANY_ROWS = 2000


class LogPosterior:
    """The log posterior over every parameter, with or without the Jacobian of their transforms."""

    def __init__(self, likelihood: Likelihood, priors: Priors) -> None:
        refuse_point_masses(priors)
        self.likelihood, self.priors = likelihood, priors
        self.compiled: dict[Any, Any] = {}
        factors, model = priors.factors, priors.factors.model
        names = [name for name in factors.values if name not in self.integrated]
        self.space = space = UnconstrainedSpace(
            factors, {name: model.rvs_to_transforms[model[name]] for name in names}
        )
        self.jacobian_weight = pt.dscalar("jacobian_weight")
        terms = [term for name, term in factors.prior_terms.items() if name not in self.integrated]
        self.log_prior = space.bind(total(terms)) + self.jacobian_weight * space.log_jacobian

    @property
    def integrated(self) -> tuple[str, ...]:
        """The variables that `space` leaves out."""
        return ()

    @per_model
    def objective(self) -> Objective:
        space, likelihood = self.space, self.likelihood
        objective = Objective(
            space.bind(self.priors.rewrite_graph(likelihood.graph)) + self.log_prior,
            space.x,
            [space.state, self.jacobian_weight],
            max_step=space.max_step,
            numpy_calls=likelihood.numpy_calls,
        )
        if space.size and space.discrete and space.states is not None:
            objective.value_and_gradient.compile()  # The sampler will call it for each state.
        return objective

    def with_likelihood(self, likelihood: Likelihood) -> Self:
        """Return a copy for the same likelihood with other data. It shares what is compiled."""
        other = copy(self)
        other.likelihood = likelihood
        return other

    def logp(self, state: Array, *, jacobian: bool) -> LogDensity:
        return self.objective.logp(state, np.asarray(float(jacobian)), data=self.likelihood.data)

    def sum_over_states(self) -> LogDensity:
        """The density that NUTS samples: with the Jacobian, and discrete parameters summed out."""
        return log_sum([self.logp(state, jacobian=True) for state in self.states])

    @property
    def states(self) -> Array:
        """The discrete states to sum over; just the starting one if there are too many."""
        space = self.space
        return space.state_of(space.factors.start)[None] if space.states is None else space.states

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

    def quantities(self, draws: Values) -> Array:
        """Evaluate the table's quantities for each draw."""
        return self._quantities(draws, self.likelihood.data)[0]

    @property
    def cost(self) -> int:
        """The work of one evaluation, in units of one observation's density."""
        likelihood = self.likelihood
        return self.space.size + (1 if likelihood.reduced else likelihood.factors.observations)

    def heights(self, x: Array) -> Array:
        """Return the log density of each row of `x`, with the Jacobian and no discrete state."""
        held = self.objective.hoisted(self.likelihood.data)

        def one(row: Array) -> float:
            try:
                return self._height.on_numpy(row, *held)
            except UndefinedError:
                return -np.inf

        def some(rows: Array) -> Sequence[float]:
            if self.cost < MANY_ROWS:
                with suppress(UndefinedError):  # One point that an Op refuses stops a whole batch.
                    return self._heights.on_numpy(rows, *held)
            return [one(row) for row in rows]

        pieces = np.array_split(np.ascontiguousarray(x), -(-len(x) * self.cost // CACHED))
        found = np.concatenate([some(piece) for piece in pieces if len(piece)])
        return np.where(np.isfinite(found), found, -np.inf)

    def log_jacobian(self, x: Array, states: Array) -> Array:
        return self._log_jacobian({"x": x, "state": states})[0]

    @per_model
    def native(self) -> NativeDensity:
        return NativeDensity(self.objective, self.space.x, self.jacobian_weight, self.space.size)

    @per_model
    def _height(self) -> LazyJit:
        objective, settings = self.objective, {self.jacobian_weight: pt.constant(np.float64(1))}
        return LazyJit([self.space.x, *objective.slots], substitute(objective.output, settings))

    @per_model
    def _heights(self) -> LazyJit:
        (x, *slots), rows = self._height.inputs, pt.dmatrix("rows")
        return LazyJit([rows, *slots], vectorize_graph(self._height.outputs, {x: rows}))

    @per_model
    def _quantities(self) -> Callable[..., Any]:
        graph = self.priors.rewrite_graph(self.likelihood.quantity_graph)
        return vectorize_over_draws([graph], self.space.factors.values)

    @per_model
    def _log_jacobian(self) -> Callable[..., Any]:
        space = self.space
        return vectorize_over_draws([space.log_jacobian], {"x": space.x, "state": space.state})
