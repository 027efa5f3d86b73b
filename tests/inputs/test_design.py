"""Formulas give the right matrix and names, and never run anything but arithmetic."""

from datetime import time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest
from formulaic import model_matrix

from mle_vs_bayes import InputError
from mle_vs_bayes.inputs.columns import select
from mle_vs_bayes.inputs.files.read import read_table
from mle_vs_bayes.inputs.formulas.design import read_design

X = [1, 2, 3, 4, 5, 7]
TABLE = pd.DataFrame(
    {
        "y": [2.5, 1.0, 4.0, 3.5, 8.0, 6.0],
        "x": X,
        "k": [10, 2, 2, 10, 3, 3],
        "soil": ["sand", "clay", "loam", "clay", "sand", "loam"],
    }
)


def design(formula, **columns):
    return read_design(read_table(TABLE.assign(**columns)).table, formula, reserved=["sigma"])


@pytest.mark.parametrize(
    "terms",
    [
        "x + soil",
        "0 + soil + x",
        "x * soil",
        "(x + k)**2",
        "x + I(x**2) + np.log(k)",
        "C(k) + center(x)",
        "poly(x, 2)",
        "I(x > 3)",
        "C(soil, contr.treatment('sand'))",
        "1",
    ],
)
def test_matrix_and_names_are_those_of_formulaic(terms):
    ours, theirs = design(f"y ~ {terms}"), model_matrix(terms, TABLE)
    assert sorted(ours.terms) == sorted(theirs.columns)
    np.testing.assert_allclose(ours.X, theirs[ours.terms].astype(float))
    np.testing.assert_allclose(ours.encode(ours.rows.iloc[4:])["X"], ours.X[4:])


def test_main_effects_come_first_and_a_dot_means_the_other_columns():
    assert design("y ~ x:k + I(x^2) + k").terms == ["Intercept", "I(x ** 2)", "k", "x:k"]
    assert design("y ~ . - soil", blank=np.nan).terms == ["Intercept", "x", "k"]


def test_row_names_are_mentioned_only_where_a_dot_leaves_them_out():
    table = pd.DataFrame({"rownames": [1, 2, 3], "x": [1.0, 2, 4], "y": [2.0, 1, 5]})
    assert read_design(table, "y ~ .").notes == ["The column 'rownames' is taken for row names."]
    assert read_design(table, "y ~ I(0.5 * x)").notes == []


def test_powers_of_integers_do_not_overflow():
    assert design("y ~ I(x**30)").X[-1, 1] == pytest.approx(7**30, rel=1e-15)


def test_a_column_may_be_both_a_number_and_a_category():
    both = design("y ~ C(k) + x:k")
    assert both.terms == ["Intercept", "C(k)[T.3]", "C(k)[T.10]", "x:k"]
    np.testing.assert_array_equal(both.encode(both.rows)["X"], both.X)


def test_pi_is_a_constant_unless_it_is_a_column():
    np.testing.assert_allclose(design("y ~ I(pi * x)").X[:, 1], np.pi * TABLE.x)
    np.testing.assert_allclose(design("y ~ I(pi * x)", pi=2).X[:, 1], 2 * TABLE.x)


@pytest.mark.parametrize(
    "name", ["dose (mg)", "2nd.visit", "class", "km/h", "身高", "ऊँचाई", "log", "a $b$", "it's"]
)
@pytest.mark.parametrize("quote", ["", "`"])
def test_any_name_gives_the_same_matrix_under_that_name(name, quote):
    written = f"{quote}{name}{quote}"
    found = design(f"y ~ {written} + log({written})", **{name: X})
    assert found.terms == ["Intercept", name, f"log({name})"]
    np.testing.assert_allclose(found.X[:, 1:], np.column_stack([X, np.log(X)]))


def test_a_term_never_takes_the_name_of_another_row():
    found = design("y ~ sigma + Intercept", sigma=X, Intercept=TABLE.k)
    assert found.terms == ["Intercept", "sigma (term)", "Intercept (term)"]


def test_the_letter_case_of_a_header_does_not_matter():
    found = read_design(read_table(TABLE.rename(columns=str.upper)).table, "log(y) ~ x")
    assert (found.response.name, found.terms) == ("log(y)", ["Intercept", "x"])
    np.testing.assert_array_equal(found.response, np.log(TABLE.y))


def test_nothing_in_a_table_or_formula_is_run(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    assert code in design("y ~ .", **{code: X}).terms
    for formula in (f"y ~ {code}", f"y ~ I({code})", f"y ~ {{{code}}}", f"{code} ~ x"):
        with pytest.raises(InputError):
            design(formula)
    assert not any(tmp_path.iterdir())


def test_only_the_columns_in_use_cost_rows():
    regions = ["EU", "EU", "EU", "NA", "NA", "NA"]
    found = design("y ~ 0 + region", y=[1, 2, None, 4, 5, 6], region=regions, blank=None)
    assert (len(found.rows), found.dropped) == (5, 1)
    np.testing.assert_allclose(np.linalg.lstsq(found.X, found.response)[0], [1.5, 5])
    assert found.intercepts.all()
    assert "'NA' is taken as a category" in found.notes[0]


def test_a_level_seen_only_in_dropped_rows_gets_no_term():
    assert design("y ~ soil", y=[1, 2, None, 4, 5, None]).terms == ["Intercept", "soil[T.sand]"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (None, "Give --formula"),
        ("x", "needs one ~"),
        ("y ~ x^2", r"I\(x\*\*2\)"),
        ("y ~ x + x**2", r"I\(x\*\*2\)"),
        ("y ~ (x)**3", r"I\(x\*\*3\)"),
        ("y ~ x*x", r"I\(x\*\*2\)"),
        ("y ~ log(x)^2", r"I\(log\(x\)\*\*2\)"),
        ("y ~ 2*x", r"inside I\(\)"),
        ("y ~ x +", "Cannot read"),
        ("y ~ x k", "Cannot read"),
        ("y ~ (x", "Cannot read"),
        ("y ~ 0", "nothing to estimate"),
        ("y ~ y + x", "both sides"),
        ("y ~ sol", "Did you mean 'soil'"),
        ("y ~ factor(k)", r"write C\(\)"),
        ("y ~ x + (1 | soil)", "takes no group term"),
        ("y ~ I(x[0])", "cannot contain"),
        ("y ~ x + offset(k)", "no offset"),
        ("y ~ log(x - 1)", r"log\(x - 1\) is infinite or too large in row 0"),
        ("y ~ log(soil)", "needs numbers, but soil holds labels"),
        ("y ~ C(soil, levels=['sand', 'clay'])", "cannot be worked out"),
        ("sqrt(y - 2) ~ x", "undefined in row 1"),
        ("soil ~ x", "should hold numbers"),
        ("3 ~ x", "names no column"),
        ("cbind(x, k - x) ~ soil", "--trials"),
    ],
)
def test_bad_formulas(formula, message):
    with pytest.raises(InputError, match=message):
        design(formula)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5", "2", "oops", "2", "2", "1.5"], "'oops' in row 2"),
        (["ND", "ND", "ND", "ND", "0.2", "0.7"], "'ND' in row 0"),
        (["1", "2", "1", "2", "1", "2"], "stored as text"),
        (["5 kg", "600 g", "6 kg"] * 2, "unit in the column's name"),
        (["5 kg", "6 kg"] * 3, "unit in the column's name"),
        (["2024-01-05", "2024-02-11"] * 3, "holds dates"),
        (pd.to_datetime(["2024-01-05", "2024-02-11"] * 3), "holds dates"),
        (["AA", "Aa", "aa"] * 2, "spell them alike"),
    ],
)
def test_doubtful_text_becomes_categories_only_when_asked(cells, message):
    with pytest.raises(InputError, match=message):
        design("y ~ g", g=cells)
    assert len(design("y ~ C(g)", g=cells).terms) == len(set(cells))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ name", "'name' has 3,000 different values in 3,000 rows"),
        ("y ~ C(y2)", "looks like an ID"),
        ("y ~ C(pair)", "at most 500"),
        ("y ~ C(a):C(b)", r"2,832 of them for C\(a\):C\(b\)"),
        ("y ~ same", "at least two values"),
    ],
)
def test_categories_that_cannot_be_fitted_are_refused_by_name(formula, message):
    i = np.arange(3000)
    table = {"y": i, "y2": i, "name": [f"P{n}" for n in i], "pair": i // 2, "same": "a"}
    with pytest.raises(InputError, match=message):
        read_design(read_table(table | {"a": i % 49, "b": i % 60}).table, formula)


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"x": [1]}, "no column 'soil'"),
        ({"x": [1, None], "soil": "clay"}, "'x' has no value in row 1"),
        ({"x": [1], "soil": ["peat"]}, "'peat' in row 0.*clay, loam, sand"),
        ({"x": [0], "soil": ["clay"]}, r"log\(x\) is infinite"),
    ],
)
def test_new_rows_that_cannot_be_predicted(new, message):
    with pytest.raises(InputError, match=message):
        design("y ~ log(x) + soil").encode(read_table(new).table)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I((x > 4) + (k > 2))", [1, 0, 0, 1, 2, 2]),
        ("I((x > 4) - (k > 2))", [-1, 0, 0, -1, 0, 0]),
        ("I((x > 4) & (k > 2))", [0, 0, 0, 0, 1, 1]),
        ("exp(x > 4)", np.exp([0, 0, 0, 0, 1, 1])),
        ("I(center(x) * (center(x) > 0))", np.maximum(X - np.mean(X), 0)),
        ("I(scale(x) * scale(x) * scale(x))", ((X - np.mean(X)) / np.std(X, ddof=1)) ** 3),
    ],
)
def test_a_term_means_the_same_for_fitted_and_new_rows(term, expected):
    found = design(f"y ~ {term}")
    assert found.terms == ["Intercept", term]
    np.testing.assert_allclose(found.X[:, 1], expected)
    np.testing.assert_allclose(found.encode(found.rows.iloc[3:])["X"], found.X[3:])


@pytest.mark.parametrize(
    "terms", ["x - offset(k)", "offset(k):soil", "soil * offset(k)", "x + I(offset(k))"]
)
def test_an_offset_is_never_lost_or_changed(terms):
    with pytest.raises(InputError, match="term of its own"):
        read_design(read_table(TABLE).table, f"y ~ {terms}", offsets=True)


@pytest.mark.parametrize(
    "form", ["CHF {}.00", "-${}", "$-{}", "({} €)", "R$ {},50", "{}%", "{} m2", "Fr. {}.-", "{}mg"]
)
def test_amounts_are_not_taken_for_categories(form):
    with pytest.raises(InputError, match="unit in the column's name"):
        design("y ~ g", g=[form.format(n) for n in (5, 10, 15) * 2])


@pytest.mark.parametrize(
    "labels",
    [
        "May June",
        "1-4 5-9 10-14",
        "1:1 1:2 1:4",
        "1001-01 1002-01",
        "1st 2nd 4th 5th",
        "1a 1b 2a",
        "18-24 25-34 35+",
        "Q1 Q2",
        "1_low 2_high",
        "T0 T12",
    ],
)
def test_labels_with_digits_are_categories(labels):
    cells = np.resize(labels.split(), 6)
    assert len(design("y ~ g", g=cells).terms) == len(set(cells))


@pytest.mark.parametrize(
    "cells",
    [
        ["Jan-20", "Feb-20"],
        ["2020-01", "2020-02"],
        ["Jan 5, 2020", "March 17, 2020"],
        ["31.12.2020", "05/01/21"],
        ["21:30", "75:02"],
        ["1:23.5", "59:02.3"],
        pd.to_timedelta([80, 95], unit="s"),
        pd.period_range("2020-01", periods=2, freq="M"),
        [time(21, 30), time(8)],
        [timedelta(seconds=83.5), timedelta(hours=30)],
    ],
    ids=lambda cells: str(cells[0]),
)
def test_dates_and_durations_are_asked_about(cells, tmp_path):
    sources = [pd.DataFrame({"y": range(6), "t": [*cells] * 3})]
    if isinstance(cells, list):
        book = openpyxl.Workbook()
        for row in [("y", "t"), *enumerate(cells * 3)]:
            book.active.append(row)
        book.save(tmp_path / "a.xlsx")
        sources.append(tmp_path / "a.xlsx")
    for table in (read_table(source).table for source in sources):
        with pytest.raises(InputError, match="holds dates or times"):
            read_design(table, "y ~ t")
        assert len(read_design(table, "y ~ C(t)").terms) == 2


def test_names_are_looked_up_in_proportion_to_the_columns(monkeypatch):
    folded = []
    monkeypatch.setattr(select, "fold", lambda name: folded.append(name) or name.casefold())
    table = pd.DataFrame(np.eye(3, 5000)).add_prefix("x")
    assert len(read_design(table.iloc[:, :200], "x0 ~ .").terms) == 200
    with pytest.raises(InputError, match="4,999 columns"):
        read_design(table, "x0 ~ .")
    assert len(folded) < 5 * 5200
