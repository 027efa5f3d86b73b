"""Score Bayes factors, evidences and tipping points against closed forms and quadrature.

Run ``python benchmarks/evidence.py``. It fails if a log Bayes factor is off by more than 0.05, or
if the stated Monte Carlo errors are too small.
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm
from scipy import optimize, special, stats

from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.evidence.fitted import Fitted
from mle_vs_bayes.fit.evidence.hypotheses.bayesian_tests import complete_test
from mle_vs_bayes.fit.evidence.hypotheses.nulls import read_nulls
from mle_vs_bayes.fit.evidence.hypotheses.p_values import likelihood_test
from mle_vs_bayes.fit.pipeline import prepare
from mle_vs_bayes.results.settings import Settings

# What the oracles' own grids may be off by.
ORACLE_ERROR = 1e-4


@dataclass(frozen=True)
class Problem:
    """A model, and the log-likelihood of its row `b` with the rest integrated out, by SciPy.

    `grid` spans the posterior, and `prior` is the row's own.
    """

    model: pm.Model
    integrated: Callable[[np.ndarray], np.ndarray]
    prior: stats.rv_continuous
    grid: np.ndarray
    null: float = 0.0


def _log_integral(logs: np.ndarray, grid: np.ndarray) -> np.ndarray:
    top = logs.max(axis=-1, keepdims=True)
    return np.log(np.trapezoid(np.exp(logs - top), grid)) + top[..., 0]


def _real_prior(rng: np.random.Generator, scale: float) -> stats.rv_continuous:
    """Give `b` a prior with light tails, heavy tails or a kink."""
    scale *= 10 ** rng.uniform(-0.5, 1.3)
    ours, theirs = [
        (pm.Normal, stats.norm),
        (pm.Cauchy, stats.cauchy),
        (pm.Laplace, stats.laplace),
    ][rng.integers(3)]
    ours("b", 0, scale)
    return theirs(0, scale)


def _around(centre: float, width: float) -> np.ndarray:
    """A grid that is dense near 0 and near the estimate, with long tails."""
    offsets = width * np.sinh(np.linspace(-6, 6, 3001)) / 2
    far = np.outer([-1, 1], np.geomspace(offsets[-1], 1e4 * offsets[-1], 400))
    return np.unique(np.concatenate([offsets / 10, offsets, centre + offsets, *far]))


def coin(rng: np.random.Generator) -> Problem:
    n, (a, b) = int(10 ** rng.uniform(1, 5)), rng.uniform(1, 6, 2)
    null = rng.uniform(0.2, 0.8)
    heads = int(np.clip(n * null + rng.uniform(-7, 7) * np.sqrt(n) / 2, 1, n - 1))
    with pm.Model() as model:
        pm.Binomial("y", n, pm.Beta("b", a, b), observed=heads)
    grid = np.unique(np.clip(null + _around(heads / n - null, 0.5 / np.sqrt(n)), 1e-9, 1 - 1e-9))
    return Problem(model, lambda p: stats.binom.logpmf(heads, n, p), stats.beta(a, b), grid, null)


def _normal_mixture(
    y: np.ndarray, x: np.ndarray, covariances: list[np.ndarray], log_weights: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """Return the log density of y - b x, under a mixture of normals around 0."""
    parts = []
    for covariance in covariances:
        inverse, log_det = np.linalg.inv(covariance), np.linalg.slogdet(2 * np.pi * covariance)[1]
        parts.append([y @ inverse @ y + log_det, x @ inverse @ y, x @ inverse @ x])
    yy, xy, xx = np.transpose(parts)
    return lambda b: special.logsumexp(
        log_weights - (yy - 2 * np.outer(b, xy) + np.outer(b**2, xx)) / 2, axis=1
    )


def _half_normal_nodes(scale: float, least: float, count: int) -> tuple[np.ndarray, np.ndarray]:
    logs = np.linspace(np.log(least), np.log(6 * scale), count)
    return np.exp(logs), stats.halfnorm(0, scale).logpdf(np.exp(logs)) + logs + np.log(
        logs[1] - logs[0]
    )


def regression(rng: np.random.Generator) -> Problem:
    others = int(rng.choice([1, 4, 20]))
    n = others + int(rng.choice([6, 25, 80]))
    X = rng.normal(size=(n, others))
    x = rng.normal(size=n) + rng.uniform(0, 2) * X[:, 0]
    se = 1 / np.sqrt(n - others)
    y = X @ rng.normal(size=others) + rng.uniform(0, 9) * se * x + rng.normal(size=n)
    with pm.Model() as model:
        prior = _real_prior(rng, 3 * se)
        mean = model["b"] * x + X @ pm.Normal("c", 0, 2, shape=others)
        pm.Normal("y", mean, pm.HalfNormal("sigma", 3), observed=y)
    sds, log_weights = _half_normal_nodes(3, 0.02, 300)
    covariances = [sd**2 * np.eye(n) + 4 * X @ X.T for sd in sds]
    estimate = np.linalg.lstsq(np.column_stack([x, X]), y)[0][0]
    return Problem(
        model, _normal_mixture(y, x, covariances, log_weights), prior, _around(estimate, se)
    )


def two_arms(rng: np.random.Generator) -> Problem:
    n, base = (10 ** rng.uniform(1, 3.3, 2)).astype(int), rng.uniform(-2.5, 0)
    se = np.sqrt(np.sum(1 / (n * special.expit(base) * special.expit(-base))))
    y = rng.binomial(n, special.expit(base + np.array([0, min(rng.uniform(0, 7) * se, 3)])))
    with pm.Model() as model:
        prior = _real_prior(rng, 0.7)
        log_odds = pm.Normal("a", 0, 5) + model["b"] * np.array([0.0, 1.0])
        pm.Binomial("y", n, logit_p=log_odds, observed=y)
    a = base + min(se, 1) * np.sinh(np.linspace(-4.5, 4.5, 1501))

    def arm(i: int, log_odds: np.ndarray) -> np.ndarray:
        ways = special.gammaln(n[i] + 1) - special.gammaln([y[i] + 1, n[i] - y[i] + 1]).sum()
        return ways + y[i] * log_odds - n[i] * np.logaddexp(0, log_odds)

    def integrated(b: np.ndarray) -> np.ndarray:
        return _log_integral(arm(0, a) + arm(1, a + b[:, None]) + stats.norm(0, 5).logpdf(a), a)

    estimate = np.diff(special.logit((y + 0.5) / (n + 1)))[0]
    return Problem(model, integrated, prior, _around(estimate, se)[::2])


def groups(rng: np.random.Generator) -> Problem:
    """Test a coefficient that varies only between groups."""
    count, size = int(rng.integers(5, 12)), int(rng.integers(2, 5))
    group, tau = np.repeat(np.arange(count), size), rng.choice([0, 0.5, 2])
    x, se = rng.normal(size=count)[group], np.sqrt((tau**2 + 1 / size) / count)
    y = rng.uniform(0, 7) * se * x + tau * rng.normal(size=count)[group] + rng.normal(size=len(x))
    with pm.Model() as model:
        prior = _real_prior(rng, 3 * se)
        effects = pm.Normal("u", pm.Normal("a", 0, 3), pm.HalfNormal("tau", 2), shape=count)
        pm.Normal("y", model["b"] * x + effects[group], pm.HalfNormal("sigma", 2), observed=y)
    (sds, one), (taus, other) = _half_normal_nodes(2, 0.05, 60), _half_normal_nodes(2, 1e-5, 90)
    same = group == group[:, None]
    covariances = [s**2 * np.eye(len(y)) + t**2 * same + 9 for s in sds for t in taus]
    integrated = _normal_mixture(y, x, covariances, np.add.outer(one, other).ravel())
    return Problem(model, integrated, prior, _around(x @ y / (x @ x), se)[::4])


def group_sd(rng: np.random.Generator) -> Problem:
    """Test that the studies of a meta-analysis are alike."""
    se = rng.uniform(0.3, 1.5, rng.integers(4, 20))
    y = 1 + rng.normal(0, np.hypot(se, rng.choice([0, 1, 3])))
    with pm.Model() as model:
        effects = pm.Normal("u", pm.Normal("a", 0, 3), pm.HalfCauchy("b", 1), shape=len(y))
        pm.Normal("y", effects, se, observed=y)

    def integrated(taus: np.ndarray) -> np.ndarray:
        return np.array(
            [stats.multivariate_normal(cov=np.diag(se**2 + t**2) + 9).logpdf(y) for t in taus]
        )

    return Problem(model, integrated, stats.halfcauchy(0, 1), np.sinh(np.linspace(0, 8, 1500)) / 10)


FAMILIES = {family.__name__: family for family in (coin, regression, two_arms, groups, group_sd)}


def _tipping_sd(problem: Problem, logs: np.ndarray) -> float:
    grid, null = problem.grid, problem.null

    def margin(log_sd: float) -> float:
        posterior = logs + stats.norm(null, np.exp(log_sd)).logpdf(grid)
        heights = np.exp(posterior - posterior.max())
        below = np.append(0, np.cumsum(np.diff(grid) * (heights[1:] + heights[:-1])))
        share = np.interp(null, grid, below) / below[-1]
        return min(share, 1 - share) - 0.025

    tried = np.log(np.subtract(*np.quantile(grid, [0.75, 0.25]))) + np.linspace(-9, 4, 65)
    first = next((i for i, log_sd in enumerate(tried) if margin(log_sd) < 0), 0)
    return np.exp(optimize.brentq(margin, tried[first - 1], tried[first])) if first else np.nan


def score(family: str, seed: int) -> dict[str, object]:
    problem = FAMILIES[family](np.random.default_rng([seed, len(family)]))
    with fitting():
        pipeline = prepare(problem.model, Settings(var_names=["b"], seed=seed, chains=4))
        (null,) = read_nulls(pipeline.likelihood, {"b": problem.null})
        fitted = Fitted(pipeline, mle := pipeline.maximise(curves=False), pipeline.sample(mle))
        test = complete_test(fitted, likelihood_test(pipeline.likelihood, mle, null))
    logs, grid = problem.integrated(problem.grid), problem.grid
    evidence = _log_integral(logs + problem.prior.logpdf(grid), grid)
    exact, ours = evidence - problem.integrated(np.array([problem.null]))[0], fitted.log_evidence
    tipping = _tipping_sd(problem, logs)
    return {
        "family": family,
        "seed": seed,
        "log_bf10": exact,
        "error": test.log_bf10 - exact,
        "z": (test.log_bf10 - exact) / np.hypot(test.log_bf10_mcse, ORACLE_ERROR),
        "evidence_z": (ours.value - evidence) / np.hypot(ours.mcse, ORACLE_ERROR)
        if ours
        else np.nan,
        "tipping_error": test.tipping_sd / tipping - 1,
        "tips_alike": np.isnan(test.tipping_sd) == np.isnan(tipping),
        "note": test.note,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=30, help="of each family")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    seeds = range(1000 * options.seed, 1000 * options.seed + options.problems)
    table = pd.DataFrame(score(family, seed) for family in FAMILIES for seed in seeds)

    def largest(values: pd.Series) -> float:
        return values.abs().max()

    def spread(values: pd.Series) -> float:
        return np.sqrt(np.mean(values.dropna() ** 2))

    summary = table.groupby("family", sort=False).agg(
        answered=("error", "count"),
        largest_log_bf10=("log_bf10", "max"),
        largest_error=("error", largest),
        rms_z=("z", spread),
        rms_evidence_z=("evidence_z", spread),
        largest_tipping_error=("tipping_error", largest),
    )
    print(summary.round(4).to_string())
    print(f"Within two stated errors: {(table['z'].dropna().abs() < 2).mean():.1%}")
    odd = table[~(table["error"].abs() < 0.05) | ~table["tips_alike"] | (table["z"].abs() > 3.5)]
    print(odd.to_string() if len(odd) else "No answer is missing or far out.")
    sys.exit(bool(largest(table["error"]) > 0.05 or spread(table["z"]) > 1.4))


if __name__ == "__main__":
    main()
