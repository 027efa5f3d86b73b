"""Two kinds of interval, in repeated samples.

Twenty flips have only 21 outcomes, so every coverage here is an exact sum and not a simulation.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from mle_vs_bayes.lessons import coin
from mle_vs_bayes.lessons.drawing import Axis, Panel, draw, vlines
from mle_vs_bayes.lessons.panels import CHANCE, TRUTH, percentage, span
from mle_vs_bayes.lessons.scenes import Exhibit, Material, Scene, exhibit, menu, slider
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.theme import Mark

FLIPS, SHOWN = 20, 40
OUTCOMES = range(FLIPS + 1)
TRUTHS = [twentieths / 20 for twentieths in range(1, 20)]
PRIORS = ("Beta(10, 10)", "Beta(2, 2)", "Beta(1, 1)")
PRIOR_MENU = menu("prior", "Prior", PRIORS)
CONFIDENCE = Mark("Confidence interval", theme.LIKELIHOOD, width=2)
CREDIBLE = Mark("Credible interval", theme.POSTERIOR, width=2)
MISS = Mark("This one misses it", theme.INK, marker="D")
# Forty random experiments can be a fluke. These quantiles are evenly spread, alone and in pairs, so
# the picture is typical at every position.
ORDER = np.random.RandomState(3).permutation(SHOWN)
FOR_FLIPS, FOR_TRUTHS = (np.array([ORDER, 11 * ORDER + 6]) % SHOWN + 0.5) / SHOWN


def material() -> Material:
    fixed_truth, one_outcome = _fixed_truth(), _one_outcome()
    # Coverage is least just outside the end of an interval.
    ends = _confidence()[:-1, 1] + 1e-9
    facts = {
        "cutoff": percentage(coin.relative_likelihood(6, FLIPS, _confidence()[6])[0]),
        "least_coverage": percentage(min(_coverage(_confidence(), truth) for truth in ends)),
        "far_credible": fixed_truth.at(truth="0.05").values["credible"],
        "confidence": span(*_confidence()[6]),
        "held": one_outcome.at(heads="6").values["confidence"],
    }
    return Material([fixed_truth, _drawn_truth(), one_outcome], facts)


@cache
def _confidence() -> Array:
    """Return the interval for each count of heads."""
    return np.array([(e.lower, e.upper) for e in (coin.estimate(k, FLIPS) for k in OUTCOMES)])


@cache
def _credible(prior: str) -> Array:
    return np.array([coin.posterior(k, FLIPS, prior).interval for k in OUTCOMES])


def _typical_heads(chances: Array) -> Array:
    """Return each experiment's count of heads, given the probability of every count."""
    return np.searchsorted(chances.cumsum()[:-1], FOR_FLIPS)


def _covers(intervals: Array, truths: Array | float) -> Array:
    return (intervals[:, 0] <= truths) & (truths <= intervals[:, 1])


def _coverage(intervals: Array, truth: float) -> float:
    return float(coin.chances(FLIPS, truth) @ _covers(intervals, truth))


def _held(interval: Array, heads: int, source: str) -> float:
    """Among coins from `source` that give this many heads, the share whose p is in the interval."""
    truths = coin.posterior(heads, FLIPS, source)
    return truths.below(interval[1]) - truths.below(interval[0])


def _experiments(truths: Array, heads: Array, prior: str, mark: Mark) -> list[Panel]:
    """Draw both intervals for each experiment."""
    x, panels = np.arange(1, SHOWN + 1), []
    for kind, table in ((CONFIDENCE, _confidence()), (CREDIBLE, _credible(prior))):
        intervals = table[heads]
        missed = ~_covers(intervals, truths)
        layers = [
            vlines(replace(kind, label=""), x, intervals[:, 0], intervals[:, 1]),
            draw("segments", mark, x=x - 0.5, x2=x + 0.5, y=truths, y2=truths),
            draw("points", MISS, x=x, y=np.where(missed, 1.08, np.nan)),
        ]
        axes = (
            Axis("Experiment", (0, SHOWN + 1)),
            Axis("p", (0, 1.12), {0: "0", 0.5: "0.5", 1: "1"}),
        )
        panels.append(Panel(f"95% {kind.label.lower()}s", *axes, layers))
    return panels


def _fixed_truth() -> Exhibit:
    grid = np.arange(0.002, 1, 0.002)
    grid_chances = coin.chances(FLIPS, grid)

    def every_truth(truth: float, prior: str) -> Panel:
        layers = [draw("line", Mark("95%", theme.MUTED, 0.8, (4, 3)), x=[0, 1], y=0.95)]
        for mark, table in ((CONFIDENCE, _confidence()), (CREDIBLE, _credible(prior))):
            coverages = (grid_chances * _covers(table, grid[:, None])).sum(axis=1)
            dot = Mark("", mark.colour, marker="o")
            layers.append(draw("line", replace(mark, label="", width=1.3), x=grid, y=coverages))
            layers.append(draw("points", dot, x=truth, y=_coverage(table, truth)))
        axes = replace(CHANCE, title="The true p"), Axis("Coverage", (0, 1.02), format="%")
        return Panel("In the long run, for every truth", *axes, layers, shape="wide")

    def scene(truth: float, prior: str) -> Scene:
        heads = _typical_heads(coin.chances(FLIPS, truth))
        line = replace(TRUTH, dashes=())
        values = {
            "confidence": percentage(_coverage(_confidence(), truth)),
            "credible": percentage(_coverage(_credible(prior), truth)),
        }
        panels = _experiments(np.full(SHOWN, truth), heads, prior, line)
        return Scene([*panels, every_truth(truth, prior)], values)

    return exhibit("fixed", scene, slider("truth", "The true p", TRUTHS, 0.3), PRIOR_MENU)


def _drawn_truth() -> Exhibit:
    def scene(source: str, prior: str) -> Scene:
        # Choosing the result, and then a coin that gave it, comes to the same as the other order.
        weights = coin.prior(source).masses @ coin.chances(FLIPS, coin.CELLS)
        heads = _typical_heads(weights)
        pairs = zip(heads, FOR_TRUTHS, strict=True)
        truths = np.array([coin.posterior(k, FLIPS, source).quantile(at) for k, at in pairs])
        values = {
            name: percentage(sum(weights[k] * _held(table[k], k, source) for k in OUTCOMES))
            for name, table in (("confidence", _confidence()), ("credible", _credible(prior)))
        }
        tick = replace(TRUTH, width=2, dashes=())
        return Scene(_experiments(truths, heads, prior, tick), values)

    return exhibit("drawn", scene, menu("source", "Coins come from", PRIORS), PRIOR_MENU)


def _one_outcome() -> Exhibit:
    source, p = "Beta(10, 10)", np.linspace(0, 1, 201)
    coins = replace(theme.POSTERIOR_CURVE, label="True p of those coins")

    def scene(heads: int) -> Scene:
        confidence, credible = _confidence()[heads], _credible(source)[heads]
        layers = [
            draw("line", coins, x=p, y=coin.posterior(heads, FLIPS, source).density(p)),
            draw("line", replace(CONFIDENCE, width=4), x=confidence, y=6.9),
            draw("line", replace(CREDIBLE, width=4), x=credible, y=6.3),
        ]
        values = {
            "confidence": percentage(_held(confidence, heads, source)),
            "credible": percentage(_held(credible, heads, source)),
        }
        title = "The coins that gave this many heads"
        return Scene([Panel(title, CHANCE, Axis("Density", (0, 7.2)), layers)], values)

    return exhibit("outcome", scene, slider("heads", "Heads in 20 flips", OUTCOMES, 4))
