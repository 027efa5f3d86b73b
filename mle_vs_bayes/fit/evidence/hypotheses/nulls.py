"""The values to test, checked against the table's rows and their ranges."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.model.quantities import Quantity
from mle_vs_bayes.fit.model.ranges.supports import ranges_of

MOST_NULLS = 20  # Each costs a constrained maximum and an integrated likelihood.


@dataclass(frozen=True)
class Null:
    """A value for the row at `position`. Its range is taken as unbounded where it is not known."""

    position: int
    quantity: Quantity
    value: float
    lower: float = -np.inf
    upper: float = np.inf

    def refusal(self, reason: str) -> InputError:
        return InputError(
            f"The null {self.quantity.name}={self.value:g} cannot be tested: {reason}"
        )


def read_nulls(likelihood: Likelihood, given: Mapping[str, float]) -> list[Null]:
    """Raise `InputError` for a null that names no row, or lies outside its row's range.

    If none is given, they are the model's own, for those of its rows that are in the table.
    """
    if not isinstance(given, Mapping) or len(given) > MOST_NULLS:
        raise InputError(
            f"null takes a value for each of up to {MOST_NULLS} rows, as in {{'treated': 0}}."
        )
    positions = {quantity.name: i for i, quantity in enumerate(likelihood.quantities)}
    own = annotation_of(likelihood.factors.model).null
    nulls: list[Null] = []
    for name, value in (given or {row: own[row] for row in own if row in positions}).items():
        if name not in positions:
            choices = list_choices(str(name), positions)
            raise InputError(f"The null names {name!r}, which is no row of the table. {choices}")
        if not (isinstance(value, Real) and np.isfinite(float(value))):
            raise InputError(f"The null of {name!r} must be a finite number, not {value!r}.")
        quantity = likelihood.quantities[positions[name]]
        null = Null(positions[name], quantity, float(value), *_range(likelihood, quantity))
        if not null.lower <= null.value <= null.upper:
            raise null.refusal(f"{name} must lie between {null.lower:g} and {null.upper:g}.")
        if _is_integer(likelihood, quantity) and null.value % 1:
            raise null.refusal(f"{name} takes only whole numbers.")
        nulls.append(null)
    return nulls


def _is_integer(likelihood: Likelihood, quantity: Quantity) -> bool:
    factors = likelihood.factors
    return quantity.variable in factors.values and factors.is_discrete([quantity.variable])


def _range(likelihood: Likelihood, quantity: Quantity) -> tuple[float, float]:
    ranges, variable = ranges_of(likelihood.factors), quantity.variable
    if _is_integer(likelihood, quantity):
        lower, upper = ranges.integers(variable)
    elif variable in ranges.supports and variable not in likelihood.latent:
        lower, upper = ranges.of(variable).distinct
    else:
        return -np.inf, np.inf
    return float(lower.flat[quantity.index]), float(upper.flat[quantity.index])
