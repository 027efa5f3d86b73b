"""The sentences on a test that both the verdict and the paragraph for a paper use."""

import math

import numpy as np
from scipy.special import ndtri

from mle_vs_bayes.render.comparison.hypotheses.tested import Tested
from mle_vs_bayes.render.page.evidence import factor
from mle_vs_bayes.render.page.numbers import Precision, percent, significant

# A ratio past a million no longer helps anyone to picture a prior.
LARGEST_PICTURED_LOG = math.log(1e6)


def one_sided(t: Tested) -> str:
    """Say so if the prior, and not the data, settles the direction."""
    if t.test.at_bound or not t.test.one_sided:
        return ""
    return f"The prior allows only values {t.side} {t.null}, so the direction is assumed."


def sceptic(t: Tested, whose: str = "whose prior SD is") -> str:
    """Say how narrow a prior around the null must be to keep the credible interval on it."""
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


def largest_bayes_factor(t: Tested) -> str:
    """Give the most evidence against the null that any Normal prior around it allows."""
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
