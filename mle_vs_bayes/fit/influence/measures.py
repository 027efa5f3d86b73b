"""What the prior did to each parameter: the measures, and the word for it."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import ndtr, ndtri

from mle_vs_bayes.fit.influence.propriety import unused_coordinates
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.likelihood.cutoffs import Cutoff
from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.fit.sampling.convergence import standardised
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.montecarlo.importance import pareto_k
from mle_vs_bayes.results.comparison import (
    CLEAR_SHIFT,
    CLEAR_WIDTH,
    MATERIAL_END_SHIFT,
    Curve,
    Estimate,
    Influence,
    Marginal,
)

# ArviZ's defaults for the diagnostic.
POWERS = (0.99, 1.01)
# A credible interval this much narrower than the confidence interval is mostly the prior's.
DECIDING_WIDTH = 0.25
# The prior predictive tail area that is a conflict. It is below 0.05, since every row is tested.
CONFLICT_P = 0.02
# The total variation distance at which a discrete posterior has clearly moved.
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
    sensitivities: list[Array] = []
    tails: list[float] = []
    for component in (log_prior, log_likelihood):
        if is_constant(component):
            sensitivities.append(np.full(len(columns), np.nan))  # No power changes it.
            continue
        centred = component - component.mean()
        weights = [np.exp((power - 1) * centred) for power in POWERS]
        tails += map(pareto_k, weights)
        # A likelihood that is 1 at many draws, as under separation, has no tail to smooth.
        with suppress(ValueError):
            weights = [np.exp(array_stats.power_scale_lw(centred, p, axis=(0, 1))) for p in POWERS]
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


def conflict_p(estimate: Estimate, prior_draws: Array, prior: Curve, cutoff: Cutoff) -> float:
    """Return the two-sided chance of an MLE this far out, were the truth drawn from the prior.

    This approximates Box's prior predictive check. Given the truth, the signed root of the profile
    deviance is close to standard normal, even where the likelihood is skewed.
    """
    values, relative = np.array(estimate.likelihood.x), np.array(estimate.likelihood.y)
    usable = estimate.status in ("ok", "approximate") and not estimate.discrete and values.size > 1
    if not usable or np.isnan(prior_draws).any():
        return np.nan
    roots = np.sign(estimate.value - values) * np.sqrt(-2 * np.log(np.maximum(relative, 1e-300)))
    # Under the t cutoff the root is wider than standard normal, by the same factor as the cutoff.
    roots *= ndtri((1 + cutoff.ci_prob) / 2) / np.sqrt(cutoff.deviance)
    below = float(np.mean(ndtr(np.interp(prior_draws, values, roots))))
    tail = 2 * min(below, 1 - below)
    # The end of a half-normal or uniform prior is no tail: its density is as high as anywhere.
    by_density = _normal_tail_of_density(estimate, prior_draws, prior)
    return by_density if by_density > 5 * tail else tail


def _normal_tail_of_density(estimate: Estimate, prior_draws: Array, prior: Curve) -> float:
    """Return the tail area beyond where a normal has the density that the prior gave this MLE."""
    x, curve = np.array(prior.x), estimate.likelihood
    relative = np.interp(x, curve.x, curve.y, left=0, right=0)
    if not relative.any():
        return np.nan
    density = np.trapezoid(relative * prior.y, x) / np.trapezoid(curve.y, curve.x)
    spread = np.hypot(np.ptp(np.quantile(prior_draws, ndtr([-2, 2]))) / 4, estimate.se)
    standard = min(density * spread * np.sqrt(2 * np.pi), 1)
    return float(2 * ndtr(-np.sqrt(-2 * np.log(standard))))


def classify(
    estimate: Estimate, marginal: Marginal, *, measured_at_bound: bool = False
) -> Influence:
    """Say whether the data dominate, the prior matters, they conflict, or the prior decides.

    With `measured_at_bound`, an MLE on a bound is read like any other, by its `end_shift`.
    A default prior stands for nobody's knowledge, so there is none for the data to contradict.
    """
    if estimate.status in ("latent", "unsupported", "failed"):
        return "unknown"
    ordinary = estimate.status in ("ok", "approximate")
    if estimate.discrete:
        return _classify_discrete(estimate, marginal) if ordinary else "prior decides"
    unmoved = not (marginal.moved or np.isnan(marginal.end_shift))
    apart = marginal.lower > estimate.upper or marginal.upper < estimate.lower
    if apart and not (unmoved or marginal.default_prior):
        return "conflict"
    if not (ordinary or measured_at_bound):
        return "prior decides"
    span = np.float64(estimate.upper - estimate.lower)
    width = (marginal.upper - marginal.lower) / span
    pulled = abs(marginal.mode - estimate.value) / np.float64(estimate.se) >= CLEAR_SHIFT
    if unmoved and not (marginal.others_kept and pulled):
        # A prior that was kept is cleared only if the two fits come out alike.
        unlike = marginal.zero == "kept" or abs(width - 1) > 2 * MATERIAL_END_SHIFT
        return "unknown" if marginal.others_kept and unlike else "data dominate"
    # With no flat-prior posterior to go by, only a plain pull shows that the prior matters.
    plain = apart or pulled or (marginal.prior_kept and width < CLEAR_WIDTH)
    if np.isnan(marginal.end_shift) and not plain:
        return "unknown"
    if marginal.conflict_p < CONFLICT_P and not marginal.default_prior:
        return "conflict"
    # An open interval makes any width look tiny, though the data do place the peak.
    return "prior decides" if width < DECIDING_WIDTH and np.isfinite(span) else "prior matters"


def _classify_discrete(estimate: Estimate, marginal: Marginal) -> Influence:
    """Compare the posterior with what it would be under flat priors."""
    if marginal.switches:
        return "prior decides"
    prior, posterior, flat = (
        dict(zip(curve.x, curve.y, strict=True))
        for curve in (marginal.prior_curve, marginal.probabilities, marginal.flat_probabilities)
    )
    if not flat:
        return "unknown"
    moved = sum(abs(posterior.get(x, 0) - flat.get(x, 0)) for x in {*posterior, *flat}) / 2
    if moved < CLEAR_CHANGE_IN_PROBABILITY:
        return "data dominate"
    supported = sum(p for value, p in prior.items() if estimate.lower <= value <= estimate.upper)
    stated = prior and not marginal.default_prior
    return "conflict" if stated and supported < CONFLICT_P else "prior matters"


def switches(likelihood: Likelihood, mle: MLEFit, position: int, marginal: Marginal) -> bool:
    """Do this discrete quantity's likely values differ in which other parameters are in use?

    Its posterior then rests on how widely those parameters' priors are spread, whatever the data.
    """
    space, curve = likelihood.space, mle.result.estimates[position].likelihood
    if space.states is None or not (space.size and curve.x):
        return False
    x = space.unconstrain_inside(mle.points[0])
    values = [likelihood.quantity_values(x, state)[position] for state in space.states]
    patterns = dict(
        zip(values, map(bytes, unused_coordinates(likelihood, mle, space.states)), strict=True)
    )
    likely = set()
    for side in (curve, marginal.probabilities):
        shares: dict[bytes, float] = defaultdict(float)
        for value, weight in zip(side.x, side.y, strict=True):
            shares[patterns.get(value, b"")] += weight / sum(side.y)
        likely |= {key for key, share in shares.items() if share >= CLEAR_CHANGE_IN_PROBABILITY}
    return len(likely) > 1


def joint_shift(likelihood: Likelihood, mle: MLEFit, modes: Array) -> float:
    """Return the root of the deviance at the MAP: the most that any linear combination moved."""
    space, point = likelihood.space, {name: np.array(v) for name, v in mle.points[0].items()}
    listed = [
        (q, mode)
        for q, mode in zip(likelihood.quantities, modes, strict=True)
        if q.variable in space.slices
    ]
    if len(listed) < sum(point[name].size for name in space.slices):
        return np.nan
    for quantity, mode in listed:
        point[quantity.variable].flat[quantity.index] = mode
    drop = mle.result.log_likelihood - likelihood.logp(mle.state).value(space.unconstrain(point))
    return float(np.sqrt(2 * max(drop, 0))) if np.isfinite(drop) else np.nan
