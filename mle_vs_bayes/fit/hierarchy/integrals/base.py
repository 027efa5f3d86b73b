"""What every way of integrating the effects out has to offer."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.sparse.cholesky import Factor
from mle_vs_bayes.results.hierarchy import Integration

# An error in the log-likelihood that moves an interval's end by a hundredth of a standard error.
ROUGH = 0.02


class Integral(ABC):
    """The integral over the effects `v` for one data set, as a function of `theta`.

    Attributes
    ----------
    exact
        Whether it has no error, and the effects are normal given `theta`. The sampler then uses it.
        Any other must be a `TermwiseIntegral`, whose integrand the sampler uses.
    adjustable
        Whether `refine` can change its value.
    """

    exact = adjustable = False

    @abstractmethod
    def evaluate(self, theta: Array) -> tuple[float, Array]:
        """Return its log and the gradient of that. The log is not finite if it is undefined."""

    @abstractmethod
    def conditional(self, theta: Array) -> tuple[Array, Factor] | None:
        """Return the mode of the effects given the data, and their precision there."""

    @abstractmethod
    def draw(self, theta: Array, rng: np.random.Generator) -> Array:
        """Draw the effects given the data, at a `theta` where the integral has a value."""

    @abstractmethod
    def check(self, theta: Array) -> Integration:
        """Say how far the value can be trusted here."""

    def logp_many(self, thetas: Array) -> Array:
        """Return its log at each row."""
        return np.array([self.evaluate(theta)[0] for theta in thetas])

    def draw_many(self, thetas: Array, rng: np.random.Generator) -> Array:
        """Draw the effects once for each row."""
        return np.array([self.draw(theta, rng) for theta in thetas])

    def refine(self, peak: Array, ends: Sequence[Array]) -> bool:
        """Become accurate at a peak and near the ends of its intervals. Say if anything changed."""
        return False

    def coarsen(self) -> None:  # noqa: B027
        """Undo all refinement."""

    def error(self, theta: Array) -> float:
        """Return the error that refining would remove from its log. NaN if it has no value."""
        return 0.0

    def refine_far_out(self, thetas: Sequence[Array]) -> bool:
        """Become accurate enough to end an interval at these points, where that is affordable."""
        return False

    def cannot_converge(self, theta: Array) -> bool:
        """Is it known that no refinement would make it accurate here?"""
        return False
