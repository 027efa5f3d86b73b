"""Which urn did the balls come from?

The urn's share of black balls is one of a few candidates, and each ball is put back before the next
is drawn. A candidate's likelihood is the probability that it gives to these draws, so the
likelihoods need not sum to 1. The prior and posterior probabilities do.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pymc as pm

import mle_vs_bayes as mvb
from mle_vs_bayes import modelling


def urns(black: int, drawn: int, candidates: np.ndarray, prior: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        urn = pm.Categorical("urn", p=prior)
        share = pm.Deterministic("share", pm.math.constant(candidates)[urn])
        pm.Binomial("black", pm.Data("drawn", drawn), share, observed=pm.Data("black_seen", black))
    return model


EXAMPLE = {"shares": (0.5, 0.75)}
SOURCE = """The seeds of the first plant in Mendel's experiment on seed colour: 25 yellow (the black
balls) and 11 green. His theory gives a self-fertilised hybrid a yellow share of 3/4, and a hybrid
crossed with a green-seeded plant 1/2. From G. Mendel (1866), Experiments in Plant Hybridization."""
INSTEAD_OF_DATA = ("black", "white")


def build(
    data: pd.DataFrame | None,
    *,
    black: int | None = None,
    white: int | None = None,
    shares: Sequence[float] = (0.1, 0.9),
    weights: Sequence[float] | None = None,
) -> pm.Model:
    """Build the model from two counts, or from a table with the columns black and white.

    Parameters
    ----------
    black
        The number of black balls drawn, in place of a data file.
    white
        The number of white balls drawn, in place of a data file.
    shares
        The candidates for the share of black balls in the urn.
    weights
        The prior weight of each candidate. They are equal if left out.
    """
    tally = modelling.read_draws(data, black=black, white=white)
    candidates, prior = modelling.read_candidates(shares, weights, tally)
    model = urns(tally.successes, tally.trials, candidates, prior)
    return mvb.annotate(
        model,
        var_names=["share"],
        meanings={"share": "the share of black balls"},
        notes=tally.notes,
        rows_used=tally.rows,
        rows_dropped=tally.dropped,
    )
