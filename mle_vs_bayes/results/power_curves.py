"""Power against the sample size, as replicates suggest it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import betaincinv, chdtrc, ndtr, ndtri

SIZES = np.geomspace(1, 1e12, 1200)


def error_bars(hits: pd.Series, count: pd.Series, risk: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the Clopper-Pearson interval for each share, which is sound at 0 and 1 too."""
    k, n = np.asarray(hits, dtype=float), np.asarray(count, dtype=float)
    floor = np.where(k > 0, betaincinv(np.maximum(k, 1), n - k + 1, risk / 2), 0.0)
    return floor, np.where(k < n, betaincinv(k + 1, np.maximum(n - k, 1), 1 - risk / 2), 1.0)


def ceiling(share_at_null: float, ci_prob: float) -> float:
    """Return the limit of power as a sample grows, if this share of the truths is the null."""
    return 1 - share_at_null * ci_prob


def extrapolated_size(rows: pd.DataFrame, null: float, power: float, ci_prob: float) -> float:
    """Return the size for a power if these intervals shrink as 1 / sqrt(n), or NaN if they can't.

    It uses each truth and each width, and so is far steadier than a count of exclusions.
    """
    near_end = rows["lower"].where(rows["truth"] > null, rows["upper"])
    reach = (rows["estimate"] - near_end).abs() * np.sqrt(rows.get("n_used", rows["n"]))
    usable = np.isfinite(reach)
    if usable.mean() < 0.5:
        return np.nan
    z = ndtri((1 + ci_prob) / 2)
    signal = (z * (rows["truth"] - null).abs() / reach)[usable].fillna(0).to_numpy()
    shift = np.sqrt(SIZES)[:, None] * signal[:1000]
    reached = np.mean(ndtr(shift - z) + ndtr(-shift - z), axis=1) >= power
    return float(SIZES[reached.argmax()]) if reached.any() else np.inf


@dataclass(frozen=True)
class ProbitLine:
    """The probit of power, as a straight line in sqrt(n) or else in log(n).

    The first is exact for a z test at one truth. Assurance flattens out, and is nearer the second.
    `fits` says that the points stray from it by no more than chance would have them.
    """

    coefficients: np.ndarray
    covariance: np.ndarray
    logarithmic: bool
    fits: bool

    @classmethod
    def of(cls, tally: pd.DataFrame, *, logarithmic: bool) -> "ProbitLine":
        """Fit the `sum` of exclusions and the `size` at each n, by Berkson's minimum chi-square."""
        share = (tally["sum"] + 0.5) / (tally["size"] + 1)
        probit, n = ndtri(share), tally.index.to_numpy(float)
        weight = np.sqrt(tally["size"] * np.exp(-(probit**2)) / (2 * np.pi * share * (1 - share)))
        x = np.log(n) if logarithmic else np.sqrt(n)
        coefficients, covariance = np.polyfit(x, probit, 1, w=weight, cov="unscaled")
        misfit = np.sum((weight * (probit - np.polyval(coefficients, x))) ** 2)
        return cls(coefficients, covariance, logarithmic, bool(chdtrc(len(x) - 2, misfit) > 0.1))

    @property
    def rises(self) -> bool:
        return bool(self.coefficients[0] > 0)

    def power(self, n: np.ndarray) -> np.ndarray:
        """Return its power at some sizes."""
        return ndtr(np.polyval(self.coefficients, np.log(n) if self.logarithmic else np.sqrt(n)))

    def sizes(self, power: float) -> tuple[float, float, float]:
        """Return the size at which it reaches a power, and Fieller's 95% interval for that."""
        line, z = self.coefficients - [0, ndtri(power)], ndtri(0.975)
        form = np.outer(line, line) - z**2 * self.covariance
        ends = np.roots([form[0, 0], 2 * form[0, 1], form[1, 1]])
        ends, x = ends[np.isreal(ends)].real, -line[1] / line[0]
        found = np.array(
            [x, ends[ends < x].max(initial=-np.inf), ends[ends > x].min(initial=np.inf)]
        )
        n, lower, upper = np.exp(found.clip(max=100)) if self.logarithmic else found.clip(0) ** 2
        return float(n), float(lower), float(upper)
