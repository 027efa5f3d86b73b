"""Gamma regression, against statsmodels and the F distribution."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

import mle_vs_bayes as mvb

from .first import ENDS, compared, sample

VETERAN = sample("veteran")


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_fit_is_statsmodels_in_any_units(unit):
    table, formula = VETERAN.assign(time=VETERAN["time"] * unit), "time ~ trt + karno"
    family = sm.families.Gamma(sm.families.links.Log())
    theirs = smf.glm(formula, VETERAN, family=family).fit(tol=1e-13)
    shape = stats.gamma.fit(VETERAN["time"] / theirs.mu, floc=0)[0]
    found = mvb.fit_mle(mvb.build("gamma", table, formula=formula), intervals=False).summary()
    expected = [*(theirs.params + np.log([unit, 1, 1])), shape]
    assert list(found["mle"]) == pytest.approx(expected, rel=1e-5)


def test_amounts_that_vary_little_get_the_t_interval_of_their_logs():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=8), "y": rng.gamma(1e4, size=8)})
    found = mvb.fit_mle(mvb.build("gamma", table, formula="y ~ x")).summary().loc["x", ENDS]
    theirs = smf.ols("np.log(y) ~ x", table).fit().conf_int().loc["x"]
    assert list(found) == pytest.approx(list(theirs), rel=0.02)


def test_means_and_predictions_have_intervals_where_the_groups_do_not_differ():
    table = VETERAN.assign(ward=np.arange(len(VETERAN)) % 8)
    result = compared("gamma", table, formula="time ~ trt + karno + (1 | ward)")
    *beta, sd, shape = result.summary()["mle"]
    assert sd == 0
    means = result.means("trt")
    expected = [np.exp(beta[0] + beta[1] * arm + beta[2] * table["karno"]).mean() for arm in (1, 2)]
    assert list(means["mle"]) == pytest.approx(expected, rel=1e-5)
    np.testing.assert_allclose(means[ENDS], means[["cri_lb", "cri_ub"]], rtol=0.1)
    new = result.predict(table.head(1)).iloc[0]
    upper = stats.gamma.ppf(0.975, shape, scale=new["mle"] / shape)
    assert new["plug_in_ub"] == pytest.approx(upper, rel=0.05)
    assert new["predictive_ub"] == pytest.approx(upper, rel=0.2)


@pytest.mark.parametrize(("value", "message"), [(0, "logistic.*HurdleGamma"), (-1, "--missing")])
def test_an_amount_that_is_not_positive_gets_its_remedies(value, message):
    with pytest.raises(mvb.InputError, match=f"in row 2.*{message}"):
        mvb.build("gamma", {"y": [1.5, 2, value, 4]}, formula="y ~ 1")
