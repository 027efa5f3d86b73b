"""Normal noise around a mean, with one unknown SD.

It earns the t cutoff, least-squares starts and, when the mean is linear, a QR factor that stands
in for all the rows.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytensor
import pytensor.tensor as pt
from scipy.optimize import least_squares

from mle_vs_bayes.fit.backend.caching import per_data, per_model
from mle_vs_bayes.fit.backend.functions import Data, Tensor, UndefinedError, function
from mle_vs_bayes.fit.backend.graphs import inputs_of, stabilised, substitute
from mle_vs_bayes.fit.backend.linearity import is_linear
from mle_vs_bayes.fit.backend.numpy_mode import ONCE
from mle_vs_bayes.fit.backend.objective import jacobian
from mle_vs_bayes.fit.backend.repeated import NUMPY_CALLS, Partial, Repeated
from mle_vs_bayes.fit.likelihood.base import Likelihood, Solution
from mle_vs_bayes.fit.likelihood.closed_form import linear_estimates, noise_estimates
from mle_vs_bayes.fit.likelihood.cutoffs import Cutoff
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.families import parameters
from mle_vs_bayes.fit.model.quantities import Quantity, quantity_vector
from mle_vs_bayes.fit.model.structure import Structure
from mle_vs_bayes.fit.model.unconstrained import NO_STATE, UnconstrainedSpace
from mle_vs_bayes.numerics.least_squares import QRFactor, factorise, is_rounding_error
from mle_vs_bayes.numerics.log_density import EPS, Array, LogDensity
from mle_vs_bayes.numerics.optimise.newton import newton
from mle_vs_bayes.numerics.profile.targets import Derived
from mle_vs_bayes.results.comparison import Estimate


class GaussianLikelihood(Likelihood):
    """Observations y ~ Normal(mean, sd / weights), where the one scalar `noise` sets sd."""

    self_starting, has_strata = True, False
    noise: str

    def __init__(
        self,
        structure: Structure,
        quantities: Sequence[Quantity],
        mean: Tensor,
        sds: Tensor,
        *,
        jit: bool,
    ) -> None:
        super().__init__(structure, quantities, jit=jit)
        space = self.space
        factors, self._mean, self._sd = self.factors, mean, _first_sd(self.factors)
        (self.noise,) = inputs_of([stabilised(sds)], factors.values)
        self.noise_index = space.slices[self.noise].start
        self.free = np.arange(space.size) != self.noise_index
        self._mean_names = [name for name in space.continuous if name != self.noise]
        self.reduced = is_linear(mean, [factors.values[name] for name in self._mean_names])
        self._by_qr = self.reduced and all(space.transforms[n] is None for n in self._mean_names)
        self._weights_graph = substitute(sds[0] / sds, factors.at_start)
        self._response_graph = pt.concatenate([y.ravel() for y in factors.observed.values()])
        self._statistics = [pytensor.shared(np.zeros((0,) * ndim)) for ndim in (2, 1, 0, 0, 0)]

    @per_model
    def graph(self) -> Tensor:
        if not self.reduced:
            return self.factors.log_likelihood
        R, centre, squares, count, offset = self._statistics
        values = [self.factors.values[name].ravel() for name in self._mean_names]
        squares += pt.sum((R @ (pt.concatenate([pt.zeros(0), *values]) - centre)) ** 2)
        value = offset - count * pt.log(self._sd) - squares / self._sd**2 / 2
        return pt.switch(self._sd > 0, value, -np.inf)

    @property
    def data(self) -> Data:
        own = self.factors.data
        return {**own, **self._sufficient(own)} if self.reduced else own

    @property
    def qr(self) -> QRFactor:
        return self._design(self.factors.data)[0]

    @property
    def log_sd(self) -> Derived:
        return Derived(self._log_sd.logp(NO_STATE, data=self.factors.data))

    def merit(self, logp: LogDensity, x: Array) -> float:
        return -self._squares(x)

    def short_ascent(self, logp: LogDensity, x: Array, steps: int) -> tuple[Array, bool]:
        return newton(logp, self._least_squares(x, 2 * steps)[0], steps=2)

    def solve(self, logp: LogDensity, x: Array) -> Solution:
        fitted, squares, noise_fitted = self._least_squares(x, 3000)
        x, limits = fitted if np.isfinite(logp.value(fitted)) else x, np.zeros(x.size)
        if noise_fitted and squares == 0:
            limits[self.noise_index] = -np.inf * self.log_sd.evaluate(x)[1][self.noise_index]
        return Solution(x, limits, final=noise_fitted and (self._by_qr or squares == 0))

    def cutoff(self, ci_prob: float, x: Array | None) -> Cutoff:
        """Add n - p, unless a bound has stopped the SD short of its MLE."""
        cutoff = super().cutoff(ci_prob, x)
        if x is None:
            return cutoff
        squares = self._least_squares(x, 0)[1] if self._by_qr else self._squares(x)
        ratio = squares / cutoff.observations / np.exp(2 * self.log_sd.evaluate(x)[0])
        if not (abs(ratio - 1) < 0.02 or ratio < 1e-12):
            return cutoff
        rank = (self.qr if self._by_qr else factorise(self._slopes(x))).rank
        return replace(cutoff, dof=cutoff.observations - rank)

    def closed_forms(self, peak: Solution, cutoff: Cutoff, *, curves: bool) -> dict[int, Estimate]:
        if cutoff.dof is None:
            return {}
        found = noise_estimates(self, peak, cutoff, curves)
        positions, linear_map = self._linear_quantities
        if positions:
            estimates = linear_estimates(
                self, peak, cutoff, curves, positions, *linear_map(self.factors.data)
            )
            found |= dict(zip(positions, estimates, strict=True))
        return found

    def with_sd(self, x: Array, sd: float) -> Array:
        """Move the noise coordinate to give this SD. It is NaN if the SD is out of its range."""
        index = self.noise_index
        return self.log_sd.solve(x.copy(), index, np.log(sd), self.space.max_step[index])

    def agrees_with_model(self) -> bool:
        """Does this structure give the model's own density, at a few points around the start?"""
        space, graph = self.space, self.graph
        if not self.reduced:
            sds = self._sd / self._weights_graph
            errors = (self._response_graph - self._mean) / sds
            graph = -pt.sum(errors**2 / 2 + pt.log(sds * np.sqrt(2 * np.pi)))
        both = [graph, self.factors.log_likelihood]
        evaluate = function(list(self.factors.values.values()), both, mode=ONCE)
        start, rng = space.unconstrain_inside(self.factors.start), np.random.default_rng(0)
        # A small SD tests the residuals, and a large one the constants.
        for noise in (0, 3, 20):
            moved = start + rng.normal(size=start.size) * (np.abs(start) + 1) / 4
            point = space.constrain(np.where(self.free, moved, start + noise))
            with suppress(UndefinedError):  # A point that an Op refuses shows nothing either way.
                ours, general = evaluate(*self.factors.arrays(point), data=self.data)
                if abs(ours - general) > 1e-7 * (abs(general) + self.factors.observations):
                    return False
        return True

    def _least_squares(self, start: Array, steps: int) -> tuple[Array, float, bool]:
        """Fit the mean; return x, the sum of squares, and whether the noise could match it."""
        x, (weights, response) = start.copy(), self._weighted(self.factors.data)
        size = float(np.linalg.norm(weights * response))
        if self._by_qr:
            _, x[self.free], total, *_ = self._sufficient(self.factors.data).values()
            squares = float(total)
        elif np.isfinite(squares := self._squares(x)):

            def at(part: Array) -> Array:
                x[self.free] = part
                return x

            found = least_squares(
                lambda part: self._residuals(at(part)),
                x[self.free],
                jac=lambda part: self._slopes(at(part)),
                x_scale="jac",
                ftol=EPS,
                xtol=EPS,
                gtol=None,
                max_nfev=steps,
            )
            x[self.free] = found.x
            squares = 0.0 if is_rounding_error(2 * found.cost, 2 * size) else 2 * float(found.cost)
        # An exact fit has no MLE for the noise, so hold it at a small value to look at the rest.
        small = 1e-7 * (size / np.sqrt(response.size) or 1.0)
        fitted = self.with_sd(x, np.sqrt(squares / response.size) or small)
        matched = bool(np.isfinite(fitted).all())
        return fitted if matched else x, squares, matched

    def _squares(self, x: Array) -> float:
        """Return the weighted residual sum of squares, or inf where the mean is undefined."""
        return float(np.nan_to_num(np.sum(self._residuals(x) ** 2), nan=np.inf, posinf=np.inf))

    def _residuals(self, x: Array) -> Array:
        weights, response = self._weighted(self.factors.data)
        try:
            return weights * (self._curve[0](self.factors.data)(x) - response)
        except UndefinedError:
            return np.full(response.size, np.inf)

    def _slopes(self, x: Array) -> Array:
        weights = self._weighted(self.factors.data)[0]
        try:
            slopes = self._curve[1](x, NO_STATE, data=self.factors.data)[:, self.free]
        except UndefinedError:
            return np.zeros((weights.size, x.size - 1))
        return np.nan_to_num(weights[:, None] * slopes, posinf=0, neginf=0)

    def _of_coefficients(self, tensor: Tensor) -> tuple[Tensor, Tensor]:
        """Return one vector input for all the mean's parameters, and `tensor` in terms of it."""
        factors, vector, first = self.factors, pt.dvector("coefficients"), 0
        blocks = factors.at_start
        for name in self._mean_names:
            start = factors.start[name]
            blocks[factors.values[name]] = vector[first : first + start.size].reshape(start.shape)
            first += start.size
        return vector, substitute(tensor, blocks)

    def _linear_map(self, tensor: Tensor) -> Callable[[Data], tuple[Array, Array]]:
        """Return a function giving A and b, for a vector that equals A @ coefficients + b."""
        vector, output = self._of_coefficients(tensor)
        zero = np.zeros(sum(self.factors.start[name].size for name in self._mean_names))
        evaluate, slopes = function([vector], output, mode=ONCE), jacobian(output, vector)

        def compute(data: Data) -> tuple[Array, Array]:
            offset = evaluate(zero, data=data)
            return slopes(zero, data=data).reshape(offset.size, zero.size), offset

        return compute

    @per_model
    def _weighted(self) -> Callable[[Data], list[Array]]:
        """Gives the weights and the response."""
        graphs = [self._weights_graph, self._response_graph]
        evaluate = function([], graphs, mode=ONCE)
        return per_data(graphs, lambda data: evaluate(data=data))

    @per_model
    def _design(self) -> Callable[[Data], tuple[QRFactor, Array]]:
        """Gives the factor of the weighted design matrix, and the mean's offset."""
        linear_map = self._linear_map(self._mean)

        def compute(data: Data) -> tuple[QRFactor, Array]:
            matrix, offset = linear_map(data)
            matrix *= self._weighted(data)[0][:, None]
            if not (np.isfinite(matrix).all() and np.isfinite(offset).all()):
                raise FloatingPointError
            return factorise(matrix), offset

        return per_data([self._mean, self._weights_graph], compute)

    @per_model
    def _sufficient(self) -> Callable[[Data], Data]:
        """Gives the statistics that stand in for the rows of a linear model."""

        def compute(data: Data) -> Data:
            (qr, offset), (weights, response) = self._design(data), self._weighted(data)
            constant = np.log(weights).sum() - response.size * np.log(2 * np.pi) / 2
            # Rounding error in a column of zeros would pass for a column of its own.
            R = qr.R * qr.matrix.any(axis=0)
            values = R, *qr.solve(weights * (response - offset)), response.size, constant
            return {s: np.asarray(v, float) for s, v in zip(self._statistics, values, strict=True)}

        return per_data([self._mean, self._weights_graph, self._response_graph], compute)

    @per_model
    def _linear_quantities(self) -> tuple[list[int], Callable[[Data], tuple[Array, Array]] | None]:
        """The positions of those that are linear in the coefficients, and their linear map."""
        factors, names = self.factors, self._mean_names
        linear = {
            variable
            for variable, inputs in {q.variable: q.inputs for q in self.quantities}.items()
            if self._by_qr
            and inputs
            and set(inputs) <= set(names)
            and is_linear(factors.expression(variable), [factors.values[n] for n in names])
        }
        chosen = {i: q for i, q in enumerate(self.quantities) if q.variable in linear}
        if not chosen:
            return [], None
        vector = quantity_vector(factors, list(chosen.values()))
        return list(chosen), per_data(vector, self._linear_map(vector))

    @per_model
    def _log_sd(self) -> Tensor:
        return self.objective(pt.log(self._sd))

    @per_model
    def _curve(self) -> tuple[Callable[[Data], Partial], Callable[..., Array]]:
        """The mean and its Jacobian."""
        space, calls = self.space, 0 if self.jit else NUMPY_CALLS
        mean = space.bind(self._mean)
        values = Repeated([space.x, space.state], mean, numpy_calls=calls, simplified=True)
        return (
            per_data(mean, lambda data: values.given(NO_STATE, data=data)),
            jacobian(mean, space.x, [space.state], numpy_calls=calls),
        )


def recognise(
    structure: Structure, quantities: Sequence[Quantity], *, jit: bool
) -> GaussianLikelihood | None:
    """Return the likelihood, if the normal noise has one unknown SD that the mean does not use."""
    if not structure.normal:
        return None
    space, factors = structure.space, structure.space.factors
    observed = factors.model.observed_RVs
    shapes = [y.shape for y in factors.observed_values.values()]
    mean, sds = (
        pt.concatenate(
            [
                pt.broadcast_to(factors.rvs_to_values(parameters(rv)[i]), shape).ravel()
                for rv, shape in zip(observed, shapes, strict=True)
            ]
        ).astype("float64")
        for i in (0, 1)
    )
    noise = inputs_of([stabilised(sds)], factors.values)
    if len(noise) != 1 or factors.start[noise[0]].size != 1:
        return None
    if noise[0] in inputs_of([stabilised(mean)], factors.values):
        return None
    if inputs_of([mean], factors.observed) or not _proportional(space, sds, noise[0]):
        return None
    likelihood = GaussianLikelihood(structure, quantities, mean, sds, jit=jit)
    try:
        usable = not likelihood.reduced or likelihood.qr
        return likelihood if usable and likelihood.agrees_with_model() else None
    except FloatingPointError:
        return None


def _first_sd(factors: FactoredModel) -> Tensor:
    return factors.rvs_to_values(parameters(factors.model.observed_RVs[0])[1]).ravel()[0]


def _proportional(space: UnconstrainedSpace, sds: Tensor, noise: str) -> bool:
    """Does the noise parameter scale every observation's SD by the same factor?"""
    start = space.unconstrain(space.factors.start)
    evaluate = function([space.x, space.state], space.bind(sds), mode=ONCE)
    shift = np.arange(space.size) == space.slices[noise].start
    base, *others = (evaluate(start + step * shift, NO_STATE) for step in (0, 0.7, 3.1))
    ratios = np.array(others) / base
    return bool(
        np.all(base > 0)
        and np.isfinite(ratios).all()
        and np.allclose(ratios, ratios[:, :1], rtol=1e-13, atol=0)
    )
