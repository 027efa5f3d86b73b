"""When the two fits agree and when they part."""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from mle_vs_bayes.lessons import coin
from mle_vs_bayes.lessons.bench import Bench, log_prior
from mle_vs_bayes.lessons.drawing import Axis, Panel, draw, vlines
from mle_vs_bayes.lessons.panels import DATA, TRUTH, coin_overlay, overlay, percentage, span
from mle_vs_bayes.lessons.quadrature import Distribution, midpoints
from mle_vs_bayes.lessons.scenes import Exhibit, Material, Scene, exhibit, menu, slider
from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.numbers import fixed, significant

TRUE_P = 0.3
DOSES = np.arange(6) - 2.5


def material() -> Material:
    bench = Bench.of("logistic", {"x": DOSES, "y": DOSES > 0}, formula="y ~ x")
    facts = {"least_slope": fixed(bench.fit()["x"].lower)}
    return Material([_more_data(), _zero_events(), _separation(bench), _conflict()], facts)


def _both_fits(heads: int, flips: int, prior: str) -> dict[str, str]:
    estimate, posterior = coin.estimate(heads, flips), coin.posterior(heads, flips, prior)
    return {
        "heads": str(heads),
        "mle": fixed(estimate.value, 3),
        "confidence": span(estimate.lower, estimate.upper),
        "mean": fixed(posterior.mean, 3),
        "credible": span(*posterior.interval),
    }


def _more_data() -> Exhibit:
    truth = vlines(TRUTH, TRUE_P, 0, 1.05, right=True)

    def scene(flips: int, prior: str, weight: float) -> Scene:
        heads = round(flips * weight * TRUE_P / (weight * TRUE_P + 1 - TRUE_P))
        panel = coin_overlay(heads, flips, prior, truth, points=401)
        return Scene([panel], _both_fits(heads, flips, prior))

    return exhibit(
        "more",
        scene,
        slider("flips", "Flips", (10, 20, 50, 100, 200, 500, 1000, 3000), 10),
        menu("prior", "Prior", ("Beta(8, 2)", "Beta(1, 1)", "Beta(80, 20)", "Uniform(0.5, 1)")),
        menu("sample", "The record", {"complete": 1, "loses half the tails": 2}),
    )


def _zero_events() -> Exhibit:
    axis = Axis("p, the risk of a side effect", (0, 0.7))

    def scene(patients: int, prior: str) -> Scene:
        panel = coin_overlay(0, patients, prior, axis=axis)
        unlucky = coin.risk_limit(patients)
        return Scene([panel], _both_fits(0, patients, prior) | {"unlucky": fixed(unlucky, 3)})

    patients = slider("patients", "Patients", (5, 10, 20, 50, 100, 200), 20)
    prior = menu("prior", "Prior", ("Beta(1, 1)", "Beta(2, 8)", "Beta(1, 49)"))
    return exhibit("zero", scene, patients, prior)


def _separation(bench: Bench) -> Exhibit:
    edges, intercepts = np.linspace(-5, 75, 1601), np.linspace(-9, 9, 37)
    slopes, shown = midpoints(edges), np.geomspace(3, 55, 301) - 5
    logs = bench.log_likelihood(beta=np.dstack(np.meshgrid(intercepts, slopes)))
    # The likelihood tends to 1 as the slope grows, so it is its own relative likelihood.
    profile = np.interp(shown, slopes, np.exp(logs.max(axis=1)))
    summed = logsumexp(logs + log_prior("Normal(0, 1.5)", intercepts), axis=1)

    doses = np.linspace(-3, 3, 121)
    expected = bench.deterministic("expected", X=np.column_stack([np.ones_like(doses), doses]))
    limit = theme.Mark("Infinitely steep", theme.LIKELIHOOD, width=2, dashes=(3, 1.5))
    step = draw("line", limit, x=[-3, 0, 0, 3], y=[0, 0, 1, 1])
    at_mean = replace(theme.POSTERIOR_CURVE, label="At the posterior mean", fill=0, width=1.8)

    def scene(sd: float) -> Scene:
        prior = f"Normal(0, {sd})"
        posterior = Distribution.of(edges, summed + log_prior(prior, slopes))
        # The data and the priors are symmetric about zero, so the intercept's mean is zero.
        fitted = expected(beta=[0, posterior.mean])
        layers = [
            step,
            draw("line", at_mean, x=doses, y=fitted),
            draw("points", DATA, x=DOSES, y=1.0 * (DOSES > 0)),
        ]
        axes = Axis("x", (-3, 3)), Axis("Chance of success", (-0.05, 1.05))
        slope = Axis("Slope", (-2, 50))
        curves = overlay(slope, shown, np.exp(log_prior(prior, shown)), profile, posterior)
        values = {"mean": significant(posterior.mean), "credible": span(*posterior.interval, 1)}
        return Scene([Panel("Six trials", *axes, layers), curves], values)

    spreads = (0.5, 1, 2, 3, 5, 10, 15)
    return exhibit("split", scene, slider("sd", "SD of the slope's normal prior", spreads, 2))


def _conflict() -> Exhibit:
    heads, flips = 6, 20

    def scene(worth: int) -> Scene:
        prior = f"Beta({worth * 4 // 5}, {worth // 5})"
        surprise = percentage(coin.as_few(heads, flips, prior))
        values = _both_fits(heads, flips, prior) | {"prior": prior, "surprise": surprise}
        return Scene([coin_overlay(heads, flips, prior)], values)

    strengths = (5, 10, 20, 50, 100, 200, 500)
    return exhibit("wrong", scene, slider("worth", "The prior's strength, a + b", strengths, 50))
