"""The Bayes factor for some of a regression's coefficients, under Zellner and Siow's prior.

Where the user gave a prior for another parameter, the Cauchy's scale comes from the curvature with
those priors in it. Default coefficients are then flat, and so is the log of the noise's scale
unless there are groups. `null=` sums the tested parameter's likelihood against the Cauchy, and
`choose` reweights each model's draws.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from mle_vs_bayes.fit.evidence.hypotheses.nulls import Null
from mle_vs_bayes.fit.evidence.hypotheses.one_parameter import (
    IntegratedLikelihood,
    integrated_likelihood,
)
from mle_vs_bayes.fit.evidence.hypotheses.p_values import SAME_DEVIANCE, SEARCH_ERROR
from mle_vs_bayes.fit.evidence.regression import Regression
from mle_vs_bayes.fit.likelihood.cutoffs import Cutoff
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.zellner_siow import largest_log_bayes_factor, log_bayes_factor

# The BayesFactor package's scales: for a standardised slope, and for one mean over its SD.
SLOPE_SCALE, MEAN_SCALE = np.sqrt(2) / 4, np.sqrt(2) / 2
# The edges of the cells over which a profile likelihood is averaged, in scales of the prior.
CELLS = np.append(0, np.exp(np.arange(-3, 12, 0.25)))
# A likelihood this far below the null's, in logs, adds nothing to that average.
NEGLIGIBLE_LOG = 10


@dataclass(frozen=True)
class DefaultTest:
    """A Cauchy prior on the `tested` directions, around the coefficients' values `at`.

    Its scale is `r` times the standard error that one observation, or one group, would give.
    `cutoff` has the size and the degrees of freedom that allow for an estimated scale, and
    `separated` says that the MLE is infinite.
    """

    regression: Regression
    tested: Array
    at: Array | float
    r: float
    cutoff: Cutoff
    separated: bool

    @property
    def units(self) -> float:
        grouped = self.cutoff.dof and self.regression.fitted.pipeline.likelihood.latent
        groups = self.cutoff.observations if grouped else np.inf
        return float(min(groups, self.regression.observations))

    @property
    def width(self) -> float:
        """The scale, in standard errors from all the units."""
        return float(self.r * np.sqrt(self.units))

    @cached_property
    def shape(self) -> Array:
        """The scale matrix of the directions. Under separation, from the null's fit."""
        regression, size, dof = self.regression, self.cutoff.observations, self.cutoff.dof
        x = regression.constrained_maximum(self.tested, self.at)[1] if self.separated else None
        return self.width**2 * regression.covariance(self.tested, x) * (size / dof if dof else 1)

    @property
    def scale(self) -> float:
        """The scale for one direction, in its own units."""
        return float(np.sqrt(self.shape.item()))

    def log_density(self, coefficients: Array) -> Array:
        """Return that of the tested directions, for each row of coefficients."""
        parts = (coefficients - self.at) @ self.regression.weights(self.tested).T
        return stats.multivariate_t(shape=self.shape, df=1).logpdf(parts)

    def likelihood(self, null: Null) -> IntegratedLikelihood | None:
        """Integrate out all but one row, with Zellner and Siow's flat priors for any defaults."""
        regression = self.regression
        return integrated_likelihood(
            regression.fitted, null, regression.rows, regression.noise_scale
        )

    def deviance(self) -> float:
        return 2 * (self.regression.maximum() - self.regression.maximum(self.tested, self.at))

    def log_bf10(self, deviance: float, stretch: float = 1.0) -> float:
        """Return it where no prior was given, with the Cauchy `stretch` times as wide."""
        if not -SEARCH_ERROR < deviance < np.inf:
            return np.nan
        if self.separated and self.tested.shape[1] == 1:
            return self._over_the_profile(deviance, stretch) if deviance > SAME_DEVIANCE else 0.0
        size, dof, count = self.cutoff.observations, self.cutoff.dof, self.tested.shape[1]
        return log_bayes_factor(max(deviance, 0), count, self.width * stretch, size, dof)

    def largest_log_bf10(self, deviance: float) -> float:
        """Return the bound over normal priors, by the same closed form."""
        size, dof, count = self.cutoff.observations, self.cutoff.dof, self.tested.shape[1]
        return largest_log_bayes_factor(max(deviance, 0), count, size, dof)

    def _over_the_profile(self, deviance: float, stretch: float) -> float:
        """Average the profile likelihood, which under separation is monotone and not normal."""
        regression, logs = self.regression, []
        supremum, step = regression.maximum(), stretch * self.scale * regression.step(self.tested)
        angles = np.arctan(CELLS)
        for side in (-1, 1):
            for inner, outer in pairwise(angles):
                at = self.at + side * np.tan((inner + outer) / 2) * step
                drop = supremum - regression.maximum(self.tested, at)
                settled = not SEARCH_ERROR < drop < deviance / 2 + NEGLIGIBLE_LOG
                logs.append(np.log(((np.pi / 2 if settled else outer) - inner) / np.pi) - drop)
                if settled:
                    break
        return float(logsumexp(logs) + deviance / 2)


def default_test(
    regression: Regression, tested: Array, at: Array | float = 0.0
) -> DefaultTest | None:
    """Return the test, if there is one. An intercept beside other terms has none."""
    fitted, intercept = regression.fitted, regression.tests_intercept(tested)
    beside_others = intercept and regression.coefficients > 1
    if fitted.mle.quadratic is None or fitted.incomparable or beside_others:
        return None
    cutoff = regression.cutoff(tested)
    separated = cutoff.dof is None and regression.is_separated(tested)
    if cutoff.dof is None:
        cutoff = replace(cutoff, observations=regression.observations, dof=regression.residual_dof)
    if cutoff.dof == 0 or (regression.has_given_priors and np.isnan(regression.maximum())):
        return None
    r = MEAN_SCALE if intercept else SLOPE_SCALE
    return DefaultTest(regression, tested, at, r, cutoff, separated)
