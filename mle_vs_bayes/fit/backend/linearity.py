"""Tell whether a graph is a linear function of some of its inputs, plus a constant."""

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

_REARRANGE_OR_ADD = (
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
    """Say yes only if every step is known to be linear, and the numbers agree."""
    return _has_linear_steps(output, inputs) and _is_straight(output, inputs)


def _is_straight(output: Tensor, inputs: Collection[Tensor]) -> bool:
    """Follow a random line through `inputs`, with any other input held at a random value."""
    roots = list(explicit_graph_inputs([output]))
    shapes = [root.type.shape for root in roots]
    if any(None in shape for shape in shapes):
        return True  # There is no point to try. A model's parameters always have shapes.
    evaluate, rng = function(roots, output, mode=ONCE), np.random.default_rng(0)
    origin = [rng.uniform(1, 2, shape) for shape in shapes]
    heading = [rng.normal(size=s) * (root in inputs) for root, s in zip(roots, shapes, strict=True)]

    def at(distance: float) -> np.ndarray:
        parts = zip(roots, origin, heading, strict=True)
        return evaluate(*(np.asarray(a + distance * b, dtype=root.dtype) for root, a, b in parts))

    try:
        low, middle, high = at(-30), at(0), at(70)
    except UndefinedError:  # A linear function is defined everywhere.
        return False
    rounding = 1e-9 * np.max(np.abs([low, high]), initial=0, where=np.isfinite([low, high]))
    return not np.any(np.abs(0.7 * low + 0.3 * high - middle) > rounding)


def _has_linear_steps(output: Tensor, inputs: Collection[Tensor]) -> bool:
    moving = set(inputs)
    for node in FunctionGraph(outputs=[output], clone=False).toposort():
        moves = [variable in moving for variable in node.inputs]
        if not any(moves) or isinstance(node.op, Shape | Shape_i):
            continue
        operation = _core(node.op)
        if not (
            isinstance(operation, _REARRANGE_OR_ADD)
            or (isinstance(operation, pt.extra_ops.CumOp) and operation.mode == "add")
            or (isinstance(operation, ps.Mul | math.Dot) and sum(moves) == 1)
            or (isinstance(operation, ps.TrueDiv) and not moves[1])
            or (isinstance(operation, ps.Switch) and not moves[0])
        ):
            return False
        moving.update(node.outputs)
    return True


def is_product(tensor: Tensor) -> bool:
    return tensor.owner is not None and isinstance(_core(tensor.owner.op), ps.Mul | math.Dot)


def peel_link(output: Tensor) -> tuple[str, Tensor]:
    """Split ``sigmoid(eta)`` or ``exp(eta)`` into the link's name and eta."""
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
