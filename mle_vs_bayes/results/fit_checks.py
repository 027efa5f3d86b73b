"""The records of the checks on a model: what each found, and the residuals for the figure."""

from dataclasses import dataclass, field
from math import nan
from typing import Literal

import pandas as pd

from mle_vs_bayes.results import Floats

type Kind = Literal[
    "dispersion",
    "zeros",
    "outliers",
    "pattern",
    "spread",
    "slopes",
    "clustering",
    "autocorrelation",
    "proportional odds",
    "survival curve",
    "proportional hazards",
]


@dataclass(frozen=True)
class Outlier:
    """One observation: its place as its owner knows it, such as ``line 12``, and its value."""

    place: str
    value: float
    high: bool = True


@dataclass(frozen=True)
class FitCheck:
    """One check of one observed variable, whose distribution is PyMC's `family`.

    Attributes
    ----------
    statistic
        For ``dispersion``, the variance over the model's. For ``zeros``, their number over the
        `expected` number. For ``outliers``, the farthest row's studentised residual. For
        ``pattern``, the share of the residuals' variance that a curve explains. For ``spread``, the
        SD of the noisiest of some `groups` of rows over that of the quietest. For ``slopes`` and
        ``clustering``, the `factor`. For ``autocorrelation``, that of neighbouring residuals. For
        ``proportional odds``, the factor by which an odds ratio differs between cuts of the scale.
        For censored times, the largest gap between Kaplan and Meier's curve and the fitted one.
    p_value
        It allows for the search over rows or predictors.
    factor
        For ``dispersion``, how many times wider the intervals should be. For ``outliers``, how
        many times larger they make the noise's SD. For the checks on dependence, how many times
        larger the standard error of the `coefficient` should be. It is NaN where it is not known.
    count
        The number of zeros, or of outliers. Only the farthest few are in `outliers`. For
        ``autocorrelation``, how many columns were first taken out of the residuals.
    against
        The predictor along which the pattern, spread or slopes were measured; empty for the fitted
        value. For ``slopes`` and ``clustering``, `groups` has the name of the grouping.
    deviance
        For the checks on dependence, twice what it would add to the log-likelihood.
    grouped
        Whether rows share group effects.
    """

    kind: Kind
    statistic: float
    p_value: float
    flagged: bool
    variable: str = ""
    family: str = ""
    discrete: bool = False
    factor: float = nan
    count: int = 0
    expected: float = nan
    outliers: tuple[Outlier, ...] = ()
    against: str = ""
    groups: tuple[str, ...] = ()
    coefficient: str = ""
    deviance: float = 0.0
    grouped: bool = False


@dataclass(frozen=True)
class Scatter:
    """Some rows' residuals along one axis, with the mean of all the rows in each of a few bins.

    With `categories`, positions along x are their indices. `marked` indexes the outliers.
    """

    label: str
    x: Floats
    y: Floats
    bin_x: Floats = ()
    bin_y: Floats = ()
    marked: tuple[int, ...] = ()
    categories: tuple[str, ...] = ()


@dataclass(frozen=True)
class ResidualView:
    """The quantile residuals of one observed variable, which has this many `rows`.

    `ordered` has some of them in increasing order, and `normal` what each would typically be.
    Those of a kind of group effect have the same form.
    """

    variable: str
    rows: int
    scatters: tuple[Scatter, ...] = ()
    normal: Floats = ()
    ordered: Floats = ()
    randomised: bool = False
    around_effects: bool = False


@dataclass(frozen=True)
class FitChecks:
    """The checks that apply to a model, which may be none. It may observe `several` variables.

    A check is flagged if its p-value is under `level` and its misfit is large enough to matter.
    `effects` are the standardised group effects. `unchecked` says, of the model or of parts of it,
    why it has no checks.
    """

    checks: tuple[FitCheck, ...] = ()
    views: tuple[ResidualView, ...] = ()
    several: bool = False
    level: float = nan
    effects: tuple[ResidualView, ...] = ()
    unchecked: dict[str, str] = field(default_factory=dict)

    @property
    def flagged(self) -> list[FitCheck]:
        return [check for check in self.checks if check.flagged]

    def name(self, check: FitCheck) -> str:
        return f"{check.kind} ({check.variable})" if self.several else check.kind

    def table(self) -> pd.DataFrame:
        """Return one row for each check."""
        types = {"statistic": float, "p_value": float, "flagged": bool}
        return pd.DataFrame(
            [(check.statistic, check.p_value, check.flagged) for check in self.checks],
            columns=list(types),
            index=pd.Index([self.name(check) for check in self.checks], name="check", dtype=str),
        ).astype(types)
