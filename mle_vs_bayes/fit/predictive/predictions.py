"""Predictions for new rows from both fits."""

from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
from scipy import special

from mle_vs_bayes.annotation import Predictor
from mle_vs_bayes.fit.graph.functions import (
    CHUNK,
    Data,
    Tensor,
    Values,
    function,
    substitute,
    vectorize_over_draws,
)
from mle_vs_bayes.fit.graph.linearity import peel_link
from mle_vs_bayes.fit.graph.numpy_mode import ONCE
from mle_vs_bayes.fit.graph.objective import jacobian
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.fit.model.distributions import facts, parameters
from mle_vs_bayes.numerics.log_density import LOGIT_AT_BOUND, NULL, Array

INVERSE_LINKS: dict[str, Any] = {"identity": np.asarray, "log": np.exp, "logit": special.expit}
# A log or logit this uncertain lies along a direction in which the MLE is infinite.
WILD_ERROR = 100.0


class Predictions:
    """Evaluates a model's `Predictor` at the MLE and over the posterior draws, if it has them."""

    def __init__(
        self, likelihood: Likelihood, predictor: Predictor, mle: MLEFit, draws: Values, seed: int
    ) -> None:
        self.likelihood, self.predictor, self.mle = likelihood, predictor, mle
        self.space, self.draws, self.seed = likelihood.space, draws, seed
        model = likelihood.factors.model
        self._inputs = {
            name: pytensor.shared(value.astype(model[name].dtype), shape=model[name].type.shape)
            for name, value in predictor.encode(predictor.rows.iloc[:2]).items()
        }
        self._expected = self._on_new_rows(model[predictor.expected])
        self._link, self._linear = peel_link(self._expected)
        if predictor.classes:
            # The log-odds of each class against the rest.
            others = np.where(np.eye(len(predictor.classes)), -np.inf, 0)
            rest = pt.logsumexp(self._expected[:, None, :] + others, axis=-1)
            self._link, self._linear = "logit", (self._expected - rest).ravel()
        outcome = model[predictor.outcome] if predictor.outcome else None
        self._scipy = None if outcome is None else facts(outcome).scipy
        self._outcome = [self._on_new_rows(p) for p in parameters(outcome)] if self._scipy else []
        self._tails = np.array([(1 - mle.cutoff.ci_prob) / 2, (1 + mle.cutoff.ci_prob) / 2])

    def __reduce__(self) -> tuple[Any, ...]:
        # A predictor's `encode` is often a closure, which the standard pickler refuses.
        arguments = self.likelihood, self.predictor, self.mle, self.draws, self.seed
        return _unpickled, (cloudpickle.dumps(arguments),)

    def table(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Predict each row, or each row and class, a few hundred rows at a time."""
        encoded, classes = self.predictor.encode(rows), self.predictor.classes
        draws = max((len(value) for value in self.draws.values()), default=1000)
        step = max(1, CHUNK // (draws * max(len(classes), self.predictor.rows.shape[1], 1)))
        parts = []
        for first in range(0, len(rows), step):
            data = self._data(encoded, slice(first, first + step))
            columns = self._from_mle(data) | self._from_posterior(data)
            count = min(step, len(rows) - first) * max(len(classes), 1)
            parts.append(pd.DataFrame(columns, index=range(count)))
        index = rows.index.rename("row")
        if classes:
            index = pd.MultiIndex.from_product([index, classes], names=["row", "class"])
        return pd.concat(parts).set_axis(index)

    def at_mle(self, name: str, rows: pd.DataFrame) -> Array:
        """Evaluate another Deterministic on new rows, at the MLE."""
        peak, space = self.mle.quadratic, self.space
        if peak is None:
            return np.full(len(rows), np.nan)
        tensor = space.bind(self._on_new_rows(space.factors.model[name]))
        evaluate = function([space.x, space.state], tensor, mode=ONCE)
        return evaluate(peak.x, self.mle.state, data=self._data(self.predictor.encode(rows)))

    def _on_new_rows(self, tensor: Tensor) -> Tensor:
        factors = self.space.factors
        new = {factors.model[name]: shared for name, shared in self._inputs.items()}
        return substitute(factors.rvs_to_values(tensor), new)

    def _data(self, encoded: Values, part: slice = slice(None)) -> Data:
        return {v: np.asarray(encoded[n][part], dtype=v.dtype) for n, v in self._inputs.items()}

    def _from_mle(self, data: Data) -> dict[str, Any]:
        """Use the delta method on the link's scale, which is exact for a linear model."""
        peak, state, cutoff = self.mle.quadratic, self.mle.state, self.mle.cutoff
        if peak is None:
            return dict.fromkeys(["mle", "ci_lb", "ci_ub"], np.nan)
        evaluate, slopes = self._at_point
        linear, *outcome = evaluate(peak.x, state, data=data)
        gradients, curvature = slopes(peak.x, state, data=data), peak.curvature
        error = np.linalg.norm(gradients @ peak.factor, axis=1)
        free = curvature.axes[:, np.abs(curvature.values) <= NULL]
        size = np.linalg.norm(gradients * curvature.scales, axis=1)
        arbitrary = np.linalg.norm(gradients @ free, axis=1) > 1e-6 * size
        if self._link != "identity" and not peak.regular:
            wild = error > WILD_ERROR
            limit = np.where(np.abs(linear) > LOGIT_AT_BOUND, np.inf * linear, np.nan)
            linear, error = np.where(wild, limit, linear), np.where(wild, np.nan, error)
        linear = np.where(arbitrary, np.nan, linear)
        inverse, reach = INVERSE_LINKS[self._link], cutoff.wald * error
        columns = {
            "mle": inverse(linear),
            "ci_lb": inverse(linear - reach),
            "ci_ub": inverse(linear + reach),
        }
        if self._scipy:
            scipy, *arguments = self._scipy(*outcome)
            ends = scipy.ppf(self._tails[:, None], *arguments)
            columns["plug_in_lb"], columns["plug_in_ub"] = np.where(np.isnan(linear), np.nan, ends)
            if cutoff.dof is not None:
                reach = cutoff.wald * np.hypot(error, outcome[1])
                columns["pi_lb"], columns["pi_ub"] = linear - reach, linear + reach
        return columns

    def _from_posterior(self, data: Data) -> dict[str, Any]:
        if not self.draws:
            return dict.fromkeys(["post_mean", "cri_lb", "cri_ub"], np.nan)
        expected, *outcome = self._over_draws(self.draws, data)
        mean = expected.mean(axis=0)
        if self.predictor.classes:
            # Bayes' rule applied to the predictive densities: average first, then normalise.
            mean = special.softmax(special.logsumexp(expected, axis=0), axis=-1).ravel()
            expected = special.softmax(expected, axis=-1).reshape(len(expected), -1)
        columns = {"post_mean": mean}
        columns["cri_lb"], columns["cri_ub"] = np.quantile(expected, self._tails, axis=0)
        if self._scipy:
            # Every row uses the same random numbers, so its interval does not depend on the others.
            scipy, *arguments = self._scipy(*np.broadcast_arrays(*outcome))
            new = (
                scipy.rvs(*row, random_state=np.random.default_rng(self.seed))
                for row in zip(*(argument.T for argument in arguments), strict=True)
            )
            ends = [np.quantile(values, self._tails, method="inverted_cdf") for values in new]
            columns["predictive_lb"], columns["predictive_ub"] = np.transpose(ends)
        return columns

    @cached_property
    def _at_point(self) -> tuple[Any, Any]:
        space = self.space
        linear, *outcome = (space.bind(t) for t in (self._linear, *self._outcome))
        evaluate = function([space.x, space.state], [linear, *outcome], mode=ONCE)
        return evaluate, jacobian(linear, space.x, [space.state])

    @cached_property
    def _over_draws(self) -> Any:
        values = self.space.factors.values
        return vectorize_over_draws([self._expected, *self._outcome], values)


def _unpickled(arguments: bytes) -> Predictions:
    return Predictions(*cloudpickle.loads(arguments))
