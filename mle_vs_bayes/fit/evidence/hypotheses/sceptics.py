"""What Normal priors that are centred on the null conclude, from the narrowest to the widest."""

from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.optimize import brentq

from mle_vs_bayes.fit.evidence.hypotheses.nulls import Null
from mle_vs_bayes.fit.evidence.hypotheses.one_parameter import GridPosterior, IntegratedLikelihood
from mle_vs_bayes.results.hypotheses import Sceptics

POINTS = 81  # On a curve against the prior's width: enough to draw it smoothly.


@dataclass(frozen=True)
class NormalPriors:
    """Each is cut to the parameter's range and renormalised, as one given in `priors=` is."""

    likelihood: IntegratedLikelihood
    null: Null
    ci_prob: float

    def posterior(self, sd: float) -> GridPosterior:
        null = self.null
        inside = np.diff(special.ndtr((np.array([null.lower, null.upper]) - null.value) / sd))
        z = (self.likelihood.middles - null.value) / sd
        return self.likelihood.posterior(-(z**2) / 2 - np.log(sd * np.sqrt(2 * np.pi) * inside))

    def tipping_sd(self) -> float:
        """The least SD that takes the interval off the null: inf if none does, and 0 if all do."""

        def margin(log_sd: float) -> float:
            tail = min(self.posterior(np.exp(log_sd)).below_and_above(self.null.value))
            return tail - (1 - self.ci_prob) / 2

        logs = np.log(self.likelihood.width) + np.linspace(-12, 7, 77)
        first = next((i for i, log_sd in enumerate(logs) if margin(log_sd) < 0), None)
        if not first:
            return np.inf if first is None else 0.0
        return float(np.exp(brentq(margin, logs[first - 1], logs[first], xtol=1e-6)))

    def curves(self, *, around: list[float]) -> Sceptics:
        """Trace the answers over SDs that reach well past each of these, on both sides."""
        sizes = [size for size in (*around, self.likelihood.width) if 0 < size < np.inf]
        widest = min(20 * max(sizes), 3 * (self.null.upper - self.null.lower))
        sds = np.geomspace(min(*sizes, widest) / 10, widest, POINTS)
        tails = np.array([(1 - self.ci_prob) / 2, 0.5, (1 + self.ci_prob) / 2])
        rows = [
            (sd, found.log_evidence - self.likelihood.at_null.value, *found.quantiles(tails))
            for sd, found in zip(sds, map(self.posterior, sds), strict=True)
        ]
        return Sceptics(*map(tuple, np.transpose(rows).tolist()))
