"""Independence Metropolis sampling, for a density of few coordinates that is costly to evaluate.

The proposal is a mixture of Student t's fitted to the density, so most of its draws are accepted.
A draw then costs one or two values, where NUTS needs several gradients.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from mle_vs_bayes.numerics.importance import StudentT, effective_share
from mle_vs_bayes.numerics.log_density import Array

# Gives the log density of each row.
type Target = Callable[[Array], Array]

MOST_ROUNDS = 5
GOOD_SHARE = 0.7
# The part of the proposal that is far wider than the rest, so that no tail is missed.
DEFENCE = 0.06
MOST_PARTS = 6


@dataclass(frozen=True)
class Proposal:
    parts: list[StudentT]
    shares: Array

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
    target: Target,
    centre: Array,
    factor: Array,
    rng: np.random.Generator,
    rounds: int = MOST_ROUNDS,
) -> tuple[Proposal, float]:
    """Refine a normal approximation. Also return its draws' worth, as a share of the target's."""
    first = StudentT(centre, np.linalg.qr(factor.T).R.T, 10.0 + 4 * centre.size)
    first = StudentT(centre, first.factor * np.sign(np.diag(first.factor)), first.nu)
    proposal, size = _defended([first], np.ones(1), first), 300 + 30 * centre.size
    tried, x, heights = [], np.zeros((0, centre.size)), np.zeros(0)
    best = proposal, 0.0
    for _ in range(rounds):
        new = proposal.draw(size, rng)
        x, heights = np.concatenate([x, new]), np.concatenate([heights, target(new)])
        share = effective_share(heights[-size:] - proposal.logpdf(new))
        tried.append(proposal)
        # An early proposal can look good only because it never saw the tails.
        best = (proposal, share) if share > 0.7 * best[1] else best
        if share > GOOD_SHARE:
            break
        logs = heights - special.logsumexp([p.logpdf(x) for p in tried], axis=0)
        try:
            proposal = _fitted(x, np.exp(np.minimum(logs - np.sort(logs)[-5], 0)))
        except (np.linalg.LinAlgError, ValueError, ZeroDivisionError):  # Few weights are positive.
            break
    return best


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
    return Proposal([*parts, wide], np.append((1 - DEFENCE) * shares, DEFENCE))


def run_chain(
    target: Target, proposal: Proposal, *, draws: int, thin: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return one chain's draws and their log densities, after a short warm-up."""
    warm_up = 25 * thin
    x = proposal.draw(warm_up + draws * thin, rng)
    heights = target(x)
    ratios, bars = (heights - proposal.logpdf(x)).tolist(), rng.exponential(size=len(x)).tolist()
    visited = [0]
    for step in range(1, len(x)):
        visited.append(step if ratios[step] + bars[step] > ratios[visited[-1]] else visited[-1])
    kept = visited[warm_up + thin - 1 :: thin]
    return x[kept], heights[kept]
