"""A coin with an unknown chance of heads.

Every flip lands heads with the same probability p, whatever the other flips did. Any outcome with
two possibilities can stand for the coin. The default prior gives every value of p the same density.

Notes
-----
A column holds one of two outcomes in each row. Without `--event`, the event is the usual one of a
familiar pair (1, true, yes, heads, success), or the one that the other denies (checked, beside
unchecked or not checked), and otherwise the later of the two in sorted order. The report names it.
"""

import pandas as pd
import pymc as pm

import mle_vs_bayes as mvb
from mle_vs_bayes import modelling


def coin(heads: int, flips: int) -> pm.Model:
    with pm.Model() as model:
        p = pm.Beta("p", alpha=1, beta=1)
        pm.Binomial("heads", n=pm.Data("flips", flips), p=p, observed=pm.Data("heads_seen", heads))
    return model


EXAMPLE = {"column": "crossed_taller"}
SOURCE = """Darwin grew 15 pairs of maize plants, one cross-fertilised and one self-fertilised.
Heads is a pair in which the crossed plant grew taller. From C. Darwin (1876), The Effects of Cross
and Self Fertilisation in the Vegetable Kingdom, by way of the R package HistData."""
INSTEAD_OF_DATA = ("heads", "flips")


def build(
    data: pd.DataFrame | None,
    *,
    heads: int | None = None,
    flips: int | None = None,
    column: str | None = None,
    event: str | None = None,
) -> pm.Model:
    """Build the model from two counts, or from a column with one row per flip.

    Parameters
    ----------
    heads
        The number of heads, in place of a data file.
    flips
        The number of flips, in place of a data file.
    column
        The column of outcomes: 0 and 1, true and false, or any two labels.
    event
        The label that counts as heads.
    """
    tally = modelling.read_flips(data, heads=heads, flips=flips, column=column, event=event)
    model = coin(tally.successes, tally.trials)
    mvb.annotate(model, meanings={"p": "the chance of heads"})
    return mvb.annotate(model, notes=tally.notes, rows_used=tally.rows, rows_dropped=tally.dropped)
