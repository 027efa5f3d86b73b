"""What it takes to make a result again: plain values and columns, and never code."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from mle_vs_bayes.results.settings import Settings

GROUP = "recipe"
# Stands for a value that JSON cannot hold, such as a prior that was given as an object.
UNSAVED = "<not saved>"


@dataclass(frozen=True, eq=False)
class Build:
    """A built-in `model` by name, with its `options` and the columns that it read.

    `written` has the text of any numbers that are codes, such as 007, and `marks` the decimal marks
    that the file called for. `reference` has the reference levels that were chosen.
    """

    model: str
    options: Mapping[str, Any]
    table: pd.DataFrame | None = None
    written: pd.DataFrame | None = None
    marks: Mapping[str, str] = field(default_factory=dict)
    reference: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Recipe:
    """The options of `compare`, and how the model was built.

    `command` has the arguments that build the model, and `ends` the points at which the intervals
    of a hierarchy end, which its predictions would otherwise have to find again.
    """

    settings: Settings
    prior_sets: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    null: Mapping[str, float] = field(default_factory=dict)
    focus: str | None = None
    by: str | None = None
    build: Build | None = None
    command: tuple[str, ...] = ()
    ends: tuple[np.ndarray, ...] = ()

    @property
    def options(self) -> dict[str, Any]:
        """The keywords of `compare`."""
        own = {name: getattr(self, name) for name in ("prior_sets", "null", "focus", "by")}
        return vars(self.settings) | own

    def with_options(self, options: Mapping[str, Any]) -> Self:
        """Return a copy with other values for some of the `options`."""
        empty: dict[str, Any] = {name: {} for name in ("priors", "prior_sets", "null")}
        given: dict[str, Any] = {
            name: empty.get(name) if v is None else v for name, v in options.items()
        }
        shared = {f.name: given.pop(f.name) for f in fields(Settings) if f.name in given}
        return replace(self, settings=replace(self.settings, **shared), **given)

    def changed_in(self, other: Self) -> set[str]:
        """Name the options that another recipe may have other values for."""
        ours, theirs = self.options, other.options
        return {
            name
            for name, value in theirs.items()
            if value is not ours[name]
            and (_json(value) != _json(ours[name]) or UNSAVED in _json(value))
        }

    def unsaved(self, option: str) -> bool:
        """Whether saving lost part of an option's value."""
        return UNSAVED in json.dumps(self.options[option], default=lambda _: None)

    def to_dataset(self) -> xr.Dataset:
        """Return it as arrays of numbers: JSON's bytes, and one array for each column."""
        arrays: dict[str, Any] = {}
        record = {"options": self.options, "command": self.command, "ends": self.ends}
        if build := self.build:
            tables = {k: _stored(getattr(build, k), k, arrays) for k in ("table", "written")}
            record["build"] = vars(build) | tables
        arrays["json"] = "byte", np.frombuffer(_json(record).encode(), np.uint8)
        return xr.Dataset(arrays)

    @classmethod
    def from_dataset(cls, group: xr.Dataset) -> Self:
        """Read it back. A damaged one raises `LookupError`, `TypeError` or `ValueError`."""
        record, build = json.loads(group["json"].to_numpy().tobytes()), None
        if "build" in record:
            saved = dict(record["build"])
            tables: dict[str, Any] = {
                k: _restored(saved[k], k, group) for k in ("table", "written")
            }
            build = Build(str(saved["model"]), dict(saved["options"]), marks=dict(saved["marks"]))
            build = replace(build, reference=dict(saved.get("reference", {})), **tables)
        ends = tuple(np.array(x, dtype=float) for x in record["ends"])
        recipe = cls(Settings(), build=build, command=tuple(record["command"]), ends=ends)
        return recipe.with_options({name: record["options"][name] for name in recipe.options})


def _json(value: Any) -> str:
    def plain(part: Any) -> Any:
        if isinstance(part, Mapping):
            return dict(part)
        return part.tolist() if isinstance(part, np.ndarray | np.generic | pd.Index) else UNSAVED

    return json.dumps(value, default=plain, skipkeys=True)


def _stored(table: pd.DataFrame | None, stem: str, arrays: dict[str, Any]) -> Any:
    """Add a table's numbers, or its labels' codes, to the `arrays`, and return the rest."""
    if table is None:
        return None
    # Any other index may name the people in the rows, and is no column that the model used.
    index = table.index if table.index.dtype.kind in "iu" else pd.RangeIndex(len(table))
    arrays[f"{stem}_index"], columns = ("row", index.to_numpy("int64")), []
    for i, (name, cells) in enumerate(table.items()):
        column: dict[str, Any] = {"name": name}
        if not (isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iuf"):
            kept = cells.dtype == "category" or cells.dtype.kind in "biuf"
            column["dtype"] = cells.dtype.name if kept else "str"
            coded = cells.astype(column["dtype"]).astype("category").cat
            levels, cells = coded.categories, coded.codes
            labels = levels.tolist() if levels.dtype.kind in "biuf" else list(map(str, levels))
            column |= {"labels": labels, "ordered": coded.ordered}
        arrays[f"{stem}_{i}"] = "row", cells.to_numpy()
        columns.append(column)
    return {"index": index.name, "columns": columns}


def _restored(record: Any, stem: str, group: xr.Dataset) -> pd.DataFrame | None:
    if record is None:
        return None
    columns = {}
    for i, column in enumerate(record["columns"]):
        values: Any = group[f"{stem}_{i}"].to_numpy()
        if "labels" in column:
            coded = pd.Categorical.from_codes(values, column["labels"], column["ordered"])
            values = pd.Series(coded).astype(str(column["dtype"])).array
        columns[str(column["name"])] = values
    return pd.DataFrame(columns, pd.Index(group[f"{stem}_index"].to_numpy(), name=record["index"]))
