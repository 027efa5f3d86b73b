"""The jobs that the speed benchmark times, each run in a process of its own.

    python benchmarks/peers.py JOB DATA.csv

A job prints one line of JSON: the seconds that its fit took, and its smallest bulk ESS.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd


def formula(data: pd.DataFrame) -> str:
    return "y ~ " + " + ".join(data.columns.drop("y"))


def plain_script(data: pd.DataFrame) -> tuple[float, float]:
    """What a PyMC user would write for a MAP, a posterior, its table and one figure."""
    import arviz as az
    import pymc as pm

    started = time.perf_counter()
    design = data.drop(columns="y").to_numpy()
    with pm.Model():
        mean = pm.Normal("a", 0, 10) + design @ pm.Normal("b", 0, 10, shape=design.shape[1])
        pm.Normal("y", mean, pm.HalfNormal("sigma", 10), observed=data["y"])
        pm.find_MAP(return_inferencedata=True, jitter=False, progressbar=False)
        idata = pm.sample(chains=4, random_seed=1, quiet=True)
    table = az.summary(idata)
    az.plot_dist(idata, backend="matplotlib").savefig("plain.png")
    return time.perf_counter() - started, table["ess_bulk"].min()


def bambi(data: pd.DataFrame) -> tuple[float, float]:
    import arviz as az
    import bambi as bmb

    started = time.perf_counter()
    family = "bernoulli" if data["y"].nunique() == 2 else "gaussian"
    idata = bmb.Model(formula(data), data, family=family).fit(chains=4, random_seed=1, quiet=True)
    return time.perf_counter() - started, az.summary(idata)["ess_bulk"].min()


def compare(data: pd.DataFrame) -> tuple[float, float]:
    from mle_vs_bayes import build, compare

    started = time.perf_counter()
    name = "logistic" if data["y"].nunique() == 2 else "linear"
    result = compare(build(name, data, formula=formula(data)))
    seconds = time.perf_counter() - started
    if result.findings.posterior.sampling.status != "ok":
        raise SystemExit(result.findings.posterior.sampling.problem)
    return seconds, result.summary()["ess_bulk"].min()


JOBS: dict[str, Callable[[pd.DataFrame], tuple[float, float]]] = {
    job.__name__: job for job in (plain_script, bambi, compare)
}

if __name__ == "__main__":
    seconds, ess = JOBS[sys.argv[1]](pd.read_csv(Path(sys.argv[2])))
    print(json.dumps({"seconds": seconds, "ess": float(ess)}))
