"""Profile a function of parameters that are all at an end of their ranges, as two chances of 0 are.

Its level sets run along the edges of the range, where a trace cannot follow them. But the ends of a
profile interval are also the function's extremes over the likelihood region, and SLSQP finds those.
"""

import numpy as np
from scipy import optimize

from mle_vs_bayes.numerics.log_density import Array, LogDensity
from mle_vs_bayes.numerics.profile.diagnosis import ProfileDiagnosis
from mle_vs_bayes.numerics.profile.nuisance import Point

# In squared standard errors, a distance that is as good as on an edge, and one that shows a limit.
ON_EDGE, NEAR = 1e-8, 1e-5
# A limit may differ between directions by this share of the function's change in a standard error.
SAME_LIMIT = 1e-3
CURVE_POINTS = 8


def diagnose_corner(
    logp: LogDensity, target: LogDensity, scales: Array, cutoff: float | None, root_deviance: float
) -> ProfileDiagnosis | None:
    """Return None unless the target has one finite limit at the corner, as a ratio may not.

    Both functions take folded logits, whose maximum is at 0 with these standard errors.
    """
    size, top = scales.size, logp.value(np.zeros(scales.size))

    def in_squares(function: LogDensity, w: Array) -> tuple[float, Array]:
        """The deviance is about the sum of these coordinates, and has a slope on the edges."""
        value, slopes = function.evaluate(u := scales * np.sqrt(w))
        return value, slopes * u / (2 * w)

    ways = np.vstack([np.eye(size), np.full(size, 1 / size)]).clip(ON_EDGE)
    near, far = ([in_squares(target, t * (w + 0.1))[0] for w in ways] for t in (NEAR, 1))
    at, unit = in_squares(target, np.full(size, ON_EDGE))[0], np.abs(np.subtract(far, near)).max()
    if not np.ptp(near) < SAME_LIMIT * unit < np.inf:
        return None

    def extreme(sign: int, deviance: float) -> Point:
        within = {
            "type": "ineq",
            "fun": lambda w: deviance - 2 * (top - in_squares(logp, w)[0]),
            "jac": lambda w: 2 * in_squares(logp, w)[1],
        }
        found = [
            optimize.minimize(
                lambda w: tuple(-sign * part / unit for part in in_squares(target, w)),
                (way * min(deviance, 1)).clip(ON_EDGE),
                jac=True,
                method="SLSQP",
                bounds=[(ON_EDGE, (1.5 / scale) ** 2) for scale in scales],
                constraints=within,
                options={"ftol": 1e-10},
            )
            for way in ways
        ]
        values = [-sign * one.fun * unit for one in found if one.success] or [np.nan]
        end = sign * max(sign * value for value in values)
        moved = not abs(end - at) < 10 * ON_EDGE * unit
        return Point(np.zeros(size), end if moved else at, deviance * moved)

    if cutoff is None:
        return ProfileDiagnosis("limit", at, points=(extreme(-1, 1.0), extreme(1, 1.0)))
    lower, upper = (extreme(sign, cutoff) for sign in (-1, 1))
    roots = np.linspace(0, root_deviance, CURVE_POINTS + 1)[1:] if root_deviance else ()
    curve = [extreme(sign, root**2) for sign in (-1, 1) for root in roots]
    points = [p for p in (lower, upper, *curve) if p.deviance > 0 and np.isfinite(p.at)]
    points = sorted([Point(np.zeros(size), at, 0.0), *points], key=lambda point: point.at)
    return ProfileDiagnosis("limit", at, ends=(lower.at, upper.at), points=tuple(points))
