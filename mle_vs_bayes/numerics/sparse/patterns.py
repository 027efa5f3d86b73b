"""Detect a Jacobian's sparsity pattern, and use it to differentiate in few calls of the function.

Columns that share no row get the same colour, and one finite difference serves a whole colour
(Curtis, Powell and Reid, 1974; Coleman and Moré, 1983).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from mle_vs_bayes.numerics.log_density import Array

type Sparse = sparse.csr_array

# Index arrays of this length take 240 MB each.
MAX_ENTRIES = 30_000_000
# For central differences in inputs of the order of 1, which then keep about 8 digits.
STEP = 1e-4


class TooDenseError(Exception):
    """The structure has so few zeros that working with it would take too long."""


def independent_set(graph: Sparse, allowed: Array, priority: Array) -> Array:
    """Choose nodes of which no two are neighbours, lowest `priority` first (Luby's method)."""
    edges = graph.tocoo()
    ahead = priority[edges.col] < priority[edges.row]
    later, earlier = edges.row[ahead], edges.col[ahead]
    chosen, undecided = np.zeros_like(allowed), allowed.copy()
    while undecided.any():
        live = undecided[later] & undecided[earlier]
        later, earlier, first = later[live], earlier[live], undecided.copy()
        first[later] = False
        chosen |= first
        undecided &= ~first
        undecided[later[first[earlier]]] = False
    return chosen


def colour_columns(pattern: Sparse, families: Array, most: int) -> Array:
    """Colour the columns so that no row has two of a colour, taking whole families in turn.

    Raises `TooDenseError` if a row has over `most` entries, or twice as many colours are needed.
    """
    counts = np.diff(pattern.indptr).astype(float)
    if counts.max(initial=0) > most:
        raise TooDenseError
    neighbours, size = (pattern.T @ pattern).tocsr(), pattern.shape[1]
    # Chains would be coloured one link at a time in their own order.
    priority = families + np.random.default_rng(0).random(size)
    colours = np.full(size, -1)
    for colour in range(2 * most):
        colours[independent_set(neighbours, colours < 0, priority)] = colour
        if colours.min(initial=0) >= 0:
            return colours
    raise TooDenseError


def dependence(
    changed: Callable[[Array], Array], families: Array, most: int
) -> tuple[Sparse, Array]:
    """Return the pattern of outputs by inputs, and a colouring of the inputs.

    `changed` marks the outputs that respond when the marked inputs move. The inputs start in runs,
    one for each of `families`. Every run is halved until it is a single input, and runs that share
    no output are tried in the same call.
    """
    size = len(families)
    starts = np.flatnonzero(np.diff(families, prepend=-1))
    found = [changed(families == families[start]) for start in starts]
    pattern = sparse.csr_array(np.array(found).T)
    while True:
        colours = colour_columns(pattern, families[starts], most)
        if len(starts) == size:
            return pattern, colours
        lengths = np.diff(starts, append=size)
        middles = starts + (lengths + 1) // 2
        run = np.repeat(np.arange(len(starts)), lengths)
        probe = 2 * colours[run] + (np.arange(size) >= middles[run])
        halves = np.union1d(starts, middles[lengths > 1])
        if 2 * pattern.nnz > MAX_ENTRIES:
            raise TooDenseError
        responses = np.array([changed(probe == i) for i in range(2 * colours.max() + 2)])
        entries = pattern.tocoo()
        first, second = (responses[2 * colours[entries.col] + h, entries.row] for h in (0, 1))
        second &= lengths[entries.col] > 1
        place = np.searchsorted(halves, starts)[entries.col]
        rows = np.concatenate([entries.row[first], entries.row[second]])
        columns = np.concatenate([place[first], place[second] + 1])
        shape = (pattern.shape[0], len(halves))
        pattern = sparse.csr_array((np.ones(len(rows), dtype=bool), (rows, columns)), shape=shape)
        starts = halves


@dataclass(frozen=True)
class SparseJacobian:
    """Differentiates any function that has this `pattern`, in two calls for each colour."""

    pattern: Sparse
    colours: Array

    @classmethod
    def of(cls, values: Callable[[Array], Array], at: Array, families: Array, most: int) -> Self:
        """Detect the pattern of `values` near `at`, by uneven moves that will not cancel."""
        centre, uneven = values(at), np.random.default_rng(0).uniform(1, 2, at.size)
        return cls(*dependence(lambda moved: values(at + uneven * moved) != centre, families, most))

    def __call__(self, values: Callable[[Array], Array], at: Array) -> Sparse:
        steps = STEP * (self.colours == np.arange(self.colours.max() + 1)[:, None])
        changes = np.array([values(at + step) - values(at - step) for step in steps]) / (2 * STEP)
        rows, columns = self.pattern.tocoo().coords
        slopes = np.nan_to_num(changes[self.colours[columns], rows], posinf=0, neginf=0)
        return sparse.csr_array((slopes, (rows, columns)), self.pattern.shape)


def joined(left: Array, right: Array, pointers: Array) -> tuple[Array, Array, Array]:
    """Pair every entry of row `left[i]` with every entry of row `right[i]`, for each i.

    `pointers` are those of a compressed sparse matrix. Returns i and the two entries' positions.
    """
    counts = np.diff(pointers).astype("int64")
    sizes = counts[left] * counts[right]
    if sizes.sum() > 2 * MAX_ENTRIES:
        raise TooDenseError
    which = np.repeat(np.arange(len(left)), sizes)
    first, second = np.divmod(
        np.arange(len(which)) - (np.cumsum(sizes) - sizes)[which], counts[right][which]
    )
    return which, pointers[left][which] + first, pointers[right][which] + second
