"""What the study command makes of its arguments."""

import shlex
import subprocess
import sys
from dataclasses import replace

import pandas as pd
import pytest
from click.testing import CliRunner

import mle_vs_bayes as mvb
from mle_vs_bayes.cli import main
from mle_vs_bayes.render.page.naming import title
from mle_vs_bayes.render.study.naming import in_words
from mle_vs_bayes.render.study.view import View
from mle_vs_bayes.studies import study as module


class Planned(Exception):
    """Stops a study once it is planned."""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    def stop(plan, **options):
        raise Planned(plan, options)

    monkeypatch.setattr(module, "run_plan", stop)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


def planned(line):
    with pytest.raises(Planned) as stopped:
        run(line)
    return stopped.value.args


def test_the_coin_needs_no_heads():
    plan, options = planned("study coin --flips 20 --truth p=0.05")
    about = plan.design.description
    assert about.command == "mle-vs-bayes study coin --flips 20 --truth p=0.05"
    assert (plan.design.fixed, about.notes) == ({"p": 0.05}, ())
    assert about.terms[-1].text == "Binomial(n=20, p=p)"
    assert options["checkpoint"].as_posix() == "reports/coin-study"


def test_a_study_takes_the_names_that_a_report_does(folder):
    rows = (f"{'ab'[i % 2]},{i // 4},{i // 4 + i * i % 7}" for i in range(24))
    (folder / "linear.csv").write_text("\n".join(["arm,site,y", *rows]))
    line = "study linear linear.csv --formula 'y ~ arm + (1 | site)' --truth 'arm[T.b]=1'"
    plan, options = planned(f"{line} --rename y=Pain --rename b=drug")
    design = plan.design
    assert title(design.description) == "Mixed-effects linear regression of Pain on arm"
    assert options["checkpoint"].as_posix() == "reports/linear-linear-study"
    view = in_words(View(design, pd.DataFrame({"parameter": design.parameters})))
    assert view.design.fixed["arm (drug vs a)"] == 1
    assert tuple(view.replicates["parameter"]) == view.design.parameters
    odds = replace(
        design, description=replace(design.description, ratio="odds ratio", link="logit")
    )
    assert in_words(replace(view, design=odds)).design.fixed["arm (drug vs a, log odds)"] == 1
    assert title(planned("study coin --title Flips")[0].design.description) == "Flips"


@pytest.mark.parametrize(
    "line",
    [
        "coin --flips 9 --sweep p=0.1:0.4:4 --prior 'p=Beta(2, 2)' --ci-prob 0.9 --seed 3",
        "linear --truth beta=1,2.5 --truth sigma=prior --sizes 5,20 --draws 600 --var speed",
    ],
)
def test_the_reports_command_gives_the_same_study(line):
    first, _ = planned(f"study {line} --replicates 7")
    again, _ = planned(first.design.description.command.removeprefix("mle-vs-bayes "))
    assert (again.fingerprint, again.design) == (first.fingerprint, first.design)


def test_a_range_is_swept_in_round_steps():
    plan, _ = planned("study coin --flips 9 --sweep p=0.1:0.4:4")
    assert plan.design.points == (0.1, 0.2, 0.3, 0.4)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "Name a model"),
        ("coin --flips 20", "no data to estimate p"),
        ("coin --heads 3 --truth p=0.5", "--flips"),
        ("coin --flips 20 --truth p=2", "outside its range"),
        ("coin --truth 0.05", "--truth takes NAME=VALUE"),
        ("coin --truth p=half", "--truth takes a number"),
        ("coin --sweep p=0:1", "FROM:TO:COUNT"),
        ("coin --sizes 5,many", "--sizes takes a whole number"),
    ],
)
def test_bad_input_is_one_message(line, message, folder):
    result = run(f"study {line}")
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr
    assert list(folder.iterdir()) == []


def test_a_users_file_in_the_way_is_found_before_the_work(folder):
    (folder / "replicates.csv").write_text("mine")
    assert "replicates.csv" in run("study coin --out .").stderr
    assert (folder / "replicates.csv").read_text() == "mine"


def test_help_does_not_import_pymc():
    program = (
        "import sys; from mle_vs_bayes.cli import main\n"
        "main(['study', 'coin', '--help'], standalone_mode=False)\n"
        "assert not {'pymc', 'pandas'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert b"--flips" in done.stdout
    assert b"--truth" in done.stdout


def test_the_package_exports_the_function_and_not_its_module():
    assert mvb.study is module.study
