"""Predictions for new rows from both fits."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
from scipy import special, stats

from mle_vs_bayes.annotation import Predictor
from mle_vs_bayes.fit.graph.functions import (
    CHUNK,
    Tensor,
    Values,
    function,
    substitute,
    vectorize_over_draws,
)
from mle_vs_bayes.fit.graph.linearity import peel_link
from mle_vs_bayes.fit.graph.numpy_mode import ONCE
from mle_vs_bayes.fit.graph.objective import jacobian
from mle_vs_bayes.fit.likelihood.compiled import Likelihood
from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.fit.model.distributions import family, parameters
from mle_vs_bayes.numerics.log_density import NULL, Array

INVERSE_LINKS: dict[str, Any] = {"identity": np.asarray, "log": np.exp, "logit": special.expit}
# The families for which an interval for one new observation says something.
OUTCOMES = {"Normal": stats.norm, "Poisson": stats.poisson}
# A log or logit this uncertain lies along a direction in which the MLE is infinite.
WILD_ERROR = 100.0


class Predictions:
    """Evaluates a model's `Predictor` at the MLE and over the posterior draws, if it has them."""

    def __init__(
        self,
        likelihood: Likelihood,
        predictor: Predictor,
        maximum: MLEFit,
        draws: Values,
        seed: int,
    ) -> None:
        self.likelihood, self.predictor, self.maximum = likelihood, predictor, maximum
        self.draws, self.seed = draws, seed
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
        self._outcome = model[predictor.outcome] if predictor.outcome else None
        if self._outcome is not None and family(self._outcome) not in OUTCOMES:
            self._outcome = None
        self._outcome_parameters = (
            []
            if self._outcome is None
            else [self._on_new_rows(p) for p in parameters(self._outcome)]
        )
        ci_prob = maximum.cutoff.ci_prob
        self._tails = np.array([(1 - ci_prob) / 2, (1 + ci_prob) / 2])

    def table(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Predict each row, or each row and class, a few hundred rows at a time."""
        encoded, classes = self.predictor.encode(rows), self.predictor.classes
        draws = max((len(value) for value in self.draws.values()), default=1000)
        step = max(1, CHUNK // (draws * max(len(classes), self.predictor.rows.shape[1], 1)))
        parts = []
        for first in range(0, len(rows), step):
            self._load({name: value[first : first + step] for name, value in encoded.items()})
            columns = self._from_mle() | self._from_posterior()
            count = min(step, len(rows) - first) * max(len(classes), 1)
            parts.append(pd.DataFrame(columns, index=range(count)))
        index = rows.index.rename("row")
        if classes:
            index = pd.MultiIndex.from_product([index, classes], names=["row", "class"])
        return pd.concat(parts).set_axis(index)

    def at_mle(self, name: str, rows: pd.DataFrame) -> Array:
        """Evaluate another Deterministic on new rows, at the MLE."""
        self._load(self.predictor.encode(rows))
        tensor = self._on_new_rows(self.likelihood.factors.model[name])
        search, space = self.maximum.search, self.likelihood.space
        if search is None:
            return np.full(len(rows), np.nan)
        evaluate = function([space.x, space.state], space.bind(tensor), mode=ONCE)
        return evaluate(search.best.peak.x, search.best.state)

    def _on_new_rows(self, tensor: Tensor) -> Tensor:
        factors = self.likelihood.factors
        new = {factors.model[name]: shared for name, shared in self._inputs.items()}
        return substitute(factors.rvs_to_values(tensor), new)

    def _load(self, encoded: Mapping[str, np.ndarray]) -> None:
        for name, shared in self._inputs.items():
            shared.set_value(np.asarray(encoded[name], dtype=shared.dtype))

    def _from_mle(self) -> dict[str, Any]:
        """Use the delta method on the link's scale, which is exact for a linear model."""
        search, cutoff = self.maximum.search, self.maximum.cutoff
        if search is None or not search.best.peak.converged:
            return dict.fromkeys(["mle", "ci_lb", "ci_ub"], np.nan)
        best, (evaluate, slopes) = search.best, self._at_point
        linear, *outcome = evaluate(best.peak.x, best.state)
        gradients, curvature = slopes(best.peak.x, best.state), best.quadratic.curvature
        error = np.linalg.norm(gradients @ best.quadratic.factor, axis=1)
        free = curvature.axes[:, np.abs(curvature.values) <= NULL]
        size = np.linalg.norm(gradients * curvature.scales, axis=1)
        arbitrary = np.linalg.norm(gradients @ free, axis=1) > 1e-6 * size
        if self._link != "identity" and not best.quadratic.regular:
            wild = error > WILD_ERROR
            limit = np.where(np.abs(linear) > 12, np.inf * linear, np.nan)
            linear, error = np.where(wild, limit, linear), np.where(wild, np.nan, error)
        linear = np.where(arbitrary, np.nan, linear)
        inverse, reach = INVERSE_LINKS[self._link], cutoff.wald * error
        columns = {
            "mle": inverse(linear),
            "ci_lb": inverse(linear - reach),
            "ci_ub": inverse(linear + reach),
        }
        if self._outcome is not None:
            ends = OUTCOMES[family(self._outcome)].ppf(self._tails[:, None], *outcome)
            columns["plug_in_lb"], columns["plug_in_ub"] = np.where(np.isnan(linear), np.nan, ends)
            if cutoff.dof is not None:
                reach = cutoff.wald * np.hypot(error, outcome[1])
                columns["pi_lb"], columns["pi_ub"] = linear - reach, linear + reach
        return columns

    def _from_posterior(self) -> dict[str, Any]:
        if not self.draws:
            return dict.fromkeys(["post_mean", "cri_lb", "cri_ub"], np.nan)
        expected, *outcome = self._over_draws(self.draws)
        mean = expected.mean(axis=0)
        if self.predictor.classes:
            # Bayes' rule applied to the predictive densities: average first, then normalise.
            mean = special.softmax(special.logsumexp(expected, axis=0), axis=-1).ravel()
            expected = special.softmax(expected, axis=-1).reshape(len(expected), -1)
        columns = {"post_mean": mean}
        columns["cri_lb"], columns["cri_ub"] = np.quantile(expected, self._tails, axis=0)
        if self._outcome is not None:
            # Every row uses the same random numbers, so its interval does not depend on the others.
            draw = OUTCOMES[family(self._outcome)].rvs
            per_row = zip(
                *(
                    np.minimum(p, 1e15).T if len(outcome) == 1 else p.T
                    for p in np.broadcast_arrays(*outcome)
                ),
                strict=True,
            )
            ends = [
                np.quantile(
                    draw(*row, random_state=np.random.default_rng(self.seed)),
                    self._tails,
                    method="inverted_cdf",
                )
                for row in per_row
            ]
            columns["predictive_lb"], columns["predictive_ub"] = np.transpose(ends)
        return columns

    @cached_property
    def _at_point(self) -> tuple[Any, Any]:
        space = self.likelihood.space
        linear, *outcome = (space.bind(t) for t in (self._linear, *self._outcome_parameters))
        evaluate = function([space.x, space.state], [linear, *outcome], mode=ONCE)
        return evaluate, jacobian(linear, space.x, [space.state])

    @cached_property
    def _over_draws(self) -> Any:
        values = self.likelihood.factors.values
        return vectorize_over_draws([self._expected, *self._outcome_parameters], values)
