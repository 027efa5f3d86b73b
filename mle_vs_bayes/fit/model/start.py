"""Where the searches begin."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.fit.graph.functions import Values
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.quantities import parameter_quantities
from mle_vs_bayes.fit.model.unconstrained import UnconstrainedSpace


def starting_point(space: UnconstrainedSpace, start: Mapping[str, Any] | None) -> Values:
    """Lay the caller's starting values, by variable or by row, over the model's own."""
    factors = space.factors
    point = {name: value.copy() for name, value in factors.start.items()}
    rows = {quantity.name: quantity for quantity in parameter_quantities(factors)} if start else {}
    for name, value in (start or {}).items():
        if name not in rows and name not in factors.values:
            choices = list_choices(name, dict.fromkeys([*rows, *factors.values]))
            raise InputError(f"start names {name!r}, which is not a parameter. {choices}")
        try:
            if name in rows:
                point[rows[name].variable].flat[rows[name].index] = float(np.squeeze(value))
            else:
                point[name][...] = np.asarray(value, dtype=float)
        except (TypeError, ValueError):
            raise InputError(f"The start {value!r} does not fit {name!r}.") from None
        if np.isnan(space.unconstrain(point)).any():
            raise InputError(f"The start {value!r} is outside the range of {name!r}.")
    return point


def impossible(factors: FactoredModel, start: Values) -> InputError:
    """Return the error for data that no value of the parameters could have produced."""
    names = factors.impossible_terms(start)
    return InputError(
        f"The likelihood{f' of {names[0]!r}' if names else ''} is zero or undefined at the "
        "start and at every point tried around it. Look for missing or infinite values in the "
        "data and for observations that the distribution cannot produce, or give start values."
    )
