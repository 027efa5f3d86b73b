"""Find where a model's domain ends, by a line search in one element with the others fixed.

A boundary bounds that element only if it is the same wherever the others are fixed. One that
moves with them, such as a + b * x > 0, is left to the optimiser.
"""

from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from mle_vs_bayes.fit.backend.functions import UndefinedError, Values
from mle_vs_bayes.fit.model.ranges.probes import Evaluate, Probe, with_element
from mle_vs_bayes.numerics.log_density import Array

# Where models are usually bounded. Overflow, which looks like a boundary, never starts just there.
ROUND_NUMBERS = (0.0, 1.0, -1.0)
# Relative steps: one just clear of rounding, and one long enough for a difference to show.
TINY_STEP, SMALL_STEP = 1e-9, 1e-4
OVERFLOWING_LOGP = -1e100  # A NaN just beyond so low a log density is overflow, and no boundary.
POINTS_COMPARED = 4  # Settings of the other parameters, to tell a fixed boundary from a moving one.
MOST_DOUBLINGS = 12  # An integer that is valid 4,096 steps past its prior is taken as unbounded.
POWER_LAW_RATIO = 10  # A log singularity falls equally in each decade, and a power by ever more.
SMOOTH_RATIO = 20  # Over steps 500 times shorter, a smooth function varies far less than this.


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
        """Settings of the other parameters at which this element affects the log density."""
        other = self.start + 1 if self.probe.factors.is_discrete([self.name]) else self.start
        found = (
            point
            for point, logp in self.probe.points()
            if not np.isfinite(logp) or self.logp(point, other) != logp
        )
        return list(islice(found, POINTS_COMPARED))

    @cached_property
    def start(self) -> float:
        return float(self.probe.factors.start[self.name].flat[self.index])

    def logp(self, point: Values, value: float) -> float:
        return self.probe.logp(with_element(point, self.name, self.index, value))

    def past(self, value: float, step: float = TINY_STEP) -> float:
        """Return a value a relative `step` beyond this one, or short of it if that is negative."""
        return value + self.side * step * (abs(value) or abs(self.start) or 1.0)

    def stops_at(self, value: float) -> bool:
        """Is the model defined up to this value, and nowhere just beyond it?"""
        # A hand-written density marks a negative scale with -inf, as it does impossible data.
        in_domain = np.isfinite if value in (0, self.edge) else _is_defined
        return not any(in_domain(self.logp(p, self.past(value))) for p in self.points) and (
            self._reaches(value, in_domain) or self._undefined_from(value)
        )

    def boundary(self) -> float | None:
        """Return the domain's end beyond the edge: infinite if there is none, None if it moves."""
        return self._first_exit(lambda p, value: _is_defined(self.logp(p, value)), overflow=True)

    def has_power_singularity(self) -> bool:
        """Does the log density diverge at the boundary as a power of the distance, not a log?"""
        point, inside = self.points[0], self.edge
        trials = self.edge + self.side * self._distances
        outside = next((m for m in trials if not np.isfinite(self.logp(point, m))), inside)
        for _ in range(60):  # Bisect to machine precision.
            middle = (inside + outside) / 2
            is_inside = np.isfinite(self.logp(point, middle))
            inside, outside = (middle, outside) if is_inside else (inside, middle)
        far, near, nearer = (self.logp(point, self.past(inside, -s)) for s in (1e-4, 1e-7, 1e-10))
        return near - nearer > POWER_LAW_RATIO * abs(far - near)

    def last_integer(self) -> float:
        """Return the furthest integer at which the model is defined, or else infinity."""

        def is_inside(step: int) -> bool:
            logps = (self.logp(point, self.edge + self.side * step) for point in self.points)
            return any(map(_is_defined, logps))

        outside = next((2**k for k in range(MOST_DOUBLINGS + 1) if not is_inside(2**k)), None)
        if outside is None:
            return self.side * np.inf
        return self.edge + self.side * (
            bisect(range(outside), False, key=lambda s: not is_inside(s)) - 1
        )

    def pole(self, denominators: Evaluate) -> float | None:
        """Like `boundary`, for the first value at which a denominator changes sign."""

        def same_signs(point: Values, value: float) -> bool:
            values = self.past(self.edge, -TINY_STEP), value
            points = [with_element(point, self.name, self.index, value) for value in values]
            try:
                inside, there = map(denominators, points)
            except UndefinedError:  # An Op that refuses a point shows no pole there.
                return True
            return not any(
                np.any(np.sign(a) * np.sign(b) < 0) for a, b in zip(inside, there, strict=True)
            )

        found = self._first_exit(same_signs, overflow=False)
        if found is not None and np.isfinite(found) and self._is_removable(found):
            return replace(self, edge=self.past(found, SMALL_STEP)).pole(denominators)
        return found

    def _is_removable(self, pole: float) -> bool:
        """Is the singularity removable, as that of (y**k - 1) / k is at k = 0?"""
        steps = (-1e-3, -2e-6, -1e-6, 1e-6, 2e-6, 1e-3)
        rows = [[self.logp(point, self.past(pole, s)) for s in steps] for point in self.points]
        rows = [row for row in rows if np.isfinite(row).all()]
        return bool(rows) and all(np.ptp(row[1:-1]) < np.ptp(row) / SMOOTH_RATIO for row in rows)

    @property
    def _distances(self) -> Array:
        return max(abs(self.edge), abs(self.start)) * 10.0 ** np.arange(-1, 7)

    def _reaches(self, value: float, in_domain: Callable[[float], bool]) -> bool:
        near = [self.past(value, -step) for step in (TINY_STEP, SMALL_STEP)]
        return any(in_domain(self.logp(point, at)) for at in near for point in self.points)

    def _undefined_from(self, value: float) -> bool:
        beyond = (self.logp(point, self.past(value)) for point in self.points)
        return not any(map(_is_defined, beyond)) and self._reaches(value, _is_defined)

    def _first_exit(
        self, is_inside: Callable[[Values, float], bool], *, overflow: bool
    ) -> float | None:
        """Bisect for where the last point leaves the domain. `overflow` discounts overflows."""

        def count_inside(value: float) -> int:
            return len(list(islice((p for p in self.points if is_inside(p, value)), 2)))

        trials = [self.edge, *ROUND_NUMBERS, *(self.edge + self.side * self._distances)]
        inside = self.edge
        for trial in sorted(trials, key=lambda trial: self.side * trial):
            if self.side * (trial - self.edge) >= 0:
                if not count_inside(self.past(trial)):
                    break
                inside = self.past(trial)
        else:
            # A boundary that only some points meet moves with the other parameters.
            return self.side * np.inf if all(is_inside(p, inside) for p in self.points) else None
        if count_inside(self.past(trial, -TINY_STEP)):
            return trial
        outside, count = trial, count_inside(inside)
        while count > 1 and (middle := (inside + outside) / 2) not in (inside, outside):
            if found := count_inside(middle):
                inside, count = middle, found
            else:
                outside = middle
        if count < 2:
            return None
        near = self.past(inside, -SMALL_STEP)
        if overflow and not any(self.logp(p, near) > OVERFLOWING_LOGP for p in self.points):
            return self.side * np.inf
        return float(f"{inside:.14g}")


def _is_defined(logp: float) -> bool:
    return not np.isnan(logp)
