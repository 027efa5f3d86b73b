"""The p-value of a null: one minus the level at which the confidence interval just reaches it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from mle_vs_bayes.fit.evidence import notes
from mle_vs_bayes.fit.evidence.hypotheses.exact_tests import Table, table_of
from mle_vs_bayes.fit.evidence.hypotheses.null_fit import NullFit, lost_parameters, vanishing
from mle_vs_bayes.fit.evidence.hypotheses.nulls import Null
from mle_vs_bayes.fit.likelihood.base import Likelihood, Solution
from mle_vs_bayes.fit.likelihood.cutoffs import Cutoff
from mle_vs_bayes.fit.likelihood.gaussian import GaussianLikelihood
from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.results.hypotheses import PValue

# Two maxima that differ by less than this, in deviance, are the same.
SAME_DEVIANCE = 1e-6
# Two searches for one maximum agree this well, so a deviance further below 0 means that one failed.
SEARCH_ERROR = 1e-3


@dataclass(frozen=True)
class LikelihoodTest:
    """A null's p-value. `at_bound` says that the null is at the end of its row's range.

    `deviance` is twice the drop in log-likelihood from the maximum to the null. `table` has the
    counts, if the model is only one or two chances.
    """

    null: Null
    p: PValue
    at_bound: bool
    deviance: float = np.nan
    table: Table | None = None


def likelihood_test(likelihood: Likelihood, mle: MLEFit, null: Null) -> LikelihoodTest:
    """Test a null. Raises `InputError` if no fit that the data allow has that value."""
    at_bound = null.value in (null.lower, null.upper)
    estimate, cutoff = mle.result.estimates[null.position], mle.cutoff
    listed, derived = estimate.likelihood.x, null.quantity.variable not in likelihood.factors.values
    if estimate.discrete and derived and listed and not listed[0] <= null.value <= listed[-1]:
        raise null.refusal(f"{estimate.name} must lie between {listed[0]:g} and {listed[-1]:g}.")
    if note := _obstacle(mle, null):
        return LikelihoodTest(null, PValue(note=note), at_bound and not estimate.discrete)
    assert mle.quadratic is not None
    peak = Solution(mle.quadratic.x, np.zeros(mle.quadratic.x.size))
    exact = null.position in likelihood.closed_forms(peak, cutoff, curves=False)
    noise = exact and null.quantity.inputs == (likelihood.noise,)
    cutoff = cutoff if exact else mle.cutoff_of(likelihood, null.position)
    if (exact and not noise) or (cutoff.symmetric and estimate.status == "ok"):
        assert cutoff.dof is not None
        se = estimate.se * np.sqrt(cutoff.observations / cutoff.dof)
        errors = np.divide(estimate.value - null.value, estimate.se)
        p = _t_test((estimate.value - null.value) / se, cutoff.dof)
        return LikelihoodTest(null, p, False, float(cutoff.deviance_at(errors)))

    fit = NullFit(likelihood, mle, null)
    found = fit.maximum()
    deviance = np.nan if found is None else 2 * (mle.quadratic.value - found.value)
    if found is None or deviance < -SEARCH_ERROR:
        return LikelihoodTest(null, PValue(note=notes.NO_NULL_MAXIMUM), at_bound)
    deviance = deviance if deviance > SAME_DEVIANCE * found.limit else 0.0
    if noise:
        p = _variance_test(likelihood, mle, found.x)
    elif found.limit and likelihood.latent:
        p = boundary_test(deviance, lost_parameters(fit, found))
    elif names := vanishing(fit, found):
        p = PValue(note=notes.VANISHES.format(" or ".join(names)))
    else:
        p = _profile_test(fit, deviance)
        if estimate.status in ("boundary", "infinite") and deviance > 0:
            p = replace(p, note=notes.IRREGULAR_P)
        elif at_bound and deviance > 0:
            p = replace(p, note=notes.AT_BOUND_P)
    if table := table_of(likelihood, found.x):
        value, name = table.p_value()
        p = replace(p, exact=value, exact_test=name) if name else p
    return LikelihoodTest(null, p, at_bound or (found.limit and derived), deviance, table)


def chi_square_test(deviance: float, dof: int) -> PValue:
    return PValue(float(special.chdtrc(dof, deviance)), "chi-square", deviance, dof)


def deviance_test(deviance: float, dof: int, cutoff: Cutoff) -> PValue:
    """Test several coefficients at once: by F where the cutoff is a t's, and else by chi-square."""
    deviance = max(float(deviance), 0.0)
    if not (residual := cutoff.dof):
        return chi_square_test(deviance, dof)
    statistic = float(np.expm1(deviance / cutoff.observations) * residual / dof)
    return PValue(float(special.fdtrc(dof, residual, statistic)), "F", statistic, dof, residual)


def boundary_test(deviance: float, dof: int) -> PValue:
    """Test a variance of 0, along with `dof` - 1 covariances (Stram and Lee, 1994)."""
    fewer = special.chdtrc(dof - 1, deviance) if dof > 1 else float(deviance == 0)
    return PValue(float(fewer + special.chdtrc(dof, deviance)) / 2, "mixture", deviance, dof)


def _obstacle(mle: MLEFit, null: Null) -> str:
    estimate = mle.result.estimates[null.position]
    uninformed = (
        estimate.status == "unidentified"
        and not np.isfinite([estimate.lower, estimate.upper]).any()
    )
    obstacles = {
        notes.NO_MLE: uninformed or estimate.status in ("latent", "unsupported", "failed"),
        notes.DISCRETE_P: estimate.discrete,
        notes.NO_BOUND: mle.quadratic is None or not np.isfinite(mle.result.log_likelihood),
        notes.UNCHECKED_INTEGRAL: notes.rests_on_unchecked_integral(mle),
    }
    return notes.first(obstacles)


def _t_test(t: float, dof: float) -> PValue:
    return PValue(float(2 * special.stdtr(dof, -abs(t))), "t", float(t), float(dof))


def _profile_test(fit: NullFit, deviance: float) -> PValue:
    """Read the deviance against the cutoff that the row's interval uses."""
    cutoff = fit.mle.cutoff_of(fit.likelihood, fit.null.position)
    if cutoff.dof is None:
        return chi_square_test(deviance, 1)
    size = np.sqrt(cutoff.dof * np.expm1(deviance / cutoff.observations))
    side = fit.mle.result.estimates[fit.null.position].value - fit.null.value
    return _t_test(np.copysign(size, side), cutoff.dof)


def _variance_test(likelihood: Likelihood, mle: MLEFit, x: Array) -> PValue:
    """The residual sum of squares, over the variance at `x`, is chi-square on n - p."""
    assert isinstance(likelihood, GaussianLikelihood) and mle.quadratic and mle.cutoff.dof
    fitted, tested = (likelihood.log_sd.evaluate(point)[0] for point in (mle.quadratic.x, x))
    statistic, dof = mle.cutoff.observations * np.exp(2 * (fitted - tested)), mle.cutoff.dof
    tail = min(special.chdtr(dof, statistic), special.chdtrc(dof, statistic))
    return PValue(float(2 * tail), "variance", float(statistic), float(dof))
