"""Whether one model is a special case of another, and the test between two that are."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.fit.backend.functions import constant
from mle_vs_bayes.fit.evidence import notes
from mle_vs_bayes.fit.evidence.choice.null_within import null_within
from mle_vs_bayes.fit.evidence.fitted import Fitted
from mle_vs_bayes.fit.evidence.hypotheses.null_fit import vanishing
from mle_vs_bayes.fit.evidence.hypotheses.p_values import (
    SAME_DEVIANCE,
    boundary_test,
    chi_square_test,
)
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.likelihood.cutoffs import Cutoff
from mle_vs_bayes.fit.likelihood.strata import tested_gradients
from mle_vs_bayes.fit.model.families import facts, family, parameters
from mle_vs_bayes.numerics.least_squares import factorise
from mle_vs_bayes.numerics.log_density import ZERO_EIGENVALUE, Array, curvature_at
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
    if likelihood.concave:  # Its ridges are everywhere, and an asymptote is not one.
        x = space.unconstrain_inside(likelihood.factors.start)
        return int(
            np.sum(curvature_at(logp, x, logp.evaluate(x)[1]).values > 1e3 * ZERO_EIGENVALUE)
        )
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
    known = is_special_case(small.pipeline.likelihood, large.pipeline.likelihood)
    gain = other.mle.result.log_likelihood - one.mle.result.log_likelihood + shift
    deviance, doubt = 2 * gain * (1 if large is other else -1), one.doubt or other.doubt
    obstacles = {
        NO_DOF: dof == 0,
        NOT_NESTED: known is False,
        UNKNOWN: not (known or nested),
        f"{doubt} So there is no p-value.": doubt,
        NO_MAXIMUM: not np.isfinite(deviance),
        FITS_WORSE: deviance < -1e-4,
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
        statistic = float(np.expm1(deviance / cutoff.observations) * residual / dof)
        return PValue(float(special.fdtrc(dof, residual, statistic)), "F", statistic, dof, residual)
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


@dataclass(frozen=True)
class _GroupTerm:
    groups: Array
    Z: Array
    correlated: bool

    def is_within(self, other: "_GroupTerm") -> bool:
        columns = all(any(np.array_equal(z, column) for column in other.Z.T) for z in self.Z.T)
        # Correlated effects are the same whatever basis their terms are written in.
        terms = _spans(other.Z, self.Z) if other.correlated else columns and not self.correlated
        return np.array_equal(self.groups, other.groups) and terms


def is_special_case(small: Likelihood, large: Likelihood) -> bool | None:
    """Decide it for two built-in regressions, from their data. None where that cannot be done."""
    ours, theirs = _regression_data(small), _regression_data(large)
    if ours is None or theirs is None:
        return None
    families = _family(small), _family(large)
    if families[0] not in (families[1], facts(families[1]).limit):
        return False
    if families[0] == "StudentT" and _nu(small) != _nu(large):
        return False
    # One response may be a multiple of the other plus terms, as a change from baseline is.
    y, other_y = (likelihood.factors.observed_values["y"] for likelihood in (small, large))
    alike = np.array_equal(y, other_y) or _spans(np.column_stack([theirs["X"], other_y]), y)
    offset = ours.get("offset", 0.0) - theirs.get("offset", 0.0) + np.zeros(len(y))
    if not (alike and _spans(theirs["X"], np.column_stack([ours["X"], offset]))):
        return False
    terms = _group_terms(large, theirs)
    within = all(any(map(term.is_within, terms)) for term in _group_terms(small, ours))
    # Several group terms can together be a special case of one with correlations.
    return within or (None if any(term.correlated for term in terms) else False)


def _regression_data(likelihood: Likelihood) -> dict[str, Array] | None:
    model = likelihood.factors.model
    about = annotation_of(model)
    if not (about.default_priors and "beta" in about.labels and "X" in model.named_vars):
        return None
    if about.bounds:  # A stated range may shut out the special case.
        return None
    return {variable.name: variable.get_value(borrow=True) for variable in model.data_vars}


def _nu(likelihood: Likelihood) -> float:
    return float(np.ravel(constant(parameters(likelihood.factors.model["y"])[0]))[0])


def _group_terms(likelihood: Likelihood, data: dict[str, Array]) -> list[_GroupTerm]:
    stems = [name.removesuffix("_index") for name in data if name.endswith("_index")]
    return [
        _GroupTerm(
            pd.factorize(data[f"{stem}_index"])[0],
            data[f"{stem}_Z"],
            f"{stem}_cor" in likelihood.factors.model.named_vars,
        )
        for stem in stems
    ]


def _spans(columns: Array, others: Array) -> bool:
    return factorise(np.column_stack([columns, others])).rank == factorise(columns).rank
