"""Panels and phrases that several lessons share."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from contourpy import LineType, contour_generator

from mle_vs_bayes.lessons import coin
from mle_vs_bayes.lessons.drawing import Axis, Layer, Panel, draw
from mle_vs_bayes.lessons.quadrature import Distribution
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.numbers import fixed, significant
from mle_vs_bayes.render.page.theme import Mark

CHANCE = Axis("p, the chance of heads", (0, 1))
RELATIVE = Axis("Relative likelihood", (0, 1.05))
LIKELIHOOD_LINE = replace(theme.LIKELIHOOD_CURVE, label="")
LABEL = Mark("", theme.INK)
DATA = Mark("Data", theme.INK, marker="o")
TRUTH = Mark("The truth", theme.INK, width=1, dashes=(2, 2))
MLE_POINT = Mark("MLE", theme.LIKELIHOOD, marker="o")
CONTOURS = Mark("Contours of the likelihood", theme.LIKELIHOOD, width=0.9)


def overlay(
    axis: Axis, x: Array, prior: Array, likelihood: Array, posterior: Distribution, *extra: Layer
) -> Panel:
    """The report's main figure: two densities, and the likelihood on an axis of its own."""
    layers = [
        draw("line", theme.PRIOR_CURVE, x=x, y=prior),
        draw("line", theme.LIKELIHOOD_CURVE, x=x, y=likelihood, right=True),
        draw("line", theme.EXACT_POSTERIOR, x=x, y=posterior.density(x)),
        *extra,
    ]
    return Panel("Prior, likelihood and posterior", axis, Axis("Density"), layers, RELATIVE)


def coin_overlay(
    heads: int, flips: int, prior: str, *extra: Layer, axis: Axis = CHANCE, points: int = 201
) -> Panel:
    lower, upper = axis.limits or (0, 1)
    # The points crowd towards the ends, where the curves can be narrowest.
    p = lower + (upper - lower) * np.sin(np.linspace(0, np.pi / 2, points)) ** 2
    density, likelihood = coin.prior(prior).density(p), coin.relative_likelihood(heads, flips, p)
    return overlay(axis, p, density, likelihood, coin.posterior(heads, flips, prior), *extra)


def bars(title: str, axis: Axis, names: Sequence[str], mark: Mark, heights: Array) -> Panel:
    """Named bars, each with its height written above it."""
    x = np.arange(len(names))
    layers = [
        columns(replace(mark, label=""), x, heights, width=0.6),
        draw("labels", LABEL, x=x, y=heights + 0.1, text=[chance(h) for h in heights]),
    ]
    return Panel(title, Axis("", (-0.5, x.size - 0.5), dict(enumerate(names))), axis, layers)


def columns(mark: Mark, x: Array, heights: Array, width: float = 0.8) -> Layer:
    return draw("boxes", mark, x=x - width / 2, x2=x + width / 2, y=heights, y2=0)


def contours(x: Array, y: Array, heights: Array, levels: Array) -> Layer:
    """Trace contours of `heights`, which has a row for each of `y`."""
    tracer = contour_generator(x, y, heights, line_type=LineType.Separate)
    gap = np.full((1, 2), np.nan)
    path = np.vstack([np.r_[line, gap] for at in levels for line in tracer.lines(at)])
    return draw("line", CONTOURS, x=path[:, 0], y=path[:, 1])


def span(lower: float, upper: float, decimals: int = 3) -> str:
    return f"{fixed(lower, decimals)} to {fixed(upper, decimals)}"


def chance(value: float) -> str:
    """Write a probability to three decimals, without rounding it to 0 or 1."""
    if 0 < value < 0.0005:
        return "< 0.001"
    return "> 0.999" if 0.9995 <= value < 1 else fixed(value, 3)


def percentage(share: float) -> str:
    """Write a computed share, without rounding it to none or all."""
    if 0 < share < 0.0005:
        return "under 0.1%"
    return "over 99.9%" if 0.9995 <= share < 1 else f"{fixed(100 * share, 1)}%"


def scientific(value: float, digits: int = 3) -> str:
    """Write a number that may be tiny, with its power of ten as a beginner would know it."""
    mantissa, _, power = significant(value, digits).partition("e")
    raised = power.translate(str.maketrans("−0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
    return f"{mantissa}\N{NO-BREAK SPACE}×\N{NO-BREAK SPACE}10{raised}" if power else mantissa
