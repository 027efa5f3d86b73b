"""A slice of benchmarks/sweep.py, in which SciPy's density judges each maximum."""

from importlib import import_module
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    "case",
    [
        ("BetaBinomial", 300, 1.0, True),
        ("Cauchy", 30, 1e-4),
        ("Gamma", 8, 1e6, True),
        ("Gumbel", 300, 1e6),
        ("Weibull", 8, 1e-4),
    ],
    ids=str,
)
def test_no_search_by_scipy_does_better(case, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    sweep = import_module("sweep")
    assert sweep.score(sweep.Case(*case))["ours"] == "right"
