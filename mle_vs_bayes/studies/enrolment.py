"""The order in which a design's rows or groups join a sample, so that each size is in balance."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import pandas as pd
from scipy.constants import golden

MOST_LEVELS = 12  # A column with more is taken as a measurement.
MOST_FACTORS = 20
LARGEST_BLOCK = 6


@dataclass(frozen=True)
class Enrolment:
    """Each row's unit, each unit's turn, and the fewest units that keep the arms' shares exactly.

    Past its last unit the design starts again, so a sample holds every smaller one.
    """

    units: np.ndarray
    turns: np.ndarray
    block: int

    @classmethod
    def of(cls, columns: np.ndarray, units: np.ndarray) -> "Enrolment":
        """Stratify by the rows' factors, and sample systematically along their other columns."""
        by_unit = pd.DataFrame(columns).groupby(units)
        between = (by_unit.max() == by_unit.min()).all()
        features = by_unit.first().loc[:, between].assign(rows=by_unit.size())
        codes = [np.unique(features[column], return_inverse=True)[1] for column in features]
        count, most = len(features), min(MOST_LEVELS, max(2, len(features) // 2))
        factors = sorted((c for c in codes if 0 < c.max() < most), key=np.max)
        measured = [c for c in codes if c.max() >= most]
        # Multiples of the golden ratio spread evenly over (0, 1), however many are taken.
        spread = (0.5 + golden * np.arange(count)) % 1
        place = spread[np.lexsort([np.arange(count), *measured[::-1], *factors[::-1]]).argsort()]
        strata = list(accumulate(factors[:MOST_FACTORS], _crossed))
        for stratum in reversed(strata):
            ranks = pd.Series(place).groupby(stratum).rank(method="first").to_numpy()
            place = (ranks - spread[stratum]) / np.bincount(stratum)[stratum]
        blocks = [count // np.gcd.reduce(np.bincount(stratum)) for stratum in strata]
        block = max((int(b) for b in blocks if b <= LARGEST_BLOCK), default=1)
        return cls(units, np.argsort(place, kind="stable").argsort(), block)

    def sample(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of the first `size` units, and the turn of each row's unit."""
        count = len(self.turns)
        turns = (self.turns[self.units] + np.arange(0, size, count)[:, None]).ravel()
        (kept,) = np.nonzero(turns < size)
        return kept % len(self.units), turns[kept]


def _crossed(stratum: np.ndarray, factor: np.ndarray) -> np.ndarray:
    return np.unique(stratum * MOST_LEVELS + factor, return_inverse=True)[1]
