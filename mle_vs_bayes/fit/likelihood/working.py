"""The working model: any model's rows as linear in its coefficients and effects, with unit noise.

Each row's location is differentiated and divided by its scale, as in iteratively reweighted least
squares. Rows that have no location stand in by their log densities, whose slopes span the same.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from mle_vs_bayes.fit.backend.functions import function
from mle_vs_bayes.fit.backend.graphs import flattened, summands
from mle_vs_bayes.fit.backend.numpy_mode import ONCE
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.model.factors import MOST_PARAMETERS
from mle_vs_bayes.fit.model.observed import Observed
from mle_vs_bayes.numerics.log_density import Array, LogDensity, curvature_at, restricted
from mle_vs_bayes.numerics.optimise.quadratic import QuadraticApproximation
from mle_vs_bayes.numerics.sparse.mixed_model import Covariance, orthonormal_map
from mle_vs_bayes.numerics.sparse.patterns import Sparse, SparseJacobian

# The step for a slope, in a log's units or in standard errors with the other parameters held; and
# how far one such unit must move the rows to count as moving them.
STEP = NEGLIGIBLE = 1e-3
# A log or logit this uncertain is at its limit. It is taken so far from its start instead.
AT_LIMIT, NEAR_LIMIT = 3.0, 8.0
# Under separation, the coefficients are drawn in until no count has an SD below this.
LEAST_COUNT_SD = 1e-3


@dataclass(frozen=True)
class Component:
    """The effects that share an SD: their `positions` among all the effects, and their columns."""

    positions: Array
    Z: Sparse


@dataclass(frozen=True)
class WorkingModel:
    """A likelihood linearised at `x`, with any effects at the centre of their own distribution.

    `logp`, by default the likelihood's, only sets the steps for the slopes.
    """

    likelihood: Likelihood
    x: Array
    logp: LogDensity | None = None

    @classmethod
    def near(cls, likelihood: Likelihood, peak: QuadraticApproximation) -> "WorkingModel":
        """Take the maximum, or beside any limit a point at which the rows still have slopes."""
        logs, start = likelihood.space.is_transformed, likelihood.start
        near = np.clip(peak.x, start - NEAR_LIMIT, start + NEAR_LIMIT)
        x = np.where(logs & (peak.curvature.scales > AT_LIMIT), near, peak.x)
        for _ in range(0 if peak.regular else 10):
            observed, point = cls(likelihood, x).observed, likelihood.point(x)
            counts = [one.scale(point) for one in observed if one.discrete]
            if all(np.all(scale > LEAST_COUNT_SD) for scale in counts):
                break
            x = np.where(logs, x, (x + start) / 2)
        return cls(likelihood, x)

    @cached_property
    def observed(self) -> list[Observed]:
        """The observed variables, if they are the whole likelihood and each has a location."""
        factors = self.likelihood.factors
        found = [Observed(factors, name) for name in factors.observed]
        if not factors.has_likelihood_potential:
            with suppress(NotImplementedError):
                return found if all(map(self._follows_the_effects, found)) else []
        return []

    def _follows_the_effects(self, one: Observed) -> bool:
        """PyMC's centre may be just any possible value, as for a truncated or a custom density."""
        if not (one.has_a_location or one.family == "MvNormal"):
            return False
        nudge = np.random.default_rng(0).uniform(1e-4, 2e-4, self.likelihood.effect_families.size)
        moved = self.likelihood.point(self.x, nudge)
        follows = one.centre(moved) != one.centre(self._point)
        changes = one.log_density(moved, one.y).sum() != one.log_density(self._point, one.y).sum()
        return bool(np.isfinite(one.scale(self._point)).any() and (follows.any() or not changes))

    @cached_property
    def X(self) -> Array:
        """The rows' slopes by each coordinate, which are 0 for those that only set a spread."""
        x, logp = self.x, self.logp or self.likelihood.logp()
        logs = logp.is_transformed
        rough = replace(logp, neg_hvp=logp.rough_hvp or logp.neg_hvp)
        held, widths = restricted(rough, x, ~logs)[0], np.ones(x.size)
        widths[~logs] = curvature_at(held, x[~logs], held.evaluate(x[~logs])[1]).scales
        X = np.zeros((self._weights.size, x.size))
        for column, step in zip(X.T, np.diag(STEP * widths), strict=True):
            change = self._weights * (self._centres(x + step) - self._centres(x - step))
            column[:] = np.nan_to_num(change, posinf=0, neginf=0) / (2 * STEP)
        if not self.observed:  # The noise's SD moves the log densities, but it is no coefficient.
            factors, space = self.likelihood.factors, self.likelihood.space
            for name in set(factors.in_likelihood) & set(space.slices):
                X[:, space.slices[name]] *= space.bounds(name, 0) != (0, np.inf)
        norms = np.linalg.norm(X, axis=0)
        moving = X[:, ~logs & (norms > NEGLIGIBLE)]
        basis = moving @ orthonormal_map(moving)
        # A log-normal's SD moves its mean too, but only as the intercept can.
        beyond = np.linalg.norm(X - basis @ (basis.T @ X), axis=0)
        return X / widths * (np.where(logs, beyond, norms) > NEGLIGIBLE)

    @cached_property
    def covariance(self) -> Covariance:
        Z = self._slopes_by_effects(self.x)
        return Covariance(Z * self._weights[:, None], self.likelihood.effect_precision(self.x))

    @cached_property
    def components(self) -> list[Component]:
        """The variance components, coarsest first.

        They are taken at the spreads' start, where no SD is 0 and no correlation mixes them.
        """
        spreads, families = ~self.X.any(axis=0), self.likelihood.effect_families
        if not families.size:
            return []
        x = np.where(spreads, self.likelihood.start, self.x)
        Z = self._slopes_by_effects(x)
        sizes = abs(Z).sum(axis=0)
        moved = (abs(self._slopes_by_effects(x + a / 2)) for a in np.eye(x.size)[spreads])
        # A correlation moves a column by other amounts in other rows, and an SD by one factor.
        scaled = [_is_rescaled(abs(Z), other) for other in moved]
        # Effects that are written as scalars, one by one, go together.
        variables = np.where(np.bincount(families)[families] > 1, families, -1)
        keys = np.column_stack([variables, *scaled])
        _, first, kinds = np.unique(keys[sizes > 0], axis=0, return_index=True, return_inverse=True)
        Z, used = (Z * self._weights[:, None]).tocsc(), np.flatnonzero(sizes)
        found = [Component(at := used[kinds == kind], Z[:, at]) for kind in np.argsort(first)]
        return sorted(found, key=lambda one: -one.Z.count_nonzero() / one.positions.size)

    def _slopes_by_effects(self, x: Array) -> Sparse:
        """Return the slopes of the rows' locations, not yet divided by their scales."""
        if not (effects := np.zeros(self.likelihood.effect_families.size)).size:
            return sparse.csr_array((self._weights.size, 0))
        return self._jacobian(lambda v: self._centres(x, v), effects)

    @cached_property
    def _jacobian(self) -> SparseJacobian:
        likelihood, logs = self.likelihood, self.likelihood.space.is_transformed
        generic = np.where(logs, likelihood.start + 0.1, self.x)
        families = likelihood.effect_families
        return SparseJacobian.of(
            lambda v: self._centres(generic, v), np.zeros(families.size), families, MOST_PARAMETERS
        )

    @cached_property
    def _point(self) -> dict[str, Array]:
        return self.likelihood.point(self.x)

    @cached_property
    def _weights(self) -> Array:
        if not self.observed:
            return np.ones(self._centres(self.x).size)
        weights = [np.sqrt(one.weights) / one.scale(self._point) for one in self.observed]
        return np.nan_to_num(np.concatenate(weights), posinf=0)

    def _centres(self, x: Array, effects: Array | float = 0.0) -> Array:
        point, factors = self.likelihood.point(x, effects), self.likelihood.factors
        if self.observed:
            return np.concatenate([one.centre(point) for one in self.observed])
        return self._log_densities(*factors.arrays(point), data=factors.data)

    @cached_property
    def _log_densities(self) -> Callable[..., Array]:
        factors = self.likelihood.factors
        terms = [part for term in factors.likelihood_terms.values() for part in summands(term)]
        return function(list(factors.values.values()), flattened(terms), mode=ONCE)


def _is_rescaled(before: Sparse, after: Sparse) -> Array:
    """Mark the columns that have been multiplied by a common factor other than 1.

    Where a predictor is constant within a group, a correlation gives it a factor of its own.
    """
    factors = after.sum(axis=0) / before.sum(axis=0)
    errors = abs(after - before * np.nan_to_num(factors)).sum(axis=0)
    rescaled = (np.abs(factors - 1) > 0.01) & (errors < 1e-4 * after.sum(axis=0))
    _, which, counts = np.unique(
        factors[rescaled].round(4), return_inverse=True, return_counts=True
    )
    rescaled[rescaled] = 2 * counts[which] >= which.size
    return rescaled
