"""Exercises on probability and likelihood."""

import math
from random import Random

import numpy as np

from mle_vs_bayes.lessons import coin
from mle_vs_bayes.render.page.numbers import exact, fixed, significant


def numbers(rng: Random) -> dict[str, str]:
    flips = rng.randint(11, 16)
    heads = rng.choice([k for k in range(2, flips - 1) if abs(2 * k - flips) > 1])
    mle = coin.estimate(heads, flips).value
    at_fair, at_mle = np.exp(coin.log_likelihood(heads, flips, np.array([0.5, mle])))

    blacks = [rng.randrange(low, low + 25, 5) for low in (5, 35, 70)]
    shares = np.array(blacks) / 100
    likelihoods = np.exp(coin.log_likelihood(1, 1, shares))
    return {
        "heads": str(heads),
        "tails": str(flips - heads),
        "flips": str(flips),
        "orders": str(math.comb(flips, heads)),
        "mle": fixed(mle, 3),
        "at_fair": significant(at_fair),
        "at_mle": significant(at_mle),
        "ratio": fixed(at_mle / at_fair),
        **{f"black_{urn}": str(count) for urn, count in zip("abc", blacks, strict=True)},
        **{f"like_{urn}": exact(value) for urn, value in zip("abc", likelihoods, strict=True)},
        "total": exact(likelihoods.sum()),
        "c_to_a": exact(likelihoods[2] / likelihoods[0], 3),
    }
