"""A Bambi model's design matrix, and which of its priors Bambi chose."""

import sys
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from typing import Any

import numpy as np

from mle_vs_bayes.fit.backend.internals import priors_set_later


def design_and_defaults(spec: Any, centred: Mapping[str, str]) -> dict[str, Any]:
    """Return those fields of `Annotation`. `centred` has the variables of centred intercepts."""
    name = spec.family.likelihood.parent
    parent = spec.parameters[name]

    def variable(term: Any) -> str:
        label = term.alias or term.name
        return centred.get(label, label)

    design: dict[str, np.ndarray | float] = {}
    if parent.intercept_term:
        design[variable(parent.intercept_term)] = 1
    for term in parent.common_terms.values():
        columns = np.asarray(term.data, dtype=float).reshape(len(term.data), -1)
        shifted = spec.center_predictors and parent.intercept_term
        design[variable(term)] = columns - columns.mean(axis=0) if shifted else columns
    defaults = [variable(term) + ending for term, ending in _with_default_priors(spec)]
    return {"design": design, "link": spec.family.link[name].name, "default_variables": defaults}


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
