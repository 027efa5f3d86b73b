"""Exercises on p-values and Bayes factors."""

import math
from random import Random

from mle_vs_bayes.lessons import coin
from mle_vs_bayes.render.page.numbers import exact, fixed, significant


def numbers(rng: Random) -> dict[str, str]:
    flips = rng.randint(9, 15)
    heads, odds = flips - rng.randint(1, 3), rng.choice((2, 3, 4, 5, 9))
    orders = [math.comb(flips, k) for k in range(heads, flips + 1)]
    factor = coin.bayes_factor(heads, flips)

    many = 1000 * rng.randint(20, 90)
    many_heads = coin.least_heads(many, rng.uniform(0.02, 0.045))
    return {
        "heads": str(heads),
        "flips": str(flips),
        "orders": " + ".join(map(str, orders)),
        "p_value": significant(coin.p_values(flips)[heads]),
        "if_fair": significant(coin.chances(flips, 0.5)[heads]),
        "outcomes": str(flips + 1),
        "factor": significant(factor),
        "odds": str(odds),
        "fair": fixed(odds / (odds + factor), 3),
        "many_flips": exact(many),
        "many_heads": exact(many_heads),
        "many_mle": fixed(coin.estimate(many_heads, many).value, 4),
        "many_p_value": fixed(coin.p_values(many)[many_heads], 3),
        "for_fair": fixed(1 / coin.bayes_factor(many_heads, many), 1),
    }
