"""Score the MLE on NIST's Statistical Reference Datasets, beside three peers in the same run.

    python benchmarks/accuracy.py ../shared/reference/nist

The folder holds univariate/, linear/ and nonlinear/, with a CSV and a JSON file of certified values
for each set. A run passes if every estimate has six correct digits. The sweep against SciPy in
sweep.py follows. The exit status is 1 if any of our runs on NIST's data misses, or is not `ok`.
"""

import argparse
import json
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import loky
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import statsmodels.api as sm
import sweep
from scipy.optimize import least_squares

import mle_vs_bayes as mvb
from mle_vs_bayes.fit.backend.functions import function
from mle_vs_bayes.fit.backend.graphs import substitute
from mle_vs_bayes.fit.backend.numpy_mode import NUMPY

KINDS = ("univariate", "linear", "nonlinear")
DIGITS = 6


@dataclass(frozen=True)
class Run:
    """One data set and start, with its certified estimates in the order of the model's rows."""

    kind: str
    name: str
    model: pm.Model
    certified: np.ndarray
    start: np.ndarray


# The estimates and whether the fitter claimed success, or None where the fitter does not apply.
# It is a plain alias, since a `type` statement in a script cannot be sent to the workers.
Answer = tuple[np.ndarray, bool] | None


def runs(folder: Path) -> Iterator[Run]:
    for kind in KINDS:
        for path in sorted((folder / kind).glob("*.json")):
            facts, data = json.loads(path.read_text()), path.with_suffix(".csv")
            if kind == "univariate":
                sd = facts["sd"] * np.sqrt(1 - 1 / facts["n"])
                model = mvb.build("normal", data, column="y")
                yield Run(kind, path.stem, model, np.array([facts["mean"], sd]), np.zeros(1))
                continue
            certified = np.array(list(facts["estimates"].values()))
            if kind == "linear":
                model = mvb.build("linear", data, formula=linear_formula(facts["expression"]))
                yield Run(kind, path.stem, model, certified, np.zeros(certified.size))
                continue
            for key in ("start1", "start2"):
                formula = f"{facts['response']} ~ {facts['model']}"
                model = mvb.build("curve", data, formula=formula, start=facts[key])
                start = np.array(list(facts[key].values()))
                yield Run(kind, f"{path.stem} {key}", model, certified, start)


def linear_formula(expression: str) -> str:
    """Turn ``b0 + b1*x + b2*x**2`` into ``y ~ 1 + x + I(x**2)``."""
    terms = [term.partition("*")[2] or "1" for term in expression.split(" + ")]
    written = [f"I({term})" if "**" in term else term for term in terms]
    return "y ~ " + " + ".join(written if "1" in terms else ["0", *written])


def ours(run: Run) -> Answer:
    table = mvb.fit_mle(run.model).summary().iloc[: run.certified.size]
    return table["mle"].to_numpy(), bool((table["mle_status"] == "ok").all())


def plain_find_map(run: Run) -> Answer:
    flat = mvb.flatten(run.model)
    fit = pm.find_MAP(
        model=flat,
        jitter=False,
        return_inferencedata=True,
        progressbar=False,
        compile_kwargs={"mode": NUMPY},
    )
    values = np.concatenate([fit.posterior[rv.name].values.ravel() for rv in run.model.free_RVs])
    return values[: run.certified.size], bool(fit["optimizer_result"]["success"])


def statsmodels_ols(run: Run) -> Answer:
    if run.kind == "nonlinear":
        return None
    y = observations(run)
    fit = sm.OLS(y, run.model["X"].get_value() if run.kind == "linear" else np.ones(y.size)).fit()
    return np.append(fit.params, np.sqrt(fit.ssr / y.size))[: run.certified.size], True


def scipy_lm(run: Run) -> Answer:
    y, model = observations(run), run.model
    *coefficients, _ = model.free_RVs
    observed, b = model.observed_RVs[0], pt.dvector()
    parts = {rv: b if rv.ndim else b[i] for i, rv in enumerate(coefficients)}
    mean = function([b], substitute(observed.owner.op.dist_params(observed.owner)[0], parts))
    fit = least_squares(lambda x: mean(np.array(x)) - y, run.start, method="lm")
    return np.append(fit.x, np.sqrt(2 * fit.cost / y.size))[: run.certified.size], fit.success


def observations(run: Run) -> np.ndarray:
    return function([], run.model.rvs_to_values[run.model.observed_RVs[0]])()


FITTERS: dict[str, Callable[[Run], Answer]] = {
    "mle-vs-bayes": ours,
    "`pm.find_MAP`, flat priors": plain_find_map,
    "statsmodels OLS": statsmodels_ols,
    "SciPy Levenberg-Marquardt": scipy_lm,
}


def score(folder: Path, fitters: dict[str, Callable[[Run], Answer]]) -> pd.DataFrame:
    shares = loky.cpu_count()
    with loky.ProcessPoolExecutor(shares) as pool:
        return pd.concat(
            pool.map(partial(score_share, folder, fitters, shares), range(shares)),
            ignore_index=True,
        )


def score_share(
    folder: Path, fitters: dict[str, Callable[[Run], Answer]], shares: int, share: int
) -> pd.DataFrame:
    warnings.simplefilter("ignore")
    records = []
    for run in islice(runs(folder), share, None, shares):
        for fitter, fit in fitters.items():
            if (answer := fit(run)) is not None:
                error = np.max(np.abs(answer[0] / run.certified - 1))
                digits = 0.0 if np.isnan(error) else float(-np.log10(max(error, 1e-15)))
                records.append((fitter, run.kind, run.name, digits, answer[1]))
    return pd.DataFrame(records, columns=["fitter", "kind", "run", "digits", "claimed"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--check", action="store_true", help="leave out the peers and the sweep")
    options = parser.parse_args()
    scores = score(options.folder, {"mle-vs-bayes": ours} if options.check else FITTERS)
    if scores.empty:
        parser.error(f"{options.folder} holds no data sets")
    print(f'| | {" | ".join(KINDS)} | over 1% off, yet "converged" |\n{"|---" * 5}|')
    for fitter, rows in scores.groupby("fitter", sort=False):
        passed = [(rows["digits"][rows["kind"] == kind] >= DIGITS) for kind in KINDS]
        cells = [f"{each.sum()} of {each.size}" if each.size else "-" for each in passed]
        print(f"| {fitter} | {' | '.join(cells)} | {sum(rows['claimed'] & (rows['digits'] < 2))} |")
    own = scores[scores["fitter"] == "mle-vs-bayes"]
    print(f"\nOur runs that are not `ok`: {', '.join(own['run'][~own['claimed']]) or 'none'}")
    print(
        f"Fewest digits:\n{own.nsmallest(5, 'digits')[['run', 'digits']].to_string(index=False)}\n"
    )
    if not options.check:
        sweep.main()
    if (own["digits"] < DIGITS).any() or not own["claimed"].all():
        raise SystemExit(1)


if __name__ == "__main__":
    main()
