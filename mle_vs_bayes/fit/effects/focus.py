"""What a report is about: a predictor's means and contrasts, with what the prior did to each."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from mle_vs_bayes.annotation import Design, annotation_of
from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.effects.means import Means
from mle_vs_bayes.fit.effects.rows import with_rows
from mle_vs_bayes.fit.effects.terms import term_tests
from mle_vs_bayes.fit.evidence.fitted import Fitted
from mle_vs_bayes.fit.influence import measures
from mle_vs_bayes.fit.influence.flat import FlatPosterior, PriorRemoval
from mle_vs_bayes.fit.influence.shifts import Shifts
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.likelihood.cutoffs import Cutoff
from mle_vs_bayes.fit.model.priors.draws import joined_draws
from mle_vs_bayes.fit.model.priors.replacement import Priors
from mle_vs_bayes.fit.model.quantities import Quantity, quantities_of
from mle_vs_bayes.fit.predictive.averages import NoSlope
from mle_vs_bayes.fit.predictive.grid import Grid, predictors_of
from mle_vs_bayes.fit.predictive.predictions import Predictions
from mle_vs_bayes.fit.sampling.draws import Draws
from mle_vs_bayes.inputs.columns.select import namesakes
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.results.comparison import Curve, Effect, Findings, Focus
from mle_vs_bayes.results.recipe import Recipe

# The usual names of what a model that declares nothing is seldom about.
_INTERCEPTS = ("intercept", "alpha", "a", "b0", "beta0", "beta_0", "beta[0]")
_SPREAD = re.compile(r"(^|_)(sigma|sd|tau|noise|nu)($|_)", re.IGNORECASE)


def read_focus(likelihood: Likelihood, recipe: Recipe) -> Focus:
    """Raise `InputError` unless a given focus names a predictor or, failing that, a row."""
    focus, by = recipe.focus, recipe.by
    about, rows = annotation_of(likelihood.factors.model), [q.name for q in likelihood.quantities]
    if focus is None:
        if by is not None:
            raise InputError(f"by={by!r} splits the effect of a focus, so give focus too.")
        return replace(_usual_focus(likelihood, recipe), asked=False)
    columns = predictors_of(about.predictor, about.design) if about.predictor else []
    if about.predictor and isinstance(focus, str) and namesakes(focus, columns):
        grid = Grid.of(about.predictor, about.design, focus, by)
        return Focus(grid.x, grid.by, row=_coefficient(about.design, grid.x, rows))
    if focus not in rows:
        choices = list_choices(str(focus), dict.fromkeys([*columns, *rows]))
        raise InputError(f"The focus {focus!r} is neither a predictor nor a row. {choices}")
    if by is not None:
        raise InputError(f"by needs a predictor as the focus, and {focus!r} is a row.")
    return Focus(focus, is_row=True, row=focus)


def _usual_focus(likelihood: Likelihood, recipe: Recipe) -> Focus:
    """Take what the other options name, or else the model's own choice, or its first predictor.

    A tested row comes first, then one that has a given prior or is derived, with a predictor's row
    before the intercept. The last resort is the first row not named like an intercept or an SD.
    """
    about, quantities = annotation_of(likelihood.factors.model), likelihood.quantities
    design, rows = about.design, [q.name for q in quantities]
    shown = [q for q in quantities if q.variable not in likelihood.latent] or quantities
    priors = [name for s in (recipe.settings.priors, *recipe.prior_sets.values()) for name in s]
    # A prior on an SD, or on what the model's own focus is made from, changes no question.
    parts = next(
        (q.inputs for q in shown if q.name == about.focus and q.variable not in q.inputs), ()
    )
    declared = about.focus in rows or bool(design.slopes)
    asking = [q for q in shown if not (q.variable in parts or (declared and _is_spread(q, design)))]
    with_priors = [q.name for name in priors for q in asking if name in (q.name, q.variable)]
    derived = [*(recipe.settings.derived or ())]
    main = {about.focus, *design.slopes, *derived}
    if named := [*recipe.null] or sorted([*with_priors, *derived], key=lambda row: row not in main):
        return Focus(named[0], is_row=True, row=named[0])
    if about.focus in rows:
        return Focus(about.focus, is_row=True, row=about.focus)
    for column in (c for term in design.terms for c in term.columns):
        if row := _coefficient(design, column, rows):
            return Focus(column, row=row)

    row = min(shown, key=lambda q: (_is_spread(q, design), q.name.casefold() in _INTERCEPTS)).name
    return Focus(row, is_row=True, row=row)


def _is_spread(row: Quantity, design: Design) -> bool:
    return row.variable in design.noise or bool(_SPREAD.search(row.variable))


def _coefficient(design: Design, column: str, rows: Collection[str]) -> str:
    terms = sorted((t for t in design.terms if column in t.columns), key=lambda t: len(t.columns))
    return next((row for term in terms for row in term.rows if row in rows), "")


def complete_focus(
    focus: Focus, predictions: Predictions, fitted: Fitted, prior: Values, findings: Findings
) -> Focus:
    """Add a predictor's tables. `prior` has draws of the parameters from their priors, if any."""
    if focus.asked:
        return _with_tables(focus, predictions, fitted, prior, findings)
    terms = [term for term in predictions.design.terms if focus.name in term.columns]
    about = findings.description
    if predictions.predictor.classes or (
        len(terms) == 1 and focus.row in about.meanings and about.plain_coefficients
    ):
        # The coefficients are the answer, and several of them need one test.
        several = len(terms) == 1 and len(terms[0].rows) > 1
        return replace(focus, terms=term_tests(fitted, terms) if several else ())
    with suppress(ValueError):  # A focus that nobody asked for must not cost the fits.
        return _with_tables(focus, predictions, fitted, prior, findings)
    return focus


def _with_tables(
    focus: Focus, predictions: Predictions, fitted: Fitted, prior: Values, findings: Findings
) -> Focus:
    means = Means(predictions, brief=not focus.asked)
    default = all(m.default_prior for m in findings.posterior.marginals)
    read = (
        _Readings(fitted, prior, default).of if predictions.draws else lambda effects, *_: effects
    )
    table, at = partial(means.table, focus.name, focus.by), None
    if not focus.asked and means.has_ratios and findings.description.compares_by_ratio:
        grid = Grid.of(predictions.predictor, predictions.design, focus.name, None, slope=True)
        if not grid.is_slope:
            return replace(focus, contrasts=table(at, "ratio", read))
    try:
        differences = table(at, "difference", read)
    except NoSlope:
        if not focus.asked:  # A step's own row says more than its column's two extremes.
            return focus
        column = predictions.predictor.rows[focus.name]
        differences = table(at := [column.min(), column.max()], "difference", read)
    if not focus.asked:
        return replace(focus, contrasts=differences)
    with_ratios = means.has_ratios and differences.scale != "slope"
    return replace(
        focus,
        means=table(None, "mean"),
        contrasts=differences,
        ratios=table(at, "ratio", read) if with_ratios else None,
        terms=term_tests(fitted),
    )


@dataclass(frozen=True)
class _Readings:
    """Takes the priors away with the parameters as the rows, and computes contrasts from those."""

    fitted: Fitted
    prior: Values
    default_priors: bool

    def of(
        self, effects: list[Effect], values: Callable[[Values], Array], cutoffs: list[Cutoff]
    ) -> list[Effect]:
        level, known = self.fitted.mle.cutoff.ci_prob, dict[bytes, Array]()
        if not self.fitted.mle.points:
            return effects

        def shifts(flat: FlatPosterior) -> Shifts:
            sides = {"flat": flat.flat, "own": flat.own, "paired": flat.paired}
            for name, side in sides.items():
                if side and (key := side.values.tobytes()) not in known:
                    known[key] = values(self._by_name(side.values))
                sides[name] = side and replace(side, values=known[key])
            return Shifts(replace(flat, **sides), level)  # type: ignore[arg-type]

        marginals = [replace(e.marginal, default_prior=self.default_priors) for e in effects]
        if flat := self._removal.flat_posterior(lambda rough: shifts(rough).decisive):
            rows = [Quantity(e.estimate.name, "", i, ()) for i, e in enumerate(effects)]
            marginals = list(shifts(flat).measured(rows, [e.estimate for e in effects], marginals))
        before = values(self.prior).T if self.prior else np.full((len(effects), 1), np.nan)
        read = []
        for effect, m, draws, cutoff in zip(effects, marginals, before, cutoffs, strict=True):
            e, own = effect.estimate, effect.marginal
            m = replace(m, conflict_p=measures.conflict_p(e, draws, Curve(), cutoff))
            # No MAP is sought for a contrast, so its median shows any pull.
            influence = measures.classify(e, replace(m, mode=m.median))
            m = replace(m, lower=own.lower, upper=own.upper, influence=influence)
            read.append(effect if np.isnan(own.mean) else replace(effect, marginal=m))
        return read

    @cached_property
    def _names(self) -> list[str]:
        return list(self.fitted.pipeline.likelihood.space.transforms)

    def _by_name(self, table: Array) -> Values:
        """Undo `_as_rows`. What the likelihood does not use stays at its start."""
        start, count = self.fitted.pipeline.likelihood.factors.start, len(table)
        ends = np.cumsum([start[name].size for name in self._names])[:-1]
        parts = zip(self._names, np.hsplit(table, ends), strict=True)
        held = {name: np.broadcast_to(v, (count, *v.shape)) for name, v in start.items()}
        return held | {name: part.reshape(count, *start[name].shape) for name, part in parts}

    def _as_rows(self, priors: Priors, draws: Draws) -> Draws:
        if not draws.parameters:
            return draws
        joined, shape = joined_draws(priors, draws.parameters), draws.quantities.shape[:2]
        columns = [np.reshape(joined[name], (*shape, -1)) for name in self._names]
        return replace(draws, quantities=np.concatenate(columns, axis=2, dtype=float))

    @cached_property
    def _removal(self) -> PriorRemoval:
        fitted, pipeline = self.fitted, self.fitted.pipeline
        rows = [q for name in self._names for q in quantities_of(pipeline.likelihood.factors, name)]
        return PriorRemoval(
            pipeline.density.with_likelihood(with_rows(pipeline.likelihood, rows)),
            fitted.mle,
            self._as_rows(pipeline.priors, fitted.draws),
            lambda priors: self._as_rows(priors, fitted.under(priors)),
            pipeline.settings.seed,
        )
