"""The focus as things to be said, such as "weight is 284 lower where smoker is yes"."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from scipy.special import expit

from mle_vs_bayes.render.comparison.focus import (
    SIGNS,
    effect_labels,
    effect_rows,
    gives_chances,
    leading_effects,
)
from mle_vs_bayes.render.comparison.parameters import Parameter, focus_rows, parameters
from mle_vs_bayes.render.comparison.ratios import overflows, ratio_name
from mle_vs_bayes.render.page.escaping import name, plain
from mle_vs_bayes.render.page.naming import coded_as_zero, compared, factors, shown
from mle_vs_bayes.render.page.numbers import Precision, brief, exact
from mle_vs_bayes.render.page.phrases import count, names
from mle_vs_bayes.results.comparison import Description, Effects, Findings, Meaning

# What a ratio multiplies, by the first word of its name. Any other is a ratio of means.
_MULTIPLIED = {
    "odds": "the odds of {} are",
    "rate": "the rate of {} is",
    "risk": "the chance of {} is",
    "geometric": "the geometric mean of {} is",
    "hazard": "the hazard is",
    "time": "the median of {} is",
}
# A credible end errs by up to this share of the interval's width.
CLOSE = 0.03
_POINTS = " percentage points"
NO_ESTIMATE = {
    "infinite": "The data alone give no finite estimate for {}, since the {} it is, the better "
    "they fit",
    "unidentified": "The data alone cannot pin down {}, since many values fit equally well",
    "latent": "There is no estimate of {} from the data alone, since it is a group effect",
    "unsupported": "This tool cannot give a maximum-likelihood estimate of {}",
    "failed": "The search for the maximum-likelihood estimate of {} failed",
}


@dataclass(frozen=True)
class Claim:
    """A row, and the words around its numbers.

    Attributes
    ----------
    subject, where
        What stands before the number, with its verb, and the phrases after it.
    scale, null
        What turns the row's values into the reader's, and its value when there is no effect.
    baseline
        For an interaction with a factor: the row that it adds to, and the two levels compared.
    of_chances
        Whether it compares probabilities.
    """

    row: Parameter
    subject: str
    kind: Literal["value", "difference", "ratio"] = "value"
    where: tuple[str, ...] = ()
    scale: Callable[[float], float] = float
    null: float = math.nan
    baseline: tuple[str, ...] = ()
    of_chances: bool = False

    @property
    def digits(self) -> Precision:
        if self.scale is float:
            return self.row.precision
        null = self.scale(0 if math.isnan(self.null) else self.null)
        return brief([*map(self.scale, self.row.estimates)], null, ratio=self.kind == "ratio")

    @property
    def centre(self) -> float:
        """The posterior's estimate. Only a median is the same on every scale."""
        plain_scale = self.scale is float and self.kind != "ratio"
        return self.row.centre[1] if plain_scale else self.row.marginal.median

    @property
    def apart(self) -> bool:
        """Has the prior moved an ordinary estimate so far that one number cannot lead both fits?"""
        e, m = self.row.estimate, self.row.marginal
        moved = m.influence not in ("data dominate", "unknown")
        far = moved and self.row.is_far_from(self.centre)
        outside = e.value < m.lower or e.value > m.upper
        return e.status == "ok" and not e.discrete and bool(far or outside)

    @property
    def in_points(self) -> bool:
        """Is it a difference between chances, which readers know in percentage points?"""
        return self.kind == "difference" and self.of_chances

    def amount(self, value: float) -> str:
        """Write one of the row's values, as in "284 lower" or "2.02 times as high"."""
        value = self.scale(value)
        if self.row.estimate.discrete or (
            self.row.estimate.status == "boundary"
            and value == self.row.estimate.value
            and self.kind == "value"
        ):
            return exact(value, 6)
        if self.kind == "difference":
            size = self._size(value) + _POINTS * self.in_points
            return f"{size} {'lower' if value < 0 else 'higher'}"
        return self.digits.number(value) + " times as high" * (self.kind == "ratio")

    def interval(self, lower: float, upper: float, beside: float = 0) -> str:
        """Write an interval, with no direction if it is all that of the estimate `beside` it."""
        low, high = sorted([self.scale(lower), self.scale(upper)])
        if self.kind != "difference":
            return self.digits.interval(low, high)
        if math.isnan(lower) or math.isnan(upper):
            return self._in_units.interval(self._unit * low, self._unit * high)
        if low < 0 < high:
            return f"{self._size(low)} lower to {self._size(high)} higher"
        ends = " to ".join(map(self._size, sorted([low, high], key=abs)))
        if beside and self.scale(beside) * (low + high) > 0:
            return ends
        return f"{ends} {'lower' if low < 0 else 'higher'}"

    @property
    def _unit(self) -> int:
        return 100 if self.in_points else 1

    @property
    def _in_units(self) -> Precision:
        place = self.digits.place
        return (
            replace(self.digits, place=place + 2)
            if self.in_points and place is not None
            else self.digits
        )

    def _size(self, difference: float) -> str:
        return self._in_units.number(self._unit * abs(difference))

    def says(self, value: float) -> str:
        return f"{self.subject} {self.amount(value)}{''.join(self.where)}"

    def tested(self, findings: Findings) -> tuple[float, str]:
        """Return the value to look for in the intervals, which is any that was tested, in words."""
        usual = 0 if math.isnan(self.null) else self.null
        value = next((t.null for t in findings.tests if t.parameter == self.row.name), usual)
        if value == self.null and self.kind != "value":
            return value, "“no difference”"
        return value, exact(self._unit * self.scale(value), 4) + _POINTS * self.in_points

    def after(self, first: "Claim") -> "Claim":
        """Leave out what the `first` claim has just said."""
        it = "the odds are" if self.subject.startswith("the odds") else "it is"
        where = tuple(phrase for phrase in self.where if phrase not in first.where)
        if self.where[:1] == first.where[:1]:
            if self.kind != first.kind:  # The same comparison, on another scale.
                where, it = (), f"as a {self.kind}, {it}"
            elif self.where[1:2] != first.where[1:2]:
                where = self.where[:1] + where
        same = plain(self.subject) == plain(first.subject)
        return replace(self, subject=it if same else self.subject, where=where)


def claims(findings: Findings, rows: Sequence[Parameter]) -> list[Claim]:
    """Return the focus's contrasts if it has them, and else its rows."""
    about, focus = findings.description, findings.focus
    effects = leading_effects(findings)
    if focus and effects and not (effects.index[-1] == "class" and focus.row in about.meanings):
        return contrast_claims(about, effects)
    return [row_claim(about, p) for p in focus_rows(findings, rows)]


def row_claim(about: Description, p: Parameter) -> Claim:
    """Say a row as the model declares it, or failing that by its name."""
    meaning = about.meanings.get(p.name, Meaning())
    p = p.in_brief(null=bool(meaning.ratio))
    if meaning.phrase:
        return Claim(
            p,
            f"{meaning.phrase} is",
            null=1 if meaning.ratio else 0 if meaning.effect else math.nan,
        )
    if p.coefficient and not about.plain_coefficients:
        scale = f" on the {about.link.replace('_', ' ')} scale"
        return Claim(
            p, f"the coefficient of {name(p.shown)}{p.condition} is", where=(scale,), null=0
        )
    ratio = (about.ratio or "geometric" * bool(about.log_base)) * p.coefficient
    parts = [about.meanings.get(row) for row in factors(p.name)] if p.coefficient else []
    baseline: tuple[str, ...] = ()
    if meaning.predictor:
        subject = _subject(about, about.response, meaning.ratio or ratio)
    elif len(parts) == 2 and all(
        m and (m.level or (m.step == 1 and not m.of_logarithm)) for m in parts
    ):
        inner, meaning = sorted(filter(None, parts), key=lambda m: bool(m.level))
        x, change = (
            name(shown(about, inner.predictor)),
            about.ratio or ("ratio" if ratio else "difference" if inner.level else "change"),
        )
        between = (
            f"between {x} {' and '.join(compared(about, inner))}"
            if inner.level
            else f"per unit of {x}"
        )
        change += " for" if ratio else " in"
        subject = f"the {change} {_response(about, about.response)} {between} is"
        own_row = factors(p.name)[parts.index(inner)]
        alone = about.interactions.get(own_row) == (meaning.predictor,)
        if alone and meaning.level and coded_as_zero(about, meaning.predictor) == meaning.reference:
            baseline = own_row, *compared(about, meaning)[::-1]
    else:
        return _by_name(about, p)

    size = math.log(2) / meaning.step if meaning.of_logarithm else math.copysign(1, meaning.step)
    size *= (about.log_base or 1) if ratio else 1
    own = {*p.partners, *(m.predictor for m in [meaning, *parts] if m)}
    where = (
        *_where(about, meaning, ratio=bool(ratio or meaning.ratio)),
        p.condition,
        _allowing(about, "adjusted for", [c for c in about.predictors if c not in own]),
    )
    if meaning.ratio:
        return Claim(p, subject, "ratio", where, null=1)
    if not ratio:
        claim = Claim(p, subject, "difference", where, null=0, baseline=baseline)
        chances = about.response.startswith("the chance of ")
        return replace(claim, scale=float if size == 1 else size.__mul__, of_chances=chances)
    if any(overflows(size * value) for value in p.estimates):
        return _by_name(about, p)
    return Claim(p, subject, "ratio", where, lambda value: _exp(size * value), 0, baseline)


def declared_ratio(findings: Findings, row: str) -> list[Claim]:
    """Return any other row that gives the same comparison as a ratio, as a hazard ratio does."""
    about = findings.description
    own = about.meanings.get(row, Meaning())
    same = [r for r, m in about.meanings.items() if m.ratio and replace(m, ratio="") == own]
    rows = [p for p in parameters(findings) if p.name in same[:1] and p.estimate.status == "ok"]
    found = [row_claim(about, p) for p in rows]
    if found and about.ratio == "time ratio":  # The hazard falls as times rise, which puzzles.
        times, risk = ("longer", "lower") if rows[0].estimate.value < 1 else ("shorter", "higher")
        why = f"{times} times mean a {risk} risk of the event at any moment"
        return [replace(found[0], subject=f"{why}: that risk, the hazard, is")]
    return found


def contrast_claims(about: Description, effects: Effects) -> list[Claim]:
    ratio, slope, found = effects.scale == "ratio", effects.scale == "slope", []
    others = [c for c in about.predictors if c not in (effects.by, effects.x)]
    averaged = (
        ", averaged over the fitted rows" if slope else _allowing(about, "averaged over", others)
    )
    chances = gives_chances(about, effects)
    averaged += ", at the same exposure" * about.has_offset
    for effect, p in zip(effects.rows, effect_rows(about, effects), strict=True):
        head, *rest = effect_labels(about, effects, effect)
        levels = str(effect.labels[0]).split(SIGNS.get(effects.scale))
        # The levels' own names may have the sign that stands between them.
        where: tuple[str, ...] = (f" for {name(head)}",)
        if not levels[2:]:
            meaning = Meaning("", effects.x, levels[0] * (not slope), levels[-1])
            where = _where(about, meaning, ratio=ratio)
        when = f" when {name(shown(about, effects.by))} is {rest[0]}" if effects.by else ""
        subject = _subject(about, effects.response, "geometric" * effects.geometric)
        if about.ratio == "time ratio" or (ratio and about.ratio == "rate ratio"):
            subject = _subject(about, about.response, about.ratio)
        if effects.index[-1] == "class":
            subject = _subject(about, f"{effects.response} = {effect.labels[-1]}", "risk")
        elif chances:
            subject = _subject(about, about.response, "risk")
        where = (*where, when, averaged)
        row = p.in_brief(null=0) if chances and not ratio else p
        claim = Claim(row, subject, "ratio" if ratio else "difference", where, null=int(ratio))
        found.append(replace(claim, of_chances=chances))
    return found


def _by_name(about: Description, p: Parameter) -> Claim:
    if p.coefficient and about.ratio and not any(map(overflows, p.estimates)):
        subject = f"the {ratio_name(p, about.ratio)} for {name(p.shown)}{p.condition} is"
        return Claim(p, subject, scale=_exp, null=0)
    if p.intercept and about.response and not (about.predictors or about.coefficients):
        typical = (" in a typical group",) * bool(about.groups and about.link != "identity")
        if about.link == "logit":
            return Claim(
                p,
                _subject(about, about.response, "risk"),
                where=typical,
                scale=lambda x: float(expit(x)),
            )
        if about.ratio in ("rate ratio", "mean ratio") or about.log_base:
            subject = _subject(about, about.response, about.ratio or "geometric")
            return Claim(p, subject, where=typical, scale=lambda x: _exp(x * (about.log_base or 1)))
        if about.link == "identity":
            return Claim(p, f"the mean of {name(shown(about, about.response))} is")
    subject = p.subject if p.coefficient else f"the estimate of {p.subject}"
    return Claim(p, f"{subject} is", null=0 if p.coefficient else math.nan)


def _subject(about: Description, response: str, ratio: str) -> str:
    if response.startswith("the ") and not ratio:
        return f"{_response(about, response)} is"
    words = _response(about, response.removeprefix("the chance of "))
    return _MULTIPLIED.get(ratio.partition(" ")[0], "on average, {} is").format(words)


def _response(about: Description, response: str) -> str:
    """A model may give its response as a phrase, such as "a higher rating", and not as a name."""
    words = shown(about, response)
    return words if response.startswith(("the ", "a ")) else name(words)


def _where(about: Description, meaning: Meaning, *, ratio: bool) -> tuple[str, ...]:
    x = name(shown(about, meaning.predictor))
    if meaning.level:
        level, reference = compared(about, meaning)
        return f" where {x} is {level}", f" {'as' if ratio else 'than'} where it is {reference}"
    if meaning.of_logarithm:
        return (f" for each doubling of {x}",)
    step = abs(meaning.step)
    return (
        f" for each extra unit of {x}"
        if step == 1
        else f" for each rise of {exact(step, 3)} in {x}",
    )


def _allowing(about: Description, how: str, others: Sequence[str]) -> str:
    if len(others) > 3:
        return f", {how} {count(len(others), 'other predictor')}"
    return f", {how} {names([shown(about, c) for c in others])}" if others else ""


def _exp(log: float) -> float:
    return math.inf if log > 0 and overflows(log) else math.exp(log)
