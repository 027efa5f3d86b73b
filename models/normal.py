"""The mean and spread of a measurement.

Each value is an independent draw from one normal distribution, with mean mu and standard deviation
sigma.
"""

import numpy as np
import pandas as pd
import pymc as pm

import mle_vs_bayes as mvb
from mle_vs_bayes import modelling


def normal(y: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, modelling.location_scale(y))
        sigma = pm.HalfNormal("sigma", modelling.noise_scale(y))
        pm.Normal("y", mu, sigma, observed=pm.Data("response", y))
    return model


EXAMPLE = {"column": "density"}
SOURCE = """The density of the Earth as a multiple of water's, in the 23 measurements that Cavendish
made after changing the wire of his torsion balance. From H. Cavendish (1798), Experiments to
determine the density of the Earth, by way of the R package HistData."""


def build(data: pd.DataFrame, *, column: str | None = None) -> pm.Model:
    """Build the model on one column of numbers.

    Parameters
    ----------
    column
        The column of measurements. It may be left out if there is only one.
    """
    values = modelling.without_missing(modelling.numbers(modelling.choose_column(data, column)))
    return mvb.annotate(
        normal(values.to_numpy()),
        labels={"y": [values.name]},
        meanings={"mu": f"the mean of {values.name}"},
        design=modelling.Design("y", {"mu": 1}, noise=("sigma",)),
        rows_used=len(values),
        row_labels=values.index,
        rows_dropped=len(data) - len(values),
        priors_from_data=True,
    )
