"""Bounds that the density could cross, but beyond which it is not the model that was written.

With a negative weight or variance component, the likelihood often has no maximum at all.
"""

from collections.abc import Sequence

import numpy as np
import pytensor.scalar as ps
from pytensor.graph.traversal import ancestors
from pytensor.tensor.basic import Join, MakeVector, get_underlying_scalar_constant_value

from mle_vs_bayes.fit.backend.functions import Tensor
from mle_vs_bayes.fit.backend.graphs import inputs_of
from mle_vs_bayes.fit.backend.linearity import is_product, scalar_op
from mle_vs_bayes.fit.model.families import family, spreads
from mle_vs_bayes.fit.model.ranges.probes import Probe, with_element
from mle_vs_bayes.fit.model.ranges.rays import SMALL_STEP, Ray

MOST_PARTNERS = 12  # Each variable that is tried as the partner in a symmetry costs evaluations.
_OPAQUE_FAMILIES = ("CustomDist", "GARCH11", "EulerMaruyama")
_REARRANGING = ("DimShuffle", "ViewOp", "Alloc", "SpecifyShape", "Reshape", "Subtensor")


def is_mixture_weight(probe: Probe, name: str) -> bool:
    """Do both w and 1 - w multiply something, as the weights of a mixture do?"""
    variable = probe.factors.values[name]
    operands = {
        source(operand)
        for tensor in ancestors(probe.terms)
        if is_product(tensor) or (tensor.owner and isinstance(tensor.owner.op, Join | MakeVector))
        for operand in tensor.owner.inputs
    }
    differences = [t.owner.inputs for t in operands if isinstance(scalar_op(t), ps.Sub)]
    return variable in operands and any(
        source(right) is variable
        and get_underlying_scalar_constant_value(left, raise_not_constant=False) == 1
        for left, right in differences
    )


def is_probability_factor(probe: Probe, name: str, probabilities: Sequence[str]) -> bool:
    """Is this one of two probabilities of which only the product is identified?"""
    used = inputs_of(probe.terms, {other: probe.factors.values[other] for other in probabilities})

    def cancels(other: str) -> bool:
        return probe.is_invariant_under(lambda p: {**p, name: p[name] * 0.9, other: p[other] / 0.9})

    return name in used and any(cancels(other) for other in used[:MOST_PARTNERS] if other != name)


def is_variance_component(ray: Ray) -> bool:
    """Would a negative value reduce a variance or a scale of the model?"""
    factors = ray.probe.factors
    tensors = [factors.rvs_to_values(s) for rv in factors.model.basic_RVs for s in spreads(rv)]
    tensors = [t for t in tensors if inputs_of([t], {ray.name: factors.values[ray.name]})]
    if not tensors:
        # Where no argument is known to be a scale, one that reaches 0 shows as a singularity.
        opaque = [rv for rv in factors.model.observed_RVs if family(rv) in _OPAQUE_FAMILIES]
        return bool(opaque or factors.model.potentials) and ray.has_power_singularity()
    evaluate = ray.probe.function(tensors)
    at_zero, beyond = (
        np.concatenate(
            [s.ravel() for s in evaluate(with_element(ray.points[0], ray.name, ray.index, v))]
        )
        for v in (0.0, ray.past(0.0, SMALL_STEP))
    )
    return bool(np.any(beyond < at_zero) and not np.any(beyond > at_zero))


def source(tensor: Tensor) -> Tensor:
    """Look through the Ops that only index, reshape or broadcast."""
    while tensor.owner and (
        type(tensor.owner.op).__name__.removeprefix("Advanced").rstrip("1") in _REARRANGING
        or isinstance(scalar_op(tensor), ps.Identity)
    ):
        tensor = tensor.owner.inputs[0]
    return tensor
