"""Through the general machinery, the models give the estimates that are known for them."""

import numpy as np
import statsmodels.api as sm

import mle_vs_bayes as mvb
from mle_vs_bayes.annotation import annotation_of


def estimates(model):
    return mvb.fit_mle(model, intervals=False).summary()["mle"]


def test_errors_in_variables_gives_the_lines_of_deming_and_of_least_squares():
    ratio = 2.0
    model = mvb.build("errors-in-variables", error_ratio=ratio)
    predictor = annotation_of(model).predictor
    x, y = predictor.rows["first_son"], predictor.observed
    (sxx, sxy), (_, syy) = np.cov(x, y)
    gap = syy - ratio * sxx
    slope = (gap + np.sqrt(gap**2 + 4 * ratio * sxy**2)) / (2 * sxy)
    found = estimates(model)[["Intercept", "first_son", "least_squares_slope"]]
    np.testing.assert_allclose(found, [y.mean() - slope * x.mean(), slope, sxy / sxx], rtol=1e-6)


def test_a_logistic_slope_is_the_log_odds_ratio():
    table = {"x": [0] * 10 + [1] * 10, "y": ["yes"] * 2 + ["no"] * 10 + ["yes"] * 8}
    found = estimates(mvb.build("logistic", table, formula="y ~ x"))
    np.testing.assert_allclose(found, [np.log(2 / 8), np.log(16)], rtol=1e-6)


def test_the_classifier_gives_each_class_its_own_share_mean_and_sd():
    table = {"kind": list("aaabbbbb"), "size": [1, 2, 6, 5, 7, 8, 9, 11]}
    found = estimates(mvb.build("classifier", table, formula="kind ~ size"))
    expected = [3 / 8, 5 / 8, 3, 8, np.sqrt(14 / 3), 2]
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_the_negative_binomial_agrees_with_statsmodels():
    rng = np.random.default_rng(0)
    x, years = rng.normal(size=80), rng.uniform(1, 9, 80)
    y = rng.poisson(years * np.exp(0.5 * x) * rng.gamma(2, 1 / 2, 80))
    table = {"x": x, "years": years, "y": y}
    found = estimates(mvb.build("negative-binomial", table, formula="y ~ x + offset(log(years))"))
    peer = sm.NegativeBinomial(y, sm.add_constant(x), exposure=years)
    *beta, dispersion = peer.fit([0, 0.5, 0.5], method="newton", disp=False).params
    assert list(found.index) == ["Intercept", "x", "alpha"]
    np.testing.assert_allclose(found, [*beta, 1 / dispersion], rtol=1e-5)


def test_robust_regression_is_where_reweighted_least_squares_settles():
    model = mvb.build("robust", nu=3)
    X, y = model["X"].get_value(), model["response"].get_value()
    weights = np.ones_like(y)
    for _ in range(300):  # The EM algorithm of Lange, Little and Taylor (1989).
        fit = sm.WLS(y, X, weights).fit()
        variance = np.mean(weights * fit.resid**2)
        weights = (3 + 1) / (3 + fit.resid**2 / variance)
    np.testing.assert_allclose(estimates(model), [*fit.params, np.sqrt(variance)], rtol=1e-6)
