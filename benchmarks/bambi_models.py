"""Fit Bambi models of nine families, and check both fits against others'. Exits 1 on any miss.

    python benchmarks/bambi_models.py [FAMILY ...]

The MLE is checked against statsmodels, or where that has no such model against a likelihood written
out here. The posterior is checked against Bambi's own fit, whose draws are then given back through
`idata=`.
"""

import argparse
import logging
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize, special, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel

import mle_vs_bayes as mvb

# The largest errors that pass: in standard errors, in log-likelihood, and in Monte Carlo errors.
LIMITS = {"MLE": 1e-3, "log-likelihood": 1e-5, "mean": 4.0, "SD": 4.0}
ROWS, GROUPS = 240, 20


def simulate() -> pd.DataFrame:
    """The predictor is far from 0, so that a centred intercept could not pass for the other."""
    rng = np.random.default_rng(0)
    x, arm, site = rng.normal(10, 2, ROWS), rng.integers(2, size=ROWS), np.arange(ROWS) % GROUPS
    eta, effect = 0.3 * (x - 10) + 0.5 * arm, rng.normal(0, 0.6, GROUPS)[site]
    time, share = np.exp(eta) * rng.weibull(1.5, ROWS), special.expit(eta)
    columns = {
        "x": x,
        "arm": np.array(["a", "b"])[arm],
        "site": site,
        "height": eta + effect + rng.normal(size=ROWS),
        "visits": rng.poisson(np.exp(eta + effect)),
        "event": rng.binomial(1, share),
        "cost": rng.gamma(3, np.exp(eta) / 3),
        "share": rng.beta(5 * share, 5 * (1 - share)),
        "days": rng.negative_binomial(2, 2 / (2 + np.exp(eta + 1))),
        "catch": rng.poisson(np.exp(eta + 1)) * rng.binomial(1, 0.7, ROWS),
        "grade": pd.Categorical(np.digitize(eta + rng.logistic(size=ROWS), [-1, 1]), ordered=True),
        "time": np.minimum(time, 2),
        "status": np.where(time > 2, "right", "none"),
    }
    return pd.DataFrame(columns)


DATA = simulate()
X = np.column_stack([np.ones(ROWS), DATA.x, DATA.arm == "b"])
TIGHT = {"method": "bfgs", "gtol": 1e-10, "maxiter": 2000, "disp": False}

type Answer = tuple[list[float], float]


def maximised(log_likelihood: Callable[[np.ndarray], float]) -> Answer:
    """Maximise over three coefficients and the log of one more parameter."""
    found = optimize.minimize(
        lambda p: -log_likelihood(p), [-2.5, 0.25, 0.5, 0], jac="3-point", options={"gtol": 1e-8}
    )
    return [*found.x[:3], np.exp(found.x[3])], -found.fun


def mixed_linear() -> Answer:
    model = smf.mixedlm("height ~ x + arm", DATA, groups="site")
    # Its gradient methods stop short here, 0.07 below the peak.
    fit = model.fit(reml=False, method="powell", xtol=1e-10, ftol=1e-14)
    beta = fit.fe_params[["Intercept", "x", "arm[T.b]"]]
    return [*beta, np.sqrt(fit.cov_re.iloc[0, 0]), np.sqrt(fit.scale)], fit.llf


def mixed_poisson() -> Answer:
    z = np.linspace(-8, 8, 801)

    def log_likelihood(p: np.ndarray) -> float:
        rates = np.exp((X @ p[:3])[:, None] + np.exp(p[3]) * z)
        rows = stats.poisson.logpmf(DATA.visits.to_numpy()[:, None], rates)
        sites = rows.reshape(-1, GROUPS, z.size).sum(axis=0) + stats.norm.logpdf(z)
        return special.logsumexp(sites, b=z[1] - z[0], axis=1).sum()

    return maximised(log_likelihood)


def logistic() -> Answer:
    fit = sm.Logit(DATA.event, X).fit(disp=False)
    return list(fit.params), fit.llf


def gamma() -> Answer:
    """The coefficients do not depend on the shape, which statsmodels does not maximise over."""
    family = sm.families.Gamma(sm.families.links.Log())
    fit = sm.GLM(DATA.cost, X, family=family).fit(tol=1e-13)
    shape = stats.gamma.fit(DATA.cost / fit.mu, floc=0)[0]
    return [*fit.params, shape], stats.gamma.logpdf(DATA.cost, shape, scale=fit.mu / shape).sum()


def beta() -> Answer:
    fit = BetaModel(DATA.share.to_numpy(), X).fit(**TIGHT)
    return [*fit.params[:3], np.exp(fit.params[3])], fit.llf


def negative_binomial() -> Answer:
    fit = sm.NegativeBinomial(DATA.days.to_numpy(), X).fit(**TIGHT)
    return [*fit.params[:3], 1 / fit.params[3]], fit.llf


def zero_inflated() -> Answer:
    fit = sm.ZeroInflatedPoisson(DATA.catch.to_numpy(), X).fit(**TIGHT)
    return [*fit.params[1:], special.expit(-fit.params[0])], fit.llf


def ordinal() -> Answer:
    model = OrderedModel(DATA.grade.cat.codes.to_numpy(), X[:, 1:], distr="logit")
    fit = model.fit(**TIGHT)
    return [*fit.params[:2], *model.transform_threshold_params(fit.params)[1:-1]], fit.llf


def censored_weibull() -> Answer:
    def log_likelihood(p: np.ndarray) -> float:
        shape = np.exp(p[3])
        time = stats.weibull_min(shape, scale=np.exp(X @ p[:3]) / special.gamma(1 + 1 / shape))
        return np.where(DATA.status == "right", time.logsf(DATA.time), time.logpdf(DATA.time)).sum()

    return maximised(log_likelihood)


@dataclass(frozen=True)
class Case:
    formula: str
    oracle: Callable[[], Answer]
    link: str | None = None


CASES = {
    "gaussian": Case("height ~ x + arm + (1|site)", mixed_linear),
    "poisson": Case("visits ~ x + arm + (1|site)", mixed_poisson),
    "bernoulli": Case("event ~ x + arm", logistic),
    "gamma": Case("cost ~ x + arm", gamma, "log"),
    "beta": Case("share ~ x + arm", beta),
    "negativebinomial": Case("days ~ x + arm", negative_binomial),
    "zero_inflated_poisson": Case("catch ~ x + arm", zero_inflated),
    "cumulative": Case("grade ~ x + arm", ordinal),
    "weibull": Case("censored(time, status) ~ x + arm", censored_weibull),
}


def build(family: str) -> bmb.Model:
    with warnings.catch_warnings(action="ignore"):  # An ordinal model has no intercept.
        return bmb.Model(CASES[family].formula, DATA, family=family, link=CASES[family].link)


def mle_errors(family: str, table: pd.DataFrame, log_likelihood: float) -> dict[str, float]:
    with warnings.catch_warnings(action="ignore"):  # The tolerances are tighter than it can reach.
        estimates, height = CASES[family].oracle()
    gaps = np.abs(table["mle"] - estimates) / table["mle_se"]
    return {"MLE": gaps.max(skipna=False), "log-likelihood": abs(log_likelihood - height)}


def posterior_errors(result: mvb.Comparison, theirs: object) -> dict[str, float]:
    rows = result.summary().index
    one, other = (az.summary(tree, round_to="none").loc[rows] for tree in (result.idata, theirs))
    errors = {}
    for label, column in (("mean", "mean"), ("SD", "sd")):
        error = np.hypot(one[f"mcse_{column}"], other[f"mcse_{column}"])
        errors[label] = (np.abs(one[column] - other[column]) / error).max(skipna=False)
    return errors


def check(family: str) -> bool:
    model = build(family)
    result = mvb.compare(model)
    theirs = model.fit(
        2000, chains=4, cores=1, inference_method="nutpie", random_seed=1, progressbar=False
    )
    errors = mle_errors(family, result.summary(), result.findings.mle.log_likelihood)
    errors |= posterior_errors(result, theirs)
    given = mvb.compare(model, idata=theirs).findings.posterior.sampling.status
    passed = given == "ok" and all(errors[name] < limit for name, limit in LIMITS.items())
    listed = ", ".join(f"{name} {error:.2g}" for name, error in errors.items())
    print(f"{family:22} {listed}; given draws {given}{'' if passed else '  MISS'}", flush=True)
    return passed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", choices=list(CASES), metavar="FAMILY")
    for library in ("bambi", "pymc"):
        logging.getLogger(library).setLevel(logging.ERROR)
    warnings.simplefilter("ignore", FutureWarning)
    outcomes = [check(family) for family in parser.parse_args().families or CASES]
    sys.exit(not all(outcomes))
