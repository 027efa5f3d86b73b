"""What a study's replicate costs, against a plain loop over `pm.find_MAP` and `pm.sample`.

Both refit the normal model to 10 simulated rows. The study is timed as a whole command in a new
process, so its imports, compiling, workers and report all count. The loop is spared its imports and
its first turn, which fills PyTensor's cache. Last, a Poisson replicate with six groups of four rows
is set against one with no groups.

    python benchmarks/study.py
"""

import argparse
import logging
import os
import platform
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm

import mle_vs_bayes as mvb
from mle_vs_bayes.defaults import STUDY_CHAINS, STUDY_DRAWS

ROWS, MU, SIGMA = 10, 5.0, 2.0
TARGET = 80


def plain_replicate(seed: int) -> float:
    """Return the seconds that one turn of the loop takes."""
    began = time.perf_counter()
    y = np.random.default_rng(seed).normal(MU, SIGMA, ROWS)
    with pm.Model():
        pm.Normal("y", pm.Normal("mu", 0, 15), pm.HalfNormal("sigma", 5), observed=y)
        pm.find_MAP(progressbar=False)
        pm.sample(500, chains=2, random_seed=seed, quiet=True)
    return time.perf_counter() - began


def whole_study(replicates: int, options: list[str]) -> float:
    """Return the seconds that the study command takes, from start to finish."""
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data.csv")
        y = np.random.default_rng(0).normal(MU, SIGMA, ROWS)
        np.savetxt(data, y, header="y", comments="", fmt="%.4f")
        command = [sys.executable, "-c", "from mle_vs_bayes.cli import main; main()"]
        command += [
            "study",
            "normal",
            str(data),
            "--truth",
            f"mu={MU}",
            "--truth",
            f"sigma={SIGMA}",
        ]
        command += ["--replicates", str(replicates), "--out", str(Path(folder, "out")), *options]
        began = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - began


def poisson_replicate(formula: str) -> float:
    """Return the seconds that each further replicate takes, in one process."""
    rng, g = np.random.default_rng(0), np.arange(24) // 4
    y = rng.poisson(np.exp(1.5 + rng.normal(size=6)[g] / 2))
    data = pd.DataFrame({"y": y, "x": rng.normal(size=24), "g": g})
    model, seconds = mvb.build("poisson", data, formula=formula), []
    for replicates in (5, 5, 65):  # The first run warms up.
        began = time.perf_counter()
        mvb.study(model, replicates=replicates, workers=1, progress=False)
        seconds.append(time.perf_counter() - began)
    return (seconds[2] - seconds[1]) / 60


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--replicates", type=int, default=1000, help="of the study")
    parser.add_argument("--turns", type=int, default=20, help="of the plain loop")
    parser.add_argument("--workers", help="of the study; by default it chooses")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)

    # Half of the loop runs on each side of the study, so that a drift in speed affects both alike.
    half = given.turns // 2 + 1
    turns = [plain_replicate(seed) for seed in range(half)][1:]
    seconds = whole_study(given.replicates, ["--workers", given.workers] if given.workers else [])
    plain = np.mean(turns + [plain_replicate(seed) for seed in range(half, given.turns + 1)])
    each = seconds / given.replicates
    print(f"{platform.platform()}, {os.cpu_count()} cores, PyMC {pm.__version__}")
    print(f"Plain loop  {plain:8.3f} s a replicate  2 x 500 draws, mean of {given.turns} turns")
    print(
        f"Study       {each:8.3f} s a replicate  {STUDY_CHAINS} x {STUDY_DRAWS} draws, "
        f"{given.replicates:,} replicates in {seconds:.1f} s"
    )
    print(f"Ratio       {plain / each:8.1f}                the target is {TARGET}")
    grouped, plain = map(poisson_replicate, ("y ~ x + (1 | g)", "y ~ x"))
    print(f"With groups {grouped:8.3f} s a replicate  {grouped / plain:.1f} times a plain one's")


if __name__ == "__main__":
    main()
