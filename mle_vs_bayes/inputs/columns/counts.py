"""Successes out of trials, given as options or counted from a table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.inputs.columns import select
from mle_vs_bayes.inputs.columns.events import events, outcomes
from mle_vs_bayes.inputs.limits import MOST_LEVELS


@dataclass(frozen=True)
class Tally:
    """A count of successes, with the rows that it came from and remarks for the report."""

    successes: int
    trials: int
    notes: tuple[str, ...]
    rows: int
    dropped: int = 0


def read_flips(
    table: pd.DataFrame | None,
    *,
    heads: int | None,
    flips: int | None,
    column: str | None,
    event: str | None,
) -> Tally:
    """Count heads in a column with one row per flip or, without a table, check the given counts."""
    if table is not None:
        flipped = select.without_missing(outcomes(select.choose_column(table, column)))
        happened, label = events(flipped, event)
        heads, flips = int(happened.sum()), len(happened)
        note = f"Heads means that {flipped.name} is {label!r}: {heads:,} of {flips:,} rows."
        return Tally(heads, flips, (note,), rows=flips, dropped=len(table) - flips)
    if heads is None or flips is None:
        raise InputError("Give both --heads and --flips, or a data file with one row per flip.")
    if column is not None or event is not None:
        raise InputError("--column and --event go with a data file, not with --heads and --flips.")
    heads, flips = select.count(heads, "heads"), select.count(flips, "flips")
    if flips == 0:
        raise InputError("--flips must be at least 1.")
    if heads > flips:
        raise InputError(
            f"There cannot be more heads ({heads:,}) than flips ({flips:,}). "
            f"--heads must lie between 0 and {flips}."
        )
    return Tally(heads, flips, (f"Heads came up in {heads:,} of {flips:,} flips.",), rows=flips)


def read_draws(table: pd.DataFrame | None, *, black: int | None, white: int | None) -> Tally:
    """Add up a table's columns black and white or, without a table, check the given counts."""
    dropped = 0
    if table is not None:
        both = {
            name: select.numbers(select.find_column(table, name)) for name in ("black", "white")
        }
        frame = select.complete_rows(both)
        black, white = (int(select.counts(frame[name]).sum()) for name in both)
        dropped = len(table) - len(frame)
    black, white = select.count(black or 0, "black"), select.count(white or 0, "white")
    if black + white == 0:
        raise InputError("At least one ball must be drawn: give --black, --white or both.")
    note = f"The balls drawn: {black:,} black and {white:,} white."
    rows = black + white if table is None else len(table) - dropped
    return Tally(black, black + white, (note,), rows=rows, dropped=dropped)


def read_candidates(
    shares: Sequence[float], weights: Sequence[float] | None, tally: Tally
) -> tuple[np.ndarray, np.ndarray]:
    """Return the candidate shares in increasing order, and their prior probabilities."""
    try:
        values = np.array(shares, dtype=float).ravel()
        prior = np.ones_like(values) if weights is None else np.array(weights, dtype=float).ravel()
    except (TypeError, ValueError):
        raise InputError("--shares and --weights must be lists of numbers.") from None
    if not 2 <= len(values) <= MOST_LEVELS or len(set(values)) < len(values):
        raise InputError(f"--shares needs from 2 to {MOST_LEVELS} different values, as in 0.1,0.9.")
    if not ((values >= 0) & (values <= 1)).all():
        raise InputError("Each of --shares must lie between 0 and 1: write 90% as 0.9.")
    if len(prior) != len(values):
        raise InputError(
            f"--weights needs one number for each of the {len(values)} shares, not {len(prior)}."
        )
    if not (np.isfinite(prior) & (prior > 0)).all():
        raise InputError("Each of --weights must be above 0. To rule a share out, leave it out.")
    if 0 < tally.successes < tally.trials and set(values) == {0, 1}:
        raise InputError("Both colours were drawn, which shares of 0 and 1 cannot explain.")
    order = np.argsort(values)
    return values[order], prior[order] / prior.sum()


def successes_and_trials(successes: pd.Series, trials: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return two complete columns as counts, refusing a row that cannot be."""
    k, n = select.counts(successes), select.counts(trials)
    if (n == 0).any():
        raise InputError(
            f"Column {trials.name!r} has {select.first(trials, n == 0)}. A row with no trials "
            "says nothing: remove it, or empty that cell."
        )
    if (k > n).any():
        raise InputError(
            f"Column {successes.name!r} has {select.first(successes, k > n)}, which is more than "
            f"the {n[np.argmax(k > n)]} trials in column {trials.name!r}."
        )
    return k, n
