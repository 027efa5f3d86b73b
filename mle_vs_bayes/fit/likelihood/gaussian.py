"""Recognise normal noise around a mean, the one structure that the fits treat specially.

It earns the t cutoff, least-squares starts and, when the mean is linear, a QR factor that stands
in for all the rows.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytensor
import pytensor.tensor as pt
from scipy.optimize import least_squares

from mle_vs_bayes.fit.graph.functions import (
    LazyJit,
    Tensor,
    function,
    inputs_of,
    stabilised,
    substitute,
)
from mle_vs_bayes.fit.graph.linearity import is_linear
from mle_vs_bayes.fit.graph.numpy_mode import ONCE
from mle_vs_bayes.fit.graph.objective import Objective, jacobian
from mle_vs_bayes.fit.model.distributions import family, parameters
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.unconstrained import UnconstrainedSpace
from mle_vs_bayes.numerics.least_squares import QRFactor, factorise, is_rounding_error
from mle_vs_bayes.numerics.log_density import EPS, Array
from mle_vs_bayes.numerics.targets import Derived

NO_STATE = np.zeros(0, dtype="int64")


@dataclass(frozen=True)
class Solution:
    """A least-squares fit: `x` with the noise at its MLE where it has one, and what is left."""

    x: Array
    squares: float
    noise_fitted: bool


class Gaussian:
    """Observations y ~ Normal(mean, sd / weights), where one scalar parameter sets sd."""

    def __init__(
        self,
        space: UnconstrainedSpace,
        mean: Tensor,
        sds: list[Tensor],
        noise: str,
        numpy_calls: int,
    ) -> None:
        factors = space.factors
        self.space, self.noise, self._numpy_calls = space, noise, numpy_calls
        self.noise_index = space.slices[noise].start
        self.mean_names = [name for name in space.continuous if name != noise]
        self.free = np.arange(space.size) != self.noise_index
        self.sd = sds[0].ravel()[0]
        spreads = factors.evaluate(sds, factors.start)
        shapes = [shared.get_value(borrow=True).shape for shared in factors.observed.values()]
        self.weights = spreads[0].flat[0] / np.concatenate(
            [np.broadcast_to(sd, shape).ravel() for sd, shape in zip(spreads, shapes, strict=True)]
        )
        self.mean = mean
        self.linear = is_linear(mean, [factors.values[name] for name in self.mean_names])
        self.unbounded = all(space.transforms[name] is None for name in self.mean_names)
        log_sd = Objective(
            pt.log(space.bind(self.sd)),
            space.x,
            [space.state],
            max_step=space.max_step,
            numpy_calls=numpy_calls,
        )
        self.log_sd = Derived(log_sd.logp(NO_STATE))
        self._centre, self._squares = pytensor.shared(np.zeros(0)), pytensor.shared(np.float64(0))
        self.refresh()

    def refresh(self) -> None:
        """Take up new observations."""
        observed = self.space.factors.observed.values()
        self.response = np.concatenate([y.get_value(borrow=True).ravel() for y in observed])
        if self.linear:
            design, offset = self._linear_form
            centre, squares = design.solve(self.weights * (self.response - offset))
            self._centre.set_value(centre)
            self._squares.set_value(np.float64(squares))

    @property
    def design(self) -> QRFactor:
        return self._linear_form[0]

    def as_function_of_coefficients(self, tensor: Tensor) -> tuple[Tensor, Tensor]:
        """Return one vector input for all the mean's parameters, and `tensor` in terms of it."""
        factors, vector = self.space.factors, pt.dvector("coefficients")
        blocks = {value: pt.constant(factors.start[n]) for n, value in factors.values.items()}
        first = 0
        for name in self.mean_names:
            start = factors.start[name]
            blocks[factors.values[name]] = vector[first : first + start.size].reshape(start.shape)
            first += start.size
        return vector, substitute(tensor, blocks)

    def linear_map(self, tensor: Tensor) -> tuple[Array, Array]:
        """Return A and b for a vector that equals A @ coefficients + b."""
        vector, output = self.as_function_of_coefficients(tensor)
        zero = np.zeros(sum(self.space.factors.start[name].size for name in self.mean_names))
        offset = function([vector], output, mode=ONCE)(zero)
        return jacobian(output, vector)(zero).reshape(offset.size, zero.size), offset

    @cached_property
    def _linear_form(self) -> tuple[QRFactor, Array]:
        matrix, offset = self.linear_map(self.mean)
        matrix *= self.weights[:, None]
        if not (np.isfinite(matrix).all() and np.isfinite(offset).all()):
            raise FloatingPointError
        return factorise(matrix), offset

    def log_likelihood(self) -> Tensor:
        """For a linear mean, the same likelihood at a cost that does not grow with the rows."""
        values = self.space.factors.values
        coefficients = pt.concatenate([pt.zeros(0), *(values[n].ravel() for n in self.mean_names)])
        misfit = pytensor.shared(self.design.R) @ (coefficients - self._centre)
        count = pytensor.shared(np.float64(self.response.size))
        offset = np.log(self.weights).sum() - self.response.size * np.log(2 * np.pi) / 2
        squares = self._squares + pt.sum(misfit**2)
        value = pytensor.shared(offset) - count * pt.log(self.sd) - squares / self.sd**2 / 2
        return pt.switch(self.sd > 0, value, -np.inf)

    def solve(self, start: Array, *, steps: int = 3000) -> Solution:
        """Fit the mean by least squares from `start`, and set the noise to match."""
        x = start.copy()
        if self.linear and self.unbounded:
            x[self.free], squares = self._centre.get_value(), float(self._squares.get_value())
        else:
            x, squares = self._iterate(x, steps)
        # An exact fit has no MLE for the noise, so hold it at a small value to look at the rest.
        small = 1e-7 * (np.sqrt(np.mean((self.weights * self.response) ** 2)) or 1.0)
        fitted = self.with_sd(x, np.sqrt(squares / self.response.size) or small)
        found = bool(np.isfinite(fitted).all())
        return Solution(fitted if found else x, squares, found)

    def with_sd(self, x: Array, sd: float) -> Array:
        """Move the noise coordinate to give this SD. It is NaN if the SD is out of its range."""
        index = self.noise_index
        return self.log_sd.solve(x.copy(), index, np.log(sd), self.space.max_step[index])

    def noise_is_fitted(self, x: Array) -> bool:
        """Has the SD reached its MLE at `x`, or has a bound stopped it short?"""
        squares = self.solve(x).squares if self.linear and self.unbounded else self.squares(x)
        variance = np.exp(2 * self.log_sd.evaluate(x)[0])
        ratio = squares / self.response.size / variance
        return bool(abs(ratio - 1) < 0.02 or ratio < 1e-12)

    def rank(self, x: Array) -> int:
        """Count the combinations of the mean's parameters that the data determine."""
        if self.linear and self.unbounded:
            return self.design.rank
        return factorise(np.nan_to_num(self._slopes(x), posinf=0, neginf=0)).rank

    def squares(self, x: Array) -> float:
        """Return the weighted residual sum of squares, or inf where the mean is undefined."""
        return float(np.nan_to_num(np.sum(self._residuals(x) ** 2), nan=np.inf, posinf=np.inf))

    def _residuals(self, x: Array) -> Array:
        return self.weights * (self._fitted(x, NO_STATE) - self.response)

    def _iterate(self, x: Array, steps: int) -> tuple[Array, float]:
        def at(part: Array) -> Array:
            x[self.free] = part
            return x

        if not np.isfinite(self.squares(x)):
            return x, np.inf
        found = least_squares(
            lambda part: self._residuals(at(part)),
            x[self.free],
            jac=lambda part: np.nan_to_num(self._slopes(at(part)), posinf=0, neginf=0),
            x_scale="jac",
            ftol=EPS,
            xtol=EPS,
            gtol=None,
            max_nfev=steps,
        )
        squares = 2 * float(found.cost)
        size = float(np.linalg.norm(self.weights * self.response))
        return at(found.x), 0.0 if is_rounding_error(squares, 2 * size) else squares

    def _slopes(self, x: Array) -> Array:
        return self.weights[:, None] * self._jacobian(x, NO_STATE)[:, self.free]

    @cached_property
    def _fitted(self) -> Tensor:
        return LazyJit(
            [self.space.x, self.space.state],
            self.space.bind(self.mean),
            numpy_calls=self._numpy_calls,
        )

    @cached_property
    def _jacobian(self) -> Tensor:
        return jacobian(
            self.space.bind(self.mean),
            self.space.x,
            [self.space.state],
            numpy_calls=self._numpy_calls,
        )


def recognise(space: UnconstrainedSpace, *, numpy_calls: int) -> Gaussian | None:
    """Return the model's normal structure, or None if it has another."""
    factors = space.factors
    observed = factors.model.observed_RVs
    if space.discrete or len(factors.likelihood_terms) > len(observed):
        return None
    if any(family(rv) != "Normal" for rv in observed):
        return None
    means, sds = zip(*(map(factors.rvs_to_values, parameters(rv)) for rv in observed), strict=True)
    noise = inputs_of(map(stabilised, sds), factors.values)
    if len(noise) != 1 or factors.start[noise[0]].size != 1:
        return None
    if noise[0] in inputs_of(map(stabilised, means), factors.values):
        return None
    if not _proportional(factors, space, list(sds), noise[0]):
        return None
    mean = pt.concatenate(
        [
            pt.broadcast_to(mu, y.get_value(borrow=True).shape).ravel().astype("float64")
            for mu, y in zip(means, factors.observed.values(), strict=True)
        ]
    )
    if inputs_of([mean], factors.observed):
        return None
    try:
        return Gaussian(space, mean, list(sds), noise[0], numpy_calls)
    except FloatingPointError:
        return None


def _proportional(
    factors: FactoredModel, space: UnconstrainedSpace, sds: list[Tensor], noise: str
) -> bool:
    """Does the noise parameter scale every observation's SD by the same factor?"""
    start = space.unconstrain(factors.start)
    evaluate = function([space.x, space.state], [space.bind(sd).ravel() for sd in sds], mode=ONCE)
    shift = np.arange(space.size) == space.slices[noise].start
    base, *others = (np.concatenate(evaluate(start + s * shift, NO_STATE)) for s in (0, 0.7, 3.1))
    ratios = np.array(others) / base
    return bool(
        np.all(base > 0)
        and np.isfinite(ratios).all()
        and np.allclose(ratios, ratios[:, :1], rtol=1e-13, atol=0)
    )
