"""Group terms are read as lme4 reads them, and new rows find their groups."""

import numpy as np
import pandas as pd
import pytest

from mle_vs_bayes import InputError
from mle_vs_bayes.inputs.files.read import read_table
from mle_vs_bayes.inputs.formulas.design import read_design

TABLE = pd.DataFrame(
    {
        "y": np.arange(8.0) ** 2,
        "x": [1.0, 2, 4, 3, 7, 5, 6, 9],
        "a": list("ppppqqqq"),
        "b": [10, 10, 2, 2, 10, 10, 3, 3],
        "soil": ["sand", "clay", "loam", "clay"] * 2,
    }
)


def design(formula, table=TABLE):
    return read_design(read_table(table).table, formula, groups=True)


def structure(formula, table=TABLE):
    found = design(formula, table)
    return found.terms, [(g.terms, g.grouping.name, len(g.pairs)) for g in found.groups]


ONE, LINE = ["Intercept"], ["Intercept", "x"]
SOILS = ["soil[T.loam]", "soil[T.sand]"]


@pytest.mark.parametrize(
    ("right", "fixed", "groups"),
    [
        ("(1|a)", ONE, [(ONE, "a", 0)]),
        ("(1 | a) + x", LINE, [(ONE, "a", 0)]),
        ("x + (1 | a) - 1", ["x"], [(ONE, "a", 0)]),
        ("x + (x | a)", LINE, [(LINE, "a", 1)]),
        ("x + (1 + x | a)", LINE, [(LINE, "a", 1)]),
        ("x + (0 + x | a)", LINE, [(["x"], "a", 0)]),
        ("x + (x - 1 | a)", LINE, [(["x"], "a", 0)]),
        ("x + (x || a)", LINE, [(LINE, "a", 0)]),
        ("(1 | a) + (0 + x | a)", ONE, [(ONE, "a", 0), (["x"], "a", 0)]),
        ("(1 | a/b)", ONE, [(ONE, "a", 0), (ONE, "a:b", 0)]),
        ("(1 | a/b/soil)", ONE, [(ONE, "a", 0), (ONE, "a:b", 0), (ONE, "a:b:soil", 0)]),
        ("(1 | a:b)", ONE, [(ONE, "a:b", 0)]),
        ("(1 | a) + x + (1 | C(b))", LINE, [(ONE, "a", 0), (ONE, "b", 0)]),
        ("(soil | a)", ONE, [([*ONE, *SOILS], "a", 3)]),
        ("(0 + soil || a)", ONE, [(["soil[clay]", "soil[loam]", "soil[sand]"], "a", 0)]),
        ("(log(x) | a)", ONE, [([*ONE, "log(x)"], "a", 1)]),
        (". + (1 | a/b)", [*LINE, *SOILS], [(ONE, "a", 0), (ONE, "a:b", 0)]),
    ],
)
def test_each_form_of_group_term(right, fixed, groups):
    assert structure(f"y ~ {right}") == (fixed, groups)


def test_odd_names_reach_the_rows_but_not_the_variables():
    table = TABLE.rename(columns={"a": "site | arm/2", "x": "dose (mg)"})
    (group,) = design("y ~ (`dose (mg)` | `site | arm/2`)", table).groups
    assert group.stem == "site_arm"
    assert group.labels["site_arm_cor"] == ["cor(Intercept, dose (mg) | site | arm/2)"]


def test_nested_groups_are_the_combinations_that_occur():
    _, inner = design("y ~ (1 | a/b)").groups
    assert inner.grouping.labels == ["p:2", "p:10", "q:3", "q:10"]
    assert inner.index.tolist() == [1, 1, 0, 0, 3, 3, 2, 2]


def test_a_row_that_lacks_its_group_or_its_slope_is_left_out():
    table = TABLE.assign(b=TABLE["b"].where(TABLE["b"] != 3), x=TABLE["x"].where(TABLE["x"] != 1))
    found = design("y ~ (x | b)", table)
    (group,) = found.groups
    assert (found.dropped, group.grouping.labels) == (3, ["2", "10"])
    np.testing.assert_array_equal(group.Z, [[1, 2], [1, 4], [1, 3], [1, 7], [1, 5]])


def test_codes_keep_their_spelling_and_new_rows_find_them(tmp_path):
    (tmp_path / "d.csv").write_text("y,g\n1,1.1\n2,1.1\n3,1.10\n4,1.10\n5,007\n6,007\n")
    (tmp_path / "new.csv").write_text("x,g\n1,1.10\n1,007\n1,8\n1,\n")
    found = design("y ~ (1 | g)", tmp_path / "d.csv")
    assert found.groups[0].grouping.labels == ["1.1", "1.10", "007"]
    assert found.encode(read_table(tmp_path / "new.csv").table)["g_index"].tolist() == [
        1,
        2,
        -1,
        -1,
    ]
    assert found.encode(pd.DataFrame({"g": [7.0, 2.5]}))["g_index"].tolist() == [2, -1]


def test_a_group_is_new_if_unseen_or_not_given():
    encode = design("y ~ (center(x) | a/b)").encode
    new = encode(pd.DataFrame({"x": 0, "a": ["q", "q", "r", None], "b": [3, 2, 3, 3]}))
    assert new["a_index"].tolist() == [1, 1, -1, -1]
    assert new["a_b_index"].tolist() == [2, -1, -1, -1]
    np.testing.assert_allclose(new["a_Z"][0], [1, -TABLE["x"].mean()])
    without = encode(pd.DataFrame({"x": [0], "a": ["p"]}))
    assert (without["a_index"].tolist(), without["a_b_index"].tolist()) == ([0], [-1])


def test_groups_are_not_limited_as_categories_are():
    g = np.arange(200_000) // 2
    (group,) = design("y ~ (1 | g)", pd.DataFrame({"y": g % 7, "g": g})).groups
    assert group.Z.shape == (200_000, 1)
    np.testing.assert_array_equal(group.index, g)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("x | a", "brackets of its own"),
        ("x + 1 | a", "brackets of its own"),
        ("x * (1 | a)", "brackets of its own"),
        ("(1 | a):x", "brackets of its own"),
        ("x - (1 | a)", "brackets of its own"),
        ("(1 | a | b)", "brackets of its own"),
        ("(1 | log(x))", "Cannot group by 'log.x.'"),
        ("(1 | 2)", "Cannot group by"),
        ("(1 | )", "Cannot group by"),
        ("(1 | c)", "no column 'c'"),
        ("(1 | y)", "both sides"),
        ("(0 | a)", "needs something with a coefficient"),
        ("(offset(x) | a)", "needs something with a coefficient"),
        ("(1 | a) + (x | a)", "Intercept varies by a in two"),
        ("(1 | a:b) + (1 | b:a)", "in two group terms"),
        ("0 + (1 | a)", "nothing to estimate but SDs"),
        ("(open(x) | a)", "no function 'open'"),
        ("(1 | same)", "same is 's' in every row"),
    ],
)
def test_refusals_name_the_cause(right, message):
    with pytest.raises(InputError, match=message):
        design(f"y ~ {right}", TABLE.assign(same="s"))
