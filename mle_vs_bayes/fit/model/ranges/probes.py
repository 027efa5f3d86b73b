"""Evaluate part of a model at a few seeded points, to see where and how it is defined."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice

import numpy as np
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph.traversal import ancestors

from mle_vs_bayes.fit.backend.dependence import denominators
from mle_vs_bayes.fit.backend.functions import Tensor, UndefinedError, Values, function
from mle_vs_bayes.fit.backend.graphs import inputs_of, stabilised, total
from mle_vs_bayes.fit.backend.numpy_mode import ONCE
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.families import integer_range
from mle_vs_bayes.fit.model.transforms import Ends, is_elementwise, within
from mle_vs_bayes.numerics.log_density import Array

# SDs on a log or logit scale, or relative to the start. Small ones serve where large ones overflow.
JITTERS = (0.5, 1.0, 0.5, 2.0, 0.1, 0.01, 4.0, 1e-4)
# A symmetry leaves the log density the same up to rounding, and at more points than chance would.
INVARIANCE_RTOL, INVARIANCE_POINTS = 1e-11, 3

type Evaluate = Callable[[Values], list[Array]]


def with_element(point: Values, name: str, index: int | slice, value: float | Array) -> Values:
    """Return a point with another value for one element, or for a slice of them."""
    array = np.array(point[name], dtype=float)
    array.flat[index] = value
    return {**point, name: array}


class Probe:
    """Evaluates some terms of a model at points that are within the priors' `supports`."""

    def __init__(
        self, factors: FactoredModel, terms: Sequence[Tensor], supports: Mapping[str, Ends]
    ) -> None:
        self.factors, self.terms, self._supports = factors, terms, supports
        self._found: list[tuple[Values, float]] = []
        self._untried = self.scattered(JITTERS * 8)

    def logp(self, point: Values) -> float:
        """Return the log density: -inf where the data are impossible, NaN where it is undefined."""
        evaluate = self._logp_and_checks
        try:
            logp, *checks = evaluate(*self.factors.arrays(point))
        except UndefinedError:
            return np.nan
        return float(logp) if all(map(np.all, checks)) else np.nan

    def points(self) -> Iterator[tuple[Values, float]]:
        """Yield the points at which the terms are defined, always the same, with their logp."""
        yield from list(self._found)
        for point in self._untried:
            if not np.isnan(logp := self.logp(point)):
                self._found.append((point, logp))
                yield point, logp

    def is_invariant_under(
        self, image: Callable[[Values], Values], rtol: float = INVARIANCE_RTOL
    ) -> bool:
        """Is the log density the same at each of a few points and at its image?"""
        finite = (pair for pair in self.points() if np.isfinite(pair[1]))
        points = list(islice(finite, INVARIANCE_POINTS))
        return bool(points) and all(
            abs(self.logp(image(point)) - logp) <= rtol * abs(logp) for point, logp in points
        )

    def scattered(self, jitters: Sequence[float]) -> Iterator[Values]:
        """Yield a random point around the start for each SD in `jitters`."""
        factors, rng = self.factors, np.random.default_rng(0)
        for jitter in jitters:
            yield {name: self._jittered(name, jitter, rng) for name in factors.values}

    def function(self, outputs: Sequence[Tensor]) -> Evaluate:
        evaluate = function(list(self.factors.values.values()), list(outputs), mode=ONCE)
        return lambda point: evaluate(*self.factors.arrays(point))

    def denominators(self, name: str) -> Evaluate | None:
        """Return a function for those of the terms' denominators that depend on a variable."""
        variable = {name: self.factors.values[name]}
        found = [tensor for tensor in denominators(self.terms) if inputs_of([tensor], variable)]
        return self.function(found) if found else None

    def _jittered(self, name: str, jitter: float, rng: np.random.Generator) -> Array:
        model, start = self.factors.model, self.factors.start[name]
        if self.factors.is_discrete([name]):
            ends = integer_range(model[name], model)
            return start if ends is None else rng.integers(ends[0], ends[1] + 1, start.shape)
        if name not in self._supports:
            return start
        (lower, upper), noise = self._supports[name], jitter * rng.normal(size=start.shape)
        start = within(start, (lower, upper))
        if not is_elementwise(model.rvs_to_transforms[model[name]]):
            noise[...] = jitter * rng.normal() / 2  # One move for all keeps them in order.
        below, above = (start - lower) * np.exp(noise), (upper - start) * np.exp(-noise)
        return np.select(
            [np.isfinite(below + above), np.isfinite(below), np.isfinite(above)],
            [lower + (upper - lower) * below / (below + above), lower + below, upper - above],
            start + noise * np.where(start == 0, 1.0, np.abs(start)),
        )

    @cached_property
    def _logp_and_checks(self) -> Callable[..., list[Array]]:
        factors = self.factors
        own = list(self.terms) == list(factors.likelihood_terms.values())
        logp = factors.log_likelihood if own else stabilised(total(self.terms))
        checks = [
            condition
            for tensor in ancestors(self.terms)
            if tensor.owner and isinstance(tensor.owner.op, CheckParameterValue)
            for condition in tensor.owner.inputs[1:]
        ]
        return function(list(factors.values.values()), [logp, *checks], mode=ONCE)
