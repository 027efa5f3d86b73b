"""How many points an integral over the posterior can afford."""

import numpy as np

from mle_vs_bayes.fit.sampling.density import LogPosterior

# One integral is rationed to about this many evaluations of one observation's density.
BUDGET = 1e6
# Fewer points give no honest error, and more no visible gain.
LEAST_POINTS, MOST_POINTS = 128, 2048
# An integral that is quoted, and is not just a point on a curve, has this many times as many.
QUOTED = 8


def points_for(density: LogPosterior) -> int:
    """Return a power of 2: more points where they are cheap, or where coordinates are many."""
    wanted = max(BUDGET / density.cost, 16 * density.space.size)
    return 2 ** int(np.log2(np.clip(wanted, LEAST_POINTS, MOST_POINTS)))
