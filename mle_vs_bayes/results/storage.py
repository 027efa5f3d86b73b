"""``results.nc``: a whole result in one NetCDF file that ArviZ can open."""

import json
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.results.choice import ChoiceFindings
from mle_vs_bayes.results.comparison import Findings
from mle_vs_bayes.results.migration import from_format_1, from_format_2
from mle_vs_bayes.results.recipe import GROUP, Recipe

FILE_NAME = "results.nc"
# Raise this only for a change that an older release would misread. A new field of a record needs
# only a default.
FORMAT_VERSION = 3
_OUR_GROUPS = ("findings", "summary")
_POINTWISE = ("/log_likelihood", "/posterior_predictive")
MOST_DOUBLES = 2_000_000


def to_netcdf(findings: Findings | ChoiceFindings, idata: xr.DataTree) -> memoryview:
    """Return the contents of ``results.nc``."""
    groups = {node.path: _storable(node.to_dataset(inherit=False)) for node in idata.subtree}
    about = findings.description
    groups["/"].attrs |= {
        "mle_vs_bayes_format": FORMAT_VERSION,
        "seed": _attribute(about.seed),
        "versions": json.dumps(about.versions),
    }
    # Python's dialect of JSON, in which NaN and Infinity are numbers.
    records = json.dumps(findings, default=_fields, separators=(",", ":")).encode()
    groups["/findings"] = xr.Dataset({"json": ("byte", np.frombuffer(records, np.uint8))})
    groups["/summary"] = _storable(xr.Dataset.from_dataframe(findings.summary()))
    groups |= {path: groups[path].map(_narrowed) for path in _POINTWISE if path in groups}
    encoding = {"/findings": {"json": {"zlib": True, "complevel": 1, "fletcher32": True}}}
    return xr.DataTree.from_dict(groups).to_netcdf(engine="h5netcdf", encoding=encoding)


def read(folder: Path | str) -> tuple[Findings | ChoiceFindings, xr.DataTree]:
    """Read a saved result into memory, from its ``results.nc`` alone.

    Parameters
    ----------
    folder
        The folder that a result was saved to, or the file itself.

    Raises
    ------
    InputError
        If the file is missing, damaged, someone else's, or from a newer release.
    """
    from pydantic import TypeAdapter  # Slow to import, and only reading needs it.

    path = Path(folder) if Path(folder).is_file() else Path(folder, FILE_NAME)
    if not path.is_file():
        raise InputError(f"There is no saved result in {folder}: it has no {FILE_NAME}.")
    damaged = f"{path} is damaged, or is not a saved result. Run the comparison again."
    try:
        with xr.open_datatree(path, engine="h5netcdf", phony_dims="sort") as opened:
            tree = opened.load()
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise InputError(damaged) from error
    version = tree.attrs.get("mle_vs_bayes_format")
    if not isinstance(version, int | np.integer):
        raise InputError(f"{path} was not written by mle-vs-bayes. Try arviz.from_netcdf on it.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} is in format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade mle-vs-bayes to open it."
        )
    try:
        records = json.loads(tree["findings/json"].to_numpy().tobytes())
        kind = ChoiceFindings if "models" in records else Findings
        findings: Any = TypeAdapter(kind).validate_python(records)
    except (KeyError, ValueError) as error:
        raise InputError(damaged) from error
    findings = from_format_1(findings) if version == 1 else findings
    findings = from_format_2(findings) if version == 2 else findings
    return findings, tree.drop_nodes(_OUR_GROUPS, errors="ignore")


def with_recipe(idata: xr.DataTree, recipe: Recipe | None) -> xr.DataTree:
    """Return the draws with the recipe as one more group, to be saved along with them."""
    return idata.assign({GROUP: xr.DataTree(recipe.to_dataset())}) if recipe else idata


def split_recipe(tree: xr.DataTree, folder: Path | str) -> tuple[xr.DataTree, Recipe | None]:
    """Undo `with_recipe`. Formats 1 and 2 have none."""
    if GROUP not in tree:
        return tree, None
    try:
        return tree.drop_nodes(GROUP), Recipe.from_dataset(tree[GROUP].to_dataset())
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"The recipe in {folder} is damaged. Run the comparison again.") from error


def _narrowed(values: xr.DataArray) -> xr.DataArray:
    """Store a large array of draws in fewer bytes, unless that would blur their spread."""
    if values.size <= MOST_DOUBLES:
        return values
    reach = max(-values.min(skipna=False).item(), values.max(skipna=False).item())
    if values.dtype.kind == "i":
        return values.astype(np.promote_types(np.min_scalar_type(-reach - 1), "int16"))
    spread = np.median(values[0, :100].to_numpy().std(axis=0)) if np.isfinite(reach) else 0
    return (
        values.astype("float32") if spread > 1e-30 and reach < min(1e5 * spread, 1e30) else values
    )


def _fields(value: Any) -> Any:
    return vars(value) if is_dataclass(value) else value.tolist()


def _storable(group: xr.Dataset) -> xr.Dataset:
    """Return a copy without what NetCDF cannot hold: objects as labels, and nested attributes."""
    stacked = [
        dim for dim, index in group.indexes.items() if index.nlevels > 1 and dim in group.dims
    ]
    group = group.reset_index(stacked).drop_encoding()
    for key, variable in list(group.variables.items()):
        if variable.dtype.kind == "O":
            group[key] = variable.dims, np.vectorize(str, otypes=[str])(variable.to_numpy())
    holders: list[xr.Dataset | xr.Variable] = [group, *group.variables.values()]
    for holder in holders:
        holder.attrs = {key: _attribute(value) for key, value in holder.attrs.items()}
    return group


def _attribute(value: Any) -> Any:
    if isinstance(value, str) or (np.isscalar(value) and np.asarray(value).dtype.kind in "if"):
        return value
    if isinstance(value, list) and value and all(isinstance(item, str) for item in value):
        return value
    return value if isinstance(value, np.ndarray) else json.dumps(value, default=str)
