"""The sentences about a tested value: each number's meaning, and why they may part."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from mle_vs_bayes.render.comparison import accounts
from mle_vs_bayes.render.comparison.parameters import Parameter, parameters, trusted
from mle_vs_bayes.render.comparison.ratios import Quoted, exponentiated, overflows, ratio_name
from mle_vs_bayes.render.page.escaping import name
from mle_vs_bayes.render.page.evidence import (
    MODERATE,
    bayes_factor,
    factor,
    grade,
    method,
    p_equals,
    p_number,
    prior_for_testing,
    zellner_siow,
)
from mle_vs_bayes.render.page.numbers import (
    Precision,
    exact,
    percent,
    probability,
    significant,
)
from mle_vs_bayes.render.page.phrases import count, names, sentences, series
from mle_vs_bayes.results.comparison import Findings
from mle_vs_bayes.results.hypotheses import HypothesisTest

MOST_IN_VERDICT = 2
# A ratio past a million no longer helps anyone to picture a prior.
LARGEST_PICTURED_LOG = math.log(1e6)
# A smaller change in a Bayes factor may be only the error of its closed form.
LEAST_LOG_CHANGE = math.log(1.5)


@dataclass(frozen=True)
class Tested:
    """A test beside its row of the table. `ratio` names the row's exponential, if anything does.

    `scaled_priors` says that the model's default priors took their widths from the data.
    """

    test: HypothesisTest
    row: Parameter
    ci_prob: float
    ratio: str
    scaled_priors: bool

    @property
    def null(self) -> str:
        return exact(self.test.null)

    @property
    def alpha(self) -> float:
        return 1 - self.ci_prob

    @property
    def p(self) -> str:
        return p_number(self.test.p.value, self.alpha).replace("<", "under")

    @property
    def has_direction(self) -> bool:
        """Is the side in question? Not if the range or the prior allows only one."""
        test = self.test
        return not (test.at_bound or test.one_sided or math.isnan(test.prob_above))

    @property
    def side(self) -> str:
        return "above" if self.test.prob_above >= self.test.prob_below else "below"

    @property
    def least_tail(self) -> float:
        """The smallest probability worth writing. A share of the draws has no far tail."""
        return 0.01 if self.test.from_draws else 0.001

    @property
    def far_out(self) -> bool:
        """Is the smaller side under `least_tail`, beyond the draws' own error?"""
        tail = 1 - max(self.test.prob_above, self.test.prob_below)
        return tail < self.least_tail * (0.3 if self.test.from_draws else 1)

    @property
    def chance(self) -> str:
        """The posterior probability of the likelier side."""
        chance, least = max(self.test.prob_above, self.test.prob_below), self.least_tail
        if self.far_out:
            return f"over {1 - least:g}"
        return f"about {min(chance, 0.99):.2f}" if self.test.from_draws else probability(chance)

    @property
    def favoured(self) -> str:
        """What the Bayes factor leans towards."""
        if self.test.log_bf10 < 0:
            return "the null"
        effect = self.row.coefficient and self.test.null == 0
        return "an effect" if effect else f"a value other than {self.null}"

    @property
    def evidence(self) -> str:
        log_bf = self.test.log_bf10
        return f"BF₁₀ = {bayes_factor(log_bf)}, {grade(log_bf)} evidence for {self.favoured}"

    def prior(self, on: str = "") -> str:
        """Name the prior behind the Bayes factor."""
        marginal, default, width = self.row.marginal, self.test.default, self.test.prior_width
        if default:
            cauchy = f", here a Cauchy{on} around {self.null} with scale {significant(width, 2)}"
            return f"the default {zellner_siow([default.r])}{cauchy * math.isfinite(width)}"
        kind = "the default prior" if marginal.default_prior else "the prior"
        return f"{kind} {marginal.prior}{on}" if marginal.prior else "the model's priors"


def tested(findings: Findings) -> list[Tested]:
    rows = {p.name: p for p in parameters(findings)} if findings.tests else {}
    level, ratio = findings.mle.ci_prob, findings.description.ratio
    scaled = findings.description.priors_from_data
    return [
        Tested(t, p, level, ratio_name(p, ratio) if p.coefficient else "", scaled)
        for t in findings.tests
        for p in [rows[t.parameter]]
    ]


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
            _one_sided(t),
            _disagreement(t),
            _intervals_disagree(t) if trusted(findings) else "",
            _default_prior(t),
            _sceptic(t),
        )
    if rest := len(every[MOST_IN_VERDICT:]):
        yield f"The table of tests has {count(rest, 'more null')}."


def _results(t: Tested) -> list[str]:
    found, p = [], t.test.p
    if math.isfinite(p.value):
        binomial = f" ({p_number(p.exact, t.alpha)} by the exact binomial test)"
        found.append(f"the p-value is {t.p}{binomial * math.isfinite(p.exact)}")
    if t.has_direction:
        found.append(f"the posterior probability that it is {t.side} {t.null} is {t.chance}")
    return found


def _bayes_factor(t: Tested) -> str:
    if math.isfinite(t.test.log_bf10):
        return f"The Bayes factor is {t.evidence}, under {t.prior()}."
    if strongest := _strongest(t):
        return f"It has no default Bayes factor. {strongest}"
    return ""


def _one_sided(t: Tested) -> str:
    if t.test.at_bound or not t.test.one_sided:
        return ""
    return f"The prior allows only values {t.side} {t.null}, so the direction is assumed."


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


def _sceptic(t: Tested, whose: str = "whose prior SD is") -> str:
    sd, null = t.test.tipping_sd, t.test.null
    if math.isnan(sd):
        return ""
    if t.row.estimate.lower <= null <= t.row.estimate.upper:
        return (
            "A Normal prior around the null takes the credible interval off it if its SD is over "
            f"{significant(sd, 2)}, though the confidence interval includes it."
        )
    text = f"A sceptic {whose} below {significant(sd, 2)} would remain unconvinced"
    reach = float(ndtri((1 + t.ci_prob) / 2)) * sd
    if not (t.ratio and abs(null) + reach < LARGEST_PICTURED_LOG):
        return f"{text}."
    ends = math.exp(null - reach), math.exp(null + reach)
    ratio = f"{'an' if t.ratio.startswith('odds') else 'a'} {t.ratio}"
    return (
        f"{text}: that SD gives {percent(t.ci_prob)} prior probability to {ratio} from "
        f"{Precision.of_ratios(ends).interval(*ends)}."
    )


def for_a_paper(t: Tested, findings: Findings) -> str:
    """Return the whole result in one paragraph that stands by itself."""
    e, m, test, level = t.row.estimate, t.row.marginal, t.test, percent(t.ci_prob)
    subject, null, scale = t.row.subject, t.null, "it"
    centre, estimated = "median", e.status == "ok" and not e.discrete
    quoted = Quoted.of(t.row.estimates, t.row.precision)
    if t.ratio and not overflows(test.null) and (ratios := exponentiated(t.row)):
        centre, estimated = f"median {t.ratio}", e.status in ("ok", "infinite")
        subject, scale = f"the {t.ratio} for {name(t.row.name)}", f"the log {t.ratio}"
        quoted, null = ratios, exact(math.exp(test.null), 4)

    # In a paper it is "p = 0.03", unless the parameter has that name.
    p = f"a p-value of {t.p}" if t.row.name == "p" else p_equals(test.p.value, t.alpha)
    result = f"{p} ({method(test.p)})" if math.isfinite(test.p.value) else ""
    if math.isfinite(test.p.exact):
        result += f"; the exact binomial test gave {p_number(test.p.exact, t.alpha)}"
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
        _one_sided(t),
        weighed,
        _strongest(t),
        _sceptic(t, f"whose prior on {scale} is Normal around the null with an SD"),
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


def _strongest(t: Tested) -> str:
    if not (t.test.sceptics and t.test.sceptics.log_bf10):
        return ""
    # The default prior comes with its own priors on the other parameters. The bound covers both.
    largest = t.test.default.largest if t.test.default else math.nan
    if (strongest := float(np.nanmax([*t.test.sceptics.log_bf10, largest]))) < 0.01:
        return "No Normal prior centred on the null, of any width, takes the Bayes factor above 1."
    return (
        "Over Normal priors of every width that are centred on the null, the Bayes factor BF₁₀ is "
        f"at most about {factor(strongest)}."
    )


def meanings(t: Tested) -> Iterator[tuple[str, str]]:
    """Yield the name of each number that there is, with what it does and does not say."""
    test, subject = t.test, t.row.subject
    if math.isfinite(test.p.value):
        yield "The p-value.", _p_meaning(t)
    if t.has_direction:
        yield (
            "The probability of the direction.",
            f"Given the data, the model and the priors, the probability that {subject} is "
            f"{t.side} {t.null} is {t.chance}. It is not the probability that there is an effect"
            + (
                "."
                if t.row.estimate.discrete
                else f": this prior gives exactly {t.null} no probability at all, so only the "
                "side is in question."
            ),
        )
    if math.isfinite(test.log_bf10):
        free = "this model with its priors"
        if test.default:
            free = f"this model with the prior for testing on {subject}"
        models = [free, f"the same model with {subject} fixed at {t.null}"]
        likelier, other = models if test.log_bf10 > 0 else models[::-1]
        yield (
            "The Bayes factor.",
            f"The data are {factor(test.log_bf10)} times as probable under {likelier} as under "
            f"{other}. BF₁₀ is above 1 when they favour other values, and below 1 when they favour "
            f"the null. By a common convention this is {grade(test.log_bf10)} evidence. It is not "
            "the odds that the null is true: it multiplies whatever odds you held before. It "
            "depends on the prior's width even when the estimate does not, since a wider prior "
            "spends more of its probability on values that the data rule out.",
        )
    if test.default:
        yield (
            "The prior for testing.",
            "The default prior for estimating is wide so that it leaves the estimate alone, and "
            "that width would decide a Bayes factor. So the Bayes factor, and nothing else here, "
            f"uses {prior_for_testing('the departure from the null')} A prior that you give is "
            "used in its place.",
        )
    if math.isfinite(test.tipping_sd):
        yield (
            "The tipping point.",
            f"Give {subject} a Normal prior centred on {t.null}, and leave the other priors as "
            f"they are. The {percent(t.ci_prob)} credible interval just reaches {t.null} when "
            f"that prior's SD is {significant(test.tipping_sd, 2)}, and includes it under any "
            "smaller SD. Whether so narrow a prior is reasonable depends on what is known of the "
            "subject, and not on these data.",
        )


def _p_meaning(t: Tested) -> str:
    p = t.test.p
    about = "" if t.p.startswith("under") else " roughly"
    link = (
        f"The null is at the end of the range, so the usual cutoff is too strict: the confidence "
        f"interval can reach {t.null} when p is under {exact(t.alpha, 6)}."
        if p.reference == "mixture"
        else f"It is under {exact(t.alpha, 6)} just when the confidence interval excludes {t.null}."
    )
    return (
        f"If {t.row.subject} were {t.null} and the model true, data at least this far from what "
        f"that predicts would have a probability of{about} {t.p}. It is not the probability that "
        f"the null is true, and it says nothing of an effect's size. {link}"
    )
