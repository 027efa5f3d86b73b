"""Convergence checks on draws, by ArviZ's diagnostics."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import ndtri
from scipy.stats import rankdata

from mle_vs_bayes.numerics.log_density import EPS, Array

# Vehtari et al. (2021), Rank-normalization, folding, and localization.
MOST_R_HAT = 1.01
LEAST_ESS = 400


@dataclass(frozen=True)
class Diagnostics:
    """Diagnostics for each named quantity; NaN for one that never varies."""

    names: Sequence[str]
    r_hat: Array
    ess_bulk: Array
    ess_tail: Array
    divergences: int
    stuck: bool

    @property
    def ess(self) -> Array:
        """The lesser of the two, and huge for a quantity that never varies."""
        return np.nan_to_num(np.fmin(self.ess_bulk, self.ess_tail), nan=np.inf)

    def faults(self, *, tolerated_divergences: float = 0) -> list[str]:
        """List what is wrong with the draws, as phrases."""
        faults = ["the chains never moved"] if self.stuck else []
        if self.divergences > tolerated_divergences:
            faults.append(f"{self.divergences:,} transitions diverged")
        r_hat = np.nan_to_num(self.r_hat, nan=1, posinf=np.inf)
        if r_hat.max() > MOST_R_HAT:
            name = self.names[r_hat.argmax()]
            faults.append(f"the chains disagree about {name} (r_hat {r_hat.max():.3f})")
        if (ess := self.ess).min() < LEAST_ESS:
            name = self.names[int(ess.argmin())]
            faults.append(f"{name} has {ess.min():.0f} effective draws, of {LEAST_ESS} needed")
        return faults


def check(names: Sequence[str], draws: Array, diverging: Array) -> Diagnostics:
    """Diagnose draws laid out by chain, draw and quantity."""
    table = np.full((3, len(names)), np.nan)
    varying = np.flatnonzero(np.ptp(draws, axis=(0, 1)) > 8 * EPS * np.abs(draws[0, 0]))
    for index in varying:
        column = standardised(draws[:, :, index])
        # ArviZ's rank r_hat and bulk ESS, with the costly ranking shared between them.
        # Splitting a chain of odd length leaves out its middle draw.
        middle = [draws.shape[1] // 2] * (draws.shape[1] % 2)
        halves = standardised(np.delete(column, middle, axis=1)) if middle else column
        bulk, folded = _normal_scores(halves), _normal_scores(np.abs(halves))
        table[:, index] = (
            np.fmax(*(array_stats.rhat(scores, method="split") for scores in (bulk, folded))),
            array_stats.ess(bulk, method="mean"),
            array_stats.ess(column, method="tail", prob=(0.05, 0.95)),
        )
    r_hat, ess_bulk, ess_tail = table
    return Diagnostics(names, r_hat, ess_bulk, ess_tail, int(diverging.sum()), varying.size == 0)


def _normal_scores(draws: Array) -> Array:
    ranks = rankdata(draws).reshape(draws.shape)
    return ndtri((ranks - 3 / 8) / (draws.size + 1 / 4))


def standardised(draws: Array) -> Array:
    """Remove the units: ArviZ takes draws that differ by less than 1e-15 to be constant."""
    centred = draws - np.median(draws)
    return centred / (np.abs(centred).max() or 1.0)


def mean_error(draws: Array) -> float:
    """Return the Monte Carlo standard error of the mean of draws laid out by chain and draw."""
    if not (span := np.ptp(draws)) > 0:
        return 0.0
    return float(span * array_stats.mcse((draws - draws.min()) / span, method="mean"))
