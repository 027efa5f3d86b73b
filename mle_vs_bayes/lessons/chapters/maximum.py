"""Finding the maximum: logs, three optimisers, and a false claim of convergence."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from mle_vs_bayes.fit.backend.batches import vectorize_over_draws
from mle_vs_bayes.lessons.bench import Bench, relative
from mle_vs_bayes.lessons.drawing import Axis, Panel, draw
from mle_vs_bayes.lessons.panels import LIKELIHOOD_LINE, MLE_POINT, RELATIVE, contours, scientific
from mle_vs_bayes.lessons.scenes import Exhibit, Material, Scene, exhibit, menu, slider
from mle_vs_bayes.numerics.log_density import Array, LogDensity
from mle_vs_bayes.numerics.optimise.ascent import maximise
from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.numbers import exact, fixed, significant
from mle_vs_bayes.render.page.theme import Mark

# NumPy promises that the legacy generator's stream will never change.
SAMPLE = np.random.RandomState(218).normal(2, 1.5, 1000)
INCOMES = np.array([31.0, 42, 48, 55, 79])
STEPS = 30
# A path has arrived once its log-likelihood is this close to the maximum.
ARRIVED = 1e-6
METHODS = {
    "descent": Mark("Gradient descent", theme.PRIOR, width=1.2, marker="o"),
    "newton": Mark("Newton's method", theme.INK, width=1.2, marker="s"),
    "lbfgs": Mark("L-BFGS-B", theme.INK, width=1.2, dashes=(2, 2), marker="D"),
}


def material() -> Material:
    bench = Bench.of("normal", {"y": SAMPLE})
    mu, log_sigma = maximise(bench.logp(), np.zeros(2)).x
    facts = {
        "mean": fixed(SAMPLE.mean(), 7),
        "rms": fixed(SAMPLE.std(), 7),
        "mu": fixed(mu, 7),
        "sigma": fixed(np.exp(log_sigma), 7),
        "error": fixed(bench.fit(intervals=False)["mu"].se, 3),
    }
    return Material([_logs(bench), _paths(bench, mu, np.exp(log_sigma)), _units()], facts)


def _logs(bench: Bench) -> Exhibit:
    mu, factors = np.linspace(0, 4, 201), bench.factors
    one_by_one = vectorize_over_draws([factors.likelihood_terms["y"]], factors.values)
    axis, logged = Axis("μ", (0, 4)), Axis("Log-likelihood", zero=False)
    scaled = replace(RELATIVE, title="Share of its peak", limits=(-0.03, 1.05))

    def terms(means: Array, n: int) -> Array:
        return one_by_one({"mu": means, "sigma": np.full(means.size, 1.5)})[0][:, :n]

    def scene(n: int) -> Scene:
        curve, peak = terms(mu, n), terms(SAMPLE[:n].mean(keepdims=True), n)
        logs, product = curve.sum(axis=1), np.exp(curve).prod(axis=1)
        top = logs.argmax()
        # Plotted as a share of its own peak, unless the computer has lost even that.
        shown = product / product[top] if product[top] else product
        panels = [
            Panel("The product", axis, scaled, [draw("line", LIKELIHOOD_LINE, x=mu, y=shown)]),
            Panel("The sum of logs", axis, logged, [draw("line", LIKELIHOOD_LINE, x=mu, y=logs)]),
        ]
        values = {"product": scientific(np.exp(peak).prod()), "log": fixed(peak.sum(), 1)}
        return Scene(panels, values)

    sizes = (1, 2, 5, 10, 20, 50, 100, 200, 300, 500, 1000)
    return exhibit("logs", scene, slider("n", "Measurements", sizes, 10))


def _paths(bench: Bench, best_mu: float, best_sigma: float) -> Exhibit:
    logp, n = bench.logp(), SAMPLE.size
    top = float(bench.log_likelihood(mu=best_mu, sigma=best_sigma))
    mu, log_sigma = np.linspace(-1, 5, 61), np.linspace(-0.5, 1.6, 61)
    heights = bench.log_likelihood(mu=mu, sigma=np.exp(log_sigma)[:, None])
    levels = top - n * np.array([0.01, 0.05, 0.15, 0.3, 0.5, 0.8])
    rings = contours(mu, log_sigma, heights, levels)
    peak = draw("points", MLE_POINT, x=best_mu, y=np.log(best_sigma))
    plane = Axis("μ", (mu[0], mu[-1])), Axis("log σ", (log_sigma[0], log_sigma[-1]))
    ticks = {1e-6: "10⁻⁶", 1e-3: "0.001", 1: "1", 1e3: "1000"}
    progress = Axis("Step", (0, STEPS)), Axis("Log-likelihood", (ARRIVED / 3, 1e4), ticks, log=True)

    @cache
    def climbs(start: tuple[float, float], rate: float) -> dict[str, tuple[Array, Array]]:
        descent = [np.array(start)]
        for _ in range(STEPS):
            descent.append(descent[-1] + rate * logp.evaluate(descent[-1])[1] / n)
        paths = {
            "descent": np.array(descent),
            "newton": _path(logp, start, "trust-exact"),
            "lbfgs": _path(logp, start, "L-BFGS-B"),
        }
        return {m: (p, top - np.array([logp.value(x) for x in p])) for m, p in paths.items()}

    def scene(steps: int, rate: float, start: tuple[float, float]) -> Scene:
        trails, gaps, values = [], [], {}
        for method, (path, gap) in climbs(start, rate).items():
            arrivals = np.flatnonzero(gap < ARRIVED)
            end = min(steps, arrivals[0] if arrivals.size else len(path) - 1)
            mark, taken = METHODS[method], np.arange(end + 1)
            trails.append(draw("line", mark, x=path[taken, 0], y=path[taken, 1]))
            gaps.append(draw("line", mark, x=taken, y=np.maximum(gap[taken], ARRIVED)))
            short = f"is {scientific(gap[end])} below the top"
            values[method] = f"arrived at step {end}" if gap[end] < ARRIVED else short
        panels = [
            Panel("Paths over the log-likelihood", *plane, [rings, *trails, peak], shape="tall"),
            Panel("Height still to climb", *progress, gaps, shape="tall"),
        ]
        return Scene(panels, values)

    starts = {"top left": (-0.5, 1.4), "right": (4.5, 0.7), "bottom": (1.0, -0.1)}
    return exhibit(
        "paths",
        scene,
        slider("steps", "Steps taken", range(STEPS + 1), 10),
        slider("rate", "Step size", (0.1, 0.3, 0.6, 0.9, 1.1), 0.6),
        menu("start", "Start", starts),
    )


def _path(logp: LogDensity, start: tuple[float, float], method: str) -> Array:
    path = [np.array(start)]
    _minimise(logp, path[0], method, lambda x: path.append(np.array(x)))
    return np.array(path)


def _minimise(
    logp: LogDensity, start: Array, method: str, callback: Callable[[Array], None] | None = None
) -> OptimizeResult:
    """Run SciPy on minus the log-likelihood, with its default tolerances."""

    def loss(x: Array) -> tuple[float, Array]:
        value, gradient = logp.evaluate(x)
        return -value, -gradient

    def hessian(x: Array) -> Array:
        return np.array([logp.neg_hvp(x, axis) for axis in np.eye(x.size)])

    second = hessian if method == "trust-exact" else None
    return minimize(loss, start, jac=True, hess=second, method=method, callback=callback)


def _units() -> Exhibit:
    bench = Bench.of("normal", {"y": INCOMES})
    mu = np.linspace(-20, 120, 141)
    sigma = np.geomspace(10, 100, 400)
    profile = relative(bench.log_likelihood(mu=mu[:, None], sigma=sigma).max(axis=1))
    stop = Mark("Where L-BFGS-B stopped", theme.INK, marker="D")

    def scene(factor: int) -> Scene:
        seen = bench.with_data(y=INCOMES * factor)
        result = _minimise(seen.logp(), np.zeros(2), "L-BFGS-B")
        best, found = seen.fit(intervals=False)["mu"].value, result.x[0]
        layers = [
            draw("line", theme.LIKELIHOOD_CURVE, x=mu * factor, y=profile),
            draw("points", MLE_POINT, x=best, y=1),
            draw("points", stop, x=found, y=np.interp(found, mu * factor, profile)),
        ]
        values = {
            "first": exact(INCOMES[0] * factor),
            "claim": "converged" if result.success else "failed",
            "found": scientific(found),
            "slope": scientific(abs(result.jac[0])),
            "mle": significant(best),
        }
        return Scene([Panel("Each μ, with σ at its best", Axis("μ"), RELATIVE, layers)], values)

    factors = (1, 10, 100, 1000, 10_000)
    return exhibit("units", scene, slider("factor", "Multiply the data by", factors, 1))
