"""The frozen records that the fits produce and the renderers read.

They hold plain numbers and text, so that a saved result is these records as JSON beside the draws.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import nan
from typing import Literal

import numpy as np
import pandas as pd

from mle_vs_bayes.results import Floats
from mle_vs_bayes.results.fit_checks import FitChecks
from mle_vs_bayes.results.hierarchy import Hierarchy
from mle_vs_bayes.results.hypotheses import HypothesisTest, PValue
from mle_vs_bayes.results.movable_prior import MovablePrior

type Status = Literal[
    "ok", "approximate", "boundary", "infinite", "unidentified", "latent", "unsupported", "failed"
]
type Influence = Literal["data dominate", "prior matters", "conflict", "prior decides", "unknown"]
type ZeroCause = Literal["", "prior", "near", "shape", "noise", "kept"]
type FlatMethod = Literal["", "reweighted", "importance", "sampled", "none"]
type Scale = Literal["mean", "difference", "ratio", "slope"]

# The least `end_shift` that matters. It is about 0.3 standard errors.
MATERIAL_END_SHIFT = 0.08
# Two plainer signs of a prior at work, which need no refit under flat priors: a `prior_shift` of
# at least this many standard errors, and a `width_ratio` below this, or about half the variance.
CLEAR_SHIFT = 0.3
CLEAR_WIDTH = 0.7


def holds_zero(lower: float, upper: float) -> bool:
    """Is zero inside an interval, and not merely the end of its range?"""
    return bool(lower < 0 < upper)


@dataclass(frozen=True)
class Curve:
    """A function of one parameter at increasing values; bars, if the parameter is discrete."""

    x: Floats = ()
    y: Floats = ()


@dataclass(frozen=True)
class Estimate:
    """What the likelihood alone says about one scalar parameter.

    `reason` explains, in whole sentences, every status but ``ok``, and anything unusual about an
    ``ok``. `likelihood` is the relative profile likelihood (peak 1), dense enough to draw; it
    may run far out where the profile levels off, and is empty where there is none. `dof` is that of
    the t behind the interval's cutoff, in a row that has a cutoff of its own. With `welch`, the
    interval is Welch's and not the profile's.
    """

    name: str
    status: Status
    value: float = nan
    se: float = nan
    lower: float = nan
    upper: float = nan
    reason: str = ""
    likelihood: Curve = Curve()
    discrete: bool = False
    dof: float = nan
    welch: bool = False


@dataclass(frozen=True)
class MaximumLikelihood:
    """The maximum-likelihood fit.

    `residual_dof` is n - p where the model is normal noise around a mean with one unknown SD:
    intervals then use the t cutoff, and `noise_parameter` has its chi-square interval. It is None
    where the cutoff is chi-square. `notes` are whole sentences about rival peaks and the like.
    """

    estimates: tuple[Estimate, ...]
    log_likelihood: float
    ci_prob: float
    observations: int
    residual_dof: int | None = None
    noise_parameter: str | None = None
    notes: tuple[str, ...] = ()

    def summary(self) -> pd.DataFrame:
        """Return the likelihood's columns of the summary table."""
        return pd.DataFrame(
            [(e.value, e.se, e.lower, e.upper, e.status) for e in self.estimates],
            columns=["mle", "mle_se", "ci_lb", "ci_ub", "mle_status"],
            index=pd.Index([e.name for e in self.estimates], name="parameter"),
        )


@dataclass(frozen=True)
class Marginal:
    """What the posterior says about one scalar parameter, and what its prior did.

    `prior` is the prior as text, empty for a derived quantity. `prior_curve` is its density over
    the range where likelihood and posterior lie (its probabilities, if discrete); it is empty for
    an improper prior or one that cannot be drawn from. `probabilities` is the posterior of a
    discrete parameter, and `density` the exact posterior of a model's only parameter. `conflict_p`
    is roughly the two-sided chance, under the prior, of an MLE as far out as this one. The
    sensitivities are ArviZ's power-scaling diagnostics.

    `flat_lower`, `flat_upper` and `flat_probabilities` are the posterior under flat priors, and
    `end_shift` the larger move of an end from there, as a share of that interval's width, with
    its `end_shift_mcse`. They are missing where the prior was `prior_kept`, a flat one leaving the
    posterior improper. `zero` is
    ``prior`` if the priors change whether the interval holds 0; otherwise, if the two fits disagree
    about that, it says whether `shape` or Monte Carlo `noise` is the cause, or perhaps the prior
    that was `kept` for one of the parameters in `others_kept`. With a `long_tail`, `flat_upper` may
    be too low. `switches` marks a discrete parameter that decides which others the likelihood uses.
    """

    name: str
    prior: str = ""
    mode: float = nan
    mean: float = nan
    sd: float = nan
    lower: float = nan
    upper: float = nan
    mcse: float = nan
    ess_bulk: float = nan
    ess_tail: float = nan
    r_hat: float = nan
    prior_sensitivity: float = nan
    likelihood_sensitivity: float = nan
    conflict_p: float = nan
    influence: Influence = "unknown"
    prior_curve: Curve = Curve()
    probabilities: Curve = Curve()
    density: Curve = Curve()
    median: float = nan
    end_shift: float = nan
    flat_lower: float = nan
    flat_upper: float = nan
    flat_probabilities: Curve = Curve()
    prior_kept: bool = False
    zero: ZeroCause = ""
    switches: bool = False
    others_kept: tuple[str, ...] = ()
    long_tail: bool = False
    default_prior: bool = False
    end_shift_mcse: float = nan

    @property
    def heavy_tailed(self) -> bool:
        """Do a few far draws rule the mean and the SD?"""
        return self.sd > 0.6 * (self.upper - self.lower)

    @property
    def borderline(self) -> bool:
        """Might other draws put `end_shift` on the other side of its threshold?"""
        near = abs(self.end_shift - MATERIAL_END_SHIFT) < 2.5 * self.end_shift_mcse
        return bool(near and self.zero != "prior") or (
            self.zero == "near" and self.end_shift < MATERIAL_END_SHIFT
        )

    @property
    def moved(self) -> bool:
        """Did the priors move the interval materially, or across zero, or perhaps across it?"""
        return self.end_shift >= MATERIAL_END_SHIFT or self.zero in ("prior", "near")


def gaps(e: Estimate, m: Marginal) -> tuple[float, float, float]:
    """Return a row's `prior_shift`, `shape_shift` and `width_ratio`."""
    se, width = float(e.se) if e.se > 0 else nan, float(e.upper) - float(e.lower)
    mle, mode, mean, lower, upper = map(float, (e.value, m.mode, m.mean, m.lower, m.upper))
    return (mode - mle) / se, (mean - mode) / se, (upper - lower) / (width or nan)


@dataclass(frozen=True)
class SamplerReport:
    """How the draws were made and whether they can be trusted.

    With `status` ``failed`` the sampler could not run, or its draws did not pass their checks; with
    ``improper`` there are none. `problem` says why, in sentences. `method` is ``exact`` when every
    parameter is discrete and was enumerated, ``metropolis`` for independence Metropolis steps,
    ``compound`` for PyMC's mix of NUTS and Metropolis steps, and ``given`` for the user's draws.
    `attempts` counts the first run and each more careful retry.
    """

    status: Literal["ok", "failed", "improper"]
    method: Literal["nuts", "metropolis", "exact", "compound", "given"] = "nuts"
    chains: int = 0
    draws: int = 0
    divergences: int = 0
    attempts: int = 0
    target_accept: float = nan
    problem: str = ""

    @property
    def has_draws(self) -> bool:
        """Whether there is a posterior to show, reliable or not."""
        return self.status == "ok" or self.chains > 0


@dataclass(frozen=True)
class Posterior:
    """The Bayesian fit under one set of priors.

    `pareto_k` is the worst tail index of the power-scaling weights; above 0.7 the sensitivities
    are unreliable. It is NaN where they were not computed. `flat_method` says how the posterior
    under flat priors was found: ``none`` if it could not be, and nothing if that was not tried.
    `joint_shift` is the distance from the MLE to the MAP, in standard errors, over all parameters.
    """

    name: str
    marginals: tuple[Marginal, ...]
    sampling: SamplerReport
    pareto_k: float = nan
    notes: tuple[str, ...] = ()
    flat_method: FlatMethod = ""
    joint_shift: float = nan


@dataclass(frozen=True)
class Effect:
    """A mean or a contrast under both fits. `labels` are its place in its table's index."""

    labels: tuple[str | bool | int | float, ...]
    estimate: Estimate
    marginal: Marginal
    p_value: float = nan
    p_adjusted: float = nan
    prob_above: float = nan


@dataclass(frozen=True)
class Effects:
    """The means of the `response` at values of `x` and `by`, or their contrasts.

    `index` names the rows' labels. The means are `geometric` if the model is of the response's log.
    `adjustment` is the method behind `p_adjusted`, if that has anything to allow for. It is
    ``both`` if that differs between the values of `by`. `notes` say which average this is.
    """

    x: str
    by: str | None
    scale: Scale
    response: str
    index: tuple[str, ...]
    rows: tuple[Effect, ...]
    geometric: bool = False
    adjustment: Literal["", "Tukey", "Holm", "both"] = ""
    notes: tuple[str, ...] = ()

    def table(self, *, readings: bool = False) -> pd.DataFrame:
        """Return the table, with `mle_status` if any is not ``ok``, and any `readings`."""
        records = []
        for row in self.rows:
            e, m = row.estimate, row.marginal
            record: dict[str, float | str] = {"mle": e.value, "ci_lb": e.lower, "ci_ub": e.upper}
            record |= {"post_mean": m.mean, "cri_lb": m.lower, "cri_ub": m.upper}
            if self.scale != "mean":
                record |= {k: getattr(row, k) for k in ("p_value", "p_adjusted", "prob_above")}
            if self.scale != "mean" and readings:
                record |= {"end_shift": m.end_shift, "influence": m.influence}
            records.append(record)
        names = list(self.index)
        for i in range(self.scale != "mean", 1 + bool(self.by)):  # The predictors give way.
            while names[i] in (*records[0], "mle_status", *names[:i], *names[i + 1 :]):
                names[i] += "_"
        index = pd.MultiIndex.from_tuples([row.labels for row in self.rows], names=names)
        table = pd.DataFrame(records, index if self.index[1:] else index.get_level_values(0))
        if set(statuses := [row.estimate.status for row in self.rows]) != {"ok"}:
            table["mle_status"] = statuses
        reasons = (f"{e.name}: {e.reason}" for row in self.rows if (e := row.estimate).reason)
        tails = (
            f"{m.name}: A few far draws rule post_mean. The posterior median is {m.median:.3g}."
            for row in self.rows
            if (m := row.marginal).heavy_tailed
        )
        table.attrs["notes"] = [*self.notes, *reasons, *tails]
        return table


@dataclass(frozen=True)
class TermTest:
    """A term's type II test, with the Bayes factor under Zellner and Siow's prior of scale `r`."""

    name: str
    df: int
    p: PValue
    log_bf10: float = nan
    r: float = nan


def terms_table(terms: Sequence[TermTest]) -> pd.DataFrame:
    """Return a row for each term, with a `note` if any has no test."""
    rows = [(t.df, t.p.value, t.log_bf10) for t in terms]
    index = pd.Index([t.name for t in terms], name="term")
    table = pd.DataFrame(rows, index, ["df", "p_value", "log_bf10"])
    return table.assign(note=notes) if any(notes := [t.p.note for t in terms]) else table


@dataclass(frozen=True)
class Focus:
    """What the report is about: a row of the table, or else a predictor, which has the rest.

    The `contrasts` are differences or slopes. They and the `ratios`, which only a positive response
    has, carry their profile likelihoods and the prior's readings. A predictor that was not `asked`
    for has only what the verdict needs. `row` is the table's row on which the answer
    rests: the focus itself, or the first coefficient behind its contrasts. It is empty if none is.
    """

    name: str
    by: str | None = None
    is_row: bool = False
    means: Effects | None = None
    contrasts: Effects | None = None
    ratios: Effects | None = None
    terms: tuple[TermTest, ...] = ()
    row: str = ""
    asked: bool = True


@dataclass(frozen=True)
class Band:
    """A prediction with its interval at each position; NaN where there is none."""

    centre: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True)
class CurveView:
    """The data with both fits, along one axis.

    `mle` and `posterior` are the expected response with its confidence and credible interval.
    `plug_in` and `predictive` are for a new observation. With `categories`, positions along x are
    their indices. `title` tells panels apart, `note` says what was held fixed or thinned, and
    `contrast` is a labelled curve at the MLE. With `censored` times, the fits are survival curves
    and the `points` are Kaplan and Meier's steps.
    """

    x_label: str
    y_label: str
    x: Floats
    points: Curve
    mle: Band | None
    posterior: Band | None
    plug_in: Band | None = None
    predictive: Band | None = None
    categories: tuple[str, ...] = ()
    contrast: tuple[str, Floats] | None = None
    title: str = ""
    note: str = ""
    censored: Curve | None = None


@dataclass(frozen=True)
class DistributionView:
    """An observed variable beside values simulated from each fit (empty where there is none).

    A single observation, such as a count of heads, is common.
    """

    label: str
    discrete: bool
    observed: Floats
    plug_in: Floats
    predictive: Floats


@dataclass(frozen=True)
class ClassView:
    """For some fitted rows, the probability that each fit gives to the row's own class."""

    classes: tuple[str, ...]
    actual: tuple[int, ...]
    plug_in: Floats
    predictive: Floats


@dataclass(frozen=True)
class PairView:
    """The relative profile likelihood of two parameters, on a grid that may be sheared."""

    names: tuple[str, str]
    x: tuple[Floats, ...]
    y: tuple[Floats, ...]
    likelihood: tuple[Floats, ...]


@dataclass(frozen=True)
class Term:
    """One factor of the model, such as ``sigma`` and ``HalfNormal(2.5)``, and how it was taken.

    `size` counts its values or its observations, and is 0 where that is not known.
    """

    name: str
    text: str
    role: Literal["prior", "likelihood"]
    size: int = 0


@dataclass(frozen=True)
class Meaning:
    """What a row measures, from which the verdict makes its first sentence.

    Attributes
    ----------
    phrase
        A noun phrase for it, such as ``"the pooled effect"``. Without one, the row is the change in
        the response that goes with a change in the `predictor`.
    predictor, level, reference
        The column, and the value of it that is compared with another.
    step, of_logarithm
        For a number, the rise that the row is for, and whether that is a rise in its natural log.
    ratio
        What the row is called if it is itself a ratio, such as ``"hazard ratio"``.
    effect
        Whether 0 means no effect, in a row with a `phrase`.
    """

    phrase: str = ""
    predictor: str = ""
    level: str = ""
    reference: str = ""
    step: float = 1.0
    of_logarithm: bool = False
    ratio: str = ""
    effect: bool = False


@dataclass(frozen=True)
class Description:
    """The model and data behind a result. `command` reproduces it, and is empty if none can.

    `rows_dropped` counts the `summary_rows` that were left out, and those with missing values.
    `bounds` has the ranges that were stated as part of the model. `coefficients` are the rows that
    multiply a regression's terms, and `ratio` is what their exponentials are called, if anything.
    `derived` has the arithmetic behind each row that was asked for in that way. `interactions`
    has each coefficient whose term is part of an interaction, with the other predictors there.

    `model` is its kind, such as ``Linear regression``. `response` is what the sentences call that,
    and if the model is of its log, `log_base` is the natural log of the base. `counts` has the
    number of events and the like, by a singular noun, and `groups` the levels of each grouping.
    `names` has what is shown in place of a column's or a row's own name, and `levels` the
    same for the levels of a column or the labels of a variable. A `hand_written` model is not one
    of the built-in ones.
    """

    title: str
    intro: str = ""
    source: str = ""
    notes: tuple[str, ...] = ()
    rows_used: int = 0
    rows_dropped: int = 0
    terms: tuple[Term, ...] = ()
    priors_from_data: bool = False
    command: str = ""
    seed: int = 0
    versions: dict[str, str] = field(default_factory=dict)
    summary_rows: tuple[str, ...] = ()
    bounds: dict[str, tuple[float, float]] = field(default_factory=dict)
    coefficients: tuple[str, ...] = ()
    ratio: str = ""
    derived: dict[str, str] = field(default_factory=dict)
    interactions: dict[str, tuple[str, ...]] = field(default_factory=dict)
    model: str = ""
    response: str = ""
    log_base: float = 0.0
    link: str = "identity"
    predictors: tuple[str, ...] = ()
    meanings: dict[str, Meaning] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    groups: dict[str, int] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    formula: str = ""
    levels: dict[str, dict[str, str]] = field(default_factory=dict)
    hand_written: bool = False

    @property
    def has_offset(self) -> bool:
        return "offset(" in self.formula

    @property
    def has_exposure(self) -> bool:
        return self.has_offset and self.ratio == "rate ratio"

    @property
    def compares_by_ratio(self) -> bool:
        """Counts at an average exposure mean little, as do medians that may lie past the data."""
        return self.has_offset or self.ratio == "time ratio"

    @property
    def plain_coefficients(self) -> bool:
        """Is each a difference in the mean, or the log of a ratio? A probit's is neither."""
        return bool(self.ratio) or self.link == "identity"


@dataclass(frozen=True)
class Findings:
    """Both fits of one model. Estimates and marginals name the same parameters in the same order.

    `alternatives` are the posteriors under the named sets of priors, if any were given.
    """

    description: Description
    mle: MaximumLikelihood
    posterior: Posterior
    alternatives: tuple[Posterior, ...] = ()
    curves: tuple[CurveView, ...] = ()
    distributions: tuple[DistributionView, ...] = ()
    classes: ClassView | None = None
    pair: PairView | None = None
    fit_checks: FitChecks = field(default_factory=FitChecks)
    hierarchy: Hierarchy | None = None
    tests: tuple[HypothesisTest, ...] = ()
    focus: Focus | None = None
    movable_prior: MovablePrior | None = None  # Traced when a report is saved.

    def summary(self, posterior: Posterior | None = None) -> pd.DataFrame:
        """Return the summary table, for the main posterior or one of `alternatives`."""
        table = self.mle.summary()
        marginals = (posterior or self.posterior).marginals
        table[["map", "post_mean", "post_sd", "cri_lb", "cri_ub"]] = [
            (m.mode, m.mean, m.sd, m.lower, m.upper) for m in marginals
        ]
        pairs = zip(self.mle.estimates, marginals, strict=True)
        table[["prior_shift", "shape_shift"]] = [gaps(e, m)[:2] for e, m in pairs]
        table[["ess_bulk", "r_hat"]] = [(m.ess_bulk, m.r_hat) for m in marginals]
        return table

    def influence(self, posterior: Posterior | None = None) -> pd.DataFrame:
        """Return what the prior did to each parameter, and the reason for any missing MLE."""
        marginals = (posterior or self.posterior).marginals
        table = pd.DataFrame(
            [gaps(e, m) for e, m in zip(self.mle.estimates, marginals, strict=True)],
            pd.Index([e.name for e in self.mle.estimates], name="parameter"),
            ["prior_shift", "shape_shift", "width_ratio"],
        )
        for column in (
            "end_shift",
            "mcse",
            "prior_sensitivity",
            "likelihood_sensitivity",
            "conflict_p",
            "influence",
            "prior",
        ):
            table[column] = [getattr(m, column) for m in marginals]
        table["mle_reason"] = [e.reason for e in self.mle.estimates]
        return table

    def ratios(self) -> pd.DataFrame:
        """Return the exponential of each coefficient, where that is an odds or rate ratio."""
        about = self.description
        logs = {
            e.name: (e.value, e.lower, e.upper, m.median, m.lower, m.upper)
            for e, m in zip(self.mle.estimates, self.posterior.marginals, strict=True)
            if about.ratio and e.name in about.coefficients
        }
        columns = ["mle", "ci_lb", "ci_ub", "post_median", "cri_lb", "cri_ub"]
        with np.errstate(over="ignore"):
            values = np.exp(np.reshape(list(logs.values()), (-1, len(columns))))
        return pd.DataFrame(values, pd.Index(list(logs), name="parameter"), columns)

    def prior_sets(self) -> pd.DataFrame:
        """Return the summary under each named set of priors, indexed by parameter and set."""
        tables = {
            p.name: self.summary(p).join(self.influence(p)[["end_shift", "influence", "prior"]])
            for p in self.alternatives or (self.posterior,)
        }
        stacked = pd.concat(tables, names=["priors"]).swaplevel()
        return stacked.loc[[e.name for e in self.mle.estimates]]
