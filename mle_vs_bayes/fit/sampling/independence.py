"""The posteriors that independence Metropolis steps sample better than NUTS."""

from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from mle_vs_bayes.fit.backend.functions import has_loops
from mle_vs_bayes.fit.hierarchy.posterior import MarginalPosterior
from mle_vs_bayes.fit.sampling.density import MANY_ROWS, LogPosterior
from mle_vs_bayes.fit.sampling.modes import Preconditioner
from mle_vs_bayes.numerics.log_density import Array, LogDensity
from mle_vs_bayes.numerics.montecarlo.metropolis import (
    GOOD_SHARE,
    LEAST_SHARE,
    Proposal,
    Target,
    fit_proposal,
    run_chains,
)
from mle_vs_bayes.numerics.optimise.ascent import maximise
from mle_vs_bayes.numerics.optimise.quadratic import QuadraticApproximation, quadratic_approximation

MOST_STATES = 16
ROWS_PER_PARAMETER = 50
# No one step size suits a spike and a slab whose log volumes differ by this much.
SPIKE = 2.0
# A state whose log mass is this far below the heaviest's needs no proposal of its own.
NEGLIGIBLE = 12.0


def by_metropolis(
    density: LogPosterior,
    around: Preconditioner,
    *,
    chains: int,
    draws: int,
    thin: int,
    rng: np.random.Generator,
) -> tuple[Array, dict[str, Array]] | None:
    """Return draws of x and their statistics, or None where NUTS is the better sampler."""
    if len(around.modes) == 1 and _is_costly_and_simple(density):
        target: Target = density.heights
        proposal, share = fit_proposal(target, around.centre, around.factor, rng)
    elif 1 < len(density.states) <= MOST_STATES and (found := _over_states(density, around, rng)):
        target, (proposal, share) = density.sum_over_states().values, found
    else:
        return None
    if share < LEAST_SHARE:
        return None
    thin *= 1 if share >= GOOD_SHARE else int(np.ceil(GOOD_SHARE / share)) + 1
    x, heights = run_chains(target, proposal, chains=chains, draws=draws, thin=thin, rng=rng)
    return np.concatenate(x), {"logp": heights, "diverging": np.zeros(heights.shape, dtype=bool)}


def _is_costly_and_simple(density: LogPosterior) -> bool:
    """Is the density an exact integral over effects, or a sum over many rows with no funnel?"""
    likelihood, space = density.likelihood, density.space
    if isinstance(density, MarginalPosterior):
        return density.exact is not None
    return not (
        likelihood.factors.observations < max(MANY_ROWS, ROWS_PER_PARAMETER * space.size)
        or (likelihood.reduced or likelihood.latent or space.discrete)
        or density.priors.factors.parents
        or has_loops(likelihood.graph)  # NumPy would run them a step at a time.
    )


def _over_states(
    density: LogPosterior, around: Preconditioner, rng: np.random.Generator
) -> tuple[Proposal, float] | None:
    """Mix a proposal for each discrete state, if their peaks differ greatly in width."""
    peaks = list(_state_peaks(density, around.centre))
    if not peaks or not all(peak.regular for _, peak in peaks):
        return None
    masses = np.array([peak.value + peak.log_volume for _, peak in peaks])
    heavy = masses > masses.max() - NEGLIGIBLE
    peaks = [pair for pair, kept in zip(peaks, heavy, strict=True) if kept]
    if np.ptp([peak.log_volume for _, peak in peaks]) < SPIKE:
        return None
    fitted = [fit_proposal(logp.values, peak.x, peak.factor, rng) for logp, peak in peaks]
    weights = 0.9 * softmax(masses[heavy]) + 0.1 / len(peaks)
    shares = np.concatenate([w * p.shares for w, (p, _) in zip(weights, fitted, strict=True)])
    parts = [part for proposal, _ in fitted for part in proposal.parts]
    return Proposal(parts, shares), 0.7 * min(share for _, share in fitted)


def _state_peaks(
    density: LogPosterior, start: Array
) -> Iterator[tuple[LogDensity, QuadraticApproximation]]:
    for state in density.states:
        logp = density.logp(state, jacobian=True)
        if np.isfinite(logp.value(start)):
            yield logp, quadratic_approximation(logp, maximise(logp, start).x)
