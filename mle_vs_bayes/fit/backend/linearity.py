"""Tell whether a graph is an affine function of some of its inputs."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile import ViewOp
from pytensor.graph import FunctionGraph
from pytensor.graph.traversal import explicit_graph_inputs
from pytensor.tensor import basic, math, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from mle_vs_bayes.fit.backend.functions import Tensor, UndefinedError, function
from mle_vs_bayes.fit.backend.numpy_mode import ONCE

AFFINE_RTOL = 1e-9  # Well above the rounding of a long sum.
_LINEAR_OPS = (
    ps.Add,
    ps.Sub,
    ps.Neg,
    ps.Identity,
    ps.Second,
    DimShuffle,
    ViewOp,
    math.Sum,
    basic.Alloc,
    basic.Join,
    basic.MakeVector,
    Reshape,
    SpecifyShape,
    subtensor.Subtensor,
    subtensor.IncSubtensor,
    subtensor.AdvancedSubtensor,
    subtensor.AdvancedIncSubtensor,
)


def is_linear(output: Tensor, inputs: Collection[Tensor]) -> bool:
    """Is every Op known to be affine in `inputs`, and does a numerical test agree?"""
    return _has_linear_steps(output, inputs) and _is_numerically_affine(output, inputs)


def _is_numerically_affine(output: Tensor, inputs: Collection[Tensor]) -> bool:
    """Test three points of a random line in `inputs`, with any other input fixed at random."""
    roots = list(explicit_graph_inputs([output]))
    shapes = [root.type.shape for root in roots]
    if any(None in shape for shape in shapes):
        return True  # No test point can be made. A model's parameters always have shapes.
    evaluate, rng = function(roots, output, mode=ONCE), np.random.default_rng(0)
    origin = [rng.uniform(1, 2, shape) for shape in shapes]
    direction = [
        rng.normal(size=s) * (root in inputs) for root, s in zip(roots, shapes, strict=True)
    ]

    def at(distance: float) -> np.ndarray:
        parts = zip(roots, origin, direction, strict=True)
        return evaluate(*(np.asarray(a + distance * b, dtype=root.dtype) for root, a, b in parts))

    try:
        low, middle, high = at(-30), at(0), at(70)
    except UndefinedError:  # A linear function is defined everywhere.
        return False
    scale = np.max(np.abs([low, high]), initial=0, where=np.isfinite([low, high]))
    return not np.any(np.abs(0.7 * low + 0.3 * high - middle) > AFFINE_RTOL * scale)


def _has_linear_steps(output: Tensor, inputs: Collection[Tensor]) -> bool:
    dependent = set(inputs)
    for node in FunctionGraph(outputs=[output], clone=False).toposort():
        depends = [variable in dependent for variable in node.inputs]
        if not any(depends) or isinstance(node.op, Shape | Shape_i):
            continue
        operation = _core(node.op)
        if not (
            isinstance(operation, _LINEAR_OPS)
            or (isinstance(operation, pt.extra_ops.CumOp) and operation.mode == "add")
            or (isinstance(operation, ps.Mul | math.Dot) and sum(depends) == 1)
            or (isinstance(operation, ps.TrueDiv) and not depends[1])
            or (isinstance(operation, ps.Switch) and not depends[0])
        ):
            return False
        dependent.update(node.outputs)
    return True


def scalar_op(tensor: Tensor) -> Any:
    """Return the scalar operation of the Op that makes a tensor, if it has one."""
    return getattr(tensor.owner.op, "scalar_op", None) if tensor.owner else None


def is_product(tensor: Tensor) -> bool:
    return tensor.owner is not None and isinstance(_core(tensor.owner.op), ps.Mul | math.Dot)


def peel_link(output: Tensor) -> tuple[str, Tensor]:
    """Split ``sigmoid(eta)`` or ``exp(eta)`` into the link's name and the linear predictor."""
    while output.owner and isinstance(_core(output.owner.op), ViewOp | ps.Identity):
        output = output.owner.inputs[0]
    operation = _core(output.owner.op) if output.owner else None
    if isinstance(operation, ps.Sigmoid):
        return "logit", output.owner.inputs[0]
    if isinstance(operation, ps.Exp):
        return "log", output.owner.inputs[0]
    return "identity", output


def _core(op: Any) -> Any:
    if isinstance(op, Elemwise):
        return op.scalar_op
    return op.core_op if isinstance(op, Blockwise) else op
