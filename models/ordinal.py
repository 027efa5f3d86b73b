"""Ordinal regression.

Each row is in one of a few ordered categories, such as a rating. The log-odds of being above any
one category are a weighted sum of the terms, less that category's threshold. So the exponential of
a coefficient is an odds ratio for a higher category, and is the same wherever the scale is cut:
the odds are proportional.

The threshold that splits the rows most evenly is minus the Intercept. The others follow from the
gap that each category leaves between its two thresholds.

Notes
-----
There may be 3 to 30 categories, and the signs are those of R's `clm`. The order comes from
`--levels`, from numbers or from an ordered Categorical; other labels are refused. A category that
no row has is left out.

Predictions, means and contrasts are each category's chance. The report checks that the odds are
proportional. The thresholds are derived, so their priors and a study's truths go on `Intercept` and
on each `gap`.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
import pymc as pm

import mle_vs_bayes as mvb
from mle_vs_bayes import modelling


def ordinal(design: modelling.ModelMatrices, levels: Sequence[str], y: np.ndarray) -> pm.Model:
    cuts = [f"{lower}|{upper}" for lower, upper in pairwise(levels)]
    # Measured from a rare category's threshold, all the others would share its doubt.
    middle = np.abs(np.bincount(y).cumsum()[:-1] - len(y) / 2).argmin()
    with pm.Model(coords={"term": design.terms, "cut": cuts, "level": levels[1:-1]}) as model:
        beta = pm.Normal("beta", 0, modelling.logit_scales(design, y > middle), dims="term")
        gap = pm.HalfNormal("gap", 10, dims="level", initval=np.ones(len(cuts) - 1))
        log_odds = pm.Data("X", design.X) @ beta
        if design.offset is not None:
            log_odds += pm.Data("offset", design.offset)
        if design.groups:
            log_odds += modelling.group_effects(design, link=True)
        above_first = pm.math.concatenate([np.zeros(1), gap.cumsum()])
        cutpoints = above_first - above_first[middle]
        pm.Deterministic("threshold", cutpoints - beta[0], dims="cut")
        pm.Deterministic("expected", modelling.OrderedLogit.log_chances(log_odds, cutpoints))
        modelling.OrderedLogit("y", log_odds, cutpoints, observed=pm.Data("response", y))
    return model


EXAMPLE = {"formula": "rating ~ temperature + contact"}
SOURCE = """The bitterness of 8 bottles of white wine, rated from 1 to 5 by each of 9 judges, with
the temperature at crushing and whether juice and skins were in contact. From J. Randall (1989),
Biometrical Journal 31, by way of the R package ordinal."""


def build(
    data: pd.DataFrame, *, formula: str | None = None, levels: Sequence[str] | None = None
) -> pm.Model:
    """Build the model from a formula.

    Parameters
    ----------
    formula
        The category and the terms, as in "pain ~ arm + age". Add "(1 | patient)" to let each
        patient have odds of their own.
    levels
        The categories from lowest to highest, unless they are numbers or already have an order.
    """
    design, classes, y = modelling.read_ratings(data, formula, levels)
    design.require_repeats("the chance in a single rating")
    name = design.response.name
    model = design.annotate(
        ordinal(design, classes, y),
        observed=y,
        classes=classes,
        notes=[
            f"From lowest to highest, {name} is {', '.join(classes)}.",
            "The model is a cumulative logit, with proportional odds.",
        ],
        link="logit",
        ratio="odds ratio",
        shown={"beta": design.slopes, "gap": ["threshold"]},
    )
    return mvb.annotate(model, response=f"a higher {name}")
