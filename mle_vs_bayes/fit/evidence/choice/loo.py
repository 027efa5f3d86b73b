"""Leave-one-out cross-validation, a few draws at a time, so that it never holds draws by rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import logsumexp

from mle_vs_bayes.fit.backend.batches import chunks, vectorize_over_draws
from mle_vs_bayes.fit.backend.graphs import stabilised
from mle_vs_bayes.fit.evidence.fitted import Fitted
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.montecarlo.importance import RELIABLE_PARETO_K
from mle_vs_bayes.results.choice import Loo

# ArviZ smooths and checks the weights that vary most. Smoothing does next to nothing to those whose
# logs stay within STEADY over the pilot draws, so they only make up the least number.
LEAST_CHECKED, MOST_CHECKED = 500, 5000
PILOT_DRAWS, STEADY = 50, 0.5
# Past this many draws times rows, the draws are thinned, though not to fewer than LEAST_DRAWS.
MOST_CELLS, LEAST_DRAWS = 1e8, 1000
# The relative effective sample size is a mean over the table's rows, which this many settle.
MOST_ESS_ROWS = 200


@dataclass(frozen=True)
class PointwiseLoo:
    elpd: Array
    summary: Loo


def cross_validate(fitted: Fitted, log_jacobian: Array | float) -> PointwiseLoo:
    """Return each observation's expected log predictive density, and their summary."""
    total = fitted.draws.sampling.chains * fitted.draws.sampling.draws
    log_likelihoods = _pointwise(fitted)
    pilot = np.concatenate([*log_likelihoods(np.arange(0, total, total // PILOT_DRAWS))])
    typical, spreads = np.median(pilot, axis=0), np.ptp(pilot, axis=0)
    checked = np.argsort(-spreads)[: np.clip(np.sum(spreads > STEADY), LEAST_CHECKED, MOST_CHECKED)]
    step = int(max(1, min(total * typical.size / MOST_CELLS, total / LEAST_DRAWS)))
    chosen = np.arange(0, total, step)

    # Plain importance sampling needs only the sums of the density and of its inverse.
    sums, kept = np.zeros((2, typical.size)), []
    for logs in log_likelihoods(chosen):
        kept.append(logs[:, checked].T)
        ratios = np.exp(logs - typical)
        sums += ratios.sum(axis=0), np.reciprocal(ratios).sum(axis=0)
    in_sample, elpd = typical + np.log(sums / len(chosen)) * [[1], [-1]]
    r_eff = _relative_ess(fitted) if step == 1 else min(step * _relative_ess(fitted), 1.0)
    elpd[checked], in_sample[checked], k = _smoothed(np.concatenate(kept, axis=1), r_eff)

    high = int(np.sum(k > min(1 - 1 / np.log10(len(chosen)), RELIABLE_PARETO_K)))
    if (counts := fitted.pipeline.likelihood.factors.frequencies) is not None:
        in_sample, elpd = in_sample.repeat(counts), elpd.repeat(counts)
    p_loo, elpd = float(np.sum(in_sample - elpd)), elpd + log_jacobian
    error = standard_error(elpd, ddof=1)
    return PointwiseLoo(elpd, Loo(float(elpd.sum()), error, p_loo, float(k.max()), high, len(k)))


def standard_error(pointwise: Array, *, ddof: int) -> float:
    """Return the standard error of a sum. ArviZ's `loo` has a `ddof` of 1, and its `compare` 0."""
    return float(np.sqrt(pointwise.size * pointwise.var(ddof=ddof)))


def _pointwise(fitted: Fitted) -> Callable[[Array], Iterator[Array]]:
    """Return a function that yields the log-likelihood by draw and observation, in pieces."""
    priors, factors = fitted.pipeline.priors, fitted.pipeline.likelihood.factors
    graphs = [stabilised(priors.rewrite_graph(t)) for t in factors.likelihood_terms.values()]
    if factors.frequencies is not None:  # One observation is left out, and not its whole row.
        graphs = [graph / factors.frequencies.clip(min=1) for graph in graphs]
    evaluate = vectorize_over_draws(graphs, priors.factors.values)

    def pieces(draws: Array) -> Iterator[Array]:
        for part in (draws[rows] for rows in chunks(len(draws), factors.observations)):
            terms = evaluate({n: v[part] for n, v in fitted.draws.parameters.items()}, factors.data)
            yield np.concatenate([term.reshape(len(part), -1) for term in terms], axis=1)

    return pieces


def _smoothed(logs: Array, r_eff: float) -> Array:
    """Return the log predictive densities of each row, left out and left in, and its Pareto k."""

    def of(row: Array) -> tuple[float, float, float]:
        try:
            elpd, k, p_loo = array_stats.loo(row[None], r_eff=r_eff)
        except ValueError:  # The largest weights are all equal, so there is no tail to smooth.
            return -logsumexp(-row, b=1 / row.size), logsumexp(row, b=1 / row.size), 0.0
        if np.isnan(k):  # No tail could be fitted, which is harmless if the weights are alike.
            k = 0.0 if np.ptp(row) < 1 else np.inf
        return elpd, elpd + p_loo, k

    # Observations that are alike in every draw are smoothed once.
    keys = [hash(row.tobytes()) for row in logs]
    _, first, copies = np.unique(keys, return_index=True, return_inverse=True)
    return np.array([of(logs[row]) for row in first])[copies].T


def _relative_ess(fitted: Fitted) -> float:
    draws = np.moveaxis(fitted.draws.quantities[..., :MOST_ESS_ROWS], -1, 0)
    varying = draws[np.ptp(draws, axis=(1, 2)) > 0]
    if not len(varying):
        return 1.0
    return float(np.mean(array_stats.ess(varying, method="mean")) / draws[0].size)
