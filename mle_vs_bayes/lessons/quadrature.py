"""A posterior of one parameter by quadrature, which is faster than sampling and has no noise."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from mle_vs_bayes import defaults
from mle_vs_bayes.numerics.log_density import Array


def midpoints(edges: Array) -> Array:
    return (edges[:-1] + edges[1:]) / 2


@dataclass(frozen=True, eq=False)
class Distribution:
    """The probability in each of many narrow cells, which lie between `edges`."""

    edges: Array
    masses: Array

    @classmethod
    def of(cls, edges: Array, log_density: Array) -> "Distribution":
        """Normalise a log density that is given at the midpoints of the cells."""
        return cls(edges, softmax(log_density + np.log(np.diff(edges))))

    def density(self, x: ArrayLike) -> Array:
        return np.interp(np.asarray(x), midpoints(self.edges), self.masses / np.diff(self.edges))

    def below(self, x: float) -> float:
        """Return the probability of a value below `x`."""
        return float(np.interp(x, self.edges, np.r_[0, self.masses.cumsum()]))

    def quantile(self, share: ArrayLike) -> Array:
        return np.interp(np.asarray(share), np.r_[0, self.masses.cumsum()], self.edges)

    @property
    def interval(self) -> tuple[float, float]:
        """The equal-tailed credible interval."""
        tail = (1 - defaults.CI_PROB) / 2
        lower, upper = self.quantile([tail, 1 - tail])
        return lower, upper

    @property
    def mean(self) -> float:
        return float(self.masses @ midpoints(self.edges))

    @property
    def sd(self) -> float:
        return float(np.sqrt(self.masses @ (midpoints(self.edges) - self.mean) ** 2))

    @property
    def mode(self) -> float:
        x, heights = midpoints(self.edges), self.masses / np.diff(self.edges)
        top = int(heights.argmax())
        if top in (0, x.size - 1):
            return float(self.edges[-1 if top else 0])
        # The vertex of a parabola through three cells places the peak well within one of them.
        near = slice(top - 1, top + 2)
        curvature, slope, _ = np.polyfit(x[near] - x[top], heights[near], 2)
        return float(x[top] - slope / (2 * curvature))
