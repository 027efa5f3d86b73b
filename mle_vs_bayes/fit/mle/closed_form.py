"""Estimates that have closed forms under normal noise: linear functions, and the noise itself."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import special

from mle_vs_bayes.fit.graph.linearity import is_linear
from mle_vs_bayes.fit.likelihood.compiled import Likelihood
from mle_vs_bayes.fit.likelihood.gaussian import NO_STATE, Gaussian
from mle_vs_bayes.fit.mle import reasons
from mle_vs_bayes.fit.mle.cutoffs import Cutoff, relative_likelihood
from mle_vs_bayes.fit.mle.multistart import LocalMaximum
from mle_vs_bayes.fit.model.quantities import quantity_vector
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.results.comparison import Curve, Estimate, Status


class ClosedForms:
    """Works out the rows of a normal model that need no profile search."""

    def __init__(self, likelihood: Likelihood, gaussian: Gaussian) -> None:
        self.likelihood, self.gaussian = likelihood, gaussian
        quantities = likelihood.quantities
        self.noise = [
            i for i, quantity in enumerate(quantities) if quantity.inputs == (gaussian.noise,)
        ]

    @cached_property
    def _linear(self) -> tuple[list[int], Array, Array]:
        """The rows that are linear in the coefficients, with their weights and offsets."""
        gaussian, factors, quantities = (
            self.gaussian,
            self.likelihood.factors,
            self.likelihood.quantities,
        )
        coefficients = [factors.values[name] for name in gaussian.mean_names]
        linear = {
            variable
            for variable, inputs in {
                quantity.variable: quantity.inputs for quantity in quantities
            }.items()
            if gaussian.linear
            and gaussian.unbounded
            and inputs
            and set(inputs) <= set(gaussian.mean_names)
            and is_linear(factors.rvs_to_values(factors.model[variable]), coefficients)
        }
        positions = [i for i, quantity in enumerate(quantities) if quantity.variable in linear]
        if not positions:
            return [], np.zeros((0, 0)), np.zeros(0)
        return positions, *gaussian.linear_map(
            quantity_vector(factors, [quantities[i] for i in positions])
        )

    def estimates(self, best: LocalMaximum, cutoff: Cutoff, *, curves: bool) -> dict[int, Estimate]:
        """Return the estimates that have closed forms, by their position in the table."""
        found = dict(zip(self.noise, self._noise_estimates(best, cutoff, curves), strict=True))
        positions, weights, offsets = self._linear
        if not positions:
            return found
        design = self.gaussian.design
        sd = 0.0 if best.unbounded else np.exp(self.gaussian.log_sd.evaluate(best.peak.x)[0])
        values = weights @ best.peak.x[self.gaussian.free] + offsets
        errors = sd * np.linalg.norm(weights @ design.covariance_factor, axis=1)
        reach = np.sqrt(cutoff.observations * np.expm1(13 / cutoff.observations))
        grid = np.sinh(np.linspace(-1, 1, 101) * np.arcsinh(reach))
        for position, value, se, estimable in zip(
            positions, values.tolist(), errors.tolist(), design.estimable(weights), strict=True
        ):
            name = self.likelihood.quantities[position].name
            if not estimable:
                found[position] = Estimate(
                    name, "unidentified", lower=-np.inf, upper=np.inf, reason=reasons.COLLINEAR
                )
            elif best.unbounded:
                found[position] = exact_fit(name, value, cutoff)
            else:
                curve = Curve()
                if curves:
                    curve = relative_likelihood(value + se * grid, cutoff.deviance_at(grid))
                lower, upper = value - cutoff.wald * se, value + cutoff.wald * se
                found[position] = Estimate(name, "ok", value, se, lower, upper, likelihood=curve)
        return found

    def _noise_estimates(
        self, best: LocalMaximum, cutoff: Cutoff, curves: bool
    ) -> Sequence[Estimate]:
        """Give the noise its chi-square interval: RSS / sd^2 is chi-square on n - p."""
        likelihood, gaussian, x = self.likelihood, self.gaussian, best.peak.x
        names = [likelihood.quantities[position].name for position in self.noise]
        index, count = gaussian.noise_index, cutoff.observations
        log_sd, slope = gaussian.log_sd.evaluate(x)

        def values_at(coordinate: float) -> Array:
            point = np.where(gaussian.free, x, coordinate)
            return likelihood.quantity_values(point, NO_STATE)[self.noise]

        def coordinate_at(ratio: float) -> float:
            """The noise coordinate for this multiple of the MLE, or the end of its range."""
            found = gaussian.with_sd(x, ratio * np.exp(log_sd))[index]
            return np.inf * np.log(ratio) * slope[index] if np.isnan(found) else found

        if best.unbounded:
            # The SD vanishes as its coordinate runs out, unless that coordinate is the SD itself.
            runs_out = (
                likelihood.space.is_transformed[index] or abs(slope[index] * x[index] - 1) > 1e-6
            )
            limits = values_at(best.limits[index] if runs_out else 0.0).tolist()
            others = limits if cutoff.dof else values_at(-best.limits[index]).tolist()
            return [_no_noise(*quantity) for quantity in zip(names, limits, others, strict=True)]

        tail = (1 - cutoff.ci_prob) / 2
        ratios = np.sqrt(count / special.chdtri(cutoff.dof, [tail, 1 - tail]))
        ends = np.array([values_at(coordinate_at(ratio)) for ratio in ratios])
        step = 1e-5 / slope[index]
        errors = np.abs(values_at(x[index] + step) - values_at(x[index] - step)) / 2e-5
        lines = [Curve()] * len(names)
        if curves:
            width = np.sqrt(6.5 / count)
            logs_out = np.linspace(-np.log1p(width), width + width**2, 61)
            grid = np.array([coordinate_at(ratio) for ratio in np.exp(logs_out)])
            inside = np.isfinite(grid)
            deviances = count * (2 * logs_out + np.expm1(-2 * logs_out))[inside]
            table = np.array([values_at(coordinate) for coordinate in grid[inside]])
            lines = [relative_likelihood(column, deviances) for column in table.T]
        return [
            Estimate(
                name, "ok", value, se / (2 * count) ** 0.5, min(end), max(end), likelihood=line
            )
            for name, value, se, end, line in zip(
                names,
                values_at(x[index]).tolist(),
                errors.tolist(),
                ends.T.tolist(),
                lines,
                strict=True,
            )
        ]


def _no_noise(name: str, limit: float, other_end: float) -> Estimate:
    status: Status = "boundary" if np.isfinite(limit) else "infinite"
    lower, upper = sorted([limit, other_end])
    return Estimate(name, status, limit, np.nan, lower, upper, reasons.EXACT_FIT)


def exact_fit(name: str, value: float, cutoff: Cutoff) -> Estimate:
    """A parameter of a mean that passes through every point."""
    if cutoff.dof == 0:
        return Estimate(name, "ok", value, np.nan, -np.inf, np.inf, reasons.NO_RESIDUALS)
    return Estimate(name, "ok", value, 0.0, value, value)
