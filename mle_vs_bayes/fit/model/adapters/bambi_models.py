"""A Bambi model as a plain PyMC model, under Bambi's names and with the ordinary intercept.

Bambi is never imported here: whoever has one of its models has loaded it.
"""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.logprob.transforms import Transform
from pytensor.graph import Constant
from pytensor.graph.traversal import ancestors

from mle_vs_bayes.annotation import Design, Weights, annotate, annotation_of
from mle_vs_bayes.errors import InputError, cause_of
from mle_vs_bayes.fit.backend.functions import Tensor
from mle_vs_bayes.fit.backend.internals import copyable
from mle_vs_bayes.fit.backend.linearity import is_product
from mle_vs_bayes.fit.model.adapters.bambi_design import (
    CENTRED,
    columns_of,
    default_variables,
    design_of,
    label_of,
)
from mle_vs_bayes.fit.model.adapters.bambi_predictor import predictor_of
from mle_vs_bayes.fit.model.surgery import Replacement, free_variable, replace_priors
from mle_vs_bayes.inputs.columns.unused import unused_columns
from mle_vs_bayes.inputs.formulas.expressions import parse_expression
from mle_vs_bayes.inputs.formulas.responses import untransformed

# A `pm.Model` or a `bambi.Model`.
type AnyModel = pm.Model | Any

BAMBI_ROWS = "__obs__"
# Bambi's keep a probability off 0 and 1, which puts a false floor under the likelihood.
_EXACT_LINKS = {
    "logit": pt.sigmoid,
    "probit": lambda x: pt.erfc(-x / np.sqrt(2)) / 2,
    "cloglog": lambda x: -pt.expm1(-pt.exp(x)),
}
_STILL_CENTRED = (
    "This is the PyMC model inside a Bambi model, so its intercept is centred: it is the value "
    "where every predictor is at its mean, not at 0. For the ordinary intercept, give the Bambi "
    "model itself."
)


def as_pymc(model: AnyModel) -> pm.Model:
    """Return the PyMC model that stands for either kind. The one passed in is not changed."""
    if isinstance(model, getattr(sys.modules.get("bambi"), "Model", ())):
        return _converted(model)
    if isinstance(model, pm.Model) and _has_centred_intercept(model):
        caveats = dict.fromkeys([*annotation_of(model).caveats, _STILL_CENTRED])
        view = copyable(model)
        view.rvs_to_initial_values = model.rvs_to_initial_values
        return annotate(view, caveats=list(caveats))
    return model


def check_source(model: pm.Model, posterior: xr.Dataset) -> None:
    """Refuse Bambi's draws for the model inside it, whose intercept is not theirs."""
    if posterior.attrs.get("modeling_interface") == "bambi" and _has_centred_intercept(model):
        raise InputError(
            "Bambi's draws have the ordinary intercept, and the PyMC model inside it has the "
            "centred one. Give the Bambi model itself."
        )


def _converted(spec: Any) -> pm.Model:
    built = _built(spec)
    parts = list(spec.conditional_parameters.values())
    centred = {
        label_of(part.intercept_term): part
        for part in parts
        if spec.center_predictors and part.intercept_term and part.common_terms
    }
    model = replace_priors(built, {name: _renamed(built, name) for name in centred})
    copies = [model[rv.name + CENTRED * (rv.name in centred)] for rv in built.free_RVs]
    model.free_RVs.sort(key=copies.index)
    for rv, old in zip(copies, built.free_RVs, strict=True):
        model.set_initval(rv, built.rvs_to_initial_values[old])
    for name, part in centred.items():
        ordinary = model[name + CENTRED] - sum(_at_means(model, part, model[name + CENTRED].ndim))
        pm.Deterministic(name, ordinary, model=model, dims=_dims(built, name) or None)

    groups = [term for part in parts for term in part.group_specific_terms.values()]
    pooled = [label_of(term) for term in groups if _has_hyperprior(term)]
    hidden = {*pooled, *(f"{name}_offset" for name in pooled)}
    names = [rv.name for rv in built.free_RVs]
    horseshoes = [rv.name for rv, t in built.rvs_to_transforms.items() if isinstance(t, _Scaled)]
    scales = {f"{name}_{scale}" for name in horseshoes for scale in ("tau", "lam")}
    free = [name for name in names if name not in hidden | scales]
    auxiliary = {label_of(part) for part in spec.marginal_parameters.values()}
    rows, design = spec.response_term.shape[0], design_of(spec, model, centred)
    return annotate(
        model,
        title=spec.formula.main,
        intro=f"A Bambi model of the {spec.family.name} family, with {_links(spec)}.",
        notes=list(_notes(spec, list(centred))),
        rows_used=rows,
        rows_dropped=len(spec.data) - rows,
        row_labels=spec.data.index if len(spec.data) == rows else None,
        var_names=sorted(free, key=auxiliary.__contains__),
        stored=pooled,
        latent=[name for name in names if name in hidden] if horseshoes else None,
        design=design,
        default_variables=default_variables(spec, centred),
        **_about_the_rows(spec, design, list(centred)),
    )


def _about_the_rows(spec: Any, design: Design, centred: list[str]) -> dict[str, Any]:
    """Return the fields of `Annotation` that tell the rows' predictors, labels and weights."""
    response, parts = spec.response_term, spec.conditional_parameters.values()
    groups = [term for part in parts for term in part.group_specific_terms.values()]
    used = [*design.predictors, *columns_of(spec, [response, *groups])]
    rows = spec.data.dropna(subset=used)
    found: dict[str, Any] = {}
    if len(rows) == response.shape[0]:
        found["covariates"] = rows[list(design.predictors)]
        found["unused"] = unused_columns(rows, rows.index, pd.Index(used))
        links = sys.modules["bambi.backend"].PyMCModel.INVLINKS | _EXACT_LINKS
        found["predictor"] = predictor_of(spec, design, centred, rows, links)
        with suppress(InputError, KeyError):  # Only arithmetic on columns is a transformation.
            left = parse_expression(response.name, list(map(str, rows.columns)))
            found["transformed"] = tuple(untransformed(left, rows))
    if response.is_weighted:
        likelihood = sys.modules["bambi.backend.utils"].get_distribution_from_likelihood
        found["weights"] = Weights(response.data[:, 1], likelihood(spec.family.likelihood))
    return found


def _built(spec: Any) -> pm.Model:
    """Build the model afresh: the user's own may be unbuilt, or older than its priors."""
    backend = sys.modules["bambi.backend"].PyMCModel()
    backend.INVLINKS = backend.INVLINKS | _EXACT_LINKS
    priors = sys.modules["bambi.backend.utils"].MAPPING
    try:
        with pm.Model(model=None), patch.dict(priors, Horseshoe=_horseshoe):
            backend.build(spec)
    except (TypeError, ValueError, KeyError, NotImplementedError) as error:
        raise InputError(f"Bambi could not build this model: {cause_of(error)}.") from error
    _check_scales(spec)
    return backend.model


def _check_scales(spec: Any) -> None:
    """Bambi divides a default prior's scale by its column's SD, which may be 0."""
    for part in spec.conditional_parameters.values():
        for name, term in part.common_terms.items():
            scale = getattr(term.prior, "args", {}).get("sigma")
            if isinstance(scale, np.ndarray | float) and np.isinf(scale).any():
                raise InputError(
                    f"The term {name!r} has a constant column, as an interaction with an empty "
                    "cell does, so Bambi's default prior for it is infinitely wide. Drop the term, "
                    "or give it a prior of your own."
                )


class _Scaled(Transform):
    """Has a normal variable sampled in units of its SD, as a non-centred form would."""

    name, ndim_supp = "scaled", 0

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return value / inputs[-1]

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return value * inputs[-1]

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.log(inputs[-1]) + pt.zeros_like(value)


def _horseshoe(name: str, tau_nu: float = 3, lam_nu: float = 1, dims: Any = None) -> Tensor:
    """Bambi's coefficient is a product of three parameters, whose likelihood has no one peak."""
    tau = pm.HalfStudentT(f"{name}_tau", nu=tau_nu)
    lam = pm.HalfStudentT(f"{name}_lam", nu=lam_nu, dims=dims)
    return pm.Normal(name, 0, tau * lam, dims=dims, transform=_Scaled())


def _renamed(model: pm.Model, name: str) -> Replacement:
    transform = model.rvs_to_transforms[model[name]]
    return lambda dist, dims: free_variable(dist, name + CENTRED, transform, dims)


def _at_means(model: pm.Model, part: Any, classes: int) -> Iterator[Tensor]:
    """Yield what each term adds where its columns are at their means."""
    for term in part.common_terms.values():
        means, slopes = np.mean(term.data, axis=0, dtype=float), model[label_of(term)]
        yield pt.dot(np.ravel(means), slopes) if slopes.ndim > classes else means.item() * slopes


def _notes(spec: Any, centred: list[str]) -> Iterator[str]:
    if spec.family.name == "bernoulli":
        yield f"The event is that {spec.response_term.name} is {spec.response_term.success}."
    for name in centred:
        yield (
            f"{name} is the ordinary one. Bambi's prior is on {name}{CENTRED}, the value where "
            "every predictor is at its mean."
        )


def _links(spec: Any) -> str:
    links = spec.family.link
    return ", ".join(f"the {links[p].name} link for {p}" for p in spec.conditional_parameters)


def _has_hyperprior(term: Any) -> bool:
    return any(isinstance(value, type(term.prior)) for value in term.prior.args.values())


def _has_centred_intercept(model: pm.Model) -> bool:
    """Is this a model that Bambi built, in which slopes multiply columns whose means are 0?"""
    intercepts = [rv for rv in model.free_RVs if rv.name.endswith("Intercept")]
    if BAMBI_ROWS not in model.coords or not intercepts:
        return False
    matrices = [
        operand.data
        for product in filter(is_product, ancestors(model.observed_RVs))
        for operand in product.owner.inputs
        if isinstance(operand, Constant) and operand.ndim == 2
    ]
    return any(np.all(np.abs(x.mean(axis=0)) <= 1e-6 * x.std(axis=0)) for x in matrices)


def _dims(model: pm.Model, name: str) -> tuple[str, ...]:
    return model.named_vars_to_dims.get(name, ())
