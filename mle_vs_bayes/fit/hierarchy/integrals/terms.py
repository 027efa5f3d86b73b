"""The log density as a vector of terms, each of which depends on a few effects.

Effects that share no term get the same colour. Derivatives of the whole vector along each pair of
colours then hold every second derivative, however many effects there are.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.gradient import pushforward
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mle_vs_bayes.fit.backend.dependence import dependents
from mle_vs_bayes.fit.backend.functions import Data, Tensor, function
from mle_vs_bayes.fit.backend.linearity import scalar_op
from mle_vs_bayes.fit.backend.numpy_mode import ONCE
from mle_vs_bayes.fit.backend.repeated import Partial, Repeated
from mle_vs_bayes.fit.hierarchy.integrals.base import Integral
from mle_vs_bayes.fit.hierarchy.joint import Joint
from mle_vs_bayes.numerics.log_density import EPS, Array
from mle_vs_bayes.numerics.sparse.cholesky import Elimination, Factor
from mle_vs_bayes.numerics.sparse.patterns import dependence, joined

# The work grows as the square of the number of effects in one term.
MOST_EFFECTS_IN_A_TERM = 8
# Newton's method needs about ten steps, or a few dozen from far out on a logistic curve.
MOST_STEPS = 100
# Most proposals are accepted, so after this many steps a block has forgotten its start.
DRAWING_STEPS = 20


class Terms:
    """The compiled parts, each built when it is first needed."""

    def __init__(self, joint: Joint, parts: list[Tensor]) -> None:
        self.joint, self.graph = joint, joint.vector(parts)
        self._inputs = [joint.theta, joint.v]
        self._one, self._other = pt.dvector("one"), pt.dvector("other")
        self._points = pt.dmatrix("points")
        # A branch that is not taken may overflow, and only simplifying keeps it out of a gradient.
        self._function = partial(Repeated, simplified=_branches_on(self.graph, joint.v))
        self.values = Repeated(self._inputs, self.graph)
        self.start = function(self._inputs, joint.start, mode=ONCE)

    @cached_property
    def derivatives(self) -> Repeated:
        """Gives the terms, their derivatives along one direction, and theirs along another."""
        outputs = [self.graph, self._first_derivatives, self._second_derivatives]
        return self._function([*self._inputs, self._one, self._other], outputs)

    @cached_property
    def hessian_gradients(self) -> Repeated:
        """Gives the gradients by `theta` and `v` of a weighted sum of second derivatives."""
        weights = pt.dvector("weights")
        gradients = _gradient(pt.sum(weights * self._second_derivatives), self._inputs)
        return self._function([*self._inputs, weights, self._one, self._other], gradients)

    @cached_property
    def shifted_gradient(self) -> Repeated:
        """Gives the gradient by `theta` of the total, plus that of its slope along a direction."""
        gradient = _gradient(pt.sum(self.graph + self._first_derivatives), self.joint.theta)
        return self._function([*self._inputs, self._one], gradient)

    @cached_property
    def at_points(self) -> Repeated:
        """Gives a row of terms for each row of effects."""
        return Repeated([self.joint.theta, self._points], self._batch)

    @cached_property
    def weighted_gradient(self) -> Repeated:
        """Gives the gradient by `theta` of a weighted sum of what `at_points` gives."""
        weights = pt.dmatrix("weights")
        gradient = _gradient(pt.sum(weights * self._batch), self.joint.theta)
        return self._function([self.joint.theta, self._points, weights], gradient)

    @cached_property
    def _batch(self) -> Tensor:
        return self.joint.by_rows(self.graph, self._points)

    @cached_property
    def _first_derivatives(self) -> Tensor:
        return pushforward(self.graph, self.joint.v, self._one, disconnected_outputs="ignore")

    @cached_property
    def _second_derivatives(self) -> Tensor:
        return pushforward(
            self._first_derivatives, self.joint.v, self._other, disconnected_outputs="ignore"
        )


@dataclass(frozen=True)
class Mode:
    """The peak of the effects, with the terms and the factorised precision there."""

    v: Array
    terms: Array
    factor: Factor


class Integrand:
    """The terms for one data set. A block is a set of effects that share no term with the rest."""

    def __init__(self, terms: Terms, data: Data, trial: Array) -> None:
        self.terms, self.data, joint = terms, data, terms.joint
        self.start = terms.start(trial, np.zeros(joint.size), data=data)
        self.values, rng = terms.values.given(data=data), np.random.default_rng(0)
        base, nudge = (
            self.start + rng.uniform(1e-3, 2e-3, joint.size),
            rng.uniform(1, 2, joint.size),
        )
        before = self.values(trial, base)
        pattern, self.colours = dependence(
            lambda moved: self.values(trial, base + 0.01 * nudge * moved) != before,
            joint.families,
            MOST_EFFECTS_IN_A_TERM,
        )
        self._term, self._effect = pattern.tocoo().coords
        self.blocks, self.block = connected_components(pattern.T @ pattern, directed=False)
        # Terms that no effect moves make one more block, the last.
        self.block_of_term = np.full(len(before), self.blocks)
        self.block_of_term[self._term] = self.block[self._effect]
        every = np.arange(len(before))
        self.by_block = sparse.csr_array(
            (np.ones(len(every)), (self.block_of_term, every)), shape=(self.blocks + 1, len(every))
        )
        term, first, second = joined(every, every, pattern.indptr)
        i, j = self._effect[first], self._effect[second]
        kept = self.colours[i] >= self.colours[j]
        self.term, i, j, count = term[kept], i[kept], j[kept], self.colours.max() + 1
        codes = self.colours[i] * count + self.colours[j]
        used = np.union1d(codes, np.arange(count) * (count + 1))
        self.pairs, self.pair = (
            np.column_stack(np.divmod(used, count)),
            np.searchsorted(used, codes),
        )
        self.directions = (self.colours == np.arange(count)[:, None]).astype(float)
        self.plan = Elimination(joint.size, i, j)
        self._recent = self.start

    def mode(self, theta: Array, tolerance: float = 1e-21) -> Mode | None:
        """Run Newton's method in every block at once, until each decrement is below `tolerance`."""
        v, last = self._better_start(theta), np.inf
        for _ in range(MOST_STEPS):
            terms, slopes, precision = self.expansion(theta, v)
            factor, damped = self._factor(precision)
            if factor is None or not np.isfinite(terms.sum() + slopes.sum()):
                return None
            step = factor.solve(slopes)
            decrement = np.bincount(self.block, step * slopes, self.blocks)
            most = decrement.max()
            if not damped and (most < tolerance or last / 4 < most < 1e-9):
                self._recent = v + step
                return Mode(v + step, terms, factor)
            moved = v + step if most < 1e-4 else self._line_search(theta, v, step, terms)
            if np.array_equal(moved, v):
                return None
            v, last = moved, most
        return None

    def draw(self, theta: Array, mode: Array, factor: Factor, rng: np.random.Generator) -> Array:
        """Draw the effects given the data, by independence Metropolis steps in each block."""
        v, weights = mode, np.full(self.blocks, -np.inf)
        for _ in range(DRAWING_STEPS):
            noise = rng.standard_normal(mode.size)
            proposal = mode + factor.correlate(noise)
            logs = self._block_logps(theta, proposal) + np.bincount(self.block, noise**2) / 2
            taken = logs + rng.exponential(size=self.blocks) > weights
            v, weights = np.where(taken[self.block], proposal, v), np.where(taken, logs, weights)
        return v

    def maximise_blocks(self, theta: Array, v: Array, steps: int) -> tuple[Array, Array]:
        """Climb terms that may have no peak in some blocks, and mark those that reached one."""
        moving = np.ones(self.blocks)
        for _ in range(steps):
            terms, slopes, precision = self.expansion(theta, v)
            diagonal = precision[self.plan.diagonal]
            precision[self.plan.diagonal] = np.where(diagonal > 0, diagonal * (1 + 1e-9), 1)
            factor = self._factor(np.nan_to_num(precision))[0]
            if factor is None:
                break
            step = factor.solve(np.nan_to_num(slopes))
            v = self._line_search(theta, v, step, terms)
            moving = np.bincount(self.block, np.abs(step) > 1e-7 * (1e-3 + np.abs(v)))
            if not moving.any():
                break
        return v, moving == 0

    def expansion(self, theta: Array, v: Array) -> tuple[Array, Array, Array]:
        """Return the terms, the gradient of their total, and minus its Hessian, assembled."""
        slopes, seconds = np.zeros((len(self.directions), len(self.block_of_term))), []
        for (one, _), derivatives in zip(self.pairs, self._derivatives, strict=True):
            terms, slopes[one], second = derivatives(theta, v)
            seconds.append(second)
        gradient = np.bincount(self._effect, slopes[self.colours[self._effect], self._term], v.size)
        return terms, gradient, self.plan.assemble(-np.array(seconds)[self.pair, self.term])

    def is_complete(self, theta: Array, v: Array) -> bool:
        """Check the pattern: one direction's slopes must add up from those of the colours."""
        direction = np.random.default_rng(1).normal(size=v.size)
        slopes = self.terms.derivatives.recorded(theta, v, direction, direction, data=self.data)[1]
        total = self.expansion(theta, v)[1] @ direction
        return bool(abs(slopes.sum() - total) <= 1e-9 * np.abs(slopes).sum() + 1e-9)

    def block_totals(self, terms: Array) -> Array:
        return np.bincount(self.block_of_term, terms, self.blocks + 1)[:-1]

    def along_pairs(self, function: Repeated) -> list[Partial]:
        """Hold a function's last two inputs at the directions of each pair of colours."""
        return [function.given(*self.directions[pair], data=self.data) for pair in self.pairs]

    @cached_property
    def _derivatives(self) -> list[Partial]:
        return self.along_pairs(self.terms.derivatives)

    def _block_logps(self, theta: Array, v: Array) -> Array:
        return np.fmax(self.block_totals(self.values(theta, v)), -np.inf)

    def _better_start(self, theta: Array) -> Array:
        """Start each block from its last peak, unless that was for very different parameters."""
        better = self._block_logps(theta, self._recent) >= self._block_logps(theta, self.start)
        return np.where(better[self.block], self._recent, self.start)

    def _line_search(self, theta: Array, v: Array, step: Array, terms: Array) -> Array:
        before, lengths = self.block_totals(terms), np.ones(self.blocks)
        for _ in range(30):
            after = self._block_logps(theta, v + lengths[self.block] * step)
            fell = after < before - 1e3 * EPS * (1 + np.abs(before))
            if not fell.any():
                break
            lengths[fell] /= 4
        return v + np.where(fell, 0, lengths)[self.block] * step

    def _factor(self, precision: Array) -> tuple[Factor | None, bool]:
        """Factorise, adding to the diagonal for as long as the surface is not concave."""
        if factor := self.plan.factor(precision.copy()):
            return factor, False
        diagonal = np.abs(precision[self.plan.diagonal])
        for damping in 0.01 * 4.0 ** np.arange(12):
            damped = precision.copy()
            damped[self.plan.diagonal] = diagonal + damping * (diagonal + 1)
            if factor := self.plan.factor(damped):
                break
        return factor, True


class TermwiseIntegral(Integral):
    """A base for the integrals that need nothing but the terms and their derivatives."""

    def __init__(self, integrand: Integrand) -> None:
        self.integrand = integrand

    def conditional(self, theta: Array) -> tuple[Array, Factor] | None:
        mode = self.integrand.mode(theta)
        return (mode.v, mode.factor) if mode else None

    def draw(self, theta: Array, rng: np.random.Generator) -> Array:
        found = self.conditional(theta)
        assert found is not None
        return self.integrand.draw(theta, *found, rng)


def _branches_on(graph: Tensor, v: Tensor) -> bool:
    """Does `v` choose between two formulas, as it does in a truncated normal's tails?"""
    moving = dependents([graph], [v])
    switches = (tensor for tensor in moving if isinstance(scalar_op(tensor), ps.Switch))
    return any(moving.issuperset(switch.owner.inputs) for switch in switches)


def _gradient(output: Tensor, inputs: Tensor) -> Tensor:
    return pt.grad(output, inputs, disconnected_inputs="ignore")
