"""Check hand-written models against published intervals and posteriordb's posteriors.

    python benchmarks/references.py ../shared/reference

The folder holds published/ and posteriordb/, with a CSV and a JSON file of answers for each set.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from formulaic import model_matrix

import mle_vs_bayes as mvb


def linear_predictor(formula: str, data: pd.DataFrame) -> Any:
    design = model_matrix(formula, data).to_numpy(dtype=float)
    return design @ pm.Normal("b", 0, 10, shape=design.shape[1])


def normal_noise(mean: Any, y: pd.Series) -> None:
    pm.Normal("y", mean, pm.HalfNormal("sigma", 10), observed=y)


# Each declares its parameters in the order of the reference file.
PUBLISHED: dict[str, Callable[[Any], object]] = {
    "bod": lambda d: normal_noise(
        pm.Normal("A", 20, 10) * (1 - np.exp(-np.exp(pm.Normal("lrc", -1, 1)) * d.Time.values)),
        d.demand,
    ),
    "budworm": lambda d: pm.Binomial(
        "y", d.total, logit_p=linear_predictor("0 + sex + ldose", d), observed=d.numdead
    ),
    "dobson": lambda d: pm.Poisson(
        "y", np.exp(linear_predictor("C(outcome) + C(treatment)", d)), observed=d.counts
    ),
    "endometrial": lambda d: pm.Bernoulli(
        "y", logit_p=linear_predictor("NV + PI + EH", d), observed=d.HG
    ),
    "mtcars_lm": lambda d: normal_noise(linear_predictor("disp + hp + wt + am", d), 100 / d.mpg),
    "puromycin_treated": lambda d: normal_noise(
        pm.HalfNormal("Vm", 200) * d.conc.values / (pm.HalfNormal("K", 1) + d.conc.values), d.rate
    ),
    "stats4_poisson_nonlinear": lambda d: pm.Poisson(
        "y", pm.HalfNormal("ymax", 20) / (1 + d.x.values / pm.HalfNormal("xhalf", 5)), observed=d.y
    ),
}


def interval_gaps(path: Path) -> list[str]:
    """Return the largest relative gap to the published interval ends, and to the exact ones."""
    facts = json.loads(path.read_text())
    with pm.Model() as model:
        PUBLISHED[path.stem](pd.read_csv(path.with_suffix(".csv")))
    ours = mvb.fit_mle(model).summary()[["ci_lb", "ci_ub"]].to_numpy()
    gaps = []
    for source in (facts, facts["computed_not_published"]):
        intervals = source.get("profile_intervals") or source.get("t_intervals")
        if not intervals:
            gaps.append("-")
            continue
        theirs = np.nan_to_num(np.array(list(intervals.values()), dtype=float), nan=np.inf)
        found = ours[: len(theirs)]
        differ = found != theirs
        gaps.append(f"{np.max(np.abs(found[differ] / theirs[differ] - 1), initial=0):.0e}")
    return gaps


def prior(name: str, spec: dict[str, Any]) -> Any:
    match spec["dist"]:
        case "normal":
            return pm.Normal(name, spec["mean"], spec["sd"])
        case "half_normal":
            return pm.HalfNormal(name, spec["sd"])
        case "half_cauchy":
            return pm.HalfCauchy(name, spec["scale"])
    return pm.HalfFlat(name) if "lower" in spec else pm.Flat(name)


def posterior_gaps(path: Path) -> list[str]:
    """Return the largest gap in a mean, in posterior SDs, and the largest relative gap in an SD."""
    facts, data = json.loads(path.read_text()), pd.read_csv(path.with_suffix(".csv"))
    spec, reference = facts["model"], facts["computed_quadrature"]
    with pm.Model() as model:
        named = {name: prior(name, each) for name, each in spec["priors"].items()}
        if "terms" in spec:
            columns = data.assign(**{"1": 1.0})
            mean = sum(
                named[name] * columns[term.split("*")].prod(axis=1).to_numpy()
                for name, term in spec["terms"].items()
            )
            pm.Normal("y", mean, named["sigma"], observed=data[spec["response"]])
        else:
            effects = named["mu"] + named["tau"] * pm.Normal("z", 0, 1, shape=len(data))
            for school in range(len(data)):
                pm.Deterministic(f"theta[{school + 1}]", effects[school])
            pm.Normal("y", effects, data["sigma"].to_numpy(), observed=data["y"])
    result = mvb.compare(model, var_names=list(reference))
    ours, theirs = result.summary(), pd.DataFrame(reference).T
    return [
        f"{((ours['post_mean'] - theirs['mean']) / theirs['sd']).abs().max(skipna=False):.3f}",
        f"{(ours['post_sd'] / theirs['sd'] - 1).abs().max(skipna=False):.1%}",
        result.findings.posterior.sampling.status,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    print("| Data | Gap to R's interval | Gap to the exact interval |\n|---|---|---|")
    for name in PUBLISHED:
        print("|", " | ".join([name, *interval_gaps(folder / "published" / f"{name}.json")]), "|")
    print("\n| Posterior | Mean, in SDs | SD | Sampler |\n|---|---|---|---|")
    for path in sorted((folder / "posteriordb").glob("*.json")):
        print("|", " | ".join([path.stem, *posterior_gaps(path)]), "|")


if __name__ == "__main__":
    main()
