"""Graph rewrites that avoid cancellation near a probability of 1, and save exponentials."""

from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph import Apply, Constant, FunctionGraph, graph_inputs, node_rewriter

from mle_vs_bayes.fit.backend.linearity import scalar_op


@node_rewriter([pt.switch])
def switch_inside_softplus(fgraph: FunctionGraph, node: Apply) -> list[Any] | None:
    """switch(c, f(a), f(b)) is f(switch(c, a, b)), where f is softplus or minus that."""
    condition, *branches = node.inputs
    negated = all(isinstance(scalar_op(branch), ps.Neg) for branch in branches)
    if negated:
        branches = [branch.owner.inputs[0] for branch in branches]
    if not all(isinstance(scalar_op(branch), ps.Softplus) for branch in branches):
        return None
    chosen = pt.softplus(pt.switch(condition, *(branch.owner.inputs[0] for branch in branches)))
    return [-chosen if negated else chosen] if chosen.dtype == node.outputs[0].dtype else None


@node_rewriter([pt.ge, pt.le])
def sigmoid_is_a_probability(fgraph: FunctionGraph, node: Apply) -> list[Any] | None:
    """A sigmoid is within 0 and 1 unless its argument is NaN."""
    low, high = node.inputs if isinstance(node.op.scalar_op, ps.LE) else node.inputs[::-1]
    for sigmoid, bound, end in ((high, low, 0), (low, high, 1)):
        if isinstance(scalar_op(sigmoid), ps.Sigmoid) and isinstance(bound, Constant):
            argument = sigmoid.owner.inputs[0]
            if bound.data.size == 1 and np.all(bound.data == end):
                return [~pt.isnan(argument)]
    return None


@node_rewriter([pt.sub])
def complement_of_sigmoid(fgraph: FunctionGraph, node: Apply) -> list[Any] | None:
    """1 - sigmoid(x) is sigmoid(-x). PyTensor leaves it to round to 0 if the sigmoid is shared."""
    one, sigmoid = node.inputs
    if not (isinstance(scalar_op(sigmoid), ps.Sigmoid) and isinstance(one, Constant)):
        return None
    complement = pt.sigmoid(-sigmoid.owner.inputs[0])
    return (
        [complement] if np.all(one.data == 1) and complement.type == node.outputs[0].type else None
    )


@node_rewriter([pt.gammaln])
def subtract_data_first(fgraph: FunctionGraph, node: Apply) -> list[Any] | None:
    """PyTensor turns n - y + beta into (n + beta) - y, which loses a small beta where y is n."""
    (difference,) = node.inputs
    if not isinstance(scalar_op(difference), ps.Sub):
        return None
    total, subtrahend = difference.owner.inputs
    if not (isinstance(scalar_op(total), ps.Add) and _is_data(subtrahend)):
        return None
    data = [term for term in total.owner.inputs if _is_data(term)]
    rest = [term for term in total.owner.inputs if term not in data]
    if not (data and rest):
        return None
    return [pt.gammaln(sum(rest, (sum(data[1:], data[0]) - subtrahend).astype(difference.dtype)))]


def _is_data(variable: Any) -> bool:
    return all(isinstance(root, Constant | SharedVariable) for root in graph_inputs([variable]))
