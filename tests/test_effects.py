"""Means, contrasts and terms, in this process and from a saved folder."""

import pickle
import runpy
from dataclasses import replace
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
from mle_vs_bayes.results import storage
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
