"""Type II tests: each term against the model of all the terms that do not contain it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg

from mle_vs_bayes.annotation import Term, annotation_of
from mle_vs_bayes.fit.evidence import notes
from mle_vs_bayes.fit.evidence.fitted import Fitted
from mle_vs_bayes.fit.evidence.hypotheses.default_tests import default_test
from mle_vs_bayes.fit.evidence.hypotheses.p_values import SAME_DEVIANCE, SEARCH_ERROR, deviance_test
from mle_vs_bayes.fit.evidence.regression import Regression
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.progress import counted
from mle_vs_bayes.results.comparison import TermTest
from mle_vs_bayes.results.hypotheses import PValue

BOUNDED = "There is no test, since a coefficient has stated bounds."
ALIASED = "There is no test, since the other terms already span its columns."
SEPARATED = "There is no test, since the other terms already predict every outcome."
SATURATED = "There is no test, since the model leaves no degree of freedom for one."


def term_tests(fitted: Fitted, only: Sequence[Term] = ()) -> tuple[TermTest, ...]:
    """Test every term but the intercept, or `only` some. The Bayes factors are the default ones."""
    terms = annotation_of(fitted.pipeline.likelihood.factors.model).design.terms
    regression = Regression(fitted, as_if_default=True)
    return tuple(_test(regression, t, terms) for t in counted(only or terms) if t.name != "1")


def _test(regression: Regression, term: Term, terms: tuple[Term, ...]) -> TermTest:
    fitted = regression.fitted
    obstacles = {
        BOUNDED: len(regression.rows) < regression.coefficients,
        notes.UNCHECKED_INTEGRAL: notes.rests_on_unchecked_integral(fitted.mle),
    }
    if note := notes.first(obstacles) or notes.NO_BOUND * np.isnan(regression.maximum()).item():
        return TermTest(term.name, len(term.rows), PValue(note=note))
    higher = [row for other in terms if other.contains(term) for row in other.rows]
    absent, dropped = (
        regression.lost_without(higher),
        regression.lost_without([*higher, *term.rows]),
    )
    if not (df := dropped.shape[1] - absent.shape[1]):
        return TermTest(term.name, 0, PValue(note=ALIASED))
    if abs(regression.maximum(dropped)) < SAME_DEVIANCE:
        return TermTest(term.name, df, PValue(note=SEPARATED))
    tested = _beside(dropped, absent, np.eye(dropped.shape[1]))
    cutoff = regression.cutoff(tested)
    if cutoff.dof == 0:
        return TermTest(term.name, df, PValue(note=SATURATED))
    deviance = 2 * (regression.maximum(absent) - regression.maximum(dropped))
    if cutoff.symmetric and not absent.size:  # Welch's test, as the coefficient's own row has.
        deviance = float(cutoff.deviance_at(regression.wald(tested)))
    if not deviance > -SEARCH_ERROR:
        return TermTest(term.name, df, PValue(note=notes.NO_NULL_MAXIMUM))

    # The absent terms give their degrees of freedom back, if they took them from this stratum.
    same = absent.size and np.isclose(
        regression.cutoff(absent).observations, cutoff.observations, 0.1
    )
    freed = absent.shape[1] if same else 0
    p = deviance_test(deviance, df, replace(cutoff, dof=cutoff.dof and cutoff.dof + freed))
    if absent.size and fitted.pipeline.likelihood.structure.normal:
        # An analysis of variance takes its error from the whole model. That is the test of the
        # part of the term whose estimate is independent of the absent terms' (Fox, 2016).
        apart = _beside(dropped, absent, regression.covariance(dropped))
        whole = 2 * (regression.maximum() - regression.maximum(apart))
        p = deviance_test(whole, df, regression.cutoff(apart))

    if (prior := default_test(regression, tested)) is None:
        return TermTest(term.name, df, p)
    own = replace(prior.cutoff, dof=prior.cutoff.dof and prior.cutoff.dof + freed)
    prior = replace(prior, cutoff=own, separated=prior.separated and not absent.size)
    return TermTest(term.name, df, p, prior.log_bf10(deviance), prior.r)


def _beside(directions: Array, others: Array, metric: Array) -> Array:
    """Return those of the `directions` that are orthogonal to the `others` among them."""
    if not others.size:
        return directions
    return directions @ linalg.null_space(others.T @ directions @ metric)
