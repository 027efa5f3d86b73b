"""PyTensor modes that run on NumPy alone: they compile nothing, so they start at once."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import Mode
from pytensor.graph import Apply, FunctionGraph, Op, node_rewriter
from pytensor.graph.rewriting.basic import in2out
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.rewriting.ofg import inline_ofg_node
from scipy import special

# PyTensor's own Python mode loops over the elements for these.
_WHOLE_ARRAY: dict[type, Callable[..., Any]] = {
    ps.Add: lambda first, *rest: reduce(np.add, rest, np.asarray(first, dtype=float)),
    ps.Mul: lambda first, *rest: reduce(np.multiply, rest, np.asarray(first, dtype=float)),
    ps.Softplus: partial(np.logaddexp, 0.0, dtype=float),
    ps.Cast: partial(np.array, dtype=float),
    ps.Second: lambda shape, value: np.full(np.broadcast(shape, value).shape, value),
    ps.Switch: np.where,
    ps.TriGamma: partial(special.zeta, 2.0),
}


class Direct(Op):
    """Calls a NumPy function without the checks that make an Elemwise slow on small arrays."""

    def __init__(self, operation: Any, function: Callable[..., Any], output_type: Any) -> None:
        self.operation, self.function, self.output_type = operation, function, output_type

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, list(inputs), [self.output_type()])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = np.asarray(self.function(*inputs), dtype=self.output_type.dtype)


@node_rewriter([Elemwise])
def _call_directly(fgraph: FunctionGraph, node: Apply) -> list[Any] | None:
    output, operation = node.outputs[0], node.op.scalar_op
    if len(node.outputs) > 1 or output.dtype not in ("float64", "bool"):
        return None
    function = _WHOLE_ARRAY.get(type(operation)) if output.dtype == "float64" else None
    name, arity, _ = getattr(operation, "nfunc_spec", None) or ("", 0, 0)
    if function is None and arity == len(node.inputs):
        module = special if name.startswith("scipy.special.") else np
        ufunc = getattr(module, name.removeprefix("scipy.special."), None)
        if isinstance(ufunc, np.ufunc):
            # Left to itself, NumPy would take the log of a small integer in half precision.
            narrow = output.dtype == "float64" and any(v.dtype != "float64" for v in node.inputs)
            function = partial(ufunc, dtype=float) if narrow else ufunc
    return None if function is None else [Direct(operation, function, output.type)(*node.inputs)]


@node_rewriter([OpFromGraph])
def _inline(fgraph: FunctionGraph, node: Apply) -> list[Any]:
    """An inner graph, such as a softmax's, would be compiled by Numba on its first call."""
    return inline_ofg_node(node)


_FOR_MACHINE_CODE = ("fusion", "inplace", "BlasOpt", "cxx_only", "local_pow_to_nested_squaring")
_LAST = (in2out(_inline, ignore_newtrees=False), 199), (in2out(_call_directly), 200)

# For a function that is called many times, and for one that is not worth simplifying first.
NUMPY = Mode("py", "fast_run").excluding(*_FOR_MACHINE_CODE).register(*_LAST)
ONCE = Mode("py", "fast_compile").register(*_LAST)
