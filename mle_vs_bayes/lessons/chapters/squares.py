"""Least squares is maximum likelihood: a line, ridge regression, a curve, and noise in x."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp, softmax

from mle_vs_bayes.fit.backend.objective import jacobian
from mle_vs_bayes.fit.model.unconstrained import NO_STATE
from mle_vs_bayes.lessons.bench import Bench, log_prior, relative
from mle_vs_bayes.lessons.drawing import Axis, Layer, Panel, draw
from mle_vs_bayes.lessons.panels import DATA, MLE_POINT, TRUTH, contours, overlay, scientific
from mle_vs_bayes.lessons.quadrature import Distribution, midpoints
from mle_vs_bayes.lessons.scenes import Exhibit, Material, Scene, exhibit, slider
from mle_vs_bayes.numerics.least_squares import factorise
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.optimise.ascent import maximise
from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.numbers import exact, fixed, significant
from mle_vs_bayes.render.page.theme import Mark

X, Y = np.array([1.0, 2, 3, 4]), np.array([6.0, 5, 7, 10])
XY = Axis("x", (0, 5)), Axis("y", (2, 12))
POINTS = draw("points", DATA, x=X, y=Y)
LEAST_SQUARES = Mark("Least squares", theme.LIKELIHOOD, width=2)


def material() -> Material:
    bench = Bench.of("linear", {"x": X, "y": Y}, formula="y ~ x")
    fit = bench.fit(intervals=False)
    best = np.array([fit["Intercept"].value, fit["x"].value])
    residuals = Y - bench.deterministic("expected")(beta=best)
    facts = {
        "intercept": exact(best[0]),
        "slope": exact(best[1]),
        "squares": exact(residuals @ residuals),
        "sigma": fixed(fit["sigma"].value, 3),
    }
    return Material([_line(bench, best), _ridge(bench, best), _curve(), _noisy_x()], facts)


def _straight(mark: Mark, intercept: float, slope: float, ends: ArrayLike = (0, 5)) -> Layer:
    return draw("line", mark, x=ends, y=intercept + slope * np.asarray(ends))


def _over_lines(bench: Bench, intercepts: Array, slopes: Array) -> Array:
    """Return the log-likelihood at sigma = 1, with a row for each slope."""
    return bench.log_likelihood(beta=np.dstack(np.meshgrid(intercepts, slopes)), sigma=1)


def _line(bench: Bench, best: Array) -> Exhibit:
    intercepts, slopes = np.linspace(-0.5, 7.5, 81), np.linspace(-0.2, 3, 81)
    top = float(bench.log_likelihood(beta=best, sigma=1))
    levels = top + np.log([0.8, 0.5, 0.1, 1e-3, 1e-8])
    rings = contours(intercepts, slopes, _over_lines(bench, intercepts, slopes), levels)
    square = Mark("Squared residuals", theme.LIKELIHOOD, fill=0.35)
    yours = Mark("Your line", theme.INK, marker="D")
    expected = bench.deterministic("expected")
    roomy = XY[0], Axis("y", (-0.5, 16.5))

    def scene(intercept: float, slope: float) -> Scene:
        beta = np.array([intercept, slope])
        fitted = expected(beta=beta)
        height = float(bench.log_likelihood(beta=beta, sigma=1))
        line = _straight(Mark("", theme.INK, width=1.5), intercept, slope, (0, 4.2))
        # Each square lies on the side that has more room.
        squares = draw("squares", square, x=X, y=Y, y2=fitted, side=np.sign(X.mean() - X))
        places = [
            rings,
            draw("points", MLE_POINT, x=best[0], y=best[1]),
            draw("points", yours, x=intercept, y=slope),
        ]
        axes = Axis("Intercept", (-0.5, 7.5)), Axis("Slope", (-0.2, 3))
        panels = [
            Panel("One line and its squares", *roomy, [squares, line, POINTS], shape="tall"),
            Panel("Every line, as a point", *axes, places, shape="tall"),
        ]
        values = {
            "squares": fixed(np.sum((Y - fitted) ** 2)),
            "log": fixed(height, 3),
            "relative": scientific(np.exp(height - top), 2),
        }
        return Scene(panels, values)

    intercept = slider("intercept", "Intercept", [halves / 2 for halves in range(13)], 2)
    slope = slider("slope", "Slope", [tenths / 10 for tenths in range(26)], 0.5)
    return exhibit("line", scene, intercept, slope)


def _ridge(bench: Bench, best: Array) -> Exhibit:
    edges, intercepts = np.linspace(-2, 5, 701), np.linspace(-10, 16, 105)
    slopes, shown = midpoints(edges), np.linspace(-1, 3, 201)
    logs = _over_lines(bench, intercepts, slopes)
    # The intercept's prior is flat. With normal noise of known size, summing over the intercept
    # and maximising over it give the same curve, and means are modes.
    summed = logsumexp(logs, axis=1)
    likelihood = np.interp(shown, slopes, relative(summed))
    best_intercepts = softmax(logs, axis=1) @ intercepts

    def scene(tau: float) -> Scene:
        prior = f"Normal(0, {tau})"
        posterior = Distribution.of(edges, summed + log_prior(prior, slopes))
        ridge = Mark("Ridge: the MAP", theme.POSTERIOR, width=1.5, dashes=(4, 1.5))
        lines = [
            _straight(LEAST_SQUARES, *best),
            _straight(ridge, posterior.masses @ best_intercepts, posterior.mode),
            POINTS,
        ]
        density = np.exp(log_prior(prior, shown))
        curves = overlay(Axis("Slope", (-1, 3)), shown, density, likelihood, posterior)
        values = {"penalty": exact(tau**-2, 3), "slope": fixed(posterior.mode, 3)}
        return Scene([Panel("The two lines", *XY, lines), curves], values)

    spreads = (0.1, 0.2, 0.3, 0.5, 0.7, 1, 2, 5, 10)
    return exhibit("ridge", scene, slider("tau", "τ, the SD of the slope's prior", spreads, 0.5))


def _curve() -> Exhibit:
    """Take Gauss-Newton steps on the curve model's own example."""
    bench = Bench.of("curve")
    census = bench.predictor
    years, space = census.rows["year"].to_numpy(), bench.pipeline.likelihood.space
    expected = bench.deterministic("expected")
    graph = space.bind(bench.factors.expression("expected"))
    derivatives = jacobian(graph, space.x, [space.state])
    names = ("limit", "rate", "midpoint")
    columns = [space.slices[name].start for name in names]
    present = Mark("The curve at this step", theme.LIKELIHOOD, width=2)
    promised = Mark("Best fit of its linear stand-in", theme.INK, width=1, dashes=(3, 2))

    scenes, point = [], dict(zip(names, (200.0, 0.035, 1890.0), strict=True))
    for _ in range(7):
        fitted = expected(**point)
        residuals = census.observed - fitted
        x = space.unconstrain({name: np.array(value) for name, value in point.items()})
        slopes = derivatives(x, NO_STATE, data=bench.factors.data)[:, columns]
        step = factorise(slopes).solve(residuals)[0]
        layers = [
            draw("line", present, x=years, y=fitted),
            draw("line", promised, x=years, y=fitted + slopes @ step),
            draw("points", DATA, x=years, y=census.observed),
        ]
        axes = Axis("Year", (1780, 1980), format="d"), Axis("Millions", (0, 230))
        values = {name: significant(value, 4) for name, value in point.items()}
        values["squares"] = significant(residuals @ residuals, 4)
        scenes.append(Scene([Panel("Population of the United States", *axes, layers)], values))
        point = {name: point[name] + change for name, change in zip(names, step, strict=True)}
    return exhibit("curve", scenes.__getitem__, slider("step", "Step", range(len(scenes)), 0))


def _noisy_x() -> Exhibit:
    true_x, x_errors, y_errors = np.random.RandomState(0).normal(size=(3, 1000))
    y_noise = 0.5
    y = true_x + y_noise * y_errors
    bench = Bench.of("errors-in-variables", {"x": true_x + x_errors, "y": y}, formula="y ~ x")
    space = bench.pipeline.likelihood.space
    least_squares_slope = bench.deterministic("least_squares_slope")
    cloud, ends = Mark("", theme.PRIOR, fill=0.25), (-3.6, 3.6)
    both = Mark("MLE allowing for noise in x", theme.LIKELIHOOD_TEXT, width=2, dashes=(3, 1.5))

    def scene(noise: float) -> Scene:
        # In these units y's error is as large as x's, so one model serves every position.
        x, unit = true_x + noise * x_errors, y_noise / noise
        seen = bench.with_data(x=x, y=y / unit)
        start = {"beta": [0, 1 / unit], "true_x_mean": 0, "true_x_sd": 1, "x_error_sd": noise}
        peak = maximise(seen.logp(), space.unconstrain({k: np.array(v) for k, v in start.items()}))
        point = space.constrain(peak.x)
        intercept, slope = unit * point["beta"]
        flattened = unit * float(least_squares_slope(**point))
        layers = [
            draw("points", cloud, x=x, y=y),
            _straight(LEAST_SQUARES, y.mean() - flattened * x.mean(), flattened, ends),
            _straight(both, intercept, slope, ends),
            _straight(TRUTH, 0, 1, ends),
        ]
        axes = Axis("x, as measured", (-6, 6)), Axis("y", (-4, 4))
        values = {"flattened": fixed(flattened), "slope": fixed(slope)}
        panel = Panel("1000 simulated points; the true slope is 1", *axes, layers, shape="tall")
        return Scene([panel], values)

    noises = (0.1, 0.25, 0.5, 0.75, 1, 1.25, 1.5)
    return exhibit("noise", scene, slider("sd", "SD of the noise in x", noises, 1))
