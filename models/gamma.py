"""Gamma regression.

Each row is a positive amount, such as a cost, whose log mean is a weighted sum of the terms. The
exponential of a coefficient is a ratio of means. An amount's standard deviation is its mean over
the root of the shape, so large amounts vary more than small ones, and are skewed to the right.

Notes
-----
The ratios are of arithmetic means, where `log(y) ~ x` in `linear` compares geometric ones. The
coefficients are those of R's `glm` with `Gamma(link = "log")`; `shape` is the MLE, where R takes
its dispersion from Pearson's residuals. Zeros are refused, with the ways to handle them.
"""

import numpy as np
import pandas as pd
import pymc as pm

from mle_vs_bayes import modelling


def gamma(design: modelling.ModelMatrices, y: np.ndarray) -> pm.Model:
    with pm.Model(coords={"term": design.terms}) as model:
        scales, start = modelling.amount_scales(design, y), design.least_squares(np.log(y))
        beta = pm.Normal("beta", 0, scales, dims="term", initval=start)
        log_mean = pm.Data("X", design.X) @ beta
        if design.offset is not None:
            log_mean += pm.Data("offset", design.offset)
        if design.groups:
            log_mean += modelling.group_effects(design, link=True)
        rough = 1 / np.clip(np.var(np.log(y) - design.X @ start), 1e-4, 1)
        shape = pm.HalfNormal("shape", modelling.shape_scale(y, power=2), initval=rough)
        expected = pm.Deterministic("expected", pm.math.exp(log_mean))
        pm.Gamma("y", shape, shape / expected, observed=pm.Data("response", y))
    return model


EXAMPLE = {"formula": "weeks ~ log(white_cells) + ag"}
SOURCE = """The weeks from diagnosis to death of 33 patients with acute leukaemia, with their count
of white blood cells and whether those cells had the feature AG. From P. Feigl and M. Zelen (1965),
Biometrics 21, by way of the R package MASS."""


def build(data: pd.DataFrame, *, formula: str | None = None) -> pm.Model:
    """Build the model from a formula.

    Parameters
    ----------
    formula
        The amount and the terms, as in "cost ~ arm + age". Add "(1 | hospital)" to let each
        hospital have a level of its own.
    """
    design = modelling.read_design(data, formula, offsets=True, groups=True, reserved=["shape"])
    hint = (
        "If the zeros are real, model whether there is any amount with logistic, as in "
        '"I(y > 0) ~ x", and give gamma only the rows above 0; or use pm.HurdleGamma in a model '
        "of your own. For counts, use negative-binomial. If 0 marks a missing value, empty "
        "those cells."
    )
    y = modelling.amounts(design.response, hint=hint)
    design.require_repeats("the noise that the shape stands for", measured=y)
    return design.annotate(
        gamma(design, y),
        observed=y,
        outcome="y",
        notes=["The terms add up to the log of the mean."],
        link="log",
        ratio="mean ratio",
        names={"sigma": "shape"},
    )
