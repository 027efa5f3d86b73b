"""Score the readings against exact posteriors, found by quadrature in SciPy.

Run ``python benchmarks/verdict.py``. It fails if any reading breaks the rules in docs/methods.md.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from scipy import special, stats

from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.pipeline import prepare
from mle_vs_bayes.results.settings import Settings

# Each prior as PyMC builds it and as SciPy does: light-tailed, heavy-tailed and bounded.
REAL = {
    "normal": (lambda name: pm.Normal(name, 0, 2), stats.norm(0, 2)),
    "cauchy": (lambda name: pm.Cauchy(name, 0, 1), stats.cauchy(0, 1)),
    "uniform": (lambda name: pm.Uniform(name, -2, 3), stats.uniform(-2, 5)),
    "half": (lambda name: pm.HalfNormal(name, 5), stats.halfnorm(0, 5)),
}
POSITIVE = {
    "half": (lambda name: pm.HalfNormal(name, 3), stats.halfnorm(0, 3)),
    "cauchy": (lambda name: pm.HalfCauchy(name, 2), stats.halfcauchy(0, 2)),
    "uniform": (lambda name: pm.Uniform(name, 0, 4), stats.uniform(0, 4)),
}
SHARE = {
    "beta": (lambda name: pm.Beta(name, 3, 5), stats.beta(3, 5)),
    "jeffreys": (lambda name: pm.Beta(name, 0.5, 0.5), stats.beta(0.5, 0.5)),
    "uniform": (lambda name: pm.Uniform(name, 0.1, 0.7), stats.uniform(0.1, 0.6)),
}


@dataclass(frozen=True)
class Family:
    """A likelihood: its parameters' priors, how to draw data, and its density both ways."""

    priors: dict[str, dict[str, Any]]
    simulate: Callable[[np.random.Generator], dict[str, Any]]
    observe: Callable[..., Any]
    loglik: Callable[..., np.ndarray]


def _mean(rng: np.random.Generator) -> dict[str, Any]:
    se = 10 ** rng.uniform(-1.3, 0.4)
    return {"se": se, "y": rng.choice([2 * se + rng.normal(0, se / 5), rng.normal(0, 2)])}


def _flips(rng: np.random.Generator) -> dict[str, Any]:
    n = int(10 ** rng.uniform(0.7, 3))
    return {"n": n, "y": rng.binomial(n, rng.beta(0.6, 0.8))}


def _count(rng: np.random.Generator) -> dict[str, Any]:
    exposure = 10 ** rng.uniform(-0.3, 2)
    return {"t": exposure, "y": rng.poisson(exposure * rng.exponential(1.5))}


def _sample(size: int) -> Callable[[np.random.Generator], dict[str, Any]]:
    return lambda rng: {"y": rng.normal(rng.normal(0, 0.7), 10 ** rng.uniform(-0.7, 0.5), size)}


def _arms(rng: np.random.Generator) -> dict[str, Any]:
    n = np.full(2, int(10 ** rng.uniform(1.2, 3)))
    y = rng.binomial(n, special.expit(rng.normal(0, 1) + np.array([0, rng.normal(0, 0.7)])))
    return {"n": n, "y": y.clip(1, n - 1)}


def _normal_family(size: int) -> Family:
    return Family(
        {"mu": REAL, "sigma": POSITIVE},
        _sample(size),
        lambda mu, sigma, y: pm.Normal("y", mu, sigma, observed=y),
        lambda mu, sigma, y: (
            -size * (np.log(sigma) + (y.var() + (y.mean() - mu) ** 2) / 2 / sigma**2)
        ),
    )


FAMILIES = {
    "mean": Family(
        {"mu": REAL},
        _mean,
        lambda mu, se, y: pm.Normal("y", mu, pm.Data("se", se), observed=y),
        lambda mu, se, y: stats.norm.logpdf(y, mu, se),
    ),
    "binomial": Family(
        {"p": SHARE},
        _flips,
        lambda p, n, y: pm.Binomial("y", pm.Data("n", n), p, observed=y),
        lambda p, n, y: stats.binom.logpmf(y, n, p),
    ),
    "poisson": Family(
        {"rate": POSITIVE},
        _count,
        lambda rate, t, y: pm.Poisson("y", rate * pm.Data("t", t), observed=y),
        lambda rate, t, y: stats.poisson.logpmf(y, rate * t),
    ),
    "normal, 6": _normal_family(6),
    "normal, 40": _normal_family(40),
    "two arms": Family(
        {"a": REAL, "b": REAL},
        _arms,
        lambda a, b, n, y: pm.Binomial(
            "y", pm.Data("n", n), logit_p=a + b * np.arange(2), observed=y
        ),
        lambda a, b, n, y: sum(
            stats.binom.logpmf(y[i], n[i], special.expit(a + b * i)) for i in (0, 1)
        ),
    ),
}


def exact_intervals(family: Family, data: dict[str, Any], priors: list[Any] | None) -> np.ndarray:
    """Return each parameter's 95% interval, on a grid that is refined where the mass lies."""
    count = 40_001 if len(family.priors) == 1 else 701
    edges = []
    for i, choices in enumerate(family.priors.values()):
        even = np.linspace(-1, 1, count)
        grid = 0.05 * np.sinh(9 * even) if choices is REAL else np.exp(12 * even - 3)
        grid = special.expit(25 * even) if choices is SHARE else grid
        edges.append(np.unique(grid.clip(*priors[i].support()) if priors else grid))
    for _ in range(2):
        cells = np.meshgrid(*((e[1:] + e[:-1]) / 2 for e in edges), indexing="ij", sparse=True)
        widths = np.meshgrid(*map(np.diff, edges), indexing="ij", sparse=True)
        height = family.loglik(*cells, **data) + sum(map(np.log, widths))
        height = height + sum(p.logpdf(c) for p, c in zip(priors or (), cells, strict=False))
        mass = special.softmax(height)
        axes = range(mass.ndim)
        cdfs = [np.r_[0, mass.sum(axis=tuple(set(axes) - {i})).cumsum()] for i in axes]
        ends = [np.interp([0.025, 0.975], cdf, e) for cdf, e in zip(cdfs, edges, strict=True)]
        shares = np.linspace(0.001, 0.999, 400)
        edges = [
            np.union1d(e, np.interp(shares, cdf, e)) for cdf, e in zip(cdfs, edges, strict=True)
        ]
    return np.array(ends)


def problems(name: str, kinds: tuple[str, ...], count: int, seed: int) -> Iterator[dict[str, Any]]:
    """Fit `count` data sets under one choice of priors, and yield a record for each parameter."""
    family, rng = FAMILIES[name], np.random.default_rng(seed)
    chosen = {p: family.priors[p][kind] for p, kind in zip(family.priors, kinds, strict=True)}
    with pm.Model(model=None) as model:
        family.observe(*(build(p) for p, (build, _) in chosen.items()), **family.simulate(rng))
    with fitting():
        prepared = prepare(model, Settings(chains=4))
        for number in range(count):
            data = family.simulate(rng)
            pipeline = prepared.with_data(data, seed=number)
            mle = pipeline.maximise()
            posterior = pipeline.assess(mle, pipeline.sample(mle)).result
            own = exact_intervals(family, data, [scipy for _, scipy in chosen.values()])
            flat = exact_intervals(family, data, None)
            for e, m, a, b in zip(
                mle.result.estimates, posterior.marginals, own, flat, strict=True
            ):
                yield {
                    "family": name,
                    "priors": " ".join(kinds),
                    "problem": number,
                    "parameter": e.name,
                    "status": e.status,
                    "sampler": posterior.sampling.status,
                    "method": posterior.flat_method,
                    "reading": m.influence,
                    "end_shift": m.end_shift,
                    "exact": np.abs(a - b).max() / np.ptp(b),
                    "crossed": (a[0] < 0 < a[1]) != (b[0] < 0 < b[1]),
                }


def faults(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows whose reading the exact posteriors contradict."""
    dominate = table["reading"] == "data dominate"
    missed = dominate & ((table["exact"] > 0.12) | table["crossed"])
    blamed = ~dominate & (table["status"] == "ok") & (table["exact"] < 0.04) & ~table["crossed"]
    return table[missed | blamed]


def designs() -> Iterator[tuple[str, tuple[str, ...]]]:
    for name, family in FAMILIES.items():
        every = list(product(*family.priors.values()))
        yield from (
            (name, kinds) for kinds in (every if len(every) < 5 else every[::4] + every[5::6])
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=12, help="for each choice of priors")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    table = pd.DataFrame(
        record
        for i, (name, kinds) in enumerate(designs())
        for record in problems(name, kinds, options.problems, 1000 * options.seed + i)
    )
    error = (table["end_shift"] - table["exact"]).abs()[table["exact"] < 0.25]
    count = table.groupby(["family", "priors", "problem"]).ngroups
    print(f"{count} problems, {len(table)} rows, {table['crossed'].sum()} with zero crossed")
    print(pd.crosstab(table["reading"], table["method"]).to_string())
    print(f"Error of an end_shift under 0.25: median {error.median():.4f}, most {error.max():.4f}")
    wrong = faults(table)
    print(f"{len(wrong)} wrong readings" + (f"\n{wrong.to_string()}" if len(wrong) else ""))
    sys.exit(bool(len(wrong)))


if __name__ == "__main__":
    main()
