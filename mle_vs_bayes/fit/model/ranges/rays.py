"""Find where a model stops being defined, by moving one element with the others held.

A bound belongs to an element only if it stands in the same place wherever the others are held. A
wall that moves with them, such as a + b * x > 0, is left for the search to meet.
"""

from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from mle_vs_bayes.fit.backend.functions import UndefinedError, Values
from mle_vs_bayes.fit.model.ranges.probes import Evaluate, Probe, moved
from mle_vs_bayes.numerics.log_density import Array

# Where models are usually bounded. Overflow, which looks like a wall, never starts just there.
ROUND_NUMBERS = (0.0, 1.0, -1.0)
HAIR = 1e-9
OVERFLOWING = -1e100
POINTS_COMPARED = 4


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

    def plunges(self) -> bool:
        """Does the density fall away at a wall as a power, and not as a log, of the distance?"""
        point, inside = self.points[0], self.edge
        marks = self.edge + self.side * self._reach
        outside = next((m for m in marks if not np.isfinite(self.height(point, m))), inside)
        for _ in range(60):
            middle = (inside + outside) / 2
            is_open = np.isfinite(self.height(point, middle))
            inside, outside = (middle, outside) if is_open else (inside, middle)
        far, near, nearer = (self.height(point, self.past(inside, -s)) for s in (1e-4, 1e-7, 1e-10))
        return near - nearer > 10 * abs(far - near)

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
            points = [moved(point, self.name, self.index, value) for value in values]
            try:
                inside, there = map(denominators, points)
            except UndefinedError:  # An Op that refuses a point shows no pole there.
                return True
            return not any(
                np.any(np.sign(a) * np.sign(b) < 0) for a, b in zip(inside, there, strict=True)
            )

        found = self._first(same_signs, real=False)
        if found is not None and np.isfinite(found) and self._is_removable(found):
            return replace(self, edge=self.past(found, 1e-4)).pole(denominators)
        return found

    def _is_removable(self, pole: float) -> bool:
        """Does the density pass smoothly through, as (y**k - 1) / k does through k = 0?"""
        steps = (-1e-3, -2e-6, -1e-6, 1e-6, 2e-6, 1e-3)
        rows = [[self.height(point, self.past(pole, s)) for s in steps] for point in self.points]
        rows = [row for row in rows if np.isfinite(row).all()]
        return bool(rows) and all(np.ptp(row[1:-1]) < np.ptp(row) / 20 for row in rows)

    @property
    def _reach(self) -> Array:
        return max(abs(self.edge), abs(self.start)) * 10.0 ** np.arange(-1, 7)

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

        marks = [self.edge, *ROUND_NUMBERS, *(self.edge + self.side * self._reach)]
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
