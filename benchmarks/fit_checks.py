"""How often the checks on a model flag data that were simulated from that very model.

python benchmarks/fit_checks.py [REPLICATES]
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from scipy import special

import mle_vs_bayes as mvb
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.likelihood.cutoffs import Cutoff
from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.fit.pipeline import prepare
from mle_vs_bayes.fit.predictive.checks import check_fit
from mle_vs_bayes.numerics.optimise.newton import newton
from mle_vs_bayes.numerics.optimise.quadratic import quadratic_approximation
from mle_vs_bayes.results.comparison import MaximumLikelihood
from mle_vs_bayes.results.fit_checks import FitChecks
from mle_vs_bayes.results.settings import Settings

SIZES = (5, 12, 50, 500, 5000)
SHAPES = ((6, 5), (10, 30), (60, 4))
FORMULAS = [
    *product(("linear", "poisson", "logistic"), ("", " + (1 | g)")),
    ("linear", " + (x || g)"),
    ("linear", " + (1 | g) + (1 | h)"),
    ("poisson", " + (1 | g) + (1 | h)"),
]


def _scale() -> object:
    return pm.HalfNormal("scale", 3)


def _gamma(eta: object, y: np.ndarray) -> object:
    shape = _scale()
    return pm.Gamma("y", shape, shape * pm.math.exp(-eta), observed=y)


# For each family: the observed variable, and NumPy's draws from it, given the linear predictor.
FAMILIES: dict[str, tuple[Callable[..., object], Callable[..., np.ndarray]]] = {
    "normal": (
        lambda eta, y: pm.Normal("y", eta, _scale(), observed=y),
        lambda rng, eta: rng.normal(eta),
    ),
    "normal, known SD": (
        lambda eta, y: pm.Normal("y", eta, 1, observed=y),
        lambda rng, eta: rng.normal(eta),
    ),
    "Student t": (
        lambda eta, y: pm.StudentT("y", nu=4, mu=eta, sigma=_scale(), observed=y),
        lambda rng, eta: eta + rng.standard_t(4, eta.size),
    ),
    "gamma": (_gamma, lambda rng, eta: rng.gamma(2, np.exp(eta) / 2)),
    "Poisson": (
        lambda eta, y: pm.Poisson("y", pm.math.exp(eta + 1), observed=y),
        lambda rng, eta: rng.poisson(np.exp(eta + 1)),
    ),
    "Poisson, rare": (
        lambda eta, y: pm.Poisson("y", pm.math.exp(2 * eta - 2), observed=y),
        lambda rng, eta: rng.poisson(np.exp(2 * eta - 2)),
    ),
    "negative binomial": (
        lambda eta, y: pm.NegativeBinomial("y", mu=pm.math.exp(eta), alpha=_scale(), observed=y),
        lambda rng, eta: rng.negative_binomial(2, 2 / (2 + np.exp(eta + 1))),
    ),
    "binomial": (
        lambda eta, y: pm.Binomial("y", 8, logit_p=eta - 1, observed=y),
        lambda rng, eta: rng.binomial(8, special.expit(eta - 1)),
    ),
    "Bernoulli": (
        lambda eta, y: pm.Bernoulli("y", logit_p=2 * eta - 1, observed=y),
        lambda rng, eta: rng.binomial(1, special.expit(2 * eta - 1)),
    ),
}


def simulated_checks(family: str, rows: int, replicates: int) -> Iterator[FitChecks]:
    """Check fits on a normal predictor and, from 12 rows, a skewed one, both drawn afresh."""
    observe, draw = FAMILIES[family]
    rng, beta = np.random.default_rng(rows), np.array([0, 0.5, -0.3])[: 2 if rows < 12 else 3]

    def data() -> dict[str, np.ndarray]:
        columns = np.ones(rows), rng.normal(size=rows), rng.exponential(size=rows)
        X = np.column_stack(columns[: beta.size])
        return {"X": X, "y": draw(rng, X @ beta)}

    first = data()
    with pm.Model() as model:
        observe(pm.Data("X", first["X"]) @ pm.Normal("beta", 0, 3, shape=beta.size), first["y"])
    with fitting():
        pipeline = prepare(model, Settings())
        mle = MLEFit(MaximumLikelihood((), 0, 0.95, rows), Cutoff(0.95, rows, None))
        start = np.r_[beta, np.zeros(pipeline.likelihood.space.size - beta.size)]
        for seed in range(replicates):
            likelihood = pipeline.likelihood.with_data(data())
            # One climb from near the truth costs far less than a search of its own.
            logp = likelihood.logp(mle.state)
            peak = quadratic_approximation(logp, newton(logp, start, steps=40)[0])
            yield check_fit(likelihood, replace(mle, quadratic=peak), seed)


def _builtin_response(model: str, eta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if model == "logistic":
        return rng.binomial(1, special.expit(eta - 1))
    return rng.normal(eta) if model == "linear" else rng.poisson(np.exp(eta + 0.5))


def grouped_checks(
    model: str, terms: str, shape: tuple[int, int], replicates: int
) -> Iterator[FitChecks]:
    """Check fits on groups of rows in order, beside two unused columns of labels."""
    rng, (g, t) = np.random.default_rng(shape), np.indices(shape).reshape(2, -1)
    x, h = rng.normal(size=g.size), rng.integers(8, size=g.size)
    rows = pd.DataFrame({"g": g, "t": t / t.max(), "x": x, "arm": g % 2, "h": h, "site": g // 2})

    def response() -> np.ndarray:
        levels, slopes, crossed = rng.normal(0, 0.7, (3, max(shape[0], 8)))
        eta = 0.4 * x + 0.3 * rows["arm"] + levels[g] * ("| g" in terms)
        eta += slopes[g] * x * ("x ||" in terms) + crossed[h] * ("| h" in terms)
        return _builtin_response(model, eta.to_numpy(), rng)

    built = mvb.build(model, rows.assign(y=response()), formula=f"y ~ x + t + arm{terms}")
    with fitting():
        pipeline = prepare(built, Settings())
        for seed in range(replicates):
            fit = pipeline.with_data({"y": response()})
            yield check_fit(fit.likelihood, fit.maximise(intervals=False), seed)


def _collected(simulate: Callable[[Any], Iterator[FitChecks]], column: object) -> list[FitChecks]:
    return list(simulate(column))


def tabulate(
    title: str, columns: Sequence[Any], rows: Mapping[str, Callable[[Any], Iterator[FitChecks]]]
) -> None:
    print(f"| {title} | {' | '.join(map(str, columns))} |")
    kinds: Counter[str] = Counter()
    with ProcessPoolExecutor() as pool:
        found = {name: pool.map(partial(_collected, rows[name]), columns) for name in rows}
    for name, designs in found.items():
        cells = []
        for fits in designs:
            kinds.update(check.kind for fit in fits for check in fit.flagged)
            kinds.update(why for fit in fits for why in fit.unchecked.values())
            cells.append(
                f"{sum(bool(f.flagged) for f in fits)}/{sum(bool(f.checks) for f in fits)}"
            )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print(f"\nFlags by check, and reasons for no check: {dict(kinds)}\n")


def main(replicates: int) -> None:
    print("Reports flagged, of those with any check\n")
    plain = {name: partial(simulated_checks, name, replicates=replicates) for name in FAMILIES}
    tabulate("Rows", SIZES, plain)
    formulas = {
        f"{m}{terms}": partial(grouped_checks, m, terms, replicates=replicates)
        for m, terms in FORMULAS
    }
    tabulate("Groups, rows in each", SHAPES, formulas)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
