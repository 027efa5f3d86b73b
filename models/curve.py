"""Fitting a curve.

The response is a curve of the predictors, plus independent normal noise with the same standard
deviation, sigma, in every row. The parameters that maximise the likelihood are those of nonlinear
least squares.

Notes
-----
Both sides are ordinary arithmetic: `+ - * /`, `**` or `^`, and a formula's functions. The names in
`start` are the parameters and all others are columns. A parameter cannot be called `sigma`, `X`,
`y`, `response`, `expected` or `pi`.

Every parameter may take any real value. Where only positive ones make sense, say so with a prior,
such as `--prior "b=HalfNormal(0.1)"`.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pymc as pm

import mle_vs_bayes as mvb
from mle_vs_bayes import modelling


def noisy_curve(curve: modelling.Curve, y: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        parameters = {
            key: pm.Normal(key, 0, scale, initval=curve.start[key])
            for key, scale in modelling.curve_scales(curve).items()
        }
        sigma = pm.HalfNormal("sigma", modelling.noise_scale(y))
        expected = pm.Deterministic("expected", curve.tensor(pm.Data("X", curve.X), parameters))
        pm.Normal("y", expected, sigma, observed=pm.Data("response", y))
    return model


EXAMPLE = {
    "formula": "population ~ limit / (1 + exp(-rate * (year - midpoint)))",
    "start": {"limit": 300, "rate": 0.03, "midpoint": 1950},
}
SOURCE = """The population of the United States in millions, at each census from 1790 to 1970. From
D. McNeil (1977), Interactive Data Analysis, by way of R's datasets package. Neighbouring censuses
miss the curve in the same direction, which the model ignores: both fits are surer of the limit than
they should be."""


def build(
    data: pd.DataFrame, *, formula: str | None = None, start: Mapping[str, float] | None = None
) -> pm.Model:
    """Build the model from a formula and a first guess at its parameters.

    Parameters
    ----------
    formula
        The response and the curve, as in "rate ~ Vm * conc / (K + conc)". It may use + - * / ^,
        exp, log, sqrt, sin, cos, arctan and pi.
    start
        A first guess at each parameter. Every other name in the formula is a column.
    """
    reserved = ["sigma", "X", "response", "expected", "y"]
    curve = modelling.read_curve(data, formula, start, reserved=reserved)
    name, y = str(curve.response.name), curve.response.to_numpy()
    return mvb.annotate(
        noisy_curve(curve, y),
        labels={"y": [name]},
        notes=[f"The curve is {name} = {curve.expression.label}."],
        rows_used=len(y),
        row_labels=curve.rows.index,
        rows_dropped=len(data) - len(y),
        priors_from_data=True,
        transformed=curve.transformed,
        predictor=modelling.Predictor(curve.rows, name, y, curve.encode, "expected", outcome="y"),
    )
