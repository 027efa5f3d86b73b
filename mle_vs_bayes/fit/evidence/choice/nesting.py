"""The likelihood-ratio test between two nested models, and the count of their parameters."""

from dataclasses import replace

import numpy as np

from mle_vs_bayes.fit.evidence import notes
from mle_vs_bayes.fit.evidence.choice.null_within import null_within
from mle_vs_bayes.fit.evidence.choice.special_cases import is_special_case
from mle_vs_bayes.fit.evidence.fitted import Fitted
from mle_vs_bayes.fit.evidence.hypotheses.null_fit import vanishing
from mle_vs_bayes.fit.evidence.hypotheses.p_values import (
    SAME_DEVIANCE,
    boundary_test,
    chi_square_test,
    deviance_test,
)
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.likelihood.cutoffs import Cutoff
from mle_vs_bayes.fit.likelihood.strata import tested_gradients
from mle_vs_bayes.fit.model.families import facts, family
from mle_vs_bayes.numerics.log_density import ZERO_EIGENVALUE, curvature_at
from mle_vs_bayes.results.hypotheses import PValue

UNKNOWN = (
    "There is no p-value, since it is not known to be nested with the model before. If it is, say "
    "so with nested=True or --nested."
)
NOT_NESTED = "There is no p-value: neither it nor the model before is a special case of the other."
NO_DOF = (
    "There is no p-value, since it has as many parameters as the model before: a test would have "
    "no degrees of freedom."
)
NO_MAXIMUM = "There is no p-value, since one of the two likelihoods has no maximum."
SATURATED = "There is no p-value: the larger model leaves the groups no degree of freedom."
FITS_WORSE = "There is no p-value: the larger model fits worse, so the two cannot be nested."
CONSERVATIVE = (
    "The smaller model has several parameters at the ends of their ranges, so the p-value is too "
    "large."
)
# With the larger model's deviance worse by more than this, rounding is not the cause.
WORSE_DEVIANCE = 1e-4
# At the start, rounding leaves a null eigenvalue of the Hessian below this.
NULL_EIGENVALUE = 1e3 * ZERO_EIGENVALUE


def count_parameters(fitted: Fitted) -> int:
    """Count what the likelihood can tell apart: collinear terms count once, as in R."""
    likelihood, mle = fitted.pipeline.likelihood, fitted.mle
    space, peak = likelihood.space, mle.quadratic
    count = space.size + space.state_of(likelihood.factors.start).size
    if peak is None or mle.regular or likelihood.ridges:
        return count - len(likelihood.ridges)
    if mle.cutoff.dof is not None:
        return int(mle.cutoff.observations - mle.cutoff.dof) + 1
    logp = likelihood.logp(mle.state)
    if likelihood.concave:  # The Hessian has one rank everywhere, but loses it on an asymptote.
        x = space.unconstrain_inside(likelihood.factors.start)
        return int(np.sum(curvature_at(logp, x, logp.evaluate(x)[1]).values > NULL_EIGENVALUE))
    ridges = peak.x.size - peak.identified_factor.shape[1]
    unidentified = sum(e.status == "unidentified" for e in mle.result.estimates)
    runs_off = any(e.status == "infinite" for e in mle.result.estimates)
    return count - (0 if runs_off else min(ridges, unidentified))


def nested_test(one: Fitted, other: Fitted, nested: bool | None, shift: float = 0.0) -> PValue:
    """Test the smaller model against the larger. `nested` is the caller's word, if any.

    `shift` is the second model's log Jacobian, less the first's.
    """
    if nested is False:
        return PValue()
    small, large = sorted((one, other), key=count_parameters)
    dof = count_parameters(large) - count_parameters(small)
    known = is_special_case(small, large)
    gain = other.mle.result.log_likelihood - one.mle.result.log_likelihood + shift
    deviance = 2 * gain * (1 if large is other else -1)
    reason = one.incomparable or other.incomparable
    obstacles = {
        NO_DOF: dof == 0,
        NOT_NESTED: known is False,
        UNKNOWN: not (known or nested),
        f"{reason} So there is no p-value.": reason,
        NO_MAXIMUM: not np.isfinite(deviance),
        FITS_WORSE: deviance < -WORSE_DEVIANCE,
    }
    if note := notes.first(obstacles):
        return PValue(note=note)
    deviance = deviance if deviance > SAME_DEVIANCE else 0.0
    families = tuple(_family(fit.pipeline.likelihood) for fit in (small, large))
    bounds = _group_sds(large) - _group_sds(small) + (facts(families[1]).limit == families[0] != "")
    if not (known or bounds):
        spaces = small.pipeline.likelihood.space, large.pipeline.likelihood.space
        names = spaces[1].discrete if len(spaces[1].discrete) > len(spaces[0].discrete) else []
        if not names and (place := null_within(small, large)):
            names, bounds = vanishing(*place), int(place[1].limit)
        if names:
            return PValue(note=notes.VANISHES.format(" or ".join(names)))
    cutoff = _cutoff(small, large)
    if (residual := cutoff.dof) and not bounds:
        return deviance_test(deviance, dof, cutoff)
    if residual == 0 and not bounds:
        return PValue(note=SATURATED)
    if bounds == 1:
        return boundary_test(deviance, dof)
    return replace(chi_square_test(deviance, dof), note=CONSERVATIVE if bounds > 1 else "")


def _cutoff(small: Fitted, large: Fitted) -> Cutoff:
    """Return the cutoff that the larger model's intervals use for what the smaller leaves out."""
    common = large.mle.cutoff
    if common.dof is not None:
        return common if small.mle.cutoff.dof or small.strata else replace(common, dof=None)
    inner, outer = small.pipeline.likelihood, large.pipeline.likelihood
    if inner.space.discrete or not large.strata:
        return common
    return large.joint_cutoff(tested_gradients(inner, outer))


def _group_sds(fitted: Fitted) -> int:
    hierarchy = fitted.mle.hierarchy
    return max(len(hierarchy.group_sds), 1) if hierarchy else 0


def _family(likelihood: Likelihood) -> str:
    return " ".join(map(family, likelihood.factors.model.observed_RVs))
