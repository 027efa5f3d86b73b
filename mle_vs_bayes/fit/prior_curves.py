"""Each row's prior, as draws and as a curve to lay beside the likelihood and the posterior."""

from collections.abc import Sequence

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import softmax

from mle_vs_bayes.fit.anatomy import total
from mle_vs_bayes.fit.density import Density
from mle_vs_bayes.fit.families import IMPROPER, family
from mle_vs_bayes.fit.graphs import inputs_of, over_draws
from mle_vs_bayes.fit.marginals import tally
from mle_vs_bayes.fit.rows import Row
from mle_vs_bayes.fit.simulation import PriorSampler
from mle_vs_bayes.fit.space import is_elementwise
from mle_vs_bayes.numerics.surface import Array
from mle_vs_bayes.results import Curve, Estimate, Marginal

PRIOR_DRAWS = 2000
GRID = 301


class PriorCurves:
    """The prior of each row. `rows` holds its draws, NaN for a row whose prior cannot give any."""

    def __init__(self, density: Density, seed: int) -> None:
        self.density, anatomy = density, density.priors.anatomy
        sampler = PriorSampler(density.space)
        points = sampler.draws(PRIOR_DRAWS, seed, attempts=3 * PRIOR_DRAWS)
        self.acceptance = sampler.acceptance
        # A flat prior has no draws and a Potential is not in them; nor then are their children's.
        potentials = [t for name, t in anatomy.prior_terms.items() if name not in anatomy.values]
        self.reweighted = set(inputs_of(potentials, anatomy.values))
        self.undrawn = {*sampler.improper, *self.reweighted}
        for name, parents in anatomy.latent.items():
            if self.undrawn.intersection(parents):
                self.undrawn.add(name)
        rows = density.likelihood.rows
        self.parameters: dict[str, np.ndarray] = {}
        self.rows = np.full((1, len(rows)), np.nan)
        if len(points) >= 100:
            self.parameters = {name: np.stack([p[name] for p in points]) for name in anatomy.values}
            drawn = [not self.undrawn.intersection(self._sources(row)) for row in rows]
            self.rows = np.where(drawn, density.rows(self.parameters)[0], np.nan)

    def _sources(self, row: Row) -> list[str]:
        """Name the free variables, under these priors, that a row is made from."""
        priors = self.density.priors
        if row.variable in priors.base.values:
            return [priors.locate(row.variable, row.index)[0]]
        split = [piece.name for piece in priors.pieces.values() if piece.variable in row.inputs]
        return [*row.inputs, *split]

    def curves(self, estimates: Sequence[Estimate], marginals: Sequence[Marginal]) -> list[Curve]:
        """Return each row's prior over the range that its likelihood and posterior occupy."""
        rows = self.density.likelihood.rows
        grids = [_window(e, m) for e, m in zip(estimates, marginals, strict=True)]
        exact = self._exact(grids)
        curves = []
        for position, (row, grid) in enumerate(zip(rows, grids, strict=True)):
            if self.density.priors.base.is_discrete(row.inputs):
                curves.append(self._bars(position))
                continue
            heights = (
                exact[position] if position in exact else _smoothed(self.rows[:, position], grid)
            )
            keep = np.isfinite(heights) & np.isfinite(grid)
            curves.append(Curve(tuple(grid[keep].tolist()), tuple(heights[keep].tolist())))
        return curves

    def _exact(self, grids: Sequence[Array]) -> dict[int, Array]:
        """Evaluate the density itself for elements whose priors stand alone."""
        priors, space = self.density.priors, self.density.space
        anatomy, elements = priors.anatomy, {}
        for position, row in enumerate(self.density.likelihood.rows):
            name, index = priors.locate(row.variable, row.index)
            if (
                name in space.continuous
                and name not in {*anatomy.latent, *self.reweighted}
                and family(anatomy.model[name]) not in IMPROPER
                and getattr(anatomy.model[name].owner.op, "ndim_supp", None) == 0
                and is_elementwise(space.transforms[name])
            ):
                elements[position] = name, index
        names = list(dict.fromkeys(name for name, _ in elements.values()))
        if not names:
            return {}
        points = {name: np.stack([anatomy.start[name]] * GRID) for name in anatomy.values}
        for position, (name, index) in elements.items():
            points[name].reshape(GRID, -1)[:, index] = grids[position]
        terms = over_draws([anatomy.prior_terms[name] for name in names], anatomy.values)(points)
        densities = {n: np.exp(t).reshape(GRID, -1) for n, t in zip(names, terms, strict=True)}
        found = {}
        for position, (name, index) in elements.items():
            found[position] = densities[name][:, index]
            if name in priors.pieces and "cut to" in priors.pieces[name].text:
                lower, upper = space.bounds(name, index) or (-np.inf, np.inf)
                inside = (grids[position] >= lower) & (grids[position] <= upper)
                found[position] = found[position] * inside / (self.acceptance or np.nan)
        return found

    def _bars(self, position: int) -> Curve:
        space, anatomy = self.density.space, self.density.priors.anatomy
        if space.states is not None and not {*anatomy.latent, *self.reweighted} & {*space.discrete}:
            x = np.tile(self.density.place(self.density.priors.base.start), (len(space.states), 1))
            points = space.unpack_draws(x, space.states)
            log_prior = total([anatomy.prior_terms[name] for name in space.discrete])
            weights = softmax(over_draws([log_prior], anatomy.values)(points)[0])
            return tally(self.density.rows(points)[0][:, position], weights)
        draws = self.rows[:, position]
        return Curve() if np.isnan(draws).any() else tally(draws, np.ones(len(draws)))


def _window(estimate: Estimate, marginal: Marginal) -> Array:
    marks = np.array(
        [estimate.value, estimate.lower, estimate.upper, marginal.lower, marginal.upper]
    )
    marks = marks[np.isfinite(marks)]
    if marks.size == 0:
        return np.full(GRID, np.nan)
    margin = 0.8 * np.ptp(marks)
    return np.linspace(marks.min() - margin, marks.max() + margin, GRID)


def _smoothed(draws: Array, grid: Array) -> Array:
    """Estimate a density from the draws that fall on the grid, if there are enough of them."""
    inside = draws[(draws >= grid[0]) & (draws <= grid[-1])]
    if len(np.unique(inside)) < 100:
        return np.full(grid.size, np.nan)
    span = grid[-1] - grid[0]
    at, heights, _ = array_stats.kde((inside - grid[0]) / span, bw="scott", bw_fct=1.5)
    share = len(inside) / len(draws)
    return np.interp((grid - grid[0]) / span, at, heights, left=0, right=0) * share / span
