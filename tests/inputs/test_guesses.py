"""What a file leaves open is asked about, and what R, pandas and NumPy write is read."""

import pickle
import shutil

import numpy as np
import pandas as pd
import pytest

import mle_vs_bayes as mvb
from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.inputs.columns.categories import as_given, codes
from mle_vs_bayes.inputs.columns.origin import by_position
from mle_vs_bayes.inputs.columns.select import find_column, numbers, variables
from mle_vs_bayes.inputs.files.options import ReadOptions
from mle_vs_bayes.inputs.files.read import read_new_rows, read_table
from mle_vs_bayes.inputs.formulas.design import read_design
from mle_vs_bayes.inputs.model_files.catalogue import MODELS

FRAME = pd.DataFrame({"x": [1, 2, 3, 4, 5, 8], "y": [2.1, 3.9, 6.2, 8.1, 9.7, 12.4]})
NAMED = FRAME.set_axis(list("abcdef"))


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "data").write_text(text.replace(" / ", "\n") + "\n", encoding="utf-8")
        return tmp_path / "data"

    return write


def values(path, name="y", **options):
    return numbers(find_column(read_table(path, ReadOptions(**options)).table, name)).tolist()


@pytest.mark.parametrize("separator", [";", "\t", ","])
@pytest.mark.parametrize("code", ["1.{}", "{}.", "8.{}0", "0{}.02"])
def test_a_column_of_codes_does_not_set_the_decimal_mark(file, code, separator):
    rows = [f"{code.format(i)};{y}" for i, y in enumerate(["1.250", "987", "3.100"], start=1)]
    path = file(" / ".join(["pos;y", *rows]).replace(";", separator))
    with pytest.raises(mvb.InputError, match=r"1\.25 or 1250.*--decimal"):
        values(path)
    assert values(path, decimal="comma") == [1250, 987, 3100]
    with pytest.raises(mvb.InputError, match="does not fit --decimal comma"):
        read_design(read_table(path, ReadOptions(decimal="comma")).table, "y ~ POS")


@pytest.mark.parametrize(
    ("text", "message", "options", "expected"),
    [
        ('a,y / "1,2","41,250" / "2,3","32,500"', "--decimal", {"decimal": "."}, [41250, 32500]),
        ('x,y / "0,5",1.250 / "1,5",2.500', "--decimal", {"decimal": ","}, [1250, 2500]),
        ("x,y,z / 1,2,5 / 3,7 / 4,6,1", "Line 3 has 2 of 3.*--skip-row 3", {"skip_row": 3}, [2, 6]),
        ("y, z / 170,5 / 165,2", "--separator comma", {"separator": ","}, [170, 165]),
        ("g,y / a,3 / b,6 / c,4 / Overall,4.9", "--totals", {"totals": "drop"}, [3, 6, 4]),
        ("g,y / a,3 / a,6 / c,4 / Gemiddelde,4.33", "--totals", {"totals": "drop"}, [3, 6, 4]),
    ],
)
def test_a_question_and_its_answer(file, text, message, options, expected):
    with pytest.raises(mvb.InputError, match=message):
        values(file(text))
    assert values(file(text), **options) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pos,y / 1.1,2.620 / 1.2,2.875", [2.62, 2.875]),
        ("x,y / 0.5,2.875 / 1.5,12", [2.875, 12]),
        ("x;y / 0,5;2.620 / 1,5;987", [2620, 987]),
        ("x,y,remark / 1,2 / 2,5,wet / 3,4", [2, 5, 4]),
        ("dose,y / 0%,0 / 25%,1 / 50%,2 / 75%,3 / 100%,4", [0, 1, 2, 3, 4]),
        ("y,x / 1,2 / 3,5 / \x1a", [1, 3]),
        ("x,y / 2,\u202a1\u202c / 5,3\x1a", [1, 3]),
        ("x\ty / Mazda RX4\t21\t2.62 / Valiant\t18.1\t3.46", [2.62, 3.46]),
        ("x y / 1 4 2 / 2 4 10", [2, 10]),
        ("x\ty / 1\t4\t / 2\t5\t", [4, 5]),
    ],
)
def test_ordinary_files_need_no_question(file, text, expected):
    assert values(file(text)) == expected


def test_a_comma_in_the_name_of_the_only_column(file):
    path = file("Height, cm / 170,5 / 165,2")
    assert values(path, "Height, cm", decimal="comma") == [170.5, 165.2]


@pytest.mark.parametrize(
    ("text", "row", "name"),
    [('"1" 4 2 / "2" 4 10', 0, "column 3"), (",0,1 / 0,4,2 / 1,4,10", 1, "1")],
)
def test_the_advice_on_a_header_includes_the_right_answer(file, text, row, name):
    with pytest.raises(mvb.InputError, match=f"--header-row {row}"):
        read_table(file(text))
    assert values(file(text), name, header_row=row) == [2, 10]


@pytest.mark.parametrize("delimiter", [",", " "])
def test_numpys_footer(tmp_path, delimiter):
    header = delimiter.join(FRAME)
    np.savetxt(tmp_path / "a", FRAME, delimiter=delimiter, header=header, footer="end of run 2")
    np.testing.assert_array_equal(read_table(tmp_path / "a").table, FRAME)


def test_the_summaries_that_pandas_appends(file):
    groups = FRAME.assign(g=list("aaabbc"))
    with pytest.raises(mvb.InputError, match=r"Line 5 \(All.*--totals"):
        read_table(file(groups.pivot_table(index="g", margins=True).to_csv()))
    described = file(pd.concat([NAMED, NAMED.describe()]).to_csv())
    assert values(described, totals="drop") == FRAME["y"].tolist()


def test_text_among_a_sheets_numbers_is_asked_about_only_if_it_is_used(tmp_path):
    path = tmp_path / "a.xlsx"
    pd.DataFrame({"x": [1, 5, 3, 2], "y": [987, "2.500", 640, "1.100"]}).to_excel(path, index=False)
    with pytest.raises(mvb.InputError, match=r"'2\.500' in row 3.*--decimal"):
        values(path)
    assert values(path, decimal="comma") == [987, 2500, 640, 1100]
    assert values(path, "x") == [1, 5, 3, 2]


def test_saved_indexes_are_not_variables(file, tmp_path):
    twice = pd.read_csv(file(FRAME.to_csv())).to_csv()
    assert list(variables(read_table(file(twice)).table)) == ["x", "y"]
    FRAME[1:].to_stata(tmp_path / "a.dta")
    assert list(variables(read_table(tmp_path / "a.dta").table)) == ["x", "y"]
    assert list(variables(read_table(file("index,y / 100,1 / 104,3")).table)) == ["index", "y"]


def test_new_rows_mind_the_decimal_mark_of_the_fitted_ones(file):
    fitted = read_design(
        read_table(file("y;x / 0,5;2.620 / 1,5;987 / 2;1.200")).table, "y ~ x"
    ).rows
    fitted = pickle.loads(pickle.dumps(fitted))

    def new(text):
        return numbers(read_new_rows(file(text), ReadOptions(), fitted)["x"]).tolist()

    assert (new("x;g / 2.500;a"), new("x / 2.5")) == ([2500], [2.5])
    for text in ("x / 2.500", "x,g / 2.500,a", "pos;x / 1.1;2.500"):
        with pytest.raises(mvb.InputError, match="--decimal"):
            new(text)


def test_predictions_show_the_predictors_as_they_were_given(file):
    fitted = read_design(
        read_table(file("y,x,g / 1,2,01 / 3,1,02 / 2,4,01")).table, "y ~ x + C(g)"
    ).rows
    given = as_given(read_table(file("G,X,other / 01,2.50,7")).table, fitted)
    assert given.to_dict("list") == {"x": [2.5], "g": ["01"]}


def test_a_copy_of_a_built_in_model_reads_as_it_does(file, tmp_path):
    mine = shutil.copy(MODELS / "robust.py", tmp_path / "mine.py")
    text = "y,g / 1,1.1 / 3,1.10 /  / 9,02 / 5,1.1 / 6,1.10 / 7,02"
    for name in ("robust", mine):
        model = mvb.build(name, file(text), formula="y ~ C(g)")
        assert model.coords["term"] == ("Intercept", "C(g)[T.1.10]", "C(g)[T.02]")
        about = annotation_of(model)
        for index in (about.predictor.rows.index, about.row_labels):
            assert (index.name, list(index)) == ("line", [2, 3, 5, 6, 7, 8])
        with pytest.raises(mvb.InputError, match=r"'lost' on line 5.*--skip-row 5"):
            mvb.build(name, file(text.replace("9,02", "lost,02")), formula="y ~ C(g)")
        with pytest.raises(mvb.InputError, match="infinite or too large on line 2"):
            mvb.build(name, file(text), formula="log(y - 1) ~ 1")


def test_a_model_file_may_rework_its_table(file):
    data = by_position(read_table(file("g,y / 02,1 / 01,lost / 10,4 / 11,5")).table)
    assert (data["g"][0], data.reset_index()["index"].tolist()) == (2, [0, 1, 2, 3])
    assert codes(data.sort_values("g").copy()["g"]).tolist() == ["01", "02", "10", "11"]
    assert codes(data["g"] + 1).tolist() == [3, 2, 11, 12]
    with pytest.raises(mvb.InputError, match="on line 3"):
        numbers(data[1:]["y"])
    with pytest.raises(mvb.InputError, match=r"in row 0.*missing value\.$"):
        numbers(data[1:].reset_index(drop=True)["y"])
