"""Fit a proposal to a density, by adaptive multiple importance sampling (Cornuet and others, 2012).

Each round draws from the latest mixture, weighs the points of all the rounds together, and fits a
new mixture to them by EM.
"""

from dataclasses import replace

import numpy as np
from scipy import special, stats

from mle_vs_bayes.numerics.log_density import Array, LogpMany
from mle_vs_bayes.numerics.montecarlo.importance import effective_share, effective_size
from mle_vs_bayes.numerics.montecarlo.proposal import Proposal, StudentT

# The rounds' sizes. Only a hard density reaches the later ones, which can bear more parts.
PILOT_GROWTH = (1, 1, 1, 2, 4, 6)
# Where a tail is long, fewer rounds can miss how it widens.
LEAST_ROUNDS_WITH_TAILS = 3
# Points whose log weights exceed the usual by this much get parts of their own, with this share.
SHORTFALL, MOST_PATCHES, PATCH_WIDTH, PATCH_SHARE = 3.0, 6, 0.6, 0.12
# Effective sample sizes, as shares of the points: one that needs no more rounds, and one that
# more rounds will not rescue.
GOOD_SHARE, HOPELESS_SHARE = 0.7, 0.02
# More parts cost more than they gain, and EM settles in about so many steps.
MOST_PARTS, EM_STEPS = 6, 8
# The proposal's shares for one part that is far wider than the rest, and for the long tails.
DEFENSIVE_SHARE, TAIL_SHARE = 0.06, 0.12
# A pilot run gives the tails more, since points that never reach one cannot show it to be missed.
PILOT_TAIL_SHARE = 0.4
# A tail is long if, this many SDs out, the density has not fallen this share of a normal one's way.
FAR, FALL = 4.0, 0.7
# A tail falls only as a power if, this many SDs out, the log density has lost less than this.
VERY_FAR, LEAST_FALL = 300.0, 30.0
# A ridge is cut at these normal scores, and followed outwards in so many rounds of so many points.
RIDGE_SCORES, RIDGE_ROUNDS, RIDGE_POINTS = np.linspace(-3.5, 3.5, 15), 4, 6000


def fit_proposal(
    target: LogpMany,
    centre: Array,
    factor: Array,
    rng: np.random.Generator,
    good_share: float = GOOD_SHARE,
) -> tuple[Proposal, float]:
    """Refine a normal approximation, and also return the result's effective share.

    `factor` is any root of its covariance.
    """
    whole = StudentT.with_root(centre, factor, 10.0 + 4 * centre.size)
    tails, core = _long_tails(target, centre, factor), _defended(Proposal.of(whole), whole)
    proposals: list[Proposal] = []
    pilots, x, logps = [], np.zeros((0, centre.size)), np.zeros(0)
    for rounds, growth in enumerate(PILOT_GROWTH, start=1):
        proposals.append(core.mixed(tails, TAIL_SHARE))
        pilots.append(core.mixed(tails, PILOT_TAIL_SHARE))
        new = pilots[-1].draw(growth * (300 + 30 * centre.size), rng)
        x, logps = np.concatenate([x, new]), np.concatenate([logps, target(new)])
        sizes = np.array(PILOT_GROWTH[:rounds])[:, None] / sum(PILOT_GROWTH[:rounds])
        log_weights = logps - special.logsumexp([p.logpdf(x) for p in pilots], axis=0, b=sizes)
        shares = [effective_share(log_weights, logps - p.logpdf(x)) for p in proposals]
        # A long run can better afford a poorer proposal than a much longer pilot.
        enough = good_share / np.sqrt(growth)
        if max(shares) > enough and (not tails or rounds >= LEAST_ROUNDS_WITH_TAILS):
            break
        if rounds > 2 and effective_share(_clipped(log_weights, centre.size)) < HOPELESS_SHARE:
            break
        try:
            clipped = _clipped(log_weights, centre.size)
            whole = whole.refit(x, clipped)
            core = _defended(_mixture_by_em(x, clipped, whole), whole)
            core = _patched(core, x, logps, whole)
        except (np.linalg.LinAlgError, ValueError, ZeroDivisionError):  # Few weights are positive.
            break
    return proposals[int(np.argmax(shares))], max(shares)


def along_ridge(
    target: LogpMany, draws: Array, rng: np.random.Generator
) -> tuple[Proposal, float] | None:
    """Follow a curved ridge out from rough `draws`, with a chain of overlapping parts."""
    x, log_weights = draws, np.zeros(len(draws))
    axis, cuts = np.argmax(np.abs(stats.skew(draws))), special.ndtr(RIDGE_SCORES)
    least, shares = 10 * x.shape[1], np.sqrt(cuts[2:] - cuts[:-2])
    for _ in range(RIDGE_ROUNDS):
        weights = special.softmax(_clipped(log_weights, x.shape[1]))
        order = np.argsort(x[:, axis])
        ends = [0, *np.searchsorted(weights[order].cumsum(), cuts[1:-1]), len(x)]
        pairs = zip(ends[:-2], ends[2:], strict=True)
        slices = [order[min(first, len(x) - least) : max(last, least)] for first, last in pairs]
        try:
            parts = [replace(StudentT.fit(x[s], np.sqrt(weights[s])), nu=4.0) for s in slices]
        except (np.linalg.LinAlgError, ZeroDivisionError):
            return None
        proposal = Proposal(parts, shares / shares.sum())
        x = proposal.draw(RIDGE_POINTS, rng)
        log_weights = target(x) - proposal.logpdf(x)
        share = effective_share(log_weights)
        # Points far off the ridge would only widen the next parts.
        useful = log_weights > np.quantile(log_weights, 0.75) - 4
        x, log_weights = x[useful], log_weights[useful]
    return proposal, share


def ridges_of(factor: Array) -> Array:
    """Return, for each coordinate, the step of one SD in it with the others following."""
    covariance = factor @ factor.T
    return covariance / np.sqrt(np.diag(covariance))[:, None]


def has_heavy_tail(target: LogpMany, centre: Array, factor: Array) -> bool:
    """Is there a tail like a Cauchy's, along an axis or a ridge? No proposal would cover it."""
    steps = VERY_FAR * np.vstack([np.diag(np.linalg.norm(factor, axis=1)), ridges_of(factor)])
    logps = target(centre + np.vstack([0 * centre, steps, -steps]))
    return bool(np.any(np.isfinite(logps[1:]) & (logps[1:] > logps[0] - LEAST_FALL)))


def _patched(proposal: Proposal, x: Array, logps: Array, whole: StudentT) -> Proposal:
    """Add a part at each of the few points where it falls far short (Raftery and Bao, 2010)."""
    ratios = logps - proposal.logpdf(x)
    typical = np.median(ratios[np.argsort(logps)[-len(x) // 4 :]])
    worst = [i for i in np.argsort(ratios)[-MOST_PATCHES:] if ratios[i] - typical > SHORTFALL]
    parts = [StudentT(x[i], PATCH_WIDTH * whole.factor, 4.0) for i in worst]
    return proposal.mixed(Proposal.of(*parts) if parts else None, PATCH_SHARE)


def _clipped(log_weights: Array, dimensions: int) -> Array:
    """Level the heaviest weights, lest the fit shrink onto them (Koblents and Míguez, 2015)."""
    needed = 10 + 5 * dimensions
    levelled = needed if effective_size(log_weights) < needed else 5
    return np.minimum(log_weights - np.sort(log_weights)[-levelled], 0)


def _long_tails(target: LogpMany, centre: Array, factor: Array) -> Proposal | None:
    """Return a wide part for each side of any coordinate along whose ridge a tail is long.

    The other side gets one too: a group SD has its long tail towards 0, and a funnel's mouth
    the other way.
    """
    ridges = ridges_of(factor)
    logps = target(centre + FAR * np.vstack([0 * centre, ridges, -ridges]))
    falls = logps[0] - logps[1:].reshape(2, -1).max(axis=0)
    if not (long := np.isfinite(falls) & (falls < FALL * FAR**2 / 2)).any():
        return None
    # Widening thins a part's density by its power of the dimension.
    across = (1 + 3 / centre.size) * factor
    parts = [
        StudentT.with_root(centre + side * step, np.c_[across, step], 2.0)
        for step in 3 * ridges[long]
        for side in (1, -1)
    ]
    return Proposal(parts, special.softmax(-np.repeat(falls[long], 2) / 2))


def _mixture_by_em(x: Array, log_weights: Array, whole: StudentT) -> Proposal:
    """Fit as many parts as the points can bear, from slices along the most skewed coordinate."""
    size, nu, weights = x.shape[1], 6.0 + 2 * x.shape[1], np.exp(log_weights)
    count = int(min(effective_size(log_weights) / (3 * size * (size + 3)), MOST_PARTS))
    if count < 2:
        return Proposal.of(replace(whole, nu=nu))
    standard = (x - whole.centre) / np.linalg.norm(whole.factor, axis=1)
    along = x[:, np.argmax(np.abs(weights @ standard**3))]
    cuts = np.quantile(along, np.arange(1, count) / count, weights=weights, method="inverted_cdf")
    responsibilities = np.eye(count)[np.searchsorted(cuts, along)].T + 1e-3
    for _ in range(EM_STEPS):
        parts = [replace(StudentT.fit(x, weights * row), nu=nu) for row in responsibilities]
        mixture = Proposal(parts, responsibilities @ weights / np.sum(responsibilities @ weights))
        responsibilities = special.softmax(mixture.logpdfs(x), axis=0) + 1e-3
    return mixture


def _defended(proposal: Proposal, whole: StudentT) -> Proposal:
    """Add a part whose tails are heavier than any usual target's (Hesterberg, 1995)."""
    wide = StudentT(whole.centre, 1.3 * whole.factor, 2.0)
    return proposal.mixed(Proposal.of(wide), DEFENSIVE_SHARE)
