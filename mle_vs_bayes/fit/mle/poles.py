"""Where a derived row divides by something that the data allow to be 0 (Fieller, 1954).

Such a row takes huge values of both signs at one fit, which no trace from the peak can reach.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt

from mle_vs_bayes.fit.backend.caching import once_per_model
from mle_vs_bayes.fit.backend.dependence import denominators
from mle_vs_bayes.fit.backend.graphs import inputs_of
from mle_vs_bayes.fit.backend.objective import Objective
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.optimise.quadratic import QuadraticApproximation
from mle_vs_bayes.numerics.profile.constrained import maximise_at
from mle_vs_bayes.numerics.profile.targets import Derived

# In standard errors of the denominator: how far off a pole is sought, and how near it is tried.
FARTHEST, NEAR = 12.0, np.array([1e-3, 1e-6])


@dataclass(frozen=True)
class Pole:
    """The best fit on one side of a pole, where the row heads for `limit`."""

    x: Array
    limit: float


def poles(
    likelihood: Likelihood,
    position: int,
    peak: QuadraticApproximation,
    state: Array,
    deviance: float = np.inf,
) -> Iterator[Pole]:
    """Find those that can be reached from the peak within a `deviance`."""
    logp = likelihood.logp(state)
    for denominator in _denominators(likelihood, position, state):
        at, normal = denominator.evaluate(peak.x)
        along = peak.factor @ (peak.factor.T @ normal)
        error = np.sqrt(along @ normal)
        if not abs(at) < FARTHEST * error:
            continue
        found = maximise_at(logp, peak, denominator, 0.0, peak.x, peak.value - deviance / 2)
        if found is None or found.limit:
            continue
        for side in (-1, 1):
            far, near = found.x + side * np.outer(NEAR, along / error)
            before, after = (likelihood.quantity_values(x, state)[position] for x in (far, near))
            if abs(after) > 10 * abs(before):  # Or else the numerator is 0 there too.
                yield Pole(far, np.copysign(np.inf, after))


def _denominators(likelihood: Likelihood, position: int, state: Array) -> Iterator[Derived]:
    quantity = likelihood.quantities[position]
    chosen = np.asarray(quantity.index, dtype="int64")
    for objective in _compiled_denominators(likelihood, quantity.variable):
        yield Derived(objective.logp(state, chosen, data=likelihood.data))


@once_per_model
def _compiled_denominators(likelihood: Likelihood, variable: str) -> list[Objective]:
    """Each takes the index of one of the variable's elements."""
    factors, index = likelihood.factors, pt.lscalar("index")
    row = factors.expression(variable)
    if not (found := [d for d in denominators([row]) if inputs_of([d], factors.values)]):
        return []
    shape, *shapes = (value.shape for value in factors.evaluate([row, *found], factors.start))
    return [
        likelihood.objective(pt.broadcast_to(d, shape or own).ravel()[index], [index])
        for d, own in zip(found, shapes, strict=True)
        if own == shape or np.prod(own) == 1
    ]
