"""What the posterior's highest points show: the MAP, and whether its mass is finite."""

from collections.abc import Sequence

import numpy as np

from mle_vs_bayes.fit import reasons
from mle_vs_bayes.fit.model.families import facts
from mle_vs_bayes.fit.model.quantities import parameter_quantities
from mle_vs_bayes.fit.model.unconstrained import MAX_LOG_STEP
from mle_vs_bayes.fit.sampling.density import LogPosterior
from mle_vs_bayes.numerics.log_density import (
    LOGIT_AT_BOUND,
    LOGIT_ROUNDED,
    Array,
)
from mle_vs_bayes.numerics.optimise.ascent import OptimizeResult
from mle_vs_bayes.numerics.optimise.collapse import outward_direction, retreat
from mle_vs_bayes.numerics.optimise.quadratic import quadratic_approximation
from mle_vs_bayes.numerics.tails import MOST_TAILS_FOLLOWED, tail_diverges


def impropriety(
    density: LogPosterior, highest: OptimizeResult, start: Array, suspects: Sequence[str]
) -> str:
    """Say why the posterior has infinite mass, or nothing if no such tail is found.

    Mass can escape where a prior is flat, `suspects` first, or where the density has no bound.
    """
    space, priors, logp = density.space, density.priors, density.sum_over_states()
    model, candidates = priors.factors.model, []
    proper = priors.proper or all(not facts(model[n]).improper for n in space.continuous)
    if proper and not highest.collapsed:
        return ""
    for quantity in parameter_quantities(priors.original):
        name, element = priors.locate(quantity.variable, quantity.index)
        index = space.coordinate(name, element)
        if index is not None and (index in highest.collapsed or facts(model[name]).improper):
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
            piles = index in highest.collapsed and sign * (highest.x[index] - start[index]) > 0
            outward = outward_direction(highest.x, [index])
            reach = abs((retreat(logp, highest.x, outward) - base)[index]) if piles else np.inf
            if tail_diverges(logp, base, index, sign, width, reach):
                reason = reasons.UNBOUNDED_POSTERIOR if piles else reasons.IMPROPER_POSTERIOR
                return reason.format(name)
    return ""


def posterior_mode(
    density: LogPosterior, starts: Sequence[tuple[Array, Array]]
) -> tuple[Array, bool]:
    """Return the rows at the joint mode on the parameters' own scales, and whether it is unique.

    The rows are NaN if there is no mode, as in a hierarchy whose density has no bound.
    """
    climbs = [
        (density.maximise(density.logp(state, jacobian=False), x), state) for x, state in starts
    ]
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
