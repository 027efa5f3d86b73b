"""Rebuild a single-precision model in double precision, which every tolerance here assumes."""

from typing import Any

import pymc as pm
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.model.fgraph import model_from_fgraph
from pytensor.compile import SharedVariable
from pytensor.graph import Apply, Constant, FunctionGraph
from pytensor.tensor.basic import MakeVector
from pytensor.tensor.elemwise import CAReduce
from pytensor.tensor.random.op import RandomVariable

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.backend.functions import Tensor

_LOW_PRECISION = ("float16", "float32")


def is_single_precision(model: pm.Model) -> bool:
    return any(rv.dtype in _LOW_PRECISION for rv in model.basic_RVs)


def in_double_precision(graph: FunctionGraph) -> pm.Model:
    """Return the model that a graph stands for, with every float in it a float64."""
    new: dict[Tensor, Tensor] = {}
    try:
        for node in graph.toposort():
            for root in (tensor for tensor in node.inputs if tensor not in new):
                new[root] = _upcast_input(root)
            inputs = [new[tensor] for tensor in node.inputs]
            new.update(zip(node.outputs, _rebuilt(node, inputs), strict=True))
        # Outputs cannot be replaced by those of another type, so they are added and removed.
        for output in list(graph.outputs):
            graph.add_output(new[output], import_missing=True)
            graph.remove_output(0)
        model = model_from_fgraph(graph, mutate_fgraph=True)
        if is_single_precision(model):
            raise TypeError
    except (TypeError, ValueError, NotImplementedError, AttributeError) as error:
        raise InputError(
            "The model is in single precision (float32), which is too coarse to find a maximum, "
            "and a step of it cannot be converted. Build it with pytensor.config.floatX = "
            "'float64'."
        ) from error
    return model


def _upcast_input(tensor: Tensor) -> Tensor:
    if getattr(tensor, "dtype", None) not in _LOW_PRECISION:
        return tensor
    if isinstance(tensor, Constant):
        return pt.constant(tensor.data.astype("float64"), name=tensor.name)
    if isinstance(tensor, SharedVariable):
        value = tensor.get_value().astype("float64")
        return pytensor.shared(value, name=tensor.name, shape=tensor.type.shape)
    return tensor.type.clone(dtype="float64")(tensor.name)


def _rebuilt(node: Apply, inputs: list[Tensor]) -> list[Any]:
    op, low_precision = (
        node.op,
        any(getattr(out, "dtype", None) in _LOW_PRECISION for out in node.outputs),
    )
    if low_precision and isinstance(getattr(op, "scalar_op", None), ps.Cast):
        return [inputs[0].astype("float64")]
    if low_precision and isinstance(op, RandomVariable):
        rng, size, *parameters = inputs
        made = op(*parameters, size=size, rng=rng, dtype="float64", return_next_rng=True)
        return made[-1].owner.outputs
    if isinstance(op, SymbolicRandomVariable):
        position = {tensor: i for i, tensor in enumerate(node.inputs)}
        parameters = [inputs[position[tensor]] for tensor in op.dist_params(node)]
        size = op.size_param(node)
        size = None if size is None else inputs[position[size]]
        return op.rebuild_rv(*parameters, size=size).owner.outputs
    if low_precision and isinstance(op, MakeVector):
        op = MakeVector("float64")
    elif low_precision and isinstance(op, CAReduce):
        op = op.clone(dtype="float64", acc_dtype="float64")
    return op.make_node(*inputs).outputs
