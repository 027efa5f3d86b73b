"""The marginal likelihood: choose an integral, confirm it, and offer it as any other likelihood."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import pytensor.tensor as pt
from scipy import sparse

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.fit.backend.composite import Composite
from mle_vs_bayes.fit.backend.dependence import moving_variables
from mle_vs_bayes.fit.backend.functions import Values, function, inputs_of, per_model
from mle_vs_bayes.fit.backend.linearity import is_linear, peel_link
from mle_vs_bayes.fit.backend.numpy_mode import ONCE
from mle_vs_bayes.fit.backend.objective import NO_DERIVATIVE
from mle_vs_bayes.fit.hierarchy import findings
from mle_vs_bayes.fit.hierarchy.integrals.base import Integral
from mle_vs_bayes.fit.hierarchy.integrals.laplace import LaplaceIntegral
from mle_vs_bayes.fit.hierarchy.integrals.normal import NormalIntegral, NormalModel, means_and_sds
from mle_vs_bayes.fit.hierarchy.integrals.quadrature import SETTLED, QuadratureIntegral
from mle_vs_bayes.fit.hierarchy.integrals.terms import Integrand, Terms
from mle_vs_bayes.fit.hierarchy.joint import Joint, flattened
from mle_vs_bayes.fit.likelihood.base import NO_STATE, Likelihood, Solution
from mle_vs_bayes.fit.likelihood.working import WorkingModel
from mle_vs_bayes.fit.model.factors import FactoredModel, total
from mle_vs_bayes.fit.model.families import parameters
from mle_vs_bayes.fit.model.quantities import Quantity
from mle_vs_bayes.fit.model.unconstrained import flat_space
from mle_vs_bayes.numerics.differences import by_differences
from mle_vs_bayes.numerics.log_density import Array, Evaluate, LogDensity, curvature_at
from mle_vs_bayes.numerics.optimise.ascent import feasible_near
from mle_vs_bayes.numerics.optimise.newton import newton, quasi_newton
from mle_vs_bayes.numerics.ridges import Ridges
from mle_vs_bayes.numerics.sparse.cholesky import Factor
from mle_vs_bayes.numerics.sparse.patterns import Sparse, TooDenseError

# With more effects than this, a second peak in the variances is not worth a search.
MOST_EFFECTS_RESTARTED = 300
# The quadrature is also settled this many standard errors out, where intervals end.
REACH = 2.5


class MarginalLikelihood(Likelihood):
    """The likelihood of the parameters, with the `latent` variables integrated out.

    It has no graph of its own: `graph` is the density of the data given the effects.
    """

    self_starting = has_strata = True

    def __init__(
        self,
        factors: FactoredModel,
        latent: Sequence[str],
        quantities: Sequence[Quantity],
        *,
        jit: bool = False,
    ) -> None:
        terms = [factors.log_likelihood, *(factors.prior_terms[name] for name in latent)]
        moving = {n: moving_variables(terms, [value]) for n, value in factors.values.items()}
        outer = [n for n in moving if n not in latent and moving[n].intersection(terms)]
        super().__init__(flat_space(factors, outer), quantities, jit=jit)
        self.latent = tuple(latent)

    def with_data(self, values: Values) -> Self:
        other = super().with_data(values)
        for name in ("integral", "integrand", "_own_integrand", "_logp", "_pilot", "ridges"):
            vars(other).pop(name, None)
        return other

    @property
    def obstacle(self) -> str:
        return (
            super().obstacle
            or self.structural_obstacle
            or ("" if self.integral else findings.NO_INTEGRAL)
        )

    def gives_out(self, start: Values) -> bool:
        """Does the climb from the model's own start lead to where the integral fails?"""
        if not np.array_equal(self.space.unconstrain_inside(start), self.start):
            return False
        integral = self.integral
        return isinstance(integral, QuadratureIntegral) and integral.gives_out(
            self.theta(self._pilot)
        )

    @per_model
    def structural_obstacle(self) -> str:
        """Why the effects cannot be integrated out, whatever the data."""
        factors, effects = self.factors, {n: self.factors.values[n] for n in self.latent}
        if discrete := [
            n for n in (*self.latent, *self.space.discrete) if factors.is_discrete([n])
        ]:
            return findings.DISCRETE_IN_HIERARCHY.format(discrete[0])
        for name, term in factors.prior_terms.items():
            if name not in effects and (used := inputs_of([term], effects)):
                return findings.PRIOR_ON_EFFECTS.format(name, used[0])
        return ""

    def logp(self, state: Array) -> LogDensity:
        if isinstance(self.integral, QuadratureIntegral):
            _ = self._pilot  # It settles the rule, which must not change during a search.
        return self._logp

    def solve(self, logp: LogDensity, x: Array) -> Solution:
        """Begin at the pilot's peak, unless `x` is a start of the search's own making."""
        own = np.array_equal(x, self.start) and logp.value(self._pilot) > logp.value(x)
        return Solution(self._pilot if own else x, np.zeros(x.size))

    def scout(self, logp: LogDensity, x: Array, steps: int) -> tuple[Array, bool]:
        """Climb without measuring the curvature at every step, which would cost many integrals."""
        if not self._is_generalised_linear:
            return super().scout(logp, x, steps)
        known = self._pilot
        x = _climbed(logp, x)
        # Most starts lead back to the first peak, which need not be polished again.
        heights = [logp.value(x + share * (known - x)) for share in (0, 0.1, 0.5, 1)]
        if np.all(np.diff(heights) > -1e-6):
            return known, False
        return super().scout(logp, x, steps)

    def other_starts(self, peak: Array) -> Iterator[Array] | None:
        """With linear predictors, a second peak can differ only in the variances."""
        if not self._is_generalised_linear:
            return None
        logs, few = self.space.is_transformed, self.joint.size <= MOST_EFFECTS_RESTARTED
        inside = np.where(logs, np.maximum(peak, np.max(peak[logs], initial=-np.inf) - 2), peak)
        shifts = [2 * logs, *(-4 * np.eye(peak.size)[logs][:4])]
        return iter([inside + shift for shift in shifts] if few else [])

    def refine(self, x: Array) -> bool:
        """Make the quadrature fine enough around a peak, and say whether `logp` has changed."""
        integral, logs = self.integral, self.space.is_transformed
        if not isinstance(integral, QuadratureIntegral):
            return False
        axes = curvature_at(self._logp, x, self._logp.evaluate(x)[1]).covariance_factor()
        # Towards each end of the interval of each log, since spreads are what need nodes.
        steps = (axes @ axes.T / np.linalg.norm(axes, axis=1))[:, logs].T * REACH
        steps /= np.max(np.abs(steps[:, logs]), axis=1, initial=1, keepdims=True)
        ends = [self.theta(x + sign * step) for step in steps for sign in (-1, 1)]
        if changed := integral.settle([self.theta(x)]) | integral.settle(ends, 10 * SETTLED):
            del self._logp
        return changed

    def theta(self, x: Array) -> Array:
        """Return the parameters on their own scales, as the integrals take them."""
        return self._composite.inner(x, NO_STATE, data=self.data)

    def over_x(self, integral: Integral) -> Evaluate:
        return self._composite.around(integral.evaluate, NO_STATE, data=self.data)

    def unconditional(self, theta: Array) -> tuple[Array, Factor] | None:
        """Return the mode and precision of the effects' own distribution, before any data."""
        mode = self._own_integrand and self._own_integrand.mode(theta)
        return (mode.v, mode.factor) if mode else None

    @cached_property
    def ridges(self) -> Ridges:
        regression = self._is_generalised_linear or annotation_of(self.factors.model).coefficients
        if not (regression and self.integral):
            return super().ridges
        logp = by_differences(self.over_x(self.integral), self.space.max_step)
        x = self._moderate_start(logp)
        (value, gradient), X = logp.evaluate(x), WorkingModel(self, x, logp).X
        # The log of an SD moves no row either, but it has a slope.
        coefficients = ~logp.is_transformed & (X.any(axis=0) | (gradient == 0))
        return Ridges.of(X, coefficients) if np.isfinite(value) and X.any() else super().ridges

    def centre(self, theta: Array) -> Array:
        """Return the coordinates at the peak of the effects' own distribution."""
        if all(form.start is None for form in self.joint.forms.values()):
            return np.zeros(self.joint.size)
        found = self.unconditional(theta)
        return found[0] if found else np.full(self.joint.size, np.nan)

    def point(self, x: Array, effects: Array | float = 0.0) -> dict[str, Array]:
        theta = self.theta(x)
        values = self._effects(theta, self.centre(theta) + effects, data=self.data)
        return super().point(x) | dict(zip(self.latent, values, strict=True))

    def draw_effects(self, x: Array, rng: np.random.Generator) -> Array:
        """Draw the effects given the data and `x`, as distances from their own centre."""
        theta = self.theta(x)
        found = self.integral and self.integral.conditional(theta)
        assert found, "They have a mode wherever the likelihood has a value."
        if isinstance(self.integral, NormalIntegral):
            v = found[0] + found[1].correlate(rng.standard_normal(self.joint.size))
        else:
            v = self.integrand.draw(theta, *found, rng)
        return v - self.centre(theta)

    @property
    def effect_families(self) -> Array:  # type: ignore[override]
        return self.joint.families

    def effect_precision(self, x: Array) -> Sparse:
        if all(form.residuals == [form.coordinates] for form in self.joint.forms.values()):
            return sparse.eye_array(self.joint.size, format="csr")
        if (integrand := self._own_integrand) is None:
            raise TooDenseError
        theta = self.theta(x)
        return integrand.plan.matrix(integrand.expansion(theta, self.centre(theta))[2])

    def modes(self, theta: Array) -> Values:
        """Return the latent variables at their conditional modes, if those can be found."""
        found = self.integral and self.integral.conditional(theta)
        if not found:
            return {}
        values = self._effects(theta, found[0], data=self.data)
        return dict(zip(self.latent, values, strict=True))

    @per_model
    def joint(self) -> Joint:
        return Joint(self.factors, self.latent, self.space.continuous)

    @cached_property
    def integral(self) -> Integral | None:
        """The most exact integral that applies, and agrees with PyMC's own density."""
        if self.structural_obstacle or not self._is_faithful:
            return None
        with suppress(TooDenseError):
            if self._normal and self._agrees(exact := NormalIntegral(self._normal, self.data)):
                return exact
        with suppress(TooDenseError, *NO_DERIVATIVE):
            integrand, theta = self.integrand, self.trials[0]
            if integrand.is_complete(theta, integrand.start + 0.1):
                small = np.bincount(integrand.block).max() <= 2
                return QuadratureIntegral(integrand) if small else LaplaceIntegral(integrand)
        return None

    @cached_property
    def integrand(self) -> Integrand:
        return Integrand(self._terms, self.data, self.trials[1])

    @per_model
    def trials(self) -> Array:
        """Two ordinary values of `theta`, at which nothing is 0 or equal by chance."""
        x, space, rng = self.start, self.space, np.random.default_rng(0)

        def size(x: Array) -> float:
            point = space.constrain(x, space.state_of(self.factors.start))
            return np.abs(self.factors.term_totals(point)).sum()

        # A slope on a column of huge numbers, such as timestamps, has far less room to move.
        steps = [share * (1 + np.abs(x)) * ~space.is_transformed for share in (1e-4, 1e-8, 1e-12)]
        step = next((step for step in steps if size(x + step) < 100 * (1 + size(x))), steps[0])
        reach = step + 0.1 * space.is_transformed
        return np.array([self.theta(x + reach * rng.uniform(0.5, 1, x.size)) for _ in range(2)])

    @property
    def numpy_calls(self) -> int:
        """The integrals' work is done by NumPy in any case, so compiling never repays itself."""
        return sys.maxsize

    @cached_property
    def _logp(self) -> LogDensity:
        assert self.integral is not None
        evaluate = self.ridges.held(self.over_x(self.integral), self.start)
        return by_differences(evaluate, self.space.max_step)

    def _moderate_start(self, logp: LogDensity) -> Array:
        """A vague prior's centre is a poor start for a spread, and a hard one to integrate at."""
        return max((self.start, np.where(logp.is_transformed, -0.5, self.start)), key=logp.value)

    @cached_property
    def _pilot(self) -> Array:
        """Climb from the best of a few spreads, and make the quadrature fine enough up there."""
        logs, integral = self.space.is_transformed, self.integral
        x = self._moderate_start(self._logp)
        start = feasible_near(self._logp, x, np.random.default_rng(0))
        x = x if start is None else start
        if isinstance(integral, NormalIntegral) and logs.any():
            x = _shrunk(self._logp, _rescaled(self._logp, x))
        x = _climbed(self._logp, x)
        while isinstance(integral, QuadratureIntegral):
            x = newton(self._logp, x, steps=15)[0]
            if not self.refine(x):
                break
        return x

    @per_model
    def _composite(self) -> Composite:
        space = self.space
        theta = space.bind(flattened([self.factors.values[n] for n in space.continuous]))
        return Composite(theta, pt.constant(0.0, dtype="float64"), space.x, [space.state])

    @per_model
    def _terms(self) -> Terms:
        parts = [*self.joint.data_terms, *self.joint.effect_terms]
        return Terms(self.joint, parts)

    @per_model
    def _own_terms(self) -> Terms:
        return Terms(self.joint, self.joint.effect_terms)

    @cached_property
    def _own_integrand(self) -> Integrand | None:
        with suppress(TooDenseError):
            return Integrand(self._own_terms, self.data, self.trials[1])
        return None

    @per_model
    def _normal(self) -> NormalModel | None:
        if means_and_sds(self.joint) is None:
            return None
        return NormalModel(self.joint, self.trials)

    @per_model
    def _effects(self) -> Callable[..., list[Array]]:
        joint = self.joint
        values = [joint.bind(self.factors.values[name]) for name in self.latent]
        return function([joint.theta, joint.v], values, mode=ONCE)

    @per_model
    def _general(self) -> Callable[..., list[Array]]:
        """Gives the joint density as we write it, and as PyMC does."""
        joint, factors = self.joint, self.factors
        own = total([*joint.data_terms, *joint.effect_terms])
        general = total(
            [
                *factors.likelihood_terms.values(),
                *(factors.prior_terms[name] for name in self.latent),
                *(form.log_jacobian for form in joint.forms.values()),
            ]
        )
        return function([joint.theta, joint.v], [joint.bind(own), joint.bind(general)], mode=ONCE)

    @per_model
    def _points(self) -> list[tuple[Array, Array]]:
        joint, rng = self.joint, np.random.default_rng(0)
        start = function([joint.theta, joint.v], joint.start, mode=ONCE)
        zero = np.zeros(joint.size)
        return [
            (t, start(t, zero, data=self.data) + s * rng.normal(size=joint.size))
            for t, s in zip(self.trials, (0.01, 1), strict=True)
        ]

    @per_model
    def _is_faithful(self) -> bool:
        return all(_close(*self._general(*point, data=self.data)) for point in self._points)

    def _agrees(self, integral: NormalIntegral) -> bool:
        return all(
            _close(integral.log_density(*point), self._general(*point, data=self.data)[1])
            for point in self._points
        )

    @per_model
    def _is_generalised_linear(self) -> bool:
        """Is each predictor linear in the effects, and in the unbounded parameters?"""
        factors, space = self.factors, self.space
        arguments = [
            factors.rvs_to_values(p) for rv in factors.model.observed_RVs for p in parameters(rv)
        ]
        effects = [factors.values[name] for name in self.latent]
        free = [factors.values[n] for n in space.continuous if space.transforms[n] is None]
        predictors = [peel_link(argument)[1] for argument in arguments]
        plain = len(factors.likelihood_terms) == len(factors.observed)
        return plain and all(is_linear(p, [*effects, *free]) for p in predictors)


def _rescaled(logp: LogDensity, x: Array) -> Array:
    """Fit the coefficients and one factor for all the SDs, which needs no new factorisation."""
    logs = logp.is_transformed
    basis = np.column_stack([np.eye(x.size)[:, ~logs], logs])

    def evaluate(part: Array) -> tuple[float, Array]:
        value, gradient = logp.evaluate(np.where(logs, x, 0) + basis @ part)
        return value, gradient @ basis

    max_step = np.append(logp.max_step[~logs], logp.max_step.min())
    part = newton(by_differences(evaluate, max_step), np.append(x[~logs], 0), steps=12)[0]
    return np.where(logs, x, 0) + basis @ part


def _shrunk(logp: LogDensity, x: Array) -> Array:
    """Take Newton's step, but not so far down the log of an SD, where it overshoots.

    The peak of -log(s) - a / s**2 lies at -log(1 - 2 step) / 2 from any start.
    """
    factor = _whitening(logp, x)
    step = factor @ (factor.T @ logp.evaluate(x)[1])
    step = np.where(logp.is_transformed & (step < 0), -np.log1p(-2 * step) / 2, step)
    return max((x, x + np.minimum(step, logp.max_step)), key=logp.value)


def _climbed(logp: LogDensity, x: Array) -> Array:
    """Get near a peak by quasi-Newton steps."""
    for _ in range(2):
        x, _, settled = quasi_newton(logp, x, _whitening(logp, x))
        if settled:
            break
    return x


def _whitening(logp: LogDensity, x: Array) -> Array:
    """Return steps of about a standard error, which in logs are short enough to stay off 0."""
    rough = replace(logp, neg_hvp=logp.rough_hvp or logp.neg_hvp)
    curvature = curvature_at(rough, x, logp.evaluate(x)[1])
    axes = curvature.axes / np.sqrt(np.maximum(np.abs(curvature.values), 1e-3))
    return axes / np.max(np.abs(axes[logp.is_transformed]), axis=0, initial=1)


def _close(one: float | Array, other: float | Array) -> bool:
    """Do two log densities agree? Where the second cannot be computed, nothing is learnt."""
    return bool(not np.isfinite(other) or np.isclose(one, other, rtol=1e-8, atol=1e-7))
