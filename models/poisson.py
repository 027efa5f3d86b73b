"""Poisson regression.

Each row is a count whose log mean is a weighted sum of the terms, and given those the rows are
independent. The exponential of a coefficient is a ratio of rates. The model takes a count's
variance to equal its mean. If the counts vary more than that, the intervals of both fits are too
narrow, and the model negative-binomial is the one to use.
"""

import numpy as np
import pandas as pd
import pymc as pm

from mle_vs_bayes import modelling


def poisson(design: modelling.ModelMatrices, y: np.ndarray) -> pm.Model:
    with pm.Model(coords={"term": design.terms}) as model:
        beta = pm.Normal("beta", 0, modelling.log_scales(design, y), dims="term")
        log_mean = pm.Data("X", design.X) @ beta
        if design.offset is not None:
            log_mean += pm.Data("offset", design.offset)
        if design.groups:
            log_mean += modelling.group_effects(design, link=True)
        expected = pm.Deterministic("expected", pm.math.exp(log_mean))
        pm.Poisson("y", expected, observed=pm.Data("response", y))
    return model


EXAMPLE = {"formula": "deaths ~ used_by_fisher"}
SOURCE = """Deaths by horse kick in each of 14 Prussian army corps in each of 20 years. Fisher's
textbook example uses ten of the corps, and the model compares them with the other four. From L. von
Bortkiewicz (1898), Das Gesetz der kleinen Zahlen, by way of the R package vcd."""


def build(data: pd.DataFrame, *, formula: str | None = None) -> pm.Model:
    """Build the model from a formula.

    Parameters
    ----------
    formula
        The count and the terms, as in "claims ~ age + offset(log(years))". An offset turns counts
        into rates. Add "(1 | region)" to let each region have a rate of its own.
    """
    design = modelling.read_design(data, formula, offsets=True, groups=True)
    y = modelling.counts(
        design.response, hint="For a rate, write count ~ x + offset(log(exposure))."
    )
    model = poisson(design, y)
    return design.annotate(
        model, observed=y.astype(float), outcome="y", link="log", ratio="rate ratio"
    )
