"""Factorise sparse symmetric matrices that share one pattern, as L D L'.

The ordering is by minimum degree with multiple elimination (after Liu, 1985). Unknowns that are not
neighbours are eliminated together, so a stage is a few array operations: one stage for independent
groups, and log n for a chain. What has filled in by the end, the dense tail, goes to LAPACK.
With no tail, many matrices can be factorised at once, along a second axis of their values.
Libraries' sparse factors lack the entries of the inverse, which a log-determinant's gradient needs.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.sparse.patterns import (
    MAX_ENTRIES,
    Sparse,
    TooDenseError,
    independent_set,
    joined,
)

# LAPACK factorises this many unknowns faster than another stage could be run.
ALWAYS_DENSE = 60
# A dense tail of this size takes 200 MB, and about a second each time.
MAX_DENSE = 5000
# An unknown tied to more than this share of the rest is eliminated faster by LAPACK.
DENSE_SHARE = 0.09
# This few neighbours cause little fill-in, however few unknowns are left.
LOW_DEGREE = 4
# In a batch, stages beat a call of LAPACK for each matrix up to about this many neighbours.
BATCH_DEGREE = 30
# A stage that eliminates less than this share of the unknowns is not worth its overhead.
MIN_STAGE_SHARE = 0.03


@dataclass(frozen=True)
class _Stage:
    """Pivots, the entries below them (by `column` and `row`), and the pairs of those entries.

    The slices say where the values are stored. Pair i updates the value at `targets[i]`.
    """

    pivots: Array
    diagonal: slice
    below: slice
    column: Array
    row: Array
    first: Array
    second: Array
    targets: Array
    halved: Array


class Elimination:
    """The symbolic factorisation of matrices with entries at `rows` and `columns`.

    Entries are on one side of the diagonal. One may be listed twice, and its values are then added.
    A plan for a `batch` of matrices avoids a dense tail where it can.
    """

    def __init__(self, size: int, rows: Array, columns: Array, *, batch: bool = False) -> None:
        self.size, self.rows, self.columns = size, rows, columns
        rounds, self.tail = _minimum_degree_order(size, rows, columns, batch)
        keys = np.concatenate(
            [np.zeros(0, dtype="int64")]
            + [k for p, c, r in rounds for k in (self._key(p, p), self._key(p[c], r))]
        )
        self._stored = np.argsort(keys)
        self._keys, self.tail_start = keys[self._stored], len(keys)
        self._in_tail = np.full(size, -1)
        self._in_tail[self.tail] = np.arange(len(self.tail))
        self.length = self.tail_start + len(self.tail) ** 2
        self.stages, place = [], 0
        for pivots, column, row in rounds:
            each = np.arange(len(pivots))
            _, first, second = joined(each, each, np.searchsorted(column, np.arange(len(each) + 1)))
            first, second = first[first >= second], second[first >= second]
            middle, end = place + len(pivots), place + len(pivots) + len(row)
            targets = self.locate(row[first], row[second])
            halved = np.where(first == second, 0.5, 1.0)
            slices = slice(place, middle), slice(middle, end)
            self.stages.append(_Stage(pivots, *slices, column, row, first, second, targets, halved))
            place = end
        self.places = self.locate(rows, columns)
        self.diagonal = self.locate(np.arange(size), np.arange(size))

    def _key(self, rows: Array, columns: Array) -> Array:
        return np.maximum(rows, columns).astype("int64") * self.size + np.minimum(rows, columns)

    def locate(self, rows: Array, columns: Array) -> Array:
        """Return where entries are stored, or -1 for those outside the factor's pattern."""
        i, j = self._in_tail[rows], self._in_tail[columns]
        places = self.tail_start + np.maximum(i, j) * len(self.tail) + np.minimum(i, j)
        outside = (i < 0) | (j < 0)
        keys = self._key(rows[outside], columns[outside])
        found = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
        places[outside] = np.where(self._keys[found] == keys, self._stored[found], -1)
        return places

    def assemble(self, values: Array) -> Array:
        """Add up the listed entries' values in their places."""
        return sums(self.places, values, self.length)

    def matrix(self, stored: Array) -> Sparse:
        """Return what `assemble` made as an ordinary matrix, with both sides of the diagonal."""
        ends = [self.rows, self.columns]
        rows, columns = np.unique(np.hstack([ends, ends[::-1]]), axis=1)
        entries = stored[self.locate(rows, columns)], (rows, columns)
        return sparse.csr_array(entries, (self.size, self.size))

    def factor(self, stored: Array) -> "Factor | None":
        """Factorise an assembled matrix in place. None unless it is positive definite.

        In a batch, one that is not has a `log_det` that is not finite.
        """
        log_det = np.zeros(stored.shape[1:])
        for stage in self.stages:
            pivots, below = stored[stage.diagonal], stored[stage.below]
            ratios = below / pivots[stage.column]
            _subtract_at(stored, stage.targets, ratios[stage.first] * below[stage.second])
            below[:] = ratios
            log_det += np.log(pivots).sum(axis=0)
        root = np.zeros((0, 0))
        if self.tail.size:
            root = stored[self.tail_start :].reshape(len(self.tail), len(self.tail)).T
            root, failed = lapack.dpotrf(root, overwrite_a=True, clean=False)
            log_det += np.nan if failed else 2 * np.log(root.diagonal()).sum()
        return Factor(self, stored, root, log_det[()]) if np.isfinite(log_det).any() else None


@dataclass(frozen=True)
class Factor:
    """A factorised matrix. `root` is the upper Cholesky factor of the dense part."""

    plan: Elimination
    stored: Array
    root: Array
    log_det: Any

    def solve(self, right: Array) -> Array:
        """Solve for one right-hand side, by forward and back substitution."""
        x, tail = right.astype(float), self.plan.tail
        for stage in self.plan.stages:
            at_pivots = x[stage.pivots]
            _subtract_at(x, stage.row, self.stored[stage.below] * at_pivots[stage.column])
            x[stage.pivots] = at_pivots / self.stored[stage.diagonal]
        if tail.size:
            x[tail] = lapack.dpotrs(self.root, x[tail])[0]
        return self._back_substitute(x)

    def correlate(self, noise: Array) -> Array:
        """Turn standard normal noise into a draw whose precision is the matrix."""
        x, tail = noise.copy(), self.plan.tail
        for stage in self.plan.stages:
            x[stage.pivots] /= np.sqrt(self.stored[stage.diagonal])
        if tail.size:
            x[tail] = lapack.dtrtrs(self.root, x[tail])[0]
        return self._back_substitute(x)

    def _back_substitute(self, x: Array) -> Array:
        for stage in reversed(self.plan.stages):
            terms = self.stored[stage.below] * x[stage.row]
            x[stage.pivots] -= sums(stage.column, terms, len(stage.pivots))
        return x

    @cached_property
    def inverse(self) -> Array:
        """The inverse's entries within the factor's pattern, by Takahashi's recursion."""
        inverse = np.empty(self.plan.length)
        if self.root.size:
            inverse[self.plan.tail_start :] = lapack.dpotri(self.root)[0].T.ravel()
        for stage in reversed(self.plan.stages):
            ratios, known = self.stored[stage.below], inverse[stage.targets] * stage.halved
            below = -np.bincount(stage.first, known * ratios[stage.second], len(ratios))
            below -= np.bincount(stage.second, known * ratios[stage.first], len(ratios))
            inverse[stage.below] = below
            inverse[stage.diagonal] = 1 / self.stored[stage.diagonal] - np.bincount(
                stage.column, below * ratios, len(stage.pivots)
            )
        return inverse


def sums(places: Array, values: Array, size: int) -> Array:
    """Add up values, or rows of them, in their places."""
    if values.ndim == 1:
        return np.bincount(places, values, size).astype(float, copy=False)
    every = np.arange(places.size + 1)
    return sparse.csc_array((np.ones(places.size), places, every), (size, places.size)) @ values


def _subtract_at(array: Array, places: Array, values: Array) -> None:
    if values.ndim == 1:
        np.subtract.at(array, places, values)
    else:  # `at` is fast only on a vector.
        array -= sums(places, values, len(array))


def _minimum_degree_order(
    size: int, rows: Array, columns: Array, batch: bool
) -> tuple[list[tuple[Array, Array, Array]], Array]:
    """Choose each stage's pivots by minimum degree; return them, their entries, and the rest."""
    every = np.arange(size)
    ends = np.concatenate([rows, columns, every]), np.concatenate([columns, rows, every])
    graph = sparse.csr_array((np.ones(len(ends[0]), dtype=bool), ends), shape=(size, size))
    left, rounds, pairs, rng = every, [], 0.0, np.random.default_rng(0)
    while len(left) > (0 if batch else ALWAYS_DENSE):
        degree = np.diff(graph.indptr) - 1.0
        allowed = degree <= max(DENSE_SHARE * len(left), BATCH_DEGREE if batch else LOW_DEGREE)
        # Degree is relative to the neighbours', so that the larger of two crossed factors goes.
        relative_degree = degree / np.maximum((graph @ degree - degree) / np.maximum(degree, 1), 1)
        chosen = independent_set(
            graph, allowed, relative_degree * (1 + 1e-3 * rng.random(len(left)))
        )
        if not chosen.any() or (chosen.mean() < MIN_STAGE_SHARE and len(left) < MAX_DENSE):
            break
        pairs += np.sum(degree[chosen] ** 2) / 2
        if pairs > MAX_ENTRIES:
            raise TooDenseError
        below = graph[chosen][:, ~chosen]
        entries = below.tocoo()
        rounds.append((left[chosen], entries.row.astype("int64"), left[~chosen][entries.col]))
        graph, left = (graph[~chosen][:, ~chosen] + below.T @ below).tocsr(), left[~chosen]
    if len(left) > MAX_DENSE:
        raise TooDenseError
    return rounds, left
