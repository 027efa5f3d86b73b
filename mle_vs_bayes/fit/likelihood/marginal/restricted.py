"""REML, which lets a normal response's coefficients allow for few groups.

The restricted likelihood integrates the coefficients out too, under flat weights. Its estimates of
the variances give each coefficient a standard error, and their uncertainty gives that its degrees
of freedom (Satterthwaite, 1946). In a balanced design the result is the exact t interval.
"""

from dataclasses import dataclass

import numpy as np

from mle_vs_bayes.fit.graph.dependence import moving_variables
from mle_vs_bayes.fit.graph.linearity import is_linear
from mle_vs_bayes.fit.likelihood.marginal.likelihood import MarginalLikelihood
from mle_vs_bayes.fit.likelihood.marginal.normal import NormalIntegral, NormalModel, means_and_sds
from mle_vs_bayes.fit.model.joint import Joint
from mle_vs_bayes.numerics.ascent import maximise
from mle_vs_bayes.numerics.differences import by_differences
from mle_vs_bayes.numerics.log_density import Array, LogDensity, curvature_at, restricted
from mle_vs_bayes.numerics.sparsity import TooDenseError

# As a share of a standard error, the step for the slope of a coefficient's variance.
STEP = 1e-3
# Next to a spread this uncertain, in its log, lies 0: it is known, for the degrees of freedom.
WIDEST = 1e3


@dataclass(frozen=True)
class RestrictedFit:
    """The restricted maximum `x`, in the likelihood's space, and the coefficients' covariance.

    `free` marks the coordinates of the variables named in `coefficients`. `changes` is how their
    covariance changes over one standard error, along each of the `axes` of the variances.
    """

    x: Array
    coefficients: tuple[str, ...]
    free: Array
    covariance: Array
    changes: Array
    axes: Array

    def variance_and_dof(self, weights: Array) -> tuple[float, float]:
        """For a weighted sum of the coefficients."""
        variance = weights @ self.covariance @ weights
        spread = np.sum((self.changes @ weights @ weights) ** 2)
        return float(variance), float(2 * variance**2 / spread)


def fit_restricted(likelihood: MarginalLikelihood, x: Array) -> RestrictedFit | None:
    """Climb from the MLE `x`. Returns None unless the model is linear, normal and of full rank."""
    if not isinstance(likelihood.integral, NormalIntegral):
        return None
    if NormalModel not in likelihood.compiled:
        likelihood.compiled[NormalModel] = _restricted_model(likelihood)
    if (model := likelihood.compiled[NormalModel]) is None:
        return None
    try:
        integral = NormalIntegral(model, likelihood.data)
    except TooDenseError:
        return None
    space, free = likelihood.space, np.zeros(x.size, dtype=bool)
    for name in model.joint.flat:
        free[space.slices[name]] = True
    count, whole = int(free.sum()), likelihood.over_x(integral)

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
        return None
    if np.linalg.cond(covariance / np.outer(errors, errors)) > 1e13:
        return None
    inside = _log_widths(logp, peak.x) < WIDEST
    held, widen = restricted(logp, peak.x, inside)
    part = peak.x[inside]
    factor = curvature_at(held, part, held.evaluate(part)[1]).covariance_factor()
    axes = np.reshape([widen(axis) * inside for axis in factor.T], (-1, peak.x.size))
    reaches = np.max(np.abs(axes) * logp.is_transformed, axis=1, initial=1)
    changes = [
        (covariance_at(peak.x + step * axis) - covariance_at(peak.x - step * axis)) / (2 * step)
        for axis, step in zip(axes, STEP / reaches, strict=True)
    ]
    found = lift(peak.x)
    found[free] = integral.conditional(likelihood.theta(found))[0][:count]  # type: ignore[index]
    return RestrictedFit(
        found,
        tuple(model.joint.flat),
        free,
        covariance,
        np.reshape(changes, (-1, count, count)),
        axes @ np.eye(x.size)[~free],
    )


def _log_widths(logp: LogDensity, x: Array) -> Array:
    """Return the width of the peak along each log or logit, and 0 along the other coordinates."""
    return curvature_at(logp, x, logp.evaluate(x)[1]).scales * logp.is_transformed


def _restricted_model(likelihood: MarginalLikelihood) -> NormalModel | None:
    """Take as coefficients the unbounded parameters that are linear along with the effects."""
    joint, space, flat = likelihood.joint, likelihood.space, []
    found = means_and_sds(joint) or []
    others = [joint.expand(t) for t in joint.effect_terms] + [sd for _, _, sd in found]
    linear = [form.coordinates for form in joint.forms.values()]
    for name in (name for name in space.continuous if space.transforms[name] is None):
        value = joint.factors.values[name]
        in_means_alone = moving_variables(others, [value]).isdisjoint(others)
        if in_means_alone and all(is_linear(mean, [*linear, value]) for _, mean, _ in found):
            flat.append(name)
            linear.append(value)
    if not flat:
        return None
    wider = Joint(joint.factors, joint.latent, joint.outer, flat)
    return NormalModel(wider, likelihood.trials)
