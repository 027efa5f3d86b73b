"""The verdict on a tested value, and why its p-value and its Bayes factor may part."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mle_vs_bayes.render.comparison.hypotheses.remarks import (
    largest_bayes_factor,
    one_sided,
    sceptic,
)
from mle_vs_bayes.render.comparison.hypotheses.tested import Tested, tested
from mle_vs_bayes.render.comparison.parameters import trusted
from mle_vs_bayes.render.page.escaping import name
from mle_vs_bayes.render.page.evidence import MODERATE, p_number
from mle_vs_bayes.render.page.numbers import exact
from mle_vs_bayes.render.page.phrases import count, sentences, series
from mle_vs_bayes.results.comparison import Findings

MOST_IN_VERDICT = 2
# A smaller change in a Bayes factor may be only the error of its closed form.
LEAST_LOG_CHANGE = math.log(1.5)


def verdict_paragraphs(findings: Findings) -> Iterator[str]:
    """Yield the verdict's paragraph on each of the first tests."""
    every = tested(findings)
    for t in every[:MOST_IN_VERDICT]:
        parts = _results(t)
        if not (parts or math.isfinite(t.test.log_bf10)):
            yield f"There is no test of {name(t.row.name)} = {t.null}. {t.test.note}"
            continue
        results = series(parts) or "there is no p-value"
        yield sentences(
            f"For the null {name(t.row.name)} = {t.null}, {results}.",
            t.test.p.note,
            _bayes_factor(t),
            one_sided(t),
            _disagreement(t),
            _intervals_disagree(t) if trusted(findings) else "",
            _default_prior(t),
            sceptic(t),
        )
    if rest := len(every[MOST_IN_VERDICT:]):
        yield f"The table of tests has {count(rest, 'more null')}."


def _results(t: Tested) -> list[str]:
    found, p = [], t.test.p
    if math.isfinite(p.value):
        binomial = f" ({p_number(p.exact, t.alpha)} by {p.exact_test})"
        found.append(f"the p-value is {t.p}{binomial * math.isfinite(p.exact)}")
    if t.has_direction:
        found.append(f"the posterior probability that it is {t.side} {t.null} is {t.chance}")
    return found


def _bayes_factor(t: Tested) -> str:
    if math.isfinite(t.test.log_bf10):
        return f"The Bayes factor is {t.evidence}, under {t.prior()}."
    if strongest := largest_bayes_factor(t):
        return f"It has no default Bayes factor. {strongest}"
    return ""


def _disagreement(t: Tested) -> str:
    """Explain a p-value and a Bayes factor that seem to say different things."""
    log_bf, level = t.test.log_bf10, exact(t.alpha, 6)
    if not math.isfinite(t.test.p.value + log_bf):
        return ""
    rejects, decisive = t.test.p.value < t.alpha, abs(log_bf) >= math.log(MODERATE)
    if cause := _other_priors(t):
        return cause
    if rejects and decisive and log_bf < 0:
        cause = (
            "This is Lindley's paradox: the prior is so much wider than the likelihood that most "
            "of the values that it allows predict them worse still."
            if _is_too_wide(t)
            else "The Bayes factor says that the values that this prior favours predict them "
            "worse still."
        )
        return (
            f"The p-value rejects the null at the {level} level while the Bayes factor supports "
            "it, and both are right. The p-value says that such data are unusual if the null is "
            f"true. {cause}"
        )
    if rejects and not decisive:
        return (
            f"The p-value rejects the null at the {level} level, yet the Bayes factor is weak. The "
            "p-value sets the null against the value that fits best, and the Bayes factor against "
            "an average over the prior, which includes values that fit badly."
        )
    if not rejects and decisive and log_bf > 0:
        return (
            f"The p-value does not reject the null at the {level} level, yet the Bayes factor is "
            "against the null: the priors favour values that predict these data well, and the "
            "p-value takes no account of that."
        )
    if not rejects and decisive:
        return (
            "A p-value can only fail to reject the null. The Bayes factor supports it, but only "
            "against this prior."
        )
    return ""


def _other_priors(t: Tested) -> str:
    """Name the priors that were given for other parameters, if they change the conclusion."""

    def conclusion(log_bf: float) -> float:
        return np.sign(log_bf) * (abs(log_bf) >= math.log(MODERATE))

    log_bf, without = t.test.log_bf10, t.test.default.without_given if t.test.default else math.nan
    if not abs(log_bf - without) > LEAST_LOG_CHANGE or conclusion(log_bf) == conclusion(without):
        return ""
    return (
        "The priors that were given for other parameters decide this: without them it would be "
        f"{replace(t, test=replace(t.test, log_bf10=without)).evidence}."
    )


def _is_too_wide(t: Tested) -> bool:
    """Is the prior's width the cause, and not its place? Then one around the null does the same."""
    test, curve = t.test, t.test.sceptics
    if test.default:
        return True
    if not (curve and curve.log_bf10 and test.prior_width > 0):
        return False
    centred = np.interp(math.log(test.prior_width), np.log(curve.sd), curve.log_bf10)
    return bool(centred < 0 and test.log_bf10 > centred - math.log(MODERATE))


def _intervals_disagree(t: Tested) -> str:
    """The headline already says so of 0."""
    e, m, null = t.row.estimate, t.row.marginal, t.test.null
    if null == 0 or t.test.at_bound or math.isnan(t.test.p.value + e.upper - e.lower):
        return ""
    if (holds := e.lower <= null <= e.upper) == (m.lower <= null <= m.upper):
        return ""
    first, second = ("includes", "excludes") if holds else ("excludes", "includes")
    cause = ": the priors have moved it" if m.moved else ""
    return (
        f"The confidence interval {first} {t.null}, and the credible interval {second} it{cause}."
    )


def _default_prior(t: Tested) -> str:
    """For a model of the user's own with our priors for estimating, or a result saved with them."""
    marginal = t.row.marginal
    wide = t.scaled_priors and marginal.default_prior and not marginal.prior.startswith("Uniform")
    if t.test.default or not (wide and math.isfinite(t.test.log_bf10)):
        return ""
    return (
        "That Bayes factor depends on the width of a default prior, which stands for nobody's "
        "knowledge: set your own before you quote it."
    )
