"""Exercises on the two kinds of interval."""

from random import Random

import numpy as np

from mle_vs_bayes.lessons import coin
from mle_vs_bayes.lessons.panels import span
from mle_vs_bayes.render.page.numbers import exact, fixed, significant


def numbers(rng: Random) -> dict[str, str]:
    flips = rng.randint(25, 60)
    heads = rng.randint(flips // 4 + 1, flips // 2)
    estimate = coin.estimate(heads, flips)
    # One value well inside the interval and one well outside, in either order.
    distances = rng.sample([rng.uniform(0.8, 1.5), rng.uniform(2.5, 3)], 2)
    tried = np.round(estimate.value + estimate.se * np.array(distances), 2)
    ratios = coin.relative_likelihood(heads, flips, tried)
    places = ["inside" if p < estimate.upper else "outside" for p in tried]

    patients, strength = rng.randint(20, 40), rng.randint(3, 12)
    cured, prior = rng.randint(patients // 2 + 3, patients - 3), f"Beta({strength}, {strength})"
    trial = coin.estimate(cured, patients)
    return {
        "heads": str(heads),
        "tails": str(flips - heads),
        "flips": str(flips),
        "mle": fixed(estimate.value, 4),
        "error": fixed(estimate.se, 4),
        "profile": span(estimate.lower, estimate.upper),
        "wald": span(estimate.value - 1.96 * estimate.se, estimate.value + 1.96 * estimate.se),
        **{f"p{i}": exact(p) for i, p in enumerate(tried, 1)},
        **{f"ratio{i}": significant(ratio) for i, ratio in enumerate(ratios, 1)},
        **{f"place{i}": place for i, place in enumerate(places, 1)},
        "patients": str(patients),
        "cured": str(cured),
        "prior": prior,
        "confidence": span(trial.lower, trial.upper, 2),
        "credible": span(*coin.posterior(cured, patients, prior).interval, 2),
    }
