"""The expected response, averaged over the fitted rows with some predictors set.

This is standardisation, or the g-formula (Robins, 1986); Stata calls the averages predictive
margins. The graph is the model's own, and takes the rows of any cells as its data.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
from pytensor.graph import vectorize_graph
from scipy import special

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.backend.batches import IN_CACHE, chunks, vectorize_over_draws
from mle_vs_bayes.fit.backend.functions import Data, Tensor, Values, shared_inputs, value_of
from mle_vs_bayes.fit.backend.graphs import inputs_of, substitute
from mle_vs_bayes.fit.backend.linearity import is_linear, peel_link
from mle_vs_bayes.fit.predictive.grid import Grid
from mle_vs_bayes.fit.predictive.predictions import Predictions
from mle_vs_bayes.numerics.log_density import Array

# A sample is drawn from at most this many times its size, in the order of their fitted values.
POOL = 40
# Gauss-Hermite nodes: the least, the more for each unit of the effects' variance, and the most.
LEAST_NODES, NODES_PER_VARIANCE, MOST_NODES = 16, 6, 120
# As shares of a column's range: the step that differentiates the design matrix, and the step
# along that derivative which gives the slope of a response that is not linear in it.
DESIGN_STEP, RESPONSE_STEP = 1e-7, 2e-4
# Halving the first step changes a smooth formula's derivative by less than this share.
SMOOTH = 0.01


@dataclass(frozen=True)
class Cells:
    """The model's inputs by cell and row, with each row's weight.

    `sampled` is the number of rows, if they are only a sample. For a slope, the cells are a step
    down in each panel and then a step up, and `width` is the distance between the two.
    """

    inputs: Mapping[Tensor, Array]
    weights: Array
    sampled: int = 0
    width: float = 1.0

    def __getitem__(self, chosen: Sequence[int]) -> "Cells":
        return replace(self, inputs={v: array[list(chosen)] for v, array in self.inputs.items()})


class Averages:
    """The average in each cell, by class if there are classes, over the population of groups.

    Attributes
    ----------
    graph
        A matrix with a row for each cell, as a function of the parameters and of `data`.
    linear
        Whether the response is linear in its inputs, so that one average row can stand for all.
    in_logs
        Whether the average is a geometric one, as it is of median times.
    """

    def __init__(self, predictions: Predictions, *, typical: bool = False) -> None:
        self.predictions, self.factors = predictions, predictions.likelihood.factors
        self._weights, self.nodes = pytensor.shared(np.ones(2)), 1
        response = predictions.expected
        if predictions.predictor.classes:
            response = pt.special.softmax(response, axis=-1)
        if predictions.groups:
            response = self._over_groups(response, typical)
        self._by_row = response if response.ndim == 2 else response[:, None]
        read = shared_inputs(response)
        self._inputs = {name: v for name, v in predictions.inputs.items() if v in read}
        inputs = list(self._inputs.values())
        self.linear = all(v.dtype == "float64" for v in inputs) and is_linear(response, inputs)
        classes = max(len(predictions.predictor.classes), 1)
        by_cell = self._by_row.reshape((-1, self._weights.shape[0], classes))
        weights = self._weights[:, None]
        self.graph = (by_cell * weights).sum(axis=1)
        # The longest medians would rule a plain average, and can even reverse a comparison.
        self.in_logs = predictions.design.ratio == "time ratio"
        if self.in_logs:
            self.graph = pt.exp((pt.log(by_cell) * weights).sum(axis=1))

    def _over_groups(self, response: Tensor, typical: bool) -> Tensor:
        """A row's effects add up to one normal variable, so the integral has one dimension."""
        predictions, shift = self.predictions, self.predictions.shift
        assert predictions.groups is not None
        terms = zip(predictions.design.groups, predictions.groups.roots, strict=True)
        loads = [predictions.inputs[term.keys[1]] @ root for term, root in terms]
        variance = pt.add(*(pt.sqr(load).sum(axis=1) for load in loads))
        link, inner = peel_link(response)
        if typical or is_linear(response, [shift]):
            Z = predictions.inputs[predictions.design.groups[0].keys[1]]
            return substitute(response, {shift: pt.zeros(Z.shape[:1], dtype="float64")})
        if link == "log" and is_linear(inner, [shift]):  # The mean of a log-normal.
            return substitute(response, {shift: variance / 2})
        rows = predictions.predictor.rows
        some = predictions.predictor.encode(rows.iloc[:: len(rows) // 200 + 1])
        usual = np.nan_to_num(np.quantile(self._at_point(variance, predictions.data(some)), 0.95))
        self.nodes = int(min(LEAST_NODES + NODES_PER_VARIANCE * usual, MOST_NODES))
        nodes, weights = special.roots_hermitenorm(self.nodes)
        sd = pt.sqrt(variance + 1e-30)  # The root has no slope at 0.
        at_nodes = vectorize_graph(response, {shift: nodes[:, None] * sd})
        return (at_nodes * pt.shape_padright(weights / weights.sum(), response.ndim)).sum(axis=0)

    def _at_point(self, tensor: Tensor, data: Data) -> Array:
        point = {**self.factors.start, **next(iter(self.predictions.mle.points), {})}
        return self.factors.with_inputs(data).evaluate([tensor], point)[0]

    def data(self, cells: Cells) -> Data:
        rows = {v: array.reshape(-1, *array.shape[2:]) for v, array in cells.inputs.items()}
        return {**rows, self._weights: cells.weights}

    def over(self, draws: Values, cells: Cells) -> Array:
        """Return the averages by draw, cell and class."""
        evaluate, names = self._vectorised
        data, count = self.data(cells), len(draws[names[0]])
        size = self.nodes * max(len(array) for array in data.values())
        parts = ({n: draws[n][part] for n in names} for part in chunks(count, size, 3 * IN_CACHE))
        return np.concatenate([evaluate(part, data)[0] for part in parts])

    @cached_property
    def _vectorised(self) -> tuple[Any, list[str]]:
        values = self.factors.values
        names = inputs_of([self.graph], values)
        return vectorize_over_draws([self.graph], {name: values[name] for name in names}), names

    def cells(self, grid: Grid, most: int) -> Cells:
        """Set the predictors in every row, or in a sample if over `most` rows then differ."""
        table = grid.cells
        rows, weights, sampled = self._rows(table, most)
        if not grid.is_slope:
            return self._joined(
                [self._encoded(rows, table[part], weights) for part in self._runs(table, rows)],
                weights,
                sampled,
            )
        base, slopes = self._derivatives(grid.x, rows, table)
        # The step moves no input by more than a small share of its range.
        steep = max(
            np.max(
                np.abs(slopes[v]).max(axis=(0, 1))
                / (np.ptp(base[v], axis=(0, 1)) + 1e-300)
                * (np.ptp(base[v], axis=(0, 1)) > 0)
            )
            for v in slopes
        )
        step = (1.0 if self.linear else RESPONSE_STEP) / (steep or 1.0)
        sides = [
            {v: a + sign * step * slopes[v] if v in slopes else a for v, a in base.items()}
            for sign in (-0.5, 0.5)
        ]
        both = [self._averaged(side, weights) for side in sides]
        return replace(self._joined(both, weights, sampled), width=step)

    def _runs(self, table: pd.DataFrame, rows: pd.DataFrame) -> list[slice]:
        width = sum(np.prod(v.get_value(borrow=True).shape[1:]) for v in self._inputs.values())
        return list(chunks(len(table), len(rows) * int(width)))

    def _joined(self, parts: Sequence[Data], weights: Array, sampled: int) -> Cells:
        inputs = {v: np.concatenate([part[v] for part in parts]) for v in parts[0]}
        return Cells(inputs, np.ones(1) if self.linear else weights, sampled)

    def _averaged(self, inputs: Data, weights: Array) -> Data:
        if not self.linear:
            return inputs
        return {v: np.tensordot(weights, array, (0, 1))[:, None] for v, array in inputs.items()}

    def _encoded(
        self, rows: pd.DataFrame, table: pd.DataFrame, weights: Array | None = None
    ) -> Data:
        """Return each input by cell and row. With `weights`, a linear one is averaged at once."""
        parts = (
            rows.iloc[np.tile(np.arange(len(rows)), len(table))],
            table.iloc[np.arange(len(table)).repeat(len(rows))],
        )
        frame = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
        try:
            encoded = self.predictions.predictor.encode(frame.set_axis(parts[0].index))
        except InputError as error:
            raise InputError(
                f"With {' and '.join(table) or 'the predictor'} set in every row: {error}"
            ) from None
        inputs = {
            v: np.asarray(encoded[name], v.dtype).reshape(
                len(table), len(rows), *encoded[name].shape[1:]
            )
            for name, v in self._inputs.items()
        }
        return inputs if weights is None else self._averaged(inputs, weights)

    def _derivatives(self, x: str, rows: pd.DataFrame, table: pd.DataFrame) -> tuple[Data, Data]:
        """Return the inputs and their slopes by `x`, within its range, where a spline ends."""
        fitted, values = self.predictions.predictor.rows[x], rows[x].to_numpy(float)
        low, high = float(fitted.min()), float(fitted.max())
        # Near 0 the step shrinks, for the sake of a log or a root.
        size = np.clip(100 * np.abs(values), 1e-4 * (high - low), high - low)

        def slopes(share: float) -> Data:
            step = share * np.maximum(DESIGN_STEP * size, 1e-13 * np.abs(values))
            below, above = (np.clip(values + sign * step, low, high) for sign in (-1, 1))
            first, last = (self._encoded(rows.assign(**{x: at}), table) for at in (below, above))
            return {
                v: ((last[v] - first[v]).T / (above - below)[:, None]).T
                for v in first
                if v.dtype == "float64"
            }

        base, found, halved = self._encoded(rows, table), slopes(1), slopes(0.5)
        moves = any(array.any() for array in found.values())
        smooth = all(
            np.abs(found[v] - halved[v]).max() <= SMOOTH * np.abs(found[v]).max() for v in found
        )
        if not (moves and smooth):
            why = "is infinitely steep or jumps at some" if moves else "is level at each"
            raise NoSlope(
                f"The expected response has no slope along {x!r}, since the formula {why} of its "
                f"values. Compare some of them, as in at=[{low:.6g}, {high:.6g}]."
            )
        return base, found

    def _rows(self, table: pd.DataFrame, most: int) -> tuple[pd.DataFrame, Array, int]:
        """Return the distinct rows of the other predictors, their weights, and a sample's size."""
        predictions = self.predictions
        rows = predictions.design.covariates(predictions.predictor.rows).drop(columns=list(table))
        if not rows.shape[1]:
            return rows.iloc[:1], np.ones(1), 0
        kinds = pd.factorize(pd.util.hash_pandas_object(rows, index=False))[0]
        weights = np.bincount(kinds, self.row_weights)
        rows = rows.iloc[np.unique(kinds, return_index=True)[1]]
        if len(rows) <= most:
            return rows, weights / weights.sum(), 0
        # A systematic sample in the order of the fitted values errs far less than a simple one.
        rng = np.random.default_rng(predictions.seed)
        if len(rows) > POOL * most:
            rows, weights = _systematic(rows, weights, rng.permutation(len(rows)), POOL * most, rng)
        first = self.data(Cells(self._encoded(rows, table[:1]), weights))
        order = np.argsort(self._at_point(self._by_row, first)[:, -1])
        rows, weights = _systematic(rows, weights, order, most, rng)
        return rows, weights, len(rows)

    @cached_property
    def row_weights(self) -> Array | None:
        """The trials or frequencies of the fitted rows, if a row stands for several."""
        about = annotation_of(self.factors.model)
        trials = about.design.extras.get("trials")
        if isinstance(trials, str):
            trials = value_of(self.factors.model[trials], self.factors.data)
        return self.factors.frequencies if trials is None else np.asarray(trials, dtype=float)


class NoSlope(InputError):
    """The formula uses a number only through steps, or is infinitely steep in it."""


def _systematic(
    rows: pd.DataFrame, weights: Array, order: Array, size: int, rng: np.random.Generator
) -> tuple[pd.DataFrame, Array]:
    """Take rows at even steps of their cumulative weight, from near the middle of the first."""
    steps = (np.arange(size) + rng.uniform(0.4, 0.6)) / size
    chosen = order[np.searchsorted(np.cumsum(weights[order]) / weights.sum(), steps)]
    chosen, counts = np.unique(chosen, return_counts=True)
    return rows.iloc[chosen], counts / size
