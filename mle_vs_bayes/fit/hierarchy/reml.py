"""REML's estimates of the variances, which other software prints, for the reader to compare.

The restricted likelihood integrates the coefficients out too, under flat weights.
"""

import numpy as np

from mle_vs_bayes.fit.backend.caching import once_per_model
from mle_vs_bayes.fit.backend.dependence import dependents
from mle_vs_bayes.fit.backend.linearity import is_linear
from mle_vs_bayes.fit.hierarchy.integrals.normal import NormalIntegral, NormalModel, means_and_sds
from mle_vs_bayes.fit.hierarchy.joint import Joint
from mle_vs_bayes.fit.hierarchy.likelihood import MarginalLikelihood
from mle_vs_bayes.numerics.differences import by_differences
from mle_vs_bayes.numerics.log_density import Array, LogDensity, curvature_at
from mle_vs_bayes.numerics.optimise.ascent import maximise
from mle_vs_bayes.numerics.sparse.patterns import TooDenseError


def restricted_estimates(likelihood: MarginalLikelihood, x: Array) -> dict[str, float]:
    """Climb from the MLE `x`. There are none unless the model is linear, normal and full rank."""
    if not (likelihood.integral and likelihood.integral.exact):
        return {}
    if (model := _restricted_model(likelihood)) is None:
        return {}
    try:
        integral = NormalIntegral(model, likelihood.data)
    except TooDenseError:
        return {}
    space, free = likelihood.space, np.zeros(x.size, dtype=bool)
    for name in model.joint.flat:
        free[space.slices[name]] = True
    count, whole = int(free.sum()), likelihood.over_x(integral).evaluate

    def lift(part: Array) -> Array:
        point = x.copy()
        point[~free] = part
        return point

    def evaluate(part: Array) -> tuple[float, Array]:
        value, gradient = whole(lift(part))
        return value, gradient[~free]

    def covariance_at(part: Array) -> Array:
        found = integral.conditional(likelihood.theta(lift(part)))
        if found is None:
            return np.full((count, count), np.nan)
        axes = (np.arange(found[0].size) == i for i in range(count))
        return np.array([found[1].solve(axis)[:count] for axis in axes])

    logp = by_differences(evaluate, space.max_step[~free])
    # A spread that is 0 by maximum likelihood need not be here, so it starts clear of its bound.
    start, inward = x[~free], np.sign(likelihood.start - x)[~free]
    peak = maximise(logp, start + inward * np.log(np.maximum(_log_widths(logp, start), 1)))
    covariance = covariance_at(peak.x)
    errors = np.sqrt(np.diag(covariance))
    if not (peak.converged and np.isfinite(errors).all()):
        return {}
    if np.linalg.cond(covariance / np.outer(errors, errors)) > 1e13:
        return {}
    values = likelihood.quantity_values(lift(peak.x)).tolist()
    variances = set(space.continuous) - set(model.joint.flat)
    return {
        q.name: value
        for q, value in zip(likelihood.quantities, values, strict=True)
        if q not in likelihood.constants and q.inputs and set(q.inputs) <= variances
    }


def _log_widths(logp: LogDensity, x: Array) -> Array:
    """Return the width of the peak along each log or logit, and 0 along the other coordinates."""
    return curvature_at(logp, x, logp.evaluate(x)[1]).scales * logp.is_transformed


@once_per_model
def _restricted_model(likelihood: MarginalLikelihood) -> NormalModel | None:
    """Take as coefficients the unbounded parameters that are linear along with the effects."""
    joint, space, flat = likelihood.joint, likelihood.space, []
    found = means_and_sds(joint) or []
    others = [joint.expand(t) for t in joint.effect_terms] + [sd for _, _, sd in found]
    linear = [form.coordinates for form in joint.forms.values()]
    for name in (name for name in space.continuous if space.transforms[name] is None):
        value = joint.factors.values[name]
        in_means_alone = dependents(others, [value]).isdisjoint(others)
        if in_means_alone and all(is_linear(mean, [*linear, value]) for _, mean, _ in found):
            flat.append(name)
            linear.append(value)
    if not flat:
        return None
    wider = Joint(joint.factors, joint.latent, joint.outer, flat)
    return NormalModel(wider, likelihood.integrator.trials, means_and_sds(wider) or [])
