"""The exact integral, where normal effects enter a normal mean linearly.

The log density is then a constant less e' C e / 2, with e = e0(theta) + Lambda(theta) v. The rows
of data are all in the fixed cross-products C, so a step costs groups and not rows (Bates and
others, 2015, Fitting linear mixed-effects models using lme4).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from scipy import sparse
from scipy.sparse.linalg import lsmr

from mle_vs_bayes.fit.backend.batches import IN_CACHE, chunks
from mle_vs_bayes.fit.backend.caching import per_data
from mle_vs_bayes.fit.backend.dependence import dependents, linear_leaves
from mle_vs_bayes.fit.backend.functions import Data, Tensor, function
from mle_vs_bayes.fit.backend.graphs import stabilised, substitute, total
from mle_vs_bayes.fit.backend.linearity import is_linear
from mle_vs_bayes.fit.backend.numpy_mode import ONCE
from mle_vs_bayes.fit.backend.repeated import Repeated
from mle_vs_bayes.fit.hierarchy import findings
from mle_vs_bayes.fit.hierarchy.integrals.base import Integral
from mle_vs_bayes.fit.hierarchy.joint import LOG_ROOT_TWO_PI, Joint
from mle_vs_bayes.fit.model.factors import MOST_PARAMETERS
from mle_vs_bayes.fit.model.families import parameters
from mle_vs_bayes.numerics.log_density import EPS, Array
from mle_vs_bayes.numerics.sparse.cholesky import Elimination, Factor, sums
from mle_vs_bayes.numerics.sparse.patterns import Sparse, dependence, joined
from mle_vs_bayes.results.hierarchy import Integration

# A linear function's slopes are differences over so long a step that its offset costs no digits.
LONG = 2.0**40
# Far out, an intercept and the effects cancel. A value with more rounding than this is not given.
MOST_ROUNDING = 0.01
# A batch repays its own plan from so many points, and saves nothing past so many products in each.
LEAST_BATCH, MOST_PRODUCTS_BATCHED = 50, 10_000


type Responses = list[tuple[Tensor, Tensor, Tensor]]


def means_and_sds(joint: Joint) -> Responses | None:
    """Return each normal response with its mean and SD, if normal effects enter it linearly."""
    factors = joint.factors
    observed = factors.model.observed_RVs
    found = [
        (
            factors.observed[rv.name],
            *(joint.expand(factors.rvs_to_values(p)) for p in parameters(rv)),
        )
        for rv in observed
    ]
    coordinates, sds = [f.coordinates for f in joint.forms.values()], [sd for *_, sd in found]
    if not has_normal_effects(joint) or dependents(sds, coordinates).intersection(sds):
        return None
    return found if all(is_linear(mean, coordinates) for _, mean, _ in found) else None


def has_normal_effects(joint: Joint) -> bool:
    forms = joint.forms.values()
    terms = [joint.expand(term) for form in forms for term in form.terms]
    return dependents(terms, [form.coordinates for form in forms]).isdisjoint(terms)


class _Response:
    """Observations whose SDs are one scale times fixed numbers, reduced to cross-products.

    The mean is a fixed matrix times `leaves`. Those are measured from a least-squares `centre`, so
    that the cross-products hold small numbers.
    """

    def __init__(self, joint: Joint, y: Tensor, mean: Tensor, sd: Tensor) -> None:
        factors, shape = joint.factors, y.get_value(borrow=True).shape
        coordinates = [form.coordinates for form in joint.forms.values()]
        leaves = linear_leaves(mean, joint.inputs)
        at_start = factors.at_start | {c: pt.zeros(c.type.shape) for c in coordinates}
        values = function([], substitute(leaves, at_start), mode=ONCE)()
        self._shapes, self._y = [value.shape for value in values], y
        slots = [leaf.type() for leaf in leaves]
        rows = pt.broadcast_to(
            substitute(mean, dict(zip(leaves, slots, strict=True))), shape
        ).ravel()
        rows, scale = substitute(rows, at_start), sd.ravel()[0].astype("float64")
        weights = substitute(pt.broadcast_to(scale / sd, shape).ravel(), at_start)
        self._rows, self._weights = (
            function(slots, rows, mode=ONCE),
            function([], weights, mode=ONCE),
        )
        self._design = per_data([rows, weights], self._find_design)
        self.centres = [pt.dvector() for _ in leaves]
        offsets = [leaf.ravel() - centre for leaf, centre in zip(leaves, self.centres, strict=True)]
        self.residuals = [offset / scale for offset in (*offsets, 1.0)]
        self.constant = -np.prod(shape) * (pt.log(scale) + LOG_ROOT_TWO_PI)

    def reduce(self, data: Data) -> tuple[Sparse, list[Array], float]:
        """Return the cross-products, the leaves' centres, and the sum of the weights' logs."""
        matrix, squares, offset, weights = self._design(data)
        rest = weights * (data.get(self._y, self._y.get_value(borrow=True)).ravel() - offset)
        norms, centre = np.sqrt(squares.diagonal()), np.zeros(matrix.shape[1])
        counts = np.diff(matrix.indptr)
        # Wide columns go first. Shared with the groups' columns, a large intercept would cancel.
        for chosen in (counts >= counts.max(initial=0) / 2, counts > 0):
            scales = np.where(chosen & (norms > 0), 1 / norms, 0)
            step = lsmr(matrix * scales, rest, atol=1e-8, btol=1e-8, maxiter=12)[0] * scales
            centre, rest = centre + step, rest - matrix @ step
        mixed = -(matrix.T @ rest)[:, None]
        products = sparse.block_array([[squares, mixed], [mixed.T, [[rest @ rest]]]], format="csr")
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in self._shapes])
        return products, np.split(centre, ends[:-1]), float(np.log(weights).sum())

    def _find_design(self, data: Data) -> tuple[Any, Sparse, Array, Array]:
        zeros = [np.zeros(shape) for shape in self._shapes]
        offset, weights = self._rows(*zeros, data=data), self._weights(data=data)
        blocks = []
        for i, zero in enumerate(zeros):

            def rows(values: Array, i: int = i) -> Array:
                moved = values.reshape(zeros[i].shape)
                return self._rows(*zeros[:i], moved, *zeros[i + 1 :], data=data)

            blocks.append(_slopes(rows, offset, zero.size))
        matrix = (sparse.hstack(blocks) * weights[:, None]).tocsc()
        return matrix, (matrix.T @ matrix).tocsr(), offset, weights


def _slopes(linear: Callable[[Array], Array], offset: Array, size: int) -> Sparse:
    """Return the matrix of a linear function, in few calls if it is sparse."""
    if size <= 16:
        return sparse.csr_array(
            np.array([linear(LONG * e) - offset for e in np.eye(size)]).T / LONG
        )
    uneven = LONG * np.random.default_rng(0).uniform(1, 2, size)
    pattern, colours = dependence(
        lambda moved: linear(uneven * moved) != offset, np.zeros(size, dtype=int), MOST_PARAMETERS
    )
    slopes = np.array([linear(LONG * (colours == c)) - offset for c in range(colours.max() + 1)])
    entries = pattern.tocoo()
    values = slopes[colours[entries.col], entries.row] / LONG
    return sparse.csr_array((values, entries.coords), shape=pattern.shape)


class NormalModel:
    """The compiled parts. `trials` are two ordinary values of `theta`.

    `batch` is e for each row of effects. Its `inputs` are `theta`, those rows, and the centres.
    """

    def __init__(self, joint: Joint, trials: Array, responses: Responses) -> None:
        self.joint, self.trials, self.responses = joint, trials, []
        forms = joint.forms.values()
        residuals = [r for form in forms for r in form.residuals]
        constants = [t for form in forms for t in form.terms] + [joint.size * LOG_ROOT_TWO_PI]
        for y, mean, sd in responses:
            evaluate = function([joint.theta, joint.v], joint.bind(sd), mode=ONCE)
            ratios = np.divide(*(evaluate(theta, np.zeros(joint.size)) for theta in trials))
            varies = dependents([mean], joint.inputs).intersection([mean])
            if varies and np.allclose(ratios, ratios.flat[0], rtol=1e-13, atol=0):
                self.responses.append(_Response(joint, y, mean, sd))
            else:
                residuals.append((mean - y) / sd)
                constants.append(-pt.broadcast_to(pt.log(sd) + LOG_ROOT_TWO_PI, y.shape))
        constants += [response.constant for response in self.responses]
        e = joint.vector(
            [*(r for response in self.responses for r in response.residuals), *residuals]
        )
        constant = stabilised(joint.bind(total([pt.as_tensor(c) for c in constants])))
        constant = substitute(constant, {joint.v: pt.zeros(joint.size)})
        steps, pull = pt.dmatrix("steps"), pt.dmatrix("pull")
        batch = joint.by_rows(e, steps)
        inputs = [joint.theta, steps, *(c for response in self.responses for c in response.centres)]
        gradient = pt.grad(constant + pt.sum(batch * pull), joint.theta)
        self.inputs, self.batch = inputs, batch
        self.forward = Repeated(inputs, [batch, constant])
        self.backward = Repeated([joint.theta, pull, *inputs[1:]], gradient)


@dataclass(frozen=True)
class _Factored:
    """The effects' precision at some `slopes`, which neither the coefficients nor a common
    factor of all the SDs changes."""

    slopes: Array
    factor: Factor
    log_det_gradient: list[Array]


type _Solved = tuple[Any, Array, Array, _Factored]


class NormalIntegral(Integral):
    """The integral for one data set.

    `products` is C. Lambda's slopes lie at `rows` and `columns`, and show in e at the `steps`.
    Each entry of the precision sums `weights` times the slopes numbered `first` and `second`.
    """

    exact = True

    def __init__(self, model: NormalModel, data: Data) -> None:
        self.model, self.data, size = model, data, model.joint.size
        reduced = [response.reduce(data) for response in model.responses]
        self.centres = [centre for _, centres, _ in reduced for centre in centres]
        self._offset = sum(offset for _, _, offset in reduced)
        self._at_steps = model.forward.given(*self.centres, data=data)
        uneven = LONG * np.random.default_rng(0).uniform(1, 2, size)

        def changed(moved: Array) -> Array:
            before, after = self._at_steps(model.trials[1], np.outer([0, 1], uneven * moved))[0]
            return before != after

        pattern, colours = dependence(changed, model.joint.families, MOST_PARAMETERS)
        self.steps = LONG * (colours == np.arange(-1, colours.max() + 1)[:, None])
        self._forward, self._backward = (
            part.given(self.steps, *self.centres, data=data)
            for part in (model.forward, model.backward)
        )
        self._length = length = pattern.shape[0]
        blocks = [products for products, _, _ in reduced]
        rest = sparse.eye_array(length - sum(block.shape[0] for block in blocks))
        self.products = sparse.block_diag([*blocks, rest], format="csr")
        self._diagonal = self.products.diagonal()
        self.rows, self.columns = (part.astype("int64") for part in pattern.tocoo().coords)
        self._colours = colours[self.columns]

        entries = self.products.tocoo()
        which, first, second = joined(entries.row, entries.col, pattern.indptr)
        lower = self.columns[first] >= self.columns[second]
        self.first, self.second, self.weights = (
            first[lower],
            second[lower],
            entries.data[which[lower]],
        )
        i, j = self.columns[self.first], self.columns[self.second]
        self._both_sides = self.weights * np.where(i == j, 1, 2)
        self._plan = Elimination(size, i, j)
        self._last: _Factored | None = None

    def evaluate(self, theta: Array) -> tuple[float, Array]:
        solved = self._solve(theta)
        if solved is None:
            return -np.inf, np.zeros(theta.size)
        value, mode, weighted, factored = solved
        by_slope = -(weighted[self.rows] * mode[self.columns] + self._by_slope(factored)) / LONG
        pull = np.zeros((len(self.steps), self._length))
        pull[self._colours + 1, self.rows] = by_slope
        pull[0] = -weighted - pull.sum(axis=0)
        return value, self._backward(theta, pull)

    def logp_many(self, thetas: Array) -> Array:
        found = np.full(len(thetas), -np.inf)
        for rows, solved in self._solve_many(thetas):
            found[rows] = solved[0] if solved else -np.inf
        return found

    def draw(self, theta: Array, rng: np.random.Generator) -> Array:
        return self.draw_many(theta[None], rng)[0]

    def draw_many(self, thetas: Array, rng: np.random.Generator) -> Array:
        return self.carry(thetas, rng.standard_normal((len(thetas), self._plan.size)))[0]

    def carry(self, thetas: Array, z: Array) -> tuple[Array, Array]:
        """Turn rows of standardised effects into effects, with the log Jacobian of that map."""
        log_jacobians = np.full(len(z), -np.inf)
        v = np.zeros_like(z)
        for rows, solved in self._solve_many(thetas):
            if solved:
                _, mode, _, factored = solved
                v[rows] = (mode + factored.factor.correlate(z[rows].T)).T
                log_jacobians[rows] = -factored.factor.log_det / 2
        return v, log_jacobians

    @property
    def is_batched(self) -> bool:
        return self.batch_plan is not None

    def conditional(self, theta: Array) -> tuple[Array, Factor] | None:
        solved = self._solve(theta)
        return solved and (solved[1], solved[3].factor)

    def check(self, theta: Array) -> Integration:
        return Integration("exact", error=0.0, accurate=True, finding=findings.EXACT_INTEGRAL)

    def residuals(self, theta: Array) -> Array:
        """Return e with the effects at 0."""
        return self._forward(theta)[0][0]

    def log_density(self, theta: Array, v: Array) -> float:
        """The log density of the data and the effects, as this class understands it."""
        (e,), constant = self._at_steps(theta, v[None])
        constant = constant + self._offset - v.size * LOG_ROOT_TWO_PI
        return float(constant - e @ (self.products @ e) / 2)

    def _solve(self, theta: Array) -> _Solved | None:
        """Return the log of the integral, the mode, C e at the mode, and the precision."""
        steps, constant = self._forward(theta)
        offset, slopes = self.linearised(steps)
        last = self._last
        if last is None or np.any(np.abs(slopes - last.slopes) > 32 * EPS * np.abs(slopes)):
            last = self._last = self._factored(self._plan, slopes)
        solved = last and self._at_mode(offset, slopes, constant, last)
        return solved if solved and np.isfinite(solved[0]) else None

    def _solve_many(self, thetas: Array) -> Iterator[tuple[slice | int, _Solved | None]]:
        """The same for runs of rows, along a second axis, where a call is mostly overhead."""
        if len(thetas) < LEAST_BATCH or self.batch_plan is None:
            yield from enumerate(map(self._solve, thetas))
            return
        for rows in chunks(len(thetas), self.first.size + self.batch_plan.length, IN_CACHE * 2):
            steps, constants = self._forward.many(thetas[rows])
            offset, slopes = self.linearised(np.moveaxis(steps, 0, -1))
            factored = self._factored(self.batch_plan, slopes)
            yield rows, self._at_mode(offset, slopes, constants, factored) if factored else None

    @cached_property
    def batch_plan(self) -> Elimination | None:
        if self.first.size > MOST_PRODUCTS_BATCHED:
            return None
        plan = Elimination(self._plan.size, self._plan.rows, self._plan.columns, batch=True)
        return None if plan.tail.size else plan

    def linearised(self, steps: Any) -> tuple[Any, Any]:
        """Turn e at the origin and along each colour, or a tensor of it, into offset and slopes."""
        offset = steps[0].copy()
        return offset, (steps[self._colours + 1, self.rows] - offset[self.rows]) / LONG

    def _factored(self, plan: Elimination, slopes: Array) -> _Factored | None:
        products = (self.weights * (slopes[self.first] * slopes[self.second]).T).T
        factor = plan.factor(plan.assemble(products))
        return _Factored(slopes, factor, []) if factor else None

    def _at_mode(
        self, offset: Array, slopes: Array, constant: Array, factored: _Factored
    ) -> _Solved:
        pulls = slopes * (self.products @ offset)[self.rows]
        mode = -factored.factor.solve(sums(self.columns, pulls, self._plan.size))
        e = offset + sums(self.rows, slopes * mode[self.columns], self._length)
        weighted = self.products @ e
        value = constant + self._offset - ((e * weighted).sum(axis=0) + factored.factor.log_det) / 2
        exact = EPS * (self._diagonal @ e**2) < MOST_ROUNDING
        return np.where(exact, value, -np.inf)[()], mode, weighted, factored

    def _by_slope(self, factored: _Factored) -> Array:
        """The derivative of half the log-determinant by each slope."""
        if not factored.log_det_gradient:
            slopes, count = factored.slopes, len(factored.slopes)
            shares = self._both_sides * factored.factor.inverse[self._plan.places] / 2
            factored.log_det_gradient.append(
                np.bincount(self.first, shares * slopes[self.second], count)
                + np.bincount(self.second, shares * slopes[self.first], count)
            )
        return factored.log_det_gradient[0]
