"""Turn PyTensor graphs into functions, paying for compilation only where it is earned back.

Numba takes seconds to compile a graph and microseconds to run it. NumPy starts at once and takes a
fraction of a millisecond a call, which is less in all for everything but sampling and large data.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pymc.pytensorf import compile as compile_with_rngs
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph import Constant, FunctionGraph, graph_replace, vectorize_graph
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.traversal import ancestors
from pytensor.scalar.loop import ScalarLoop
from pytensor.scan.op import Scan

from mle_vs_bayes.fit.graph.numpy_mode import NUMPY, ONCE

type Tensor = Any
type Values = Mapping[str, np.ndarray]

# Work on arrays of draws is done in pieces of about this many numbers.
CHUNK = 1_000_000


def function(
    inputs: Sequence[Tensor], outputs: Any, *, mode: Any = NUMPY, seed: int | None = None
) -> Callable[..., Any]:
    """Compile a function whose callers pass arrays of exactly the right type."""
    return compile_with_rngs(
        list(inputs),
        outputs,
        mode=mode,
        random_seed=seed,
        on_unused_input="ignore",
        trust_input=True,
    )


class LazyJit:
    """A function that runs on NumPy until it has done enough work to be worth compiling.

    The switch comes after a fixed number of calls, never a time, so that results are repeatable.
    """

    def __init__(self, inputs: Sequence[Tensor], outputs: Any, *, numpy_calls: int) -> None:
        self._graph = inputs, outputs
        self._calls_left = numpy_calls

    def __call__(self, *arrays: np.ndarray) -> Any:
        self._calls_left -= 1
        return (self._numba if self._calls_left < 0 else self._numpy)(*arrays)

    def compile(self) -> None:
        """Switch now."""
        self._calls_left = 0

    @cached_property
    def _numba(self) -> Callable[..., Any]:
        return function(*self._graph, mode="NUMBA")

    @cached_property
    def _numpy(self) -> Callable[..., Any]:
        return function(*self._graph)


def constant(tensors: Any) -> Any:
    """Evaluate a graph, or a list of them, that has no inputs."""
    with np.errstate(all="ignore"):
        return function([], tensors, mode=ONCE, seed=0)()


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
    return rewrite_pregrad(graph.outputs[0])


class HoistedData:
    """A graph in which all that depends on the data alone is computed once and passed in.

    The code left over is the same for every data set, so Numba's cache finds it again.
    """

    def __init__(self, output: Tensor, inputs: Sequence[Tensor]) -> None:
        sources = _fixed_parts(output, inputs)
        self._compute = function([], sources, mode=ONCE)
        self.slots = [
            pytensor.shared(value, name=f"held_{i}", shape=source.type.shape, borrow=True)
            for i, (source, value) in enumerate(zip(sources, self._values(), strict=True))
        ]
        self.output = substitute(output, dict(zip(sources, self.slots, strict=True)))

    def refresh(self) -> None:
        """Take up new values of the data."""
        for slot, value in zip(self.slots, self._values(), strict=True):
            slot.set_value(value, borrow=True)

    def _values(self) -> list[np.ndarray]:
        return [np.asarray(value, order="C") for value in self._compute()]


def _fixed_parts(output: Tensor, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Find the largest subgraphs that do not depend on `inputs`, other than plain numbers."""
    moving = set(inputs)
    found: dict[Tensor, None] = {}

    def collect(variable: Tensor) -> None:
        if not isinstance(variable.type, pt.TensorType):
            for parent in variable.owner.inputs if variable.owner else ():
                collect(parent)
        elif not (isinstance(variable, Constant) and _is_plain(np.asarray(variable.data))):
            found[variable] = None

    for node in FunctionGraph(outputs=[output], clone=False).toposort():
        if moving.intersection(node.inputs):
            moving.update(node.outputs)
            for variable in node.inputs:
                if variable not in moving:
                    collect(variable)
    return list(found) if output in moving else [output]


def _is_plain(data: np.ndarray) -> bool:
    """Is this part of the formula, like an exponent or a shape, and not something measured?"""
    if data.dtype.kind != "f":
        return data.size <= 8
    return data.size == 1 and (not np.isfinite(data).all() or float(f"{data.item():.3g}") == data)


def vectorize_over_draws(
    outputs: Sequence[Tensor], inputs: Mapping[str, Tensor]
) -> Callable[[Values], list[np.ndarray]]:
    """Return a function that evaluates the outputs for arrays with draws along the first axis."""
    batched = [pt.tensor(dtype=v.dtype, shape=(None, *v.type.shape)) for v in inputs.values()]
    try:
        graphs = vectorize_graph(list(outputs), dict(zip(inputs.values(), batched, strict=True)))
        together = function(batched, graphs)
    except Exception:  # Any Op may lack a batched form, and says so in its own way.
        together = None

    def one_by_one(arrays: list[np.ndarray]) -> list[np.ndarray]:
        single = function(list(inputs.values()), list(outputs))
        rows = [single(*map(np.asarray, draw)) for draw in zip(*arrays, strict=True)]
        return [np.stack(column) for column in zip(*rows, strict=True)]

    def evaluate(draws: Values) -> list[np.ndarray]:
        arrays = [np.asarray(draws[name], dtype=v.dtype) for name, v in inputs.items()]
        try:
            results = together(*arrays) if together else one_by_one(arrays)
        except ValueError:  # Shapes that differ between draws, as in rates[:k].
            results = one_by_one(arrays)
        return [
            np.broadcast_to(result, (len(arrays[0]), *result.shape[result.ndim - output.ndim :]))
            for result, output in zip(results, outputs, strict=True)
        ]

    return evaluate
