"""Exercises on zero events and on a prior in conflict with the data."""

from random import Random

from mle_vs_bayes.lessons import coin
from mle_vs_bayes.lessons.panels import percentage, span
from mle_vs_bayes.render.page.numbers import fixed, significant


def numbers(rng: Random) -> dict[str, str]:
    patients = rng.randint(20, 150)

    worth, flips = rng.randrange(30, 65, 5), rng.randint(20, 40)
    a, b, heads = worth * 4 // 5, worth // 5, rng.randint(3, flips // 4)
    prior = f"Beta({a}, {b})"
    posterior = coin.posterior(heads, flips, prior)
    return {
        "patients": str(patients),
        "limit": significant(coin.risk_limit(patients)),
        "three_over_n": significant(3 / patients),
        "risk": significant(coin.posterior(0, patients, coin.FLAT).mean),
        "a": str(a),
        "b": str(b),
        "heads": str(heads),
        "flips": str(flips),
        "mle": fixed(coin.estimate(heads, flips).value, 3),
        "mean": fixed(posterior.mean, 3),
        "credible": span(*posterior.interval, 2),
        "surprise": percentage(coin.as_few(heads, flips, prior)),
        "many_heads": str(100 * heads),
        "many_flips": str(100 * flips),
        "later_mean": fixed(coin.posterior(100 * heads, 100 * flips, prior).mean, 3),
    }
