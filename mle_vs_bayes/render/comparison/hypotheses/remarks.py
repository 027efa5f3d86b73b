"""A test in the verdict's few words, and at length: why its p-value and Bayes factor may part."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from mle_vs_bayes.render.comparison.hypotheses.tested import Tested
from mle_vs_bayes.render.page.evidence import LARGEST_FACTOR, MODERATE, factor, p_equals, p_number
from mle_vs_bayes.render.page.numbers import Precision, exact, percent, significant
from mle_vs_bayes.render.page.phrases import sentences

# A smaller change in a Bayes factor may be only the error of its closed form.
LEAST_LOG_CHANGE = math.log(1.5)
# A ratio past a million no longer helps anyone to picture a prior.
LARGEST_PICTURED_LOG = math.log(1e6)


def in_brief(t: Tested, null: str = "") -> str:
    """Give the p-value and the Bayes factor. `null` has words for it, if its row needs no name."""
    p, parts = t.test.p, []
    other = "a difference" if null.startswith("“") else f"a value other than {null or t.null}"
    evidence = (
        t.evidence.replace(f"a value other than {t.null}", other)
        if math.isfinite(t.test.log_bf10)
        else ""
    )
    if null.startswith("“"):  # "No effect" would overstate what an interaction's row tests.
        evidence = evidence.replace("no effect", "no difference").replace("an effect", other)
    null = null or f"{t.null} for {t.row.subject}"
    if math.isfinite(p.value):
        exactly = f" ({p_number(p.exact, t.alpha)} by {p.exact_test})" * math.isfinite(p.exact)
        parts.append(
            (f"the p-value is {t.p}" if t.row.name == "p" else p_equals(p.value, t.alpha)) + exactly
        )
    if math.isfinite(t.test.log_bf10):
        prior = "the default prior for testing" if t.test.default else t.prior()
        parts.append(f"the Bayes factor is {evidence}, under {prior}")
    if not parts:
        return f"There is no test of a null of {null}. {t.test.note}"
    assumed = t.test.one_sided and not t.test.at_bound
    return sentences(
        f"Against a null of {null}, {'; '.join(parts)}.",
        p.note,
        f"The prior allows only values {t.side} {t.null}, so the direction is assumed." * assumed,
        _other_priors(t) or _default_prior(t),
        _disagreement(t) * _opposed(t),
    )


def at_length(t: Tested) -> str:
    return sentences(
        in_brief(t), _disagreement(t) * (not _opposed(t)), _largest_bayes_factor(t), _sceptic(t)
    )


def _sceptic(t: Tested) -> str:
    """Say how narrow a prior around the null must be to keep the credible interval on it."""
    sd, null = t.test.tipping_sd, t.test.null
    if math.isnan(sd):
        return ""
    if t.row.estimate.lower <= null <= t.row.estimate.upper:
        return (
            "A Normal prior around the null takes the credible interval off it if its SD is over "
            f"{significant(sd, 2)}, though the confidence interval includes it."
        )
    text = f"A sceptic whose prior SD is below {significant(sd, 2)} would remain unconvinced"
    reach = float(ndtri((1 + t.ci_prob) / 2)) * sd
    if not (t.ratio and abs(null) + reach < LARGEST_PICTURED_LOG):
        return f"{text}."
    ends = math.exp(null - reach), math.exp(null + reach)
    ratio = f"{'an' if t.ratio.startswith('odds') else 'a'} {t.ratio}"
    return (
        f"{text}: that SD gives {percent(t.ci_prob)} prior probability to {ratio} from "
        f"{Precision.of_ratios(ends).interval(*ends)}."
    )


def _largest_bayes_factor(t: Tested) -> str:
    """Give the most evidence against the null that any Normal prior around it allows."""
    if not (t.test.sceptics and t.test.sceptics.log_bf10):
        return ""
    # The default prior comes with its own priors on the other parameters. The bound covers both.
    largest = t.test.default.largest if t.test.default else math.nan
    if (strongest := float(np.nanmax([*t.test.sceptics.log_bf10, largest]))) < 0.01:
        return "No Normal prior centred on the null, of any width, takes the Bayes factor above 1."
    size = "can be" if strongest > math.log(LARGEST_FACTOR) else "is at most about"
    return (
        "Over Normal priors of every width that are centred on the null, the Bayes factor BF₁₀ "
        f"{size} {factor(strongest)}."
    )


def _opposed(t: Tested) -> bool:
    """Does the Bayes factor clearly take the other side from the p-value?"""
    opposite = t.test.log_bf10 * (-1 if t.test.p.value < t.alpha else 1)
    return opposite >= math.log(MODERATE)


def _disagreement(t: Tested) -> str:
    """Explain a p-value and a Bayes factor that seem to say different things."""
    log_bf, level = t.test.log_bf10, exact(t.alpha, 6)
    if not math.isfinite(t.test.p.value + log_bf) or _other_priors(t):
        return ""
    rejects, decisive = t.test.p.value < t.alpha, abs(log_bf) >= math.log(MODERATE)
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
