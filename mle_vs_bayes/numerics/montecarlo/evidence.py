"""The integral of a density, by importance sampling and by bridge sampling.

Both work in coordinates that are whitened by the density's curvature, so that only the departure
from a normal has to be learnt from points, even in hundreds of dimensions.
"""

from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats
from scipy.optimize import brentq
from scipy.special import expit, logsumexp

from mle_vs_bayes.numerics.log_density import (
    ZERO_EIGENVALUE,
    Array,
    LogDensity,
    LogpMany,
    curvature_at,
)
from mle_vs_bayes.numerics.montecarlo.importance import effective_share
from mle_vs_bayes.numerics.montecarlo.proposal import Proposal, StudentT, quasi_random

# An estimate from points whose effective sample size is below this has no honest error.
LEAST_EFFECTIVE = 30


@dataclass(frozen=True)
class LogIntegral:
    """The log of an integral, with its Monte Carlo standard error."""

    value: float
    mcse: float

    def agrees_with(self, other: "LogIntegral", slack: float = 0.0) -> bool:
        return bool(abs(self.value - other.value) < slack + 4 * np.hypot(self.mcse, other.mcse))


@dataclass(frozen=True)
class ImportanceSample:
    """Points in independent batches, with the log of the density over the proposal's at each."""

    x: Array
    log_weights: Array

    @property
    def share(self) -> float:
        return effective_share(self.log_weights)

    @property
    def reliable(self) -> bool:
        return self.share * len(self.x) >= LEAST_EFFECTIVE

    @property
    def integral(self) -> LogIntegral:
        value = logsumexp(self.log_weights) - np.log(len(self.x))
        return LogIntegral(float(value), _relative_error(np.exp(self.log_weights - value)))


def laplace_frame(logp: LogDensity, x: Array) -> StudentT | None:
    """Return the centre `x` with the widths that the curvature gives, if it bends every way."""
    curvature = curvature_at(logp, x, logp.evaluate(x)[1])
    if not np.all(curvature.values > ZERO_EIGENVALUE):
        return None
    return StudentT.with_root(x, curvature.covariance_factor())


def importance_sample(
    target: LogpMany, frame: StudentT, proposal: Proposal, count: int, seed: int
) -> ImportanceSample:
    """Weigh `count` quasi-random points, a power of 2, from a proposal in a frame's coordinates.

    A seed always gives the same pattern of points.
    """
    u, log_proposal = quasi_random(proposal, count, _batches(count), seed)
    x = frame.located(u)
    return ImportanceSample(x, target(x) - log_proposal + frame.log_volume)


def bridge_sample(logp: LogDensity, chains: Array, count: int, seed: int) -> LogIntegral | None:
    """Integrate a density, given chains of draws from it. None if no proposal overlaps them.

    This is the optimal bridge of Meng and Wong (1996), with Frühwirth-Schnatter's (2004) error.
    The first half of each chain shapes the proposal, and up to `count` of the rest are bridged to
    as many of its points.
    """
    size, half = chains.shape[2], chains.shape[1] // 2
    early = chains[:, :half].reshape(-1, size)
    late = chains[:, half :: -(-len(chains) * half // count)]
    centre = early.mean(axis=0)
    frames = [StudentT(centre, np.diag(early.std(axis=0))), laplace_frame(logp, centre)]
    fits = [frame.refit(early) for frame in frames if frame]
    draws = late.reshape(-1, size)
    frame = max(fits, key=lambda fit: Proposal.around(fit).logpdf(draws).mean())
    standard = Proposal.around(StudentT(np.zeros(size), np.eye(size)))
    sample = importance_sample(logp.logp_many, frame, standard, count, seed)
    theirs = (logp.logp_many(draws) - Proposal.around(frame).logpdf(draws)).reshape(late.shape[:2])
    if not (np.isfinite(theirs).all() and np.isfinite(sample.log_weights).any()):
        return None

    ess = _chain_ess(theirs)
    odds = np.log(ess / count)

    def overlaps(value: float) -> tuple[Array, Array]:
        return expit(odds + sample.log_weights - value), expit(value - theirs - odds)

    def imbalance(value: float) -> float:
        proposed, drawn = overlaps(value)
        return float(count * proposed.mean() - ess * drawn.mean())

    ends = theirs.min() - 50, max(theirs.max(), sample.log_weights.max()) + 50
    value = brentq(imbalance, *ends, xtol=1e-9)
    proposed, drawn = overlaps(value)
    if proposed.sum() < LEAST_EFFECTIVE:
        return None
    errors = (
        _relative_error(proposed),
        drawn.std() / drawn.mean() / np.sqrt(_chain_ess(drawn)),
    )
    bridged, direct = LogIntegral(value, float(np.hypot(*errors))), sample.integral
    # In a few dimensions the quasi-random points alone do better, once the draws vouch for them.
    better = sample.share > 0.3 and direct.mcse < bridged.mcse and direct.agrees_with(bridged)
    return direct if better else bridged


def log_mean(chains: Array) -> LogIntegral | None:
    """Average over chains of draws, given each value's log. None if too few of them count."""
    if not effective_share(chains.ravel()) * chains.size >= LEAST_EFFECTIVE:
        return None
    value = logsumexp(chains) - np.log(chains.size)
    ratios = np.exp(chains - value)
    return LogIntegral(float(value), float(ratios.std() / np.sqrt(_chain_ess(ratios))))


def _batches(count: int) -> int:
    """Longer batches are spread more evenly, and more of them give a surer error."""
    return 16 if count >= 512 else 8


def _relative_error(values: Array) -> float:
    means = values.reshape(_batches(len(values)), -1).mean(axis=1)
    return float(means.std(ddof=1) / np.sqrt(len(means)) / means.mean())


def _chain_ess(chains: Array) -> float:
    return float(np.fmin(array_stats.ess(chains - chains.mean(), method="mean"), chains.size))
