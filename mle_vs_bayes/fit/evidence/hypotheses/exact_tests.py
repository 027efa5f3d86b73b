"""The exact tests of one chance and of two, for any model that comes down to that."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.model.families import facts, parameters
from mle_vs_bayes.numerics.log_density import Array

# A search for a null leaves two chances that it makes equal this close.
SAME_CHANCE = 1e-6


@dataclass(frozen=True)
class Table:
    """The `events` and `trials` behind each of a model's chances, and those chances at a null."""

    events: Array
    trials: Array
    chances: Array

    @property
    def tests_equality(self) -> bool:
        """Are there two chances, which the null says are the same?"""
        gap, size = np.ptp(self.chances), np.minimum(self.chances, 1 - self.chances).max()
        certain = self.events.sum() in (0, self.trials.sum())  # Then both are all but 0, or 1.
        return len(self.chances) == 2 and bool(gap <= SAME_CHANCE * (1 if certain else size))

    def p_value(self) -> tuple[float, str]:
        """Return the two-sided p-value and the name of its test, if there is one."""
        if len(self.chances) == 1:
            test = stats.binomtest(self.events[0], self.trials[0], self.chances[0])
            return float(test.pvalue), "the exact binomial test"
        if not self.tests_equality:
            return np.nan, ""
        cells = np.column_stack([self.events, self.trials - self.events])
        return float(stats.fisher_exact(cells).pvalue), "Fisher's exact test"


def table_of(likelihood: Likelihood, x: Array) -> Table | None:
    """Return it at `x`, if the model is one or two chances, with a parameter for each."""
    factors, space, observed = likelihood.factors, likelihood.space, likelihood.factors.observed
    others = space.discrete or likelihood.latent or factors.has_likelihood_potential
    logit = all(facts(factors.model[name]).canonical_link == "logit" for name in observed)
    if others or space.size > 2 or not logit:
        return None
    # At a point where nothing is equal by chance, rows with the same chance always have it.
    apart = np.where(np.abs(x) < 10, x, 0) + np.random.default_rng(0).uniform(0.1, 0.2, x.size)
    columns = []
    for name, events in factors.observed_values.items():
        graphs = [factors.rvs_to_values(p) for p in parameters(factors.model[name])]
        *trials, chances = factors.evaluate(graphs, space.constrain(x))
        kinds = factors.evaluate(graphs[-1:], space.constrain(apart))[0]
        parts = np.broadcast_arrays(events, trials[0] if trials else 1, chances, kinds)
        columns.append(np.reshape(parts, (4, -1)))
    events, trials, chances, kinds = np.hstack(columns)
    _, first, groups = np.unique([chances, kinds], axis=1, return_index=True, return_inverse=True)
    if len(first) != space.size:
        return None
    seen, tried = (np.bincount(groups.ravel(), one).astype(int) for one in (events, trials))
    return Table(seen, tried, chances[first])
