"""A user's model file can do all that a built-in does."""

import ast
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import mle_vs_bayes as mvb
from mle_vs_bayes import modelling
from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.inputs.model_files.catalogue import built_in_names, find_model


def copied(name, folder):
    file = find_model(name)
    shutil.copy(file.example, folder / "mine.csv")
    return shutil.copy(file.path, folder / "mine.py")


@pytest.mark.parametrize("name", built_in_names())
def test_a_model_file_imports_only_what_is_public(name):
    nodes = list(ast.walk(ast.parse(find_model(name).path.read_bytes())))
    imported = {
        f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
        for node in nodes
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }
    ours = {name for name in imported if name.startswith("mle_vs_bayes")}
    assert ours <= {"mle_vs_bayes", "mle_vs_bayes.modelling"}


@pytest.mark.parametrize("name", built_in_names())
def test_a_copy_elsewhere_is_the_same_model(name, tmp_path):
    original, copy = mvb.build(name), mvb.build(copied(name, tmp_path))
    assert copy.str_repr() == original.str_repr()
    ours, theirs = annotation_of(original), annotation_of(copy)
    assert bool(theirs.predictor) == bool(ours.predictor)
    # A user's file has its own path and its own priors, and is given its rows by position.
    own = dict.fromkeys(["predictor", "recipe", "default_priors", "row_labels", "design", "unused"])
    assert ours.unused is theirs.unused or ours.unused.equals(theirs.unused)
    assert replace(theirs, **own) == replace(ours, **own)
    np.testing.assert_equal(vars(theirs.design), vars(ours.design))


def test_a_copy_elsewhere_predicts(tmp_path):
    result = mvb.compare(mvb.build(copied("linear", tmp_path)))
    found, cars = result.predict(pd.DataFrame({"speed": [10]})), pd.read_csv(tmp_path / "mine.csv")
    line = np.polyval(np.polyfit(cars["speed"], cars["distance"], 1), 10)
    assert found.loc[0, "mle"] == pytest.approx(line)
    assert found.loc[0, "predictive_lb"] < line < found.loc[0, "predictive_ub"]


def test_every_name_has_a_docstring_for_the_manual():
    public = [value for name, value in vars(modelling).items() if not name.startswith("_")]
    assert [value for value in public if not value.__doc__] == []
