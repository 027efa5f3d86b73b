"""What each number of a test does and does not say."""

import math
from collections.abc import Iterator

from mle_vs_bayes.render.comparison.hypotheses.tested import Tested
from mle_vs_bayes.render.page.evidence import factor, grade, prior_for_testing
from mle_vs_bayes.render.page.numbers import exact, percent, significant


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
