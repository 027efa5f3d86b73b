"""The figure in which the reader moves the focus's prior, as it stands before any script runs."""

import json
import math
import shlex

import numpy as np
from numpy.typing import ArrayLike

from mle_vs_bayes.render.comparison.parameters import Parameter, parameters
from mle_vs_bayes.render.comparison.ratios import overflows, ratio_name
from mle_vs_bayes.render.page.canvas import Window, ticks
from mle_vs_bayes.render.page.escaping import name, plain
from mle_vs_bayes.render.page.formats import to_json
from mle_vs_bayes.render.page.naming import row_words
from mle_vs_bayes.render.page.numbers import Precision, exact, percent
from mle_vs_bayes.render.page.phrases import sentences
from mle_vs_bayes.render.page.prior_control import Bar, PriorControl
from mle_vs_bayes.results.comparison import Findings
from mle_vs_bayes.results.movable_prior import MovablePrior

# The likelihood's height, as a share of the picture's. The rest is for a narrower posterior.
LIKELIHOOD_HEIGHT = 0.68
# The bins at each end that may hold a pole, and so do not set the picture's height.
RIM = 4
# The characters of ticks' labels that fit across a phone, with two between each pair.
TICK_ROOM = 44
METHOD = (
    "The posterior is the prior times the likelihood, rescaled. Any other parameters keep their "
    "priors, and this likelihood is averaged over them; the confidence interval uses no prior."
)


def prior_control(findings: Findings) -> PriorControl | None:
    """Return None where the curve was not traced."""
    if (curve := findings.movable_prior) is None:
        return None
    p = next(p for p in parameters(findings) if p.name == curve.row)
    e, m, window = p.estimate, p.marginal, curve.window
    ratio = ratio_name(p, findings.description.ratio) if p.coefficient else ""
    ratio = "" if any(map(overflows, window)) else ratio
    subject = f"the {ratio} for {name(p.shown)}{p.condition}" if ratio else p.subject

    top = max(curve.likelihood) / LIKELIHOOD_HEIGHT
    densities = max(top, *curve.prior[RIM:-RIM], *curve.posterior[RIM:-RIM])
    bars = {
        "prior": _bar(window, *curve.prior_interval),
        "posterior": _bar(window, m.lower, m.upper, m.median),
    }
    if e.lower < e.upper:
        bars["likelihood"] = _bar(window, e.lower, e.upper, e.value)
    null = None
    if math.isfinite(curve.null):
        null = _place(window, curve.null), exact(math.exp(curve.null) if ratio else curve.null, 6)
    marks = _ratio_ticks(window) if ratio else _ticks(window)
    # A prior's text needs quotes in a shell, and has nothing else that a shell would read.
    before, _, after = shlex.quote(f"{plain(p.name)}=()").rpartition("()")
    return PriorControl(
        curve=_for_script(curve, p, findings.mle.ci_prob, top, ratio=bool(ratio)),
        subject=subject,
        axis=(subject[4].upper() + subject[5:] if subject.startswith("the ") else subject)
        + (" (log scale)" if ratio else ""),
        scale=f" on the log of the {ratio}" if ratio else "",
        level=percent(findings.mle.ci_prob),
        last_bin=len(curve.prior) - 1,
        prior=_points(curve.prior, densities),
        likelihood=_points(curve.likelihood, top),
        posterior=_points(curve.posterior, densities),
        bars=bars,
        ticks=[(_place(window, value), label) for value, label in marks.items()],
        null=null,
        texts=_texts(curve, p, ratio=bool(ratio)),
        option=(before, after),
        key=repr(p.name),
        caption=sentences(_why_this_row(findings, p), METHOD),
    )


def _why_this_row(findings: Findings, p: Parameter) -> str:
    focus = findings.focus
    if not focus or focus.row == p.name:
        return ""
    derived = name(row_words(findings.description, focus.row))
    return f"There is no prior on {derived} itself, so this moves one that it rests on."


def _for_script(curve: MovablePrior, p: Parameter, level: float, top: float, *, ratio: bool) -> str:
    fields = "bounds", "nodes", "logs", "slopes", "levels_off", "width", "window", "prior_interval"
    values = {field: getattr(curve, field) for field in (*fields, "null")} | {
        "confidence": (p.estimate.lower, p.estimate.upper),
        "median": p.marginal.median,
        "level": level,
        "ratio": ratio,
        "bins": len(curve.prior),
        "rim": RIM,
        "top": top,
    }
    return json.dumps(json.loads(to_json(values)), separators=(",", ":"))


def _texts(curve: MovablePrior, p: Parameter, *, ratio: bool) -> dict[str, str]:
    with np.errstate(over="ignore"):
        numbers = [*p.estimates, *curve.prior_interval]
        _, low, high, median, lower, upper, *ends = np.exp(numbers).tolist() if ratio else numbers
    digits = Precision.of_ratios((low, high), (lower, upper)) if ratio else p.precision
    rough = (Precision.of_ratios if ratio else Precision.of)((ends[0], ends[1]))
    return {
        "prior": p.marginal.prior,
        "range": "improper" if math.isinf(np.ptp(curve.prior_interval)) else rough.interval(*ends),
        "confidence": digits.interval(low, high),
        "credible": digits.interval(lower, upper),
        "median": digits.number(median),
        "above": _percentage(curve.prob_above),
    }


def _percentage(share: float) -> str:
    """Write a share of the draws, which are too few for tenths of a percent."""
    return "over 99%" if share > 0.99 else "under 1%" if share < 0.01 else f"{share:.0%}"


def _place(window: Window, value: float) -> float:
    return round(100 * float(np.clip((value - window[0]) / (window[1] - window[0]), 0, 1)), 2)


def _bar(window: Window, lower: float, upper: float, at: float = math.nan) -> Bar:
    marked = window[0] <= at <= window[1]
    hidden = {"runs-left": lower < window[0], "runs-right": upper > window[1]}
    classes = [key for key, holds in (hidden | {"unmarked": not marked}).items() if holds]
    start, middle, end = (_place(window, x) for x in (lower, at if marked else lower, upper))
    return Bar(start, middle, end, " ".join(classes))


def _points(masses: ArrayLike, top: float) -> str:
    heights = 100 * np.minimum(np.divide(masses, top), 2)
    return " ".join(f"{i},{height:.3g}" for i, height in enumerate(heights.round(1)))


def _fit(marks: dict[float, str]) -> bool:
    return len(marks) * (2 + max(map(len, marks.values()), default=0)) <= TICK_ROOM


def _ticks(window: Window) -> dict[float, str]:
    return next(filter(_fit, (ticks(*window, most) for most in (8, 5, 3, 2))), {})


def _ratio_ticks(window: Window) -> dict[float, str]:
    """Return round ratios, by their logs."""
    first, last = np.divide(window, math.log(10))
    if last - first < 0.9:
        marks = _ticks((10**first, 10**last))
        return {math.log(value): label for value, label in marks.items()}
    if last - first > 5:
        powers = ticks(first, last, 6, whole=True)
        return {k * math.log(10): f"1e{label}" if k else "1" for k, label in powers.items()}
    decades = 10.0 ** np.arange(math.floor(first), math.ceil(last) + 1)
    for digits in ((1, 2, 5), (1, 3), (1,)):
        values = np.outer(decades, digits).ravel()
        marks = {math.log(v): exact(v) for v in values if 10**first <= v <= 10**last}
        if _fit(marks):
            break
    return marks
