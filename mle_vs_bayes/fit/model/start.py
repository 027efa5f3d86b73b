"""Initial values for the optimisers, and the errors for a model that has none."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.backend.functions import Values, constant
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.families import parameters
from mle_vs_bayes.fit.model.quantities import named_rows
from mle_vs_bayes.fit.model.unconstrained import UnconstrainedSpace


def starting_point(space: UnconstrainedSpace, start: Mapping[str, Any] | None) -> Values:
    """Return the model's initial values, overridden by the caller's, by variable or by row."""
    given, point = start or {}, {name: v.copy() for name, v in space.factors.start.items()}
    named = named_rows(space.factors, given, "start")
    for name, rows in named.items():
        values = point[rows[0].variable]
        try:
            if len(rows) == 1:
                values.flat[rows[0].index] = float(np.squeeze(given[name]))
            else:
                values[...] = np.asarray(given[name], dtype=float)
        except (TypeError, ValueError):
            raise InputError(f"The start {given[name]!r} does not fit {name!r}.") from None
    # Only now, since the elements of an ordered vector may be given one by one. What was not given
    # may lie outside its stated bounds, and is brought inside later.
    outside = np.isnan(space.unconstrain(point))
    for name, rows in named.items():
        variable = rows[0].variable
        own = space.coordinate(variable, rows[0].index) if len(rows) == 1 else None
        if outside[space.slices.get(variable, slice(0)) if own is None else own].any():
            raise InputError(f"The start {given[name]!r} is outside the range of {name!r}.")
    return point


def impossible(factors: FactoredModel, start: Values) -> InputError:
    """Return the error for data that no value of the parameters could have produced."""
    if not (names := factors.impossible_terms(start)):
        return InputError(
            "The likelihood or its gradient is undefined at the start and at every point tried "
            "around it. Look for rows whose mean or chance is exactly 0 or 1 whatever the "
            "parameters are, as with an exposure of 0, or give start values."
        )
    return InputError(
        f"The likelihood of {names[0]!r} is zero or undefined at the "
        "start and at every point tried around it. Look for missing or infinite values in the "
        "data and for observations that the distribution cannot produce, or give start values."
    )


def check_priors(factors: FactoredModel) -> None:
    """Refuse priors that have no density anywhere, before the data are blamed for it."""
    fixed = {n: parameters(factors.model[n]) for n in factors.values if n not in factors.parents}
    if names := [
        n for n, numbers in fixed.items() if any(np.isnan(constant(x)).any() for x in numbers)
    ]:
        raise InputError(
            f"The priors of {', '.join(names)} have NaN among their parameters, as Bambi's default "
            "ones have for a response with an infinite bound. Give each a prior of your own."
        )
