"""The report's section on its focus: a predictor's contrasts and means, and the formula's terms."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from mle_vs_bayes.render.comparison import tables
from mle_vs_bayes.render.comparison.parameters import Parameter, trusted
from mle_vs_bayes.render.page.document import Block, Column, Table, fit_columns
from mle_vs_bayes.render.page.escaping import name
from mle_vs_bayes.render.page.evidence import bayes_factor, method, p_number, zellner_siow
from mle_vs_bayes.render.page.naming import level_words, retold, shown
from mle_vs_bayes.render.page.numbers import MISSING, Precision, fixed, percent
from mle_vs_bayes.render.page.phrases import remarks, sentences
from mle_vs_bayes.results.comparison import Description, Effect, Effects, Findings, TermTest

MOST_ROWS = 40
SIGNS = {"difference": " - ", "ratio": " / "}
_ADJUSTMENTS = {
    "Tukey": "Tukey's method",
    "Holm": "Holm's method",
    "both": "Tukey's method where every pair has a test, and elsewhere by Holm's",
}


def leading_effects(findings: Findings) -> Effects | None:
    """Return the contrasts that the first page answers with, unless coefficients serve better."""
    about, focus = findings.description, findings.focus
    if not (focus and focus.contrasts):
        return None
    if focus.ratios and (focus.contrasts.geometric or about.compares_by_ratio):
        return focus.ratios
    one_ratio = focus.row in about.meanings and focus.row not in about.interactions and not focus.by
    if focus.contrasts.scale == "slope" and about.compares_by_ratio and about.ratio and one_ratio:
        return None
    return focus.contrasts


def focus_blocks(findings: Findings) -> Iterator[Block]:
    """Yield all but the leading contrasts, which are on the first page."""
    if focus := findings.focus:
        for effects in filter(None, [focus.contrasts, focus.ratios, focus.means]):
            if effects is not leading_effects(findings):
                yield effects_table(findings, effects, MOST_ROWS)
        if focus.terms:
            yield terms_table(findings, focus.terms)


def effect_rows(about: Description, effects: Effects) -> list[Parameter]:
    """Return each mean or contrast as a row, which is written as a parameter is."""
    nan = math.nan  # It has no MAP to measure a shift by.
    digits = Precision.of_ratios if effects.scale == "ratio" else Precision.of
    rows, columns = [], [shown(about, c) for c in (effects.by, effects.response) if c]
    for i, row in enumerate(effects.rows):
        e, m, (head, *rest) = row.estimate, row.marginal, effect_labels(about, effects, row)
        words = ", ".join([head, *(f"{c} = {v}" for c, v in zip(columns, rest, strict=False))])
        precision = digits((e.lower, e.upper), (m.lower, m.upper))
        rows.append(Parameter(i, words, e, m, nan, nan, nan, precision, words=words))
    return rows


def effect_labels(about: Description, effects: Effects, row: Effect) -> list[str]:
    """Return a row's place in its table, with the user's words for any levels."""
    columns = [effects.x, *filter(None, [effects.by]), effects.response]
    words = [level_words(about, c, v) for c, v in zip(columns, row.labels, strict=False)]
    if sign := SIGNS.get(effects.scale):
        # The levels' own names may have that sign too, so each cut is tried.
        head = str(row.labels[0])
        cuts = [(head[: cut.start()], head[cut.end() :]) for cut in re.finditer(sign, head)]
        heads = [sign.join(level_words(about, effects.x, level) for level in two) for two in cuts]
        words[0] = next((text for text in heads if text != head), head)
    return words


def effects_table(findings: Findings, effects: Effects, most: int | None = None) -> Table:
    """Return the means, or the contrasts with their tests and the prior's reading."""
    about = findings.description
    rows, effects = effect_rows(about, effects)[:most], _in_words(about, effects)
    level, alpha = percent(findings.mle.ci_prob), 1 - findings.mle.ci_prob
    tested = effects.scale != "mean"
    alone = ["Estimate", f"{level} confidence", *["p-value"] * tested]
    alone += ["Adjusted"] * bool(effects.adjustment)
    with_prior = ["Median" if effects.scale == "ratio" else "Estimate", f"{level} credible"]
    with_prior += [f"P(above {int(effects.scale == 'ratio')})"] * tested
    first_column = "Contrast" if tested else effects.x
    columns = [Column(first_column, numeric=False), *fit_columns(alone, with_prior), tables.READING]
    cells = []
    for row, p in zip(effects.rows, rows, strict=False):
        ours, theirs = tables.likelihood_cells(p), tables.posterior_cells(p)
        tests = [p_number(value, alpha) for value in (row.p_value, row.p_adjusted)]
        first = [ours.mle, ours.interval, *tests][: len(alone)]
        # A ratio's mean changes with the way round that it is taken, and its median does not.
        centre = p.precision.number(p.marginal.median) if effects.scale == "ratio" else theirs.mean
        second = [centre, theirs.interval, _share(row.prob_above)][: len(with_prior)]
        cells.append([p.shown, *first, *second, tables.reading(p)])

    notes = remarks((p.shown, p.estimate.reason) for p in rows)
    if gives_chances(about, effects) and effects.scale in ("difference", "slope"):
        notes.append(tables.POINTS)
    if about.has_exposure and effects.scale != "ratio":
        notes.append(
            "Every level is given the exposures of all the fitted rows, so these are counts at "
            "about the average exposure. The ratios do not depend on that."
        )
    if effects.adjustment:
        within = f" at each value of {name(effects.by)}" if effects.by else ""
        within += " for one class" * (len(effects.index) > 1 + bool(effects.by))
        notes.append(
            f"The adjusted p-value allows for all the contrasts{within}, by "
            f"{_ADJUSTMENTS[effects.adjustment]}. The intervals are not adjusted."
        )
    if len(rows) < len(effects.rows):
        notes.append(f"These are the first {len(rows)} of {len(effects.rows):,}; the CSV has all.")
    table = Table(
        sentences(_caption(about, effects), *(retold(about, note) for note in effects.notes)),
        columns,
        cells,
        notes,
        paired=True,
    )
    table = table if tested and trusted(findings) else table.without(tables.READING)
    return table if trusted(findings) else table.without("posterior")


def terms_table(findings: Findings, terms: Sequence[TermTest]) -> Table:
    """Return each term's test beside its default Bayes factor."""
    columns = [
        Column("Term", numeric=False),
        Column("Test", numeric=False, fit="likelihood", group="Data alone"),
        Column("p-value", fit="likelihood", group="Data alone"),
        *(
            Column(h, fit="posterior", group="With a prior for testing")
            for h in ("BF₁₀", "Log BF₁₀")
        ),
    ]
    cells = [
        [
            t.name,
            method(t.p) if t.p.reference else MISSING,
            p_number(t.p.value, 1 - findings.mle.ci_prob),
            bayes_factor(t.log_bf10) if math.isfinite(t.log_bf10) else MISSING,
            fixed(t.log_bf10),
        ]
        for t in terms
    ]
    scales = sorted({t.r for t in terms if math.isfinite(t.log_bf10)})
    caption = sentences(
        "Does each term matter? It is dropped from a model that has the other terms, but no "
        "interaction that holds it (type II).",
        "Each F is the likelihood ratio, rescaled to allow for the number of groups. Its second "
        "degrees of freedom come from the design's strata, and in general it is approximate."
        if findings.hierarchy and any(t.p.reference == "F" for t in terms)
        else "",
        f"BF₁₀ is the Bayes factor for keeping it, under the default {zellner_siow(scales)}, "
        "whatever priors the estimates have."
        if scales
        else "",
    )
    notes = remarks((t.name, t.p.note) for t in terms)
    return Table(caption, columns, cells, notes, paired=True)


def gives_chances(about: Description, effects: Effects) -> bool:
    return effects.index[-1] == "class" or about.link == "logit" or effects.response[:2] == "P("


def _in_words(about: Description, effects: Effects) -> Effects:
    x, response, *index = (shown(about, n) for n in (effects.x, effects.response, *effects.index))
    by = effects.by and shown(about, effects.by)
    return replace(effects, x=x, by=by, response=response, index=tuple(index))


def _share(share: float) -> str:
    """A share of the draws has no far tail."""
    return "> 0.99" if share > 0.99 else "< 0.01" if share < 0.01 else fixed(share)


def _caption(about: Description, effects: Effects) -> str:
    x, response = name(effects.x), name(effects.response)
    mean = f"the {'geometric mean of' if effects.geometric else 'expected'} {response}"
    if effects.index[-1] == "class" and effects.by != "class":
        mean = f"the probability of each class of {response}"
    elif effects.response.startswith("P("):
        mean = response
    elif about.has_exposure and effects.scale == "ratio":
        mean = f"the rate of {response}"
    by = f", at each value of {name(effects.by)}" if effects.by else ""
    return {
        "mean": f"Means: {mean} for each value of {x}{by}.",
        "difference": f"Differences in {mean} between values of {x}{by}.",
        "ratio": f"Ratios of {mean} between values of {x}{by}.",
        "slope": f"The average change in {mean} for each unit of {x}{by}.",
    }[effects.scale]
