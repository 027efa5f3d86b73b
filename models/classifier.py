"""Bayes' rule as a classifier.

Each class has a share of the population, and within a class the features are independent and
normal. Bayes' rule turns these into the probability of each class for a new row. Plugging in the
MLE treats the shares, means and standard deviations as known. The posterior predictive averages
over their uncertainty, which matters most when a class has few rows.

Notes
-----
The class shares are estimated from the rows, so the rows should be a fair sample of what will be
classified. `--predict` gives the probability of each class for new rows.
"""

import numpy as np
import pandas as pd
import pymc as pm

import mle_vs_bayes as mvb
from mle_vs_bayes import modelling


def classifier(
    design: modelling.ModelMatrices, classes: tuple[str, ...], codes: np.ndarray
) -> pm.Model:
    mean_scales, sd_scales = modelling.class_scales(design.X, codes)
    with pm.Model(coords={"class": classes, "feature": design.terms}) as model:
        X = pm.Data("X", design.X)
        share = pm.Dirichlet("share", np.ones(len(classes)), dims="class")
        mean = pm.Normal("mean", 0, mean_scales, dims=("class", "feature"))
        sd = pm.HalfNormal("sd", sd_scales, dims=("class", "feature"))

        y = pm.Categorical("y", p=share, observed=pm.Data("response", codes))
        pm.Normal("features", mean[y], sd[y], observed=X)

        # The numerator of Bayes' rule, as a log, for every row and class.
        log_density = pm.logp(pm.Normal.dist(mean, sd), X[:, None, :]).sum(axis=-1)
        pm.Deterministic("log_joint", pm.math.log(share) + log_density)
    return model


EXAMPLE = {"formula": "species ~ bill_length_mm + flipper_length_mm"}
SOURCE = """Every tenth of the Palmer penguins, measured near Palmer Station, Antarctica. Collected
by K. Gorman and the Palmer Station Long Term Ecological Research Program, and published under CC0
by A. Horst, A. Hill and K. Gorman in the palmerpenguins package."""


def build(data: pd.DataFrame, *, formula: str | None = None) -> pm.Model:
    """Build the model from a formula.

    Parameters
    ----------
    formula
        The class and its numeric features, as in "species ~ length + width".
    """
    design, classes, codes = modelling.read_classes(data, formula)
    name = str(design.response.name)
    return mvb.annotate(
        classifier(design, classes, codes),
        labels={"y": [name], "features": [", ".join(design.terms)]},
        notes=design.notes,
        rows_used=len(codes),
        row_labels=design.rows.index,
        rows_dropped=design.dropped,
        priors_from_data=True,
        predictor=modelling.Predictor(
            design.rows, name, codes, design.encode, "log_joint", classes=classes
        ),
    )
