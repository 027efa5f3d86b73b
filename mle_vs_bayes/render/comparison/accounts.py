"""The sentences about one parameter: what the data alone say, and what the prior added."""

import math

from mle_vs_bayes.render.comparison.parameters import Parameter
from mle_vs_bayes.render.comparison.ratios import exponentiated, ratio_name
from mle_vs_bayes.render.page.escaping import name
from mle_vs_bayes.render.page.numbers import exact, fixed, probability, significant
from mle_vs_bayes.render.page.phrases import capitalised, count, names, sentences, series
from mle_vs_bayes.results.comparison import (
    CLEAR_SHIFT,
    CLEAR_WIDTH,
    MATERIAL_END_SHIFT,
    Description,
    holds_zero,
)

# With fewer degrees of freedom, doubt about a variance rules the ends of an interval.
FEW_DEGREES = 20


def account(p: Parameter, level: str, priors: str = "the prior") -> str:
    """Return a paragraph on a parameter that the data do not settle alone."""
    e, m = p.estimate, p.marginal
    if e.discrete:
        return sentences(both_fits(p, level, priors), _SWITCH if m.switches else "", _conflict(p))
    if m.influence == "unknown":
        return sentences(both_fits(p, level, priors), _unmeasured(p))
    if e.status in ("ok", "approximate") or m.influence == "prior matters":
        fits = both_fits(p, level, priors)
        if change := _change(p, level, priors):
            fits = sentences(change, likelihood(p, level), f"{capitalised(_centre(p))}.")
        return sentences(fits, _pull(p), _unmeasured(p), _conflict(p))
    decides = "Only the prior singles out an estimate"
    if e.status != "unidentified" and _bounded(p):
        decides = "The prior decides where in that range the estimate falls"
        if not e.lower <= p.centre[1] <= e.upper:
            decides = "The prior takes the estimate outside that range"
    flat = (
        f"Flat priors would give {p.flat_interval()}."
        if m.end_shift >= MATERIAL_END_SHIFT and not m.others_kept
        else ""
    )
    return sentences(
        likelihood(p, level), f"{decides}: {_posterior(p, level)}.", flat, _conflict(p)
    )


def both_fits(p: Parameter, level: str, priors: str = "the prior") -> str:
    """Return the likelihood's answer, then the posterior's."""
    if p.estimate.discrete and p.marginal.probabilities.x:
        return sentences(likelihood(p, level), _discrete_posterior(p))
    return f"{likelihood(p, level)} With {priors}, {_posterior(p, level)}."


def likelihood(p: Parameter, level: str) -> str:
    """Return what the data alone say."""
    e, subject = p.estimate, p.subject
    interval = f"{level} confidence interval {p.confidence_interval()}"
    bound = f" They still bound it on one side ({interval})." if _bounded(p) else ""
    match e.status:
        case "ok" if e.discrete:
            return _discrete_likelihood(p)
        case "ok" | "approximate":
            if math.isnan(e.lower) and math.isnan(e.upper):
                interval = "no confidence interval was found"
            about = "about " if e.status == "approximate" else ""
            return f"The data alone put {subject} at {about}{p.mle()} ({interval})."
        case "boundary" if e.discrete:
            return f"The data alone favour {subject} beyond {p.mle()}, where its prior stops."
        case "boundary":
            return f"The data alone push {subject} to the edge of its range, {p.mle()}.{bound}"
        case "infinite":
            way = "larger" if e.value > 0 else "lower"
            return (
                f"The data alone give no finite estimate of {subject}: the {way} it is, the "
                f"better they fit.{bound}"
            )
        case "unidentified":
            return (
                f"The data alone cannot pin down {subject}: many values fit equally well, though "
                "it may still be constrained in combination with other parameters."
            )
        case "latent":
            return f"{capitalised(subject)} is a group effect, which has no MLE."
        case "unsupported":
            return f"This tool cannot give a maximum-likelihood estimate of {subject}."
        case "failed":
            return f"The search for the maximum-likelihood estimate of {subject} failed."


def disputes_zero(p: Parameter) -> bool:
    """Does one fit's interval hold zero, and not the other's?"""
    e, m = p.estimate, p.marginal
    known = not (e.discrete or math.isnan(e.upper - e.lower) or e.status == "unidentified")
    return known and holds_zero(e.lower, e.upper) != holds_zero(m.lower, m.upper)


def zero(p: Parameter, under: str) -> str:
    """Say that the two intervals disagree about zero, and why."""
    includes = holds_zero(p.estimate.lower, p.estimate.upper)
    first, second = ("includes", "excludes") if includes else ("excludes", "includes")
    too_close = ", but it is too close to call: an end is within Monte Carlo error of 0"
    shape = "the likelihood's shape"
    if p.estimate.dof < FEW_DEGREES:
        shape = "that the two allow differently for SDs that are poorly known"
    cause = {
        "prior": ", and the prior is the cause",
        "shape": f"; the cause is {shape}, for flat priors would do the same",
        "near": too_close,
        "noise": too_close,
        "kept": f", perhaps because of the prior of {names(p.marginal.others_kept)}",
        "": "",
    }[p.marginal.zero]
    return (
        f"The two fits disagree about zero{under}: for {p.subject} the confidence interval "
        f"{first} 0 and the credible interval {second} it{cause}."
    )


def as_ratio(p: Parameter, ratio: str) -> str:
    """Give a coefficient's exponential, such as an odds ratio."""
    finite = all(map(math.isfinite, p.estimates))
    if not (ratio and p.coefficient and finite and (quoted := exponentiated(p))):
        return ""
    return (
        f"Its {ratio_name(p, ratio)} is {quoted.mle} ({quoted.confidence}) from the data alone, "
        f"and the posterior median is {quoted.median} ({quoted.credible})."
    )


def default_prior(p: Parameter) -> str:
    """Say that a prior is only a default, and how to replace it."""
    text = p.marginal.prior
    return (
        f"The prior of {p.subject}, {text}, is this tool's default and stands for nobody's "
        f'knowledge. To set your own, put your numbers in --prior "{p.name}={text}", or in '
        "Python's priors=."
    )


_SWITCH = (
    "It decides which other parameters are in use, so that probability rests on how widely their "
    "priors are spread, however many data there are."
)


def _bounded(p: Parameter) -> bool:
    """Whether an MLE at a limit has an interval that stops short of the range's other end."""
    e = p.estimate
    beyond = not e.likelihood.x or e.likelihood.x[0] < e.lower or e.likelihood.x[-1] > e.upper
    return beyond and any(math.isfinite(end) and end != e.value for end in (e.lower, e.upper))


def _posterior(p: Parameter, level: str) -> str:
    return f"{_centre(p)} ({level} credible interval {p.credible_interval()})"


def _centre(p: Parameter) -> str:
    kind, value = p.centre
    return f"the posterior {kind} is {p.precision.number(value)}"


def _change(p: Parameter, level: str, priors: str) -> str:
    """Say what the priors did to the credible interval."""
    m = p.marginal
    if not m.moved:
        return ""
    but = f", but for that of {names(m.others_kept)}," if m.others_kept else ""
    across = ""
    if m.zero == "prior":
        across = ", which takes it " + ("across 0" if holds_zero(m.lower, m.upper) else "off 0")
    elif m.zero == "near":
        across = ", and whether that takes an end across 0 is too close to call"
    return (
        f"Under flat priors{but} the {level} credible interval for {p.subject} would be "
        f"{p.flat_interval()}; {priors} make{'s' * (priors == 'the prior')} it "
        f"{p.credible_interval()}{across}."
    )


def _pull(p: Parameter) -> str:
    """Say what else shows the prior's hand."""
    clauses = []
    if abs(p.prior_shift) >= CLEAR_SHIFT:
        way = "up" if p.prior_shift > 0 else "down"
        size = fixed(abs(p.prior_shift), 1 if abs(p.prior_shift) >= 1 else 2)
        peak = p.value(p.marginal.mode)
        clauses.append(f"the prior moves the peak {way} by {size} standard errors, to {peak}")
    if p.marginal.prior_kept and math.isinf(p.estimate.upper - p.estimate.lower):
        clauses.append("only the prior closes the interval's open end")
    elif 0 < p.width_ratio < CLEAR_WIDTH:
        share = significant(100 * p.width_ratio, 2)
        clauses.append(f"the credible interval is {share}% as wide as the confidence interval")
    return f"{capitalised('; '.join(clauses))}." if clauses else ""


def _unmeasured(p: Parameter) -> str:
    m = p.marginal
    if m.others_kept and m.end_shift < MATERIAL_END_SHIFT:
        return (
            f"The prior of {names(m.others_kept)} may be why the fits differ: a flat one would "
            "leave the posterior improper, so it cannot be taken away."
        )
    if not m.prior_kept:
        return ""
    return "A flat prior would leave its posterior improper, so its prior cannot be taken away."


def _conflict(p: Parameter) -> str:
    e, m = p.estimate, p.marginal
    if m.influence != "conflict":
        return ""
    # The chance is only an approximation, so the sentence gives no number to quote.
    if m.lower > e.upper or m.upper < e.lower:
        odds = "The two intervals do not overlap"
    elif m.conflict_p >= 0.001:
        odds = "An MLE this far out was unlikely under the prior"
    else:
        odds = "The MLE lies where the prior all but ruled it out"
    return f"{odds}, so check both the prior and the data before quoting either fit."


def _discrete_likelihood(p: Parameter) -> str:
    curve, subject = p.estimate.likelihood, name(p.name)
    rivals = [(y, x) for x, y in zip(curve.x, curve.y, strict=True) if x != p.estimate.value]
    opening = f"The data alone favour {subject} = {p.mle()}"
    if not rivals:
        return f"{opening}."
    relative, rival = max(rivals)
    if relative < 1e-300:
        return f"{opening}: its likelihood dwarfs that of every other value."
    if math.isclose(relative, 1):
        return f"The data alone fit {subject} = {p.mle()} and {p.value(rival)} equally well."
    ratio = exact(1 / relative, 3) if relative < 0.99 else "barely more than 1"
    return f"{opening}: its likelihood is {ratio} times that of the runner-up, {p.value(rival)}."


def _discrete_posterior(p: Parameter) -> str:
    m, mle = p.marginal, p.estimate.value
    posterior = dict(zip(m.probabilities.x, m.probabilities.y, strict=True))
    prior = dict(zip(m.prior_curve.x, m.prior_curve.y, strict=True))
    best = max(posterior, key=posterior.__getitem__)
    winner = f"most probable value is {p.value(best)}, at {probability(posterior[best])}"
    if mle not in prior:
        return f"With the prior, the {winner}."
    change = (
        f"The probability of {p.mle()} goes from {probability(prior[mle])} under the prior to "
        f"{probability(posterior.get(mle, 0))} under the posterior"
    )
    return f"{change}." if best == mle else f"{change}, whose {winner}."


def rows_left_out(about: Description, fits: str = "Both fits") -> str:
    """Say which rows neither fit saw, or nothing if they saw all."""
    summaries = list(about.summary_rows)
    missing = about.rows_dropped - len(summaries)
    parts = [f"{count(missing, 'row')} with missing values"] if missing else []
    if summaries:
        parts.append(f"{count(len(summaries), 'summary row')}: {names(summaries)}")
    used = count(about.rows_used, "row")
    return f"{fits} use the same {used}, and leave out {series(parts)}." if parts else ""
