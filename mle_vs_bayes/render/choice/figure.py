"""How far each model is behind the best, by each criterion."""

from collections.abc import Sequence

from mle_vs_bayes.render.choice.names import listed
from mle_vs_bayes.render.choice.preferences import AIC, BIC, LOO, SCORES, Gap, gaps
from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.canvas import house_style, new_axes, padded, set_x, to_panel
from mle_vs_bayes.render.page.document import Figure, Panel
from mle_vs_bayes.render.page.labels import labels
from mle_vs_bayes.render.page.numbers import fixed
from mle_vs_bayes.render.page.phrases import capitalised
from mle_vs_bayes.render.page.theme import Mark
from mle_vs_bayes.results.choice import ChoiceFindings

_ALONE = Mark("From the likelihood alone", theme.LIKELIHOOD, 2, marker="o")
_WITH_PRIORS = Mark("With the priors", theme.POSTERIOR, 2, marker="s")
_ROW_HEIGHT = 0.42


@house_style()
def gap_figure(findings: ChoiceFindings) -> Figure | None:
    every = (gaps(findings, criterion) for criterion in SCORES)
    panels = [_panel(findings, found) for found in every if found and not found[0].unreliable]
    caption = (
        "How far each model is behind the best, by each criterion. A gap of 2 in AIC or BIC "
        "matches one of 1 in LOO or the log evidence. Bars reach two standard errors: from "
        "sampling the data for AIC and LOO, and from any simulation for the evidence."
    )
    return Figure("gaps", panels, [_ALONE, _WITH_PRIORS], caption) if panels else None


def _panel(findings: ChoiceFindings, found: Sequence[Gap]) -> Panel:
    criterion, models = found[0].criterion, findings.models
    title = criterion if criterion in (AIC, BIC, LOO) else "Log evidence"
    height = _ROW_HEIGHT * len(models) + 0.85
    ax = new_axes(title, "Behind the best", y_axis=False, height=height, left=0.15)
    mark = _ALONE if criterion in (AIC, BIC) else _WITH_PRIORS
    by_name = {gap.model.name: gap for gap in found}
    ends, said = [0.0, 1.0], []
    short = labels((listed(findings, model) for model in models), 44)
    for row, model in enumerate(models):
        gap = by_name.get(model.name)
        text = short[row] + ("" if gap else ": none")
        backing = {"facecolor": "white", "linewidth": 0, "pad": 1}
        ax.text(0, row - 0.2, text, size=8.5, bbox=backing, transform=ax.get_yaxis_transform())
        if gap:
            reach = 0.0 if model is gap.best else 2 * gap.error
            ends += [gap.size - reach, gap.size + reach]
            ax.plot([0, gap.size], [row + 0.1] * 2, color=theme.RULE, linewidth=0.8)
            ax.plot(ends[-2:], [row + 0.1] * 2, **mark.stroke())
            ax.plot([gap.size], [row + 0.1], **mark.point())
            said.append(f"{model.name} {fixed(gap.size, 1)}")
    ax.axvline(0, color=theme.RULE, linewidth=0.8, zorder=0)
    ax.set_ylim(len(models) - 0.55, -0.6)
    set_x(ax, *padded(ends))
    stem = f"gaps-{title.split()[-1].lower()}"
    return to_panel(ax, stem, f"{capitalised(criterion)}, behind the best: {'; '.join(said)}")
