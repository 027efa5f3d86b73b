"""Find where a model stops being defined, by moving one element with the others held.

A bound belongs to an element only if it stands in the same place wherever the others are held. A
wall that moves with them, such as a + b * x > 0, is left for the search to meet.
"""

from bisect import bisect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph.traversal import ancestors

from mle_vs_bayes.fit.graph.functions import Tensor, Values, function, inputs_of, stabilised
from mle_vs_bayes.fit.graph.numpy_mode import ONCE
from mle_vs_bayes.fit.model.distributions import integer_range
from mle_vs_bayes.fit.model.factors import FactoredModel, total
from mle_vs_bayes.fit.model.transforms import Ends, is_elementwise, within
from mle_vs_bayes.numerics.log_density import Array

# Where models are usually bounded. Overflow, which looks like a wall, never starts just there.
ROUND_NUMBERS = (0.0, 1.0, -1.0)
HAIR = 1e-9
OVERFLOWING = -1e100
# On a log or logit scale, or as a share of the start. Small ones serve where large ones overflow.
SPREADS = (0.5, 1.0, 0.5, 2.0, 0.1, 0.01, 4.0, 1e-4)
POINTS_COMPARED = 4

type Evaluate = Callable[[Values], list[Array]]


def moved(point: Values, name: str, index: int | slice, value: float | Array) -> Values:
    """Return a point with another value for one element, or for a slice of them."""
    array = np.array(point[name], dtype=float)
    array.flat[index] = value
    return {**point, name: array}


class Probe:
    """Evaluates some terms of a model at points that are within the priors' `supports`."""

    def __init__(
        self, factors: FactoredModel, terms: Sequence[Tensor], supports: Mapping[str, Ends]
    ) -> None:
        self.factors, self.terms, self._supports = factors, terms, supports
        self._found: list[tuple[Values, float]] = []
        self._untried = self.scattered(SPREADS * 8)

    def height(self, point: Values) -> float:
        """Return the log density: -inf where the data are impossible, NaN where it is undefined."""
        try:
            height, *checks = self._height(*self.factors.arrays(point))
        except (ArithmeticError, AssertionError, IndexError, ValueError):
            return np.nan
        return float(height) if all(map(np.all, checks)) else np.nan

    def points(self) -> Iterator[tuple[Values, float]]:
        """Yield the points at which the terms are defined, the same each time, with heights."""
        yield from list(self._found)
        for point in self._untried:
            if not np.isnan(height := self.height(point)):
                self._found.append((point, height))
                yield point, height

    def scattered(self, spreads: Sequence[float]) -> Iterator[Values]:
        """Yield a point around the start for each spread."""
        factors, rng = self.factors, np.random.default_rng(0)
        for spread in spreads:
            yield {name: self._near_start(name, spread, rng) for name in factors.values}

    def function(self, outputs: Sequence[Tensor]) -> Evaluate:
        evaluate = function(list(self.factors.values.values()), list(outputs), mode=ONCE)
        return lambda point: evaluate(*self.factors.arrays(point))

    def denominators(self, name: str) -> Evaluate | None:
        """Return a function for what the terms divide by, as far as that depends on a variable."""
        variable = {name: self.factors.values[name]}
        found = [tensor for tensor in self._denominators if inputs_of([tensor], variable)]
        return self.function(found) if found else None

    def _near_start(self, name: str, spread: float, rng: np.random.Generator) -> Array:
        model, start = self.factors.model, self.factors.start[name]
        if self.factors.is_discrete([name]):
            ends = integer_range(model[name], model)
            return start if ends is None else rng.integers(ends[0], ends[1] + 1, start.shape)
        if name not in self._supports:
            return start
        (lower, upper), noise = self._supports[name], spread * rng.normal(size=start.shape)
        start = within(start, (lower, upper))
        if not is_elementwise(model.rvs_to_transforms[model[name]]):
            noise[...] = spread * rng.normal() / 2  # One move for all keeps them in order.
        below, above = (start - lower) * np.exp(noise), (upper - start) * np.exp(-noise)
        return np.select(
            [np.isfinite(below + above), np.isfinite(below), np.isfinite(above)],
            [lower + (upper - lower) * below / (below + above), lower + below, upper - above],
            start + noise * np.where(start == 0, 1.0, np.abs(start)),
        )

    @cached_property
    def _nodes(self) -> list[Tensor]:
        return [tensor.owner for tensor in ancestors(self.terms) if tensor.owner]

    @cached_property
    def _height(self) -> Callable[..., list[Array]]:
        factors = self.factors
        own = list(self.terms) == list(factors.likelihood_terms.values())
        height = factors.log_likelihood if own else stabilised(total(self.terms))
        checks = [
            condition
            for node in self._nodes
            if isinstance(node.op, CheckParameterValue)
            for condition in node.inputs[1:]
        ]
        return function(list(factors.values.values()), [height, *checks], mode=ONCE)

    @cached_property
    def _denominators(self) -> list[Tensor]:
        found = []
        for node in self._nodes:
            match getattr(node.op, "scalar_op", None):
                case ps.TrueDiv() | ps.Reciprocal():
                    found.append(node.inputs[-1])
                case ps.Pow():
                    found.append(pt.where(node.inputs[1] < 0, node.inputs[0], 1.0))
        return list(dict.fromkeys(found))


@dataclass(frozen=True)
class Ray:
    """One element, going down (`side` -1) or up (1) past the `edge` of its prior's support."""

    probe: Probe
    name: str
    index: int
    side: int
    edge: float

    @cached_property
    def points(self) -> list[Values]:
        """Places to hold the others, leaving out those where the element has no effect."""
        other = self.start + 1 if self.probe.factors.is_discrete([self.name]) else self.start
        found = (
            point
            for point, height in self.probe.points()
            if not np.isfinite(height) or self.height(point, other) != height
        )
        return list(islice(found, POINTS_COMPARED))

    @cached_property
    def start(self) -> float:
        return float(self.probe.factors.start[self.name].flat[self.index])

    def height(self, point: Values, value: float) -> float:
        return self.probe.height(moved(point, self.name, self.index, value))

    def past(self, value: float, share: float = HAIR) -> float:
        """Return a value just beyond this one, or with a negative `share` just short of it."""
        return value + self.side * share * (abs(value) or abs(self.start) or 1.0)

    def stops_at(self, value: float) -> bool:
        """Is the model defined up to this value, and nowhere just beyond it?"""
        # A hand-written density marks a negative scale with -inf, as it does impossible data.
        alive = np.isfinite if value in (0, self.edge) else _is_defined
        return not any(alive(self.height(p, self.past(value))) for p in self.points) and (
            self._reaches(value, alive) or self._undefined_from(value)
        )

    def wall(self) -> float | None:
        """Return the bound beyond the edge: infinite if there is none, None if the wall moves."""
        return self._first(lambda point, value: _is_defined(self.height(point, value)), real=True)

    def last_integer(self) -> float:
        """Return the furthest whole number at which the model is defined, or else infinity."""

        def is_open(step: int) -> bool:
            heights = (self.height(point, self.edge + self.side * step) for point in self.points)
            return any(map(_is_defined, heights))

        closed = next((2**power for power in range(13) if not is_open(2**power)), None)
        if closed is None:
            return self.side * np.inf
        return self.edge + self.side * (
            bisect(range(closed), False, key=lambda s: not is_open(s)) - 1
        )

    def pole(self, denominators: Evaluate) -> float | None:
        """Like `wall`, for the first place at which a denominator changes its sign."""

        def same_signs(point: Values, value: float) -> bool:
            values = self.past(self.edge, -HAIR), value
            inside, there = (denominators(moved(point, self.name, self.index, v)) for v in values)
            return not any(
                np.any(np.sign(a) * np.sign(b) < 0) for a, b in zip(inside, there, strict=True)
            )

        return self._first(same_signs, real=False)

    def _reaches(self, value: float, alive: Callable[[float], bool]) -> bool:
        near = [self.past(value, -share) for share in (HAIR, 1e-4)]
        return any(alive(self.height(point, at)) for at in near for point in self.points)

    def _undefined_from(self, value: float) -> bool:
        beyond = (self.height(point, self.past(value)) for point in self.points)
        return not any(map(_is_defined, beyond)) and self._reaches(value, _is_defined)

    def _first(self, is_open: Callable[[Values, float], bool], *, real: bool) -> float | None:
        """Step outwards to where every point has met a wall, then close in on the last of them."""

        def open_at(value: float) -> int:
            return len(list(islice((p for p in self.points if is_open(p, value)), 2)))

        reach = max(abs(self.edge), abs(self.start)) * 10.0 ** np.arange(-1, 7)
        marks = [self.edge, *ROUND_NUMBERS, *(self.edge + self.side * reach)]
        inside = self.edge
        for mark in sorted(marks, key=lambda mark: self.side * mark):
            if self.side * (mark - self.edge) >= 0:
                if not open_at(self.past(mark)):
                    break
                inside = self.past(mark)
        else:
            # A wall that some points never meet is one that moves.
            return self.side * np.inf if all(is_open(p, inside) for p in self.points) else None
        if open_at(self.past(mark, -HAIR)):
            return mark
        outside, count = mark, open_at(inside)
        while count > 1 and (middle := (inside + outside) / 2) not in (inside, outside):
            if found := open_at(middle):
                inside, count = middle, found
            else:
                outside = middle
        if count < 2:
            return None
        near = self.past(inside, -1e-4)
        if real and not any(self.height(point, near) > OVERFLOWING for point in self.points):
            return self.side * np.inf
        return float(f"{inside:.14g}")


def _is_defined(height: float) -> bool:
    return not np.isnan(height)
