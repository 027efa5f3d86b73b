"""Prove from a graph that it is a linear function of some of its inputs, plus a constant."""

from collections.abc import Collection
from typing import Any

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile import ViewOp
from pytensor.graph import FunctionGraph
from pytensor.tensor import basic, math, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from mle_vs_bayes.fit.graph.functions import Tensor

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
    pt.extra_ops.CumOp,
)


def is_linear(output: Tensor, inputs: Collection[Tensor]) -> bool:
    """Say yes only if every step from `inputs` to `output` is known to be linear."""
    moving = set(inputs)
    for node in FunctionGraph(outputs=[output], clone=False).toposort():
        moves = [variable in moving for variable in node.inputs]
        if not any(moves) or isinstance(node.op, Shape | Shape_i):
            continue
        operation = _core(node.op)
        if not (
            isinstance(operation, _REARRANGE_OR_ADD)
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
