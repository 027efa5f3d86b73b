"""Exercises on Metropolis steps, Monte Carlo error and prediction."""

from random import Random

import numpy as np

from mle_vs_bayes.lessons import coin
from mle_vs_bayes.render.page.numbers import exact, fixed, significant


def numbers(rng: Random) -> dict[str, str]:
    flips = rng.randint(8, 16)
    heads = rng.randint(2, flips // 2)
    mle, posterior = coin.estimate(heads, flips).value, coin.posterior(heads, flips, coin.FLAT)
    # Both lie to the right of the peak, so that the proposal is downhill.
    here = round(mle + rng.randint(2, 8) / 100, 2)
    there = round(here + rng.randint(8, 16) / 100, 2)
    ratio = float(posterior.density(there) / posterior.density(here))
    chance = rng.choice([u / 100 for u in range(1, 100) if abs(u / 100 - ratio) > 0.03])

    effective, sd = 100 * rng.randint(2, 6) ** 2, rng.randint(12, 60) / 10
    plug_in = coin.chances(2, mle)[2]
    predictive = posterior.masses @ coin.chances(2, coin.CELLS)[:, 2]
    return {
        "heads": str(heads),
        "tails": str(flips - heads),
        "flips": str(flips),
        "here": exact(here),
        "there": exact(there),
        "ratio": fixed(ratio, 3),
        "chance": exact(chance),
        "side": "below" if chance < ratio else "above",
        "outcome": "moves" if chance < ratio else "stays",
        "next": exact(there if chance < ratio else here),
        "plug_in": fixed(plug_in, 3),
        "predictive": fixed(predictive, 3),
        "effective": str(effective),
        "sd": exact(sd),
        "error": significant(sd / np.sqrt(effective)),
        "needed": str(4 * effective),
        "r_hat": fixed(rng.uniform(1.2, 1.9)),
    }
