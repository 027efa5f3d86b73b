"""Logistic regression.

The log-odds of the event are a weighted sum of the terms, and the rows are independent. A
coefficient is the change in log-odds when its term rises by one and the others stay fixed, so its
exponential is an odds ratio.
"""

import pandas as pd
import pymc as pm

import mle_vs_bayes as mvb
from mle_vs_bayes.inputs.columns.counts import successes_and_trials
from mle_vs_bayes.inputs.columns.events import events, outcomes
from mle_vs_bayes.inputs.columns.select import numbers
from mle_vs_bayes.inputs.formulas.design import read_design
from mle_vs_bayes.inputs.prior_scales import coefficient_scales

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
        false, any two labels, or with --trials a count of events.
    trials
        For grouped counts, the column with each row's number of trials.
    event
        The label whose probability is modelled.
    """
    if trials is not None and event is not None:
        raise mvb.InputError("With --trials the outcome counts the events, so leave out --event.")
    design = read_design(data, formula, response=numbers if trials else outcomes, trials=trials)
    name = design.response.name
    if design.trials is None:
        y, event = events(design.response, event, hint="For counts of events, give --trials.")
        note, label = f"The event is that {name} is {event!r}.", f"P({name} = {event})"
    else:
        y, n = successes_and_trials(design.response, design.trials)
        note, label = (
            f"In each row, {name} counts the events out of {trials}.",
            f"{name} / {trials}",
        )

    with pm.Model(coords={"term": design.terms}) as model:
        X = pm.Data("X", design.X)
        response = pm.Data("response", y)

        beta = pm.Normal("beta", 0, coefficient_scales(design.X, design.intercepts), dims="term")
        log_odds = X @ beta
        pm.Deterministic("expected", pm.math.sigmoid(log_odds))
        if design.trials is None:
            pm.Bernoulli("y", logit_p=log_odds, observed=response)
        else:
            pm.Binomial("y", n=pm.Data("trials", n), logit_p=log_odds, observed=response)

    shares = y.astype(float) if design.trials is None else y / n
    return design.annotate(model, observed=shares, label=label, notes=[note])
