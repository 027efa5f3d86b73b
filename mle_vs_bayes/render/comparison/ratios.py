"""A coefficient's exponential, such as an odds ratio, written alike wherever it is quoted."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from mle_vs_bayes.render.comparison.parameters import Parameter
from mle_vs_bayes.render.page.numbers import LARGEST_LOG, Precision


class Quoted(NamedTuple):
    """The MLE and the posterior median as text, each with its interval."""

    mle: str
    confidence: str
    median: str
    credible: str

    @classmethod
    def of(cls, estimates: Iterable[float], digits: Precision) -> "Quoted":
        """Write six numbers in the order of `Parameter.estimates`."""
        mle, low, high, median, lower, upper = estimates
        likelihood = digits.number(mle), digits.interval(low, high)
        return cls(*likelihood, digits.number(median), digits.interval(lower, upper))


def ratio_name(p: Parameter, ratio: str) -> str:
    """An interaction's exponential compares two odds ratios, and is not one itself."""
    return f"ratio of {ratio}s" if ratio and re.search(r":(?![^\[]*\])", p.name) else ratio


def overflows(log: float) -> bool:
    """Is the exponential of a finite number beyond a float's range?"""
    return LARGEST_LOG < abs(log) < math.inf


def exponentiated(p: Parameter) -> Quoted | None:
    """Return the exponentials of a row's estimates, or None if any of them overflows."""
    if any(map(overflows, p.estimates)):
        return None
    _, low, high, _, lower, upper = ratios = [math.exp(log) for log in p.estimates]
    return Quoted.of(ratios, Precision.of_ratios((low, high), (lower, upper)))


def as_powers(p: Parameter) -> Quoted:
    """Return the exponentials unevaluated, as in "exp(812)"."""
    mle, low, high, median, lower, upper = (f"exp({p.value(log)})" for log in p.estimates)
    return Quoted(mle, f"{low} to {high}", median, f"{lower} to {upper}")
