"""Keeping what a built-in model was built from, and building it again from just that."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.inputs.columns.categories import as_written
from mle_vs_bayes.inputs.columns.origin import origin_of, with_origin
from mle_vs_bayes.inputs.columns.select import fold, namesakes
from mle_vs_bayes.inputs.model_files.catalogue import ModelFile, built_in_names, find_model
from mle_vs_bayes.results.recipe import Build


def kept(
    file: ModelFile,
    table: pd.DataFrame | None,
    options: Mapping[str, Any],
    used: Mapping[str, bool],
    reference: Mapping[str, Any],
) -> Build:
    """Keep the `used` columns. One that a formula only subtracts keeps its name and no values."""
    if table is None:
        return Build(file.name, options)
    read = {column for name in used for column in namesakes(name, table.columns)}
    codes = {column for name in used if used[name] for column in namesakes(name, table.columns)}
    formula, columns = fold(str(options.get("formula", ""))), {}
    for name, cells in table.items() if "-" in formula else table.filter(read).items():
        if name in read or re.search(rf"(?<!\w){re.escape(fold(str(name)))}(?!\w)", formula):
            columns[name] = cells.array if name in read else np.full(len(table), np.nan)
    order = [name for name in dict.fromkeys(table.columns) if name in columns]
    written = pd.DataFrame({name: as_written(table[name]).array for name in sorted(codes)})
    return Build(
        file.name,
        options,
        pd.DataFrame({name: columns[name] for name in order}, table.index, copy=False),
        written.set_axis(table.index) if codes else None,
        origin_of(table.index).marks,
        {name: str(level) for name, level in reference.items()},
    )


def parts_of(build: Build) -> tuple[ModelFile, pd.DataFrame | None]:
    """Return the file and the table. A saved recipe is a stranger's, so it can name no path."""
    if build.model not in built_in_names():
        raise InputError(f"The saved model {build.model!r} is not a built-in one, so is not run.")
    file, table = find_model(build.model), build.table
    if unknown := set(build.options) - {option.name for option in file.options}:
        raise InputError(f"The model {file.name} has no option {min(unknown)!r}.")
    if table is not None and table.index.name is not None:
        table = with_origin(table, str(table.index.name), text=build.written, marks=build.marks)
    return file, table
