"""The order in which a design's rows or groups join a sample, so that each size is in balance."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import pandas as pd

from mle_vs_bayes.numerics.sparse.mixed_model import orthonormal_map

LARGEST_BLOCK = 6
# Past this many units, chance alone keeps a sample close to the whole design.
MOST_MATCHED = 2000


@dataclass(frozen=True)
class Enrolment:
    """Each row's unit, each unit's turn, and the fewest units that keep the arms' shares exactly.

    After `cycle` turns the design starts again, so a sample holds every smaller one.
    """

    units: np.ndarray
    turns: np.ndarray
    block: int
    cycle: int

    @classmethod
    def of(cls, columns: np.ndarray, units: np.ndarray, *, even: bool = False) -> "Enrolment":
        """Let the arms take turns, and pick within each so as to match all the rows' `columns`.

        With `even`, the arms are made equal by leaving out what the larger ones have over.
        """
        known = pd.DataFrame(np.where(np.isfinite(columns), columns, np.nan))
        by_unit = known.fillna(known.max()).fillna(0).groupby(units)
        arms, block = _arms(by_unit.first().loc[:, (by_unit.max() == by_unit.min()).all()])
        shuffled = np.random.default_rng(0).permutation(len(arms))
        ranks = pd.Series(shuffled).groupby(arms).rank().to_numpy()
        sizes, cycle = np.bincount(arms), len(arms)
        if even:
            sizes, block, cycle = np.ones_like(sizes), len(sizes), len(sizes) * int(sizes.min())
        order = np.lexsort([arms, (ranks - 0.5) / sizes[arms]])
        features, first = by_unit.mean().assign(rows=by_unit.size()), order[:MOST_MATCHED]
        order[:MOST_MATCHED] = first[_herded(features.to_numpy()[first], arms[first])]
        return cls(units, order.argsort(), block, cycle)

    def sample(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of the first `size` units, and the turn of each row's unit."""
        own = np.where(self.turns < self.cycle, self.turns, size)[self.units]
        turns = (own + np.arange(0, size, self.cycle)[:, None]).ravel()
        (kept,) = np.nonzero(turns < size)
        return kept % len(self.units), turns[kept]


def _arms(columns: pd.DataFrame) -> tuple[np.ndarray, int]:
    """Return each unit's cell among the first factors, and the size of a block that has them all.

    Factors are crossed for as long as a small block can keep every cell's share.
    """
    codes = (np.unique(columns[name], return_inverse=True)[1] for name in columns)
    most = min(LARGEST_BLOCK, max(2, len(columns) // 2))
    factors = sorted((code for code in codes if 0 < code.max() < most), key=np.max)
    arms, block = factors[0] if factors else np.zeros(len(columns), dtype=int), 1
    for cells in accumulate(factors, lambda a, b: np.unique(a * most + b, return_inverse=True)[1]):
        if (size := len(cells) // np.gcd.reduce(np.bincount(cells))) > LARGEST_BLOCK:
            break
        arms, block = cells, int(size)
    return arms, block


def _herded(features: np.ndarray, arms: np.ndarray) -> list[int]:
    """Fill each place from its arm, keeping the means and covariances nearest to the whole's.

    Those decide a regression's standard errors. It is kernel herding (Chen, Welling and Smola,
    2010), with a quadratic kernel.
    """
    X = np.column_stack([np.ones(len(features)), features - features.mean(axis=0)])
    basis = X @ orthonormal_map(X)
    kernel = (basis @ basis.T) ** 2
    means = kernel.mean(axis=0)
    kernel += means.mean() - means - means[:, None]
    cost, order = kernel.diagonal() / 2, []
    for arm in arms:
        order.append(int(np.where(arms == arm, cost, np.inf).argmin()))
        cost += kernel[order[-1]]
        cost[order[-1]] = np.inf
    return order
