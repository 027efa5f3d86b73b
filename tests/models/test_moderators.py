"""Meta-regression, against weighted least squares."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import optimize, stats

import mle_vs_bayes as mvb
from mle_vs_bayes.annotation import annotation_of

from .first import compared, sample

BCG = sample("bcg")


def test_the_fit_is_weighted_least_squares_at_the_best_tau():
    def fit(tau):
        return smf.wls("effect ~ latitude", BCG, weights=1 / (BCG["se"] ** 2 + tau**2)).fit()

    def deviance(tau):
        return -stats.norm.logpdf(fit(tau).resid, 0, np.hypot(BCG["se"], tau)).sum()

    tau = optimize.minimize_scalar(deviance, bounds=(0, 1), options={"xatol": 1e-8}).x
    result = compared("meta-analysis", BCG, formula="~ latitude")
    assert list(result.summary()["mle"]) == pytest.approx([*fit(tau).params, tau], rel=1e-4)
    assert result.findings.mle.estimates[1].dof == pytest.approx(len(BCG) - 2)
    new = pd.DataFrame({"latitude": [30]})
    assert result.predict(new)["mle"].item() == pytest.approx(fit(tau).predict(new).item(), 1e-4)


@pytest.mark.parametrize(
    "options", [{"formula": "y ~ latitude"}, {"formula": "latitude", "effect": "y"}]
)
def test_a_study_that_lacks_a_moderator_is_left_out(options):
    table = BCG.rename(columns={"effect": "y"}).assign(
        latitude=BCG["latitude"].mask(BCG.index == 1)
    )
    model = mvb.build("meta-analysis", table, **options)
    assert annotation_of(model).rows_dropped == 1
    assert model.coords["study"][:2] == ("1", "3")
    np.testing.assert_array_equal(model["se"].get_value(), BCG["se"].drop(1))


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [(2, {}, "fewer moderators"), (9, {"effect": "other"}, "the formula is for effect")],
)
def test_what_cannot_be_fitted_is_refused(rows, options, message):
    with pytest.raises(mvb.InputError, match=message):
        mvb.build("meta-analysis", BCG.head(rows), formula="effect ~ latitude", **options)


def test_a_prediction_has_the_profile_interval_of_the_same_mean():
    result = compared("meta-analysis", BCG, formula="~ latitude")
    found = result.predict(pd.DataFrame({"latitude": [0, 19, 50]}))[["ci_lb", "ci_ub"]]
    means = result.means("latitude", at=[0, 19, 50])[["ci_lb", "ci_ub"]]
    np.testing.assert_allclose(found, means, atol=0.005)


def test_variances_are_not_taken_for_standard_errors():
    with pytest.raises(mvb.InputError, match="usual name for variances"):
        mvb.build("meta-analysis", BCG.assign(vi=BCG["se"] ** 2), se="vi")
