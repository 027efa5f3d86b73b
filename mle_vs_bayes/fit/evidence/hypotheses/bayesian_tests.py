"""The posterior's side of a test: the direction, the Bayes factor and the tipping point.

With the parameter's own prior, its integrated likelihood must give the bridge's evidence. If it
does not, or cannot be traced, the null model is sampled instead, and `prob_above` is a share of the
draws. A sceptic's prior is cut to the parameter's range.
"""

from dataclasses import replace

import numpy as np
import pymc as pm
from scipy import stats

from mle_vs_bayes.annotation import Design, annotate
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.evidence import notes
from mle_vs_bayes.fit.evidence.fitted import Fitted
from mle_vs_bayes.fit.evidence.hypotheses.default_tests import DefaultTest, default_test
from mle_vs_bayes.fit.evidence.hypotheses.nulls import Null
from mle_vs_bayes.fit.evidence.hypotheses.one_parameter import (
    IntegratedLikelihood,
    integrated_likelihood,
    obstacle_to_other_priors,
    own_log_prior,
    prior_support,
)
from mle_vs_bayes.fit.evidence.hypotheses.p_values import LikelihoodTest
from mle_vs_bayes.fit.evidence.hypotheses.sceptics import POINTS, NormalPriors
from mle_vs_bayes.fit.evidence.normalisation import unnormalised
from mle_vs_bayes.fit.evidence.notes import noted
from mle_vs_bayes.fit.evidence.regression import Regression
from mle_vs_bayes.fit.pipeline import prepare
from mle_vs_bayes.fit.sampling.draws import Draws
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.montecarlo.evidence import LogIntegral
from mle_vs_bayes.results.comparison import SamplerReport
from mle_vs_bayes.results.hypotheses import DefaultPrior, HypothesisTest
from mle_vs_bayes.results.settings import Settings

# What interpolation may add to the gap between two estimates of one log evidence.
INTERPOLATION_ERROR = 0.03
# With a larger error than this in its log evidence, the null model is sampled instead. Group
# effects leave fewer points to spend, and make sampling costly.
MOST_MCSE, MOST_MCSE_WITH_GROUPS = 0.01, 0.02
# As a share of the posterior's SD, the width of a prior that stands for a point.
POINT_WIDTH = 1e-5


def complete_test(fitted: Fitted, started: LikelihoodTest) -> HypothesisTest:
    """Add the Bayesian columns to a p-value."""
    null = started.null
    test = HypothesisTest(null.quantity.name, null.value, started.p, started.at_bound)
    prior = None
    if wide := null.quantity in (regression := Regression(fitted)).defaults:
        test, prior = _with_default_prior(test, regression, null)
    if prior and not regression.has_given_priors:
        test = _in_closed_form(test, prior, started)
    elif _compares_two_chances(regression, started):
        test = _as_logistic(test, started)
    if fitted.draws.sampling.status != "ok":
        return noted(test, notes.NO_POSTERIOR)
    test = _with_direction(test, fitted, null)
    # A derived row can have a value both as a limit and at ordinary points.
    test = replace(test, at_bound=test.at_bound and min(test.prob_above, test.prob_below) == 0)
    if obstacle := obstacle_to_other_priors(fitted, null):
        return noted(test, (notes.NO_CURVE if prior else "") if test.default else obstacle)

    lower, upper = prior_support(fitted, null)
    test, curve = replace(test, one_sided=not lower < null.value < upper), None
    own = None
    if fitted.pipeline.likelihood.factors.is_discrete(null.quantity.inputs):
        test = noted(test, notes.DISCRETE_TIPPING)
    elif curve := integrated_likelihood(fitted, null):
        log_prior = own_log_prior(fitted, null)
        own = log_prior(curve.middles) if log_prior else None
        test, curve = _checked(test, fitted, curve, own)
    if prior and regression.has_given_priors:
        test = _integrated(test, prior, started, curve)
    if not wide:
        test = _with_bayes_factor(test, fitted, null, curve)
        if curve and own is not None and np.isfinite(test.log_bf10):
            alone = replace(curve, logs=np.zeros(len(own))).posterior(own)
            width = float(np.ptp(alone.quantiles(np.array([0.16, 0.84])))) / 2
            test = replace(test, prior_width=width)
    if curve:
        test = _with_sceptics(test, fitted, null, curve, factors=wide or np.isfinite(test.log_bf10))
    elif notes.DISCRETE_TIPPING not in test.notes:
        test = noted(test, notes.AT_BOUND if test.at_bound else notes.NO_CURVE)
    return noted(test, notes.caveat(fitted.mle))


def _with_default_prior(
    test: HypothesisTest, regression: Regression, null: Null
) -> tuple[HypothesisTest, DefaultTest | None]:
    """Find Zellner and Siow's prior for a row with a wide default, or note why it takes none."""
    row = null.quantity
    no_default = notes.no_default_prior(row.name, null.value, null.lower)
    if row not in regression.rows:
        return noted(test, no_default), None
    if (tested := regression.direction_of(row)) is None:
        return noted(test, notes.NO_DEFAULT_TEST), None
    own = np.array([other == row for other in regression.rows])
    prior = default_test(regression, tested, null.value * own)
    return (test if prior else noted(test, no_default)), prior


def _compares_two_chances(regression: Regression, started: LikelihoodTest) -> bool:
    """Is the null that a derived row makes two chances equal, with no prior from the user?"""
    derived = (
        started.null.quantity.variable not in regression.fitted.pipeline.priors.original.values
    )
    equality = started.table is not None and started.table.tests_equality
    return derived and equality and not regression.has_given_priors


def _as_logistic(test: HypothesisTest, started: LikelihoodTest) -> HypothesisTest:
    """Test the log odds ratio, so that a table has one default Bayes factor however it is put."""
    assert started.table is not None
    X = np.array([[1.0, 0.0], [1.0, 1.0]])
    with pm.Model(model=None) as model:
        log_odds = X @ pm.Normal("beta", shape=2)
        pm.Binomial("y", started.table.trials, logit_p=log_odds, observed=started.table.events)
    annotate(model, design=Design("y", {"beta": X}, link="logit"), default_priors=True)
    pipeline = prepare(model, Settings())
    draws = Draws(SamplerReport("improper"))
    regression = Regression(Fitted(pipeline, pipeline.maximise(intervals=False), draws))
    tested = regression.direction_of(regression.rows[1])
    if tested is None or (prior := default_test(regression, tested)) is None:
        return test
    default = DefaultPrior(prior.r, prior.units, separated=prior.separated)
    test = replace(test, log_bf10=prior.log_bf10(started.deviance), log_bf10_mcse=0.0)
    return noted(replace(test, default=default), notes.ON_LOG_ODDS)


def _scale(prior: DefaultTest, null: Null) -> float:
    """Return the Cauchy's scale in the row's own units."""
    regression = prior.regression
    return prior.scale * float(regression.step(prior.tested)[regression.rows.index(null.quantity)])


def _stretches(prior: DefaultTest, deviance: float) -> Array:
    """Return multiples of the scale, from far below a standard error to far past the estimate."""
    return np.geomspace(0.03 / prior.width, 30 * (1 + np.sqrt(abs(deviance))), POINTS)


def _in_closed_form(
    test: HypothesisTest, prior: DefaultTest, started: LikelihoodTest
) -> HypothesisTest:
    again = prior.separated and np.isnan(started.deviance)
    deviance = prior.deviance() if again else started.deviance
    if np.isnan(log_bf10 := prior.log_bf10(deviance)):
        return noted(test, notes.NO_DEFAULT_TEST)
    default = DefaultPrior(prior.r, prior.units, separated=prior.separated)
    test = replace(test, log_bf10=log_bf10, log_bf10_mcse=0.0, default=default)
    status = prior.regression.fitted.mle.result.estimates[started.null.position].status
    if not (status in ("ok", "approximate") or (prior.separated and log_bf10)):
        return test
    scale = _scale(prior, started.null)
    if not prior.separated:
        stretches = _stretches(prior, deviance)
        default = replace(
            default,
            scales=tuple((scale * stretches).tolist()),
            log_bf10=tuple(prior.log_bf10(deviance, stretch) for stretch in stretches),
            largest=prior.largest_log_bf10(deviance),
        )
    return replace(test, default=default, prior_width=scale)


def _integrated(
    test: HypothesisTest,
    prior: DefaultTest,
    started: LikelihoodTest,
    checked: IntegratedLikelihood | None,
) -> HypothesisTest:
    """Sum the likelihood against the Cauchy. A given prior can pin what the closed form frees."""
    null, regression = started.null, prior.regression
    others = regression.rows[1:] or regression.noise_scale
    curve = prior.likelihood(null) if checked and others else checked
    if not (curve and 0 < (scale := _scale(prior, null)) < np.inf):
        improper = [row.name for row in regression.without_finite_mle if row != null.quantity]
        return noted(test, notes.no_integral(improper))

    def log_bf10(width: float) -> float:
        cauchy = stats.cauchy.logpdf(curve.middles, null.value, width)
        return curve.posterior(cauchy).log_evidence - curve.at_null.value

    scales = scale * _stretches(prior, 2 * (curve.logs.max() - curve.at_null.value))
    normal = NormalPriors(curve, null, prior.cutoff.ci_prob).curves(around=[*scales[[0, -1]]])
    default = DefaultPrior(
        prior.r,
        prior.units,
        given_priors=True,
        scales=tuple(scales.tolist()),
        log_bf10=tuple(map(log_bf10, scales)),
        largest=max(normal.log_bf10),
        without_given=np.nan if prior.separated else prior.log_bf10(started.deviance),
    )
    error = float(np.hypot(curve.mcse, curve.at_null.mcse))
    return replace(
        test, log_bf10=log_bf10(scale), log_bf10_mcse=error, default=default, prior_width=scale
    )


def _with_direction(test: HypothesisTest, fitted: Fitted, null: Null) -> HypothesisTest:
    draws = fitted.draws
    every = draws.quantities.reshape(-1, draws.quantities.shape[-1])
    table, weights = draws.exact or (every, None)
    values = table[:, null.position]
    return replace(
        test,
        prob_above=float(np.average(values > null.value, weights=weights)),
        prob_below=float(np.average(values < null.value, weights=weights)),
        from_draws=weights is None,
    )


def _checked(
    test: HypothesisTest, fitted: Fitted, curve: IntegratedLikelihood, own: Array | None
) -> tuple[HypothesisTest, IntegratedLikelihood | None]:
    """Hold the curve against the draws: with the row's own prior, it must give their evidence."""
    if own is None or (evidence := fitted.log_evidence) is None:
        return test, curve
    posterior = curve.posterior(own)
    if not evidence.agrees_with(
        LogIntegral(posterior.log_evidence, curve.mcse), INTERPOLATION_ERROR
    ):
        return test, None
    below, above = posterior.below_and_above(test.null)
    return replace(test, prob_above=above, prob_below=below, from_draws=False), curve


def _with_bayes_factor(
    test: HypothesisTest, fitted: Fitted, null: Null, curve: IntegratedLikelihood | None
) -> HypothesisTest:
    priors = fitted.pipeline.priors
    name = priors.locate(null.quantity.variable, null.quantity.index)[0]
    # A normalising constant that does not involve this row cancels between the two models.
    for prior in unnormalised(priors):
        if prior.improper or name in prior.variables:
            return noted(test, f"There is no Bayes factor: {prior.clause}.")
    if (evidence := fitted.log_evidence) is None:
        return noted(test, f"{notes.NO_OVERLAP} So there is no Bayes factor.")
    at_null = curve.at_null if curve else None
    allowed = MOST_MCSE_WITH_GROUPS if fitted.mle.hierarchy else MOST_MCSE
    if at_null is None or at_null.mcse > allowed:
        at_null = _by_sampling(fitted, null) or at_null
    if at_null is None:
        return noted(test, notes.NO_NULL_EVIDENCE)
    error = float(np.hypot(evidence.mcse, at_null.mcse))
    return replace(test, log_bf10=evidence.value - at_null.value, log_bf10_mcse=error)


def _by_sampling(fitted: Fitted, null: Null) -> LogIntegral | None:
    """Sample the null model, as one whose prior all but fixes the row, and integrate that."""
    pipeline, value = fitted.pipeline, null.value
    width = POINT_WIDTH * float(fitted.draws.quantities[..., null.position].std())
    discrete = pipeline.likelihood.factors.is_discrete(null.quantity.inputs)
    text = f"DiscreteUniform({value}, {value})" if discrete else f"Normal({value}, {width})"
    try:
        fixed = pipeline.with_priors({**pipeline.settings.priors, null.quantity.name: text})
        draws = fixed.sample(fitted.mle, effects=False)
    except InputError:  # The data are impossible there.
        return None
    return Fitted(fixed, fitted.mle, draws).log_evidence


def _with_sceptics(
    test: HypothesisTest, fitted: Fitted, null: Null, curve: IntegratedLikelihood, *, factors: bool
) -> HypothesisTest:
    """Add the tipping point and the curves. Those of Bayes `factors` need proper priors."""
    priors = NormalPriors(curve, null, fitted.mle.cutoff.ci_prob)
    tipping = np.nan if test.at_bound else priors.tipping_sd()
    distance = abs(float(np.median(fitted.draws.quantities[..., null.position])) - null.value)
    sceptics = priors.curves(around=[tipping, max(distance, curve.width), test.prior_width / 5])
    if not factors:
        sceptics = replace(sceptics, log_bf10=())
    test = replace(test, sceptics=sceptics)
    if 0 < tipping < np.inf:
        return replace(test, tipping_sd=tipping)
    note = notes.NEVER_TIPS if tipping > 0 else notes.ALWAYS_TIPS
    return noted(test, notes.AT_BOUND if test.at_bound else note)
