"""Derived quantities: arithmetic on other rows, each added to the model as a Deterministic."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from mle_vs_bayes.annotation import annotate, annotation_of
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.quantities import Quantity, parameter_quantities, quantities_of
from mle_vs_bayes.inputs.formulas.rows import parse_rows
from mle_vs_bayes.results.comparison import Estimate

_CAUSES = "Look for the log or root of something that can be negative, or a division by zero."


def add_derived(factors: FactoredModel, derived: Mapping[str, str] | None) -> None:
    """Add the rows to the model of `factors`, a private copy, unless it has them already."""
    if derived is None:
        return
    if not isinstance(derived, Mapping) or not all(
        isinstance(part, str) and part.strip() for pair in derived.items() for part in pair
    ):
        raise InputError("derived takes text by name, such as {'odds_ratio': 'exp(treated)'}.")
    model = factors.model
    rows = _rows(factors, " ".join([*derived, *derived.values()]))
    for name, text in derived.items():
        about = annotation_of(model)
        if name in rows and about.derived.get(rows[name].variable) == text:
            continue
        try:
            if name in rows or name in factors.values:
                raise InputError("The model has that name already, so choose another.")
            expression = parse_rows(text, rows)
        except InputError as error:
            raise InputError(f"The row {name}={text} cannot be derived. {error}") from None
        values = {
            row: model[rows[row].variable].ravel()[rows[row].index].astype("float64")
            for row in expression.variables
        }
        variable = _free_name(model, name)
        with model:
            pm.Deterministic(variable, expression(values, pt))
        variable = model.deterministics[-1].name
        annotate(
            model,
            derived={**about.derived, variable: text},
            labels={**about.labels, variable: [name]},
        )
        (rows[name],) = quantities_of(factors, variable)


def check_estimates(factors: FactoredModel, estimates: Sequence[Estimate]) -> None:
    """Refuse a derived row that is undefined at a regular MLE."""
    about = annotation_of(factors.model)
    derived = {about.labels[variable][0] for variable in about.derived}
    for e in estimates:
        if e.name in derived and e.status in ("ok", "approximate") and not np.isfinite(e.value):
            raise InputError(f"The row {e.name!r} has no value at the MLE. {_CAUSES}")


def check_draws(factors: FactoredModel, quantities: Sequence[Quantity], draws: np.ndarray) -> None:
    """Refuse a derived row that is undefined in some posterior draws: it has no interval."""
    derived = annotation_of(factors.model).derived
    for quantity, undefined in zip(quantities, np.isnan(draws).T, strict=False):
        if quantity.variable in derived and undefined.any():
            raise InputError(
                f"The row {quantity.name!r} has no value in {undefined.sum():,} of the "
                f"{undefined.size:,} posterior draws. {_CAUSES}"
            )


def _rows(factors: FactoredModel, mentioned: str) -> dict[str, Quantity]:
    """Return the rows that there are, and those of any other Deterministic that is mentioned."""
    model, rows = factors.model, parameter_quantities(factors)
    about = annotation_of(model)
    listed = {*(about.var_names or ()), *about.derived}
    for name in (variable.name for variable in model.deterministics):
        if name in listed or name in mentioned:
            with suppress(InputError):  # It is too large, or rests on missing observations.
                rows += quantities_of(factors, name)
    return {row.name: row for row in rows}


def _free_name(model: pm.Model, name: str) -> str:
    """A row may have any name, but a variable cannot have a slash, or the name of another."""
    name = name.replace("/", "_").strip(":")
    while model.name_for(name) in model.named_vars or name in (*model.coords, "chain", "draw"):
        name += "_"
    return name
