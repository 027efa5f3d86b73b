"""Each group effect under both fits."""

from dataclasses import replace

import numpy as np

from mle_vs_bayes.fit.backend.batches import chunks, vectorize_over_draws
from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.backend.graphs import flattened
from mle_vs_bayes.fit.hierarchy.effects import at_maximum, shown_effects
from mle_vs_bayes.fit.hierarchy.likelihood import MarginalLikelihood
from mle_vs_bayes.fit.hierarchy.reml import restricted_estimates
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.numerics.montecarlo.running import summarised
from mle_vs_bayes.results.hierarchy import COLUMNS, GroupEffects, Hierarchy


def hierarchy_of(likelihood: Likelihood, mle: MLEFit, draws: Values) -> Hierarchy | None:
    """Add the effects to the MLE's record. `draws`, if any, go by the model's own names."""
    if mle.hierarchy is None or not isinstance(likelihood, MarginalLikelihood):
        return None
    factors = likelihood.factors
    effects = shown_effects(factors, likelihood.latent)
    ends = np.cumsum([0, *(len(effect.names) for effect in effects)])
    columns = dict.fromkeys([*COLUMNS, "centre"], np.full(ends[-1], np.nan))
    if mle.quadratic is not None:
        columns |= at_maximum(likelihood, effects, mle.points[0])
    if draws:
        graph = flattened([effect.value for effect in effects])
        evaluate = vectorize_over_draws([graph], factors.values)
        count = len(draws[likelihood.latent[0]])
        parts = ({n: draws[n][rows] for n in factors.values} for rows in chunks(count, ends[-1]))
        pieces = (evaluate(part, factors.data)[0] for part in parts)
        columns |= zip(COLUMNS[3:], summarised(pieces, count, mle.cutoff.ci_prob), strict=True)
    groups = [
        GroupEffects(
            effect.variable,
            tuple(effect.names),
            shape=effect.shape,
            source=effect.source,
            **{name: tuple(column[first:last].tolist()) for name, column in columns.items()},
        )
        for effect, first, last in zip(effects, ends, ends[1:], strict=False)
    ]
    peak = mle.quadratic if np.isfinite(mle.result.log_likelihood) else None
    reml = restricted_estimates(likelihood, peak.x) if peak else {}
    return replace(mle.hierarchy, groups=tuple(groups), reml=reml)
