"""What every way of integrating the effects out has to offer."""

from typing import Protocol

from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.sparse.cholesky import Factor
from mle_vs_bayes.results.hierarchy import Integration


class Integral(Protocol):
    """The integral over the effects `v` for one data set, as a function of `theta`."""

    def evaluate(self, theta: Array) -> tuple[float, Array]:
        """Return its log and the gradient of that. The log is not finite if it is undefined."""

    def conditional(self, theta: Array) -> tuple[Array, Factor] | None:
        """Return the mode of the effects given the data, and their precision there."""

    def check(self, theta: Array) -> Integration:
        """Say how far the value can be trusted here."""
