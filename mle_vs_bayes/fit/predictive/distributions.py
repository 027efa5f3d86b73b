"""What the figures need beyond the table: simulated data, and the likelihood of a pair."""

from collections.abc import Sequence

import numpy as np

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.fit.graph.functions import Values
from mle_vs_bayes.fit.likelihood.compiled import Likelihood
from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.fit.model.simulation import CANNOT_DRAW, Simulator
from mle_vs_bayes.numerics.ascent import newton
from mle_vs_bayes.numerics.log_density import Array, restricted
from mle_vs_bayes.numerics.quasi_newton import quasi_newton
from mle_vs_bayes.results.comparison import DistributionView, PairView

SIMULATED_VALUES = 8000
MOST_DISTRIBUTIONS = 4
PAIR_GRID = 21


def distribution_views(
    likelihood: Likelihood, maximum: MLEFit, draws: Values, seed: int
) -> list[DistributionView]:
    """Simulate each observed variable from the MLE and from the posterior."""
    factors, rng = likelihood.factors, np.random.default_rng(seed)
    observed = [
        rv for rv in factors.model.observed_RVs if getattr(rv.owner.op, "ndim_supp", 0) == 0
    ]
    count = int(
        np.clip(1e7 / factors.observations, 4, max(200, SIMULATED_VALUES // factors.observations))
    )
    at_mle, from_posterior = [], []
    if maximum.search and maximum.search.best.peak.converged:
        best = maximum.search.best
        at_mle = [likelihood.space.constrain(best.peak.x, best.state)] * count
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
        data = np.sort(factors.observed[rv.name].get_value(borrow=True), axis=None).astype(float)
        try:
            simulate = Simulator(factors, [rv], list(factors.values))
            simulate.seed(seed)
            plug_in, predictive = pooled(simulate, at_mle), pooled(simulate, from_posterior)
        except CANNOT_DRAW:
            continue
        evenly = np.linspace(0, data.size - 1, min(data.size, 2000)).round().astype(int)
        label = annotation_of(factors.model).labels.get(rv.name, [rv.name])[0]
        discrete = not rv.dtype.startswith("float")
        views.append(
            DistributionView(label, discrete, tuple(data[evenly].tolist()), plug_in, predictive)
        )
    return views


def pair_view(likelihood: Likelihood, maximum: MLEFit) -> PairView | None:
    """Profile the likelihood over the two parameters whose estimates are most correlated."""
    search, space = maximum.search, likelihood.space
    if (
        search is None
        or search.best.unbounded
        or not search.best.quadratic.regular
        or space.discrete
    ):
        return None
    coordinates = {
        position: index
        for position, quantity in enumerate(likelihood.quantities)
        if (index := space.coordinate(quantity.variable, quantity.index)) is not None
    }
    if len(coordinates) < 2:
        return None
    best, factor = search.best, search.best.quadratic.factor
    unit = factor[list(coordinates.values())]
    unit = unit / np.linalg.norm(unit, axis=1, keepdims=True)
    strength = np.triu(np.round(np.abs(unit @ unit.T), 6) + 1, k=1)
    positions = [list(coordinates)[i] for i in np.unravel_index(strength.argmax(), strength.shape)]
    pair = [coordinates[position] for position in positions]

    # Split the whitened directions into two that move the pair and the rest, which do not.
    rotation = np.linalg.qr(factor[pair].T, mode="complete").Q
    plane, rest = factor @ rotation[:, :2], factor @ rotation[:, 2:]
    free = ~np.isin(np.arange(space.size), pair)
    steps = (
        np.sinh(np.linspace(-1.5, 1.5, PAIR_GRID))
        / np.sinh(1.5)
        * min(2.6 * maximum.cutoff.wald, 12)
    )

    def profiled(start: Array) -> tuple[float, float, float]:
        held, lift = restricted(best.logp, start, free)
        part, value, converged = quasi_newton(held, start[free], rest[free])
        if not converged:
            value = held.value(newton(held, part)[0])
        first, second = likelihood.quantity_values(lift(part), best.state)[positions]
        return first, second, min(np.exp(value - best.peak.value), 1.0)

    grid = np.array([[profiled(best.peak.x + plane @ (u, v)) for v in steps] for u in steps])
    x, y, heights = (tuple(map(tuple, layer.tolist())) for layer in np.moveaxis(grid, 2, 0))
    names = [likelihood.quantities[position].name for position in positions]
    return PairView((names[0], names[1]), x, y, heights)
