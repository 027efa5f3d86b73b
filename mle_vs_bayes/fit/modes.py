"""The posterior's modes: where to start the sampler and how to scale it, and the MAP."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mle_vs_bayes.fit.density import Density
from mle_vs_bayes.fit.families import IMPROPER, family
from mle_vs_bayes.fit.rows import parameter_rows
from mle_vs_bayes.numerics.ascent import Peak, ascend
from mle_vs_bayes.numerics.summit import Summit, survey
from mle_vs_bayes.numerics.surface import Array, Surface, curvature_at
from mle_vs_bayes.numerics.tails import tail_diverges

# A second mode gets a chain if it holds more than about 1% of the mass of the first.
LOG_MASS_THAT_MATTERS = 4.5
MOST_TAILS_FOLLOWED = 12


@dataclass(frozen=True)
class Geometry:
    """Coordinates z, with x = centre + factor @ z, in which the posterior is roughly round.

    Chains start around the z in each row of `homes`, a mode whose widths are that row of `widths`.
    """

    centre: Array
    factor: Array
    homes: Array
    widths: Array


def find_geometry(surface: Surface, starts: Sequence[Array]) -> tuple[Geometry, Peak]:
    """Whiten by the curvature at the heaviest mode; also return the highest point reached."""
    peaks = [ascend(surface, starts[0])]
    peaks += [ascend(surface, x) for x in starts[1:] if _leads_elsewhere(surface, x, peaks[0])]
    highest = max(peaks, key=lambda peak: peak.value)
    modes: list[Summit] = []
    for peak in peaks:
        # An equally high mode is the same one, or its mirror image under a relabelling.
        if peak.converged and all(
            abs(peak.value - mode.value) > 1e-4 + 10 * mode.noise for mode in modes
        ):
            modes.append(survey(surface, peak.x))
    modes = [mode for mode in modes if mode.regular]
    if not modes:
        # A funnel or a kink has no usable mode, so scale each coordinate and let NUTS adapt.
        centre = highest.x if highest.converged else max(starts, key=surface.value)
        gradient = surface.evaluate(centre)[1]
        scales = curvature_at(surface, centre, gradient).scales
        scales = np.minimum(np.minimum(scales, surface.stride / 8), 1 / np.abs(gradient))
        return Geometry(
            centre, np.diag(scales), np.zeros((1, centre.size)), np.ones((1, centre.size))
        ), highest
    masses = np.array([mode.value + mode.log_volume for mode in modes])
    main = modes[int(np.argmax(masses))]
    # The symmetric root keeps z close to the model's own axes, which suits a diagonal mass matrix.
    factor = main.factor @ (main.curvature.axes / main.curvature.scales[:, None]).T
    heavy = [
        m
        for m, mass in zip(modes, masses, strict=True)
        if mass > masses.max() - LOG_MASS_THAT_MATTERS
    ]
    homes = np.array([np.linalg.solve(factor, mode.x - main.x) for mode in heavy])
    widths = np.array([np.linalg.norm(np.linalg.solve(factor, m.factor), axis=1) for m in heavy])
    return Geometry(main.x, factor, homes, widths), highest


def _leads_elsewhere(surface: Surface, start: Array, peak: Peak) -> bool:
    """Is `start` a possible point from which the way to `peak` is not steadily uphill?"""
    shares = (0, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 1)
    heights = [surface.value(start + share * (peak.x - start)) for share in shares]
    return bool(np.isfinite(heights[0]) and not (peak.converged and np.all(np.diff(heights) >= 0)))


def impropriety(density: Density, highest: Peak, start: Array, suspects: Sequence[str]) -> str:
    """Say why the posterior has infinite mass, or nothing if no such tail is found.

    Mass can escape where a prior is flat, `suspects` first, or where the density has no bound.
    """
    space, priors, surface = density.space, density.priors, density.marginal()
    model, candidates = priors.anatomy.model, []
    if not highest.collapsed and all(family(model[n]) not in IMPROPER for n in space.continuous):
        return ""
    for row in parameter_rows(priors.base):
        name, element = priors.locate(row.variable, row.index)
        index = space.coordinate(name, element)
        if index is not None and (index in highest.collapsed or family(model[name]) in IMPROPER):
            candidates.append((row.name, index))
    candidates.sort(key=lambda c: (c[0] not in suspects, bool(np.isinf(space.stride[c[1]]))))

    origin = highest.x if highest.converged else start
    summit = survey(surface, origin)
    widths = np.linalg.norm((summit if summit.regular else survey(surface, start)).factor, axis=1)
    for name, index in candidates[:MOST_TAILS_FOLLOWED]:
        base = origin if np.isinf(space.stride[index]) or summit.regular else start
        width = max(widths[index], abs(base[index])) or 1.0
        for sign in (-1, 1):
            if not tail_diverges(surface, base, index, sign, width):
                continue
            if index in highest.collapsed and sign * (highest.x[index] - start[index]) > 0:
                return (
                    f"The posterior is improper: it piles up without limit as {name!r} shrinks, "
                    "because the model can fit observations exactly. A prior that vanishes at "
                    f"zero, such as an InverseGamma, would make it proper."
                )
            return (
                f"The posterior is improper: the prior on {name!r} is flat and the data do not "
                f"confine it, so its total probability is infinite. Give it a proper prior."
            )
    return ""


def posterior_mode(density: Density, starts: Sequence[tuple[Array, Array]]) -> tuple[Array, bool]:
    """Return the rows at the joint mode on the parameters' own scales, and whether it is unique.

    The rows are NaN if there is no mode, as in a hierarchy whose density has no bound.
    """
    climbs = [(ascend(density.surface(state, jacobian=False), x), state) for x, state in starts]
    peak, state = max(climbs, key=lambda climb: climb[0].value)
    spike = bool(peak.collapsed) and not density.priors.anatomy.hyperparameters
    surface, x = density.surface(state, jacobian=False), peak.x.copy()
    # A log or logit that still gains by running on has its mode exactly at the bound.
    for index in np.flatnonzero(np.isfinite(surface.stride) & (np.abs(x) > 12)):
        axis = np.sign(x[index]) * (np.arange(x.size) == index)
        behind, ahead = (surface.value(peak.x + step * axis) for step in (-2, 2))
        if min(behind, peak.value) - 1e-9 <= ahead or (ahead == -np.inf and abs(x[index]) > 30):
            x[index] *= np.inf
    at_bound = not np.isfinite(x).all()
    if not (peak.converged or spike or (at_bound and len(x) == 1)):
        return np.full(len(density.likelihood.rows), np.nan), False
    point = {name: value[None] for name, value in density.space.unpack(x, state).items()}
    return density.rows(point)[0][0], at_bound or survey(surface, peak.x).regular
