"""Logistic regression.

The log-odds of the event are a weighted sum of the terms, and given those the rows are independent.
A coefficient is the change in log-odds when its term rises by one and the others stay fixed, so its
exponential is an odds ratio.

Notes
-----
The event is chosen as for `coin`. The model allows for no more variation than the binomial
distribution has.
"""

import numpy as np
import pandas as pd
import pymc as pm

import mle_vs_bayes as mvb
from mle_vs_bayes import modelling


def logistic(design: modelling.ModelMatrices, y: np.ndarray, n: np.ndarray | None) -> pm.Model:
    with pm.Model(coords={"term": design.terms}) as model:
        scales = modelling.logit_scales(design, y, 1 if n is None else n)
        beta = pm.Normal("beta", 0, scales, dims="term")
        log_odds = pm.Data("X", design.X) @ beta
        if design.offset is not None:
            log_odds += pm.Data("offset", design.offset)
        if design.groups:
            log_odds += modelling.group_effects(design, link=True)
        pm.Deterministic("expected", pm.math.sigmoid(log_odds))
        response = pm.Data("response", y)
        if n is None:
            pm.Bernoulli("y", logit_p=log_odds, observed=response)
        else:
            pm.Binomial("y", pm.Data("trials", n), logit_p=log_odds, observed=response)
    return model


EXAMPLE = {"formula": "damage ~ temperature"}
SOURCE = """Whether any O-ring was damaged on 23 space shuttle flights before the Challenger
accident, and the temperature at launch in degrees Fahrenheit. From S. Dalal, E. Fowlkes and B.
Hoadley (1989), Journal of the American Statistical Association 84, by way of the R package vcd."""


def build(
    data: pd.DataFrame,
    *,
    formula: str | None = None,
    trials: str | None = None,
    event: str | None = None,
) -> pm.Model:
    """Build the model from a formula.

    Parameters
    ----------
    formula
        The outcome and the terms, as in "recovered ~ dose + sex". The outcome is 0 and 1, true and
        false, any two labels, a condition such as I(score > 3), or with --trials a count of events.
        Add "(1 | clinic)" to let each clinic have odds of its own.
    trials
        For grouped counts, the column with each row's number of trials.
    event
        The label whose probability is modelled.
    """
    if trials is not None and event is not None:
        raise mvb.InputError("With --trials the outcome counts the events, so leave out --event.")
    response = modelling.numbers if trials else modelling.outcomes
    design = modelling.read_design(
        data, formula, response=response, trials=trials, offsets=True, groups=True
    )
    name, n = design.response.name, None
    if design.trials is None:
        hint = (
            'For k events in n trials, write "k ~ x" and give --trials n. For a cut-off, write '
            '"I(y > 3) ~ x".'
        )
        y, event = modelling.events(design.response, event, hint=hint)
        note, label = f"The event is that {name} is {event!r}.", f"P({name} = {event})"
    else:
        y, n = modelling.successes_and_trials(design.response, design.trials)
        note = f"In each row, {name} counts the events out of {trials}."
        label = f"{name} / {trials}"
    if n is None or (n <= 1).all():
        design.require_repeats("the chance in a single yes or no")
    shares = y.astype(float) if n is None else y / n
    model = logistic(design, y, n)
    return design.annotate(
        model, observed=shares, label=label, notes=[note], link="logit", ratio="odds ratio"
    )
