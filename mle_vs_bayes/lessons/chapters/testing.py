"""Is there an effect? Three answers for one coin, Lindley's paradox, and stopping rules."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.special import expit
from scipy.stats import chi2

from mle_vs_bayes.lessons import coin
from mle_vs_bayes.lessons.bench import log_prior, relative
from mle_vs_bayes.lessons.drawing import Axis, Layer, Panel, draw
from mle_vs_bayes.lessons.panels import (
    CHANCE,
    LIKELIHOOD_LINE,
    RELATIVE,
    chance,
    columns,
    overlay,
    percentage,
    scientific,
    span,
)
from mle_vs_bayes.lessons.quadrature import Distribution, midpoints
from mle_vs_bayes.lessons.scenes import Exhibit, Material, Scene, exhibit, menu, slider
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.numbers import fixed, significant
from mle_vs_bayes.render.page.theme import Mark

HEADS, MORE_HEADS, FLIPS = 60, 65, 100
LEVEL, STRONG = 0.05, 20
BAR = Mark("", theme.PRIOR, fill=0.3)
TAIL = Mark("At least as extreme", theme.INK, fill=0.9)
FAIR = Mark("Fair", theme.INK, width=1.3)
BIASED = Mark("Biased", theme.POSTERIOR, width=1.8, dashes=(3, 1.5))
SEEN = Mark("Your result", theme.INK, marker="D")
GUIDE = Mark("", theme.MUTED, width=0.8, dashes=(4, 3))
FACTOR = Axis(
    "Bayes factor", (0.004, 500), {0.01: "0.01", 0.1: "0.1", 1: "1", 10: "10", 100: "100"}
)


def material() -> Material:
    three = _three_answers()
    drop = -np.log(coin.relative_likelihood(HEADS, FLIPS, np.array(0.5)))
    facts = {
        **three.opening.values,
        "approximate": chance(chi2.sf(2 * drop, 1)),
        "fair": fixed(1 / (1 + coin.bayes_factor(HEADS, FLIPS))),
        "most": fixed(float(np.exp(drop)), 1),
        "most_here": fixed(
            float(1 / coin.relative_likelihood(MORE_HEADS, FLIPS, np.array(0.5))), 1
        ),
    }
    return Material([three, _lindley(), _width(), _stopping(), _peeking()], facts)


def _verdict(factor: float) -> dict[str, str]:
    odds = significant(max(factor, 1 / factor))
    side = "biased" if factor > 1 else "fair"
    return {"factor": scientific(factor), "favours": f"{side} by {odds} to 1"}


def _tails(counts: Array, heights: Array, extreme: Array) -> list[Layer]:
    return [columns(BAR, counts, heights * ~extreme), columns(TAIL, counts, heights * extreme)]


def _predictions(x: Array, fair: Array, biased: float, seen: float) -> list[Layer]:
    return [
        draw("line", FAIR, x=x, y=fair),
        draw("line", BIASED, x=x[[0, -1]], y=biased),
        draw("points", SEEN, x=seen, y=[np.interp(seen, x, fair), biased]),
    ]


def _factors(title: str, axis: Axis, x: Array, factors: Array, now: int) -> Panel:
    layers = [
        draw("line", replace(GUIDE, label="Favours neither"), x=axis.limits or (), y=1.0),
        draw("line", Mark("", theme.POSTERIOR, width=1.5), x=x, y=factors),
        draw("points", Mark("", theme.POSTERIOR, marker="o"), x=x[now], y=factors[now]),
    ]
    return Panel(title, replace(axis, log=True), replace(FACTOR, log=True), layers)


def _three_answers() -> Exhibit:
    counts, p = np.arange(28, 73), np.linspace(0.15, 0.85, 141)
    fair = coin.chances(FLIPS, 0.5)[counts]
    axes = Axis("Heads in 100", (27, 73)), Axis("Probability", (0, 0.085))
    above = Mark("Above 0.5", theme.POSTERIOR, fill=0.3)
    curve = Mark("", theme.POSTERIOR, width=1.2)

    def scene(heads: int) -> Scene:
        posterior, factor = coin.posterior(heads, FLIPS, coin.FLAT), coin.bayes_factor(heads, FLIPS)
        if_biased = factor * np.interp(heads, counts, fair)
        shaded = [
            draw("line", above, x=p[p.size // 2 :], y=posterior.density(p[p.size // 2 :])),
            draw("line", curve, x=p, y=posterior.density(p)),
        ]
        panels = [
            Panel(
                "If it is fair", *axes, _tails(counts, fair, abs(counts - 50) >= abs(heads - 50))
            ),
            Panel("The posterior", replace(CHANCE, limits=(0.15, 0.85)), Axis("Density"), shaded),
            Panel("Two predictions", *axes, _predictions(counts, fair, if_biased, heads)),
        ]
        values = {
            "p_value": chance(coin.p_values(FLIPS)[heads]),
            "above": chance(1 - posterior.below(0.5)),
        }
        return Scene(panels, values | _verdict(factor))

    return exhibit("three", scene, slider("heads", "Heads in 100 flips", range(35, 66), HEADS))


def _lindley() -> Exhibit:
    sizes, levels = (20, 100, 300, 1000, 10_000, 100_000, 1_000_000), (0.05, 0.01, 0.001)
    results = {level: [coin.least_heads(n, level) for n in sizes] for level in levels}
    factors = {at: np.array([*map(coin.bayes_factor, results[at], sizes)]) for at in levels}
    fair_coins = {flips: coin.chances(flips, 0.5) for flips in sizes}
    axes = Axis("Standard errors from half", (-4.6, 4.6)), Axis("Probability, scaled", (0, 1.05))
    flips_axis = Axis("Flips", (10, 2e6), {100: "100", 10_000: "10,000", 1e6: "a million"})

    def scene(flips: int, level: float) -> Scene:
        now, error = sizes.index(flips), np.sqrt(flips) / 2
        heads, factor = results[level][now], factors[level][now]
        fair = fair_coins[flips] / fair_coins[flips].max()
        counts = np.union1d(np.round(flips / 2 + error * np.linspace(-4, 4, 81)).astype(int), heads)
        distances = (counts - flips / 2) / error
        seen = (heads - flips / 2) / error
        layers = _predictions(distances, fair[counts], factor * fair[heads], seen)
        curve = _factors("Biased against fair", flips_axis, np.array(sizes), factors[level], now)
        values = {
            "heads": f"{heads:,}",
            "mle": fixed(coin.estimate(heads, flips).value, 4),
            "p_value": significant(coin.p_values(flips)[heads], 2),
        }
        return Scene([Panel("Two predictions", *axes, layers), curve], values | _verdict(factor))

    flips = slider("flips", "Flips", sizes, 20, "{:,}".format)
    return exhibit("lindley", scene, flips, menu("level", "p-value", {str(v): v for v in levels}))


def _width() -> Exhibit:
    heads, spreads = MORE_HEADS, (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100)
    edges, shown = np.linspace(-1.5, 2.5, 2001), np.linspace(-0.5, 1.5, 201)
    cells = midpoints(edges)
    logs = coin.log_likelihood(heads, FLIPS, expit(cells)) - coin.log_likelihood(heads, FLIPS, 0.5)
    priors = {sd: log_prior(f"Normal(0, {sd})", cells) for sd in spreads}
    factors = np.array([np.exp(logs + prior) @ np.diff(edges) for prior in priors.values()])
    likelihood = np.interp(shown, cells, relative(logs))
    sd_axis = Axis("SD of the prior", (0.07, 140), {0.1: "0.1", 1: "1", 10: "10", 100: "100"})

    def scene(sd: float) -> Scene:
        now, posterior = spreads.index(sd), Distribution.of(edges, logs + priors[sd])
        prior = np.interp(shown, cells, np.exp(priors[sd]))
        panels = [
            overlay(Axis("θ, the log-odds", (-0.5, 1.5)), shown, prior, likelihood, posterior),
            _factors("Biased against fair", sd_axis, np.array(spreads), factors, now),
        ]
        values = {"mean": fixed(posterior.mean), "credible": span(*posterior.interval, 2)}
        return Scene(panels, values | _verdict(factors[now]))

    return exhibit("width", scene, slider("sd", "SD of the prior on the log-odds", spreads, 1))


def _stopping() -> Exhibit:
    tails, counts, p = 3, np.arange(21), np.linspace(0, 1, 101)
    axes = Axis("Heads, if it is fair", (-0.6, 20.6)), Axis("Probability", (0, 0.33))

    def until_tails(heads: int, p: Array | float) -> Array:
        """The last flip is a tail, and those before it may come in any order."""
        return np.exp(coin.log_likelihood(heads, heads + tails - 1, p)) * (1 - p)

    open_ended = np.array([until_tails(heads, 0.5) for heads in counts.tolist()])

    def scene(heads: int) -> Scene:
        flips = heads + tails
        planned = np.pad(coin.chances(flips, 0.5), (0, counts.size - flips - 1))
        other = until_tails(heads, p) / until_tails(heads, coin.estimate(heads, flips).value)
        curves = [
            draw(
                "line",
                replace(LIKELIHOOD_LINE, label="Plan A", width=3),
                x=p,
                y=coin.relative_likelihood(heads, flips, p),
            ),
            draw("line", Mark("Plan B", theme.INK, width=1, dashes=(3, 3)), x=p, y=other),
        ]
        panels = [
            Panel("A: flips fixed", *axes, _tails(counts, planned, counts >= heads)),
            Panel("B: stop at the third tail", *axes, _tails(counts, open_ended, counts >= heads)),
            Panel("Both likelihoods", CHANCE, replace(RELATIVE, title="Share of peak"), curves),
        ]
        values = {
            "flips": str(flips),
            "flips_fixed": chance(planned[heads:].sum()),
            "tails_fixed": chance(1 - open_ended[:heads].sum()),
            "above": chance(1 - coin.posterior(heads, flips, coin.FLAT).below(0.5)),
        }
        return Scene(panels, values)

    return exhibit("stopping", scene, slider("heads", "Heads, beside 3 tails", range(3, 16), 9))


@cache
def _alarms(flips: int) -> Array:
    """Say, for each of three rules, which counts of heads would stop the experiment."""
    # Under a flat prior, P(p < 0.5) is a fair coin's chance of more heads in one more flip.
    above = coin.chances(flips + 1, 0.5).cumsum()[:-1]
    factors = 1 / ((flips + 1) * coin.chances(flips, 0.5))
    outside = np.minimum(above, 1 - above) < LEVEL / 2
    return np.array([coin.p_values(flips) <= LEVEL, outside, factors >= STRONG])


def _peeking() -> Exhibit:
    most = 1000
    rules = {
        "p_value": Mark("p-value", theme.LIKELIHOOD, width=2.4),
        "credible": Mark("Credible interval", theme.POSTERIOR, width=1.2),
        "factor": replace(BIASED, label="Bayes factor"),
    }
    axes = Axis("Flips so far", (0, 1.1 * most)), Axis("Stopped", format=".0%")

    def scene(looks: int, truth: float) -> Scene:
        between = most // looks
        step, times = coin.chances(between, truth), np.arange(between, most + 1, between)
        running, stopped = np.ones((len(rules), 1)), [np.zeros(len(rules))]
        for flips in times:
            running = np.array([np.convolve(row, step) for row in running]) * ~_alarms(flips)
            stopped.append(1 - running.sum(axis=1))
        # Each look is a step up. The last is drawn on a little, or one look would show no height.
        x, y = np.r_[0, times.repeat(2), 1.08 * most], np.repeat(stopped, 2, axis=0).T
        layers = [
            draw("line", replace(GUIDE, label="5%"), x=[0, x[-1]], y=LEVEL),
            *(
                draw("line", m, x=x, y=row.clip(0))
                for m, row in zip(rules.values(), y, strict=True)
            ),
        ]
        values = dict(zip(rules, map(percentage, stopped[-1]), strict=True))
        return Scene([Panel("Experiments that have declared a bias", *axes, layers)], values)

    looks = slider("looks", "Looks", (1, 2, 5, 10, 20, 50, 100), 10)
    return exhibit(
        "peek", scene, looks, menu("truth", "The coin", {"fair": 0.5, "55% heads": 0.55})
    )
