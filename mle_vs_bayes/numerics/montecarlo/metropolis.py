"""Independence Metropolis sampling, for a density of few coordinates that is costly to evaluate.

The proposal is a mixture of Student t's fitted to the density, so most of its draws are accepted.
A draw then costs one or two values, where NUTS needs several gradients.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.montecarlo.importance import StudentT

# Gives the log density of each row.
type Target = Callable[[Array], Array]

MOST_ROUNDS = 5
# Where a tail is long, fewer rounds can miss how it widens.
LEAST_ROUNDS_WITH_TAILS = 3
# What a proposal's draw is worth, as a share of an independent one.
GOOD_SHARE, LEAST_SHARE = 0.7, 0.06
MOST_PARTS = 6
# The proposal's shares for one part that is far wider than the rest, and for the long tails.
DEFENCE = 0.06
TAILS = 0.12
# A pilot run gives the tails more, since points that never reach one cannot show it to be missed.
PILOT_TAILS = 0.4
# A tail is long if, this many SDs out, the density has not fallen this share of a normal one's way.
FAR, FALL = 4.0, 0.7
WARM_UP = 25
# A stay of 20 in 4,000 draws can move the end of a 95% interval by about 0.1 SD.
LONGEST_STAY = 20
MOST_DOUBLINGS = 3


@dataclass(frozen=True)
class Proposal:
    parts: list[StudentT]
    shares: Array

    def mixed(self, other: "Proposal | None", share: float) -> "Proposal":
        """Give a share to another proposal, if there is one."""
        if other is None:
            return self
        shares = np.append((1 - share) * self.shares, share * other.shares)
        return Proposal([*self.parts, *other.parts], shares)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """Return independent draws."""
        which = rng.choice(len(self.parts), size, p=self.shares)
        x = rng.standard_normal((size, self.parts[0].centre.size))
        for i, part in enumerate(self.parts):
            radius = np.sqrt(part.nu / rng.chisquare(part.nu, (np.sum(which == i), 1)))
            x[which == i] = part.centre + radius * x[which == i] @ part.factor.T
        return x

    def logpdfs(self, x: Array) -> Array:
        return np.log(self.shares)[:, None] + [part.logpdf(x) for part in self.parts]

    def logpdf(self, x: Array) -> Array:
        return special.logsumexp(self.logpdfs(x), axis=0)


def fit_proposal(
    target: Target, centre: Array, factor: Array, rng: np.random.Generator
) -> tuple[Proposal, float]:
    """Refine a normal approximation. Also return its draws' worth, as a share of the target's."""
    first = StudentT(centre, _triangular(factor), 10.0 + 4 * centre.size)
    tails = _long_tails(target, centre, factor)
    core = _defended([first], np.ones(1), first)
    proposals, pilots, x, heights = [], [], np.zeros((0, centre.size)), np.zeros(0)
    for rounds in range(1, MOST_ROUNDS + 1):
        proposals.append(core.mixed(tails, TAILS))
        pilots.append(core.mixed(tails, PILOT_TAILS))
        new = pilots[-1].draw(300 + 30 * centre.size, rng)
        x, heights = np.concatenate([x, new]), np.concatenate([heights, target(new)])
        logs = heights - special.logsumexp([p.logpdf(x) for p in pilots], axis=0, b=1 / rounds)
        shares = [_worth(logs, heights - p.logpdf(x)) for p in proposals]
        if max(shares) > GOOD_SHARE and (not tails or rounds >= LEAST_ROUNDS_WITH_TAILS):
            break
        if rounds > 1 and max(shares) < LEAST_SHARE / 3:
            break
        try:
            core = _fitted(x, np.exp(np.minimum(logs - np.sort(logs)[-5], 0)))
        except (np.linalg.LinAlgError, ValueError, ZeroDivisionError):  # Few weights are positive.
            break
    return proposals[int(np.argmax(shares))], max(shares)


def _long_tails(target: Target, centre: Array, factor: Array) -> Proposal | None:
    """Return a wide part for each side of any coordinate along whose ridge a tail is long.

    The other side gets one too: a group SD has its long tail towards 0, and a funnel's mouth
    the other way.
    """
    covariance = factor @ factor.T
    ridges = covariance / np.sqrt(np.diag(covariance))[:, None]
    heights = target(centre + FAR * np.vstack([0 * centre, ridges, -ridges]))
    falls = heights[0] - heights[1:].reshape(2, -1).max(axis=0)
    if not (long := falls < FALL * FAR**2 / 2).any():
        return None
    # Widening thins a part's density by its power of the dimension.
    across = (1 + 3 / centre.size) * factor
    parts = [
        StudentT(centre + side * step, _triangular(np.c_[across, step]), 2.0)
        for step in 3 * ridges[long]
        for side in (1, -1)
    ]
    return Proposal(parts, special.softmax(-np.repeat(falls[long], 2) / 2))


def _triangular(factor: Array) -> Array:
    """Return the Cholesky factor of factor @ factor.T, without squaring its condition."""
    lower = np.linalg.qr(factor.T).R.T
    return lower * np.sign(np.diag(lower))


def _worth(log_weights: Array, log_ratios: Array) -> float:
    """Return Kish's share for a proposal q, from weighted points and log(target / q) at them."""
    total, squares = special.logsumexp([log_weights, log_weights + log_ratios], axis=1)
    return float(np.nan_to_num(np.exp(2 * total - squares) / log_weights.size))


def _fitted(x: Array, weights: Array) -> Proposal:
    """Fit a mixture by EM, from slices along the most skewed coordinate."""
    size, effective = x.shape[1], weights.sum() ** 2 / (weights @ weights)
    whole = StudentT.fit(x, weights)
    count = int(np.clip(effective / (3 * size * (size + 3)), 1, MOST_PARTS))
    standard = (x - whole.centre) / np.linalg.norm(whole.factor, axis=1)
    along = x[:, np.argmax(np.abs(weights @ standard**3))]
    cuts = np.quantile(along, np.arange(1, count) / count, weights=weights, method="inverted_cdf")
    belongs = np.eye(count)[np.searchsorted(cuts, along)].T + 1e-3
    for _ in range(8):
        parts = [StudentT.fit(x, weights * row) for row in belongs]
        parts = [StudentT(part.centre, part.factor, 6.0 + 2 * size) for part in parts]
        shares = belongs @ weights / np.sum(belongs @ weights)
        belongs = special.softmax(Proposal(parts, shares).logpdfs(x), axis=0) + 1e-3
    return _defended(parts, shares, whole)


def _defended(parts: list[StudentT], shares: Array, whole: StudentT) -> Proposal:
    wide = StudentT(whole.centre, 1.3 * whole.factor, 2.0)
    return Proposal(parts, shares).mixed(Proposal([wide], np.ones(1)), DEFENCE)


def run_chains(
    target: Target,
    proposal: Proposal,
    *,
    chains: int,
    draws: int,
    thin: int,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Return draws and their log densities by chain, thinned further while any chain sticks."""
    warm_up, rows = WARM_UP * thin, np.arange(chains)[:, None]
    x = np.zeros((chains, 0, proposal.parts[0].centre.size))
    records = np.zeros((3, chains, 0))
    for step in (thin * 2**doublings for doublings in range(MOST_DOUBLINGS + 1)):
        new = proposal.draw(chains * (warm_up + draws * step - x.shape[1]), rng)
        found = target(new)
        more = np.array([found, found - proposal.logpdf(new), rng.exponential(size=len(new))])
        x = np.hstack([x, new.reshape(chains, -1, x.shape[2])])
        heights, log_ratios, bars = records = np.dstack([records, more.reshape(3, chains, -1)])
        kept = np.array(list(map(_visits, log_ratios, bars)))[:, warm_up + step - 1 :: step]
        if max(np.bincount(visits).max() for visits in kept) <= max(LONGEST_STAY, kept.size / 200):
            break
    return x[rows, kept], heights[rows, kept]


def _visits(log_ratios: Array, bars: Array) -> list[int]:
    """Return which proposal the chain is at after each step."""
    ratios, visited = log_ratios.tolist(), [0]
    for step, bar in enumerate(bars.tolist()[1:], start=1):
        visited.append(step if ratios[step] + bar > ratios[visited[-1]] else visited[-1])
    return visited
