import numpy as np
import pytest

from mle_vs_bayes import InputError
from mle_vs_bayes.inputs.formulas.expressions import parse_expression

X = np.array([-1.5, 0.5, 2.0])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x**2 + 2**-1", -(X**2) + 0.5),
        ("1 + x^3 / 2", 1 + X**3 / 2),
        ("exp(-.5*x) * cos(2*pi*x/12)", np.exp(-0.5 * X) * np.cos(np.pi * X / 6)),
        ("arctan(1e-1/`x`) - np.sqrt(abs(x))", np.arctan(0.1 / X) - np.sqrt(np.abs(X))),
    ],
)
def test_arithmetic_agrees_with_numpy(text, expected):
    expression = parse_expression(text, ["x"])
    assert expression.variables == ["x"]
    np.testing.assert_allclose(expression({"x": X}), expected, rtol=1e-15)


def test_an_odd_column_needs_backticks_only_where_it_is_also_arithmetic():
    assert parse_expression("2 * km/h", ["km/h"]).variables == ["km/h"]
    assert parse_expression("km/h", ["km/h", "km", "h"]).variables == ["km", "h"]
    assert parse_expression("`km/h`", ["km/h", "km", "h"]).variables == ["km/h"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ln(x)", "no function 'ln'"),
        ("x.sum()", "no function 'x.sum'"),
        ("log(x, 2)", "one argument"),
        ("x[0]", r"cannot contain 'x\[0\]'"),
        ("'x'", "cannot contain"),
        ("x % 2", "cannot contain"),
        ("2 x", "write every"),
        ("(" * 500 + "x" + ")" * 500, "Cannot read"),
    ],
    ids=lambda value: value[:20],
)
def test_anything_else_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_expression(text, ["x"])
