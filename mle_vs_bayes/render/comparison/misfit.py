"""What the checks on the model found, what that does to both fits, and what to do about it."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from mle_vs_bayes.render.page.document import Block, Column, Paragraph, Table
from mle_vs_bayes.render.page.escaping import name, plain
from mle_vs_bayes.render.page.numbers import exact, fixed, significant
from mle_vs_bayes.render.page.phrases import (
    capitalised,
    count,
    names,
    sentences,
    series,
    subjects_by_remark,
)
from mle_vs_bayes.results.fit_checks import FitCheck, FitChecks, Kind

MOST_TOLD = 2

_WIDER = {
    "Poisson": "the negative-binomial model (pm.NegativeBinomial in a model of your own)",
    "Geometric": "pm.NegativeBinomial",
    "Binomial": "pm.BetaBinomial",
}
_ZERO_INFLATED = ("Poisson", "Binomial", "NegativeBinomial")


@dataclass(frozen=True)
class _Account:
    """A flagged check as a clause for the headline, and as whole sentences."""

    clause: str
    finding: str
    effect: str
    remedy: str


def misfit_clause(fit: FitChecks) -> str:
    """Return a clause for the verdict's headline, with no capital or full stop; or nothing."""
    accounts = _accounts(fit)
    return accounts[0].clause if accounts else ""


def misfit_paragraph(fit: FitChecks) -> str:
    """Return the verdict's paragraph on the flagged checks, or nothing."""
    if not (accounts := _accounts(fit)):
        return ""
    first, *others = accounts
    return sentences(
        first.finding,
        first.effect,
        first.remedy,
        *(f"Also flagged: {a.finding[0].lower()}{a.finding[1:]}" for a in others[: MOST_TOLD - 1]),
        f"The report has {count(len(accounts) - MOST_TOLD, 'more flagged check')}."
        if len(accounts) > MOST_TOLD
        else "",
    )


def unchecked_sentences(fit: FitChecks) -> str:
    """Say what could not be checked, and why; or nothing."""
    parts = subjects_by_remark(fit.unchecked.items())

    def sentence(reason: str, who: list[str]) -> str:
        if fit.several and all(who):
            return f"The model was not checked against {names(who)}: {plain(reason)}."
        return f"The model was not {'fully ' * bool(fit.checks)}checked: {plain(reason)}."

    return sentences(*(sentence(reason, who) for reason, who in parts.items()))


def misfit_blocks(fit: FitChecks) -> Iterator[Block]:
    """Yield the report's section."""
    # Matplotlib is slow to import, and the verdict does without it.
    from mle_vs_bayes.render.comparison.figures.residuals import effects_figure, residual_figure

    assumed = "Both fits assume the model, so their agreement does not check it."
    if not fit.checks:
        none = unchecked_sentences(fit) or "No check was run on this model and data."
        yield Paragraph(sentences(assumed, none))
        return
    yield Paragraph(
        sentences(
            assumed,
            "These checks compare the data with the model at the MLE.",
            unchecked_sentences(fit),
            "One fault can set off several, so mend the first and look again."
            if len(fit.flagged) > 1
            else "",
            ""
            if fit.flagged
            else "None is flagged. That does not show that the model is right: a small sample can "
            "hide a large misfit, and rows may be related in ways that no column records.",
        )
    )
    yield checks_table(fit)
    for check, account in zip(_ranked(fit), _accounts(fit), strict=True):
        text = sentences(account.finding, account.effect, account.remedy)
        yield Paragraph(text, lead=f"{capitalised(fit.name(check))}.")
    yield residual_figure(fit)
    if fit.effects:
        yield effects_figure(fit)


def checks_table(fit: FitChecks) -> Table:
    """Return every check that applies."""
    columns = [
        Column("Check", numeric=False),
        Column("Flagged", numeric=False),
        Column("p-value"),
        Column("Statistic"),
        Column("What it measures", numeric=False),
    ]
    rows = [
        (
            fit.name(check),
            "yes" if check.flagged else "no",
            "under 0.001" if check.p_value < 0.001 else fixed(check.p_value, 3),
            fixed(check.statistic, 3 if check.kind == "pattern" else 2),
            _measure(check),
        )
        for check in fit.checks
    ]
    note = (
        f"A check is flagged when its p-value is under {exact(fit.level, 2)} and the misfit is "
        "large enough to matter. Checks that do not apply to this model are left out."
    )
    kinds = [check.kind for check in fit.checks]
    flagged = {check.kind for check in fit.flagged}
    note = sentences(
        note,
        "Pattern and spread are measured without the outliers."
        if "outliers" in flagged and {"pattern", "spread"}.intersection(kinds)
        else "",
        "Spread is measured around the curve."
        if "pattern" in flagged and "spread" in kinds
        else "",
    )
    return Table("Checks on the model.", columns, rows, [note])


def _measure(check: FitCheck) -> str:
    return {
        "dispersion": "Variance, as a multiple of the model's",
        "zeros": f"{count(check.count, 'zero')}, over the number expected",
        "outliers": "The farthest residual, in SDs of the others",
        "pattern": f"Share of residual variance in a curve along {_along(check)}",
        "spread": f"Ratio of residual SDs across {_along(check)}",
        "slopes": f"Factor on a standard error, if slopes on {_along(check)} vary by {_by(check)}",
        "clustering": f"Factor on a standard error, with an effect for each {_by(check)}",
        "autocorrelation": "Correlation of each row's residual with the next",
        "proportional odds": f"Factor on the odds ratio for {_along(check)}, from cut to cut",
        "survival curve": "Largest gap between the Kaplan–Meier and the fitted curve",
        "proportional hazards": f"Largest gap from a Kaplan–Meier curve, by {_along(check)}",
    }[check.kind]


def _ranked(fit: FitChecks) -> list[FitCheck]:
    """Put first what may be the cause of the rest: a gross outlier, then the wrong curve."""

    def rank(check: FitCheck) -> int:
        if check.kind == "outliers" and check.statistic >= 10 and not check.factor < 1.5:
            return -2
        if check.kind == "pattern" and check.statistic >= 0.5:
            return -1
        return list(_ACCOUNTS).index(check.kind)

    return sorted(fit.flagged, key=rank)


def _accounts(fit: FitChecks) -> list[_Account]:
    return [_ACCOUNTS[check.kind](check, fit.several) for check in _ranked(fit)]


def _dispersion(check: FitCheck, several: bool) -> _Account:
    y, over = name(check.variable), check.statistic > 1
    fault = "too narrow" if over else "too wide"
    intervals = "the intervals that rest on it" if several else "both fits' intervals"
    if check.grouped:  # Between groups, their SD takes up the difference.
        intervals += " for what varies within groups"
    finding = f"The residuals of {y} have {_rough(check.statistic)} times the variance that the "
    size = ""
    if check.factor > 0:
        size = f"about {_rough(check.factor if over else 1 / check.factor)} times "
    remedy = "Look for a reason, such as a fixed total, a limit on the values, or repeated rows."
    if over and check.family in _WIDER:
        remedy = f"Use {_WIDER[check.family]}, which estimates the extra variance."
    elif check.family == "Gamma":
        remedy = (
            "Try a distribution with a longer tail, such as pm.LogNormal or pm.Wald."
            if over
            else "Try a distribution with a shorter tail, such as pm.Weibull."
        )
    elif not check.discrete:
        remedy = "Give the spread a parameter of its own."
    elif over:
        remedy = "Use a distribution with a parameter for the variance, as pm.NegativeBinomial has."
    return _Account(
        f"the model does not fit: {y} varies {'more' if over else 'less'} than it allows, so "
        f"{intervals} are {fault}",
        f"{finding}model {'allows' if over else 'expects'}.",
        f"That makes {intervals} {size}{fault}.",
        remedy,
    )


def _zeros(check: FitCheck, several: bool) -> _Account:
    y, excess = name(check.variable), check.count > check.expected
    expected = "almost none" if check.expected < 0.1 else f"about {_rough(check.expected)}"
    remedy = "If a zero could not have been recorded, use pm.Truncated with lower=1."
    if excess:
        known = check.family in _ZERO_INFLATED
        model = f"pm.ZeroInflated{check.family}" if known else "a zero-inflated distribution"
        remedy = f"If some rows could only ever be zero, use {model}."
    return _Account(
        f"the model does not fit: {y} has too {'many' if excess else 'few'} zeros for it",
        f"The data have {count(check.count, 'zero')} in {y}, where the model expects {expected}.",
        "Both fits misjudge the chance of a zero, and their intervals may be too "
        f"{'narrow' if excess else 'wide'}.",
        remedy,
    )


def _outliers(check: FitCheck, several: bool) -> _Account:
    y, one = name(check.variable), check.count == 1
    listed = [f"{exact(o.value, 6)} ({name(o.place)})" for o in check.outliers]
    if check.count > len(listed):
        listed.append(count(check.count - len(listed), "other"))
    side = ("above" if check.outliers[0].high else "below") if one else "from"
    it, s = ("it", "s") if one else ("them", "")
    effect = f"Both fits are pulled towards {it}."
    if math.isfinite(check.factor):
        effect = (
            f"Both fits are pulled towards {it}, and the noise's SD comes out "
            f"{_rough(check.factor)} times as large as without {it}."
        )
    model = _WIDER.get(check.family, "a distribution with a longer tail")
    if check.family == "Normal":
        model = "Student t noise (the robust model for a regression, or pm.StudentT in your own)"
    subject = f"an outlier in {y} ({name(check.outliers[0].place)})"
    return _Account(
        f"{subject if one else f'{check.count:,} outliers in {y}'} pull{s} on both fits",
        f"In {y}, {series(listed)} lie{s} far {side} what the other rows predict.",
        effect,
        f"Check {'that value' if one else 'those values'}; if "
        f"{'it is' if one else 'they are'} right, use {model}.",
    )


def _pattern(check: FitCheck, several: bool) -> _Account:
    along = _along(check)
    remedy = "Try a curved term, an interaction, or another scale for the response."
    if check.against:
        remedy = f"Give the model more freedom along {along}, such as a higher power or a log."
    share = "nearly all" if check.statistic >= 0.995 else f"{_rough(100 * check.statistic)}%"
    return _Account(
        f"the model does not fit: it misses a curve along {along}",
        f"The residuals of {name(check.variable)} follow a curve along {along}, which accounts for "
        f"{share} of their variance.",
        "Both fits share the wrong shape, so they predict too high in some places and too low in "
        "others, and no interval allows for that.",
        remedy,
    )


def _spread(check: FitCheck, several: bool) -> _Account:
    y, along = name(check.variable), _along(check)
    noisy, quiet = (g if g in ("low", "middling", "high") else name(g) for g in check.groups)
    ratio = f"{_rough(check.statistic)} times as" if check.statistic < 1000 else "vastly more"
    shrinks = not check.against and check.groups[0] == "low"
    logged = re.match(r"log\w*\(", check.variable)
    log_may_help = check.family in ("Normal", "StudentT") and not (shrinks or logged)
    return _Account(
        f"the model does not fit: it misses how the spread of {y} changes with {along}",
        f"The residuals of {y} are {ratio} spread out where {along} is {noisy} "
        f"{'as' if check.statistic < 1000 else 'than'} where it is {quiet}.",
        "In both fits, intervals that rest on the noisier rows are too narrow, and those that rest "
        "on the quieter rows too wide.",
        "Let the SD depend on the predictors in a model of your own"
        f"{', or, if a positive response spreads as it grows, model its log' * log_may_help}.",
    )


def _slopes(check: FitCheck, several: bool) -> _Account:
    x, group = _along(check), _by(check)
    return _Account(
        f"the model does not fit: the effect of {x} differs by {group}, so both fits are too sure "
        "of it",
        f"The effect of {x} on {name(check.variable)} differs from one {group} to another, which "
        "the model does not allow.",
        _change_in_error(check),
        f"Let it vary, as {name(f'({check.against} | {check.groups[0]})')} does in a formula.",
    )


def _clustering(check: FitCheck, several: bool) -> _Account:
    group = _by(check)
    return _Account(
        f"the rows are not independent: those with the same {group} are alike",
        f"Rows with the same {group} have similar residuals of {name(check.variable)}, and the "
        "model leaves that column out.",
        _change_in_error(check),
        f"Give each {group} an effect of its own, as {name(f'(1 | {check.groups[0]})')} does in a "
        "formula.",
    )


def _autocorrelation(check: FitCheck, several: bool) -> _Account:
    return _Account(
        "the rows are not independent: each resembles the one before it",
        f"In the order of the rows, each residual of {name(check.variable)} has a correlation of "
        f"{fixed(check.statistic)} with the next"
        f"{', even apart from any curve and from what they are sorted by' * bool(check.count)}.",
        _change_in_error(check),
        "If the rows are in order of time or place, let the noise be autoregressive in a model of "
        "your own. If not, add what they are sorted by.",
    )


def _proportional_odds(check: FitCheck, several: bool) -> _Account:
    x, y = _along(check), name(check.variable)
    return _Account(
        f"the odds are not proportional: the effect of {x} differs along the scale of {y}",
        f"The odds ratio for {x} depends on where the scale of {y} is cut, which the model does "
        "not allow.",
        "Both fits give a compromise between the cuts, and misjudge some categories' chances.",
        "Fit the logistic model at each cut that matters to you.",
    )


def _survival_curve(check: FitCheck, several: bool) -> _Account:
    return _Account(
        f"the model does not fit: the survival curve of {name(check.variable)} has another shape",
        f"The fitted survival curve is up to {_rough(100 * check.statistic)} percentage points "
        "from the Kaplan–Meier curve.",
        "Both fits misjudge median times and the chance of lasting, more than they do ratios.",
        f"Try another distribution than the {check.family} in a model of your own, or look for a "
        "predictor that is missing.",
    )


def _proportional_hazards(check: FitCheck, several: bool) -> _Account:
    x = _along(check)
    return _Account(
        f"the hazards are not proportional: the effect of {x} changes over time",
        f"The hazard ratio for {x} changes over time, which the model does not allow.",
        "Both fits give an average that depends on how long the rows were followed.",
        f"Fit early and late follow-up apart, or let the shape depend on {x} in a model of your "
        "own.",
    )


def _change_in_error(check: FitCheck) -> str:
    wider = check.factor > 1
    return (
        f"Allowing for that would make the standard error of {name(check.coefficient)} about "
        f"{_rough(check.factor)} times as large, so both fits' intervals for it are too "
        f"{'narrow' if wider else 'wide'}."
    )


def _by(check: FitCheck) -> str:
    return name(check.groups[0]) if check.groups else ""


def _along(check: FitCheck) -> str:
    return name(check.against) if check.against else "the fitted value"


def _rough(value: float) -> str:
    return exact(value, 2) if value >= 10 else significant(value, 2)


_ACCOUNTS: dict[Kind, Callable[[FitCheck, bool], _Account]] = {
    "dispersion": _dispersion,
    "zeros": _zeros,
    "clustering": _clustering,
    "slopes": _slopes,
    "autocorrelation": _autocorrelation,
    "pattern": _pattern,
    "proportional odds": _proportional_odds,
    "proportional hazards": _proportional_hazards,
    "survival curve": _survival_curve,
    "spread": _spread,
    "outliers": _outliers,
}
