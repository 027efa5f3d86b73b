"""Independence Metropolis sampling, for a density of few coordinates that is costly to evaluate.

With a proposal that is fitted to the density, most draws are accepted. A draw then costs one or
two values, where NUTS needs several gradients.
"""

from typing import Protocol

import numpy as np

from mle_vs_bayes.numerics.log_density import Array, LogpMany

# A chain forgets its start at its first few acceptances.
WARM_UP = 25
# A stay of 20 in 4,000 draws can move the end of a 95% interval by about 0.1 SD.
LONGEST_STAY = 20
# A chain that still sticks when eight times as long, or thinned so far, is left to fail its checks.
MOST_DOUBLINGS, MOST_THINNING = 3, 100
# A point that is proposed this many times too seldom is missed, as this share of them may be.
SHORTFALL, MOST_MISSED = 100, 0.002


class Independent(Protocol):
    """A distribution to propose from."""

    def draw(self, size: int, rng: np.random.Generator) -> Array: ...

    def logpdf(self, x: Array) -> Array: ...


def run_chains(
    target: LogpMany,
    proposal: Independent,
    *,
    chains: int,
    draws: int,
    thin: int,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Return draws and their log densities by chain, thinned further while any chain sticks."""
    warm_up, rows = WARM_UP * thin, np.arange(chains)[:, None]
    x = np.zeros((chains, 0, proposal.draw(0, rng).shape[1]))
    records = np.zeros((3, chains, 0))
    for step in (thin * 2**doublings for doublings in range(MOST_DOUBLINGS + 1)):
        new = proposal.draw(chains * (warm_up + draws * step - x.shape[1]), rng)
        found = target(new)
        more = np.array([found, found - proposal.logpdf(new), rng.exponential(size=len(new))])
        x = np.hstack([x, new.reshape(chains, -1, x.shape[2])])
        logps, log_ratios, slacks = records = np.dstack([records, more.reshape(3, chains, -1)])
        kept = np.array(list(map(_visits, log_ratios, slacks)))[:, warm_up + step - 1 :: step]
        stay = max(np.bincount(visits).max() for visits in kept)
        if stay <= max(LONGEST_STAY, kept.size / 200) or 2 * step > MOST_THINNING:
            break
    return x[rows, kept], logps[rows, kept]


def misses(target: LogpMany, proposal: Independent, draws: Array) -> bool:
    """Have another sampler's `draws` gone where it hardly does, as down a curved ridge?

    Its own chains could not tell, since they would never get there.
    """
    ratios = target(draws) - proposal.logpdf(draws)
    return bool(np.mean(ratios > np.median(ratios) + np.log(SHORTFALL)) > MOST_MISSED)


def _visits(log_ratios: Array, slacks: Array) -> list[int]:
    """Return which proposal the chain is at after each step."""
    ratios, visited = log_ratios.tolist(), [0]
    for step, slack in enumerate(slacks.tolist()[1:], start=1):
        visited.append(step if ratios[step] + slack > ratios[visited[-1]] else visited[-1])
    return visited
