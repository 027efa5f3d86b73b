"""The rows of the summary table: one for each scalar element of the chosen variables."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pytensor.tensor as pt

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.fit.anatomy import MOST_PARAMETERS, Anatomy
from mle_vs_bayes.fit.graphs import Tensor, inputs_of, stabilised


@dataclass(frozen=True)
class Row:
    """One element, `index` in C order, of a variable that depends on the parameters `inputs`."""

    name: str
    variable: str
    index: int
    inputs: tuple[str, ...]


def select_rows(anatomy: Anatomy, var_names: Sequence[str] | str | None) -> list[Row]:
    """List the rows of the named variables, or by default those that the model itself chooses."""
    model = anatomy.model
    chosen = annotation_of(model).var_names or list(anatomy.values)
    default = [row for variable in chosen for row in rows_of(anatomy, variable)]
    rows = default
    if var_names is not None:
        derived = [variable.name for variable in model.deterministics]
        by_name = {row.name: row for row in default}
        rows = []
        for name in [var_names] if isinstance(var_names, str) else var_names:
            if name in by_name:
                rows.append(by_name[name])
            elif name in anatomy.values or name in derived:
                rows.extend(rows_of(anatomy, name))
            else:
                choices = list_choices(name, dict.fromkeys([*anatomy.values, *derived, *by_name]))
                raise InputError(f"The model has no parameter or Deterministic {name!r}. {choices}")
        rows = list(dict.fromkeys(rows))
    if not 0 < len(rows) <= MOST_PARAMETERS:
        raise InputError(
            f"The table would have {len(rows):,} rows; it can have 1 to {MOST_PARAMETERS:,}."
        )
    name, count = Counter(row.name for row in rows).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} rows would be named {name!r}. Give each coordinate one label.")
    return rows


def parameter_rows(anatomy: Anatomy) -> list[Row]:
    """List the rows of every free parameter, whether or not the table shows them."""
    return [row for name in anatomy.values for row in rows_of(anatomy, name)]


def rows_of(anatomy: Anatomy, variable: str) -> list[Row]:
    """List every row of one variable."""
    model = anatomy.model
    if variable in anatomy.values:
        inputs, shape = [variable], anatomy.start[variable].shape
    else:
        tensor = anatomy.express(model[variable])
        gaps = {name: anatomy.express(model[name]) for name in anatomy.gaps}
        if set(inputs_of([tensor], gaps)) - set(anatomy.values):
            raise InputError(f"{variable!r} depends on missing observations, which are left out.")
        inputs = inputs_of([stabilised(tensor)], anatomy.values)
        shape = anatomy.evaluate([tensor], anatomy.start)[0].shape
    if np.prod(shape) > MOST_PARAMETERS:
        raise InputError(
            f"{variable!r} has {np.prod(shape):,} elements, and the table can have at most "
            f"{MOST_PARAMETERS:,} rows."
        )
    names = annotation_of(model).labels.get(variable)
    if names is None:
        dims = model.named_vars_to_dims.get(variable) or (None,) * len(shape)
        axes = [model.coords.get(dim) or range(size) for dim, size in zip(dims, shape, strict=True)]
        cells = [", ".join(map(str, cell)) for cell in product(*axes)]
        names = [f"{variable}[{cell}]" for cell in cells] if shape else [variable]
    if len(names) != np.prod(shape):
        raise InputError(f"{variable!r} has {np.prod(shape):.0f} elements but {len(names)} labels.")
    return [Row(str(name), variable, index, tuple(inputs)) for index, name in enumerate(names)]


def row_vector(anatomy: Anatomy, rows: Sequence[Row]) -> Tensor:
    """Return the rows' values as one vector, a function of the parameters."""
    indices: dict[str, list[int]] = {}
    for row in rows:
        indices.setdefault(row.variable, []).append(row.index)
    parts = [
        anatomy.express(anatomy.model[variable]).ravel()[np.array(chosen)].astype("float64")
        for variable, chosen in indices.items()
    ]
    grouped = {key: i for i, key in enumerate((v, i) for v in indices for i in indices[v])}
    return pt.concatenate(parts)[np.array([grouped[row.variable, row.index] for row in rows])]
