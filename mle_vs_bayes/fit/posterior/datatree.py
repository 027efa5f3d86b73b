"""The draws as a DataTree for ArviZ, under the model's own names, dimensions and coordinates."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.fit.backend.batches import vectorize_over_draws
from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.backend.graphs import inputs_of
from mle_vs_bayes.fit.posterior.fit import PosteriorFit
from mle_vs_bayes.fit.sampling.density import LogPosterior

# Above these sizes an array would dwarf everything else, so it is left out.
LARGEST_DETERMINISTIC = 100
MOST_STORED_OBSERVATIONS = 100_000


def named_draws(density: LogPosterior, parameters: Values) -> dict[str, np.ndarray]:
    """Return draws of the model's parameters and small Deterministics, as the user named them."""
    if not parameters:
        return {}
    priors, original = density.priors, density.likelihood.factors
    about = annotation_of(original.model)
    predictor = about.predictor
    tensors = dict(original.values)
    wanted = {quantity.variable for quantity in density.likelihood.quantities} | {*about.stored}
    imputed = {n: original.expression(n) for n in original.imputed if n not in original.values}
    for variable in original.model.deterministics:
        tensor = original.rvs_to_values(variable)
        if variable.name in wanted:
            tensors[variable.name] = tensor
        elif not inputs_of([tensor], imputed):
            size = original.evaluate([tensor], original.start)[0].size
            per_row = predictor is not None and tensor.ndim and size % len(predictor.rows) == 0
            if size <= LARGEST_DETERMINISTIC and not per_row:
                tensors[variable.name] = tensor
    # The effects are passed on as they are, since a copy may take gigabytes.
    graphs = {n: priors.rewrite_graph(t) for n, t in tensors.items() if n not in density.integrated}
    evaluate = vectorize_over_draws(list(graphs.values()), priors.factors.values)
    found = dict(zip(graphs, evaluate(parameters, original.data), strict=True))
    return {name: found[name] if name in found else parameters[name] for name in tensors}


def build_datatree(
    fit: PosteriorFit, draws: Values, alternatives: Sequence[PosteriorFit]
) -> xr.DataTree:
    """Gather ArviZ's usual groups, and the draws of the table's rows under every set of priors."""
    factors, sample = fit.density.likelihood.factors, fit.sample
    model, groups = factors.model, {}
    names = {"parameter": [quantity.name for quantity in fit.density.likelihood.quantities]}
    variables = [quantity.variable for quantity in fit.density.likelihood.quantities]
    if factors.observations <= MOST_STORED_OBSERVATIONS:
        groups["observed_data"] = labelled(model, factors.observed_values, ())
    if draws:
        shape = sample.quantities.shape[:2]
        groups["posterior"] = labelled(model, draws, shape)
        groups["sample_stats"] = _per_draw(sample.stats, shape)
        groups["log_prior"] = _per_draw(fit.log_prior, shape)
        groups["parameters"] = xr.Dataset(
            {"value": (("chain", "draw", "parameter"), np.array(sample.quantities))},
            names | _draw_index(shape) | {"variable": ("parameter", variables)},
        )
        if fit.scaled:
            groups["power_scaling"] = _per_draw(fit.scaled, shape)
        if prior := named_draws(fit.density, fit.prior_draws):
            groups["prior"] = labelled(model, prior, (1, len(next(iter(prior.values())))))
    sets = [other.sample.quantities for other in alternatives]
    if sampled := next((values.shape for values in sets if values.size), None):
        stacked = np.array([values if values.size else np.full(sampled, np.nan) for values in sets])
        coords = (
            names | _draw_index(sampled[:2]) | {"priors": [o.result.name for o in alternatives]}
        )
        dims = ("priors", "chain", "draw", "parameter")
        groups["prior_sets"] = xr.Dataset({"value": (dims, stacked)}, coords)
    return xr.DataTree.from_dict(groups)


def _draw_index(shape: tuple[int, ...]) -> dict[str, Any]:
    return dict(zip(("chain", "draw"), map(np.arange, shape), strict=False))


def _per_draw(values: Mapping[str, np.ndarray], shape: tuple[int, ...]) -> xr.Dataset:
    arrays = {name: (("chain", "draw"), np.array(v).reshape(shape)) for name, v in values.items()}
    return xr.Dataset(arrays, _draw_index(shape))


def labelled(model: pm.Model, values: Values, leading: tuple[int, ...]) -> xr.Dataset:
    """Label arrays whose first axis, if there is a `leading` shape, runs over chains and draws."""
    coords, arrays = _draw_index(leading), {}
    for name, value in values.items():
        shape = value.shape[1:] if leading else value.shape
        named = model.named_vars_to_dims.get(name) or (None,) * len(shape)
        # A value may only broadcast to its dimension, as Bambi's mean does with no predictor.
        declared = [
            dim if len(model.coords.get(dim) or range(size)) == size else None
            for dim, size in zip(named, shape, strict=False)
        ]
        dims = [
            dim if dim and dim not in (*values, "chain", "draw") else f"{name}_dim_{axis}"
            for axis, dim in enumerate(declared)
        ]
        for dim, source, size in zip(dims, declared, shape, strict=False):
            labels = pd.Index(model.coords.get(source) or range(size), tupleize_cols=False)
            # NetCDF stores numbers, dates and text, and no other objects.
            storable = labels.dtype.kind in "iufM"
            coords[dim] = labels.to_numpy() if storable else list(map(str, labels))
        writable = np.require(value, requirements="W")
        arrays[name] = [*_draw_index(leading), *dims], writable.reshape((*leading, *shape))
        if not arrays[name][0]:
            arrays[name] = ([f"{name}_dim_0"], arrays[name][1].reshape(1))
    return xr.Dataset(arrays, coords)
