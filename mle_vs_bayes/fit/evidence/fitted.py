"""Both fits of one model, with all that is needed to ask more of them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mle_vs_bayes.fit.evidence import notes
from mle_vs_bayes.fit.evidence.budget import QUOTED, points_for
from mle_vs_bayes.fit.likelihood.cutoffs import Cutoff
from mle_vs_bayes.fit.likelihood.strata import Strata, strata_of
from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.fit.model.families import facts, family
from mle_vs_bayes.fit.model.priors.replacement import Priors
from mle_vs_bayes.fit.model.transforms import is_circular
from mle_vs_bayes.fit.pipeline import Pipeline
from mle_vs_bayes.fit.sampling.draws import Draws
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.montecarlo.evidence import LogIntegral, bridge_sample


@dataclass(frozen=True)
class Fitted:
    pipeline: Pipeline
    mle: MLEFit
    draws: Draws
    _others: dict[frozenset, Draws] = field(default_factory=dict, compare=False)

    def under(self, priors: Priors) -> Draws:
        """Draw under other priors, once: the rows and the contrasts want the same flat ones."""
        key = frozenset((name, prior.text) for name, prior in priors.chosen.items())
        if key not in self._others:
            self._others[key] = self.pipeline.resample(self.mle, priors)
        return self._others[key]

    @property
    def obstacle(self) -> str:
        """Why the posterior's density cannot be integrated, or nothing if it can."""
        space = self.pipeline.density.space
        obstacles = {
            notes.NO_POSTERIOR: self.draws.sampling.status != "ok",
            notes.MANY_STATES: space.states is None,
            notes.ANGLE: any(map(is_circular, space.transforms.values())),
            notes.MIRROR_IMAGES: not self.mle.unique and self.mle.regular,
            notes.UNCHECKED_INTEGRAL: notes.rests_on_unchecked_integral(self.mle),
        }
        return notes.first(obstacles)

    @property
    def incomparable(self) -> str:
        """Why the likelihood's maximum cannot be set against another model's, if it cannot."""
        likelihood = self.pipeline.likelihood
        for name in (*likelihood.factors.observed, *likelihood.latent):
            if not facts(kind := family(likelihood.factors.model[name])).normalised:
                return f"{notes.NO_CONSTANT.format(kind)}."
        return notes.UNCHECKED_INTEGRAL if notes.rests_on_unchecked_integral(self.mle) else ""

    @cached_property
    def strata(self) -> Strata | None:
        """A fit without intervals has not needed them yet."""
        mle = self.mle
        if mle.strata or mle.quadratic is None:
            return mle.strata
        return strata_of(self.pipeline.likelihood, mle.quadratic)

    def joint_cutoff(self, gradients: Array) -> Cutoff:
        """Return the cutoff for a test of these sums of the coefficients."""
        common = self.mle.cutoff
        if common.dof is not None or not self.strata:
            return common
        return self.strata.joint_cutoff(common.ci_prob, gradients)

    @cached_property
    def log_evidence(self) -> LogIntegral | None:
        """The integral of likelihood times prior, as the priors' densities are written."""
        if self.obstacle:
            return None
        density, sampling = self.pipeline.density, self.draws.sampling
        logp = density.sum_over_states()
        if self.draws.x is None:  # Every parameter is discrete, and was enumerated.
            return LogIntegral(logp.value(np.zeros(0)), 0.0)
        chains = self.draws.x.reshape(sampling.chains, sampling.draws, -1)
        count, seed = QUOTED * points_for(density), self.pipeline.settings.seed
        return bridge_sample(logp, chains, count, seed)
