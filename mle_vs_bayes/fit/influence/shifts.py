"""What taking the priors away does to each credible interval, and to whether it holds zero."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from mle_vs_bayes.fit.influence.flat import FlatPosterior
from mle_vs_bayes.fit.model.quantities import Quantity
from mle_vs_bayes.fit.sampling.draws import tally
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.montecarlo.importance import batch_error
from mle_vs_bayes.results.comparison import (
    MATERIAL_END_SHIFT,
    Estimate,
    Marginal,
    ZeroCause,
    holds_zero,
)

# A difference of this many Monte Carlo errors is real.
CLEAR = 2.5
# An upper tail this many times the lower is too long to sample.
LONG = 6
# A move of this share of an interval's width is plain: an end's error is about a seventieth.
PLAIN = 1 / 20


@dataclass(frozen=True)
class Shifts:
    """The intervals' ends, by side and quantity, with the priors and without them."""

    posterior: FlatPosterior
    ci_prob: float

    @property
    def decisive(self) -> bool:
        """Is every shift clearly small, and every end clear of zero?"""
        (own, _), (flat, _) = self._ends
        near = np.minimum(np.abs(own), np.abs(flat)) < PLAIN * (flat[1] - flat[0])
        one_signed = np.abs(np.sign(self.posterior.own.values).mean(axis=0)) == 1
        return not (np.any(self.end_shifts > MATERIAL_END_SHIFT / 2) or np.any(near & ~one_signed))

    @cached_property
    def end_shifts(self) -> Array:
        (own, _), (flat, _) = self._ends
        return np.abs(own - flat).max(axis=0) / (flat[1] - flat[0])

    @cached_property
    def errors(self) -> Array:
        """The Monte Carlo error of each shift, which is that of the end that moved further."""
        (own, own_batches), (flat, flat_batches) = self._ends
        errors = batch_error(own_batches - flat_batches) / (flat[1] - flat[0])
        return np.take_along_axis(errors, np.abs(own - flat).argmax(axis=0)[None], 0)[0]

    def measured(
        self,
        quantities: Sequence[Quantity],
        estimates: Sequence[Estimate],
        marginals: Sequence[Marginal],
    ) -> Iterator[Marginal]:
        """Add the flat-prior posterior, and what follows from it, to each marginal."""
        (own, own_batches), (flat, flat_batches) = self._ends
        kept, draws = self.posterior.kept, self.posterior.flat
        rows = {(q.variable, q.index): q.name for q in quantities}
        others = tuple(dict.fromkeys(rows.get(element, element[0]) for element in sorted(kept)))
        weights = softmax(draws.log_weights)
        # Flat priors may reach where a row has no value, as a log has none below 0.
        undefined = weights @ np.isnan(draws.values) > (1 - self.ci_prob) / 10
        corrected = self._misplaced(marginals)
        for i, (quantity, estimate, marginal) in enumerate(
            zip(quantities, estimates, marginals, strict=True)
        ):
            if estimate.status in ("latent", "unsupported", "failed") or undefined[i]:
                yield marginal
            elif estimate.discrete:
                yield replace(marginal, flat_probabilities=tally(draws.values[:, i], weights))
            elif (quantity.variable, quantity.index) in kept or (
                kept and np.isinf(estimate.upper - estimate.lower)
            ):
                yield replace(marginal, prior_kept=True)
            else:
                if i in corrected:
                    marginal = replace(marginal, lower=float(own[0, i]), upper=float(own[1, i]))
                zero = _zero_cause(
                    estimate, own[:, i], flat[:, i], own_batches[..., i], flat_batches[..., i]
                )
                if zero != "prior" and self.end_shifts[i] > PLAIN and self._ends_near_zero(i):
                    zero = "near"
                yield replace(
                    marginal,
                    end_shift=float(self.end_shifts[i]),
                    end_shift_mcse=float(self.errors[i]),
                    flat_lower=float(flat[0, i]),
                    flat_upper=float(flat[1, i]),
                    zero="kept" if kept and zero == "shape" else zero,
                    others_kept=others,
                    long_tail=self._long_tail(i),
                )

    def _misplaced(self, marginals: Sequence[Marginal]) -> set[int]:
        """Find the rows with an end that the draws' own noise has put on the wrong side of zero.

        Any row that rises or falls with one of them, as its exponential does, must move with it.
        """
        own, values, found = self._ends[0][0], self.posterior.own.values, set()
        for i, marginal in enumerate(marginals):
            if holds_zero(*own[:, i]) != holds_zero(marginal.lower, marginal.upper):
                steps = np.diff(values[np.argsort(values[:, i])], axis=0)
                found |= {i, *np.flatnonzero(~((steps < 0).any(0) & (steps > 0).any(0))).tolist()}
        return found

    def _ends_near_zero(self, i: int) -> bool:
        """Is an end of either interval one that its draws could put on either side of zero?"""
        return any(_unsure_of_sign(ends[:, i], batches[..., i]) for ends, batches in self._ends)

    def _long_tail(self, i: int) -> bool:
        """Chains fall short of the end of a tail that dies away as slowly as a low power."""
        lower, upper = self._ends[1][0][:, i]
        median = np.median(self.posterior.flat.values[:, i])
        return self.posterior.method == "sampled" and bool(upper - median > LONG * (median - lower))

    @cached_property
    def _ends(self) -> list[tuple[Array, Array]]:
        tails = np.array([(1 - self.ci_prob) / 2, (1 + self.ci_prob) / 2])
        own, flat = (side.quantiles(tails) for side in (self.posterior.own, self.posterior.flat))
        if self.posterior.paired:
            # Two runs differ by chance. A move measured within one run is far more exact.
            paired, values = self.posterior.paired.quantiles(tails), self.posterior.flat.values
            span = np.fmin.reduce(values), np.fmax.reduce(values)
            ends, batches = (np.clip(own[i] + flat[i] - paired[i], *span) for i in (0, 1))
            flat = ends, batches
        return [own, flat]


def _unsure_of_sign(ends: Array, batches: Array) -> bool:
    """An end in a long tail may have an error larger than itself, all of it away from zero."""
    both_signs = (batches.min(axis=0) < 0) & (batches.max(axis=0) > 0)
    return bool(np.any(both_signs & (np.abs(ends) < CLEAR * batch_error(batches))))


def _zero_cause(
    estimate: Estimate, own: Array, flat: Array, own_batches: Array, flat_batches: Array
) -> ZeroCause:
    """Say why the confidence, credible and flat-prior intervals do not agree about zero."""
    disputed = holds_zero(estimate.lower, estimate.upper) != holds_zero(*own)
    disputed &= not np.isnan(estimate.upper - estimate.lower)
    if holds_zero(*own) != holds_zero(*flat):
        moved = np.abs(own - flat) > CLEAR * batch_error(own_batches - flat_batches)
        if moved[np.sign(own) != np.sign(flat)].all():
            return "prior"
    elif disputed:
        ends, batches = np.append(own, flat), np.hstack([own_batches, flat_batches])
        if not _unsure_of_sign(ends, batches):
            return "shape"
    return "noise" if disputed else ""
