"""Turn PyTensor graphs into functions, paying for compilation only where it is earned back.

NumPy starts at once and takes a fraction of a millisecond a call. A small graph also has a tape,
which takes milliseconds to record and microseconds to run. Numba takes seconds to compile a graph,
which only sampling or a long search repays, and only where there is no tape.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pytensor
from numba.core.errors import NumbaError, NumbaWarning
from pymc.pytensorf import compile as compile_with_rngs
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.random.variable import RandomGeneratorSharedVariable
from pytensor.tensor.sharedvar import TensorSharedVariable

from mle_vs_bayes.errors import cause_of
from mle_vs_bayes.fit.backend.numpy_mode import NUMPY, ONCE, without_randomness
from mle_vs_bayes.fit.backend.tape import Tape, tapes_of

type Tensor = Any
type Values = Mapping[str, np.ndarray]
# Arrays to use in place of shared variables' own values, which are never changed.
type Data = Mapping[Tensor, np.ndarray]
# Takes a direction.
type Derivative = Callable[[np.ndarray], np.ndarray]

OWN_DATA: Data = {}
_TRUSTING = {"on_unused_input": "ignore", "trust_input": True}

# What PyMC and PyTensor raise for a graph that they cannot derive, rewrite or compile.
CANNOT_BUILD = (
    NotImplementedError,
    TypeError,
    ValueError,
    AttributeError,
    AssertionError,
    IndexError,
)
# On small data, about as many NumPy calls as one compilation costs.
NUMPY_CALLS = 10_000


class UndefinedError(ArithmeticError):
    """A graph cannot be evaluated at this point, as where a matrix is singular."""


def compile_graph(inputs: Sequence[Tensor], outputs: Any, **options: Any) -> Any:
    """Compile a function whose callers pass arrays of exactly the right type."""
    return compile_with_rngs(list(inputs), outputs, **_TRUSTING, **options)


def ignore_compiler_warnings() -> None:
    """Hide what Numba says of its fallbacks, and PyTensor of doing without its C backend."""
    warnings.simplefilter("ignore", NumbaWarning)
    for text in ("Numba will use object mode", "Loop fusion failed", "PyTensor could not link"):
        warnings.filterwarnings("ignore", text)


def function(
    inputs: Sequence[Tensor], outputs: Any, *, mode: Any = NUMPY, seed: int | None = None
) -> "Function":
    """Compile a function of the inputs and of a keyword `data`."""
    slots = {shared: shared.type() for shared in shared_inputs(outputs)}
    inputs = [*inputs, *slots.values()]
    if mode in (NUMPY, ONCE) and not shared_inputs(outputs, RandomGeneratorSharedVariable):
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
        """Evaluate it. Whatever an Op raises becomes an `UndefinedError`, with it as the cause."""
        inputs = [*arrays, *[value_of(v, data) for v in self._shared]]
        try:
            return self._compiled(*inputs)
        except MemoryError:
            raise
        except Exception as error:  # Each library, and each user's Op, has errors of its own.
            raise UndefinedError(cause_of(error)) from error

    def __getstate__(self) -> dict[str, object]:
        """A tape holds addresses, which mean nothing to another process."""
        return {name: value for name, value in vars(self).items() if name != "tape"}

    def taped(self, *arrays: np.ndarray, data: Data = OWN_DATA) -> Any:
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


def shared_inputs(outputs: Any, kind: type = TensorSharedVariable) -> list[Tensor]:
    roots = graph_inputs(outputs if isinstance(outputs, list) else [outputs])
    return [root for root in roots if isinstance(root, kind)]


class LazyJit:
    """A function that runs from a tape or, with none, on NumPy until compiling would be repaid.

    The switch comes after a fixed number of calls, never a time, so that results are repeatable.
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
        if self._calls > self.numpy_calls and self._numba:
            with suppress(UndefinedError):  # Numba raises where NumPy gives NaN.
                return self._numba(*arrays, data=data)
        return self.numpy(*arrays, data=data)

    def compile(self) -> None:
        """Switch now."""
        self._calls = self.numpy_calls

    @cached_property
    def _numba(self) -> Function | None:
        try:
            return function(self.inputs, self.outputs, mode="NUMBA")
        except (NumbaError, *CANNOT_BUILD):  # An Op has no such form.
            return None

    @cached_property
    def numpy(self) -> Function:
        return function(self.inputs, self.outputs)


def constant(tensors: Any) -> Any:
    """Evaluate a graph, or a list of them, that has no inputs."""
    with np.errstate(all="ignore"):
        return function([], tensors, mode=ONCE, seed=0)()
