"""Exercises on partial pooling."""

from functools import cache
from random import Random

import numpy as np

from mle_vs_bayes.lessons import groups
from mle_vs_bayes.lessons.bench import Bench
from mle_vs_bayes.render.page.numbers import exact, fixed

GROUPS = 5


def numbers(rng: Random) -> dict[str, str]:
    mu, tau = rng.randint(3, 10), rng.randint(3, 6)
    result, errors = mu + tau + rng.randint(2, 7), [rng.randint(2, 4), rng.randint(7, 12)]
    # Given mu and tau, the other groups have no say.
    clinics = _bench().with_data(y=np.full(GROUPS, result), se=np.resize(errors, GROUPS))
    means = groups.given(clinics, mu, tau)[2][:2]
    weights = (means - mu) / (result - mu)

    # No set of five from this range is as spread out as the least of these errors.
    effects, error = np.array(rng.sample(range(2, 15), GROUPS)), rng.randint(6, 10)
    fit = _bench().with_data(y=effects, se=np.full(GROUPS, error)).fit()
    return {
        "mu": str(mu),
        "tau": str(tau),
        "result": str(result),
        **{f"error_{name}": str(value) for name, value in zip("ab", errors, strict=True)},
        **{f"weight_{name}": fixed(value, 3) for name, value in zip("ab", weights, strict=True)},
        **{f"mean_{name}": fixed(value, 1) for name, value in zip("ab", means, strict=True)},
        "effects": ", ".join(map(str, effects)),
        "error": str(error),
        "error_squared": str(error**2),
        "average": exact(fit["mu"].value, 6),
        "scatter": exact(effects.var()),
        "tau_mle": exact(fit["tau"].value),
        "tau_limit": fixed(fit["tau"].upper, 1),
    }


@cache
def _bench() -> Bench:
    return Bench.of("meta-analysis", {"effect": np.arange(1.0, GROUPS + 1), "se": np.ones(GROUPS)})
