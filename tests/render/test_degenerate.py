"""Results at the edge of what a fit can return still make a report."""

from dataclasses import replace
from math import inf, nan

import numpy as np
import pytest

from mle_vs_bayes.render.comparison.figures.distributions import _densities
from mle_vs_bayes.render.comparison.report import report
from mle_vs_bayes.render.page.canvas import new_axes
from mle_vs_bayes.results.comparison import Band, Curve, DistributionView, Estimate, Marginal

from . import cases


def one_parameter(estimate, marginal=None, draws=None):
    findings, idata = cases.normal_means(["x"], [1.0])
    posterior = replace(
        findings.posterior, marginals=(marginal or findings.posterior.marginals[0],)
    )
    mle = replace(findings.mle, estimates=(estimate,))
    idata = idata if draws is None else cases.tree({"x": np.full(cases.SHAPE, draws)})
    return replace(findings, mle=mle, posterior=posterior), idata


def constant():
    marginal = Marginal("x", mode=2.0, mean=2.0, sd=0.0, lower=2.0, upper=2.0)
    return one_parameter(Estimate("x", "ok", 2.0, 0.0, 2.0, 2.0), marginal, 2.0)


def undefined():
    return one_parameter(Estimate("x", "failed"), Marginal("x"), nan)


def lost_end():
    return one_parameter(
        Estimate("x", "ok", 1.0, 1.0, nan, inf, likelihood=Curve((1, 9), (1, 0.5)))
    )


def many_values():
    x = np.arange(500.0)
    bell = np.exp(-0.5 * ((x - 200) / 9) ** 2)
    estimate = Estimate("x", "ok", 200, nan, 183, 217, "", cases.curve(x, bell), discrete=True)
    marginal = Marginal(
        "x", "", 200, 200, 9, 182, 218, probabilities=cases.curve(x, bell / bell.sum())
    )
    return one_parameter(estimate, marginal)


def empty_views():
    findings, idata = cases.with_views()
    gaps = Band(*[(nan,) * 3] * 3)
    curve = replace(findings.curves[0], points=Curve(), mle=gaps, plug_in=None, predictive=None)
    pair = replace(findings.pair, likelihood=((nan,) * 15,) * 15)
    same = DistributionView("y", False, (3.0,) * 20, (3.0,) * 50, (inf, nan))
    return replace(findings, curves=(curve,), pair=pair, distributions=(same,)), idata


@pytest.mark.parametrize(
    ("case", "shown"),
    [
        (constant, "| x | 2 | 0 | 2 to 2 |"),
        (undefined, "| x | failed | – | – |"),
        (lost_end, "? to ∞"),
        (many_values, "| x | 200 | – | 183 to 217 |"),
        (empty_views, "figures/data-1.svg"),
    ],
)
def test_the_report_shows_what_there_is(case, shown):
    files = report(*case()).files()
    assert shown in files["report.md"]
    assert not any("nan" in text.replace("dominant", "") for text in files.values())


def test_a_point_mass_is_drawn_at_the_height_of_the_datas_bar():
    observed, simulated = np.random.default_rng(0).normal(size=(2, 4000)).clip(-0.3, 0.8)
    ax = new_axes()
    _densities(ax, observed, simulated, np.zeros(0), (-0.3, 0.8))
    (data, edges, _), (predicted, wider, _) = (patch.get_data() for patch in ax.patches)
    assert predicted[np.isin(wider[:-1], edges[:-1])] == pytest.approx(data, abs=0.7)
    assert data[-1] > 5
