"""Estimates that have closed forms under normal noise: linear functions, and the noise itself."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
from scipy import special

from mle_vs_bayes.fit import reasons
from mle_vs_bayes.fit.likelihood.base import Solution
from mle_vs_bayes.fit.likelihood.cutoffs import Cutoff, relative_likelihood
from mle_vs_bayes.fit.model.quantities import Quantity
from mle_vs_bayes.fit.model.unconstrained import UnconstrainedSpace
from mle_vs_bayes.numerics.least_squares import QRFactor
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.profile.targets import Derived
from mle_vs_bayes.results.comparison import Curve, Estimate, Status


class LeastSquaresFit(Protocol):
    """What the formulas need of a likelihood. `free` marks all but the noise's coordinate."""

    space: UnconstrainedSpace
    quantities: Sequence[Quantity]
    noise: str
    noise_index: int
    free: Array

    @property
    def qr(self) -> QRFactor: ...
    @property
    def log_sd(self) -> Derived: ...
    def with_sd(self, x: Array, sd: float) -> Array: ...
    def quantity_values(self, x: Array) -> Array: ...


def linear_estimates(
    likelihood: LeastSquaresFit,
    peak: Solution,
    cutoff: Cutoff,
    curves: bool,
    positions: Sequence[int],
    weights: Array,
    offsets: Array,
) -> Iterator[Estimate]:
    """Give t intervals to the quantities that equal weights @ coefficients + offsets."""
    qr, exact = likelihood.qr, peak.limits.any()
    sd = 0.0 if exact else np.exp(likelihood.log_sd.evaluate(peak.x)[0])
    values = weights @ peak.x[likelihood.free] + offsets
    errors = sd * np.linalg.norm(weights @ qr.covariance_factor, axis=1)
    reach = np.sqrt(cutoff.observations * np.expm1(13 / cutoff.observations))
    grid = np.sinh(np.linspace(-1, 1, 101) * np.arcsinh(reach))
    for position, value, se, estimable in zip(
        positions, values.tolist(), errors.tolist(), qr.estimable(weights), strict=True
    ):
        name = likelihood.quantities[position].name
        if not estimable:
            yield Estimate(name, "unidentified", np.nan, np.nan, -np.inf, np.inf, reasons.COLLINEAR)
        elif exact:
            yield exact_fit(name, value, cutoff)
        else:
            curve = Curve()
            if curves:
                curve = relative_likelihood(value + se * grid, cutoff.deviance_at(grid))
            lower, upper = value - cutoff.wald * se, value + cutoff.wald * se
            yield Estimate(name, "ok", value, se, lower, upper, likelihood=curve)


def noise_estimates(
    likelihood: LeastSquaresFit, peak: Solution, cutoff: Cutoff, curves: bool
) -> dict[int, Estimate]:
    """Give the noise its chi-square interval: RSS / sd^2 is chi-square on n - p."""
    names = {
        i: q.name for i, q in enumerate(likelihood.quantities) if q.inputs == (likelihood.noise,)
    }
    x, index, count = peak.x, likelihood.noise_index, cutoff.observations
    log_sd, slope = likelihood.log_sd.evaluate(x)

    def values_at(coordinate: float) -> Array:
        point = np.where(likelihood.free, x, coordinate)
        return likelihood.quantity_values(point)

    def coordinate_at(ratio: float) -> float:
        """The noise coordinate for this multiple of the MLE, or the end of its range."""
        found = likelihood.with_sd(x, ratio * np.exp(log_sd))[index]
        return np.inf * np.log(ratio) * slope[index] if np.isnan(found) else found

    if peak.limits.any():
        # The SD vanishes as its coordinate runs out, unless that coordinate is the SD itself.
        runs_out = likelihood.space.is_transformed[index] or abs(slope[index] * x[index] - 1) > 1e-6
        limits = values_at(peak.limits[index] if runs_out else 0.0).tolist()
        others = limits if cutoff.dof else values_at(-peak.limits[index]).tolist()
        return {i: _no_noise(name, limits[i], others[i]) for i, name in names.items()}

    tail = (1 - cutoff.ci_prob) / 2
    ratios = np.sqrt(count / special.chdtri(cutoff.dof, [tail, 1 - tail]))
    ends = np.sort([values_at(coordinate_at(ratio)) for ratio in ratios], axis=0).T.tolist()
    step, values = 1e-5 / slope[index], values_at(x[index]).tolist()
    slopes = np.abs(values_at(x[index] + step) - values_at(x[index] - step)) / 2e-5
    errors, lines = (slopes / (2 * count) ** 0.5).tolist(), dict.fromkeys(names, Curve())
    if curves:
        width = np.sqrt(6.5 / count)
        logs_out = np.linspace(-np.log1p(width), width + width**2, 61)
        grid = np.array([coordinate_at(ratio) for ratio in np.exp(logs_out)])
        inside = np.isfinite(grid)
        deviances = count * (2 * logs_out + np.expm1(-2 * logs_out))[inside]
        table = np.array([values_at(coordinate) for coordinate in grid[inside]])
        lines = {i: relative_likelihood(table[:, i], deviances) for i in names}
    remarks = [reasons.NO_SLOPE if np.isnan(error) else "" for error in errors]
    return {
        i: Estimate(name, "ok", values[i], errors[i], ends[i][0], ends[i][1], remarks[i], lines[i])
        for i, name in names.items()
    }


def _no_noise(name: str, limit: float, other_end: float) -> Estimate:
    status: Status = "boundary" if np.isfinite(limit) else "infinite"
    lower, upper = sorted([limit, other_end])
    return Estimate(name, status, limit, np.nan, lower, upper, reasons.EXACT_FIT)


def exact_fit(name: str, value: float, cutoff: Cutoff) -> Estimate:
    """A parameter of a mean that passes through every point."""
    if cutoff.dof == 0:
        return Estimate(name, "ok", value, np.nan, -np.inf, np.inf, reasons.NO_RESIDUALS)
    return Estimate(name, "ok", value, 0.0, value, value)
