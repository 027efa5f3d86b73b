"""Rewrites that spare a yes-or-no density most of its exponentials."""

from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Apply, Constant, FunctionGraph, node_rewriter


def _operation(variable: Any) -> Any:
    return getattr(variable.owner.op, "scalar_op", None) if variable.owner else None


@node_rewriter([pt.switch])
def choose_first(fgraph: FunctionGraph, node: Apply) -> list[Any] | None:
    """switch(c, f(a), f(b)) is f(switch(c, a, b)), where f is softplus or minus that."""
    condition, *branches = node.inputs
    negated = all(isinstance(_operation(branch), ps.Neg) for branch in branches)
    if negated:
        branches = [branch.owner.inputs[0] for branch in branches]
    if not all(isinstance(_operation(branch), ps.Softplus) for branch in branches):
        return None
    chosen = pt.softplus(pt.switch(condition, *(branch.owner.inputs[0] for branch in branches)))
    return [-chosen if negated else chosen] if chosen.dtype == node.outputs[0].dtype else None


@node_rewriter([pt.ge, pt.le])
def sigmoid_is_a_probability(fgraph: FunctionGraph, node: Apply) -> list[Any] | None:
    """A sigmoid is within 0 and 1 unless its argument is NaN."""
    low, high = node.inputs if isinstance(node.op.scalar_op, ps.LE) else node.inputs[::-1]
    for sigmoid, bound, end in ((high, low, 0), (low, high, 1)):
        if isinstance(_operation(sigmoid), ps.Sigmoid) and isinstance(bound, Constant):
            argument = sigmoid.owner.inputs[0]
            if bound.data.size == 1 and np.all(bound.data == end):
                return [~pt.isnan(argument)]
    return None
