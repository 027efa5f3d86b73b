"""Coordinates in which the effects are close to standard normal, whatever the parameters are.

Given the parameters, each effect is taken as the product of two normal curves: its own distribution
and its data. Where the first is the sharper this is the non-centred form, and where the second is
it is the centred one, so neither has a funnel (Papaspiliopoulos, Roberts and Sköld, 2007). A poor
guess costs only speed, since the density that is sampled includes the map's Jacobian.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mle_vs_bayes.numerics.log_density import Array

# Gives the mode and the variances of the effects, at a point of the parameters' space.
type Moments = Callable[[Array], tuple[Array, Array]]


class Transport(NamedTuple):
    """Four functions of the parameters' coordinates, as matrices with a column for each effect.

    Row 0 has the value at `centre`, and the others its slopes. The data's pull is their mean times
    the root of their precision, which stays finite as that vanishes. The fields may be tensors.
    """

    centre: Any
    own_log_precision: Any
    own_mean: Any
    data_log_precision: Any
    data_pull: Any

    def apply(self, along: Callable[[Any], Any], z: Any, module: Any) -> tuple[Any, Any]:
        """Return the effects and their log precisions. `along` evaluates one of the matrices."""
        own = module.exp(along(self.own_log_precision))
        root = module.exp(along(self.data_log_precision) / 2)
        precision = own + root**2
        mean = (own * along(self.own_mean) + root * along(self.data_pull)) / precision
        return mean + z / module.sqrt(precision), module.log(precision)


def fit_transport(own: Moments, given_data: Moments, centre: Array, factor: Array) -> Transport:
    """Match the moments at `centre`, and their changes along each column of `factor`."""

    def parts(x: Array) -> Array:
        (mean, variance), (mode, conditional) = own(x), given_data(x)
        data = np.maximum(1 / conditional - 1 / variance, 0) + 1e-3 / variance
        pull = (mode * (data + 1 / variance) - mean / variance) / np.sqrt(data)
        return np.array([-np.log(variance), mean, np.log(data), pull])

    middle = np.nan_to_num(parts(centre))
    changes = np.nan_to_num([parts(centre + h) - parts(centre - h) for h in factor.T / 2])
    slopes = np.einsum("ji,jkq->kiq", np.linalg.inv(factor), changes, optimize=True)
    return Transport(centre, *np.concatenate([middle[:, None], slopes], axis=1))
