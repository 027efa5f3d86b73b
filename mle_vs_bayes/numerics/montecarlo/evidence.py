"""The integral of a density, by importance sampling and by bridge sampling.

Both work in coordinates that are whitened by the density's curvature, so that only the departure
from a normal has to be learnt from points, even in hundreds of dimensions.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from arviz_stats.base import array_stats
from scipy.optimize import brentq
from scipy.special import expit, logsumexp

from mle_vs_bayes.numerics.log_density import NULL, Array, LogDensity, curvature_at
from mle_vs_bayes.numerics.montecarlo.importance import (
    StudentT,
    effective_share,
    mixture,
)
from mle_vs_bayes.numerics.montecarlo.metropolis import Target

# An estimate from points that are worth fewer independent ones than this has no honest error.
LEAST_EFFECTIVE = 30
_PARTS = 4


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
    if not np.all(curvature.values > NULL):
        return None
    root = np.linalg.qr(curvature.covariance_factor().T).R.T
    return StudentT(x, root * np.sign(np.diag(root)))


def fit_shape(u: Array, weights: Array) -> StudentT:
    """Match the moments of whitened points, as far as they differ from a sphere's beyond noise."""
    size, effective = u.shape[1], weights.sum() ** 2 / (weights @ weights)
    centre = np.average(u, axis=0, weights=weights)
    covariance = (u - centre).T * weights @ (u - centre) / weights.sum()
    # The shrinkage of Ledoit and Wolf (2004), with the noise that normal points would have.
    sphere = np.eye(size) * np.trace(covariance) / size
    noise = (np.trace(covariance) ** 2 + np.sum(covariance**2)) / effective
    share = noise / max(np.sum((covariance - sphere) ** 2), noise)
    return StudentT(centre, np.linalg.cholesky(share * sphere + (1 - share) * covariance))


def within(frame: StudentT, shape: StudentT) -> StudentT:
    """Carry a shape from whitened coordinates to the density's own."""
    return StudentT(frame.centre + frame.factor @ shape.centre, frame.factor @ shape.factor)


def importance_sample(target: Target, around: StudentT, count: int, seed: int) -> ImportanceSample:
    """Weigh `count` quasi-random points, a power of 2. A seed always gives the same pattern."""
    u, log_density = _pattern(around.centre.size, count, seed)
    x = around.centre + u @ around.factor.T
    return ImportanceSample(x, target(x) - log_density + _log_volume(around))


def bridge_sample(
    target: Target, logp: LogDensity, chains: Array, count: int, seed: int
) -> LogIntegral | None:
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
    fits = [within(f, fit_shape(f.standardised(early), np.ones(len(early)))) for f in frames if f]
    draws = late.reshape(-1, size)
    around = max(fits, key=lambda fit: _log_proposal(fit, draws).mean())
    sample = importance_sample(target, around, count, seed)
    theirs = (target(draws) - _log_proposal(around, draws)).reshape(late.shape[:2])
    if not (np.isfinite(theirs).all() and np.isfinite(sample.log_weights).any()):
        return None

    worth = _effective(theirs)
    odds = np.log(worth / count)

    def overlaps(value: float) -> tuple[Array, Array]:
        return expit(odds + sample.log_weights - value), expit(value - theirs - odds)

    def imbalance(value: float) -> float:
        proposed, drawn = overlaps(value)
        return float(count * proposed.mean() - worth * drawn.mean())

    ends = theirs.min() - 50, max(theirs.max(), sample.log_weights.max()) + 50
    value = brentq(imbalance, *ends, xtol=1e-9)
    proposed, drawn = overlaps(value)
    if proposed.sum() < LEAST_EFFECTIVE:
        return None
    errors = (
        _relative_error(proposed),
        drawn.std() / drawn.mean() / np.sqrt(_effective(drawn)),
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
    return LogIntegral(float(value), float(ratios.std() / np.sqrt(_effective(ratios))))


def _batches(count: int) -> int:
    """Longer batches are spread more evenly, and more of them give a surer error."""
    return 16 if count >= 512 else 8


def _relative_error(values: Array) -> float:
    means = values.reshape(_batches(len(values)), -1).mean(axis=1)
    return float(means.std(ddof=1) / np.sqrt(len(means)) / means.mean())


def _effective(chains: Array) -> float:
    return float(np.fmin(array_stats.ess(chains - chains.mean(), method="mean"), chains.size))


def _parts(size: int) -> list[StudentT]:
    """Nearly normal parts, and wider ones for tails such as a group SD's log has towards 0."""
    shapes = [(1.0, 8.0 + 4 * size)] * (_PARTS - 2) + [(1 + 1.2 / np.sqrt(size), 4.0), (2.0, 1.0)]
    return [StudentT(np.zeros(size), width * np.eye(size), nu) for width, nu in shapes]


@lru_cache(maxsize=2)
def _pattern(size: int, count: int, seed: int) -> tuple[Array, Array]:
    rng, number = np.random.default_rng(seed), _batches(count)
    batches = [mixture(_parts(size), count // number // _PARTS, rng) for _ in range(number)]
    u, log_sum = (np.concatenate(column) for column in zip(*batches, strict=True))
    return u, log_sum - np.log(_PARTS)


def _log_proposal(around: StudentT, x: Array) -> Array:
    u = around.standardised(x)
    parts = [part.logpdf(u) for part in _parts(x.shape[1])]
    return logsumexp(parts, axis=0) - np.log(_PARTS) - _log_volume(around)


def _log_volume(around: StudentT) -> float:
    return float(np.log(np.diag(around.factor)).sum())
