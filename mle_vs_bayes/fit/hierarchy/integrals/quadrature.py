"""Adaptive quadrature, where the effects fall into independent blocks of one or two.

The rule is centred and scaled on each block's mode (Liu and Pierce, 1994). In a block of two it
lies along the principal axes, each with nodes of its own: where the data say little along one of
them, as at a correlation of 1, the integrand is nearly normal that way and a few will do.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from mle_vs_bayes.fit.backend.batches import chunks
from mle_vs_bayes.fit.hierarchy import findings
from mle_vs_bayes.fit.hierarchy.integrals.base import ROUGH
from mle_vs_bayes.fit.hierarchy.integrals.terms import Integrand, Mode, TermwiseIntegral
from mle_vs_bayes.fit.hierarchy.joint import LOG_ROOT_TWO_PI
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.quadrature import NODES, rule, rule_between_walls
from mle_vs_bayes.results.hierarchy import Integration

# The change in the log-likelihood, under the next finer rule, at which a rule has settled.
SETTLED = 3e-6
# The change that is still too small to move an estimate or an interval's end.
ACCURATE = 30 * SETTLED
# In two dimensions each finer rule costs so much more that two digits are given up.
SLACK = {1: 1, 2: 100}
# A smooth integrand has settled long before it has this many nodes, along one axis or each of two.
VERY_FINE = {1: 171, 2: 51}
# A search with more nodes than this in all would take minutes.
MOST_NODES = 51 * 51
# Nodes times terms: so few cost nothing, so many are the most, and so many are worked at a time.
FREE_CELLS, MOST_CELLS, CELLS_AT_ONCE = 3000, 10_000_000, 200_000
# For the sake of an interval's end alone, the rule grows to no more cells than this.
CELLS_FAR_OUT = 100_000

# For each axis, a position in `NODES`.
type Levels = tuple[int, ...]


class QuadratureIntegral(TermwiseIntegral):
    """Centres and scales a rule on each block's mode. `settle` chooses how fine the rule is."""

    adjustable = True

    def __init__(self, integrand: Integrand) -> None:
        super().__init__(integrand)
        block, terms, data = integrand.block, integrand.terms, integrand.data
        self._at_points = terms.at_points.given(data=data)
        self._weighted_gradient = terms.weighted_gradient.given(data=data)
        self._first = np.unique(block, return_index=True)[1]
        second = np.setdiff1d(np.arange(block.size), self._first)
        self._dimensions = 2 if second.size else 1
        self._pairs = pairs = np.column_stack([self._first[block[second]], second])
        self._within_pairs = integrand.plan.locate(
            *np.broadcast_arrays(pairs[:, None], pairs[:, :, None])
        )
        self._alone = np.bincount(block) < self._dimensions
        # A very fine rule searches for walls first, so it is never free.
        free = [self._cells((i,) * self._dimensions) <= FREE_CELLS for i in range(len(NODES))]
        self._coarsest = min(max(sum(free) - 1, 0), NODES.index(VERY_FINE[1]) - 1)
        # However many terms there are, the coarsest rule can be refined once.
        self._most_cells = max(MOST_CELLS, self._cells((1,) * self._dimensions))
        self.coarsen()

    def coarsen(self) -> None:
        self._levels = (self._coarsest,) * self._dimensions

    def settle(
        self, thetas: Sequence[Array], tolerance: float = SETTLED, most_cells: int = 0
    ) -> bool:
        """Add nodes until more would change nothing at these points. Say if any were added."""
        before, terms = self._levels, len(self.integrand.block_of_term)
        most_cells = min(most_cells or self._most_cells, MOST_NODES * terms)
        tolerance = min(tolerance * SLACK[self._dimensions], ROUGH / 5)
        for theta in thetas:
            while allowed := [
                finer
                for finer in self._finer_levels
                if max(finer) < len(NODES) - 1 and self._cells(finer) <= most_cells
            ]:
                changes = np.abs(self._changes(theta, allowed))
                if not changes.sum() > tolerance:
                    break
                self._levels = allowed[np.argmax(changes)]
        return self._levels != before

    def refine(self, peak: Array, ends: Sequence[Array]) -> bool:
        return self.settle([peak]) | self.settle(ends, 10 * SETTLED)

    def refine_far_out(self, thetas: Sequence[Array]) -> bool:
        return self.settle(thetas, ROUGH / 100, CELLS_FAR_OUT)

    def cannot_converge(self, theta: Array) -> bool:
        """Is the integrand so far from smooth here that even a very fine rule has not settled?"""
        fine = NODES[max(self._levels)] >= VERY_FINE[self._dimensions]
        return fine and not abs(self.error(theta)) <= (ACCURATE if self._dimensions == 1 else ROUGH)

    def evaluate(self, theta: Array) -> tuple[float, Array]:
        integrand, mode = self.integrand, self.integrand.mode(theta, 1e-7)
        if mode is None:
            return -np.inf, np.zeros(theta.size)
        root = self._root(mode)
        value, nodes, weights = self._integrate(theta, mode, root, self._levels)
        # The gradient of a marginal log density is the conditional mean of the joint's (Fisher).
        gradient = np.zeros(theta.size)
        for part, points in self._points(mode, root, nodes):
            share = weights[part]
            if (idle := share[:, :-1] < 1e-25).any():  # Such a node may overflow.
                points = np.where(idle[:, integrand.block], mode.v, points)
            share = share[:, integrand.block_of_term]
            gradient += self._weighted_gradient(theta, points, share)
        return value, gradient

    def check(self, theta: Array) -> Integration:
        error, nodes = self.error(theta), NODES[max(self._levels)]
        accurate = bool(abs(error) <= ACCURATE * SLACK[self._dimensions])
        finding = findings.quadrature(nodes, error, settled=accurate)
        return Integration("quadrature", nodes, error, accurate=accurate, finding=finding)

    def error(self, theta: Array) -> float:
        """Changes of opposite sign along two axes do not cancel."""
        changes = self._changes(theta, self._finer_levels)
        return float(np.copysign(np.abs(changes).sum(), changes.sum()))

    @property
    def _finer_levels(self) -> list[Levels]:
        """The next finer rule along each axis."""
        return [tuple(row) for row in (self._levels + np.eye(self._dimensions, dtype=int)).tolist()]

    def _cells(self, levels: Levels) -> int:
        return math.prod(NODES[level] for level in levels) * len(self.integrand.block_of_term)

    def _changes(self, theta: Array, others: Sequence[Levels]) -> Array:
        """Return what each of some other rules would add to the log of the integral."""
        if (mode := self.integrand.mode(theta)) is None:
            return np.full(len(others), np.nan)
        root = self._root(mode)
        own, *found = (self._integrate(theta, mode, root, k)[0] for k in (self._levels, *others))
        return np.array(found) - own

    def _root(self, mode: Mode) -> Array:
        """Return the blocks' principal axes, the shorter first, with a row for each effect."""
        inverse, pairs = mode.factor.inverse, self._pairs
        variances = inverse[self.integrand.plan.diagonal]
        root = np.zeros((mode.v.size, self._dimensions))
        root[:, 0] = np.sqrt(variances)
        if pairs.size:
            values, axes = np.linalg.eigh(inverse[self._within_pairs])
            root[pairs] = axes * np.sqrt(values[:, None])
        return root

    def _points(self, mode: Mode, root: Array, nodes: Array) -> Iterator[tuple[slice, Array]]:
        """Place the nodes. In one dimension, each effect may have a column of its own."""
        scale = np.multiply if self._dimensions == 1 else np.matmul
        for part in chunks(len(nodes), len(mode.terms), CELLS_AT_ONCE):
            yield part, mode.v + scale(nodes[part], root.T)

    def _integrate(
        self, theta: Array, mode: Mode, root: Array, levels: Levels
    ) -> tuple[float, Array, Array]:
        """Return the log of the integral, the nodes, and each node's share of each block's."""
        integrand, counts = self.integrand, [NODES[level] for level in levels]

        def logs_at(nodes: Array) -> Array:
            logs = np.empty((len(nodes), integrand.blocks + 1))
            for part, points in self._points(mode, root, nodes):
                logs[part] = (integrand.by_block @ self._at_points(theta, points).T).T
            return np.where(np.isfinite(logs), logs, -np.inf)

        # A rule is checked by a finer one of its own kind.
        if self._dimensions == 1 and NODES[self._levels[0]] >= VERY_FINE[1]:
            nodes, log_weights = rule_between_walls(
                lambda z: logs_at(z)[:, integrand.block], *counts
            )
            log_weights = log_weights[:, self._first]
        else:
            nodes, log_weights = rule(*counts)
            log_weights = log_weights[:, None]
        logs = logs_at(nodes)
        logs[:, :-1] += log_weights
        if self._alone.any():  # A block of one takes a standard normal along the second axis.
            logs[:, :-1] -= np.outer(nodes[:, 1] ** 2 / 2 + LOG_ROOT_TWO_PI, self._alone)
        logs[:, -1] -= np.log(len(nodes))
        top = logs.max(axis=0)
        weights = np.exp(logs - top)
        totals = weights.sum(axis=0)
        value = float(np.sum(top + np.log(totals)) - mode.factor.log_det / 2)
        return value, nodes, weights / totals
