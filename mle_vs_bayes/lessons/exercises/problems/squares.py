"""Exercises on least squares and ridge regression."""

from functools import cache
from random import Random

import numpy as np

from mle_vs_bayes.lessons.bench import Bench, log_prior
from mle_vs_bayes.lessons.quadrature import Distribution, midpoints
from mle_vs_bayes.render.page.numbers import exact, fixed

X = np.arange(1.0, 6)
EDGES = np.linspace(-1, 6, 1401)


def numbers(rng: Random) -> dict[str, str]:
    # No line passes through errors that all differ and are not in order.
    while np.ptp(np.diff(errors := rng.sample(range(-2, 3), X.size))) == 0:
        pass
    y = rng.randint(4, 9) + rng.randint(2, 4) * X + errors
    seen = _bench().with_data(y=y)
    intercept, slope, noise = (estimate.value for estimate in seen.fit(intervals=False).values())

    sigma, tau = rng.choice((1, 2, 3)), rng.choice((0.5, 1, 2))
    # Whatever the slope, the best line passes through the means.
    slopes = midpoints(EDGES)
    lines = np.column_stack([y.mean() - slopes * X.mean(), slopes])
    logs = seen.log_likelihood(beta=lines, sigma=sigma) + log_prior(f"Normal(0, {tau})", slopes)
    return {
        **{f"y{i}": exact(value) for i, value in enumerate(y, 1)},
        "mean_y": exact(y.mean()),
        "products": exact((X - X.mean()) @ y),
        "intercept": exact(intercept, 6),
        "slope": exact(slope, 6),
        "squares": exact(X.size * noise**2, 6),
        "noise": fixed(noise),
        "sigma": exact(sigma),
        "tau": exact(tau),
        "penalty": exact((sigma / tau) ** 2),
        "ridge": fixed(Distribution.of(EDGES, logs).mode, 3),
    }


@cache
def _bench() -> Bench:
    return Bench.of("linear", {"x": X, "y": X**2}, formula="y ~ x")
