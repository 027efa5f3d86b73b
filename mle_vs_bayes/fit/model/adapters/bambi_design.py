"""A Bambi model's `Design`, and which of its priors Bambi chose."""

import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from copy import copy
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors

from mle_vs_bayes.annotation import Columns, Design, GroupEffects, Term
from mle_vs_bayes.fit.backend.functions import constant
from mle_vs_bayes.fit.backend.internals import priors_set_later
from mle_vs_bayes.fit.model.quantities import row_names
from mle_vs_bayes.inputs.formulas.groups import GROUP_SUM

CENTRED = "_centered"
_RATIOS = {
    ("bernoulli", "logit"): "odds ratio",
    ("binomial", "logit"): "odds ratio",
    ("poisson", "log"): "rate ratio",
    ("negativebinomial", "log"): "rate ratio",
    ("lognormal", "identity"): "geometric mean ratio",
    **{(name, "log"): "mean ratio" for name in ("exponential", "gamma", "gaussian", "t", "wald")},
}
# What Bambi's families call the parameter that sets the noise's scale.
_NOISE_SCALES = ("sigma", "alpha", "shape", "kappa", "lam", "b")


def design_of(spec: Any, model: pm.Model, centred: Collection[str]) -> Design:
    """Declare the formula for the family's first parameter. `centred` names some intercepts."""
    name, response = spec.family.likelihood.parent, spec.response_term
    parent, link = spec.parameters[name], spec.family.link[name].name

    def rows(term: Any) -> tuple[str, ...]:
        return tuple(row_names(model, label_of(term), constant(model[label_of(term)].shape)))

    matrices: dict[str, Columns] = {}
    terms = []
    if intercept := parent.intercept_term:
        matrices[_variable(intercept, centred)] = 1
        terms.append(Term("1", rows(intercept), intercept=True))
    for term in parent.common_terms.values():
        X = np.asarray(term.data, dtype=float).reshape(len(term.data), -1)
        matrices[label_of(term)] = X - X.mean(axis=0) if spec.center_predictors and intercept else X
        factors = tuple(str(part.name) for part in term.term.components)
        terms.append(Term(term.name, rows(term), False, factors, columns_of(spec, [term])))
    parts = spec.conditional_parameters.values()
    used = [t for part in parts for t in (*part.common_terms.values(), *part.offset_terms.values())]
    varying = [t.term.expr for part in parts for t in part.group_specific_terms.values()]
    names = {*columns_of(spec, used), *(name for term in varying for name in term.var_names)}
    groups = tuple(_normal_effects(parent.group_specific_terms.values(), model))
    second_column = {
        "trials": response.term.kind == "proportion",
        "censoring": response.is_censored,
        "weights": response.is_weighted,
    }
    return Design(
        response=model.observed_RVs[0].name,
        matrices=matrices,
        offset=sum(np.ravel(term.data) for term in parent.offset_terms.values()),
        link="log" if spec.family.name == "hurdle_lognormal" else link,
        ratio=_RATIOS.get((spec.family.name, link), ""),
        terms=tuple(terms),
        predictors=tuple(name for name in spec.data.columns if name in names),
        groups=groups,
        group_sum=GROUP_SUM if groups else "",
        extras={role: response.data[:, 1] for role, present in second_column.items() if present},
        noise=tuple(label_of(p) for n, p in spec.marginal_parameters.items() if n in _NOISE_SCALES),
        formula="; ".join([spec.formula.main, *spec.formula.additionals]),
    )


def default_variables(spec: Any, centred: Collection[str]) -> list[str]:
    """List the variables whose priors Bambi chose."""
    return [_variable(term, centred) + ending for term, ending in _with_default_priors(spec)]


def columns_of(spec: Any, terms: Iterable[Any]) -> tuple[str, ...]:
    """Return the table's columns that these terms use."""
    names = {name for term in terms for name in term.term.var_names}
    return tuple(name for name in spec.data.columns if name in names)


def label_of(term: Any) -> str:
    return term.alias or term.name


def _variable(term: Any, centred: Collection[str]) -> str:
    return label_of(term) + CENTRED * (label_of(term) in centred)


def _normal_effects(terms: Iterable[Any], model: pm.Model) -> Iterator[GroupEffects]:
    """Effects with any other prior are left out, and so count among the other parameters."""
    for term in terms:
        if term.prior.name != "Normal" or np.any(term.prior.args.get("mu", 0)):
            continue
        label, Z = label_of(term), np.reshape(term.predictor, (len(term.predictor), -1))
        latent = f"{label}_offset" if f"{label}_offset" in model else label
        inputs = set(ancestors([model[label]])) - {model[latent]}
        yield GroupEffects(
            term.name.partition("|")[2],
            kinds=(label,) * Z.shape[1],
            index=np.ravel(term.group_index),
            Z=Z,
            correlated=False,
            latent=latent,
            parameters=tuple(rv.name for rv in model.free_RVs if rv in inputs),
            root=f"{label} root",
            centred=latent == label,
        )


def _with_default_priors(spec: Any) -> Iterator[tuple[Any, str]]:
    """`set_priors` marks every prior as the user's, so the defaults are then known by value."""
    later = priors_set_later(spec)
    named = later.get("priors") or {}
    named = {*named, *(key for v in named.values() if isinstance(v, dict) for key in v)}
    for term, ending, kind, default in _defaults(spec):
        untouched = later and not later.get(kind) and term.name not in named
        if getattr(term.prior, "auto_scale", False) or (untouched and str(term.prior) == default):
            yield term, ending


def _defaults(spec: Any) -> Iterator[tuple[Any, str, str, str]]:
    """Yield each term, the ending of its variable's name, its kind, and Bambi's prior for it."""
    priors = sys.modules["bambi.priors"]
    scaler, parent = priors.PriorScaler(spec), spec.parameters[spec.family.likelihood.parent]

    def scaled(term: Any, part: Any, scale: Callable[[Any], None], sigma: Any = 1) -> str:
        twin = copy(term)
        twin.prior = priors.Prior("Normal", mu=0, sigma=sigma)
        if part is parent and priors_set_later(spec):
            scale(twin)
        return str(twin.prior)

    for part in spec.conditional_parameters.values():
        for term in part.common_terms.values():
            yield term, "", "common", scaled(term, part, scaler.scale_common)
        if term := part.intercept_term:
            yield term, "", "common", scaled(term, part, scaler.scale_intercept)
        for term in part.group_specific_terms.values():
            spread = priors.Prior("HalfNormal", sigma=1)
            default = scaled(term, part, scaler.scale_group_specific, spread)
            yield term, "_sigma", "group_specific", default
    noise = priors.Prior("HalfStudentT", nu=4, sigma=scaler.response_std)
    for name, term in spec.marginal_parameters.items():
        scales = name == "sigma" and spec.family.name in ("gaussian", "t")
        yield term, "", "", str(noise if scales else spec.family.default_priors.get(name))
