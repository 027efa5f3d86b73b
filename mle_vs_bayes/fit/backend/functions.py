"""Turn PyTensor graphs into functions, paying for compilation only where it is earned back.

NumPy starts at once and takes a fraction of a millisecond a call. A small graph also has a tape,
which takes milliseconds to record and microseconds to run. Numba takes seconds to compile a graph,
which only sampling or a long search repays, and only where there is no tape.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pymc.pytensorf import compile as compile_with_rngs
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph import FunctionGraph, graph_replace, vectorize_graph
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.scalar.loop import ScalarLoop
from pytensor.scan.op import Scan
from pytensor.tensor.random.variable import RandomGeneratorSharedVariable
from pytensor.tensor.sharedvar import TensorSharedVariable

from mle_vs_bayes.fit.backend.numpy_mode import NUMPY, ONCE, without_randomness
from mle_vs_bayes.fit.backend.rewrites import (
    choose_first,
    complement_of_sigmoid,
    sigmoid_is_a_probability,
    subtract_data_first,
)
from mle_vs_bayes.fit.backend.tape import Tape, tapes_of

type Tensor = Any
type Values = Mapping[str, np.ndarray]
# Arrays to use in place of shared variables' own values, which are never changed.
type Data = Mapping[Tensor, np.ndarray]
# Takes a direction.
type Derivative = Callable[[np.ndarray], np.ndarray]

OWN_DATA: Data = {}
_TRUSTING = {"on_unused_input": "ignore", "trust_input": True}

# Work on arrays of draws is done in pieces of about this many numbers.
CHUNK = 1_000_000
# On small data, about as many NumPy calls as one compilation costs.
NUMPY_CALLS = 10_000


def compile_graph(inputs: Sequence[Tensor], outputs: Any, **options: Any) -> Any:
    """Compile a function whose callers pass arrays of exactly the right type."""
    return compile_with_rngs(list(inputs), outputs, **_TRUSTING, **options)


def function(
    inputs: Sequence[Tensor], outputs: Any, *, mode: Any = NUMPY, seed: int | None = None
) -> "Function":
    """Compile a function of the inputs and of a keyword `data`."""
    slots = {shared: shared.type() for shared in _shared_inputs(outputs)}
    inputs = [*inputs, *slots.values()]
    if mode in (NUMPY, ONCE) and not _shared_inputs(outputs, RandomGeneratorSharedVariable):
        compiled = pytensor.function(
            inputs, outputs, without_randomness(mode), givens=slots, **_TRUSTING
        )
    else:
        compiled = compile_graph(inputs, outputs, givens=slots, mode=mode, random_seed=seed)
    return Function(compiled, list(slots), several=isinstance(outputs, list))


class Function:
    """A compiled graph, whose last inputs are the `shared` variables."""

    def __init__(self, compiled: Any, shared: Sequence[Tensor], *, several: bool) -> None:
        self._compiled, self._shared, self._several = compiled, shared, several

    def __call__(self, *arrays: np.ndarray, data: Data = OWN_DATA) -> Any:
        return self._compiled(*arrays, *(value_of(v, data) for v in self._shared))

    def __getstate__(self) -> dict[str, object]:
        """A tape holds addresses, which mean nothing to another process."""
        return {name: value for name, value in vars(self).items() if name != "tape"}

    def often(self, *arrays: np.ndarray, data: Data = OWN_DATA) -> Any:
        """The same, by a tape if there is one: for many calls with inputs of the same shapes."""
        found = self.by_tape(*arrays, data=data)
        return self(*arrays, data=data) if found is None else found

    def by_tape(self, *arrays: np.ndarray, data: Data = OWN_DATA) -> Any:
        """The same, or None if there is no tape."""
        inputs = [*arrays, *[value_of(v, data) for v in self._shared]]
        if (tape := self.tape(inputs)) is None:
            return None
        return tape(inputs) if self._several else tape(inputs)[0]

    def linearised(self, *arrays: np.ndarray, data: Data = OWN_DATA) -> Derivative | None:
        """Return the last output's derivative by the first input, or None if there is no tape."""
        inputs = [*arrays, *[value_of(v, data) for v in self._shared]]
        return tape.linearised(inputs) if (tape := self.tape(inputs)) else None

    @cached_property
    def tape(self) -> Callable[[Sequence[np.ndarray]], Tape | None]:
        return tapes_of(self._compiled.maker.fgraph)


def value_of(shared: Tensor, data: Data) -> np.ndarray:
    return data[shared] if shared in data else shared.get_value(borrow=True)


def _shared_inputs(outputs: Any, kind: type = TensorSharedVariable) -> list[Tensor]:
    roots = graph_inputs(outputs if isinstance(outputs, list) else [outputs])
    return [root for root in roots if isinstance(root, kind)]


def per_data[T](outputs: Any, compute: Callable[[Data], T]) -> Callable[[Data], T]:
    """Keep what `compute` last gave, for as long as the data that `outputs` read are the same."""
    read = _shared_inputs(outputs)
    last: list[Any] = []

    def cached(data: Data) -> T:
        arrays = [data.get(shared) for shared in read]
        if not last or any(new is not old for new, old in zip(arrays, last[0], strict=True)):
            last[:] = arrays, compute(data)
        return last[1]

    return cached


def per_model[T](method: Callable[[Any], T]) -> Any:
    """A cached property that an object shares, in `compiled`, with its copies for other data."""

    def cached(self: Any) -> T:
        if method not in self.compiled:
            self.compiled[method] = method(self)
        return self.compiled[method]

    return property(cached, doc=method.__doc__)


class UndefinedError(ArithmeticError):
    """A graph cannot be evaluated at this point, as where a matrix is singular."""


class LazyJit:
    """A function that runs from a tape or, with none, on NumPy until compiling would be repaid.

    The switch comes after a fixed number of calls, never a time, so that results are repeatable.
    Whatever an Op raises at a point becomes an `UndefinedError`.
    """

    def __init__(
        self, inputs: Sequence[Tensor], outputs: Any, *, numpy_calls: int = NUMPY_CALLS
    ) -> None:
        self.inputs, self.outputs, self.numpy_calls = inputs, outputs, numpy_calls
        self._calls = 0

    def __call__(self, *arrays: np.ndarray, data: Data = OWN_DATA) -> Any:
        self._calls += 1
        if (found := self.numpy.by_tape(*arrays, data=data)) is not None:
            return found
        if self._calls > self.numpy_calls:
            # Numba raises where NumPy gives NaN, and cannot compile every Op.
            with suppress(Exception):
                return self._numba(*arrays, data=data)
        return self.on_numpy(*arrays, data=data)

    def on_numpy(self, *arrays: np.ndarray, data: Data = OWN_DATA) -> Any:
        compiled = self.numpy
        try:
            return compiled(*arrays, data=data)
        except Exception as error:  # Each library, and each user's Op, has errors of its own.
            raise UndefinedError(str(error).partition("\n")[0]) from error

    def compile(self) -> None:
        """Switch now."""
        self._calls = self.numpy_calls

    @cached_property
    def _numba(self) -> Callable[..., Any]:
        return function(self.inputs, self.outputs, mode="NUMBA")

    @cached_property
    def numpy(self) -> Function:
        return function(self.inputs, self.outputs)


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
    output = rewrite_pregrad(graph.outputs[0])
    graph = FunctionGraph(outputs=[output], clone=True, copy_inputs=False, copy_orphans=False)
    rewrites = choose_first, complement_of_sigmoid, sigmoid_is_a_probability, subtract_data_first
    in2out(*rewrites).rewrite(graph)
    return graph.outputs[0]


def vectorize_over_draws(
    outputs: Sequence[Tensor], inputs: Mapping[str, Tensor]
) -> Callable[..., list[np.ndarray]]:
    """Return a function that evaluates the outputs for arrays with draws along the first axis."""
    batched = [pt.tensor(dtype=v.dtype, shape=(None, *v.type.shape)) for v in inputs.values()]
    try:
        graphs = vectorize_graph(list(outputs), dict(zip(inputs.values(), batched, strict=True)))
        together = function(batched, graphs)
    except Exception:  # Any Op may lack a batched form, and says so in its own way.
        together = None

    def one_by_one(arrays: list[np.ndarray], data: Data) -> list[np.ndarray]:
        single = function(list(inputs.values()), list(outputs))
        rows = [single(*map(np.asarray, draw), data=data) for draw in zip(*arrays, strict=True)]
        return [np.stack(column) for column in zip(*rows, strict=True)]

    def evaluate(draws: Values, data: Data = OWN_DATA) -> list[np.ndarray]:
        arrays = [np.asarray(draws[name], dtype=v.dtype) for name, v in inputs.items()]
        try:
            results = together(*arrays, data=data) if together else one_by_one(arrays, data)
        except ValueError:  # Shapes that differ between draws, as in rates[:k].
            results = one_by_one(arrays, data)
        return [
            np.broadcast_to(result, (len(arrays[0]), *result.shape[result.ndim - output.ndim :]))
            for result, output in zip(results, outputs, strict=True)
        ]

    return evaluate
