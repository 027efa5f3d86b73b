"""Leave-one-out cross-validation, a few draws at a time, so that it never holds draws by rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import logsumexp

from mle_vs_bayes.fit.evidence.fitted import Fitted
from mle_vs_bayes.fit.graph.functions import CHUNK, stabilised, vectorize_over_draws
from mle_vs_bayes.numerics.importance import RELIABLE_PARETO_K
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.results.choice import Loo

# ArviZ smooths and checks the weights of this many observations: those that vary most.
MOST_CHECKED = 5000
PILOT_DRAWS = 50
# Past this many draws times rows, the draws are thinned, though not to fewer than LEAST_DRAWS.
MOST_CELLS, LEAST_DRAWS = 1e8, 1000
MOST_ESS_TAKEN = 200


@dataclass(frozen=True)
class PointwiseLoo:
    elpd: Array
    summary: Loo


def cross_validate(fitted: Fitted, log_jacobian: Array | float) -> PointwiseLoo:
    """Return each observation's expected log predictive density, and their summary."""
    sampling, priors = fitted.draws.sampling, fitted.pipeline.priors
    factors, total = fitted.pipeline.likelihood.factors, sampling.chains * sampling.draws
    graphs = [stabilised(priors.rewrite_graph(t)) for t in factors.likelihood_terms.values()]
    evaluate = vectorize_over_draws(graphs, priors.factors.values)

    def chunks(chosen: Array) -> Iterator[Array]:
        for part in np.array_split(
            chosen, min(len(chosen), -(-len(chosen) * factors.observations // CHUNK))
        ):
            terms = evaluate({n: v[part] for n, v in fitted.draws.parameters.items()}, factors.data)
            yield np.concatenate([term.reshape(len(part), -1) for term in terms], axis=1)

    pilot = np.concatenate([*chunks(np.arange(0, total, total // PILOT_DRAWS))])
    checked = np.sort(np.argsort(-np.ptp(pilot, axis=0))[:MOST_CHECKED])
    step = int(max(1, min(total * pilot.shape[1] / MOST_CELLS, total / LEAST_DRAWS)))
    chosen = np.arange(0, total, step)
    # Sums of the density and of its inverse, relative to a typical value so that none overflows.
    typical, sums, kept = np.median(pilot, axis=0), np.zeros((2, pilot.shape[1])), []
    for logs in chunks(chosen):
        kept.append(logs[:, checked].T)
        if len(checked) < len(typical):
            ratios = np.exp(logs - typical)
            sums += ratios.sum(axis=0), (1 / ratios).sum(axis=0)
    within, elpd = typical + np.log(sums / len(chosen)) * [[1], [-1]]

    logs, k = np.concatenate(kept, axis=1), np.zeros(len(checked))
    within[checked] = logsumexp(logs, axis=1) - np.log(len(chosen))
    elpd[checked] = -logsumexp(-logs, axis=1) + np.log(len(chosen))
    r_eff = min(step * _relative_ess(fitted), 1.0) if step > 1 else _relative_ess(fitted)
    # Rows that are alike have the same draws, and are smoothed once.
    _, first, copies = np.unique(logs[:, :8], axis=0, return_index=True, return_inverse=True)
    for number, row in enumerate(first):
        try:
            value, k[copies == number], _ = array_stats.loo(logs[row][None], r_eff=r_eff)
        except ValueError:  # The largest weights are all equal, so there is no tail to smooth.
            continue
        elpd[checked[copies == number]] = value
    # No tail can be fitted to weights that are nearly all equal, and none does harm.
    k = np.where(np.isnan(k), np.where(np.ptp(logs, axis=1) < 1, 0.0, np.inf), k)
    limit = min(1 - 1 / np.log10(len(chosen)), RELIABLE_PARETO_K)
    p_loo, elpd = float(np.sum(within - elpd)), elpd + log_jacobian
    high = int(np.sum(k > limit))
    return PointwiseLoo(
        elpd,
        Loo(float(elpd.sum()), standard_error(elpd, ddof=1), p_loo, float(k.max()), high, len(k)),
    )


def standard_error(pointwise: Array, *, ddof: int) -> float:
    """Return the standard error of a sum. ArviZ's `loo` has a `ddof` of 1, and its `compare` 0."""
    return float(np.sqrt(pointwise.size * pointwise.var(ddof=ddof)))


def _relative_ess(fitted: Fitted) -> float:
    draws = np.moveaxis(fitted.draws.quantities[..., :MOST_ESS_TAKEN], -1, 0)
    varying = draws[np.ptp(draws, axis=(1, 2)) > 0]
    return (
        float(np.mean(array_stats.ess(varying, method="mean")) / draws[0].size)
        if len(varying)
        else 1.0
    )
