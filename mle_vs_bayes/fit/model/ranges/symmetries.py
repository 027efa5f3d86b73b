"""Symmetries of the log density: changes of sign, and shifts by a period."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.backend.graphs import inputs_of
from mle_vs_bayes.fit.backend.linearity import is_product, scalar_op
from mle_vs_bayes.fit.model.ranges.conventions import MOST_PARTNERS, source
from mle_vs_bayes.fit.model.ranges.probes import Probe, with_element
from mle_vs_bayes.numerics.log_density import Array

# A period's aliases accumulate at 0, so it is kept within this factor of its prior's support.
ALIAS_MARGIN = 1.5
MOST_PAIRED = 6  # Pairs of partners grow quadratically, so fewer variables are tried in them.
ANGLE_RTOL = 1e-7  # Angular rates come from finite differences, which lose digits.


@dataclass(frozen=True)
class Periodicity:
    """How an element enters trigonometric functions: as a phase, or else as a frequency.

    `period` is the shift that leaves the log density invariant, and is infinite if none does. It is
    NaN where the angle is not linear in the element, as in 2 pi t / T.
    """

    is_phase: bool
    period: float

    def ends(self, centre: float, own: tuple[float, float]) -> tuple[float, float]:
        """Return the interval around `centre` with no aliases. `own` is the prior's support."""
        half = self.period / 2
        if self.is_phase:
            return centre - half, centre + half
        if np.isfinite(half):  # Past the Nyquist frequency come the aliases.
            return np.floor(centre / half) * half, (np.floor(centre / half) + 1) * half
        if np.isinf(half):
            return (0.0 if centre > 0 else -np.inf), (0.0 if centre < 0 else np.inf)
        ends = np.outer(own, [1 / ALIAS_MARGIN, ALIAS_MARGIN])
        return ends.min(), ends.max()


def periodicities(probe: Probe, name: str) -> dict[int, Periodicity]:
    """Find the elements of a variable that enter a trigonometric function."""

    def periodicity(index: int, rates: Array) -> Periodicity:
        period = 2 * np.pi / np.min(np.diff(rates) if rates.size > 2 else rates)
        repeats = np.isfinite(period) and probe.is_invariant_under(
            lambda point: with_element(point, name, index, point[name].flat[index] + period),
            ANGLE_RTOL,
        )
        if repeats:
            return Periodicity(rates.size <= 2, period)
        return Periodicity(False, np.nan if np.isnan(rates).any() else np.inf)

    return {i: periodicity(i, r) for i, r in enumerate(_angular_rates(probe, name)) if r.size}


def has_sign_symmetry(
    probe: Probe,
    name: str,
    index: int | slice,
    signed: Sequence[str] = (),
    phases: Mapping[str, Array] | None = None,
) -> bool:
    """Is negation a symmetry, if need be with `signed` variables negated or `phases` shifted?"""
    pairs = combinations(signed[:MOST_PAIRED], 2)
    groups: list[Sequence[str]] = [(), *combinations(signed[:MOST_PARTNERS], 1), *pairs, signed]
    # Two SDs may scale different columns of one array of effects, and so change sign together.
    # A correlation multiplies them too, but it keeps its sign when both do.
    for group in groups[1:]:
        scales = _scales(probe, group)
        groups += [(*group, *scales), (*group, *(s for s in scales if s not in signed))]
    shifts = [{}, *({other: period / 2} for other, period in (phases or {}).items())]

    def is_symmetry(flipped: Sequence[str], shift: Mapping[str, Array]) -> bool:
        def image(point: Values) -> Values:
            changed = {**point, **{other: -point[other] for other in flipped}}
            changed |= {other: changed[other] + step for other, step in shift.items()}
            return with_element(changed, name, index, -point[name].flat[index])

        return probe.is_invariant_under(image)

    return any(is_symmetry(g, shift) for g in dict.fromkeys(map(tuple, groups)) for shift in shifts)


def _scales(probe: Probe, names: Sequence[str]) -> list[str]:
    """Name the other variables that multiply a function of these arrays."""
    values, start = probe.factors.values, probe.factors.start
    arrays = {name: values[name] for name in names if start[name].size > 1}
    operands = {
        source(operand)
        for tensor in (ancestors(probe.terms) if arrays else ())
        if is_product(tensor) and inputs_of([tensor], arrays)
        for operand in tensor.owner.inputs
    }
    return [name for name, value in values.items() if value in operands and name not in names]


def _angular_rates(probe: Probe, name: str) -> Iterator[Array]:
    """For each element, yield the distinct absolute derivatives of the angles with respect to it.

    A phase has one or two, and a frequency one for each time. They are NaN if not constant.
    """
    variable, start = probe.factors.values[name], probe.factors.start[name]
    angles = [
        tensor.owner.inputs[0]
        for tensor in ancestors(probe.terms)
        if isinstance(scalar_op(tensor), ps.Sin | ps.Cos | ps.Tan)
        and inputs_of([tensor], {name: variable})
    ]
    if not angles:
        return
    evaluate = probe.function([pt.concatenate([angle.ravel() for angle in angles])])
    points = list(probe.scattered([0.5, 0.5]))
    for index in range(start.size):
        step = abs(start.flat[index]) or 1.0
        first, second = (
            (evaluate(with_element(p, name, index, p[name].flat[index] + step))[0] - evaluate(p)[0])
            / step
            for p in points
        )
        rates = np.sort(np.abs(first[first != 0]))
        if np.allclose(first, second, rtol=ANGLE_RTOL, atol=0):
            yield rates[np.diff(rates, prepend=0) > ANGLE_RTOL * rates]
        else:
            yield np.array([np.nan])
