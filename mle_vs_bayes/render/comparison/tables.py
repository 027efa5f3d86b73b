"""The report's tables, as text rounded for reading."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from mle_vs_bayes.render.comparison.parameters import Parameter, parameters, trusted
from mle_vs_bayes.render.comparison.ratios import (
    as_powers,
    exponentiated,
    overflows,
    ratio_name,
)
from mle_vs_bayes.render.page.document import Column, Table, fit_columns
from mle_vs_bayes.render.page.escaping import name
from mle_vs_bayes.render.page.naming import log_scale, retold
from mle_vs_bayes.render.page.numbers import (
    MISSING,
    Precision,
    brief,
    fixed,
    percent,
    probability,
    significant,
)
from mle_vs_bayes.render.page.phrases import (
    capitalised,
    names,
    remarks,
    sentences,
    subjects_by_remark,
)
from mle_vs_bayes.results.comparison import Estimate, Findings, Marginal, MaximumLikelihood

_NAME = Column("Parameter", numeric=False)
READING = Column("Reading", numeric=False)
POINTS = "A difference of 0.01 in a chance is one percentage point."
_MOST_REASONS = 8


class LikelihoodCells(NamedTuple):
    mle: str
    se: str
    interval: str


class PosteriorCells(NamedTuple):
    mode: str
    mean: str
    sd: str
    interval: str


def summary_table(findings: Findings, rows: Sequence[Parameter], caption: str = "") -> Table:
    """Return both fits of some parameters; the likelihood alone if there is no posterior."""
    level, status = percent(findings.mle.ci_prob), findings.posterior.sampling.status
    alone = "MLE", "SE", _likelihood_interval(rows, level)
    with_prior = "MAP", "Mean", "SD", f"{level} credible"
    posterior = f"Posterior: {'with prior' if status == 'ok' else 'NOT RELIABLE'}"
    columns = [_NAME, *fit_columns(alone, with_prior, posterior)]
    cells = [[p.name, *likelihood_cells(p), *posterior_cells(p), reading(p)] for p in rows]
    legend = "MLE: maximum-likelihood estimate. SE: its standard error."
    if findings.posterior.sampling.has_draws:
        legend += " MAP: the posterior's peak."
    if status == "failed":
        legend += " The posterior's numbers are not reliable."
    notes = _notes(findings, rows)
    table = Table(sentences(caption, legend), [*columns, READING], cells, notes, paired=True)
    if not findings.posterior.sampling.has_draws:
        table = table.without("posterior")
    return table if status == "ok" else table.without(READING)


def answer_table(findings: Findings, rows: Sequence[Parameter], caption: str = "") -> Table:
    """Return the first page's table: each fit's estimate and interval, as ratios where they are."""
    about, level = findings.description, percent(findings.mle.ci_prob)
    interval = _likelihood_interval(rows, level)
    columns = [_NAME, *fit_columns(["Estimate", interval], ["Estimate", f"{level} credible"])]
    cells, with_ratios = [], False
    declared = {row for row, meaning in about.meanings.items() if meaning.ratio}
    effects = declared.union(about.coefficients)
    for p in sorted(rows, key=lambda p: bool(about.ratio) and p.name not in effects):
        label = p.shown
        if about.ratio and p.coefficient and not any(map(overflows, p.estimates)):
            mle, low, high, median, lower, upper = ratios = [*map(math.exp, p.estimates)]
            e = replace(p.estimate, value=mle, lower=low, upper=high)
            m = Marginal(p.name, mean=median, lower=lower, upper=upper)
            q = replace(p, estimate=e, marginal=m, precision=brief(ratios, 1, ratio=True))
            label, with_ratios = f"{label} ({ratio_name(p, about.ratio)})", True
        else:
            is_ratio = p.name in declared
            q = p.in_brief(null=is_ratio)
            if is_ratio and not p.heavy_tailed:
                q = replace(q, marginal=replace(p.marginal, mean=p.marginal.median))
                with_ratios = True
            label += log_scale(about) * (p.coefficient or p.intercept)
        ours, theirs = likelihood_cells(q), posterior_cells(q)
        cells.append([label, ours.mle, ours.interval, theirs.mean, theirs.interval, reading(p)])
    legend = "The maximum-likelihood estimate, and the posterior mean"
    legend += " (for ratios, the median)." if with_ratios else "."
    if not trusted(findings):
        legend = "The maximum-likelihood estimate. There is no usable posterior."
    notes = _notes(findings, [p.in_words() for p in rows])
    if about.response.startswith("the chance of "):
        notes.append(POINTS)
    table = Table(sentences(legend, caption), [*columns, READING], cells, notes, paired=True)
    return table if trusted(findings) else table.without("posterior").without(READING)


def _likelihood_interval(rows: Sequence[Parameter], level: str) -> str:
    return "Likelihood range" if all(p.estimate.discrete for p in rows) else f"{level} confidence"


def likelihood_cells(p: Parameter) -> LikelihoodCells:
    """Return the MLE (or its status, where that is news), its standard error and its interval."""
    e = p.estimate
    mle = {
        "ok": p.mle(),
        "infinite": p.mle(),
        "boundary": f"{p.mle()} (boundary)",
        "approximate": f"{p.mle()} (approx.)",
    }
    se = p.precision.spread(e.se)
    return LikelihoodCells(mle.get(e.status, e.status), se, p.confidence_interval())


def posterior_cells(p: Parameter) -> PosteriorCells:
    """Return the MAP, the mean (or the median, marked), the SD and the credible interval."""
    m = p.marginal
    mean, sd = p.precision.number(m.mean), p.precision.spread(m.sd)
    if p.heavy_tailed:
        mean, sd = f"{p.precision.number(m.median)} (median)", MISSING
    return PosteriorCells(p.value(m.mode), mean, sd, p.credible_interval())


def reading(p: Parameter) -> str:
    """Return the verdict on one parameter, in two words."""
    if p.estimate.status == "latent":
        return ""
    if p.marginal.borderline and p.marginal.influence in ("data dominate", "prior matters"):
        return "borderline"
    return "not compared" if p.marginal.influence == "unknown" else p.marginal.influence


def _notes(findings: Findings, rows: Sequence[Parameter]) -> list[str]:
    notes = remarks((p.name, p.estimate.reason) for p in rows)
    if len(notes) > _MOST_REASONS:
        notes[_MOST_REASONS:] = ["The reasons for the other parameters are in influence.csv."]
    if discrete := [p.name for p in rows if p.estimate.discrete and p.estimate.likelihood.x]:
        notes.append(
            f"{names(discrete)}: a discrete parameter has no standard error, and in place of a "
            "confidence interval it has the range of values with a high likelihood, which carries "
            "no guarantee of coverage."
        )
    notes += _interactions(rows) + _lopsided(rows) * trusted(findings)
    if heavy := [p.name for p in rows if p.heavy_tailed]:
        notes.append(f"{names(heavy)}: the tails are too long for a posterior mean and SD.")
    if any("?" in p.confidence_interval() for p in rows):
        notes.append("A question mark is an end of an interval that the search failed to find.")
    about = findings.description
    derived = "; ".join(f"{name(row)} = {text}" for row, text in about.derived.items())
    # How the data were read, such as which label is the event, decides what the numbers mean.
    read = sentences(
        *(retold(about, note) for note in about.notes), derived and f"Derived: {derived}."
    )
    return [*filter(None, [read]), *notes, *findings.posterior.notes]


def _lopsided(rows: Sequence[Parameter]) -> list[str]:
    """Say how the data can dominate where the two estimates are far apart."""
    cleared = [p for p in rows if reading(p) == "data dominate" and not p.estimate.discrete]
    apart = [p.name for p in cleared if p.is_far_from(p.centre[1])]
    note = (
        f"{names(apart)}: the estimates differ because the MLE is the one value that fits best, "
        "and the posterior averages over all that the data allow. The prior is not the cause, "
        "since flat priors give nearly the same credible interval."
    )
    return [note] * bool(apart)


def _interactions(rows: Sequence[Parameter]) -> list[str]:
    sharing = subjects_by_remark((p.name, p.condition) for p in rows)
    return [
        f"{names(members)}: part of an interaction, so it holds only{condition} (the reference "
        "level, or 0 as the formula codes it), and is not the overall effect."
        for condition, members in sharing.items()
    ][:_MOST_REASONS]


def ratio_table(findings: Findings, rows: Sequence[Parameter]) -> Table:
    """Return the coefficients' exponentials, such as odds ratios."""
    level, ratio = percent(findings.mle.ci_prob), findings.description.ratio
    fits = fit_columns(["MLE", f"{level} confidence"], ["Median", f"{level} credible"])
    columns = [Column("Term", numeric=False), *fits]
    cells = [[p.name, *(exponentiated(p) or as_powers(p))] for p in rows]
    caption = (
        f"{capitalised(ratio)}s: the exponential of each coefficient. It multiplies the "
        f"{ratio.removesuffix(' ratio')} when the term rises by one and the others stay fixed"
        f"{', within one group' * bool(findings.hierarchy)}, so 1 is no effect."
    )
    table = Table(caption, columns, cells, _interactions(rows), paired=True)
    return table if trusted(findings) else table.without("posterior")


def flat_table(rows: Sequence[Parameter], level: str, caption: str = "") -> Table:
    """Return each credible interval with the priors and without them."""
    group = f"{level} credible interval"
    columns = [_NAME, Column("Flat priors", group=group), Column("These priors", group=group)]
    cells = [
        [p.name, p.flat_interval(), p.credible_interval(), fixed(p.marginal.end_shift), reading(p)]
        for p in rows
    ]
    legend = sentences("What the priors do to the intervals.", caption)
    note = "Each end has Monte Carlo error, so the end shift may not match their difference."
    return Table(legend, [*columns, Column("End shift"), READING], cells, [note])


def gap_table(rows: Sequence[Parameter], caption: str = "") -> Table:
    """Return the gap between MLE and posterior mean, taken apart."""
    parts = ("Prior shift", "Shape shift", "Monte Carlo error")
    columns = [
        _NAME,
        *(Column(h, group="In standard errors") for h in parts),
        Column("Width ratio"),
    ]
    cells = [
        [
            p.name,
            fixed(p.prior_shift, signed=True),
            fixed(p.shape_shift, signed=True),
            fixed(p.marginal.mcse / p.estimate.se) if p.estimate.se > 0 else MISSING,
            fixed(p.width_ratio),
        ]
        for p in rows
    ]
    note = "The width ratio is the credible interval's width over the confidence interval's."
    if any(math.isnan(p.prior_shift) for p in rows):
        note += " A shift needs an MLE with a standard error, and a MAP."
    return Table(sentences("What separates the two fits.", caption), columns, cells, [note])


def sensitivity_table(rows: Sequence[Parameter], caption: str = "") -> Table:
    """Return the power-scaling sensitivities."""
    columns = [_NAME, Column("To the prior"), Column("To the likelihood")]
    cells = [
        [
            p.name,
            fixed(p.marginal.prior_sensitivity, 3),
            fixed(p.marginal.likelihood_sensitivity, 3),
        ]
        for p in rows
    ]
    return Table(sentences("Power-scaling sensitivity.", caption), columns, cells)


def diagnostics_table(rows: Sequence[Parameter], caption: str = "") -> Table:
    """Return the sampler's checks for each parameter."""
    headings = ("R-hat", "Bulk ESS", "Tail ESS", "Monte Carlo error")
    cells = [
        [
            p.name,
            fixed(p.marginal.r_hat, 3),
            fixed(p.marginal.ess_bulk, 0),
            fixed(p.marginal.ess_tail, 0),
            significant(p.marginal.mcse, 2),
        ]
        for p in rows
    ]
    legend = (
        "R-hat is near 1 when the chains agree. ESS is the number of independent draws that they "
        "are worth. The Monte Carlo error is that of the posterior mean."
    )
    return Table(sentences(caption, legend), [_NAME, *map(Column, headings)], cells)


def discrete_table(p: Parameter, mle: MaximumLikelihood) -> Table:
    """Return Bayes' rule for a discrete parameter, value by value, with the columns' totals."""
    curve, m = p.estimate.likelihood, p.marginal
    # Beyond this the likelihood itself is too small, or too large, for a float.
    peak = math.exp(mle.log_likelihood) if abs(mle.log_likelihood) < 600 else math.nan
    raw = [peak * y for y in curve.y]
    prior = dict(zip(m.prior_curve.x, m.prior_curve.y, strict=True))
    posterior = dict(zip(m.probabilities.x, m.probabilities.y, strict=True))
    cells = [
        [
            p.value(x),
            probability(prior.get(x, 0) if prior else math.nan),
            significant(likelihood),
            significant(relative),
            probability(posterior.get(x, 0) if posterior else math.nan),
        ]
        for x, relative, likelihood in zip(curve.x, curve.y, raw, strict=True)
    ]
    prior_total, posterior_total = (
        significant(sum(column.get(x, 0) for x in curve.x)) if column else MISSING
        for column in (prior, posterior)
    )
    cells.append(["Total", prior_total, significant(sum(raw)), "", posterior_total])
    columns = [
        Column(p.name, numeric=False),
        Column("Prior"),
        Column("Likelihood", fit="likelihood"),
        Column("Relative", fit="likelihood"),
        Column("Posterior", fit="posterior"),
    ]
    note = (
        f"Prior and posterior are probabilities over the values of {name(p.name)}, so each sums "
        "to 1. The likelihoods need not: each says how probable the same data are under a "
        "different value."
    )
    if len(mle.estimates) > 1:
        note += " The other parameters are refitted at each value."
    if abs(sum(raw) - 1) < 0.005:
        note += " That they sum to 1 here does not make them probabilities of the values."
    return Table(
        f"Each value of {name(p.name)}, before and after the data.", columns, cells, [note]
    )


def prior_sets_table(findings: Findings, rows: Sequence[Parameter], caption: str = "") -> Table:
    """Return the one likelihood and the posterior under each set of priors."""
    sets = [(s, parameters(findings, s)) for s in findings.alternatives]
    cells = []
    for p in rows:
        # The rows of one parameter share their digits.
        fits: list[Estimate | Marginal] = [
            p.estimate,
            p.marginal,
            *(s.marginals[p.position] for s in findings.alternatives),
        ]
        precision = (
            p.precision
            if p.estimate.discrete
            else Precision.of(*((f.lower, f.upper) for f in fits))
        )
        alone = likelihood_cells(replace(p, precision=precision))
        cells.append([p.shown, "Likelihood alone", alone.mle, alone.interval, "", "", "", ""])
        for posterior, others in sets:
            q = replace(others[p.position], precision=precision)
            fit = [MISSING, MISSING, MISSING, MISSING, posterior.sampling.status]
            if posterior.sampling.status == "ok":
                summary = posterior_cells(q)
                fit = [
                    summary.mean,
                    summary.interval,
                    fixed(q.prior_shift, signed=True),
                    fixed(q.marginal.end_shift),
                    reading(q),
                ]
            cells.append(["", posterior.name, *fit, q.marginal.prior])
    columns = [
        _NAME,
        Column("Priors", numeric=False),
        Column("Estimate"),
        Column(f"{percent(findings.mle.ci_prob)} interval"),
        Column("Prior shift"),
        Column("End shift"),
        READING,
        Column("Its prior", numeric=False),
    ]
    legend = (
        "The MLE with its confidence interval, then each posterior's mean with its credible "
        "interval. The prior shift is in standard errors, and the end shift is a share of the "
        "flat-prior interval's width."
    )
    notes = [f"{name(s.name)}: {s.sampling.problem}" for s, _ in sets if s.sampling.problem]
    return Table(sentences(legend, caption), columns, cells, notes)
