"""Decide whether a density has finite mass, by following one coordinate far out."""

import numpy as np

from mle_vs_bayes.numerics.log_density import Array, LogDensity, restricted
from mle_vs_bayes.numerics.optimise.ascent import maximise
from mle_vs_bayes.numerics.optimise.quadratic import quadratic_approximation


def tail_diverges(logp: LogDensity, x: Array, index: int, sign: int, width: float) -> bool:
    """Does the mass per step fail to shrink, as one coordinate moves out from `x`?

    Steps are equal for a log or logit, and tenfold for a coordinate with units of about `width`.
    The other coordinates are integrated out by Laplace's method, which has the right slope in a
    tail. Where that cannot be done the answer is no, and the sampler's checks have the last word.
    """
    logs = logp.is_transformed[index]
    distances = np.arange(4.0, 25, 4) if logs else width * 10.0 ** np.arange(5)
    free = np.arange(x.size) != index
    origin, previous, heading = x[index], 0.0, np.where(free, 0.0, sign)
    heights, volumes = [], []
    for distance in distances:
        straight = np.where(free, x, origin + sign * distance)
        start = max(straight, x + heading * (distance - previous), key=logp.value)
        held, lift = restricted(logp, start, free)
        peak = maximise(held, start[free])
        if not peak.converged:
            return False
        if distance in distances[-2:]:  # The nearer steps only lead the way.
            quadratic = quadratic_approximation(held, peak.x)
            heights.append(peak.value + (0.0 if logs else np.log(distance)))
            volumes.append(quadratic.log_volume if quadratic.regular else np.nan)
        heading, x, previous = (lift(peak.x) - x) / (distance - previous), lift(peak.x), distance
    return bool(heights[1] - heights[0] + np.nan_to_num(volumes[1] - volumes[0]) > -0.1)
