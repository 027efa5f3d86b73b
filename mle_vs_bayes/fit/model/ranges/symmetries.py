"""Signs and periods that are only labels: past them, a model repeats itself."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.backend.graphs import inputs_of
from mle_vs_bayes.fit.backend.linearity import is_product
from mle_vs_bayes.fit.model.ranges.conventions import MOST_PARTNERS, operation, source
from mle_vs_bayes.fit.model.ranges.probes import Probe, moved
from mle_vs_bayes.numerics.log_density import Array

ALIAS_MARGIN = 1.5


@dataclass(frozen=True)
class Cycle:
    """How an element turns the angles of sines and cosines: as a phase, or else as a frequency.

    `period` is the move that brings the model back to itself, and is infinite if none does. It is
    NaN where the angle does not turn steadily with the element, as for a period.
    """

    is_phase: bool
    period: float

    def ends(self, centre: float, own: tuple[float, float]) -> tuple[float, float]:
        """Return the stretch around a value in which nothing is repeated."""
        half = self.period / 2
        if self.is_phase:
            return centre - half, centre + half
        if np.isfinite(half):  # Past the Nyquist frequency come the aliases.
            return np.floor(centre / half) * half, (np.floor(centre / half) + 1) * half
        if np.isinf(half):
            return (0.0 if centre > 0 else -np.inf), (0.0 if centre < 0 else np.inf)
        # A period's aliases crowd together towards 0, so stay near its prior's `own` range.
        ends = np.outer(own, [1 / ALIAS_MARGIN, ALIAS_MARGIN])
        return ends.min(), ends.max()


def cycles(probe: Probe, name: str) -> dict[int, Cycle]:
    """Find the elements of a variable that are in an angle."""

    def cycle(index: int, rates: Array) -> Cycle:
        period = 2 * np.pi / np.min(np.diff(rates) if rates.size > 2 else rates)
        repeats = np.isfinite(period) and probe.is_unchanged_by(
            lambda point: moved(point, name, index, point[name].flat[index] + period), 1e-7
        )
        if repeats:
            return Cycle(rates.size <= 2, period)
        return Cycle(False, np.nan if np.isnan(rates).any() else np.inf)

    return {i: cycle(i, rates) for i, rates in enumerate(_rates(probe, name)) if rates.size}


def is_mirrored(
    probe: Probe,
    name: str,
    index: int | slice,
    signed: Sequence[str] = (),
    phases: Mapping[str, Array] | None = None,
) -> bool:
    """Is a change of sign undone by itself, by one in `signed` variables, or by half a period?"""
    groups = [(), *combinations(signed[:MOST_PARTNERS], 1), *combinations(signed[:6], 2), signed]
    # Two SDs may scale different columns of one array of effects, and so change sign together.
    groups += [(*group, *_scales(probe, group)) for group in groups[1:]]
    shifts = [{}, *({other: period / 2} for other, period in (phases or {}).items())]

    def undone(flipped: Sequence[str], shift: Mapping[str, Array]) -> bool:
        def image(point: Values) -> Values:
            changed = {**point, **{other: -point[other] for other in flipped}}
            changed |= {other: changed[other] + step for other, step in shift.items()}
            return moved(changed, name, index, -point[name].flat[index])

        return probe.is_unchanged_by(image)

    return any(undone(g, shift) for g in dict.fromkeys(map(tuple, groups)) for shift in shifts)


def _scales(probe: Probe, names: Sequence[str]) -> list[str]:
    """Name the other variables that multiply something made from these arrays."""
    values, start = probe.factors.values, probe.factors.start
    arrays = {name: values[name] for name in names if start[name].size > 1}
    operands = {
        source(operand)
        for tensor in (ancestors(probe.terms) if arrays else ())
        if is_product(tensor) and inputs_of([tensor], arrays)
        for operand in tensor.owner.inputs
    }
    return [name for name, value in values.items() if value in operands and name not in names]


def _rates(probe: Probe, name: str) -> Iterator[Array]:
    """For each element, yield the distinct rates at which it turns the angles.

    A phase has one or two, and a frequency one for each time. They are NaN if they vary.
    """
    variable, start = probe.factors.values[name], probe.factors.start[name]
    angles = [
        tensor.owner.inputs[0]
        for tensor in ancestors(probe.terms)
        if isinstance(operation(tensor), ps.Sin | ps.Cos | ps.Tan)
        and inputs_of([tensor], {name: variable})
    ]
    if not angles:
        return
    evaluate = probe.function([pt.concatenate([angle.ravel() for angle in angles])])
    points = list(probe.scattered([0.5, 0.5]))
    for index in range(start.size):
        step = abs(start.flat[index]) or 1.0
        first, second = (
            (evaluate(moved(p, name, index, p[name].flat[index] + step))[0] - evaluate(p)[0]) / step
            for p in points
        )
        steady = np.allclose(first, second, rtol=1e-7, atol=0)
        rates = np.sort(np.abs(first[first != 0]))
        yield rates[np.diff(rates, prepend=0) > 1e-7 * rates] if steady else np.array([np.nan])
