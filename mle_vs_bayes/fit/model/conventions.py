"""Bounds that the density could cross, but beyond which the model would mean nothing new.

Past a sign or a period that is only a label, it repeats itself. Past a weight's 0 and 1, or a
variance component's 0, it is no longer the model that was written, and often has no maximum.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, islice

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor.basic import Join, MakeVector, get_underlying_scalar_constant_value

from mle_vs_bayes.fit.graph.functions import Tensor, Values, inputs_of
from mle_vs_bayes.fit.graph.linearity import is_product
from mle_vs_bayes.fit.model.distributions import spreads
from mle_vs_bayes.fit.model.probes import Probe, Ray, moved
from mle_vs_bayes.numerics.log_density import Array

MOST_PARTNERS = 12
_REARRANGING = ("DimShuffle", "ViewOp", "Alloc", "SpecifyShape", "Reshape", "Subtensor")


def is_mirrored(
    probe: Probe,
    name: str,
    index: int | slice,
    signed: Sequence[str] = (),
    periods: Mapping[str, Array] | None = None,
) -> bool:
    """Is a change of sign undone by itself, by one in `signed` variables, or by half a period?"""
    groups = [(), *combinations(signed[:MOST_PARTNERS], 1), *combinations(signed[:6], 2), signed]
    shifts = [{}, *({other: period / 2} for other, period in (periods or {}).items())]

    def image(point: Values, flipped: Sequence[str], shift: Mapping[str, Array]) -> Values:
        changed = {**point, **{other: -point[other] for other in flipped}}
        changed |= {other: changed[other] + step for other, step in shift.items()}
        return moved(changed, name, index, -point[name].flat[index])

    points = _finite_points(probe)
    return bool(points) and any(
        all(_same(probe.height(image(point, group, shift)), height) for point, height in points)
        for group in dict.fromkeys(map(tuple, groups))
        for shift in shifts
    )


def is_weight(probe: Probe, name: str) -> bool:
    """Do both w and 1 - w multiply something, as the two shares of a simplex would?"""
    variable = probe.factors.values[name]
    operands = {
        _source(operand)
        for tensor in ancestors(probe.terms)
        if is_product(tensor) or (tensor.owner and isinstance(tensor.owner.op, Join | MakeVector))
        for operand in tensor.owner.inputs
    }
    differences = [t.owner.inputs for t in operands if isinstance(_operation(t), ps.Sub)]
    return variable in operands and any(
        _source(right) is variable
        and get_underlying_scalar_constant_value(left, raise_not_constant=False) == 1
        for left, right in differences
    )


def is_factor(probe: Probe, name: str, chances: Sequence[str]) -> bool:
    """Is this one of two probabilities of which only the product matters?"""
    used = inputs_of(probe.terms, {other: probe.factors.values[other] for other in chances})
    points = _finite_points(probe) if name in used else []
    return bool(points) and any(
        all(
            _same(probe.height({**p, name: p[name] * 0.9, other: p[other] / 0.9}), height)
            for p, height in points
        )
        for other in used[:MOST_PARTNERS]
        if other != name
    )


def is_variance_component(ray: Ray) -> bool:
    """Would a negative value take away from the spread of the data?"""
    factors = ray.probe.factors
    tensors = [factors.rvs_to_values(s) for rv in factors.model.basic_RVs for s in spreads(rv)]
    tensors = [t for t in tensors if inputs_of([t], {ray.name: factors.values[ray.name]})]
    if not tensors:
        return False
    evaluate = ray.probe.function(tensors)
    at_zero, beyond = (
        np.concatenate([s.ravel() for s in evaluate(moved(ray.points[0], ray.name, ray.index, v))])
        for v in (0.0, ray.past(0.0, 1e-4))
    )
    return bool(np.any(beyond < at_zero) and not np.any(beyond > at_zero))


def angle_rates(probe: Probe, name: str) -> Iterator[Array]:
    """For each element, yield the distinct rates at which it turns the angles of sines and cosines.

    A phase has one rate, and a frequency one for each time. They are NaN if they are not constant.
    """
    variable, start = probe.factors.values[name], probe.factors.start[name]
    angles = [
        tensor.owner.inputs[0]
        for tensor in ancestors(probe.terms)
        if isinstance(_operation(tensor), ps.Sin | ps.Cos | ps.Tan)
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


def period(ray: Ray, rates: Array) -> float:
    """Return the move in an element that brings the model back to itself, or else inf."""
    turn = np.min(np.diff(rates) if rates.size > 2 else rates, initial=np.inf)
    length = 2 * np.pi / turn
    if not length > 0:
        return np.inf
    repeats = all(
        np.isclose(ray.height(p, ray.start + length), ray.height(p, ray.start), rtol=1e-7)
        for p in ray.points
    )
    return float(length) if repeats else np.inf


def _finite_points(probe: Probe) -> list[tuple[Values, float]]:
    return list(islice((pair for pair in probe.points() if np.isfinite(pair[1])), 3))


def _same(one: float, other: float) -> bool:
    return abs(one - other) <= 1e-11 * abs(other)


def _operation(tensor: Tensor) -> object:
    return getattr(tensor.owner.op, "scalar_op", None) if tensor.owner else None


def _source(tensor: Tensor) -> Tensor:
    """Look through the steps that only pick or repeat elements."""
    while tensor.owner and (
        type(tensor.owner.op).__name__.removeprefix("Advanced").rstrip("1") in _REARRANGING
        or isinstance(_operation(tensor), ps.Identity)
    ):
        tensor = tensor.owner.inputs[0]
    return tensor
