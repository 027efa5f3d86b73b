"""How often the 95% interval of a hierarchy's coefficient covers the truth, and how wide it is.

    python benchmarks/interval_coverage.py [--replicates 300] [--seed 1] [--workers 2] [KIND ...]

Widths are set against modified Hartung–Knapp's for studies, and against lmerTest's for linear
designs, which needs R. It exits 1 if a cell is under its floor by over two Monte Carlo errors, or
if a width that has a limit is beyond it.
"""

import argparse
import subprocess
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

import mle_vs_bayes as mvb
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.pipeline import prepare
from mle_vs_bayes.results.settings import Settings

TRUTH = 0.3
FLOORS = {"studies": 0.89, "clusters": 0.93, "within": 0.89}
WIDTH_LIMIT, MOST_FOR_R = 0.2, 100
ROWS = {"linear": 8, "poisson": 8, "logistic": 30}


@dataclass(frozen=True)
class Cell:
    """`shape` says how the groups differ in size or, within groups, what varies between them."""

    kind: str
    model: str
    groups: int
    shape: str
    sd: float

    @property
    def formula(self) -> str:
        return f"y ~ x + ({'x || g' if self.shape == 'slopes' else '1 | g'})"


def cells() -> Iterator[Cell]:
    for k, shape, sd in product((3, 5, 8, 12), ("similar", "dominant"), (0, 0.1, 0.3)):
        yield Cell("studies", "meta-analysis", k, shape, sd)
    spreads = [("equal", 0), ("equal", 0.5), ("unequal", 0), ("unequal", 0.3), ("unequal", 1)]
    for model, k, (shape, sd) in product(ROWS, (4, 6, 10, 20), spreads):
        yield Cell("clusters", model, k, shape, sd)
    for model, k in product(ROWS, (4, 10)):
        yield Cell("within", model, k, "intercepts", 0.5)
    for k, sd in product((4, 10), (0, 0.5)):
        yield Cell("within", "linear", k, "slopes", sd)


def design(cell: Cell, rng: np.random.Generator) -> pd.DataFrame:
    k = cell.groups
    if cell.kind == "studies":
        errors = rng.uniform(0.2, 0.3, k)
        errors[0] = 0.04 if cell.shape == "dominant" else errors[0]
        return pd.DataFrame({"se": errors})
    sizes = np.geomspace(0.3, 3, k) if cell.shape == "unequal" else np.ones(k)
    g = np.repeat(np.arange(k), np.round(ROWS[cell.model] * rng.permutation(sizes)).astype(int))
    return pd.DataFrame(
        {"g": g, "x": g % 2 if cell.kind == "clusters" else rng.normal(size=g.size)}
    )


def response(cell: Cell, rows: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
    levels, slopes = rng.normal(0, cell.sd, (2, cell.groups))
    if cell.kind == "studies":
        return rng.normal(TRUTH + levels, rows["se"])
    eta = levels[rows["g"]] + (TRUTH + slopes[rows["g"]] * (cell.shape == "slopes")) * rows["x"]
    if cell.model == "linear":
        return rng.normal(eta)
    if cell.model == "poisson":
        return rng.poisson(np.exp(1 + eta))
    return rng.binomial(1, special.expit(eta - 0.5))


def hartung_knapp(y: np.ndarray, se: np.ndarray) -> float:
    """Return the width of the modified interval, with REML's tau (Röver and others, 2015)."""

    def parts(tau: float) -> tuple[np.ndarray, float]:
        w = 1 / (se**2 + tau**2)
        return w, w @ (y - np.average(y, weights=w)) ** 2

    def deviance(tau: float) -> float:
        w, squares = parts(tau)
        return squares + np.log(w.sum()) - np.log(w).sum()

    w, squares = parts(optimize.minimize_scalar(deviance, bounds=(0, 5)).x)
    dof = len(y) - 1
    return 2 * stats.t.ppf(0.975, dof) * np.sqrt(max(squares / dof, 1) / w.sum())


def lmer_test(cell: Cell, rows: pd.DataFrame, responses: list[np.ndarray]) -> np.ndarray:
    table = pd.concat([rows.assign(y=y, set=i) for i, y in enumerate(responses)]).to_csv()
    command = ["Rscript", str(Path(__file__).with_name("lmertest.R")), cell.formula]
    done = subprocess.run(command, input=table, text=True, capture_output=True, check=True)
    return np.array(done.stdout.split(), dtype=float)


def measure(cell: Cell, replicates: int, seed: int) -> dict[str, object]:
    """An interval with a missing end counts as not covering."""
    rng = np.random.default_rng([seed, list(cells()).index(cell)])
    rows = design(cell, rng)
    responses = [response(cell, rows, rng) for _ in range(replicates)]
    studies = cell.kind == "studies"
    options = {"effect": "y"} if studies else {"formula": cell.formula}
    model = mvb.build(cell.model, rows.assign(y=responses[0]), **options)
    with fitting():
        pipeline = prepare(model, Settings(var_names=["mu" if studies else "x"]))
        fits = (pipeline.with_data({"y": y}).maximise(curves=False) for y in responses)
        found = [fit.result.estimates[0] for fit in fits]
    lower, upper = np.array([(e.lower, e.upper) for e in found]).T
    peers = np.full(1, np.nan)
    if studies:
        peers = np.array([hartung_knapp(y, rows["se"].to_numpy()) for y in responses])
    elif cell.model == "linear":
        peers = lmer_test(cell, rows, responses[:MOST_FOR_R])
    row = vars(cell) | {
        "coverage": np.mean((lower <= TRUTH) & (upper >= TRUTH)),
        "width": np.median((upper - lower)[: len(peers)]) / np.median(peers),
        "missing": int(np.isnan(upper - lower).sum()),
    }
    print(*(round(v, 3) if isinstance(v, float) else v for v in row.values()), sep="\t", flush=True)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kinds", nargs="*", default=list(FLOORS))
    parser.add_argument("--replicates", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--workers", type=int, default=2)
    given = parser.parse_args()
    chosen = [cell for cell in cells() if cell.kind in given.kinds]
    with ProcessPoolExecutor(given.workers) as pool:
        run = partial(measure, replicates=given.replicates, seed=given.seed)
        found = pd.DataFrame(pool.map(run, chosen))
    limited = np.where(found.kind == "studies", found["shape"] == "similar", found.groups >= 10)
    found["limited"] = found.width.where(limited)
    summary = found.groupby(["kind", "model", "shape"], sort=False).agg(
        {"coverage": ["min", "mean", "max"], "limited": ["min", "max"], "missing": "sum"}
    )
    print(summary.round(3).to_string())
    floor = found.kind.map(FLOORS)
    short = found.coverage < floor - 2 * np.sqrt(floor * (1 - floor) / given.replicates)
    if len(misses := found[short | ((found.limited - 1).abs() > WIDTH_LIMIT)]):
        raise SystemExit(f"\nMissed:\n{misses.to_string()}")


if __name__ == "__main__":
    main()
