"""Flat is not neutral: one coin on two scales, and the mode against the mean."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.special import expit

from mle_vs_bayes.lessons import coin
from mle_vs_bayes.lessons.bench import Bench, log_prior
from mle_vs_bayes.lessons.drawing import Axis, draw, vlines
from mle_vs_bayes.lessons.panels import CHANCE, MLE_POINT, coin_overlay, overlay, span
from mle_vs_bayes.lessons.quadrature import Distribution, midpoints
from mle_vs_bayes.lessons.scenes import Exhibit, Material, Scene, exhibit, menu, slider
from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.numbers import fixed

FLIPS = 10
LOG_ODDS = Axis("θ, the log-odds", (-8, 8))
MODE = theme.Mark("MAP, the mode", theme.POSTERIOR, width=1.6, dashes=(1, 1.5))
MEAN = theme.Mark("Posterior mean", theme.POSTERIOR, width=1.6)
# A flat density on p, written on the log-odds, is the standard logistic density.
PRIORS = {"flat on p": "Logistic(0, 1)", "flat on the log-odds": "Flat"}


def material() -> Material:
    scales = _scales()
    on_p, on_log_odds = (scales.at(prior=name).values for name in PRIORS)
    facts = {
        "mle": on_p["mle"],
        "mean_flat_p": on_p["mean"],
        "mean_flat_log_odds": on_log_odds["mean"],
        "peak_on_log_odds": on_p["peak"],
    }
    return Material([scales, _centres()], facts)


def _scales() -> Exhibit:
    """Fit the coin again as a logistic regression, whose one parameter is the log-odds."""
    counts = {"heads": [2], "flips": [FLIPS]}
    bench = Bench.of("logistic", counts, formula="heads ~ 1", trials="flips")
    edges = np.linspace(-20, 20, 8001)
    cells, log_odds = midpoints(edges), np.linspace(-8, 8, 241)
    p = expit(log_odds)

    @cache
    def fit(heads: int) -> tuple[float, np.ndarray]:
        seen = bench.with_data(y=[heads])
        best = seen.fit(intervals=False)["Intercept"].value
        peak = seen.log_likelihood(beta=[best])
        return best, seen.log_likelihood(beta=cells[:, None]) - peak

    def scene(prior: str, heads: int) -> Scene:
        best, logs = fit(heads)
        best_p = coin.estimate(heads, FLIPS).value
        posterior = Distribution.of(edges, logs + log_prior(prior, cells))
        # The same probability in each cell; only the cells' widths change with the scale.
        as_chance = Distribution(expit(edges), posterior.masses)
        # The improper prior has no height of its own, so it is drawn at a convenient one.
        height = np.exp(log_prior(prior, log_odds)) * (0.2 if prior == "Flat" else 1)
        likelihood = np.exp(np.interp(log_odds, cells, logs))
        mle_p, mle = (draw("points", MLE_POINT, x=x, y=1, right=True) for x in (best_p, best))
        left = overlay(CHANCE, p, height / (p * (1 - p)), likelihood, as_chance, mle_p)
        right = overlay(LOG_ODDS, log_odds, height, likelihood, posterior, mle)
        panels = [
            replace(left, title="Drawn against p", y=Axis("Density", (0, 9.5))),
            replace(right, title="Drawn against the log-odds", y=Axis("Density", (0, 0.75))),
        ]
        values = {
            "mle": fixed(best_p, 3),
            "mle_log_odds": fixed(best, 3),
            "converted": fixed(expit(best), 3),
            "mean": fixed(as_chance.mean, 3),
            "interval": span(*as_chance.interval),
            "peak": fixed(expit(posterior.mode), 3),
        }
        return Scene(panels, values)

    heads = slider("heads", "Heads in 10", range(1, FLIPS), 2)
    return exhibit("scales", scene, menu("prior", "The prior", PRIORS), heads)


def _centres() -> Exhibit:
    def scene(heads: int, flips: int) -> Scene:
        posterior = coin.posterior(heads, flips, coin.FLAT)
        places = {MODE: posterior.mode, MEAN: posterior.mean}
        lines = [vlines(mark, x, 0, posterior.density(x)) for mark, x in places.items()]
        values = {
            "mle": fixed(coin.estimate(heads, flips).value, 3),
            "map": fixed(posterior.mode, 3),
            "mean": fixed(posterior.mean, 3),
        }
        return Scene([coin_overlay(heads, flips, coin.FLAT, *lines)], values)

    heads = slider("heads", "Heads", range(11), 1)
    flips = slider("flips", "Flips", (10, 15, 20, 30, 50), 10)
    return exhibit("centres", scene, heads, flips)
