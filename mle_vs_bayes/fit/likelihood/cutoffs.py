"""How far the likelihood may fall within a confidence interval, and the curves that show it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.interpolate import PchipInterpolator

from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.results.comparison import Curve


@dataclass(frozen=True)
class Cutoff:
    """The confidence level and, for normal noise with one unknown SD, the n - p to go with n.

    A `symmetric` interval is the estimate plus and minus `wald` standard errors, as Welch's is.
    """

    ci_prob: float
    observations: float
    dof: float | None
    symmetric: bool = False

    @property
    def wald(self) -> float:
        """The half-width of a symmetric interval, in maximum-likelihood standard errors."""
        upper = (1 + self.ci_prob) / 2
        if self.dof is None:
            return float(special.ndtri(upper))
        if self.dof == 0:
            return np.inf
        return float(special.stdtrit(self.dof, upper) * np.sqrt(self.observations / self.dof))

    @property
    def deviance(self) -> float:
        """Twice the drop in log-likelihood at an interval's end."""
        return float(self.deviance_at(np.array(self.wald)))

    def deviance_at(self, errors: Array) -> Array:
        """The profile deviance of a linear coefficient, this many standard errors out."""
        if self.dof is None:
            return errors**2
        return self.observations * np.log1p(errors**2 / self.observations)


def relative_likelihood(values: Array, deviances: Array) -> Curve:
    """Return a curve through points that are already dense, in increasing order."""
    finite = np.isfinite(values) & np.isfinite(deviances)
    values, first = np.unique(values[finite], return_index=True)
    relative = np.exp(-np.maximum(deviances[finite][first], 0) / 2)
    return Curve(tuple(values.tolist()), tuple(relative.tolist()))


def densify(at: Sequence[float], deviances: Sequence[float], peak: float) -> tuple[Array, Array]:
    """Interpolate a traced profile in its signed square root, which is nearly a straight line."""
    # Far out on an asymptote, a derived row such as an odds ratio may overflow.
    usable = np.abs(at) < 1e100
    knots, first = np.unique(np.asarray(at)[usable], return_index=True)
    roots = np.sign(knots - peak) * np.sqrt(np.maximum(np.asarray(deviances)[usable][first], 0))
    if len(knots) < 2:
        return knots, roots**2
    pieces = max(2, 100 // len(knots))
    dense = np.interp(np.arange(pieces * (len(knots) - 1) + 1) / pieces, range(len(knots)), knots)
    return dense, PchipInterpolator(knots, roots)(dense) ** 2


def envelope(curves: Sequence[Curve]) -> Curve:
    """Return the highest of several curves at each value."""
    curves = [curve for curve in curves if curve.x]
    if len(curves) < 2:
        return curves[0] if curves else Curve()
    values = np.unique(np.concatenate([curve.x for curve in curves]))
    relative = np.max([np.interp(values, c.x, c.y, left=0, right=0) for c in curves], axis=0)
    return Curve(tuple(values.tolist()), tuple(relative.tolist()))
