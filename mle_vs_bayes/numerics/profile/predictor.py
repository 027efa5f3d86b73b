"""Predict the next point of a profile: along its tangent at first, and then along the secant."""

import numpy as np

from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.profile.nuisance import Point, ProfileDeviance
from mle_vs_bayes.numerics.profile.targets import Coordinate

# Once a step adds this much root deviance, a long step in a log could jump a whole valley,
CLEAR_RISE = 0.03
# so `max_step` is divided by this.
LOG_STEP_DIVISOR = 4
# Half a turn then takes eight steps, which is enough to see the profile rise and fall.
MAX_ANGLE_STEP = np.pi / 8
# This many of its own scales from the anchor, a coordinate is far out on an asymptote,
FAR_FROM_ANCHOR = 100
# and a step covers only this share of the way back, so that it returns by powers of ten.
RETURN_SHARE = 0.9


def initial_step(
    profile: ProfileDeviance, x: Array, sign: int, step_size: float
) -> tuple[Array, float]:
    """Return a step from `x` that moves the target towards `sign`, and a scale for the target.

    At a regular maximum these are `step_size` standard errors along the tangent, and the standard
    error. Otherwise the step is in the one coordinate that moves the target most.
    """
    quadratic, target, anchor = profile.quadratic, profile.target, profile.anchor
    at, normal = target.evaluate(x)
    whitened = quadratic.factor.T @ normal
    error = float(np.linalg.norm(whitened))
    if quadratic.regular and error > 0:
        return sign * step_size * quadratic.factor @ whitened / error, error
    # On an asymptote the Hessian has vanished, so the anchor gives the better scale.
    scales = np.minimum(quadratic.curvature.scales, np.maximum(profile.anchor_scales, abs(x)))
    scales = np.minimum(scales, profile.logp.max_step)
    if not normal.any():
        normal = target.evaluate(anchor)[1]
    pivot = np.argmax(np.abs(normal) * scales)
    step = sign * np.sign(normal) * scales * (np.arange(normal.size) == pivot) / 2
    others = [x + step] if isinstance(target, Coordinate) else [x + step, anchor]
    distances = [abs(target.evaluate(other)[0] - at) for other in others]
    return step, max(filter(np.isfinite, [abs(at), *distances]), default=1.0)


def secant_step(profile: ProfileDeviance, last: Point, new: Point, previous_step: Array) -> Array:
    """Return the secant from `last` to `new`, or a variant of it that predicts a higher density.

    Outside the trust region the nuisance parameters may have jumped, which spoils the secant.
    """
    logp, secant = profile.logp, new.x - last.x
    if profile.in_trust_region(new.x):
        return secant
    nuisance = profile.target.evaluate(new.x)[1] == 0
    diverging = logp.saturated(new.x) & nuisance & (secant * new.x > 0)
    # A location that has come to rest on a kink must not be carried over it.
    locations = ~logp.is_transformed & nuisance
    options = np.where(diverging, 0, secant), np.where(locations, 0, secant), secant, previous_step
    values = [logp.value(new.x + option) for option in options]
    return options[int(np.argmax(np.array(values) >= max(values) - profile.tolerance))]


def limited_step(profile: ProfileDeviance, step: Array, points: list[Point]) -> Array:
    """Shorten a step from the last of `points` that could jump over a feature of the profile."""
    logp, target, last = profile.logp, profile.target, points[-1]
    rising = len(points) > 1 and last.root_deviance - points[-2].root_deviance > CLEAR_RISE
    longest = logp.max_step / (LOG_STEP_DIVISOR if rising else 1)
    if isinstance(target, Coordinate) and not logp.is_transformed[target.index]:
        index = target.index
        to_anchor = profile.anchor[index] - last.at
        far = abs(to_anchor) > FAR_FROM_ANCHOR * profile.anchor_scales[index]
        if profile.is_angle:
            longest[index] = MAX_ANGLE_STEP
        elif to_anchor * step[index] > 0 and far:
            longest[index] = np.inf if profile.quadratic.regular else RETURN_SHARE * abs(to_anchor)
    return step / max(1.0, float(np.max(np.abs(step) / longest)))
