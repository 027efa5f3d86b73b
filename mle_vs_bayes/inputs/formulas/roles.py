"""Which of a model's variables holds each part of a regression, and so takes it for new rows."""

from collections.abc import Callable, Collection, Mapping

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.graph.traversal import ancestors

from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.inputs.columns import select

type Encoder = Callable[[pd.DataFrame], dict[str, np.ndarray]]


def variables_by_role(
    model: pm.Model, names: Mapping[str, str], required: Collection[str], optional: Collection[str]
) -> dict[str, str]:
    """Return the variable in each role that is filled: the one in `names`, or its namesake."""
    own = {role: names.get(role, role) for role in (*required, *optional)}
    for role, name in own.items():
        if name not in model and (role in required or role in names):
            raise InputError(
                f"The model has no variable {name!r}. Say what it is called, with "
                f"names={{{role!r}: ...}} in annotate()."
            )
    for role, name in names.items():
        # A file may name an offset or an extra column that this model happens not to have.
        if role not in own and name in model:
            raise InputError(f"names= has {role!r}, which is no role. {list_choices(role, own)}")
    return {role: name for role, name in own.items() if name in model}


def extras_to_predict(
    model: pm.Model, own: Mapping[str, str], extras: Mapping[str, pd.Series], outcome: str | None
) -> dict[str, pd.Series]:
    """Return the extra columns that predictions depend on, as they do on an exposure."""
    needed = {}
    for role in (role for role in extras if role in own):
        data, cells = model[own[role]], extras[role]
        # No interval is given for a new count out of some trials.
        predicted = [own["expected"], *([outcome] if outcome and role != "trials" else [])]
        if data not in set(ancestors([model[name] for name in predicted])):
            continue
        if not (data in model.data_vars and np.array_equal(data.get_value(), cells)):
            raise InputError(
                f"{data.name!r} must be a pm.Data with the numbers in {cells.name} as they are, "
                "since new rows will supply them. Transform them inside the model."
            )
        needed[role] = cells
    return needed


def encode_by_role(
    own: Mapping[str, str], encode: Encoder, extras: Mapping[str, str], new: pd.DataFrame
) -> dict[str, np.ndarray]:
    """Encode new rows, with the extra columns of these names, for the model's `own` variables."""
    arrays = encode(new)
    for role, column in extras.items():
        cells = select.numbers(select.find_column(new, column))
        arrays[role] = select.require_complete(cells).to_numpy()
    return {own.get(role, role): values for role, values in arrays.items()}
