"""Rao's score test on cells of counts, for terms that a fitted model lacks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from mle_vs_bayes.fit.predictive.residual_checks import Projection
from mle_vs_bayes.numerics.log_density import Array

# A direction of which the model already has all but this share is no test of it.
LEAST_NEW = 0.02
LEAST_EXPECTED = 1e-12


@dataclass(frozen=True)
class Cells:
    """Counts, their fitted means, and a column for how each parameter moves those means.

    The counts may be multinomial, or the events in stretches of follow-up.
    """

    observed: Array
    expected: Array
    slopes: Array

    def test(self, added: Array, beside: Array | None = None) -> tuple[float, Array]:
        """Return the p-value of more slopes, and one scoring step for their coefficients.

        Those `beside` them are allowed for, and not tested. With nothing to test, it is NaN.
        """
        fit = self._fit if beside is None else self._fit.plus(self._weighted(beside))
        added = self._weighted(added)
        basis = Projection(fit.rows, added[:, :0]).beyond(added)
        directions, sizes, _ = np.linalg.svd(fit.remainder(basis), full_matrices=False)
        directions = directions[:, sizes**2 > LEAST_NEW]
        scores = directions.T @ self._weighted((self.observed - self.expected)[:, None])[:, 0]
        p = special.chdtrc(len(scores), scores @ scores) if len(scores) else np.nan
        return float(p), np.linalg.lstsq(directions.T @ added, scores)[0]

    def _weighted(self, columns: Array) -> Array:
        return columns[self._possible] / np.sqrt(self.expected[self._possible, None])

    @cached_property
    def _possible(self) -> Array:
        return np.flatnonzero(self.expected > LEAST_EXPECTED)

    @cached_property
    def _fit(self) -> Projection:
        slopes = self._weighted(self.slopes)
        norms = np.linalg.norm(slopes, axis=0)
        return Projection(self._possible, slopes[:, :0]).plus(slopes / np.where(norms, norms, 1))
