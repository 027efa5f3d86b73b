"""The meta-analysis model: groups whose true effects are normal around mu, with SD tau."""

from dataclasses import dataclass

import numpy as np

from mle_vs_bayes.fit.hierarchy.likelihood import MarginalLikelihood
from mle_vs_bayes.lessons.bench import Bench
from mle_vs_bayes.numerics.log_density import Array


@dataclass(frozen=True)
class Pooling:
    """What follows from one value of tau, under a flat prior on mu.

    `profile` is the log-likelihood with mu at its best, and `averaged` with mu integrated out.
    The arrays describe each group's true effect, whose posterior is normal.
    """

    mu: float
    profile: float
    averaged: float
    weights: Array
    means: Array
    sds: Array


def pool(bench: Bench, tau: float) -> Pooling:
    # The log-likelihood is a parabola in mu, and the effects are linear in it: two points fix both.
    (height, slope, means), (_, next_slope, next_means) = (given(bench, mu, tau) for mu in (0, 1))
    precision, borrowed = slope - next_slope, next_means - means
    mu = slope / precision
    profile = height + slope * mu / 2
    return Pooling(
        mu=mu,
        profile=profile,
        averaged=profile + np.log(2 * np.pi / precision) / 2,
        weights=1 - borrowed,
        means=means + borrowed * mu,
        sds=np.sqrt(borrowed * tau**2 + borrowed**2 / precision),
    )


def given(bench: Bench, mu: float, tau: float) -> tuple[float, float, Array]:
    """Return the marginal log-likelihood, its slope along mu, and each true effect's mean."""
    likelihood, point = bench.pipeline.likelihood, np.array([mu, tau], dtype=float)
    assert isinstance(likelihood, MarginalLikelihood) and likelihood.integral
    height, gradient = likelihood.integral.evaluate(point)
    standardised = likelihood.integral.conditional(point)
    assert standardised
    return height, gradient[0], mu + tau * standardised[0]
