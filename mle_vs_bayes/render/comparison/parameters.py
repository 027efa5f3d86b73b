"""Each parameter's two fits side by side, and which parameters most deserve the reader's eye."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.escaping import name
from mle_vs_bayes.render.page.labels import labels
from mle_vs_bayes.render.page.naming import baseline_words, rows_in_words
from mle_vs_bayes.render.page.numbers import Precision, brief, exact
from mle_vs_bayes.results.comparison import (
    MATERIAL_END_SHIFT,
    Estimate,
    Findings,
    Influence,
    Marginal,
    Posterior,
    gaps,
)

URGENCY: tuple[Influence, ...] = (
    "conflict",
    "prior decides",
    "prior matters",
    "unknown",
    "data dominate",
)
# As a share of the credible interval's width, about 0.8 posterior SDs.
APART = 0.2


@dataclass(frozen=True)
class Parameter:
    """One row of the summary table. `position` counts from 0, and `label` names it in a figure.

    A `coefficient` whose term is part of an interaction has the other predictors as `partners`,
    and holds only on a `condition`.
    """

    position: int
    label: str
    estimate: Estimate
    marginal: Marginal
    prior_shift: float
    shape_shift: float
    width_ratio: float
    precision: Precision
    coefficient: bool = False
    partners: tuple[str, ...] = ()
    words: str = ""
    condition: str = ""

    @property
    def shown(self) -> str:
        """The row in the reader's words."""
        return self.words or self.name

    @property
    def name(self) -> str:
        """The row's name."""
        return self.estimate.name

    @property
    def subject(self) -> str:
        """The row as a sentence calls it: a coefficient is not the column that it multiplies."""
        subject = f"the coefficient of {name(self.shown)}" if self.coefficient else name(self.shown)
        return subject + self.condition

    @property
    def intercept(self) -> bool:
        return self.name.casefold() == "intercept"

    @property
    def heavy_tailed(self) -> bool:
        """Whether far draws rule the posterior's mean, as they do for a ratio, which has none."""
        m = self.marginal
        return (
            not self.estimate.discrete
            and (m.heavy_tailed or self.keeps_a_long_tail)
            and not math.isnan(m.median)
        )

    @property
    def centre(self) -> tuple[str, float]:
        """The kind and the value of the posterior's average that is fit to quote."""
        m = self.marginal
        return ("median", m.median) if self.heavy_tailed else ("mean", m.mean)

    def is_far_from(self, centre: float) -> bool:
        """Would a reader take the MLE and a posterior's `centre` for different answers?"""
        m = self.marginal
        return APART * (m.upper - m.lower) < abs(centre - self.estimate.value) < math.inf

    @property
    def mark(self) -> theme.Mark:
        """How a figure shows that `centre`."""
        return theme.MEDIAN if self.heavy_tailed else theme.MEAN

    @property
    def keeps_a_long_tail(self) -> bool:
        """Whether the prior's tail is as long as a Cauchy's, on a side that the data leave open."""
        e, m = self.estimate, self.marginal
        below, above = m.median - m.lower, m.upper - m.median
        # These are 1 to 25 for a half-Cauchy, and 1 to 4.5 for an exponential.
        return (e.upper == math.inf and above > 12 * below) or (
            e.lower == -math.inf and below > 12 * above
        )

    @property
    def effective_draws(self) -> float:
        """The bulk ESS, or 0 where there is none."""
        return self.marginal.ess_bulk if self.marginal.ess_bulk > 0 else 0

    @property
    def estimates(self) -> tuple[float, ...]:
        """The MLE and the posterior median, each followed by the ends of its interval."""
        e, m = self.estimate, self.marginal
        return e.value, e.lower, e.upper, m.median, m.lower, m.upper

    def in_words(self) -> "Parameter":
        """Return the row under the name that the first page gives it."""
        return replace(self, estimate=replace(self.estimate, name=self.shown))

    def in_brief(self, null: float) -> "Parameter":
        """Return the row with the first page's digits. Its `null` is 1 if it is a ratio."""
        digits = brief(self.estimates, null, ratio=null == 1)
        return self if self.estimate.discrete else replace(self, precision=digits)

    def value(self, value: float) -> str:
        """Write a value that the parameter itself can take."""
        return exact(value, 6) if self.estimate.discrete else self.precision.number(value)

    def mle(self) -> str:
        """Write the MLE, which is exact at a boundary."""
        at_bound = self.estimate.status == "boundary"
        return exact(self.estimate.value, 6) if at_bound else self.value(self.estimate.value)

    def confidence_interval(self) -> str:
        """Write the confidence interval."""
        return self._interval(self.estimate.lower, self.estimate.upper)

    def credible_interval(self) -> str:
        """Write the credible interval."""
        return self._interval(self.marginal.lower, self.marginal.upper)

    def flat_interval(self) -> str:
        """Write the credible interval under flat priors, whose tail may be too long to sample."""
        m = self.marginal
        if m.long_tail:
            return f"about {Precision(digits=2).interval(m.flat_lower, m.flat_upper)} or more"
        return self._interval(m.flat_lower, m.flat_upper)

    def _interval(self, lower: float, upper: float) -> str:
        if not self.estimate.discrete:
            return self.precision.interval(lower, upper)
        return f"{self.value(lower)} only" if lower == upper else Precision().interval(lower, upper)


def trusted(findings: Findings) -> bool:
    """Return whether the main posterior exists and passed its checks."""
    return findings.posterior.sampling.status == "ok"


def parameters(findings: Findings, posterior: Posterior | None = None) -> list[Parameter]:
    """Return the parameters in the table's order, under the main posterior or another."""
    marginals = (posterior or findings.posterior).marginals
    rows = zip(findings.mle.estimates, marginals, strict=True)
    coefficients = set(findings.description.coefficients)
    partners = findings.description.interactions
    words = rows_in_words(findings.description, [e.name for e in findings.mle.estimates])
    short = labels(words)
    return [
        Parameter(
            i,
            short[i],
            e,
            m,
            *gaps(e, m),
            _precision(e, m),
            e.name in coefficients,
            partners.get(e.name, ()),
            words[i],
            baseline_words(findings.description, partners.get(e.name, ())),
        )
        for i, (e, m) in enumerate(rows)
    ]


def judged(rows: Sequence[Parameter]) -> list[Parameter]:
    """Leave out the group effects, which get no reading."""
    return [p for p in rows if p.estimate.status != "latent"] or list(rows)


def focus_rows(findings: Findings, rows: Sequence[Parameter]) -> list[Parameter]:
    """Return the focus's row, or its predictor's. A result in an earlier format has no focus."""
    focus, meanings = findings.focus, findings.description.meanings
    named = [focus.row] if focus else [test.parameter for test in findings.tests[:1]]
    if focus and not focus.is_row:
        named += [row for row, m in meanings.items() if m.predictor == focus.name and not m.ratio]
    usual = min(judged(rows), key=lambda p: (not p.coefficient, p.intercept))
    return [p for p in rows if p.name in named] or [usual]


def ranked(rows: Sequence[Parameter]) -> list[Parameter]:
    """Return the parameters with those that the prior affects most first."""

    def key(p: Parameter) -> tuple[float, ...]:
        # A quarter of an interval's width is about a standard error.
        shift = abs(p.prior_shift) / 4 if math.isnan(p.marginal.end_shift) else p.marginal.end_shift
        # Shifts too small to matter leave the table's order alone.
        size = shift if shift >= MATERIAL_END_SHIFT else 0
        # With no posterior to go by, a likelihood that has no peak is the thing to look at.
        peakless = p.estimate.status in ("boundary", "infinite", "unidentified")
        # Group effects and intercepts are seldom the point.
        latent, urgency = p.estimate.status == "latent", URGENCY.index(p.marginal.influence)
        return latent, urgency, p.intercept, not peakless, -size

    return sorted(rows, key=key)


def featured(rows: Sequence[Parameter], most: int) -> list[Parameter]:
    """Return the `most` most affected parameters, in the table's order."""
    return sorted(ranked(rows)[:most], key=lambda p: p.position)


def selection(shown: Sequence[Parameter], rows: Sequence[Parameter]) -> str:
    """Return the sentence that says which parameters are shown, if not all are."""
    if len(shown) == len(rows):
        return ""
    affected = any(p.marginal.influence not in ("data dominate", "unknown") for p in shown)
    choice = ", those that the prior affects most" if affected else ""
    return f"Shown are {len(shown)} of the {len(rows):,} parameters{choice}."


def most_disputed(findings: Findings, rows: Sequence[Parameter], most: int) -> list[Parameter]:
    """Return the parameters whose means differ most between sets of priors, in table order."""
    sound = [s for s in (findings.posterior, *findings.alternatives) if s.sampling.status == "ok"]

    def disagreement(p: Parameter) -> float:
        marginals = [s.marginals[p.position] for s in sound]
        means = [m.mean for m in marginals] or [0]
        return (max(means) - min(means)) / max((m.sd for m in marginals if m.sd > 0), default=1)

    return sorted(sorted(rows, key=disagreement, reverse=True)[:most], key=lambda p: p.position)


def _precision(e: Estimate, m: Marginal) -> Precision:
    if e.discrete:  # Only the mean and SD need rounding, and the intervals may have no width.
        return Precision.of((m.mean - 2 * m.sd, m.mean + 2 * m.sd))
    return Precision.of((e.lower, e.upper), (m.lower, m.upper))
