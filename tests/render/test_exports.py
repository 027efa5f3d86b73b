import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from mle_vs_bayes.render.comparison.exports import save
from mle_vs_bayes.render.page.folder import REPORT_FILES
from mle_vs_bayes.render.page.formats import to_csv
from mle_vs_bayes.results import storage

from . import cases


def read(path):
    return path.read_text(encoding="utf-8")


@pytest.mark.parametrize("kind", cases.EVERY_KIND)
def test_every_kind_of_result_gets_its_files(saved, kind):
    out = saved(kind)
    expected = {*REPORT_FILES, "figures", "tables"}
    expected |= {"prior_sets.csv", "prior_sets.tex"} if kind == "sets" else set()
    expected |= {"effects.csv", "effects.tex"} if kind == "pooled" else set()
    expected -= {"arviz_summary.csv", "arviz_summary.tex"} if kind == "improper" else set()
    assert {path.name for path in out.glob("[!.]*")} == expected
    linked = re.findall(r"\]\((figures/[\w.-]+)\)", read(out / "report.md"))
    assert sorted(linked) == sorted(f"figures/{p.name}" for p in (out / "figures").iterdir())
    for name in linked:
        ElementTree.parse(out / name)
        assert (out / name).stat().st_size < 60_000
    for name in ("report.html", "report.md", "summary.tex"):
        assert not re.search(r"\b(nan|inf)\b|None\b(?! were)", read(out / name))


@pytest.mark.parametrize("kind", cases.EVERY_KIND)
def test_every_table_is_also_latex(saved, kind):
    out = saved(kind)
    for table in out.glob("*.csv"):
        assert table.with_suffix(".tex").exists() or pd.read_csv(table).empty
    assert len(list(out.glob("tables/*.tex"))) == read(out / "report.html").count("<table")
    for path in out.rglob("*.tex"):
        text = read(path)
        columns = len(re.search(r"\\begin{tabular}{(\w+)}", text)[1])
        body = text.partition("\\midrule\n")[2].partition("\\bottomrule")[0]
        assert {len(re.findall(r"(?<!\\)&", row)) + 1 for row in body.splitlines()} == {columns}


def test_the_csv_is_the_summary_unrounded(saved):
    table = pd.read_csv(saved("coin") / "summary.csv", index_col=0)
    pd.testing.assert_frame_equal(table, cases.coin()[0].summary(), rtol=1e-14, atol=0)


def test_arvizs_table_is_unrounded_and_at_our_level(saved):
    row = pd.read_csv(saved("coin") / "arviz_summary.csv", index_col=0).iloc[0]
    draws = cases.coin()[1]["parameters/value"].to_numpy()
    assert row["mean"] == pytest.approx(draws.mean(), rel=1e-12)
    assert row["eti95_lb"] == pytest.approx(np.quantile(draws, 0.025), rel=1e-12)


def test_the_json_is_strict_and_keeps_infinity_apart_from_nan(saved):
    summary = json.loads(read(saved("infinite") / "summary.json"), parse_constant=pytest.fail)
    (row,) = summary["parameters"]
    assert (row["mle"], row["mle_se"], row["ci_lb"]) == ("Infinity", None, 0.7353)
    assert row["mle_reason"] == "Why it is infinite."


def test_awkward_names_stay_text(saved):
    out, (first, second) = saved("awkward"), cases.AWKWARD_NAMES
    assert list(pd.read_csv(out / "summary.csv")["parameter"]) == [f"'{first}", second]
    assert (out / "summary.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert r"=\$\textbackslash{}x\$ \textless{}img" in read(out / "summary.tex")
    assert first in ElementTree.parse(out / "figures/parameter-1.svg").getroot().itertext()
    assert list(storage.read(out)[0].summary().index) == [first, second]


def test_a_carriage_return_cannot_start_a_new_row_of_a_csv():
    assert to_csv(pd.DataFrame({"=a": ["b\r=c"], "n": [-1.5]})) == '\'=a,n\n"b\r=c",-1.5\n'


def test_the_same_result_gives_the_same_bytes(saved, tmp_path):
    save(*cases.coin(), tmp_path)
    for path in tmp_path.rglob("*.*"):
        assert path.read_bytes() == (saved("coin") / path.relative_to(tmp_path)).read_bytes()


def test_predictions_are_written_and_go_with_the_result_that_had_them(tmp_path):
    predictions = pd.DataFrame({"x": [1.0, 2.0], "mle": [0.25, 0.5]})
    save(*cases.urn(), tmp_path, predictions)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "predictions.csv"), predictions)
    save(*cases.urn(), tmp_path)
    assert not (tmp_path / "predictions.csv").exists()


def test_rendering_imports_no_fitting():
    code = (
        "import sys, mle_vs_bayes.render.comparison.exports;"
        "import mle_vs_bayes.render.comparison.terminal;"
        "assert not {'pymc', 'pytensor', 'mle_vs_bayes.fit'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
