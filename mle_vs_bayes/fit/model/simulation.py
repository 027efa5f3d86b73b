"""Random draws from a model: parameters from the prior, and data given the parameters."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pymc.pytensorf import find_rng_nodes, reseed_rngs
from pytensor.graph import FunctionGraph, node_rewriter
from pytensor.graph.rewriting.basic import in2out
from pytensor.tensor.random.basic import BinomialRV, MultinomialRV

from mle_vs_bayes.fit.graph.functions import Tensor, Values, function, substitute
from mle_vs_bayes.fit.graph.numpy_mode import ONCE
from mle_vs_bayes.fit.model.distributions import IMPROPER, family
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.unconstrained import UnconstrainedSpace

# What PyMC and NumPy raise when a distribution has no sampler or is given invalid parameters.
CANNOT_DRAW = (NotImplementedError, ValueError, TypeError, OverflowError, RuntimeError)


@node_rewriter([BinomialRV, MultinomialRV])
def _whole_trials(fgraph: FunctionGraph, node: Any) -> list[Tensor] | None:
    """`pm.Data` stores a Python int as a float, which NumPy refuses as a number of trials."""
    rng, size, trials, chance = node.inputs
    if not trials.dtype.startswith("float"):
        return None
    return node.op.make_node(rng, size, trials.astype("int64"), chance).outputs


_DRAWING = ONCE.register((in2out(_whole_trials), 61))


class Simulator:
    """Draws some of a model's random variables, given values for the parameters in `given`."""

    def __init__(
        self, factors: FactoredModel, outputs: Sequence[Tensor], given: Sequence[str]
    ) -> None:
        self._inputs = {name: factors.values[name] for name in given}
        fixed = {factors.model[name]: value for name, value in self._inputs.items()}
        graphs = substitute(list(outputs), fixed)
        self._draw: Callable[..., list[np.ndarray]] = function(
            list(self._inputs.values()), graphs, mode=_DRAWING
        )
        self._generators = find_rng_nodes(graphs)

    def seed(self, seed: int) -> None:
        reseed_rngs(self._generators, seed)

    def __call__(self, point: Values) -> list[np.ndarray]:
        arrays = [np.asarray(point[name], dtype=v.dtype) for name, v in self._inputs.items()]
        return self._draw(*arrays)


class PriorSampler:
    """Draws the parameters from their prior, within the ranges that `space` gives them."""

    def __init__(self, space: UnconstrainedSpace) -> None:
        factors = space.factors
        self._space = space
        self.acceptance = 0.0
        self.improper = [n for n in factors.values if family(factors.model[n]) in IMPROPER]
        self._names = list(factors.values)
        outputs = [factors.model[name] for name in self._names]
        self._simulate = Simulator(factors, outputs, self.improper)

    def draws(self, count: int, seed: int, *, attempts: int) -> list[dict[str, np.ndarray]]:
        """Return up to `count` draws. Parameters with improper priors stay at their start."""
        self._simulate.seed(seed)
        kept: list[dict[str, np.ndarray]] = []
        for tried in range(1, attempts + 1):
            try:
                values = self._simulate(self._space.factors.start)
            except CANNOT_DRAW:
                break
            point = dict(zip(self._names, values, strict=True))
            # A prior that was cut to a range, or to an ordering, is drawn from by rejection.
            if not np.isnan(self._space.unconstrain(point)).any():
                kept.append(point)
                self.acceptance = len(kept) / tried
                if len(kept) == count:
                    break
        return kept
