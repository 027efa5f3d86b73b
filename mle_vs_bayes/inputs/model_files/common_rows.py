"""Building several models on just the rows that all of them can use."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import pandas as pd
import pymc as pm

from mle_vs_bayes.annotation import annotate, annotation_of
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.inputs.files.options import ReadOptions
from mle_vs_bayes.inputs.files.read import Source, read_table
from mle_vs_bayes.inputs.model_files.build import EXAMPLE_USED, build_file
from mle_vs_bayes.inputs.model_files.catalogue import ModelFile


def build_on_common_rows(
    recipes: Mapping[str, tuple[ModelFile, Mapping[str, Any]]],
    data: Source | None,
    reading: ReadOptions,
) -> dict[str, pm.Model]:
    """Build each model file with its options. Without data, all take the first one's example."""
    first, first_options = next(iter(recipes.values()))
    on_example = first.needs_example(data, first_options)
    defaults = first.example_options if on_example else {}
    source = first.example if on_example else data
    read = None if source is None else read_table(source, reading)

    def build_all(table: pd.DataFrame | None) -> dict[str, pm.Model]:
        models = {}
        for name, (file, options) in recipes.items():
            takes = {option.name for option in file.options}
            given = {key: value for key, value in defaults.items() if key in takes} | {**options}
            try:
                models[name] = build_file(file, table, ReadOptions(), given)
            except InputError as error:
                raise InputError(
                    f"In the model {name!r}: {error}{EXAMPLE_USED * on_example}"
                ) from None
        return models

    models = build_all(read.table if read else None)
    if read is None:
        return models
    used = [rows for model in models.values() if (rows := _rows_of(model)) is not None]
    notes, lost = list(read.notes), 0
    if used and len(common := reduce(pd.Index.intersection, used)) < max(map(len, used)):
        if common.empty:
            raise InputError("No row has a value in every column that these models use.")
        models = build_all(read.table[read.table.index.isin(common)])
        lost = len(read.table) - len(common)
        notes.append(
            f"The models use different columns, some with missing values, so all are fitted to the "
            f"{len(common):,} rows of {len(read.table):,} that are complete for every one."
        )
    for model in models.values():
        about = annotation_of(model)
        annotate(
            model,
            source=about.source or (first.source if on_example else ""),
            notes=(*notes, *about.notes),
            rows_dropped=about.rows_dropped + lost,
            summary_rows=(*read.summary_rows, *about.summary_rows),
        )
    return models


def _rows_of(model: pm.Model) -> pd.Index | None:
    about = annotation_of(model)
    return about.predictor.rows.index if about.predictor else about.row_labels
