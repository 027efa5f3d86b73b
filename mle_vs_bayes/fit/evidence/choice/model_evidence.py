"""The evidence of each of several models, with no wide default prior deciding it.

Under the users' own priors it is each model's integral. A default that two models share is made
flat, so only their ratio is defined. The models are then joined by the Bayes factors between the
most alike, in a minimum spanning tree, and the first of them is set to 0.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from math import hypot

import numpy as np

from mle_vs_bayes.annotation import Design, annotation_of
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.backend.batches import vectorize_over_draws
from mle_vs_bayes.fit.evidence import notes
from mle_vs_bayes.fit.evidence.choice.special_cases import is_special_case
from mle_vs_bayes.fit.evidence.default_priors import bounded_defaults
from mle_vs_bayes.fit.evidence.fitted import Fitted
from mle_vs_bayes.fit.evidence.hypotheses.default_tests import DefaultTest, default_test
from mle_vs_bayes.fit.evidence.hypotheses.nulls import read_nulls
from mle_vs_bayes.fit.evidence.hypotheses.p_values import SEARCH_ERROR
from mle_vs_bayes.fit.evidence.normalisation import unnormalised
from mle_vs_bayes.fit.evidence.regression import Regression
from mle_vs_bayes.fit.model.families import family
from mle_vs_bayes.fit.model.quantities import Quantity
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.montecarlo.evidence import LogIntegral, log_mean
from mle_vs_bayes.numerics.montecarlo.importance import effective_share
from mle_vs_bayes.results.choice import Candidate

# Reweighting to flat priors must keep this effective sample size, as a share of the draws.
LEAST_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class _Model:
    candidate: Candidate
    regression: Regression
    log_jacobian: float

    @property
    def fitted(self) -> Fitted:
        return self.regression.fitted

    @property
    def design(self) -> Design:
        return annotation_of(self.fitted.pipeline.likelihood.factors.model).design

    @property
    def families(self) -> tuple[int | str, ...]:
        """The number of effects, and the families: a shared maximum does not make these equal."""
        likelihood = self.fitted.pipeline.likelihood
        observed = likelihood.factors.model.observed_RVs
        return likelihood.effect_families.size, *map(family, observed)

    @cached_property
    def obstacle(self) -> str:
        """Why its likelihood cannot be averaged over its priors, if it cannot."""
        if prior := next(unnormalised(self.fitted.pipeline.priors), None):
            return f"There is no evidence: {prior.clause}."
        if self.fitted.log_evidence is None:
            return f"{self.fitted.obstacle or notes.NO_OVERLAP} So there is no evidence."
        return ""

    def evidence(
        self, prior: DefaultTest | None = None, flat_in_log: Sequence[Quantity] = ()
    ) -> LogIntegral | None:
        """Return the integral, with its default coefficients flat in an orthonormal basis.

        Any directions that a `prior` tests have that prior instead.
        """
        regression, sampling = self.regression, self.fitted.draws.sampling
        if self.obstacle or (own := self.fitted.log_evidence) is None:
            return None
        if not np.isfinite(constant := self.log_jacobian + regression.log_volume):
            return None
        if prior and prior.separated:
            return self._along_one_row(prior, constant)
        if not (rows := [*regression.rows, *flat_in_log]):
            return replace(own, value=own.value + constant)
        weights = -sum(self._log_priors(rows)) - np.log(self._draws(flat_in_log)).sum(axis=0)
        if not effective_share(weights) > LEAST_SHARE:
            return None
        if prior:
            weights += prior.log_density(self._draws(regression.rows).T)
        mean = log_mean(weights.reshape(sampling.chains, sampling.draws))
        return mean and LogIntegral(own.value + constant + mean.value, hypot(own.mcse, mean.mcse))

    def _along_one_row(self, prior: DefaultTest, constant: float) -> LogIntegral | None:
        """Under separation, the Cauchy reaches further than any draw."""
        regression = self.regression
        row, *others = regression.involved(prior.tested)
        try:
            (null,) = read_nulls(self.fitted.pipeline.likelihood, {row.name: 0.0})
        except InputError:  # The row is not in the table.
            return None
        if others or not (curve := prior.likelihood(null)):
            return None
        coefficients = np.outer(curve.middles, [other == row for other in regression.rows])
        value = curve.posterior(prior.log_density(coefficients)).log_evidence
        return LogIntegral(value + constant, curve.mcse)

    def _draws(self, rows: Sequence[Quantity]) -> Array:
        priors, draws = self.fitted.pipeline.priors, self.fitted.draws.parameters
        places = (priors.locate(row.variable, row.index) for row in rows)
        return np.array([draws[name].reshape(len(draws[name]), -1)[:, i] for name, i in places])

    def _log_priors(self, rows: Sequence[Quantity]) -> Iterator[Array]:
        priors, draws = self.fitted.pipeline.priors, self.fitted.draws.parameters
        places = [priors.locate(row.variable, row.index) for row in rows]
        factors = priors.factors
        for name in dict(places):
            elements = np.array([index for variable, index in places if variable == name])
            term = factors.prior_terms[name].ravel()[elements].sum()
            yield vectorize_over_draws([term], {name: factors.values[name]})(
                {name: draws[name]}, factors.data
            )[0]

    @cached_property
    def other_defaults(self) -> set[tuple[str, str]]:
        """The name and the prior of each default that is not a coefficient's."""
        regression = self.regression
        return self._texts([row for row in regression.defaults if row not in regression.rows])

    @cached_property
    def bounded_defaults(self) -> set[tuple[str, str]]:
        return self._texts(bounded_defaults(self.fitted.pipeline))

    def _texts(self, rows: Sequence[Quantity]) -> set[tuple[str, str]]:
        priors = self.fitted.pipeline.priors
        texts = {variable: priors.texts(variable) for variable in {row.variable for row in rows}}
        return {(row.name, texts[row.variable][row.index]) for row in rows}

    def has_the_units_of(self, other: "_Model") -> bool:
        """A flat prior on coefficients is the same prior only on the same scale."""
        same_link = (self.design.link, self.design.ratio) == (other.design.link, other.design.ratio)
        return same_link and bool(np.isclose(self.log_jacobian, other.log_jacobian))


@dataclass(frozen=True)
class _Ratio:
    """A log Bayes factor, with the scales `r` of any Zellner–Siow priors behind it."""

    value: float
    mcse: float = 0.0
    scales: tuple[float, ...] = ()


def with_evidence(
    candidates: Sequence[Candidate], fits: Mapping[str, Fitted], jacobians: Mapping[str, float]
) -> list[Candidate]:
    """Add each model's log evidence, or a note that says why it has none."""
    models = [_Model(c, Regression(fits[c.name]), jacobians[c.name]) for c in candidates]
    joined = _joined(models)
    if not any(model.regression.defaults for model in joined) or len(joined) == 1:
        own = {m: m.evidence() for m in models if not m.regression.defaults}
        joined = {m: _Ratio(found.value, found.mcse) for m, found in own.items() if found}
    relative = any(model.regression.defaults for model in joined)

    def scored(model: _Model) -> Candidate:
        candidate = replace(model.candidate, given_priors=model.regression.has_given_priors)
        if (found := joined.get(model)) is None:
            others = [other for other in (list(joined) or models) if other is not model]
            return notes.noted(candidate, _why_not(model, others))
        shared = set.intersection(*(other.bounded_defaults for other in joined))
        return replace(
            candidate,
            log_evidence=found.value,
            log_evidence_mcse=found.mcse,
            relative_evidence=relative,
            zellner_siow_scales=found.scales,
            bounded_defaults=dict(sorted(model.bounded_defaults - shared)),
        )

    return [scored(model) for model in models]


def _joined(models: Sequence[_Model]) -> dict[_Model, _Ratio]:
    """Return the Bayes factors against the first, in the best set of models that can be joined."""

    def bic(model: _Model) -> float:
        return float(np.nan_to_num(model.candidate.bic, nan=np.inf))

    tested = {
        (one, other): (
            one.regression.beyond(other.regression),
            other.regression.beyond(one.regression),
        )
        for one, other in combinations(models, 2)
    }

    def distance(pair: tuple[_Model, _Model]) -> tuple[float, ...]:
        """Among equally near pairs the better models come first, whatever order they are in."""
        return sum(part.shape[1] for part in tested[pair]), *sorted(map(bic, pair))

    trees = {model: {model: _Ratio(0.0)} for model in models}
    for one, other in sorted(tested, key=distance):
        if trees[one] is trees[other] or not (step := _ratio(one, other, *tested[one, other])):
            continue
        if models.index(next(iter(trees[other]))) < models.index(next(iter(trees[one]))):
            one, other, step = other, one, replace(step, value=-step.value)
        tree, start, end = trees[one], trees[one][one], trees[other][other]
        for model, own in trees[other].items():
            trees[model] = tree
            tree[model] = _Ratio(
                start.value + step.value + own.value - end.value,
                float(np.linalg.norm([start.mcse, step.mcse, own.mcse - end.mcse])),
                tuple(sorted({*start.scales, *step.scales, *own.scales, *end.scales})),
            )
    return min(trees.values(), key=lambda tree: (len(tree) == 1, min(map(bic, tree))))


def _ratio(one: _Model, other: _Model, ours: Array, theirs: Array) -> _Ratio | None:
    """Return the Bayes factor for the second, given the directions that each alone has."""
    if not (one.regression.has_given_priors or other.regression.has_given_priors):
        rows = one.regression.rows or other.regression.rows
        found = _in_closed_form(one, other, ours, theirs) if rows else None
        if found or ours.size or theirs.size:
            return found
    return _by_integrating(one, other, ours, theirs)


def _by_integrating(one: _Model, other: _Model, ours: Array, theirs: Array) -> _Ratio | None:
    """Divide their evidences, with a Cauchy on what each alone has and one prior on the rest."""
    if one.other_defaults != other.other_defaults:
        return None
    if (one.regression.defaults or other.regression.defaults) and not one.has_the_units_of(other):
        return None
    if (differ := ours.size or theirs.size) and not (one.design.matrices and other.design.matrices):
        return None
    if np.isnan(volume := _log_volume_ratio(one.regression, other.regression, ours, theirs)):
        return None
    evidences, scales = [], []
    for model, tested in (one, ours), (other, theirs):
        prior = default_test(model.regression, tested) if tested.size else None
        if tested.size and not prior:
            return None
        noise = model.regression.noise_scale if differ else []
        evidences.append(model.evidence(prior, noise))
        scales += [prior.r] if prior else []
    first, second = evidences
    if not (first and second):
        return None
    error = hypot(first.mcse, second.mcse)
    return _Ratio(second.value - first.value + volume, error, tuple(scales))


def _log_volume_ratio(one: Regression, other: Regression, ours: Array, theirs: Array) -> float:
    """Put the second's flat prior on the first's scale. NaN unless they cover the same columns."""
    if (count := one.rank - ours.shape[1]) != other.rank - theirs.shape[1]:
        return np.nan
    if not count:
        return 0.0
    first, second = one.shared_columns(ours, other), other.shared_columns(theirs, one)
    if first.shape != second.shape:
        return np.nan
    change, _, rank, _ = np.linalg.lstsq(first, second, rcond=1e-9)
    same = rank == count and np.linalg.norm(second - first @ change) < 1e-4 * np.linalg.norm(second)
    return float(np.linalg.slogdet(change)[1]) if same else np.nan


def _in_closed_form(one: _Model, other: _Model, ours: Array, theirs: Array) -> _Ratio | None:
    """Test each against what they share, which must be one model whichever it is reached from."""
    sides = (one, ours), (other, theirs)
    rest = {(m.candidate.n_parameters - tested.shape[1], *m.families) for m, tested in sides}
    if len(rest) > 1 or not (one.design.matrices and other.design.matrices):
        return None
    priors = [default_test(model.regression, tested) for model, tested in sides if tested.size]
    if not all(priors) or one.fitted.incomparable or other.fitted.incomparable:
        return None
    small, large = (model for model, _ in sorted(sides, key=lambda side: side[1].size))
    if len(priors) == 1 and is_special_case(small.fitted, large.fitted):  # No search is needed.
        shared = [small.regression.maximum() + small.log_jacobian] * 2
    else:
        shared = [model.regression.maximum(tested) + model.log_jacobian for model, tested in sides]
    if not abs(shared[0] - shared[1]) < SEARCH_ERROR:
        return None
    signs = [
        (sign, model) for sign, (model, tested) in zip((-1, 1), sides, strict=True) if tested.size
    ]
    value = sum(
        sign * prior.log_bf10(2 * (model.regression.maximum() + model.log_jacobian - max(shared)))
        for (sign, model), prior in zip(signs, filter(None, priors), strict=True)
    )
    scales = tuple(prior.r for prior in priors if prior)
    return _Ratio(float(value), 0.0, scales) if np.isfinite(value) else None


def _why_not(model: _Model, others: Sequence[_Model]) -> str:
    """Name the fewest default priors that keep it from another model."""

    def between(other: _Model) -> list[str]:
        pair = model.regression, other.regression
        if any(one.has_given_priors for one in pair):
            stuck = (m.regression for m in (model, other) if not (m.obstacle or m.evidence()))
            if flat := [row.name for one in stuck for row in one.without_finite_mle or one.rows]:
                return list(dict.fromkeys(flat))
        every = list(dict.fromkeys(row.name for one in pair for row in one.defaults))
        ours, theirs = ({row.name for row in one.rows} for one in pair)
        apart = {name for name, _ in model.other_defaults ^ other.other_defaults}
        if pair[0].beyond(pair[1]).size or pair[1].beyond(pair[0]).size:
            apart |= ours ^ theirs
        return (model.has_the_units_of(other) and [n for n in every if n in apart]) or every

    names = min(filter(None, map(between, others)), key=len, default=[])
    integrated = model.regression.has_given_priors or not model.regression.defaults
    if (model.fitted.obstacle or integrated) and model.obstacle:
        return model.obstacle
    return notes.no_default_evidence(names) if names else notes.NO_PARTNER
