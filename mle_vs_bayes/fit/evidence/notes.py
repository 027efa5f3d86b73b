"""The sentences that say why a test or a criterion has no value, or what it rests on."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import isfinite

from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.results.choice import Candidate
from mle_vs_bayes.results.hypotheses import HypothesisTest

NO_MLE = "There is no p-value, since the likelihood gives this row no estimate and no interval."
DISCRETE_P = "A discrete parameter has no p-value, as it has no confidence interval."
NO_BOUND = "There is no p-value, since the likelihood has no finite maximum."
NO_NULL_MAXIMUM = "There is no p-value, since the search for the best fit at the null failed."
VANISHES = (
    "There is no p-value: under the null the likelihood does not depend on {}, so the likelihood "
    "ratio is not chi-square, and the usual cutoff would reject too often."
)
AT_BOUND_P = (
    "At the end of the range, the chi-square makes the p-value up to twice what it should be."
)
IRREGULAR_P = "The maximum is not an ordinary peak, so the chi-square behind the p-value is rough."

NO_POSTERIOR = "There is no usable posterior."
MANY_STATES = "The discrete parameters have too many combinations to sum over."
ANGLE = "The evidence is not computed for a model with an angle, whose density repeats."
MIRROR_IMAGES = (
    "The likelihood has several equal peaks, as from relabelling, and the draws cover only one."
)
UNCHECKED_INTEGRAL = "The error of the integral over the group effects is unknown."
APPROXIMATE_INTEGRAL = (
    "It rests on an approximate integral over the group effects, whose error is not part of the "
    "Monte Carlo error."
)
NO_OVERLAP = "The posterior is too far from normal for its evidence to be estimated."

DERIVED = (
    "A derived quantity has no prior of its own to fix or replace, so it has no Bayes factor and "
    "no tipping point."
)
ON_LOG_ODDS = (
    "The prior for testing is on the log odds ratio, as in a logistic regression. A derived "
    "quantity has no tipping point."
)
LATENT = (
    "A group effect's distribution is part of the likelihood, so it has no Bayes factor and no "
    "tipping point."
)
TIED = (
    "Its prior is joint with other elements, so fixing it would change their priors too: there is "
    "no Bayes factor and no tipping point."
)
RESHAPED = (
    "The Potential {!r} reshapes its prior, and leaves that with an unknown total: there is no "
    "Bayes factor and no tipping point."
)
DISCRETE_TIPPING = "A discrete parameter cannot take a Normal prior, so it has no tipping point."
AT_BOUND = (
    "The null is at the end of the range, where no credible interval reaches, so there is no "
    "tipping point."
)
NEVER_TIPS = "The credible interval holds the null under any SD, so there is no tipping point."
ALWAYS_TIPS = (
    "The null is so near the end of the range that no credible interval holds it, so there is no "
    "tipping point."
)
NO_CURVE = (
    "The other parameters could not be integrated out accurately enough to find a tipping point."
)
NO_NULL_EVIDENCE = "There is no Bayes factor, since the null model's evidence could not be found."
NO_PARTNER = "There is no evidence that could be set against the other models'."
NO_DEFAULT_TEST = (
    "There is no Bayes factor, since the default one rests on a likelihood ratio that this row "
    "does not have."
)

IMPROPER = "the prior of {!r} is flat, so its height, and with it the evidence, is arbitrary"
POTENTIAL = "the Potential {!r} leaves the prior with an unknown total"
CONFINED = "a transform confines {!r}, which leaves its prior with an unknown total"
NO_CONSTANT = "PyMC leaves a constant out of the {} density"
CUSTOM = "the prior of {!r} is a custom density, which may not be normalised"


def no_default_prior(name: str, null: float, lower: float) -> str:
    prior = "HalfNormal(SD)" if null == lower == 0 else f"Normal({null:.12g}, SD)"
    return (
        "There is no Bayes factor, since the width of a default prior would decide it. To get one, "
        "give a prior whose SD is the size of departure that you would expect: "
        f"--prior {shlex.quote(f'{name}={prior}')}, or priors= in Python."
    )


def no_default_evidence(names: Sequence[str]) -> str:
    why = "There is no evidence, since the width of a default prior would decide it."
    return f"{why} {_give(names)}"


def no_integral(names: Sequence[str]) -> str:
    why = "There is no Bayes factor, since the other parameters could not be integrated out."
    return f"{why} {_give(names)}" if names else why


def _give(names: Sequence[str]) -> str:
    listed = ", ".join(map(repr, names[:6])) + (" and the rest" if names[6:] else "")
    return (
        f"To get one, give {'priors' if names[1:] else 'a prior'} for {listed}, with --prior "
        f"{shlex.quote(f'{names[0]}=...')} or priors= in Python."
    )


def rests_on_unchecked_integral(mle: MLEFit) -> bool:
    integration = mle.hierarchy and mle.hierarchy.integration
    return bool(integration and integration.method != "none" and not isfinite(integration.error))


def first(notes: Mapping[str, object]) -> str:
    """Return the first note whose condition holds, or nothing."""
    return next((text for text, holds in notes.items() if holds), "")


def noted[Result: (Candidate, HypothesisTest)](result: Result, note: str) -> Result:
    """Add a note, unless it is empty."""
    return replace(result, notes=(*result.notes, note)) if note else result


def caveat(mle: MLEFit) -> str:
    """Return what a Monte Carlo error leaves out, if anything."""
    integration = mle.hierarchy and mle.hierarchy.integration
    approximate = integration and integration.method != "none" and not integration.accurate
    return APPROXIMATE_INTEGRAL if approximate else ""
