"""Weibull survival regression.

Each row is a time until an event, or a time after which the event had not yet happened (censored).
The terms stretch or shrink time: the exponential of a coefficient is a ratio of median times. They
also multiply the hazard, by a ratio that is the same at all times. The hazard rises with time if
the shape is above 1, and falls if it is below. Being censored must say nothing about a row's risk.

Notes
-----
The coefficients are on log time, as in R's `survreg`, whose scale is 1 / `shape`. The exponential
of one is a time ratio, and its `hazard_ratio` is exp(−`shape` × coefficient). A term has no such
row if one unit is about 100 of its typical steps or more; rescale it. Predictions and means are
median times, and with `time ~ 1` the table has the `median`. The figure sets both fits over the
Kaplan–Meier curve for each value of the focus, or each third of a number.

The event depends on what `--status` holds:

0 and 1, false and true, no and yes
    The second.
1 and 2
    2, as in R.
Words such as `dead` and `alive`, or `event` and `censored`
    The first.
Anything else, or codes in a column with a name such as `censored` or `alive`
    Asked for: give `--event`. All other values are then censored.

The report says which value was taken as the event, and whether a median lies beyond the follow-up.
In a study, a row that had the event gets a later censoring time from the censoring times' own
Kaplan–Meier curve, so simulated data are censored about as much as yours. There are no group terms,
late entry, or predictors that change over time.
"""

import numpy as np
import pandas as pd
import pymc as pm

import mle_vs_bayes as mvb
from mle_vs_bayes import modelling


def survival(design: modelling.ModelMatrices, time: np.ndarray, seen: np.ndarray) -> pm.Model:
    scales, start = modelling.amount_scales(design, time), design.least_squares(np.log(time))
    # Where one unit of a column is far beyond its range, a ratio for that unit would overflow.
    (slopes,) = np.nonzero(~design.intercepts & (scales < 1000))
    with pm.Model(
        coords={"term": design.terms, "slope": [design.terms[i] for i in slopes]}
    ) as model:
        beta = pm.Normal("beta", 0, scales, dims="term", initval=start)
        log_scale = pm.Data("X", design.X) @ beta
        shape = pm.HalfNormal("shape", modelling.shape_scale(time, power=1), initval=1)
        pm.Deterministic("hazard_ratio", pm.math.exp(-shape * beta[slopes]), dims="slope")
        median = pm.Deterministic("expected", pm.math.exp(log_scale + np.log(np.log(2)) / shape))
        if design.rows.empty:
            pm.Deterministic("median", median[0])
        lifetime = modelling.Weibull.dist(shape, pm.math.exp(log_scale))
        followed = pm.Data("followed", modelling.follow_up(time, seen))
        pm.Censored("y", lifetime, upper=followed, observed=pm.Data("response", time))
    return model


EXAMPLE = {"formula": "weeks ~ arm", "status": "relapsed"}
SOURCE = """Weeks in remission of 42 children with acute leukaemia, in a randomised trial of
6-mercaptopurine against a placebo. From E. Freireich and others (1963), Blood 21, and E. Gehan
(1965), Biometrika 52, by way of the R package MASS."""


def build(
    data: pd.DataFrame,
    *,
    formula: str | None = None,
    status: str | None = None,
    event: str | None = None,
) -> pm.Model:
    """Build the model from a formula.

    Parameters
    ----------
    formula
        The time and the terms, as in "days ~ arm + age".
    status
        The column that says whether each time ended in the event, or was censored.
    event
        The status that marks the event. By default it is 1 of 0 and 1, or as in R, 2 of 1 and 2.
    """
    if status is None or "Surv(" in (formula or ""):
        raise mvb.InputError(
            "Put the time alone on the left of the formula, and name the column that says whether "
            'it ended in the event, as in --formula "days ~ arm" --status died. If every time '
            "did, add a column of ones."
        )
    extras = {"status": (status, modelling.status_column)}
    design = modelling.read_design(data, formula, extras=extras, reserved=["shape"])
    hint = (
        "Give an event on the first day a short time, such as half a day, and leave out a row "
        "that was never followed."
    )
    time, name = modelling.amounts(design.response, hint=hint), design.response.name
    seen, note = modelling.statuses(design.extras["status"], event)
    model = design.annotate(
        survival(design, time, seen),
        observed=time,
        outcome="y",
        label=f"median {name}",
        notes=[note],
        link="log",
        ratio="time ratio",
        names={"sigma": "shape"},
        shown={"shape": ["shape", "median" if design.rows.empty else "hazard_ratio"]},
    )
    meanings = {
        f"hazard_ratio[{row}]": modelling.Meaning(predictor=row, ratio="hazard ratio")
        for row in model.coords["slope"] or ()
    }
    if design.rows.empty:
        meanings["median"] = modelling.Meaning(f"the median of {name}")
        mvb.annotate(model, focus="median")
    mvb.annotate(model, caveats=modelling.unreached_median(time, seen))
    return mvb.annotate(model, response=name, meanings=meanings, counts={"event": int(seen.sum())})
