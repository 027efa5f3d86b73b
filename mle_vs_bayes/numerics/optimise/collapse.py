"""Tell where a height grows without limit, as when a spread shrinks onto equal observations."""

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


def collapsed_coordinates(logp: LogDensity, x: Array, converged: bool) -> tuple[int, ...]:
    """Find the logs and logits that rose in a straight line until floating point gave out."""
    return tuple(i for i in _given_out(logp, x, converged) if _rises_steadily(logp, x, i))


def _given_out(logp: LogDensity, x: Array, converged: bool) -> Iterator[int]:
    """Find the logs and logits that floating point, and not the function, may have stopped."""
    far = np.abs(x) > LOGIT_ROUNDED
    for index in map(int, np.flatnonzero(logp.is_transformed & (far | (not converged)))):
        value, gradient = logp.evaluate(x)
        outward = np.sign(x) * (np.arange(x.size) == index)
        if far[index] and logp.value(x - outward / 100) == value:
            yield index
        elif not converged or abs(gradient[index]) > 0.01:
            beyond = x + outward / 2
            if (
                abs(x[index]) > LOGIT_RUNAWAY
                or (logp.saturated(x)[index] and logp.is_rounding(x, NOISY))
                or (logp.value(beyond) == -np.inf and logp.overflows(beyond))
            ):
                yield index


def _rises_steadily(logp: LogDensity, x: Array, index: int) -> bool:
    """Was the profile of a log or logit a rising straight line while it could be trusted?"""
    near = retreat(logp, x, [index])
    middle = step_back(logp, near, [index])
    far = step_back(logp, middle, [index])
    last, before = -np.diff([logp.value(point) for point in (near, middle, far)])
    return bool(last > 0.03 and abs(last - before) < last / 10)


def retreat(logp: LogDensity, x: Array, indices: Sequence[int]) -> Array:
    """Draw some logs or logits back in, to where the value can be trusted."""
    x = np.where(np.isin(np.arange(x.size), indices), np.clip(x, -LOGIT_FAR, LOGIT_FAR), x)
    for _ in range(5):
        x = step_back(logp, x, indices, 1.0 if (trusted := logp.noise(x) < NOISY / 100) else 3.0)
        if trusted:
            break
    return x


def step_back(logp: LogDensity, x: Array, indices: Sequence[int], length: float = 1.0) -> Array:
    """Move some logs or logits towards 0, and climb in the other coordinates."""
    free = ~np.isin(np.arange(x.size), indices)
    held, lift = restricted(logp, x - length * np.sign(x), free)
    return lift(newton(held, x[free], steps=20)[0])
