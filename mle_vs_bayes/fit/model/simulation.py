"""Random draws from a model: parameters from the prior, and data given the parameters."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from pymc.pytensorf import find_rng_nodes, reseed_rngs
from pytensor.graph import FunctionGraph, node_rewriter
from pytensor.graph.rewriting.basic import in2out
from pytensor.tensor.random.basic import BinomialRV, MultinomialRV

from mle_vs_bayes.fit.backend.functions import Tensor, UndefinedError, Values, function
from mle_vs_bayes.fit.backend.graphs import substitute
from mle_vs_bayes.fit.backend.numpy_mode import ONCE
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.families import facts
from mle_vs_bayes.fit.model.unconstrained import UnconstrainedSpace

# Caps the memory of the prior's draws, so a model with many latent effects gets fewer.
MOST_NUMBERS = 11_000_000


@node_rewriter([BinomialRV, MultinomialRV])
def _integer_trials(fgraph: FunctionGraph, node: Any) -> list[Tensor] | None:
    """`pm.Data` stores a Python int as a float, which NumPy refuses as a number of trials."""
    rng, size, trials, p = node.inputs
    if not trials.dtype.startswith("float"):
        return None
    return node.op.make_node(rng, size, trials.astype("int64"), p).outputs


_DRAW_MODE = ONCE.register((in2out(_integer_trials), 61))


class SimulationError(Exception):
    """A distribution has no sampler, or could not draw with these parameters."""


class Simulator:
    """Draws some of a model's random variables, given values for the parameters in `given`."""

    def __init__(
        self, factors: FactoredModel, outputs: Sequence[Tensor], given: Sequence[str]
    ) -> None:
        self._inputs = {name: factors.values[name] for name in given}
        fixed = {factors.model[name]: value for name, value in self._inputs.items()}
        graphs = substitute(list(outputs), fixed)
        self._draw: Callable[..., list[np.ndarray]] = function(
            list(self._inputs.values()), graphs, mode=_DRAW_MODE
        )
        self._data = factors.data
        self._generators = find_rng_nodes(graphs)

    def seed(self, seed: int) -> None:
        reseed_rngs(self._generators, seed)

    def __call__(self, point: Values) -> list[np.ndarray]:
        arrays = [np.asarray(point[name], dtype=v.dtype) for name, v in self._inputs.items()]
        try:
            return self._draw(*arrays, data=self._data)
        except UndefinedError as error:
            raise SimulationError(error) from error


class PriorSampler:
    """Draws parameters from their prior, by rejection outside the supports in `space`.

    Those that are `held`, by default the ones with improper priors, keep the values given.
    """

    def __init__(self, space: UnconstrainedSpace, held: Sequence[str] | None = None) -> None:
        factors, self._space = space.factors, space
        improper = [name for name in factors.values if facts(factors.model[name]).improper]
        self.held = improper if held is None else held
        self.drawn = [name for name in factors.values if name not in self.held]
        self._simulate = Simulator(factors, [factors.model[n] for n in self.drawn], self.held)

    def attempts(self, given: Values, seed: int, count: int) -> Iterator[Values | None]:
        """Yield draws, with None for each that a range or an ordering rejects."""
        limited = [part for name, part in self._space.slices.items() if name in self.drawn]
        self._simulate.seed(seed)
        for _ in range(count):
            point = {**given, **dict(zip(self.drawn, self._simulate(given), strict=True))}
            x = self._space.unconstrain(point)
            yield None if any(np.isnan(x[part]).any() for part in limited) else point

    def draws(self, count: int, seed: int, *, attempts: int) -> tuple[list[Values], float]:
        """Return up to `count` draws, and the acceptance rate."""
        kept, acceptance = [], 0.0
        count = min(count, MOST_NUMBERS // self._space.factors.size)
        with suppress(SimulationError):
            for tried, point in enumerate(self.attempts(self._space.factors.start, seed, attempts)):
                if point:
                    kept.append(point)
                    acceptance = len(kept) / (tried + 1)
                if len(kept) == count:
                    break
        return kept, acceptance
