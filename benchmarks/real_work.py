"""Time `compare` on real data, and check its answers. Use an idle machine.

    python benchmarks/real_work.py [--seed N] [--plain 100] [--mixed 100] [--bambi 22]
                                   [--limit 60] [--out FILE]

Each fit runs in a process that has been warmed up on other data, so imports are not counted, and
whatever must be compiled for a new model is. Plain models are set against our linear example, and
mixed ones against Bambi's default fit with 4 chains. Log-likelihoods are checked against
statsmodels, SciPy and, where R has them, lme4, ordinal and survival.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from real_data import Case, draw
from real_peers import peers

BAMBI_FAMILIES = {
    "linear": "gaussian",
    "logistic": "bernoulli",
    "poisson": "poisson",
    "negative-binomial": "negativebinomial",
    "robust": "t",
}

type Job = Callable[[Case | None], dict[str, Any]]


def ours(case: Case | None) -> dict[str, Any]:
    """Fit a case, or else the linear example."""
    import mle_vs_bayes as mvb

    started = time.perf_counter()
    try:
        model = mvb.build(case.model, case.data, **case.options) if case else mvb.build("linear")
        findings = mvb.compare(model, progress=False).findings
    except mvb.InputError as error:
        return {"refused": str(error)}
    estimates, integration = (
        findings.mle.estimates,
        findings.hierarchy and findings.hierarchy.integration,
    )
    sought = [e for e in estimates if e.status in ("ok", "approximate", "boundary", "failed")]
    return {
        "seconds": time.perf_counter() - started,
        "log_likelihood": findings.mle.log_likelihood,
        "integral": integration.method if integration else "",
        "sampler": findings.posterior.sampling.status,
        "ends": 2 * len(sought),
        "missing_ends": int(np.isnan([[e.lower, e.upper] for e in sought]).sum()),
    }


def bambi(case: Case | None) -> dict[str, Any]:
    import bambi as bmb

    assert case is not None
    started = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        model = bmb.Model(case.formula, case.data, family=BAMBI_FAMILIES[case.model])
        model.fit(chains=4, random_seed=1, quiet=True)
    return {"bambi": time.perf_counter() - started}


def run(
    job: Job, cases: Sequence[Case | None], warm_ups: Sequence[Case], limit: float
) -> list[dict[str, Any]]:
    """Run each case in turn, and begin a new process after any that had to be stopped."""
    results: list[dict[str, Any]] = []
    while len(results) < len(cases):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.map(job, warm_ups)
            for case in cases[len(results) :]:
                try:
                    results.append(pool.apply_async(job, [case]).get(limit))
                    print(len(results), case and case.source, results[-1], file=sys.stderr)
                except multiprocessing.TimeoutError:
                    results.append({"seconds" if job is ours else "bambi": limit})
                    break
                except Exception as error:  # One crash must not cost the whole run.
                    results.append({"crashed": repr(error)})
    return results


def simulated(model: str) -> Case:
    rng, g = np.random.default_rng(0), np.arange(120) % 12
    y = rng.poisson(np.exp(1 + rng.normal(size=12)[g] / 2))
    data = {"y": (y > 2) * 1 if model == "logistic" else y, "x": rng.normal(size=120), "g": g}
    return Case("simulated", model, "y ~ x + (1 | g)", pd.DataFrame(data))


def measure(seed: int, plain: int, mixed: int, against_bambi: int, limit: float) -> pd.DataFrame:
    cases = [*draw(seed, plain, mixed=False), *draw(seed, mixed, mixed=True)]
    warm_ups = [simulated(model) for model in BAMBI_FAMILIES]
    # The example is timed throughout the run, since the machine's speed drifts.
    jobs = [job for i, case in enumerate(cases) for job in [*[None] * (i % 20 == 0), case]]
    results = pd.DataFrame(run(ours, jobs, warm_ups, limit))
    example = np.array([job is None for job in jobs])
    table = (
        results[~example]
        .reset_index(drop=True)
        .reindex(columns=results.columns.union(["refused", "crashed"]))
    )
    table["over_example"] = table["seconds"] / results["seconds"][example].median()
    for field in ("source", "model", "formula", "mixed"):
        table[field] = [getattr(case, field) for case in cases]
    table["rows"] = [len(case.data) for case in cases]
    table["peer"] = peers(cases, list(table["integral"]))
    fitted = table.index[
        table["mixed"] & table["refused"].isna() & table["model"].isin([*BAMBI_FAMILIES])
    ]
    chosen = np.sort(np.random.default_rng(seed).permutation(fitted)[:against_bambi])
    timed = run(bambi, [cases[i] for i in chosen], warm_ups, limit)
    table["bambi"] = pd.Series([result.get("bambi") for result in timed], chosen, float)
    return table


def report(table: pd.DataFrame, limit: float) -> None:
    print(
        "| Models | Fitted | Refused | Crashed | Stopped | Median | 90% | 95% | Longest "
        "| Failed samplers | Missing ends | Log-likelihood: equal, higher, lower |"
    )
    print("|---" * 12 + "|")
    for mixed, rows in table.groupby("mixed"):
        fitted = rows[rows["seconds"].notna()]
        times = " | ".join(f"{s:.1f} s" for s in fitted["seconds"].quantile([0.5, 0.9, 0.95, 1]))
        gap = (fitted["log_likelihood"] - fitted["peer"]).dropna()
        gap = gap.where(gap.abs() > 1e-3 + 1e-7 * fitted["peer"][gap.index].abs(), 0)
        print(
            f"| {'Mixed' if mixed else 'Plain'} | {len(fitted)} | {rows['refused'].count()} "
            f"| {rows['crashed'].count()} "
            f"| {(fitted['seconds'] >= limit).sum()} "
            f"| {times} | {(fitted['sampler'] == 'failed').sum()} "
            f"| {fitted['missing_ends'].sum():.0f} of {fitted['ends'].sum():.0f} "
            f"| {(gap == 0).sum()}, {(gap > 0).sum()}, {(gap < 0).sum()} |"
        )
    print("\n| Ratio of times | Models | Median | 90% | 95% | Largest |\n" + "|---" * 6 + "|")
    for name, ratios in (
        ("Plain, over our linear example", table["over_example"][~table["mixed"]].dropna()),
        ("Mixed, over Bambi", (table["seconds"] / table["bambi"]).dropna()),
    ):
        cells = " | ".join(f"{ratio:.2f}" for ratio in ratios.quantile([0.5, 0.9, 0.95, 1]))
        print(f"| {name} | {len(ratios)} | {cells} |")
    print("\nThe slowest:")
    print(
        table.nlargest(8, "seconds")[["source", "model", "formula", "rows", "seconds"]].to_string()
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--plain", type=int, default=100)
    parser.add_argument("--mixed", type=int, default=100)
    parser.add_argument(
        "--bambi", type=int, default=22, help="how many mixed models Bambi tries too"
    )
    parser.add_argument("--limit", type=float, default=60, help="seconds before a fit is stopped")
    parser.add_argument("--out", type=Path, help="a CSV file for every case's results")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:  # An earlier run must not have compiled these.
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={cache}"
        found = measure(given.seed, given.plain, given.mixed, given.bambi, given.limit)
    if given.out:
        found.to_csv(given.out, index=False)
    report(found, given.limit)
