"""Linear regression.

The response is a weighted sum of the terms, plus independent normal noise with the same standard
deviation, sigma, in every row. Unless groups of rows have effects of their own, the coefficients
that maximise the likelihood are those of least squares.
"""

import numpy as np
import pandas as pd
import pymc as pm

from mle_vs_bayes import modelling


def linear(design: modelling.ModelMatrices, y: np.ndarray) -> pm.Model:
    with pm.Model(coords={"term": design.terms}) as model:
        beta = pm.Normal("beta", 0, modelling.linear_scales(design), dims="term")
        mean = pm.Data("X", design.X) @ beta
        if design.offset is not None:
            mean += pm.Data("offset", design.offset)
        if design.groups:
            mean += modelling.group_effects(design)
        sigma = pm.HalfNormal("sigma", modelling.residual_scale(design))
        expected = pm.Deterministic("expected", mean)
        pm.Normal("y", expected, sigma, observed=pm.Data("response", y))
    return model


EXAMPLE = {"formula": "distance ~ speed"}
SOURCE = """The speed of 50 cars in the 1920s, in miles per hour, and the distance that each took to
stop, in feet. From M. Ezekiel (1930), Methods of Correlation Analysis, by way of R's datasets
package."""


def build(data: pd.DataFrame, *, formula: str | None = None) -> pm.Model:
    """Build the model from a formula.

    Parameters
    ----------
    formula
        The response and the terms, as in "harvest ~ rain + I(rain**2) + soil". Add
        "(1 | farm)" to let each farm have a level of its own.
    """
    design = modelling.read_design(data, formula, offsets=True, groups=True, reserved=["sigma"])
    y = design.response.to_numpy()
    design.require_repeats("the noise, sigma", measured=y)
    return design.annotate(linear(design, y), observed=y, outcome="y")
