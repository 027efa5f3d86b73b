"""A user's model file can do all that a built-in does."""

import ast
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import mle_vs_bayes as mvb
from mle_vs_bayes import modelling
from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.inputs.model_files.catalogue import built_in_names, find_model

MANUAL = Path(__file__).resolve().parents[2] / "docs" / "your-own-model.md"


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
    assert replace(theirs, predictor=ours.predictor, recipe=ours.recipe) == ours


def test_a_copy_elsewhere_predicts_as_the_original_does(tmp_path):
    new = pd.DataFrame({"speed": [10, 20]})
    ours, theirs = (
        mvb.compare(mvb.build(model), draws=200, chains=2).predict(new)
        for model in ("linear", copied("linear", tmp_path))
    )
    pd.testing.assert_frame_equal(theirs, ours)
    assert theirs.iloc[:, 0].notna().all()


def test_the_manual_names_all_of_the_module():
    section = MANUAL.read_text("utf-8").partition("## Building on `modelling`")[2]
    public = {name for name in vars(modelling) if not name.startswith("_")}
    assert public <= set(re.findall(r"`(\w+)", section))
