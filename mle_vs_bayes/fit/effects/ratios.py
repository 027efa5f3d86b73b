"""Ratios of positive means. They are profiled in logs, where 0 is as far off as infinity."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
from scipy import optimize

from mle_vs_bayes.fit.effects.rows import AT_LIMIT
from mle_vs_bayes.fit.evidence.hypotheses.p_values import SEARCH_ERROR
from mle_vs_bayes.results.comparison import Curve, Estimate

# A log ratio this far out stands for the limit.
FAR = 25.0
UNDEFINED = "Both means are estimated as 0, so every ratio fits the data equally well."


def at_limits(traced: Estimate, deviance: Callable[[float], float], cutoff: float) -> Estimate:
    """Estimate a log ratio that runs off to infinity, by inverting its likelihood-ratio test.

    A trace would start far out on an asymptote, where it can lose its way.
    """
    deviance = cache(deviance)
    match [end for end in (-FAR, FAR) if traced.value / end > 1 or deviance(end) < SEARCH_ERROR]:
        case []:
            return traced
        case [level]:
            limit, end = level * np.inf, -level * np.inf
        case _:
            return Estimate(
                traced.name, "unidentified", lower=-np.inf, upper=np.inf, reason=UNDEFINED
            )

    def excess(at: float) -> float:
        return min(deviance(at) / cutoff, 2) - 1

    if excess(-level) > 0:
        end = optimize.brentq(excess, -FAR, FAR, xtol=1e-7)
        end = end if abs(excess(end)) < SEARCH_ERROR else np.nan
    lower, upper = (limit, end) if level < 0 else (end, limit)
    return Estimate(traced.name, "infinite", limit, lower=lower, upper=upper, reason=AT_LIMIT)


def exponentiated(log: Estimate) -> Estimate:
    """Turn the estimate of a log ratio into the ratio's."""
    logs = [log.value, log.lower, log.upper, *log.likelihood.x]
    with np.errstate(over="ignore"):
        value, lower, upper, *x = np.exp(logs).tolist()
    return replace(
        log,
        status="boundary" if value == 0 else log.status,
        value=value,
        se=value * log.se,
        lower=lower,
        upper=upper,
        likelihood=Curve(tuple(x), log.likelihood.y),
    )
