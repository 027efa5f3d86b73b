"""Robust regression.

The response is a weighted sum of the terms, plus independent Student t noise with scale sigma. Its
tails are heavier than normal ones, so a few wild values of the response pull the fit far less than
they pull least squares.

Notes
-----
The noise's SD is `sigma` √(`nu` / (`nu` − 2)), if `nu` is above 2. The model is no guard against a
wild value of a *predictor*, which can still pull the fit or give the likelihood a second peak.
"""

import numpy as np
import pandas as pd
import pymc as pm

import mle_vs_bayes as mvb
from mle_vs_bayes import modelling


def robust(design: modelling.ModelMatrices, y: np.ndarray, nu: float) -> pm.Model:
    with pm.Model(coords={"term": design.terms}) as model:
        beta = pm.Normal("beta", 0, modelling.linear_scales(design), dims="term")
        mean = pm.Data("X", design.X) @ beta
        if design.offset is not None:
            mean += pm.Data("offset", design.offset)
        if design.groups:
            mean += modelling.group_effects(design)
        sigma = pm.HalfNormal("sigma", modelling.residual_scale(design))
        expected = pm.Deterministic("expected", mean)
        pm.StudentT("y", nu=nu, mu=expected, sigma=sigma, observed=pm.Data("response", y))
    return model


EXAMPLE = {"formula": "time ~ distance + climb"}
SOURCE = """The record times in 1984, in minutes, of 35 Scottish hill races, with their distance
in miles and climb in feet. The time for Knock Hill is thought to be an hour too long. From A.
Atkinson (1986), Statistical Science 1, by way of the R package MASS."""


def build(data: pd.DataFrame, *, formula: str | None = None, nu: float = 4.0) -> pm.Model:
    """Build the model from a formula.

    Parameters
    ----------
    formula
        The response and the terms, as in "harvest ~ rain + I(rain**2) + soil". Add
        "(1 | farm)" to let each farm have a level of its own.
    nu
        The noise's degrees of freedom. The fewer, the less an outlier counts.
    """
    if not 0 < nu < np.inf:
        raise mvb.InputError(f"--nu must be a number above 0, not {nu}.")
    design = modelling.read_design(data, formula, offsets=True, groups=True, reserved=["sigma"])
    y = design.response.to_numpy()
    design.require_repeats("the noise, sigma", measured=y)
    notes = [f"The noise is Student t with nu = {nu:g}, and sigma is its scale, not its SD."]
    return design.annotate(robust(design, y, nu), observed=y, outcome="y", notes=notes)
