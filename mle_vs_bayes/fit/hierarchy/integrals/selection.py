"""Choose the most exact integral that applies, and confirm it against PyMC's own density."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import numpy as np

from mle_vs_bayes.fit.backend.functions import Data, Function, function
from mle_vs_bayes.fit.backend.graphs import total
from mle_vs_bayes.fit.backend.numpy_mode import ONCE
from mle_vs_bayes.fit.backend.objective import NO_DERIVATIVE
from mle_vs_bayes.fit.hierarchy.integrals.base import Integral
from mle_vs_bayes.fit.hierarchy.integrals.laplace import LaplaceIntegral
from mle_vs_bayes.fit.hierarchy.integrals.normal import NormalIntegral, NormalModel, means_and_sds
from mle_vs_bayes.fit.hierarchy.integrals.quadrature import QuadratureIntegral
from mle_vs_bayes.fit.hierarchy.integrals.terms import Integrand, Terms
from mle_vs_bayes.fit.hierarchy.joint import Joint
from mle_vs_bayes.fit.model.unconstrained import UnconstrainedSpace
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.sparse.patterns import TooDenseError

# A product rule in more dimensions than this costs too many nodes.
LARGEST_QUADRATURE_BLOCK = 2


class Integrator:
    """The compiled parts of a model's integrals, which serve every data set.

    `trials` are the values of `theta` at two `ordinary_points`. `normal` says whether all the
    observations are.
    """

    def __init__(self, joint: Joint, trials: Array, data: Data, *, normal: bool) -> None:
        self.joint, self.trials, self._normal = joint, trials, normal
        rng, zero = np.random.default_rng(0), np.zeros(joint.size)
        start = function([joint.theta, joint.v], joint.start, mode=ONCE)
        self._points = [
            (theta, start(theta, zero, data=data) + spread * rng.normal(size=joint.size))
            for theta, spread in zip(trials, (0.01, 1), strict=True)
        ]
        self._agrees = all(_close(*self._densities(*point, data=data)) for point in self._points)

    def integral(self, data: Data) -> Integral | None:
        """Return the integral for one data set, or None if there is none that can be trusted."""
        if not self._agrees:
            return None
        with suppress(TooDenseError):
            if self._normal_model:
                exact = NormalIntegral(self._normal_model, data)
                if self._is_pymcs(exact.log_density, data):
                    return exact
        with suppress(TooDenseError, *NO_DERIVATIVE):
            integrand = Integrand(self._terms, data, self.trials[1])
            # A slope on a column of huge numbers overflows unless its effects are tiny.
            if any(integrand.is_complete(self.trials[0], integrand.start + v) for v in (0.1, 1e-6)):
                if np.bincount(integrand.block).max() <= LARGEST_QUADRATURE_BLOCK:
                    return QuadratureIntegral(integrand)
                return LaplaceIntegral(integrand)
        return None

    def without_data(self, data: Data) -> Integrand | None:
        """Return the effects' own distribution, which may read predictors but no observation."""
        with suppress(TooDenseError):
            return Integrand(self._effect_terms, data, self.trials[1])
        return None

    def _is_pymcs(self, logp: Callable[[Array, Array], float], data: Data) -> bool:
        return all(_close(logp(*at), self._densities(*at, data=data)[1]) for at in self._points)

    @cached_property
    def _normal_model(self) -> NormalModel | None:
        linear = self._normal and means_and_sds(self.joint)
        return NormalModel(self.joint, self.trials, linear) if linear else None

    @cached_property
    def _terms(self) -> Terms:
        return Terms(self.joint, [*self.joint.data_terms, *self.joint.effect_terms])

    @cached_property
    def _effect_terms(self) -> Terms:
        return Terms(self.joint, self.joint.effect_terms)

    @cached_property
    def _densities(self) -> Function:
        """Gives the joint log density as we write it, and as PyMC does."""
        joint, factors = self.joint, self.joint.factors
        ours = total([*joint.data_terms, *joint.effect_terms])
        pymcs = total(
            [
                *factors.likelihood_terms.values(),
                *(factors.prior_terms[name] for name in joint.latent),
                *(form.log_jacobian for form in joint.forms.values()),
            ]
        )
        return function([joint.theta, joint.v], [joint.bind(ours), joint.bind(pymcs)], mode=ONCE)


def ordinary_points(space: UnconstrainedSpace, x: Array) -> Array:
    """Return two points near `x`, at which nothing is 0 or equal by chance."""
    factors, rng = space.factors, np.random.default_rng(0)

    def size(x: Array) -> float:
        return np.abs(factors.term_totals(space.constrain(x, space.state_of(factors.start)))).sum()

    # A slope on a column of huge numbers, such as timestamps, has far less room to move.
    steps = [share * (1 + np.abs(x)) * ~space.is_transformed for share in (1e-4, 1e-8, 1e-12)]
    step = next((step for step in steps if size(x + step) < 100 * (1 + size(x))), steps[0])
    return x + (step + 0.1 * space.is_transformed) * rng.uniform(0.5, 1, (2, x.size))


def _close(one: float | Array, other: float | Array) -> bool:
    """Do two log densities agree? Where the second cannot be computed, nothing is learnt."""
    return bool(not np.isfinite(other) or np.isclose(one, other, rtol=1e-8, atol=1e-7))
