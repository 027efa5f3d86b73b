"""Borrowing strength: the eight schools, from no pooling to full pooling."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.stats import norm

from mle_vs_bayes.lessons.bench import Bench, log_prior, relative
from mle_vs_bayes.lessons.drawing import Axis, Layer, Panel, draw, vlines
from mle_vs_bayes.lessons.groups import Pooling, pool
from mle_vs_bayes.lessons.panels import MLE_POINT, overlay, percentage, span
from mle_vs_bayes.lessons.quadrature import Distribution, midpoints
from mle_vs_bayes.lessons.scenes import Exhibit, Material, Scene, exhibit, menu, slider
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.numbers import exact, fixed
from mle_vs_bayes.render.page.theme import Mark

# The cells widen with tau, out to where the posterior has nothing left.
EDGES = 4 * np.sinh(np.linspace(0, 5, 401))
TAUS = midpoints(EDGES)
PRIORS = {
    "flat": "HalfFlat",
    "wide (20)": "HalfNormal(20)",
    "medium (5)": "HalfNormal(5)",
    "narrow (1)": "HalfNormal(1)",
}
PRIOR_MENU = menu("prior", "Prior for τ", PRIORS)
ALONE = Mark("Alone", theme.PRIOR, width=2)
Z = norm.ppf(0.975)


def material() -> Material:
    effects, errors = _results()
    tau = _bench().fit()["tau"]
    facts = {
        "a_effect": exact(effects[0]),
        "a_mean": fixed(_posterior_mean(0, PRIORS["flat"]), 1),
        "a_error": exact(errors[0]),
        "mu": fixed(pool(_bench(), tau.value).mu, 1),
        "tau_mle": exact(tau.value),
        "tau_limit": fixed(tau.upper, 1),
        "scatter": fixed(effects.std(ddof=1), 1),
        "noise": fixed(np.sqrt(np.mean(errors**2)), 1),
    }
    return Material([_pooling(), _spread(), _one_school(tau.value)], facts)


@cache
def _bench() -> Bench:
    return Bench.of("meta-analysis")


@cache
def _schools() -> list[str]:
    return list(_bench().factors.model.coords["study"])


def _results() -> tuple[Array, Array]:
    """Return each school's estimate, and its standard error."""
    factors = _bench().factors
    return factors.observed_values["y"], factors.model["se"].get_value()


@cache
def _on_cells() -> list[Pooling]:
    return [pool(_bench(), tau) for tau in TAUS]


@cache
def _tau_posterior(prior: str) -> Distribution:
    return Distribution.of(EDGES, [at.averaged for at in _on_cells()] + log_prior(prior, TAUS))


def _posterior_mean(school: int, prior: str) -> float:
    return float(_tau_posterior(prior).masses @ [at.means[school] for at in _on_cells()])


def _pooling() -> Exhibit:
    x, (effects, errors) = np.arange(len(_schools())), _results()
    schools = Axis("School", (-0.5, x.size - 0.5), dict(enumerate(_schools())))
    axes = schools, Axis("Effect", (-40, 60))

    def intervals(mark: Mark, shift: float, centres: Array, sds: Array) -> list[Layer]:
        return [
            vlines(mark, x + shift, centres - Z * sds, centres + Z * sds),
            draw("points", mark, x=x + shift, y=centres),
        ]

    def scene(tau: float) -> Scene:
        at = pool(_bench(), tau)
        layers = [
            *intervals(replace(ALONE, marker="o"), -0.14, effects, errors),
            *intervals(replace(theme.MEAN, label="Pooled"), 0.14, at.means, at.sds),
            draw("line", Mark("Estimate of μ", theme.INK, 0.8, (4, 3)), x=[-0.5, 7.5], y=at.mu),
        ]
        values = {
            "weight": percentage(round(at.weights[0], 12)),
            "mu": fixed(at.mu, 1),
            "mean": fixed(at.means[0], 1),
            "credible": span(at.means[0] - Z * at.sds[0], at.means[0] + Z * at.sds[0], 1),
        }
        return Scene([Panel("Estimates and 95% intervals", *axes, layers, shape="tall")], values)

    spreads = (0, 1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 100, 1000)
    return exhibit("pool", scene, slider("tau", "τ, the SD of the true effects", spreads, 10))


def _spread() -> Exhibit:
    shown = np.linspace(0, 40, 401)
    likelihood = np.interp(shown, TAUS, relative(np.array([at.profile for at in _on_cells()])))
    peak = draw("points", MLE_POINT, x=shown[likelihood.argmax()], y=1, right=True)
    axis = Axis("τ, the SD of the true effects", (0, 40))

    def scene(prior: str) -> Scene:
        posterior = _tau_posterior(prior)
        # The improper prior has no height of its own, so it is drawn at a convenient one.
        density = np.exp(log_prior(prior, shown)) * (0.02 if prior == "HalfFlat" else 1)
        values = {
            "median": fixed(float(posterior.quantile(0.5)), 1),
            "limit": fixed(float(posterior.quantile(0.95)), 1),
        }
        return Scene([overlay(axis, shown, density, likelihood, posterior, peak)], values)

    return exhibit("spread", scene, PRIOR_MENU)


def _one_school(best_tau: float) -> Exhibit:
    edges, shown = np.linspace(-100, 120, 1101), np.linspace(-60, 80, 141)
    cells, (effects, errors), plugged = midpoints(edges), _results(), pool(_bench(), best_tau)
    means, sds = np.transpose([(at.means, at.sds) for at in _on_cells()], (1, 2, 0))
    marks = {
        "alone": ALONE,
        "plug_in": Mark("τ at its MLE", theme.LIKELIHOOD, width=2),
        "averaged": Mark("Averaged over τ", theme.POSTERIOR, width=2),
    }
    density = Axis("Density", (0, 0.135), {0: "0", 0.05: "0.05", 0.1: "0.1"})
    axes = Axis("The school's true effect", (shown[0], shown[-1])), density

    def scene(school: int, prior: str) -> Scene:
        given_tau = norm.pdf(cells[:, None], means[school], sds[school])
        densities = (
            norm.pdf(cells, effects[school], errors[school]),
            norm.pdf(cells, plugged.means[school], plugged.sds[school]),
            given_tau @ _tau_posterior(prior).masses,
        )
        layers, values = [], {"mean": fixed(_posterior_mean(school, prior), 1)}
        for name, heights, level in zip(marks, densities, (0.13, 0.12, 0.11), strict=True):
            effect, thin = Distribution.of(edges, np.log(heights)), replace(marks[name], label="")
            layers.append(draw("line", replace(thin, width=1.3), x=shown, y=effect.density(shown)))
            layers.append(draw("line", replace(marks[name], width=3), x=effect.interval, y=level))
            values[name] = span(*effect.interval, 1)
        return Scene([Panel("Three posteriors, and their 95% intervals", *axes, layers)], values)

    schools = menu("school", "School", {name: i for i, name in enumerate(_schools())})
    return exhibit("one", scene, schools, PRIOR_MENU)
