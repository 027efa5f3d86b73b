"""Build, rewrite and inspect graphs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue, local_check_parameter_to_ninf_switch
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph import FunctionGraph, graph_replace
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.traversal import ancestors
from pytensor.scalar.loop import ScalarLoop
from pytensor.scan.op import Scan
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Sum

from mle_vs_bayes.fit.backend.functions import Tensor
from mle_vs_bayes.fit.backend.rewrites import (
    complement_of_sigmoid,
    sigmoid_is_a_probability,
    subtract_data_first,
    switch_inside_softplus,
)


def substitute(outputs: Any, replacements: Mapping[Tensor, Tensor]) -> Any:
    """Replace variables in a graph, or a list of them, ignoring those that are not there."""
    return graph_replace(outputs, dict(replacements), strict=False) if replacements else outputs


def inputs_of(outputs: Iterable[Tensor], candidates: Mapping[str, Tensor]) -> list[str]:
    """Name the candidates that the outputs are computed from."""
    seen = set(ancestors(list(outputs)))
    return [name for name, tensor in candidates.items() if tensor in seen]


def has_loops(output: Tensor) -> bool:
    """Does the graph iterate, as a time series or an incomplete gamma's derivative does?"""
    ops = (variable.owner.op for variable in ancestors([output]) if variable.owner)
    return any(isinstance(getattr(op, "scalar_op", op), ScalarLoop | Scan) for op in ops)


def stabilised(output: Tensor) -> Tensor:
    """Make invalid parameters give -inf, and rewrite forms such as log(sigmoid(x)) safely."""
    graph = FunctionGraph(outputs=[output], clone=True, copy_inputs=False, copy_orphans=False)
    in2out(local_check_parameter_to_ninf_switch).rewrite(graph)
    output = rewrite_pregrad(graph.outputs[0])
    graph = FunctionGraph(outputs=[output], clone=True, copy_inputs=False, copy_orphans=False)
    rewrites = (
        switch_inside_softplus,
        complement_of_sigmoid,
        sigmoid_is_a_probability,
        subtract_data_first,
    )
    in2out(*rewrites).rewrite(graph)
    return graph.outputs[0]


def total(terms: Sequence[Tensor]) -> Tensor:
    """Add up elementwise log densities."""
    return pt.add(pt.constant(0.0, dtype="float64"), *(term.sum() for term in terms))


def flattened(parts: Sequence[Tensor]) -> Tensor:
    """Join arrays end to end, as one vector of doubles."""
    return pt.concatenate([pt.as_tensor(part).ravel().astype("float64") for part in parts])


def summands(term: Tensor) -> Iterator[Tensor]:
    """Undo the sums at the top of a log density, so that each part depends on few effects."""
    op, inputs = (term.owner.op, term.owner.inputs) if term.owner else (None, [])
    if isinstance(op, Sum | DimShuffle):
        yield from summands(inputs[0])
    elif isinstance(getattr(op, "scalar_op", None), ps.Add) and term.ndim == 0:
        yield from (part for addend in inputs for part in summands(addend))
    elif isinstance(op, CheckParameterValue) and term.ndim == 0:
        yield from summands(inputs[0])
        yield op(pt.constant(0.0, dtype="float64"), *inputs[1:])
    else:
        yield term
