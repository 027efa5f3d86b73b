"""Settle the true values: those given, those drawn from the prior, and the MLE for the rest."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mle_vs_bayes.defaults import PRIOR
from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.model.families import integer_range
from mle_vs_bayes.fit.model.quantities import Quantity, parameter_quantities
from mle_vs_bayes.fit.model.transforms import is_elementwise
from mle_vs_bayes.fit.model.unconstrained import UnconstrainedSpace, flat_space
from mle_vs_bayes.fit.pipeline import Pipeline, prepare
from mle_vs_bayes.results.comparison import Estimate
from mle_vs_bayes.results.study import ORDINARY


@dataclass(frozen=True)
class Truth:
    """The fixed parameters. Any other is drawn from its prior for each replicate.

    `values` holds them by variable, and `stated` as single numbers by the names that users know.
    The `drawn` rows are exceptions, whose places in `values` hold stand-ins.
    """

    values: Values
    stated: Mapping[str, float]
    from_mle: tuple[str, ...] = ()
    drawn: tuple[Quantity, ...] = ()


class Truths:
    """Reads true values for one model. Without `has_data`, its observations are only stand-ins.

    `own_priors` names the rows and variables that the user gave priors.
    """

    def __init__(self, pipeline: Pipeline, *, has_data: bool, own_priors: Collection[str]) -> None:
        self._own_priors = own_priors
        self._pipeline, self._likelihood, self._has_data = pipeline, pipeline.likelihood, has_data
        self._factors = factors = pipeline.likelihood.factors
        self._by_name = {quantity.name: quantity for quantity in parameter_quantities(factors)}

    def settle(self, given: Mapping[str, Any] | str) -> Truth:
        """Complete and check the values given by row or variable name."""
        if isinstance(given, str):
            return Truth({}, {})
        start = self._factors.start
        values = {name: np.full(start[name].shape, np.nan) for name in self._factors.values}
        drawn = [name for name, value in given.items() if isinstance(value, str) and value == PRIOR]
        # Whole variables first, so that a row's own value overrides its variable's.
        for name in sorted(given.keys() - drawn, key=lambda name: (name in self._by_name, name)):
            self._assign(values, name, given[name])
        rows = [q for n in drawn if n in self._own_priors and (q := self._by_name.get(n))]
        rows = [row for row in rows if start[row.variable].size > 1]
        for row in rows:
            values[row.variable].flat[row.index] = start[row.variable].flat[row.index]
            drawn.remove(row.name)
        for name in drawn:
            variable = self._whole_variable(name)
            if not np.isnan(values.pop(variable, np.nan)).all():
                raise InputError(f"{variable!r} has a true value, so it cannot be drawn as well.")
        # Group effects held fixed would leave the parameters above them no part in the data.
        for name in (*self._factors.parents, *self._likelihood.latent):
            if name in values and np.isnan(values[name]).all():
                del values[name]
        missing = [
            q
            for q in self._by_name.values()
            if q.variable in values and np.isnan(values[q.variable].flat[q.index])
        ]
        for quantity in missing:
            values[quantity.variable].flat[quantity.index] = self._mle(quantity)
        for name, value in values.items():
            self._check_range(name, value)
        typed = {name: value.astype(start[name].dtype) for name, value in values.items()}
        stated = {k: v for k, v in self._stated(typed).items() if self._by_name.get(k) not in rows}
        return Truth(typed, stated, tuple(quantity.name for quantity in missing), tuple(rows))

    def _stated(self, values: Values) -> dict[str, float]:
        """Name each fixed number; a discrete parameter with no row goes by the rows it decides."""
        likelihood, space = self._likelihood, self._likelihood.space
        in_table = {quantity.variable for quantity in likelihood.quantities}
        hidden = set(space.discrete).intersection(values) - in_table
        state = space.state_of({**self._factors.start, **values})
        table = likelihood.quantity_values(np.zeros(space.size), state) if hidden else ()
        decided = [
            (quantity, float(value))
            for quantity, value in zip(likelihood.quantities, table, strict=False)
            if quantity.inputs and hidden.issuperset(quantity.inputs)
        ]
        shown = set(values) - {name for quantity, _ in decided for name in quantity.inputs}
        return {quantity.name: value for quantity, value in decided} | {
            quantity.name: float(values[quantity.variable].flat[quantity.index])
            for quantity in self._by_name.values()
            if quantity.variable in shown
        }

    def _assign(self, values: Values, name: str, value: Any) -> None:
        try:
            numbers = np.asarray(value, dtype=float)
        except (TypeError, ValueError):
            numbers = np.array(np.nan)
        if not np.isfinite(numbers).all():
            raise InputError(f"The true {name} must be a finite number or 'prior', not {value!r}.")
        try:
            if name in values and name not in self._by_name:
                whole = numbers.size == values[name].size
                values[name][...] = numbers.reshape(values[name].shape) if whole else numbers
                return
            number = numbers.item()
        except ValueError:
            raise InputError(f"The truth {value!r} does not fit the shape of {name!r}.") from None
        if row := self._by_name.get(name):
            values[row.variable].flat[row.index] = number
        else:
            for variable, chosen in self._behind(name, number).items():
                values[variable][...] = chosen

    def _behind(self, name: str, value: float) -> Values:
        """Find the discrete parameters that give a derived row this value."""
        likelihood, space = self._likelihood, self._likelihood.space
        quantity = self._derived(name)
        if space.states is None or not set(quantity.inputs) <= set(space.discrete):
            raise InputError(
                f"{name!r} is computed from other parameters. Give true values for those: "
                f"{', '.join(quantity.inputs)}."
            )
        x, position = np.zeros(space.size), list(likelihood.quantities).index(quantity)
        possible = np.array(
            [likelihood.quantity_values(x, state)[position] for state in space.states]
        )
        matches = np.flatnonzero(np.isclose(possible, value, rtol=1e-9, atol=0))
        if not matches.size:
            listed = ", ".join(f"{number:.10g}" for number in np.unique(possible)[:20])
            raise InputError(f"The true {name} cannot be {value:g}. It is one of: {listed}.")
        points = [space.constrain(x, space.states[match]) for match in matches]
        if any(np.any(p[v] != points[0][v]) for p in points for v in quantity.inputs):
            raise InputError(
                f"Several values of {', '.join(quantity.inputs)} give {name} = {value:g}. "
                "Say which."
            )
        return {variable: points[0][variable] for variable in quantity.inputs}

    def _derived(self, name: str) -> Quantity:
        table = {quantity.name: quantity for quantity in self._likelihood.quantities}
        if name not in table:
            choices = list_choices(
                name, dict.fromkeys([*table, *self._by_name, *self._factors.values])
            )
            raise InputError(f"The truth names {name!r}, which is not a parameter. {choices}")
        return table[name]

    def _whole_variable(self, name: str) -> str:
        if name in self._factors.values:
            return name
        inputs = (self._by_name.get(name) or self._derived(name)).inputs
        if name in self._by_name and self._factors.start[inputs[0]].size > 1:
            raise InputError(
                f"To draw {name!r} alone, give it a prior of its own that says what you expect, as "
                f'in --prior "{name}=Normal(0.5, 0.2)".'
            )
        if len(inputs) != 1 or self._factors.start[inputs[0]].size > 1:
            raise InputError(
                f"Only a whole variable can be drawn from its prior, and {name!r} comes from "
                f"{', '.join(inputs)}."
            )
        return inputs[0]

    def _mle(self, quantity: Quantity) -> float:
        remedy = f"Give its true value, as in --truth {quantity.name}=VALUE, or use --truth prior."
        if not self._has_data:
            raise InputError(f"There are no data to estimate {quantity.name} from. {remedy}")
        estimate = self._estimates[quantity.name]
        if estimate.status not in ORDINARY:
            raise InputError(
                f"The truth is by default the MLE of your data, but {quantity.name} has no "
                f"ordinary MLE ({estimate.status}). {estimate.reason} {remedy}"
            )
        return estimate.value

    @cached_property
    def _estimates(self) -> dict[str, Estimate]:
        every = replace(self._pipeline.settings, priors={}, var_names=self._likelihood.parameters)
        fit = prepare(self._factors.model, every).maximise(intervals=False)
        return {estimate.name: estimate for estimate in fit.result.estimates}

    def _check_range(self, name: str, value: np.ndarray) -> None:
        factors, model = self._factors, self._factors.model
        quantities = [quantity for quantity in self._by_name.values() if quantity.variable == name]
        if discrete := factors.is_discrete([name]):
            ends = integer_range(model[name], model) or (-np.inf, np.inf)
            ranges = np.stack([np.broadcast_to(end, value.shape).ravel() for end in ends], axis=1)
        else:
            space, ranges = self._spaces[name]
            if not is_elementwise(space.transforms[name]):
                # A transform that ties elements together moves any value that breaks the tie.
                x = space.unconstrain({name: value})
                back = space.constrain(x, space.state_of(factors.start))[name]
                if not np.allclose(back, value, rtol=1e-8, atol=1e-8 * np.abs(value).max()):
                    raise InputError(
                        f"The true {name}, {np.round(value, 6).tolist()}, is outside its range. "
                        "Its elements are tied together: shares must be positive and sum to 1, "
                        "and ordered values must increase. Give all of them."
                    )
                return
        for quantity, number, (lower, upper) in zip(quantities, value.flat, ranges, strict=True):
            if not lower <= number <= upper or (discrete and number % 1):
                raise InputError(
                    f"The true {quantity.name}, {number:g}, is outside its range: it must be a "
                    f"{'whole ' * discrete}number from {lower:g} to {upper:g}."
                )

    @cached_property
    def _spaces(self) -> dict[str, tuple[UnconstrainedSpace, np.ndarray]]:
        """For each continuous variable, its own space and the two ends of each element's range."""
        factors, spaces = self._factors, {}
        for name in (name for name in factors.values if not factors.is_discrete([name])):
            space = flat_space(factors, [name])
            state = space.state_of(factors.start)
            ends = [space.constrain(np.full(space.size, e), state)[name] for e in (-np.inf, np.inf)]
            spaces[name] = space, np.sort(np.stack([end.ravel() for end in ends], axis=1))
        return spaces
