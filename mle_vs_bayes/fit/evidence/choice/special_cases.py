"""Decide whether one regression is a special case of another.

Their designs say whether the linear predictors are nested. All else that a model file can vary (the
link, a censoring column, a Student t's degrees of freedom) is compared by value: at the same linear
predictor and other parameters, the two must give every row the same log density.
"""

from dataclasses import dataclass
from itertools import permutations
from typing import Self

import numpy as np
import pandas as pd

from mle_vs_bayes.annotation import Design, annotation_of
from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.evidence.design_matrices import coefficient_matrices, matrix_of
from mle_vs_bayes.fit.evidence.fitted import Fitted
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.families import facts, family
from mle_vs_bayes.fit.model.observed import Observed
from mle_vs_bayes.numerics.least_squares import factorise
from mle_vs_bayes.numerics.log_density import Array

# One linear predictor in two ill-conditioned bases moves a row's log density by less than this.
ROUNDING = 1e-5
# The parameters are moved by up to this, since a start of 0 or 1 can hide a difference.
JITTER = 0.1


@dataclass(frozen=True)
class _Regression:
    """A model's design, with the shape of each of the `others`: the unknowns that it leaves out."""

    factors: FactoredModel
    design: Design
    matrices: dict[str, Array]
    others: dict[str, tuple[int, ...]]

    @classmethod
    def of(cls, fitted: Fitted) -> Self | None:
        """Return it if the response is the whole likelihood, and the coefficients are free."""
        likelihood = fitted.pipeline.likelihood
        factors, space = likelihood.factors, likelihood.space
        about, matrices = annotation_of(factors.model), coefficient_matrices(factors)
        design = about.design
        # A stated range may shut out the special case.
        if about.bounds or space.discrete or [*factors.likelihood_terms] != [design.response]:
            return None
        rows = factors.observed_values[design.response].shape
        free = (
            name in space.continuous and space.transforms[name] is None and X.shape[:1] == rows
            for name, X in matrices.items()
        )
        if not (matrices and all(free)):
            return None
        declared = {*matrices, *(n for g in design.groups for n in (g.latent, *g.parameters))}
        others = [name for name in (*space.continuous, *likelihood.latent) if name not in declared]
        return cls(factors, design, matrices, {name: factors.start[name].shape for name in others})

    @property
    def family(self) -> str:
        return family(self.factors.model[self.design.response])

    @property
    def y(self) -> Array:
        return self.factors.observed_values[self.design.response]

    @property
    def X(self) -> Array:
        return np.hstack([*self.matrices.values()])

    @property
    def offset(self) -> Array:
        return matrix_of(self.factors, self.design.offset)[:, 0]

    @property
    def blocks(self) -> list[tuple[Array, Array]]:
        """The groups and the columns of each set of effects that is independent of the rest."""
        blocks = []
        for term in self.design.groups:
            groups = pd.factorize(matrix_of(self.factors, term.index)[:, 0])[0]
            Z = matrix_of(self.factors, term.Z)
            count = 1 if term.correlated else Z.shape[1]
            blocks += [(groups, part) for part in np.hsplit(Z, count)]
        return blocks

    def point(self, coefficients: Array, others: Values) -> Values:
        """Return every variable's value, with the group effects at 0."""
        start = self.factors.start
        parts = np.split(coefficients, np.cumsum([start[name].size for name in self.matrices])[:-1])
        own = {n: b.reshape(start[n].shape) for n, b in zip(self.matrices, parts, strict=True)}
        effects = {term.latent: 0 * start[term.latent] for term in self.design.groups}
        return {**start, **others, **own, **effects}


def is_special_case(small: Fitted, large: Fitted) -> bool | None:
    """Say whether the first is nested in the second, or None where the designs cannot tell."""
    inner, outer = _Regression.of(small), _Regression.of(large)
    if inner is None or outer is None:
        return None
    # No family is within its own limit, and a count with an upper bound is not one without.
    pairs = permutations([facts(inner.family), facts(outer.family)])
    apart = any(one.counts and other.integer_range for one, other in pairs)
    if apart or facts(inner.family).limit == outer.family:
        return False
    # A family has one parameter more than its limit does.
    added = [shape for name, shape in outer.others.items() if name not in inner.others]
    limit = facts(outer.family).limit == inner.family
    if not inner.others.items() <= outer.others.items() or added != [()] * limit:
        return None
    shift = inner.offset - outer.offset
    spanned = _spans(outer.X, np.column_stack([inner.X, shift])) and _same_response(inner, outer)
    if not (spanned and _same_distribution(small, inner, outer)):
        # Another link may reach the same means, thresholds may stand in for an intercept, and a
        # term for an extra column, as log(exposure) does.
        ours, theirs = inner.design, outer.design
        relinked = inner.family == outer.family and ours.link != theirs.link
        by_extras = ours.extras.keys() != theirs.extras.keys() or (spanned and ours.extras)
        return None if relinked or by_extras or facts(outer.family).categorical else False
    # Correlated effects are the same whatever basis their terms are written in.
    within = all(
        any(np.array_equal(groups, theirs) and _spans(wider, Z) for theirs, wider in outer.blocks)
        for groups, Z in inner.blocks
    )
    # Several group terms can together be a special case of one with correlations.
    return within or (None if any(term.correlated for term in outer.design.groups) else False)


def _same_response(inner: _Regression, outer: _Regression) -> bool:
    """In a location family, one may be a multiple of the other plus terms, as a change score is."""
    shifts = facts(outer.family).location is not None and outer.design.link == "identity"
    return np.array_equal(inner.y, outer.y) or (
        shifts and _spans(np.column_stack([outer.X, outer.y]), inner.y)
    )


def _same_distribution(small: Fitted, inner: _Regression, outer: _Regression) -> bool:
    """Compare the two near the smaller one's maximum. A limiting family shares only its mean."""
    likelihood, peak, rng = small.pipeline.likelihood, small.mle.quadratic, np.random.default_rng(0)
    space, start = likelihood.space, likelihood.start
    # A scale may have run off to its limit, where a density is all rounding error.
    moved = start + rng.uniform(0, JITTER, start.size)
    x = np.where(space.is_transformed, moved, peak.x if peak else start)
    values = space.constrain(x, small.mle.state)
    effects = [name for name in likelihood.latent if name in inner.others]
    values |= {name: values[name] + rng.uniform(0, JITTER, inner.others[name]) for name in effects}
    ours = np.concatenate([np.ravel(values[name]) for name in inner.matrices])
    theirs, _ = factorise(outer.X).solve(inner.X @ ours + inner.offset - outer.offset)

    def by_row(model: _Regression, coefficients: Array) -> Array:
        point = model.point(coefficients, {name: values[name] for name in inner.others})
        response, factors = model.design.response, model.factors
        terms = [factors.prior_terms[name] for name in effects]
        if facts(outer.family).limit == inner.family:
            found = [Observed(factors, response).centre(point)]
        else:
            found, terms = [], [factors.likelihood_terms[response], *terms]
        found += factors.with_data({response: inner.y}).evaluate(terms, point)
        return np.concatenate([np.ravel(part) for part in found])

    one, other = by_row(inner, ours), by_row(outer, theirs)
    return one.shape == other.shape and np.allclose(one, other, ROUNDING, ROUNDING, equal_nan=True)


def _spans(columns: Array, others: Array) -> bool:
    return factorise(np.column_stack([columns, others])).rank == factorise(columns).rank
