"""A user's posterior as arrays under the model's names, with chains one after another."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.backend.functions import Tensor, Values
from mle_vs_bayes.fit.backend.graphs import inputs_of
from mle_vs_bayes.fit.backend.linearity import is_linear
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.results.settings import RANGES

SAMPLE = ("chain", "draw")
RECOVERY_RTOL = 1e-6  # Solving an elementwise affine map is exact but for rounding.


class ForeignDraws(InputError):
    """The draws belong to another model, other data or other priors."""

    def __init__(self, evidence: str) -> None:
        super().__init__(f"idata is not the posterior of this model, data and priors: {evidence}")


@dataclass(frozen=True)
class GivenDraws:
    """The `parameters` of the model, and the `groups` that they came with."""

    groups: Mapping[str, xr.Dataset]
    parameters: Values
    shape: tuple[int, int]

    @property
    def stats(self) -> dict[str, np.ndarray]:
        """The sampler's statistics that have one number for each draw."""
        found = {
            str(name): values.transpose(*SAMPLE).to_numpy()
            for name, values in self.per_draw("sample_stats").items()
            if values.ndim == 2 and values.dtype.kind in "biuf"
        }
        diverging = self.per_draw("sample_stats").get("diverging", np.zeros(self.shape))
        return found | {"diverging": np.reshape(np.asarray(diverging), (*self.shape, -1)).any(2)}

    def per_draw(self, group: str) -> dict[str, xr.DataArray]:
        """Return a group's arrays at the posterior's draws, which may have been thinned alone."""
        own, other = self.groups["posterior"], self.groups.get(group, xr.Dataset())
        try:
            other = other.sel({dim: own[dim] for dim in SAMPLE if dim in own.coords})
        except (KeyError, ValueError):
            return {}
        return {
            str(name): values.transpose(*SAMPLE, ...)
            for name, values in other.items()
            if tuple(map(values.sizes.get, SAMPLE)) == self.shape
        }


def read_draws(idata: Any, factors: FactoredModel) -> GivenDraws:
    """Take every parameter's draws from a DataTree, or from its posterior group alone."""
    groups = _groups(idata)
    posterior = groups["posterior"]
    chains, draws = (posterior.sizes[dim] for dim in SAMPLE)
    if chains < RANGES["chains"][0] or draws < RANGES["draws"][0]:
        raise InputError(
            f"idata has {chains} by {draws} draws, and checking them takes at least "
            f"{RANGES['chains'][0]} chains of {RANGES['draws'][0]}."
        )
    found = {
        name: flat_draws(posterior[name], factors.model, factors.start[name].shape)
        for name in factors.values
        if name in posterior
    }
    for name in [name for name in factors.values if name not in found]:
        found[name] = _recovered(name, found, posterior, factors)
    for name, values in found.items():
        if not np.isfinite(values).all():
            raise InputError(f"Some draws of {name!r} in idata are missing or infinite.")
        if factors.is_discrete([name]) and np.any(values % 1):
            raise ForeignDraws(f"{name!r} is discrete, and its draws are not whole numbers.")
    typed = {name: found[name].astype(value.dtype) for name, value in factors.values.items()}
    return GivenDraws(groups, typed, (chains, draws))


def flat_draws(values: xr.DataArray, model: pm.Model, shape: tuple[int, ...]) -> np.ndarray:
    """Put a variable's axes and labels in the model's order, with one axis for all the draws."""
    name = str(values.name)
    if not set(SAMPLE) <= set(values.dims):
        raise InputError(f"{name!r} in idata lacks the dimensions chain and draw.")
    dims = model.named_vars_to_dims.get(name, ())
    values = values.transpose(*SAMPLE, *(dims if set(dims) <= set(values.dims) else ()), ...)
    if values.shape[2:] != shape and not values[0, 0].size == np.prod(shape) == 1:
        raise ForeignDraws(f"{name!r} has the shape {values.shape[2:]} there, and {shape} here.")
    for dim in (dim for dim in dims if dim in values.indexes and model.coords.get(dim)):
        theirs, ours = _labels(values.indexes[dim]), _labels(model.coords[dim])
        if theirs == _labels(range(len(ours))) and set(theirs) != set(ours):
            continue  # They were saved without labels.
        if sorted(theirs) != sorted(ours):
            raise ForeignDraws(f"the labels of {dim!r} are not the model's.")
        if theirs != ours:
            values = values.isel({dim: pd.Index(theirs).get_indexer_for(ours)})
    return values.to_numpy().reshape(-1, *shape)


def _labels(values: Any) -> list[str]:
    return list(map(str, pd.Index(list(values), tupleize_cols=False)))


def _groups(idata: Any) -> dict[str, xr.Dataset]:
    groups = {}
    if isinstance(idata, xr.DataTree) and idata.children:
        groups = {name: node.to_dataset() for name, node in idata.children.items()}
    elif isinstance(idata, xr.DataTree | xr.Dataset):
        groups = {"posterior": idata.to_dataset() if isinstance(idata, xr.DataTree) else idata}
    if not set(SAMPLE) <= set(groups.get("posterior", xr.Dataset()).sizes):
        raise InputError(
            "idata takes what pm.sample or Bambi's fit returns: a DataTree whose posterior group "
            f"has the dimensions chain and draw. This {type(idata).__name__} has no such group."
        )
    return groups


def _recovered(
    name: str, known: Values, posterior: xr.Dataset, factors: FactoredModel
) -> np.ndarray:
    """Solve for a parameter from a Deterministic that shifts and scales it, as in tau * z.

    Bambi keeps only such Deterministics of its group effects and its centred intercept.
    """
    shape, count = factors.start[name].shape, posterior.sizes["chain"] * posterior.sizes["draw"]
    rest = {n: np.broadcast_to(v, (count, *v.shape)) for n, v in factors.start.items()}

    def at(tensor: Tensor, values: np.ndarray) -> np.ndarray:
        return factors.over_draws([tensor], {**rest, **known, name: values})[0]

    for variable in (d.name for d in factors.model.deterministics if d.name in posterior):
        tensor = factors.expression(variable)
        if set(inputs_of([tensor], factors.values)) - set(known) != {name}:
            continue
        if posterior[variable][0, 0].size != np.prod(shape):
            continue
        if not is_linear(tensor, [factors.values[name]]):
            continue
        zero, one = (at(tensor, np.full((count, *shape), value)) for value in (0.0, 1.0))
        target = flat_draws(posterior[variable], factors.model, zero.shape[1:])
        solved = ((target - zero) / (one - zero)).reshape(count, *shape)
        if np.allclose(
            at(tensor, solved), target, rtol=RECOVERY_RTOL, atol=RECOVERY_RTOL * target.std()
        ):
            return solved
    raise ForeignDraws(f"it has no draws of {name!r}, nor of anything that gives them.")
