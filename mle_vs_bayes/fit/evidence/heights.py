"""A posterior's log density at many points at once, and how many points it can afford."""

import numpy as np
import pytensor.tensor as pt
from scipy.special import logsumexp

from mle_vs_bayes.fit.graph.functions import CHUNK, stabilised, substitute, vectorize_over_draws
from mle_vs_bayes.fit.sampling.density import LogPosterior
from mle_vs_bayes.fit.sampling.hierarchical import MarginalPosterior
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.metropolis import Target

# One integral is rationed to about this many evaluations of one observation's density.
BUDGET = 1e6
LEAST_POINTS, MOST_POINTS = 128, 2048
# An integral that is quoted, and is not just a point on a curve, has this many times as many.
QUOTED = 8
# With more group effects than this a point is costly, and the posterior nearer to normal.
FEW_EFFECTS = 300


def heights_of(density: LogPosterior) -> Target:
    """Return the density that is sampled, as a function of rows of `x`."""
    if isinstance(density, MarginalPosterior):
        logp = density.sum_over_states()
        return density.heights if density.exact else lambda x: np.array([*map(logp.value, x)])
    space, likelihood = density.space, density.likelihood
    graph = space.bind(density.priors.rewrite_graph(likelihood.graph)) + density.log_prior
    graph = stabilised(substitute(graph, {density.jacobian_weight: pt.constant(np.float64(1))}))
    evaluate = vectorize_over_draws([graph], {"x": space.x, "state": space.state})

    def at(x: Array, state: Array) -> Array:
        try:
            return evaluate({"x": x, "state": np.tile(state, (len(x), 1))}, likelihood.data)[0]
        except Exception:  # An Op may refuse a point, and says so in its own way.
            return np.array([*map(density.logp(state, jacobian=True).value, x)])

    def heights(x: Array) -> Array:
        parts = np.array_split(x, min(len(x), -(-len(x) * _cost(density) // CHUNK)))
        found = np.array([np.concatenate([at(p, s) for p in parts]) for s in density.states])
        return logsumexp(np.where(np.isfinite(found), found, -np.inf), axis=0)

    return heights


def points_for(density: LogPosterior) -> int:
    """Return a power of 2: more points where they are cheap, or where coordinates are many."""
    affordable = BUDGET / _cost(density) / len(density.states)
    if isinstance(density, MarginalPosterior):  # Each point is an integral of its own.
        few = density.likelihood.joint.size <= FEW_EFFECTS
        affordable = 4 * LEAST_POINTS if density.exact and few else 0
    return 2 ** int(
        np.log2(np.clip(max(affordable, 16 * density.space.size), LEAST_POINTS, MOST_POINTS))
    )


def _cost(density: LogPosterior) -> int:
    likelihood = density.likelihood
    return density.space.size + (1 if likelihood.reduced else likelihood.factors.observations)
