"""A set of priors with all but some elements made flat: as a model, and as weights on draws."""

from collections.abc import Collection
from copy import copy
from dataclasses import replace

import numpy as np

from mle_vs_bayes.fit.backend.batches import vectorize_over_draws
from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.backend.graphs import inputs_of
from mle_vs_bayes.fit.influence.propriety import Element
from mle_vs_bayes.fit.model.families import integer_range
from mle_vs_bayes.fit.model.priors.replacement import Priors, with_priors
from mle_vs_bayes.fit.model.priors.text import parse_prior
from mle_vs_bayes.fit.model.quantities import quantities_of
from mle_vs_bayes.fit.model.unconstrained import UnconstrainedSpace
from mle_vs_bayes.numerics.log_density import Array


def flat_priors(priors: Priors, space: UnconstrainedSpace, kept: Collection[Element]) -> Priors:
    """Make flat every prior in the likelihood's `space` but those `kept`, and drop Potentials."""
    original, texts = priors.original, dict(priors.chosen)
    for name in (*space.continuous, *space.discrete):
        rows = [q for q in quantities_of(original, name) if (name, q.index) not in kept]
        if name in space.discrete:
            ends = integer_range(original.model[name], original.model) or ()
            lower, upper = (np.broadcast_to(end, original.start[name].shape) for end in ends)
            texts |= {
                q.name: parse_prior(
                    f"DiscreteUniform({lower.flat[q.index]}, {upper.flat[q.index]})"
                )
                for q in rows
            }
        elif len(rows) == original.start[name].size:
            texts = {n: p for n, p in texts.items() if n not in {q.name for q in rows}}
            texts[name] = parse_prior("Flat()")
        elif space.coordinate(name, 0) is not None:
            texts |= {q.name: parse_prior("Flat()") for q in rows}
    flat = with_priors(original, texts)
    factors = copy(flat.factors)
    factors.prior_terms = {n: t for n, t in factors.prior_terms.items() if n in factors.values}
    return replace(flat, factors=factors, proper=True)


class LogPrior:
    """Splits each draw's log prior into the part that flat priors take away, and the rest."""

    def __init__(self, priors: Priors, flat: Collection[str], latent: Collection[str] = ()) -> None:
        factors, self._flat = priors.factors, flat

        def elements(name: str) -> list[Element]:
            if block := priors.blocks.get(name):
                return [(block.variable, index) for index in block.indices]
            return [(name, index) for index in range(factors.start[name].size)]

        terms, self._elements = [], []
        for name, term in factors.prior_terms.items():
            if name in latent:  # Its distribution is no prior.
                continue
            # A Potential is about all the parameters that it uses, whatever its shape.
            potential = name not in factors.values
            names = inputs_of([term], factors.values) if potential else [name]
            terms.append(term.sum() if potential else term)
            self._elements.append([element for n in names for element in elements(n)])
        self._evaluate = vectorize_over_draws(terms, factors.values)

    def __call__(self, draws: Values, kept: Collection[Element]) -> tuple[Array, Array]:
        removed = rest = np.zeros(len(next(iter(draws.values()))))
        for elements, term in zip(self._elements, self._evaluate(draws), strict=True):
            term = term.reshape(len(term), -1)
            goes = np.array([e[0] in self._flat and e not in kept for e in elements], dtype=bool)
            if goes.size != term.shape[1]:
                goes = np.full(term.shape[1], goes.all())
            removed, rest = removed + term[:, goes].sum(1), rest + term[:, ~goes].sum(1)
        return removed, rest
