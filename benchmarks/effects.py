"""Check means, contrasts and terms against statsmodels, on seeded designs. Exits 1 on any miss.

python benchmarks/effects.py [SEEDS]
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
import patsy
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special

import mle_vs_bayes as mvb

DESIGNS = [
    ("linear", "y ~ a * b + x"),
    ("linear", "y ~ a * x + bs(z, df=4)"),
    ("logistic", "event ~ a * b + x"),
    ("poisson", "count ~ a + b * x + offset(log(z))"),
    ("linear", "y ~ a * b + x + (1 | g)"),
]
# The largest errors that pass, as shares of the interval's width, and in the log of a p-value.
LIMITS = {"estimate": 1e-3, "interval": 1e-7, "posterior": 1e-7, "log p": 1e-5}


def simulate(seed: int, rows: int = 240) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    a, b = rng.choice(3, rows, p=[0.5, 0.3, 0.2]), rng.choice(2, rows, p=[0.6, 0.4])
    x, z, g = rng.normal(a / 2), rng.uniform(1, 4, rows), rng.integers(15, size=rows)
    eta = 0.3 * a - 0.4 * a * b + 0.4 * x
    columns = {"a": np.array([*"pqr"])[a], "b": np.array([*"uv"])[b], "x": x, "z": z, "g": g}
    return pd.DataFrame(columns).assign(
        y=rng.normal(eta + np.sin(z) + rng.normal(size=15)[g]),
        event=rng.binomial(1, special.expit(eta)),
        count=rng.poisson(z * np.exp(eta)),
    )


def errors(model: str, formula: str, seed: int) -> dict[str, float]:
    data, fixed = simulate(seed), formula.partition(" + offset")[0].partition(" + (1")[0]
    result, offset = mvb.compare(mvb.build(model, data, formula=formula)), 0.0
    inverse = {"linear": np.asarray, "logistic": special.expit, "poisson": np.exp}[model]
    with warnings.catch_warnings(action="ignore"):
        if "|" in formula:
            peer = smf.mixedlm(fixed, data, groups="g").fit(reml=False, method="powell")
        elif model == "linear":
            peer = smf.ols(fixed, data).fit()
        else:
            offset = np.log(data["z"].to_numpy()) * (model == "poisson")
            family = sm.families.Poisson() if model == "poisson" else sm.families.Binomial()
            peer = smf.glm(fixed, data, family=family, offset=offset).fit()
    design = patsy.dmatrix(fixed.partition("~")[2], data).design_info
    X = np.array([patsy.dmatrix(design, data.assign(a=level)) for level in "pqr"])
    # The rows of the means, and then those of the contrasts.
    weights = np.vstack([np.eye(3), [[-1, 1, 0], [-1, 0, 1], [0, -1, 1]]])

    def by_hand(beta: np.ndarray) -> np.ndarray:
        return weights @ inverse(X @ beta + np.reshape(offset, (-1, 1))).mean(axis=1)

    start = time.process_time()
    ours = pd.concat([result.means("a"), result.contrasts("a")])
    found, width = {"seconds": time.process_time() - start}, ours["ci_ub"] - ours["ci_lb"]
    theirs = by_hand(np.asarray(peer.params)[: X.shape[2], None])[:, 0]
    found["estimate"] = (abs(ours["mle"] - theirs) / width).max()
    names = [name.replace("df=4)[", "df=4)[ ") for name in design.column_names]
    names = [f"{n[:-3]}{int(n[-2]) + 1}]" if "[ " in n else n for n in names]
    draws = result.idata["parameters/value"].sel(parameter=names).to_numpy()
    posterior = by_hand(draws.reshape(-1, len(names)).T)
    hand = np.array([posterior.mean(axis=1), *np.quantile(posterior, [0.025, 0.975], axis=1)])
    found["posterior"] = (abs(ours[["post_mean", "cri_lb", "cri_ub"]].T - hand) / width).max(
        axis=None
    )
    if model == "linear" and "|" not in formula:
        ends = peer.t_test(weights @ X.mean(axis=1)).conf_int().T
        found["interval"] = (abs(ours[["ci_lb", "ci_ub"]].T - ends) / width).max(axis=None)
        ratios = result.terms()["p_value"] / sm.stats.anova_lm(peer, typ=2)["PR(>F)"][:-1]
        found["log p"] = np.abs(np.log(ratios.to_numpy())).max()
    return found


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 10)
    table = pd.DataFrame({(f, s): errors(m, f, s) for m, f in DESIGNS for s in seeds}).T
    print(table.groupby(level=0).max().to_string())
    sys.exit(int(any((table[name] > limit).any() for name, limit in LIMITS.items())))
