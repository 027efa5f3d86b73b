"""P-values and Bayes factors as text."""

import math
from collections.abc import Iterable

from mle_vs_bayes.render.page.numbers import MISSING, exact, fixed, significant
from mle_vs_bayes.results.hypotheses import PValue

SMALLEST_P = 1e-300
# A larger Bayes factor tells a reader no more. The tables have its log.
LARGEST_FACTOR = 1_000_000
# Past this many degrees of freedom a t is a normal.
MOST_DOF = 1e7
# The conventional grades, after Jeffreys, by the least Bayes factor of each.
MODERATE = 3
_GRADES = {30: "very strong", 10: "strong", MODERATE: "moderate", 1: "weak"}


def p_number(p: float, alpha: float) -> str:
    """Write a p-value to two digits, or to as many as show which side of `alpha` it is on."""
    if not p >= SMALLEST_P:
        return MISSING if math.isnan(p) else f"< {significant(SMALLEST_P, 1)}"
    digits = next((d for d in range(2, 7) if float(f"{p:.{d}g}") != round(alpha, 12)), 2)
    return significant(float(f"{p:.{digits}g}"), digits)


def p_equals(p: float, alpha: float) -> str:
    return _equation("p", p_number(p, alpha))


def method(p: PValue) -> str:
    """Name the test behind a p-value, with its statistic."""
    value, dof = fixed(p.statistic), exact(round(p.dof, 1))
    match p.reference:
        case "t" if p.dof > MOST_DOF:
            return f"z = {value}"
        case "t":
            return f"t = {value} on {dof} df"
        case "F":
            return f"F = {value} on {dof} and {exact(round(p.denominator_dof, 1))} df"
        case "variance":
            return f"chi-square test of a variance, {value} on {dof} df"
        case "mixture":
            return (
                f"likelihood-ratio statistic {value}, against an equal mixture of chi-squares on "
                f"{exact(p.dof - 1)} and {dof} df"
            )
    return f"likelihood-ratio chi-square {value} on {dof} df"


def factor(log_factor: float) -> str:
    """Write the larger of a Bayes factor and its inverse, from its natural log."""
    if abs(log_factor) > math.log(LARGEST_FACTOR):
        return f"over {LARGEST_FACTOR:,}"
    digits = 2 if abs(log_factor) > 0.09 else 3
    rounded = float(f"{math.exp(abs(log_factor)):.{digits}g}")
    return f"{rounded:,.{digits - 1 if rounded < 10 else 0}f}"


def bayes_factor(log_factor: float) -> str:
    """Write a Bayes factor itself, from its natural log."""
    if abs(log_factor) > math.log(LARGEST_FACTOR):
        return f"{'> ' if log_factor > 0 else '< 1/'}{LARGEST_FACTOR:,}"
    if log_factor >= 0:
        return factor(log_factor)
    if log_factor < math.log(0.001):
        return f"1/{factor(log_factor)}"
    return significant(math.exp(log_factor), 2 if log_factor < -0.05 else 3)


def bayes_factor_equals(log_factor: float) -> str:
    return _equation("BF₁₀", bayes_factor(log_factor))


def _equation(symbol: str, number: str) -> str:
    return f"{symbol} {number}" if number[0] in "<>" else f"{symbol} = {number}"


def zellner_siow(scales: Iterable[float]) -> str:
    return f"Zellner–Siow prior (r = {' or '.join(significant(r) for r in scales)})"


def prior_for_testing(quantity: str) -> str:
    """Name the Zellner–Siow prior, to end a sentence, and say what it expects of a `quantity`."""
    return (
        "the conventional prior of Zellner and Siow (1980), at the scale of R's BayesFactor "
        f"package. It gives even odds that {quantity} is under r times the standard error that "
        "one observation would give, or one group if groups are compared."
    )


def grade(log_factor: float) -> str:
    return next(word for least, word in _GRADES.items() if abs(log_factor) >= math.log(least))
