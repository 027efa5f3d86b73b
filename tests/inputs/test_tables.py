"""Files as people save them give the clean file's table, or a message that names the cause."""

import gzip
import io
import sys
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mle_vs_bayes import InputError
from mle_vs_bayes.inputs import limits
from mle_vs_bayes.inputs.columns.select import find_column, numbers
from mle_vs_bayes.inputs.files import delimited
from mle_vs_bayes.inputs.files.options import ReadOptions
from mle_vs_bayes.inputs.files.read import read_table

CLEAN = "site,dose,y\nZürich,0.5,1200.25\nNA,1.25,-3.5\nKöln,2.75,14.0\nNA,4.5,9.125\n"
ROWS = [["Zürich", 0.5, 1200.25], ["NA", 1.25, -3.5], ["Köln", 2.75, 14.0], ["NA", 4.5, 9.125]]
REGULAR_CELLS = ["", "1", "é ", "NA", '5"', '""', '"a,b"', '"a""b"']
CELLS = [*REGULAR_CELLS, " a", ' "a"', '"a', '"a"b', '"a\nb"', "a,b", "\n"]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, ReadOptions(**options))

    return read


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def y(table):
    return numbers(find_column(table, "y")).tolist()


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1200", "1.200"),
    "thousands spaces": GERMAN.replace("1200", "1\u202f200"),
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"'),
    "typographic minus": CLEAN.replace("-", "−"),
    "full-width digits": CLEAN.replace("14.0", "１４.0"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "title": "Trial 3, spring\n\n" + GERMAN,
    "title in cells": "Trial 3,,\n,,\n" + CLEAN,
    "export details": "# Exported: 2024-01-01\nRows,4\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "group names": ",measured,measured\n" + CLEAN,
    "empty rows": CLEAN.replace("\nKöln", "\n\n  \n,,\nKöln") + "\n,,\n",
    "empty last column": CLEAN.replace("\n", ",\n"),
    "stray spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",dose", ', "dose"'),
    "capitals": CLEAN.replace("site,dose,y", "SITE,Dose,Y"),
    "footnote": CLEAN + "\nSource: our own measurements\n",
    "total": CLEAN + "Total,9,1219.875\n",
    "total on top": CLEAN.replace("y\n", "y\nGrand total,9,1219.875\n"),
    "german total": GERMAN + "Summe;;1219,88\n",
    "mean and sd": CLEAN + "Mean,2.25,304.97\nSD,1.77,596.9\n",
    "subtotals": CLEAN.replace("Köln", "Subtotal,1.75,1196.75\nKöln") + "Subtotal,7.25,23.125\n",
    "spaces": '"site" "dose" "y"\n' + "".join(f'"{s}" {x} {y}\n' for s, x, y in ROWS),
    "gzip": gzip.compress(GERMAN.encode()),
    "workbook": workbook(data=[["site", "dose", "y"], *ROWS]),
    "workbook with margins": workbook(
        about=[["Measured in spring"]],
        data=[["Trial 3"], [], [None, "site", "dose", "y"], *([None, *row] for row in ROWS)],
    ),
    "parquet": pd.DataFrame(ROWS, columns=["site", "dose", "y"]).to_parquet(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_table(read, form):
    table, *_ = read(FORMS[form])
    assert [name.lower() for name in table] == ["site", "dose", "y"]
    assert table.to_numpy().tolist() == ROWS


def test_what_was_decided_is_noted_and_a_clean_file_needs_no_note(read):
    assert read(CLEAN)[1:] == ([], [])
    _, (header, decimal), summary_rows = read("Versuch\n" + GERMAN + "Summe;9;1219,875\n")
    assert "line 2" in header
    assert summary_rows == ["Summe (line 7)"]
    assert "'0,5' on line 3 is 0.5" in decimal


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("id;y\n1;0,512\n2;1,304\n3;0,25\n", [0.512, 1.304, 0.25]),
        ("y\n0,512\n1,304\n2\n", [0.512, 1.304, 2]),
        ("x;y\n0,5;1,304\n1,5;2,100\n", [1.304, 2.1]),
        ('x,y\n0.5,"1,304"\n1.5,"2,100"\n', [1304, 2100]),
        ("x\ty\n1\t1.752\n2\t1.680\n", [1.752, 1.68]),
        ("Heights\n\ny\n1.5\n2.5\n", [1.5, 2.5]),
        (",y\n0,1.5\n1,2.5\n", [1.5, 2.5]),
        ("# Run 3, on a Tuesday\n# in s, m\n# t y\n1 2.5\n2 4\n", [2.5, 4]),
        ("# A long comment here\nt y\n1 2.5\n2 4\n", [2.5, 4]),
        ("y,inf\n1,2\n5,4\n", [1, 5]),
        ("y,2019,2020\n1,2,3\n5,4,6\n", [1, 5]),
        ("y\n1\n2\n3\n6\n", [1, 2, 3, 6]),
        ("kind,y\nhip,1\nhip,1\ntotal knee,2\nhip,5\ntotal knee,3\nhip,4\n", [1, 1, 2, 5, 3, 4]),
    ],
)
def test_numbers_are_read_as_they_were_meant(read, text, values):
    assert y(read(text)[0]) == values


@pytest.mark.parametrize(
    ("text", "message", "options", "values"),
    [
        (
            "x;y\n1;1,234\n2;2,5E0x\n",
            "'2,5E0x' on line 3",
            {"skip_row": 3, "decimal": ","},
            [1.234],
        ),
        ("x;y\n1;1,234\n2;7\n", "'1,234' on line 2.*--decimal", {"decimal": "comma"}, [1.234, 7]),
        ("x;y\n1;1.234\n2;7\n", "'1.234' on line 2.*--decimal", {"decimal": "comma"}, [1234, 7]),
        ("y\n1.234\n2.345\n987\n", "mean 1.234 or 1234", {"decimal": ","}, [1234, 2345, 987]),
        ("g,y\na,1.234\nb,987\n", "mean 1.234 or 1234", {"decimal": "."}, [1.234, 987]),
        ("y\n1.200\n15\n", "could mean 1.2 or 1200", {"decimal": "point"}, [1.2, 15]),
        ("x,y\nm,kg\n1,2\n3,5\n", "'kg' on line 2.*--skip-row 2", {"skip_row": [2]}, [2, 5]),
        ("x,y\n1,2\n2,lost\n4,5\n", "--missing 'lost'", {"missing": "lost"}, [2, np.nan, 5]),
        ("y\n3\n5\n4\n9\n21\n", "Line 6.*--totals", {"totals": "drop"}, [3, 5, 4, 9]),
        ("y\n3\n5\n4\n9\n21\n", "Line 6.*--totals", {"totals": "keep"}, [3, 5, 4, 9, 21]),
        ("g,y\na,3\nb,6\n,4.5\n", "Line 4.*--totals", {"totals": "drop"}, [3, 6]),
        ("g,y\na,3\nTotal,7\nb,6\n", "Line 3.*--totals", {"totals": "keep"}, [3, 7, 6]),
        ("# x y\n1 100\n2 250\n", "one number or several", {"separator": " "}, [100, 250]),
        ("y,1,2\n4,5,6\n", "--header-row 1", {"header_row": 1}, [4]),
        ("x y\na   2\n b 4\n", "--separator", {"separator": "space"}, [2, 4]),
    ],
)
def test_a_doubt_names_the_option_that_settles_it(read, text, message, options, values):
    with pytest.raises(InputError, match=message):
        y(read(text)[0])
    np.testing.assert_array_equal(y(read(text, **options)[0]), values)


@pytest.mark.parametrize("text", ["1.5\n2.5\n4\n", "H\nT\nH\n"])
def test_a_first_row_of_data_is_never_taken_for_names(read, text):
    with pytest.raises(InputError, match="--header-row 0"):
        read(text)
    assert read(text, header_row=0)[0]["column 1"].size == 3


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "nothing in it"),
        (",,\n,,\n", {}, "nothing in it"),
        ("x,y\n", {}, "no rows of data"),
        ("x,y\n1,2\n3,4,5\n", {}, "Line 3 has '5' beyond"),
        ("x,y\n1,2,3\n2,4,5\n", {}, "Line 2 has '3' beyond"),
        ('"x","y"\n"a",2,\n"b",4,\n', {}, "one cell more than the header"),
        ("# t [s] y err\n1 2 3\n4 5 6\n", {}, "Line 2 has 3 of 4 cells"),
        ("x y z\n1 2 3\n4   6\n", {}, "Line 3 has 2 of 3 cells"),
        (b"$FL2@(#) IBM SPSS STATISTICS", {}, "an SPSS file"),
        (gzip.compress(b"X\n\x00\x00\x00\x03"), {}, "an R data file"),
        (gzip.compress(CLEAN.encode())[:-9], {}, "as gzip"),
        ("<stata_dta><header>", {}, "as Stata"),
        ('[{"x": 1, "y": 2}]', {}, "JSON"),
        ('{\n "y": [1, 2]\n}', {}, "JSON"),
        (bytes(range(256)), {}, "--encoding"),
        ("рост;вес\n1;2\n".encode("cp1251"), {}, "--encoding"),
        ('x,y\n"a,2\nb,3\n', {}, "Line 2 has a quotation mark"),
        ("x;y\n1;0,5\n2;0.5\n", {}, "mixes decimal marks"),
        ("x,y\n1,0.5\n", {"decimal": "comma"}, "does not fit --decimal comma"),
        ("y\n10²\n3\n4\n", {}, "'10²' on line 2"),
        ("y\n1\ninf\n", {}, "inf on line 3"),
        ("y,y\n1,2\n", {}, "Columns 1 and 2 are each named 'y'"),
        ("x,y\n1,2\n\nx,y\n3,4\n", {}, "'y' on line 4"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), {}, "a picture"),
        (b"PK\x03\x04 cut short", {}, "Cannot open this as a workbook"),
        (b"PAR1 cut short PAR1", {}, "Parquet"),
        (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "not valid utf-8"),
        (CLEAN, {"encoding": "klingon"}, "no encoding"),
        (CLEAN, {"sheet": "data"}, "not a workbook"),
        (CLEAN, {"header_row": 9}, "no such line"),
        (CLEAN, {"skip_row": 0}, "no such line"),
        (CLEAN, {"separator": "::"}, "one character"),
        (workbook(data=[]), {}, "nothing in it"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "",
)
def test_bad_files_are_refused_with_the_cause(read, content, options, message):
    with pytest.raises(InputError, match=message):
        y(read(content, **options)[0])


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: Cannot read"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match=r"~\$book\.xlsx: Cannot read"):
        read_table("~$book.xlsx")


def test_limits(read, monkeypatch):
    monkeypatch.setattr(limits, "MOST_ROWS", 3)
    with pytest.raises(InputError, match="limit is 3"):
        read(CLEAN)
    monkeypatch.setattr(limits, "MOST_BYTES", 10)
    with pytest.raises(InputError, match="larger than the limit"):
        read(CLEAN)


def test_na_is_missing_among_numbers_and_a_label_among_labels(read):
    table, *_ = read("g,y,code\nNA,NA,-999.0\nEU,2,1\nEU,#DIV/0!,2\n", missing=["-999"])
    assert table["g"].tolist() == ["NA", "EU", "EU"]
    np.testing.assert_array_equal(table[["y", "code"]], [[np.nan, np.nan], [2, 1], [np.nan, 2]])


def test_whole_numbers_and_truth_values_get_their_own_types(read):
    table, *_ = read("i,f,b\n1,1.0,TRUE\n2,2.0,false\n")
    assert [dtype.kind for dtype in table.dtypes] == ["i", "f", "b"]


def test_sheets(read):
    book = workbook(first=[["y"], [1.234], [2]], second=[["y"], [3], ["4"]])
    with pytest.raises(InputError, match=r"--sheet\. Choose from: first, second"):
        read(book)
    with pytest.raises(InputError, match="Did you mean 'second'"):
        read(book, sheet="secnd")
    assert y(read(book, sheet=2)[0]) == y(read(book, sheet="Second")[0]) == [3, 4]
    assert y(read(book, sheet="first", decimal="comma")[0]) == [1.234, 2]


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(GERMAN.encode())))
    assert read_table("-").table.to_numpy().tolist() == ROWS


@pytest.mark.parametrize(
    "line", ["7,b", '7,"b"', '7, "b"', "7,b,", "\n7,b", "  \n7,b", '7,"b\n"', '7,"\nb"']
)
def test_long_files_are_read_like_short_ones(read, line):
    table, *_ = read("y,g\n" + "1,a\n" * 300 + line + "\n" + "2,a\n" * 50)
    assert y(table) == [1] * 300 + [7] + [2] * 50
    assert table["g"].tolist() == ["a"] * 300 + ["b"] + ["a"] * 50
    assert table.index[-1] == 352 + line.count("\n")


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(
    rows=st.lists(st.lists(st.sampled_from(CELLS), min_size=2, max_size=2), min_size=1, max_size=3),
    separator=st.sampled_from(",\t|^"),
    end=st.sampled_from(["", "\n", "\n\n"]),
)
def test_the_quick_splitter_agrees_with_the_csv_module(rows, separator, end):
    content = ("\n".join(map(",".join, rows)) + end).replace(",", separator).encode()
    quick = delimited._regular_grid(content, separator)
    assert quick is not None or not {cell for row in rows for cell in row} <= set(REGULAR_CELLS)
    if quick is not None:
        general = delimited._grid(tuple(delimited._records(content, separator)))
        pd.testing.assert_frame_equal(quick, general.fillna(""))


def test_an_open_quote_in_a_long_file_swallows_no_rows(read):
    with pytest.raises(InputError, match="Line 302"):
        read("y,g\n" + "1,a\n" * 300 + '7,"b\n' + "2,a\n" * 50)


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(
    values=st.lists(st.floats(-1e150, 1e150), min_size=1, max_size=6),
    style=st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("\t", ".")]),
)
def test_floats_come_back_exactly(tmp_path_factory, values, style):
    separator, mark = style
    path = tmp_path_factory.getbasetemp() / "floats.csv"
    lines = [f"0.5{separator}{value!r}".replace(".", mark) for value in values]
    path.write_text("\n".join([f"x{separator}y", *lines]))
    assert y(read_table(path, ReadOptions(totals="keep")).table) == values


def test_a_frame_is_tidied_in_a_copy():
    frame = pd.DataFrame({" y ": [Decimal("1.5"), None], 2: [" a", ""]}, index=[5, 5])
    table = read_table(frame).table
    assert list(frame) == [" y ", 2]
    assert table.index.tolist() == [5, 5]
    np.testing.assert_array_equal(y(table), [1.5, np.nan])
    assert table["2"].dropna().tolist() == ["a"]


@pytest.mark.parametrize("dtype", ["int64", "Int64", "str", "category"])
def test_a_missing_code_applies_to_a_column_of_any_type(dtype):
    frame = pd.DataFrame({"c": [1, -999, 2]}).astype(dtype)
    table = read_table(frame, ReadOptions(missing=["-999"])).table
    assert table["c"].isna().tolist() == [False, True, False]
