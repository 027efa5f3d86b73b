"""The posterior density: one set of priors times the likelihood that the MLE also uses."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.anatomy import total
from mle_vs_bayes.fit.graphs import Values, over_draws
from mle_vs_bayes.fit.likelihood import Likelihood
from mle_vs_bayes.fit.objective import Objective
from mle_vs_bayes.fit.priors import Priors
from mle_vs_bayes.fit.search import feasible_near
from mle_vs_bayes.fit.space import Space
from mle_vs_bayes.numerics.surface import Array, Surface, log_sum


class Density:
    """The log posterior over every parameter, with or without the Jacobian of their transforms."""

    def __init__(self, likelihood: Likelihood, priors: Priors) -> None:
        self.likelihood, self.priors = likelihood, priors
        anatomy, model = priors.anatomy, priors.anatomy.model
        self.space = space = Space(
            anatomy, {name: model.rvs_to_transforms[model[name]] for name in anatomy.values}
        )
        self.jacobian_weight = pt.dscalar("jacobian_weight")
        joint = priors.adopt(likelihood.graph) + total(list(anatomy.prior_terms.values()))
        self.objective = Objective(
            space.bind(joint) + self.jacobian_weight * space.log_jacobian,
            space.x,
            [space.state, self.jacobian_weight],
            stride=space.stride,
            numpy_calls=likelihood.numpy_calls,
        )
        if space.size and space.discrete and space.states is not None:
            self.objective.value_and_gradient.compile()  # The sampler will call it for each state.

    def surface(self, state: Array, *, jacobian: bool) -> Surface:
        return self.objective.surface(state, np.asarray(float(jacobian)))

    def marginal(self) -> Surface:
        """The density that NUTS samples: with the Jacobian, and discrete parameters summed out."""
        return log_sum([self.surface(state, jacobian=True) for state in self.states])

    @property
    def states(self) -> Array:
        """The discrete states to sum over; just the starting one if there are too many."""
        space = self.space
        return space.state_of(space.anatomy.start)[None] if space.states is None else space.states

    def place(self, point: Values) -> Array:
        """Return `x` for values of the likelihood's parameters, or else for the prior's centre."""
        return self.space.pack_inside(self.priors.translate(point))

    def feasible_start(self, point: Values) -> Array:
        """Return a start near `point` that the priors and the data both allow."""
        start = feasible_near(self.marginal(), self.place(point), np.random.default_rng(0))
        if start is not None:
            return start
        if self.likelihood.anatomy.impossible_terms(point) and not self.priors.pieces:
            raise self.likelihood.impossible(point)
        swapped = [f"{p.variable} ~ {p.text}" for p in self.priors.pieces.values() if p.text]
        raise InputError(
            "The prior excludes the data: every value that it allows makes the observations "
            f"impossible. Widen it{f' ({"; ".join(swapped)})' if swapped else ''}."
        )

    @cached_property
    def rows(self) -> Callable[[Values], list[np.ndarray]]:
        """Evaluates the table's rows over draws."""
        return over_draws([self.priors.adopt(self.likelihood.row_graph)], self.space.anatomy.values)

    @cached_property
    def log_jacobian(self) -> Callable[..., Any]:
        space = self.space
        return over_draws([space.log_jacobian], {"x": space.x, "state": space.state})
