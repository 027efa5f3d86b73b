"""Data-flow analysis: which variables of a graph depend on the values of some inputs."""

from collections.abc import Collection, Sequence

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.shape import Shape, Shape_i

from mle_vs_bayes.fit.backend.functions import Tensor
from mle_vs_bayes.fit.backend.linearity import is_linear


def dependents(
    outputs: Sequence[Tensor], inputs: Collection[Tensor], blockers: Collection[Tensor] = ()
) -> set[Tensor]:
    """Find what depends on the values, not just shapes, of `inputs`, except through `blockers`."""
    dependent = set(inputs)
    for node in toposort(outputs):
        if dependent.intersection(node.inputs) and not isinstance(node.op, Shape | Shape_i):
            dependent.update(output for output in node.outputs if output not in blockers)
    return dependent


def linear_leaves(output: Tensor, inputs: Collection[Tensor]) -> list[Tensor]:
    """Walk back from `output` through the Ops that are affine with constant coefficients.

    For X @ beta + (tau * z)[group], that leaves beta and tau * z.
    """
    dependent = dependents([output], inputs)
    leaves, queue = [], [output] if output in dependent else []
    for variable in queue:
        parents = [p for p in variable.owner.inputs if p in dependent] if variable.owner else []
        if parents and all(p.dtype == "float64" for p in parents) and is_linear(variable, parents):
            queue.extend(p for p in dict.fromkeys(parents) if p not in queue)
        else:
            leaves.append(variable)
    return leaves


def denominators(outputs: Sequence[Tensor]) -> list[Tensor]:
    """List what the outputs' graph divides by."""
    found = []
    for node in (tensor.owner for tensor in ancestors(outputs) if tensor.owner):
        match getattr(node.op, "scalar_op", None):
            case ps.TrueDiv() | ps.Reciprocal():
                found.append(node.inputs[-1])
            case ps.Pow():
                found.append(pt.where(node.inputs[1] < 0, node.inputs[0], 1.0))
    return list(dict.fromkeys(found))
