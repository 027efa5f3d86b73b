"""The maximum log-likelihood of each case in `real_data`, by statsmodels, SciPy or R."""

import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from real_data import Case

IN_R = ("ordinal", "survival")


def by_statsmodels(case: Case) -> float:
    import statsmodels.formula.api as smf
    from scipy import linalg, stats
    from statsmodels.genmod import families
    from statsmodels.miscmodels.tmodel import TLinearModel

    formula, _, offset = case.formula.partition(" + offset(")
    options = {"offset": case.data.eval(offset[:-1])} if offset else {}
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        if case.model == "two-groups":
            parts = case.data.groupby(case.options["group"])[case.options["column"]]
            return sum(stats.norm.logpdf(y, *stats.norm.fit(y)).sum() for _, y in parts)
        if case.model == "proportions":
            parts = case.data.groupby(case.options["group"])[case.options["column"]]
            return sum(stats.bernoulli.logpmf(y, y.mean()).sum() for _, y in parts)
        if case.model == "gamma":  # The coefficients do not depend on the shape.
            fit = smf.glm(formula, case.data, family=families.Gamma(families.links.Log())).fit()
            shape = stats.gamma.fit(fit.model.endog / fit.mu, floc=0)[0]
            return stats.gamma.logpdf(fit.model.endog, shape, scale=fit.mu / shape).sum()
        linear = smf.ols(formula, case.data).fit()
        if case.model == "linear":
            return linear.llf
        if case.model == "robust":  # In units of the least-squares fit, or its search goes astray.
            columns = linear.model.exog
            sd, basis = linear.resid.std(), linalg.orth(columns / np.linalg.norm(columns, axis=0))
            start = np.append(np.zeros(basis.shape[1]), 1)
            model = TLinearModel(linear.resid / sd, basis, fix_df=4)
            *beta, scale = model.fit(start, method="bfgs", gtol=1e-8, disp=0).params
            return stats.t.logpdf(linear.resid, 4, sd * basis @ beta, sd * abs(scale)).sum()
        kind = {"logistic": smf.logit, "poisson": smf.poisson}.get(case.model, smf.negativebinomial)
        found = []
        for method in ("newton", "bfgs"):
            try:
                fit = kind(formula, case.data, **options).fit(method=method, maxiter=500, disp=0)
            except np.linalg.LinAlgError:
                continue
            # With no overdispersion left, its log-gammas cancel to noise.
            found += [fit.llf] if fit.params.get("alpha", 1) > 1e-6 else []
        return np.fmax.reduce([np.nan, *found])


def by_r(cases: Sequence[Case]) -> list[float]:
    if not cases or shutil.which("Rscript") is None:
        return [np.nan] * len(cases)
    with tempfile.TemporaryDirectory() as folder:
        table = pd.DataFrame([{"model": c.model, "formula": c.formula} for c in cases])
        table.to_csv(Path(folder, "cases.csv"), index=False)
        for number, case in enumerate(cases, start=1):
            case.data.to_csv(Path(folder, f"{number}.csv"), index=False)
        command = ["Rscript", Path(__file__).with_name("real_work.R"), folder]
        return list(map(float, subprocess.check_output(command, text=True).split()))


def peers(cases: Sequence[Case], integrals: Sequence[str]) -> list[float]:
    """Return the peer's log-likelihood, where it has the model and integrates it as we do."""
    alike = [
        case
        for case, integral in zip(cases, integrals, strict=True)
        if case.model in (("linear", "logistic", "poisson", "ordinal") if case.mixed else IN_R)
        and (
            integral != "quadrature"
            or (case.formula.count("|"), "(1 |" in case.formula) == (1, True)
        )
    ]
    found = dict(zip(alike, by_r(alike), strict=True))
    for case in (case for case in cases if not case.mixed and case not in found):
        with suppress(ValueError):  # As where SciPy finds no gamma shape for so small a residual.
            found[case] = by_statsmodels(case)
    return [found.get(case, np.nan) for case in cases]
