"""The mean and spread of a measurement.

Each value is an independent draw from one normal distribution, with mean mu and standard deviation
sigma.
"""

import pandas as pd
import pymc as pm

import mle_vs_bayes as mvb
from mle_vs_bayes.inputs.columns.select import choose_column, numbers, without_missing
from mle_vs_bayes.inputs.prior_scales import location_scale, noise_scale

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
    values = without_missing(numbers(choose_column(data, column)))

    with pm.Model() as model:
        measured = pm.Data("response", values.to_numpy())

        mu = pm.Normal("mu", 0, location_scale(values))
        sigma = pm.HalfNormal("sigma", noise_scale(values))
        pm.Normal("y", mu, sigma, observed=measured)

    return mvb.annotate(
        model,
        labels={"y": [values.name]},
        rows_used=len(values),
        rows_dropped=len(data) - len(values),
        priors_from_data=True,
    )
