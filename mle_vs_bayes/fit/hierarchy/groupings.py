"""What the checks need of a hierarchy's effects: whom they group, and how far out each lies."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.fit.hierarchy.effects import shown_effects
from mle_vs_bayes.fit.hierarchy.likelihood import MarginalLikelihood
from mle_vs_bayes.fit.likelihood.working import Component, WorkingModel
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.sparse.mixed_model import Span

LEAST_GROUPS = 3  # Any fewer effects have no distribution to check.
# A slope that the effects span to within this share is already in the model.
IN_SPAN = 0.01
# The share of an effect's variance that its data must explain, for more than rounding to be left.
LEAST_INFORMATION = 1e-12


@dataclass(frozen=True)
class Grouping:
    """Each row's group, some `levels` that the groups might have, and all the effects' `span`.

    A row that these effects do not reach has the `index` -1.
    """

    name: str
    index: Array
    levels: Array
    span: Span

    def has_slope(self, values: Array, rows: Array) -> bool:
        """Can the effects already give each group its own slope on the `values` of these rows?"""
        slopes = np.zeros((len(self.levels), 1))
        slopes[rows, 0] = self.levels[rows] * (values - values.mean())
        remainder = slopes - self.span.project(slopes)
        return bool(np.linalg.norm(remainder) < IN_SPAN * np.linalg.norm(slopes))


def groupings_of(model: WorkingModel) -> list[Grouping]:
    """Return the ways in which intercepts sort the rows of the one observed variable."""
    if len(model.observed) != 1 or not model.components:
        return []
    span = Span([component.Z for component in model.components])
    found: dict[str, Grouping] = {}
    for component in model.components:
        Z, count = component.Z.tocsr(), component.positions.size
        Z.eliminate_zeros()
        if count >= LEAST_GROUPS and np.diff(Z.indptr).max() == 1:
            index = np.full(Z.shape[0], -1)
            index[np.diff(Z.indptr) > 0] = Z.indices
            name = _name(model, component).rpartition("|")[2].strip()
            levels = Z @ np.random.default_rng(0).normal(size=count)
            found.setdefault(name, Grouping(name, index, levels, span))
    return list(found.values())


def standardised_effects(model: WorkingModel) -> Iterator[tuple[str, Array]]:
    """Yield the modes of each kind of normal effect, over the SD that such a mode has."""
    likelihood = model.likelihood
    assert isinstance(likelihood, MarginalLikelihood) and likelihood.integral
    if (found := likelihood.integral.conditional(likelihood.theta(model.x))) is None:
        return
    (mode, factor), forms = found, list(likelihood.joint.forms.values())
    explained = 1 - factor.inverse[factor.plan.diagonal]
    for component in model.components:
        at = component.positions[explained[component.positions] > LEAST_INFORMATION]
        form = forms[likelihood.effect_families[component.positions[0]]]
        if at.size >= LEAST_GROUPS and form.is_standard_normal:
            yield _name(model, component), mode[at] / np.sqrt(explained[at])


def _name(model: WorkingModel, component: Component) -> str:
    """Name effects as a formula does, as in ``days | subject``, or else by their variable."""
    likelihood, first = model.likelihood, component.positions[0]
    family = likelihood.effect_families[first]
    variable, about = likelihood.latent[family], annotation_of(likelihood.factors.model)
    for term in about.design.groups:
        if term.latent == variable:
            place = first - np.argmax(likelihood.effect_families == family)
            return term.kinds[place % len(term.kinds)]
    shown = shown_effects(likelihood.factors, likelihood.latent)
    return next((effect.variable for effect in shown if effect.source == variable), variable)
