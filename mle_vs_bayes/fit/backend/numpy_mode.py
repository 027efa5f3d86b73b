"""PyTensor modes that run on NumPy alone: they compile nothing, so they start at once."""

import math
from collections.abc import Callable
from functools import cache, cached_property, partial, reduce
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import Mode
from pytensor.graph import Apply, FunctionGraph, Op, node_rewriter, vectorize_graph
from pytensor.graph.rewriting.basic import graph_rewriter, in2out
from pytensor.tensor.basic import Join
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import Sum
from pytensor.tensor.random.basic import CategoricalRV
from pytensor.tensor.rewriting.ofg import inline_ofg_node
from pytensor.tensor.subtensor import (
    AdvancedIncSubtensor,
    AdvancedSubtensor,
    unflatten_index_variables,
)
from scipy import special

from mle_vs_bayes.fit.backend.internals import swap_op
from mle_vs_bayes.numerics.sparse.cholesky import sums

MIN_VECTORISED = 500  # From this size on, several SIMD passes beat one scalar loop.
MIN_SHARED = 5000  # From this size on, copying an array costs more than asking if that is needed.
MOST_COLUMNS_ADDED = 4  # Adding so few columns one by one beats NumPy's sum over each row.


def _softplus(x: np.ndarray) -> np.ndarray:
    if x.size < MIN_VECTORISED:
        return np.logaddexp(0.0, x, dtype=float)
    found = np.abs(x, dtype=float)
    np.log1p(np.exp(np.negative(found, found), found), found)
    return np.add(found, np.maximum(x, 0), found)


def _sigmoid(x: np.ndarray) -> np.ndarray:
    """Unlike SciPy's, this signals the overflow that makes it 0, which the optimisers test for."""
    found = np.asarray(np.negative(x, dtype=float))
    np.exp(found, found)
    return np.reciprocal(np.add(found, 1, found), found)


def _log1mexp(x: np.ndarray) -> np.ndarray:
    x = np.asarray(x, dtype=float)
    with np.errstate(divide="ignore"):  # Only the branch that is not taken may round to log(0).
        far = np.log1p(-np.exp(x))
    return np.where(x < -np.log(2), far, np.log(-np.expm1(x)))


def _product(*factors: np.ndarray) -> np.ndarray:
    """The small factors go first, so that each costs no pass over the large ones."""
    first, *rest = sorted(factors, key=np.size) if len(factors) > 2 else factors
    return reduce(np.multiply, rest, np.asarray(first, dtype=float))


# PyTensor's own Python mode loops over the elements for these.
_VECTORISED: dict[type, Callable[..., Any]] = {
    ps.Add: lambda first, *rest: reduce(np.add, rest, np.asarray(first, dtype=float)),
    ps.Mul: _product,
    ps.Softplus: _softplus,
    ps.Sigmoid: _sigmoid,
    ps.Log1mexp: _log1mexp,
    ps.Clip: lambda x, low, high: np.where(x < low, low, np.where(x > high, high, x)),
    ps.Cast: partial(np.array, dtype=float),
    ps.Identity: partial(np.array, dtype=float),
    ps.Second: lambda shape, value: np.full(np.broadcast(shape, value).shape, value),
    ps.TriGamma: partial(special.zeta, 2.0),
}


def _sum_last(x: np.ndarray) -> np.ndarray:
    """NumPy sums a short last axis one row at a time."""
    if x.size < MIN_VECTORISED or x.shape[-1] > MOST_COLUMNS_ADDED:
        return x.sum(axis=-1)
    return reduce(np.add, np.moveaxis(x, -1, 0), np.zeros(()))


def _add_at(idx_list: Any, base: np.ndarray, added: np.ndarray, *indices: np.ndarray) -> np.ndarray:
    """`np.add.at` is fast only on a vector. A batch's rows share their places, and go together."""
    index = tuple(unflatten_index_variables(indices, idx_list))
    batch = len(index) == base.ndim == 2 and isinstance(index[0], slice) and index[0] == slice(None)
    shape, rows = base.shape[batch:], base.shape[:batch]
    size = math.prod(shape)
    targets = np.arange(size).reshape(shape)[index[batch:]]
    values = np.broadcast_to(added, (*rows, *targets.shape)).reshape(*rows, targets.size)
    return base + sums(targets.ravel(), values.T, size).T.reshape(base.shape)


def _switch(fresh: list[bool], condition: np.ndarray, *branches: np.ndarray) -> np.ndarray:
    """Most switches are checks that every row passes. A `fresh` array is no input, nor a view."""
    for own, branch, wanted in zip(fresh, branches, (True, False), strict=True):
        if (
            own
            and branch.size >= MIN_SHARED
            and branch.shape == np.broadcast(condition, *branches).shape
            and (condition.all() if wanted else not condition.any())
        ):
            return branch
    return np.where(condition, *branches)


class _Categorical(CategoricalRV):
    """PyTensor's draws, without its loop over the rows."""

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, p: np.ndarray, size: Any) -> np.ndarray:
        uniform = rng.uniform(size=p.shape[:-1] if size is None else size)
        return np.sum(p.cumsum(axis=-1) < uniform[..., None], axis=-1)


class Direct(Op):
    """Does the work of the `original` by one NumPy function, without its checks."""

    def __init__(self, original: Op, function: Callable[..., Any], output_type: Any) -> None:
        self.original, self.function, self.output_type = original, function, output_type

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, list(inputs), [self.output_type()])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = np.asarray(self.function(*inputs), dtype=self.output_type.dtype)


def _function_for(node: Apply) -> Callable[..., Any] | None:
    op, dtype = node.op, getattr(node.outputs[0], "dtype", None)
    if len(node.outputs) > 1 or dtype not in ("float64", "bool"):
        return None
    if isinstance(op, Elemwise) and isinstance(op.scalar_op, ps.Switch) and dtype == "float64":
        makers = [branch.owner and branch.owner.op for branch in node.inputs[1:]]
        return partial(_switch, [isinstance(maker, Elemwise | Direct) for maker in makers])
    if isinstance(op, Elemwise):
        return _elementwise(op.scalar_op, dtype, [variable.dtype for variable in node.inputs])
    if isinstance(op, Sum | AdvancedIncSubtensor) and node.inputs[0].dtype == "float64":
        last = node.inputs[0].ndim - 1
        if isinstance(op, Sum):
            return _sum_last if last > 0 and op.axis == (last,) else None
        if last > 0 and not (op.set_instead_of_inc or op.ignore_duplicates):
            return partial(_add_at, op.idx_list)
    return None


def _elementwise(operation: Any, dtype: str, dtypes: list[str]) -> Callable[..., Any] | None:
    if dtype == "float64" and type(operation) in _VECTORISED:
        return _VECTORISED[type(operation)]
    name, arity, _ = getattr(operation, "nfunc_spec", None) or ("", 0, 0)
    module = special if name.startswith("scipy.special.") else np
    ufunc = getattr(module, name.removeprefix("scipy.special."), None)
    if arity != len(dtypes) or not isinstance(ufunc, np.ufunc):
        return None
    # Left to itself, NumPy would take the log of a small integer in half precision.
    return partial(ufunc, dtype=float) if dtype == "float64" and {*dtypes} != {dtype} else ufunc


@graph_rewriter
def _call_directly(fgraph: FunctionGraph) -> None:
    for node in fgraph.apply_nodes:
        if function := _function_for(node):
            swap_op(node, Direct(node.op, function, node.outputs[0].type))
        elif type(node.op) is CategoricalRV:
            swap_op(node, _Categorical(dtype=node.op.dtype, inplace=node.op.inplace))


@node_rewriter([OpFromGraph])
def _inline(fgraph: FunctionGraph, node: Apply) -> list[Any]:
    """An inner graph, such as a softmax's, would be compiled by Numba on its first call."""
    return inline_ofg_node(node)


@node_rewriter([Blockwise])
def _inline_batch(fgraph: FunctionGraph, node: Apply) -> list[Any] | None:
    """An inner graph would be called once for each draw."""
    if not isinstance(core := node.op.core_op, OpFromGraph):
        return None
    rows = [variable.type() for variable in core.fgraph.inputs]
    inlined = inline_ofg_node(core.make_node(*rows))
    return vectorize_graph(inlined, dict(zip(rows, node.inputs, strict=True)))


@node_rewriter([Blockwise])
def _move_batch(fgraph: FunctionGraph, node: Apply) -> list[Any] | None:
    """PyTensor would join or index one draw at a time, where some inputs are the same for all."""
    core, batched = node.op.core_op, [v for v in node.inputs if v.broadcastable[:1] == (False,)]
    if node.op.batch_ndim(node) != 1 or not batched or {v.ndim for v in node.inputs} != {2}:
        return None
    if isinstance(core, Join):
        draws = batched[0].shape[0]
        parts = [v if v in batched else pt.repeat(v, draws, axis=0) for v in node.inputs]
        return [pt.concatenate(parts, axis=1)]
    if isinstance(core, AdvancedSubtensor) and core.idx_list == (0,):
        vectors, index = node.inputs
        return None if index in batched else [vectors[:, index[0]]]
    return None


_FOR_MACHINE_CODE = ("fusion", "inplace", "BlasOpt", "cxx_only", "local_pow_to_nested_squaring")
# The numbers are positions among PyTensor's rewrites. `_call_directly` must be the last.
_REWRITES = (
    (in2out(_inline_batch, ignore_newtrees=False), 0.5),
    (in2out(_move_batch), 198),
    (in2out(_inline, ignore_newtrees=False), 199),
    (_call_directly, 200),
)

# For a function that is called many times, and for one that is not worth optimising first.
NUMPY = Mode("py", "fast_run").excluding(*_FOR_MACHINE_CODE).register(*_REWRITES)
ONCE = Mode("py", "fast_compile").register(*_REWRITES)


class _CachedMode(Mode):
    @cached_property
    def optimizer(self) -> Any:
        return super().optimizer


@cache
def without_randomness(mode: Mode) -> Mode:
    """Return `NUMPY` or `ONCE` with invalid parameters giving -inf, and its rewriter cached."""
    if mode is ONCE:
        checks = in2out(local_check_parameter_to_ninf_switch)
        mode = (
            Mode("py", "merge")
            .including("local_useless_unbatched_blockwise")
            .register((checks, 1), *_REWRITES)
        )
    return _CachedMode(
        "py", mode.including("local_check_parameter_to_ninf_switch").provided_optimizer
    )
