"""The peaks that climbs have reached, and which of them is the maximum."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mle_vs_bayes.numerics.log_density import NOISY, Array, LogDensity, restricted
from mle_vs_bayes.numerics.optimise.ascent import OptimizeResult
from mle_vs_bayes.numerics.optimise.newton import newton
from mle_vs_bayes.numerics.optimise.quadratic import QuadraticApproximation, quadratic_approximation

# Log-likelihoods that differ by less are taken as equal: it is well above rounding error.
SAME_LOGP = 1e-6


@dataclass(frozen=True, eq=False)
class LocalMaximum:
    """A peak of the likelihood, for one state of the discrete parameters.

    Where the likelihood is unbounded, `logp` holds the collapsed coordinates at a small value,
    and `limits` has the infinite values they were heading for (0 for every other coordinate).
    `behind` is then the same peak with those coordinates held less far out. Where `logp` is
    extrapolated, `computable` is the peak drawn back to where the model's own density still works.
    """

    logp: LogDensity
    peak: OptimizeResult
    state: Array
    limits: Array
    behind: QuadraticApproximation | None = None
    computable: Array | None = None

    @property
    def x(self) -> Array:
        """The peak, for use with the model's own density."""
        return self.peak.x if self.computable is None else self.computable

    @cached_property
    def quadratic(self) -> QuadraticApproximation:
        return quadratic_approximation(self.logp, self.peak.x)

    @cached_property
    def noise(self) -> float:
        return self.logp.noise(self.peak.x)

    @property
    def unbounded(self) -> bool:
        return bool(self.limits.any())


@dataclass(frozen=True)
class Optima:
    """The peaks found: the `best`, others as high, and those lower or in other discrete states.

    `unsettled` has the climbs in discrete states where no ordinary peak was found.
    """

    best: LocalMaximum
    anchor: Array
    local_maxima: tuple[LocalMaximum, ...] = ()
    equivalent_maxima: tuple[LocalMaximum, ...] = ()
    spikes: bool = False
    unsettled: tuple[LocalMaximum, ...] = ()


def unsettled_states(found: list[LocalMaximum]) -> list[LocalMaximum]:
    """Return a climb for each discrete state that has no ordinary peak."""
    settled = {m.state.tobytes() for m in found if m.peak.converged and not m.unbounded}
    climbs = {m.state.tobytes(): m for m in sorted(found, key=lambda m: m.unbounded)}
    return [m for key, m in climbs.items() if m.state.size and key not in settled]


def highest(found: list[LocalMaximum]) -> LocalMaximum:
    """Choose the highest peak, and among equals the first: the one reached from the start.

    An exact fit beats any other. A spike of infinite likelihood on a few observations, which
    every normal mixture has, is chosen only if there is nothing else.
    """
    exact = [m for m in found if m.unbounded and not m.peak.collapsed]
    found = [m for m in found if not m.peak.artefact] or found
    ordinary = [m for m in found if not m.unbounded]
    if not exact and not any(m.peak.converged for m in ordinary):
        ordinary = [m for m in found if m.unbounded] or ordinary
    best, *others = exact[:1] or ordinary
    for other in others:
        gain = other.peak.value - best.peak.value
        if (
            (gain > -SAME_LOGP and other.peak.converged > best.peak.converged)
            or (gain > SAME_LOGP and gain > 10 * other.noise)
            or (other.peak.converged and best.noise > max(NOISY, -gain / 10, 100 * other.noise))
        ):
            best = other
    return best


def ranked_optima(found: list[LocalMaximum], anchor: Array) -> Optima:
    best = highest(found)
    if best.unbounded:
        return Optima(best, anchor)
    kept, local_maxima, equivalent_maxima = [best], [], []
    for other in sorted(found, key=lambda m: -m.peak.value):
        if other.unbounded or not other.peak.converged or any(_same(other, m) for m in kept):
            continue
        kept.append(other)
        level = best.peak.value - other.peak.value < SAME_LOGP + 10 * best.quadratic.noise
        if not np.array_equal(other.state, best.state) or not level:
            local_maxima.append(other)
        elif best.quadratic.regular and other.quadratic.regular:
            equivalent_maxima.append(other)
    spikes = any(m.unbounded for m in found)
    return Optima(
        best,
        anchor,
        tuple(local_maxima),
        tuple(equivalent_maxima),
        spikes,
        tuple(unsettled_states(found)),
    )


def _same(one: LocalMaximum, other: LocalMaximum) -> bool:
    """Are these the same peak, with no valley between them?"""
    if one is other or not np.array_equal(one.state, other.state):
        return one is other
    floor = min(one.peak.value, other.peak.value) - 1e-3 - 10 * other.noise
    logp, line = one.logp, other.peak.x - one.peak.x
    way = [one.peak.x + share * line for share in (0.03, 0.25, 0.5, 0.75)]
    if all(logp.value(x) > floor for x in way):
        return True
    if one.quadratic.regular and other.quadratic.regular:
        return False
    # A ridge may curve away from the straight line, so climb across it at each point.
    widths = np.minimum(one.quadratic.curvature.scales, logp.max_step)
    free = np.arange(line.size) != np.argmax(np.abs(line) / widths)

    def reaches_floor(x: Array) -> bool:
        held = restricted(logp, x, free)[0]
        return held.value(newton(held, x[free], stop_above=floor, steps=30)[0]) >= floor

    return all(map(reaches_floor, way))
