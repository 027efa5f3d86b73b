"""Estimates of discrete parameters, whose profile likelihood is a maximum in each state."""

from dataclasses import replace

import numpy as np

from mle_vs_bayes.fit import reasons
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.likelihood.cutoffs import Cutoff
from mle_vs_bayes.fit.mle.optima import SAME_LOGP, LocalMaximum, Optima
from mle_vs_bayes.fit.model.families import family
from mle_vs_bayes.fit.model.ranges.supports import ranges_of
from mle_vs_bayes.numerics.optimise.ascent import maximise
from mle_vs_bayes.results.comparison import Curve, Estimate


def discrete_estimate(
    likelihood: Likelihood, optima: Optima, cutoff: Cutoff, position: int
) -> Estimate:
    """Estimate a row that depends on discrete parameters alone."""
    best = optima.best
    states = likelihood.space.states
    assert states is not None
    relative = dict.fromkeys(
        (float(likelihood.quantity_values(best.peak.x, state)[position]) for state in states),
        0.0,
    )
    for maximum in (best, *optima.local_maxima):
        value = float(likelihood.quantity_values(maximum.peak.x, maximum.state)[position])
        relative[value] = max(relative[value], float(np.exp(maximum.peak.value - best.peak.value)))
    remarks = [reasons.DISCRETE]
    for spike in optima.unsettled:
        value = float(likelihood.quantity_values(spike.peak.x, spike.state)[position])
        if not relative.get(value):
            relative.pop(value, None)  # Its likelihood is unknown, which is not to say 0.
        remarks[1:] = [reasons.spiked_state(state_text(likelihood, spike))]
    values = sorted(relative)
    highest = [value for value in values if relative[value] > 1 - SAME_LOGP]
    supported = [v for v in values if relative[v] > np.exp(-cutoff.deviance / 2)]
    estimate = Estimate(
        likelihood.quantities[position].name,
        "ok",
        highest[0],
        lower=supported[0],
        upper=supported[-1],
        reason=" ".join(remarks),
        likelihood=Curve(tuple(values), tuple(relative[value] for value in values)),
        discrete=True,
    )
    if len(highest) > 1:
        return replace(estimate, status="unidentified", value=np.nan, reason=reasons.TIED)
    return _cut_by_listing(likelihood, optima, cutoff, position, estimate)


def _cut_by_listing(
    likelihood: Likelihood, optima: Optima, cutoff: Cutoff, position: int, estimate: Estimate
) -> Estimate:
    """Say so if the likelihood is still high just past the ends of a DiscreteUniform."""
    best = optima.best
    space, quantity = likelihood.space, likelihood.quantities[position]
    if quantity.variable not in space.discrete:
        return estimate
    if family(likelihood.factors.model[quantity.variable]) != "DiscreteUniform":
        return estimate
    listed, point = estimate.likelihood.x, space.constrain(best.peak.x, best.state)
    defined = ranges_of(likelihood.factors).integers(quantity.variable)
    for last, end, step, limit in zip(
        (listed[0], listed[-1]), (estimate.lower, estimate.upper), (-1, 1), defined, strict=True
    ):
        if end != last or limit.flat[quantity.index] == last:
            continue
        moved = np.array(point[quantity.variable])
        moved.flat[quantity.index] = last + step
        beyond = likelihood.logp(space.state_of(point | {quantity.variable: moved}))
        drop = best.peak.value - maximise(beyond, best.peak.x).value
        if drop < -SAME_LOGP:
            return replace(
                estimate, status="boundary", reason=reasons.MAXIMUM_BEYOND_SUPPORT.format(last)
            )
        if 2 * drop < cutoff.deviance:
            reason = f"{estimate.reason} {reasons.INTERVAL_BEYOND_SUPPORT.format(last)}"
            estimate = replace(estimate, reason=reason)
    return estimate


def state_text(likelihood: Likelihood, maximum: LocalMaximum) -> str:
    space = likelihood.space
    point = space.constrain(maximum.peak.x, maximum.state)
    return ", ".join(f"{name} = {point[name].tolist()}" for name in space.discrete)
