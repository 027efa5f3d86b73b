"""A model's likelihood, compiled once for the maximum, the profiles and every replicate."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import sparse

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.fit import reasons
from mle_vs_bayes.fit.backend.caching import ModelCache, per_model
from mle_vs_bayes.fit.backend.functions import Data, Tensor, UndefinedError, Values, function
from mle_vs_bayes.fit.backend.graphs import stabilised
from mle_vs_bayes.fit.backend.objective import Objective
from mle_vs_bayes.fit.backend.repeated import NUMPY_CALLS
from mle_vs_bayes.fit.likelihood.cutoffs import Cutoff
from mle_vs_bayes.fit.model.families import facts, uncensored
from mle_vs_bayes.fit.model.quantities import Quantity, quantity_vector
from mle_vs_bayes.fit.model.simulation import PriorSampler
from mle_vs_bayes.fit.model.structure import Structure
from mle_vs_bayes.fit.model.unconstrained import (
    NO_STATE,
    flat_space,
    is_elementwise,
)
from mle_vs_bayes.numerics.log_density import EPS, Array, LogDensity
from mle_vs_bayes.numerics.optimise.fold import Fold
from mle_vs_bayes.numerics.optimise.newton import newton
from mle_vs_bayes.numerics.profile.targets import Coordinate, Derived, Target
from mle_vs_bayes.numerics.ridges import Ridges
from mle_vs_bayes.numerics.sparse.patterns import Sparse
from mle_vs_bayes.results.comparison import Estimate
from mle_vs_bayes.results.hierarchy import Hierarchy, Integration

# On this many observations, compiling saves twice as much time a call as on a handful.
OBSERVATIONS_PER_OVERHEAD = 10_000

# QR solves a linear model exactly, and on more rows than this `pm.find_MAP` is not worth its time.
MOST_ROWS_RECHECKED = 10_000


@dataclass(frozen=True)
class Solution:
    """Where to climb from, or if it is `final` the maximum itself.

    Where the likelihood has no bound, `limits` has the infinite values that its coordinates head
    for, and 0 for the others.
    """

    x: Array
    limits: Array
    final: bool = False


class Likelihood(ModelCache):
    """A log density over the parameters that the data depend on, and the table's quantities.

    This class serves any model. A subclass that knows more about one `Structure` overrides the
    methods in the sections below, so that callers need not ask which kind they hold. With `jit`
    all is compiled at once, so that no result depends on how many fits came before it.

    Attributes
    ----------
    reduced
        Whether `graph` uses sufficient statistics in place of the rows.
    self_starting
        Whether `solve` finds its own way to near the maximum.
    noise
        The parameter that alone sets the SD of normal noise.
    costly
        Whether each evaluation is a numerical integral, which is slow, and fails far from the data.
    profile_step
        The spacing of a drawn profile's points, in the root of the deviance.
    """

    reduced = self_starting = costly = False
    noise: str | None = None
    profile_step = 0.7

    def __init__(
        self, structure: Structure, quantities: Sequence[Quantity], *, jit: bool = False
    ) -> None:
        super().__init__()
        self.structure, self.quantities, self.jit = structure, quantities, jit
        self.space, self.factors = structure.space, structure.space.factors
        self.quantity_graph = quantity_vector(self.factors, quantities)

    def with_data(self, values: Values) -> Self:
        """Return a copy for other data, which no prior may read. It shares what is compiled."""
        other = copy(self)
        other.factors = self.factors.with_data(values)
        return other

    @property
    def graph(self) -> Tensor:
        """The log density of the observations, as a function of the parameters and of `data`."""
        return self.factors.log_likelihood

    @property
    def data(self) -> Data:
        return self.factors.data

    @property
    def rows_per_evaluation(self) -> int:
        """The number of observations that one evaluation passes over."""
        return 1 if self.reduced else self.factors.observations

    @property
    def cost(self) -> float:
        """The work of each point of `logp_many`, in units of one observation's density."""
        return self.space.size + self.rows_per_evaluation

    @property
    def numpy_calls(self) -> int:
        """The number of calls after which compiling the graph repays itself."""
        cost = 1 + self.rows_per_evaluation / OBSERVATIONS_PER_OVERHEAD
        return 0 if self.jit else int(NUMPY_CALLS / cost)

    def logp(self, state: Array = NO_STATE) -> LogDensity:
        """Return the log-likelihood, with any discrete parameters held at `state`."""
        return self._objective.logp(state, data=self.data)

    @per_model
    def start(self) -> Array:
        return self.space.unconstrain_inside(self.factors.start)

    @property
    def moderate(self) -> Array:
        """A point from which a log or logit that has run off can start again."""
        return self.start

    # The search for the maximum.

    @property
    def obstacle(self) -> str:
        """Why no maximum can be sought, or nothing if one can."""
        if used := [name for name in self.factors.imputed if name in self.factors.in_likelihood]:
            return reasons.IMPUTED.format(used[0])
        if self.space.states is None:
            return reasons.MANY_STATES.format(", ".join(self.space.discrete))
        return ""

    def failure(self, start: Values) -> str:
        """Why a search from `start` is known to fail, or nothing."""
        return ""

    def failure_at(self, x: Array) -> str:
        """Why the point at which a search has ended is no maximum, or nothing."""
        return ""

    @property
    def concave(self) -> bool:
        """Does the structure rule out a second peak?"""
        return self.reduced or bool(self.structure.canonical_link)

    @property
    def suits_find_map(self) -> bool:
        """Can `pm.find_MAP` offer a start? It reads the model, so it knows of no other data."""
        solved = self.reduced and self.factors.observations > MOST_ROWS_RECHECKED
        return not (self.factors.data or solved or self.costly)

    def merit(self, logp: LogDensity, x: Array) -> float:
        """Score a possible start."""
        return logp.value(x)

    def short_ascent(self, logp: LogDensity, x: Array, steps: int) -> tuple[Array, bool]:
        """Take a few steps uphill, and say whether they converged."""
        return newton(logp, x, steps=steps)

    def solve(self, logp: LogDensity, x: Array) -> Solution:
        """Get as near to the maximum as the likelihood's structure allows."""
        return Solution(x, np.zeros(x.size))

    def other_starts(self, peak: Array) -> Iterator[Array] | None:
        """Return the only starts that could lead to another peak, or None if any might."""
        return None

    def refine(self, x: Array) -> bool:
        """Make `logp` more accurate around a peak, and say whether it has changed."""
        return False

    # Intervals.

    def refine_at_ends(self, ends: Sequence[Array]) -> bool:
        """Make `logp` more accurate where intervals have ended, and say if it has changed."""
        return False

    def doubt_at(self, x: Array) -> str:
        """Why an interval that ends at `x` is only approximate, or nothing."""
        return ""

    @property
    def fold(self) -> Fold | None:
        """The coordinates that so often reach an end of their range that they are always folded."""
        return None

    def cutoff(self, ci_prob: float, x: Array | None) -> Cutoff:
        """Return the cutoff for intervals around the maximum `x`."""
        return Cutoff(ci_prob, self.factors.observations, None)

    @property
    def has_strata(self) -> bool:
        """Whether rows may need cutoffs of their own, as when a normal's mean uses its SD."""
        factors = self.factors
        plain = not (self.space.discrete or factors.has_likelihood_potential)
        if weights := annotation_of(factors.model).weights:
            return plain and weights.distribution is pm.Normal and factors.frequencies is not None
        scaled = all(facts(uncensored(rv)).scaled_noise for rv in factors.model.observed_RVs)
        return self.structure.normal or (plain and scaled)

    @property
    def ridges(self) -> Ridges:
        """The directions that the data leave free, and along which `logp` is therefore held."""
        return Ridges(np.zeros((0, self.space.size)), np.ones(self.space.size))

    def closed_forms(self, peak: Solution, cutoff: Cutoff, *, curves: bool) -> dict[int, Estimate]:
        """Return the estimates that need no profile search, by their position in the table."""
        return {}

    def qualify(
        self, estimates: list[Estimate], x: Array, *, unbounded: bool
    ) -> tuple[list[Estimate], Hierarchy | None]:
        """Mark the estimates that an approximation at `x` weakens, and describe any hierarchy."""
        return estimates, None

    def describe_hierarchy(self, integration: Integration) -> Hierarchy | None:
        return None

    # Group effects. Here there are none, so each answer is empty.

    @property
    def latent(self) -> tuple[str, ...]:
        """The variables that are integrated out. They are not in `space`."""
        return self.structure.latent

    @property
    def parameters(self) -> list[str]:
        """All the other variables, whether or not the data depend on them."""
        return [name for name in self.factors.values if name not in self.latent]

    @property
    def hyperparameters(self) -> set[str]:
        """Those that only shape the distribution of the effects."""
        return set()

    @property
    def effect_families(self) -> Array:
        """For each coordinate of the effects, the position of its variable in `latent`."""
        return np.zeros(0, dtype=int)

    def point(
        self, x: Array, effects: Array | float = 0.0, state: Array = NO_STATE
    ) -> dict[str, Array]:
        """Return every variable's value, with the effects this far from their own centre."""
        return self.space.constrain(x, state)

    def conditional_modes(self, point: Values) -> Values:
        """Return the effects' modes given the data and the parameters, if they can be found."""
        return {}

    def draw_effects(self, x: Array, rng: np.random.Generator) -> Array:
        """Draw the effects given the data and `x`, as distances from their own centre."""
        return np.zeros(0)

    def effect_precision(self, x: Array) -> Sparse:
        """Return the precision of the effects' own distribution."""
        return sparse.csr_array((0, 0))

    # The table's rows.

    def quantity_values(self, x: Array, state: Array = NO_STATE) -> Array:
        """Evaluate every row. Infinite logs and logits give the limits of the range."""
        evaluate = self._quantity_values
        try:
            return evaluate(self.space.clip_infinite(x), state, data=self.data)
        except UndefinedError:
            return np.full(len(self.quantities), np.nan)

    @per_model
    def constants(self) -> set[Quantity]:
        """The rows that never change, such as the diagonal of a correlation matrix."""
        space, start = self.space, self.factors.start
        x = space.unconstrain_inside(start)
        reach = np.where(space.is_transformed, 1.0, 1 + np.abs(x))
        points = x + reach * np.random.default_rng(0).normal(size=(8, x.size))
        values = np.array([self.quantity_values(point, space.state_of(start)) for point in points])
        still = np.ptp(values, axis=0) <= 8 * EPS * np.abs(values[0])
        tied = {name for name in space.continuous if not is_elementwise(space.transforms[name])}
        return {
            quantity
            for quantity, fixed in zip(self.quantities, still, strict=True)
            if fixed and set(quantity.inputs) <= tied
        }

    def target(self, position: int, state: Array = NO_STATE) -> Target:
        """Return one row as something to profile."""
        quantity = self.quantities[position]
        index = self.space.coordinate(quantity.variable, quantity.index)
        if index is not None:
            return Coordinate(index)
        chosen = np.asarray(position, dtype="int64")
        return Derived(self._one_quantity.logp(state, chosen, data=self.data))

    def whole_range(self, quantity: Quantity) -> tuple[float, float]:
        """Return the range of a parameter that the likelihood never uses, where that is simple."""
        factors, name = self.factors, quantity.variable
        unused = name in factors.values and name not in factors.in_likelihood
        return (unused and flat_space(factors, [name]).bounds(name, quantity.index)) or (
            np.nan,
            np.nan,
        )

    @per_model
    def prior(self) -> PriorSampler:
        """A source of starts."""
        return PriorSampler(self.space)

    @per_model
    def _objective(self) -> Objective:
        return self.objective(self.graph)

    @per_model
    def _one_quantity(self) -> Objective:
        position = pt.lscalar("position")
        return self.objective(self.quantity_graph[position], [position])

    def objective(self, output: Tensor, settings: Sequence[Tensor] = ()) -> Objective:
        space = self.space
        return Objective(
            space.bind(output),
            space.x,
            [space.state, *settings],
            max_step=space.max_step,
            numpy_calls=self.numpy_calls,
            rows=self.rows_per_evaluation,
        )

    @per_model
    def _quantity_values(self) -> Any:
        space = self.space
        return function([space.x, space.state], stabilised(space.bind(self.quantity_graph)))
