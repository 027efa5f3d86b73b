"""Exercises on flat priors."""

from random import Random

import numpy as np
from scipy.special import expit, logit

from mle_vs_bayes.lessons import coin
from mle_vs_bayes.lessons.quadrature import Distribution
from mle_vs_bayes.render.page.numbers import exact, fixed


def numbers(rng: Random) -> dict[str, str]:
    flips = rng.randint(8, 24)
    heads = rng.randint(1, flips // 3)
    mle = coin.estimate(heads, flips).value
    log_odds_prior = -np.log(coin.CELLS * (1 - coin.CELLS))
    on_log_odds = Distribution.of(coin.EDGES, coin.on_cells(heads, flips) + log_odds_prior)

    width = rng.randint(5, 15) / 10
    start = width + rng.randint(5, 20) / 10
    ends = expit([0, width, start, start + width])
    near, _, far = np.diff([coin.prior(coin.FLAT).below(end) for end in ends])
    return {
        "heads": str(heads),
        "tails": str(flips - heads),
        "flips": str(flips),
        "mle": fixed(mle, 3),
        "log_odds": fixed(logit(mle), 3),
        "mean_flat_p": fixed(coin.posterior(heads, flips, coin.FLAT).mean, 3),
        "mean_flat_log_odds": fixed(on_log_odds.mean, 3),
        "width": exact(width),
        "start": exact(start),
        "end": exact(start + width),
        "p_width": fixed(ends[1], 3),
        "p_start": fixed(ends[2], 3),
        "p_end": fixed(ends[3], 3),
        "near": fixed(near, 3),
        "far": fixed(far, 3),
    }
