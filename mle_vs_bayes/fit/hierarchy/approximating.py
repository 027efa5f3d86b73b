"""A linear mixed model that approximates a generalised one (Durbin and Koopman, 1997).

Each row's log density is replaced by a parabola in its linear predictor. The effects are then
normal given any parameters, however those scale and correlate them. The parameters and the effects
are proposed together and weighed by the true density, so the approximation costs only speed.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from scipy import stats

from mle_vs_bayes.fit.backend.dependence import dependents
from mle_vs_bayes.fit.backend.functions import Data, Tensor, function
from mle_vs_bayes.fit.backend.graphs import stabilised, substitute, total
from mle_vs_bayes.fit.backend.linearity import is_linear
from mle_vs_bayes.fit.backend.numpy_mode import ONCE
from mle_vs_bayes.fit.backend.repeated import OverRows, Partial
from mle_vs_bayes.fit.hierarchy.integrals.base import Integral
from mle_vs_bayes.fit.hierarchy.integrals.normal import (
    NormalIntegral,
    NormalModel,
    has_normal_effects,
)
from mle_vs_bayes.fit.hierarchy.joint import Joint
from mle_vs_bayes.fit.sampling.preconditioner import Preconditioner
from mle_vs_bayes.numerics.log_density import Array, LogpMany
from mle_vs_bayes.numerics.montecarlo.adaptation import ridges_of
from mle_vs_bayes.numerics.montecarlo.funnel import Funnel, fit_in_funnel
from mle_vs_bayes.numerics.montecarlo.importance import effective_share
from mle_vs_bayes.numerics.montecarlo.metropolis import Independent

# Each parabola meets its row's log density this many SDs from the middle, as Gauss-Hermite's does.
NODE = np.sqrt(3)
# A row's weight is at least this share of the mean, since an outlier's may be 0 or less.
LEAST_WEIGHT = 1e-3
# So many draws of the effects show where the predictors lie, and so many how near the fit comes.
DRAWS_TO_FIT, DRAWS_TO_TRY = 10, 400
# This far down each tail, in log density, the effects must keep this much of their effective share.
# A chain would seldom reach a tail that is fitted worse, and nothing in its draws would show that.
TAIL_FALL, SHARE_KEPT = 4.0, 0.4
# The errors of the effects add up, and with more than this no proposal is accepted.
MOST_EFFECTS = 1000


@dataclass(frozen=True)
class Noise:
    """So many standardised effects, with tails as heavy as that many can afford."""

    count: int

    @property
    def nu(self) -> float:
        return 2 + 2 * np.sqrt(self.count)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return rng.standard_t(self.nu, (size, self.count))

    def logpdf(self, z: Array) -> Array:
        tails = (self.nu + 1) / 2 * np.log1p(z**2 / self.nu).sum(axis=1)
        return self.count * stats.t.logpdf(0, self.nu) - tails


@dataclass(frozen=True)
class JointProposal:
    """Proposes the parameters' coordinates `x`, followed by the standardised effects `z`."""

    parameters: Independent
    noise: Noise

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return np.hstack([self.parameters.draw(size, rng), self.noise.draw(size, rng)])

    def logpdf(self, whole: Array) -> Array:
        x, z = np.hsplit(whole, [-self.noise.count])
        return self.parameters.logpdf(x) + self.noise.logpdf(z)


@dataclass(frozen=True)
class Approximation:
    """The posterior of `x` and `z` for one data set.

    `parts` gives the parameters as the integrals take them, and their log prior. `logp` is the
    true density of the data and the effects.
    """

    normal: NormalIntegral
    logp: LogpMany
    parts: Partial
    noise: Noise

    def carry(self, x: Array, z: Array) -> tuple[Array, Array]:
        return self.normal.carry(self.parts.many(x)[0], z)

    def logp_many(self, whole: Array) -> Array:
        x, z = np.hsplit(whole, [-self.noise.count])
        thetas, log_prior = self.parts.many(x)
        v, log_jacobian = self.normal.carry(thetas, z)
        logp = self.logp(np.hstack([thetas, v])) + log_prior + log_jacobian
        return np.where(np.isfinite(logp), logp, -np.inf)

    def proposal(
        self,
        around: Preconditioner,
        logs: Array,
        funnel: Funnel | None,
        least_share: float,
        rng: np.random.Generator,
    ) -> tuple[JointProposal, float] | None:
        """Return a proposal and its effective share, if that is at least `least_share`."""

        def estimate(x: Array) -> Array:
            """The log of an unbiased estimate of the marginal posterior."""
            z = self.noise.draw(len(x), rng)
            return self.logp_many(np.hstack([x, z])) - self.noise.logpdf(z)

        def share_at(x: Array) -> float:
            return effective_share(estimate(np.tile(x, (DRAWS_TO_TRY, 1))))

        if (middle := share_at(around.centre)) < least_share:
            return None
        if not all(share_at(x) > SHARE_KEPT * middle for x in self._tails(around, logs)):
            return None
        proposal, share = fit_in_funnel(funnel, estimate, around.centre, around.factor, rng)
        return (JointProposal(proposal, self.noise), share) if share >= least_share else None

    def _tails(self, around: Preconditioner, logs: Array) -> Iterator[Array]:
        """Yield a point far out on each side of each of the `logs`, along its ridge."""
        ridges = ridges_of(around.factor)[logs]
        for ridge in (*ridges, *-ridges):
            x = around.centre + np.linspace(0, 4, 17)[:, None] * ridge
            logps = self.logp_many(np.pad(x, [(0, 0), (0, self.noise.count)]))
            yield x[logps >= logps[0] - TAIL_FALL][-1]


class ApproximatingModel:
    """The compiled parts, for a likelihood `term` whose rows have one linear `predictor` each."""

    def __init__(self, joint: Joint, trials: Array, term: Tensor, predictor: Tensor) -> None:
        (y,) = joint.factors.observed.values()
        shape, inputs = y.get_value(borrow=True).shape, [joint.theta, joint.v]
        self._y, self._sd = pytensor.shared(np.zeros(shape)), pytensor.shared(np.ones(shape))
        self._normal = NormalModel(joint, trials, [(self._y, predictor, self._sd)])
        self._predictor = function(inputs, joint.bind(predictor), mode=ONCE)
        slot = predictor.type()
        rows = stabilised(joint.bind(substitute(term, {predictor: slot})))
        self._rows = function([*inputs, slot], rows, mode=ONCE)
        both, size = pt.dvector("both"), trials.shape[1]
        logp = stabilised(joint.bind(total([*joint.data_terms, *joint.effect_terms])))
        logp = substitute(logp, {joint.theta: both[:size], joint.v: both[size:]})
        self._logp = OverRows(both, logp, int(np.prod(shape)))

    @classmethod
    def of(cls, joint: Joint, trials: Array) -> "ApproximatingModel | None":
        factors = joint.factors
        if len(factors.likelihood_terms) != 1 or not factors.observed or joint.size > MOST_EFFECTS:
            return None
        (term,), (y,) = (
            map(joint.expand, factors.likelihood_terms.values()),
            factors.observed.values(),
        )
        coordinates = [form.coordinates for form in joint.forms.values()]
        moving = dependents([term], coordinates) - dependents([term], [y])

        def is_only_way(tensor: Tensor) -> bool:
            """A parameter that also acts elsewhere, as a dispersion does, must stay out of it."""
            inputs = [*coordinates, *set(joint.inputs).intersection(ancestors([tensor]))]
            return term not in dependents([term], inputs, [tensor])

        candidates = (
            tensor
            for tensor in ancestors([term])
            if tensor in moving
            and tensor.ndim == term.ndim == y.ndim
            and is_linear(tensor, coordinates)
            and is_only_way(tensor)
        )
        predictor = next(candidates, None) if has_normal_effects(joint) else None
        return None if predictor is None else cls(joint, trials, term, predictor)

    def around(
        self,
        centre: Array,
        integral: Integral,
        parts: Partial,
        data: Data,
        rng: np.random.Generator,
        trust: float = 1.0,
    ) -> "Approximation | None":
        """Fit the parabolas where the rows' predictors lie, given the parameters' `centre`.

        Each gets the share `trust` of its weight.
        """
        theta = parts(centre)[0]
        if integral.conditional(theta) is None:
            return None
        effects = [integral.draw(theta, rng) for _ in range(DRAWS_TO_FIT)]
        predictors = np.array([self._predictor(theta, v, data=data) for v in effects])
        if predictors.shape[1:] != self._y.get_value(borrow=True).shape:
            return None
        middle, step = predictors.mean(axis=0), NODE * predictors.std(axis=0)
        step = np.maximum(step, step.mean())
        low, mid, high = (
            self._rows(theta, effects[0], middle + side * step, data=data) for side in (-1, 0, 1)
        )
        bends = (2 * mid - low - high) / step**2
        weights = np.maximum(bends, LEAST_WEIGHT * bends.mean())
        weights *= bends.mean() / weights.mean()
        y, sd = middle + (high - low) / (2 * step * weights), (trust * weights) ** -0.5
        if not np.isfinite(y + sd).all():
            return None
        normal = NormalIntegral(self._normal, {**data, self._y: y, self._sd: sd})
        found = Approximation(normal, self._logp.given(data), parts, Noise(effects[0].size))
        return found if normal.is_batched else None
