"""What a report says of group effects: how they were pooled, and how integrated out."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from mle_vs_bayes.render.comparison.parameters import Parameter, parameters, trusted
from mle_vs_bayes.render.page.document import Block, Column, Figure, Paragraph, Table
from mle_vs_bayes.render.page.escaping import name
from mle_vs_bayes.render.page.naming import element_words
from mle_vs_bayes.render.page.numbers import Precision, fixed, percent
from mle_vs_bayes.render.page.phrases import count, names, sentences
from mle_vs_bayes.results.comparison import Findings
from mle_vs_bayes.results.hierarchy import Hierarchy

MOST_EFFECTS_TABLED = 12
MOST_VARIANCES_TABLED = 12


def approximation_sentences(findings: Findings) -> str:
    """Warn that the likelihood is approximate, and say what may be made of it."""
    integration = findings.hierarchy and findings.hierarchy.integration
    if not integration or integration.accurate or integration.method == "none":
        return ""
    if math.isfinite(integration.error):
        return f"The likelihood's numbers are approximate. {integration.finding}"
    return (
        f"The likelihood's numbers are approximate. {integration.finding} Draw no conclusion from "
        "them, or from their gap to the posterior, which does not use that approximation."
    )


def zero_sd_sentence(findings: Findings) -> str:
    """Keep the reader from taking a group SD of 0 for a finding that the groups are alike."""
    zeros = [p for p in _group_sds(findings) if p.estimate.value == 0]
    if not zeros:
        return ""
    p, upper = zeros[0], zeros[0].estimate.upper
    claim = (
        f"An MLE of 0 for {names([p.name for p in zeros])} does not mean that the groups are alike"
    )
    if not 0 < upper < math.inf:
        return f"{claim}, only that these data show no more difference than chance would."
    which = f" for {name(p.name)}" if zeros[1:] else ""
    return f"{claim}: these data do not rule out an SD as large as {p.value(upper)}{which}."


def group_figure(findings: Findings) -> Figure | None:
    """Return the figure of the groups, if the model has any."""
    # Matplotlib is slow to import, and the verdict does without it.
    from mle_vs_bayes.render.comparison.figures.pooling import pooling_figure

    if not (hierarchy := findings.hierarchy):
        return None
    words = partial(element_words, findings.description)
    groups = tuple(replace(g, names=tuple(map(words, g.names))) for g in hierarchy.groups)
    named = replace(hierarchy, groups=groups)
    return pooling_figure(named, findings.mle.ci_prob, with_posterior=trusted(findings))


def hierarchy_blocks(findings: Findings) -> Iterator[Block]:
    """Return the section on the groups, which is empty for a model without latent variables."""
    if not (hierarchy := findings.hierarchy):
        return
    if figure := group_figure(findings):
        yield figure
        yield from _why_they_differ(findings, hierarchy)
        if sum(len(group.names) for group in hierarchy.groups) <= MOST_EFFECTS_TABLED:
            yield effects_table(findings, hierarchy)
    if zero := zero_sd_sentence(findings):
        yield Paragraph(zero)
    yield _latent(hierarchy)
    yield Paragraph(hierarchy.integration.finding, lead="The integral.")
    yield from _reml(findings, hierarchy)


def effects_table(findings: Findings, hierarchy: Hierarchy) -> Table:
    """Return every group effect under both fits."""
    at_mle, posterior = "Given the MLE", "Posterior"
    columns = [Column("Effect", numeric=False)]
    columns += [Column(h, fit="likelihood", group=at_mle) for h in ("Alone", "Shrunk", "SD")]
    headings = "Mean", "SD", f"{percent(findings.mle.ci_prob)} credible"
    columns += [Column(h, fit="posterior", group=posterior) for h in headings]
    cells = []
    for effect, alone, mode, spread, mean, sd, low, high in hierarchy.effects().itertuples():
        digits = Precision.of((low, high) if high > low else (mode - 2 * spread, mode + 2 * spread))
        likelihood = digits.number(alone), digits.number(mode), digits.number(spread)
        both = *likelihood, digits.number(mean), digits.spread(sd), digits.interval(low, high)
        cells.append([element_words(findings.description, effect), *both])
    caption = (
        "The group effects. “Shrunk” is an effect's conditional mode: its peak given the data, if "
        "the MLE were the truth. The SD beside it leaves out all doubt about the MLE."
    )
    table = Table(caption, columns, cells)
    return table if trusted(findings) else table.without("posterior")


def _group_sds(findings: Findings) -> Sequence[Parameter]:
    sds = findings.hierarchy.group_sds if findings.hierarchy else ()
    return [p for p in parameters(findings) if p.name in sds]


def _why_they_differ(findings: Findings, hierarchy: Hierarchy) -> Iterator[Paragraph]:
    effects = hierarchy.effects()
    gap = ((effects["post_mean"] - effects["cond_mode"]).abs() / effects["post_sd"]).max()
    if not (trusted(findings) and math.isfinite(gap)):
        return
    example = ""
    if sds := [p for p in _group_sds(findings) if p.estimate.value >= 0 and p.marginal.sd > 0]:
        p = max(sds, key=lambda p: abs(p.marginal.mean - p.estimate.value) / p.marginal.sd)
        fully = ", which pools those effects completely," if p.estimate.value == 0 else ""
        example = (
            f"For {name(p.name)} the MLE is {p.mle()}{fully} and the posterior {p.centre[0]} is "
            f"{p.precision.number(p.centre[1])}."
        )
    text = sentences(
        "The MLE shrinks each group as if the fitted parameters, the spread between groups among "
        "them, were known exactly. The posterior averages over all the values that the data and "
        "the priors leave plausible.",
        example,
        "Besides, a shrunk effect is a peak and not a mean, and skew sets the two apart."
        if hierarchy.integration.method != "exact"
        else "",
        f"A shrunk effect and its posterior mean are at most {fixed(gap)} posterior SDs apart.",
    )
    yield Paragraph(text, lead="Why the fits pool differently.")


def _latent(hierarchy: Hierarchy) -> Paragraph:
    effects = sum(len(group.names) for group in hierarchy.groups)
    several = len(hierarchy.latent) > 1
    # A standard normal's distribution depends on nothing: it is its scaled form that is the effect.
    scaled = {g.source: g.variable for g in hierarchy.groups if g.source not in ("", g.variable)}
    shown = [n if hierarchy.stated else scaled.get(n, n) for n in hierarchy.latent]
    written = ""
    if scaled and not hierarchy.stated:
        written = (
            f"The model is not centred: {names(list(scaled))} "
            f"{'hold' if len(scaled) > 1 else 'holds'} the effects before they are scaled."
        )
    why = (
        "as the model or its options state"
        if hierarchy.stated
        else f"because {'their distributions depend' if several else 'its distribution depends'} "
        "on parameters that reach the data in no other way"
    )
    text = sentences(
        f"{names(shown)} {'were' if several else 'was'} taken as latent, {why}.",
        written,
        "A latent variable's distribution counts as likelihood and not as prior. It is integrated "
        "out, so it has no MLE of its own.",
        f"The {count(effects, 'group effect')} are in effects.csv." if effects > 1 else "",
        "To choose for yourself, give --latent NAME for each variable, or latent=[...] in Python. "
        "With --latent none, or latent=[], the MLE fits every effect as a free unknown: it then "
        "pools nothing, and cannot estimate their spread.",
    )
    return Paragraph(text, lead="What is latent.")


def _reml(findings: Findings, hierarchy: Hierarchy) -> Iterator[Block]:
    if not (rows := [p for p in parameters(findings) if p.name in hierarchy.reml]):
        return
    yield Paragraph(
        "This report gives maximum-likelihood (ML) estimates. By default, R's lme4 and metafor "
        "print restricted (REML) ones, which allow for the coefficients being estimated from the "
        "same data, as dividing by n\u00a0−\u00a01 does for a sample's variance. REML's SDs are "
        "usually larger, most of all with few groups. For ML, give lmer REML\u00a0=\u00a0FALSE, or "
        'rma method\u00a0=\u00a0"ML".',
        lead="ML and REML.",
    )
    shown = rows[:MOST_VARIANCES_TABLED]
    columns = [Column("Parameter", numeric=False), Column("ML", fit="likelihood"), Column("REML")]
    cells = [[p.name, p.mle(), _reml_value(p, hierarchy.reml[p.name])] for p in shown]
    rest = f"These are {len(shown)} of {len(rows):,}; summary.json has all."
    yield Table(sentences("The estimates by each method.", rest * (shown != rows)), columns, cells)


def _reml_value(p: Parameter, value: float) -> str:
    """A search for a spread of 0 stops a little short of it."""
    place = p.precision.place
    return "0" if place is not None and abs(value) < 10.0 ** (place - 2) else p.value(value)
