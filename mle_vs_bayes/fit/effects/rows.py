"""More rows from a maximum that has been found, with the intervals and tests of any derived row."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.backend.functions import Data, Tensor, Values
from mle_vs_bayes.fit.backend.graphs import inputs_of
from mle_vs_bayes.fit.evidence.design_matrices import coefficient_matrices
from mle_vs_bayes.fit.evidence.hypotheses.nulls import Null
from mle_vs_bayes.fit.evidence.hypotheses.p_values import likelihood_test
from mle_vs_bayes.fit.hierarchy.estimates import qualified
from mle_vs_bayes.fit.likelihood.base import Likelihood, Solution
from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.fit.mle.multistart import MultiStart
from mle_vs_bayes.fit.mle.optima import Optima
from mle_vs_bayes.fit.mle.profiled import Estimator, at_a_limit
from mle_vs_bayes.fit.model.quantities import Quantity, quantity_vector
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.profile.constrained import maximise_at
from mle_vs_bayes.numerics.ridges import Ridges
from mle_vs_bayes.results.comparison import Estimate
from mle_vs_bayes.results.hypotheses import PValue

ROW = "<row>"
NOT_ESTIMABLE = (
    "The design cannot estimate it: it needs a combination of the predictors that no row has, or "
    "it rests on collinear terms."
)
SATURATED = "The groups leave no degree of freedom to estimate it with."
NO_MAXIMUM = "The likelihood has no maximum to estimate it from."
GROUP_EFFECTS = "It rests on group effects, which have no MLE."
AT_LIMIT = "It is at the end of its range, since a parameter's MLE is."


def with_rows(
    likelihood: Likelihood, quantities: Sequence[Quantity], graphs: Mapping[str, Tensor] = {}
) -> Likelihood:
    """Return the likelihood with another table, whose variables may be among these `graphs`."""
    other = copy(likelihood)
    other.factors, other.compiled = likelihood.factors.with_expressions(graphs), {}
    other.quantities = quantities
    other.quantity_graph = quantity_vector(other.factors, quantities)
    return other


def with_row(likelihood: Likelihood, graph: Tensor) -> Likelihood:
    """Return the likelihood with a table of one derived row."""
    inputs = tuple(inputs_of([graph], likelihood.factors.values))
    return with_rows(likelihood, [Quantity(ROW, ROW, 0, inputs)], {ROW: graph})


def with_inputs(row: Likelihood, data: Data) -> Likelihood:
    """Return it with other values for the row's own inputs. It shares what is compiled."""
    other = copy(row)
    other.factors = row.factors.with_inputs(data)
    return other


class _KnownPeaks(MultiStart):
    """Climbs back to the peaks that a search has found, and seeks no others."""

    def __init__(self, likelihood: Likelihood, rivals: Sequence[Values]) -> None:
        super().__init__(likelihood, likelihood.space.start)
        self.rivals = rivals

    def _more_starts(self, *_: object) -> Iterator[Array]:  # type: ignore[override]
        return map(self.likelihood.space.unconstrain_inside, self.rivals)


@dataclass(frozen=True)
class Maximum:
    """A fit, ready to estimate and test the row of any copy of its likelihood that has one."""

    likelihood: Likelihood
    mle: MLEFit

    def estimate(self, row: Likelihood, *, curves: bool) -> Estimate:
        mle = self.mle
        if mle.quadratic is None:
            return Estimate(ROW, "failed", reason=NO_MAXIMUM)
        if not set(row.quantities[0].inputs) <= set(row.space.transforms):
            return Estimate(ROW, "latent", reason=GROUP_EFFECTS)
        if not self.estimable(row):
            return Estimate(ROW, "unidentified", reason=NOT_ESTIMABLE)
        best, cutoff = self._optima.best, mle.cutoff_of(row, 0)
        exact = row.closed_forms(Solution(best.peak.x, best.limits), cutoff, curves=curves)
        if 0 in exact:
            return exact[0]
        if cutoff.dof == 0:
            return Estimate(ROW, "unidentified", reason=SATURATED)
        found = Estimator(row, self._optima, cutoff, True, curves, self._folded).estimate(0)
        if found.status in ("boundary", "infinite"):
            found = replace(found, reason=AT_LIMIT)
        if mle.hierarchy:
            (found,) = qualified([found], mle.hierarchy.integration, unbounded=best.unbounded)
        return found if cutoff == mle.cutoff or not cutoff.dof else replace(found, dof=cutoff.dof)

    def test(self, row: Likelihood, estimate: Estimate, value: float) -> PValue:
        mle = replace(self.mle, result=replace(self.mle.result, estimates=(estimate,)))
        try:
            return likelihood_test(row, mle, Null(0, row.quantities[0], value)).p
        except InputError:  # No fit that the data allow has that value.
            return PValue()

    def deviance(self, row: Likelihood, value: float) -> float:
        """Return twice the drop in log-likelihood with the row held, or inf if no fit is found."""
        peak, state = self.mle.quadratic, self.mle.state
        assert peak is not None
        logp, target = row.logp(state), row.target(0, state)
        found = [maximise_at(logp, peak, target, value, x) for x in (self._optima.anchor, peak.x)]
        return min((2 * (peak.value - one.value) for one in found if one), default=np.inf)

    def estimable(self, row: Likelihood) -> bool:
        """Is it constant along the design's null space? On an asymptote, only the start shows."""
        if not self._ridges:
            return True
        target, start = row.target(0, self.mle.state), self._optima.anchor
        points = [start, *([] if self.mle.quadratic is None else [self.mle.quadratic.x])]
        gradients = np.array([target.evaluate(x)[1] for x in points])
        # Where every row's slope has underflowed, what is left of a gradient is rounding error.
        sizes = np.linalg.norm(gradients / self._ridges.norms, axis=1)
        return not self._ridges.not_estimable(gradients[sizes >= 1e-6 * sizes.max()]).any()

    @cached_property
    def _ridges(self) -> Ridges:
        likelihood, space = self.likelihood, self.likelihood.space
        matrices = {} if self.mle.regular else coefficient_matrices(likelihood.factors)
        matrices = {name: X for name, X in matrices.items() if name in space.slices}
        if likelihood.ridges or not matrices:
            return likelihood.ridges
        X = np.zeros((len(next(iter(matrices.values()))), space.size))
        coefficients = np.zeros(space.size, dtype=bool)
        for name, columns in matrices.items():
            X[:, space.slices[name]], coefficients[space.slices[name]] = columns, True
        return Ridges.of(X, coefficients)

    @cached_property
    def _optima(self) -> Optima:
        assert self.mle.quadratic is not None
        search = _KnownPeaks(self.likelihood, self.mle.points[1:])
        return search.search(seed=0, also=self.mle.quadratic.x)

    @cached_property
    def _folded(self) -> "partial":
        return cache(partial(at_a_limit, self.likelihood, anchor=self._optima.anchor))  # type: ignore[return-value]
