"""A line when x is noisy too.

The true values of x and y lie on a line, and each is seen with its own normal error. The true x
values are taken to be normally distributed and are integrated out. The line of greatest likelihood
is then Deming's. Ordinary least squares ignores the error in x, and so estimates a flatter slope:
the true one times the share of x's variance that is not error.

Notes
-----
The slope depends on `error_ratio`, which must come from outside the data.

`true_x_mean`, `true_x_sd`
    The normal distribution of the true x values, which are integrated out.
`x_error_sd`
    The SD of the error in x.
`least_squares_slope`
    What ordinary least squares estimates: the slope times the share of x's variance that is not
    error.

Predictions lie on the true line, so they take each new x as exact.
"""

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.tensor import TensorVariable

import mle_vs_bayes as mvb
from mle_vs_bayes import modelling


def line(design: modelling.ModelMatrices, error_ratio: float) -> pm.Model:
    x, y = design.X[:, 1], design.response.to_numpy()
    with pm.Model(coords={"term": design.terms}) as model:
        x_seen = pm.Data("predictor", x)
        y_seen = pm.Data("response", y)

        beta = pm.Normal("beta", 0, modelling.linear_scales(design), dims="term")
        mean = pm.Normal("true_x_mean", 0, modelling.location_scale(x))
        sd = pm.HalfNormal("true_x_sd", modelling.noise_scale(x))
        error = pm.HalfNormal("x_error_sd", modelling.noise_scale(x))

        intercept, slope = beta[0], beta[1]
        reliability = sd**2 / (sd**2 + error**2)
        flattened = pm.Deterministic("least_squares_slope", slope * reliability)

        def y_given(reading: TensorVariable) -> TensorVariable:
            return intercept + slope * mean + flattened * (reading - mean)

        # Given its reading, a true x is still uncertain, with variance reliability * error**2.
        reading = pm.Normal("x", mean, pm.math.sqrt(sd**2 + error**2), observed=x_seen)
        scatter = error * pm.math.sqrt(error_ratio + slope**2 * reliability)
        pm.Normal("y", y_given(reading), scatter, observed=y_seen)

        pm.Deterministic("expected", intercept + slope * x_seen)
        pm.Deterministic("least_squares_line", y_given(x_seen))
    return model


EXAMPLE = {"formula": "second_son ~ first_son"}
SOURCE = """The head lengths, in millimetres, of the first two adult sons in 25 families. Each son
is taken as an equally noisy reading of his family's head length. From G. Frets (1921), Heredity of
head form in man, Genetica 3, by way of the R package boot."""

OTHER_ROWS = ["true_x_mean", "true_x_sd", "x_error_sd", "least_squares_slope"]


def build(data: pd.DataFrame, *, formula: str | None = None, error_ratio: float = 1.0) -> pm.Model:
    """Build the model from a formula with one predictor.

    Parameters
    ----------
    formula
        The two measurements, as in "new_method ~ old_method".
    error_ratio
        The variance of y's error divided by that of x's error. The data cannot tell it.
    """
    if not 0 < error_ratio < np.inf:
        raise mvb.InputError(f"--error-ratio must be a number above 0, not {error_ratio}.")
    design = modelling.read_design(data, formula, reserved=OTHER_ROWS)
    numeric = design.rows.select_dtypes("category").empty
    if design.terms[0] != "Intercept" or len(design.terms) != 2 or not numeric:
        raise mvb.InputError('This model takes one numeric predictor and an intercept: "y ~ x".')
    y = design.response.to_numpy()
    name, predictor = str(design.response.name), design.terms[1]
    return mvb.annotate(
        line(design, error_ratio),
        labels={"beta": design.terms, "x": [predictor], "y": [name]},
        design={"beta": (1, "predictor")},
        focus=predictor,
        meanings={predictor: f"the slope of {name} on {predictor}"},
        var_names=["beta", *OTHER_ROWS],
        notes=[
            f"The error in {name} is taken to have {error_ratio:g} times the variance of "
            f"the error in {predictor}."
        ],
        transformed=design.transformed,
        rows_used=len(y),
        row_labels=design.rows.index,
        rows_dropped=design.dropped,
        priors_from_data=True,
        predictor=modelling.Predictor(
            design.rows,
            name,
            y,
            encode=lambda rows: {"predictor": design.encode(rows)["X"][:, 1]},
            expected="expected",
            contrast=("Ordinary least squares", "least_squares_line"),
        ),
    )
