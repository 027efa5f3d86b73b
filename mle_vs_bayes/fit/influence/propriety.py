"""Which parameters cannot be given a flat prior, because the posterior would be improper."""

from collections.abc import Collection

import numpy as np

from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.fit.model.quantities import Quantity
from mle_vs_bayes.numerics.log_density import Array, LogDensity
from mle_vs_bayes.numerics.tails import MOST_TAILS_FOLLOWED, tail_diverges
from mle_vs_bayes.results.comparison import Estimate

# The margin on the power by which a group SD's profile falls, as read from its last traced points.
POWER_MARGIN = 0.3

# A variable's name, and an index into it in C order.
type Element = tuple[str, int]


def unbounded(likelihood: Likelihood, mle: MLEFit) -> set[Element]:
    """Find those whose likelihood does not die away over an infinite range."""
    space, rows = likelihood.space, _rows(likelihood, mle)
    found = {
        (quantity.variable, quantity.index)
        for quantity, estimate in rows
        if quantity.variable in space.slices and np.isinf([estimate.lower, estimate.upper]).any()
    }
    # A parameter that has no row of its own shows in those that are derived from it.
    behind = {name for q, e in rows if e.status == "infinite" for name in q.inputs}
    hidden = _coordinates(likelihood).keys() - {(q.variable, q.index) for q, _ in rows}
    found |= {element for element in hidden if element[0] in behind and _open(likelihood, element)}
    if space.discrete and space.states is not None:
        unused = unused_coordinates(likelihood, mle, space.states).any(axis=0)
        found |= {
            e for e, i in _coordinates(likelihood).items() if unused[i] and _open(likelihood, e)
        }
    return found


def unused_coordinates(likelihood: Likelihood, mle: MLEFit, states: Array) -> Array:
    """Mark, for each discrete state, the coordinates that the likelihood then does not use."""
    x = likelihood.space.unconstrain_inside(mle.points[0])
    nearby = x + 1e-3 * (1 + np.abs(x)) * np.random.default_rng(0).normal(size=x.size)
    found = [likelihood.logp(state).evaluate(nearby) for state in states]
    return np.array([(gradient == 0) & np.isfinite(value) for value, gradient in found])


def flat_density(likelihood: Likelihood, state: Array) -> LogDensity:
    """Return the posterior under flat priors, in the likelihood's coordinates."""
    logp = likelihood.logp(state)
    jacobian = likelihood.objective(likelihood.space.log_jacobian).logp(state, data=likelihood.data)

    def evaluate(x: Array) -> tuple[float, Array]:
        (one, slope), (other, more) = logp.evaluate(x), jacobian.evaluate(x)
        return one + other, slope + more

    return LogDensity(
        evaluate, lambda x, v: logp.neg_hvp(x, v) + jacobian.neg_hvp(x, v), logp.max_step
    )


def diverging(
    likelihood: Likelihood, mle: MLEFit, x: Array, scales: Array, known: Collection[Element]
) -> set[Element]:
    """Follow the flat posterior's tails out from `x`, and find those that hold infinite mass."""
    space = likelihood.space
    if likelihood.costly:
        return _few_groups(likelihood, mle)
    flat = flat_density(likelihood, mle.state)
    candidates = [(e, i) for e, i in _coordinates(likelihood).items() if e not in known]

    def among(*, transformed: bool) -> set[Element]:
        chosen = [(e, i) for e, i in candidates if space.is_transformed[i] == transformed]
        return {
            element
            for element, i in chosen[:MOST_TAILS_FOLLOWED]
            if any(tail_diverges(flat, x, i, sign, max(scales[i], abs(x[i]))) for sign in (-1, 1))
        }

    # A mean's tail diverges with its scale's, and is tamed by that scale's prior.
    return among(transformed=True) or among(transformed=False)


def _few_groups(likelihood: Likelihood, mle: MLEFit) -> set[Element]:
    """Read a marginal likelihood's tails off its profiles, since far out the integral gives way.

    With G groups, a group SD's profile falls like its power -G, and each coefficient that compares
    them gives one power back. So a flat prior needs two groups to spare (Gelman, 2006).
    """
    found, coordinates, strata = set(), _coordinates(likelihood), mle.strata
    too_few = strata.sizes[:-1][strata.dofs[:-1] == 1].max(initial=2) if strata else 2
    for quantity, estimate in _rows(likelihood, mle):
        element, curve = (quantity.variable, quantity.index), estimate.likelihood
        is_scale = element in coordinates and likelihood.space.bounds(*element) == (0, np.inf)
        if is_scale and len(curve.x) > 2:
            rise, run = (np.diff(np.log(values[-2:]))[0] for values in (curve.y, curve.x))
            found |= {element} if rise / run > -too_few - POWER_MARGIN else set()
    return found


def _rows(likelihood: Likelihood, mle: MLEFit) -> list[tuple[Quantity, Estimate]]:
    """The likelihood may have another table than the one that was fitted."""
    estimates = {estimate.name: estimate for estimate in mle.result.estimates}
    return [(q, estimates[q.name]) for q in likelihood.quantities if q.name in estimates]


def coordinates_of(likelihood: Likelihood, elements: Collection[Element]) -> list[int]:
    return [i for element, i in _coordinates(likelihood).items() if element in elements]


def _coordinates(likelihood: Likelihood) -> dict[Element, int]:
    space, start = likelihood.space, likelihood.factors.start
    return {
        (name, index): coordinate
        for name in space.continuous
        for index in range(start[name].size)
        if (coordinate := space.coordinate(name, index)) is not None
    }


def _open(likelihood: Likelihood, element: Element) -> bool:
    return bool(np.isinf(likelihood.space.bounds(*element) or 0.0).any())
