"""Adaptive quadrature, where the effects fall into independent blocks of one or two.

The rule is centred and scaled on each block's mode (Liu and Pierce, 1994).
"""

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
# Nodes times terms: so few cost nothing, so many are the most, and so many are worked at a time.
FREE_CELLS, MOST_CELLS, CELLS_AT_ONCE = 3000, 20_000_000, 200_000
# For the sake of an interval's end alone, the rule grows to no more cells than this.
CELLS_FAR_OUT = 100_000


class QuadratureIntegral(TermwiseIntegral):
    """Centres and scales a rule on each block's mode. `settle` chooses how fine the rule is."""

    adjustable = True

    def __init__(self, integrand: Integrand) -> None:
        super().__init__(integrand)
        block, terms, data = integrand.block, integrand.terms, integrand.data
        self._at_points = terms.at_points.given(data=data)
        self._weighted_gradient = terms.weighted_gradient.given(data=data)
        self._first = np.unique(block, return_index=True)[1]
        self._second = np.setdiff1d(np.arange(block.size), self._first)
        self._dimensions = 2 if self._second.size else 1
        self._partner = self._first[block[self._second]]
        self._shared = integrand.plan.locate(self._second, self._partner)
        self._alone = np.bincount(block) < self._dimensions
        cells = np.array(NODES) ** self._dimensions * len(integrand.block_of_term)
        self._finest = max(int(np.sum(cells <= MOST_CELLS)) - 2, 1)
        if self._dimensions == 2:  # A search with any finer rule would take minutes.
            self._finest = min(self._finest, NODES.index(VERY_FINE[2]))
        self._finest_far_out = min(int(np.sum(cells <= CELLS_FAR_OUT)) - 1, self._finest)
        # A very fine rule searches for walls first, so it is never free.
        free = (cells <= FREE_CELLS) & (np.array(NODES) < VERY_FINE[1])
        self.level = int(np.clip(free.sum() - 1, 0, self._finest))

    def settle(
        self, thetas: Sequence[Array], tolerance: float = SETTLED, finest: int | None = None
    ) -> bool:
        """Add nodes until more would change nothing at these points. Say if any were added."""
        before = self.level
        tolerance = min(tolerance * SLACK[self._dimensions], ROUGH / 5)
        for theta in thetas:
            while (
                self.level < (self._finest if finest is None else finest)
                and abs(self.error(theta)) > tolerance
            ):
                self.level += 1
        return self.level > before

    def refine(self, peak: Array, ends: Sequence[Array]) -> bool:
        return self.settle([peak]) | self.settle(ends, 10 * SETTLED)

    def refine_far_out(self, thetas: Sequence[Array]) -> bool:
        return self.settle(thetas, ROUGH / 100, self._finest_far_out)

    def cannot_converge(self, theta: Array) -> bool:
        """Is the integrand so far from smooth here that even a very fine rule has not settled?"""
        fine = NODES[self.level] >= VERY_FINE[self._dimensions]
        return fine and not abs(self.error(theta)) <= (ACCURATE if self._dimensions == 1 else ROUGH)

    def evaluate(self, theta: Array) -> tuple[float, Array]:
        integrand, mode = self.integrand, self.integrand.mode(theta, 1e-7)
        if mode is None:
            return -np.inf, np.zeros(theta.size)
        value, nodes, weights = self._integrate(theta, mode, self.level)
        # The gradient of a marginal log density is the conditional mean of the joint's (Fisher).
        gradient = np.zeros(theta.size)
        for part, points in self._points(mode, self._root(mode), nodes):
            share = weights[part]
            if (idle := share[:, :-1] < 1e-25).any():  # Such a node may overflow.
                points = np.where(idle[:, integrand.block], mode.v, points)
            share = share[:, integrand.block_of_term]
            gradient += self._weighted_gradient(theta, points, share)
        return value, gradient

    def check(self, theta: Array) -> Integration:
        error, nodes = self.error(theta), NODES[self.level]
        accurate = bool(abs(error) <= ACCURATE * SLACK[self._dimensions])
        finding = findings.quadrature(nodes, error, settled=accurate)
        return Integration("quadrature", nodes, error, accurate=accurate, finding=finding)

    def error(self, theta: Array) -> float:
        if (mode := self.integrand.mode(theta)) is None:
            return np.nan
        coarse, fine = (self._integrate(theta, mode, self.level + i)[0] for i in (0, 1))
        return fine - coarse

    def _root(self, mode: Mode) -> Array:
        """Return the Cholesky factors of the blocks' covariances, a row for each effect."""
        inverse, second = mode.factor.inverse, self._second
        variances = inverse[self.integrand.plan.diagonal]
        root = np.zeros((mode.v.size, self._dimensions))
        root[:, 0] = np.sqrt(variances)
        root[second, 0] = inverse[self._shared] / root[self._partner, 0]
        root[second, -1] = np.sqrt(variances[second] - root[second, 0] ** 2)
        return root

    def _points(self, mode: Mode, root: Array, nodes: Array) -> Iterator[tuple[slice, Array]]:
        """Place the nodes. In one dimension, each effect may have a column of its own."""
        scale = np.multiply if self._dimensions == 1 else np.matmul
        for part in chunks(len(nodes), len(mode.terms), CELLS_AT_ONCE):
            yield part, mode.v + scale(nodes[part], root.T)

    def _integrate(self, theta: Array, mode: Mode, level: int) -> tuple[float, Array, Array]:
        """Return the log of the integral, the nodes, and each node's share of each block's."""
        integrand, root, count = self.integrand, self._root(mode), NODES[level]

        def logs_at(nodes: Array) -> Array:
            logs = np.empty((len(nodes), integrand.blocks + 1))
            for part, points in self._points(mode, root, nodes):
                logs[part] = (integrand.by_block @ self._at_points(theta, points).T).T
            return np.where(np.isfinite(logs), logs, -np.inf)

        if self._dimensions == 1 and count >= VERY_FINE[1]:
            nodes, log_weights = rule_between_walls(lambda z: logs_at(z)[:, integrand.block], count)
            log_weights = log_weights[:, self._first]
        else:
            nodes, log_weights = rule(count, self._dimensions)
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
