"""What is asked of a sampler, and what it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.sampling.convergence import LEAST_ESS, Diagnostics
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.results.comparison import Curve, SamplerReport


@dataclass(frozen=True)
class Request:
    """The draws that are wanted from each chain, and how many chains may run at a time.

    Without `effects`, latent variables that no row needs may be left at their starts.
    """

    chains: int
    draws: int
    cores: int = 1
    effects: bool = True

    @property
    def total(self) -> int:
        return self.chains * self.draws

    @property
    def too_few(self) -> bool:
        """Might sound chains of this length fail the check of their effective sample size?"""
        return self.total < 4 * LEAST_ESS


@dataclass(frozen=True)
class Draws:
    """Posterior draws, with chains one after another along the first axis.

    `quantities` is laid out by chain, draw and quantity. `exact` holds their values in each
    discrete state and the states' probabilities, when those are the whole posterior.
    """

    sampling: SamplerReport
    parameters: Values = field(default_factory=dict)
    quantities: Array = field(default_factory=lambda: np.zeros((0, 0, 0)))
    stats: Mapping[str, Array] = field(default_factory=dict)
    diagnostics: Diagnostics | None = None
    x: Array | None = None
    states: Array | None = None
    logp: Array | None = None
    exact: tuple[Array, Array] | None = None


def tally(values: Array, weights: Array | Sequence[float]) -> Curve:
    """Return the probability of each distinct value."""
    distinct, which = np.unique(values, return_inverse=True)
    totals = np.bincount(which, weights)
    return Curve(tuple(distinct.tolist()), tuple((totals / totals.sum()).tolist()))
