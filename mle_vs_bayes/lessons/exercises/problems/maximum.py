"""Exercises on finding the maximum."""

from functools import cache
from random import Random

import numpy as np

from mle_vs_bayes.lessons.bench import Bench
from mle_vs_bayes.render.page.numbers import exact, fixed

SIZE = 5


def numbers(rng: Random) -> dict[str, str]:
    weights = np.array(rng.sample(range(50, 73), SIZE))
    seen = _bench().with_data(y=weights)
    mu, sigma = (estimate.value for estimate in seen.fit(intervals=False).values())

    spread, stop = rng.choice((10_000, 20_000)), 1000 * rng.randint(1, 9)
    # Only the mean of the incomes matters to the slope along mu.
    incomes = 1000 * (rng.randint(45, 80) + np.arange(SIZE) - SIZE // 2)
    logp, x = _bench().with_data(y=incomes).logp(), np.array([stop, np.log(spread)])
    slope, curvature = logp.evaluate(x)[1][0], logp.neg_hvp(x, np.array([1.0, 0]))[0]
    step, error = slope / curvature, curvature**-0.5
    return {
        "weights": ", ".join(map(str, weights)),
        "mu": exact(mu),
        "squares": exact(SIZE * sigma**2),
        "sigma": fixed(sigma),
        "log_likelihood": fixed(float(seen.log_likelihood(mu=mu, sigma=sigma))),
        "spread": exact(spread),
        "stop": exact(stop),
        "slope": exact(slope),
        "step": exact(step),
        "peak": exact(stop + step),
        "error": fixed(error, 0),
        "errors_away": fixed(step / error, 1),
    }


@cache
def _bench() -> Bench:
    return Bench.of("normal", {"y": np.arange(1.0, SIZE + 1)})
