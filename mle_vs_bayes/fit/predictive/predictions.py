"""Predictions for new rows from both fits."""

from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
from scipy import special

from mle_vs_bayes.annotation import Predictor, annotation_of
from mle_vs_bayes.fit.backend.batches import chunks, vectorize_over_draws
from mle_vs_bayes.fit.backend.functions import Data, Tensor, Values, function
from mle_vs_bayes.fit.backend.graphs import inputs_of, substitute
from mle_vs_bayes.fit.backend.linearity import peel_link
from mle_vs_bayes.fit.backend.numpy_mode import ONCE
from mle_vs_bayes.fit.backend.objective import jacobian
from mle_vs_bayes.fit.hierarchy.predictions import GroupPredictions, Rows
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.fit.model.families import Family, facts, family, parameters, uncensored
from mle_vs_bayes.numerics.log_density import LOGIT_AT_BOUND, ZERO_EIGENVALUE, Array

INVERSE_LINKS: dict[str, Any] = {"identity": np.asarray, "log": np.exp, "logit": special.expit}
# A log or logit this uncertain lies along a direction in which the MLE is infinite.
DIVERGENT_SE = 100.0
# A gradient with a larger share than this in the Hessian's null space is not estimable.
NULL_SHARE = 1e-6
# The values of the group effects behind a plug-in interval that has no closed form.
EFFECT_VALUES = 10_000


class Predictions:
    """Evaluates a model's `Predictor` at the MLE and over the posterior draws, if it has them."""

    def __init__(
        self, likelihood: Likelihood, predictor: Predictor, mle: MLEFit, draws: Values, seed: int
    ) -> None:
        self.likelihood, self.predictor, self.mle = likelihood, predictor, mle
        self.space, self.draws, self.seed = likelihood.space, draws, seed
        model = likelihood.factors.model
        self.design = design = annotation_of(model).design
        self._named = named = predictor.variables(model) if predictor.variables else model
        self.groups = None
        if design.groups:
            self.groups = GroupPredictions(likelihood, design, mle, draws, named)
        # A meta-regression has no group term, and yet its intervals rest on an SD between groups.
        self._variances = self.groups
        if likelihood.structure.linear_mixed and not design.groups:
            self._variances = GroupPredictions(likelihood, design, mle, draws, named)
        # The sum of each row's group effects is worked out apart, from its own groups alone.
        self._sum, self.shift = design.group_sum, pt.dvector("shift")
        self.inputs = {
            name: pytensor.shared(value.astype(named[name].dtype), shape=named[name].type.shape)
            for name, value in predictor.encode(predictor.rows.iloc[:2]).items()
        }
        self.expected = self._on_new_rows(named[predictor.expected])
        self.link, self._linear = peel_link(self.expected)
        if predictor.classes:
            # The log-odds of each class against the rest.
            others = np.where(np.eye(len(predictor.classes)), -np.inf, 0)
            rest = pt.logsumexp(self.expected[:, None, :] + others, axis=-1)
            self.link, self._linear = "logit", (self.expected - rest).ravel()
        outcome = uncensored(named[predictor.outcome]) if predictor.outcome else None
        known = Family() if outcome is None else facts(outcome)
        self._scipy = None if known.integer_range else known.scipy  # Not for a yes or no.
        self._outcome = [self._on_new_rows(p) for p in parameters(outcome)] if self._scipy else []
        self._normal = outcome is not None and family(outcome) == "Normal"
        self._tails = np.array([(1 - mle.cutoff.ci_prob) / 2, (1 + mle.cutoff.ci_prob) / 2])

    def __reduce__(self) -> tuple[Any, ...]:
        # A predictor's `encode` is often a closure, which the standard pickler refuses.
        # A copy leaves behind what the search cached, which no pickler takes.
        arguments = self.likelihood.with_data({}), self.predictor, self.mle, self.draws, self.seed
        return _unpickled, (cloudpickle.dumps(arguments),)

    def table(self, rows: pd.DataFrame, *, new_groups: bool = False) -> pd.DataFrame:
        """Predict each row, or each row and class, a few hundred rows at a time.

        With `new_groups`, no row is taken to be in a group that was fitted.
        """
        encoded, classes = dict(self.predictor.encode(rows)), self.predictor.classes
        if new_groups and self.groups:
            encoded |= self.groups.in_new_groups(len(rows))
        draws = max((len(value) for value in self.draws.values()), default=1000)
        parts = []
        for some in chunks(len(rows), draws * max(len(classes), self.predictor.rows.shape[1], 1)):
            part = {name: values[some] for name, values in encoded.items()}
            data, groups = self.data(part), self.groups.rows(part) if self.groups else ()
            columns = self._from_mle(data, groups) | self._from_posterior(data, groups)
            count = (some.stop - some.start) * max(len(classes), 1)
            parts.append(pd.DataFrame(columns, index=range(count)))
        index = rows.index.rename("row")
        if classes:
            index = pd.MultiIndex.from_product([index, classes], names=["row", "class"])
        table = pd.concat(parts).set_axis(index)
        if self.groups:
            table.insert(
                0, "new_groups", np.repeat(self.groups.name_new(encoded), len(classes) or 1)
            )
        return table

    def at_mle(self, name: str, rows: pd.DataFrame) -> Array:
        """Evaluate another Deterministic on new rows, at the MLE."""
        peak, space = self.mle.quadratic, self.space
        if peak is None:
            return np.full(len(rows), np.nan)
        tensor = self._bound(self._on_new_rows(self._named[name]))
        evaluate = function([space.x, space.state], tensor, mode=ONCE)
        return evaluate(peak.x, self.mle.state, data=self.data(self.predictor.encode(rows)))

    def _on_new_rows(self, tensor: Tensor) -> Tensor:
        factors = self.space.factors
        new = {self._named[name]: shared for name, shared in self.inputs.items()}
        if self.groups:
            tensor = substitute(tensor, {peel_link(self._named[self._sum])[1]: self.shift})
        return substitute(factors.rvs_to_values(tensor), new)

    @cached_property
    def modes(self) -> dict[Tensor, Tensor]:
        """The conditional modes of any latent variables but a formula's group effects."""
        latent = {name: self.space.factors.values[name] for name in self.likelihood.latent}
        used = inputs_of([self.expected, *self._outcome], latent)
        return {latent[name]: pt.constant(self.mle.points[0][name]) for name in used}

    def _bound(self, tensor: Tensor) -> Tensor:
        return self.space.bind(substitute(tensor, self.modes))

    def data(self, encoded: Values) -> Data:
        return {v: np.asarray(encoded[n], dtype=v.dtype) for n, v in self.inputs.items()}

    def _from_mle(self, data: Data, rows: Rows) -> dict[str, Any]:
        """Use the delta method on the link's scale, which is exact for a linear model."""
        peak, state, cutoff = self.mle.quadratic, self.mle.state, self.mle.cutoff
        if peak is None or (self.groups and not self.groups.integrated):
            return dict.fromkeys(["mle", "ci_lb", "ci_ub"], np.nan)
        evaluate, slopes = self._at_point
        groups, inverse = self.groups, INVERSE_LINKS[self.link]
        shift = groups.at_mle.shift(rows) if groups else np.zeros(0)
        linear, *outcome = evaluate(peak.x, state, shift, data=data)
        if self.modes:  # The delta method would leave out their uncertainty.
            return {"mle": inverse(linear), "ci_lb": np.nan, "ci_ub": np.nan}
        gradients = slopes(peak.x, state, shift, data=data)
        linear, error = self.with_errors(linear, gradients)
        strata = self.mle.strata

        def interval(*, new: bool) -> Array:
            if self._variances and strata and (groups or not new):
                ends = self._variances.interval(
                    rows, gradients, lambda x, shift: evaluate(x, state, shift, data=data), new=new
                )
                return np.where(np.isnan(linear + error), np.nan, ends)
            wald = np.nan if groups else self.wald(gradients)
            return linear + np.outer([-1, 1], wald * np.hypot(error, outcome[1] if new else 0))

        columns = {"mle": inverse(linear)}
        columns["ci_lb"], columns["ci_ub"] = inverse(interval(new=False))
        if not self._scipy:
            return columns
        ends = self._plug_in(outcome, data, rows)
        columns["plug_in_lb"], columns["plug_in_ub"] = np.where(np.isnan(linear), np.nan, ends)
        if cutoff.dof is not None or (groups and self._normal):
            columns["pi_lb"], columns["pi_ub"] = interval(new=True)
        return columns

    def with_errors(self, linear: Array, gradients: Array) -> tuple[Array, Array]:
        """Return values on the link's scale, as far as the data fix them, and standard errors."""
        peak = self.mle.quadratic
        assert peak is not None
        error, curvature = np.linalg.norm(gradients @ peak.factor, axis=1), peak.curvature
        null_space = curvature.axes[:, np.abs(curvature.values) <= ZERO_EIGENVALUE]
        size = np.linalg.norm(gradients * curvature.scales, axis=1)
        arbitrary = np.linalg.norm(gradients @ null_space, axis=1) > NULL_SHARE * size
        arbitrary |= self.likelihood.ridges.not_estimable(gradients)
        if self.link != "identity" and not peak.regular:
            infinite = error > DIVERGENT_SE
            limit = np.where(np.abs(linear) > LOGIT_AT_BOUND, np.inf * linear, np.nan)
            linear, error = np.where(infinite, limit, linear), np.where(infinite, np.nan, error)
        return np.where(arbitrary, np.nan, linear), error

    def wald(self, gradients: Array) -> Any:
        """Return the half-width of each one's interval, in standard errors."""
        strata, cutoff = self.mle.strata, self.mle.cutoff
        if not strata:
            return cutoff.wald
        return np.array(
            [strata.cutoff(cutoff.ci_prob, v).wald for v in strata.variances(gradients)]
        )

    def _plug_in(self, outcome: list[Array], data: Data, rows: Rows) -> Array:
        """Take the MLE as the truth. Group effects are not parameters, and stay uncertain."""
        assert self._scipy is not None
        if self.groups:
            effects = self.groups.at_mle
            sd = np.sqrt(effects.known_variance(rows) + effects.new_variance(rows))
            if not self._normal:
                scores = special.ndtri((np.arange(EFFECT_VALUES) + 0.5) / EFFECT_VALUES)
                shifts = effects.shift(rows) + scores[:, None] * sd
                return self._simulated(self._over_shifts({self._sum: shifts}, data))
            outcome = [outcome[0], np.hypot(outcome[1], sd)]
        scipy, *arguments = self._scipy(*outcome)
        return scipy.ppf(self._tails[:, None], *arguments)

    def _simulated(self, outcome: list[Array]) -> Array:
        """Return the ends of an interval for a new observation, from draws of its parameters."""
        assert self._scipy is not None
        # Every row uses the same random numbers, so its interval does not depend on the others.
        columns = (a.reshape(len(a), -1) for a in outcome)
        scipy, *arguments = self._scipy(*np.broadcast_arrays(*columns))
        new = (
            scipy.rvs(*row, random_state=np.random.default_rng(self.seed))
            for row in zip(
                *(argument.T for argument in np.broadcast_arrays(*arguments)), strict=True
            )
        )
        return np.transpose([np.quantile(v, self._tails, method="inverted_cdf") for v in new])

    def _from_posterior(self, data: Data, rows: Rows) -> dict[str, Any]:
        if not self.draws:
            return dict.fromkeys(["post_mean", "cri_lb", "cri_ub"], np.nan)
        effects = self.groups and self.groups.in_posterior
        shift = effects.shift(rows) if effects else np.zeros(0)
        expected, *outcome = self._over_draws({**self.draws, self._sum: shift}, data)
        mean = expected.mean(axis=0)
        if self.predictor.classes:
            # Bayes' rule applied to the predictive densities: average first, then normalise.
            mean = special.softmax(special.logsumexp(expected, axis=0), axis=-1).ravel()
            expected = special.softmax(expected, axis=-1).reshape(len(expected), -1)
        columns = {"post_mean": mean}
        columns["cri_lb"], columns["cri_ub"] = np.quantile(expected, self._tails, axis=0)
        if self._scipy:
            if effects and (variance := effects.new_variance(rows)).any():
                scores = np.random.default_rng([self.seed, 1]).normal(size=(len(shift), 1))
                shift = shift + scores * np.sqrt(variance)
                _, *outcome = self._over_draws({**self.draws, self._sum: shift}, data)
            columns["predictive_lb"], columns["predictive_ub"] = self._simulated(outcome)
        return columns

    @cached_property
    def _at_point(self) -> tuple[Any, Any]:
        space = self.space
        linear, *outcome = (self._bound(t) for t in (self._linear, *self._outcome))
        evaluate = function([space.x, space.state, self.shift], [linear, *outcome], mode=ONCE)
        return evaluate, jacobian(linear, space.x, [space.state, self.shift])

    @cached_property
    def _over_shifts(self) -> Any:
        factors, point = self.space.factors, self.mle.points[0]
        at_mle = {v: pt.constant(point[name]) for name, v in factors.values.items()}
        return vectorize_over_draws(substitute(self._outcome, at_mle), {self._sum: self.shift})

    @cached_property
    def _over_draws(self) -> Any:
        values = {**self.space.factors.values, **({self._sum: self.shift} if self.groups else {})}
        return vectorize_over_draws([self.expected, *self._outcome], values)


def _unpickled(arguments: bytes) -> Predictions:
    return Predictions(*cloudpickle.loads(arguments))
