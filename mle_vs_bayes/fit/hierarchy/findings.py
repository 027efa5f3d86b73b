"""The sentences that the integrals leave in a result."""

from math import isfinite

NO_INTEGRAL = (
    "The latent variables could not be integrated out: too many of them are tied to each other, or "
    "their density has no second derivative. latent=[] fits them as free unknowns instead."
)
DISCRETE_IN_HIERARCHY = (
    "The latent variables cannot be integrated out of a model with the discrete variable {!r}. Sum "
    "it out by hand, as pm.Mixture does."
)
PRIOR_ON_EFFECTS = (
    "The prior {!r} depends on the latent variable {!r}, which therefore cannot be integrated out "
    "of the likelihood alone."
)
NO_NOISE = (
    "The group effects fit every observation exactly, so the likelihood has no bound. This is near "
    "the estimate's limit, and no interval can be given."
)
UNSETTLED = (
    "No maximum was found, because the integral over the group effects would not settle. That "
    "happens when a group SD grows without limit, or when the noise's density has a kink, as "
    "Laplace's has."
)
SEPARATED = (
    "No maximum was found. The group effects can predict every outcome, as when no group has both, "
    "so a group SD grows until they can no longer be integrated out accurately."
)
NO_CURVATURE = (
    "The peak's curvature could not be measured, so there is no standard error and the numbers "
    "may be rough. If a predictor lies far from 0, as years do, centre it."
)
ROUGH_END = (
    "An end of its interval lies where a group SD is too large for the group effects to be "
    "integrated out accurately, so that end is rough."
)
EXACT_INTEGRAL = "The group effects were integrated out exactly."


def quadrature(nodes: int, error: float, *, settled: bool) -> str:
    method = f"The group effects were integrated out by adaptive quadrature with {nodes} nodes"
    if settled:
        return f"{method}, and more nodes no longer change the log-likelihood."
    if not isfinite(error):
        return f"{method}, whose error could not be measured."
    return f"{method}, which had not settled: more change the log-likelihood by {error:.2g}."


def laplace(error: float, mcse: float) -> str:
    method = "The group effects were integrated out by Laplace's approximation."
    if not isfinite(error):
        return (
            f"{method} A check by importance sampling was itself unreliable, so the size of the "
            "error is unknown."
        )
    return (
        f"{method} Importance sampling puts the true log-likelihood {abs(error):.2g} "
        f"{'higher' if error > 0 else 'lower'} at these estimates, give or take {mcse:.1g}."
    )
