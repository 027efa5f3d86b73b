"""Find the latent variables: group effects, whose distribution is part of the likelihood.

A variable is latent when its distribution, centred or not, depends on a hyperparameter: one that
reaches the data only through it. A single scalar is not, nor are a few coefficients that all the
rows inform, as under a ridge or a horseshoe.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
from pymc.pytensorf import find_rng_nodes
from pytensor.graph.traversal import ancestors
from pytensor.tensor.extra_ops import CumOp

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.fit.backend.caching import once_per_model
from mle_vs_bayes.fit.backend.dependence import dependents
from mle_vs_bayes.fit.backend.functions import Tensor, constant, function
from mle_vs_bayes.fit.backend.graphs import inputs_of, stabilised
from mle_vs_bayes.fit.backend.linearity import is_linear, is_product
from mle_vs_bayes.fit.backend.numpy_mode import ONCE
from mle_vs_bayes.fit.model.factors import MOST_EFFECTS, MOST_PARAMETERS, FactoredModel
from mle_vs_bayes.fit.model.families import facts, family, parameters

MOST_ELEMENTS_TRIED = 16


def latent_variables(factors: FactoredModel) -> tuple[str, ...]:
    """Return the variables that the model names or else those found, within the limits on size."""
    stated = annotation_of(factors.model).latent
    chosen = _found(factors) if stated is None else _checked(factors, stated)
    effects = sum(factors.start[name].size for name in chosen)
    if effects > MOST_EFFECTS:
        raise InputError(
            f"The model has {effects:,} latent effects, and the limit is {MOST_EFFECTS:,}."
        )
    if (count := factors.size - effects) > MOST_PARAMETERS:
        raise InputError(
            f"The model has {count:,} parameters, and the limit is {MOST_PARAMETERS:,}."
        )
    return tuple(name for name in factors.values if name in chosen)


def hyperparameters_of(factors: FactoredModel, name: str) -> set[str]:
    """Name the parameters that shape a variable's distribution, and reach the data no other way."""
    centred = set(factors.parents.get(name, ())) - set(factors.in_likelihood)
    return centred | _scales(factors).get(name, set())


def scaled_forms(factors: FactoredModel, tensors: Sequence[Tensor]) -> Iterator[tuple[str, Tensor]]:
    """Yield each product in which other parameters scale a variable centred on 0, as in tau * z."""
    standard = {name: unit for name in factors.values if (unit := _standard(factors, name))}
    if not standard:
        return
    moving = {name: dependents(tensors, [v]) for name, v in factors.values.items()}
    for product in filter(is_product, ancestors(tensors)):
        operands = [{n for n in moving if part in moving[n]} for part in product.owner.inputs]
        for part, own in zip(product.owner.inputs, operands, strict=True):
            others = set().union(*(names for names in operands if names is not own))
            # In loadings times scores, the scores are the effects.
            rival = max((factors.start[n].size for n in others & standard.keys()), default=0)
            for name in sorted(own & standard.keys() - others):
                plain = standard[name] == "unit" or (own == {name} and factors.start[name].size > 1)
                larger = factors.start[name].size > rival
                if others and plain and larger and is_linear(part, [factors.values[name]]):
                    yield name, product


@once_per_model
def _scales(factors: FactoredModel) -> dict[str, set[str]]:
    """For each non-centred variable, the parameters that do nothing but scale such variables."""
    terms = [*factors.likelihood_terms.values(), *(factors.prior_terms[n] for n in factors.parents)]
    products = list(scaled_forms(factors, terms))
    blockers = {product for _, product in products}
    direct = {
        name
        for name, value in factors.values.items()
        if products and dependents(terms, [value], blockers).intersection(terms)
    }
    found: dict[str, set[str]] = {}
    for name, product in products:
        own = set(inputs_of([stabilised(product)], factors.values))
        found.setdefault(name, set()).update(own - direct - {name})
    return found


def _standard(factors: FactoredModel, name: str) -> str:
    """Say "unit" or "other" by the scale of a fixed distribution centred on 0, or else nothing."""
    rv, kind = factors.model[name], family(factors.model[name])
    if name in factors.parents or name in factors.imputed:
        return ""
    if kind in ("ZeroSumNormal", "RandomWalk", "ICAR"):
        return "other"
    first = facts(kind).location
    if first is None or set(ancestors(parameters(rv))) & set(factors.model.basic_RVs):
        return ""
    location, scale = constant(parameters(rv)[first : first + 2])
    return "" if location.any() else "unit" if np.all(scale == 1) else "other"


def _found(factors: FactoredModel) -> set[str]:
    hyper = {n: hyperparameters_of(factors, n) for n in factors.values if n not in factors.imputed}
    reach = {*factors.in_likelihood, *factors.hyperparameters}
    chosen: set[str] = set()
    # Children come after their parents, and a parent informs the rows through its children.
    for name in reversed([name for name in hyper if hyper[name] and name in reach]):
        siblings = [name]
        if factors.start[name].size == 1:
            siblings = [n for n in hyper if hyper[n] & hyper[name] and n in reach]
            siblings = [n for n in siblings if factors.start[n].size == 1]
        if sum(factors.start[n].size for n in siblings) == 1:
            continue
        below = [n for n in hyper if name in factors.parents.get(n, ()) or name in hyper[n]]
        if name in factors.in_likelihood and (not below or name in _scales(factors)):
            is_latent = not _are_coefficients(factors, siblings)
        else:
            is_latent = bool(chosen.intersection(below))
        if is_latent:
            chosen.add(name)
    return chosen


def _are_coefficients(factors: FactoredModel, names: Sequence[str]) -> bool:
    """Are these few, and does each move most of the observations that any of them moves?"""
    cells = [(name, index) for name in names for index in range(factors.start[name].size)]
    if factors.is_discrete(names) or len(cells) > min(factors.observations / 2, MOST_PARAMETERS):
        return False
    rows = list(factors.arguments)
    if find_rng_nodes(rows):  # A censored or mixed variable has distributions for parameters.
        rows = [factors.likelihood_terms[name] for name in factors.observed]
    rows += [t for name, t in factors.likelihood_terms.items() if name not in factors.observed]
    moving = dependents(rows, [factors.values[name] for name in names])
    if any(v.owner and isinstance(v.owner.op, CumOp) for v in moving):
        return False  # The steps of a random walk.
    rows = [row for row in rows if row in moving] or list(factors.likelihood_terms.values())
    evaluate = function(list(factors.values.values()), rows, mode=ONCE)
    rng = np.random.default_rng(0)
    base = {
        name: value if factors.is_discrete([name]) else value + 1e-6 * rng.random(value.shape)
        for name, value in factors.start.items()
        if name in factors.values
    }

    def at(cell: tuple[str, int], change: float) -> np.ndarray:
        name, index = cell
        moved = np.array(base[name])
        moved.flat[index] += change * (1 + abs(moved.flat[index]))
        parts = evaluate(*factors.arrays({**base, name: moved}))
        # The classes of one row move together.
        return np.concatenate([part.reshape(*part.shape[:1] or (1,), -1)[:, -1] for part in parts])

    before = at(cells[0], 0.0)
    tried = [cells[i] for i in rng.permutation(len(cells))[:MOST_ELEMENTS_TRIED]]
    changed = np.array([at(cell, 1e-3) != before for cell in tried])
    return bool(changed.sum(axis=1).mean() > changed.any(axis=0).sum() / 2)


def _unscaled(factors: FactoredModel, name: str) -> str:
    """Take a Deterministic that scales one variable, as reports name it, for that variable."""
    if name not in (variable.name for variable in factors.model.deterministics):
        return name
    sources = set(dict(scaled_forms(factors, [factors.expression(name)])))
    return sources.pop() if len(sources) == 1 else name


def _checked(factors: FactoredModel, stated: Collection[str]) -> set[str]:
    names = [stated] if isinstance(stated, str) else stated
    if not isinstance(names, Collection) or not all(isinstance(name, str) for name in names):
        raise InputError(f"latent takes a list of variables' names, such as ['z'], not {stated!r}.")
    names = [_unscaled(factors, name) for name in names]
    for name in names:
        if name not in factors.values:
            raise InputError(
                f"latent names {name!r}, which is not a free variable. "
                f"{list_choices(name, factors.values)}"
            )
    if not set(factors.values) - set(names):
        raise InputError("latent names every free variable, which leaves nothing to estimate.")
    return set(names)
