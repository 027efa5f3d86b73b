"""Means, contrasts and terms, in this process and from a saved folder."""

import pickle
import runpy
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import special, stats

import mle_vs_bayes as mvb
from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.cli import main
from mle_vs_bayes.inputs.files.options import AS_FOUND
from mle_vs_bayes.inputs.model_files.build import build_file
from mle_vs_bayes.inputs.model_files.catalogue import built_in_names
from mle_vs_bayes.inputs.model_files.rebuilding import parts_of
from mle_vs_bayes.render.page.evidence import method
from mle_vs_bayes.render.page.numbers import Precision
from mle_vs_bayes.results import storage
from mle_vs_bayes.results.hypotheses import PValue
from mle_vs_bayes.results.recipe import Recipe
from mle_vs_bayes.results.settings import Settings

SWEEP = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/effects.py"))
DATA = SWEEP["simulate"](0)


def fit(model, formula, data=DATA, **options):
    return mvb.compare(mvb.build(model, data, formula=formula), **options)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    result, out = fit("linear", "y ~ a * b", focus="a", by="b"), tmp_path_factory.mktemp("out")
    result.save(out)
    return result, out


@pytest.mark.parametrize("design", SWEEP["DESIGNS"][1:])
def test_designs_match_statsmodels_and_the_draws(design):
    found = SWEEP["errors"](*design, seed=1)
    assert all(found[name] < limit for name, limit in SWEEP["LIMITS"].items() if name in found)


def test_a_log_response_has_geometric_means_and_tukeys_p():
    result = fit("linear", "log(z) ~ a")
    groups = [np.log(z) for _, z in DATA.groupby("a")["z"]]
    assert result.means("a")["mle"].tolist() == pytest.approx([np.exp(g.mean()) for g in groups])
    tukey = stats.tukey_hsd(*groups).pvalue[np.triu_indices(3, 1)]
    assert result.contrasts("a")["p_adjusted"].tolist() == pytest.approx(tukey, rel=1e-4)
    with pytest.raises(mvb.InputError, match="no predictor 'c'"):
        result.means("c")


def test_an_empty_cell_gets_a_status_and_no_number():
    result = fit("logistic", "event ~ a * b", DATA.query("a != 'r' or b != 'v'"))
    table = result.contrasts("b", by="a")
    assert table["mle_status"].tolist() == ["ok", "ok", "unidentified"]
    assert table.iloc[2].drop("mle_status").isna().all()


def test_bambi_averages_over_groups_and_predicts():
    data = DATA.assign(event=(DATA["y"] > 1).astype(int))
    result = mvb.compare(bmb.Model("event ~ b + (1 | g)", data, family="bernoulli"))
    intercept, slope, sd = result.summary()["mle"]
    risks = [stats.norm(m, sd).expect(special.expit) for m in (intercept, intercept + slope)]
    assert result.means("b")["mle"].tolist() == pytest.approx(risks, abs=1e-5)
    typical = pickle.loads(pickle.dumps(result)).predict(pd.DataFrame({"b": ["u"]}))
    assert typical["mle"].item() == pytest.approx(special.expit(intercept))


def test_a_loaded_result_predicts_updates_and_is_chosen_among(saved):
    result, out = saved
    again = mvb.load(out)
    pd.testing.assert_frame_equal(again.predict(DATA[:3]), result.predict(DATA[:3]))
    pd.testing.assert_frame_equal(again.contrasts("b"), result.contrasts("b"))
    assert again.update(null={"b[T.v]": 0}).summary().equals(result.summary())
    sceptical = again.update(priors={"a[T.q]": "Normal(9, 0.01)"}).findings
    assert sceptical.focus.contrasts.rows[0].marginal.influence == "conflict"
    choice = mvb.choose({"less": fit("linear", "y ~ a + b"), "more": again}).summary()
    term = again.terms().loc["a:b"]
    assert choice.loc["more", "log_evidence"] == pytest.approx(term["log_bf10"])
    recipe = storage.split_recipe(storage.read(out)[1], out)[1]
    assert list(recipe.build.table) == ["a", "b", "y"]
    run = CliRunner().invoke(main, ["predict", str(out), "-"], input="a,b\np,u\n")
    assert float(run.output.splitlines()[1].split(",")[3]) == pytest.approx(
        result.summary()["mle"].iloc[0]
    )
    with pytest.raises(mvb.InputError, match="not the posterior"):
        mvb.load(out, model=mvb.build("linear", DATA.assign(y=DATA["x"]), formula="y ~ a * b"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": "mine.py"}, "not a built-in"),
        ({"options": {"formula": "y ~ I(print(1))"}}, "no function"),
        ({"options": {"formula": "y ~ C(a, contr.treatment('\"'))"}}, "quotation mark"),
    ],
)
def test_a_folder_cannot_run_code(saved, tmp_path, change, message):
    findings, tree = storage.read(saved[1])
    tree, recipe = storage.split_recipe(tree, saved[1])
    tree = storage.with_recipe(tree, replace(recipe, build=replace(recipe.build, **change)))
    (tmp_path / "results.nc").write_bytes(storage.to_netcdf(findings, tree))
    with pytest.raises(mvb.InputError, match=message):
        mvb.load(tmp_path).means("b")


@pytest.mark.parametrize("name", built_in_names())
def test_the_saved_columns_build_the_same_model(name):
    model = mvb.build(name)
    recipe = Recipe.from_dataset(Recipe(Settings(), build=annotation_of(model).build).to_dataset())
    again = build_file(*parts_of(recipe.build), AS_FOUND, recipe.build.options)
    assert again.coords == model.coords
    for data in model.data_vars:
        np.testing.assert_array_equal(again[data.name].get_value(), data.get_value())


def binary(ones, zeros):
    """Return a yes-or-no response with these counts at the levels a, b, c, ..."""
    levels = list("abcdef"[: len(ones)])
    x = np.repeat(levels * 2, [*ones, *zeros])
    return pd.DataFrame({"x": x, "y": np.repeat([1, 0], [sum(ones), sum(zeros)])})


def g_test(*table):
    return stats.chi2_contingency(table, correction=False, lambda_="log-likelihood").pvalue


@pytest.mark.parametrize(
    ("ones", "zeros", "row", "expected"),
    [
        ([0, 8, 5], [15, 4, 0], "b / a", ("infinite", np.inf, 5.29, np.inf)),
        ([10, 4, 0], [1, 3, 14], "c / a", ("boundary", 0, 0, 0.143)),
        ([41, 16, 2, 0], [118, 8, 3, 1], "d / b", ("boundary", 0, 0, 1.361)),
    ],
)
def test_a_ratio_with_a_risk_of_zero_has_the_g_test(ones, zeros, row, expected):
    result = fit("logistic", "y ~ x", binary(ones, zeros), draws=300, chains=2)
    table = result.contrasts("x", scale="ratio")
    assert table.loc[row, "mle_status"] == expected[0]
    assert table.loc[row, ["mle", "ci_lb", "ci_ub"]].tolist() == pytest.approx(expected[1:], 0.01)
    tests = [g_test(*pair) for pair in combinations(zip(ones, zeros, strict=True), 2)]
    assert table["p_value"].tolist() == pytest.approx(tests, rel=1e-3)
    assert (table["ci_lb"] <= table["mle"]).all() and (table["mle"] <= table["ci_ub"]).all()
    for name in table.index[table["post_mean"] > table["cri_ub"]]:
        assert any(note.startswith(f"{name}: A few far") for note in table.attrs["notes"])


def test_only_zero_over_zero_is_unidentified():
    data = pd.DataFrame({"x": np.repeat(list("abc"), 3), "y": [4, 7, 9, *[0] * 6]})
    table = fit("poisson", "y ~ x", data, draws=300, chains=2).contrasts("x", scale="ratio")
    assert table["mle_status"].tolist() == ["boundary", "boundary", "unidentified"]
    assert table["ci_lb"].tolist() == [0, 0, 0]
    # With 0 events against 20, the deviance at a ratio r is 40 log(1 + r).
    upper = np.expm1(stats.chi2.ppf(0.95, 1) / 40)
    assert table["ci_ub"].tolist() == pytest.approx([upper, upper, np.inf], rel=1e-4)


def test_an_empty_cell_leaves_the_other_panels_their_tukey_and_their_mle():
    data = DATA.query("a != 'r' or b != 'v'")
    result = fit("linear", "y ~ a * b", data, focus="a", by="b", draws=300, chains=2)
    table, dof = result.contrasts("a", "b"), len(data) - 5
    whole, short = (table.xs(b, level="b") for b in "uv")
    ranges = np.sqrt(2) * stats.t.isf(whole["p_value"] / 2, dof)
    assert whole["p_adjusted"].tolist() == pytest.approx(stats.studentized_range.sf(ranges, 3, dof))
    assert short["p_adjusted"].iloc[0] == short["p_value"].iloc[0]
    assert result.findings.focus.contrasts.adjustment == "both"
    means = data.groupby(["b", "a"])["y"].mean()
    drawn = [value for view in result.findings.curves for value in view.mle.centre]
    assert drawn == pytest.approx([*means, np.nan], nan_ok=True)
    cell = result.predict(data[:1]).iloc[0]
    exact = result.means("a", "b").loc[tuple(data[["a", "b"]].iloc[0])]
    assert cell["ci_ub"] == pytest.approx(exact["ci_ub"])
    with (
        pytest.raises(mvb.InputError, match="'a:b' has a constant column"),
        np.errstate(all="ignore"),
    ):
        mvb.compare(bmb.Model("y ~ a * b", data))


def test_awkward_numbers_and_names():
    rare, spread = np.zeros((2, len(DATA)))
    rare[:3], spread[3:12] = (1, 2, 2), range(1, 10)
    data = DATA.assign(mle=rare, contrast=spread)
    result = fit("linear", "y ~ sqrt(mle) + contrast", data, draws=300, chains=2)
    assert result.means("mle").index.tolist() == [0, 1, 2]
    assert result.means("contrast").index.tolist() == [0, 3, 5, 7]
    assert result.means("mle", "contrast").index.names == ["mle_", "contrast"]
    assert result.contrasts("mle", "contrast", at=[0, 1]).index.names == ["contrast", "contrast_"]
    with pytest.raises(mvb.InputError, match="infinitely steep"):
        result.contrasts("mle")


def test_an_empty_posterior_has_its_reason():
    priors = {"Intercept": "Flat()", "x[T.b]": "Flat()"}
    table = fit("logistic", "y ~ x", binary([0, 5], [5, 0]), priors=priors).means("x")
    assert table["post_mean"].isna().all()
    assert "The prior on 'Intercept' is flat" in table.attrs["notes"][-1]


def test_large_ratios_and_degrees_of_freedom_are_rounded():
    ends = 6.34, 25428636.0
    assert Precision.of_ratios(ends).interval(*ends) == "6.34 to 2.54e7"
    assert method(PValue(0.17, "F", 2.15, 2, 10.141653)) == "F = 2.15 on 2 and 10.1 df"


def test_a_risk_of_zero_in_one_row_has_the_binomial_interval():
    counts = {"a": (41, 159), "b": (16, 24), "c": (2, 5), "d": (0, 1)}
    rows = [(f, int(i < k)) for f, (k, n) in counts.items() for i in range(n)]
    model = mvb.build("logistic", pd.DataFrame(rows, columns=["f", "y"]), formula="y ~ f")
    found = mvb.compare(model).means("f").loc["d", ["mle", "ci_lb", "ci_ub"]]
    assert found.tolist() == pytest.approx([0, 0, 1 - np.exp(-3.841459 / 2)], abs=1e-5)


def test_levels_that_differ_only_from_each_other_are_not_left_as_a_contradiction():
    y = np.repeat([0, -0.7, 0.7], 10) + np.resize([-1.0, 1.0], 30)
    model = mvb.build("linear", {"y": y, "g": np.repeat([*"abc"], 10)}, formula="y ~ g")
    assert "none clearly does from the reference level" in " ".join(mvb.compare(model).verdict())


@pytest.mark.parametrize(("model", "said"), [("poisson", True), ("linear", False)])
def test_only_the_offset_of_a_count_is_called_an_exposure(model, said):
    data = {"y": [3, 5, 4, 9, 7, 12], "g": [*"aaabbb"], "t": [1.0, 2, 3] * 2}
    result = mvb.compare(mvb.build(model, data, formula="y ~ g + offset(log(t))"), focus="g")
    assert ("average exposure" in " ".join(str(result).split())) is said


def test_counts_are_drawn_at_the_average_exposure_and_one_that_is_not_logged_is_refused():
    data = {"y": [2, 20, 5, 50], "g": [*"aabb"], "t": [20.0, 200] * 2}
    result = mvb.compare(mvb.build("poisson", data, formula="y ~ g + offset(log(t))"))
    (view,) = result.findings.curves
    assert view.points.y == pytest.approx([11, 11, 27.5, 27.5])
    assert view.mle.centre == pytest.approx([11, 27.5])
    with pytest.raises(mvb.InputError, match=r"runs from 20 to 200.*offset\(log\(exposure\)\)"):
        mvb.build("poisson", data, formula="y ~ g + offset(t)")


def test_a_term_has_no_test_where_the_others_predict_every_outcome():
    x = np.arange(30.0)
    data = {"y": x > 14, "x": x, "g": np.resize([*"abc"], 30)}
    terms = mvb.compare(mvb.build("logistic", data, formula="y ~ g + x")).terms()
    assert terms["p_value"].isna().tolist() == [True, False]
    assert np.isnan(terms.loc["g", "log_bf10"])
