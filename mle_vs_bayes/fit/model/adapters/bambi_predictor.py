"""How a Bambi model predicts new rows.

Bambi writes its data into the graph as constants. So the response is written a second time, on
inputs that can be replaced, and apart from the model, whose own graph stays as Bambi made it.
"""

import re
import sys
from collections.abc import Callable, Collection, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from mle_vs_bayes.annotation import Design, GroupEffects, Predictor
from mle_vs_bayes.errors import InputError, cause_of
from mle_vs_bayes.fit.backend.functions import Tensor
from mle_vs_bayes.fit.backend.linearity import peel_link
from mle_vs_bayes.fit.model.adapters.bambi_design import CENTRED, columns_of, label_of
from mle_vs_bayes.inputs.columns import categories, select
from mle_vs_bayes.inputs.formulas.expressions import require_finite
from mle_vs_bayes.inputs.formulas.groups import NEW, Grouping

# The mean, in each family whose first parameter is something else.
_MEANS: dict[str, Callable[..., Tensor]] = {
    "asymmetriclaplace": lambda mu, b, kappa, **_: mu + (1 / kappa - kappa) / b,
    "exgaussian": lambda mu, nu, **_: mu + nu,
    "lognormal": lambda mu, sigma: pt.exp(mu + sigma**2 / 2),
    "hurdle_gamma": lambda mu, psi, **_: psi * mu,
    "hurdle_lognormal": lambda mu, sigma, psi: psi * pt.exp(mu + sigma**2 / 2),
    "hurdle_negativebinomial": lambda mu, alpha, psi: psi * mu / (1 - (1 + mu / alpha) ** -alpha),
    "hurdle_poisson": lambda mu, psi: psi * mu / -pt.expm1(-mu),
    "zero_inflated_binomial": lambda p, psi: psi * p,
    "zero_inflated_negativebinomial": lambda mu, psi, **_: psi * mu,
    "zero_inflated_poisson": lambda mu, psi: psi * mu,
}
_WITH_CLASSES = ("categorical", "cumulative", "sratio")
_WITH_OUTCOMES = ("gaussian", "t", "poisson", "negativebinomial", "gamma")
_SHARES = ("bernoulli", "binomial", "beta", "beta_binomial", "zero_inflated_binomial")


@dataclass(frozen=True)
class _Formula:
    """One parameter's linear predictor. `centre` is what Bambi took from each column."""

    intercept: str | None
    coefficients: tuple[str, ...]
    terms: tuple[Any, ...]
    offsets: tuple[Any, ...]
    centre: Any
    inverse_link: Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class _Groups:
    """A group term, with what varies in it, and Bambi's position for each of our groups."""

    declared: GroupEffects
    varying: Any
    grouping: Grouping
    positions: np.ndarray


@dataclass(frozen=True)
class _Response:
    """What predicting needs of a Bambi model. `constants` are numbers or variables' names."""

    family: Any
    formulas: Mapping[str, _Formula]
    constants: Mapping[str, Any]
    groups: tuple[_Groups, ...]
    group_sum: str
    levels: Mapping[str, pd.Index | None]
    examples: pd.DataFrame
    classes: int

    def encode(self, new: pd.DataFrame) -> dict[str, np.ndarray]:
        """The `examples` go along, since some of Bambi's functions want to see every level."""
        cells = {name: self._column(new, name, levels) for name, levels in self.levels.items()}
        table = pd.concat([pd.DataFrame(cells, range(len(new))), self.examples], ignore_index=True)

        def matrix(terms: Collection[Any]) -> np.ndarray:
            try:
                with np.errstate(all="ignore"):
                    parts = [np.asarray(term.eval_new_data(table), float) for term in terms]
            except (ValueError, TypeError, KeyError) as error:
                raise InputError(f"Bambi cannot work out these rows: {cause_of(error)}.") from None
            for term, part in zip(terms, parts, strict=True):
                require_finite(part.reshape(len(table), -1).sum(axis=1), term.name, new.index)
            return np.column_stack([np.zeros((len(table), 0)), *parts])[: len(new)]

        encoded = {}
        for name, formula in self.formulas.items():
            encoded[f"{name} X"] = matrix(formula.terms) - formula.centre
            encoded[f"{name} offset"] = matrix(formula.offsets).sum(axis=1)
        for term in self.groups:
            (index, Z), found = term.declared.keys, term.grouping.locate(new)
            encoded[index] = np.where(found == NEW, NEW, term.positions[found])
            encoded[Z] = matrix([term.varying])
        return encoded

    @staticmethod
    def _column(new: pd.DataFrame, name: str, levels: pd.Index | None) -> np.ndarray:
        column = select.find_column(new, name)
        if levels is None:
            return select.require_complete(select.numbers(column)).to_numpy()
        # New rows have had their labels tidied, and Bambi's have not.
        tidy = pd.Index([" ".join(v.split()) if isinstance(v, str) else v for v in levels])
        known = tidy if tidy.is_unique and not column.isin(levels).all() else levels
        return levels.to_numpy()[categories.known_levels(column, known).cat.codes]

    def variables(self, model: pm.Model) -> dict[str, Tensor]:
        named: dict[str, Tensor] = {self.group_sum: pt.dvector()}
        for term in self.groups:
            (index, Z), sd = term.declared.keys, model[term.declared.parameters[0]]
            named |= {index: pt.lvector(), Z: pt.dmatrix()}
            named[term.declared.root] = sd.ravel() * np.eye(len(term.declared.kinds))
        own = {n: model[v] if isinstance(v, str) else v for n, v in self.constants.items()}
        for name, formula in self.formulas.items():
            X = named[f"{name} X"] = pt.dmatrix()
            eta = named[f"{name} offset"] = pt.dvector()
            own[name] = formula.inverse_link(self._linear(model, name, X, eta, named, own))
        return named | self._responses(own)

    def _linear(
        self, model: pm.Model, name: str, X: Tensor, eta: Tensor, named: Mapping, own: Mapping
    ) -> Tensor:
        formula, first = self.formulas[name], name == self.family.likelihood.parent
        # Each class but the first has a linear predictor of its own.
        shape = (self.classes - 1,) * (self.family.name == "categorical")
        eta = eta[:, None] if shape else eta
        if formula.intercept:
            eta += model[formula.intercept]
        if slopes := [model[variable].reshape((-1, *shape)) for variable in formula.coefficients]:
            eta += X @ pt.concatenate(slopes)
        if first and self.groups:
            eta += named[self.group_sum]
        if shape:
            return pt.concatenate([pt.zeros((X.shape[0], 1)), eta], axis=1)
        return own["threshold"] - eta[:, None] if first and self.classes else eta

    def _responses(self, own: dict[str, Tensor]) -> dict[str, Tensor]:
        family = self.family
        arguments = getattr(family, "transform_backend_kwargs", dict)
        if family.name == "sratio":  # Bambi's own form needs the rows to be known.
            stops, ones = own["p"], pt.ones((own["p"].shape[0], 1))
            reached = pt.concatenate([pt.zeros_like(ones), pt.log1p(-stops).cumsum(axis=1)], axis=1)
            return {"expected": reached + pt.log(pt.concatenate([stops, ones], axis=1))}
        if self.classes:
            return {"expected": pt.log(arguments(own)["p"])}
        mean = (
            _MEANS[family.name](**own) if family.name in _MEANS else own[family.likelihood.parent]
        )
        # Intervals are found on a scale that keeps them within the response's range.
        if peel_link(mean)[0] == "identity" and family.name in _SHARES:
            mean = pt.sigmoid(pt.log(mean) - pt.log1p(-mean))
        elif family.name.startswith(("hurdle", "zero_inflated")):
            mean = pt.exp(pt.log(mean))
        if family.name not in _WITH_OUTCOMES:
            return {"expected": mean}
        distribution = getattr(pm, family.likelihood.name)
        return {"expected": mean, "outcome": distribution.dist(**arguments(own))}


def predictor_of(
    spec: Any, design: Design, centred: Collection[str], rows: pd.DataFrame, links: Mapping
) -> Predictor | None:
    """Return it for the fitted `rows`, unless the model has a part that is not followed here."""
    parts, response, family = spec.conditional_parameters, spec.response_term, spec.family
    groups = [term for part in parts.values() for term in part.group_specific_terms.values()]
    classes = tuple(map(str, response.levels)) if family.name in _WITH_CLASSES else ()
    normal = len(groups) == len(design.groups) and all(
        len(g.parameters) == 1 for g in design.groups
    )
    several = family.name.endswith("multinomial") or any(p.hsgp_terms for p in parts.values())
    if several or not normal or (classes and groups) or family.likelihood.parent not in parts:
        return None
    if not (names := [*design.predictors, *columns_of(spec, groups)]):
        return None
    table = _typed(spec, rows[list(dict.fromkeys(names))], design)
    levels = {
        name: table[name].cat.categories if table[name].dtype == "category" else None
        for name in design.predictors
    }
    firsts = [~rows[name].duplicated() for name, own in levels.items() if own is not None]
    examples = rows.loc[np.any([np.arange(len(rows)) == 0, *firsts], axis=0), list(levels)]
    parameters = spec.marginal_parameters.items()
    made = _Response(
        family,
        {name: _formula(spec, name, centred, links) for name in parts},
        {n: p.prior if isinstance(p.prior, int | float) else label_of(p) for n, p in parameters},
        tuple(_groups(spec, *pair, table) for pair in zip(groups, design.groups, strict=True)),
        design.group_sum,
        levels,
        pd.DataFrame({name: np.asarray(cells) for name, cells in examples.items()}),
        len(classes),
    )
    if not _reproduces(made, spec, table):
        return None
    data = np.asarray(response.data, dtype=float).reshape(len(rows), -1)
    observed = data[:, 0] / (data[:, 1] if "trials" in design.extras else 1)
    label, cut = response.name, response.is_truncated or response.is_constrained
    if family.name == "bernoulli":
        label = f"P({label} = {response.success})"
    elif cut:
        label = f"{family.likelihood.parent} of {label}"
    outcome = "outcome" if family.name in _WITH_OUTCOMES and not cut else None
    return Predictor(
        table, label, observed, made.encode, "expected", outcome, classes, variables=made.variables
    )


def _typed(spec: Any, rows: pd.DataFrame, design: Design) -> pd.DataFrame:
    """Make categories, in Bambi's order, of text, of groups, and of numbers inside ``C()``."""
    terms = [t.name for part in spec.conditional_parameters.values() for t in part.terms.values()]
    coded = set(re.findall(r"\b[CTS]\(`?([^,()`]+)`?[,)]", " ".join(terms)))
    columns = {}
    for name, cells in rows.items():
        if cells.dtype.kind in "biuf" and name in design.predictors and name not in coded:
            columns[name] = cells.to_numpy(float)
        elif cells.dtype == "category" and cells.cat.ordered:
            columns[name] = cells.cat.remove_unused_categories().array
        else:
            columns[name] = pd.Categorical(np.asarray(cells))
    return pd.DataFrame(columns, rows.index)


def _formula(spec: Any, name: str, centred: Collection[str], links: Mapping) -> _Formula:
    part = spec.conditional_parameters[name]
    intercept = part.intercept_term and label_of(part.intercept_term)
    terms, centre = part.common_terms.values(), np.zeros(1)
    if intercept in centred:
        centre = np.column_stack([term.data for term in terms]).mean(axis=0)
    return _Formula(
        intercept + CENTRED if intercept in centred else intercept,
        tuple(map(label_of, terms)),
        tuple(_detached(term.term) for term in terms),
        tuple(_detached(term.term) for term in part.offset_terms.values()),
        centre,
        sys.modules["bambi.backend.utils"].get_linkinv(spec.family.link[name], links),
    )


def _groups(spec: Any, term: Any, declared: GroupEffects, table: pd.DataFrame) -> _Groups:
    columns = [
        table[name].astype("category")
        for name in sorted(term.term.factor.var_names)
        if name in table
    ]
    grouping, ours = Grouping.of(columns)
    positions = np.zeros(len(grouping.levels), dtype=int)
    positions[ours] = np.ravel(term.group_index)
    return _Groups(declared, _detached(term.term.expr), grouping, positions)


def _detached(term: Any) -> Any:
    """Copy a term with just the names that it uses. Its author's others may not pickle."""
    term = copy(term)
    term.components = list(map(copy, getattr(term, "components", ())))
    for part in term.components:
        if env := getattr(part, "env", None):
            words, known = re.findall(r"[^\W\d]\w*", part.name), env.namespace
            part.env = type(env)([{word: known[word] for word in words if word in known}])
    return term


def _reproduces(made: _Response, spec: Any, table: pd.DataFrame) -> bool:
    """A function such as ``x - np.mean(x)`` would give new rows another mean."""
    some = np.linspace(0, len(table) - 1, 3).astype(int)
    try:
        encoded = made.encode(table.iloc[some])
    except InputError:
        return False
    pairs = [(encoded[g.declared.keys[1]], np.asarray(g.declared.Z)[some]) for g in made.groups]
    for name, part in spec.conditional_parameters.items():
        X = np.column_stack(
            [np.zeros((len(table), 0)), *(t.data for t in part.common_terms.values())]
        )
        offset = sum((np.ravel(t.data) for t in part.offset_terms.values()), np.zeros(len(table)))
        pairs += [(encoded[f"{name} X"] + made.formulas[name].centre, X[some])]
        pairs += [(encoded[f"{name} offset"], offset[some])]
    return all(ours.shape == theirs.shape and np.allclose(ours, theirs) for ours, theirs in pairs)
