"""Linear regression.

The response is a weighted sum of the terms, plus independent normal noise with the same standard
deviation, sigma, in every row. The coefficients that maximise the likelihood are those of least
squares.
"""

import pandas as pd
import pymc as pm

from mle_vs_bayes.inputs.formulas.design import read_design
from mle_vs_bayes.inputs.prior_scales import (
    coefficient_scales,
    location_scale,
    noise_scale,
    size,
    spread,
)

EXAMPLE = {"formula": "distance ~ speed"}
SOURCE = """The speed of 50 cars in the 1920s, in miles per hour, and the distance that each took to
stop, in feet. From M. Ezekiel (1930), Methods of Correlation Analysis, by way of R's datasets
package."""


def build(data: pd.DataFrame, *, formula: str | None = None) -> pm.Model:
    """Build the model from a formula.

    Parameters
    ----------
    formula
        The response and the terms, as in "harvest ~ rain + I(rain**2) + soil".
    """
    design = read_design(data, formula, reserved=["sigma"])
    y = design.response.to_numpy()
    scales = coefficient_scales(design.X, design.intercepts, level=size(y), change=spread(y))
    # Without an intercept the line may miss the data by their whole size, not just their spread.
    noise = noise_scale(y) if design.intercepts.any() else location_scale(y)

    with pm.Model(coords={"term": design.terms}) as model:
        X = pm.Data("X", design.X)
        response = pm.Data("response", y)

        beta = pm.Normal("beta", 0, scales, dims="term")
        sigma = pm.HalfNormal("sigma", noise)
        expected = pm.Deterministic("expected", X @ beta)
        pm.Normal("y", expected, sigma, observed=response)

    return design.annotate(model, observed=y, outcome="y")
