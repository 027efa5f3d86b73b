"""Coordinates in which the end of a range is an ordinary point.

In a log or logit the end of a range lies along an asymptote, where optimisers converge slowly. With
an SD written as |u|, or a proportion as sin(u)**2, the log density is even in u, and a parabola
around u = 0 (Box, 1966). The range is then said to be folded at u = 0.
"""

from dataclasses import dataclass, replace

import numpy as np

from mle_vs_bayes.numerics.differences import by_differences
from mle_vs_bayes.numerics.log_density import Array, LogDensity

# Closer to a fold than this, a logit has no digits left, and the log density is the same.
MIN_DISTANCE = 1e-7
# A folded logit runs from 0 to this, which is a fold too.
QUARTER_TURN = np.pi / 2


@dataclass(frozen=True)
class Fold:
    """The map x = origin + power * log|u|, with tan(u) in place of u for a `logit`.

    Each array has an entry for each coordinate. Where `power` is 0, x is simply u.

    Attributes
    ----------
    reflections
        Pairs of a scale and a logit that changes sign with it, as a correlation does with either
        of its SDs. The log density is then smooth through that scale's 0, and has no trap there.
    """

    origin: Array
    power: Array
    logit: Array
    reflections: tuple[tuple[int, int], ...] = ()

    @property
    def is_scale(self) -> Array:
        return (self.power != 0) & ~self.logit

    def unfold(self, u: Array) -> tuple[Array, Array]:
        """Return x, and its derivative by u."""
        odds, power = np.where(self.logit, np.tan(u), u), self.power.copy()
        for scale, logit in self.reflections:
            power[logit] *= -1 if u[scale] < 0 else 1
        size = np.clip(np.abs(odds), MIN_DISTANCE, np.where(self.logit, 1 / MIN_DISTANCE, np.inf))
        slope = power * np.sign(odds) * (1 / size + self.logit * size)
        folded = power != 0
        return np.where(folded, self.origin + power * np.log(size), u), np.where(folded, slope, 1)

    def fold(self, x: Array) -> Array:
        """Return the u that is not negative and unfolds to `x`."""
        odds = np.exp((x - self.origin) / self.power)
        return np.where(self.power != 0, np.where(self.logit, np.arctan(odds), odds), x)

    def density(self, logp: LogDensity) -> LogDensity:
        """Return `logp` as a function of u, with no Jacobian, as befits a likelihood."""

        def evaluate(u: Array) -> tuple[float, Array]:
            x, slope = self.unfold(u)
            value, gradient = logp.evaluate(x)
            return value, gradient * slope

        return by_differences(evaluate, np.where(self.power != 0, np.inf, logp.max_step))

    def nearest(self, u: Array) -> Array:
        """Return the place of each coordinate's nearest fold."""
        return np.where(self.logit, np.round(u / QUARTER_TURN), 0) * QUARTER_TURN

    def distances(self, u: Array) -> Array:
        """Return each coordinate's distance from that, or inf if it is not folded."""
        return np.where(self.power != 0, np.abs(u - self.nearest(u)), np.inf)

    def at_least(self, u: Array, distances: Array) -> Array:
        """Move clear of the folds, where by symmetry the gradient is 0 even at a minimum."""
        nearest = self.nearest(u)
        side = np.where(u == nearest, np.where(nearest > 0, -1, 1), np.sign(u - nearest))
        return np.where(self.distances(u) < distances, nearest + side * distances, u)

    def holding_sign_of(self, logits: Array) -> "Fold":
        """Return the fold for a profile of some logits, which must then not change sign.

        Their scales are squared instead, since a maximum at 0 would otherwise be a kink.
        """
        scales = [scale for scale, logit in self.reflections if logits[logit]]
        power = np.where(
            np.isin(np.arange(logits.size), scales), 2 * np.sign(self.power), self.power
        )
        reflections = tuple(pair for pair in self.reflections if pair[0] not in scales)
        return replace(self, power=power, reflections=reflections)
