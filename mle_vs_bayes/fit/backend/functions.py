"""Turn PyTensor graphs into functions that run on NumPy, and so start at once."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor
from numba.core.errors import NumbaWarning
from pymc.pytensorf import compile as compile_with_rngs
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.random.variable import RandomGeneratorSharedVariable
from pytensor.tensor.sharedvar import TensorSharedVariable

from mle_vs_bayes.errors import cause_of
from mle_vs_bayes.fit.backend.numpy_mode import NUMPY, ONCE, without_randomness
from mle_vs_bayes.fit.backend.recorder import tapes_of
from mle_vs_bayes.fit.backend.tape import Tape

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
# A tape beats NumPy's whole-array loops up to this length, or this much for each node of its graph.
SHORT, STEPS_PER_NODE = 150_000, 3000
# Specialising for real data, whose rows repeat, often shortens a tape this many times.
SHORTENING = 4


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
    return Function(compiled, list(slots))


class Function:
    """A compiled graph, whose last inputs are the `shared` variables."""

    # The identities of what last gave too long a tape, which is slow to find, and those things.
    _refused: tuple[object, object] = (None, None)

    def __init__(self, compiled: Any, shared: Sequence[Tensor]) -> None:
        self._compiled, self._shared = compiled, shared

    def __call__(self, *arrays: np.ndarray, data: Data = OWN_DATA) -> Any:
        """Evaluate it. Whatever an Op raises becomes an `UndefinedError`, with it as the cause."""
        inputs = [*arrays, *[value_of(v, data) for v in self._shared]]
        try:
            return self._compiled(*inputs)
        except MemoryError:
            raise
        except Exception as error:  # Each library, and each user's Op, has errors of its own.
            raise UndefinedError(cause_of(error)) from error

    def tape(
        self,
        arrays: Sequence[np.ndarray],
        varying: int,
        data: Data = OWN_DATA,
        longest: int = 0,
    ) -> Tape | None:
        """Return a tape of the first few inputs, with the others and the data held, if it can.

        By default, the `longest` is as slow as NumPy would be.
        """
        inputs = [*arrays, *[value_of(v, data) for v in self._shared]]
        by_nodes = STEPS_PER_NODE * len(self._compiled.maker.fgraph.apply_nodes)
        longest = longest or max(SHORT, by_nodes)
        whole = self._tapes(inputs, max(longest, SHORTENING * by_nodes))
        held = [array for array in inputs[varying:] if array.size > 1]
        key = (id(whole), longest, *map(id, held))
        if whole is None or key == self._refused[0]:
            return None
        if (tape := whole.specialised(inputs, varying)).length <= longest:
            return tape
        self._refused = key, (whole, held)
        return None

    @cached_property
    def _tapes(self) -> Callable[[Sequence[np.ndarray], int], Tape | None]:
        return tapes_of(self._compiled.maker.fgraph)

    def __getstate__(self) -> dict[str, object]:
        """A tape holds addresses, which mean nothing to another process."""
        return {"_compiled": self._compiled, "_shared": self._shared}


def value_of(shared: Tensor, data: Data) -> np.ndarray:
    return data[shared] if shared in data else shared.get_value(borrow=True)


def shared_inputs(outputs: Any, kind: type = TensorSharedVariable) -> list[Tensor]:
    roots = graph_inputs(outputs if isinstance(outputs, list) else [outputs])
    return [root for root in roots if isinstance(root, kind)]


def constant(tensors: Any) -> Any:
    """Evaluate a graph, or a list of them, that has no inputs."""
    with np.errstate(all="ignore"):
        return function([], tensors, mode=ONCE, seed=0)()
