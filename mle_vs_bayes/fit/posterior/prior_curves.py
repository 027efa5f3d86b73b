"""Each row's prior, as draws and as a curve to lay beside the likelihood and the posterior."""

from collections.abc import Sequence

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import softmax

from mle_vs_bayes.fit.backend.graphs import inputs_of, total
from mle_vs_bayes.fit.model.families import facts
from mle_vs_bayes.fit.model.quantities import Quantity
from mle_vs_bayes.fit.model.simulation import PriorSampler
from mle_vs_bayes.fit.model.transforms import is_elementwise
from mle_vs_bayes.fit.sampling.density import LogPosterior
from mle_vs_bayes.fit.sampling.draws import tally
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.results.comparison import Curve, Estimate, Marginal

PRIOR_DRAWS, GRID = 2000, 301  # Enough for a smooth curve in a figure.
MIN_DRAWS = 100  # A KDE of fewer is mostly noise.


class PriorCurves:
    """The prior of each quantity. `quantities` holds its draws, NaN where it cannot give any."""

    def __init__(self, density: LogPosterior, seed: int) -> None:
        self.density, factors = density, density.priors.factors
        sampler = PriorSampler(density.space)
        points, _ = sampler.draws(PRIOR_DRAWS, seed, attempts=3 * PRIOR_DRAWS)
        # A flat prior has no draws and a Potential is not in them; nor then are their children's.
        potentials = [t for name, t in factors.prior_terms.items() if name not in factors.values]
        self.reweighted = set(inputs_of(potentials, factors.values))
        self.undrawn = {*sampler.held, *self.reweighted}
        for name, parents in factors.parents.items():
            if self.undrawn.intersection(parents):
                self.undrawn.add(name)
        quantities = density.likelihood.quantities
        self.parameters: dict[str, np.ndarray] = {}
        self.quantities = np.full((1, len(quantities)), np.nan)
        if len(points) >= MIN_DRAWS:
            self.parameters = {name: np.stack([p[name] for p in points]) for name in factors.values}
            drawn = [not self.undrawn.intersection(self._sources(q)) for q in quantities]
            self.quantities = np.where(drawn, density.quantities(self.parameters), np.nan)

    def _sources(self, quantity: Quantity) -> list[str]:
        """Name the free variables, under these priors, that a row is made from."""
        priors = self.density.priors
        if quantity.variable in priors.original.values:
            return [priors.locate(quantity.variable, quantity.index)[0]]
        split = [
            block.name for block in priors.blocks.values() if block.variable in quantity.inputs
        ]
        return [*quantity.inputs, *split]

    def curves(self, estimates: Sequence[Estimate], marginals: Sequence[Marginal]) -> list[Curve]:
        """Return each row's prior over the range that its likelihood and posterior occupy."""
        quantities = self.density.likelihood.quantities
        grids = [_grid(e, m) for e, m in zip(estimates, marginals, strict=True)]
        exact = self._exact(grids)
        curves = []
        for position, (quantity, grid) in enumerate(zip(quantities, grids, strict=True)):
            if self.density.priors.original.is_discrete(quantity.inputs):
                curves.append(self._pmf(position))
                continue
            densities = (
                exact[position] if position in exact else _kde(self.quantities[:, position], grid)
            )
            keep = np.isfinite(densities) & np.isfinite(grid)
            curves.append(Curve(tuple(grid[keep].tolist()), tuple(densities[keep].tolist())))
        return curves

    def _exact(self, grids: Sequence[Array]) -> dict[int, Array]:
        """Evaluate the density itself for elements that are independent a priori."""
        priors, space = self.density.priors, self.density.space
        factors, elements = priors.factors, {}
        for position, quantity in enumerate(self.density.likelihood.quantities):
            name, index = priors.locate(quantity.variable, quantity.index)
            if (
                name in space.continuous
                and name not in {*factors.parents, *self.reweighted}
                and not facts(factors.model[name]).improper
                and getattr(factors.model[name].owner.op, "ndim_supp", None) == 0
                and is_elementwise(space.transforms[name])
            ):
                elements[position] = name, index
        names = list(dict.fromkeys(name for name, _ in elements.values()))
        if not names:
            return {}
        points = {name: np.stack([factors.start[name]] * GRID) for name in factors.values}
        for position, (name, index) in elements.items():
            points[name].reshape(GRID, -1)[:, index] = grids[position]
        terms = factors.over_draws([factors.prior_terms[name] for name in names], points)
        densities = {n: np.exp(t).reshape(GRID, -1) for n, t in zip(names, terms, strict=True)}
        return {position: densities[name][:, i] for position, (name, i) in elements.items()}

    def _pmf(self, position: int) -> Curve:
        space, factors = self.density.space, self.density.priors.factors
        if space.states is not None and not {*factors.parents, *self.reweighted} & {
            *space.discrete
        }:
            x = np.tile(
                self.density.place(self.density.priors.original.start), (len(space.states), 1)
            )
            points = space.constrain_draws(x, space.states)
            log_prior = total([factors.prior_terms[name] for name in space.discrete])
            weights = softmax(factors.over_draws([log_prior], points)[0])
            return tally(self.density.quantities(points)[:, position], weights)
        draws = self.quantities[:, position]
        return Curve() if np.isnan(draws).any() else tally(draws, np.ones(len(draws)))


def _grid(estimate: Estimate, marginal: Marginal) -> Array:
    marks = np.array(
        [estimate.value, estimate.lower, estimate.upper, marginal.lower, marginal.upper]
    )
    marks = marks[np.isfinite(marks)]
    if marks.size == 0:
        return np.full(GRID, np.nan)
    margin = 0.8 * np.ptp(marks)
    return np.linspace(marks.min() - margin, marks.max() + margin, GRID)


def _kde(draws: Array, grid: Array) -> Array:
    """Return a kernel density estimate from the draws within the grid, if there are enough."""
    inside = draws[(draws >= grid[0]) & (draws <= grid[-1])]
    if len(np.unique(inside)) < MIN_DRAWS:
        return np.full(grid.size, np.nan)
    span = grid[-1] - grid[0]
    at, densities, _ = array_stats.kde((inside - grid[0]) / span, bw="scott", bw_fct=1.5)
    mass = len(inside) / len(draws)
    return np.interp((grid - grid[0]) / span, at, densities, left=0, right=0) * mass / span
