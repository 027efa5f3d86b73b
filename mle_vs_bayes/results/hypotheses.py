"""The records of a test of one value of a parameter, both ways."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan
from typing import Literal

import pandas as pd

from mle_vs_bayes.results import Floats

type Reference = Literal["", "t", "F", "variance", "chi-square", "mixture"]

COLUMNS = ("null", "p_value", "prob_above", "log_bf10", "log_bf10_mcse", "tipping_sd")


@dataclass(frozen=True)
class PValue:
    """A two-sided p-value, from a `statistic` and its `reference` distribution on `dof`.

    The statistic is a t, an F, a residual sum of squares over the `variance` that is tested, or a
    likelihood ratio. A `mixture` is of the chi-squares on `dof` and on one fewer, half each.
    `exact` is the p-value of an `exact_test`, where one applies.
    """

    value: float = nan
    reference: Reference = ""
    statistic: float = nan
    dof: float = nan
    denominator_dof: float = nan
    exact: float = nan
    note: str = ""
    exact_test: str = "the exact binomial test"


@dataclass(frozen=True)
class Sceptics:
    """The answer under Normal priors that are centred on the null, for each of their SDs."""

    sd: Floats
    log_bf10: Floats
    lower: Floats
    median: Floats
    upper: Floats


@dataclass(frozen=True)
class DefaultPrior:
    """Zellner and Siow's prior: a Cauchy around the null, of `r` standard errors from one unit.

    `units` counts the observations or groups. `scales`, in the row's own units, are other scales
    of that Cauchy, with their Bayes factors. `given_priors` says that the user's priors on other
    parameters were used, and `separated` that the likelihood has no peak in this row.
    `largest` is the largest log Bayes factor over Normal priors, with the same priors on the other
    parameters, and `without_given` the log Bayes factor if none of those had been given.
    """

    r: float
    units: float
    given_priors: bool = False
    separated: bool = False
    scales: Floats = ()
    log_bf10: Floats = ()
    largest: float = nan
    without_given: float = nan


@dataclass(frozen=True)
class HypothesisTest:
    """One row of `tests()`.

    `prob_below` is kept beside `prob_above`, since the smaller has the digits. With `from_draws`
    they are shares of the draws, and say nothing of a far tail. `at_bound` marks a null at the end
    of the range, and `one_sided` a prior that allows only one side of it. `notes` say why a
    Bayesian column is NaN, or what it rests on. The Bayes factor is under the `default` prior for
    testing if there is one, and otherwise under the row's own. `prior_width` is that Cauchy's
    scale, or half the central 68% of the row's own prior.
    """

    parameter: str
    null: float
    p: PValue = PValue()
    at_bound: bool = False
    prob_above: float = nan
    prob_below: float = nan
    from_draws: bool = True
    one_sided: bool = False
    log_bf10: float = nan
    log_bf10_mcse: float = nan
    tipping_sd: float = nan
    sceptics: Sceptics | None = None
    notes: tuple[str, ...] = ()
    default: DefaultPrior | None = None
    prior_width: float = nan

    @property
    def note(self) -> str:
        return " ".join(dict.fromkeys(filter(None, [self.p.note, *self.notes])))


def tests_table(tests: Sequence[HypothesisTest]) -> pd.DataFrame:
    """Return a row for each test."""
    rows = [
        (t.null, t.p.value, t.prob_above, t.log_bf10, t.log_bf10_mcse, t.tipping_sd) for t in tests
    ]
    index = pd.Index([t.parameter for t in tests], name="parameter", dtype="str")
    table = pd.DataFrame(rows, index, list(COLUMNS), dtype=float)
    return table.assign(note=pd.Series([t.note for t in tests], index, dtype="str"))
