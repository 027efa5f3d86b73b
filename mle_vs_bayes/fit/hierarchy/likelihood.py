"""The marginal likelihood: an integral over the effects, offered as any other likelihood."""

import sys
from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np
import pytensor.tensor as pt
from scipy import sparse

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.fit.backend.caching import per_model
from mle_vs_bayes.fit.backend.composite import Composite
from mle_vs_bayes.fit.backend.functions import Function, Values, function
from mle_vs_bayes.fit.backend.graphs import flattened, inputs_of
from mle_vs_bayes.fit.backend.numpy_mode import ONCE
from mle_vs_bayes.fit.backend.repeated import Partial
from mle_vs_bayes.fit.hierarchy import findings
from mle_vs_bayes.fit.hierarchy.approximating import ApproximatingModel
from mle_vs_bayes.fit.hierarchy.estimates import qualified
from mle_vs_bayes.fit.hierarchy.folds import fold_of
from mle_vs_bayes.fit.hierarchy.integrals.base import ROUGH, Integral
from mle_vs_bayes.fit.hierarchy.integrals.selection import Integrator, ordinary_points
from mle_vs_bayes.fit.hierarchy.integrals.terms import Integrand
from mle_vs_bayes.fit.hierarchy.joint import Joint
from mle_vs_bayes.fit.hierarchy.latent import hyperparameters_of
from mle_vs_bayes.fit.hierarchy.pilot import Ascent, lowered_start, moderate_start, normal_start
from mle_vs_bayes.fit.likelihood.base import Likelihood, Solution
from mle_vs_bayes.fit.likelihood.working import WorkingModel
from mle_vs_bayes.fit.mle.optima import SAME_LOGP
from mle_vs_bayes.fit.model.unconstrained import NO_STATE
from mle_vs_bayes.numerics.differences import by_differences
from mle_vs_bayes.numerics.log_density import Array, LogDensity, curvature_at
from mle_vs_bayes.numerics.optimise.ascent import feasible_near
from mle_vs_bayes.numerics.optimise.fold import Fold
from mle_vs_bayes.numerics.optimise.newton import GRADIENT_TOLERANCE
from mle_vs_bayes.numerics.ridges import Ridges
from mle_vs_bayes.numerics.sparse.cholesky import Factor
from mle_vs_bayes.numerics.sparse.patterns import Sparse, TooDenseError
from mle_vs_bayes.results.comparison import Estimate
from mle_vs_bayes.results.hierarchy import Hierarchy, Integration

# With more effects than this, a second peak in the variances is not worth a search.
MOST_EFFECTS_RESTARTED = 300
# The integral is also made accurate this many standard errors out, where intervals end.
REACH = 2.5
# An exact integral's overhead, and its work for each effect, in one observation's densities.
INTEGRAL_COST, EFFECT_COST = 1500, 1
# A restart need only show which peak it leads to.
RESTART_TOLERANCE = 1e-2
# A climb that gains this much began astray, where the integral may have needed far more nodes.
ASTRAY = 5.0
# An SD this far below an ordinary one, in logs, is as good as 0.
VANISHED = 8
# Effects that give every outcome this chance are running off, if doubling them loses no more.
SURE, NO_LOSS = 0.9, 0.01


class MarginalLikelihood(Likelihood):
    """The likelihood of the parameters, with the `latent` variables integrated out.

    It has no graph of its own: `graph` is the density of the data given the effects.
    """

    self_starting = has_strata = costly = True
    profile_step = 1.25
    # The integrals' work is done by NumPy in any case, so compiling never repays itself.
    numpy_calls = sys.maxsize

    def with_data(self, values: Values) -> Self:
        other = super().with_data(values)
        for name in (
            "integral",
            "_to_theta",
            "_prior_integrand",
            "_logp",
            "_rough_logp",
            "moderate",
            "_start",
            "_ascent",
            "_first_ascent",
            "ridges",
        ):
            vars(other).pop(name, None)
        return other

    def logp(self, state: Array = NO_STATE) -> LogDensity:
        if self.integral and self.integral.adjustable:
            _ = self._pilot  # It refines the integral, which must not change during a search.
        return self._logp

    @property
    def cost(self) -> float:
        """Only an exact integral can be afforded at thousands of points."""
        exact = self.integral and self.integral.exact
        return INTEGRAL_COST + EFFECT_COST * self.joint.size if exact else np.inf

    # The integral.

    @per_model
    def joint(self) -> Joint:
        return Joint(self.factors, self.latent, self.space.continuous)

    @per_model
    def integrator(self) -> Integrator:
        trials = np.array([self.theta(x) for x in ordinary_points(self.space, self.start)])
        return Integrator(self.joint, trials, self.data, normal=self.structure.normal)

    @per_model
    def approximating(self) -> ApproximatingModel | None:
        return ApproximatingModel.of(self.joint, self.integrator.trials)

    @cached_property
    def integral(self) -> Integral | None:
        return None if self._structural_obstacle else self.integrator.integral(self.data)

    def theta(self, x: Array) -> Array:
        """Return the parameters on their own scales, as the integrals take them."""
        return self._to_theta(x)[0]

    def over_x(self, integral: Integral) -> LogDensity:
        return self._composite.around(
            integral.evaluate, integral.logp_many, self.space.max_step, NO_STATE, data=self.data
        )

    @cached_property
    def _to_theta(self) -> Partial:
        return self._composite.parts(NO_STATE, data=self.data)

    @cached_property
    def _logp(self) -> LogDensity:
        assert self.integral is not None
        return self._identified(self.integral)

    @cached_property
    def _rough_logp(self) -> LogDensity:
        """The integral before any refinement, which is enough to show the way to a peak."""
        assert self.integral is not None
        return self._identified(copy(self.integral)) if self.integral.adjustable else self._logp

    def _identified(self, integral: Integral) -> LogDensity:
        logp = self.over_x(integral)
        if not self.ridges:
            return logp
        return by_differences(self.ridges.penalised(logp.evaluate, self.start), logp.max_step)

    @per_model
    def _composite(self) -> Composite:
        space = self.space
        theta = space.bind(flattened([self.factors.values[n] for n in space.continuous]))
        return Composite(theta, pt.constant(0.0, dtype="float64"), space.x, [space.state])

    # The search for the maximum.

    @property
    def obstacle(self) -> str:
        return (
            super().obstacle
            or self._structural_obstacle
            or ("" if self.integral else findings.NO_INTEGRAL)
        )

    @per_model
    def _structural_obstacle(self) -> str:
        """Why the effects cannot be integrated out, whatever the data."""
        factors, effects = self.factors, {n: self.factors.values[n] for n in self.latent}
        for name in (*self.latent, *self.space.discrete):
            if factors.is_discrete([name]):
                return findings.DISCRETE_IN_HIERARCHY.format(name)
        for name, term in factors.prior_terms.items():
            if name not in effects and (used := inputs_of([term], effects)):
                return findings.PRIOR_ON_EFFECTS.format(name, used[0])
        return ""

    def failure(self, start: Values) -> str:
        """The ascent from the model's own start may lead to where the integral fails."""
        own = np.array_equal(self.space.unconstrain_inside(start), self.start)
        return self.failure_at(self._pilot) if own else ""

    def failure_at(self, x: Array) -> str:
        assert self.integral is not None
        if self._is_separated(x):
            return findings.SEPARATED
        return findings.UNSETTLED if self.integral.cannot_converge(self.theta(x)) else ""

    def _is_separated(self, x: Array) -> bool:
        """Do the effects predict every outcome, with no maximum short of certainty?

        Either twice the linear predictor fits as well, or the integral is inaccurate, and has a
        maximum of its own making. Coefficients that predict all alone are just infinite.
        """
        assert self.integral is not None
        factors, theta = self.factors, self.theta(x)
        if not all(y.dtype.kind in "iub" for y in factors.observed_values.values()):
            return False

        def least_chance(point: Values) -> float:
            return float(np.exp(min(term.min() for term in factors.terms_at(point))))

        centred = self.point(x)
        by_effects = least_chance({**centred, **self.modes_at(theta)})
        if not least_chance(centred) <= 0.5 < by_effects:
            return False
        logp, logs = self.over_x(self.integral), self.space.is_transformed
        doubled = np.where(logs, x + np.log(2) * ~self.space.is_logit, 2 * x)
        runs_off = by_effects > SURE and logp.value(doubled) > logp.value(x) - NO_LOSS
        return runs_off or not self.integral.check(theta).accurate

    def solve(self, logp: LogDensity, x: Array) -> Solution:
        """Begin at the pilot's peak, unless `x` is a start of the search's own making."""
        own = np.array_equal(x, self.start) and logp.value(self._pilot) > logp.value(x)
        x, final = self._pilot if own else x, False
        if self.structure.linear_mixed and self.fold:
            x, converged = (x, True) if own and self._first_ascent[1] else self._climb(logp, x)
            # Any other log that has run out is left to the search, which knows about its rounding.
            final = converged and not np.any(logp.saturated(x) & (self.fold.power == 0))
        return Solution(x, np.zeros(x.size), final)

    def short_ascent(self, logp: LogDensity, x: Array, steps: int) -> tuple[Array, bool]:
        """Use quasi-Newton steps, since each Hessian would cost many integrals."""
        if not self.structure.linear_mixed:
            return super().short_ascent(logp, x, steps)
        known = self._pilot
        for density in (self._rough_logp, logp):
            x, converged = self._ascent(density, x, RESTART_TOLERANCE)
            # Most starts lead back to the first peak, which need not be polished again.
            path = [logp.value(x + share * (known - x)) for share in (0, 0.1, 0.5, 1)]
            if 0 <= path[-1] - path[0] < RESTART_TOLERANCE or np.all(np.diff(path) > -SAME_LOGP):
                return known, False
        return x, converged

    def other_starts(self, peak: Array) -> Iterator[Array] | None:
        """With linear predictors, a second peak can differ only in the variances.

        So they are tried all larger and with no correlation, and then each nearly at 0.
        """
        if not self.structure.linear_mixed:
            return None
        if self.joint.size > MOST_EFFECTS_RESTARTED:
            return iter([])
        scales = self.fold.is_scale if self.fold else self.space.is_transformed
        ordinary, logits = self.moderate, self.space.is_logit
        vanished = scales & (peak < ordinary - VANISHED)
        inside = np.where(vanished, ordinary - 2, np.where(logits, ordinary, peak))
        lowered = inside - 4 * np.eye(peak.size)[scales & ~vanished][:4]
        return iter([inside + 2 * scales, *lowered])

    def refine(self, x: Array) -> bool:
        integral, logs = self.integral, self.space.is_transformed
        if not (integral and integral.adjustable):
            return False
        axes = curvature_at(self._logp, x, self._logp.evaluate(x)[1]).covariance_factor()
        # Towards each end of the interval of each log, since spreads are what need nodes.
        steps = (axes @ axes.T / np.linalg.norm(axes, axis=1))[:, logs].T * REACH
        steps /= np.max(np.abs(steps[:, logs]), axis=1, initial=1, keepdims=True)
        ends = [self.theta(x + sign * step) for step in steps for sign in (-1, 1)]
        if changed := integral.refine(self.theta(x), ends):
            del self._logp
        return changed

    @cached_property
    def moderate(self) -> Array:
        assert self.integral is not None
        logp, logits = self.over_x(self.integral), self.space.is_logit
        x = moderate_start(logp, self.start, logits)
        return x if self.integral.exact else lowered_start(logp, x, logits)

    @cached_property
    def _start(self) -> Array:
        """A point at which the spreads are ordinary, and no coefficient has run off."""
        assert self.integral is not None
        x = self.moderate
        start = feasible_near(self._logp, x, np.random.default_rng(0))
        x = x if start is None else start
        if self.integral.exact and self.space.is_transformed.any():
            x = normal_start(self._logp, x)
        return x

    @cached_property
    def _ascent(self) -> Ascent:
        return Ascent.around(self._logp, self._start, self.fold)

    @property
    def _pilot(self) -> Array:
        return self._first_ascent[0]

    @cached_property
    def _first_ascent(self) -> tuple[Array, bool]:
        """A first maximum, around which the integral has been refined, and whether it is final."""
        assert self.integral is not None
        x, converged = self._climb(self._rough_logp, self._start)
        while self.refine(x) and not self._is_separated(x):
            before = self._logp.value(x)
            x, converged = self._climb(self._logp, x)
            if self._logp.value(x) > before + ASTRAY and not self._is_separated(x):
                self.integral.coarsen()
                del self._logp
        return x, converged

    def _climb(self, logp: LogDensity, x: Array) -> tuple[Array, bool]:
        """Only an exact integral's gradient can be brought to the finest tolerance."""
        exact = self.integral and self.integral.exact
        return self._ascent(logp, x) if exact else self._ascent(logp, x, GRADIENT_TOLERANCE)

    # Intervals.

    def refine_at_ends(self, ends: Sequence[Array]) -> bool:
        assert self.integral is not None
        if changed := self.integral.refine_far_out([self.theta(x) for x in ends]):
            del self._logp
        return changed

    def doubt_at(self, x: Array) -> str:
        assert self.integral is not None
        return findings.ROUGH_END if abs(self.integral.error(self.theta(x))) > ROUGH else ""

    @per_model
    def fold(self) -> Fold | None:
        assert self.integral is not None
        # At the priors' centres the SDs may be too large to integrate, and the correlations are 0.
        logits = self.space.is_logit
        x = self.moderate * ~logits + logits
        trial = self.theta(ordinary_points(self.space, x)[0])
        return fold_of(self.space, self.hyperparameters, self.moderate, self.integral, trial)

    @cached_property
    def ridges(self) -> Ridges:
        regression = self.structure.linear_mixed or annotation_of(self.factors.model).design.slopes
        if not (regression and self.integral):
            return super().ridges
        logp, x = self.over_x(self.integral), self.moderate
        (value, gradient), X = logp.evaluate(x), WorkingModel(self, x, logp).X
        # The log of an SD moves no row either, but it has a slope.
        coefficients = ~logp.is_transformed & (X.any(axis=0) | (gradient == 0))
        return Ridges.of(X, coefficients) if np.isfinite(value) and X.any() else super().ridges

    def qualify(
        self, estimates: list[Estimate], x: Array, *, unbounded: bool
    ) -> tuple[list[Estimate], Hierarchy]:
        assert self.integral is not None
        integration = self.integral.check(self.theta(x))
        hierarchy = self.describe_hierarchy(integration)
        return qualified(estimates, integration, unbounded=unbounded), hierarchy

    def describe_hierarchy(self, integration: Integration) -> Hierarchy:
        """Record all but the effects themselves."""
        return Hierarchy(
            latent=self.latent,
            stated=annotation_of(self.factors.model).latent is not None,
            integration=integration,
            group_sds=() if self._structural_obstacle else self._group_sds,
        )

    @per_model
    def _group_sds(self) -> tuple[str, ...]:
        """The rows that equal the scale of some effects, wherever the parameters are."""
        joint = self.joint
        graphs = [joint.bind(t) for t in (self.quantity_graph, flattened([0.0, *joint.scales]))]
        evaluate = function([joint.theta, joint.v], graphs, mode=ONCE)
        rows, scales = evaluate(self.integrator.trials[0], np.ones(joint.size), data=self.data)
        scales = np.unique(scales)
        return tuple(
            quantity.name
            for quantity, value in zip(self.quantities, rows, strict=True)
            if quantity.inputs
            and quantity not in self.constants
            and set(quantity.inputs).isdisjoint(self.latent)
            and np.isclose(scales, value, rtol=1e-10, atol=0).any()
        )

    # Group effects.

    @property
    def hyperparameters(self) -> set[str]:
        return {name for one in self.latent for name in hyperparameters_of(self.factors, one)}

    @property
    def effect_families(self) -> Array:
        return self.joint.families

    def point(
        self, x: Array, effects: Array | float = 0.0, state: Array = NO_STATE
    ) -> dict[str, Array]:
        theta = self.theta(x)
        return super().point(x) | self._effects_at(theta, self.centre(theta) + effects)

    def conditional_modes(self, point: Values) -> Values:
        return self.modes_at(self.joint.pack(point))

    def modes_at(self, theta: Array) -> Values:
        found = self.integral and self.integral.conditional(theta)
        return self._effects_at(theta, found[0]) if found else {}

    def draw_effects(self, x: Array, rng: np.random.Generator) -> Array:
        assert self.integral is not None
        theta = self.theta(x)
        return self.integral.draw(theta, rng) - self.centre(theta)

    def effect_precision(self, x: Array) -> Sparse:
        if all(form.is_standard_normal for form in self.joint.forms.values()):
            return sparse.eye_array(self.joint.size, format="csr")
        if (integrand := self._prior_integrand) is None:
            raise TooDenseError
        theta = self.theta(x)
        return integrand.plan.matrix(integrand.expansion(theta, self.centre(theta))[2])

    def unconditional(self, theta: Array) -> tuple[Array, Factor] | None:
        """Return the mode and precision of the effects' own distribution, before any data."""
        mode = self._prior_integrand and self._prior_integrand.mode(theta)
        return (mode.v, mode.factor) if mode else None

    def centre(self, theta: Array) -> Array:
        """Return the coordinates at the peak of the effects' own distribution."""
        if all(form.start is None for form in self.joint.forms.values()):
            return np.zeros(self.joint.size)
        found = self.unconditional(theta)
        return found[0] if found else np.full(self.joint.size, np.nan)

    @cached_property
    def _prior_integrand(self) -> Integrand | None:
        return self.integrator.without_data(self.data)

    def _effects_at(self, theta: Array, v: Array) -> dict[str, Array]:
        return dict(zip(self.latent, self._effects(theta, v, data=self.data), strict=True))

    @per_model
    def _effects(self) -> Function:
        joint = self.joint
        values = [joint.bind(self.factors.values[name]) for name in self.latent]
        return function([joint.theta, joint.v], values, mode=ONCE)
