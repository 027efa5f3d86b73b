"""The answer for a discrete parameter, in likelihoods and probabilities."""

import math

from mle_vs_bayes.render.comparison.parameters import Parameter
from mle_vs_bayes.render.page.numbers import exact, probability
from mle_vs_bayes.render.page.phrases import sentences

_SWITCH = (
    "It decides which other parameters are in use, so that probability rests on how widely their "
    "priors are spread, however many data there are."
)


def discrete_answer(p: Parameter, *, with_posterior: bool) -> str:
    if not (with_posterior and p.marginal.probabilities.x):
        return _likelihood(p)
    return sentences(_likelihood(p), _posterior(p), _SWITCH * p.marginal.switches)


def _likelihood(p: Parameter) -> str:
    curve, subject = p.estimate.likelihood, p.subject
    rivals = [(y, x) for x, y in zip(curve.x, curve.y, strict=True) if x != p.estimate.value]
    opening = f"The data alone favour {subject} = {p.mle()}"
    if not rivals:
        return f"{opening}."
    relative, rival = max(rivals)
    if relative < 1e-300:
        return f"{opening}: its likelihood dwarfs that of every other value."
    if math.isclose(relative, 1):
        return f"The data alone fit {subject} = {p.mle()} and {p.value(rival)} equally well."
    ratio = exact(1 / relative, 3) if relative < 0.99 else "barely more than 1"
    return f"{opening}: its likelihood is {ratio} times that of the runner-up, {p.value(rival)}."


def _posterior(p: Parameter) -> str:
    m, mle = p.marginal, p.estimate.value
    posterior = dict(zip(m.probabilities.x, m.probabilities.y, strict=True))
    prior = dict(zip(m.prior_curve.x, m.prior_curve.y, strict=True))
    best = max(posterior, key=posterior.__getitem__)
    winner = f"most probable value is {p.value(best)}, at {probability(posterior[best])}"
    if mle not in prior:
        return f"With the prior, the {winner}."
    change = (
        f"The probability of {p.mle()} goes from {probability(prior[mle])} under the prior to "
        f"{probability(posterior.get(mle, 0))} under the posterior"
    )
    return f"{change}." if best == mle else f"{change}, whose {winner}."
