"""A model's likelihood, compiled once for the maximum, the profiles and every replicate."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt

from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.fit.graph.functions import Tensor, Values, function, stabilised
from mle_vs_bayes.fit.graph.linearity import is_linear, peel_link
from mle_vs_bayes.fit.graph.objective import NUMPY_CALLS, Objective
from mle_vs_bayes.fit.likelihood.gaussian import recognise
from mle_vs_bayes.fit.model.distributions import family, parameters
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.quantities import Quantity, parameter_quantities, quantity_vector
from mle_vs_bayes.fit.model.surgery import flat_transform
from mle_vs_bayes.fit.model.unconstrained import UnconstrainedSpace, is_elementwise
from mle_vs_bayes.numerics.log_density import EPS, Array, LogDensity
from mle_vs_bayes.numerics.targets import Coordinate, Derived, Target

# On this many observations a NumPy call takes twice as long as on a handful.
OBSERVATIONS_PER_OVERHEAD = 1000

# With these links on a linear predictor, the log-likelihood is concave and has one peak at most.
CANONICAL_LINKS = {"Bernoulli": "logit", "Binomial": "logit", "Poisson": "log"}


class Likelihood:
    """The likelihood over the parameters that it uses, and the table's rows as functions of them.

    `repeated` says that it will be maximised for many data sets, which repays compiling it.
    """

    def __init__(
        self, factors: FactoredModel, quantities: Sequence[Quantity], *, repeated: bool = False
    ) -> None:
        self.factors, self.quantities = factors, quantities
        model = factors.model
        self.space = UnconstrainedSpace(
            factors, {name: flat_transform(model, model[name]) for name in factors.in_likelihood}
        )
        self.gaussian = recognise(self.space, numpy_calls=0 if repeated else NUMPY_CALLS)
        self.reduced = self.gaussian is not None and self.gaussian.linear
        self.graph = (
            self.gaussian.log_likelihood()
            if self.gaussian and self.reduced
            else factors.log_likelihood
        )
        cost = 1 if self.reduced else 1 + factors.observations / OBSERVATIONS_PER_OVERHEAD
        # A study compiles at once, so that no replicate depends on how many came before it.
        self.numpy_calls = 0 if repeated else int(NUMPY_CALLS / cost)
        self.quantity_graph = quantity_vector(factors, quantities)

    @property
    def obstacle(self) -> str:
        """Why no maximum can be sought, or nothing if one can."""
        used = [name for name in self.factors.imputed if name in self.factors.in_likelihood]
        if used:
            return (
                f"Other observations depend on the missing values {used[0]}, and the "
                "likelihood would have to be integrated over them."
            )
        if self.space.states is None:
            return (
                f"The discrete parameters ({', '.join(self.space.discrete)}) have too many "
                "possible values to try them all."
            )
        return ""

    @cached_property
    def concave(self) -> bool:
        """Is it certain that the likelihood has no second peak?"""
        factors = self.factors
        observed = factors.model.observed_RVs
        if self.reduced:
            return True
        if self.space.discrete or len(factors.likelihood_terms) > len(observed):
            return False
        for rv in observed:
            if family(rv) not in CANONICAL_LINKS:
                return False
            link, predictor = peel_link(factors.rvs_to_values(parameters(rv)[-1]))
            direct = link == "identity" and len(observed) == 1 and self.space.size == 1
            if link != CANONICAL_LINKS[family(rv)] and not direct:
                return False
            if not is_linear(predictor, factors.values.values()):
                return False
        return True

    def logp(self, state: Array) -> LogDensity:
        return self._objective.logp(state)

    def refill(self, observations: Values) -> None:
        """Replace the observations with others of the same shape."""
        for name, shared in self.factors.observed.items():
            shared.set_value(np.asarray(observations[name], dtype=shared.dtype))
        if self.gaussian:
            self.gaussian.refresh()
        for name in ("_objective", "_one_row"):
            if name in vars(self):
                getattr(self, name).hoisted.refresh()

    def quantity_values(self, x: Array, state: Array) -> Array:
        """Evaluate every row. Infinite logs and logits give the limits of the range."""
        return self._quantity_values(self.space.within_limits(x), state)

    @cached_property
    def constants(self) -> set[Quantity]:
        """The rows that never change, such as the diagonal of a correlation matrix."""
        space, start = self.space, self.factors.start
        x = space.unconstrain_inside(start)
        reach = np.where(~space.is_transformed, 1 + np.abs(x), 1.0)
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
        return Derived(self._one_quantity.logp(state, np.asarray(position, dtype="int64")))

    def whole_range(self, quantity: Quantity) -> tuple[float, float]:
        """Return the range of a parameter that the likelihood never uses, where that is simple."""
        factors, model = self.factors, self.factors.model
        if quantity.variable not in factors.values or quantity.variable in factors.in_likelihood:
            return np.nan, np.nan
        space = UnconstrainedSpace(
            factors, {quantity.variable: flat_transform(model, model[quantity.variable])}
        )
        return space.bounds(quantity.variable, quantity.index) or (np.nan, np.nan)

    def starting_point(self, start: Mapping[str, Any] | None) -> dict[str, np.ndarray]:
        """Lay the caller's starting values, by variable or by row, over the model's own."""
        factors = self.factors
        point = {name: value.copy() for name, value in factors.start.items()}
        if not start:
            return point
        quantities = {quantity.name: quantity for quantity in parameter_quantities(factors)}
        for name, value in start.items():
            if name not in quantities and name not in factors.values:
                choices = list_choices(name, dict.fromkeys([*quantities, *factors.values]))
                raise InputError(f"start names {name!r}, which is not a parameter. {choices}")
            try:
                if name in quantities:
                    point[quantities[name].variable].flat[quantities[name].index] = float(
                        np.squeeze(value)
                    )
                else:
                    point[name][...] = np.asarray(value, dtype=float)
            except (TypeError, ValueError):
                raise InputError(f"The start {value!r} does not fit {name!r}.") from None
            if np.isnan(self.space.unconstrain(point)).any():
                raise InputError(f"The start {value!r} is outside the range of {name!r}.")
        return point

    def impossible(self, start: Values) -> InputError:
        """Return the error for data that no value of the parameters could have produced."""
        names = self.factors.impossible_terms(start)
        return InputError(
            f"The likelihood{f' of {names[0]!r}' if names else ''} is zero or undefined at the "
            "start and at every point tried around it. Look for missing or infinite values in the "
            "data and for observations that the distribution cannot produce, or give start values."
        )

    @cached_property
    def _objective(self) -> Objective:
        return self._compile(self.graph, [])

    @cached_property
    def _one_quantity(self) -> Objective:
        position = pt.lscalar("position")
        return self._compile(self.quantity_graph[position], [position])

    def _compile(self, output: Tensor, settings: list[Tensor]) -> Objective:
        space = self.space
        return Objective(
            space.bind(output),
            space.x,
            [space.state, *settings],
            max_step=space.max_step,
            numpy_calls=self.numpy_calls,
        )

    @cached_property
    def _quantity_values(self) -> Any:
        space = self.space
        return function([space.x, space.state], stabilised(space.bind(self.quantity_graph)))
