"""Two of PyMC's distributions, with densities that are quicker and keep their digits far out."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import Discrete
from pymc.distributions.continuous import WeibullBetaRV
from pymc.distributions.dist_math import check_parameters
from pytensor.tensor.random.op import RandomVariable


class WeibullRV(WeibullBetaRV):
    pass


class Weibull(pm.Weibull):
    """`pm.Weibull` in logs, where a scale of ``exp(eta)`` costs one exponential and no power."""

    rv_type, rv_op = WeibullRV, WeibullRV.rv_op

    @staticmethod
    def logp(value: Any, alpha: Any, beta: Any) -> Any:
        z = _log_cumulative_hazard(value, alpha, beta)
        density = pt.log(alpha) - pt.log(value) + z - pt.exp(z)
        return check_parameters(pt.where(value > 0, density, -np.inf), alpha > 0)

    @staticmethod
    def logccdf(value: Any, alpha: Any, beta: Any) -> Any:
        return pt.where(value > 0, -pt.exp(_log_cumulative_hazard(value, alpha, beta)), 0)


def _log_cumulative_hazard(value: Any, alpha: Any, beta: Any) -> Any:
    return alpha * (pt.log(value) - pt.log(beta))


class OrderedLogitRV(RandomVariable):
    name, signature, dtype = "ordered_logit", "(),(k)->()", "int64"
    _print_name = ("OrderedLogit", r"\operatorname{OrderedLogit}")

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, eta: Any, cutpoints: Any, size: Any) -> Any:
        return np.sum(np.expand_dims(rng.logistic(eta, size=size), -1) > cutpoints, axis=-1)


class OrderedLogit(Discrete):
    """`pm.OrderedLogistic`, for one increasing vector of `cutpoints` that all the rows share.

    PyMC's subtracts cumulative chances, for every category of every row. That rounds to 0 in the
    upper tail, and costs as many times more as there are categories.
    """

    rv_op = OrderedLogitRV()

    @classmethod
    def dist(cls, eta: Any, cutpoints: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        return super().dist([pt.as_tensor(eta), pt.as_tensor(cutpoints)], **kwargs)

    @staticmethod
    def log_chances(eta: Any, cutpoints: Any) -> Any:
        """Return the log of each category's chance, with a row for each of `eta`."""
        return _log_chance(pt.arange(cutpoints.shape[0] + 1), eta[:, None], cutpoints)

    @staticmethod
    def logp(value: Any, eta: Any, cutpoints: Any) -> Any:
        possible = (value >= 0) & (value <= cutpoints.shape[-1])
        return pt.where(possible, _log_chance(value, eta, cutpoints.ravel()), -np.inf)

    @staticmethod
    def logcdf(value: Any, eta: Any, cutpoints: Any) -> Any:
        return pt.where(value >= 0, _log_at_most(value, eta, cutpoints.ravel()), -np.inf)


def _log_chance(value: Any, eta: Any, cutpoints: Any) -> Any:
    """F(b) - F(a) is F(b) (1 - F(a)) (1 - exp(a - b)), where F is the logistic function."""
    at_least = pt.where(value > 0, -pt.softplus(_at(cutpoints, value - 1) - eta), 0)
    widths = pt.concatenate([[0.0], pt.log1mexp(cutpoints[:-1] - cutpoints[1:]), [0.0]])
    return _log_at_most(value, eta, cutpoints) + at_least + _at(widths, value)


def _log_at_most(value: Any, eta: Any, cutpoints: Any) -> Any:
    return pt.where(value < cutpoints.shape[0], -pt.softplus(eta - _at(cutpoints, value)), 0)


def _at(vector: Any, position: Any) -> Any:
    # PyTensor would clip integers one by one.
    return vector[pt.minimum(pt.maximum(position, 0).astype("int64"), vector.shape[0] - 1)]
