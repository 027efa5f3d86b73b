"""The chance of an event in two groups.

In each group, every trial ends in the event with the same probability, whatever the other trials
did. The second group's chance is set against the first's as a difference, a ratio and an odds
ratio. The default priors give every value of each chance the same density.

Notes
-----
From counts, the groups are `A` and `B`. The event is chosen as for `coin`. A difference of 0 is
tested by the likelihood ratio, with Fisher's exact p-value beside it, and by the Bayes factor that
`logistic` gives the log odds ratio. Priors go on the two chances, as in
`--prior "p[A]=Beta(2, 18)"`.

With no events in the first group the ratios are infinite and have a lower limit; with none in
either, they can be anything, and the difference still has an interval. Such confidence intervals
are short: 0 events in 20 gives 0 to 0.09, where the exact one reaches 0.17. The verdict then points
to the credible interval, which reaches 0.16.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm

import mle_vs_bayes as mvb
from mle_vs_bayes import modelling


def proportions(both: modelling.TwoGroups, y: np.ndarray, n: np.ndarray | None) -> pm.Model:
    with pm.Model(coords={"group": both.labels}) as model:
        p = pm.Beta("p", alpha=1, beta=1, dims="group")
        log_odds = pm.math.logit(p)
        pm.Deterministic("difference", p[1] - p[0])
        pm.Deterministic("ratio", p[1] / p[0])
        pm.Deterministic("odds_ratio", pm.math.exp(log_odds[1] - log_odds[0]))
        in_second = pm.Data("second", both.second) > 0
        own = pm.math.where(in_second, log_odds[1], log_odds[0])
        pm.Deterministic("expected", pm.math.sigmoid(own))
        if n is None:
            pm.Bernoulli("y", logit_p=own, observed=pm.Data("response", y))
        else:
            for i, label in enumerate(both.labels):
                pm.Binomial(f"events_{label}", n[i], p[i], observed=y[i])
    return model


EXAMPLE = {"column": "improved", "group": "arm"}
SOURCE = """Whether the chest X-rays of 107 patients with tuberculosis had improved after six
months, in the randomised trial of streptomycin against bed rest alone. From the Medical Research
Council (1948), British Medical Journal 2, by way of the R package medicaldata."""
INSTEAD_OF_DATA = ("events", "trials")
EXTREME = (
    "In a group with no events, or only events, the confidence interval is on the short side: go "
    "by the credible interval and Fisher's test."
)


def build(
    data: pd.DataFrame | None,
    *,
    events: Sequence[int] | None = None,
    trials: Sequence[int] | None = None,
    column: str | None = None,
    group: str | None = None,
    event: str | None = None,
) -> pm.Model:
    """Build the model from each group's counts, or from a table with a row for each trial.

    Parameters
    ----------
    events
        The number of events in groups A and B, in place of a data file.
    trials
        The number of trials, or people, in groups A and B, in place of a data file.
    column
        The column of outcomes: 0 and 1, true and false, or any two labels.
    group
        The column with two labels. The later in sorted order is compared with the earlier.
    event
        The outcome whose chance is modelled.
    """
    if data is None:
        if (column, group, event) != (None, None, None):
            raise mvb.InputError("--column, --group and --event go with a data file, not counts.")
        both, n = modelling.read_two_counts(events, trials)
        y, outcome = both.values.to_numpy(), "the event"
        shares, label = y / n, "Chance of the event"
    else:
        both = modelling.read_two_groups(
            data, column, group, read=modelling.outcomes, instead="logistic"
        )
        hint = "For counts, give --events and --trials in place of the file."
        (y, event), n = modelling.events(both.values, event, hint=hint), None
        outcome, shares = f"{column} = {event}", y.astype(float)
        label = f"P({outcome})"
    (a, b), name = both.labels, str(both.groups.name)
    sizes = np.ones(len(y), dtype=int) if n is None else n
    notes = [
        f"Where {name} is {level}, {outcome} in {k.sum():,} of {m.sum():,}."
        for level, k, m in zip(both.labels, both.split(y), both.split(sizes), strict=True)
    ]
    extreme = any(
        k.sum() in (0, m.sum()) for k, m in zip(both.split(y), both.split(sizes), strict=True)
    )
    compared = modelling.Meaning(predictor=name, level=b, reference=a)
    return mvb.annotate(
        proportions(both, y, n),
        labels={"y": [column]} if n is None else {},
        notes=[*notes, *both.notes],
        caveats=[EXTREME] * extreme,
        var_names=["difference", "ratio", "odds_ratio", "p"],
        focus="difference",
        null={"difference": 0},
        response=f"the chance of {outcome}",
        meanings={
            "difference": compared,
            "ratio": replace(compared, ratio="risk ratio"),
            "odds_ratio": replace(compared, ratio="odds ratio"),
        },
        predictor=both.predictor(label, shares),
        counts={"event": int(y.sum())},
        rows_used=int(sizes.sum()),
        row_labels=both.values.index,
        rows_dropped=both.dropped,
    )
