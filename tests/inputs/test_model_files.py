"""A user's model file goes through the same loader as the built-in ones."""

import importlib
import sys

import cloudpickle
import pandas as pd
import pytest

import mle_vs_bayes as mvb
from mle_vs_bayes.annotation import annotation_of

MINE = '''"""Waiting times.

They are
exponential.
"""
from __future__ import annotations
from dataclasses import dataclass
import pymc as pm

EXAMPLE = {"scale": 5.0}
SOURCE = "A stopwatch."

@dataclass
class Settings:
    scale: float

def build(data, *, scale=1.0, seed=0):
    with pm.Model() as model:
        rate = pm.HalfNormal("rate", pm.Data("scale", Settings(scale).scale))
        pm.Data("first", data["wait"].astype(float)[0])
        pm.Exponential("wait", rate, observed=data["wait"])
    model.settings = Settings(scale)
    return model
'''


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "mine.csv").write_text("wait\n1.5\n0.25\n")
    return tmp_path / "mine.py"


def test_the_example_brings_its_options_and_credit(mine):
    model = mvb.build(mine)
    about = annotation_of(model)
    assert (about.title, about.intro) == ("Waiting times", "They are exponential.")
    assert (about.source, about.recipe) == ("A stopwatch.", (str(mine),))
    assert (model["scale"].get_value(), model["first"].get_value()) == (5, 1.5)


def test_other_data_bring_neither(mine, tmp_path):
    data = tmp_path / "other.csv"
    data.write_text("id;wait\n1;1,250\n")
    model = mvb.build(mine, data, decimal="comma", seed=3)
    about = annotation_of(model)
    assert (model["scale"].get_value(), model["first"].get_value(), about.source) == (1, 1.25, "")
    assert about.recipe == (str(mine), str(data), "--model-seed", "3", "--decimal", "comma")
    assert annotation_of(mvb.build(mine, pd.DataFrame({"wait": [1.0]}))).recipe == ()


def test_the_module_leaves_no_trace_and_its_objects_can_be_pickled(mine):
    path = list(sys.path)
    model = mvb.build(mine)
    assert sys.path == path
    assert type(model.settings).__module__ not in sys.modules
    assert cloudpickle.loads(cloudpickle.dumps(model.settings)).scale == 5


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"time": [1.0]}, "line 20, failed with KeyError.*columns are: time"),
        ({"wait": ["1", "2", "long"]}, "line 20, failed.*'long' in row 2"),
    ],
)
def test_a_fault_in_their_code_is_one_message_with_its_line(mine, data, message):
    with pytest.raises(mvb.InputError, match=message):
        mvb.build(mine, data)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def build(data:\n", "line 1, is not valid Python"),
        ("model = 1\n", "needs a function build"),
        ("def build(data): pass\n", "must return a pm.Model"),
        ("def build(data, *, level): pass\n", "needs --level"),
        ("import not_installed\ndef build(data): pass\n", "line 1, failed with ModuleNotFound"),
        ("def build(data): data['y']\n", "given no data"),
    ],
)
def test_files_that_are_not_model_files(tmp_path, source, message):
    (tmp_path / "bad.py").write_text(source)
    with pytest.raises(mvb.InputError, match=message):
        mvb.build(tmp_path / "bad.py")


def test_unknown_names_list_the_choices():
    with pytest.raises(mvb.InputError, match="Did you mean 'linear'"):
        mvb.build("linaer")
    with pytest.raises(mvb.InputError, match="Did you mean 'formula'"):
        mvb.build("linear", formla="y ~ x")
    with pytest.raises(mvb.InputError, match="Cannot read the model file"):
        mvb.build("absent.py")
    with pytest.raises(mvb.InputError, match="the example was used"):
        mvb.build("linear", formula="y ~ x")


@pytest.mark.parametrize("helper", ["helpers.py", "helpers/values.py"])
def test_each_file_gets_its_own_neighbours(tmp_path, monkeypatch, helper):
    name = helper.removesuffix(".py").replace("/", ".")
    for number in "123":
        (tmp_path / number / helper).parent.mkdir(parents=True)
        (tmp_path / number / helper).write_text(f"NUMBER = {number}")
        (tmp_path / number / "model.py").write_text(
            f"import pymc as pm\nfrom {name} import NUMBER\n"
            "def build(data): return pm.Model(coords={'n': [NUMBER]})"
        )

    def numbers():
        return [mvb.build(tmp_path / number / "model.py").coords["n"][0] for number in "1231"]

    assert numbers() == [1, 2, 3, 1]
    assert "helpers" not in sys.modules
    monkeypatch.syspath_prepend(tmp_path / "3")
    imported = importlib.import_module(name)
    try:
        assert numbers() == [1, 2, 3, 1]
        assert sys.modules[name] is imported
    finally:
        for module in {"helpers", name}:
            del sys.modules[module]
