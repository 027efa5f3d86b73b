"""Time mle-vs-bayes beside its peers in one run, and print the ratios. Use an idle machine.

    python benchmarks/speed.py [small] [cold] [examples] [linear] [million] [logistic] [wide]

Every job is a fresh process. But for `cold`, it is run once beforehand on other data of the same
form, to warm the caches.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
import pandas as pd

from mle_vs_bayes.inputs.model_files.catalogue import built_in_names

PEERS = Path(__file__).resolve().with_name("peers.py")
PROGRAM = str(Path(sys.executable).with_name("mle-vs-bayes"))
REPEATS = 3


@dataclass(frozen=True)
class Cost:
    """A whole process's wall time, peak memory and last line of output."""

    seconds: float
    gigabytes: float
    output: str

    @property
    def fit_seconds(self) -> float:
        return json.loads(self.output)["seconds"]

    @property
    def ess_per_second(self) -> float:
        return json.loads(self.output)["ess"] / self.fit_seconds


def simulate(rows: int, predictors: int, *, binary: bool = False, seed: int = 1) -> str:
    """Write a data set and return its file name. Binary data have predictors correlated at 0.9."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, predictors))
    if binary:
        x = np.sqrt(0.1) * x + np.sqrt(0.9) * rng.normal(size=(rows, 1))
    mean = 0.5 + x @ np.linspace(-1, 1, predictors) / np.sqrt(max(predictors / 5, 1))
    y = rng.binomial(1, 1 / (1 + np.exp(-mean))) if binary else rng.normal(mean)
    name = f"{rows}-{predictors}-{binary}-{seed}.csv"
    columns = [f"x{i}" for i in range(predictors)]
    pd.DataFrame(x, columns=columns).assign(y=y).to_csv(name, index=False, float_format="%.6g")
    return name


def run(*command: str) -> Cost:
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command[:4]} failed")
    kilobytes = usage.ru_maxrss / (1000 if sys.platform == "darwin" else 1)
    return Cost(time.perf_counter() - started, kilobytes / 1e6, output.strip().splitlines()[-1])


def job(name: str, data: str) -> Cost:
    return run(sys.executable, str(PEERS), name, data)


def report(data: str) -> Cost:
    formula = "y ~ " + " + ".join(pd.read_csv(data, nrows=0).columns.drop("y"))
    return run(PROGRAM, "report", "linear", data, "--formula", formula, "--out", "out")


def small() -> Iterator[tuple[str, ...]]:
    data = simulate(50, 1)
    # The plain script compiles its data into its code, so it is warmed on the very same rows.
    report(simulate(50, 1, seed=2)), job("plain_script", data)
    pairs = [(report(data).seconds, job("plain_script", data).seconds) for _ in range(REPEATS)]
    ours, theirs = map(median, zip(*pairs, strict=True))
    work = "Full report, linear, 50 rows, whole process"
    yield work, f"{ours:.1f} s", f"plain script, {theirs:.1f} s", f"{ours / theirs:.2f} of its time"


def cold() -> Iterator[tuple[str, ...]]:
    def first_run(work: Callable[[], Cost]) -> float:
        with tempfile.TemporaryDirectory() as cache:
            empty = {"PYTENSOR_FLAGS": f"base_compiledir={cache}", "NUMBA_CACHE_DIR": cache}
            with patch.dict(os.environ, empty):
                return work().seconds

    data = simulate(50, 1)
    works = (lambda: report(data), lambda: job("plain_script", data))
    ours, theirs = map(median, zip(*(map(first_run, works) for _ in range(REPEATS)), strict=True))
    work = "The same, both with empty compile caches"
    yield work, f"{ours:.1f} s", f"plain script, {theirs:.1f} s", f"{ours / theirs:.2f} of its time"


def examples() -> Iterator[tuple[str, ...]]:
    def warm(*arguments: str) -> float:
        return min(run(PROGRAM, "report", *arguments, "--out", "out").seconds for _ in range(2))

    rng, classes = np.random.default_rng(1), np.arange(56) % 14
    features = {name: rng.normal(0, 2, 14)[classes] + rng.normal(size=56) for name in "ab"}
    pd.DataFrame(features).assign(y=[f"c{c}" for c in classes]).to_csv("14.csv", index=False)
    times = {name: warm(name) for name in built_in_names()}
    slowest, line = max(times, key=times.__getitem__), times["linear"]
    many = warm("classifier", "14.csv", "--formula", "y ~ a + b")
    for work, seconds in (
        (f"The slowest built-in model's example, `{slowest}`", times[slowest]),
        ("The classifier, 14 classes on 56 rows", many),
    ):
        peer = f"our linear example, {line:.1f} s"
        yield work, f"{seconds:.1f} s", peer, f"{seconds / line:.1f} times the time"


def against_bambi(rows: int, *, binary: bool) -> tuple[Cost, Cost]:
    warm_up = simulate(1000, 5, binary=binary, seed=2)
    data = simulate(rows, 5, binary=binary)
    job("compare", simulate(rows, 5, binary=binary, seed=2)), job("bambi", warm_up)
    return job("compare", data), job("bambi", data)


def linear() -> Iterator[tuple[str, ...]]:
    ours, theirs = (cost.fit_seconds for cost in against_bambi(100_000, binary=False))
    work = "`compare`, linear, 100,000 rows"
    yield work, f"{ours:.1f} s", f"Bambi, {theirs:.1f} s", f"{theirs / ours:.1f} times faster"


def million() -> Iterator[tuple[str, ...]]:
    report(simulate(1000, 5, seed=2))
    tenth, whole = report(simulate(100_000, 5)), report(simulate(1_000_000, 5))
    megabytes = Path("out/report.html").stat().st_size / 1e6
    yield (
        "Full report, linear, 1,000,000 rows",
        f"{whole.seconds:.1f} s, {whole.gigabytes:.2f} GB, HTML {megabytes:.2f} MB",
        f"ours on 100,000, {tenth.seconds:.1f} s",
        f"{whole.seconds / tenth.seconds:.2f} times the time",
    )


def logistic() -> Iterator[tuple[str, ...]]:
    for rows in (10_000, 100_000):
        ours, theirs = (cost.ess_per_second for cost in against_bambi(rows, binary=True))
        yield (
            f"`compare`, logistic, {rows:,} rows, correlation 0.9",
            f"{ours:.0f} ESS/s",
            f"Bambi, {theirs:.1f} ESS/s",
            f"{ours / theirs:.1f} times its ESS/s",
        )


def wide() -> Iterator[tuple[str, ...]]:
    costs = {}
    for predictors in (5, 50, 500):
        report(simulate(2000, predictors, seed=2))
        costs[predictors] = report(simulate(10_000, predictors))
    for predictors in (50, 500):
        cost, tenth = costs[predictors], costs[predictors // 10]
        yield (
            f"Full report, linear, 10,000 rows, {predictors} predictors",
            f"{cost.seconds:.1f} s, {cost.gigabytes:.2f} GB",
            f"ours on {predictors // 10}, {tenth.seconds:.1f} s, {tenth.gigabytes:.2f} GB",
            f"{cost.seconds / tenth.seconds:.1f} times the time",
        )


BENCHMARKS: dict[str, Callable[[], Iterator[tuple[str, ...]]]] = {
    benchmark.__name__: benchmark
    for benchmark in (small, cold, examples, linear, million, logistic, wide)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", choices=list(BENCHMARKS))
    names = parser.parse_args().names or BENCHMARKS
    print("| Work | Ours | Peer | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in names:
            for cells in BENCHMARKS[name]():
                print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
