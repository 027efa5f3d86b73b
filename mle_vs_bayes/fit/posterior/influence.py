"""What the prior did to each parameter: the measures, and the word for it."""

from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import ndtr, ndtri

from mle_vs_bayes.fit.likelihood.cutoffs import Cutoff
from mle_vs_bayes.fit.sampling.convergence import standardised
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.results.comparison import Estimate, Influence, Marginal

# ArviZ's defaults: the powers for the diagnostic, and the value above which it flags a parameter.
POWERS = (0.99, 1.01)
SENSITIVE = 0.05
# Shifts are in standard errors; widths are credible over confidence intervals.
CLEAR_SHIFT, SLIGHT_SHIFT = 0.3, 0.1
DECIDING_WIDTH, CLEAR_WIDTH, SLIGHT_WIDTH = 0.25, 0.7, 0.9
CONFLICT_P = 0.02
CLEAR_CHANGE_IN_PROBABILITY = 0.1


@dataclass(frozen=True)
class PowerScaling:
    """ArviZ's sensitivity of each row to prior and likelihood, and the worst Pareto k."""

    prior: Array
    likelihood: Array
    pareto_k: float


def power_scaling(quantities: Array, log_prior: Array, log_likelihood: Array) -> PowerScaling:
    """Reweight the draws to raise prior and likelihood to powers near 1."""
    columns = [standardised(quantities[:, :, i]) for i in range(quantities.shape[2])]
    sensitivities, tails = [], []
    for component in (log_prior, log_likelihood):
        if is_constant(component):
            sensitivities.append(np.zeros(len(columns)))
            continue
        centred = component - component.mean()
        weights = [
            np.exp(array_stats.power_scale_lw(centred, power, axis=(0, 1))) for power in POWERS
        ]
        tails += [array_stats.pareto_khat(np.exp((p - 1) * centred), tail="right") for p in POWERS]
        sensitivities.append(
            np.array(
                [
                    array_stats.power_scale_sense(c, *weights, *POWERS) if np.ptp(c) > 0 else np.nan
                    for c in columns
                ]
            )
        )
    return PowerScaling(sensitivities[0], sensitivities[1], float(max(tails, default=np.nan)))


def is_constant(log_density: Array) -> bool:
    """Is there so little variation that ArviZ could not fit a tail to the weights?"""
    low, high = np.quantile(log_density, [0.02, 0.98])
    return bool(
        min(log_density.max() - high, low - log_density.min()) < 1e-12 and high - low < 1e-6
    )


def conflict_p(estimate: Estimate, prior_draws: Array, cutoff: Cutoff) -> float:
    """Return the two-sided chance of an MLE this far out, were the truth drawn from the prior.

    This approximates Box's prior predictive check. Given the truth, the signed root of the profile
    deviance is close to standard normal, even where the likelihood is skewed.
    """
    values, heights = np.array(estimate.likelihood.x), np.array(estimate.likelihood.y)
    usable = estimate.status == "ok" and not estimate.discrete and values.size > 1
    if not usable or np.isnan(prior_draws).any():
        return np.nan
    roots = np.sign(estimate.value - values) * np.sqrt(-2 * np.log(np.maximum(heights, 1e-300)))
    # Under the t cutoff the root is wider than standard normal, by the same factor as the cutoff.
    roots *= ndtri((1 + cutoff.ci_prob) / 2) / np.sqrt(cutoff.deviance)
    below = float(np.mean(ndtr(np.interp(prior_draws, values, roots))))
    return 2 * min(below, 1 - below)


def classify(estimate: Estimate, marginal: Marginal, *, trust_sensitivity: bool) -> Influence:
    """Say whether the data dominate, the prior matters, they conflict, or the prior decides."""
    if estimate.status in ("unsupported", "failed"):
        return "unknown"
    if estimate.status != "ok":
        return "prior decides"
    if estimate.discrete:
        return _classify_discrete(estimate, marginal)
    span = np.float64(estimate.upper - estimate.lower)
    width = (marginal.upper - marginal.lower) / span
    centre = marginal.mean if np.isnan(marginal.mode) else marginal.mode
    shift = abs(centre - estimate.value) / (
        np.float64(estimate.se) if estimate.se > 0 else span / 4
    )
    sensitive = trust_sensitivity and marginal.prior_sensitivity >= SENSITIVE
    if np.isnan(shift) and np.isnan(width):
        return "unknown"
    if not (
        shift >= CLEAR_SHIFT
        or width < CLEAR_WIDTH
        or (sensitive and (shift >= SLIGHT_SHIFT or width < SLIGHT_WIDTH))
    ):
        return "data dominate"
    if marginal.conflict_p < CONFLICT_P:
        return "conflict"
    # An open interval makes any width look tiny, though the data do place the peak.
    return "prior decides" if width < DECIDING_WIDTH and np.isfinite(span) else "prior matters"


def _classify_discrete(estimate: Estimate, marginal: Marginal) -> Influence:
    """Compare the posterior with what it would be if every value were equally probable a priori."""
    prior = dict(zip(marginal.prior_curve.x, marginal.prior_curve.y, strict=True))
    if not prior:
        return "unknown"
    supported = sum(p for value, p in prior.items() if estimate.lower <= value <= estimate.upper)
    if prior.get(estimate.value, 0) == 0:
        return "conflict" if supported < CONFLICT_P else "prior matters"
    posterior = np.array(marginal.probabilities.y)
    neutral = posterior / [prior.get(value) or np.inf for value in marginal.probabilities.x]
    if np.abs(posterior - neutral / neutral.sum()).sum() / 2 < CLEAR_CHANGE_IN_PROBABILITY:
        return "data dominate"
    return "conflict" if supported < CONFLICT_P else "prior matters"
