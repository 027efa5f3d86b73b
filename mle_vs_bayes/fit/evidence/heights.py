"""A posterior's log density at many points at once, and how many points it can afford."""

from contextlib import suppress

import numpy as np

from mle_vs_bayes.fit.hierarchy.posterior import MarginalPosterior
from mle_vs_bayes.fit.sampling.density import LogPosterior
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.montecarlo.metropolis import Target

# One integral is rationed to about this many evaluations of one observation's density.
BUDGET = 1e6
LEAST_POINTS, MOST_POINTS = 128, 2048
# An integral that is quoted, and is not just a point on a curve, has this many times as many.
QUOTED = 8
# With more group effects than this a point is costly, and the posterior nearer to normal.
FEW_EFFECTS = 300


def heights_of(density: LogPosterior) -> Target:
    """Return the density that is sampled, as a function of rows of `x`."""
    logp = density.sum_over_states()
    batched = (
        density.exact if isinstance(density, MarginalPosterior) else not density.space.discrete
    )

    def heights(x: Array) -> Array:
        if batched:
            with suppress(Exception):  # An Op may refuse a point or a batch, in its own way.
                return density.heights(x)
        return logp.values(x)

    return heights


def points_for(density: LogPosterior) -> int:
    """Return a power of 2: more points where they are cheap, or where coordinates are many."""
    affordable = BUDGET / density.cost / len(density.states)
    if isinstance(density, MarginalPosterior):  # Each point is an integral of its own.
        few = density.likelihood.joint.size <= FEW_EFFECTS
        affordable = 4 * LEAST_POINTS if density.exact and few else 0
    return 2 ** int(
        np.log2(np.clip(max(affordable, 16 * density.space.size), LEAST_POINTS, MOST_POINTS))
    )
