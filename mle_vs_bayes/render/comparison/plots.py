"""Any of the report's figures, by name, as a Matplotlib figure of its own."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import xarray as xr

from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.render.comparison.figures.classes import class_figure
from mle_vs_bayes.render.comparison.figures.curves import curve_figure
from mle_vs_bayes.render.comparison.figures.distributions import distribution_figure
from mle_vs_bayes.render.comparison.figures.intervals import interval_figure
from mle_vs_bayes.render.comparison.figures.main import parameter_figure
from mle_vs_bayes.render.comparison.figures.pair import pair_figure
from mle_vs_bayes.render.comparison.figures.prior_sets import prior_sets_figure
from mle_vs_bayes.render.comparison.figures.residuals import effects_figure, residual_figure
from mle_vs_bayes.render.comparison.figures.sceptics import bayes_factor_figure, tipping_figure
from mle_vs_bayes.render.comparison.figures.sensitivity import sensitivity_figure
from mle_vs_bayes.render.comparison.figures.survival import survival_figure
from mle_vs_bayes.render.comparison.figures.traces import trace_figure
from mle_vs_bayes.render.comparison.hierarchy import group_figure
from mle_vs_bayes.render.comparison.hypotheses.tested import Tested, tested
from mle_vs_bayes.render.comparison.parameters import (
    Parameter,
    judged,
    most_disputed,
    parameters,
    trusted,
)
from mle_vs_bayes.render.page.document import Figure
from mle_vs_bayes.render.page.labels import two_lines
from mle_vs_bayes.render.page.naming import level_words, shown
from mle_vs_bayes.render.page.sheet import Sheet, on_one_sheet
from mle_vs_bayes.results.comparison import CurveView, Description, Findings

MOST_NAMED = 60
MOST_DISPUTED = 6


@dataclass(frozen=True)
class Figures:
    """Draws each figure of a result, or gives None where the result has none of that kind.

    With `named` rows, a figure shows all of those; without, the ones that most deserve it.
    """

    findings: Findings
    idata: xr.DataTree
    named: Sequence[Parameter] = ()

    @cached_property
    def every(self) -> list[Parameter]:
        return parameters(self.findings)

    @property
    def rows(self) -> Sequence[Parameter]:
        return self.named or judged(self.every)

    def parameters(self) -> Figure | None:
        return parameter_figure(self.findings, self.idata, self.rows, whole=bool(self.named))

    def intervals(self) -> Figure | None:
        rows = [p for p in self.rows if not p.estimate.discrete]
        if not (rows and trusted(self.findings)):
            return None
        return interval_figure(rows, self.findings.mle.ci_prob, whole=bool(self.named))

    def prior_sets(self) -> Figure | None:
        if not self.findings.alternatives:
            return None
        rows = self.named or most_disputed(self.findings, self.rows, MOST_DISPUTED)
        return prior_sets_figure(self.findings, self.idata, rows)

    def sensitivity(self) -> Figure | None:
        if not trusted(self.findings):
            return None
        return sensitivity_figure(self.rows, self.idata, whole=bool(self.named))

    def traces(self) -> Figure | None:
        sampling = self.findings.posterior.sampling
        if not sampling.has_draws or sampling.method == "exact":
            return None
        return trace_figure(self.named or self.every, self.idata, whole=bool(self.named))

    def pair(self) -> Figure | None:
        view, idata = self.findings.pair, self.idata if trusted(self.findings) else None
        return pair_figure(view, self.every, idata) if view else None

    def data(self) -> Figure | None:
        about, level = self.findings.description, self.findings.mle.ci_prob
        views = [_in_words(about, view) for view in self.findings.curves]
        draw = survival_figure if views and views[0].censored else curve_figure
        return draw(views, level, **self._fits) if views else None

    def predicted(self) -> Figure | None:
        about = self.findings.description
        views = [replace(v, label=shown(about, v.label)) for v in self.findings.distributions]
        return distribution_figure(views, **self._fits) if views else None

    def class_probabilities(self) -> Figure | None:
        view = self.findings.classes
        drawable = view and view.plug_in and view.predictive and trusted(self.findings)
        return class_figure(view) if view and drawable else None

    def pooling(self) -> Figure | None:
        return group_figure(self.findings)

    def residuals(self) -> Figure | None:
        checks = self.findings.fit_checks
        return residual_figure(checks) if checks.checks else None

    def effects(self) -> Figure | None:
        checks = self.findings.fit_checks
        return effects_figure(checks) if checks.effects else None

    def bayes_factor(self) -> Figure | None:
        return bayes_factor_figure(self._tests)

    def tipping(self) -> Figure | None:
        return tipping_figure(self._tests)

    @property
    def _tests(self) -> list[Tested]:
        every = tested(self.findings)
        by_name = {t.test.parameter: t for t in every}
        return [by_name[p.name] for p in self.named if p.name in by_name] if self.named else every

    @property
    def _fits(self) -> dict[str, bool]:
        grouped = self.findings.hierarchy is not None
        return {"with_posterior": trusted(self.findings), "grouped": grouped}


def _in_words(about: Description, view: CurveView) -> CurveView:
    title, chance = view.title, re.fullmatch(r"P\((.+?) = (.+)\)", view.y_label)
    # The title of a class's panel ends with its bare label.
    if chance and f", {title}".endswith(f", {chance[2]}"):
        title = title.removesuffix(chance[2]) + level_words(about, chance[1], chance[2])
    return replace(
        view,
        x_label=shown(about, view.x_label),
        y_label=shown(about, view.y_label),
        title=shown(about, title),
        categories=tuple(level_words(about, view.x_label, v) for v in view.categories),
    )


# The kinds for which rows can be chosen.
BY_ROW: dict[str, Callable[[Figures], Figure | None]] = {
    "parameters": Figures.parameters,
    "intervals": Figures.intervals,
    "prior-sets": Figures.prior_sets,
    "sensitivity": Figures.sensitivity,
    "traces": Figures.traces,
    "bayes-factor": Figures.bayes_factor,
    "tipping": Figures.tipping,
}
KINDS = BY_ROW | {
    "pair": Figures.pair,
    "data": Figures.data,
    "predicted": Figures.predicted,
    "class-probabilities": Figures.class_probabilities,
    "pooling": Figures.pooling,
    "residuals": Figures.residuals,
    "effects": Figures.effects,
}


def plot(
    findings: Findings,
    idata: xr.DataTree,
    var_names: Sequence[str] | str | None = None,
    kind: str = "parameters",
) -> Sheet:
    """Return a figure with its key. A name that no font can draw becomes its row's number."""
    kind, every = str(kind).replace("_", "-"), parameters(findings)
    if kind not in KINDS:
        raise InputError(f"There is no figure of the kind {kind!r}. {list_choices(kind, KINDS)}")
    named = [] if var_names is None else _named(every, var_names, idata)
    pair = findings.pair.names if findings.pair and kind == "pair" else ()
    if named and kind not in BY_ROW and {p.name for p in named} != set(pair):
        shows = f"is of {' and '.join(pair)}" if pair else "is not drawn row by row"
        raise InputError(f"The figure {kind!r} {shows}, so leave out var_names.")
    stand_ins = {
        text: f"Parameter {p.position + 1}" for p in every for text in (p.label, two_lines(p.shown))
    }
    if kind == "parameters" and not (named or trusted(findings)):
        # With nothing to draw, the panels still say why.
        named = [] if any(p.estimate.likelihood.x for p in judged(every)) else judged(every)[:6]
    sheet = on_one_sheet(lambda: KINDS[kind](Figures(findings, idata, named)), stand_ins)
    if sheet is None:
        kinds = [other for other, draw in KINDS.items() if draw(Figures(findings, idata))]
        raise InputError(
            f"This result has no figure of the kind {kind!r}{' for these rows' * bool(named)}. "
            f"It has: {', '.join(kinds) or 'none'}."
        )
    return sheet


def _named(
    every: Sequence[Parameter], var_names: Sequence[str] | str, idata: xr.DataTree
) -> list[Parameter]:
    """Find rows by their own names or by their variables', in the order given."""
    variables = {p.name: p.name.partition("[")[0] for p in every}
    if "parameters" in idata and "variable" in idata["parameters"].coords:
        variables = dict(zip(variables, idata["parameters/variable"].to_numpy(), strict=True))
    found: dict[int, Parameter] = {}
    for name in [var_names] if isinstance(var_names, str) else var_names:
        rows = [p for p in every if p.name == name] or [
            p for p in every if variables[p.name] == name
        ]
        if not rows:
            raise InputError(f"The table has no row {name!r}. {list_choices(str(name), variables)}")
        found |= {p.position: p for p in rows}
    if not 0 < len(found) <= MOST_NAMED:
        raise InputError(f"A figure can show 1 to {MOST_NAMED} rows, not {len(found):,}.")
    return list(found.values())
