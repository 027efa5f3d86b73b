"""The posterior's modes: where to start the sampler and how to scale it, and the MAP."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mle_vs_bayes.fit import reasons
from mle_vs_bayes.fit.model.families import IMPROPER, family
from mle_vs_bayes.fit.model.quantities import parameter_quantities
from mle_vs_bayes.fit.model.unconstrained import MAX_LOG_STEP
from mle_vs_bayes.fit.sampling.density import LogPosterior
from mle_vs_bayes.numerics.log_density import (
    LOGIT_AT_BOUND,
    LOGIT_ROUNDED,
    Array,
    LogDensity,
    curvature_at,
)
from mle_vs_bayes.numerics.optimise.ascent import OptimizeResult, maximise
from mle_vs_bayes.numerics.optimise.quadratic import QuadraticApproximation, quadratic_approximation
from mle_vs_bayes.numerics.tails import tail_diverges

# A second mode gets a chain if it holds more than about 1% of the mass of the first.
LOG_MASS_THAT_MATTERS = 4.5
MOST_TAILS_FOLLOWED = 12


@dataclass(frozen=True)
class Preconditioner:
    """Coordinates z, with x = centre + factor @ z, in which the posterior is roughly round.

    Chains start around the z in each row of `modes`, a mode whose widths are that row of `widths`.
    Unless there is a `regular` mode, the factor is only a guess at each coordinate's scale.
    """

    centre: Array
    factor: Array
    modes: Array
    widths: Array
    regular: bool = True


def find_preconditioner(
    logp: LogDensity, starts: Sequence[Array]
) -> tuple[Preconditioner, OptimizeResult]:
    """Whiten by the curvature at the heaviest mode; also return the highest point reached."""
    peaks = [maximise(logp, starts[0])]
    peaks += [maximise(logp, x) for x in starts[1:] if _leads_elsewhere(logp, x, peaks[0])]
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
        scales = curvature_at(logp, centre, gradient).scales
        scales = np.minimum(np.minimum(scales, logp.max_step / 8), 1 / np.abs(gradient))
        origin = np.zeros((1, centre.size))
        return Preconditioner(centre, np.diag(scales), origin, origin + 1, regular=False), highest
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


def _leads_elsewhere(logp: LogDensity, start: Array, peak: OptimizeResult) -> bool:
    """Is `start` a possible point from which the way to `peak` is not steadily uphill?"""
    shares = (0, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 1)
    heights = [logp.value(start + share * (peak.x - start)) for share in shares]
    return bool(np.isfinite(heights[0]) and not (peak.converged and np.all(np.diff(heights) >= 0)))


def impropriety(
    density: LogPosterior, highest: OptimizeResult, start: Array, suspects: Sequence[str]
) -> str:
    """Say why the posterior has infinite mass, or nothing if no such tail is found.

    Mass can escape where a prior is flat, `suspects` first, or where the density has no bound.
    """
    space, priors, logp = density.space, density.priors, density.sum_over_states()
    model, candidates = priors.factors.model, []
    proper = priors.proper or all(family(model[n]) not in IMPROPER for n in space.continuous)
    if proper and not highest.collapsed:
        return ""
    for quantity in parameter_quantities(priors.original):
        name, element = priors.locate(quantity.variable, quantity.index)
        index = space.coordinate(name, element)
        if index is not None and (index in highest.collapsed or family(model[name]) in IMPROPER):
            candidates.append((quantity.name, index))
    candidates.sort(key=lambda c: (c[0] not in suspects, bool(not space.is_transformed[c[1]])))

    origin = highest.x if highest.converged else start
    quadratic = quadratic_approximation(logp, origin)
    widths = np.linalg.norm(
        (quadratic if quadratic.regular else quadratic_approximation(logp, start)).factor, axis=1
    )
    for name, index in candidates[:MOST_TAILS_FOLLOWED]:
        base = origin if not space.is_transformed[index] or quadratic.regular else start
        width = max(widths[index], abs(base[index])) or 1.0
        for sign in (-1, 1):
            if not tail_diverges(logp, base, index, sign, width):
                continue
            piles = index in highest.collapsed and sign * (highest.x[index] - start[index]) > 0
            return (reasons.PILES_UP if piles else reasons.UNCONFINED).format(name)
    return ""


def posterior_mode(
    density: LogPosterior, starts: Sequence[tuple[Array, Array]]
) -> tuple[Array, bool]:
    """Return the rows at the joint mode on the parameters' own scales, and whether it is unique.

    The rows are NaN if there is no mode, as in a hierarchy whose density has no bound.
    """
    climbs = [(maximise(density.logp(state, jacobian=False), x), state) for x, state in starts]
    peak, state = max(climbs, key=lambda climb: climb[0].value)
    spike = bool(peak.collapsed) and not set(density.priors.factors.hyperparameters) - set(
        density.likelihood.space.transforms
    )
    logp, x = density.logp(state, jacobian=False), peak.x.copy()
    # A log or logit that still gains by running on has its mode exactly at the bound.
    for index in np.flatnonzero(logp.is_transformed & (np.abs(x) > LOGIT_AT_BOUND)):
        axis = np.sign(x[index]) * (np.arange(x.size) == index)
        behind, ahead = (logp.value(peak.x + step * axis) for step in (-2, 2))
        if min(behind, peak.value) - 1e-9 <= ahead or (
            ahead == -np.inf and abs(x[index]) > LOGIT_ROUNDED
        ):
            x[index] *= np.inf
    # So has one that has levelled off on one side, wherever its units put that.
    for index in np.flatnonzero(logp.is_transformed & np.isfinite(x)):
        axis = MAX_LOG_STEP * (np.arange(x.size) == index)
        level = [abs(logp.value(peak.x + side * axis) - peak.value) < 1e-9 for side in (-1, 1)]
        if sum(level) == 1:
            x[index] = np.inf if level[1] else -np.inf
    at_bound = not np.isfinite(x).all()
    if not (peak.converged or spike or (at_bound and len(x) == 1)):
        return np.full(len(density.likelihood.quantities), np.nan), False
    point = {name: value[None] for name, value in density.point(x, state).items()}
    return density.quantities(point)[0], at_bound or quadratic_approximation(logp, peak.x).regular
