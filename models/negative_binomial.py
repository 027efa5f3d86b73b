"""Negative binomial regression.

Each row is a count whose log mean is a weighted sum of the terms, and given those the rows are
independent. The exponential of a coefficient is a ratio of rates. A count's variance is mean +
mean² / alpha: the smaller alpha is, the more the counts vary beyond what a Poisson model allows.

Notes
-----
`alpha` is PyMC's, which is R's `theta`, and the reciprocal of statsmodels' `alpha`. If the counts
vary no more than Poisson ones, it has no finite MLE, and `poisson` is the simpler model.
"""

import numpy as np
import pandas as pd
import pymc as pm

from mle_vs_bayes import modelling


def negative_binomial(design: modelling.ModelMatrices, y: np.ndarray) -> pm.Model:
    with pm.Model(coords={"term": design.terms}) as model:
        beta = pm.Normal("beta", 0, modelling.log_scales(design, y), dims="term")
        log_mean = pm.Data("X", design.X) @ beta
        if design.offset is not None:
            log_mean += pm.Data("offset", design.offset)
        if design.groups:
            log_mean += modelling.group_effects(design, link=True)
        alpha = pm.HalfNormal("alpha", modelling.alpha_scale(y))
        expected = pm.Deterministic("expected", pm.math.exp(log_mean))
        pm.NegativeBinomial("y", mu=expected, alpha=alpha, observed=pm.Data("response", y))
    return model


EXAMPLE = {"formula": "breaks ~ wool + tension"}
SOURCE = """The number of breaks in a fixed length of yarn on each of 54 looms, with two kinds of
wool and three tensions. The counts have about four times the variance of Poisson ones. From L.
Tippett (1950), Technological Applications of Statistics, by way of R's datasets package."""


def build(data: pd.DataFrame, *, formula: str | None = None) -> pm.Model:
    """Build the model from a formula.

    Parameters
    ----------
    formula
        The count and the terms, as in "claims ~ age + offset(log(years))". An offset turns counts
        into rates. Add "(1 | region)" to let each region have a rate of its own.
    """
    design = modelling.read_design(data, formula, offsets=True, groups=True, reserved=["alpha"])
    design.require_repeats("the extra variation that alpha stands for")
    y = modelling.counts(
        design.response, hint="For a rate, write count ~ x + offset(log(exposure))."
    )
    model = negative_binomial(design, y)
    return design.annotate(
        model, observed=y.astype(float), outcome="y", link="log", ratio="rate ratio"
    )
