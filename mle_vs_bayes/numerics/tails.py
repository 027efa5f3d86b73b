"""Test whether a density is improper, by following one coordinate's marginal far into its tail.

The other coordinates are integrated out by Laplace's method (Tierney and Kadane, 1986), which has
the right slope in a tail. The integral diverges if successive stretches hold no less mass.
"""

import numpy as np

from mle_vs_bayes.numerics.log_density import Array, LogDensity, restricted
from mle_vs_bayes.numerics.optimise.ascent import maximise
from mle_vs_bayes.numerics.optimise.quadratic import quadratic_approximation

# Equal steps in a log or logit, to just short of where rounding takes over.
LOG_DISTANCES = np.arange(4.0, 25, 4)
# Tenfold steps in a coordinate with units, over which a tail like 1 / x has equal masses.
RELATIVE_DISTANCES = 10.0 ** np.arange(5)
# The log mass must fall by this much in the last step, which allows for Laplace's error.
MIN_DECAY = 0.1
# No sampler would cross a valley this deep, so what lies beyond it does not matter.
DEEPEST = 200.0
# Each costs many optimisations, so callers follow only so many, the likeliest first.
MOST_TAILS_FOLLOWED = 12


def tail_diverges(
    logp: LogDensity, x: Array, index: int, sign: int, width: float, reach: float = np.inf
) -> bool:
    """Is there infinite mass beyond `x`, as coordinate `index` moves towards `sign`?

    `width` is the coordinate's scale, unless it is a log or logit; rounding lets that `reach` only
    so far. Where the other coordinates have no conditional maximum the answer is no, and the
    sampler's checks have the last word.
    """
    in_logs = logp.is_transformed[index]
    reachable = LOG_DISTANCES * min(reach / LOG_DISTANCES[-1], 1)
    distances = reachable if in_logs else width * RELATIVE_DISTANCES
    free = np.arange(x.size) != index
    origin, previous, secant = x[index], 0.0, np.where(free, 0.0, sign)
    log_masses, log_volumes, floor = [], [], logp.value(x) - DEEPEST
    for distance in distances:
        straight = np.where(free, x, origin + sign * distance)
        start = max(straight, x + secant * (distance - previous), key=logp.value)
        conditional, lift = restricted(logp, start, free)
        peak = maximise(conditional, start[free], simplex_tolerance=MIN_DECAY / 100)
        if not peak.converged or peak.value < floor:
            return False
        if distance in distances[-2:]:  # The nearer steps only lead the way.
            quadratic = quadratic_approximation(conditional, peak.x)
            log_masses.append(peak.value + (0.0 if in_logs else np.log(distance)))
            log_volumes.append(quadratic.log_volume if quadratic.regular else np.nan)
        secant, x, previous = (lift(peak.x) - x) / (distance - previous), lift(peak.x), distance
    change = log_masses[1] - log_masses[0] + np.nan_to_num(log_volumes[1] - log_volumes[0])
    return bool(change > -MIN_DECAY)
