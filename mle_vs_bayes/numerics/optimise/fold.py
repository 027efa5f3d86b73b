"""Coordinates in which the end of a range is an ordinary point.

In a log or logit the end of a range lies along an asymptote, where optimisers converge slowly. With
an SD written as |u|, or a proportion as sin(u)**2, the log density is even in u, and a parabola
around u = 0 (Box, 1966). The range is then said to be folded at u = 0.
"""

from dataclasses import dataclass, replace

import numpy as np

from mle_vs_bayes.numerics.differences import by_differences
from mle_vs_bayes.numerics.log_density import Array, LogDensity
from mle_vs_bayes.numerics.optimise.bfgs import Bfgs

# Closer to a fold than this, a logit has no digits left, and the log density is the same.
MIN_DISTANCE = 1e-7
# A folded logit runs from 0 to this, which is a fold too.
QUARTER_TURN = np.pi / 2
# A coordinate within the first of a fold is tried at the second, which is as good as on it.
NEAR, ON = 0.05, 1e-6
# A change in log density below this is none, and the Hessian at a fold is measured over this step.
LEVEL, STEP = 1e-6, 1e-4
# Where the drop is u**2, a parabola is right to about 1e-6 within this of a fold.
BRIDGE = 0.03
# Each escape raises the rank of a covariance matrix, so there are few.
MOST_ESCAPES = 4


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

    def bridged(self, folded: LogDensity) -> LogDensity:
        """Interpolate a parabola across each fold at infinity, where log-gammas cancel to noise."""
        at_infinity = (self.power < 0) & ~self.logit

        def evaluate(u: Array) -> tuple[float, Array]:
            near = at_infinity & (np.abs(u) > MIN_DISTANCE) & (np.abs(u) < BRIDGE)
            if not near.any():
                return folded.evaluate(u)
            axis = np.arange(u.size) == (i := np.argmax(near))
            (v0, g0), (v1, g1) = (evaluate(np.where(axis, at, u)) for at in (0.0, BRIDGE))
            share, slope = (u[i] / BRIDGE) ** 2, 2 * u[i] * (v1 - v0) / BRIDGE**2
            return v0 + share * (v1 - v0), np.where(axis, slope, g0 + share * (g1 - g0))

        return by_differences(evaluate, folded.max_step)

    def nearest(self, u: Array) -> Array:
        """Return the place of each coordinate's nearest fold."""
        return np.where(self.logit, np.round(u / QUARTER_TURN), 0) * QUARTER_TURN

    def distances(self, u: Array) -> Array:
        """Return each coordinate's distance from that, or inf if it is not folded."""
        return np.where(self.power != 0, np.abs(u - self.nearest(u)), np.inf)

    def among(self, free: Array) -> "Fold":
        """Return the places of the folds of some coordinates alone."""
        return Fold(self.origin[free], self.power[free], self.logit[free])

    def onto(self, u: Array, chosen: Array) -> Array:
        """Put some coordinates on their folds, yet just inside, where they have a gradient."""
        return np.where(chosen, self.nearest(u) + ON * self._inward(u), u)

    def _inward(self, u: Array) -> Array:
        return np.where(self.nearest(u) > 0, -1, 1)

    def ascend(
        self, optimiser: Bfgs, logp: LogDensity, u: Array, tolerance: float
    ) -> tuple[Array, float, bool]:
        """Maximise, and go on from any saddle on the folds."""
        for _ in range(MOST_ESCAPES):
            u, value, converged = optimiser.ascend(logp, u, tolerance)
            distances = self.distances(u)
            # One that began on its fold has stayed there, and moving it would cost an evaluation.
            on = (distances < 2 * ON) & (np.sign(u - self.nearest(u)) == self._inward(u))
            for axis in np.eye(u.size, dtype=bool)[(distances < NEAR) & ~on]:
                if logp.value(self.onto(u, axis)) > value - tolerance**2:
                    u, on = self.onto(u, axis), on | axis
            if not on.any() or (higher := self._escape(logp, u, on)) is None:
                return u, max(value, logp.value(u)), converged
            u = higher
        return u, logp.value(u), False

    def _escape(self, logp: LogDensity, u: Array, on: Array) -> Array | None:
        """Return a higher point, if the log density curves upward from the folds that `u` is `on`.

        By symmetry it has no gradient there. A logit that has no effect, as a correlation of SDs
        of 0 has none, is tried at each end, where the Hessian shows every way up that it allows.
        """
        value, axes = logp.value(u), np.eye(u.size)
        idle = self.logit & (on.sum() > on)  # Only another's fold can leave it no effect.
        for i in np.flatnonzero(idle):
            idle[i] = abs(logp.value(u + axes[i] / 2) - value) < LEVEL
        for end in (ON, QUARTER_TURN - ON) if idle.any() else (0,):
            base = np.where(idle, end, u)
            inward = (axes * self._inward(base))[on & ~idle]
            if not len(inward):
                continue
            hessian = np.array([inward @ logp.evaluate(base + STEP * a)[1] for a in inward]) / STEP
            values, vectors = np.linalg.eigh(hessian + hessian.T)
            direction = vectors[:, -1] @ inward * np.sign(vectors[:, -1].sum())
            best, length = base, STEP
            while (
                values[-1] > 0
                and logp.value(trial := base + length * direction) > logp.value(best) - LEVEL
                and length < 1
            ):
                best, length = trial, 4 * length
            if logp.value(best) > value + LEVEL:
                return best
        return None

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
