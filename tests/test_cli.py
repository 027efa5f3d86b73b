"""The command line, as a user meets it."""

import os
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import click
import pandas as pd
import pytest
from click.testing import CliRunner

import mle_vs_bayes as mvb
from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.cli import main, values
from mle_vs_bayes.cli.destination import destination
from mle_vs_bayes.cli.model_command import ModelCommand
from mle_vs_bayes.inputs.model_files.catalogue import built_in_names, find_model
from mle_vs_bayes.inputs.model_files.flags import model_flag
from mle_vs_bayes.render.page.folder import write_files

LINE = "x;y\n1;6,0\n2;5,0\n3;7,0\n4;10,0\n"
MINE = '''
def build(data, *, scale: float = 2.0, robust=False, knots=(1, 2), df=3, label=None, seed=0):
    """A model of my own.

    Parameters
    ----------
    scale : float
        How wide the prior is.
    """
'''


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "line.csv").write_text(LINE)
    (tmp_path / "mine.py").write_text(MINE)
    return tmp_path


def run(line, **options):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False, **options)


def request_of(words):
    command = click.command(cls=ModelCommand)(lambda request: request)
    return command.main(list(words), standalone_mode=False)


def test_help_imports_no_heavy_library():
    script = """
import sys
from mle_vs_bayes.cli import main
for line in ("--help", "report --help", "report curve --help", "report mine.py -h", "models"):
    main(line.split(), standalone_mode=False)
sys.exit(" ".join({"pymc", "pandas", "numpy"} & set(sys.modules)) or None)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_models_lists_every_one_with_their_options():
    listing = run("models").stdout
    assert {"coin", "linear", "errors-in-variables"} <= set(built_in_names())
    assert all(f"{name}: " in listing for name in built_in_names())
    assert "--error-ratio NUMBER" in listing


def test_a_model_file_documents_its_own_flags():
    text = " ".join(run("report mine.py --help").stdout.split())
    assert "A model of my own" in text
    assert "--scale NUMBER How wide the prior is. [default: 2.0]" in text


@pytest.mark.parametrize("command", ["report", "choose", "study"])
def test_no_keyword_of_a_model_can_take_a_flag_of_the_command(command):
    for flag in (flag for option in main.commands[command].params for flag in option.opts):
        assert model_flag(flag[2:].replace("-", "_")) == f"--model-{flag[2:]}"


def test_a_constant_of_a_model_file_may_have_a_type(folder):
    (folder / "typed.py").write_text(f'EXAMPLE: dict = {{"scale": 3}}\nSOURCE: str\n{MINE}')
    assert find_model("typed.py").example_options == {"scale": 3}


def test_keywords_become_typed_flags():
    line = "--scale 3 mine.py --robust --knots 1,2.5 --knots 4 --df 2.5 --label a --model-seed 7"
    assert request_of(line.split()).options == {
        "scale": 3.0,
        "robust": True,
        "knots": [1, 2.5, 4],
        "df": 2.5,
        "label": "a",
        "seed": 7,
    }


@pytest.mark.parametrize(
    ("name", "data", "options"),
    [
        ("coin", None, {"heads": 0, "flips": 10}),
        ("urn", None, {"white": 3, "shares": [0.2, 0.7], "weights": [1.0, 3.0]}),
        ("curve", "line.csv", {"formula": "y ~ a * x**b", "start": {"a": -1e-3, "b": 1.0}}),
        ("normal", "line.csv", {"column": "y", "missing": ["-9"], "skip_row": [2]}),
    ],
)
def test_a_recipe_builds_the_same_model_again(name, data, options):
    recipe = annotation_of(mvb.build(name, data, **options)).recipe
    assert annotation_of(request_of(recipe).build()).recipe == recipe


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("coin", "coin"),
        ("linear 'some/my crops.csv'", "linear-my-crops"),
        ("mine.py -", "mine-stdin"),
        ("normal book.xlsx --sheet ../2024", "normal-book-..-2024"),
    ],
)
def test_the_default_folder_is_named_after_model_and_data(words, name):
    assert request_of(shlex.split(words)).name == name


@pytest.mark.parametrize(
    ("name", "prior"),
    [
        ("p", "Beta(alpha=2, beta=2)"),
        ("I(x >= 3)", "Normal(0, 1)"),
        ("a:g[T.b=c]", "Normal(mu=0)"),
        ("age[T.(0, 5]]", "Flat"),
        ("a=b", "Normal(0, 1)"),
        ("p", "Beta(alpha=2"),
    ],
)
def test_names_may_hold_equals_signs_colons_and_brackets(name, prior):
    sets = values.prior_sets([f"wary: {name} = {prior}", "default"])
    assert sets == {"wary": {name: prior}, "default": {}}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("report linaer", "Did you mean 'linear'"),
        ("report line.csv", "The model comes first"),
        ("report normal absent.csv", "absent.csv: Cannot read"),
        ("report normal line.csv --column z", "Choose from: x, y"),
        ("report normal --decimal comma", "need a data file"),
        ("report coin --heads 11 --flips 10", "more heads"),
        ("report coin --heads six --flips 10", "--heads takes a whole number"),
        ("report coin --prior 'Beta(2, 2)'", "NAME=DIST"),
        ("report coin --prior p=Flat --prior p=Flat", "twice"),
        ("report coin --prior-set p=Flat", "LABEL:NAME=DIST"),
        ("report coin --prior 'q=Beta(2, 2)'", "Choose from: p"),
        ("report coin --out line.csv", "not a folder"),
        ("report coin --predict line.csv", "no predictors"),
        ("report linear --predict line.csv", "line.csv: There is no column 'speed'"),
        ("report --prior p=Flat", "belong to one model"),
        ("report mine.py line.csv", "must return a pm.Model"),
        ("report '~$mine.py'", "Cannot read the model file"),
        ("report linear --predict '~$new.xlsx'", "Cannot read this file"),
        ("choose --nested linear line.csv", "choose needs 2 to 8 models"),
        ("choose linear --formula y~x --formula y~1", "so the example was used"),
        ("choose coin --heads 3 --flips 1 --against mine.py", "more heads"),
        ("study coin --flips 0 --truth p=0.5", "--flips must be at least 1"),
    ],
)
def test_bad_input_is_one_message_and_writes_nothing(folder, line, message):
    result = run(line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
    assert not (folder / "reports").exists()


def test_ctrl_c_ends_quietly(folder):
    (folder / "slow.py").write_text("def build(data): raise KeyboardInterrupt")
    result = run("report slow.py")
    assert (result.exit_code, result.stderr) == (130, "Interrupted.\n")


def test_a_report_with_predictions_from_standard_input(folder):
    (folder / "new.csv").write_text("x\n10\n")
    result = run("report linear - --formula 'y ~ x' --predict new.csv --draws 300", input=LINE)
    assert (result.exit_code, result.stderr) == (0, "")
    out = folder / "reports" / "linear-stdin"
    assert "Intercept" in result.stdout
    assert (out / "report.html").is_file()
    summary = pd.read_csv(out / "summary.csv", index_col="parameter")
    assert summary["mle"].tolist() == pytest.approx([3.5, 1.4, 1.0246951])
    assert pd.read_csv(out / "predictions.csv")["mle"].tolist() == pytest.approx([17.5])


def test_only_the_same_request_replaces_a_result(folder, monkeypatch):
    class Saved(Exception):
        """Ends the command once its folder is known."""

    def save(out, **_):
        (out / "result").touch()
        raise Saved(out.name)

    monkeypatch.setattr(mvb, "compare", lambda *_, **__: SimpleNamespace(save=save), raising=False)

    def name(line, **options):
        with pytest.raises(Saved) as saved:
            run(f"report normal {line}", **options)
        return saved.value.args[0]

    (folder / "old").mkdir()
    (folder / "old/line.csv").write_text(LINE)
    assert name("line.csv --column y --seed 2 --draws 9") == "normal-line"
    assert name("line.csv --column x --seed 2 --draws 9") == "normal-line-2"
    assert name("line.csv --column y --seed 3 --draws 9") == "normal-line-3"
    assert name("old/line.csv --column y --seed 2 --draws 9") == "normal-line-4"
    assert name("./line.csv --draws 9 --seed 2 --column y") == "normal-line"
    piped = [name("-", input=f"y\n1\n{last}\n") for last in (2, 3, 2)]
    assert piped == ["normal-stdin", "normal-stdin-2", "normal-stdin"]


def test_a_result_saved_there_by_name_or_still_running_is_not_replaced():
    def save(out, request):
        with destination(out, Path("reports/a"), request) as found:
            write_files(found, {"report.html": request})
        return found.name

    with destination(None, Path("reports/a"), "slow"):
        assert save(None, "first") == "a-2"
    assert [save(None, "second"), save(None, "second")] == ["a", "a"]
    assert [save(Path("reports/a"), "third"), save(None, "second")] == ["a", "a-3"]


@pytest.mark.skipif(os.name == "nt", reason="Windows keeps the cache elsewhere")
def test_a_home_that_cannot_be_written_gets_a_temporary_cache(folder):
    script = "import mle_vs_bayes, pytensor; print(pytensor.config.base_compiledir)"
    env = os.environ | {"HOME": str(folder / "line.csv" / "home"), "PYTENSOR_FLAGS": ""}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=env)
    assert (done.returncode, done.stderr) == (0, "")
    assert not Path(done.stdout.strip()).exists()
