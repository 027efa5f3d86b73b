"""Find a local maximum, and tell it from an unbounded likelihood or an artefact of rounding.

Newton's method comes first. Where it stalls, at a kink or the edge of the support, the simplex
method of Nelder and Mead (1965) takes over. That can stagnate, so it is restarted until it gains
nothing.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from mle_vs_bayes.numerics.log_density import (
    NOISE_MARGIN,
    Array,
    LogDensity,
    curvature_at,
    restricted,
)
from mle_vs_bayes.numerics.optimise.collapse import collapsed_coordinates
from mle_vs_bayes.numerics.optimise.newton import MAX_STEPS, NEGLIGIBLE_GAIN, STALLED_GAIN, newton

# In more dimensions the simplex method is too slow, and too unreliable, to be worth trying.
MAX_SIMPLEX_COORDINATES = 8
# Its budgets: restarts at full and at loose tolerance, and evaluations a coordinate in each.
MAX_RESTARTS, MAX_LOOSE_RESTARTS, SIMPLEX_EVALUATIONS = 12, 5, 300
# The simplex must shrink to this share of its first size, as well as level out.
SIMPLEX_XTOL = 1e-3
# A probe for a kink is local: it aims to gain at most this, within `max_step` over that.
PROBE_GAIN, PROBE_STEP_DIVISOR = 0.1, 8
# Newton's method only prepares the simplex's start, so it need not converge.
MAX_SMOOTH_STEPS = 60
# A feasible point is sought from a tenth of the start's size to 1e12 times it, or 30 in a log.
SEARCH_POWERS = np.linspace(-1, 12, 80)


@dataclass(frozen=True)
class OptimizeResult:
    """Where a maximisation ended.

    `converged` says that nothing is left to gain nearby, which is also true far out on an
    asymptote. `collapsed` lists log or logit coordinates in which the log density is unbounded.
    An `artefact` is a point at which rounding error, and not the function, decides the value.
    """

    x: Array
    value: float
    converged: bool
    collapsed: tuple[int, ...] = ()
    artefact: bool = False


def maximise(
    logp: LogDensity,
    start: Array,
    *,
    stop_above: float = np.inf,
    steps: int = MAX_STEPS,
    simplex_tolerance: float = NEGLIGIBLE_GAIN,
) -> OptimizeResult:
    """Maximise from `start`, stopping early if the log density reaches `stop_above`.

    `steps` limits Newton's method. The simplex method, which is slow, stops within
    `simplex_tolerance` of the maximum.
    """
    x, converged = newton(logp, start, stop_above=stop_above, steps=steps)
    value = logp.value(x)
    if not np.isfinite(value) or value >= stop_above:
        return OptimizeResult(x, value, converged)
    collapsed = collapsed_coordinates(logp, x, converged)
    if collapsed or converged:
        return OptimizeResult(x, value, not collapsed, collapsed)
    # A costly density is smooth, and the simplex would take thousands of its values.
    if x.size <= MAX_SIMPLEX_COORDINATES and not logp.is_costly and not logp.is_rounding(x):
        x, converged = _nelder_mead(logp, x, simplex_tolerance)
    artefact = logp.is_rounding(x)
    return OptimizeResult(x, logp.value(x), converged and not artefact, artefact=artefact)


def _maximise_smooth_coordinates(logp: LogDensity, x: Array) -> Array:
    """Fix the coordinates that have met a kink or an edge, and maximise over the others."""
    value, gradient = logp.evaluate(x)
    slopes, scales = np.abs(gradient), curvature_at(logp, x, gradient).scales
    # Half of Newton's step in one coordinate gains most of its linear prediction, if it is smooth.
    lengths = np.min(
        [slopes * scales**2 / 2, PROBE_GAIN / slopes, logp.max_step / PROBE_STEP_DIVISOR], axis=0
    )
    gains = [logp.value(x + move) - value for move in np.diag(np.sign(gradient) * lengths)]
    free = gains > slopes * lengths / 4 - NEGLIGIBLE_GAIN
    if free.all():
        return x
    conditional, lift = restricted(logp, x, free)
    return lift(newton(conditional, x[free], steps=MAX_SMOOTH_STEPS)[0])


def _nelder_mead(logp: LogDensity, x: Array, simplex_tolerance: float) -> tuple[Array, bool]:
    """Restart Nelder-Mead at random rotations until it gains nothing (twice, if strict)."""
    rng = np.random.default_rng(0)
    fruitless, strict = 0, simplex_tolerance <= NEGLIGIBLE_GAIN
    for _ in range(MAX_RESTARTS if strict else MAX_LOOSE_RESTARTS):
        x = _maximise_smooth_coordinates(logp, x)
        (value, gradient), noise = logp.evaluate(x), logp.noise(x)
        widths = np.minimum(curvature_at(logp, x, gradient).scales, logp.max_step)
        widths = np.minimum(widths, 1 / np.maximum(np.abs(gradient), 1e-300))
        basis = widths[:, None] * np.linalg.qr(rng.normal(size=(x.size, x.size))).Q
        found = minimize(
            lambda u, origin, basis: -logp.value(origin + basis @ u),
            np.zeros(x.size),
            args=(x, basis),
            method="Nelder-Mead",
            options={
                "initial_simplex": np.vstack([np.zeros(x.size), np.eye(x.size)]),
                "xatol": SIMPLEX_XTOL,
                "fatol": simplex_tolerance + noise,
                "maxfev": SIMPLEX_EVALUATIONS * x.size,
            },
        )
        x = x + basis @ found.x
        fruitless = fruitless + 1 if -found.fun < value + STALLED_GAIN + NOISE_MARGIN * noise else 0
        if fruitless == (2 if x.size > 1 and strict else 1):
            return x, True
    return x, False


def feasible_near(logp: LogDensity, start: Array, rng: np.random.Generator) -> Array | None:
    """Return `start`, or the first point of a widening random search with a finite log density."""
    if np.isfinite(logp.value(start)):
        return start
    logs = logp.is_transformed
    for power in SEARCH_POWERS if start.size else ():
        radius = np.where(
            logs, 2.5 * max(power, 0.2), 10.0**power * np.maximum(np.abs(start), 1e-3)
        )
        for direction in (np.abs(rng.normal(size=start.size)), rng.normal(size=start.size)):
            for x in (start + radius * direction, start - radius * direction):
                if np.isfinite(logp.value(x)):
                    return x
    return None
