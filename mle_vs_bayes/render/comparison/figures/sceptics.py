"""The Bayes factor and the credible interval, as a prior centred on the null grows wider."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from mle_vs_bayes.render.comparison.hypotheses.tested import Tested
from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.canvas import house_style, new_axes, padded, set_y, ticks, to_panel
from mle_vs_bayes.render.page.document import Figure, Panel
from mle_vs_bayes.render.page.numbers import exact, percent, significant
from mle_vs_bayes.render.page.theme import Mark
from mle_vs_bayes.results import Floats
from mle_vs_bayes.results.hypotheses import Sceptics

MOST_PANELS = 4

_NORMAL = Mark("Normal prior, by its SD", theme.POSTERIOR, width=1.8)
_CAUCHY = Mark("Cauchy prior, by its scale", theme.PRIOR, width=1.5)
_DEFAULT = Mark("Reported: the default Zellner–Siow prior", theme.INK, marker="o")
_OWN = Mark("Reported: the model's own prior", theme.INK, marker="s")
_LEVEL = Mark("Reported", theme.PRIOR, width=1.3, dashes=(3.5, 2))
_BAND = Mark("Posterior median and credible interval", theme.POSTERIOR, width=1.2, fill=0.16)
_CONFIDENCE = Mark("Ends of the confidence interval", theme.LIKELIHOOD, width=1.5, dashes=(3.5, 2))
_NULL = Mark("Null", theme.INK, width=0.8)
_TIPPING = Mark("Tipping point", theme.INK, marker="D")


@house_style()
def bayes_factor_figure(tests: Sequence[Tested]) -> Figure | None:
    shown = [t for t in tests if _curves(t)][:MOST_PANELS]
    panels = [_factors(t, f"bayes-factor-{i + 1}") for i, t in enumerate(shown)]
    used = [mark for t in shown for mark in (*_curves(t), _reported(t))]
    marks = [mark for mark in (_NORMAL, _CAUCHY, _DEFAULT, _OWN, _LEVEL) if mark in used]
    caption = (
        "The Bayes factor BF₁₀, as a prior centred on the null widens. Above 1 the data favour "
        "other values, and below 1 the null. A prior with no width is the null itself, so the "
        "factor comes to 1 as the width shrinks to 0."
    )
    if _OWN in marks:
        caption += " The model's own prior is placed at half the width of its central 68%."
    return Figure("bayes-factor", panels, marks, caption) if panels else None


@house_style()
def tipping_figure(tests: Sequence[Tested]) -> Figure | None:
    curves = [(t, t.test.sceptics) for t in tests if t.test.sceptics and not t.test.at_bound]
    curves = curves[:MOST_PANELS]
    panels = [_intervals(t, c, f"tipping-{i + 1}") for i, (t, c) in enumerate(curves)]
    if not panels:
        return None
    caption = (
        f"The {percent(tests[0].ci_prob)} credible interval under a Normal prior centred on the "
        "null, from a firm sceptic's on the left to a vague one on the right."
    )
    tips = any(math.isfinite(t.test.tipping_sd) for t, _ in curves)
    return Figure("tipping", panels, [_BAND, _CONFIDENCE, _NULL, *[_TIPPING] * tips], caption)


def _axes(t: Tested, widths: Floats, what: str) -> tuple[Axes, np.ndarray]:
    """Return a panel whose x is the prior's width, in powers of ten."""
    ax, x = new_axes(f"{t.row.name} = {t.null}", f"{what} of the prior"), np.log10(widths)
    powers = ticks(x[0], x[-1], whole=True)
    ax.set_xticks(list(powers), [exact(10.0**power) for power in powers])
    ax.set_xlim(x[0], x[-1])
    return ax, x


def _curves(t: Tested) -> dict[Mark, tuple[Floats, Floats]]:
    """Return the widths and the log Bayes factors under each shape of prior."""
    normal, cauchy, curves = t.test.sceptics, t.test.default, {}
    if normal and normal.log_bf10:
        curves[_NORMAL] = normal.sd, normal.log_bf10
    if cauchy and cauchy.log_bf10:
        curves[_CAUCHY] = cauchy.scales, cauchy.log_bf10
    return curves


def _reported(t: Tested) -> Mark | None:
    """The Bayes factor in the table is a point if its prior's width is known, and else a level."""
    if not math.isfinite(t.test.log_bf10):
        return None
    return (_DEFAULT if t.test.default else _OWN) if t.test.prior_width > 0 else _LEVEL


def _factors(t: Tested, stem: str) -> Panel:
    curves, mark, own = _curves(t), _reported(t), t.test.log_bf10 / math.log(10)
    widths = [*next(iter(curves.values()))[0]]
    if mark in (_DEFAULT, _OWN):
        widths += [t.test.prior_width / 2, t.test.prior_width * 2]
    ax, x = _axes(t, (min(widths), max(widths)), "Width")
    ax.axhline(0, **_NULL.stroke())
    heights = [-1.0, 1.0, *[own] * bool(mark)]
    for shape, (scales, logs) in curves.items():
        at, y = np.log10(scales), np.divide(logs, math.log(10))
        ax.plot(at, y, **shape.stroke())
        heights += list(y[(x[0] <= at) & (at <= x[-1])])
    if mark is _LEVEL:
        ax.axhline(own, **mark.stroke())
    elif mark:
        ax.plot([math.log10(t.test.prior_width)], [own], **mark.point())
    lower, upper = padded(heights)
    marks = {power: _power_of_ten(round(power)) for power in ticks(lower, upper, whole=True)}
    set_y(ax, lower, upper, "Bayes factor, BF₁₀", marks)
    return to_panel(ax, stem, f"The Bayes factor for {t.row.name} against the prior's width")


def _power_of_ten(power: int) -> str:
    size = f"{10 ** abs(power):,}" if abs(power) < 4 else f"1e{abs(power)}"
    return size if power >= 0 else f"1/{size}"


def _intervals(t: Tested, curve: Sceptics, stem: str) -> Panel:
    ax, x = _axes(t, curve.sd, "SD")
    estimate, null, tipping = t.row.estimate, t.test.null, t.test.tipping_sd
    ends = [end for end in (estimate.lower, estimate.upper) if math.isfinite(end)]
    ax.fill_between(x, curve.lower, curve.upper, **_BAND.area())
    ax.plot(x, curve.median, **_BAND.stroke())
    ax.axhline(null, **_NULL.stroke())
    for end in ends:
        ax.axhline(end, **_CONFIDENCE.stroke())
    if math.isfinite(tipping):
        ax.plot([math.log10(tipping)], [null], **_TIPPING.point())
        rises = curve.median[-1] > null
        ax.annotate(
            significant(tipping, 2),
            (math.log10(tipping), null),
            (4, -4 if rises else 4),
            textcoords="offset points",
            va="top" if rises else "bottom",
        )
    set_y(ax, *padded([*curve.lower, *curve.upper, *ends, null], 0.1), t.row.name)
    return to_panel(ax, stem, f"The credible interval for {t.row.name} against the prior's SD")
