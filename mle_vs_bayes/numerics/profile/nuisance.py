"""The profile deviance at one value of a target, by maximising over the nuisance parameters.

The deviance is twice the drop in log density from the maximum, and its square root is the distance
in standard errors. L-BFGS, preconditioned by the Hessian at the maximum, is tried first, and
`maximise` takes over where that Hessian no longer applies.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mle_vs_bayes.numerics.log_density import ZERO_EIGENVALUE, Array, LogDensity, restricted
from mle_vs_bayes.numerics.optimise.ascent import feasible_near, maximise
from mle_vs_bayes.numerics.optimise.newton import GRADIENT_TOLERANCE, newton, quasi_newton
from mle_vs_bayes.numerics.optimise.quadratic import QuadraticApproximation
from mle_vs_bayes.numerics.profile.targets import Coordinate, Target

# A deviance below this counts as 0: it is 0.003 standard errors on a parabola.
ZERO_DEVIANCE = 1e-5
# An error that could not change that verdict, and the gradient (whitened) that leaves as much.
NEGLIGIBLE_DEVIANCE = ZERO_DEVIANCE / 10
LOOSE_GRADIENT_TOLERANCE = 1e-3
# The simplex method can stop well short of its tolerance, so it gets a tighter one.
SIMPLEX_TOLERANCE = ZERO_DEVIANCE / 1000
# A deviance doubles a difference of two values, each of whose rounding is known only roughly.
ROUNDING_MULTIPLE = 20
# A maximisation that needs more began too far out, and a shorter step along the profile is cheaper.
MAX_NEWTON_STEPS = 60
# A straight ridge is regained in one Newton step, so a few show whether there is one.
MAX_RIDGE_STEPS = 4
# Up to this many coordinates, a restart at every point of an irregular profile is affordable.
FEW_COORDINATES = 12
# The Hessian at the maximum is trusted for this many standard errors, which is past any interval,
TRUST_RADIUS = 8
# and for `max_step` over this in a log, since a scale that moves further rescales the others.
TRUST_LOG_DIVISOR = 5
# A standard error this many times the distance from the anchor says that the data do not place it.
UNIDENTIFIED_RATIO = 10


@dataclass(frozen=True)
class Point:
    """A point `x` on the profile, the value that the target is `at`, and the profile deviance."""

    x: Array
    at: float
    deviance: float

    @property
    def root_deviance(self) -> float:
        """The unsigned likelihood root, which is linear in `at` on a parabola."""
        return float(np.sqrt(max(self.deviance, 0)))


@dataclass(frozen=True)
class ProfileDeviance:
    """The profile deviance of one quantity, around one local maximum.

    Attributes
    ----------
    logp, target
        The log density, and the quantity that is profiled.
    quadratic
        The local maximum, with its Hessian.
    anchor, anchor_scales
        A point clear of any asymptote, such as the start, and each coordinate's scale there.
    own_deviance
        The deviance of this local maximum from the global one.
    """

    logp: LogDensity
    quadratic: QuadraticApproximation
    target: Target
    anchor: Array
    anchor_scales: Array
    own_deviance: float = 0.0

    @cached_property
    def top(self) -> Point:
        """The maximum, as a point on the profile."""
        return Point(self.quadratic.x, self.target.evaluate(self.quadratic.x)[0], 0.0)

    @property
    def tolerance(self) -> float:
        """The largest deviance that counts as 0, given the log density's rounding error."""
        return ZERO_DEVIANCE + ROUNDING_MULTIPLE * self.quadratic.noise

    @cached_property
    def standard_error(self) -> float:
        """The target's Wald standard error, by the delta method."""
        normal = self.target.evaluate(self.quadratic.x)[1]
        return float(np.linalg.norm(self.quadratic.factor.T @ normal))

    @cached_property
    def is_angle(self) -> bool:
        """Is the target a coordinate in which the log density has period 2 pi?"""
        target = self.target
        return isinstance(target, Coordinate) and self.logp.is_angle(self.top.x, target.index)

    def in_trust_region(self, x: Array) -> bool:
        """Does the Hessian at the maximum still describe the log density at `x`?"""
        return self.quadratic.regular and bool(np.all(np.abs(x - self.top.x) < self._trust_radii))

    def maximise_nuisance(self, x: Array, *, stop_below: float = -np.inf) -> Point | None:
        """Maximise from `x` with the target fixed, stopping early at a deviance of `stop_below`.

        The deviance is infinite if `x` has zero density. None means a failure to converge.
        """
        at, normal = self.target.evaluate(x)
        if not np.isfinite(at) or not np.isfinite(self.logp.value(x)):
            return Point(x, at, np.inf)
        level_set = self.target.hold(self.logp, x, self.quadratic.curvature.scales)
        # Precondition by the covariance conditional on the target.
        factor = self.quadratic.factor
        direction = factor.T @ normal
        if direction.any():
            direction = direction / np.linalg.norm(direction)
            factor = factor - np.outer(factor @ direction, direction)
        # Around a regular maximum, a point need only be as exact as `stop_below` is small.
        loose = stop_below > 0 and self.quadratic.regular
        nuisance, value, converged = quasi_newton(
            level_set.logp,
            x[level_set.free],
            factor[level_set.free],
            LOOSE_GRADIENT_TOLERANCE if loose else GRADIENT_TOLERANCE,
        )
        if not (converged and self.in_trust_region(level_set.lift(nuisance))):
            result = maximise(
                level_set.logp,
                nuisance,
                stop_above=self.quadratic.value - stop_below / 2,
                steps=MAX_NEWTON_STEPS,
                simplex_tolerance=SIMPLEX_TOLERANCE,
            )
            if result.artefact:
                return None
            nuisance, value, converged = result.x, result.value, result.converged
        deviance = 2 * (self.quadratic.value - value)
        if converged or deviance < self.tolerance:
            return Point(level_set.lift(nuisance), at, deviance)
        return None

    def maximise_with_restart(self, x: Array, *, at_boundary: bool = False) -> Point | None:
        """As `maximise_nuisance`, with a second start where the first may have been trapped.

        `at_boundary` says that the support ends nearby, so no search for a feasible start is made.
        """
        trial = self.maximise_nuisance(x, stop_below=NEGLIGIBLE_DEVIANCE)
        deviance = np.inf if trial is None else trial.deviance
        doubtful = np.isinf(deviance) or (not self.quadratic.regular and x.size <= FEW_COORDINATES)
        can_restart = isinstance(self.target, Coordinate) and x.size > 1
        if doubtful and deviance > self.tolerance and can_restart:
            # The nuisance parameters may be on a plateau, or outside the support.
            return self._restart(x, deviance, at_boundary) or trial
        return trial

    def on_ridge(self, x: Array) -> Point | None:
        """Return a point of deviance 0 with the target as at `x`, if one is quickly found.

        Logs and logits are held fixed, which makes most ridges straight.
        """
        at, normal = self.target.evaluate(x)
        free = ~self.logp.is_transformed & (normal == 0)
        conditional, lift = restricted(self.logp, x, free)
        enough = self.quadratic.value - NEGLIGIBLE_DEVIANCE / 2
        nuisance, _ = newton(conditional, x[free], stop_above=enough, steps=MAX_RIDGE_STEPS)
        deviance = 2 * (self.quadratic.value - conditional.value(nuisance))
        # A saturated target has no gradient, even in the coordinates that it depends on.
        held = normal.any() or self.target.evaluate(lift(nuisance))[0] == at
        found = held and abs(deviance) <= NEGLIGIBLE_DEVIANCE
        return Point(lift(nuisance), at, deviance) if found else None

    def _restart(self, x: Array, to_beat: float, at_boundary: bool) -> Point | None:
        """Start the nuisance parameters at the anchor. None unless the deviance beats `to_beat`."""
        level_set = self.target.hold(self.logp, x, self.quadratic.curvature.scales)
        nuisance = self.anchor[level_set.free]
        if np.isfinite(to_beat):
            if self.logp.is_costly:  # Reset only those that may be on a plateau.
                reset = (self._in_null_space | self.logp.saturated(x))[level_set.free]
                if not reset.any():
                    return None
                nuisance = np.where(reset, nuisance, x[level_set.free])
            nuisance = newton(level_set.logp, nuisance, steps=MAX_NEWTON_STEPS)[0]
            deviance = 2 * (self.quadratic.value - level_set.logp.value(nuisance))
            if deviance >= to_beat - self.tolerance:
                return None
        elif not at_boundary and level_set.logp.value(nuisance) == -np.inf:
            feasible = feasible_near(level_set.logp, x[level_set.free], np.random.default_rng(0))
            nuisance = nuisance if feasible is None else feasible
        again = self.maximise_nuisance(level_set.lift(nuisance), stop_below=NEGLIGIBLE_DEVIANCE)
        return again if again is not None and again.deviance < to_beat - self.tolerance else None

    @cached_property
    def _in_null_space(self) -> Array:
        """Mark the coordinates that have a component in the Hessian's numerical null space."""
        curvature = self.quadratic.curvature
        errors = np.abs(curvature.axes) / np.sqrt(
            np.maximum(np.abs(curvature.values), ZERO_EIGENVALUE)
        )
        return errors.max(axis=1) > UNIDENTIFIED_RATIO * np.abs(self.top.x - self.anchor)

    @cached_property
    def _trust_radii(self) -> Array:
        errors = np.linalg.norm(self.quadratic.factor, axis=1)
        return np.minimum(TRUST_RADIUS * errors, self.logp.max_step / TRUST_LOG_DIVISOR)
