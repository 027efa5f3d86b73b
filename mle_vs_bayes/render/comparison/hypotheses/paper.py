"""A test's whole result as a paragraph that can go into a paper."""

import math
import re

from mle_vs_bayes.render.comparison import accounts
from mle_vs_bayes.render.comparison.hypotheses.remarks import (
    largest_bayes_factor,
    one_sided,
    sceptic,
)
from mle_vs_bayes.render.comparison.hypotheses.tested import Tested
from mle_vs_bayes.render.comparison.parameters import trusted
from mle_vs_bayes.render.comparison.ratios import Quoted, exponentiated, overflows
from mle_vs_bayes.render.page.escaping import name
from mle_vs_bayes.render.page.evidence import method, p_equals, p_number
from mle_vs_bayes.render.page.numbers import exact, percent
from mle_vs_bayes.render.page.phrases import names, sentences, series
from mle_vs_bayes.results.comparison import Findings


def for_a_paper(t: Tested, findings: Findings) -> str:
    """Return the whole result in one paragraph that stands by itself."""
    e, m, test, level = t.row.estimate, t.row.marginal, t.test, percent(t.ci_prob)
    subject, null, scale = t.row.subject, t.null, "it"
    centre, estimated = "median", e.status == "ok" and not e.discrete
    quoted = Quoted.of(t.row.estimates, t.row.precision)
    if t.ratio and not overflows(test.null) and (ratios := exponentiated(t.row)):
        centre, estimated = f"median {t.ratio}", e.status in ("ok", "infinite")
        subject, scale = (
            f"the {t.ratio} for {name(t.row.name)}{t.row.condition}",
            f"the log {t.ratio}",
        )
        quoted, null = ratios, exact(math.exp(test.null), 4)

    # In a paper it is "p = 0.03", unless the parameter has that name.
    p = f"a p-value of {t.p}" if t.row.name == "p" else p_equals(test.p.value, t.alpha)
    result = f"{p} ({method(test.p)})" if math.isfinite(test.p.value) else ""
    if math.isfinite(test.p.exact):
        result += f"; {test.p.exact_test} gave {p_number(test.p.exact, t.alpha)}"
    first, against = accounts.likelihood(t.row, level), t.null  # Both on the row's own scale.
    terms = findings.description.coefficients if t.row.coefficient else ()
    word = re.compile(rf"(?<![\w.]){re.escape(t.row.name)}(?![\w.\[])")
    containing = [term for term in terms if term != t.row.name and word.search(term)]
    if estimated:
        against = null
        held = ", with the other terms held fixed," * (len(terms) > 1 and not containing)
        first = (
            f"By maximum likelihood, {subject}{held} was {quoted.mle} ({level} confidence "
            f"interval {quoted.confidence})."
        )
    first = sentences(
        first,
        f"It also enters the model through {names(containing)}, so this is its effect only where "
        "the variables there are 0 or at their reference levels."
        if containing
        else "",
        result and f"Against the null value of {against}, the test gave {result}.",
        test.p.note,
    )
    weighed = _weighed(t, scale, exactly=findings.mle.residual_dof is not None)
    if not trusted(findings):
        return sentences(first, weighed)

    kind = "the default prior" if m.default_prior else "the prior"
    others = [
        f"{term.text} on {name(term.name)}"
        for term in findings.description.terms
        if term.role == "prior" and term.name != t.row.name
    ]
    few = 0 < len(others) <= 2 and len(findings.mle.estimates) == len(others) + 1
    beside = f", with {series(others)}" if few else ""
    under = f"Under {kind} {m.prior} on {scale}{beside}" if m.prior else "Under the model's priors"
    direction = f", and the probability that it is {t.side} {null} was {t.chance}"
    return sentences(
        first,
        f"{under}, the posterior {centre} was {quoted.median} ({level} credible interval "
        f"{quoted.credible}){direction if t.has_direction else ''}.",
        one_sided(t),
        weighed,
        largest_bayes_factor(t),
        sceptic(t, f"whose prior on {scale} is Normal around the null with an SD"),
    )


def _weighed(t: Tested, scale: str, *, exactly: bool) -> str:
    """The Bayes factor, with all that it takes to repeat it."""
    if not math.isfinite(t.test.log_bf10):
        return ""
    if not (default := t.test.default):
        return f"Under the same priors, the Bayes factor was {t.evidence}."
    others = "noninformative priors on the other parameters"
    if default.given_priors:
        others = "on other parameters the given priors, or else noninformative ones"
    found = ""
    if default.separated:
        found = "It was approximated by averaging the profile likelihood over that prior."
    elif (default.given_priors or not exactly) and not t.test.log_bf10_mcse:
        found = (
            f"It was approximated from the likelihood ratio, with a sample size of "
            f"{exact(round(default.units, 1))} (Held, Sabanés Bové and Gravestock, 2015)."
        )
    on = "" if scale == "it" else f" on {scale}"
    return sentences(
        f"The Bayes factor was {t.evidence}. It used {t.prior(on)}, and {others}.", found
    )
