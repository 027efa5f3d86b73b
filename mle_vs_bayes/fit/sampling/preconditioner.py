"""Where the chains start, and the coordinates in which the posterior is roughly round."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from mle_vs_bayes.numerics.log_density import (
    ZERO_EIGENVALUE,
    Array,
    Curvature,
    LogDensity,
    curvature_at,
)
from mle_vs_bayes.numerics.optimise.ascent import OptimizeResult
from mle_vs_bayes.numerics.optimise.quadratic import QuadraticApproximation, quadratic_approximation

# A second mode gets a chain if it holds more than about 1% of the mass of the first.
LOG_MASS_THAT_MATTERS = 4.5
# With fewer draws for each coordinate, their covariance is too noisy to whiten by.
DRAWS_PER_COORDINATE = 20
# A width along a ridge ends before the log density has lost this much, as it has at two SDs.
RIDGE_DROP = 2.0


@dataclass(frozen=True)
class Preconditioner:
    """Coordinates z, with x = centre + factor @ z, in which the posterior is roughly round.

    Chains start around the z in each row of `modes`, a mode whose widths are that row of `widths`.
    Unless there is a `regular` mode, the factor is only a guess.
    `visited` are the draws of an attempt that diverged.
    """

    centre: Array
    factor: Array
    modes: Array
    widths: Array
    regular: bool = True
    visited: Array | None = None

    @classmethod
    def scaled(cls, centre: Array, scales: Array) -> "Preconditioner":
        origin = np.zeros((1, centre.size))
        return cls(centre, np.diag(scales), origin, origin + 1, regular=False)

    def rewhitened(self, x: Array) -> "Preconditioner":
        """Whiten again, by draws, where the curvature at the mode gave poor mixing."""
        if len(x) < DRAWS_PER_COORDINATE * x.shape[1]:
            return self
        z = np.linalg.solve(self.factor, (x - self.centre).T)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(z)))
        if not variances.min() > 1e-12 * variances.max():
            return self
        root = axes * np.sqrt(variances) @ axes.T
        distances = np.sum(np.linalg.solve(root, z - np.median(z, 1)[:, None]) ** 2, axis=0)
        return replace(self, centre=x[np.argmin(distances)], factor=self.factor @ root)

    def chain_starts(self, logp: LogDensity, effects: int = 0) -> Callable[[int], Array]:
        """Scatter the chains more widely than the posterior, so that R-hat means something."""
        modes, turn = cycle(zip(self.modes, self.widths, strict=True)), threading.Lock()

        def at(z: Array) -> float:
            return logp.value(self.centre + self.factor @ z)

        def start(seed: int) -> Array:
            # Chains call this from threads of their own, and a PyTensor function has one workspace.
            with turn, np.errstate(all="ignore"):
                mode, widths = next(modes)
                jitter = widths * np.random.default_rng(seed).uniform(-2, 2, mode.size)
                floor = at(mode) - 10 * (mode.size + 2)
                for _ in range(30):
                    if at(mode + jitter) > floor:
                        break
                    jitter /= 2
            return np.append(mode + jitter, np.random.default_rng([seed, 1]).normal(size=effects))

        return start


def find_preconditioner(
    logp: LogDensity, starts: Sequence[Array], climb: Callable[[LogDensity, Array], OptimizeResult]
) -> tuple[Preconditioner, OptimizeResult]:
    """Whiten by the curvature at the heaviest mode; also return the highest point reached."""
    peaks = [climb(logp, starts[0])]
    peaks += [climb(logp, x) for x in starts[1:] if _leads_elsewhere(logp, x, peaks[0])]
    highest = max(peaks, key=lambda peak: peak.value)
    modes: list[QuadraticApproximation] = []
    for peak in peaks:
        # An equally high mode is the same one, or its mirror image under a relabelling.
        if peak.converged and all(
            abs(peak.value - mode.value) > 1e-4 + 10 * mode.noise for mode in modes
        ):
            modes.append(quadratic_approximation(logp, peak.x))
    modes = [mode for mode in modes if mode.regular]
    if not modes:
        # A funnel or a kink has no usable mode, so scale each coordinate and let NUTS adapt.
        centre = highest.x if highest.converged else max(starts, key=logp.value)
        gradient = logp.evaluate(centre)[1]
        curvature = curvature_at(logp, centre, gradient)
        scales = np.minimum(np.minimum(curvature.scales, logp.max_step / 8), 1 / np.abs(gradient))
        around = Preconditioner.scaled(centre, scales)
        return _along_ridges(around, logp, curvature) if highest.converged else around, highest
    masses = np.array([mode.value + mode.log_volume for mode in modes])
    main = modes[int(np.argmax(masses))]
    # The symmetric root keeps z close to the model's own axes, which suits a diagonal mass matrix.
    factor = main.factor @ (main.curvature.axes / main.curvature.scales[:, None]).T
    heavy = [
        m
        for m, mass in zip(modes, masses, strict=True)
        if mass > masses.max() - LOG_MASS_THAT_MATTERS
    ]
    centres = np.array([np.linalg.solve(factor, mode.x - main.x) for mode in heavy])
    widths = np.array([np.linalg.norm(np.linalg.solve(factor, m.factor), axis=1) for m in heavy])
    return Preconditioner(main.x, factor, centres, widths), highest


def _along_ridges(around: Preconditioner, logp: LogDensity, curvature: Curvature) -> Preconditioner:
    """Widen along a mode's ridges, which NUTS does not adapt to, as far as the density bears out.

    Beside a cliff the curvature is no parabola's, but its axes still show the correlations.
    """
    rotation = curvature.axes / curvature.scales[:, None]
    lengths = np.clip(np.abs(curvature.values), ZERO_EIGENVALUE, 1) ** -0.5
    floor = logp.value(around.centre) - RIDGE_DROP
    for i, axis in enumerate((around.factor @ rotation).T):
        while lengths[i] > 1 and not any(
            logp.value(around.centre + side * lengths[i] * axis) > floor for side in (-1, 1)
        ):
            lengths[i] = max(lengths[i] / 4, 1)
    return replace(around, factor=around.factor @ (rotation * lengths) @ rotation.T)


def _leads_elsewhere(logp: LogDensity, start: Array, peak: OptimizeResult) -> bool:
    """Is `start` a possible point from which the way to `peak` is not steadily uphill?"""
    shares = (0, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 1)
    path = [logp.value(start + share * (peak.x - start)) for share in shares]
    return bool(np.isfinite(path[0]) and not (peak.converged and np.all(np.diff(path) >= 0)))
