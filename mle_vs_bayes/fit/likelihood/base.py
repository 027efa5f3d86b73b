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
from mle_vs_bayes.fit.backend.functions import (
    NUMPY_CALLS,
    Data,
    Tensor,
    Values,
    function,
    per_model,
    stabilised,
)
from mle_vs_bayes.fit.backend.linearity import is_linear, peel_link
from mle_vs_bayes.fit.backend.objective import Objective
from mle_vs_bayes.fit.likelihood.cutoffs import Cutoff
from mle_vs_bayes.fit.model.families import facts, family, parameters
from mle_vs_bayes.fit.model.quantities import Quantity, quantity_vector
from mle_vs_bayes.fit.model.simulation import PriorSampler
from mle_vs_bayes.fit.model.unconstrained import UnconstrainedSpace, flat_space, is_elementwise
from mle_vs_bayes.numerics.log_density import EPS, Array, LogDensity
from mle_vs_bayes.numerics.optimise.newton import newton
from mle_vs_bayes.numerics.profile.targets import Coordinate, Derived, Target
from mle_vs_bayes.numerics.ridges import Ridges
from mle_vs_bayes.numerics.sparse.patterns import Sparse
from mle_vs_bayes.results.comparison import Estimate

# On this many observations, compiling saves twice as much time a call as on a handful.
OBSERVATIONS_PER_OVERHEAD = 10_000

NO_STATE = np.zeros(0, dtype="int64")


@dataclass(frozen=True)
class Solution:
    """Where to climb from, or if it is `final` the maximum itself.

    Where the likelihood has no bound, `limits` has the infinite values that its coordinates head
    for, and 0 for the others.
    """

    x: Array
    limits: Array
    final: bool = False


class Likelihood:
    """A log density over the parameters that the data depend on, and the table's quantities.

    This class serves any model. A subclass that knows more overrides the methods from `merit` to
    `closed_forms`, and may give the `graph` a cheaper form. With `jit` all is compiled at once, so
    that no result depends on how many fits came before it.

    Attributes
    ----------
    reduced
        Whether `graph` costs the same for any number of observations.
    self_starting
        Whether `solve` finds its own way to near the maximum.
    noise
        The parameter that alone sets the SD of normal noise.
    latent
        The variables that are integrated out. They are not in `space`.
    effect_families
        For each coordinate of their effects, the position of its variable.
    """

    reduced = self_starting = False
    noise: str | None = None
    latent: tuple[str, ...] = ()
    effect_families = np.zeros(0, dtype=int)

    def __init__(
        self, space: UnconstrainedSpace, quantities: Sequence[Quantity], *, jit: bool = False
    ) -> None:
        self.space, self.factors, self.quantities = space, space.factors, quantities
        self.quantity_graph = quantity_vector(self.factors, quantities)
        self.compiled: dict[Any, Any] = {}
        self.jit = jit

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
    def numpy_calls(self) -> int:
        """The number of calls after which compiling the graph repays itself."""
        cost = 1 if self.reduced else 1 + self.factors.observations / OBSERVATIONS_PER_OVERHEAD
        return 0 if self.jit else int(NUMPY_CALLS / cost)

    def logp(self, state: Array) -> LogDensity:
        return self._objective.logp(state, data=self.data)

    def merit(self, logp: LogDensity, x: Array) -> float:
        """Score a possible start."""
        return logp.value(x)

    def scout(self, logp: LogDensity, x: Array, steps: int) -> tuple[Array, bool]:
        """Climb a short way, and say whether that reached a peak."""
        return newton(logp, x, steps=steps)

    def solve(self, logp: LogDensity, x: Array) -> Solution:
        """Get as near to the maximum as the likelihood's structure allows."""
        return Solution(x, np.zeros(x.size))

    def other_starts(self, peak: Array) -> Iterator[Array] | None:
        """Return the only starts that could lead to another peak, or None if any might."""
        return None

    def cutoff(self, ci_prob: float, x: Array | None) -> Cutoff:
        """Return the cutoff for intervals around the maximum `x`."""
        return Cutoff(ci_prob, self.factors.observations, None)

    @property
    def has_strata(self) -> bool:
        """Whether rows may need cutoffs of their own, as when a normal's mean uses its SD."""
        factors = self.factors
        if self.space.discrete or factors.has_likelihood_potential:
            return False
        if weights := annotation_of(factors.model).weights:
            return weights.distribution is pm.Normal and factors.frequencies is not None
        return all(family(rv) == "Normal" for rv in factors.model.observed_RVs)

    @property
    def ridges(self) -> Ridges:
        """The directions that the data leave free, and along which `logp` is therefore held."""
        return Ridges(np.zeros((0, self.space.size)), np.ones(self.space.size))

    def point(self, x: Array, effects: Array | float = 0.0) -> dict[str, Array]:
        """Return every variable's value, with any effects this far from their own centre."""
        return self.space.constrain(x, NO_STATE)

    def draw_effects(self, x: Array, rng: np.random.Generator) -> Array:
        """Draw any effects given the data and `x`, as distances from their own centre."""
        return np.zeros(0)

    def effect_precision(self, x: Array) -> Sparse:
        """Return the precision of any effects' own distribution."""
        return sparse.csr_array((0, 0))

    @per_model
    def start(self) -> Array:
        return self.space.unconstrain_inside(self.factors.start)

    def closed_forms(self, peak: Solution, cutoff: Cutoff, *, curves: bool) -> dict[int, Estimate]:
        """Return the estimates that need no profile search, by their position in the table."""
        return {}

    @property
    def obstacle(self) -> str:
        """Why no maximum can be sought, or nothing if one can."""
        if used := [name for name in self.factors.imputed if name in self.factors.in_likelihood]:
            return reasons.IMPUTED.format(used[0])
        if self.space.states is None:
            return reasons.MANY_STATES.format(", ".join(self.space.discrete))
        return ""

    @per_model
    def concave(self) -> bool:
        """Is it certain that the likelihood has no second peak?"""
        factors = self.factors
        observed = factors.model.observed_RVs
        if self.reduced:
            return True
        if self.space.discrete or len(factors.likelihood_terms) > len(observed):
            return False
        for rv in observed:
            if not (canonical := facts(rv).canonical_link):
                return False
            link, predictor = peel_link(factors.rvs_to_values(parameters(rv)[-1]))
            direct = link == "identity" and len(observed) == 1 and self.space.size == 1
            if link != canonical and not direct:
                return False
            if not is_linear(predictor, factors.values.values()):
                return False
        return True

    def quantity_values(self, x: Array, state: Array) -> Array:
        """Evaluate every row. Infinite logs and logits give the limits of the range."""
        evaluate = self._quantity_values
        try:
            return evaluate(self.space.within_limits(x), state, data=self.data)
        except Exception:  # An Op may refuse a point, and says so in its own way.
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

    def target(self, position: int, state: Array) -> Target:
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
        )

    @per_model
    def _quantity_values(self) -> Any:
        space = self.space
        return function([space.x, space.state], stabilised(space.bind(self.quantity_graph)))
