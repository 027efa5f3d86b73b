"""Means and contrasts. Each is a derived row: profiled in the likelihood, computed in each draw."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.effects.meanings import logarithm_of
from mle_vs_bayes.fit.effects.multiplicity import holm, tukey
from mle_vs_bayes.fit.effects.ratios import at_limits, exponentiated
from mle_vs_bayes.fit.effects.rows import GROUP_EFFECTS, ROW, Maximum, with_inputs, with_row
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.likelihood.cutoffs import Cutoff
from mle_vs_bayes.fit.predictive.averages import Averages, Cells
from mle_vs_bayes.fit.predictive.grid import At, Grid, label, text
from mle_vs_bayes.fit.predictive.predictions import Predictions
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.progress import counted
from mle_vs_bayes.results.comparison import (
    Curve,
    Effect,
    Effects,
    Estimate,
    Marginal,
    Scale,
)
from mle_vs_bayes.results.hypotheses import PValue

# With more levels than this, each is set against the reference alone.
MOST_LEVELS_PAIRED = 8
# The rows that are averaged over: a budget for all the cells, and the least and most for one.
BUDGET, LEAST_ROWS, MOST_ROWS = 20_000, 1000, 5000
# A linear response passes over its rows only once.
LINEAR_BUDGET = 400_000
# A level set is found to the rounding error of its own value, and a difference has that of its
# terms. So a difference is profiled about an origin this many times the response's size,
# and a difference of logs about this one.
ORIGIN = 16


@dataclass(frozen=True)
class _Row:
    """A row's place in its table, and the one or two `cells` and the class that it is made from."""

    labels: tuple[Any, ...]
    cells: tuple[int, ...]
    outcome: int


# Adds the prior's reading to some effects, given their values at any draws and their cutoffs.
type Reader = Callable[[list[Effect], Callable[[Values], Array], list[Cutoff]], list[Effect]]


class Means:
    """The means and contrasts of one fit, over the population of groups or in a `typical` one.

    To be `brief` is to set each level against the reference alone, and to draw no profile.
    """

    def __init__(
        self, predictions: Predictions, *, typical: bool = False, brief: bool = False
    ) -> None:
        self.predictions, self.typical, self.brief = predictions, typical, brief
        self._most_paired = 2 if brief else MOST_LEVELS_PAIRED
        self.averages = Averages(predictions, typical=typical)
        self._maximum = Maximum(predictions.likelihood, predictions.mle)
        self._outcome = pytensor.shared(np.ones(1))
        self._rows: dict[Scale, Likelihood] = {}

    @property
    def has_ratios(self) -> bool:
        """Is the response a chance, a count or an amount, whose mean is positive?"""
        return self.predictions.link != "identity" or self._logarithm is not None

    def table(
        self, x: str, by: str | None, at: At, scale: Scale, read: Reader | None = None
    ) -> Effects:
        """Estimate the means, or their contrasts. With `read`, each also gets its profile drawn."""
        predictions, averages = self.predictions, self.averages
        grid = Grid.of(predictions.predictor, predictions.design, x, by, at, slope=scale != "mean")
        if (
            scale != "mean"
            and len(grid.values.get(grid.x, ())) < (scale == "ratio" or not grid.is_slope) * 2
        ):
            raise InputError(
                f"A {scale} needs two values of {grid.x!r} to compare. Give them with at=."
            )
        count = len(grid.cells) * (1 + grid.is_slope)
        most = int(np.clip(BUDGET // (count * max(averages.nodes // 2, 1)), LEAST_ROWS, MOST_ROWS))
        cells = averages.cells(grid, max(most, LINEAR_BUDGET // count * averages.linear))
        if grid.is_slope and self._logarithm:
            cells = _narrowed(cells)
        rows = list(self._layout(grid, scale))

        def values(draws: Values) -> Array:
            means = self._in_own_units(averages.over(draws, cells), np)
            parts = [[means[:, cell, row.outcome] for cell in row.cells] for row in rows]
            return np.transpose([_combined(p, scale) for p in parts]) / cells.width

        draws = values(predictions.draws).T if predictions.draws else [None] * len(rows)
        found = [
            self._effect(row, cells, scale, own, curves=not (read is None or self.brief))
            for row, own in zip(counted(rows), draws, strict=True)
        ]
        effects, tests, cutoffs = map(list, zip(*found, strict=True))
        effects, adjustment = self._adjusted(effects, tests, grid, scale)
        names = [grid.x if scale == "mean" else "contrast", *filter(None, [grid.by])]
        return Effects(
            grid.x,
            grid.by,
            "slope" if grid.is_slope else scale,
            self._logarithm[0] if self._logarithm else predictions.predictor.response,
            (*names, *["class"] * bool(predictions.predictor.classes)),
            tuple(read(effects, values, cutoffs) if read else effects),
            geometric=self._logarithm is not None,
            adjustment=adjustment,
            notes=(*self._notes(grid, cells), *self._beyond_follow_up(effects, scale)),
        )

    def _layout(self, grid: Grid, scale: Scale) -> Iterator[_Row]:
        levels, panels = grid.values.get(grid.x, ()), grid.panels
        heads: list[tuple[Any, tuple[int, ...]]] = [(v, (i,)) for i, v in enumerate(levels)]
        if grid.is_slope:
            heads = [("slope", (0, 1))]
        elif scale != "mean":
            pairs, sign = list(combinations(range(len(levels)), 2)), "-/"[scale == "ratio"]
            if len(levels) > self._most_paired:
                base = self._reference(grid.x, levels)
                pairs = [(base, j) for j in range(len(levels)) if j != base]
            numbers = self.predictions.predictor.rows[grid.x].dtype.kind in "iuf"
            names = [text(level) if numbers else str(level) for level in levels]
            heads = [(f"{names[j]} {sign} {names[i]}", (i, j)) for i, j in pairs]
        classes: list[Any] = [(name,) for name in self.predictions.predictor.classes] or [()]
        for head, places in heads:
            for p, panel in enumerate(panels):
                for k, outcome in enumerate(classes):
                    labels = tuple(map(label, (head, *panel, *outcome)))
                    yield _Row(labels, tuple(i * len(panels) + p for i in places), k)

    def _reference(self, x: str, levels: Sequence[Any]) -> int:
        """Find the level that has no coefficient, which a formula may have chosen."""
        rows = [row for t in self.predictions.design.terms if t.columns == (x,) for row in t.rows]
        named = [any(row.endswith((f"[T.{v}]", f"[{v}]")) for row in rows) for v in levels]
        return int(np.argmin(named))

    def _effect(
        self, row: _Row, cells: Cells, scale: Scale, draws: Array | None, *, curves: bool
    ) -> tuple[Effect, PValue, Cutoff]:
        mle, name = self.predictions.mle, ", ".join(map(text, row.labels))
        outcome = np.eye(max(len(self.predictions.predictor.classes), 1))[row.outcome]
        data = {**self.averages.data(cells[row.cells]), self._outcome: outcome}
        one, null = with_inputs(self._row(scale), data), float(scale == "ratio")
        estimate = self._estimate(one, curves=curves)
        p, marginal, above = PValue(), Marginal(name), np.nan
        if scale == "difference":
            p = self._test(one, estimate)
        elif scale == "ratio":  # A ratio of 1 and a difference of 0 are the same null.
            difference = with_inputs(self._row("difference"), data)
            p = self._test(difference, self._estimate(difference, curves=False))
        if draws is not None and self._maximum.estimable(one):
            level = mle.cutoff.ci_prob
            lower, median, upper = np.quantile(
                draws, [(1 - level) / 2, 0.5, (1 + level) / 2]
            ).tolist()
            mean, sd, above = map(float, (draws.mean(), draws.std(ddof=1), np.mean(draws > null)))
            marginal = Marginal(name, mean=mean, sd=sd, lower=lower, upper=upper, median=median)
        estimate = replace(_rescaled(estimate, self._origin(scale), cells.width), name=name)
        if scale == "ratio" and self.has_ratios:
            if estimate.status != "ok" and p.reference:
                origin, cutoff = self._origin(scale), mle.cutoff_of(one, 0).deviance
                estimate = at_limits(
                    estimate, lambda at: self._maximum.deviance(one, origin + at), cutoff
                )
            estimate = exponentiated(estimate)
        effect = Effect(
            row.labels, estimate, marginal, p.value, prob_above=above if scale != "mean" else np.nan
        )
        return effect, p, mle.cutoff_of(one, 0)

    def _estimate(self, row: Likelihood, *, curves: bool) -> Estimate:
        if self.predictions.groups and not self.predictions.groups.integrated:
            return Estimate(ROW, "unsupported", reason=GROUP_EFFECTS)
        return self._maximum.estimate(row, curves=curves)

    def _test(self, difference: Likelihood, estimate: Estimate) -> PValue:
        if np.isnan(estimate.value):
            return PValue()
        return self._maximum.test(difference, estimate, self._origin("difference"))

    def _row(self, scale: Scale) -> Likelihood:
        """Return the likelihood with one row of this kind, whose cells are data."""
        if scale not in self._rows:
            means = self._in_own_units((self.averages.graph * self._outcome).sum(axis=1), pt)
            if scale == "ratio" and self.has_ratios:
                graph = pt.log(means[-1]) - pt.log(means[0])
            else:
                graph = _combined([means[0], means[-1]], scale)
            self._rows[scale] = with_row(self.predictions.likelihood, graph + self._origin(scale))
        return self._rows[scale]

    def _in_own_units(self, means: Any, library: Any) -> Any:
        return library.exp(means * self._logarithm[1]) if self._logarithm else means

    def _origin(self, scale: Scale) -> np.float64:
        if scale != "difference":
            return np.float64(ORIGIN * (scale == "ratio" and self.has_ratios))
        size = np.abs(self._in_own_units(self.predictions.predictor.observed, np)).mean()
        return ORIGIN * np.float64(size or 1)

    @cached_property
    def _logarithm(self) -> tuple[str, float] | None:
        """What the response is the log of, and the natural log of the base."""
        predictions = self.predictions
        about = annotation_of(predictions.likelihood.factors.model)
        found = logarithm_of(about, predictions.predictor.response)
        return found if predictions.link == "identity" else None

    def _adjusted(
        self, effects: list[Effect], tests: list[PValue], grid: Grid, scale: Scale
    ) -> tuple[list[Effect], Any]:
        """Adjust the contrasts within each value of `by`, and name the method."""
        levels = len(grid.values.get(grid.x, ()))
        if scale == "mean" or levels <= 2:
            return [replace(e, p_adjusted=e.p_value) for e in effects], ""
        normal = self.averages.linear and self.predictions.likelihood.structure.normal
        all_pairs = normal and levels <= self._most_paired
        families: dict[Any, list[int]] = {}
        for i, effect in enumerate(effects):
            families.setdefault(effect.labels[1:], []).append(i)
        adjusted, methods = np.empty(len(effects)), set()
        for members in families.values():
            own = [tests[i] for i in members]
            exact = all_pairs and all(p.reference == "t" for p in own)
            methods.add("Tukey" if exact else "Holm")
            adjusted[members] = tukey(own, levels) if exact else holm([p.value for p in own])
        pairs = zip(effects, adjusted.tolist(), strict=True)
        method = "both" if len(methods) > 1 else methods.pop()
        return [replace(e, p_adjusted=p) for e, p in pairs], method

    def _beyond_follow_up(self, effects: list[Effect], scale: Scale) -> Iterator[str]:
        predictions, longest = self.predictions, self.predictions.predictor.observed.max()
        medians = scale == "mean" and predictions.design.ratio == "time ratio"
        if medians and any(effect.estimate.value > longest for effect in effects):
            yield f"A median above {text(longest)}, the longest time observed, is an extrapolation."

    def _notes(self, grid: Grid, cells: Cells) -> Iterator[str]:
        """Say which average this is."""
        predictions = self.predictions
        rows = predictions.design.covariates(predictions.predictor.rows)
        if self._logarithm:
            yield (
                f"The model is of {predictions.predictor.response}, so each mean is a geometric "
                f"mean of {self._logarithm[0]}. It lies below the arithmetic mean."
            )
        if grid.held:
            held = ", ".join(f"{name} = {text(value)}" for name, value in grid.held.items())
            yield f"Every row is given {held}."
        if rows.shape[1] > len(grid.values) + len(grid.held):
            some = f"a seeded sample of {cells.sampled:,} of " if cells.sampled else ""
            weighted = (
                ""
                if self.averages.row_weights is None
                else ", each by the number that it stands for"
            )
            scale = ", on the log scale" * self.averages.in_logs
            yield f"The average is over {some}the {len(rows):,} fitted rows{weighted}{scale}."
        if predictions.groups and self.typical:
            yield "It is for a typical group, whose effects are 0."
        elif predictions.groups:
            yield "It is the average over the population of groups, and not that of any one group."


def _combined(means: Sequence[Any], scale: Scale) -> Any:
    if scale == "mean":
        return means[0]
    return means[1] / means[0] if scale == "ratio" else means[1] - means[0]


def _narrowed(cells: Cells) -> Cells:
    """Shorten a linear slope's step, for a response that is then transformed."""
    share, inputs = 2e-4, {}
    for v, array in cells.inputs.items():
        below, above = np.split(array, 2)
        middle, half = (below + above) / 2, share * (above - below) / 2
        inputs[v] = np.concatenate([middle - half, middle + half])
    return replace(cells, inputs=inputs, width=share * cells.width)


def _rescaled(estimate: Estimate, origin: float, width: float) -> Estimate:
    own = np.array([estimate.value, estimate.lower, estimate.upper, *estimate.likelihood.x])
    value, lower, upper, *x = ((own - origin) / width).tolist()
    curve, se = Curve(tuple(x), estimate.likelihood.y), float(estimate.se / width)
    return replace(estimate, value=value, se=se, lower=lower, upper=upper, likelihood=curve)
