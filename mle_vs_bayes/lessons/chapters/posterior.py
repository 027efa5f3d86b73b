"""Likelihood is not the posterior: the urn, the coin and a classifier."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from mle_vs_bayes.lessons import coin
from mle_vs_bayes.lessons.bench import Bench
from mle_vs_bayes.lessons.drawing import Axis, Panel, draw, vlines
from mle_vs_bayes.lessons.panels import LABEL, LIKELIHOOD_LINE, bars, chance, coin_overlay, span
from mle_vs_bayes.lessons.scenes import Exhibit, Material, Scene, exhibit, menu, slider
from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.numbers import exact, fixed, percent
from mle_vs_bayes.render.page.theme import Mark

PRIOR_BAR = replace(theme.PRIOR_CURVE, label="")
POSTERIOR_BAR = replace(theme.POSTERIOR_CURVE, fill=0.3)
UNIT: dict[float, str] = {0: "0", 0.5: "0.5", 1: "1"}
PROBABILITY = Axis("Probability", (0, 1.2), UNIT)


def material() -> Material:
    urns = _urns()
    facts = {f"urn_{name}": value for name, value in urns.opening.values.items()}
    return Material([urns, _coin(), _penguins()], facts)


def _urns() -> Exhibit:
    bench = Bench.of("urn", black=1, white=0, shares=(0.1, 0.9))
    names = ["Urn A", "Urn B"]

    def scene(for_a: float, draws: int) -> Scene:
        seen = bench.with_data(black=draws, drawn=draws)
        prior, likelihood = np.array([for_a, 1 - for_a]), np.exp(seen.log_likelihood(urn=[1, 0]))
        joint = prior * likelihood
        posterior = joint / joint.sum()
        likelihood_axis = replace(PROBABILITY, title="Likelihood")
        panels = [
            bars("Prior", PROBABILITY, names, PRIOR_BAR, prior),
            bars("× likelihood", likelihood_axis, names, LIKELIHOOD_LINE, likelihood),
            bars("÷ P(x) = posterior", PROBABILITY, names, POSTERIOR_BAR, posterior),
        ]
        values = {
            "likelihood": exact(likelihood[0]),
            "evidence": exact(joint.sum()),
            "posterior": chance(posterior[0]),
            "a_in_1000": exact(1000 * joint[0]),
            "b_in_1000": exact(1000 * joint[1]),
            "all_in_1000": exact(1000 * joint.sum()),
        }
        return Scene(panels, values)

    chances = [0.01, 0.02, 0.05, *(tenths / 10 for tenths in range(1, 10)), 0.95, 0.99]
    prior = slider("prior", "Prior for A", chances, 0.05)
    return exhibit("urns", scene, prior, slider("draws", "Blacks in a row", range(1, 5), 1))


def _coin() -> Exhibit:
    def scene(share: float, flips: int, a: int, b: int) -> Scene:
        heads, prior = round(share * flips), f"Beta({a}, {b})"
        posterior = coin.posterior(heads, flips, prior)
        values = {
            "heads": str(heads),
            "mle": fixed(coin.estimate(heads, flips).value, 3),
            "map": fixed(posterior.mode, 3),
            "mean": fixed(posterior.mean, 3),
            "interval": span(*posterior.interval),
        }
        return Scene([coin_overlay(heads, flips, prior, points=151)], values)

    strengths = (1, 2, 5, 20)
    return exhibit(
        "coin",
        scene,
        slider("share", "Data: heads", [tenths / 10 for tenths in range(11)], 0.6, percent),
        slider("flips", "Data: flips", (10, 30, 100), 10),
        slider("a", "Prior: a", strengths, 2),
        slider("b", "Prior: b", strengths, 2),
    )


def _penguins() -> Exhibit:
    bench = Bench.of("classifier", formula="species ~ flipper_length_mm")
    species = bench.predictor.classes
    fitted = [estimate.value for estimate in bench.fit(intervals=False).values()]
    shares, means, sds = np.reshape(fitted, (3, len(species)))

    # With every share set to 1, the numerator of Bayes' rule is the likelihood alone.
    lengths = np.arange(165.0, 230.5, 0.5)
    log_joint = bench.deterministic("log_joint", X=lengths[:, None])
    densities = np.exp(log_joint(share=np.ones_like(shares), mean=means[:, None], sd=sds[:, None]))
    curves = [
        draw("line", replace(LIKELIHOOD_LINE, label=name, dashes=dashes), x=lengths, y=density)
        for name, density, dashes in zip(species, densities.T, [(), (3, 1.5), (1, 1)], strict=True)
    ]

    def scene(length: int, prior: np.ndarray) -> Scene:
        likelihood = densities[np.searchsorted(lengths, length)]
        posterior = softmax(np.log(prior * likelihood))
        layers = [
            *curves,
            vlines(replace(LABEL, width=1), length, 0, 0.1),
            draw("points", Mark("", theme.LIKELIHOOD_TEXT, marker="o"), x=length, y=likelihood),
        ]
        flipper, density = Axis("Flipper length, mm", (165, 230)), Axis("Density", (0, 0.1))
        panels = [
            Panel("Likelihood: each curve's height at the line", flipper, density, layers),
            bars("Posterior for this bird", PROBABILITY, species, POSTERIOR_BAR, posterior),
        ]
        values = {
            "likeliest": species[likelihood.argmax()],
            "winner": species[posterior.argmax()],
            "posterior": chance(posterior.max()),
            "prior": chance(prior[posterior.argmax()]),
        }
        return Scene(panels, values)

    colonies = {"as in the sample": shares, "equal": np.full(len(species), 1 / len(species))}
    for index, name in enumerate(species):
        colonies[f"90% {name}"] = np.where(np.arange(len(species)) == index, 0.9, 0.05)
    length = slider("length", "Flipper, mm", range(175, 221), 192)
    return exhibit("penguins", scene, length, menu("shares", "Prior shares", colonies))
