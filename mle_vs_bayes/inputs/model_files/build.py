"""Running a model file, built in or the user's own, on a table."""

import os
import traceback
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import arviz_base  # noqa: F401  Before PyMC, its import takes a tenth of the time.
import pandas as pd
import pymc as pm

from mle_vs_bayes.annotation import annotate, annotation_of
from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.inputs.columns import frequencies
from mle_vs_bayes.inputs.columns.categories import doubts
from mle_vs_bayes.inputs.columns.origin import by_position, line_numbers
from mle_vs_bayes.inputs.columns.references import choosing
from mle_vs_bayes.inputs.columns.unused import unused_columns
from mle_vs_bayes.inputs.columns.usage import recording
from mle_vs_bayes.inputs.files.options import STANDARD_INPUT, ReadOptions
from mle_vs_bayes.inputs.files.read import Source, read_table
from mle_vs_bayes.inputs.model_files import flags
from mle_vs_bayes.inputs.model_files.catalogue import ModelFile, find_model
from mle_vs_bayes.inputs.model_files.modules import loaded
from mle_vs_bayes.inputs.model_files.naming import NAMING_OPTIONS, UNNAMED, Naming
from mle_vs_bayes.inputs.model_files.rebuilding import kept
from mle_vs_bayes.inputs.model_files.renaming import by_own_names, rename

MOST_DOUBTS = 3
EXAMPLE_USED = " (No data were given, so the example was used.)"


def build(
    name_or_path: str | os.PathLike[str], data: Source | None = None, **options: Any
) -> pm.Model:
    """Build a model on a table.

    Parameters
    ----------
    name_or_path
        A built-in model, such as ``"linear"``, or the path of a model file.
    data
        A DataFrame, a dict of columns, or the path of a table file; ``"-"`` is standard input.
        By default, the model's example.
    **options
        The model's own options, such as `formula`, and those of `ReadOptions`, such as `sheet`.
        Every model also takes the report's `title`; `rename`, with words to show for columns,
        rows or levels, as in ``{"age": "Age (years)", "RT": "Red-tailed", "sex[1]": "Male"}``;
        and `reference`, with the level of a column that the others are compared with, as in
        ``{"arm": "placebo"}``. A level needs its column's name only if another column shares it.
        Tables in Python, CSV and JSON keep the names and levels as they were.

    Returns
    -------
    pm.Model
        An ordinary PyMC model, annotated with its labels and the rows that it uses.

    Raises
    ------
    InputError
        If the file, the table or an option cannot be used.

    Notes
    -----
    A row that lacks a value in a column that the model uses is left out of both fits, and the
    report counts it.

    A DataFrame, a dict, or a Parquet or Stata file keeps its types and all its rows. Names and
    labels are tidied, and `missing` applies. The first category of a `Categorical` is the reference
    level.

    After `pm.set_data`, the report describes the new data, but gives no command and no predictions,
    and the priors stay those that the model was built with. Build it again to get all three.
    """
    file = find_model(name_or_path)
    own = [option.name for option in file.options]
    for name in options:
        if name not in (known := [*own, *flags.READING_OPTIONS, *NAMING_OPTIONS]):
            choices = list_choices(name, known)
            raise InputError(f"The model {file.name} has no option {name!r}. {choices}")
    ours = {name: value for name, value in options.items() if name not in own}
    naming = Naming(**{k: v for k, v in ours.items() if k in NAMING_OPTIONS and v is not None})
    reading = ReadOptions(**{k: v for k, v in ours.items() if k not in NAMING_OPTIONS})
    return build_file(file, data, reading, {k: v for k, v in options.items() if k in own}, naming)


def build_file(
    file: ModelFile,
    data: Source | None,
    reading: ReadOptions,
    options: Mapping[str, Any],
    naming: Naming = UNNAMED,
) -> pm.Model:
    """Build a model from options that are already sorted into the reader's and the model's."""
    recipe = recipe_of(file, data, reading, options, naming)
    if data is not None and (own_data := file.own_data(options)):
        raise InputError(f"Give either a data file or {flags.model_flag(own_data[0])}, not both.")
    if on_example := file.needs_example(data, options):
        data, options = file.example, {**file.example_options, **options}
    for option in file.options:
        if option.required and option.name not in options:
            raise InputError(f"The model {file.name} needs {flags.model_flag(option.name)}.")

    table, notes, summary_rows = (None, (), ()) if data is None else read_table(data, reading)
    if table is not None and reading.frequency not in (None, frequencies.NONE):
        table = frequencies.as_cases(table, str(reading.frequency))
        notes = [*notes, f"Each row of the table is repeated as often as {reading.frequency} says."]
    try:
        for name in naming.reference:
            by_own_names("--reference", name, [] if table is None else table.columns)
        with recording() as read, choosing(naming.reference):
            model = (_run if file.built_in else _run_theirs)(file, table, options)
    except InputError as error:
        if on_example:
            raise InputError(f"{error}{EXAMPLE_USED}") from None
        raise
    if table is not None and file.built_in and reading.frequency is None:
        frequencies.refuse_unread_frequencies(table, read)
    if table is not None and not file.built_in:
        # We cannot tell which columns their code uses, so a spoilt one is pointed out.
        notes = [*notes, *doubts(table)[:MOST_DOUBTS]]
    own = annotation_of(model)
    rename(model, naming.rename, table, read)
    if table is not None and own.row_labels is not None:
        used = own.predictor.rows.columns if own.predictor else pd.Index([])
        annotate(model, unused=unused_columns(table, pd.Index(own.row_labels), used))
    return annotate(
        model,
        title=naming.title or own.title or file.title,
        kind=own.kind or file.title,
        intro=own.intro or file.intro,
        source=own.source or (file.source if on_example else ""),
        notes=(*notes, *own.notes),
        summary_rows=(*summary_rows, *own.summary_rows),
        default_priors=own.default_priors or file.built_in,
        recipe=recipe,
        build=kept(file, table, options, read, naming.reference) if file.built_in else None,
    )


def _run(file: ModelFile, table: pd.DataFrame | None, options: Mapping[str, Any]) -> Any:
    with loaded(file.path) as module:
        return module.build(table, **options)


def _run_theirs(file: ModelFile, table: pd.DataFrame | None, options: Mapping[str, Any]) -> Any:
    """Run a user's file, turning its faults into one message that gives the line."""
    try:
        # Our index holds line numbers, where their code would expect positions.
        model = _run(file, None if table is None else by_position(table), options)
    except InputError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(file.path)]
        where = f"{file.path}, line {lines[-1]}," if lines else str(file.path)
        cause = f"{type(error).__name__}: {str(error).strip().rstrip('.')}"
        raise InputError(f"{where} failed with {cause}.{_data_hint(error, table)}") from error
    if not isinstance(model, pm.Model):
        raise InputError(
            f"build() in {file.path} must return a pm.Model, but returned {type(model).__name__}."
        )
    about = annotation_of(model)
    if isinstance(about.row_labels, pd.Index):
        annotate(model, row_labels=line_numbers(about.row_labels))
    if predictor := about.predictor:
        rows = predictor.rows.set_axis(line_numbers(predictor.rows.index))
        annotate(model, predictor=replace(predictor, rows=rows))
    return model


def _data_hint(error: Exception, table: pd.DataFrame | None) -> str:
    if table is None:
        return " It was given no data: name a data file after the model."
    if isinstance(error, KeyError | AttributeError):
        return f" The table's columns are: {', '.join(table.columns[:40])}."
    return "".join(f" {doubt}" for doubt in doubts(table)[:1])


def recipe_of(
    file: ModelFile,
    data: Source | None,
    reading: ReadOptions,
    options: Mapping[str, Any],
    naming: Naming = UNNAMED,
) -> tuple[str, ...]:
    """Return the arguments of a command that builds this model, or nothing if none can."""
    if data is not None and not isinstance(data, str | os.PathLike):
        return ()
    recipe = [file.name] if data is None else [file.name, os.fspath(data)]
    if recipe[-1].startswith("-") and recipe[-1] != STANDARD_INPUT:
        recipe[-1] = f"./{recipe[-1]}"
    given = {flags.model_flag(name): value for name, value in options.items()}
    given |= {flags.flag(name): value for name, value in vars(reading).items()}
    given |= {flags.flag(name): value for name, value in vars(naming).items() if value}
    for flag, value in given.items():
        words = [] if value is None else flags.words(flag, value)
        if words is None:
            return ()
        recipe += words
    return tuple(recipe)
