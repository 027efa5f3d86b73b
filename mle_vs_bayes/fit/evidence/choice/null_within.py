"""Find where a smaller hand-written model lies within a larger, since a test depends on that."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.evidence.fitted import Fitted
from mle_vs_bayes.fit.evidence.hypotheses.null_fit import NullFit
from mle_vs_bayes.fit.evidence.hypotheses.nulls import read_nulls
from mle_vs_bayes.numerics.profile.constrained import Constrained

# Each row costs up to four constrained maximisations.
MOST_TRIED = 6
# The null's maximum is the smaller model's if they agree as well as a search to a limit converges.
SAME_MAXIMUM = 1e-4


def null_within(small: Fitted, large: Fitted) -> tuple[NullFit, Constrained] | None:
    """Try each parameter that only the larger has at 0, at 1 and at the ends of its range."""
    likelihood, shared = large.pipeline.likelihood, small.pipeline.likelihood.factors.values
    own = set(likelihood.space.continuous) - set(shared)
    rows = [quantity.name for quantity in likelihood.quantities if quantity.variable in own]
    if large.mle.quadratic is None or len(rows) > MOST_TRIED:
        return None
    for row in rows:
        estimate = next(e for e in large.mle.result.estimates if e.name == row)
        if not np.isfinite(estimate.value):
            continue
        (null,) = read_nulls(likelihood, {row: estimate.value})
        inside = [value for value in (0.0, 1.0) if null.lower < value < null.upper]
        for value in (*inside, null.lower, null.upper):
            fit = NullFit(likelihood, large.mle, replace(null, value=value))
            with suppress(InputError):
                # An infinite end is a limiting model only on a log scale.
                found = (np.isfinite(value) or null.lower > -np.inf) and fit.maximum()
                if found and abs(found.value - small.mle.result.log_likelihood) < SAME_MAXIMUM:
                    return fit, found
    return None
