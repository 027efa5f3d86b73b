"""The rows of the summary table: one for each scalar element of the chosen variables."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.fit.backend.functions import Tensor
from mle_vs_bayes.fit.backend.graphs import inputs_of, stabilised
from mle_vs_bayes.fit.model.factors import MOST_EFFECTS, MOST_PARAMETERS, FactoredModel


@dataclass(frozen=True)
class Quantity:
    """One element, `index` in C order, of a variable that depends on the parameters `inputs`."""

    name: str
    variable: str
    index: int
    inputs: tuple[str, ...]


def select_quantities(
    factors: FactoredModel, var_names: Sequence[str] | str | None, latent: Sequence[str] = ()
) -> list[Quantity]:
    """List the rows of the named variables, or by default those that the model itself chooses."""
    model = factors.model
    too_many = factors.size > MOST_PARAMETERS
    own = [name for name in factors.values if not (too_many and name in latent)]
    chosen = annotation_of(model).var_names or own
    single = {*chosen} - {*model.named_vars}
    rows = {q.name: q for name in own if single for q in quantities_of(factors, name)}
    default = [q for n in chosen for q in ([rows[n]] if n in rows else quantities_of(factors, n))]
    added = [q for name in annotation_of(model).derived for q in quantities_of(factors, name)]
    quantities = default + [quantity for quantity in added if quantity not in default]
    if var_names is not None:
        derived = [variable.name for variable in model.deterministics]
        by_name = {quantity.name: quantity for quantity in quantities}
        quantities = []
        for name in [var_names] if isinstance(var_names, str) else var_names:
            if name in by_name:
                quantities.append(by_name[name])
            elif name in factors.values or name in derived:
                quantities.extend(quantities_of(factors, name))
            else:
                choices = list_choices(name, dict.fromkeys([*factors.values, *derived, *by_name]))
                raise InputError(f"The model has no parameter or Deterministic {name!r}. {choices}")
        quantities = list(dict.fromkeys([*quantities, *added]))
    if not 0 < len(quantities) <= MOST_PARAMETERS:
        raise InputError(
            f"The table would have {len(quantities):,} rows; it can have 1 to {MOST_PARAMETERS:,}."
        )
    name, count = Counter(quantity.name for quantity in quantities).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} rows would be named {name!r}. Give each coordinate one label.")
    return quantities


def parameter_quantities(factors: FactoredModel) -> list[Quantity]:
    """List the rows of every free parameter, whether or not the table shows them."""
    return [quantity for name in factors.values for quantity in quantities_of(factors, name)]


def named_rows(
    factors: FactoredModel, names: Collection[str], setting: str
) -> dict[str, list[Quantity]]:
    """Return the parameters' rows that each name stands for: one row, or a whole variable's.

    Whole variables come first, so that a row's own `setting` overrides its variable's.
    """
    rows = {row.name: row for row in parameter_quantities(factors)} if names else {}
    found = {}
    for name in sorted(names, key=rows.__contains__):
        if name not in rows and name not in factors.values:
            derived = name in factors.model.named_vars
            fault = "is not a free parameter" if derived else "names no parameter"
            choices = list_choices(str(name), dict.fromkeys([*rows, *factors.values]))
            raise InputError(
                f"The {setting} for {name!r} cannot be set: {name!r} {fault}. {choices}"
            )
        found[name] = [rows[name]] if name in rows else quantities_of(factors, name)
    return found


def quantities_of(factors: FactoredModel, variable: str) -> list[Quantity]:
    """List every row of one variable."""
    model = factors.model
    if variable in factors.values:
        inputs, shape = [variable], factors.start[variable].shape
    else:
        tensor = factors.expression(variable)
        imputed = {name: factors.expression(name) for name in factors.imputed}
        if set(inputs_of([tensor], imputed)) - set(factors.values):
            raise InputError(f"{variable!r} depends on missing observations, which are left out.")
        inputs = inputs_of([stabilised(tensor)], factors.values)
        shape = factors.evaluate([tensor], factors.start)[0].shape
    if np.prod(shape) > MOST_EFFECTS:
        raise InputError(
            f"{variable!r} has {np.prod(shape):,} elements, and the table can have at most "
            f"{MOST_PARAMETERS:,} rows."
        )
    names = annotation_of(model).labels.get(variable)
    if names is None:
        names = row_names(model, variable, shape)
    if len(names) != np.prod(shape):
        raise InputError(f"{variable!r} has {np.prod(shape):.0f} elements but {len(names)} labels.")
    return [Quantity(str(name), variable, index, tuple(inputs)) for index, name in enumerate(names)]


def row_names(model: pm.Model, variable: str, shape: Sequence[int]) -> list[str]:
    """Name a variable's elements by their coordinates, as ArviZ does."""
    dims = model.named_vars_to_dims.get(variable) or (None,) * len(shape)
    axes = [model.coords.get(dim) or range(size) for dim, size in zip(dims, shape, strict=True)]
    cells = [", ".join(map(str, cell)) for cell in product(*axes)]
    return [f"{variable}[{cell}]" for cell in cells] if len(shape) else [variable]


def quantity_vector(factors: FactoredModel, quantities: Sequence[Quantity]) -> Tensor:
    """Return the rows' values as one vector, a function of the parameters."""
    indices: dict[str, list[int]] = {}
    for quantity in quantities:
        indices.setdefault(quantity.variable, []).append(quantity.index)
    parts = [
        factors.expression(variable).ravel()[np.array(chosen)].astype("float64")
        for variable, chosen in indices.items()
    ]
    grouped = {key: i for i, key in enumerate((v, i) for v in indices for i in indices[v])}
    return pt.concatenate(parts)[np.array([grouped[q.variable, q.index] for q in quantities])]
