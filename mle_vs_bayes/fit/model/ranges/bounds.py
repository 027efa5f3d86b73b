"""The ranges that users state as part of a model, which hold for both fits."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from pytensor.graph.traversal import ancestors

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.quantities import Quantity, named_rows
from mle_vs_bayes.fit.model.transforms import Ends, is_tied


def stated_bounds(factors: FactoredModel) -> dict[Quantity, tuple[float, float]]:
    """Check the bounds that are stated by row or by variable, and return them by row."""
    given = annotation_of(factors.model).bounds
    if not isinstance(given, Mapping):
        raise InputError("bounds takes a range for each name, such as {'K': (0, np.inf)}.")
    found: dict[Quantity, tuple[float, float]] = {}
    for name, rows in named_rows(factors, given, "bounds").items():
        _check_variable(factors, rows[0].variable, name)
        found |= dict.fromkeys(rows, ends_of(name, given[name]))
    return found


def stated_ends(factors: FactoredModel) -> dict[str, Ends]:
    """Return the lower and upper ends of every variable that has any stated."""
    found: dict[str, Ends] = {}
    for row, (lower, upper) in stated_bounds(factors).items():
        shape = factors.start[row.variable].shape
        ends = found.setdefault(row.variable, (np.full(shape, -np.inf), np.full(shape, np.inf)))
        ends[0].flat[row.index], ends[1].flat[row.index] = lower, upper
    return found


def stands_alone(factors: FactoredModel, variable: str) -> bool:
    """Are the elements independent a priori, of each other and of every other parameter?"""
    model, rv = factors.model, factors.model[variable]
    parents = set(ancestors(rv.owner.inputs)).intersection(model.basic_RVs)
    return not (parents or is_tied(model, rv) or variable in factors.imputed)


def ends_of(name: str, given: Any) -> tuple[float, float]:
    """Read a stated pair of ends, of which either may be None."""
    pair = list(given) if isinstance(given, tuple | list | np.ndarray) else []
    if len(pair) != 2 or not all(end is None or isinstance(end, Real) for end in pair):
        raise InputError(
            f"The bounds for {name!r} must be two numbers, such as (0, np.inf), not {given!r}."
        )
    lower = -np.inf if pair[0] is None else float(pair[0])
    upper = np.inf if pair[1] is None else float(pair[1])
    if not lower < upper:
        raise InputError(
            f"The lower bound for {name!r} must be below the upper, but they are {lower:g} and "
            f"{upper:g}."
        )
    return lower, upper


def _check_variable(factors: FactoredModel, variable: str, name: str) -> None:
    refuse = f"The bounds for {name!r} cannot be set:"
    if factors.is_discrete([variable]):
        raise InputError(f"{refuse} it is discrete, so its distribution lists its values.")
    if is_tied(factors.model, factors.model[variable]):
        raise InputError(f"{refuse} the elements of {variable!r} are tied to each other.")
    if not stands_alone(factors, variable):
        raise InputError(
            f"{refuse} its distribution depends on other parameters. Write the bounds into that "
            "distribution, with pm.Truncated."
        )
