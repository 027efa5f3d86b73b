"""Each model's likelihood is the textbook's, as SciPy computes it."""

import numpy as np
import pandas as pd
import pytensor
import pytest
from scipy import special, stats

import mle_vs_bayes as mvb
from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.inputs.model_files.catalogue import built_in_names

X = np.array([-1.0, 0.5, 1.0, 2.0, 3.5, 4.0])
Y = np.array([0.3, 1.1, 2.4, 2.0, 4.5, 4.1])
K = np.array([0, 1, 1, 3, 2, 6])
TABLE = pd.DataFrame({"x": X, "y": Y, "k": K, "n": K + 2, "g": list("ababbb")})


def evaluate(model, graph, **point):
    """Work out a graph of value variables at a point on the parameters' own scales."""
    values = {}
    for rv in model.free_RVs:
        value = pytensor.tensor.as_tensor(np.asarray(point[rv.name], dtype=rv.dtype))
        transform = model.rvs_to_transforms[rv]
        value = transform.forward(value, *rv.owner.inputs) if transform else value
        values[model.rvs_to_values[rv]] = value
    mode = pytensor.compile.Mode(linker="py", optimizer=None)
    return pytensor.function([], graph, givens=values, mode=mode)()


def log_likelihood(model, **point):
    return evaluate(model, model.observedlogp, **point)


def derived(model, name, **point):
    return evaluate(model, model.replace_rvs_by_values([model[name]])[0], **point)


@pytest.mark.parametrize("name", built_in_names())
def test_every_model_has_a_credited_example_that_it_can_encode(name):
    model = mvb.build(name)
    about = annotation_of(model)
    assert about.title and about.intro and about.source and about.rows_used
    assert about.recipe == (name,)
    if about.predictor:
        assert about.predictor.expected in model.named_vars
        for key, values in about.predictor.encode(about.predictor.rows).items():
            np.testing.assert_array_equal(values, model[key].get_value())


def test_coin():
    model = mvb.build("coin", heads=6, flips=10)
    assert np.exp(log_likelihood(model, p=0.6)) == pytest.approx(0.25082, abs=5e-6)
    assert annotation_of(model).source == ""


@pytest.mark.parametrize(
    ("flips", "options", "heads", "dropped"),
    [
        (["H", "T", "h", None], {}, 2, 1),
        (["T", "F", "F"], {}, 1, 0),
        (["yes", "NA", "no", "yes"], {}, 2, 1),
        ([0, 0, 0], {}, 0, 0),
        ([True, True], {}, 2, 0),
        (["cat", "dog", "cat"], {"event": "cat"}, 2, 0),
        (["dog", "dog"], {"event": "cat"}, 0, 0),
    ],
)
def test_coin_counts_a_column(flips, options, heads, dropped):
    model = mvb.build("coin", {"flip": flips}, **options)
    assert model["heads_seen"].get_value() == heads
    assert model["flips"].get_value() == len(flips) - dropped
    assert annotation_of(model).rows_dropped == dropped


def test_urn():
    model = mvb.build("urn", black=1, shares=[0.9, 0.1], weights=[0.05, 0.95])
    assert derived(model, "share", urn=1) == 0.9
    likelihoods = np.exp([log_likelihood(model, urn=i) for i in (0, 1)])
    joint = np.exp([evaluate(model, model.logp(), urn=i) for i in (0, 1)])
    np.testing.assert_allclose(likelihoods, [0.1, 0.9])
    assert joint[1] / joint.sum() == pytest.approx(0.32143, abs=5e-6)


def test_normal_leaves_out_missing_values():
    model = mvb.build("normal", {"y": [2, 4, None, 6, 8, None]})
    expected = stats.norm.logpdf([2, 4, 6, 8], 4.5, 2).sum()
    assert log_likelihood(model, mu=4.5, sigma=2) == pytest.approx(expected)
    assert (annotation_of(model).rows_used, annotation_of(model).rows_dropped) == (4, 2)


def test_linear():
    model = mvb.build("linear", TABLE, formula="y ~ x + g")
    expected = stats.norm.logpdf(Y, 1 + 0.5 * X - 0.2 * (TABLE.g == "b"), 0.7).sum()
    assert log_likelihood(model, beta=[1, 0.5, -0.2], sigma=0.7) == pytest.approx(expected)
    assert annotation_of(model).labels["beta"] == ["Intercept", "x", "g[T.b]"]


@pytest.mark.parametrize(
    ("no", "yes"), [(0, 1), (False, True), ("no", "yes"), ("T", "H"), ("alive", "dead"), (1, 2)]
)
def test_logistic_names_its_event(no, yes):
    model = mvb.build("logistic", {"x": X, "y": [yes if k > 1 else no for k in K]}, formula="y ~ x")
    expected = stats.bernoulli.logpmf(K > 1, special.expit(-1 + 0.8 * X)).sum()
    assert log_likelihood(model, beta=[-1, 0.8]) == pytest.approx(expected)
    assert annotation_of(model).notes == (f"The event is that y is '{yes}'.",)


def test_grouped_logistic():
    model = mvb.build("logistic", TABLE, formula="k ~ x", trials="n")
    expected = stats.binom.logpmf(K, K + 2, special.expit(-1 + 0.8 * X)).sum()
    assert log_likelihood(model, beta=[-1, 0.8]) == pytest.approx(expected)
    predictor = annotation_of(model).predictor
    np.testing.assert_array_equal(predictor.observed, K / (K + 2))
    assert predictor.encode(pd.DataFrame({"x": [3]}))["X"].tolist() == [[1, 3]]


def test_poisson_with_an_offset():
    model = mvb.build("poisson", TABLE, formula="k ~ x + offset(log(n))")
    expected = stats.poisson.logpmf(K, (K + 2) * np.exp(-1 + 0.2 * X)).sum()
    assert log_likelihood(model, beta=[-1, 0.2]) == pytest.approx(expected)


def test_negative_binomial_with_an_offset():
    model = mvb.build("negative-binomial", TABLE, formula="k ~ x + offset(log(n))")
    mean = (K + 2) * np.exp(-1 + 0.2 * X)
    expected = stats.nbinom.logpmf(K, 3, 3 / (3 + mean)).sum()
    assert log_likelihood(model, beta=[-1, 0.2], alpha=3) == pytest.approx(expected)
    assert annotation_of(model).predictor.outcome == "y"


def test_robust():
    model = mvb.build("robust", TABLE, formula="y ~ x")
    expected = stats.t.logpdf(Y, 4, 1 + 0.5 * X, 0.7).sum()
    assert log_likelihood(model, beta=[1, 0.5], sigma=0.7) == pytest.approx(expected)
    assert annotation_of(model).predictor.outcome == "y"


def test_curve_with_a_transformed_response_and_a_negative_base():
    formula, start = "log(y) ~ a * (x - lambda)**3 + sin(pi * n / 7)", {"a": 0.1, "lambda": 2.5}
    model = mvb.build("curve", TABLE, formula=formula, start=start)
    mean = 0.1 * (X - 2.5) ** 3 + np.sin(np.pi * (K + 2) / 7)
    expected = stats.norm.logpdf(np.log(Y), mean, 2).sum()
    assert log_likelihood(model, **start, sigma=2) == pytest.approx(expected, rel=1e-14)
    assert np.isfinite(evaluate(model, model.dlogp(), **start, sigma=2)).all()
    assert model.rvs_to_initial_values[model["lambda"]] == 2.5


def test_errors_in_variables_is_the_bivariate_normal_of_the_structural_model():
    model = mvb.build("errors-in-variables", TABLE, formula="y ~ x", error_ratio=3)
    point = {"beta": [0.5, 1.2], "true_x_mean": 1.5, "true_x_sd": 2, "x_error_sd": 0.7}
    covariance = 4 * np.outer([1, 1.2], [1, 1.2]) + 0.49 * np.diag([1, 3])
    joint = stats.multivariate_normal([1.5, 0.5 + 1.2 * 1.5], covariance)
    assert log_likelihood(model, **point) == pytest.approx(joint.logpdf(np.c_[X, Y]).sum())
    flattened = derived(model, "least_squares_slope", **point)
    assert flattened == pytest.approx(covariance[0, 1] / covariance[0, 0])


def test_classifier():
    model = mvb.build("classifier", TABLE, formula="g ~ x + y")
    mean, sd = np.array([[0, 1], [2, 3.0]]), np.array([[1, 2], [1.5, 0.5]])
    point = {"share": [0.3, 0.7], "mean": mean, "sd": sd}
    joint = np.log([0.3, 0.7]) + stats.norm.logpdf(np.c_[X, Y][:, None], mean, sd).sum(axis=-1)
    np.testing.assert_allclose(derived(model, "log_joint", **point), joint)
    own = joint[np.arange(6), [0, 1, 0, 1, 1, 1]]
    assert log_likelihood(model, **point) == pytest.approx(own.sum())
    assert annotation_of(model).predictor.classes == ("a", "b")


def test_classes_that_differ_only_in_case_need_c():
    table = TABLE.assign(g=list("aAaAAA"))
    with pytest.raises(mvb.InputError, match=r"write C\(g\)"):
        mvb.build("classifier", table, formula="g ~ x")
    assert mvb.build("classifier", table, formula="C(g) ~ x").coords["class"] == ("A", "a")


@pytest.mark.parametrize(
    ("name", "data", "options", "message"),
    [
        ("coin", None, {"heads": 11, "flips": 10}, "more heads"),
        ("coin", None, {"heads": 1.5, "flips": 10}, "--heads must be a count"),
        ("coin", None, {"heads": 0, "flips": 0}, "at least 1"),
        ("coin", None, {"flips": 10}, "both --heads and --flips"),
        ("coin", TABLE, {"heads": 1, "flips": 2}, "not both"),
        ("coin", {"y": ["T", "T"]}, {}, "--event"),
        ("coin", TABLE, {"column": "g", "event": "c"}, "Choose from: a, b"),
        ("urn", None, {"black": 0}, "At least one ball"),
        ("urn", None, {"black": 1, "shares": [10, 90]}, "between 0 and 1"),
        ("urn", None, {"black": 1, "shares": [0.5, 0.5]}, "different values"),
        ("urn", None, {"black": 1, "weights": [1]}, "each of the 2 shares"),
        ("urn", None, {"black": 1, "weights": [1, 0]}, "above 0"),
        ("urn", None, {"black": 1, "white": 1, "shares": [0, 1]}, "cannot explain"),
        ("normal", TABLE, {}, "--column. Choose from: x, y"),
        ("normal", {"y": [np.nan]}, {"column": "y"}, "has no values"),
        ("linear", {"x": [1, None], "y": [None, 1]}, {"formula": "y ~ x"}, "No row has"),
        ("logistic", TABLE, {"formula": "k ~ x"}, "give --trials"),
        ("logistic", TABLE, {"formula": "n ~ x", "trials": "k"}, "no trials"),
        ("logistic", TABLE[1:], {"formula": "n ~ x", "trials": "k"}, "3 in row 1, which is more"),
        ("poisson", TABLE, {"formula": "y ~ x"}, "should hold counts.*0.3 in row 0"),
        ("poisson", {"y": [3e9]}, {"formula": "y ~ 1"}, "should hold counts"),
        ("negative-binomial", TABLE, {"formula": "y ~ x"}, "should hold counts"),
        ("robust", TABLE, {"formula": "y ~ x", "nu": 0}, "--nu must be a number above 0"),
        ("curve", TABLE, {"formula": "y ~ a*x + b"}, "--start a=NUMBER --start b=NUMBER"),
        ("curve", TABLE, {"formula": "y ~ a*x", "start": {"a": 1, "b": 1}}, "does not use"),
        ("curve", TABLE, {"formula": "y ~ a*x", "start": {"a": "one"}}, "finite number"),
        ("curve", TABLE, {"formula": "y ~ sigma*x", "start": {"sigma": 1}}, "Rename"),
        ("curve", TABLE, {"formula": "y ~ 1/(x - a)", "start": {"a": 2}}, "infinite.*row 3"),
        ("curve", TABLE, {"formula": "y ~ a", "start": {"a": 2}}, "no column"),
        ("errors-in-variables", TABLE, {"formula": "y ~ x + k"}, "one numeric predictor"),
        ("errors-in-variables", TABLE, {"formula": "y ~ g"}, "one numeric predictor"),
        ("errors-in-variables", TABLE, {"formula": "y ~ x", "error_ratio": 0}, "above 0"),
        ("classifier", TABLE, {"formula": "k ~ g"}, "must be a number"),
        ("classifier", {"x": range(9), "id": range(9)}, {"formula": "id ~ x"}, "like an ID"),
    ],
)
def test_bad_input_names_its_cause(name, data, options, message):
    with pytest.raises(mvb.InputError, match=message):
        mvb.build(name, data, **options)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("normal", {"column": "x"}),
        ("linear", {"formula": "y ~ x"}),
        ("curve", {"formula": "y ~ a * x", "start": {"a": 1}}),
        ("errors-in-variables", {"formula": "y ~ x"}),
        ("classifier", {"formula": "g ~ x"}),
        ("meta-analysis", {"effect": "x", "se": "k"}),
    ],
)
def test_a_model_says_which_rows_it_uses(name, options):
    """Outliers are named by these, and `choose` tells by them that two models differ in rows."""
    model = mvb.build(name, TABLE.assign(x=[np.nan, *X[1:]]), **options)
    assert annotation_of(model).row_labels.tolist() == [1, 2, 3, 4, 5]


def test_a_curve_cannot_use_its_own_response():
    with pytest.raises(mvb.InputError, match="'y' is on both sides"):
        mvb.build("curve", TABLE, formula="y ~ a * x + Y", start={"a": 1})
