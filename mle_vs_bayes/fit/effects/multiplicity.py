"""P-values adjusted for a family of comparisons."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.results.hypotheses import PValue


def tukey(tests: Sequence[PValue], levels: int) -> Array:
    """Adjust the t tests of all pairs by the studentised range (Tukey, 1953; Kramer, 1956)."""
    t, dof, p = np.transpose([(one.statistic, one.dof, one.value) for one in tests])
    # The integral loses its digits far out, where Bonferroni's bound is all but exact.
    adjusted = stats.studentized_range.sf(np.sqrt(2) * np.abs(t), levels, dof)
    return np.where(p < 1e-10, len(p) * p, np.clip(adjusted, p, len(p) * p))


def holm(p_values: Sequence[float]) -> Array:
    """Adjust by Holm's (1979) step-down method. A missing p-value is no comparison."""
    p = np.array(p_values)
    order = np.argsort(p)[: np.isfinite(p).sum()]
    p[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1))
    return np.minimum(p, 1)
