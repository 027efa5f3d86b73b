"""Exercises on Bayes' rule."""

from random import Random

import numpy as np

from mle_vs_bayes.lessons import coin
from mle_vs_bayes.render.page.numbers import exact, fixed, percent


def numbers(rng: Random) -> dict[str, str]:
    ill, detected, false_alarm = rng.randint(1, 4), rng.randint(80, 98), rng.randint(5, 15)
    prior, rates = np.array([ill, 100 - ill]) / 100, np.array([detected, false_alarm]) / 100
    joint = prior * np.exp(coin.log_likelihood(1, 1, rates))

    # The prior leans to tails, and the data to heads.
    a, flips = rng.randint(2, 5), rng.randint(10, 25)
    b, heads = a + rng.randint(0, 4), rng.randint(flips // 2 + 2, flips - 2)
    belief = f"Beta({a}, {b})"
    posterior = coin.posterior(heads, flips, belief)
    return {
        "ill": percent(prior[0]),
        "detected": percent(rates[0]),
        "false_alarm": percent(rates[1]),
        "true_positives": exact(10_000 * joint[0]),
        "false_positives": exact(10_000 * joint[1]),
        "positives": exact(10_000 * joint.sum()),
        "evidence": exact(joint.sum()),
        "posterior": fixed(joint[0] / joint.sum(), 3),
        "a": str(a),
        "b": str(b),
        "heads": str(heads),
        "flips": str(flips),
        "new_a": str(a + heads),
        "new_b": str(b + flips - heads),
        "mle": fixed(coin.estimate(heads, flips).value, 3),
        "prior_peak": fixed(coin.prior(belief).mode, 3),
        "map": fixed(posterior.mode, 3),
        "mean": fixed(posterior.mean, 3),
    }
