"""Detect an unbounded likelihood, as when a scale collapses onto equal observations.

The log density then grows linearly in the scale's log, until floating point stops the optimiser.
So a coordinate has collapsed if floating point may be what stopped it, and if its profile is a
rising straight line further in, where the values are still accurate.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from mle_vs_bayes.numerics.log_density import (
    LOGIT_FAR,
    LOGIT_ROUNDED,
    LOGIT_RUNAWAY,
    NOISY,
    Array,
    LogDensity,
    restricted,
)
from mle_vs_bayes.numerics.optimise.newton import newton

# A log whose gradient is above this has not reached a maximum, whatever the optimiser says.
NONZERO_GRADIENT = 0.01
# A collapse gains the order of 1 for each unit of the log. Less than this counts as an asymptote.
MIN_SLOPE = 0.03
# The profile is straight if successive slopes agree to one part in this many.
STRAIGHT_PARTS = 10
# Rounding error below this leaves values accurate enough to profile.
ACCURATE = NOISY / 100
# Up to five long steps lead from LOGIT_FAR to well inside the range that is never saturated.
MAX_RETREATS, RETREAT_STEP = 5, 3.0
# The other coordinates start close to their conditional maximum.
MAX_NEWTON_STEPS = 20


def collapsed_coordinates(logp: LogDensity, x: Array, converged: bool) -> tuple[int, ...]:
    """Find the logs and logits along which the log density is unbounded, given where `x` ended."""
    return tuple(
        i for i in _stopped_by_floating_point(logp, x, converged) if _rises_linearly(logp, x, i)
    )


def _stopped_by_floating_point(logp: LogDensity, x: Array, converged: bool) -> Iterator[int]:
    """Find the logs and logits that floating point, and not the function, may have stopped."""
    far = np.abs(x) > LOGIT_ROUNDED
    for index in map(int, np.flatnonzero(logp.is_transformed & (far | (not converged)))):
        value, gradient = logp.evaluate(x)
        outward = outward_direction(x, [index])
        if far[index] and logp.value(x - outward / 100) == value:  # Rounded to its bound.
            yield index
        elif not converged or abs(gradient[index]) > NONZERO_GRADIENT:
            beyond = x + outward / 2
            if (
                abs(x[index]) > LOGIT_RUNAWAY
                or (logp.saturated(x)[index] and logp.is_rounding(x, NOISY))
                or (logp.value(beyond) == -np.inf and logp.overflows(beyond))
            ):
                yield index


def _rises_linearly(logp: LogDensity, x: Array, index: int) -> bool:
    """Was the profile of a log or logit a rising straight line where it was accurate?"""
    outward = outward_direction(x, [index])
    outer = retreat(logp, x, outward)
    middle = step_back(logp, outer, outward)
    inner = step_back(logp, middle, outward)
    slope, inner_slope = -np.diff([logp.value(point) for point in (outer, middle, inner)])
    return bool(slope > MIN_SLOPE and abs(slope - inner_slope) < slope / STRAIGHT_PARTS)


def outward_direction(x: Array, indices: Sequence[int]) -> Array:
    """Return the sign of some logs or logits, and 0 for the other coordinates.

    It is taken once, at the far end: on the way back a log may pass 0, which is a matter of units.
    """
    return np.sign(x) * np.isin(np.arange(x.size), indices)


def retreat(logp: LogDensity, x: Array, outward: Array) -> Array:
    """Move some logs or logits back along their profile, until rounding is negligible."""
    x = np.where(outward != 0, np.clip(x, -LOGIT_FAR, LOGIT_FAR), x)
    for _ in range(MAX_RETREATS):
        accurate = logp.noise(x) < ACCURATE
        x = step_back(logp, x, outward, 1.0 if accurate else RETREAT_STEP)
        if accurate:
            break
    return x


def step_back(logp: LogDensity, x: Array, outward: Array, length: float = 1.0) -> Array:
    """Move some logs or logits back by `length`, and maximise over the other coordinates."""
    free = outward == 0
    conditional, lift = restricted(logp, x - length * outward, free)
    return lift(newton(conditional, x[free], steps=MAX_NEWTON_STEPS)[0])
