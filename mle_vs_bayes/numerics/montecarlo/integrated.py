"""A density as a function of one coordinate, with all the others integrated out.

Each cross-section is integrated around its own mode, so the far tail is as accurate as the peak.
All use the same pattern of points, so their errors largely cancel in a ratio.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import special
from scipy.interpolate import CubicHermiteSpline, KroghInterpolator

from mle_vs_bayes.numerics.log_density import Array, LogDensity, restricted
from mle_vs_bayes.numerics.montecarlo.adaptation import PILOT_GROWTH, fit_proposal
from mle_vs_bayes.numerics.montecarlo.evidence import (
    LogIntegral,
    importance_sample,
    laplace_frame,
)
from mle_vs_bayes.numerics.montecarlo.proposal import Proposal, StudentT
from mle_vs_bayes.numerics.optimise.newton import newton

# A side ends where the log has fallen this far. One that levels off ends this far out.
DEPTH, FAR_IN_LOGS, FAR_IN_WIDTHS = 15.0, 18.0, 1e4
# Logs that change by less than this over two steps have levelled off.
LEVEL = 1e-6
# A longer step in a log could pass over the whole of a shoulder.
LONGEST_LOG_STEP = 4.0
# Enough added nodes for a cliff on each side.
MOST_REFINEMENTS = 20
# A proposal with this effective share is not worth fitting again.
GOOD_SHARE = 0.4
# A walk with no need to arrive gives up this far below its start: 37 SDs out on a normal curve.
DEEPEST = 700.0
# Rounds of halving every interval whose splines part by more than the first of these, near the
# peak, or the second, far from it. An interval that ends up beyond the third is not known.
HALVINGS, FINE_GAP, COARSE_GAP, WORST_GAP = 6, 0.004, 0.025, 0.05
# Nor is a section with a larger Monte Carlo error in its log.
WORST_MCSE = 0.08
# A section's second mode is ignored this far below its first.
LOW_TWIN = 8.0


@dataclass(frozen=True)
class Scale:
    """The log, logit or plain scale on which a range has no ends."""

    lower: float
    upper: float

    @property
    def bounded(self) -> bool:
        return bool(np.isfinite([self.lower, self.upper]).any())

    def forward(self, value: Array | float) -> Array:
        above = np.log(value - self.lower) if np.isfinite(self.lower) else 0.0
        below = np.log(self.upper - value) if np.isfinite(self.upper) else 0.0
        return np.asarray(above - below if self.bounded else value, dtype=float)

    def backward(self, t: Array | float) -> Array:
        if np.isfinite(self.upper - self.lower):
            return self.lower + (self.upper - self.lower) * special.expit(t)
        if not self.bounded:
            return np.asarray(t)
        return self.lower + np.exp(t) if np.isfinite(self.lower) else self.upper - np.exp(-t)


@dataclass(frozen=True)
class Section:
    """One cross-section: its Laplace `frame`, a `proposal` in that, and its integral."""

    frame: StudentT
    proposal: Proposal
    integral: LogIntegral | None = None
    share: float = 1.0


@dataclass(frozen=True)
class IntegratedDensity:
    """The log integrals at some `nodes` on a `scale`. Beyond them it is level."""

    scale: Scale
    nodes: Array
    logs: Array
    mcse: float

    def __call__(self, values: Array) -> Array:
        t = np.clip(self.scale.forward(values), self.nodes[0], self.nodes[-1])
        return self.spline(5)(t)

    def spline(self, points: int) -> CubicHermiteSpline:
        """Take each slope from so many nearby nodes, so that a cliff cannot ripple outwards."""
        count, slopes = len(self.nodes), []
        for i, node in enumerate(self.nodes):
            near = slice(first := max(min(i - points // 2, count - points), 0), first + points)
            slopes.append(KroghInterpolator(self.nodes[near] - node, self.logs[near]).derivative(0))
        return CubicHermiteSpline(self.nodes, self.logs, slopes)

    def gaps(self) -> Array:
        """Return how far splines of two orders part in each interval, which bounds their error."""
        thirds = (2 * self.nodes[:-1] + self.nodes[1:]) / 3, (self.nodes[1:] + self.nodes[:-1]) / 2
        return np.abs(self.spline(5)(thirds) - self.spline(3)(thirds)).max(axis=0)

    def depths(self) -> Array:
        """Return how far each interval's higher end lies below the peak."""
        return self.logs.max() - np.maximum(self.logs[1:], self.logs[:-1])

    def part(self, first: int, last: int) -> Self | None:
        """Return the curve from one node to another, unless they are too few for a spline."""
        nodes, logs = self.nodes[first : last + 1], self.logs[first : last + 1]
        return replace(self, nodes=nodes, logs=logs) if len(nodes) >= 5 else None

    def grid(self) -> Array:
        """Return values that are close enough together to integrate over."""
        steps = np.arange(200 * (len(self.nodes) - 1) + 1) / 200
        return self.scale.backward(np.interp(steps, range(len(self.nodes)), self.nodes))


@dataclass
class Sections:
    """Integrates a density over all but its coordinate `index`, which has the range of `scale`.

    `draws` lie roughly where its mass does. Positions are on the scale, and each section starts
    from the nearest ones before it. `budget` is the number of evaluations that are left to spend.
    `without` is the log of a factor, in that coordinate alone, to divide the density by. With
    `twins`, each section is searched for a second mode.
    """

    logp: LogDensity
    index: int
    scale: Scale
    draws: Array
    count: int
    seed: int
    budget: float = np.inf
    without: Callable[[Array], Array] = np.zeros_like
    twins: bool = False
    found: dict[float, Section] = field(default_factory=dict)

    @property
    def centre(self) -> float:
        return float(self.scale.forward(np.median(self.draws[:, self.index])))

    def trace(self, through: float, width: float) -> IntegratedDensity | None:
        """Follow both sides from the draws, and on past one position. None if that fails.

        `width` is about a standard error, on the scale.
        """
        traced = all(self._walk(side, through, width) for side in (-1, 1))
        if not traced or len(self.found) < 4:
            return None
        for _ in range(MOST_REFINEMENTS):
            curve = self._curve()
            middles = (curve.nodes[1:] + curve.nodes[:-1]) / 2
            doubts = curve.gaps() / (1 + curve.depths())
            if doubts.max() < 1e-3 + curve.mcse:
                break
            if self._add(middles[np.argmax(doubts)]) is None:
                return None
        return self._curve()

    def cover(self, lower: float, upper: float, width: float) -> IntegratedDensity | None:
        """Follow both sides from the draws, on past two positions, and keep what is well known.

        Unlike a `trace`, it is accurate in the tails' slopes, and ends wherever it no longer is.
        """
        self._walk(-1, lower, width, gently=True)
        self._walk(1, upper, width, gently=True)
        if len(self.found) < 5:
            return None
        tried: set[float] = set()
        for _ in range(HALVINGS):
            curve = self._curve()
            allowed = np.minimum(FINE_GAP * (1 + curve.depths() / 4), COARSE_GAP) + curve.mcse / 2
            middles = (curve.nodes[1:] + curve.nodes[:-1]) / 2
            if not (wanted := set(middles[curve.gaps() > allowed].tolist()) - tried):
                break
            tried |= wanted
            for t in sorted(wanted, key=lambda t: abs(t - self.centre)):
                self._add(t)
        return self._well_known()

    def _well_known(self) -> IntegratedDensity | None:
        """Return the stretch around the draws in which every section and interval is accurate."""
        curve = self._curve()
        sections = (self.found[t].integral for t in curve.nodes)
        noisy = np.array([not (one and one.mcse <= WORST_MCSE) for one in sections])
        poor = np.flatnonzero((curve.gaps() > WORST_GAP) | noisy[1:] | noisy[:-1])
        start = np.searchsorted(curve.nodes, self.centre)
        first = int(poor[poor < start].max(initial=-1)) + 1
        return curve.part(first, int(poor[poor >= start].min(initial=len(curve.nodes))))

    def passes_through(self, x: Array) -> bool:
        """Is a point on the hill that the sections have followed, and not on one beside it?"""
        t, free = float(self.scale.forward(x[self.index])), np.arange(x.size) != self.index
        if not min(self.found) < t < max(self.found):
            return False
        if not free.any():
            return True
        mode = newton(restricted(self.logp, x, free)[0], x[free], steps=40)[0]
        return bool(_distance(self._framed(t).frame, mode) < 1)

    def integral_at(self, position: float, count: int) -> LogIntegral | None:
        """Integrate a traced section again with `count` points; for a bound, the outermost."""
        t = float(np.clip(position, min(self.found), max(self.found)))
        return self._integrated(t, self.found[t], count).integral

    def _walk(self, side: int, through: float, width: float, *, gently: bool = False) -> bool:
        """Add sections ever further apart, until the density has fallen or has no end.

        Going `gently`, it shortens its steps down a cliff, and does not follow it to the bottom.
        """
        centre = self.centre
        far = FAR_IN_LOGS if self.scale.bounded else FAR_IN_WIDTHS * width
        longest = LONGEST_LOG_STEP if self.scale.bounded else np.inf
        ahead = side * (through - centre) >= 0
        if ahead and np.isfinite(through):
            far += abs(through - centre) * (1 if self.scale.bounded else FAR_IN_WIDTHS)
        t, step, top, fall = centre, min(1.5 * width, longest), -np.inf, 0.0
        logs: list[float] = []
        while (log_integral := self._add(t)) is not None:
            pending = ahead and side * (through - t) > 0
            logs.append(log_integral)
            level = len(logs) > 3 and np.ptp(logs[-3:]) < LEVEL
            if level and not (pending and np.isfinite(through)):
                return True
            top = log_integral if t == through else max(top, log_integral)
            fall = 0.0 if pending else top - log_integral
            if (fall > DEPTH and abs(t - centre) > 3 * width) or abs(t - centre) > far:
                return True
            if gently and len(logs) > 1:
                if logs[0] - log_integral > DEEPEST:
                    return False
                steepness = (logs[-2] - log_integral) / (DEPTH / 3 + (max(logs) - log_integral) / 3)
                step /= max(1.7 * steepness, 1)
            t = through if pending and abs(through - t) < 1.3 * step else t + side * step
            step = min(1.7 * step, longest)
        return fall > DEPTH / 2

    def _add(self, t: float) -> float | None:
        """Return the log integral of the section at a position, or None if it is not reliable."""
        if (section := self.found.get(t)) is None:
            if self.budget < self.count:
                return None
            section = self._integrated(t, self._framed(t), self.count)
            if self.twins and (twin := self._twin(t, section.frame)):
                section = replace(section, integral=self._over_both(t, section.frame, twin))
        if section.integral is None:
            return None
        self.found[t] = section
        return section.integral.value

    def _framed(self, t: float) -> Section:
        """Climb to a section's mode, from where its neighbours point."""
        x, free = np.median(self.draws, axis=0), np.arange(self.draws.shape[1]) != self.index
        x[self.index] = self.scale.backward(t)
        held, others = restricted(self.logp, x, free)[0], self.draws[:, free]
        if not free.any():
            nothing = StudentT(np.zeros(0), np.zeros((0, 0)))
            return Section(nothing, Proposal.of(nothing))
        near = sorted(self.found, key=lambda other: abs(other - t))[:2]
        starts = [self.found[other].frame.centre for other in near] or [x[free], others[0]]
        if len(near) == 2:
            starts.append(starts[0] + (starts[1] - starts[0]) * (t - near[0]) / (near[1] - near[0]))
        mode = newton(held, max(starts, key=held.value), steps=40)[0]
        frame = laplace_frame(held, mode)
        if near:
            last = self.found[near[0]]
            return Section(
                frame or StudentT(mode, last.frame.factor), last.proposal, None, last.share
            )
        frame = frame or StudentT(mode, np.diag(others.std(axis=0)))
        # What is left of the draws, once the part that moves with this coordinate is taken out.
        offsets = self.scale.forward(self.draws[:, self.index]) - t
        slopes = np.polyfit(offsets, others, 1)[0]
        u = frame.standardised(others - np.outer(offsets, slopes))
        sphere = StudentT(np.zeros(mode.size), np.eye(mode.size))
        return Section(frame, Proposal.around(sphere.refit(u)))

    def _twin(self, t: float, frame: StudentT) -> StudentT | None:
        """Seek a second mode, across the straight line from which the first has bent away.

        A ridge forks where either of two parameters can take the strain, as two groups' SDs can.
        """
        free = np.arange(self.draws.shape[1]) != self.index
        if not (free.any() and self.found):
            return None
        line = np.polyfit(self.scale.forward(self.draws[:, self.index]) - t, self.draws[:, free], 1)
        start = np.insert(2 * line[1] - frame.centre, self.index, self.scale.backward(t))
        held = restricted(self.logp, start, free)[0]
        if _distance(frame, line[1]) < 2 or not np.isfinite(held.value(start[free])):
            return None
        mode = newton(held, start[free], steps=40)[0]
        high = held.value(mode) > held.value(frame.centre) - LOW_TWIN
        return laplace_frame(held, mode) if high and _distance(frame, mode) > 1 else None

    def _over_both(self, t: float, *frames: StudentT) -> LogIntegral | None:
        """Share a section between two modes by nearness, and integrate each share by itself."""
        size = frames[0].centre.size
        sphere, parts = Proposal.around(StudentT(np.zeros(size), np.eye(size))), []
        for own, other in (frames, frames[::-1]):
            part = self._integrated(t, Section(own, sphere), self.count, other).integral
            if part is None:
                return None
            parts.append((part.value, part.mcse))
        logs, errors = np.transpose(parts)
        return LogIntegral(float(special.logsumexp(logs)), float(special.softmax(logs) @ errors))

    def _integrated(
        self, t: float, start: Section, count: int, twin: StudentT | None = None
    ) -> Section:
        """Weigh points around the section, and fit a new proposal if the last has gone stale."""
        frame, value, size = start.frame, self.scale.backward(t), start.frame.centre.size
        factor = self.without(np.atleast_1d(value))

        def target(others: Array) -> Array:
            self.budget -= len(others)
            logs = self.logp.logp_many(np.insert(others, self.index, value, axis=1)) - factor
            if twin is None:
                return logs
            return logs + special.log_expit(_distance(twin, others) - _distance(frame, others))

        if not size:
            logp = float(target(np.zeros((1, 0)))[0])
            return replace(start, integral=LogIntegral(logp, 0.0) if np.isfinite(logp) else None)
        proposal = start.proposal
        sample = importance_sample(target, frame, proposal, count, self.seed)
        stale = not (sample.reliable and sample.share > min(GOOD_SHARE, 0.7 * start.share))
        if stale and self.budget > sum(PILOT_GROWTH) * (300 + 30 * size):
            rng, origin = np.random.default_rng(self.seed), np.zeros(size)
            fitted, _ = fit_proposal(
                lambda u: target(frame.located(u)), origin, np.eye(size), rng, GOOD_SHARE
            )
            again = importance_sample(target, frame, fitted, count, self.seed)
            if not sample.reliable or again.share > sample.share:
                proposal, sample = fitted, again
        return Section(frame, proposal, sample.integral if sample.reliable else None, sample.share)

    def _curve(self) -> IntegratedDensity:
        nodes = sorted(self.found)
        integrals = [integral for t in nodes if (integral := self.found[t].integral)]
        mcse = float(np.median([integral.mcse for integral in integrals]))
        return IntegratedDensity(
            self.scale, np.array(nodes), np.array([i.value for i in integrals]), mcse
        )


def _distance(frame: StudentT, points: Array) -> Array:
    """Return how many of a frame's own widths each point lies from its centre."""
    return np.linalg.norm(frame.standardised(np.atleast_2d(points)), axis=1).squeeze()
