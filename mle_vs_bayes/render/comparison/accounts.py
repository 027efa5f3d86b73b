"""The sentences about one parameter: what the data alone say, and what the prior added."""

import math

from mle_vs_bayes.render.comparison.parameters import Parameter
from mle_vs_bayes.render.page.escaping import name
from mle_vs_bayes.render.page.numbers import exact, fixed, probability, significant
from mle_vs_bayes.render.page.phrases import capitalised, count, names, sentences, series
from mle_vs_bayes.results.comparison import Description

SENSITIVE = 0.05  # ArviZ's threshold for power-scaling sensitivity.


def account(p: Parameter, level: str) -> str:
    """Return a paragraph on a parameter that the data do not settle alone."""
    status, influence = p.estimate.status, p.marginal.influence
    if influence == "unknown" or p.estimate.discrete:
        return both_fits(p, level)
    if status == "ok":
        return sentences(both_fits(p, level), _effect(p), _conflict(p))
    decides = "Only the prior singles out an estimate"
    if status != "unidentified" and _bounded(p):
        decides = "The prior decides where in that range the estimate falls"
        if not p.estimate.lower <= p.marginal.mean <= p.estimate.upper:
            decides = "The prior takes the estimate outside that range"
    return sentences(likelihood(p, level), f"{decides}: {_posterior(p, level)}.", _conflict(p))


def both_fits(p: Parameter, level: str) -> str:
    """Return the likelihood's answer, then the posterior's."""
    if p.estimate.discrete and p.marginal.probabilities.x:
        return sentences(likelihood(p, level), _discrete_posterior(p))
    return f"{likelihood(p, level)} With the prior, {_posterior(p, level)}."


def likelihood(p: Parameter, level: str) -> str:
    """Return what the data alone say."""
    e, subject = p.estimate, name(p.name)
    bound = (
        f" They still bound it on one side ({level} confidence interval {p.confidence_interval()})."
        if _bounded(p)
        else ""
    )
    match e.status:
        case "ok" if e.discrete:
            return _discrete_likelihood(p)
        case "ok" | "approximate":
            interval = f"{level} confidence interval {p.confidence_interval()}"
            if math.isnan(e.lower) and math.isnan(e.upper):
                interval = "no confidence interval was found"
            return f"The data alone put {subject} at {p.mle()} ({interval})."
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
        case "unsupported" | "latent":
            return f"This tool cannot give a maximum-likelihood estimate of {subject}."
        case "failed":
            return f"The search for the maximum-likelihood estimate of {subject} failed."


def _bounded(p: Parameter) -> bool:
    """Whether an MLE at a limit has an interval with a finite far end."""
    e = p.estimate
    return any(math.isfinite(end) and end != e.value for end in (e.lower, e.upper))


def _posterior(p: Parameter, level: str) -> str:
    mean = p.precision.number(p.marginal.mean)
    return f"the posterior mean is {mean} ({level} credible interval {p.credible_interval()})"


def _effect(p: Parameter) -> str:
    """Give the evidence that the prior matters."""
    clauses = []
    if abs(p.prior_shift) >= 0.1:
        way = "up" if p.prior_shift > 0 else "down"
        size = fixed(abs(p.prior_shift), 1 if abs(p.prior_shift) >= 1 else 2)
        peak = p.value(p.marginal.mode)
        clauses.append(f"the prior moves the peak {way} by {size} standard errors, to {peak}")
    if math.isinf(p.estimate.upper - p.estimate.lower):
        clauses.append("only the prior closes the interval's open end")
    elif p.width_ratio < 0.9:
        share = significant(100 * p.width_ratio, 2)
        clauses.append(f"the credible interval is {share}% as wide as the confidence interval")
    if len(clauses) < 2 and p.marginal.prior_sensitivity >= SENSITIVE:
        clauses.append("the posterior responds to small changes in the prior's strength")
    text = "; ".join(clauses)
    return f"{capitalised(text)}." if text else ""


def _conflict(p: Parameter) -> str:
    if p.marginal.influence != "conflict":
        return ""
    # The chance is only an approximation, so the sentence gives no number to quote.
    if p.marginal.conflict_p >= 0.001:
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


def rows_left_out(about: Description) -> str:
    """Say which rows neither fit saw, or nothing if they saw all."""
    summaries = list(about.summary_rows)
    missing = about.rows_dropped - len(summaries)
    parts = [f"{count(missing, 'row')} with missing values"] if missing else []
    if summaries:
        parts.append(f"{count(len(summaries), 'summary row')}: {names(summaries)}")
    used = count(about.rows_used, "row")
    return f"Both fits use the same {used}, and leave out {series(parts)}." if parts else ""
