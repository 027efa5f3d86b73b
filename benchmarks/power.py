"""Set a study's power, sizes and looks against closed forms, and time a search.

python benchmarks/power.py [--replicates 1000]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats

import mle_vs_bayes as mvb

CLUSTER_SIZE, ICC = 10, 0.2
# Armitage, McPherson and Rowe (1969).
REPEATED = {2: 0.083, 3: 0.107, 4: 0.126, 5: 0.142}


def t_test_power(n: int, effect: float) -> float:
    t, shift = stats.t.ppf(0.975, n - 2), effect * np.sqrt(n) / 2
    return stats.nct.sf(t, n - 2, shift) + stats.nct.sf(t, n - 2, -shift)


def t_test_size(effect: float) -> int:
    return next(n for n in range(4, 10_000, 2) if t_test_power(n, effect) >= 0.8)


def binomial_power(n: int, p: float) -> float:
    """That of the likelihood-ratio test of one half, which the profile interval inverts."""
    k = np.arange(n + 1)
    drop = special.rel_entr(k, n / 2) + special.rel_entr(n - k, n / 2)
    return stats.binom.pmf(k, n, p) @ (2 * drop > stats.chi2.ppf(0.95, 1))


def show_power(design: str, study: mvb.Study, row: str, exact: float) -> None:
    cells = study.summary().loc[row].groupby("method").first()
    both = [
        f"{c.power:.3f} ± {c.power_mcse:.3f}"
        for c in cells.loc[["profile", "credible"]].itertuples()
    ]
    print(f"| {design} | {exact:.3f} | {' | '.join(both)} |", flush=True)


def show_size(design: str, needed: pd.DataFrame, exact: object) -> None:
    rows = needed.groupby("method").first().loc[["profile", "credible"]].itertuples()
    both = [f"{r.n:.0f} ({r.n_lb:.0f} to {r.n_ub:.0f})" for r in rows]
    print(f"| {design} | {exact} | {' | '.join(both)} |", flush=True)


def timed_search(arms: pd.DataFrame, replicates: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        arms.to_csv(file := Path(folder, "arms.csv"), index=False)
        command = [Path(sys.executable).with_name("mle-vs-bayes"), "study", "two-groups", file]
        options = "--column y --group arm --truth difference=0.5 --truth sd=1 --power 0.8"
        started = time.perf_counter()
        more = ["--replicates", str(replicates), "--out", folder]
        subprocess.run([*command, *options.split(), *more], check=True, capture_output=True)
        design = f"Size, Welch, half an SD; the command took {time.perf_counter() - started:.0f} s"
        show_size(design, pd.read_csv(Path(folder, "sizes_needed.csv")), t_test_size(0.5))


def main(replicates: int) -> None:
    rng, cluster = np.random.default_rng(0), np.arange(8 * CLUSTER_SIZE) // CLUSTER_SIZE
    data = pd.DataFrame(
        {"cluster": cluster, "arm": cluster % 2, "y": rng.normal(size=cluster.size)}
    )
    print("| Design | Exact | Profile | Credible |\n" + "|---" * 4 + "|")
    timed_search(data, replicates)
    linear = mvb.build("linear", data, formula="y ~ arm")
    options = {"null": {"arm": 0}, "replicates": replicates}
    study = mvb.study(linear, truth={"arm": 1, "sigma": 1}, sizes=[20], **options)
    show_power("Power, 10 in each group, one SD", study, "arm", t_test_power(20, 1))

    coin = mvb.build("coin", heads=0, flips=50)
    tossed = {"truth": {"p": 0.6}, "null": {"p": 0.5}, "replicates": replicates}
    show_power(
        "Power, 50 flips, 0.6 against 0.5", mvb.study(coin, **tossed), "p", binomial_power(50, 0.6)
    )
    enough = np.array([binomial_power(n, 0.6) >= 0.8 for n in range(1, 400)])
    teeth = f"{enough.argmax() + 1} to {np.flatnonzero(~enough).max() + 2}"
    show_size("Size for that coin", mvb.study(coin, power=0.8, **tossed).sizes_needed(), teeth)

    mixed = mvb.build("linear", data, formula="y ~ arm + (1 | cluster)")
    truth = {"arm": 0.5, "sd(Intercept | cluster)": ICC**0.5, "sigma": (1 - ICC) ** 0.5}
    design_effect = 1 + (CLUSTER_SIZE - 1) * ICC
    study = mvb.study(mixed, truth=truth, power=0.8, unit="cluster", **options)
    exact = t_test_size(0.5 / np.sqrt(design_effect / CLUSTER_SIZE))
    show_size(
        f"Clusters of {CLUSTER_SIZE}, design effect {design_effect:g}", study.sizes_needed(), exact
    )

    for looks, rate in REPEATED.items():
        study = mvb.study(linear, truth={"arm": 0}, sizes=[600], looks=looks, seed=looks, **options)
        show_power(f"False alarms, {looks} looks at 600 rows", study, "arm", rate)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--replicates", type=int, default=1000)
    main(parser.parse_args().replicates)
