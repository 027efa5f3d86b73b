"""Which times ended in the event, and how long each row would have been followed."""

import re

import numpy as np
import pandas as pd
from scipy import stats

from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.inputs.columns.categories import codes
from mle_vs_bayes.inputs.columns.numerals import NOT_AVAILABLE
from mle_vs_bayes.inputs.columns.select import fold

# Each pair is a censored row's status, then an event's. R's survival package also has 1 and 2.
_CODES = (("0", "1"), ("1", "2"), ("false", "true"), ("no", "yes"), ("n", "y"))
_EVENTS = {"event", "dead", "death", "died", "deceased", "failed", "failure", "relapse", "relapsed"}
_CENSORED = {"censored", "censor", "alive", "living", "survived", "no event"}
# In a column with such a name, 1 is as often the censored row as the event.
_NAMES_THE_OTHER = re.compile(r"cens|cnsr|alive|living|surviv(ed|or)")
GOLDEN = (np.sqrt(5) - 1) / 2


def status_column(column: pd.Series) -> pd.Series:
    """NA may name a region, but never a status."""
    return column.mask(column.str.fullmatch(NOT_AVAILABLE)) if column.dtype == "str" else column


def statuses(column: pd.Series, event: str | None = None) -> tuple[np.ndarray, str]:
    """Return whether each row of a complete column had the event, and a sentence on the coding.

    Without `event`, only a coding that leaves no doubt is read. Any other status is censored.
    """
    cells = codes(column).astype("str")
    folded, labels = cells.map(fold), sorted(cells.unique())
    chosen = _usual_event(str(column.name), set(folded)) if event is None else fold(str(event))
    if chosen is None:
        raise InputError(
            f"Say with --event which value of {column.name!r} marks the event. The others are "
            f"then taken as censored. {list_choices('', labels)}"
        )
    if not (seen := (folded == chosen).to_numpy()).any():
        raise InputError(
            f"No row has the event, {column.name} = {event or chosen}, so there is nothing to "
            f"estimate from. If another value marks it, give --event. {list_choices('', labels)}"
        )
    others = sorted(cells[~seen].unique())
    listed = " or ".join(others) if len(others) <= 4 else "anything else"
    rest = f"the {np.sum(~seen):,} with {listed} are censored" if others else "none is censored"
    events = f"{seen.sum():,} of {len(seen):,} rows"
    return seen, f"The event is {column.name} = {cells[seen].iloc[0]}, in {events}; {rest}."


def _usual_event(name: str, labels: set[str]) -> str | None:
    if len(named := labels & _EVENTS) == 1 and labels - named <= _CENSORED:
        return named.pop()
    if _NAMES_THE_OTHER.search(fold(name)):
        return None
    return next((pair[1] for pair in _CODES if labels <= set(pair)), None)


def unreached_median(time: np.ndarray, seen: np.ndarray) -> list[str]:
    """Return a caveat if the Kaplan–Meier curve never falls to a half."""
    least = stats.ecdf(stats.CensoredData.right_censored(time, ~seen)).sf.probabilities[-1]
    caveat = (
        f"At the end of follow-up an estimated {least:.0%} had not had the event, so median times "
        "rest on extending the fitted curve beyond the data."
    )
    return [caveat] * bool(least > 0.5)


def follow_up(time: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Return each row's limit for `pm.Censored`: its own time, or if it had the event a later one.

    Any later one gives the same likelihood. These follow the Kaplan–Meier curve of the censoring
    times, so that simulated data are censored as much as the real ones (Davison and Hinkley, 1997).
    """
    curve = stats.ecdf(stats.CensoredData.right_censored(time, seen)).sf
    rank = np.searchsorted(curve.quantiles, time)
    # Multiples of the golden ratio spread evenly over (0, 1), and need no seed.
    share = curve.probabilities[rank] * ((rank + 1) * GOLDEN % 1)
    later = np.searchsorted(-curve.probabilities, -share, side="right")
    return np.where(seen, np.append(curve.quantiles, np.inf)[later], time)
