"""Each observed variable beside values simulated from both fits."""

from collections.abc import Sequence

import numpy as np

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.fit.model.simulation import SimulationError, Simulator
from mle_vs_bayes.results.comparison import DistributionView

# What a figure needs: simulated values for each histogram, quantiles of the data, and panels.
SIMULATED_VALUES, MOST_QUANTILES, MOST_DISTRIBUTIONS = 8000, 2000, 4
# So many data sets show the posterior's spread. Fewer are simulated if that takes too many values.
DATA_SETS, LEAST_DATA_SETS, MOST_VALUES = 200, 4, 1e7


def distribution_views(
    likelihood: Likelihood, mle: MLEFit, draws: Values, seed: int
) -> list[DistributionView]:
    """Simulate each observed variable from the MLE and from the posterior, in new groups."""
    factors, rng = likelihood.factors, np.random.default_rng(seed)
    observed = [
        rv for rv in factors.model.observed_RVs if getattr(rv.owner.op, "ndim_supp", 0) == 0
    ]
    wanted = max(DATA_SETS, SIMULATED_VALUES // factors.observations)
    count = int(np.clip(MOST_VALUES / factors.observations, LEAST_DATA_SETS, wanted))
    at_mle, from_posterior = mle.points[:1] * count if mle.quadratic else (), []
    if draws:
        chosen = rng.integers(len(next(iter(draws.values()))), size=count)
        from_posterior = [{name: value[i] for name, value in draws.items()} for i in chosen]

    def pooled(simulate: Simulator, points: Sequence[Values]) -> tuple[float, ...]:
        keep = SIMULATED_VALUES // count
        samples = (simulate(point)[0].ravel() for point in points)
        thinned = [s if s.size <= keep else rng.choice(s, keep) for s in samples]
        return tuple(np.concatenate([np.zeros(0), *thinned]).tolist())

    views = []
    for rv in observed[:MOST_DISTRIBUTIONS]:
        data = np.sort(factors.observed_values[rv.name], axis=None).astype(float)
        try:
            simulate = Simulator(factors, [rv], likelihood.parameters)
            simulate.seed(seed)
            plug_in, predictive = pooled(simulate, at_mle), pooled(simulate, from_posterior)
        except SimulationError:
            continue
        evenly = np.linspace(0, data.size - 1, min(data.size, MOST_QUANTILES)).round().astype(int)
        label = annotation_of(factors.model).labels.get(rv.name, [rv.name])[0]
        discrete = not rv.dtype.startswith("float")
        views.append(
            DistributionView(label, discrete, tuple(data[evenly].tolist()), plug_in, predictive)
        )
    return views
