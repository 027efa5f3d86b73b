"""More parts for a proposal, in the tail that leaves an end of an interval unsure.

With few groups, the far end of their SD lies in the mouth of a funnel, where the coefficients
spread as the SD does. One part cannot follow that, so each stretch of the tail gets its own.
"""

from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import numpy as np

from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.montecarlo.importance import Weighted, batch_error
from mle_vs_bayes.numerics.montecarlo.proposal import Proposal, StudentT

# An end with a smaller error, as a share of its interval's width, needs no more work.
SURE = 0.006
# The stretches, by the share of the posterior that lies beyond them.
STRETCHES = (0.3, 0.08, 0.02, 0.004, 0)


def tail_parts(x: Array, points: Weighted) -> Proposal | None:
    """Fit parts to the points `x` beyond the least sure end, or None if every end is sure."""
    (lower, upper), batches = points.quantiles(np.array([0.025, 0.975]))
    errors = np.nan_to_num(batch_error(batches) / (upper - lower), posinf=0)
    if errors.max() < SURE:
        return None
    side, row = np.unravel_index(errors.argmax(), errors.shape)
    inward = np.argsort(points.values[:, row])[:: -1 if side else 1]
    weights = np.exp(points.log_weights[inward] - points.log_weights.max())
    beyond, parts = np.cumsum(weights) / weights.sum(), []
    for most, least in pairwise(STRETCHES):
        own = (least < beyond) & (beyond <= most)
        if own.sum() > 4 * x.shape[1]:
            # Level the heaviest weights, lest the part shrink onto them.
            levelled = np.minimum(weights[own], np.sort(weights[own])[-2 * x.shape[1]])
            with suppress(np.linalg.LinAlgError, ZeroDivisionError):
                part = StudentT.fit(x[inward[own]], levelled)
                parts.append(replace(part, nu=4.0, factor=1.1 * part.factor))
    return Proposal.of(*parts) if parts else None
