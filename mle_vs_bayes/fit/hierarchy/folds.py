"""Fold a hierarchy's SDs and correlations, which are often estimated as 0, and as 1 or -1."""

from collections.abc import Iterator
from functools import cache
from itertools import combinations

import numpy as np

from mle_vs_bayes.fit.hierarchy.integrals.base import Integral
from mle_vs_bayes.fit.model.unconstrained import UnconstrainedSpace
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.optimise.fold import Fold

# Those of four terms. With more, there are too many subsets to try.
MOST_CORRELATIONS_TRIED = 6


def fold_of(
    space: UnconstrainedSpace, names: set[str], origin: Array, integral: Integral, theta: Array
) -> Fold | None:
    """Fold the hyperparameters with these `names`. `theta` is an ordinary point of the integral."""
    chosen = np.zeros(space.size, dtype=bool)
    for name in names.intersection(space.slices):
        # In a Cholesky factor's coordinates, a fold would trap a correlation on one side of 0.
        if space.coordinate(name, 0) is None:
            return None
        chosen[space.slices[name]] = True
    lower, upper = space.ranges
    scales, logits = chosen & (lower == 0) & (upper == np.inf), chosen & space.is_logit
    if not scales.any():
        return None
    reflections = _reflections(integral, theta, scales, logits & (lower == -upper))
    return Fold(np.where(scales, origin, 0), scales + 2.0 * logits, logits, tuple(reflections))


def _reflections(
    integral: Integral, theta: Array, scales: Array, correlations: Array
) -> Iterator[tuple[int, int]]:
    """Find by trial the correlations that a negative SD would stand for the negatives of.

    The nearest match is taken, since an integral has an error. A wrong one would cost only speed.
    """
    if theta.size != scales.size or not 0 < correlations.sum() <= MOST_CORRELATIONS_TRIED:
        return

    @cache
    def negating(*indices: int) -> float:
        negated = np.isin(np.arange(theta.size), indices)
        return integral.evaluate(np.where(negated, -theta, theta))[0]

    others = np.flatnonzero(correlations).tolist()
    for scale in np.flatnonzero(scales).tolist():
        subsets = (s for count in range(scales.sum()) for s in combinations(others, count))
        nearest = min(subsets, key=lambda s: abs(negating(*s) - negating(scale)))
        yield from ((scale, logit) for logit in nearest)
