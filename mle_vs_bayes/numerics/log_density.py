"""A log density with its derivatives, its rounding error, and its Hessian's eigendecomposition.

"Curvature" is minus the Hessian: for a likelihood, the observed information. It is scaled to a unit
diagonal before it is diagonalised, so that no threshold depends on a parameter's units.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

type Array = np.ndarray
# From a point to a value and its gradient.
type Evaluate = Callable[[Array], tuple[float, Array]]
# From rows of points to the log density at each.
type LogpMany = Callable[[Array], Array]

EPS = float(np.finfo(float).eps)
# The relative rounding error of a short sum that has no cancellation.
ROUNDING = 8 * EPS
# Scaled eigenvalues below the first are recomputed in their own subspace, which resolves them down
# to the second. Those below that are 0, and their eigenvectors span the Hessian's null space.
SMALL_EIGENVALUE = 1e-6
ZERO_EIGENVALUE = 1e-22

# How far out a log or logit is when it may be running to a limit, and is tested for that;
LOGIT_SATURATED = 10
# when it is within 1e-5 of its bound, and is put there if nothing turns it back;
LOGIT_AT_BOUND = 12
# when a profile that is still level has no end;
LOGIT_FAR = 20
# when 1 - p has lost most of its digits, so that -inf beyond it may be rounding;
LOGIT_ROUNDED = 30
# and when no data could have put it there.
LOGIT_RUNAWAY = 100
# Rounding error, in log-likelihood units, past which it may be what has stopped an optimiser,
NOISY = 1e-6
# and past which the value is of no use at all.
MAX_NOISE = 0.1
# `LogDensity.noise` comes from a few samples, so only this many times it is surely not rounding.
NOISE_MARGIN = 10

# Moves, in a log, over which a term that was absorbed by a far larger one is looked for.
ABSORPTION_MOVES = (1e-6, 1e-4, 1e-2)
# A change that a smooth log density would show, and that one rounded to a staircase would not.
STAIR_CHANGE = 1e-7
# The relative move that should make that change must be representable, and yet local.
MIN_STAIR_MOVE, MAX_STAIR_MOVE = 1e3 * EPS, 1e-2
# Where the Hessian's diagonal vanishes, this share of the gradient stands for its square root.
GRADIENT_SHARE = 1e-4
# Beyond these, squares and products of the Hessian's entries would underflow or overflow.
MIN_ROOT_CURVATURE, MAX_CURVATURE = 1e-140, 1e100


@dataclass(frozen=True)
class LogDensity:
    """A function to maximise.

    Attributes
    ----------
    evaluate
        The value and gradient at a point. The value is ``-inf`` wherever either is undefined.
    neg_hvp
        Minus the Hessian at a point, times a vector.
    max_step
        The longest step to take in each coordinate: a few units for a log or a logit, where a
        longer one lands on a plateau, and ``inf`` for a coordinate that has units.
    overflows
        Whether a point at which the value is ``-inf`` is beyond the range of floating point, and
        so not known to be impossible.
    rough_hvp
        Where `neg_hvp` takes central differences, a cheaper version by forward differences.
    batched
        The values at many points, where that is cheaper than one at a time.
    """

    evaluate: Callable[[Array], tuple[float, Array]]
    neg_hvp: Callable[[Array, Array], Array]
    max_step: Array
    overflows: Callable[[Array], bool] = lambda _: False
    rough_hvp: Callable[[Array, Array], Array] | None = None
    batched: LogpMany | None = None

    def value(self, x: Array) -> float:
        return self.evaluate(x)[0]

    def logp_many(self, x: Array) -> Array:
        """Return the value at each row of `x`, or ``-inf`` where it is undefined."""
        values = self.batched(x) if self.batched else np.array([self.value(row) for row in x])
        return np.where(np.isfinite(values), values, -np.inf)

    @property
    def is_transformed(self) -> Array:
        """Mark the coordinates that are logs or logits."""
        return np.isfinite(self.max_step)

    @property
    def is_costly(self) -> bool:
        """Does the Hessian come from finite differences, at several evaluations a coordinate?"""
        return self.rough_hvp is not None

    def saturated(self, x: Array) -> Array:
        """Mark the logs and logits that are far enough out to be running to a limit."""
        return self.is_transformed & (np.abs(x) > LOGIT_SATURATED)

    def noise(self, x: Array) -> float:
        """Estimate the rounding error in the value, by perturbing the last bits of `x`."""
        value, gradient = self.evaluate(x)
        perturbed = x * (1 + np.random.default_rng(0).integers(-3, 4, (5, x.size)) * EPS)
        changes = [abs(self.value(near) - value - gradient @ (near - x)) for near in perturbed]
        if self.saturated(x).any():
            changes.append(self._absorption_error(x))
        return max(filter(np.isfinite, changes), default=0.0) + ROUNDING * abs(value)

    def _absorption_error(self, x: Array) -> float:
        """Estimate what is lost when a small term is added to a huge one, such as a log-gamma.

        The gradient still shows the small term, and over a short move the true change lies between
        what the gradients at its two ends predict.
        """
        value, gradient = self.evaluate(x)
        direction, lost = self.is_transformed * np.linspace(1, 2, x.size), 0.0
        for length in ABSORPTION_MOVES:
            moved_value, moved_gradient = self.evaluate(x + length * direction)
            least, most = np.sort([gradient @ direction, moved_gradient @ direction]) * length
            discrepancy = max(least - (moved_value - value), moved_value - value - most)
            # A far larger discrepancy is a peak narrower than the move.
            if not length / 100 < discrepancy < 1e4 * length:
                break
            lost = discrepancy
        return float(lost)

    def is_angle(self, x: Array, index: int) -> bool:
        """Does the value have period 2 pi in this coordinate, without being constant in it?"""
        if self.is_transformed[index]:
            return False
        value, turn = self.value(x), 2 * np.pi * (np.arange(x.size) == index)
        if not abs(self.value(x + turn) - value) < NOISY:
            return False
        return abs(self.value(x + turn / 7) - value) > NOISY + 1e4 * self.noise(x)

    def is_rounding(self, x: Array, tolerance: float = MAX_NOISE) -> bool:
        """Does rounding decide the value here, as noise or as a staircase?

        Cancellation, as in 1 - exp(-1e-15), makes stairs: the value stays the same over a move
        that the gradient says must change it.
        """
        if self.noise(x) > tolerance:
            return True
        value, gradient = self.evaluate(x)
        change = STAIR_CHANGE + 100 * EPS * abs(value)
        for index in np.flatnonzero(gradient):
            move = (np.arange(x.size) == index) * change / gradient[index]
            if MIN_STAIR_MOVE < abs(move[index] / x[index]) < MAX_STAIR_MOVE and all(
                abs(self.value(x + share * move) - value) < change / 1000 for share in (1, -0.5)
            ):
                return True
        return False


@dataclass(frozen=True)
class Curvature:
    """Minus the Hessian, diagonalised after scaling each coordinate by its own curvature.

    Column i of `axes` is an eigenvector, mapped back to the original coordinates, and `values[i]`
    its eigenvalue. `scales` is each coordinate's standard error with the others held fixed.
    """

    axes: Array
    values: Array
    scales: Array

    def covariance_factor(self) -> Array:
        """Return W with W W' the inverse curvature, over the positive eigenvalues alone."""
        positive = self.values > ZERO_EIGENVALUE
        return self.axes[:, positive] / np.sqrt(self.values[positive])


def memoised(evaluate: Evaluate, points: int) -> Evaluate:
    """Cache the last few points, to which a search often returns. What is not finite is -inf."""

    @lru_cache(maxsize=points)
    def at(key: bytes) -> tuple[float, Array]:
        x = np.frombuffer(key).copy()
        value, gradient = evaluate(x)
        if np.isfinite(value + gradient.sum()):
            return float(value), gradient
        return -np.inf, np.zeros(x.size)

    def cached(x: Array) -> tuple[float, Array]:
        value, gradient = at(np.asarray(x, dtype=float).tobytes())
        return value, gradient.copy()

    return cached


def curvature_at(logp: LogDensity, x: Array, gradient: Array) -> Curvature:
    """Diagonalise the curvature at `x` without squaring its condition number."""

    def neg_hessian_times(directions: Array) -> Array:
        product = np.array([logp.neg_hvp(x, np.ascontiguousarray(v)) for v in directions.T])
        return np.nan_to_num(product.reshape(directions.T.shape).T, nan=0, posinf=0, neginf=0)

    hessian = neg_hessian_times(np.eye(x.size))
    # Where the function is linear, the gradient is the only measure of a coordinate's units.
    root_curvature = np.maximum(
        np.sqrt(np.abs(np.diag(hessian))), GRADIENT_SHARE * np.abs(gradient)
    )
    scales = 1 / np.where(root_curvature > MIN_ROOT_CURVATURE, root_curvature, 1.0)
    values, rotation = _diagonalise(scales[:, None] * hessian * scales)
    axes = scales[:, None] * rotation
    weak = np.abs(values) < SMALL_EIGENVALUE
    if weak.any():
        values[weak], rotation = _diagonalise(axes[:, weak].T @ neg_hessian_times(axes[:, weak]))
        axes[:, weak] = axes[:, weak] @ rotation
    return Curvature(axes, values, scales)


def _diagonalise(matrix: Array) -> tuple[Array, Array]:
    bounded = np.clip(np.nan_to_num(matrix), -MAX_CURVATURE, MAX_CURVATURE)
    # Along an asymptote the scale is so long that it magnifies one side's rounding past all else.
    lesser = np.where(np.abs(bounded) < np.abs(bounded.T), bounded, bounded.T)
    bounded = np.where(np.abs(bounded - bounded.T) > 1, lesser, bounded)
    return np.linalg.eigh((bounded + bounded.T) / 2)


def restricted(
    logp: LogDensity, x: Array, free: Array
) -> tuple[LogDensity, Callable[[Array], Array]]:
    """Hold all but the `free` coordinates at `x`; also return the map back to whole points."""

    def lift(part: Array, rest: Array = x) -> Array:
        whole = rest.copy()
        whole[free] = part
        return whole

    def evaluate(part: Array) -> tuple[float, Array]:
        value, gradient = logp.evaluate(lift(part))
        return value, gradient[free]

    def restrict(hvp: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
        return lambda part, direction: hvp(lift(part), lift(direction, np.zeros_like(x)))[free]

    conditional = LogDensity(
        evaluate,
        restrict(logp.neg_hvp),
        logp.max_step[free],
        lambda part: logp.overflows(lift(part)),
        logp.rough_hvp and restrict(logp.rough_hvp),
    )
    return conditional, lift


def pinned(logp: LogDensity, x: Array, held: Array) -> LogDensity:
    """Fix the `held` coordinates at `x`, but keep them in the vector under a quadratic penalty."""

    def evaluate(point: Array) -> tuple[float, Array]:
        value, gradient = logp.evaluate(np.where(held, x, point))
        offset = np.where(held, point - x, 0.0)
        return value - offset @ offset / 2, np.where(held, -offset, gradient)

    def neg_hvp(point: Array, direction: Array) -> Array:
        product = logp.neg_hvp(np.where(held, x, point), np.where(held, 0.0, direction))
        return np.where(held, direction, product)

    return LogDensity(evaluate, neg_hvp, logp.max_step, logp.overflows, logp.rough_hvp and neg_hvp)


def log_sum(logps: Sequence[LogDensity]) -> LogDensity:
    """Return log(sum(exp(logp))): a log density with a discrete variable summed out."""
    if len(logps) == 1:
        return logps[0]

    def parts(x: Array) -> tuple[float, Array, Array]:
        values, gradients = map(np.array, zip(*(s.evaluate(x) for s in logps), strict=True))
        top = values.max()
        if top == -np.inf:
            return top, np.zeros(len(values)), gradients
        weights = np.exp(values - top)
        return top + np.log(weights.sum()), weights / weights.sum(), gradients

    def evaluate(x: Array) -> tuple[float, Array]:
        value, weights, gradients = parts(x)
        return value, weights @ gradients

    def neg_hvp(x: Array, direction: Array) -> Array:
        # Louis's (1982) identity: the mean information, less the variance of the score.
        _, weights, gradients = parts(x)
        centred = gradients - weights @ gradients
        within = (
            w * s.neg_hvp(x, direction) for w, s in zip(weights, logps, strict=True) if w > EPS
        )
        return sum(within, -(weights * (centred @ direction)) @ centred)

    def batched(x: Array) -> Array:
        return np.logaddexp.reduce([logp.logp_many(x) for logp in logps])

    return LogDensity(evaluate, neg_hvp, logps[0].max_step, batched=batched)
