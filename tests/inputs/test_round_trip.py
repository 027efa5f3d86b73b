"""Random tables, as other programs write them, come back whole or get a question."""

import re

import numpy as np
import openpyxl
import pandas as pd
import pytest

from mle_vs_bayes import InputError
from mle_vs_bayes.inputs.columns.select import numbers, variables
from mle_vs_bayes.inputs.files.read import read_table

TABLES = 30
NAMES = ["y", "dose (mg)", "année", "n", "total", "a.b", "x_1", "身高"]
LABELS = [
    "clay",
    "New York",
    "a, b",
    "a;b",
    "Zürich",
    "it's",
    '5" pipe',
    "total knee",
    "Max",
    "N",
    "SD",
]


def random_table(rng, *, numeric):
    rows = rng.integers(2, 25)
    makers = [
        lambda: rng.normal(0, 10.0 ** rng.integers(-6, 9), rows),
        lambda: rng.uniform(0, 10.0 ** rng.integers(1, 4), rows).round(rng.integers(1, 4)),
        lambda: rng.poisson(rng.choice([1, 5, 2000]), rows),
        lambda: np.arange(1, rows + 1),
        lambda: rng.choice(rng.choice(LABELS, 3), rows),
    ]
    names = rng.choice(NAMES[:1] + NAMES[2:] if numeric else NAMES, rng.integers(1, 5), False)
    table = pd.DataFrame({str(name): makers[rng.integers(5 - numeric)]() for name in names})
    if table.shape[1] > 1 and rng.random() < 0.5:
        holes = rng.random(table.shape) < 0.15
        holes[:, rng.integers(table.shape[1])] = holes[rng.integers(rows)] = False
        table = table.mask(holes)
    if rng.random() < 0.3:
        table.index = [f"car {letter}" for letter in "abcdefghijklmnopqrstuvwxyz"[:rows]]
    return table


def r_style(separator, mark, corner):
    """R quotes names and labels, numbers its rows from 1, and writes a bare NA."""

    def cell(value):
        if pd.isna(value):
            return "NA"
        if isinstance(value, str):
            return '"' + value.replace('"', '""' if corner else '\\"') + '"'
        return f"{value:.15g}".replace(".", mark)

    def write(table, path):
        row_names = [name if isinstance(name, str) else str(name + 1) for name in table.index]
        rows = [[*corner, *table], *table.set_axis(row_names).itertuples()]
        path.write_text("".join(separator.join(map(cell, row)) + "\n" for row in rows), "utf-8")

    return write


def savetxt(delimiter):
    return lambda table, path: np.savetxt(
        path, table, delimiter=delimiter, header=delimiter.join(table), encoding="utf-8"
    )


def with_openpyxl(table, path):
    book = openpyxl.Workbook()
    for row in [table.columns, *table.itertuples(index=False)]:
        book.active.append([None if pd.isna(cell) else cell for cell in row])
    book.save(path)


WRITERS = {
    "pandas": lambda table, path: table.to_csv(path),
    "pandas without index": lambda table, path: table.to_csv(path, index=False),
    "pandas in German": lambda table, path: table.to_csv(path, sep=";", decimal=",", index=False),
    "pandas with tabs": lambda table, path: table.to_csv(path, sep="\t", encoding="utf-16"),
    "numpy": savetxt(" "),
    "numpy with commas": savetxt(","),
    "openpyxl": with_openpyxl,
    "write.csv": r_style(",", ".", [""]),
    "write.csv2": r_style(";", ",", [""]),
    "write.table": r_style(" ", ".", []),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_table_comes_back_whole_or_gets_a_question(tmp_path, writer):
    questions = []
    for seed in range(TABLES):
        rng = np.random.default_rng([seed, list(WRITERS).index(writer)])
        table = random_table(rng, numeric="numpy" in writer)
        WRITERS[writer](table, tmp_path / "data")
        try:
            found = variables(read_table(tmp_path / "data").table)
            assert (list(found), len(found)) == (list(table), len(table)), seed
            for name, column in table.items():
                if column.dtype == "str":
                    assert found[name].fillna("").tolist() == column.fillna("").tolist(), seed
                else:
                    np.testing.assert_allclose(numbers(found[name]), column, 1e-14, err_msg=seed)
        except InputError as error:
            questions.append(str(error))
    assert all(re.search("--(totals|decimal|header-row)", text) for text in questions), questions
    assert len(questions) <= TABLES / 5, questions
